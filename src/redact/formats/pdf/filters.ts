import { promisify } from 'node:util';
import { deflate } from 'node:zlib';
import { CannotRedact, concat, type Work, waitFor } from '../../work.js';
import { type Allowance, MOST_DOCUMENT_BYTES } from '../body.js';
import { forEachChunk, inflated } from '../packing.js';
import { type Dictionary, dictionaryOf, listOf, Name, nameOf, type PdfObject } from './objects.js';

// The filters that a PDF's streams of text and data are written with (ISO 32000-1, section 7.4).

/** A stream is read as raw deflate data, since readers ignore its checksum and real files rely on that. */
const ZLIB_HEADER_BYTES = 2;
const CHUNK_BYTES = 64 * 1024;

function* fromAscii85(data: Buffer): Iterable<Uint8Array> {
  const [digits = ''] = data.toString('latin1').split('~', 1);
  const groups = digits.replace(/[^!-uz]+/g, '').replaceAll('z', '!!!!!');
  for (let start = 0; start < groups.length; start += 5 * CHUNK_BYTES) {
    const some = groups.slice(start, start + 5 * CHUNK_BYTES);
    const bytes = Buffer.alloc(4 * Math.ceil(some.length / 5));
    for (let at = 0; at < some.length; at += 5) {
      let value = 0;
      for (let place = at; place < at + 5; place++) value = value * 85 + (some.charCodeAt(place) || 0x75) - 0x21;
      bytes.writeUInt32BE(value % 2 ** 32, (at / 5) * 4);
    }
    yield bytes.subarray(0, some.length - Math.ceil(some.length / 5));
  }
}

const [CLEAR_TABLE, END_OF_DATA, LARGEST_CODE] = [256, 257, 4095];

function* fromLzw(data: Buffer): Iterable<Uint8Array> {
  const table = Array.from({ length: END_OF_DATA + 1 }, (_, code) => String.fromCharCode(code));
  let [output, last, bits, count] = ['', '', 0, 0];
  for (const byte of data) {
    bits = ((bits << 8) | byte) & 0xffffff;
    count += 8;
    // A code grows by a bit one entry before the table needs it.
    const width = Math.min(12, 32 - Math.clz32(table.length + 1));
    if (count < width) continue;
    count -= width;
    const code = (bits >> count) & ((1 << width) - 1);
    if (code === END_OF_DATA) break;
    const text = code === CLEAR_TABLE ? '' : (table[code] ?? last + last.charAt(0));
    if (code === CLEAR_TABLE) table.length = END_OF_DATA + 1;
    else if (last && table.length <= LARGEST_CODE) table.push(last + text.charAt(0));
    last = text;
    output += text;
    if (output.length < CHUNK_BYTES) continue;
    yield Buffer.from(output, 'latin1');
    output = '';
  }
  yield Buffer.from(output, 'latin1');
}

const FILTERS: Readonly<Record<string, (data: Buffer) => Iterable<Uint8Array> | AsyncIterable<Uint8Array>>> = {
  FlateDecode: (data) => inflated(data.subarray(ZLIB_HEADER_BYTES)),
  LZWDecode: fromLzw,
  ASCII85Decode: fromAscii85,
  ASCIIHexDecode: (data) => [Buffer.from(`${data.toString('latin1').replace(/>[\s\S]*|\s+/g, '')}0`, 'hex')],
};

/** A JPEG or JPEG 2000 picture is a file of its own, with comments and metadata. It is given as that file. */
export const PICTURE_FILE = /^(?:DCT|JPX)Decode$/;

export const filtersOf = (dictionary: Dictionary): string[] =>
  listOf(dictionary.get('Filter')).map((filter) => nameOf(filter) ?? 'unknown');

/** Null if a filter cannot be undone. Of damaged data it gives what comes before the damage, as readers do. */
export function* decodeStream({ value, stream }: PdfObject, allowance: Allowance): Work<Buffer | null> {
  const dictionary = dictionaryOf(value);
  const isPredicted = listOf(dictionary.get('DecodeParms')).some(
    (each) => Number(dictionaryOf(each).get('Predictor')) > 1,
  );
  let data = isPredicted ? undefined : stream;
  for (const name of filtersOf(dictionary).filter((filter) => !PICTURE_FILE.test(filter))) {
    const filter = FILTERS[name];
    if (!filter || !data) return null;
    const chunks: Buffer[] = [];
    let length = 0;
    try {
      yield* forEachChunk(filter(data), function* (chunk) {
        length += chunk.length;
        if (length > MOST_DOCUMENT_BYTES) throw new CannotRedact('a stream of the PDF is larger than 256 MiB unpacked');
        allowance.spend(chunk.length);
        chunks.push(chunk);
        yield;
      });
    } catch (error) {
      if (error instanceof CannotRedact) throw error;
    }
    data = yield* concat(chunks);
  }
  return data ?? null;
}

/** Gives a stream new content, as `decodeStream` gave the old. */
export function* encodeStream(object: PdfObject, content: Buffer): Work<void> {
  const dictionary = dictionaryOf(object.value);
  const pictureFile = filtersOf(dictionary).find((filter) => PICTURE_FILE.test(filter));
  // Readers of PDF/A expect plain metadata.
  const filter = pictureFile ?? (nameOf(dictionary.get('Type')) === 'Metadata' ? undefined : 'FlateDecode');
  const parameters = pictureFile && listOf(dictionary.get('DecodeParms')).at(-1);
  for (const key of ['Filter', 'DecodeParms', 'DL']) dictionary.delete(key);
  if (filter) dictionary.set('Filter', new Name(filter));
  if (parameters) dictionary.set('DecodeParms', parameters);
  object.stream = filter === 'FlateDecode' ? yield* waitFor(() => promisify(deflate)(content)) : content;
}
