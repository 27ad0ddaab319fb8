// Walks the marks of a text that arrives in pieces, and says what to put in the place of each address.
// find/finder.ts follows one address through the rules.

import { type Found, isGeneric, type Span } from './find/address.js';
import { asInUrl } from './find/decode.js';
import { Finder, keyAround, leadsToLink, Numbering, RUN_UP } from './find/finder.js';
import { isInQualityScores, startsAsFastq } from './find/look-alikes.js';
import { findMarks, initialWrapping, Lines, LONGEST_MARK, lastSafeCut, wrappingFrom } from './find/marks.js';
import { findInBinary, findWide, followsNoise, unmaskedEnds } from './formats/binary.js';
import { DataUrl, type Edit, editEncodedWords } from './formats/encoded.js';
import type { MediaType } from './media-type.js';
import type { Issuer, StandIns } from './stand-ins.js';

/** What is `doubtful` may be prose, and is left as it is. */
export type Outcome = 'withheld' | 'doubtful';

/** What to redact one body by. */
export interface Job {
  type: MediaType;
  standIns: StandIns;
  issued?: Issuer | undefined;
  /** Hears the line number of each address, and what became of it. */
  onLine?: ((line: number, outcome: Outcome) => void) | undefined;
}

/** How far the rules see on each side of a mark. Since they never see further, chunk splits cannot matter. */
const REACH = 1024;

/** Keeps memory flat. One is enough to show how a page spells its addresses. */
const MOST_SPACED = 1000;

/** The stretches of an address that are not markup. */
function piecesOf({ start, end, markup = [] }: Found): Span[] {
  const kept = markup.filter((span) => span.start >= start);
  return [start, ...kept.map((span) => span.end)].map((from, index) => ({
    start: from,
    end: kept[index]?.start ?? end,
  }));
}

const masking = ({ start, end }: Span): Edit => ({ start, end, standIn: '*'.repeat(Math.max(0, end - start)) });

export class Scanner {
  /** No later edit starts before this offset. */
  settled = 0;
  withheld = 0;
  /** How many marks have been judged, which is a measure of the work done. */
  marks = 0;
  /** The offset from which the text is binary data, in which addresses are masked. */
  binaryFrom = Infinity;
  /** Whether binary data is searched for strings of UTF-16 and UTF-32. */
  readsWideStrings = true;
  private readonly job: Job;
  private readonly spaced = new Set<string>();
  private isFastq = false;
  private numbering: Numbering | undefined;
  private finder: Finder;
  /** The URL whose base64 is being read, and the scanner of its text. */
  private dataUrl: { url: DataUrl; inner: Scanner } | null = null;
  /** The text from the offset `base` on. The other private offsets count from there. */
  private text = '';
  private base = 0;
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
  push(piece: string, isLast: boolean): Edit[] {
    this.forget(this.searchFrom - REACH - RUN_UP);
    this.text += piece;
    this.finder = new Finder(this.text, this.finder.wrapping, this.spaced);
    if (this.base === 0) this.isFastq = startsAsFastq(this.text);
    const edits: Edit[] = [];
    const undecided = this.visitMarks(edits, isLast);
    for (const edit of edits) {
      edit.start += this.base;
      edit.end += this.base;
    }
    const { length } = this.text;
    if (isLast) this.settled = this.base + length;
    else this.holdBack(undecided ?? length, undecided ?? length - LONGEST_MARK);
    return edits;
  }

