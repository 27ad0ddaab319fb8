import { EMPTY } from '../../support/bytes.js';
import { CannotRedact, type Work } from '../work.js';
import type { Body, Context } from './body.js';
import { findIn } from './flat.js';
import { openBody, openFragment } from './table.js';

// A part of a file, as a 206 response has it. It must still fit the other parts, so its addresses are masked. An edge
// may cut an address in two. The piece with the at sign is then masked, so that the parts do not join up to it again.

/** Whether the file goes on before the part, and after it. */
export interface ByteRange {
  cutsStart: boolean;
  cutsEnd: boolean;
}

/** The longest address that mail can carry (RFC 5321, section 4.5.3.1). */
const EDGE_BYTES = 320;
const SPELLINGS = ['%40', '&#64;', '&#x40;', '\\u0040', '[at]', '(at)'];
// biome-ignore lint/suspicious/noControlCharactersInRegex: noise has too many at signs for its edges to be judged
const NOT_TEXT = /[\0-\x08\x0e-\x1a]/;
/** The parts of an image, a sound or a video survive a mask, but for those whose checksums are out of sight. */
const SURVIVES_MASK = /^(?:image|audio|video)\/(?!.*(?:png|ogg|opus|icon))/;

/** The ways to cut an at sign's spelling in two. */
const HALVES = SPELLINGS.flatMap((spelling) =>
  Array.from({ length: spelling.length - 1 }, (_, index) => [spelling.slice(0, index + 1), spelling.slice(index + 1)]),
) as [string, string][];

/** What would make an address of a text's first piece, and of its last. */
function completions(text: string): [string, string] {
  // One sign alone, as in "100%", shows nothing. If it does start an at sign, the other part shows that.
  const [before = ''] = HALVES.find(([first, rest]) => first.length === 1 && text.startsWith(rest)) ?? [];
  const [, after = ''] = HALVES.find(([first]) => first.length > 1 && text.endsWith(first)) ?? [];
  return [`a${before}`, `${after}a.com`];
}

export class RangeBody implements Body {
  private readonly context: Context;
  private readonly body: Body;
  private readonly range: ByteRange;
  private withheldAtEdges = 0;
  private held = EMPTY;
  private hasBegun = false;
  private growth = 0;

  constructor(range: ByteRange, context: Context) {
    this.range = range;
    this.context = { ...context, mask: 'inner' };
    const masksBinary = SURVIVES_MASK.test(context.type.essence);
    this.body = range.cutsStart ? openFragment({ ...this.context, masksBinary }) : openBody(this.context);
  }

  /** Of the whole file. A part always keeps its length. */
  get keepsLength(): boolean {
    return this.body.keepsLength;
  }

  get withheld(): number {
    return this.body.withheld + this.withheldAtEdges;
  }

  *push(chunk: Buffer, isLast: boolean): Work<Buffer[]> {
    const output = yield* this.body.push(chunk, isLast);
    this.growth += output.reduce((sum, { length }) => sum + length, 0) - chunk.length;
    if (this.growth > 0 || (isLast && this.growth < 0)) {
      throw new CannotRedact('it is a part of a document, whose parts would no longer fit');
    }
    const bytes = Buffer.concat([this.held, ...output]);
    const sendable = isLast ? bytes.length : bytes.length - EDGE_BYTES;
    if (!isLast && sendable < EDGE_BYTES) {
      this.held = bytes;
      return [];
    }
    const [cutsStart, cutsEnd] = [this.range.cutsStart && !this.hasBegun, this.range.cutsEnd && isLast];
    const isShort = bytes.length <= EDGE_BYTES;
    if (cutsStart) yield* this.maskEdge(bytes.subarray(0, EDGE_BYTES), true, cutsEnd && isShort);
    if (cutsEnd) yield* this.maskEdge(bytes.subarray(-EDGE_BYTES), false, true);
    this.hasBegun = true;
    this.held = bytes.subarray(sendable);
    return [bytes.subarray(0, sendable)];
  }

  /** Masks in place what would be an address if the text went on as one does. */
  private *maskEdge(edge: Buffer, goesOnBefore: boolean, goesOnAfter: boolean): Work<void> {
    const text = edge.toString('latin1');
    if (this.context.type.kind === 'binary' || NOT_TEXT.test(text)) return;
    const [prefix, suffix] = completions(text);
    const before = goesOnBefore ? prefix : '';
    const { edits } = yield* findIn(before + text + (goesOnAfter ? suffix : ''), { ...this.context, mask: 'whole' });
    for (const { start, end } of edits) {
      if (start >= before.length && end <= before.length + text.length) continue;
      edge.fill(
        '*',
        Math.max(0, Math.min(text.length, start - before.length)),
        Math.min(text.length, end - before.length),
      );
      this.withheldAtEdges++;
    }
  }
}
