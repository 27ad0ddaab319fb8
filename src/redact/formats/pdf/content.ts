import { applyEdits, type Edit } from '../../text/edits.js';
import { CannotRedact, type Work } from '../../work.js';
import type { Allowance } from '../body.js';
import { decodeStream, encodeStream } from './filters.js';
import {
  type Dictionary,
  dictionaryOf,
  listOf,
  Name,
  nameOf,
  Parser,
  type PdfDocument,
  type PdfObject,
  PdfString,
  sourceOf,
  type Value,
} from './objects.js';

// Takes glyphs off a page by editing the operations that show them (ISO 32000-1, section 9.4), and no others. So
// artwork, colours and the order of the text stay as they are.
//
// Which glyph stands where depends on fonts and matrices that only PDFium knows. To ask it, a *probe* is written: a
// copy of the file in which each glyph is shown alone, and is marked with its number.

export interface Operation {
  operator: string;
  operands: Value[];
  start: number;
  end: number;
}

const OPERATOR = /^(?!true$|false$|null$)[A-Za-z'"]/;
/** An inline picture's data has no length, and ends where something like an operation follows. */
const END_OF_PICTURE = /\sEI(?=\s[\s -~]{0,9}$|\s[\s -~]{10}|$)/g;

export function* operationsOf(parser: Parser): Iterable<Operation> {
  let [operands, start]: [Value[], number] = [[], 0];
  for (let value = parser.read(); value !== undefined; value = parser.read()) {
    if (operands.length === 0) start = parser.start;
    if (typeof value !== 'string' || !OPERATOR.test(value)) {
      operands.push(value);
      continue;
    }
    if (value === 'ID') {
      const isAscii85 = operands.flat().some((operand) => /^A(?:SCII)?85/.test(nameOf(operand) ?? ''));
      END_OF_PICTURE.lastIndex = isAscii85 ? Math.max(parser.at, parser.text.indexOf('~>', parser.at)) : parser.at;
      parser.at = END_OF_PICTURE.test(parser.text) ? END_OF_PICTURE.lastIndex : parser.text.length;
    }
    yield { operator: value, operands, start, end: parser.at };
    operands = [];
  }
}

export const SHOWS_TEXT = /^(?:T[jJ]|['"])$/;

/** The parts of the text state that a stand-in changes, and must put back. */
interface TextState {
  font: string;
  size: number;
  /** Each as it is written, by its operator. */
  Tc: string;
  Tw: string;
  Tz: string;
}

interface Glyph {
  id: number;
  code: string;
}

/** An operation that shows text. Between its glyphs stand the numbers that move the next one. */
interface Showing {
  items: (Glyph | string)[];
  state: TextState;
  /** The marked content around it. */
  spans: readonly Operation[];
}

/** The content of a page, of a form or of an annotation's appearance. */
interface Content {
  object: PdfObject;
  text: string;
  resources: Dictionary;
}

/** What to put in the place of a glyph. Lengths are in thousandths of the font's size. */
export interface Erasure {
  advance: number;
  /** Set on the first glyph of a gap that gets one. */
  standIn?: { text: string; width: number; glyphs: number };
}

const ONE_BYTE = /[\s\S]/g;
const TWO_BYTES = /[\s\S]{1,2}/g;
/** The older Chinese, Japanese and Korean encodings keep one byte for ASCII. */
const MIXED_BYTES = /[\x81-\xff][\s\S]|[\s\S]/g;
const MIXED_ENCODING = /RKSJ|EUC|B5|GBK|UHC/;

/** Every reader has it, and all its letters are of one width, so a stand-in can be fitted with no metrics. */
const STAND_IN_FONT = 'WithheldCourier';
const COURIER_WIDTH = 600;
const MOST_STRETCH = 1.15;

const written = (number: number): string => String(Number(number.toFixed(3)));
const shown = (code: string): string => `<${Buffer.from(code, 'latin1').toString('hex')}>`;

/** Draws a stand-in in a gap, and goes back to where it began. */
function standInAt({ text, width, glyphs }: NonNullable<Erasure['standIn']>, state: TextState): string {
  const letters = text.replace(/[^ -~\xa0-\xff]/gu, '?');
  // The size of a font that is drawn from pictures says nothing, but the width of its glyphs does.
  const usual = width / glyphs;
  const scale = usual > 250 && usual < 1100 ? 1 : usual / COURIER_WIDTH;
  const full = COURIER_WIDTH * letters.length;
  const stretch = Math.min(MOST_STRETCH, width / scale / full);
  const { font, size, Tc, Tw, Tz } = state;
  return [
    `/${STAND_IN_FONT} ${written(size * scale)} Tf 0 Tc 0 Tw ${written(Number(Tz) * stretch)} Tz`,
    `[${sourceOf(new PdfString(letters))} ${full}]TJ`,
    `${sourceOf(new Name(font))} ${size} Tf ${Tc} Tc ${Tw} Tw ${Tz} Tz`,
  ].join(' ');
}

/** All that some pages of a document draw. */
export class PageContents {
  private readonly contents: Content[] = [];

  private constructor(
    private readonly document: PdfDocument,
    private readonly allowance: Allowance,
  ) {}

  static *read(document: PdfDocument, indexes: ReadonlySet<number>, allowance: Allowance): Work<PageContents> {
    const contents = new PageContents(document, allowance);
    const seen = new Set<Dictionary | PdfObject>();
    let index = 0;
    function* visit(node: Dictionary, inherited: Dictionary): Work<void> {
      if (seen.has(node)) return;
      seen.add(node);
      const resources = node.has('Resources') ? document.dictionaryAt(node, 'Resources') : inherited;
      if (!node.has('Kids') && indexes.has(index++)) yield* contents.addPage(node, resources, seen);
      for (const kid of listOf(document.valueAt(node, 'Kids'))) {
        yield* visit(dictionaryOf(document.objectOf(kid)?.value), resources);
      }
    }
    yield* visit(document.dictionaryAt(document.catalog, 'Pages'), new Map());
    return contents;
  }

  /** Writes the file with each glyph marked. A second copy of the glyph shows where the next would start. */
  *writeProbe(): Work<Buffer> {
    const marked = ({ items }: Showing): string =>
      items
        .map((item) => {
          if (typeof item === 'string') return `[${item}]TJ`;
          return `/Probe<</Glyph ${item.id}>>BDC${shown(item.code)}Tj q${shown(item.code)}Tj Q EMC`;
        })
        .join('\n');
    const originals = this.contents.map(({ object }) => ({ ...object }));
    for (const [content, edits] of yield* this.edit(marked)) {
      const dictionary = new Map(
        [...dictionaryOf(content.object.value)].filter(([key]) => !/^(?:Filter|DecodeParms)$/.test(key)),
      );
      Object.assign(content.object, {
        value: dictionary,
        stream: Buffer.from(applyEdits(content.text, edits), 'latin1'),
      });
    }
    const probe = yield* this.document.write();
    for (const [index, { object }] of this.contents.entries()) Object.assign(object, originals[index]);
    return probe;
  }

  /** Takes these glyphs out, and leaves every other glyph where it was. */
  *erase(erasures: ReadonlyMap<number, Erasure>): Work<void> {
    const without = ({ items, state, spans }: Showing, edits: Edit[]): string | null => {
      if (!items.some((item) => typeof item !== 'string' && erasures.has(item.id))) return null;
      for (const { operands, start, end } of spans) {
        // The span would go on telling readers the letters that are gone.
        if (!dictionaryOf(operands[1]).delete('ActualText')) continue;
        edits.push({ start, end, standIn: `${operands.map((operand) => sourceOf(operand)).join(' ')} BDC` });
      }
      const parts = items.map((item) => {
        if (typeof item === 'string') return ` ${item} `;
        const { advance, standIn } = erasures.get(item.id) ?? {};
        if (advance === undefined) return shown(item.code);
        return `${standIn ? `]TJ ${standInAt(standIn, state)} [` : ''} ${written(-advance)} `;
      });
      return `[${parts.join('').replaceAll('><', '')}]TJ`;
    };
    for (const [content, edits] of yield* this.edit(without)) {
      if (edits.length === 0) continue;
      this.addFont(content.resources);
      content.text = applyEdits(
        content.text,
        edits.sort((one, other) => one.start - other.start),
      );
      yield* encodeStream(content.object, Buffer.from(content.text, 'latin1'));
    }
  }

  private *decode(object: PdfObject | undefined): Work<string> {
    const bytes = object?.stream && (yield* decodeStream(object, this.allowance));
    if (bytes === null)
      throw new CannotRedact('a page of the PDF with an address has an encoding that cannot be opened');
    return bytes?.toString('latin1') ?? '';
  }

  /** An operation may run from one of a page's streams into the next, so the page gets a single one. */
  private *addPage(page: Dictionary, resources: Dictionary, seen: Set<object>): Work<void> {
    const { document } = this;
    const listed = document.valueAt(page, 'Contents');
    let text = '';
    for (const part of Array.isArray(listed) ? listed : listOf(page.get('Contents'))) {
      text += `${yield* this.decode(document.objectOf(part))}\n`;
    }
    const object = { value: new Map() };
    yield* encodeStream(object, Buffer.from(text, 'latin1'));
    page.set('Contents', document.add(object));
    if (!page.has('Resources') && resources.size === 0) page.set('Resources', resources);
    this.contents.push({ object, text, resources });
    yield* this.addForms([...document.dictionaryAt(resources, 'XObject').values()], resources, seen);
    for (const annotation of listOf(document.valueAt(page, 'Annots'))) {
      const normal = document.dictionaryAt(dictionaryOf(document.objectOf(annotation)?.value), 'AP').get('N');
      const { value, stream } = document.objectOf(normal) ?? {};
      yield* this.addForms(stream ? listOf(normal) : [...dictionaryOf(value).values()], resources, seen);
    }
  }

  private *addForms(references: readonly Value[], inherited: Dictionary, seen: Set<object>): Work<void> {
    const { document } = this;
    for (const object of references.map((reference) => document.objectOf(reference))) {
      const dictionary = dictionaryOf(object?.value);
      if (!object?.stream || seen.has(object) || !dictionary.has('BBox')) continue;
      seen.add(object);
      const resources = dictionary.has('Resources') ? document.dictionaryAt(dictionary, 'Resources') : inherited;
      this.contents.push({ object, text: yield* this.decode(object), resources });
      yield* this.addForms([...document.dictionaryAt(resources, 'XObject').values()], resources, seen);
    }
  }

  private addFont(resources: Dictionary): void {
    const fonts = this.document.dictionaryAt(resources, 'Font');
    const entries = { Type: 'Font', Subtype: 'Type1', BaseFont: 'Courier', Encoding: 'WinAnsiEncoding' };
    const font = new Map(Object.entries(entries).map(([key, name]) => [key, new Name(name)]));
    if (fonts.size === 0) resources.set('Font', fonts);
    if (!fonts.has(STAND_IN_FONT)) fonts.set(STAND_IN_FONT, this.document.add({ value: font }));
  }

  /** How a string in this font is cut into the codes of its glyphs. */
  private codesOf(resources: Dictionary, name: string): RegExp {
    const { document } = this;
    const font = document.dictionaryAt(document.dictionaryAt(resources, 'Font'), name);
    if (nameOf(document.valueAt(font, 'Subtype')) !== 'Type0') return ONE_BYTE;
    return MIXED_ENCODING.test(nameOf(document.valueAt(font, 'Encoding')) ?? '') ? MIXED_BYTES : TWO_BYTES;
  }

  /** The edits that `replace` makes to each content. It gives a showing's new text, or null. Glyphs count from 0. */
  private *edit(replace: (showing: Showing, edits: Edit[]) => string | null): Work<Map<Content, Edit[]>> {
    const editsByContent = new Map<Content, Edit[]>();
    let [id, count] = [0, 0];
    for (const content of this.contents) {
      const edits: Edit[] = [];
      editsByContent.set(content, edits);
      let state: TextState = { font: '', size: 1, Tc: '0', Tw: '0', Tz: '100' };
      const [saved, spans]: [TextState[], Operation[]] = [[], []];
      for (const operation of operationsOf(new Parser(content.text, false))) {
        const { operator, operands, start, end } = operation;
        if (++count % 1024 === 0) yield;
        if (operator === 'q') saved.push({ ...state });
        else if (operator === 'Q') state = saved.pop() ?? state;
        else if (operator === 'BDC' || operator === 'BMC') spans.push(operation);
        else if (operator === 'EMC') spans.pop();
        else if (operator === 'Tc' || operator === 'Tw' || operator === 'Tz') state[operator] = String(operands.at(-1));
        else if (operator === 'Tf')
          Object.assign(state, { font: nameOf(operands.at(-2)) ?? '', size: Number(operands.at(-1)) });
        else if (operator === '"') Object.assign(state, { Tw: String(operands.at(-3)), Tc: String(operands.at(-2)) });
        if (!SHOWS_TEXT.test(operator)) continue;
        const codes = this.codesOf(content.resources, state.font);
        const items = listOf(operands.at(-1)).flatMap<Glyph | string>((item) =>
          item instanceof PdfString
            ? (item.value.match(codes) ?? []).map((code) => ({ id: id++, code }))
            : sourceOf(item),
        );
        const text = replace({ items, state, spans }, edits);
        // These two operators also set the spacing and go to the next line.
        const before = operator === '"' ? `${state.Tw} Tw ${state.Tc} Tc T*` : operator === "'" ? 'T*' : '';
        if (text !== null) edits.push({ start, end, standIn: ` ${before} ${text} ` });
      }
    }
    return editsByContent;
  }
}
