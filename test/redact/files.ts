// Small writers and readers that need no other program. The slow tests judge the same formats by their own readers.
import { readFileSync } from 'node:fs';
import { crc32, deflateRawSync, inflateRawSync } from 'node:zlib';
import { expect } from 'vitest';
import { redactDocument } from '../../src/redact/index.js';
import { latin1, split, streamed } from './support.js';

export const fixture = (name: string) => readFileSync(new URL(`../../fixtures/files/${name}`, import.meta.url));

/** Redacts whole, and checks that a stream in odd chunks gives the same. */
export async function redactBothWays(file: Buffer, options = {}) {
  const whole = await redactDocument(file, options);
  expect((await streamed(split(file, [1, 700, 13, 40_000]), options)).equals(whole)).toBe(true);
  return whole;
}

export async function expectRefusal(file: Uint8Array, why: string) {
  const error = await redactDocument(file).then(
    () => null,
    (thrown) => thrown,
  );
  expect(error).toMatchObject({ code: 'ERR_CANNOT_REDACT', message: expect.stringContaining(why) });
  expect(error.message).toContain('verbatim');
}

function numbers(layout: string, ...values: number[]) {
  const fields = values.map((value, index) => {
    const field = Buffer.alloc(Number(layout[index]));
    field.writeUIntLE(value % 256 ** field.length, 0, field.length);
    return field;
  });
  return Buffer.concat(fields);
}

/** An entry that is `unlisted` is left out of the directory, and one in `sizes` states that size. */
export function zipOf(files: Record<string, string | Buffer>, { unlisted = [] as string[], sizes = {} } = {}) {
  const [parts, directory] = [[], []];
  let offset = 0;
  for (const [path, content] of Object.entries(files)) {
    const [name, bytes] = [Buffer.from(path), Buffer.from(content)];
    const packed = deflateRawSync(bytes, { level: 1 });
    const size = sizes[path] ?? bytes.length;
    const common = numbers('222444422', 20, 0x800, 8, 0x210000, crc32(bytes), packed.length, size, name.length, 0);
    const central = [latin1('PK\x01\x02\x14\0'), common, numbers('22244', 0, 0, 0, 0, offset), name];
    if (!unlisted.includes(path)) directory.push(Buffer.concat(central));
    parts.push(Buffer.concat([latin1('PK\x03\x04'), common, name, packed]));
    offset += parts.at(-1).length;
  }
  const listing = Buffer.concat(directory);
  const end = numbers('422442', 0, directory.length, directory.length, listing.length, offset, 0);
  return Buffer.concat([...parts, listing, latin1('PK\x05\x06'), end]);
}

/** Reads the entries in order, as text. */
export function unzip(file: Buffer) {
  const files: Record<string, string> = {};
  for (let at = 0; file.readUInt32LE(at) === 0x04034b50; ) {
    const nameEnd = at + 30 + file.readUInt16LE(at + 26);
    const start = nameEnd + file.readUInt16LE(at + 28);
    const packed = file.subarray(start, start + file.readUInt32LE(at + 18));
    files[file.toString('utf8', at + 30, nameEnd)] = String(file[at + 8] === 8 ? inflateRawSync(packed) : packed);
    at = start + packed.length;
  }
  return files;
}

export function tarOf(files: Record<string, string | Buffer>) {
  const entries = Object.entries(files).flatMap(([name, content]) => {
    const [header, bytes] = [Buffer.alloc(512), Buffer.from(content)];
    header.write(name);
    header.write(`0000644\0${'0000000\0'.repeat(2)}${bytes.length.toString(8).padStart(11, '0')}\0`, 100);
    header.fill(' ', 148, 156).write('ustar\x0000', 257);
    const checksum = header.reduce((sum, byte) => sum + byte);
    header.write(`${checksum.toString(8).padStart(6, '0')}\0`, 148);
    return [header, bytes, Buffer.alloc(-bytes.length & 511)];
  });
  return Buffer.concat([...entries, Buffer.alloc(1024)]);
}

/** A page with this content, in which `/F` is Helvetica. `entries` go in its stream's dictionary. */
export function pdfWith(content: string | Buffer, entries = '') {
  const stream = typeof content === 'string' ? content : content.toString('latin1');
  const resources = '/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>';
  const objects = [
    '<</Type/Catalog/Pages 2 0 R>>',
    '<</Type/Pages/Kids[3 0 R]/Count 1>>',
    `<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 200]/Contents 4 0 R${resources}>>`,
    `<</Length ${stream.length}${entries}>>\nstream\n${stream}\nendstream`,
  ];
  let [file, table] = ['%PDF-1.4\n', ''];
  for (const [index, object] of objects.entries()) {
    table += `${String(file.length).padStart(10, '0')} 00000 n \n`;
    file += `${index + 1} 0 obj\n${object}\nendobj\n`;
  }
  const trailer = `trailer\n<</Size 5/Root 1 0 R>>\nstartxref\n${file.length}\n%%EOF\n`;
  return latin1(`${file}xref\n0 5\n0000000000 65535 f \n${table}${trailer}`);
}

export const pdfOf = (text: string) => pdfWith(`BT /F 12 Tf 20 170 Td (${text}) Tj ET`);
