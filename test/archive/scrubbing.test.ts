import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { formatRow, parseRow } from '../../src/archive/log.js';
import { scrubbedSpans, withoutCookieValue } from '../../src/archive/scrub.js';
import { Scrubber, scrubRobots, withoutCredentials } from '../../src/gate/scrub.js';
import { parseRobots } from '../../src/robots/index.js';
import { MAX_ROBOTS_BYTES } from '../../src/robots/parse.js';
import { printable } from '../../src/support/text.js';
import { refusalOf } from '../support/gate.js';
import { redirect, reply, startSite } from '../support/site.js';
import { archivingGate, contentsOf, keptText, pagesIn, rowsIn } from './support.js';

test.each([true, false])('no address or credential is kept outside bodies, with redact: %s', async (redact) => {
  const site = await startSite({
    '/robots.txt': 'User-agent: * # wren@example.org\nDisallow: /closed\nContact: wren@example.org',
    '/in': redirect('/page?to=wren@example.org&access_token=SECRET#id_token=SECRET'),
    '/page': reply(200, 'ok', {
      'set-cookie': ['id=SECRET; Path=/', 'SECRET'],
      'x-api-key': 'SECRET',
      'x-author': 'Wren <wren@example.org>',
      link: '<https://user:SECRET@example.org/next?page=2&sig=SECRET>; rel="next"',
    }),
  });
  const failing = {
    dispatch: () => {
      throw new Error('proxy http://user:SECRET@proxy.example refused wren@example.org');
    },
  };
  const { dir, get } = await archivingGate({ redact, contact: 'wren@example.org' });
  await get(site.url('/in?apiKey=SECRET&q=tide'), { headers: { authorization: 'SECRET', cookie: 'a=SECRET' } });
  await refusalOf(get(site.url('/closed/wren@example.org')));
  await expect(get(site.url('/page'), { dispatcher: failing as never })).rejects.toThrow();

  // The run's file has the collector's own address, as it was told to the sites.
  const stored = JSON.stringify(contentsOf(dir)).replace('+wren@example.org', '');
  expect(stored).not.toMatch(/SECRET|wren/);
  const [, hop, page, , failed] = rowsIn(dir);
  expect(hop.url).toBe(site.url('/in?apiKey=withheld&q=tide'));
  expect(failed.error).toBe('proxy http://proxy.example refused email-withheld');
  expect(JSON.parse(keptText(dir, 'headers', page.headers_sha256))).toMatchObject({
    'set-cookie': ['id=withheld', 'withheld'],
    link: '<https://example.org/next?page=2&sig=withheld>; rel="next"',
  });
});

describe('credentials', () => {
  test.each([
    ...['key', 'api_key', 'API-KEY', 'apikey', 'token', 'refreshToken', 'client_secret', 'password', 'pwd', 'auth'],
    ...['code', 'sig', 'X-Amz-Signature', 'X-Amz-Credential', 'PHPSESSID', 'session', 'user%5Bpass%5D', 'jwt'],
    ...[
      'registrationkey',
      'userkey',
      'wskey',
      'rlkey',
      'MyKey',
      'primary_key',
      'subscription-key',
      'page_access_token',
    ],
  ])('the value of %s is withheld', (name) => {
    expect(withoutCredentials(`https://h/?a=1&${name}=x;y=z&b=2`)).toBe(`https://h/?a=1&${name}=withheld&b=2`);
  });

  test.each([
    ['https://h/a;jsessionid=SECRET', 'https://h/a;jsessionid=withheld'],
    ['/back?code=4%2F0AY0e-g7&state=1', '/back?code=withheld&state=1'],
    ['/confirm?code=493817', '/confirm?code=withheld'],
    ['//u:p@ss@h/a', '//h/a'],
    ['refused Cookie: a=1; b=2', 'refused Cookie: withheld'],
    ['"Bearer U0VD==" is no header value', '"Bearer withheld'],
    ['5; url=https://u:p@h/?token=SECRET', '5; url=https://h/?token=withheld'],
    ['/in?next=/a?token=SECRET', '/in?next=/a?token=withheld'],
    ['/in?next=%2Fa%3Ftoken%3DSECRET&b=2', '/in?next=%2Fa%3Ftoken%3Dwithheld&b=2'],
    ['/in?next=https%3A%2F%2Fu%3Ap%40h%2F', '/in?next=https%3A%2F%2Fh%2F'],
    ['/in?a=%3Fb%3D%253Fkey%253DSECRET', '/in?a=%3Fb%3D%253Fkey%253Dwithheld'],
  ])('%s becomes %s', (text, clean) => expect(withoutCredentials(text)).toBe(clean));

  test.each([
    'https://h/?keyword=a&author=b&monkey=c&zipcode=1&design=2',
    'https://h/@tide?q=a%3Db%FF',
    'https://h/?code=FR&Code=en-GB&CODE=USD&page_token=CAUQAA&nextPageToken=a1&resumptionToken=b2&sort_key=name',
    'Bearer realm="a"',
  ])('%s stays', (text) => expect(withoutCredentials(text)).toBe(text));

  test.each(['U0VDUkVUIQ==', 'U0VDUkVUIQ==; Path=/', '=SECRET'])('the nameless cookie %s goes whole', (cookie) => {
    expect(withoutCookieValue(cookie)).toBe('withheld');
  });
});

