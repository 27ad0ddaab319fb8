import { type Attributes, type HtmlHandler, tokenizeHtml } from '../../signals/tags.js';
import type { Pause } from '../../support/async.js';

// Builds the tree of a page's elements. A DOM under turndown would be less code, but it takes quadratic time on some
// small pages and fills the heap on others, and Readability drops most of some manuals.

/** A page is read up to these limits. */
export const MOST_ELEMENTS = 250_000;
export const DEEPEST_NESTING = 1024;

/** Texts are parsed, and kept, in pieces of about this length, so that no one step takes long. */
const PIECE_LENGTH = 8192;
const LONGEST_TITLE = 1000;

export class Element {
  name: string;
  attributes: Attributes;
  /** Null for the root, and for an element that is not shown. */
  parent: Element | null = null;
  children: (Element | string)[] = [];
  /** The elements before and after it in its parent. */
  previous: Element | null = null;
  next: Element | null = null;
  /** How many characters of text it holds, and how many of those are in links. */
  textLength = 0;
  linkLength = 0;
  /** Whether its inline content has an `@` that could be part of an address. */
  hasAtSign = false;
  /** Whether it holds text that is not just numbers, any code, and any text outside code. */
  hasWords = false;
  hasCode = false;
  hasProse = false;
  isInCode = false;
  /** For an icon: the words that stand for it. */
  label: string | undefined;
  /** For a table: it arranges a page, and holds no data. */
  isLayout = false;

  constructor(name: string, attributes: Attributes = {}) {
    this.name = name;
    this.attributes = attributes;
  }

  /** Its text, as far as its first child element. */
  get leadingText(): string {
    const [first] = this.children;
    return typeof first === 'string' ? first : '';
  }

  get firstChild(): Element | undefined {
    return this.children.find((child) => child instanceof Element);
  }

  clear(): void {
    for (const child of this.children) if (child instanceof Element) child.parent = null;
    this.children = [];
    this.textLength = 0;
  }

  append(child: Element | string): void {
    if (child instanceof Element) {
      child.parent = this;
      child.previous = this.children.findLast((sibling) => sibling instanceof Element) ?? null;
      if (child.previous) child.previous.next = child;
    }
    // Most elements have one child, and `push` would reserve room for seventeen.
    if (this.children.length === 0) this.children = [child];
    else this.children.push(child);
  }
}

export interface Tree {
  root: Element;
  /** In the order of the source, so a parent comes before its children. */
  elements: readonly Element[];
  title: string | null;
  baseHref: string | undefined;
  /** The page's first `<meta http-equiv="refresh">`. */
  refresh: Element | undefined;
  /** The page went on past a limit. */
  truncated: boolean;
}

export const words = (list: string): ReadonlySet<string> => new Set(list.split(' '));

export const HEADINGS: ReadonlySet<string> = words('h1 h2 h3 h4 h5 h6');
export const BLOCKS: ReadonlySet<string> = words(
  `address article aside blockquote caption center dd details dialog div dl dt fieldset figcaption figure footer form ${[...HEADINGS].join(' ')} header hgroup hr legend li main menu nav ol p pre section summary table tbody td tfoot th thead tr ul`,
);
export const CELLS: ReadonlySet<string> = words('td th');
const TABLE_SECTIONS = words('thead tbody tfoot');
const VOID = words('area base br col embed frame hr img input link meta param source track wbr');
const NOT_SHOWN = words('style noscript noframes select datalist nav rp');
/** These say nothing about their content, and old pages leave them open by the thousand. */
const IGNORED = words('html head body font');
/** Directly inside one of their own kind, these say nothing more. */
const STYLES = words('b strong i em u small big');
const LAYOUT_CONTENT = words('table pre h1 h2');

/** A script that loads images lazily keeps the real URL in a `data-` attribute, and a placeholder in `src`. */
export const IMAGE_SOURCES: ReadonlySet<string> = words(
  'data-src data-lazy-src data-lazy data-original data-srcset data-lazy-srcset src srcset',
);
const ATTRIBUTES: ReadonlySet<string> = new Set([
  ...words(
    'id class style role hidden shadowrootmode href alt start reversed value colspan rowspan type http-equiv content',
  ),
  // These say what a button opens, what an icon means, and what a frame shows.
  ...words('aria-controls aria-expanded data-target data-bs-target onclick'),
  ...words('aria-label aria-labelledby aria-hidden title xlink:href data width height'),
  // These are MathML's.
  ...words('alttext encoding display mathvariant open close separators linethickness bevelled notation'),
  ...IMAGE_SOURCES,
]);

