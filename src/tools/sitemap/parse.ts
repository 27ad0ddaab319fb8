import { Parser } from 'htmlparser2';
import iconv from 'iconv-lite';
import { splitLines } from '../../robots/parse.js';
import { LONGEST_URL } from '../../robots/pattern.js';
import { asciiBasedEncoding, charsetOf } from '../../support/bytes.js';
import { clipped } from '../../support/text.js';
import { wireUrl } from '../../support/url.js';

// Reads the entries of a sitemap, a sitemap index, a feed or a plain list of URLs.

/** A URL that a sitemap lists, as it is written there. */
export interface Entry {
  kind: 'page' | 'sitemap';
  text: string;
  line: number;
}

/** Reports a fault that loses no entry. */
export type Warn = (fault: string) => void;

export interface Content {
  bytes: Buffer;
  /** Set if `bytes` is only the start of the file, and says why. */
  fault?: Error | undefined;
}

/** Takes a file's text piece by piece, and throws on a fault that may lose an entry. */
interface Reader {
  write(text: string): void;
  close(): void;
}

/** The most text that is held for one entry, or for the start tags that are open at once. */
const MOST_ENTRY_CHARACTERS = 1_000_000;

/** A URL parser forgives much: it would make one wrong URL of two cells, or of two URLs on a line. */
const ONE_URL = /^https?:\/\/(?!.*\shttps?:\/\/)\P{Cc}+$/iu;
const RELATIVE_URL = /^(?![a-z][a-z\d+.-]*:)[^\s\p{Cc}]+$/iu;

function toUrl(text: string, form: RegExp, base?: URL): URL | null {
  const value = text.replaceAll('\u200b', '').replaceAll('&nbsp;', '\u00a0').trim();
  return value.length <= LONGEST_URL && form.test(value) ? URL.parse(value, base?.href) : null;
}

/** Returns null unless the text is one absolute http(s) URL. */
export function absoluteUrl(text: string, line: number): URL | null {
  const url = toUrl(text, ONE_URL);
  if (url && text.includes('\ufffd')) throw new Error(`the URL on line ${line} is not UTF-8 (save the file as UTF-8)`);
  return url;
}

/** Returns null unless the text is one relative URL. */
export function relativeUrl(text: string, base: URL): URL | null {
  const url = toUrl(text, RELATIVE_URL, base);
  return url && new URL(wireUrl(url));
}

const COMMENT = /(?:^|\s)#.*/;

/** Reads one URL a line, and skips blank lines and `#` comments. */
function textReader(found: Entry[], firstLine: number): Reader {
  let line = firstLine;
  let current = '';
  let endedInReturn = false;

  const endLine = (): void => {
    const text = current.replace(COMMENT, '').trim();
    if (text !== '') found.push({ kind: 'page', text, line });
    current = '';
    line++;
  };
  const write = (piece: string): void => {
    // A piece may end between a CR and its LF.
    const parts = splitLines(endedInReturn ? piece.replace(/^\n/, '') : piece);
    endedInReturn = piece.endsWith('\r');
    for (const [index, part] of parts.entries()) {
      if (index > 0) endLine();
      if (current.length < MOST_ENTRY_CHARACTERS) current += current === '' ? part.trimStart() : part;
    }
  };
  return { write, close: endLine };
}

/** Where an XML format keeps its URLs. */
interface Format {
  /** The names of the elements that stand for a page or a sitemap. */
  items: readonly string[];
  itemDepth: number;
  /** The item's child that holds the URL. */
  link: string;
  /** Whether the URL is the link's `href`, and not its text. */
  inHref?: true;
}

const SITEMAP: Format = { items: ['url', 'sitemap'], itemDepth: 1, link: 'loc' };