describe('a row says where its URL was scrubbed', () => {
  test('by the stand-ins, whatever the placeholder', async () => {
    const site = await startSite();
    const { dir, get } = await archivingGate({ redact: { placeholder: 'gone' } });
    const paths = ['/stats?code=FR', '/a?key=withheld', '/a?key=with&n=1&sig=a/b', '/by/wren@example.org/list?n=1'];
    for (const path of paths) await get(site.url(path));
    const shown = (await pagesIn(dir)).map(({ url, scrubbed }) => scrubbed.map((span) => url.slice(...span)));
    expect(shown).toEqual([[], [], ['withheld', 'withheld'], ['gone']]);
  });

  test('and all else in it is true', () => {
    const parts = fc.constantFrom('/', '?', '&', '=', ';', 'a', 'key=', 'w@example.org', '%3Fsig%3D1', 'withheld');
    const literal = (text) => text.replace(/[.?]/g, '\\$&');
    fc.assert(
      fc.property(fc.array(parts, { maxLength: 14 }), (path) => {
        const url = `https://h/${path.join('')}`;
        const shown = new Scrubber({}).text(url);
        const edges = [0, ...scrubbedSpans(url, shown).flat(), shown.length];
        const kept = edges.flatMap((edge, index) => (index % 2 ? [] : literal(shown.slice(edge, edges[index + 1]))));
        expect(url).toMatch(new RegExp(`^${kept.join('.*')}$`));
      }),
      { numRuns: 500 },
    );
  });
});

describe('a kept robots.txt', () => {
  const scrub = (bytes) => Buffer.from(scrubRobots(bytes, new Scrubber({})));
  const file = (address) =>
    `# café ${address}\r\nUser-agent: Bot (${address})\rDisallow: /é/kite@example.org # ${address}\n${address}`;

  test.each([
    ['UTF-8', (text) => Buffer.from(`\ufeff${text}`)],
    ['Latin-1', (text) => Buffer.from(text, 'latin1')],
    ['UTF-16LE', (text) => Buffer.from(`\ufeff${text}`, 'utf16le')],
    ['UTF-16BE', (text) => Buffer.from(`\ufeff${text}`, 'utf16le').swap16()],
    ['a file with NUL bytes', (text) => Buffer.from(`\0\0${text}`)],
  ])('in %s loses its addresses and keeps every other byte', (_name, encode) => {
    expect(scrub(encode(file('wren@example.org')))).toEqual(encode(file('email-withheld')));
  });

  test('keeps its last rule where placeholders would push it past the size limit', () => {
    const rules = 'User-agent: *\nDisallow: /last';
    const comment = `#${' a@b.org'.repeat(100)}\r`;
    const lines = Math.floor((MAX_ROBOTS_BYTES - rules.length) / comment.length);
    const copy = scrub(Buffer.from(comment.repeat(lines) + rules));
    expect(parseRobots(copy).decide('/last', 'Bot').rule?.line).toBe(lines + 2);
    expect(copy.includes('@')).toBe(false);
  });

  test('decides as the original did', () => {
    const words = ['User-agent:', 'user agent ', 'Disallow: /', 'Allow: /', '*', 'Bot', 'a@b.org', '#', ' ', '\xa0'];
    const pieces = fc.constantFrom(...words, '?key=1', '\n', '\r', '\nUser-agent: *\nDisallow: /');
    fc.assert(
      fc.property(fc.array(pieces, { size: 'medium', maxLength: 40 }), (parts) => {
        const original = Buffer.from(parts.join(''), 'latin1');
        const verdicts = (bytes) =>
          ['Bot', 'a'].flatMap((bot) => ['/', '/a@b.org', '/?key=1'].map((url) => parseRobots(bytes).decide(url, bot)));
        expect(verdicts(scrub(original))).toEqual(verdicts(original));
      }),
      { numRuns: 300 },
    );
  });
});

test("a site's text is one line, starts no formula, and reads back as it was", () => {
  const unit = fc.constantFrom(...'=+-@\';," \t\r\na\uff1d');
  fc.assert(
    fc.property(fc.string({ unit }), (error) => {
      const { line } = formatRow({ error });
      expect(line).toMatch(/^[^\r\n]*\n$/);
      expect(parseRow(line.slice(0, -1))?.error).toBe(printable(error));
      for (const cell of [...parse(line)[0], ...line.split(';')]) expect(cell).not.toMatch(/^\s*"?[=+\-@\uff1d]/);
    }),
    { numRuns: 500 },
  );
});
