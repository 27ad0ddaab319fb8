import { isUtf8 } from 'node:buffer';
import iconv from 'iconv-lite';
import { labelToName } from 'whatwg-encoding';
import { charsetOf, EMPTY } from '../../support/bytes.js';
import { FILLER, OPAQUE, TRAIL } from '../find/decode.js';
import type { MediaType } from '../media-type.js';

// Reads bytes as text of the same length, so that an edit to the text is a splice of the bytes. Nothing is transcoded.

const NO_CHARACTER = 1;

/** A charset that is not Unicode, and in which a byte below 0x80 that starts a character is ASCII. */
class LegacyCharset {
  readonly isDoubleByte: boolean;
  private readonly name: string;
  /** What iconv-lite has said of one byte, or of two as one number. Zero until it is asked. */
  private readonly codes = new Uint16Array(0x10000);

  constructor(name: string) {
    this.name = name;
    this.isDoubleByte = iconv.decode(Buffer.of(0xe0, 0xa1), name).length === 1;
  }

  /** The code unit for these two bytes, or null if they are not one character. */
  codeOfPair(lead: number, trail: number): number | null {
    if (!this.isDoubleByte || this.lookUp(lead) !== NO_CHARACTER) return null;
    const code = this.lookUp((lead << 8) | trail);
    if (code !== NO_CHARACTER) return code;
    // GB18030's characters of four bytes pass as two pairs, each of which ends in a digit.
    return trail >= (/^gb/i.test(this.name) ? 0x30 : 0x40) ? OPAQUE.charCodeAt(0) : null;
  }

  codeOf(byte: number): number {
    const code = this.lookUp(byte);
    return code === NO_CHARACTER ? OPAQUE.charCodeAt(0) : code;
  }

  encode(text: string): Uint8Array {
    return iconv.encode(text, this.name);
  }

  private lookUp(bytes: number): number {
    if (this.codes[bytes] === 0) {
      const text = iconv.decode(bytes > 0xff ? Buffer.of(bytes >> 8, bytes & 0xff) : Buffer.of(bytes), this.name);
      this.codes[bytes] = text.length === 1 && text > '\x7f' && text !== OPAQUE ? text.charCodeAt(0) : NO_CHARACTER;
    }
    return this.codes[bytes] as number;
  }
}

const charsets = new Map<string, LegacyCharset>();

/** Null for Unicode, for ISO-2022-JP, which its own bytes announce, and for an unknown name. */
function legacyCharset(label = ''): LegacyCharset | null {
  // Servers also name Windows's code pages, such as cp932, which the Encoding Standard does not list.
  const name = /^cp\d+$/.test(label) ? label : labelToName(label);
  if (!name || name.startsWith('UTF') || !iconv.encodingExists(name)) return null;
  if (!charsets.has(name)) charsets.set(name, new LegacyCharset(name));
  return charsets.get(name) as LegacyCharset;
}

export interface Reader {
  readonly bytesPerUnit: number;
  /** Leaves unread the last few bytes, if those that follow could change their meaning. */
  read(bytes: Buffer, isLast: boolean): string;
  encode(text: string): Uint8Array;
}

export function utf16Reader(isBigEndian: boolean): Reader {
  const inOrder = (bytes: Buffer): Buffer => (isBigEndian ? Buffer.from(bytes).swap16() : bytes);
  return {
    bytesPerUnit: 2,
    read: (bytes) => inOrder(bytes.subarray(0, bytes.length & ~1)).toString('utf16le'),
    encode: (text) => inOrder(Buffer.from(text, 'utf16le')),
  };
}

