import { LONGEST_VALUE } from '../../signals/tags.js';
import type { Pause } from '../../support/async.js';
import { selectContent } from './content.js';
import { formulaOf, isFormula } from './math.js';
import { BLOCKS, CELLS, type Element, HEADINGS, IMAGE_SOURCES, outermost, type Tree } from './tree.js';
import { escapeText, MarkdownWriter } from './writer.js';

// What each HTML element becomes in Markdown.

export const NO_TEXT = 'This page has no text. It may need scripts to show any, and none were run.';

const EMPHASIS: ReadonlyMap<string, string> = new Map([
  ['b', '**'],
  ['strong', '**'],
  ['i', '*'],
  ['em', '*'],
]);
const STRUCK: readonly string[] = ['s', 'del', 'strike'];
const CODE: readonly string[] = ['code', 'kbd', 'samp', 'tt'];
const FRAMES: readonly string[] = ['iframe', 'frame', 'embed', 'object'];
const TABLE_PARTS: readonly string[] = ['table', 'tbody', 'tr'];
const LISTS: readonly string[] = ['ul', 'ol', 'menu'];

/** Word processors and shops give these meanings by a style, and not by a tag. */
const STYLED: readonly (readonly [RegExp, string])[] = [
  [/line-through/i, 's'],
  [/vertical-align: *super/i, 'sup'],
  [/vertical-align: *sub/i, 'sub'],
];

/** A wider table is given as paragraphs. */
const WIDEST_TABLE = 2000;
const LONGEST_SPAN = 1000;

const itemNumberIn = (value = ''): number | undefined => (/^\d{1,9}$/.test(value) ? Number(value) : undefined);

function spanOf(value: string | undefined): number {
  return Math.min(Math.max(1, Number.parseInt(value ?? '', 10) || 1), LONGEST_SPAN);
}

/** Backticks that are longer than any run of them in the code. */
function fenceFor(code: string, shortest: number): string {
  let fence = '`'.repeat(shortest);
  for (let at = code.indexOf(fence); at >= 0; at = code.indexOf(fence, at)) fence += fence.length < 8 ? '`' : fence;
  return fence;
}

class Converter {
  readonly out = new MarkdownWriter();
  /** A page of only frames or formulas has no text, and yet needs no scripts. */
  hasOtherContent = false;
  private readonly base: URL;
  private readonly pause: Pause;
  /** The number of the next item and the step to the one after, or null in a list with bullets. */
  private counter: { next: number; step: number } | null = null;
  /** Marks inside an address would hide it from the redactor, so a block that may hold one gets none. */
  private isPlain = false;

  constructor(base: URL, pause: Pause) {
    this.base = base;
    this.pause = pause;
  }

  async write(nodes: readonly (Element | string)[]): Promise<void> {
    for (const node of nodes) {
      await this.pause();
      if (this.out.isFull) return;
      if (typeof node === 'string') this.out.text(node);
      else await this.element(node);
    }
  }

  /** A label is written only for an element that gives nothing itself, so nothing is said twice. */
  private async element(element: Element): Promise<void> {
    const { out } = this;
    const { length } = out;
    await (BLOCKS.has(element.name) ? this.block(element) : this.inline(element));
    if (element.label && out.length === length) out.text(` ${element.label} `);
  }

  async block(element: Element): Promise<void> {
    const { name, parent } = element;
    const isSublist = LISTS.includes(name) && ['li', ...LISTS].includes(parent?.name ?? '');
    const gap = name === 'li' || isSublist ? '\n' : '\n\n';
    const { isPlain } = this;
    this.isPlain = element.hasAtSign;
    this.out.separate(gap);
    await (this.out.isOnOneLine ? this.write(element.children) : this.blockContent(element));
    this.out.separate(gap);
    this.isPlain = isPlain;
  }

  private async blockContent(element: Element): Promise<void> {
    const { out } = this;
    const { name } = element;
    const content = (): Promise<void> => this.write(element.children);
    if (HEADINGS.has(name))
      return out.indented(`${'#'.repeat(Number(name[1]))} `, '', () => out.onOneLine('', content));
    if (LISTS.includes(name)) return this.list(element);
    if (name === 'blockquote') return out.indented('> ', '> ', content);
    if (name === 'table') return this.table(element);
    if (name === 'pre') return this.codeBlock(element);
    if (name === 'hr') return out.block('* * *');
    if (name !== 'li') return content();
    const marker = this.markerOf(element);
    return out.indented(marker, ' '.repeat(marker.length), content);
  }

  private markerOf({ attributes }: Element): string {
    const { counter } = this;
    if (!counter) return '- ';
    const number = itemNumberIn(attributes.value) ?? counter.next;
    counter.next = number + counter.step;
    return `${number}. `;
  }

