import fc from 'fast-check';
import { expect, test } from 'vitest';
import { redactEmails } from '../../src/redact/index.js';
import { expected, latin1, seededBytes, split, tarOf, unmarked, written } from './support.js';

const RUNS = { seed: 20262, numRuns: Number(process.env.PROPERTY_RUNS ?? 200) };

const HEADERS = [
  '#!/bin/sh\n# By ⟦ann@example.org⟧\ntail -n +4 "$0" | tar xz; exit\n',
  'ply\nformat binary_little_endian 1.0\ncomment ⟦ann@example.org⟧\nend_header\n',
  'P6\n# ⟦ann@example.org⟧\n640 480\n255\n',
  'WARC/1.1\r\nWARC-Type: response\r\n\r\n',
  '<!doctype html><p>No line ends here ',
];
const TYPES = [undefined, 'text/plain', 'text/html; charset=gbk', 'application/json', 'application/octet-stream'];

const OFFSETS = Buffer.from(Uint32Array.from({ length: 40 }, (_, index) => 250 + index * 37).buffer);
const LONG_TEXT = `${'A line of text.\n'.repeat(80)}Ann <⟦ann@example.org⟧>\n`;

const DOC = unmarked(LONG_TEXT);
const sized = (text: string) => `${String.fromCharCode(text.length & 0xff, text.length >> 8)}\0\0`;
/** The first bytes of files that hold a long text as it is. */
const FILES = {
  'compiled Python': latin1(`\xa7\r\r\n\0\0\0\0Kq{e${sized(DOC)}\xe3${'\0'.repeat(12)}\x01\0\0\0a${sized(DOC)}${DOC}`),
  'a pickle': latin1(`\x80\x02}q\0(X\x03\0\0\0docq\x01X${sized(DOC)}${DOC}q\x02u.`),
  'a zip entry': latin1(`PK\x03\x04\x14\0\0\0\0\0mU[Y;Kq{${sized(DOC)}${sized(DOC)}\x06\0\0\0README${DOC}`),
  'a property list': latin1(`bplist00\xd4\x01\x02\x03\x04\x05\x06\x07\x08Sdoc_\x11\x05\x16${DOC}`),
};

function expectPayloadKept(header: string, payload: Buffer, contentType?: string, sizes = [61]) {
  const input = Buffer.concat([Buffer.from(unmarked(header)), payload]);
  const output = Buffer.concat([Buffer.from(expected(header)), payload]);
  expect(redactEmails(input, { contentType }).equals(output)).toBe(true);
  expect(written(split(input, sizes), { contentType }).equals(output)).toBe(true);
}

test('random bytes after any text header come out unchanged, even those that spell an address', () => {
  const header = fc.oneof(
    fc.constantFrom(...HEADERS),
    fc.stringMatching(/^[ -?A-~]{0,900}\n$/).filter((text) => redactEmails(text) === text),
  );
  const planted = fc.constantFrom('x@y.zz', ' ann@example.org ', '\nann@example.org\n', 'ann[at]example.org');
  const payload = fc
    .tuple(fc.nat(), fc.integer({ min: 200, max: 3000 }), planted, fc.nat(3000))
    .map(([seed, before, text, after]) =>
      Buffer.concat([seededBytes(before, seed), latin1(text), seededBytes(after, -seed)]),
    );
  const sizes = fc.array(fc.integer({ min: 7, max: 2000 }), { minLength: 1 });
  fc.assert(fc.property(header, payload, fc.constantFrom(...TYPES), sizes, expectPayloadKept), RUNS);
});

test('so do megabytes of them, in which addresses turn up by chance', () => {
  expectPayloadKept(HEADERS[0], seededBytes(4_000_000, 1), 'text/plain', [65_536]);
});

test.each([
  ['a tar file', HEADERS[0], tarOf('AUTHORS', unmarked(LONG_TEXT))],
  ['texts after a table of offsets', HEADERS[0], Buffer.concat([OFFSETS, latin1(unmarked(LONG_TEXT))])],
  ['records of a fixed width', HEADERS[0], latin1('ann@example.org'.padEnd(32, '\0').repeat(3))],
  ['a few bytes', HEADERS[0], latin1('\x8b\x01\xf3\x9a\x11\xe0 ann@example.org \x93\xff\x02\xa7\x88')],
  ['pixels with no control bytes', HEADERS[2], latin1('ab@cd.ef '.repeat(500))],
  ['vertices with none', HEADERS[1], latin1('ab@cd.ef '.repeat(500))],
  ['a FITS header, whose lines have a fixed width', '', latin1('SIMPLE  = T / by ann@example.org'.padEnd(2880))],
])('%s comes out unchanged', (_name, header, payload) => expectPayloadKept(header, payload, 'text/plain'));

