import { concat, type Work } from '../../work.js';

// The syntax of a PDF (ISO 32000-1, section 7): its objects, how they are read, and how a file is written from them.
// All text here is Latin-1, one character for each byte.

export class Name {
  constructor(public value: string) {}
}

export class PdfString {
  constructor(public value: string) {}
}

export class Reference {
  constructor(readonly id: number) {}
}

export type Dictionary = Map<string, Value>;
/** A number, a boolean, `null` or an operator is the string that it is written as. */
export type Value = string | Name | PdfString | Reference | Value[] | Dictionary;

export interface PdfObject {
  value: Value;
  /** As it is written, with its filters still on. */
  stream?: Buffer | undefined;
}

const SPACE = '[\\0\\t\\n\\f\\r ]';
const REGULAR = '[^\\0\\t\\n\\f\\r ()<>[\\]{}/%]';
const TOKEN = new RegExp(`${SPACE}*(${REGULAR}+|/${REGULAR}*|<<|>>|<[^<>]*>|%[^\\r\\n]*|[^])?`, 'y');
const REST_OF_REFERENCE = new RegExp(`${SPACE}+\\d+${SPACE}+R(?!${REGULAR})`, 'y');
const WITHIN_STRING = /[()]|\\[\s\S]/g;
const ESCAPES: Readonly<Record<string, string>> = { n: '\n', r: '\r', t: '\t', b: '\b', f: '\f' };
const MOST_LEVELS = 128;

const fromCode = (digits: string, radix: number): string => String.fromCharCode(Number.parseInt(digits, radix) & 0xff);
const fromEscape = (_: string, octal?: string, letter = ''): string =>
  octal ? fromCode(octal, 8) : (ESCAPES[letter] ?? letter);

/** Reads values one after another. Like the programs that show PDFs, it takes what it can of wrong syntax. */
export class Parser {
  /** Where the last value that was read starts, and where it ends. */
  start = 0;
  at = 0;
  readonly comments: { start: number; text: string }[] = [];

  constructor(
    readonly text: string,
    private readonly hasReferences: boolean,
  ) {}

  /** Undefined at the end of the text. */
  read(level = 0): Value | undefined {
    if (level > MOST_LEVELS) throw new RangeError('The values are nested too deeply');
    const token = this.nextToken();
    const { start } = this;
    const value = token === undefined ? undefined : this.valueOf(token, level);
    this.start = start;
    return value;
  }

  private nextToken(): string | undefined {
    for (;;) {
      TOKEN.lastIndex = this.at;
      const token = TOKEN.exec(this.text)?.[1];
      this.at = TOKEN.lastIndex;
      this.start = this.at - (token?.length ?? 0);
      if (token?.[0] !== '%') return token;
      this.comments.push({ start: this.start, text: token });
    }
  }