/** By the name of the root element. `RDF` is RSS 1.0, and `feed` is Atom. */
const FORMATS: ReadonlyMap<string, Format> = new Map([
  ['urlset', SITEMAP],
  ['sitemapindex', SITEMAP],
  ['rss', { items: ['item'], itemDepth: 2, link: 'link' }],
  ['RDF', { items: ['item'], itemDepth: 1, link: 'link' }],
  ['feed', { items: ['entry'], itemDepth: 1, link: 'link', inHref: true }],
]);

interface Element {
  name: string;
  /** The name without its prefix. */
  local: string;
  attributes: Readonly<Record<string, string>>;
  parent: Element | undefined;
  /** The root's is 0. */
  depth: number;
  /** The length of its start tag and those of its ancestors. */
  tagsLength: number;
  /** The `xml:base` in force. */
  base: string | undefined;
}

// Finding a namespace walks the open elements, and each link is compared with a namespace and resolved against a
// base. These two limits keep that work small.
const DEEPEST_NESTING = 64;
const LONGEST_NAMESPACE = 2048;

/** Generators get the format's namespace slightly wrong, or reset it, and crawlers forgive that. */
const OWN_NAMESPACE = /^$|\/schemas\/sitemap\/|purl\.org\/rss\/1\.0\/?$/;

/** An undeclared prefix, which is common in extensions, stands for itself. */
function namespaceOf(element: Element): string {
  const prefix = element.name.slice(0, -element.local.length - 1);
  const declaration = prefix === '' ? 'xmlns' : `xmlns:${prefix}`;
  let scope: Element | undefined = element;
  while (scope && scope.attributes[declaration] === undefined) scope = scope.parent;
  return scope?.attributes[declaration] ?? prefix;
}

/** False for an extension's element, such as an image's `loc`. */
function isOwn(element: Element, root: Element): boolean {
  const namespace = namespaceOf(element);
  return namespace === namespaceOf(root) || (element.name === element.local && OWN_NAMESPACE.test(namespace));
}

/** The page that an Atom link leads to. Undefined for another kind of link, such as an enclosure. */
function pageOfLink({ attributes: { rel = 'alternate', href }, base }: Element): string | undefined {
  if (rel !== 'alternate' || href === undefined) return undefined;
  return URL.canParse(href) ? href : (URL.parse(href, base)?.href ?? href);
}

/** An open `url`, `sitemap`, `item` or `entry`. */
interface Item {
  element: Element;
  /** They are held until the item ends, since only that shows them to be whole. */
  entries: Entry[];
  heldCharacters: number;
}

/**
 * Reads a sitemap, an index or a feed. It forgives the faults that lose no URL, such as a bare `&`, and throws on
 * those that may: a file that is cut short, or wrong tags around a URL.
 */
class XmlReader implements Reader {
  private readonly found: Entry[];
  private readonly warn: Warn;
  private readonly parser: Parser;
  private document: { root: Element; format: Format } | undefined;
  /** The innermost open element. */
  private open: Element | undefined;
  private item: Item | undefined;
  /** The entry whose text is being read. */
  private entry: Entry | undefined;
  /** Where the latest start tag begins, and whether the parser is still inside it. */
  private tagStart = -1;
  private inTag = false;
  /** Where the latest start tag, text or comment ends. */
  private lastEnd = 0;
  private inCdata = false;
  private sawRoot = false;
  private warned = false;
  /** The current piece, where it starts in the file, and how far its lines have been counted. */
  private piece = { text: '', start: 0, counted: 0 };
  private line: number;

