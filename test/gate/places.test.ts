import { expect, test } from 'vitest';
import { DenyList, inWholeSegments, Places, parsePlaceList } from '../../src/gate/places.js';
import { openGate, refusalOf } from '../support/gate.js';
import { redirect, startSite } from '../support/site.js';

// These URLs are only matched: nothing is requested from them.
test.each([
  [
    'example.org',
    'http://example.org/ https://a.b.EXAMPLE.org.:8443/x',
    'https://notexample.org/ https://example.org.test/',
  ],
  ['Example.org./~ann/', 'https://www.example.org/%7eann/a https://example.org//~ann/', 'https://example.org/~anna/'],
  ['bücher.example/é', 'https://xn--bcher-kva.example/%C3%A9t%C3%A9', 'https://bucher.example/é'],
  [
    'https://example.org/a?b',
    'https://example.org/a?b=1 http://example.org/a?b',
    'https://www.example.org/a?b https://example.org:8443/a?b',
  ],
  ['example.org:8080', 'http://www.example.org:8080/', 'http://example.org/'],
  ['example.org/*/private/', 'http://example.org/a/b/private/c', 'http://example.org/private/'],
  ['example.org/~ann/*', 'http://example.org/~ann/ http://example.org/~ann/a', 'http://example.org/~anna/'],
  ['example.org/*.pdf$', 'http://example.org/a/b.pdf', 'http://example.org/b.pdf?x'],
  ['example.org/a%2A', 'http://example.org/a*b', 'http://example.org/ab'],
  ['[::1]', 'http://[0:0:0:0:0:0:0:1]:81/', 'http://[::2]/'],
])('the entry %s covers %s, and not %s', (entry, covered, others) => {
  const find = (url) => new Places([entry]).find(new URL(url));
  for (const url of covered.split(' ')) expect([url, find(url)]).toEqual([url, entry]);
  for (const url of others.split(' ')) expect([url, find(url)]).toEqual([url, null]);
});

const denying = (entry) => new DenyList([entry]);
const erasing = (entry) => new Places([entry], inWholeSegments);

test.each([
  [
    'deny',
    'a.example/r/boats/',
    'a.example/r/boats a.example/r/boats?page=2 a.example/r/boats/1',
    'a.example/r/boatsale',
  ],
  ['deny', 'a.example/r/boats/*', 'a.example/r/boats', 'a.example/r/boatsale'],
  ['deny', 'a.example/contact', 'a.example/contact-sales', 'a.example/'],
  ['deny', 'www.a.example', 'a.example www.a.example b.www.a.example', 'b.a.example'],
  ['deny', 'https://a.example/', 'a.example www.a.example', 'b.a.example b.www.a.example'],
  ['deny', 'https://www.a.example/b/', 'a.example/b', 'a.example/c'],
  ['erase', 'a.example/contact', 'a.example/contact a.example/contact/ a.example/contact?a', 'a.example/contact-sales'],
  ['erase', 'a.example/contact*', 'a.example/contact-sales', 'a.example/con'],
  ['erase', 'a.example/*/cv', 'a.example/ann/cvs/cv', 'a.example/ann/cvs'],
  ['erase', 'a.example/u?id=1', 'a.example/u?id=1 a.example/u?id=1&tab=2', 'a.example/u?id=12'],
  ['erase', 'www.a.example/~ann/', 'www.a.example/~ann/cv', 'www.a.example/~ann a.example/~ann/'],
])('to %s, %s covers %s, and not %s', (use, entry, covered, others) => {
  const find = (url) => (use === 'deny' ? denying : erasing)(entry).find(new URL(`https://${url}`));
  for (const url of covered.split(' ')) expect([url, find(url)]).toEqual([url, entry]);
  for (const url of others.split(' ')) expect([url, find(url)]).toEqual([url, null]);
});

test.each(['/users/N/', '/*/users/N/', '/N/a-long-ending-that-all-share/', '/a-long-start-that-all-share/*/N/'])(
  'a long list of %s finds each entry, and compares a URL with few',
  (shape) => {
    const paths = Array.from({ length: 5000 }, (_, index) => shape.replace('N', String(index)));
    const places = new Places(paths.map((path) => `a.example${path}`));
    const urlOf = (path) => new URL(`https://a.example${path.replace('*', 'x')}`);
    expect(paths.filter((path) => places.find(urlOf(path)) !== `a.example${path}`)).toEqual([]);
    let compared = 0;
    expect(places.find(urlOf(shape.replace('N', '5001')), () => ++compared > 0)).toBeNull();
    expect(compared).toBeLessThan(100);
  },
);

const LIST = '# Owners who asked\nexample.org  # by mail\n\n"example.net/a,b"\n';

test.each([
  ['as it is', Buffer.from(LIST)],
  ['with a BOM and CRLF', Buffer.from(`\ufeff${LIST.replaceAll('\n', '\r\n')}`)],
  ['in UTF-16', Buffer.from(`\ufeff${LIST}`, 'utf16le')],
  ['by a spreadsheet', Buffer.from('"# Owners, who asked",,\r"example.org",,\r,,\r"example.net/a,b",,\r')],
])('a list is read %s', (_name, bytes) => {
  expect(parsePlaceList(bytes, 'deny.txt')).toEqual(['example.org', 'example.net/a,b']);
});

test.each([
  'ann@example.org',
  '*.example.org',
  'example.org,asked by mail',
  'example.org/a;example.net',
  'example.org/a,2026-01-05',
  '/private',
  'example.org/caf\ufffd',
  'ftp://example.org',
  'example.org;example.net',
])('the entry %s is named by its line', (entry) =>
  expect(() => parsePlaceList(Buffer.from(`example.com\n\n${entry}`), 'deny.txt')).toThrow('deny.txt, line 3'),
);

test('deny outranks exempt, for check too', async () => {
  const site = await startSite();
  const gate = openGate({ deny: [site.url('/a')], exempt: [{ origin: site.origin, reason: 'ours' }] });
  expect((await refusalOf(gate.fetch(site.url('/a')))).reason).toBe('denied');
  expect([(await gate.check(site.url('/a'))).reason, site.paths()]).toEqual(['denied', []]);
});

test.each(['deny', 'allow'])("a robots.txt's redirect is judged by %s", async (list) => {
  const other = await startSite();
  const site = await startSite({ '/robots.txt': redirect(other.url('/robots.txt')) });
  const gate = openGate({ [list]: [list === 'deny' ? other.origin : site.origin] });
  expect((await refusalOf(gate.fetch(site.url('/a')))).reason).toBe('robots-unreachable');
  expect([site.paths(), other.paths()]).toEqual([['/robots.txt'], []]);
});

test("an allowed path still lets its site's own files be read", async () => {
  const site = await startSite({ '/.well-known/tdmrep.json': '[{ "location": "/", "tdm-reservation": 1 }]' });
  const gate = openGate({ allow: [site.url('/tides/')], uses: ['ai-train'] });
  expect((await refusalOf(gate.fetch(site.url('/tides/a')))).reason).toBe('use-reserved');
});
