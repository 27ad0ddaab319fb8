import { asInUrl } from '../find/decode.js';
import { ahead, behind } from '../find/patterns.js';

// Files that a text holds in an encoding that it declares: base64 in a `data:` URL, base64 in a JSON string beside
// `"encoding": "base64"`, which is how GitHub and GitLab serve files, and a picture in hex where a text quotes RTF.
// Such a run may be far longer than the rules can see, so it is gathered as it comes.

/** Its offsets count from the start of the whole text. */
export interface EncodedRun {
  readonly start: number;
  /** How far it has been read. */
  readonly end: number;
  /** Undefined in JSON, which gives none. */
  readonly contentType: string | undefined;
  /** False if it has turned out to be some other text. */
  readonly isDeclared: boolean;
  /** Reads on in a `text` that starts at the offset `base`. Returns false if it needs more. */
  read(text: string, base: number, isLast: boolean): boolean;
  decode(): Buffer;
  /** Writes `bytes` with the lines and the escapes that the run had. */
  encode(bytes: Buffer): string;
}

/** `mark` is an index in a `text` that starts at the offset `base`. */
export function runAt(text: string, base: number, mark: number): EncodedRun {
  return hexPictureAt(text, mark) === undefined ? new Base64Run(text, base, mark) : new HexRun(base + mark);
}

/** HTML, JSON and URLs may each escape the two digits that are no letters, and the padding. */
const ESCAPED_DIGIT = '\\\\{1,3}/|%2[bf]|\\\\u002[bf]|&#(?:43|47|x2[bf]);';
const ESCAPED_PADDING = '%3d|\\\\u003d|&#(?:61|x3d);';
const ESCAPED_LINE_END = '\\\\[rn]';

