import { invalid } from '../support/expect.js';

// Turns the bytes of a robots.txt into records, and reads the values of those that are not rules.

/** Characters that mean something else once escaped. */
const RESERVED = '/?#&=;+%';

/** Upper-case escapes of a space or of a byte past ASCII are the usual ones, and need no change. */
const NEEDS_RESPELLING = /[^!-~]|%(?!20|[89A-F][0-9A-F])/;
const ESCAPE_OR_UNSAFE = /%[0-9a-f]{2}|[^!-~]+/gi;

function escapeByte(byte: number): string {
  return `%${byte.toString(16).toUpperCase().padStart(2, '0')}`;
}

const SPELLING_OF_BYTE: readonly string[] = Array.from({ length: 256 }, (_, byte) => {
  const char = String.fromCharCode(byte);
  return byte > 0x20 && byte < 0x7f && !RESERVED.includes(char) ? char : escapeByte(byte);
});

function respell(found: string): string {
  if (found.startsWith('%')) return SPELLING_OF_BYTE[Number.parseInt(found.slice(1), 16)] as string;
  let escaped = '';
  for (const byte of Buffer.from(found)) escaped += SPELLING_OF_BYTE[byte];
  return escaped;
}

/**
 * Normalises escapes, so that rules and URLs can be compared: `/%7eé` becomes `/~%C3%A9`.
 * https://www.rfc-editor.org/rfc/rfc9309#section-2.2.2
 * The result is printable ASCII.
 */
export function oneSpelling(text: string): string {
  return NEEDS_RESPELLING.test(text) ? text.replace(ESCAPE_OR_UNSAFE, respell) : text;
}

/** A parser must read at least 500 KiB. https://www.rfc-editor.org/rfc/rfc9309#section-2.5 */
export const MAX_ROBOTS_BYTES: number = 512 * 1024;

/** Two more bytes, which are one character even in UTF-16, show whether the limit falls within a line. */
export const MOST_BYTES_READ: number = MAX_ROBOTS_BYTES + 2;

export function isPastLimit(input: string | Uint8Array | ArrayBuffer): boolean {
  return Buffer.byteLength(input) > MAX_ROBOTS_BYTES;
}

const UTF8_MARK = [0xef, 0xbb, 0xbf];
const LF = 0x0a;
const CR = 0x0d;

function encodingOf(bytes: Uint8Array): 'utf-8' | 'utf-16le' | 'utf-16be' {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return 'utf-16le';
  return bytes[0] === 0xfe && bytes[1] === 0xff ? 'utf-16be' : 'utf-8';
}

/** The length of UTF-8's byte order mark. A part of one counts, as it does for Google's parser. */
function markLength(bytes: Uint8Array): number {
  const mismatch = UTF8_MARK.findIndex((byte, index) => bytes[index] !== byte);
  return mismatch < 0 ? UTF8_MARK.length : mismatch;
}

/** The whole lines within the size limit. Half a rule could mean the opposite of the whole. */
export function withinLimit(bytes: Uint8Array): Uint8Array {
  if (bytes.length <= MAX_ROBOTS_BYTES) return bytes;
  const encoding = encodingOf(bytes);
  const width = encoding === 'utf-8' ? 1 : 2;
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  for (let end = MAX_ROBOTS_BYTES; end > 0; end -= width) {
    if (end + width > bytes.length) continue;
    const unit = width === 1 ? bytes[end] : view.getUint16(end, encoding === 'utf-16le');
    if (unit === LF || unit === CR) return bytes.subarray(0, end);
  }
  return bytes.subarray(0, 0);
}

/** In a string of one character a byte: a run of valid UTF-8 sequences, or else one stray byte. */
const UTF8_OR_STRAY =
  /((?:[\xc2-\xdf][\x80-\xbf]|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{2}){1,256})|[\x80-\xff]/g;

