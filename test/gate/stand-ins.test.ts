import { once } from 'node:events';
import http from 'node:http';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { Agent } from 'undici';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openArchive } from '../../src/archive/index.js';
import { gateAgents } from '../../src/clients/http/index.js';
import { gateDispatcher } from '../../src/clients/undici/index.js';
import { openGate, recordingGate, refusalOf } from '../support/gate.js';
import { makeFolder, runCli } from '../support/process.js';
import { reply, startSite } from '../support/site.js';

const CHAIN = ['/users', '/users?after=ann%40example.org', '/users?after=bo%40example.org'];

/** Each page links to the next, and has a validator. */
function startPagedSite(linkTo = (path) => path) {
  const pageAt =
    (index) =>
    ({ headers }, response) => {
      response.writeHead(headers['if-none-match'] ? 304 : 200, { etag: '"1"', 'content-type': 'application/json' });
      response.end(JSON.stringify({ page: index, next: CHAIN[index + 1] && linkTo(CHAIN[index + 1]) }));
    };
  return startSite(Object.fromEntries(CHAIN.map((path, index) => [path, pageAt(index)])));
}

async function crawl(get, site, toPath = (next) => next) {
  const pages = [];
  for (let path = CHAIN[0]; path && pages.length < 9; ) {
    const { page, next } = await get(site.url(path));
    pages.push(page);
    path = next && toPath(next);
  }
  return pages;
}

const byGate = (gate) => async (url) => (await gate.fetch(url)).json();
const pathsOf = (site) => site.pageRequests().map(({ path }) => path);

test.each([
  ['node:http', () => ({})],
  ['a dispatcher', () => ({ dispatcher: new Agent() })],
])('the agents follow such links, by %s', async (_name, options) => {
  const site = await startPagedSite();
  const agent = gateAgents(openGate(options())).http;
  const get = async (url) => JSON.parse(await text((await once(http.get(url, { agent }), 'response'))[0]));
  expect([await crawl(get, site), pathsOf(site)]).toEqual([[0, 1, 2], CHAIN]);
});

test('a bare cursor works with pseudonymKey, and is refused without', async () => {
  const site = await startPagedSite((path) => decodeURIComponent(path.split('=')[1]));
  const toPath = (cursor) => `/users?after=${encodeURIComponent(cursor)}`;
  const keyed = openGate({ redact: { pseudonymKey: 'a key of the study' } });
  expect([await crawl(byGate(keyed), site, toPath), pathsOf(site)]).toEqual([[0, 1, 2], CHAIN]);
  expect((await refusalOf(crawl(byGate(openGate()), site, toPath))).message).toContain('pseudonymKey');
});

test("another gate's stand-in is refused, and the response shows the URL that was asked for", async () => {
  const [site, gate] = [await startPagedSite(), openGate()];
  const next = site.url((await byGate(gate)(site.url('/users'))).next);
  expect((await refusalOf(openGate().fetch(next))).reason).toBe('withheld-address');
  expect(await gate.check(next)).toMatchObject({ allowed: true, url: next });
  expect((await gate.fetch(next)).url).toBe(next);
});

test('the record of a request, or of a refusal, shows the stand-in', async () => {
  const [site, { gate, records }] = [await startPagedSite(), recordingGate({ maxRequests: 2 })];
  await refusalOf(crawl(byGate(gate), site));
  const shown = { url: expect.stringContaining('after=email-withheld-') };
  expect(records.slice(2)).toMatchObject(['page', 'refusal'].map((kind) => ({ kind, ...shown, decision: shown })));
});

test("an exempt origin, which may be the collector's own store, gets the stand-in and not the address", async () => {
  const [site, store] = [await startPagedSite(), await startSite()];
  const gate = openGate({ exempt: [{ origin: store.origin, reason: 'ours' }] });
  const { next } = await byGate(gate)(site.url('/users'));
  await gate.fetch(store.url(next));
  expect([store.paths(), next]).toEqual([[next], expect.stringContaining('email-withheld-')]);
});