  private async inline(element: Element): Promise<void> {
    const { out, isPlain } = this;
    const { attributes } = element;
    const styled = element.name === 'span' && STYLED.find(([style]) => style.test(attributes.style ?? ''));
    const name = styled ? styled[1] : element.name;
    const content = (): Promise<void> => this.write(element.children);
    const emphasis = !isPlain && EMPHASIS.get(name);
    if (emphasis) return out.marked(emphasis, emphasis, content);
    if (STRUCK.includes(name)) return out.marked('~~', '~~', content);
    // Markdown has no marks of its own for these, and takes the tags.
    if (name === 'sup' || name === 'sub') return out.marked(`<${name}>`, `</${name}>`, content);
    if (CODE.includes(name) && !isPlain) return this.code(element);
    if (isFormula(element)) return this.formula(element);
    if (FRAMES.includes(name)) this.frame(element);
    if (name === 'img') return this.image(element);
    if (name === 'br') return out.separate('\n');
    const target = name === 'a' ? this.target(attributes.href) : null;
    return target ? out.marked('[', `](${target})`, () => out.onOneLine('[]', content)) : content();
  }

  private async formula(element: Element): Promise<void> {
    const { form, source } = await formulaOf(element, this.pause);
    const { display, type } = element.attributes;
    const gap = display === 'block' || type?.includes('display') ? '\n\n' : '';
    this.hasOtherContent = true;
    this.out.separate(gap);
    if (form === 'text') this.out.text(source);
    else if (form === 'markup') this.codeSpan(source);
    // With a space after it, a `<` cannot start a tag.
    else if (source) this.out.inline(`$${source.replace(/<(?=\S)/g, '< ')}$`);
    this.out.separate(gap);
  }

  /** What a frame shows is another page, so the reader gets a link to it. A tracker's frame has no size. */
  private frame({ name, attributes }: Element): void {
    const { src, data, 'data-src': lazy, title, style = '', width, height } = attributes;
    const target = [lazy, src, data].map((reference) => reference?.trim() && this.target(reference)).find(Boolean);
    const isInvisible =
      /display: *none/i.test(style) || [width, height].some((size = '') => /^[01](?:px)?$/.test(size));
    if (!target || isInvisible) return;
    this.hasOtherContent ||= name === 'frame';
    this.out.separate(' ');
    this.out.inline(`[${escapeText(title?.replace(/\s+/g, ' ').trim() || 'Embedded page', '[]')}](${target})`);
    this.out.separate(' ');
  }

  private async list({ name, attributes, children, parent }: Element): Promise<void> {
    const outer = this.counter;
    const step = attributes.reversed === undefined ? 1 : -1;
    const first = step > 0 ? 1 : children.filter((child) => (child as Element).name === 'li').length;
    this.counter = name === 'ol' ? { next: itemNumberIn(attributes.start) ?? first, step } : null;
    // A list that stands directly in another belongs to the item before it.
    const indent = LISTS.includes(parent?.name ?? '') ? ' '.repeat(outer === null ? 2 : `${outer.next}. `.length) : '';
    await (indent ? this.out.indented(indent, indent, () => this.write(children)) : this.write(children));
    this.counter = outer;
  }

