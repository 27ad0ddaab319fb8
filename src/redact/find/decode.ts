// Undoes escapes of every kind, so that one set of rules finds an address however it is spelt.

import { decodeHTMLStrict } from 'entities/decode';

/**
 * How a long line goes on in the next one. Plain text is `maybe-quoted`: it is read for those escapes of
 * quoted-printable that are unlikely to be a `name=value`. So is `folded`, the form of iCalendar and vCard.
 */
export type Wrapping = 'none' | 'maybe-quoted' | 'quoted-printable' | 'folded';

/** In text read from bytes: a byte that belongs to the character before it. */
export const TRAIL = '\uffff';
/** In text read from bytes: a byte that is no character at all. */
export const FILLER = '\ufffe';
/** A character that is no part of an address, and of which nothing else need be known. */
export const OPAQUE = '\ufffd';

const HEX = '[\\dA-Fa-f]';
const SOFT_BREAK = '=\\r?\\n';
const FOLD = '\\r?\\n[ \\t]';
/** An escape in an escaped string has its backslashes doubled. Of an odd number, only the last is the escape's. */
const BACKSLASHES = '(?:(?<!\\\\)(?:\\\\\\\\){1,16}|\\\\)';
const PERCENT = '%(?:25){0,3}';
const AMPERSAND = `(?:&|${BACKSLASHES}u0026)(?:amp;){0,3}`;

/** One character of UTF-8, where each byte is `prefix` and two hex digits. */
function escapedUtf8(prefix: string, between = ''): string {
  const next = `(?:${between}${prefix}[89ABab]${HEX})`;
  return `${prefix}(?:[CDcd]${HEX}${next}|[Ee]${HEX}${next}{2}|[Ff][0-4]${next}{3})`;
}

const PICTURED = `\\\\?["']? ?[[(]?(?:@|&#0?64;|&#x40;|&commat;|at|AT|\\.|dot|DOT)[\\])]? ?(?=\\\\?["']|/?>)`;

const COMMON = [
  // A terminal's colour code ends in a letter, which would pass for the start of an address.
  `(?:\\x1b|${BACKSLASHES}(?:u001[bB]|x1[bB]|033|e))\\[[\\d;]{0,24}[mK]`,
  `${AMPERSAND}(?:#\\d{1,8};?|#[xX]${HEX}{1,8};?|[A-Za-z][A-Za-z\\d]{1,15};)`,
  escapedUtf8(PERCENT),
  `${PERCENT}(?:${HEX}{2}|u${HEX}{4})`,
  escapedUtf8('\\\\{1,2}x'),
  `${BACKSLASHES}(?:u${HEX}{4}|u\\{${HEX}{1,6}\\}|U000${HEX}{5}|x${HEX}{2}|[0-3][0-7]{2})`,
  `\\\\{1,31}[nrtbfv"'/@._+-]`,
  // A picture of an at sign or of a dot.
  `<(?:img|IMG)\\s[^<>\\n]{0,200}?\\b(?:alt|ALT)=${PICTURED}[^<>\\n]{0,200}>`,
  // Perl's POD.
  `E<(?:\\d{2,3}|0x${HEX}{2}|lt|gt|commat|period)>`,
  '[\\xc2-\\xdf][\\x80-\\xbf]|[\\xe0-\\xef][\\x80-\\xbf]{2}|[\\xf0-\\xf4][\\x80-\\xbf]{3}',
  '[\\xa0\\xad\\u200b-\\u200d\\u2060\\ufe6b\\uff01-\\uff5e\\ufffe\\uffff]',
];

