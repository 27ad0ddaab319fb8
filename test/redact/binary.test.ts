import { crc32, deflateSync, inflateSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FlatBody, Utf16Body } from '../../src/redact/formats/flat.js';
import { redactEmails } from '../../src/redact/index.js';
import { parseMediaType } from '../../src/redact/media-type.js';
import { outermost } from '../../src/redact/redactor.js';
import { StandIns } from '../../src/redact/stand-ins.js';
import { sniff } from '../../src/redact/text/charsets.js';
import { runNow } from '../../src/redact/work.js';
import { tarOf } from './files.js';
import { expected, latin1, seededBytes, split, unmarked, written } from './support.js';

const RUNS = { seed: 20262, numRuns: Number(process.env.PROPERTY_RUNS ?? 200) };
const TYPES = [undefined, 'text/plain', 'text/html; charset=gbk', 'application/json', 'image/png'];

const ADDRESS = 'ann@example.org';
const MASK = 'a**********.org';

/** Masks as a format on the table does. It bypasses the table, whose signatures random bytes may start with. */
function flat(input: Buffer, contentType?: string, sizes = [input.length]) {
  const job = { type: parseMediaType(contentType), standIns: new StandIns({}) };
  const context = { ...outermost(job, false), masksBinary: true };
  const kind = sniff(input, true, job.type);
  const body = kind.startsWith('utf-16') ? new Utf16Body(kind, context) : new FlatBody(kind, context, false);
  const outputs = split(input, sizes).flatMap((chunk) => runNow(body.push(Buffer.from(chunk), false)));
  return Buffer.concat([...outputs, ...runNow(body.push(Buffer.alloc(0), true))]);
}

function expectOutput(input: string, output: string, contentType?: string) {
  for (const size of [1, 61, input.length]) {
    expect(flat(latin1(input), contentType, [size]).toString('latin1')).toBe(output);
  }
}

const SCRIPT = '#!/bin/sh\n# By ⟦ann@example.org⟧\ntail -n +4 "$0" | tar xz; exit\n';
const HEADERS = ['', SCRIPT, '<!doctype html><p>No line ends here ', 'WARC/1.1\r\n\r\n', '\xff\xfeh\0i\0'];

const DOC = `${'A line of text.\n'.repeat(80)}Ann <${ADDRESS}>\n`;
const sized = (text: string) => `${String.fromCharCode(text.length & 0xff, text.length >> 8)}\0\0`;
/** The first bytes of files that hold a long text as it is. */
const FILES = {
  'compiled Python': `\xa7\r\r\n\0\0\0\0Kq{e${sized(DOC)}\xe3${'\0'.repeat(12)}\x01\0\0\0a${sized(DOC)}${DOC}`,
  'a pickle': `\x80\x02}q\0(X\x03\0\0\0docq\x01X${sized(DOC)}${DOC}q\x02u.`,
  'a property list': `bplist00\xd4\x01\x02\x03\x04\x05\x06\x07\x08Sdoc_\x11\x05\x16${DOC}`,
  'a tar file': tarOf({ AUTHORS: DOC }).toString('latin1'),
  'records of a fixed width': ADDRESS.padEnd(32, '\0').repeat(3),
};

test.each(Object.entries(FILES))('%s is masked, alone or after a text', (_name, file) => {
  for (const header of ['', SCRIPT, '# A long header.\n'.repeat(400)]) {
    expectOutput(unmarked(header) + file, expected(header) + file.replaceAll(ADDRESS, MASK));
  }
});

test.each([
  ['a FITS header', `SIMPLE  = T / by ${ADDRESS}`.padEnd(2880)],
  ['a Netpbm image', `P5\n# ${ADDRESS}\n90 5\n255\n${'AB@CD.EF,ab@c.de,'.repeat(30)}`],
])('%s starts as text, and still keeps its lengths', (_name, file) => {
  expectOutput(file, file.replace(ADDRESS, MASK), 'text/plain');
});

const wide = (text: string, gap = '\0') => [...text].join(gap) + gap;

