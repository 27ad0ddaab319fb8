import { isBeyondChance } from '../../find/chance.js';
import { findMarks } from '../../find/marks.js';
import type { Redacted } from '../../scanner.js';
import { applyEdits, type Edit, masking } from '../../text/edits.js';
import { CannotRedact, type Work } from '../../work.js';
import { type HeldContext, inside, redactWhole } from '../body.js';
import { findIn, maskBinary, redactField } from '../flat.js';
import { Names } from '../names.js';
import { operationsOf, SHOWS_TEXT } from './content.js';
import { decodeStream, encodeStream, filtersOf, PICTURE_FILE } from './filters.js';
import {
  type Dictionary,
  dictionaryOf,
  listOf,
  Name,
  nameOf,
  Parser,
  type PdfObject,
  PdfString,
  sourceOf,
  type Value,
} from './objects.js';

// All of a PDF that is not drawn on a page: links, annotations, form values, outlines, scripts, metadata and attached
// files. Each is a string or a stream, so every one of those is redacted, with no list of where they can stand.

const SHORTEST_ADDRESS = 'a@b.co'.length;
const DRAWS = /\bT[jJf]\s|\bBDC\s|\bBI\s*\//;
const latin1 = (text: string): Buffer => Buffer.from(text, 'latin1');

/** A string of text is in UTF-16 if it starts with that mark. This gives it as the bytes of its UTF-8. */
function textOf({ value }: PdfString): string {
  if (!value.startsWith('\xfe\xff')) return value;
  return Buffer.from(
    latin1(value.slice(2, value.length & ~1))
      .swap16()
      .toString('utf16le'),
  ).toString('latin1');
}

/** What a stream is, by its dictionary. */
function roleOf(dictionary: Dictionary): 'attachment' | 'metadata' | 'objects' | 'font' | 'picture' | 'other' | null {
  const [type, subtype = ''] = [nameOf(dictionary.get('Type')), nameOf(dictionary.get('Subtype'))];
  if (type === 'EmbeddedFile' || dictionary.has('Params')) return 'attachment';
  if (type === 'Metadata' || subtype === 'XML') return 'metadata';
  if (type === 'ObjStm') return 'objects';
  if (dictionary.has('Length1') || /^(?:OpenType|\w+C)$/.test(subtype)) return 'font';
  if (filtersOf(dictionary).some((filter) => PICTURE_FILE.test(filter))) return 'picture';
  // Other pictures are pixels alone, and a table of offsets is numbers.
  return subtype === 'Image' || type === 'XRef' ? null : 'other';
}

export class PdfStrings {
  private readonly context: HeldContext;
  private readonly names: Names;
  private readonly isHidden: (address: string) => boolean;
  private withheldInValues = 0;

  /** `isHidden` says of an address in a content stream whether it is on no page, as in an earlier revision. */
  constructor(context: HeldContext, isHidden: (address: string) => boolean) {
    this.names = new Names(context);
    this.context = { ...context, ...this.names.context, allowance: context.allowance };
    this.isHidden = isHidden;
  }

  get withheld(): number {
    return this.withheldInValues + this.names.withheld;
  }

  /** Form fields, attachments and destinations are found by their names, which must stay distinct. */
  reserveNames(objects: Iterable<PdfObject>): Work<void> {
    const found: string[] = [];
    const visit = (value: Value, key?: string | number): void => {
      const names = key === 'T' || key === 'Names' ? listOf(value) : [];
      for (const name of names) if (name instanceof PdfString) found.push(textOf(name));
      if (Array.isArray(value) || value instanceof Map) value.forEach(visit);
    };
    for (const { value } of objects) visit(value);
    return this.names.reserve(found);
  }

  *redactText(text: string): Work<string> {
    if (text.length < SHORTEST_ADDRESS || (!text.includes('\0') && findMarks(text, 0).length === 0)) return text;
    const { bytes, withheld } = yield* redactField(latin1(text), this.context);
    this.withheldInValues += withheld;
    return bytes.toString('latin1');
  }

