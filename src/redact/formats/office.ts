import { ByteQueue, type Chunks, EMPTY, joined, retained } from '../../support/bytes.js';
import { applyEdits, type Edit, inBytes, JoinedText } from '../text/edits.js';
import { CannotRedact, type Work } from '../work.js';
import type { Body, Context } from './body.js';
import { findIn } from './flat.js';
import type { Names } from './names.js';
import { forEachChunk } from './packing.js';

// An editor splits a paragraph into runs wherever the formatting or the spell check changes, and so often in the
// middle of an address. Here the runs of DOCX, XLSX, PPTX, OpenDocument and EPUB are read as the text that they show.

/** The entries that make a zip file an office file or an e-book. */
export const OFFICE_MARKER = /^(?:\[Content_Types\]\.xml|mimetype)$/;
export const TEXT_PART = /\.(?:xml|x?html?)$/i;

const TAG_AND_TEXT = /<(\/?)(?:[\w.-]+:)?([\w.-]*)[^<>]*>([^<]*)/g;
const PARAGRAPH_END = /<\/(?:\w+:)?(?:p|h\d?|si|row|li|div)>/g;
/** Office Open XML has its text in these elements alone, and much markup between them that shows nothing. */
const RUN = /^(?:t|instrText|delText)$/;
const BREAK = /^(?:p|si|is|text|rPh|br|cr|tab|fldChar)$/;
/** OpenDocument and XHTML have text anywhere, and only these elements leave it unbroken. */
const INLINE = /^(?:span|a|b|i|u|em|strong|small|code|font|wbr|bookmark.*|reference-mark.*|change.*|soft-page-break)$/;
const [SHORTEST_BATCH, LONGEST_BATCH] = [32 * 1024, 112 * 1024];

function joinRuns(markup: string, isOpenXml: boolean): JoinedText {
  const runs = new JoinedText();
  for (const { 0: all, 1: slash, 2: name = '', 3: content = '', index } of markup.matchAll(TAG_AND_TEXT)) {
    if (isOpenXml ? BREAK.test(name) : !INLINE.test(name)) runs.endLine();
    if (content !== '' && !(isOpenXml && (slash || !RUN.test(name))))
      runs.add(content, index + all.length - content.length);
  }
  return runs;
}

/** An edit may leave a space at the edge of a run, where Word and Excel drop it unless they are told otherwise. */
function withSpacesKept(markup: string, edits: readonly (Edit & { runStart: number })[]): Edit[] {
  return edits.flatMap((edit, index) => {
    const tagEnd = edit.runStart - 1;
    const isBare = markup.endsWith('<t', tagEnd) || markup.endsWith('<w:t', tagEnd);
    const isFirstInRun = edits[index - 1]?.runStart !== edit.runStart;
    return isBare && isFirstInRun ? [{ start: tagEnd, end: tagEnd, standIn: ' xml:space="preserve"' }, edit] : [edit];
  });
}

/** The length of the markup up to the end of a paragraph that is some way on. */
function lengthOfBatch(markup: string): number {
  PARAGRAPH_END.lastIndex = SHORTEST_BATCH;
  return PARAGRAPH_END.test(markup) ? PARAGRAPH_END.lastIndex : Math.max(markup.lastIndexOf('<'), SHORTEST_BATCH);
}

/** Withholds the addresses in a part's text, and passes the part on to `markup`, which finds those in its attributes. */
export class RunsBody implements Body {
  readonly keepsLength = false;
  private readonly markup: Body;
  private readonly context: Context;
  private readonly held = new ByteQueue();
  private withheldInRuns = 0;
  private isOpenXml: boolean | undefined;

  constructor(markup: Body, context: Context) {
    this.markup = markup;
    this.context = context;
  }

  get withheld(): number {
    return this.withheldInRuns + this.markup.withheld;
  }

  *push(chunk: Buffer, isLast: boolean): Work<Buffer[]> {
    this.held.add(isLast ? chunk : retained(chunk));
    if (!isLast && this.held.length < LONGEST_BATCH) return [];
    const output: Buffer[] = [];
    let rest = joined(this.held.take());
    while (rest.length >= (isLast ? 1 : LONGEST_BATCH)) {
      const start = rest.toString('latin1', 0, LONGEST_BATCH);
      const batch = rest.length < LONGEST_BATCH ? start : start.slice(0, lengthOfBatch(start));
      const redacted = yield* this.redactRuns(batch);
      const bytes = redacted === batch ? rest.subarray(0, batch.length) : Buffer.from(redacted, 'latin1');
      output.push(...(yield* this.markup.push(bytes, false)));
      rest = rest.subarray(batch.length);
      yield;
    }
    this.held.add(rest);
    return isLast ? [...output, ...(yield* this.markup.push(EMPTY, true))] : output;
  }

  private *redactRuns(markup: string): Work<string> {
    this.isOpenXml ??= /schemas\.openxmlformats\.org|purl\.oclc\.org\/ooxml/.test(markup.slice(0, 4096));
    const runs = joinRuns(markup, this.isOpenXml);
    const { edits, withheld } = yield* findIn(runs.text, this.context);
    this.withheldInRuns += withheld;
    return withheld > 0 ? applyEdits(markup, withSpacesKept(markup, runs.inSource(edits.map(inBytes)))) : markup;
  }
}

/** The parts that give the names of sheets, of a table's columns, and of a pivot table's fields and items. */
export const NAMING_PART = /^(?:xl\/(?:workbook|tables\/\w+|pivotCache\/pivotCacheDefinition\w*)|content)\.xml$/;
const NAME = /<(?:\w+:)?(sheet|table|tableColumn|cacheField|s)\s(?:[^<>]*?\s)?(?:(?:table:)?name|v)="([^"]*)"/g;
const LONGEST_SHEET_NAME = 31;

/** Formulas refer to these names, which must therefore stay distinct. */
export function* reserveNames(part: Chunks, size: number, names: Names): Work<void> {
  const found: { element: string; name: string }[] = [];
  let [openTag, left] = ['', size];
  yield* forEachChunk(part, function* (chunk) {
    const markup = openTag + chunk.toString('latin1');
    const end = markup.lastIndexOf('>') + 1;
    for (const [, element = '', name = ''] of markup.slice(0, end).matchAll(NAME)) found.push({ element, name });
    openTag = markup.slice(Math.max(end, markup.length - LONGEST_BATCH));
    left -= chunk.length;
    yield;
    // The part is refused as damaged when it is read for its text.
    return left < 0;
  });
  yield* names.reserve(found.map(({ name }) => name));
  for (const { name } of found.filter(({ element }) => element === 'sheet')) {
    const redacted = applyEdits(name, (yield* findIn(name, names.context)).edits);
    if (redacted.length > Math.max(name.length, LONGEST_SHEET_NAME)) {
      throw new CannotRedact("a sheet's name would be longer than Excel allows");
    }
  }
}