  /** Returns the offset of the first mark that cannot be judged until more text has come. */
  private visitMarks(edits: Edit[], isLast: boolean): number | null {
    const { text } = this;
    const { type } = this.job;
    const lines = new Lines(text, type.syntax);
    if (!this.readDataUrl(edits, isLast)) return this.searchFrom;
    for (const mark of findMarks(text, this.searchFrom)) {
      if (mark < this.searchFrom) continue;
      const { wrapping } = this.finder;
      const [least, most] = [Math.max(0, mark - REACH), Math.min(text.length, mark + REACH)];
      const lineEnd = lines.endAfter(mark, most, wrapping);
      const isNearEnd = !isLast && mark + REACH + RUN_UP > text.length;
      const isBinary = this.base + (lineEnd ?? most) >= this.binaryFrom;
      if (isNearEnd && (lineEnd === null || (isBinary && followsNoise(text, mark)))) return mark;
      // Only a spelt-out address is judged by earlier lines: a link's tag, or a folded header.
      const start = text[mark] === '@' ? lines.startBefore(mark, least, wrapping) : least;
      const inSight = { start, end: lineEnd ?? most };
      this.searchFrom = mark + 1;
      this.marks++;
      const nextWrapping =
        text[mark] !== '@' && wrappingFrom(text.slice(0, inSight.end), mark, wrapping, initialWrapping(type));
      if (nextWrapping) this.finder = new Finder(text, nextWrapping, this.spaced);
      else if (text[mark] === '?') edits.push(...this.inEncodedWords(mark, inSight, isBinary));
      else if (text.startsWith('64,', mark)) this.openDataUrl(mark);
      else edits.push(...this.judge(mark, inSight, isBinary));
      if (!this.readDataUrl(edits, isLast)) return this.searchFrom;
    }
    return null;
  }

  /** A scanner for text that is encoded at this mark. Its addresses are reported on the mark's line. */
  private innerScanner(mark: number): Scanner {
    const { onLine } = this.job;
    const line = onLine ? this.lineAt(mark) : 0;
    return new Scanner({ ...this.job, onLine: onLine && ((_, outcome) => onLine(line, outcome)) });
  }

  private openDataUrl(mark: number): void {
    const inner = this.innerScanner(mark);
    this.dataUrl = { url: new DataUrl(this.base + mark + '64,'.length, inner), inner };
  }

  /** Returns false if a URL's base64 goes on past the text at hand. */
  private readDataUrl(edits: Edit[], isLast: boolean): boolean {
    if (!this.dataUrl) return true;
    const { url, inner } = this.dataUrl;
    const before = inner.withheld;
    const edit = url.read(this.text, this.base, isLast);
    if (edit) edits.push({ ...edit, start: edit.start - this.base, end: edit.end - this.base });
    this.withheld += inner.withheld - before;
    this.searchFrom = url.settled - this.base;
    if (inner.withheld > 0) this.lastEditEnd = this.searchFrom;
    if (url.hasEnded) this.dataUrl = null;
    return url.hasEnded;
  }

  private find(mark: number, inSight: Span, isBinary: boolean): Found | null {
    const { text, finder, lastEditEnd } = this;
    if (!isBinary) return finder.addressAt(mark, inSight, lastEditEnd);
    if (text[mark + 1] !== '\0') return findInBinary(finder, mark, inSight, lastEditEnd);
    return this.readsWideStrings ? findWide(text, mark) : null;
  }

  private judge(mark: number, inSight: Span, isBinary: boolean): Edit[] {
    const found = this.find(mark, inSight, isBinary);
    if (!found || (!isGeneric(found.address) && isInQualityScores(this.text, mark, this.isFastq))) return [];
    if (!found.isDoubtful) this.pass(found);
    const isIdentifier = this.finder.isIdentifier(found.start, inSight, this.lastIdentifierEnd);
    if (isIdentifier) this.lastIdentifierEnd = found.end;
    const standIn = this.job.standIns.for(found.address, isIdentifier);
    if (standIn === null) return [];
    this.job.onLine?.(this.lineAt(mark), found.isDoubtful ? 'doubtful' : 'withheld');
    if (found.isDoubtful) return [];
    // In "a@example.com@example.org", the second address starts inside the first.
    found.start = Math.max(found.start, this.lastEditEnd, this.settled - this.base);
    this.lastEditEnd = found.end;
    this.withheld++;
    if (isBinary) return this.mask(found);
    const distinct = this.issue(found, standIn + this.suffixFor(found, isIdentifier, inSight.end), inSight);
    const edit = { start: found.start, end: found.end, standIn: this.forEachCell(found, distinct) };
    if (!found.markup) return [edit];
    // The stand-in takes the place of the first piece, and the markup stays, so that it is still balanced.
    return piecesOf(found).map((piece, index) => ({ ...piece, standIn: index === 0 ? edit.standIn : '' }));
  }

