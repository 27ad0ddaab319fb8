import { describe, expect, test } from 'vitest';
import { HeadReader, MOST_HEAD_BYTES, readHead } from '../../src/signals/html-head.js';
import { pageStatements } from '../../src/signals/page.js';

const url = new URL('https://example.org/docs/a');
const identity = { tokens: ['TestBot'], forbidding: ['GPTBot'] };
const NOAI = '<meta name="robots" content="noai">';

const statements = (headers, html = '') =>
  pageStatements({ url, headers, tags: readHead(Buffer.from(html), 'text/html') }, identity);
const reserved = (headers, html = '') => [...new Set(statements(headers, html).flatMap((found) => found.reserved))];

describe('X-Robots-Tag', () => {
  test.each([
    ['NoIndex, NOFOLLOW', ['search']],
    ['otherbot: noindex, nosnippet', []],
    [['otherbot: noindex', 'nosnippet'], ['ai-input']],
    ['testbot: nofollow, noindex', ['search']],
    ['GPTBot : none', ['search']],
    ['max-snippet: 0', ['ai-input']],
    ['max-snippet:20, max-image-preview:none', []],
    ['max-image-preview:large, noindex', ['search']],
    ['unavailable_after: Friday, 25-Jun-27 15:00:00 PST, noindex', ['search']],
    ['constructor, __proto__: noai, :,,', []],
  ])('%j reserves %j', (value, purposes) => expect(reserved({ 'x-robots-tag': value })).toEqual(purposes));
});

test.each([
  ['bots=n, search=y', ['ai-train', 'ai-input']],
  [['train-ai=n', 'train-ai=y, inference=n'], ['ai-input']],
  ['train-ai=n,', []],
])('Content-Usage: %j reserves %j', (value, purposes) => {
  expect(reserved({ 'content-usage': value })).toEqual(purposes);
});

test.each([
  ['1', '0', false],
  ['0', '1', true],
  ['1', 'yes', true],
  [['0', '1'], '', true],
])('tdm-reservation of %j in the header and %j in a tag', (header, tag, reserves) => {
  const found = statements({ 'tdm-reservation': header }, `<meta name="TDM-Reservation" content="${tag}">`);
  expect(found).toMatchObject([{ signal: { kind: 'tdmrep', reserves } }]);
});

test('a licence link needs both its rel and its type, and may be relative', () => {
  const link = [
    '</a,b.css>; rel=preload; title="x, <y>; rel=license", <l.xml>; TYPE="application/rsl+xml"; rel="alternate license"',
    '<https://example.org/cc>; rel=license',
  ];
  const html = '<base href="/b/"><link rel=license href=cc><link rel=LICENSE type="application/rsl+xml" href="m.xml">';
  expect(statements({ link }, html).map(({ signal }) => signal.terms)).toEqual([
    'https://example.org/docs/l.xml',
    'https://example.org/b/m.xml',
  ]);
});

describe('the head', () => {
  test.each([
    [`<!doctype html><title>a <b></title><noscript><img></noscript>${NOAI}`, 1],
    [`<html><head><div>stray</div>${NOAI}</head>`, 1],
    [`<head><!-- ${NOAI} --><script>'${NOAI}'</script></head>`, 0],
    [`<style>a > b {}</style><script>1 < 2</script>${NOAI}`, 1],
    [`<head><!-- <style> --> ${NOAI}`, 1],
    ['<meta name="robots" content="<script>, noai">', 1],
    [`<script></script>text${NOAI}`, 0],
    [`<head></head>${NOAI}`, 0],
    [`<head><body>${NOAI}`, 0],
    [`<title>a</title><p>${NOAI}`, 0],
    [`{"html": '${NOAI}'}`, 0],
  ])('%s has %i tags, however it is cut', (html, count) => {
    const reader = new HeadReader('text/html');
    for (const byte of Buffer.from(html)) reader.write(Uint8Array.of(byte));
    expect(reader.tags).toHaveLength(count);
    expect(readHead(Buffer.from(html), undefined)).toEqual(reader.tags);
  });

  test.each([
    [Buffer.from(`\ufeff${NOAI}`), 'text/html'],
    [Buffer.from(`\ufeff${NOAI}`, 'utf16le'), 'text/html'],
    [Buffer.from(NOAI, 'utf16le').swap16(), 'text/html; charset=utf-16be'],
    [Buffer.from(NOAI), 'text/html; charset=nonsense'],
    [Buffer.from(`<?xml version="1.0"?><html><head><script src="a"/>${NOAI}`), 'application/xhtml+xml'],
  ])('is read in any encoding (%#)', (bytes, type) => expect(readHead(bytes, type)).toHaveLength(1));

  test('is read for 512 KiB', () => {
    const endingAt = (size) => Buffer.from('<head>'.padEnd(size - NOAI.length) + NOAI);
    expect(readHead(endingAt(MOST_HEAD_BYTES), 'text/html')).toHaveLength(1);
    expect(readHead(endingAt(MOST_HEAD_BYTES + 1), 'text/html')).toHaveLength(0);
  });
});