  /** The absolute URL as Markdown writes it, or null for one that leads nowhere. */
  private target(reference: string | undefined): string | null {
    if (reference === undefined || reference.length >= LONGEST_VALUE) return null;
    const url = URL.parse(reference, this.base.href);
    if (!url || /^(?:data|blob|about|javascript):/.test(url.protocol)) return null;
    // A link within the page would repeat the page's query, which may hold the user's key.
    const href = this.base.search && /^\s*(?:#|$)/.test(reference) ? url.hash || '#' : url.href;
    const safe = href.replace(/[ <>|\\]/g, encodeURIComponent);
    return /[()]/.test(safe) ? `<${safe}>` : safe;
  }

  private imageSource({ attributes }: Element): string | null {
    for (const name of IMAGE_SOURCES) {
      const value = attributes[name]?.trim();
      const source = value && this.target(name.endsWith('srcset') ? value.split(/,?\s/, 1)[0] : value);
      if (source) return source;
    }
    return null;
  }

  private image(image: Element): void {
    const alt = (image.attributes.alt ?? '').replace(/\s+/g, ' ').trim();
    const inPicture = image.parent?.name === 'picture' && image.parent.firstChild;
    const source = this.imageSource(image) ?? (inPicture && this.imageSource(inPicture));
    if (source) this.out.inline(`![${escapeText(alt, '[]')}](${source})`);
    else this.out.text(alt);
  }

  /** The text with its spaces, in pieces. */
  private async sourceOf(element: Element, pieces: string[] = []): Promise<string[]> {
    const { name, children } = element;
    await this.pause();
    if (isFormula(element)) {
      const { form, source } = await formulaOf(element, this.pause);
      pieces.push(form === 'tex' ? `$${source}$` : source);
      return pieces;
    }
    // A button in a block of code only offers to copy it.
    if (name === 'button') return pieces;
    if (name === 'br') pieces.push('\n');
    if (name === 'sup') pieces.push('^');
    // Highlighters give each line a block of its own.
    const breakAtBlock = (): void => {
      if (BLOCKS.has(name) && pieces.at(-1)?.endsWith('\n') === false) pieces.push('\n');
    };
    breakAtBlock();
    for (const child of children) {
      if (typeof child !== 'string') await this.sourceOf(child, pieces);
      else if (!TABLE_PARTS.includes(name) || child.trim() !== '') pieces.push(child.replaceAll('\r', ''));
    }
    breakAtBlock();
    return pieces;
  }

  private async code(element: Element): Promise<void> {
    if (element.textLength > LONGEST_VALUE || element.children.some((child) => (child as Element).name === 'pre')) {
      return this.codeBlock(element);
    }
    this.codeSpan((await this.sourceOf(element)).join(''));
  }

  private codeSpan(source: string): void {
    const code = source.trim().replace(/\s+/g, ' ');
    const fence = fenceFor(code, 1);
    if (/^\s/.test(source)) this.out.separate(' ');
    if (code) this.out.inline(fence === '`' ? `\`${code}\`` : `${fence} ${code} ${fence}`);
    if (source.at(-1)?.trim() === '') this.out.separate(' ');
  }

  private async codeBlock(element: Element): Promise<void> {
    const { out } = this;
    if (out.isOnOneLine) return this.write(element.children);
    const code = (await this.sourceOf(element)).join('').replace(/^\n/, '').trimEnd();
    if (code === '') return;
    const classes = [element, element.children[0]].map((node) => (node as Element | undefined)?.attributes?.class);
    const language = /\blang(?:uage)?-([\w+#-]+)/.exec(classes.join(' '))?.[1] ?? '';
    const fence = fenceFor(code, 3);
    const block = `${fence}${language}\n${code}\n${fence}`;
    out.separate('\n\n');
    for (let at = 0; at < block.length && !out.isFull; at += LONGEST_VALUE) {
      out.block(block.slice(at, at + LONGEST_VALUE));
      await this.pause();
    }
    out.separate('\n\n');
  }

  /** As in a browser, a caption and any text outside the cells come before the table. */
  private async table(table: Element): Promise<void> {
    if (table.isLayout || table.attributes.role === 'presentation') return this.write(table.children);
    const others: (Element | string)[] = [];
    const rows: Element[][] = [];
    let width = 0;
    for (const row of outermost(table, ({ name }) => name === 'tr', others)) {
      await this.pause();
      const cells = outermost(row, ({ name }) => CELLS.has(name), others);
      const columns = cells.reduce((sum, { attributes }) => sum + spanOf(attributes.colspan), 0);
      width = Math.max(width, columns);
      // A copy has no spare room, which would add up over many rows.
      if (columns > 0) rows.push(cells.slice());
    }
    if (width < 2 || width > WIDEST_TABLE) return this.write(table.children);

    await this.write(others);
    this.out.separate('\n\n');
    /** For each column, the first row that no cell above reaches into. */
    const freeFrom: number[] = [];
    for (const [index, cells] of rows.entries()) {
      if (this.out.isFull) return;
      const columns = await this.row(cells, index, freeFrom);
      // The header decides how many columns a Markdown table has.
      if (index === 0) this.out.block(`${'  |'.repeat(width - columns)}\n|${' --- |'.repeat(width)}`);
      this.out.separate('\n');
    }
  }

  /** A cell that spans several places leaves the others empty, so that every value stays under its heading. */
  private async row(cells: readonly Element[], index: number, freeFrom: number[]): Promise<number> {
    const { out } = this;
    let column = 0;
    out.block('|');
    for (const cell of cells) {
      await this.pause();
      const [first, columns] = [column, spanOf(cell.attributes.colspan)];
      while ((freeFrom[column] ?? 0) > index) column++;
      out.block(`${'  |'.repeat(column - first)} `);
      await out.onOneLine('|', () => this.element(cell));
      out.endCell(` |${'  |'.repeat(columns - 1)}`);
      for (let left = columns; left > 0; left--) freeFrom[column++] = index + spanOf(cell.attributes.rowspan);
    }
    return column;
  }
}

export interface Converted {
  title: string | null;
  text: string;
  /** The page went on past a limit. */
  truncated: boolean;
}

/** A page's main content as Markdown, under its title and with absolute links. */
export async function toMarkdown(tree: Tree, url: URL, pause: Pause): Promise<Converted> {
  const { title, baseHref, truncated } = tree;
  const content = await selectContent(tree, pause);
  const converter = new Converter(URL.parse(baseHref ?? '', url.href) ?? url, pause);
  await converter.block(content);
  const { out, hasOtherContent } = converter;
  const note = content.textLength === 0 && !truncated && !hasOtherContent && NO_TEXT;
  const markdown = out.toString();
  const heading = title !== null && !markdown.startsWith('# ') && `# ${escapeText(title)}`;
  return { title, text: [heading, markdown, note].filter(Boolean).join('\n\n'), truncated: truncated || out.isFull };
}