const DIGITS_IN_URL = new RegExp(`[a-z\\d+/]*(?:(?:${ESCAPED_DIGIT})[a-z\\d+/]*)*`, 'iy');
const DIGITS_IN_JSON = new RegExp(`[a-z\\d+/]*(?:(?:${ESCAPED_DIGIT}|${ESCAPED_LINE_END})[a-z\\d+/]*)*`, 'iy');
const paddingAt = ahead(`(?:=|${ESCAPED_PADDING}){0,2}`, 'i');
const ESCAPES = new RegExp(`${ESCAPED_DIGIT}|${ESCAPED_PADDING}`, 'gi');
/** What more text could still turn into an escape, or into more padding. */
const UNFINISHED = /^[\w=%&#;\\]{0,15}$/;

/** Each stands before the first digit. Without a type, a `data:` URL is plain text. */
export const DATA_URL = 'data:(?:[\\w.+\\\\/-]{1,100})?(?:; ?[\\w-]{1,16}=[^\\s;,]{1,128}){0,3};base64,';
export const JSON_KEY = '(?:content|text|data|body)": ?"';
const afterDataUrl = behind(DATA_URL, 'i');
const jsonKeyAt = ahead(JSON_KEY);

/** How far from its string, in the same object, the declaration may stand. */
const REACH = 1000;
const DECLARATION = '"encoding"\\s{0,8}:\\s{0,8}"base64"';
const afterDeclaration = behind(`${DECLARATION}[^{}]{0,${REACH - 40}}`, 'i');
const beforeDeclaration = ahead(`(?:${ESCAPED_LINE_END}){0,2}"[^{}]{0,${REACH - 40}}${DECLARATION}`, 'i');
const beforeEndOfString = ahead(`(?:${ESCAPED_LINE_END}){0,2}"`);

const unescaped = (written: string): string => decodeURIComponent(asInUrl(written, 'none'));

class Base64Run implements EncodedRun {
  readonly start: number;
  readonly contentType: string | undefined;
  end: number;
  isDeclared: boolean;
  private readonly pieces: string[] = [];

  constructor(text: string, base: number, mark: number) {
    const key = jsonKeyAt(text, mark);
    const first = mark + (key ?? '64,').length;
    this.start = this.end = base + first;
    const url = key ? undefined : afterDataUrl(text, first);
    this.contentType = url && (asInUrl(url, 'none').slice('data:'.length, -';base64,'.length) || 'text/plain');
    this.isDeclared = !key || afterDeclaration(text, mark) !== undefined;
  }

  read(text: string, base: number, isLast: boolean): boolean {
    const isInJson = this.contentType === undefined;
    const digits = isInJson ? DIGITS_IN_JSON : DIGITS_IN_URL;
    digits.lastIndex = this.end - base;
    this.add(digits.exec(text)?.[0] ?? '');
    const at = this.end - base;
    if (!isLast && UNFINISHED.test(text.slice(at, at + 16))) return false;
    const padding = paddingAt(text, at) ?? '';
    if (isInJson) {
      const after = at + padding.length;
      const endsString = beforeEndOfString(text, after) !== undefined;
      const isDeclared = endsString && (this.isDeclared || beforeDeclaration(text, after) !== undefined);
      const mayFollow = endsString && text.length < after + REACH && !/[{}]/.test(text.slice(after));
      if (!isDeclared && mayFollow && !isLast) return false;
      this.isDeclared = isDeclared;
    }
    this.add(padding);
    return true;
  }

  decode(): Buffer {
    const written = this.pieces.join('');
    const hasEscapes = ['\\', '%', '&'].some((sign) => written.includes(sign));
    return Buffer.from(hasEscapes ? unescaped(written) : written, 'base64');
  }

  encode(bytes: Buffer): string {
    const written = this.pieces.join('');
    const spellings = new Map<string, string>();
    for (const [spelling] of written.matchAll(ESCAPES)) spellings.set(unescaped(spelling), spelling);
    const [, firstLine, lineEnd = ''] = /^(.+?)((?:\\r)?\\n)/.exec(written) ?? [];
    const width = firstLine ? unescaped(firstLine).length : Infinity;
    const lastLineEnd = lineEnd && written.endsWith(lineEnd) ? lineEnd : '';
    const lines = inLines(bytes.toString('base64'), width).join(lineEnd) + lastLineEnd;
    return spellings.size > 0 ? lines.replace(/[+/=]/g, (digit) => spellings.get(digit) ?? digit) : lines;
  }

  private add(piece: string): void {
    this.pieces.push(piece);
    this.end += piece.length;
  }
}

/** The first digits of a JPEG or a PNG file, after the words of RTF that give its format and its size. */
export const HEX_PICTURE = `(?=ffd8|8950)(?<=\\\\(?:jpe|pn)gblip[\\w\\\\-]{0,160}(?:\\s|${ESCAPED_LINE_END}){1,4})`;
const hexPictureAt = ahead(HEX_PICTURE, 'i');
const hexLinesAt = ahead(`[\\da-f\\s]*(?:${ESCAPED_LINE_END}[\\da-f\\s]*)*`, 'i');
const HEX_DIGIT = /[\da-f]/gi;

class HexRun implements EncodedRun {
  readonly start: number;
  readonly contentType = 'application/octet-stream';
  isDeclared = false;
  private written = '';

  constructor(start: number) {
    this.start = start;
  }

  get end(): number {
    return this.start + this.written.length;
  }

  read(text: string, base: number, isLast: boolean): boolean {
    this.written += hexLinesAt(text, this.end - base);
    const next = text.slice(this.end - base, this.end - base + 2);
    this.isDeclared = next[0] === '}';
    return isLast || (next !== '' && next !== '\\');
  }

  decode(): Buffer {
    return Buffer.from(this.written.replace(/[^\da-f]+/gi, ''), 'hex');
  }

  encode(bytes: Buffer): string {
    const digits = bytes.toString('hex');
    let count = 0;
    const edited = this.written.replace(HEX_DIGIT, (old) => {
      const digit = digits.charAt(count++);
      return digit === old.toLowerCase() ? old : digit;
    });
    return edited + digits.slice(count);
  }
}

export function inLines(text: string, width: number): string[] {
  const lines: string[] = [];
  for (let start = 0; start < text.length; start += width) lines.push(text.slice(start, start + width));
  return lines;
}
