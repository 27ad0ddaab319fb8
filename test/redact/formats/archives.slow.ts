import { closeSync, openSync, readFileSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { createRedactionStream, redactDocument, redactEmails } from '../../../src/redact/index.js';
import { prepareRedaction } from '../../../src/redact/redactor.js';
import { makeFolder } from '../../support/process.js';
import { fixture } from '../files.js';
import { latin1, seededBytes, split, streamed, WITHHELD } from '../support.js';
import {
  asText,
  expectRefusal,
  python,
  readWith,
  redactBothWays,
  tarOf,
  tool,
  untar,
  unzip,
  zipOf,
} from './support.js';

const LONG = `${'folder/'.repeat(12)}by-`;
const NOISE = seededBytes(300_000, 1);

describe.each([
  ['zip', zipOf, unzip],
  ['pax tar', tarOf, untar],
  ['GNU tar', (files) => tarOf(files, 'GNU'), untar],
  ['ustar', (files) => tarOf(files, 'USTAR'), untar],
  ['tar.gz', (files) => gzipSync(tarOf(files)), untar],
])('%s', (_name, pack, unpack) => {
  test('entries and names are redacted, and names stay distinct', async () => {
    const files = {
      'a.txt': 'To ann@example.org\n'.repeat(100),
      empty: '',
      'ann@example.org/1.txt': 'one',
      'ann@example.org/2.txt': 'two',
      'bo@example.org/1.txt': 'three',
      'cy@example.org.csv': 'café',
      'für jörg@bücher.de.txt': 'six',
      [`${LONG}x/someone.else@example.org`]: 'four',
      [`${'n'.repeat(91)} a@b.co`]: 'five',
    };
    expect(asText(unpack(await redactBothWays(pack(files))))).toEqual({
      'a.txt': `To ${WITHHELD}\n`.repeat(100),
      empty: '',
      [`${WITHHELD}/1.txt`]: 'one',
      [`${WITHHELD}/2.txt`]: 'two',
      [`${WITHHELD}-2/1.txt`]: 'three',
      [`${WITHHELD}.csv`]: 'café',
      [`für ${WITHHELD}.txt`]: 'six',
      [`${LONG}x/${WITHHELD}-3`]: 'four',
      [`${'n'.repeat(91)} ${WITHHELD}`]: 'five',
    });
  });

  test('with no address it keeps its bytes, and beside one so does noise', async () => {
    const clean = pack({ noise: NOISE, [`${LONG}x/and/a/longer/logo@2x.png`]: 'none' });
    expect(await redactBothWays(clean)).toBe(clean);
    const { noise, b } = unpack(await redactBothWays(pack({ noise: NOISE, b: 'ann@example.org' })));
    expect([noise.equals(NOISE), b.toString()]).toEqual([true, WITHHELD]);
  });

  test('cut short or holding what cannot be opened, it is refused', async () => {
    const file = pack({ noise: NOISE });
    await expectRefusal(file.subarray(0, 200_000), 'damaged or cut short');
    await expectRefusal(pack({ 'a.rar': latin1('Rar!\x1a\x07\x01\0') }), 'rar');
    expect(() => redactEmails(file)).toThrow('Use `redactDocument`');
  });
});

test('four levels are opened, and a fifth is refused', async () => {
  const file = zipOf({ 'a.tgz': gzipSync(tarOf({ 'b.zip': zipOf({ c: 'ann@example.org' }) })) });
  const inner = untar(unzip(await redactBothWays(file))['a.tgz'])['b.zip'];
  expect(asText(unzip(inner))).toEqual({ c: WITHHELD });
  await expectRefusal(gzipSync(file), 'more than 4 levels');
});

test("a tar file's owners, links and pax records are redacted, and GNU tar reads it without a warning", async () => {
  const extra =
    "info.uname = 'ann@example.org'; info.linkname = 'bo@example.org'; info.pax_headers = {'comment': 'cy@example.org'}";
  const output = await redactBothWays(tarOf({ a: 'text' }, 'PAX', extra));
  expect(output.includes('example')).toBe(false);
  expect(tool('tar', ['-tv'], output).toString()).toMatch(/^-rwxr-x--- email-withheld\S* +4 .* a\n$/);
});

test("GNU tar's sparse file with many holes is read", async () => {
  const folder = makeFolder({ 'b.txt': 'ann@example.org' });
  const sparse = openSync(join(folder, 'a'), 'w');
  for (let index = 1; index <= 30; index++) writeSync(sparse, '\0\0data', index * 20_000);
  closeSync(sparse);
  const output = await redactBothWays(tool('tar', ['-cS', '--format=gnu', '-C', folder, 'a', 'b.txt']));
  const { a, 'b.txt': b } = untar(output);
  expect([a.equals(readFileSync(join(folder, 'a'))), b.toString()]).toEqual([true, WITHHELD]);
});

test('a stream of many small chunks lets the event loop run', async () => {
  const chunks = split(Buffer.from('a@b.co '.repeat(100_000)), [500]);
  let [read, readAtFirstTick] = [0, Infinity];
  setImmediate(() => {
    readAtFirstTick = read;
  });
  for await (const _ of ReadableStream.from(chunks).pipeThrough(createRedactionStream())) read++;
  expect(readAtFirstTick).toBeLessThan(read);
});

test('a tar file streams, and so does a large binary entry in it', async () => {
  const file = gzipSync(
    tarOf({ a: 'ann@example.org', noise: Buffer.concat([Buffer.alloc(9), seededBytes(2_000_000, 2)]) }),
  );
  const output = await prepareRedaction({})(undefined).write(file.subarray(0, 1_500_000));
  expect(output.length).toBeGreaterThan(1_000_000);
});

test('a tar.gz whose text entry is held for long still keeps its bytes', async () => {
  const file = python(`import tarfile
with tarfile.open(fileobj=out, mode='w:gz', compresslevel=1) as t:
  data = b'some words\\n' * 2_000_000; info = tarfile.TarInfo('a.txt'); info.size = len(data); t.addfile(info, io.BytesIO(data))`);
  const redactor = prepareRedaction({})(undefined);
  expect(Buffer.concat([await redactor.write(file), await redactor.end()]).equals(file)).toBe(true);
});

test("a zip file's comments are searched, and what follows its end", async () => {
  const files = [
    zipOf({ a: 'text' }, "z.comment = b'by ann@example.org'"),
    zipOf({ a: 'text' }, "z.infolist()[0].comment = b'by ann@example.org'"),
    Buffer.concat([zipOf({ a: 'text' }), latin1(' ann@example.org')]),
  ];
  for (const file of files) {
    const output = await redactDocument(file);
    expect([output.includes('ann@'), asText(unzip(output))]).toEqual([false, { a: 'text' }]);
  }
});

test.each([[['-fz']], [['-fd']], [['-0']]])(
  "Info-ZIP's file with %j is rewritten, and passes its test",
  async (flags) => {
    const folder = makeFolder({ a: 'ann@example.org\n' });
    tool('zip', ['-j', ...flags, join(folder, 'a.zip'), join(folder, 'a')]);
    const output = await redactDocument(readFileSync(join(folder, 'a.zip')));
    expect(tool('unzip', ['-p', join(makeFolder({ 'b.zip': output }), 'b.zip')]).toString()).toBe(`${WITHHELD}\n`);
  },
);

test('a zip file that is encrypted, packed otherwise or altered is refused', async () => {
  const folder = makeFolder({ a: 'some text' });
  await expectRefusal(tool('zip', ['-jq', '-P', 'secret', '-', join(folder, 'a')]), 'encrypted');
  await expectRefusal(zipOf({}, "z.writestr('a', 'text', zipfile.ZIP_BZIP2)"), 'method 12');
  await expectRefusal(zipOf({ noise: NOISE }).fill(0, 999, 1009), 'damaged');
});

test('a zip file behind a script is refused, however it is split', async () => {
  const file = Buffer.concat([latin1('#!/bin/sh\nexec java -jar "$0"\n'), zipOf({ a: 'ann@example.org' })]);
  await expectRefusal(file, 'a zip file or a PDF inside');
  await expect(streamed(split(file, [5]))).rejects.toMatchObject({ code: 'ERR_CANNOT_REDACT' });
});

test.each([
  ['7z', "7z\xbc\xaf'\x1c\0\x04"],
  ['rar', 'Rar!\x1a\x07\x01\0'],
  ['Parquet', 'PAR1\x15\x04\x15\x20PAR1'],
])('%s is refused', (name, bytes) => expectRefusal(latin1(bytes), name));

test("a zip file's names, times and modes stay", async () => {
  const read = `import zipfile
result = [[i.filename, i.date_time, i.external_attr, i.extra.hex(), i.comment.hex()] for i in zipfile.ZipFile(given).infolist()]`;
  const folder = makeFolder({ a: 'ann@example.org\n' });
  for (const file of [fixture('unicode-name.zip'), tool('zip', ['-jq', '-', join(folder, 'a')])]) {
    const output = await redactDocument(file);
    expect([output.equals(file), readWith(read, output)]).toEqual([false, readWith(read, file)]);
  }
});

test('a zip file of 70,000 entries is redacted', async () => {
  const file = zipOf({ a: 'ann@example.org' }, "for n in range(70_000): z.writestr(f'{n}.json', '{}')");
  const read =
    "import zipfile\nz = zipfile.ZipFile(given)\nresult = [z.testzip(), len(z.namelist()), z.read('a').decode()]";
  expect(readWith(read, await redactDocument(file))).toEqual([null, 70_001, WITHHELD]);
});

test('a BGZF file can still be indexed', async () => {
  const path = join(makeFolder({ 'a.vcf.gz': await redactDocument(fixture('bgzf.vcf.gz')) }), 'a.vcf.gz');
  tool('tabix', ['-p', 'vcf', path]);
  expect(tool('tabix', ['-l', path]).length).toBeGreaterThan(0);
});

test("an address in a gzip file's name is withheld", async () => {
  const file = python(
    "import gzip\nwith gzip.GzipFile('ann@example.org.txt', 'w', fileobj=out) as g: g.write(b'text')",
  );
  const output = await redactBothWays(file);
  expect([output.includes('ann@'), gunzipSync(output).toString()]).toEqual([false, 'text']);
});

test('a WARC file keeps one gzip member for each record', async () => {
  const record = (text: string) => `WARC/1.1\r\nContent-Length: ${text.length}\r\n\r\n${text}\r\n\r\n`;
  const records = [NOISE.toString('hex'), 'none', 'To ann.lee@example.org', 'last'].map(record);
  const read = `import zlib
rest = given.read(); result = []
while rest:
  d = zlib.decompressobj(31); result.append(len(d.decompress(rest))); rest = d.unused_data`;
  const output = await redactBothWays(Buffer.concat(records.map((text) => gzipSync(text))));
  expect(readWith(read, output)).toEqual(records.map(({ length }) => length));
  expect(gunzipSync(output).includes('ann.lee')).toBe(false);
});