test.each([
  ['<base target=_top href="OTHER/">', true],
  [`<style>${' '.repeat(100_000)}</style><BASE HREF=OTHER>`, true],
  ['<base href="/docs/">', false],
  ['<!-- <base href="OTHER/"> -->', false],
])("a relative link leads to the origin of its page's base (%#)", async (head, leadsAway) => {
  const [other, gate] = [await startSite(), openGate()];
  const html = `${head.replace('OTHER', other.origin)}<a href="/user?id=ann%40example.org">${' '.repeat(300_000)}`;
  const site = await startSite({ '/': reply(200, html, { 'content-type': 'text/html' }) });
  const [link] = /\/user[^"]+/.exec(await (await gate.fetch(site.origin)).text());
  const [target, stranger] = leadsAway ? [other, site] : [site, other];
  await gate.fetch(target.url(link));
  expect(target.paths()).toContain('/user?id=ann%40example.org');
  expect((await refusalOf(gate.fetch(stranger.url(link)))).reason).toBe('withheld-address');
});

test('a gate over another leaves the stand-ins to that one', async () => {
  const [site, dispatcher] = [await startPagedSite(), gateDispatcher(openGate())];
  onTestFinished(() => dispatcher.destroy());
  expect([await crawl(byGate(openGate({ dispatcher })), site), pathsOf(site)]).toEqual([[0, 1, 2], CHAIN]);
});

test('so does a gate under run', async () => {
  const site = await startPagedSite();
  const program = `import { gatedFetch } from 'gated-fetch';
    for (let path = '/users'; path; ) path = (await (await gatedFetch('${site.origin}' + path)).json()).next;`;
  const { code, stderr } = await runCli([
    'run',
    '--no-isolate',
    '--',
    process.execPath,
    '--input-type=module',
    '-e',
    program,
  ]);
  expect([code, pathsOf(site).filter((path) => path.startsWith('/users'))], stderr).toEqual([0, CHAIN]);
});

test.each([{}, { pseudonymKey: 'a key of the study' }])(
  "they work in next week's run and in a replay, under %j",
  async (redact) => {
    const [site, archive] = [await startPagedSite(), await openArchive(makeFolder())];
    for (const label of ['week-1', 'week-2']) {
      const gate = openGate({ archive, label, redact, revalidate: true });
      expect(await crawl(byGate(gate), site).finally(gate.close)).toEqual([0, 1, 2]);
    }
    for (const replay of [archive, archive.asOf('week-1')])
      expect(await crawl(byGate(openGate({ replay, redact })), site)).toEqual([0, 1, 2]);
    expect(pathsOf(site)).toEqual([...CHAIN, ...CHAIN]);
  },
);

describe('a body with a stand-in, sent to the site that it came from', () => {
  async function readIssue(options = {}) {
    const site = await startSite({ '/issue': 'Ask ann@example.org' });
    const { gate, records } = recordingGate(options);
    const issue = await (await gate.fetch(site.url('/issue'))).text();
    const patch = (body, headers) => gate.fetch(site.url('/issue'), { method: 'PATCH', body, headers, duplex: 'half' });
    return { site, gate, records, issue, patch };
  }

  function formWith(value) {
    const form = new FormData();
    form.append('body', value);
    return form;
  }

  test.each([
    ['bytes', (issue) => Buffer.from(issue)],
    ['a Blob', (issue) => new Blob([issue])],
    ['a query', (issue) => new URLSearchParams({ issue })],
    ['JSON', (issue) => JSON.stringify({ issue })],
    ...['', 'x', 'xy'].map((shift) => [`base64 after "${shift}"`, (issue) => btoa(`${shift}${issue}.`)]),
    ['UTF-16', (issue) => Buffer.from(issue, 'utf16le')],
    ['UTF-16 in the other byte order', (issue) => Buffer.from(issue, 'utf16le').swap16()],
    ['a file in a form', (issue) => formWith(new Blob([issue]))],
  ])('is refused and recorded as %s', async (_name, bodyOf) => {
    for (const redact of [{}, { pseudonymKey: 'a key of the study' }, { placeholder: '["no one"]' }]) {
      const { site, records, issue, patch } = await readIssue({ redact });
      expect((await refusalOf(patch(bodyOf(issue)))).reason).toBe('withheld-address');
      expect([site.pageRequests().length, records.at(-1).kind]).toEqual([1, 'refusal']);
    }
  });

  test('is refused under a Content-Encoding, and sent as it is without the stand-in', async () => {
    const { site, issue, patch } = await readIssue();
    const headers = { 'Content-Encoding': 'gzip' };
    expect((await refusalOf(patch(gzipSync(issue.repeat(9)), headers))).reason).toBe('withheld-address');
    for (const body of [gzipSync('Ask Ann'), Buffer.from('no gzip')]) await patch(body, headers);
    expect(site.pageRequests().map(({ method }) => method)).toEqual(['GET', 'PATCH', 'PATCH']);
  });

  test('never arrives whole as a stream, however that is cut', async () => {
    const { site, gate, issue, patch } = await readIssue();
    const whole = [];
    site.server.on('request', (request) => request.on('end', () => whole.push(request.method)));
    const chunks = ['x'.repeat(400_000), ...issue].map((chunk) => Buffer.from(chunk));
    const byAgent = (parts) => {
      const headers = { 'content-length': Buffer.concat(parts).length };
      const request = http.request(site.url('/issue'), { agent: gateAgents(gate).http, method: 'PATCH', headers });
      return once(Readable.from(parts).pipe(request), 'response');
    };
    await refusalOf(byAgent(chunks.slice(1)));
    expect(site.pageRequests()).toHaveLength(1);
    for (const sending of [() => patch(Readable.from(chunks)), () => byAgent(chunks)])
      expect((await refusalOf(sending())).reason).toBe('withheld-address');
    await byAgent(chunks.slice(0, -1));
    expect([whole, site.received.at(-1).body.length]).toEqual([['PATCH'], 400_000 + issue.length - 1]);
  });
});
