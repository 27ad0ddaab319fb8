// Writes Markdown from left to right. Spaces, line breaks, indents and opening marks wait until there is something to
// write, so an empty element leaves nothing behind, and no text is copied once for each element around it.

/** Indents and absolute links can make Markdown far longer than its HTML. */
export const LONGEST_MARKDOWN = 10_000_000;

/** Deeper lists and quotations are not indented further. */
const DEEPEST_INDENT = 16;

/** From the weakest to the strongest. */
const GAPS = ['', ' ', '\n', '\n\n'] as const;
type Gap = (typeof GAPS)[number];

/** What a list item, a quotation or a heading puts before its first line, and before the others. */
interface Indent {
  first: string;
  rest: string;
  isStarted: boolean;
}

/** What stands around emphasis or a link. */
interface Mark {
  open: string;
  close: string;
  isOpen: boolean;
}

type Work = () => Promise<void>;

/** An underscore within a word needs no escape, which would split an address or a name in code. */
const SYNTAX = /[\\*`]|(?<![\p{L}\d_])_|~(?=~)|<(?=[a-z/!?]|$)|\](?=\(|$)/giu;
const LINE_SYNTAX = /^(?:#{1,6}(?= |$)|>|[-+](?= |$)|[-=]{2})|(?<=^\d{1,9})[.)](?= |$)/;

export class MarkdownWriter {
  length = 0;
  private readonly parts: string[] = [];
  private gap: Gap = '';
  private readonly indents: Indent[] = [];
  private readonly marks: Mark[] = [];
  /** Characters that would end the links and cells that are open. While there are any, no line can break. */
  private readonly delimiters: string[] = [];

  get isFull(): boolean {
    return this.length > LONGEST_MARKDOWN;
  }

  get isOnOneLine(): boolean {
    return this.delimiters.length > 0;
  }

  toString(): string {
    return this.parts.join('');
  }

  /** Parts what was written from what comes next, by this at least. */
  separate(gap: Gap): void {
    const allowed = this.isOnOneLine ? ' ' : gap;
    if (GAPS.indexOf(allowed) > GAPS.indexOf(this.gap)) this.gap = allowed;
  }

  /** Writes a page's text, so that it stays text. */
  text(source: string): void {
    const spaced = source.replace(/[ \t\n\r\f]+/g, ' ');
    const text = spaced.trim();
    if (/^\s/.test(spaced)) this.separate(' ');
    if (text === '') return;
    const startsLine = this.length === 0 || this.gap.startsWith('\n');
    const endsWord = this.gap === '' && /[\p{L}\d]/u.test(this.parts.at(-1)?.at(-1) ?? '');
    let escaped = escapeText(text, this.delimiters.join(''));
    if (endsWord && text.startsWith('_')) escaped = escaped.slice(1);
    this.inline(startsLine ? escaped.replace(LINE_SYNTAX, '\\$&') : escaped);
    if (spaced.at(-1)?.trim() === '') this.separate(' ');
  }

  /** Writes Markdown inside the marks that are in force. */
  inline(markdown: string): void {
    this.writeGap();
    for (const mark of this.marks) {
      if (!mark.isOpen) this.add(mark.open);
      mark.isOpen = true;
    }
    this.add(this.delimiters.includes('|') ? markdown.replaceAll('|', '\\|') : markdown);
  }

  /** Writes the syntax of a block, or the lines of a code block, outside all marks. */
  block(markdown: string): void {
    this.closeMarks();
    this.writeGap();
    const indent = this.indents.map(({ rest }) => rest).join('');
    this.add(indent ? markdown.replaceAll('\n', `\n${indent}`) : markdown);
  }

  /** The same, with no space before it. */
  endCell(markdown: string): void {
    this.gap = '';
    this.block(markdown);
  }

  async indented(first: string, rest: string, work: Work): Promise<void> {
    if (this.isOnOneLine || this.indents.length >= DEEPEST_INDENT) return work();
    this.indents.push({ first, rest, isStarted: false });
    await work();
    this.indents.pop();
  }

  async marked(open: string, close: string, work: Work): Promise<void> {
    if (this.marks.some((mark) => mark.open === open)) return work();
    const mark = { open, close, isOpen: false };
    this.marks.push(mark);
    await work();
    this.marks.pop();
    if (mark.isOpen) this.add(close);
  }

  /** A heading, a link and a cell cannot span lines. Their `delimiters` are escaped within them. */
  async onOneLine(delimiters: '' | '[]' | '|', work: Work): Promise<void> {
    if (this.delimiters.includes(delimiters)) return work();
    this.delimiters.push(delimiters);
    await work();
    this.delimiters.pop();
  }

  private closeMarks(): void {
    for (const mark of this.marks.toReversed()) {
      if (mark.isOpen) this.add(mark.close);
      mark.isOpen = false;
    }
  }

  private writeGap(): void {
    const { gap, indents } = this;
    this.gap = '';
    if (this.length > 0 && !gap.startsWith('\n')) {
      if (!this.parts.at(-1)?.endsWith(' ')) this.add(gap);
      return;
    }
    // Emphasis cannot span lines either, so it is closed here and opened again.
    this.closeMarks();
    const blankLine = indents.map(({ rest, isStarted }) => (isStarted ? rest : '')).join('');
    if (this.length > 0) this.add(gap === '\n' ? gap : `\n${blankLine.trimEnd()}\n`);
    for (const indent of indents) {
      this.add(indent.isStarted ? indent.rest : indent.first);
      indent.isStarted = true;
    }
  }

  private add(part: string): void {
    if (part === '') return;
    this.parts.push(part);
    this.length += part.length;
  }
}

/** Brackets are escaped only within a link, since `wren \[at\] example.org` would be harder to know for an address. */
export function escapeText(text: string, delimiters = ''): string {
  const escaped = text.replace(SYNTAX, (found) => (found === ']' && delimiters.includes(']') ? found : `\\${found}`));
  return delimiters.includes(']') ? escaped.replace(/[[\]]/g, '\\$&') : escaped;
}