const QUOTED_UTF8 = escapedUtf8('=', `(?:${SOFT_BREAK})?`);
/** V8 finds these several times as fast as it tries every escape at every place. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colour code starts with one
const MAY_START_ESCAPE = /[\x1b\\&%\r\n\xa0-\uffff]|=(?=[\dA-F\r\n])|E(?=<)|<(?=[iI])/g;
const anyOf = (...patterns: string[]): RegExp => new RegExp(patterns.join('|'), 'y');

const MAYBE_QUOTED = [
  // Base64 also ends its last line with an equals sign.
  `${SOFT_BREAK}(?<!(?:[A-Za-z\\d+/]{23}|=)${SOFT_BREAK})`,
  `(?==[C-F][\\dA-F]=)${QUOTED_UTF8}`,
  '=(?:09|0A|20|2B|2E|3C|3D|3E|5F)(?![\\d@])',
  '=40(?<![?&][\\w.-]{1,32}=40)(?![\\w.+-]{0,64}(?:@|%40))',
];

const ESCAPES: Readonly<Record<Wrapping, RegExp>> = {
  none: anyOf(...COMMON),
  'quoted-printable': anyOf(...COMMON, SOFT_BREAK, QUOTED_UTF8, '=[\\dA-F]{2}'),
  'maybe-quoted': anyOf(...COMMON, ...MAYBE_QUOTED),
  folded: anyOf(...COMMON, FOLD, `(?!=${FOLD})(?:${MAYBE_QUOTED.join('|')})`),
};

const CONTROLS: Readonly<Record<string, string>> = { n: '\n', r: '\r', t: '\t', b: '\b', f: '\f', v: '\v' };

const FULL_WIDTH_SHIFT = 0xfee0;
const LAST_CODE_POINT = 0x10ffff;

/** Full-width forms and typographic spaces become ASCII, and invisible characters nothing. */
function plainForm(code: number): string {
  if (code < 0xa0) return String.fromCharCode(code);
  if (code === 0xa0 || (code >= 0x2002 && code <= 0x200a)) return ' ';
  if (code === 0x2010) return '-';
  if (code === 0xfe6b) return '@';
  if (code > 0xff00 && code < 0xff5f) return String.fromCharCode(code - FULL_WIDTH_SHIFT);
  const invisible = code === 0xad || (code >= 0x200b && code <= 0x200d) || code === 0x2060;
  if (invisible || code === 0xfffe || code === 0xffff) return '';
  return code > LAST_CODE_POINT ? OPAQUE : String.fromCodePoint(code);
}

/** One byte alone is read as Latin-1, and several as one character of UTF-8. */
function fromBytes(bytes: string): string {
  const first = bytes.charCodeAt(0);
  let code = bytes.length === 1 ? first : first & (0x7f >> bytes.length);
  for (let index = 1; index < bytes.length; index++) code = (code << 6) | (bytes.charCodeAt(index) & 0x3f);
  return plainForm(code);
}

function fromHexBytes(written: string): string {
  const pairs = written.match(/[\da-f]{2}(?![\da-f])/gi) ?? [];
  return fromBytes(String.fromCharCode(...pairs.map((pair) => Number.parseInt(pair, 16))));
}

function fromName(name: string): string {
  const character = decodeHTMLStrict(`&${name};`);
  return character.length === 1 ? plainForm(character.charCodeAt(0)) : OPAQUE;
}

function fromEntity(written: string): string {
  const name = written.replace(/^(?:&|\\+u0026)(?:amp;(?!$))*|;$/g, '');
  if (name[0] === '#') return plainForm(Number(`0${name.slice(1)}`));
  return fromName(name);
}