/** KaTeX, MathJax and Wikipedia give each formula twice, and this is the copy that is only for the eye. */
const DRAWN_FORMULA = /^(?:katex-html$|MathJax_Preview$|mwe-math-fallback-image)/;
/** These hold a line of code in a table, with no `<code>` around it. */
const CODE_CLASS = /(?:^|\s)(?:blob|hljs-ln|crayon)-code(?:$|\s)/;

/** What is `hidden` counts as shown here, since only the whole page tells whether a button opens it. */
function isShown(name: string, attributes: Attributes, isInSvg: boolean): boolean {
  if (name === 'template') return attributes.shadowrootmode !== undefined;
  if (name === 'script') return /^math\//i.test(attributes.type ?? '');
  if (name === 'title') return isInSvg;
  return !NOT_SHOWN.has(name) && attributes.role !== 'navigation' && !DRAWN_FORMULA.test(attributes.class ?? '');
}

interface ImpliedEnd {
  starts: ReadonlySet<string>;
  /** Defaults to `starts`. */
  ends?: Iterable<string>;
  within?: readonly string[];
}

/** A start tag ends an open element of `ends`, unless a table or one of `within` was opened since. */
const IMPLIED_ENDS: readonly ImpliedEnd[] = [
  { starts: BLOCKS, ends: ['p'] },
  { starts: HEADINGS },
  { starts: words('li'), within: ['ul', 'ol', 'menu'] },
  { starts: words('dt dd'), within: ['dl'] },
  { starts: words('a') },
  { starts: words('td th tr thead tbody tfoot'), ends: ['td', 'th', 'caption'] },
  { starts: words('tr thead tbody tfoot'), ends: ['tr'] },
  { starts: TABLE_SECTIONS },
];

// React streams a page out of order. A boundary, between `<!--$?-->` and `<!--/$-->`, holds a template `B:1` and a
// fallback. The real content comes later, hidden, as the segment `S:1`, and a script moves it. A bare template `P:1`
// is filled in the same way.
const BOUNDARY = '#boundary';
const STREAMED_ID = /^(.*)([BPS]):([\da-f]+)$/;

interface OpenElement {
  /** The name that ends it. */
  tag: string;
  element: Element;
}

class TreeBuilder implements HtmlHandler {
  readonly attributes = ATTRIBUTES;
  readonly root = new Element('div');
  readonly elements: Element[] = [];
  title: Element | undefined;
  baseHref: string | undefined;
  refresh: Element | undefined;
  isFull = false;
  private readonly stack: OpenElement[] = [];
  /** Where each tag stands in the stack, which is never searched, as a page could make that slow. */
  private readonly places = new Map<string, number[]>();
  private readonly slots = new Map<string, Element>();
  private followsSpace = true;

  private get current(): Element {
    return this.stack.at(-1)?.element ?? this.root;
  }

  open(tag: string, attributes: Attributes, isSelfClosing: boolean): void {
    this.isFull ||= this.elements.length >= MOST_ELEMENTS || this.stack.length >= DEEPEST_NESTING;
    if (this.isFull || IGNORED.has(tag) || (STYLES.has(tag) && this.current.name === tag)) return;
    for (const { starts, ends = starts, within } of IMPLIED_ENDS) if (starts.has(tag)) this.end(ends, within);
    if (CELLS.has(tag) && (this.current.name === 'table' || TABLE_SECTIONS.has(this.current.name))) {
      this.open('tr', {}, false);
    }
    const table = LAYOUT_CONTENT.has(tag) && this.stack[this.innermost(['table'])];
    if (table) table.element.isLayout = true;

    const [, prefix, part, number] = STREAMED_ID.exec(attributes.id ?? '') ?? [];
    const element = (part === 'S' && this.fill(`${prefix}:${number}`)) || this.create(tag, attributes);
    if (tag === 'template' && part === 'B' && this.current.name === BOUNDARY) {
      this.slots.set(`${prefix}:${number}`, this.current);
    } else if (tag === 'template' && part === 'P') {
      this.slots.set(`${prefix}:${number}`, this.create(BOUNDARY, {}));
    }
    if (tag === 'title' && this.innermost(['svg']) < 0) this.title ??= element;
    // A placeholder is often followed by the real image, for readers that run no scripts.
    const placeholder = tag === 'img' && this.current.name === 'noscript' && this.elements.at(-3);
    if (placeholder && /^data:/.test(placeholder.attributes.src ?? '')) placeholder.attributes = attributes;
    if (tag === 'base') this.baseHref ??= attributes.href;
    if (tag === 'meta' && /^refresh$/i.test(attributes['http-equiv'] ?? '') && this.innermost(['template']) < 0) {
      this.refresh ??= element;
    }
    if (isSelfClosing || VOID.has(tag)) return;
    const places = this.places.get(tag) ?? [];
    places.push(this.stack.push({ tag, element }) - 1);
    this.places.set(tag, places);
  }

