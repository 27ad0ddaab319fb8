import { asInUrl } from '../find/decode.js';
import { ByteReader, isUtf16, utf16Reader } from './charsets.js';
import { type Edit, JoinedText } from './edits.js';

// Two ways in which a mail header splits its text, and so can split an address.
//
// What is not ASCII is written as encoded words (RFC 2047), such as `=?utf-8?Q?ida=40example=2Eorg?=`. A run of them is
// decoded as one text, and only the words that change are rewritten.

/** Gives the edits to a decoded text. */
type Scan = (decoded: string) => Edit[];

/** The edits to what a text starts with, and the length of that. */
export interface HeaderEdits {
  edits: Edit[];
  length: number;
}

const WORD = /(\s*)=\?([\w.:*-]{1,40})\?([BQ])\?([!->@-~]*)\?=/giy;
const LONGEST_WORD = 75;

const fromHex = (_: string, hex: string): string => String.fromCharCode(Number.parseInt(hex, 16));
const toHex = (byte: string): string => `=${Buffer.from(byte, 'latin1').toString('hex').toUpperCase()}`;

function decode(encoding: string, written: string): Buffer {
  // A word that is quoted in JSON or in HTML may have their escapes too.
  const payload = asInUrl(written, 'none');
  if (/b/i.test(encoding)) return Buffer.from(payload, 'base64');
  return Buffer.from(payload.replaceAll('_', ' ').replace(/=([\da-f]{2})/gi, fromHex), 'latin1');
}

function encode(charset: string, encoding: string, bytes: Buffer): string {
  const payload = /b/i.test(encoding)
    ? bytes.toString('base64')
    : bytes.toString('latin1').replace(/[^A-Za-z\d-]/g, (byte) => (byte === ' ' ? '_' : toHex(byte)));
  return `=?${charset}?${encoding}?${payload}?=`;
}

export function editEncodedWords(text: string, scan: Scan): HeaderEdits {
  const words = [...text.matchAll(WORD)].map(
    ({ 0: written, 1: gap = '', 2: charset = '', 3: encoding = '', ...rest }) => ({
      start: rest.index,
      end: rest.index + written.length,
      gap,
      charset,
      encoding,
      bytes: decode(encoding, rest[4] ?? ''),
    }),
  );
  const decoded = Buffer.concat(words.map(({ bytes }) => bytes));
  const label = words[0]?.charset.toLowerCase();
  const reader = isUtf16(label) ? utf16Reader(label !== 'utf-16le' && decoded[0] !== 0xff) : new ByteReader(label);
  const found = scan(reader.read(decoded, true)).map((edit) => ({
    ...edit,
    start: edit.start * reader.bytesPerUnit,
    end: edit.end * reader.bytesPerUnit,
  }));

  const edits: Edit[] = [];
  let offset = 0;
  for (const { start, end, gap, charset, encoding, bytes } of words) {
    const pieces: Uint8Array[] = [];
    let copied = 0;
    for (const edit of found.filter((edit) => edit.end > offset && edit.start < offset + bytes.length)) {
      // The stand-in goes into the word in which its address starts.
      if (edit.start >= offset) pieces.push(bytes.subarray(copied, edit.start - offset), reader.encode(edit.standIn));
      copied = edit.end - offset;
    }
    offset += bytes.length;
    if (copied === 0) continue;
    const filled = [...pieces, bytes.subarray(copied)].filter((piece) => piece.length > 0);
    const asWord = (...parts: Uint8Array[]): string => encode(charset, encoding, Buffer.concat(parts));
    const whole = asWord(...filled);
    const rewritten = whole.length <= LONGEST_WORD ? whole : filled.map((piece) => asWord(piece)).join(' ');
    // A word may not be empty.
    edits.push({ start, end, standIn: filled.length > 0 ? gap + rewritten : '' });
  }
  return { edits, length: words.at(-1)?.end ?? 0 };
}

// A long parameter, such as a file's name, goes on in numbered sections (RFC 2231, section 3):
// `filename*0="ida@exam"; filename*1="ple.org.txt"`.

const SECTION = /(?:^|;\s*[\w-]{1,32})\*\d{1,3}\*?=(?:"((?:[^"\\\r\n]|\\.)*)"|(?:[\w-]*'[\w-]*')?([^\s;"]*))/dgy;

/** `text` starts at the asterisk of the first section. */
export function editSections(text: string, scan: Scan): HeaderEdits {
  const value = new JoinedText();
  let length = 0;
  for (const { 0: section, index, indices } of text.matchAll(SECTION)) {
    const [start, end] = indices?.[1] ?? indices?.[2] ?? [0, 0];
    value.add(text.slice(start, end), start);
    length = index + section.length;
  }
  return { edits: value.inSource(scan(value.text)), length };
}