const ESC = 0x1b;
const LINE_FEED = 0x0a;
const SPACE = 0x20;
const LONGEST_CHARACTER = 4;
/** As far as a browser looks for a meta tag. */
const HEAD_LENGTH = 1024;
const SHIFT_OUT = /^(?:\$[@AB]|\(I)/;
const SHIFT_IN = /^\([BJ]/;
const JIS_AT_SIGN = 0x2177;

function utf8Length(lead: number): number {
  if (lead < 0xc2 || lead > 0xf4) return 0;
  return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
}

function isUtf8At(bytes: Buffer, index: number, length: number): boolean {
  for (let next = 1; next < length; next++) if (((bytes[index + next] ?? 0) & 0xc0) !== 0x80) return false;
  return length > 0;
}

/** The length without a last character of UTF-8 that is not all there. */
function wholeUtf8Length(bytes: Buffer): number {
  for (let back = 1; back < LONGEST_CHARACTER; back++) {
    if (utf8Length(bytes[bytes.length - back] ?? 0) > back) return bytes.length - back;
  }
  return bytes.length;
}

/** Western text seldom has these bytes, or three accented letters among four. */
function looksDoubleByte(bytes: Buffer, index: number): boolean {
  const [lead = 0, trail = 0, nextLead = 0, nextTrail = 0] = bytes.subarray(index, index + LONGEST_CHARACTER);
  if (trail < 0x40) return false;
  if (lead <= 0x90) return ![0x80, 0x85, 0x8a, 0x8c, 0x8e].includes(lead) || nextLead > 0x80;
  return nextLead > 0x80 && nextTrail >= 0x40 && (trail > 0x80 || nextTrail > 0x80 || lead < 0xc0);
}

/**
 * For every charset that has ASCII in it. UTF-8 is left as bytes, to be decoded only around a mark.
 * In other charsets a character's later bytes are hidden, since they can look like `@` or a letter.
 */
export class ByteReader implements Reader {
  readonly bytesPerUnit = 1;
  private readonly declared: LegacyCharset | null;
  /** Undefined until the first byte that is not UTF-8 makes it matter. */
  private charset: LegacyCharset | null | undefined;
  private head = '';
  /** Within ISO-2022-JP's double-byte mode. */
  private shifted = false;
  /** Within a line that looks double-byte, in a text that names no charset. */
  private guessing = false;

  constructor(label: string | undefined) {
    this.declared = legacyCharset(label);
    this.charset = this.declared ?? undefined;
  }

  read(bytes: Buffer, isLast: boolean): string {
    const whole = isLast ? bytes : bytes.subarray(0, wholeUtf8Length(bytes));
    const isPlain = !(this.shifted || this.guessing || this.charset?.isDoubleByte) && isUtf8(whole);
    const plain = isPlain ? whole.toString('latin1') : null;
    const text = plain === null || plain.includes('\x1b') ? this.readCharacters(bytes, isLast) : plain;
    if (this.head.length < HEAD_LENGTH) this.head += text.slice(0, HEAD_LENGTH - this.head.length);
    return text;
  }

  encode(text: string): Uint8Array {
    return this.declared?.encode(text) ?? Buffer.from(text);
  }

  private readCharacters(bytes: Buffer, isLast: boolean): string {
    const units = new Uint16Array(bytes);
    const lastLineEnd = Math.max(bytes.lastIndexOf(LINE_FEED), bytes.lastIndexOf('\r'));
    let index = 0;
    while (index < bytes.length) {
      const byte = bytes[index] as number;
      if (byte < 0x20 && byte !== ESC) this.shifted = this.guessing = false;
      if (byte === SPACE) this.shifted = false;
      if (byte < 0x80 && byte !== ESC && !this.shifted) index++;
      else if (!isLast && index + LONGEST_CHARACTER > bytes.length && index > lastLineEnd) break;
      else index += byte < 0x80 ? this.readShifted(bytes, index, units) : this.readHigh(bytes, index, units);
    }
    return Buffer.from(units.buffer, 0, index * 2).toString('utf16le');
  }

  /** Like `readHigh`, it writes one character into `units` and returns its length. */
  private readShifted(bytes: Buffer, index: number, units: Uint16Array): number {
    const [byte = 0, next = 0] = [bytes[index], bytes[index + 1]];
    if (byte === ESC) {
      const sequence = bytes.toString('latin1', index + 1, index + 3);
      if (!SHIFT_OUT.test(sequence) && !SHIFT_IN.test(sequence)) return 1;
      this.shifted = SHIFT_OUT.test(sequence);
      units.fill(FILLER.charCodeAt(0), index, index + 3);
      return 3;
    }
    // None is shown as a letter, so that an address starts and ends outside this mode.
    if (next > 0x20)
      return hidePair(units, index, (((byte << 8) | next) === JIS_AT_SIGN ? '＠' : OPAQUE).charCodeAt(0));
    units[index] = OPAQUE.charCodeAt(0);
    return 1;
  }

  private readHigh(bytes: Buffer, index: number, units: Uint16Array): number {
    const [lead = 0, trail = 0] = [bytes[index], bytes[index + 1]];
    const length = utf8Length(lead);
    if (!this.guessing && !this.charset?.isDoubleByte && isUtf8At(bytes, index, length)) return length;
    if (this.charset === undefined) {
      const head = this.head + bytes.toString('latin1', 0, Math.min(index, HEAD_LENGTH - this.head.length));
      this.charset = legacyCharset(charsetOf(Buffer.from(head, 'latin1')));
    }
    const { charset } = this;
    const pair = charset?.codeOfPair(lead, trail);
    if (pair) return hidePair(units, index, pair);
    if (!charset) this.guessing ||= looksDoubleByte(bytes, index);
    // A browser, too, reads text that names no charset as windows-1252.
    units[index] = (charset ?? (legacyCharset('cp1252') as LegacyCharset)).codeOf(lead);
    return this.guessing && trail >= 0x40 ? hidePair(units, index, OPAQUE.charCodeAt(0)) : 1;
  }
}

function hidePair(units: Uint16Array, index: number, code: number): number {
  units[index] = code;
  units[index + 1] = TRAIL.charCodeAt(0);
  return 2;
}

// Guesses whether bytes are text or binary data. The guess never decides whether a body is searched.

export type Kind = 'text' | 'utf-16le' | 'utf-16be' | 'utf-32' | 'binary';

/** The most that is ever needed to tell the kind. */
const SNIFF_BYTES = 512;

/** First bytes that outweigh any Content-Type. Other binary formats have a control byte early on. */
const SIGNATURES: readonly (readonly [Kind, readonly string[]])[] = [
  // These start as text, and state lengths or offsets that must still hold.
  [
    'binary',
    ['!<arch>\n', 'SIMPLE  =', 'P5\n', 'P6\n', 'ply\nformat binary', 'SQLite f', '<stata_dta>', 'MATLAB 5.0 MAT'],
  ],
  ['utf-32', ['\xff\xfe\0\0', '\0\0\xfe\xff']],
  ['utf-16le', ['\xff\xfe']],
  ['utf-16be', ['\xfe\xff']],
];

const FIRST_BYTES = new Set(SIGNATURES.flatMap(([, signatures]) => signatures.map((signature) => signature[0])));

// biome-ignore-start lint/suspicious/noControlCharactersInRegex: control bytes are what tells text from other data
const CONTROL = /[\0-\x06\x10-\x19\x1c\x1d]/;
const LITTLE_ENDIAN = /^(?:[\t-\r -\xff][\0\x04]){4}/;
const BIG_ENDIAN = /^(?:[\0\x04][\t-\r -\xff]){4}/;
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: as above
/** A binary file may start with a name, but is unlikely to have one of these before its first control byte. */
const END_OF_FIRST_WORD = /[\s<>{}"]/;
const MARKUP = /^(?:\xef\xbb\xbf)?\s*(?:<[a-z!?/][a-z>-]|\[?\{\s*"[ -~])/i;
const FIRST_LINE = /^[\n\r]*[^\n\r]+[\n\r]/;
const SHORTEST_LEGACY_LINE = 16;

/** Null while the head is the start of a signature, and undefined if it has none. */
function bySignature(head: string, isWhole: boolean): Kind | null | undefined {
  if (!FIRST_BYTES.has(head[0])) return undefined;
  for (const [kind, signatures] of SIGNATURES) {
    for (const signature of signatures) {
      if (head.startsWith(signature)) return kind;
      if (!isWhole && signature.startsWith(head)) return null;
    }
  }
  return undefined;
}

/** True if the start alone shows text, so that a stream of short messages need not wait. */
function opensAsText(head: string, kind: MediaType['kind']): boolean {
  if (kind === 'binary') return false;
  if (kind === 'text') {
    const end = head.search(END_OF_FIRST_WORD);
    // The byte after it would be zero in UTF-16.
    return end >= 0 && head.length > 1 && !CONTROL.test(head.slice(0, Math.max(2, end)));
  }
  if (MARKUP.test(head)) return true;
  const line = FIRST_LINE.exec(head)?.[0];
  if (!line || CONTROL.test(line)) return false;
  return line.length >= SHORTEST_LEGACY_LINE || isUtf8(Buffer.from(line, 'latin1'));
}

function byWholeHead(head: string, { kind, charset }: MediaType): Kind {
  if (LITTLE_ENDIAN.test(head)) return 'utf-16le';
  if (BIG_ENDIAN.test(head)) return 'utf-16be';
  if (isUtf16(charset) && !/^[ -~]{8}/.test(head)) return charset === 'utf-16be' ? 'utf-16be' : 'utf-16le';
  return kind !== 'text' && CONTROL.test(head) ? 'binary' : 'text';
}

export function isUtf16(charset: string | undefined): boolean {
  return charset !== undefined && /^(?:utf-?16|(?:iso-10646-)?ucs-?2|(?:cs)?unicode(?:feff|fffe)?$)/.test(charset);
}

/**
 * Tells a body's kind from its first bytes, or returns null if it needs more of them.
 * A verdict never changes as bytes are added, so it does not depend on chunk splits.
 */
export function sniff(bytes: Buffer, isLast: boolean, type: MediaType): Kind | null {
  const head = bytes.toString('latin1', 0, SNIFF_BYTES);
  const isWhole = isLast || head.length === SNIFF_BYTES;
  const signed = bySignature(head, isWhole);
  if (signed !== undefined) return signed;
  if (!isUtf16(type.charset) && opensAsText(head, type.kind)) return 'text';
  const showsUtf16 = LITTLE_ENDIAN.test(head) || BIG_ENDIAN.test(head);
  return isWhole || showsUtf16 ? byWholeHead(head, type) : null;
}

/**
 * Text has stray control bytes, and some formats part their fields with them. These are signs of more than that:
 * padded fields, a string of UTF-16, and a control byte that cuts a character of UTF-8 short.
 */
const LOW = '[\\0-\\x08\\x10-\\x19\\x1c-\\x1f]';
const SIGN_OF_BINARY = new RegExp(
  `\\0(?<=\\0\\0[^\\0]{1,64}\\0|\\0[^\\0]\\0[^\\0]\\0)|${LOW}(?<=[\\xc0-\\xff].)|[\\x80-\\xbf](?<=${LOW}.)`,
);
const LONGEST_SIGN = 67;

/** Notices where a body that started as text goes on as binary data, as a self-extracting script does. */
export class BinaryWatch {
  private from = Infinity;
  private seen = 0;
  private tail = EMPTY;

  /** Takes the next chunk. Returns the offset in the body at which the first sign ends, or Infinity. */
  see(chunk: Buffer): number {
    if (this.from < Infinity) return this.from;
    // These two native checks are far quicker than the pattern, and most text passes both.
    const inner = chunk.subarray(LONGEST_CHARACTER + 1, wholeUtf8Length(chunk));
    const firstWhole = inner.findIndex((byte) => (byte & 0xc0) !== 0x80);
    const mayHoldSign = chunk.includes(0) || firstWhole < 0 || !isUtf8(inner.subarray(firstWhole));
    const start = chunk.toString('latin1', 0, mayHoldSign ? chunk.length : LONGEST_CHARACTER + 2 + firstWhole);
    const sign = SIGN_OF_BINARY.exec(this.tail.toString('latin1') + start);
    if (sign) this.from = this.seen - this.tail.length + sign.index + 1;
    this.seen += chunk.length;
    this.tail = Buffer.concat([this.tail, chunk.subarray(-LONGEST_SIGN)]).subarray(-LONGEST_SIGN);
    return this.from;
  }
}
