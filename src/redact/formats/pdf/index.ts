import { unlessAborted } from '../../../support/async.js';
import { asBuffer } from '../../../support/bytes.js';
import { hasKnownEnding } from '../../find/address.js';
import type { Redacted } from '../../scanner.js';
import { CannotRedact, type Work, waitFor } from '../../work.js';
import { Allowance, type Body, type Context, HeldBody, type HeldContext, reading } from '../body.js';
import { findIn } from '../flat.js';
import { PageContents } from './content.js';
import { PdfDocument, partsOf } from './objects.js';
import { pdfiumFor, sendable } from './pdfium.js';
import { PdfStrings } from './strings.js';
import type { Calls, Erased, PageText, Removal } from './worker.js';

// Redacts a PDF in four steps. It is searched: PDFium reads its pages, and strings.ts all else. The addresses' glyphs
// are taken out of the pages, by content.ts. Its other strings and streams are redacted. And the result is compared
// with the original: apart from the addresses, it must have the same text, and the edited pages must look the same.

/** A PDF's text, with a blank line between pages. */
export async function pdfText(bytes: Uint8Array, signal?: AbortSignal): Promise<string> {
  const { pages } = await unlessAborted(pdfiumFor()('read', { file: sendable(bytes) }, signal), signal);
  return pages
    .map(({ told }) => told)
    .join('\n\n')
    .replaceAll('\r\n', '\n');
}

const LINE_BREAK = / ?\r\n ?/g;
/** How far to each side of a line break an address is looked for. */
const REACH = 256;

const endsAsDomain = (word: string): boolean => word.includes('.') && hasKnownEnding(word.replace(/\W+$/, ''));

/** Whether an address runs over the line break between these two texts. */
function isWrapped(before: string, after: string): boolean {
  // A paper's authors share a domain: `{ann, bo}@example.edu`.
  if (/\{[\w.,;| -]*$/.test(before) && /^[\w.,;| -]*\}@/.test(after)) return true;
  const [last = '', first = ''] = [before.split(/\s/).at(-1), after.split(/\s/)[0]];
  if (first.startsWith('@')) return endsAsDomain(first) && !last.includes('@');
  // A full stop also ends a sentence, but that seldom ends in a short word with a domain on the next line.
  if (first.includes('@')) return /^[^@]+[-_+]$|^[a-z]{1,6}\.$/.test(last);
  if (!last.includes('@') || !endsAsDomain(last + first)) return false;
  // What is an address already goes on only after a dot or a hyphen, and not into a new sentence.
  return !endsAsDomain(last) || ((/[.-]$/.test(last) || first.startsWith('.')) && !/^[A-Z]/.test(first));
}

/** A page's text without the line breaks inside addresses, and each character's offset in the original. */
function unwrapped(page: string): { text: string; offsets: number[] } {
  const offsets: number[] = [];
  let [text, copied] = ['', 0];
  const copyTo = (end: number): void => {
    text += page.slice(copied, end);
    for (; copied < end; copied++) offsets.push(copied);
  };
  for (const { 0: gap, index } of page.matchAll(LINE_BREAK)) {
    const next = index + gap.length;
    if (!isWrapped(page.slice(Math.max(0, index - REACH), index), page.slice(next, next + REACH))) continue;
    copyTo(index);
    copied += gap.length;
  }
  copyTo(page.length);
  return { text, offsets };
}

function* findOnPage(original: string, page: number, context: Context): Work<Removal[]> {
  const { text, offsets } = unwrapped(original);
  const { edits } = yield* findIn(text, context);
  return edits.map(({ start, end, standIn }) => ({
    page,
    start: offsets[start] as number,
    end: (offsets[end - 1] as number) + 1,
    standIn,
  }));
}

function* findOnPages(pages: readonly PageText[], view: keyof PageText, context: Context): Work<Removal[]> {
  const removals: Removal[][] = [];
  for (const [index, page] of pages.entries()) {
    removals.push(yield* findOnPage(page[view], index, context));
    yield;
  }
  return removals.flat();
}

/** Text that is drawn twice, as for a shadow, is read once. The second copy shows when the first has gone. */
const MOST_ROUNDS = 4;
const IS_ENCRYPTED = /\/Encrypt\s*(?:\d+\s+\d+\s+R|<<)/;

class PdfRedaction {
  private readonly pdfium = pdfiumFor();
  private readonly file: Buffer;
  private readonly context: HeldContext;

  constructor(file: Buffer, context: HeldContext) {
    this.file = asBuffer(sendable(file));
    this.context = context;
  }