/** Latin-1's no-break space beside a key or a value. After a byte past ASCII it may be part of a character. */
const LATIN1_SPACE = /(?<=^|[\r\n:])\xa0|(?<=[ -~])\xa0(?=$|[\r\n#: ])/g;

/** A rule in a legacy charset is meant for URLs that hold the same bytes, so those bytes are escaped, not decoded. */
function decodeWithEscapes(bytes: Buffer): string {
  return bytes
    .toString('latin1')
    .replace(LATIN1_SPACE, ' ')
    .replace(UTF8_OR_STRAY, (found, valid?: string) =>
      valid ? Buffer.from(valid, 'latin1').toString() : escapeByte(found.charCodeAt(0)),
    );
}

function decodeBytes(whole: Uint8Array): string {
  const encoding = encodingOf(whole);
  const bytes = withinLimit(whole);
  if (encoding !== 'utf-8') return new TextDecoder(encoding).decode(bytes);
  const body = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).subarray(markLength(bytes));
  const text = body.toString();
  return text.includes('\ufffd') ? decodeWithEscapes(body) : text;
}

/** The text of a robots.txt, up to the size limit. A byte that is not UTF-8 becomes its escape. */
export function decodeRobots(input: string | Uint8Array | ArrayBuffer): string {
  if (input instanceof ArrayBuffer) return decodeBytes(new Uint8Array(input));
  if (input instanceof Uint8Array) return decodeBytes(input);
  if (typeof input !== 'string') throw invalid('robots.txt', 'a string or bytes', input);
  const surelyFits = input.length * 3 <= MAX_ROBOTS_BYTES;
  if (!surelyFits) return decodeBytes(Buffer.from(input.slice(0, MAX_ROBOTS_BYTES + 1)));
  return input.startsWith('\ufeff') ? input.slice(1) : input;
}

export type RecordKind = 'user-agent' | 'allow' | 'disallow' | 'crawl-delay' | 'sitemap' | 'other';

/** A line of the form `key: value`. */
export interface RobotsRecord {
  kind: RecordKind;
  /** As written. */
  key: string;
  value: string;
  line: number;
  /** False where a space stands for the colon. */
  hasColon: boolean;
}

const SPELLINGS: Readonly<Record<Exclude<RecordKind, 'other'>, readonly string[]>> = {
  'user-agent': ['user-agent', 'useragent', 'user agent'],
  allow: ['allow'],
  disallow: ['disallow', 'dissallow', 'dissalow', 'disalow', 'diasllow', 'disallaw'],
  'crawl-delay': ['crawl-delay', 'crawldelay', 'crawl delay'],
  sitemap: ['sitemap', 'site-map'],
};

const KIND_OF_KEY: ReadonlyMap<string, RecordKind> = new Map(
  Object.entries(SPELLINGS).flatMap(([kind, keys]) => keys.map((key) => [key, kind as RecordKind] as const)),
);

/**
 * Google's parser goes by how a key starts, so it obeys `Disallowed:` and `User-agents:`. It opens paths
 * for `Allowed:` too, which we leave closed.
 */
const LONGER_KEY = new RegExp(`^(${[...SPELLINGS.disallow, ...SPELLINGS['user-agent']].join('|')})[\\w -]+$`);

/** A record that lacks its colon, such as `Disallow /a`. A line with more words is taken for prose. */
const WITHOUT_COLON = /^(user agent|crawl delay|[a-z-]+)\s+(\S+|[/*].*)$/i;
const OTHER_KEY = /^[a-z][\w -]*$/i;

function kindOf(key: string): RecordKind | undefined {
  // Most lines have this key, so they are spared the look-up.
  if (key === 'Disallow') return 'disallow';
  const lowerCase = key.toLowerCase();
  return KIND_OF_KEY.get(lowerCase) ?? KIND_OF_KEY.get(LONGER_KEY.exec(lowerCase)?.[1] ?? '');
}

function readRecord(source: string, line: number): RobotsRecord | null {
  // `trim` would strip a byte order mark. Past the first line other crawlers keep it, and so do not know the key.
  if (line > 1 && source.charCodeAt(0) === 0xfeff) return null;
  const comment = source.indexOf('#');
  const content = comment < 0 ? source : source.slice(0, comment);
  const colon = content.indexOf(':');
  const key = colon < 0 ? '' : content.slice(0, colon).trim();
  const value = content.slice(colon + 1).trim();
  const kind = kindOf(key);
  if (kind) return { kind, key, value, line, hasColon: true };

  const [, word = '', rest = ''] = WITHOUT_COLON.exec(content.trim()) ?? [];
  const wordKind = kindOf(word);
  if (wordKind) return { kind: wordKind, key: word, value: rest, line, hasColon: false };
  return OTHER_KEY.test(key) ? { kind: 'other', key, value, line, hasColon: true } : null;
}

export function splitLines(text: string): string[] {
  return text.includes('\r') ? text.split(/\r\n?|\n/) : text.split('\n');
}

/** Every line that parses. The others are skipped. https://www.rfc-editor.org/rfc/rfc9309#section-2.3.1.5 */
export function readRecords(text: string): RobotsRecord[] {
  const records: RobotsRecord[] = [];
  let line = 0;
  for (const source of splitLines(text)) {
    line++;
    const record = source === '' ? null : readRecord(source, line);
    if (record) records.push(record);
  }
  return records;
}

const SECONDS = /^\+?(\d+(?:[.,]\d*)?|\.\d+)(e\+?\d+)?\s*(?:s|secs?|seconds?)?$/i;

const REQUEST_RATE_KEY = /^request[- ]?rate$/i;
/** So many requests in so much time, as in `1/5` or `10/1m`. Hours of the day may follow, and are not read. */
const RATE =
  /^(\d+)\s*\/\s*(?=\w)(\d+(?:\.\d+)?)? ?(?:(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?|(h)(?:ours?)?|(d)(?:ays?)?)?(?:\s|$)/i;
const SECONDS_IN_UNIT = [1, 60, 3600, 86_400];

/** In seconds. Null for any other record, and for a value that is no number. */
export function crawlDelayOf({ kind, value }: RobotsRecord): number | null {
  const match = kind === 'crawl-delay' ? SECONDS.exec(value) : null;
  return match && Number(`${match[1]?.replace(',', '.')}${match[2] ?? ''}`);
}

/** The seconds between two requests that a `Request-rate` comes to, or null. */
export function requestRateOf({ kind, key, value }: RobotsRecord): number | null {
  const match = kind === 'other' && REQUEST_RATE_KEY.test(key) ? RATE.exec(value) : null;
  const [, requests, period = 1, ...units] = match ?? [];
  if (!Number(requests)) return null;
  return (Number(period) * (SECONDS_IN_UNIT[units.findIndex(Boolean)] ?? 1)) / Number(requests) || null;
}

export function largest(delays: readonly (number | null)[]): number | null {
  const given = delays.filter((delay) => delay !== null);
  if (given.length === 0) return null;
  const longest = given.reduce((a, b) => Math.max(a, b));
  return Math.min(longest, Number.MAX_SAFE_INTEGER);
}

/** Each line's content and its ending, numbered as the parser numbers them. */
export const LINE: RegExp = /([^\r\n]*)(\r\n?|\n|$)/g;

interface EditableText {
  /** One character for each code unit. */
  text: string;
  bytesPerUnit: 1 | 2;
  encode(text: string): Buffer;
}

/** Gives a file as a string that can be edited and turned back into the same bytes, even those that are not text. */
export function editable(bytes: Uint8Array): EditableText {
  const encoding = encodingOf(bytes);
  if (encoding === 'utf-8') {
    const encode = (changed: string): Buffer => Buffer.from(changed, 'latin1');
    return { text: Buffer.from(bytes).toString('latin1'), bytesPerUnit: 1, encode };
  }
  const ordered = (units: Buffer): Buffer => (encoding === 'utf-16be' ? units.swap16() : units);
  const text = ordered(Buffer.from(bytes.subarray(0, bytes.length & ~1))).toString('utf16le');
  return { text, bytesPerUnit: 2, encode: (changed) => ordered(Buffer.from(changed, 'utf16le')) };
}

export const STAR = '*';

const RFC_RUN = /^[a-z_-]*/i;
const LONGER_RUN = /^[\w.-]*/;
const STAR_VALUE = /^\*(?:\s|$)/;

/** The name under which a caller's token is looked up: `ChatGPT Agent` asks as `chatgpt`. */
export function nameOfToken(token: string): string {
  const trimmed = token.trim();
  return STAR_VALUE.test(trimmed) ? STAR : (LONGER_RUN.exec(trimmed)?.[0] ?? '').toLowerCase();
}

/**
 * The names that a `User-agent` value addresses. The standard allows no digit in a name, so a strict parser reads
 * `AI2Bot` as `ai`, and we match both. https://www.rfc-editor.org/rfc/rfc9309#section-2.2.1
 */
export function namesOfAgent(value: string): string[] {
  const longer = nameOfToken(value);
  const short = RFC_RUN.exec(longer)?.[0];
  if (short && short !== longer) return [longer, short];
  return longer ? [longer] : [];
}
