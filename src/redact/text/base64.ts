import { asInUrl } from '../find/decode.js';
import { ahead, behind } from '../find/patterns.js';

// Base64 that a text itself declares: in a `data:` URL, and in a JSON string beside `"encoding": "base64"`, which is
// how GitHub and GitLab serve files. It may be far longer than the rules can see, so it is gathered as it comes.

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

/** One run of base64. Its offsets count from the start of the whole text. */
export class Base64Run {
  readonly start: number;
  /** The Content-Type that a `data:` URL gives. It is undefined in JSON. */
  readonly contentType: string | undefined;
  /** How far it has been read. */
  end: number;
  /** False if it has turned out to be some other text. */
  isDeclared: boolean;
  private readonly pieces: string[] = [];

  /** `text` starts at the offset `base`, and `mark` is an index in it. */
  constructor(text: string, base: number, mark: number) {
    const key = jsonKeyAt(text, mark);
    const first = mark + (key ?? '64,').length;
    this.start = this.end = base + first;
    const url = key ? undefined : afterDataUrl(text, first);
    this.contentType = url && (asInUrl(url, 'none').slice('data:'.length, -';base64,'.length) || 'text/plain');
    this.isDeclared = !key || afterDeclaration(text, mark) !== undefined;
  }

  /** Reads on. Returns false if it needs more text. */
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

  /** Writes `bytes` with the lines and the escapes that the run had. */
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

export function inLines(text: string, width: number): string[] {
  const lines: string[] = [];
  for (let start = 0; start < text.length; start += width) lines.push(text.slice(start, start + width));
  return lines;
}