  constructor(found: Entry[], firstLine: number, warn: Warn) {
    this.found = found;
    this.line = firstLine;
    this.warn = warn;
    this.parser = new Parser(
      {
        onopentagname: () => {
          [this.tagStart, this.inTag] = [this.parser.startIndex, true];
        },
        onattribute: (name, value) => {
          if (value.length <= LONGEST_NAMESPACE || !/^xml(?:ns|:base)/.test(name)) return;
          throw new Error(`it has a namespace or a base URL of more than ${LONGEST_NAMESPACE} characters`);
        },
        onopentag: (name, attributes) => this.openElement(name, attributes),
        onclosetag: (_name, isImplied) => this.closeElement(isImplied),
        ontext: (text) => this.addText(text),
        oncomment: () => this.addText(''),
        oncdatastart: () => {
          this.inCdata = true;
        },
        oncdataend: () => {
          this.inCdata = false;
        },
        onprocessinginstruction: (name, text) => {
          if (name.startsWith('!') && text.includes('!ENTITY')) throw new Error('custom entities are not allowed');
        },
      },
      { xmlMode: true },
    );
  }

  write(text: string): void {
    this.piece = { text, start: this.piece.start + this.piece.text.length, counted: 0 };
    this.parser.write(text);
    const end = this.piece.start + text.length;
    this.lineAt(end);
    if (this.inTag) this.limitHeld((this.open?.tagsLength ?? 0) + end - this.tagStart, 'a tag');
  }

  close(): void {
    if (this.document || !this.sawRoot) throw this.notWellFormed('the file is cut short');
  }

  private lineAt(position: number = this.parser.endIndex): number {
    const { piece } = this;
    for (; piece.counted < position - piece.start; piece.counted++) if (piece.text[piece.counted] === '\n') this.line++;
    return this.line;
  }

  private notWellFormed(fault: string): Error {
    return new Error(`its XML is not well-formed near line ${this.lineAt()}: ${fault}`);
  }

  /** Only the first fault is reported, since a template repeats it for every page. */
  private forgive(fault: string): void {
    if (!this.warned) this.warn(this.notWellFormed(fault).message);
    this.warned = true;
  }

  private limitHeld(characters: number, what: string): number {
    if (characters <= MOST_ENTRY_CHARACTERS) return characters;
    throw new Error(`${what} near line ${this.lineAt()} is longer than the limit of a million characters`);
  }

  private openElement(name: string, attributes: Element['attributes']): void {
    if (this.entry) throw this.notWellFormed('a URL holds a tag, or lacks its end tag');
    const parent = this.open;
    const depth = parent ? parent.depth + 1 : 0;
    if (depth === DEEPEST_NESTING) throw new Error(`its elements are nested more than ${DEEPEST_NESTING} deep`);
    [this.lastEnd, this.inTag] = [this.parser.endIndex, false];
    const tagsLength = this.limitHeld((parent?.tagsLength ?? 0) + this.lastEnd - this.tagStart, 'a tag');
    const ownBase = attributes['xml:base'];
    const base = ownBase === undefined ? parent?.base : URL.parse(ownBase, parent?.base)?.href;
    this.open = { name, local: name.slice(name.indexOf(':') + 1), attributes, parent, depth, tagsLength, base };
    if (this.document) this.openChild(this.open, this.document.root, this.document.format);
    else this.openRoot(this.open);
  }

  private openRoot(element: Element): void {
    const format = FORMATS.get(element.local);
    if (!format && !this.sawRoot) {
      throw new Error(`it is not a sitemap: expected <urlset>, <sitemapindex> or a feed, got ${tagOf(element)}`);
    }
    if (this.sawRoot) this.forgive('something follows the root element');
    this.sawRoot = true;
    if (format) this.document = { root: element, format };
  }

  private openChild(element: Element, root: Element, { items, itemDepth, link, inHref }: Format): void {
    const { item } = this;
    if (element.depth - root.depth === itemDepth && items.includes(element.local) && isOwn(element, root)) {
      this.item = { element, entries: [], heldCharacters: 0 };
    }
    if (!item || element.parent !== item.element || element.local !== link || !isOwn(element, root)) return;
    const text = inHref ? pageOfLink(element) : '';
    if (text === undefined) return;
    const entry: Entry = { kind: item.element.local === 'sitemap' ? 'sitemap' : 'page', text, line: this.lineAt() };
    item.entries.push(entry);
    item.heldCharacters = this.limitHeld(item.heldCharacters + element.name.length + text.length, 'an entry');
    if (!inHref) this.entry = entry;
  }

