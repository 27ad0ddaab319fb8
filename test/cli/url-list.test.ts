import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'csv-stringify/sync';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseUrlList } from '../../src/cli/url-list.js';
import { callCli } from '../support/cli.js';
import { makeFolder, ROOT } from '../support/process.js';

const [A, B] = ['https://example.com/a#top', 'https://example.com/b'];
const COMMAS = 'https://example.com/map/@51.5,-0.12;z?c=1,2&u=https://example.org/';
const read = (text, column?) => parseUrlList(Buffer.from(text), 'list.txt', column);

test.each([
  `\ufeff${A}\r\n\r\n${COMMAS}\r\n`,
  `# pages\r  ${A} # the first\r\u00a0${COMMAS}\u200b\t`,
  `"${A}",,\n,,\n<${COMMAS}>`,
  `Pages to read\n\nurl\n${A}\n${COMMAS}`,
  Buffer.from(`\ufeff${A}\r\n${COMMAS}`, 'utf16le'),
  Buffer.from(`# caf\xe9\n${A}\n${COMMAS}\n\x1a`, 'latin1'),
])('a plain list is read as people keep it (%#)', (list) => {
  expect(read(list)).toEqual([A, COMMAS]);
});

test.each([
  ['no header', `${A},Home page,2024\n${B},Ann,ann@example.org`],
  ['an address as the only other cell', `${A},ann@example.org\n${B},bob@example.org`],
  ['a header', `url,year\n${A},2024\n${B},2025`],
  ['the URLs in a later column', `1,${A}\n2,${B}`],
  ['an empty first column', `,${A},1\n,${B},2`],
  ['semicolons and decimal commas', `page;score\n${A};1,5\n${B};2,5`],
  ['semicolons, commas and no header', `${A};Home page;1,5\n${B};About;2,5`],
  ['tabs', `${A}\t1\n${B}\t2`],
  ['spaces after the commas', `${A}, 1\n${B}, 2`],
  ['a title and empty rows', `Pages, 2024\n,,\nname,link,year\n\nHome,${A},1\n,,\nDraft,,2\nAbout,${B},3\n`],
  ['a title and no header', `My pages\n${A},Home page\n${B},About`],
  ["Excel's sep line", `sep=;\nurl;n\n${A};1\n${B};2`],
  ['that line and no header', `sep=,\n${A},Home page,1\n${B},About,2`],
  ['a sep line that names a bar', `sep=|\nurl|name\n${A}|Ida\n${B}|Jo`],
  ['bars and a header', `url|name\n${A}|Ida\n${B}|Jo`],
  ['a sep line that settles the doubt', `sep=,\n${A},1\n${B},2`],
  ['text past ASCII, and quoted cells', `navn;lenke\n"Å; 東京";${A}\n"Ø";"${B}"`],
  ['quotes', `"${A}",1\n"${B}",2`],
  ['a cell of two lines, and a stray quote', `url,note\n${A},"one\n${B}x"\n${B},5" disk`],
  ['row numbers and a comment', `#,url\n#1,${A}\n# 2,${B}x\n#3,${B}`],
  ['a repeated header and short rows', `url,n\n${A}\nurl,n\n${B},2`],
  ['Latin-1 in another column', Buffer.from(`url,name\n${A},Ren\xe9\n${B},Zo\xeb`, 'latin1')],
])('a table with %s gives its column of URLs', (_, table) => {
  expect(read(table)).toEqual([A, B]);
});

test("an archive's log is a list", () => {
  const urls = read(readFileSync(join(ROOT, 'fixtures/archive-format-1/fetchlog.csv')));
  expect(urls.slice(0, 3)).toEqual(['robots.txt', 'contact', 'latest'].map((path) => `https://tides.example/${path}`));
});

test.each([
  [`from,To \n${B},${A}`, 'to', [A]],
  [`${B},${A}`, '2', [A]],
  [`${A},1\n${B}`, '1', [A, B]],
  [`${B};Home;1,5`, '1', [B]],
  [`url\n${COMMAS}`, 'url', [COMMAS]],
  [`page.url,n\n${A},1,2`, 'page.url', [A]],
])('--column settles %j', (table, column, urls) => {
  expect(read(table, column)).toEqual(urls);
});

