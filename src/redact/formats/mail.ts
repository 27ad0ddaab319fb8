import { EMPTY } from '../../support/bytes.js';
import { inLines } from '../text/encoded.js';
import { concat, slices, type Work } from '../work.js';
import { Allowance, type Body, type Context, HeldBytes, inside, redactWhole } from './body.js';
import type { FlatBody } from './flat.js';

// Mail's encoded parts (RFC 2045, section 6) and uuencoded files. Each is decoded, redacted as the body that it is, and
// encoded again if it has changed. Mail libraries parse a whole message and cannot write it back as it was.

const SLICE_BYTES = 64 * 1024;
/** How much of the headers before a part is remembered. */
const HEADER_REACH = 4096;
/** A longer line is judged without waiting for its end. */
const LONGEST_LINE = 1024;

interface Encoding {
  /** One line of a part, with its line break if it has one. A first group that is not empty ends the part. */
  line: RegExp;
  /** Takes whole lines. */
  decode(lines: string): Buffer;
  /** Gives lines. `width` is that of the part's first line. */
  encode(bytes: Buffer, width: number, isLast: boolean): string[];
  /** How many bytes can be encoded apart from the rest, in lines of this width. */
  bytesPerSlice(width: number): number;
}

const base64Width = (width: number): number => (width >= 60 && width % 4 === 0 ? width : 76);
const toHex = (byte: string): string => `=${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, '0')}`;
const fromHex = (_: string, hex?: string): string => (hex ? String.fromCharCode(Number.parseInt(hex, 16)) : '');

const BASE64_DIGITS = 'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/';
const UU_LINE_BYTES = 45;
const uuValue = (character: string): number => (character.charCodeAt(0) - 0x20) & 0x3f;
const uuCharacter = (value: number): string => (value > 0 ? String.fromCharCode(0x20 + value) : '`');

