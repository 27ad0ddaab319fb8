import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readEntries } from '../../../src/tools/sitemap/parse.js';
import { makeFolder } from '../../support/process.js';
import { check, read, urlset } from './support.js';

const [A, B] = ['https://a.example/one', 'https://a.example/caf%C3%A9?x=1&y=2'];
const XML = urlset(A, 'https://a.example/café?x=1&amp;y=2');
const TEXT = `${A}\nhttps://a.example/café?x=1&y=2`;
const NS = 'http://www.sitemaps.org/schemas/sitemap/0.9';
const ATOM = 'http://www.w3.org/2005/Atom';
const ITEMS = [A, `<![CDATA[${B}]]>`]
  .map((url) => `<item><link>${url}</link><atom:link>${A}x</atom:link></item>`)
  .join('');
const declared = (encoding: string) => `<?xml version="1.0" encoding="${encoding}"?>\n${XML}`;
const utf16 = (text: string) => Buffer.from(`\ufeff${text}`, 'utf16le');

test.each<[string, string | Uint8Array]>([
  ['plain XML', XML],
  ['gzip, whatever its name', gzipSync(XML)],
  ['a byte order mark', `\ufeff${declared('UTF-8')}`],
  ['blank lines above the declaration', `\r\n \n${declared('UTF-8')}`],
  ['UTF-16', utf16(declared('UTF-16'))],
  ['big-endian UTF-16', utf16(XML).swap16()],
  ['UTF-8 that calls itself UTF-16', declared('utf-16')],
  ['a declared Latin-1', Buffer.from(declared('ISO-8859-1'), 'latin1')],
  ['a style sheet, a comment and a DOCTYPE', `<?xml-stylesheet href="a.xsl"?><!-- <html> --><!DOCTYPE urlset>${XML}`],
  ['a prefixed namespace', XML.replace(/<(\/?)/g, '<$1sm:').replace('xmlns', 'xmlns:sm')],
  ['two prefixes for it', XML.replace(/<(\/?)loc/g, '<$1s:loc').replace('xmlns', `xmlns:s="${NS}" xmlns`)],
  ['no namespace', XML.replace(/ xmlns=".*?"/, '')],
  ['a namespace that is reset', XML.replaceAll('<url>', '<url xmlns="">')],
  ['CDATA', urlset(`<![CDATA[${A}]]>`, `https://a.example/<![CDATA[café?x=1&]]>y=2`)],
  ['character references', urlset(A, 'https://a.example/caf&#xe9;?x=1&#38;y=2')],
  ['spaces around a URL', urlset(`\n\t ${A}\u00a0\r\n`, ` <![CDATA[ ${B} ]]> `)],
  ['repeats and fragments', urlset(A, `${A}#top`, 'HTTPS://A.example:443/one', B.replace('&', '&amp;'))],
  ['a comment in a URL', urlset(A.replace('one', 'o<!-- c -->ne'), B.replace('&', '&amp;'))],
  ['gzip with zeros after it', Buffer.concat([gzipSync(XML), Buffer.alloc(9)])],
  ['empty elements', XML.replaceAll('</url>', '<lastmod/></url>')],
  [
    'RSS',
    `<rss xmlns:atom="${ATOM}"><channel><link>${A}x</link><image><link>${A}x</link></image>${ITEMS}</channel></rss>`,
  ],
  ['RSS 1.0', `<rdf:RDF xmlns:rdf="urn:rdf" xmlns="http://purl.org/rss/1.0/">${ITEMS}</rdf:RDF>`],
  [
    'Atom',
    `<feed xmlns="${ATOM}" xml:base="https://a.example/"><link href="${A}x"/><entry><link href="${A}"/></entry>
    <entry><link rel="edit" href="${A}x"/><link rel="alternate" href="café?x=1&amp;y=2"/></entry></feed>`,
  ],
  ['plain text', TEXT],
  ['text with CRLF, a mark, spaces and comments', `\ufeff# pages\r\n\r\n ${A} # first\r\n\t${B}\r\n`],
  ['text with CR', TEXT.replace('\n', '\r')],
  ['gzipped text in UTF-16', gzipSync(utf16(TEXT))],
])('reads %s', async (_, content) => {
  expect(await read(content)).toMatchObject({ pages: [A, B], errors: [], warnings: [] });
});

const titled = (title: string) => XML.replace('</url>', `<image:title>${title}</image:title></url>`);

test.each<[string, string | Uint8Array, RegExp]>([
  ['an HTML entity in a title', titled('a&nbsp;b'), /line 2.*unknown entity/],
  ['one after a URL', urlset(`${A}&nbsp;`, B), /line 2.*unknown entity/],
  ['a bare ampersand in a title', titled('Q & A'), /line 2.*bare "&"/],
  ['one in a URL', `\n${urlset(A, B)}`, /line 4.*bare "&"/],
  ['an HTML tag in a title', titled('a<br>b'), /<br> is never closed/],
  ['a script after the root', `${XML}<script>a && b</script><br>`, /follows the root/],
  ['two files in one', urlset(A) + urlset(B), /follows the root/],
  ['a comment after gzip data', Buffer.concat([gzipSync(XML), Buffer.from('<!-- cached -->')]), /follows its gzip/],
  [
    'a newline after two members',
    Buffer.concat([gzipSync(`${A}\n`), gzipSync(B), Buffer.from('\n')]),
    /follows its gzip/,
  ],
])('reads every page past %s, with a warning', async (_, content, message) => {
  expect(await read(content)).toMatchObject({ pages: [A, B], errors: [], warnings: [expect.stringMatching(message)] });
});