test.each(Object.entries(FILES))('%s keeps its long text, after any header or none', (_name, file) => {
  for (const header of ['', HEADERS[0], HEADERS[3], '<!doctype html>\n', '# A long header.\n'.repeat(400)])
    for (const size of [1, 61, 3000]) expectPayloadKept(header, file, 'text/plain', [size]);
});

test('the records of a WARC file inside a tar file are part of the payload', () => {
  expectPayloadKept(HEADERS[0], tarOf('a.warc', `${HEADERS[3]}one\r\n\r\n${HEADERS[3]}${DOC}`));
});

test.each(['---\ntitle: Notes\n', '-- Unpack me\n'])('the first line of %j is no multipart boundary', (header) => {
  expectPayloadKept(header, tarOf('notes', `one\n${header}${DOC}`));
});

test.each([
  'one\0two ⟦ann@example.org⟧\x1a\n⟦bo@example.org⟧\n',
  'id\x01⟦ann@example.org⟧\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01Zoë\x02⟦bo@example.org⟧\n',
  '\x02Ann\x02 \x0304 ⟦ann@example.org⟧\x0f \x1fjoined\x1f\n',
  `${'7\x01\x01\x01a\x02b\x03\x01\x01\x01\x01\x01'.repeat(3)}⟦ann@example.org⟧\n`.repeat(2),
  `a log\n${'\0'.repeat(4096)}\nmail from ⟦ann@example.org⟧\n`,
  'Пишите нам\x08 по адресу ⟦ann@example.org⟧ сегодня\x00 же\n',
])('stray control bytes do not switch redaction off in %#', (marked) => {
  expectPayloadKept(marked, Buffer.alloc(0), 'text/plain', [1]);
});

const PART = '--frontier\r\nContent-Type: text/plain\r\n\r\n';
const HANDSHAKE =
  '\x16\x03\x01\x02\0\x01\0\x01\xfc\x03\x03\0\n\0\x08\0\0\x1d\0\x17\0\x18\0\x0b\0\x02\x01\0\0\x23\0\0\0\x10';

test.each([
  ['after compressed data', HEADERS[3], seededBytes(5000, 1), ''],
  ["with a WARC file's next record", HEADERS[3], Buffer.concat([OFFSETS, latin1(DOC)]), `\r\n\r\n${HEADERS[3]}`],
  ['with the next part of a multipart body', PART, FILES['a zip entry'], `\r\n${PART}`],
  ['where a page goes on', '<html><div>\n', FILES['a pickle'], '</div>'],
  [
    'after binary data within a line of a log',
    'Started.\n2026-01-05 10:00:00 bad request line: ',
    latin1(HANDSHAKE),
    '\n',
  ],
])('redaction starts again %s', (_name, before, data, between) => {
  const withText = (text: string) => Buffer.concat([latin1(before), data, latin1(between + text)]);
  const [input, output] = [withText(DOC), withText(expected(LONG_TEXT))];
  expect(redactEmails(input)).toEqual(output);
  for (const size of [1, 700]) expect(written(split(input, [size]))).toEqual(output);
});

test('where payloads start and end does not depend on chunk splits', () => {
  const texts = [...HEADERS, PART, `\r\n${PART}`, `\r\n\r\n${HEADERS[3]}`, '</p>', '\n', LONG_TEXT, HANDSHAKE];
  const pieces = [...texts.map((text) => latin1(unmarked(text))), ...Object.values(FILES), OFFSETS];
  const bodies = fc
    .array(fc.constantFrom(...pieces), { maxLength: 12, size: 'max' })
    .map((list) => Buffer.concat(list));
  const sizes = fc.array(fc.integer({ min: 7, max: 2000 }), { minLength: 1 });
  const options = { contentType: 'text/plain' };
  const agree = (body: Buffer, lengths: number[]) =>
    written(split(body, lengths), options).equals(redactEmails(body, options));
  fc.assert(fc.property(bodies, sizes, agree), RUNS);
});
