import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { makeFolder } from '../../support/process.js';
import { index, OFFLINE, read, runSitemap, SHUT, urlset } from './support.js';

const A = 'https://a.example/';
const SMALL_HEAP = { NODE_OPTIONS: `${OFFLINE.NODE_OPTIONS} --max-old-space-size=256` };
const times = <T>(length: number, make: (n: number) => T) => Array.from({ length }, (_, n) => make(n));
const attributes = (count: number) => times(count, (n) => ` a${n}=""`).join('');

/** Checks gzipped sitemaps with a small heap, under a robots.txt that blocks every page. */
async function checkFiles(count: number, make: (n: number) => string, ...flags: string[]) {
  const files = Object.fromEntries(times(count, (n) => [`${n}.gz`, gzipSync(make(n), { level: 1 })]));
  const cwd = makeFolder({ ...files, 'robots.txt': SHUT, 'page.txt': A });
  return runSitemap([...Object.keys(files), '--site-dir', '.', ...flags], { cwd, env: SMALL_HEAP });
}

test.each<[string, () => string, RegExp]>([
  ['a loc of nine million entities', () => urlset('&amp;'.repeat(9e6)), /an entry near line 2 .*limit/],
  ['a tag with millions of attributes', () => `<urlset${attributes(3e6)}>`, /a tag near line 1 .*limit/],
  ['an attribute of nine million entities', () => `<urlset a="${'&amp;'.repeat(9e6)}">`, /a tag near line 1 .*limit/],
  ['long tags inside one another', () => `<urlset>${`<a${attributes(8e4)}>`.repeat(50)}`, /a tag near line 1 .*limit/],
  ['an entry with millions of locs', () => `<urlset><url>${'<loc/>'.repeat(8e6)}`, /an entry near line 1 .*limit/],
  ['a huge base URL', () => `<feed xml:base="${A}${'a'.repeat(9e5)}">`, /base URL of more than 2048/],
  ['one line of 45 MB', () => A + 'a '.repeat(22e6), /lists no URL/],
])('%s is refused by name', async (_, make, message) => {
  expect(await checkFiles(1, make)).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
});

const longUrls = (file: number) => times(1600, (n) => `${A}page.txt?${file}/${n}/`.padEnd(30_000, 'x'));

test('12,800 URLs of 30,000 characters are all checked, and as many are listed as fit', async () => {
  const { code, stdout, stderr } = await checkFiles(8, (n) => urlset(...longUrls(n)), '--json', 'report.json');
  expect(code).toBe(1);
  expect(stdout).toContain('12800 of 12800 pages');
  expect(stderr).toContain('Every blocked page is counted, but not all are listed');
});

test('as the children of indexes, they reach a limit', async () => {
  const { code, stderr } = await checkFiles(8, (n) => index(...longUrls(n)));
  expect(code).toBe(2);
  expect(stderr).toContain("limit of 20 million characters of sitemaps' URLs");
});

test('two million blocked pages are all checked', async () => {
  const { code, stdout } = await checkFiles(40, (file) => times(50_000, (n) => `${A}${file}/page-${n}`).join('\n'));
  expect(code).toBe(1);
  expect(stdout).toContain('2000000 of 2000000 pages');
});

test('a file may be 50 MB once inflated, and no more', async () => {
  const spaces = gzipSync(Buffer.alloc(1024 * 1024, ' '));
  const full = Buffer.concat([gzipSync(`${A}\n`.padEnd(1024 * 1024)), ...Array(49).fill(spaces)]);
  expect(await read(full)).toMatchObject({ pages: [A], error: null });
  const error = expect.stringContaining('limit of 50 MB');
  expect(await read(Buffer.concat([full, gzipSync(' ')]))).toMatchObject({ pages: [A], error });
});