  /** Changes the object in place. */
  *redactObject(object: PdfObject): Work<void> {
    yield* this.redactValue(object.value);
    const dictionary = dictionaryOf(object.value);
    const role = object.stream && roleOf(dictionary);
    if (!role) return;
    const content = yield* decodeStream(object, this.context.allowance);
    if (!content && (role === 'attachment' || role === 'metadata' || role === 'objects')) {
      throw new CannotRedact('the PDF has an attachment or metadata in an encoding that cannot be opened');
    }
    if (!content) return;
    if (role === 'objects') {
      const parser = new Parser(content.toString('latin1'), true);
      for (let value = parser.read(); value !== undefined; value = parser.read()) {
        yield* this.redactValue(value);
        yield;
      }
    } else if (role === 'other' && DRAWS.test(content.toString('latin1', 0, 1024 * 1024))) {
      const text = content.toString('latin1');
      const edits = yield* this.editContent(text);
      if (edits.length > 0) yield* encodeStream(object, latin1(applyEdits(text, edits)));
    } else {
      const { bytes, withheld } = yield* this.redactData(content, role);
      this.withheldInValues += withheld;
      if (withheld > 0) yield* encodeStream(object, bytes);
      // An attachment's size and checksum are optional, and may stand in an object of their own.
      if (withheld > 0 && role === 'attachment') dictionary.set('Params', withoutMeasures(dictionary.get('Params')));
    }
  }

  private redactData(content: Buffer, role: string): Work<Redacted> {
    const { context } = this;
    if (role === 'attachment') return redactWhole(content, inside(context));
    // A font may start as text, but its dictionary states its lengths.
    if (role === 'font' || role === 'picture') return maskBinary(content, context);
    return role === 'metadata'
      ? redactField(content, context)
      : redactWhole(content, { ...inside(context), masksBinary: true });
  }

  private *redactValue(value: Value): Work<void> {
    if (value instanceof PdfString) value.value = yield* this.redactText(value.value);
    else if (value instanceof Name && value.value.includes('@')) value.value = yield* this.names.redact(value.value);
    else if (Array.isArray(value) || value instanceof Map) {
      for (const item of value.values()) if (typeof item !== 'string') yield* this.redactValue(item);
    }
    if (!(value instanceof Map)) return;
    for (const [key, item] of [...value].filter(([each]) => each.includes('@'))) {
      value.delete(key);
      value.set(yield* this.names.redact(key), item);
    }
  }

  /** A content stream has text of its own in comments, and in the properties of its marked content. */
  private *editContent(text: string): Work<Edit[]> {
    const edits: Edit[] = [];
    const parser = new Parser(text, false);
    let count = 0;
    for (const { operator, operands, start, end } of operationsOf(parser)) {
      if (++count % 1024 === 0) yield;
      const before = this.withheld;
      if (SHOWS_TEXT.test(operator)) yield* this.maskHiddenText(operands);
      else if (operator === 'BDC' || operator === 'DP') yield* this.redactValue(operands);
      if (this.withheld > before) {
        edits.push({ start, end, standIn: ` ${operands.map((operand) => sourceOf(operand)).join(' ')} ${operator}` });
      }
      for (const comment of parser.comments.splice(0)) yield* this.blank(comment, edits);
    }
    for (const comment of parser.comments) yield* this.blank(comment, edits);
    return edits.sort((one, other) => one.start - other.start);
  }

  private *blank({ start, text }: { start: number; text: string }, edits: Edit[]): Work<void> {
    const last = edits.at(-1);
    const isRewritten = last !== undefined && last.start < start && start < last.end;
    if ((yield* this.redactText(text)) !== text && !isRewritten)
      edits.push({ start, end: start + text.length, standIn: '%' });
  }

  /** The codes of a string are letters only in some fonts, so what they spell must be beyond chance. */
  private *maskHiddenText(operands: Value[]): Work<void> {
    const strings = listOf(operands.at(-1)).filter((item) => item instanceof PdfString);
    if (!strings.some(({ value }) => value.includes('@'))) return;
    const text = strings.map(({ value }) => value).join('');
    const { edits } = yield* findIn(text, this.context);
    const hidden = edits.filter(({ address }) => address && isBeyondChance(address, false) && this.isHidden(address));
    this.withheldInValues += hidden.length;
    let masked = applyEdits(text, hidden.map(masking));
    for (const string of strings)
      [string.value, masked] = [masked.slice(0, string.value.length), masked.slice(string.value.length)];
  }
}

function withoutMeasures(parameters: Value | undefined): Dictionary {
  return new Map([...dictionaryOf(parameters)].filter(([key]) => key !== 'Size' && key !== 'CheckSum'));
}