  private pass({ address, end, isSpaced }: Found): void {
    this.searchFrom = Math.max(this.searchFrom, end);
    // A copy, since a slice would keep all of its text in memory.
    if (isSpaced && this.spaced.size < MOST_SPACED) this.spaced.add(Buffer.from(address.toLowerCase()).toString());
  }

  private mask(found: Found): Edit[] {
    const [head, tail] = unmaskedEnds(this.text.slice(found.start, found.end));
    // In a database's row, the last label can run into the local part of the next address.
    const end = this.text[found.end] === '@' ? found.end : found.end - tail;
    return piecesOf(found)
      .map((piece) => masking({ start: Math.max(piece.start, found.start + head), end: Math.min(piece.end, end) }))
      .filter(({ standIn }) => standIn !== '');
  }

  private inEncodedWords(mark: number, inSight: Span, isBinary: boolean): Edit[] {
    const start = this.text.lastIndexOf('=?', mark);
    if (start < Math.max(this.lastEditEnd, this.settled - this.base)) return [];
    const inner = this.innerScanner(mark);
    const { edits, length } = editEncodedWords(this.text.slice(start, inSight.end), (text) => inner.push(text, true));
    this.searchFrom = Math.max(this.searchFrom, start + length);
    this.withheld += inner.withheld;
    const placed = edits.map((edit) => ({ ...edit, start: start + edit.start, end: start + edit.end }));
    this.lastEditEnd = placed.at(-1)?.end ?? this.lastEditEnd;
    return isBinary ? placed.map(masking) : placed;
  }

  /** A gate makes the stand-in in a link distinct, and remembers it, so that the link can still be followed. */
  private issue({ start, end, address }: Found, standIn: string, inSight: Span): string {
    const { issued } = this.job;
    const { arePseudonyms } = this.job.standIns;
    if (!issued) return standIn;
    const { text } = this;
    const { wrapping } = this.finder;
    const before = /[\s<>]/.test(text.charAt(start - 1)) ? '' : asInUrl(text.slice(inSight.start, start), wrapping);
    if (!leadsToLink(before)) {
      if (arePseudonyms) issued.remember(standIn, address, null);
      return standIn;
    }
    const spelling = asInUrl(text.slice(start, end), wrapping);
    const distinct = arePseudonyms ? standIn : issued.pseudonymFor(spelling);
    issued.remember(distinct, spelling, before);
    return distinct;
  }

  /** In a row of CSV, `{ann,bo}@example.edu` is two cells, and must stay two. */
  private forEachCell({ start, end, address }: Found, standIn: string): string {
    if (address[0] !== '{') return standIn;
    const isInRow = this.text[start - 1] === ',' || /^,[^ ]/.test(this.text.slice(end, end + 2));
    if (this.job.type.syntax !== 'csv' && !isInRow) return standIn;
    return standIn + (address.match(/[,;|]/g) ?? []).map((separator) => separator + standIn).join('');
  }

  private suffixFor({ start, end, address }: Found, isIdentifier: boolean, lineEnd: number): string {
    const { text } = this;
    const { standIns, type } = this.job;
    this.numbering ??= new Numbering();
    const suffix = standIns.arePseudonyms ? '' : this.numbering.forAddress(address, isIdentifier);
    const key = keyAround(text.slice(Math.max(0, start - 40), start), text.slice(end, lineEnd), type.syntax);
    return !key || standIns.isDistinct(text.slice(start, end), address) ? suffix : suffix + this.numbering.forKey(key);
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
    this.settled = this.base + cut;
    this.searchFrom = Math.max(this.searchFrom, nextMark, cut);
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