  /** Null if the file holds no address. */
  *run(): Work<Redacted | null> {
    const { file, context } = this;
    // This comes first, since it refuses a stream that is too large before PDFium unpacks it.
    const { hasAddress, inContent } = yield* this.searchStrings();
    const original = yield* this.call('read', { file });
    const removals = yield* findOnPages(original.pages, 'drawn', context);
    const isHidden = hiddenFrom(original.pages);
    const isTold = (yield* findOnPages(original.pages, 'told', context)).length > 0;
    if (removals.length === 0 && !isTold && !hasAddress && !inContent.some(isHidden)) return null;
    // It opens without a password, but to write it anew would take off its owner's restrictions.
    if (original.isRestricted) throw new CannotRedact('the PDF holds an address, and is encrypted to restrict its use');

    const document = yield* PdfDocument.read(asBuffer(yield* this.call('copy', { file })));
    const { pages, erased } = yield* this.erase(document, original.pages, removals);
    const strings = new PdfStrings({ ...context, allowance: new Allowance() }, hiddenFrom(pages));
    const objects = [...(yield* document.reachable()).values()];
    yield* strings.reserveNames(objects);
    for (const object of objects) {
      yield* strings.redactObject(object);
      yield;
    }
    const bytes = yield* document.write();
    yield* this.check(bytes, original.pages, erased);
    return { bytes, withheld: Math.max(1, removals.length + strings.withheld) };
  }

  private call<Name extends keyof Calls>(
    name: Name,
    request: Parameters<Calls[Name]>[0],
  ): Work<ReturnType<Calls[Name]>> {
    return waitFor((signal) => this.pdfium(name, request, signal));
  }

  /** The file itself is searched where it can be, since it may hold earlier revisions that a copy would lack. */
  private *searchStrings(): Work<{ hasAddress: boolean; inContent: string[] }> {
    const { file } = this;
    const mayBeEncrypted = file.includes('/Encrypt') && IS_ENCRYPTED.test(file.toString('latin1'));
    const readable = mayBeEncrypted ? asBuffer(yield* this.call('copy', { file })) : file;
    const inContent: string[] = [];
    const strings = new PdfStrings(this.context, (address) => {
      inContent.push(address);
      return false;
    });
    for (const part of partsOf(readable)) {
      yield* typeof part === 'string' ? strings.redactText(part) : strings.redactObject(part.object);
      yield;
    }
    return { hasAddress: strings.withheld > 0, inContent };
  }

  /** Takes the addresses off the pages. Returns the pages' text after that, and the places of what has gone. */
  private *erase(
    document: PdfDocument,
    original: PageText[],
    found: Removal[],
  ): Work<{ pages: PageText[]; erased: Erased[] }> {
    const indexes = new Set(found.map(({ page }) => page));
    const contents = yield* PageContents.read(document, indexes, new Allowance());
    let [file, pages, removals, erased] = [this.file as Uint8Array, original, found, [] as Erased[]];
    for (let round = 0; round < MOST_ROUNDS && removals.length > 0; round++) {
      const located = yield* this.call('locate', { file, probe: sendable(yield* contents.writeProbe()), removals });
      yield* contents.erase(located.erasures);
      erased = erased.concat(located.erased);
      file = sendable(yield* document.write());
      const edited = (yield* this.call('read', { file, only: indexes })).pages;
      pages = pages.map((page, index) => (indexes.has(index) && edited[index]) || page);
      removals = yield* findOnPages(edited, 'drawn', this.context);
    }
    return { pages, erased };
  }

  private *check(bytes: Buffer, original: readonly PageText[], erased: Erased[]): Work<void> {
    const result = sendable(bytes);
    const { pages } = yield* this.call('read', { file: result });
    for (const view of ['drawn', 'told'] as const) {
      const [left] = yield* findOnPages(pages, view, this.context);
      if (left) throw new CannotRedact(`an address could not be taken off page ${left.page + 1} of the PDF`);
    }
    const edited = new Set(erased.map(({ page }) => page));
    const changed = original.findIndex(({ drawn }, index) => !edited.has(index) && drawn !== pages[index]?.drawn);
    const page = changed >= 0 ? changed : yield* this.call('compare', { original: this.file, result, erased });
    if (page !== null || pages.length !== original.length) {
      throw new CannotRedact(`more than an address would have changed on page ${(page ?? 0) + 1} of the PDF`);
    }
  }
}

/** Tells whether an address is on none of these pages. One that is there has been judged with the words around it. */
function hiddenFrom(pages: readonly PageText[]): (address: string) => boolean {
  const text = pages.map(({ drawn }) => drawn.replace(/[\s\u200b]+/g, '')).join('\n');
  return (address) => !text.includes(address);
}

function* redactPdf(file: Buffer, context: HeldContext): Work<Redacted> {
  return (yield* reading('PDF', new PdfRedaction(file, context).run())) ?? { bytes: file, withheld: 0 };
}

export function openPdf(context: Context): Body {
  return new HeldBody('a PDF', redactPdf, context);
}