test.each([
  ['UTF-16', wide(`Ask ${ADDRESS}`), wide(`Ask ${MASK}`)],
  ['UTF-32', wide(ADDRESS, '\0\0\0'), wide(MASK, '\0\0\0')],
  ['a length before it, and a tag after it', `A${ADDRESS}q\x02`, 'A***********.orgq\x02'],
  ['a length that reads as an at sign', `\n@${ADDRESS}\0`, `\n@${MASK}\0`],
  ['two columns of a row', `${ADDRESS}bo@example.net`, 'a************************.net'],
  ['escapes', 'ann%40example.org\0ann [at] example.de', 'a************.org\0a***************.de'],
  ['Latin-1', 'j\xf6rg@b\xfccher.de', 'j**********.de'],
  ['whole lines of text', '\n1,a@b.co\n2,BO@EX.DE\n3,cy@corp.lokal', '\n1,a**.co\n2,B****.DE\n3,c******.lokal'],
  ['JSON', '{"id":1234567890,"email":"bo@x.io"}', '{"id":1234567890,"email":"b***.io"}'],
  ['a short one', 'bo@gmx.de', 'b*****.de'],
  ['a text', 'It was written by Ann Lee <ann@laptop> in May', 'It was written by Ann Lee <a*********> in May'],
])('binary data with %s', (_name, input, output) => expectOutput(`\0\x01\0\0${input}`, `\0\x01\0\0${output}`));

test('what is kept in text is kept in binary data', () => {
  const strings =
    '\x7fELF\x02\0aes128-gcm@openssh.com\0printf@got.plt\0icon-large@2x.jpg\0git@example.org:a/b.git\0x@y.zz\0z@a.projects.settings\0';
  expectOutput(strings, strings);
});

test('ASCII after UTF-16 is masked', () => {
  expectOutput(
    `\xff\xfe${wide('@ann@example.social\n')}${ADDRESS}\n`,
    `\xff\xfe${wide('@ann@example.social\n')}${MASK}\n`,
  );
});

test.each([
  'one\0two ⟦ann@example.org⟧\x1a\n⟦bo@example.org⟧\n',
  'id\x01⟦ann@example.org⟧\x01\x01\x01\x01\x01\x01\x01\x01\x01\x01Zoë\x02⟦bo@example.org⟧\n',
  'IRC \x02Ann\x02 \x0304 ⟦ann@example.org⟧\x0f \x1fjoined\x1f\n',
  `a log\n${'\0'.repeat(4096)}\nmail from ⟦ann@example.org⟧\n`,
  'Пишите нам\x08 по адресу ⟦ann@example.org⟧ сегодня\x00 же\n',
])('text with stray control bytes gets the placeholder in %#', (marked) => {
  expect(flat(Buffer.from(unmarked(marked)), 'text/plain', [1]).toString()).toBe(expected(marked));
});

function png(comment: string, type = 'tEXt') {
  const chunk = (content: Buffer) => {
    const bytes = Buffer.concat([Buffer.alloc(4), content, Buffer.alloc(4)]);
    bytes.writeUInt32BE(content.length - 4);
    bytes.writeUInt32BE(crc32(content), content.length + 4);
    return bytes.toString('latin1');
  };
  const pixel = deflateSync(Buffer.alloc(2)).toString('latin1');
  const chunks = ['IHDR\0\0\0\x01\0\0\0\x01\x08\0\0\0\0', `${type}Author\0${comment}`, `IDAT${pixel}`, 'IEND'];
  return `\x89PNG\r\n\x1a\n${chunks.map((content) => chunk(latin1(content))).join('')}`;
}

function expectFile(input: string, output: string) {
  for (const size of [1, 61, input.length])
    expect(written(split(latin1(input), [size])).toString('latin1')).toBe(output);
}

test('the checksums of a PNG image are right again, wherever it stands', () => {
  const [before, after] = [png(`Ann <${ADDRESS}>`), png(`Ann <${MASK}>`)];
  expectFile(before, after);
  expectFile(`ID3\x04\0\0${before}\r\n${before}`, `ID3\x04\0\0${after}\r\n${after}`);
});