  private valueOf(token: string, level: number): Value {
    if (token[0] === '/') return new Name(token.slice(1).replace(/#([\da-f]{2})/gi, (_, hex) => fromCode(hex, 16)));
    if (token === '(') return this.readString();
    if (token === '[') return this.readUntil(']', level);
    if (token === '<<') {
      const items = this.readUntil('>>', level);
      const dictionary: Dictionary = new Map();
      for (let index = 0; index < items.length; index++) {
        const key = items[index];
        if (key instanceof Name) dictionary.set(key.value, items[++index] ?? 'null');
      }
      return dictionary;
    }
    if (token[0] === '<')
      return new PdfString(Buffer.from(`${token.replace(/[^\da-f]/gi, '')}0`, 'hex').toString('latin1'));
    if (!this.hasReferences || !/^\d+$/.test(token)) return token;
    REST_OF_REFERENCE.lastIndex = this.at;
    if (!REST_OF_REFERENCE.test(this.text)) return token;
    this.at = REST_OF_REFERENCE.lastIndex;
    return new Reference(Number(token));
  }

  private readUntil(closer: string, level: number): Value[] {
    const items: Value[] = [];
    for (let item = this.read(level + 1); item !== undefined && item !== closer; item = this.read(level + 1)) {
      if (item === 'endobj') {
        this.at = this.start;
        break;
      }
      items.push(item);
    }
    return items;
  }

  private readString(): PdfString {
    const { text, at: start } = this;
    WITHIN_STRING.lastIndex = start;
    this.at = text.length + 1;
    for (let found = WITHIN_STRING.exec(text), depth = 1; found; found = WITHIN_STRING.exec(text)) {
      if (found[0] === '(') depth++;
      if (found[0] !== ')' || --depth > 0) continue;
      this.at = WITHIN_STRING.lastIndex;
      break;
    }
    const written = text.slice(start, this.at - 1);
    this.at = Math.min(this.at, text.length);
    return new PdfString(written.replace(/\\(?:([0-7]{1,3})|\r\n?|\n|([\s\S]))/g, fromEscape));
  }
}

const toHex = (text: string): string => Buffer.from(text, 'latin1').toString('hex');

export function sourceOf(value: Value, idOf = (reference: Reference): number | undefined => reference.id): string {
  if (typeof value === 'string') return value;
  if (value instanceof Name) return `/${value.value.replace(/[^!-~]|[#%/()<>[\]{}]/g, (byte) => `#${toHex(byte)}`)}`;
  if (value instanceof PdfString) {
    const isPlain = /^[ -~]*$/.test(value.value);
    return isPlain ? `(${value.value.replace(/[\\()]/g, '\\$&')})` : `<${toHex(value.value)}>`;
  }
  if (value instanceof Reference) return idOf(value) === undefined ? 'null' : `${idOf(value)} 0 R`;
  const items = Array.isArray(value) ? value : [...value].flatMap(([key, item]) => [new Name(key), item]);
  const written = items.map((item) => sourceOf(item, idOf)).join(' ');
  return Array.isArray(value) ? `[${written}]` : `<<${written}>>`;
}

export const nameOf = (value: Value | undefined): string | undefined =>
  value instanceof Name ? value.value : undefined;
export const listOf = (value: Value | undefined): Value[] => (Array.isArray(value) ? value : value ? [value] : []);
export const dictionaryOf = (value: Value | undefined): Dictionary => (value instanceof Map ? value : new Map());

const OBJECT_START = new RegExp(`(?<!\\d)(\\d{1,10})${SPACE}{1,32}\\d{1,5}${SPACE}{0,32}obj`, 'g');
const STREAM_START = new RegExp(`${SPACE}*stream[ \\t]*(?:\\r\\n|\\n|\\r)?`, 'y');
const STREAM_END = new RegExp(`${SPACE}*endstream`, 'y');

function streamEnd(text: string, start: number, dictionary: Dictionary): number {
  STREAM_END.lastIndex = start + Number(dictionary.get('Length') ?? Number.NaN);
  const stated = STREAM_END.lastIndex;
  if (stated >= start && STREAM_END.test(text)) return stated;
  const found = text.indexOf('endstream', start);
  return found < 0 ? text.length : found;
}

/**
 * Everything in a file, in the order in which it is written, and so also what later revisions have replaced. A string
 * is what stands outside the objects, or is a comment in one.
 */
export function* partsOf(file: Buffer): Iterable<string | { id: number; object: PdfObject }> {
  const text = file.toString('latin1');
  const parser = new Parser(text, true);
  for (;;) {
    OBJECT_START.lastIndex = parser.at;
    const found = OBJECT_START.exec(text);
    yield text.slice(parser.at, found?.index);
    if (!found) return;
    parser.at = found.index + found[0].length;
    const object: PdfObject = { value: parser.read() ?? 'null' };
    STREAM_START.lastIndex = parser.at;
    if (STREAM_START.test(text)) {
      const start = STREAM_START.lastIndex;
      parser.at = streamEnd(text, start, dictionaryOf(object.value));
      object.stream = file.subarray(start, parser.at);
    }
    yield { id: Number(found[1]), object };
    for (const comment of parser.comments.splice(0)) yield comment.text;
  }
}

/** A file that PDFium has written, which has one revision, no object streams and no encryption. */
export class PdfDocument {
  private readonly objects = new Map<number, PdfObject>();
  private trailer: Dictionary = new Map();
  private version = '%PDF-1.7';
  private lastId = 0;

  static *read(file: Buffer): Work<PdfDocument> {
    const document = new PdfDocument();
    document.version = file.toString('latin1', 0, document.version.length);
    for (const part of partsOf(file)) {
      if (typeof part !== 'string') {
        document.objects.set(part.id, part.object);
        document.lastId = Math.max(document.lastId, part.id);
      } else if (part.includes('trailer')) {
        const trailer = dictionaryOf(new Parser(part.slice(part.indexOf('trailer') + 'trailer'.length), true).read());
        document.trailer = new Map([...trailer].filter(([key]) => /^(?:Root|Info|ID)$/.test(key)));
      }
      yield;
    }
    // A stream must say by itself how it is decoded.
    const direct = (value: Value): Value => {
      const found = document.objectOf(value)?.value ?? 'null';
      return Array.isArray(found) ? found.map((item) => document.objectOf(item)?.value ?? 'null') : found;
    };
    for (const { value, stream } of document.objects.values()) {
      for (const [key, item] of stream ? dictionaryOf(value) : []) {
        if (key === 'Filter' || key === 'DecodeParms') dictionaryOf(value).set(key, direct(item));
      }
    }
    return document;
  }

  get catalog(): Dictionary {
    return this.dictionaryAt(this.trailer, 'Root');
  }

  objectOf(value: Value | undefined): PdfObject | undefined {
    return value instanceof Reference ? this.objects.get(value.id) : value === undefined ? undefined : { value };
  }

  valueAt(dictionary: Dictionary, key: string): Value | undefined {
    return this.objectOf(dictionary.get(key))?.value;
  }

  dictionaryAt(dictionary: Dictionary, key: string): Dictionary {
    return dictionaryOf(this.valueAt(dictionary, key));
  }

  add(object: PdfObject): Reference {
    this.objects.set(++this.lastId, object);
    return new Reference(this.lastId);
  }

  /** The objects that the trailer leads to, by their numbers. No other is written. */
  *reachable(): Work<Map<number, PdfObject>> {
    const found = new Map<number, PdfObject>();
    const visit = (value: Value): void => {
      if (Array.isArray(value) || value instanceof Map) value.forEach(visit);
      const object = value instanceof Reference && this.objects.get(value.id);
      if (object) found.set(value.id, object);
    };
    visit(this.trailer);
    for (const { value } of found.values()) {
      visit(value);
      yield;
    }
    return found;
  }

  *write(): Work<Buffer> {
    const objects = yield* this.reachable();
    const ids = new Map([...objects.keys()].map((id, index) => [id, index + 1]));
    const idOf = ({ id }: Reference): number | undefined => ids.get(id);
    const parts: Buffer[] = [];
    let [length, table] = [0, ''];
    const append = (part: string | Buffer): void => {
      parts.push(typeof part === 'string' ? Buffer.from(part, 'latin1') : part);
      length += part.length;
    };
    append(`${this.version}\n%\xe2\xe3\xcf\xd3\n`);
    for (const [id, { value, stream }] of objects) {
      table += `${String(length).padStart(10, '0')} 00000 n \n`;
      if (stream) dictionaryOf(value).set('Length', String(stream.length));
      append(`${ids.get(id)} 0 obj\n${sourceOf(value, idOf)}\n`);
      for (const part of stream ? ['stream\n', stream, '\nendstream\n'] : []) append(part);
      append('endobj\n');
      yield;
    }
    const trailer = sourceOf(new Map([...this.trailer, ['Size', String(ids.size + 1)]]), idOf);
    append(`xref\n0 ${ids.size + 1}\n0000000000 65535 f \n${table}trailer\n${trailer}\nstartxref\n${length}\n%%EOF\n`);
    return yield* concat(parts);
  }
}
