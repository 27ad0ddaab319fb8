import { BINARY_REACH, hasControls, isAmidBinary } from './binary.js';
import type { Span } from './candidate.js';
import { Payloads } from './payloads.js';
import { isInQualityScores, startsAsFastq } from './sequences.js';

/** Tells the parts of one body that are not writing. What looks like an address there is one by chance, or must stay. */
export class DataWatch {
  private readonly payloads = new Payloads();
  private isFastq = false;
  private text = '';
  private base = 0;

  /** Takes the part of the body from the offset `base` on. The other methods' offsets count from there. */
  see(text: string, base: number): void {
    this.text = text;
    this.base = base;
    if (base === 0) this.isFastq = startsAsFastq(text);
    this.payloads.see(text, base);
  }

  /** Only a line with a control byte is judged by what follows it, so that lines of text need not wait. */
  looksAhead(mark: number, lineEnd: number): boolean {
    const before = this.text.slice(Math.max(0, mark - BINARY_REACH), mark);
    return hasControls(before.slice(before.lastIndexOf('\n') + 1)) || hasControls(this.text.slice(mark, lineEnd));
  }

  isBinary(mark: number, { start, end }: Span, lineEnd: number): boolean {
    if (this.payloads.has(this.base + mark)) return true;
    const { text } = this;
    const after = text.slice(end, this.looksAhead(mark, lineEnd) ? mark + BINARY_REACH : end);
    return isAmidBinary(text.slice(Math.max(0, mark - BINARY_REACH), start), after);
  }

  isQualityScore(mark: number): boolean {
    return isInQualityScores(this.text, mark, this.isFastq);
  }
}
