import { decodeHTML } from 'entities';
import { Tokenizer } from 'htmlparser2';
import iconv from 'iconv-lite';
import { charsetLabelOf, isRsl, mayBeHtml, readContentType } from '../redact/media-type.js';
import { asBuffer, charsetOf, EMPTY, joined } from '../support/bytes.js';
import { ROBOTS_TAGS } from './statement.js';

// Reads HTML as a series of tags, and finds those that can hold a usage signal. They count wherever they stand, since
// frameworks stream them into the body, and a stray line of text ends a head early.

export type Attributes = Readonly<Record<string, string | undefined>>;

export interface HtmlHandler {
  /** The attributes that are wanted. The others are passed over, so a tag's size is bounded. */
  attributes: ReadonlySet<string>;
  open(name: string, attributes: Attributes, isSelfClosing: boolean): void;
  close?(name: string): void;
  text?(text: string): void;
  comment?(text: string): void;
}

/** An attribute's value is cut to this length. */
export const LONGEST_VALUE = 4096;

const SLICE_LENGTH = 8192;

/**
 * Returns a function that takes the next part of a page, or null at its end. Names come in lower case. htmlparser2's
 * `Parser` would do this too, but it searches its stack at each tag, so a page can make it take quadratic time.
 */
export function tokenizeHtml(handler: HtmlHandler): (part: string | null) => void {
  // The tokenizer gives offsets, which may reach back into the slices before this one.
  let recent = '';
  let length = 0;
  const slice = (start: number, end: number): string => {
    const offset = length - recent.length;
    return recent.slice(Math.max(0, start - offset), Math.max(0, end - offset));
  };
  const nameAt = (start: number, end: number): string => slice(start, end).toLowerCase();

  let tag = '';
  let attributes: Record<string, string> = {};
  let attribute: string | null = null;
  let value = '';
  const append = (text: string): void => {
    if (attribute !== null && value.length < LONGEST_VALUE) value += text;
  };
  const ignore = (): void => {};
  const tokenizer = new Tokenizer(
    {},
    {
      onopentagname: (start, end) => {
        tag = nameAt(start, end);
        attributes = {};
      },
      onattribname: (start, end) => {
        const name = nameAt(start, end);
        attribute = handler.attributes.has(name) ? name : null;
        value = '';
      },
      onattribdata: (start, end) => append(slice(start, end)),
      onattribentity: (codePoint) => append(String.fromCodePoint(codePoint)),
      onattribend: () => {
        if (attribute !== null) attributes[attribute] ??= value.slice(0, LONGEST_VALUE);
      },
      onopentagend: () => handler.open(tag, attributes, false),
      onselfclosingtag: () => handler.open(tag, attributes, true),
      onclosetag: (start, end) => handler.close?.(nameAt(start, end)),
      ontext: (start, end) => {
        // A page that ends inside a tag gives the rest of that tag as a text, with a negative start.
        if (start >= 0) handler.text?.(slice(start, end));
      },
      ontextentity: (codePoint) => handler.text?.(String.fromCodePoint(codePoint)),
      oncomment: (start, end, trailing) => handler.comment?.(slice(start, end - trailing)),
      oncdata: ignore,
      ondeclaration: ignore,
      onprocessinginstruction: ignore,
      onend: ignore,
    },
  );

  return (part) => {
    if (part === null) return tokenizer.end();
    for (let at = 0; at < part.length; at += SLICE_LENGTH) {
      const next = part.slice(at, at + SLICE_LENGTH);
      recent = recent.slice(-2 * SLICE_LENGTH) + next;
      length += next.length;
      tokenizer.write(next);
    }
  };
}

/** A `meta`, `link`, `script` or `base` element. */
export interface Tag {
  name: string;
  attributes: Attributes;
}

/** How many characters of different tags are kept. That is about two thousand tags of the usual size. */
export const MOST_TAG_CHARACTERS: number = 128 * 1024;

/** A marker that ends the list of tags if the page had more than `MOST_TAG_CHARACTERS` of them. */
export const MORE_TAGS: Tag = { name: '#more', attributes: {} };

const ATTRIBUTES: ReadonlySet<string> = new Set(['name', 'content', 'rel', 'type', 'href']);
const BYTE_ORDER_MARK_BYTES = 2;
const SLICE_BYTES = 64;

