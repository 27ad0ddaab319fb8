// Walks the marks of a text that arrives in pieces, and says what to put in the place of each address.
// find/finder.ts follows one address through the rules.

import { copyOf } from '../support/text.js';
import { type Found, isGeneric, type Span } from './find/address.js';
import { findInBinary, findWide, unmaskedEnds } from './find/binary.js';
import { followsNoise } from './find/chance.js';
import { asInUrl } from './find/decode.js';
import { Finder, RUN_UP } from './find/finder.js';
import { isInQualityScores, startsAsFastq } from './find/look-alikes.js';
import {
  findMarks,
  initialWrapping,
  Lines,
  LONGEST_MARK,
  lastSafeCut,
  startOfLastWord,
  wrappingFrom,
} from './find/marks.js';
import { keyAround, leadsToLink, mayBePersonal, Numbering } from './find/roles.js';
import type { MediaType } from './media-type.js';
import type { Issuer, StandIns } from './stand-ins.js';
import { type Edit, masking } from './text/edits.js';
import { type EncodedRun, runAt } from './text/encoded.js';
import { editEncodedWords, editSections } from './text/mail-headers.js';
import { CannotRedact, runNow, type Work } from './work.js';

/** What is `doubtful` may be prose, and is left as it is. */
export type Outcome = 'withheld' | 'doubtful';

export interface Redacted {
  /** The input itself, if nothing was withheld. */
  bytes: Buffer;
  withheld: number;
}

/** What to redact one body by. */
export interface Job {
  type: MediaType;
  standIns: StandIns;
  issued?: Issuer | undefined;
  /** Set if text must keep its length, and so gets masks too. An `inner` mask leaves the ends of an address. */
  mask?: 'inner' | 'whole' | undefined;
  /** Gives the stand-in of an address that names a file or a sheet, which what refers to those must get too. */
  named?: ((address: string, mayBeLink: boolean) => string | undefined) | undefined;
  /** Hears the line number of each address, and what became of it. */
  onLine?: ((line: number, outcome: Outcome) => void) | undefined;
  /** Redacts what the text holds in base64 or hex. */
  redactEncoded?(bytes: Buffer, contentType: string | undefined, mask: Job['mask']): Work<Redacted>;
}

/** How far the rules see on each side of a mark. Since they never see further, chunk splits cannot matter. */
const REACH = 1024;
/** A spelt-out address is known by the words after it, so a pause of the source is no reason to judge it without them. */
const SPELT_OUT_REACH = 48;
/** Even the slowest marks are judged in a few milliseconds at this rate. */
const MARKS_BETWEEN_PAUSES = 256;
/** Keeps memory flat. One is enough to show how a page spells its addresses. */
const MOST_SPACED = 1000;
const LONGEST_ENCODED = 256 * 1024 * 1024;

