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
const ENTITY_DIGIT = '&#(?:43|47|x2[bf]);';
const ESCAPED_DIGIT = `\\\\{1,3}/|%2[bf]|\\\\u002[bf]|${ENTITY_DIGIT}`;
const ESCAPED_PADDING = '%3d|\\\\u003d|&#(?:61|x3d);';
const ESCAPED_LINE_END = '\\\\{1,2}[rn]';

/** Editors wrap a long URL, and an XML writer may turn those line ends into spaces. */
const GAP = `[ \\t\\n\\r]|${ESCAPED_LINE_END}|&#(?:10|13|x[ad]);|%0[ad]`;
/** After a short word, a gap is more likely the prose that follows a sample. */
const GAP_AFTER_LINE = `(?<=[\\w+/%&#;\\\\]{32}|,|${GAP})(?:${GAP})`;

/** Reads a run in bounded matches, since V8 keeps each repeat on a stack that a long run would overflow. */
function digitsWith(others: string, digit = '[a-z\\d+/]'): (text: string, index: number) => string {
  const pieceAt = ahead(`${digit}*(?:(?:${others})${digit}*){0,9999}`, 'i');
  return (text, index) => {
    let end = index;
    for (let piece = pieceAt(text, end); piece; piece = pieceAt(text, end)) end += piece.length;
    return text.slice(index, end);
  };
}

const DIGITS_IN_URL = digitsWith(ESCAPED_DIGIT);
const DIGITS_IN_QUOTED_URL = digitsWith(`${ESCAPED_DIGIT}|${GAP_AFTER_LINE}`);
const DIGITS_IN_JSON = digitsWith(`${ESCAPED_DIGIT}|${ESCAPED_LINE_END}`);
const FIRST_LINE = new RegExp(`^((?:${GAP})*)([^]*?)((?:${GAP})+|$)`, 'i');
const paddingAt = ahead(`(?:=|${ESCAPED_PADDING}){0,2}`, 'i');
const ESCAPES = new RegExp(`${ESCAPED_DIGIT}|${ESCAPED_PADDING}`, 'gi');
/** What more text could still turn into an escape, or into more padding. */
const UNFINISHED = /^[\w=%&#;\\]{0,15}$/;

/** Each stands before the first digit. Without a type, a `data:` URL is plain text. */
export const DATA_URL = `data:(?:[\\w.+\\\\/-]|${ENTITY_DIGIT}){0,100}(?:; ?[\\w-]{1,16}=[^\\s;,]{1,128}){0,3}; ?base64,`;
/** The quotes are escaped where JSON is itself in a string. */
export const JSON_KEY = '(?:content|text|data|body)\\\\?" {0,8}: {0,8}\\\\?"';
const afterDataUrl = behind(DATA_URL, 'i');
/** Only quotes or parentheses tell a URL's next line from the text after it. In `srcset`, a space ends the URL. */
const afterOpeningQuote = behind(`(?<!srcset=\\\\?)["'(]${DATA_URL}`, 'i');
const jsonKeyAt = ahead(JSON_KEY);

/** How far from its string, in the same object, the declaration may stand. */
const REACH = 1000;
const DECLARATION = /"encoding"\s{0,8}:\s{0,8}"base64"/gi;
const STRING_OR_BRACE = /"(?:[^"\\]|\\.)*"?|[{}]/gs;
const endOfStringAt = ahead(`(?:${ESCAPED_LINE_END}){0,2}\\\\?"`);

/** How many objects deeper JSON is after this stretch of an object, or -1 if that object ends in it. */
function depthAfter(json: string): number {
  let depth = 0;
  for (const [token] of json.matchAll(STRING_OR_BRACE)) {
    if (token === '{') depth++;
    else if (token === '}' && --depth < 0) break;
  }
  return depth;
}

/** Takes JSON out of the string that it is in, if the quote at the end of `quoted` shows that it is in one. */
const asJson = (text: string, quoted: string): string =>
  quoted.endsWith('\\"') ? text.replace(/\\(["\\])|\\./g, '$1') : text;

const isDeclaredBefore = (before: string): boolean =>
  [...before.matchAll(DECLARATION)].some(({ index }) => depthAfter(before.slice(index)) === 0);

const isDeclaredAfter = (after: string): boolean =>
  [...after.matchAll(DECLARATION)].some(({ index }) => depthAfter(after.slice(0, index)) === 0);

const unescaped = (written: string): string => decodeURIComponent(asInUrl(written, 'none'));

class Base64Run implements EncodedRun {
  readonly start: number;
  readonly contentType: string | undefined;
  end: number;
  isDeclared: boolean;
  private readonly digitsAt: ReturnType<typeof digitsWith>;
  private readonly pieces: string[] = [];

  constructor(text: string, base: number, mark: number) {
    const key = jsonKeyAt(text, mark);
    const first = mark + (key ?? '64,').length;
    this.start = this.end = base + first;
    const url = key ? undefined : afterDataUrl(text, first);
    this.contentType = url && (asInUrl(url, 'none').replace(/^data:|; ?base64,$/gi, '') || 'text/plain');
    this.isDeclared = !key || isDeclaredBefore(asJson(text.slice(Math.max(0, mark - REACH), mark), key));
    this.digitsAt = key ? DIGITS_IN_JSON : afterOpeningQuote(text, first) ? DIGITS_IN_QUOTED_URL : DIGITS_IN_URL;
  }

  read(text: string, base: number, isLast: boolean): boolean {
    const { digitsAt } = this;
    this.add(digitsAt(text, this.end - base));
    const at = this.end - base;
    if (!isLast && UNFINISHED.test(text.slice(at, at + 16))) return false;
    const padding = paddingAt(text, at) ?? '';
    if (digitsAt === DIGITS_IN_JSON) {
      const quote = endOfStringAt(text, at + padding.length) ?? '';
      const from = at + padding.length + quote.length;
      const after = asJson(text.slice(from, from + REACH), quote);
      const isDeclared = quote !== '' && (this.isDeclared || isDeclaredAfter(after));
      if (quote && !isDeclared && !isLast && text.length < from + REACH && depthAfter(after) >= 0) return false;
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
    const [start = '', indent = '', firstLine = '', lineEnd = ''] = FIRST_LINE.exec(written) ?? [];
    const width = start.length < written.length ? unescaped(firstLine).length : Infinity;
    const lastLineEnd = lineEnd && written.endsWith(lineEnd) ? lineEnd : '';
    const lines = indent + inLines(bytes.toString('base64'), width).join(lineEnd) + lastLineEnd;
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
const hexLinesAt = digitsWith(ESCAPED_LINE_END, '[\\da-f\\s]');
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
    const next = text.slice(this.end - base, this.end - base + 16);
    this.isDeclared = next[0] === '}';
    return isLast || !UNFINISHED.test(next);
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
