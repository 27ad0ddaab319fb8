import { describe, expect, test } from 'vitest';
import { BodyWithheld, NotFetched } from '../../src/index.js';
import { reply } from '../support/site.js';
import { archivingGate, CONTENT, html, NOAI, page, robots, startSignalSite, TDMREP, tdmrep } from './support.js';

const [TRAIN, INPUT, SEARCH, KEEP] = ['ai-train', 'ai-input', 'search', 'keep'] as const;
const LICENSE = 'https://example.org/license.xml';
const RSL = 'rel="license" type="application/rsl+xml"';

const header = (name, value) => ({ '/page': page({ [name]: value }) });
const meta = (name, content) => ({ '/page': page({}, `<meta name="${name}" content="${content}">`) });
const refusingOnly = (bot) => robots('Allow: /', `User-agent: ${bot}`, 'Disallow: /page');

const PREFERENCES = [
  ['Content-Usage', 'train-ai=n', [TRAIN]],
  ['Content-Usage', 'ai-use=n', [INPUT]],
  ['Content-Usage', 'search=n', [SEARCH]],
  ['Content-Usage', 'tdm=n', [TRAIN, INPUT, SEARCH]],
  ['Content-Usage', 'genai=n, inference=n', [TRAIN, INPUT]],
  ['Content-Usage', 'train-ai=n, Search=n', []],
  ['Content-Signal', 'ai-train=no', [TRAIN]],
  ['Content-Signal', 'ai-input=no', [INPUT]],
  ['Content-Signal', 'search=no', [SEARCH]],
  ['Content-Signal', 'use=immediate', [TRAIN, KEEP]],
  ['Content-Signal', 'search=yes,ai-train=no,use=reference', [TRAIN, KEEP]],
] as const;

const TAGS = [
  ['noai', [TRAIN, INPUT, KEEP]],
  ['noml', [TRAIN, INPUT]],
  ['noai noimageai', [TRAIN, INPUT, KEEP]],
  ['noimageai', [KEEP]],
  ['noarchive', [TRAIN, KEEP]],
  ['nosnippet', [INPUT]],
  ['max-snippet:0', [INPUT]],
  ['noindex', [SEARCH]],
  ['none', [SEARCH]],
] as const;

/** A name, the site's pages, the kind of signal, and what it reserves. */
const IN_FILES = [
  ...PREFERENCES.map(([key, value, reserved]) => [
    `${key}: ${value}`,
    robots(`${key}: ${value}`),
    key.toLowerCase(),
    reserved,
  ]),
  ['tdmrep.json', tdmrep(), 'tdmrep', [TRAIN, INPUT, KEEP]],
  ['ai.txt', { '/ai.txt': 'User-Agent: *\nDisallow: *ge' }, 'ai-txt', [TRAIN]],
  [
    'an ai.txt of 600 KB',
    { '/ai.txt': `User-Agent: *\n${'Disallow: /closed/x\n'.repeat(30_000)}Disallow: /` },
    'too-large',
    [TRAIN],
  ],
  ['a tdmrep.json of 6 MB', { [TDMREP]: `[${' '.repeat(6e6)}]` }, 'too-large', [TRAIN, INPUT, KEEP]],
  ['License', robots(`License: ${LICENSE}`), 'license', [TRAIN, INPUT]],
  ['a training crawler', refusingOnly('CCBot'), 'crawler-refused', [TRAIN, KEEP]],
  ['an archiving crawler', refusingOnly('archive.org_bot'), 'crawler-refused', [KEEP]],
  ['a search crawler', refusingOnly('Bingbot'), 'crawler-refused', []],
  ['Diffbot, which does not crawl for training', refusingOnly('Diffbot'), 'crawler-refused', []],
  ['*', robots('Disallow: /page', 'User-agent: TestBot', 'Allow: /'), 'crawler-refused', [KEEP]],
];

const image = (type) => ({ '/page': reply(200, html(), { 'content-type': type, 'x-robots-tag': 'noimageai' }) });
const body = (text) => ({ '/page': reply(200, text, { 'content-type': 'text/html' }) });
const IN_PAGES = [
  ...PREFERENCES.map(([key, value, reserved]) => [`${key}: ${value}`, header(key, value), key.toLowerCase(), reserved]),
  ...TAGS.map(([tag, reserved]) => [`X-Robots-Tag: ${tag}`, header('x-robots-tag', tag), 'robots-tag', reserved]),
  ...TAGS.map(([tag, reserved]) => [`meta ${tag}`, meta('robots', tag), 'robots-tag', reserved]),
  ['noimageai on an image', image('image/png'), 'robots-tag', [TRAIN, KEEP]],
  ['noimageai on a download', image('application/octet-stream'), 'robots-tag', [TRAIN, KEEP]],
  ['a tag in the body', body(html() + NOAI), 'robots-tag', [TRAIN, INPUT, KEEP]],
  ['a tag after a notice', body(`Notice: x${html(NOAI)}`), 'robots-tag', [TRAIN, INPUT, KEEP]],
  [
    'tdm-reservation in a long body',
    body(`${html()}${'<p>a</p>'.repeat(50_000)}<meta name=tdm-reservation content=1>`),
    'tdmrep',
    [TRAIN, INPUT, KEEP],
  ],
  [
    'an inline licence',
    body(html('<script type="application/rsl+xml"><rsl></rsl></script>')),
    'license',
    [TRAIN, INPUT],
  ],
  ['tdm-reservation', header('tdm-reservation', '1'), 'tdmrep', [TRAIN, INPUT, KEEP]],
  ['meta tdm-reservation', meta('tdm-reservation', '1'), 'tdmrep', [TRAIN, INPUT, KEEP]],
  ['Link', header('link', `<${LICENSE}>; ${RSL.replace(' ', '; ')}`), 'license', [TRAIN, INPUT]],
  ['<link>', { '/page': page({}, `<link ${RSL} href="${LICENSE}">`) }, 'license', [TRAIN, INPUT]],
];

/** What a caller, the server and the archive see of `/page`, for one column of the table. */
async function visit(site, purpose) {
  site.received.length = 0;
  const { gate, records, holds } = await archivingGate(
    purpose === KEEP ? { keepBodies: 'if-permitted' } : { uses: [purpose] },
  );
  const outcome = await gate.fetch(site.url('/page')).then(
    async (response) => ({ read: (await response.text()).includes(CONTENT), kind: records.at(-1).keep?.signal?.kind }),
    (error) => ({ error: error.constructor, kind: error.signal?.kind }),
  );
  await gate.close();
  return { ...outcome, requested: site.paths().includes('/page'), archived: holds(CONTENT) };
}

describe.each([
  ["a site's files", IN_FILES, { error: NotFetched, requested: false }],
  ['a page', IN_PAGES, { error: BodyWithheld, requested: true }],
])('in %s', (_place, rows, refusal) => {
  test.each(rows)('%s', async (_name, pages, kind, reserved) => {
    const site = await startSignalSite(pages);
    const read = { read: true, requested: true };
    for (const purpose of [TRAIN, INPUT, SEARCH, KEEP]) {
      const ifReserved = { ...(purpose === KEEP ? read : refusal), kind, archived: false };
      const expected = reserved.includes(purpose) ? ifReserved : { ...read, archived: true };
      expect(await visit(site, purpose), purpose).toEqual(expected);
    }
  });
});