test('a file that is cut short anywhere is an error', async () => {
  const file = Buffer.from(`<?xml version="1.0"?><!-- c -->${titled('<![CDATA[a]]> & b')}`);
  const starts = [file, gzipSync(file)].flatMap((whole) => [...whole.keys()].slice(2).map((n) => whole.subarray(0, n)));
  const siteDir = makeFolder({ ...starts } as never);
  const { sitemaps } = await check(
    Object.keys(starts).map((name) => join(siteDir, name)),
    { siteDir },
  );
  expect(sitemaps.map(({ error }) => error)).toEqual(
    starts.map(() => expect.stringMatching(/cut short|gzip data is broken/)),
  );
});

test("an extension's loc is not a page, wherever it stands", async () => {
  const other = 'https://a.example/photo.jpg';
  const { pages, errors } =
    await read(`<urlset xmlns="${NS}" xmlns:image="http://www.google.com/schemas/sitemap-image/1.1">
    <url>
      <image:image><image:loc>${other}</image:loc><loc>${other}</loc></image:image>
      <image:loc>${other}</image:loc><undeclared:loc>${other}</undeclared:loc>
      <loc xmlns="http://www.google.com/schemas/sitemap-image/1.1">${other}</loc>
      <loc>${A}</loc><xhtml:link href="${other}"/>
    </url></urlset>`);
  expect({ pages, errors }).toEqual({ pages: [A], errors: [] });
});

test.each<[string, string | Uint8Array, RegExp]>([
  ['an HTML page', `<!doctype html><p>${A}`, /an HTML page/],
  ['an XHTML page', '<?xml version="1.0"?>\n<!-- hello -->\n<html xmlns="x"><body/></html>', /an HTML page/],
  ['other XML', '<Error><Code/></Error>', /not a sitemap.*got <Error>/],
  ['an empty file', '', /lists no URL/],
  ['an empty urlset', urlset(), /lists no URL/],
  ['prose', '\nNot found', /lists no URL.*line 2.*"Not found"/],
  ['a declared entity', `<!DOCTYPE urlset [<!ENTITY e "${A}">]>${urlset('&e;')}`, /custom entities/],
  ['an external entity', `<!DOCTYPE urlset [<!ENTITY e SYSTEM "robots.txt">]>${urlset(A)}`, /custom entities/],
  ['a declaration alone', '<?xml version="1.0"?>', /cut short/],
  ['an item that is never closed', urlset(A, A).replace('</url>', ''), /<url> is never closed/],
  ['a URL below an open tag', urlset(A).replace('<loc>', '<b><loc>'), /<b> is never closed/],
  ['gzip that lacks its checksum', gzipSync('#').subarray(0, -3), /gzip data is broken/],
  ['gzip with a wrong checksum', gzipSync('#').fill(1, 13, 17), /gzip data is broken/],
  ['gzip cut short', gzipSync(XML).subarray(0, 30), /gzip data is broken/],
  ['Latin-1 that is not declared', Buffer.from(urlset('https://a.example/é'), 'latin1'), /line 2 is not UTF-8/],
  ['endless nesting', `<urlset>${'<a>'.repeat(100_000)}`, /nested more than 64/],
])('refuses %s, and says so', async (_, content, message) => {
  expect(await read(content)).toMatchObject({ ok: false, pages: [], error: expect.stringMatching(message) });
});

test('the pages above a fault are still checked', async () => {
  for (const broken of [XML.slice(0, -25), XML.replace('&amp;', '</b>')]) {
    expect(await read(broken)).toMatchObject({ pages: [A], error: expect.stringContaining('not well-formed') });
  }
  // The last line may be only the start of a URL.
  const urls = Array.from({ length: 2000 }, (_, n) => `https://a.example/${n}/end`);
  const { pages, error } = await read(gzipSync(urls.join('\n')).subarray(0, -200));
  expect([pages, error]).toEqual([urls.slice(0, Math.max(pages.length, 1500)), 'its gzip data is broken']);
});

test('windows-1252 is read as browsers read it', async () => {
  const file = Buffer.from(
    `<?xml version="1.0" encoding="windows-1252"?>${urlset('https://a.example/\x80')}`,
    'latin1',
  );
  expect((await read(file)).pages).toEqual(['https://a.example/%E2%82%AC']);
});

test('an entry that is not one absolute URL is skipped, with a warning', async () => {
  const entries = ['/relative', A, 'ftp://a.example/', `${A}\t2026-01-01`, `${A} ${A}`, `${A}${'x'.repeat(40_000)}`];
  const { pages, errors, warnings } = await read(entries.join('\r\n'));
  expect({ pages, errors }).toEqual({ pages: [A], errors: [] });
  expect(warnings).toEqual([expect.stringMatching(/Skipped 5 .*line 1.*"\/relative"/)]);
});

test('where the pieces of a file end changes neither the entries nor their lines', () => {
  const urls = Array.from({ length: 5 }, (_, n) => `https://a.example/é€&${n}`);
  const escaped = urls.map((url, n) => (n % 2 ? url.replace('&', '&amp;') : `<![CDATA[${url}]]>`));
  const files = [`#\r\n${urls.join('\r\n')}`, urlset(...escaped)];
  const property = fc.property(fc.constantFrom(...files), fc.nat(450), (file, before) => {
    const bytes = Buffer.from(' '.repeat(32 * 1024 - before) + file);
    const entries = [...readEntries({ bytes }, expect.fail)].filter(Boolean);
    expect(entries).toEqual(urls.map((text, n) => ({ kind: 'page', text, line: n + 2 })));
  });
  fc.assert(property, { numRuns: 900 });
});