test.each([
  [`\n${A},1\n${B},2`, /line 2 of list.txt is one URL or a row.*--column/],
  [`${A}\n${B},ann@example.org`, /line 2 .*--column/],
  [`${A}|Ida\n${B}|Jo`, /line 1 .*--column/],
  [`${A}\n${B};Ann Lee`, /line 2 .*--column/],
  [`${A}\n${B}\tnote`, /line 2 .*--column/],
  [`${B};id=1,Home page`, /line 1 .*--column/],
  [`${B}, Ann Lee,ann@example.org;x`, /line 1 .*--column/],
  [`Ann;,${B};z=1,x`, /line 1 .*--column/],
  [`${B},2|,|Ann\n${B},3|,x,|y;z`, /line 1 .*--column/],
  [`"${A}",;,x\n${B},y;,z`, /line 1 .*--column/],
  [`Pages, 2024\n${B},1\n${A}`, /line 2 .*--column/],
  [`url,mirror\n${A},${B}`, /line 2 .*\(url, mirror\).*--column/],
  [`url,title\n${A},Home\n${COMMAS},Map`, /line 3 .*cut short.*--column/],
  [`url,title\n${A},"Home\n${B},About`, /quote on line 2 /],
  [`url,title\n${A},"Home\n${B},"About"`, /quote on line 2 /],
  [`url,title\r\n${A},"Home\r\npage"\r\nsoon,About`, /URL on line 4 /],
  [`example.com/a\n${A}`, /URL on line 1 /],
  [`url,title\nhtp://example.com,Home\n${A},About`, /URL on line 2 /],
  [`${A}\nurl`, /URL on line 2 /],
  [`${A}\n${B} ${B}`, /line 2 .*one URL and nothing else/],
  [Buffer.from(`${A}\n${B}\xe9`, 'latin1'), /line 2 .*UTF-8/],
])('stops where it is in doubt, and names the line (%#)', (list, message) => {
  expect(() => read(list)).toThrow(message);
});

test.each([
  ['20 million commas', ','.repeat(2e7)],
  ['20 million letters', 'a'.repeat(2e7)],
])('a URL followed by %s is refused within a small heap', async (_, tail) => {
  const cwd = makeFolder({ list: B + tail, robots: '' });
  const env = { NODE_OPTIONS: '--max-old-space-size=256' };
  const { code, stderr } = await callCli(['check', '-i', 'list', '--robots', 'robots'], { cwd, env });
  expect([code, stderr]).toEqual([2, expect.stringContaining('line 1 of list passes the limit')]);
});

test("a message about a list repeats neither a URL's secret nor an address", async () => {
  const { stderr } = await callCli(['check', '-i', '-'], { input: 'htp://example.com/ann@example.org?token=S3CRET' });
  expect(stderr).toContain('Invalid URL on line 1');
  expect(stderr).not.toMatch(/S3CRET|ann@/);
});

test('an unknown --column is answered with those that there are', () => {
  expect(() => read(`name,link\nHome,${A}`, 'url')).toThrow('a column of list.txt (name, link), got "url"');
});

test('whatever a spreadsheet writes below a header, exactly its URLs are read', () => {
  const note = fc.string({ unit: fc.constantFrom(...'ab1 ,;"\n@.') });
  const rows = fc.array(fc.tuple(note, fc.constantFrom(A, B, COMMAS), note), { minLength: 1, maxLength: 5 });
  fc.assert(
    fc.property(rows, fc.constantFrom(',', ';', '\t'), fc.nat(1), (table, delimiter, start) => {
      const written = [['name', 'link', 'note'], ...table].map((cells) => cells.slice(start));
      expect(read(stringify(written, { delimiter }))).toEqual(table.map(([, url]) => url));
    }),
    { numRuns: 500 },
  );
});