const ENCODINGS = {
  base64: {
    line: /[A-Za-z\d+/]*(=*)[ \t]*\r?(?:\n|$)/y,
    decode: (lines) => Buffer.from(lines, 'base64'),
    encode: (bytes, width) => inLines(bytes.toString('base64'), base64Width(width)),
    bytesPerSlice: (width) => (base64Width(width) / 4) * 3 * 1024,
  },
  // The scanner reads text in this encoding as it is written. Only other parts are decoded here.
  'quoted-printable': {
    line: /(?!(?<!=\r?\n)--[\w'()+,./:=? -]{1,72}\r?(?:\n|$)|From \S+ +\w{3} \w{3} )[^\n]*()(?:\n|$)/y,
    decode: (lines) => Buffer.from(lines.replace(/=([\dA-F]{2})|=[ \t]*(?:\r?\n|$)/gi, fromHex), 'latin1'),
    encode(bytes, _width, isLast) {
      const encoded = bytes.toString('latin1').replace(/[^!-,.-<>-~]/g, toHex);
      const lines = encoded.match(/.{1,73}(?<!=|=.)/g) ?? [];
      return lines.map((line, index) => (isLast && index === lines.length - 1 ? line : `${line}=`));
    },
    bytesPerSlice: () => SLICE_BYTES,
  },
  // It is base64 with other digits, and with each line's length in front. A line of no bytes ends it.
  uuencode: {
    line: /[!-M][ -`]*()\r?(?:\n|$)/y,
    decode(lines) {
      const decodeLine = (line: string): Buffer => {
        const digits = line
          .slice(1)
          .padEnd(60)
          .replace(/./g, (digit) => BASE64_DIGITS.charAt(uuValue(digit)));
        return Buffer.from(digits, 'base64').subarray(0, uuValue(line));
      };
      return Buffer.concat(lines.split(/\r?\n/).filter(Boolean).map(decodeLine));
    },
    encode: (bytes) =>
      [...slices(bytes, UU_LINE_BYTES)].map((line) => {
        const digits = line.toString('base64').replace(/./g, (digit) => uuCharacter(BASE64_DIGITS.indexOf(digit)));
        return uuCharacter(line.length) + digits;
      }),
    bytesPerSlice: () => UU_LINE_BYTES * 1024,
  },
} satisfies Record<string, Encoding>;

type EncodingName = keyof typeof ENCODINGS;

const OPENING = /\n(?:content-transfer-encoding:\s{0,16}"?(base64|quoted-printable)|begin 0?[0-7]{3} [^\n]{1,255}\n)/gi;
const LONGEST_OPENING = 280;
const BLANK_LINE = /\n\r?\n/g;
const CONTENT_TYPE = /^content-type:(.*(?:\r?\n[ \t].*)*)/im;
const READ_AS_TEXT = /^\s*(?:text\/(?!rtf)|message\/|multipart\/)/i;

export function hasEncodedPart(text: string): boolean {
  return `\n${text}`.search(OPENING) >= 0;
}

/** One part, both as it came and decoded. */
class Part {
  readonly encoded: HeldBytes;
  readonly encoding: Encoding;
  private readonly decoded: Buffer[] = [];
  private firstLine = '';
  /** The white space after the last digit, which belongs to what follows the part. */
  private trailer = '';
  /** What cannot be decoded until more has come: the digits of an unfinished group, or the start of an escape. */
  private spare = '';

  constructor(name: EncodingName, context: Context) {
    this.encoding = ENCODINGS[name];
    this.encoded = new HeldBytes("a mail's part", context);
  }

  *add(lines: string): Work<void> {
    yield* this.encoded.add(Buffer.from(lines, 'latin1'));
    if (!/\S\r?\n/.test(this.firstLine)) this.firstLine = /^\s*(.*\r?\n?)/.exec(this.firstLine + lines)?.[1] ?? '';
    const isBase64 = this.encoding === ENCODINGS.base64;
    const content = lines.slice(0, lines.search(/(?<![\r\n])[\r\n]*$/));
    const text = this.spare + (isBase64 ? content.replace(/[\s=]+/g, '') : content && this.trailer + content);
    this.trailer = (content ? '' : this.trailer) + lines.slice(content.length);
    // Base64 may break its lines anywhere. The other two are decoded by whole lines, and the last may yet go on.
    const whole = isBase64 ? text.length - (text.length % 4) : text.lastIndexOf('\n') + 1;
    this.decoded.push(this.encoding.decode(text.slice(0, whole)));
    this.spare = text.slice(whole);
  }

  decode(): Work<Buffer> {
    return concat([...this.decoded, this.encoding.decode(this.spare)]);
  }

  *encode(bytes: Buffer): Work<Buffer[]> {
    const lineEnd = this.firstLine.includes('\r') || this.trailer.includes('\r') ? '\r\n' : '\n';
    const width = this.firstLine.trimEnd().length;
    const pieces = [...slices(bytes, this.encoding.bytesPerSlice(width))];
    const output: Buffer[] = [];
    for (const [index, piece] of pieces.entries()) {
      const lines = this.encoding.encode(piece, width, index === pieces.length - 1).join(lineEnd);
      output.push(Buffer.from(index > 0 ? lineEnd + lines : lines, 'latin1'));
      yield;
    }
    return [...output, Buffer.from(this.trailer)];
  }
}

/** Rewrites the encoded parts of a text, and passes all of it on to `text`, which finds the addresses outside them. */
export class MailBody implements Body {
  readonly keepsLength = false;
  private readonly text: FlatBody;
  private readonly context: Context;
  private withheldInParts = 0;
  /** The last of what has passed outside a part. */
  private recent = '\n';
  /** The encoding that the headers so far announce. */
  private announced: EncodingName | null = null;
  private part: Part | null = null;
  private contentType: string | undefined;
  /** A line in a part that has not ended, and so may yet prove not to belong to it. */
  private openLine = '';

  constructor(text: FlatBody, context: Context) {
    this.text = text;
    this.context = context;
  }

  get withheld(): number {
    return this.text.withheld + this.withheldInParts;
  }

  *push(chunk: Buffer, isLast: boolean): Work<Buffer[]> {
    const output: Buffer[][] = [];
    for (let start = 0; start === 0 || start < chunk.length; start += SLICE_BYTES) {
      if (start > 0) yield;
      const end = start + SLICE_BYTES;
      output.push(yield* this.read(chunk.subarray(start, end), isLast && end >= chunk.length));
    }
    if (isLast) output.push(yield* this.endPart(), yield* this.text.push(EMPTY, true));
    return output.flat();
  }

  flush(): Work<Buffer[]> {
    return this.text.flush();
  }

  private *read(slice: Buffer, isLast: boolean): Work<Buffer[]> {
    const output: Buffer[][] = [];
    const bytes = this.openLine ? Buffer.concat([Buffer.from(this.openLine, 'latin1'), slice]) : slice;
    const text = bytes.toString('latin1');
    this.openLine = '';
    for (let at = 0; at < text.length; ) {
      const start = at;
      if (this.part) {
        const { end, endedBy } = this.readLines(this.part, text, at, isLast);
        yield* this.part.add(text.slice(start, end - this.openLine.length));
        if (endedBy) output.push(yield* this.endPart());
        // Some mailers write several files one after another, each with its padding.
        if (endedBy === 'padding') this.part = new Part('base64', this.context);
        at = end;
        yield;
      } else {
        at += this.readText(text.slice(at));
        output.push(yield* this.text.push(bytes.subarray(start, at), false));
      }
    }
    return output.flat();
  }

  /** Reads as far as what announces an encoding, or the blank line after such a header. Returns how much it has read. */
  private readText(text: string): number {
    const seen = this.recent + text;
    const sought = this.announced ? BLANK_LINE : OPENING;
    sought.lastIndex = Math.max(0, this.recent.length - LONGEST_OPENING);
    let found = sought.exec(seen);
    while (found && sought.lastIndex <= this.recent.length) found = sought.exec(seen);
    const end = found ? sought.lastIndex : seen.length;
    const read = end - this.recent.length;
    this.recent = seen.slice(Math.max(0, end - HEADER_REACH), end);
    if (!found) return read;
    if (found[1]) this.announced = found[1].toLowerCase() as EncodingName;
    else this.startPart();
    return read;
  }

  private startPart(): void {
    const { announced } = this;
    const headers = this.recent.trimEnd().split(BLANK_LINE).at(-1) as string;
    this.contentType = announced ? CONTENT_TYPE.exec(headers)?.[1]?.replace(/\s+/g, ' ') : undefined;
    const isText = announced === 'quoted-printable' && READ_AS_TEXT.test(this.contentType ?? 'text/plain');
    if (!isText) this.part = new Part(announced ?? 'uuencode', this.context);
    this.announced = null;
    this.recent = '\n';
  }

  /** A part ends before the first line that is not in its encoding, or with base64's padding. */
  private readLines(
    { encoding }: Part,
    text: string,
    start: number,
    isLast: boolean,
  ): { end: number; endedBy?: 'text' | 'padding' } {
    for (let end = start; end < text.length; ) {
      if (!isLast && text.length - end < LONGEST_LINE && !text.includes('\n', end)) {
        this.openLine = text.slice(end);
        break;
      }
      encoding.line.lastIndex = end;
      const [line, padding] = encoding.line.exec(text) ?? [];
      end += line?.length ?? 0;
      if (line === undefined) return { end, endedBy: 'text' };
      if (padding) return { end, endedBy: 'padding' };
    }
    return { end: text.length };
  }

  private *endPart(): Work<Buffer[]> {
    const { part } = this;
    this.part = null;
    if (!part?.encoded.length) return [];
    const context = { ...inside(this.context, this.contentType), allowance: this.context.allowance ?? new Allowance() };
    const { bytes, withheld } = yield* redactWhole(yield* part.decode(), context);
    this.withheldInParts += withheld;
    const original = part.encoded.take();
    return yield* this.text.pushEncoded(yield* concat(withheld > 0 ? yield* part.encode(bytes) : original));
  }
}