const DIRECTIVE = new RegExp([...ROBOTS_TAGS.keys()].join('|').replaceAll(':', '\\s*:\\s*'), 'i');

/** What looks like a meta tag, or like a licence's type. Only the tokenizer can tell whether it is in a script. */
const CANDIDATE = /<meta(?:[^"'>]+|"[^"]*"?|'[^']*'?)*|rsl(?:\+x|&[#p]|\+&)/gi;

function mayHoldSignal(candidate: string): boolean {
  const source = candidate.includes('&') ? decodeHTML(candidate) : candidate;
  return /rsl|tdm-/i.test(source) || DIRECTIVE.test(source);
}

function canHoldSignal(element: string, { name = '', content = '', type }: Attributes): boolean {
  if (element === 'meta') return name !== '' && (/^\s*tdm-/i.test(name) || DIRECTIVE.test(content));
  return (element === 'link' || element === 'script') && isRsl(type);
}

/** Collects a page's tags as its bytes arrive. */
export class TagReader {
  readonly tags: Tag[] = [];
  /** How many tags of any kind have passed. */
  tagsPassed = 0;
  /** False once a body with no Content-Type has turned out not to be HTML. */
  isHtml = true;
  private readonly contentType: string | undefined;
  private readonly seen = new Set<string>();
  private readonly tokenize = tokenizeHtml({ attributes: ATTRIBUTES, open: (name, found) => this.open(name, found) });
  private decoder: ReturnType<typeof iconv.getDecoder> | null = null;
  private room = MOST_TAG_CHARACTERS;
  private start = EMPTY;
  private needsSniffing: boolean;

  constructor(contentType: string | undefined) {
    this.contentType = contentType;
    this.needsSniffing = readContentType(contentType).essence === '';
  }

  write(chunk: Uint8Array): void {
    if (!this.isHtml) return;
    const text = this.decode(asBuffer(chunk));
    if (this.needsSniffing && text.trim() !== '') {
      this.needsSniffing = false;
      this.isHtml = text.trimStart().startsWith('<');
    }
    if (this.isHtml) this.tokenize(text);
  }

  private decode(chunk: Buffer): string {
    if (this.decoder) return this.decoder.write(chunk);
    this.start = joined([this.start, chunk]);
    if (this.start.length < BYTE_ORDER_MARK_BYTES) return '';
    // The signals are ASCII, which only UTF-16 writes in another way, so a meta tag's charset does not matter.
    const first = this.start.subarray(0, BYTE_ORDER_MARK_BYTES);
    this.decoder = iconv.getDecoder(charsetOf(first, charsetLabelOf(this.contentType, first)));
    return this.decoder.write(this.start);
  }

  private open(name: string, attributes: Attributes): void {
    this.tagsPassed++;
    const isBase = name === 'base' && Boolean(attributes.href);
    if (this.room < 0 || !(isBase || canHoldSignal(name, attributes))) return;
    const key = isBase ? name : JSON.stringify([name, attributes]);
    if (this.seen.has(key)) return;
    this.seen.add(key);
    this.room -= key.length;
    this.tags.push(this.room < 0 ? MORE_TAGS : { name, attributes });
  }
}

/** An offset within the last tag that may hold a signal, or 0 if there is none. */
function lastCandidateAt(body: Buffer): number {
  // UTF-16 cannot be searched in this way. It has a NUL near its start, if only in its first `<`.
  if (body.subarray(0, SLICE_BYTES).includes(0)) return body.length;
  let end = 0;
  for (const { 0: candidate, index } of body.toString('latin1').matchAll(CANDIDATE)) {
    if (mayHoldSignal(candidate)) end = index + candidate.length;
  }
  return end;
}

/**
 * The tags of a body that is all at hand, or none if it is not HTML. To tokenize a page costs as much as to fetch
 * it, so this stops after the last tag that could matter, which is usually in the head.
 */
export function readTags(body: Uint8Array, contentType: string | undefined): Tag[] {
  const end = lastCandidateAt(asBuffer(body));
  if (end === 0 || !mayBeHtml(contentType)) return [];
  const reader = new TagReader(contentType);
  reader.write(body.subarray(0, end));
  const { tagsPassed } = reader;
  for (let at = end; at < body.length && reader.tagsPassed === tagsPassed; at += SLICE_BYTES) {
    reader.write(body.subarray(at, at + SLICE_BYTES));
  }
  return reader.tags;
}