function fromBackslash(written: string): string {
  const rest = written.slice(written.search(/[^\\]/));
  if (rest.length === 1) return CONTROLS[rest] ?? rest;
  if (rest.includes('[')) return OPAQUE;
  if (rest.startsWith('u0026') && rest.length > 5) return fromEntity(written);
  if (rest[0] === 'x') return fromHexBytes(rest);
  return plainForm(/^\d/.test(rest) ? Number.parseInt(rest, 8) : Number.parseInt(rest.replace(/^.\{?/, ''), 16));
}

/** What a match of `ESCAPES` stands for: one character, or none. */
function decodeEscape(written: string): string {
  switch (written[0]) {
    case '&':
      return fromEntity(written);
    case '\\':
      return fromBackslash(written);
    case '%':
      return written.includes('u') ? plainForm(Number.parseInt(written.slice(-4), 16)) : fromHexBytes(written);
    case '=':
      return written.endsWith('\n') ? '' : fromHexBytes(written);
    case '\r':
    case '\n':
      return '';
    case 'E':
      return /\d/.test(written) ? plainForm(Number(written.slice(2, -1))) : fromName(written.slice(2, -1));
    case '<':
      return /alt=[^\w.&@]*(?:@|at|&)/i.test(written) ? '@' : '.';
    case '\x1b':
      return OPAQUE;
    default:
      return fromBytes(written);
  }
}

function nextEscape(text: string, from: number, wrapping: Wrapping): RegExpExecArray | null {
  const escapes = ESCAPES[wrapping];
  for (MAY_START_ESCAPE.lastIndex = from; MAY_START_ESCAPE.test(text); ) {
    escapes.lastIndex = MAY_START_ESCAPE.lastIndex - 1;
    const found = escapes.exec(text);
    if (found) return found;
  }
  return null;
}

/** The text as a client would request it: the escapes of HTML, JSON and the like are undone, and a URL's own stay. */
export function asInUrl(text: string, wrapping: Wrapping): string {
  let [output, copied] = ['', 0];
  for (let found = nextEscape(text, 0, wrapping); found; found = nextEscape(text, copied, wrapping)) {
    const { 0: written, index } = found;
    output += text.slice(copied, index) + (written[0] === '%' ? written : decodeEscape(written));
    copied = index + written.length;
  }
  return output + text.slice(copied);
}

const OPENS_ESCAPE = /^[%&\\]$/;
const WITHIN_ESCAPE = /^[\w#;]$/;
const LONGEST_INNER = 10;

interface Decoded {
  character: string;
  end: number;
}

function escapeAt(text: string, offset: number): Decoded | null {
  ESCAPES.none.lastIndex = offset;
  const written = ESCAPES.none.exec(text)?.[0];
  return written ? { character: decodeEscape(written), end: offset + written.length } : null;
}

/** An escape can stand for the start of another: `&#37;&#52;&#48;` is `%40`, which is `@`. */
function withInnerEscape(text: string, outer: Decoded): Decoded {
  if (!OPENS_ESCAPE.test(outer.character)) return outer;
  let inner = outer.character;
  const ends = [outer.end];
  for (let end = outer.end; ends.length < LONGEST_INNER; ends.push(end)) {
    const next = escapeAt(text, end) ?? { character: text.charAt(end), end: end + 1 };
    if (!WITHIN_ESCAPE.test(next.character)) break;
    inner += next.character;
    end = next.end;
  }
  const found = escapeAt(inner, 0);
  // After an escaped backslash, as in a path, a letter alone is a letter.
  return found && found.end > 2 ? { character: found.character, end: ends[found.end - 1] as number } : outer;
}

/** The place of the last number that is at most `value`, in a list that rises from one no greater. */
function lastAtMost(sorted: readonly number[], value: number): number {
  let low = 0;
  for (let high = sorted.length - 1; low < high; ) {
    const middle = (low + high + 1) >> 1;
    if ((sorted[middle] as number) <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

/** A stretch of a text with its escapes undone. It maps offsets in the text to indexes in `plain`, and back. */
export class Excerpt {
  readonly plain: string;
  /** The offsets of the stretch. */
  readonly start: number;
  readonly end: number;
  private readonly text: string;
  /** Where each piece starts. Even pieces are copied, and may be empty; odd ones are escapes. */
  private readonly offsets: number[];
  private readonly indexes: number[] = [0];

  constructor(text: string, start: number, end: number, wrapping: Wrapping) {
    this.text = text;
    this.start = start;
    this.end = end;
    this.offsets = [start];
    const stretch = text.slice(start, end);
    let plain = '';
    let copied = 0;
    for (let match = nextEscape(stretch, 0, wrapping); match; match = nextEscape(stretch, copied, wrapping)) {
      const { character, end } = withInnerEscape(stretch, {
        character: decodeEscape(match[0]),
        end: match.index + match[0].length,
      });
      plain += stretch.slice(copied, match.index);
      copied = end;
      this.offsets.push(start + match.index, start + copied);
      this.indexes.push(plain.length, plain.length + character.length);
      plain += character;
    }
    this.plain = plain + stretch.slice(copied);
  }

  /** The index of the character that is written at this offset. */
  indexAt(offset: number): number {
    const piece = lastAtMost(this.offsets, offset);
    return (this.indexes[piece] as number) + (piece % 2 === 0 ? offset - (this.offsets[piece] as number) : 0);
  }

  /** The offset at which a character starts. */
  startOf(index: number): number {
    const piece = lastAtMost(this.indexes, index);
    return (this.offsets[piece] as number) + (piece % 2 === 0 ? index - (this.indexes[piece] as number) : 0);
  }

  /** The offset at which the character before this index ends. */
  endBefore(index: number): number {
    const piece = lastAtMost(this.indexes, index - 1);
    let end = piece % 2 === 0 ? this.startOf(index - 1) + 1 : (this.offsets[piece + 1] as number);
    while (this.text[end] === TRAIL) end++;
    return end;
  }

  /** One character as it is written. */
  spellingOf(index: number): string {
    return this.text.slice(this.startOf(index), this.endBefore(index + 1));
  }
}