  private closeElement(isImplied: boolean): void {
    const { item, open } = this;
    this.open = open?.parent;
    // The end of `<a/>` is implied too, but that tag has only just been opened.
    if (isImplied && this.parser.startIndex !== this.tagStart && this.document) {
      const fault = `${tagOf(open as Element)} is never closed`;
      // The element may have taken in a URL, or the items after it.
      if (this.entry || !item?.entries.length || open === item.element) throw this.notWellFormed(fault);
      this.forgive(fault);
    }
    this.entry = undefined;
    if (item && open === item.element) {
      this.item = undefined;
      for (const entry of item.entries) this.found.push(entry);
    }
    if (open === this.document?.root) this.document = undefined;
  }

  private addText(text: string): void {
    const { startIndex, endIndex } = this.parser;
    // The parser reports an entity by itself, so an "&" whose source is longer than one character was escaped.
    const isRaw = !this.inCdata && !(text === '&' && endIndex > startIndex);
    if (isRaw && text.includes('&')) this.forgive('a bare "&" or an unknown entity; write "&" as "&amp;"');
    if (!this.entry || !this.item) return;
    // It skips an end tag that closes nothing, so such a tag shows only as a gap between two texts.
    if (startIndex > this.lastEnd + 1) throw this.notWellFormed('a URL holds a tag, or lacks its end tag');
    this.lastEnd = endIndex;
    this.item.heldCharacters = this.limitHeld(this.item.heldCharacters + text.length, 'an entry');
    this.entry.text += text;
  }
}

function tagOf({ name }: Element): string {
  return `<${clipped(name, 100)}>`;
}

const HEAD_BYTES = 2048;
const PIECE_BYTES = 32 * 1024;
const DECLARED_ENCODING = /^\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.:-]+)/;
const PROLOG = /^(?:\s|<\?[^>]*>|<!--[\s\S]*?-->)*/;
const HTML_START = /^<(?:!doctype\s+html|html|head|body|meta|title|script|div|h1|p|br)[\s>/]/i;

/** The text comes in pieces, since decoding 50 MB at once would hold up the event loop. */
function* decodeInPieces(bytes: Buffer): Iterable<string> {
  const declared = DECLARED_ENCODING.exec(bytes.toString('latin1', 0, HEAD_BYTES))?.[1];
  const decoder = iconv.getDecoder(charsetOf(bytes, asciiBasedEncoding(declared)));
  for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
    const end = start + PIECE_BYTES;
    const text = decoder.write(bytes.subarray(start, end)) + (end < bytes.length ? '' : (decoder.end() ?? ''));
    if (start === 0 && HTML_START.test(text.slice(0, HEAD_BYTES).replace(PROLOG, ''))) {
      throw new Error('it is an HTML page, not a sitemap');
    }
    yield text;
  }
}

/**
 * Yields the entries, and null after each piece of the file, so that the caller can pause even where there are
 * none. The entries above a fault come before it is thrown.
 */
export function* readEntries({ bytes, fault }: Content, warn: Warn): Iterable<Entry | null> {
  const found: Entry[] = [];
  let reader: Reader | undefined;
  let firstLine = 1;
  try {
    for (const piece of decodeInPieces(bytes)) {
      // Templates leave blank lines above the XML declaration.
      const text = reader ? piece : piece.trimStart();
      if (!reader) firstLine += piece.slice(0, piece.length - text.length).split('\n').length - 1;
      if (text) reader ??= text.startsWith('<') ? new XmlReader(found, firstLine, warn) : textReader(found, firstLine);
      reader?.write(text);
      yield* found.splice(0);
      yield null;
    }
    if (fault) throw fault;
    reader?.close();
  } catch (error) {
    yield* found;
    throw error;
  }
  yield* found;
}