  close(tag: string): void {
    // As in a browser, a stray `</span>` ends no `<div>`, which could end the main content early.
    this.end(HEADINGS.has(tag) ? HEADINGS : [tag], tag === 'span' ? ['div'] : []);
  }

  comment(text: string): void {
    if (/^\$[?!~]?$/.test(text)) this.open(BOUNDARY, {}, false);
    else if (text === '/$') this.close(BOUNDARY);
  }

  text(text: string): void {
    if (this.isFull || text === '') return;
    const { current } = this;
    const last = current.children.at(-1);
    if (typeof last === 'string' && last.length < PIECE_LENGTH) current.children[current.children.length - 1] += text;
    else current.append(text);
    current.textLength += text.trim().length;
    current.hasWords ||= /[^\s\d.:|]/.test(text);
    current.hasProse ||= !current.isInCode && text.trim() !== '';
    current.hasAtSign ||= /\S@/.test(text) || (text.startsWith('@') && !this.followsSpace);
    this.followsSpace = text.at(-1)?.trim() === '';
  }

  private create(tag: string, attributes: Attributes): Element {
    const { current } = this;
    // Publishers' XHTML writes MathML with a prefix.
    const name = tag.replace(/^m(?:ml)?:/, '');
    const element = new Element(name, attributes);
    element.isInCode = current.isInCode || name === 'pre' || name === 'code' || CODE_CLASS.test(attributes.class ?? '');
    element.hasCode = element.isInCode;
    this.elements.push(element);
    if (isShown(name, attributes, name === 'title' && this.innermost(['svg']) >= 0)) current.append(element);
    return element;
  }

  /** Takes the fallback out of a slot, so that its segment is built in that place. */
  private fill(key: string): Element | undefined {
    const slot = this.slots.get(key);
    if (!slot) return undefined;
    this.slots.delete(key);
    slot.clear();
    return slot;
  }

  /** The place in the stack of the last open element with one of these tags, or -1. */
  private innermost(tags: Iterable<string>): number {
    let place = -1;
    for (const tag of tags) place = Math.max(place, this.places.get(tag)?.at(-1) ?? -1);
    return place;
  }

  /** No tag in a table ends an element outside it. */
  private end(tags: Iterable<string>, within: readonly string[] = []): void {
    const place = this.innermost(tags);
    if (place < 0 || place < this.innermost(['table', ...within])) return;
    for (const { tag } of this.stack.splice(place)) this.places.get(tag)?.pop();
  }
}

export function textWithin({ children }: Element): string {
  return children.map((child) => (typeof child === 'string' ? child : textWithin(child))).join('');
}

/** The wanted elements that are not inside another such. Whatever else is passed on the way goes to `others`. */
export function outermost(
  root: Element,
  isWanted: (element: Element) => boolean,
  others?: (Element | string)[],
): Element[] {
  const found: Element[] = [];
  const search = (element: Element): void => {
    for (const child of element.children) {
      if (child instanceof Element && isWanted(child)) found.push(child);
      else if (typeof child === 'string' || (others && child.name === 'caption')) others?.push(child);
      else search(child);
    }
  };
  search(root);
  return found;
}

export async function readTree(html: string, pause: Pause): Promise<Tree> {
  const builder = new TreeBuilder();
  const tokenize = tokenizeHtml(builder);
  for (let at = 0; at < html.length && !builder.isFull; at += PIECE_LENGTH) {
    tokenize(html.slice(at, at + PIECE_LENGTH));
    await pause();
  }
  tokenize(null);
  const { root, elements, baseHref, refresh, isFull } = builder;
  const title = builder.title?.leadingText.replace(/\s+/g, ' ').trim().slice(0, LONGEST_TITLE) || null;
  return { root, elements, title, baseHref, refresh, truncated: isFull };
}