/** What a mark is, by how it starts. Any other is an at sign in some spelling, or tells how lines are wrapped. */
const ENCODED_MARK = /^(?:64,|[ctdb]\w+["\\]|ffd8|8950)/i;
const DOCUMENT_MARK = /^(?:%PDF|PK)/;

/** The stretches of an address that are not markup. */
function piecesOf({ start, end, markup = [] }: Found): Span[] {
  const kept = markup.filter((span) => span.start >= start);
  return [start, ...kept.map((span) => span.end)].map((from, index) => ({
    start: from,
    end: kept[index]?.start ?? end,
  }));
}

export class Scanner {
  /** No later edit starts before this offset. */
  settled = 0;
  withheld = 0;
  /** The offset from which the text is binary data, in which addresses are masked. */
  binaryFrom = Infinity;
  /** The offset of the first thing that starts like a PDF or a zip file. */
  documentFrom = Infinity;
  /** Whether binary data is searched for strings of UTF-16 and UTF-32. */
  readsWideStrings = true;
  private readonly job: Job;
  private readonly spaced = new Set<string>();
  private readonly skipped: Span[] = [];
  private isFastq = false;
  private numbering: Numbering | undefined;
  private finder: Finder;
  /** The encoded file that is being read, and the line on which it starts. */
  private encoded: { run: EncodedRun; line: number } | null = null;
  /** The text from the offset `base` on. The other private offsets count from there. */
  private text = '';
  private base = 0;
  private edits: Edit[] = [];
  private searchFrom = 0;
  private lastEditEnd = 0;
  private lastIdentifierEnd = -Infinity;
  private line = 1;
  private linesCountedTo = 0;

  constructor(job: Job) {
    this.job = job;
    this.finder = new Finder('', initialWrapping(job.type));
  }

  /** Takes the next piece, and returns the edits that are now certain. Their offsets count from the text's start. */
  *push(piece: string, isLast: boolean): Work<Edit[]> {
    this.forget(this.searchFrom - REACH - RUN_UP);
    // Unlike `+`, a join gives a flat string, which V8 searches more quickly.
    this.text = this.text ? [this.text, piece].join('') : piece;
    this.finder = new Finder(this.text, this.finder.wrapping, this.spaced);
    if (this.base === 0) this.isFastq = startsAsFastq(this.text);
    const { length } = this.text;
    const undecided = yield* this.visitMarks(isLast, isLast ? length : 0);
    if (isLast) this.settled = this.base + length;
    else if (this.encoded) this.settled = Math.max(this.settled, this.encoded.run.start);
    else this.holdBack(undecided ?? length, Math.min(undecided ?? length, length - LONGEST_MARK));
    return this.takeEdits();
  }

  /** Settles all but the last word, and so judges the marks before that word by what has come so far. */
  *flush(): Work<Edit[]> {
    const { text, finder } = this;
    const undecided = yield* this.visitMarks(false, startOfLastWord(text, finder.wrapping));
    const end = startOfLastWord(undecided === null ? text : text.slice(0, undecided + 'at '.length), finder.wrapping);
    const cut = this.encoded?.run.start ?? this.base + Math.max(Math.min(end, undecided ?? end), this.lastEditEnd);
    this.settled = Math.max(this.settled, cut);
    return this.takeEdits();
  }

  /** Has the marks in a stretch of the text that is still to come passed over. */
  skip(span: Span): void {
    this.skipped.push(span);
  }

  private takeEdits(): Edit[] {
    const { edits, base } = this;
    this.edits = [];
    for (const edit of edits) {
      edit.start += base;
      edit.end += base;
    }
    return edits;
  }

  /** Judges every mark before `dueBefore`, and later ones until one needs more text. Returns the offset of that one. */
  private *visitMarks(isLast: boolean, dueBefore: number): Work<number | null> {
    if (this.encoded && !(yield* this.readEncoded(isLast))) return null;
    const { text } = this;
    const { type } = this.job;
    const lines = new Lines(text, type.syntax);
    let count = 0;
    for (const mark of findMarks(text, this.searchFrom)) {
      if (mark < this.searchFrom || (this.skipped.length > 0 && this.isSkipped(this.base + mark))) continue;
      if (++count % MARKS_BETWEEN_PAUSES === 0) yield;
      const isSign = text[mark] === '@';
      const opening = isSign ? '' : text.slice(mark, mark + 'content"'.length);
      if (!isSign && DOCUMENT_MARK.test(opening)) {
        this.documentFrom = Math.min(this.documentFrom, this.base + mark);
      } else if (!isSign && ENCODED_MARK.test(opening)) {
        this.encoded = { run: runAt(text, this.base, mark), line: this.job.onLine ? this.lineAt(mark) : 0 };
        if (!(yield* this.readEncoded(isLast))) return null;
      } else if (!this.visit(mark, lines, mark < dueBefore - (isSign || isLast ? 0 : SPELT_OUT_REACH))) {
        return mark;
      }
    }
    return null;
  }

  private isSkipped(offset: number): boolean {
    const { skipped } = this;
    while (skipped[0] && skipped[0].end <= offset) skipped.shift();
    return skipped[0] !== undefined && skipped[0].start <= offset;
  }

  /** Returns false if the mark cannot be judged until more text has come. */
  private visit(mark: number, lines: Lines, isDue: boolean): boolean {
    const { text } = this;
    const { wrapping } = this.finder;
    const [least, most] = [Math.max(0, mark - REACH), Math.min(text.length, mark + REACH)];
    const lineEnd = lines.endAfter(mark, most, wrapping);
    const isNearEnd = !isDue && mark + REACH + RUN_UP > text.length;
    const isBinary = this.base + (lineEnd ?? most) >= this.binaryFrom;
    if (isNearEnd && (lineEnd === null || (isBinary && followsNoise(text, mark)))) return false;
    const sign = text[mark];
    // Only a spelt-out address is judged by earlier lines: a link's tag, or a folded header.
    const inSight = { start: sign === '@' ? lines.startBefore(mark, least, wrapping) : least, end: lineEnd ?? most };
    this.searchFrom = mark + 1;
    const nextWrapping =
      sign !== '@' && wrappingFrom(text.slice(0, inSight.end), mark, wrapping, initialWrapping(this.job.type));
    if (nextWrapping) this.finder = new Finder(text, nextWrapping, this.spaced);
    else if (sign === '?' || sign === '*') this.editHeader(mark, inSight, isBinary);
    else this.judge(mark, inSight, isBinary);
    return true;
  }

  /** Returns false if the encoded file goes on past the text at hand. */
  private *readEncoded(isLast: boolean): Work<boolean> {
    const { job, base } = this;
    const { run, line } = this.encoded as NonNullable<typeof this.encoded>;
    const hasEnded = run.read(this.text, base, isLast);
    if (run.end - run.start > LONGEST_ENCODED) throw new CannotRedact('it holds more than 256 MiB of base64 or hex');
    this.searchFrom = run.end - base;
    if (!hasEnded) return false;
    this.encoded = null;
    if (!run.isDeclared || !job.redactEncoded) return true;
    const keepsLength = job.mask !== undefined || run.start >= this.binaryFrom;
    // A mask leaves all the other digits of a URL or a picture as they were.
    const masks = keepsLength || run.contentType !== undefined;
    const { bytes, withheld } = yield* job.redactEncoded(run.decode(), run.contentType, masks ? 'whole' : undefined);
    if (withheld === 0) return true;
    const standIn = run.encode(bytes);
    if (keepsLength && standIn.length !== run.end - run.start) {
      throw new CannotRedact('it holds an address in an encoded file whose length must not change');
    }
    this.edits.push({ start: run.start - base, end: run.end - base, standIn });
    this.lastEditEnd = run.end - base;
    this.withheld += withheld;
    for (let count = 0; count < withheld; count++) job.onLine?.(line, 'withheld');
    return true;
  }

  private editHeader(mark: number, inSight: Span, isBinary: boolean): void {
    const { text } = this;
    const { onLine, mask } = this.job;
    const isWord = text[mark] === '?';
    const start = isWord ? text.lastIndexOf('=?', mark) : mark;
    if (start < Math.max(this.lastEditEnd, this.settled - this.base)) return;
    const line = onLine ? this.lineAt(mark) : 0;
    const inner = new Scanner({ ...this.job, onLine: onLine && ((_, outcome) => onLine(line, outcome)) });
    const scan = (decoded: string): Edit[] => runNow(inner.push(decoded, true));
    const { edits, length } = (isWord ? editEncodedWords : editSections)(text.slice(start, inSight.end), scan);
    this.searchFrom = Math.max(this.searchFrom, start + length);
    this.withheld += inner.withheld;
    for (const edit of edits) {
      const placed = { start: start + edit.start, end: start + edit.end, standIn: edit.standIn };
      this.edits.push(isBinary || mask ? masking(placed) : placed);
      this.lastEditEnd = placed.end;
    }
  }

  private find(mark: number, inSight: Span, isBinary: boolean): Found | null {
    const { text, finder, lastEditEnd } = this;
    if (!isBinary) return finder.addressAt(mark, inSight, lastEditEnd);
    if (text[mark + 1] !== '\0') return findInBinary(finder, mark, inSight, lastEditEnd);
    return this.readsWideStrings ? findWide(text, mark) : null;
  }

  private judge(mark: number, inSight: Span, isBinary: boolean): void {
    const { job } = this;
    const found = this.find(mark, inSight, isBinary);
    if (!found || (!isGeneric(found.address) && isInQualityScores(this.text, mark, this.isFastq))) return;
    if (!found.isDoubtful) this.pass(found);
    const { address } = found;
    const identifier = this.finder.identifierAt(found.start, inSight, this.lastIdentifierEnd);
    if (identifier === 'mail') this.lastIdentifierEnd = found.end;
    const standIn = job.standIns.for(
      address,
      identifier === 'mail' || (identifier === 'feed' && !mayBePersonal(address)),
    );
    if (standIn === null) return;
    job.onLine?.(this.lineAt(mark), found.isDoubtful ? 'doubtful' : 'withheld');
    // In "a@example.com@example.org", the second address starts inside the first.
    found.start = Math.max(found.start, this.lastEditEnd, this.settled - this.base);
    if (found.isDoubtful || found.start >= found.end) return;
    this.lastEditEnd = found.end;
    this.withheld++;
    if (isBinary || job.mask) this.mask(found, isBinary || job.mask === 'inner');
    else {
      const named = job.named?.(address, this.mayBeLink(found));
      this.replace(found, named ?? this.distinct(found, standIn, identifier !== null, inSight));
    }
  }

  private mayBeLink({ start, end }: Found): boolean {
    return /[/\\"'(=]/.test(this.text.charAt(start - 1)) || /^(?:[/\\]|\.\w)/.test(this.text.slice(end, end + 2));
  }

  private pass({ address, end, isSpaced }: Found): void {
    this.searchFrom = Math.max(this.searchFrom, end);
    if (isSpaced && this.spaced.size < MOST_SPACED) this.spaced.add(copyOf(address.toLowerCase()));
  }

  private mask(found: Found, leavesEnds: boolean): void {
    const [head, tail] = leavesEnds ? unmaskedEnds(this.text.slice(found.start, found.end)) : [0, 0];
    // In a table of strings, the last label can run into the local part of the next address.
    const end = this.text[found.end] === '@' ? found.end : found.end - tail;
    for (const piece of piecesOf(found)) {
      const edit = masking({ start: Math.max(piece.start, found.start + head), end: Math.min(piece.end, end) });
      if (edit.standIn) this.edits.push(edit);
    }
  }

  private replace(found: Found, standIn: string): void {
    const { start, end, address, markup } = found;
    const edit = { start, end, standIn: this.forEachCell(found, standIn), address };
    if (!markup) return void this.edits.push(edit);
    // The stand-in takes the place of the first piece, and the markup stays, so that it is still balanced.
    const [first, ...others] = piecesOf(found);
    this.edits.push({ ...edit, ...first }, ...others.map((piece) => ({ ...piece, standIn: '' })));
  }

  /** In a row of CSV, `{ann,bo}@example.edu` is two cells, and must stay two. */
  private forEachCell({ start, end, address }: Found, standIn: string): string {
    if (!'{[('.includes(address.charAt(0))) return standIn;
    const isInRow = this.text[start - 1] === ',' || /^,[^ ]/.test(this.text.slice(end, end + 2));
    if (this.job.type.syntax !== 'csv' && !isInRow) return standIn;
    return standIn + (address.match(/[,;|]/g) ?? []).map((separator) => separator + standIn).join('');
  }

  /** Makes a stand-in distinct where one placeholder would merge identifiers, keys or links. */
  private distinct(found: Found, standIn: string, isIdentifier: boolean, inSight: Span): string {
    const { text } = this;
    const { start, end, address } = found;
    const { standIns, type } = this.job;
    this.numbering ??= new Numbering();
    const suffix = standIns.arePseudonyms ? '' : this.numbering.forAddress(address, isIdentifier);
    const key = keyAround(text.slice(Math.max(0, start - 40), start), text.slice(end, inSight.end), type.syntax);
    const number = !key || standIns.isDistinct(text.slice(start, end), address) ? '' : this.numbering.forKey(key);
    const isStable = standIns.arePseudonyms || Numbering.isStable(suffix);
    return this.issue(found, standIn + suffix + number, isStable, inSight);
  }

  /** A gate gives the address in a link a pseudonym, and remembers it, so that the link can still be followed. */
  private issue({ start, end, address }: Found, standIn: string, isStable: boolean, inSight: Span): string {
    const { issued, standIns } = this.job;
    if (!issued) return standIn;
    const { text } = this;
    const { wrapping } = this.finder;
    const before = /[\s<>]/.test(text.charAt(start - 1)) ? '' : asInUrl(text.slice(inSight.start, start), wrapping);
    if (!leadsToLink(before)) {
      if (standIns.arePseudonyms) issued.remember(standIn, address, null);
      return standIn;
    }
    const spelling = asInUrl(text.slice(start, end), wrapping);
    const pseudonym = isStable ? standIn : issued.pseudonymFor(spelling);
    issued.remember(pseudonym, spelling, before);
    return pseudonym;
  }

  private lineAt(offset: number): number {
    const { text } = this;
    while (this.linesCountedTo < offset) {
      const character = text[this.linesCountedTo++];
      if (character === '\n' || (character === '\r' && text[this.linesCountedTo] !== '\n')) this.line++;
    }
    return this.line;
  }

  /** `nextMark` is the least offset at which a mark may yet turn up. */
  private holdBack(end: number, nextMark: number): void {
    const least = Math.max(nextMark - REACH - RUN_UP, this.settled - this.base, this.lastEditEnd);
    const cut = lastSafeCut(this.text, least, end, this.finder.wrapping);
    this.settled = Math.max(this.settled, this.base + cut, this.base + this.lastEditEnd);
    this.searchFrom = Math.max(this.searchFrom, nextMark, cut > least ? cut : 0);
  }

  private forget(length: number): void {
    if (length <= 0) return;
    if (this.job.onLine) this.lineAt(length);
    this.linesCountedTo -= length;
    this.text = this.text.slice(length);
    this.base += length;
    this.searchFrom -= length;
    this.lastEditEnd -= length;
    this.lastIdentifierEnd -= length;
  }
}