test.each([
  ['zTXt', '\0'],
  ['iTXt', '\x01\0en\0\0'],
])('in a compressed comment of the type %s, only the address is masked', (type, fields) => {
  const image = (text: string) => png(fields + deflateSync(text).toString('latin1'), type);
  expectFile(image('Ann'), image('Ann'));
  const input = latin1(image(`Ann <${ADDRESS}>`));
  const output = redactEmails(input);
  const [start, end] = [output.indexOf('Author\0') + 7 + fields.length, output.indexOf('IDAT') - 8];
  expect(String(inflateSync(output.subarray(start, end)))).toBe(`Ann <${MASK}>`);
  expect([output.length, output.readUInt32BE(end)]).toEqual([
    input.length,
    crc32(output.subarray(output.indexOf(type), end)),
  ]);
  expect(() => redactEmails(latin1(image('\0'.repeat(17_000_000))))).toThrow('longer than 16 MiB');
});

test("an Ogg page's checksum is right again", () => {
  // The checksums are those that mutagen writes.
  const page = (checksum: string, text: string) => `OggS${'\0'.repeat(18)}${checksum}\x01\x0f${text}`;
  expectFile(page('\x2b\x15\xe0\x45', ADDRESS).repeat(2), page('\xd5\x19\xc5\xee', MASK).repeat(2));
});

test('a wrong checksum stays wrong in an image with no address', () => {
  const damaged = png('Ann').replace('Ann', 'Anx');
  expectFile(damaged, damaged);
});

const noise = fc.tuple(fc.nat(3000), fc.nat()).map(([length, seed]) => seededBytes(length, seed).toString('latin1'));
const sizes = fc.array(fc.integer({ min: 7, max: 2000 }), { minLength: 1 });
const type = fc.constantFrom(...TYPES);
const piece = fc.oneof(
  noise,
  fc.uint8Array({ maxLength: 8 }).map((bytes) => Buffer.from(bytes).toString('latin1')),
  fc.constantFrom(
    ...HEADERS.map(unmarked),
    ...Object.values(FILES),
    'P6 2 2\n',
    'PK\x03\x04\x14\0',
    '\x1b$B',
    '\xfe\xff',
  ),
);
const anyBytes = fc.array(piece, { maxLength: 5 }).map((pieces) => pieces.join(''));

test('no bytes placed before an address let it through', () => {
  const address = fc.constantFrom('ida.moss@example.org', 'ida.moss@uni-example.de', 'ida.moss%40example.org');
  const [before, after] = [fc.constantFrom(' ', '\n', '\0', ''), fc.constantFrom('', '\n', ' and so on')];
  const property = fc.property(anyBytes, before, address, after, type, sizes, (bytes, gap, text, end, type, sizes) => {
    // With nothing between, these make it a handle, a login or Japanese.
    fc.pre(gap !== '' || !/[@!]$|\$B/.test(bytes));
    expect(flat(latin1(bytes + gap + text + end), type, sizes).includes('moss')).toBe(false);
  });
  fc.assert(property, RUNS);
});

test('noise is never changed, after any header or none', () => {
  const chance = fc.constantFrom('', 'x@y.zz', 'ab@cd.de', 'Xq7@k2P.fr');
  const property = fc.property(
    fc.constantFrom(...HEADERS),
    chance,
    fc.nat(),
    type,
    sizes,
    (header, text, seed, type, sizes) => {
      const payload = Buffer.concat([seededBytes(9000, seed), latin1(`\x01${text}\x01`), seededBytes(9000, -seed)]);
      const output = flat(Buffer.concat([latin1(unmarked(header)), payload]), type, sizes);
      expect(output.subarray(-payload.length).equals(payload)).toBe(true);
    },
  );
  fc.assert(property, RUNS);
  const megabytes = seededBytes(8_000_000, 1);
  expect(flat(megabytes, 'text/plain', [65_536]).equals(megabytes)).toBe(true);
});

test('where binary data starts does not depend on chunk splits', () => {
  const agree = (bytes: string, type: string, sizes: number[]) =>
    flat(latin1(bytes + DOC), type, sizes).equals(flat(latin1(bytes + DOC), type));
  fc.assert(fc.property(anyBytes, type, sizes, agree), RUNS);
});
