import { asBuffer, EMPTY } from '../support/bytes.js';
import { type Body, type Context, redactWhole } from './formats/body.js';
import { FlatBody, redactEncoded } from './formats/flat.js';
import { type ByteRange, RangeBody } from './formats/range.js';
import { openBody } from './formats/table.js';
import { parseMediaType } from './media-type.js';
import { MemoryAccount } from './memory.js';
import type { Job, Redacted } from './scanner.js';
import { type Issuer, type RedactOptions, StandIns } from './stand-ins.js';
import { concat, Runner, runNow, type Work } from './work.js';

// The redactor as the rest of the code sees it. A body with no address keeps its bytes, one with an address is
// redacted, and one that cannot be made clean fails with `CannotRedact`.

/** The context of a body that is inside no other. */
export function outermost({ type, standIns, onLine }: Job, canWait: boolean): Context {
  // Every field is there from the start, since V8 copies objects of one shape far more quickly.
  return {
    type,
    standIns,
    onLine,
    canWait,
    open: openBody,
    redactEncoded,
    depth: 0,
    masksBinary: false,
    mask: undefined,
    length: undefined,
    issued: undefined,
    memory: undefined,
  };
}

export interface BodyFacts {
  /** If the body's length is known, a document that is too large is refused at once. */
  length?: number | undefined;
  /** Set if the body is a part of a file, which must still fit the other parts. */
  range?: ByteRange | undefined;
  issued?: Issuer | undefined;
}

/**
 * Redacts one body, chunk by chunk. A result is a promise only if the work had to pause or to wait: await it before
 * the next call.
 */
export class Redactor {
  private readonly body: Body;
  private readonly memory = new MemoryAccount();
  private readonly runner = new Runner(() => this.memory.close());
  private hasBegun = false;

  constructor(job: Job, { length, range, issued }: BodyFacts = {}) {
    const context = Object.assign(outermost(job, true), { length, issued, memory: this.memory });
    this.body = range ? new RangeBody(range, context) : openBody(context);
  }

  get withheld(): number {
    return this.body.withheld;
  }

  /** True for data whose addresses are masked, or refused, in all of its file. Settled by the first output. */
  get isBinary(): boolean {
    return this.body.keepsLength;
  }

  /** True if the output is sure to be as long as the input. Settled by the first output. */
  get keepsLength(): boolean {
    return this.body.keepsLength || this.body instanceof RangeBody;
  }

  write(chunk: Uint8Array): Uint8Array | Promise<Uint8Array> {
    return this.runner.run(this.push(asBuffer(chunk), false));
  }

  /** Lets go of what is held back only in case more follows, but for a last word. Call it when the source pauses. */
  flush(): Uint8Array | Promise<Uint8Array> {
    return this.runner.run(this.flushBody());
  }

  /** Takes the last chunk with it, if that is at hand. */
  end(chunk: Uint8Array = EMPTY): Uint8Array | Promise<Uint8Array> {
    return this.runner.run(this.push(asBuffer(chunk), true));
  }

  /** Stops the work under way, whose promise then rejects with `reason`. */
  destroy(reason?: unknown): void {
    this.runner.stop(reason);
    this.memory.close();
  }

  private *push(chunk: Buffer, isLast: boolean): Work<Buffer> {
    const isWhole = isLast && !this.hasBegun;
    this.hasBegun = true;
    // Fast sources give megabytes in one turn of the event loop, so the work may pause before each chunk.
    yield;
    this.memory.isWorking = true;
    const parts = yield* this.body.push(chunk, isLast);
    this.memory.isWorking = false;
    return isWhole && this.withheld === 0 ? chunk : yield* concat(parts);
  }

  private *flushBody(): Work<Buffer> {
    return this.body.flush ? yield* concat(yield* this.body.flush()) : EMPTY;
  }
}

/** For short texts that are no body, such as headers. It cannot wait, so it throws for a document in base64. */
export function prepareTextRedaction(options: RedactOptions): (text: Buffer) => Redacted {
  const context = outermost({ type: parseMediaType('text/plain'), standIns: new StandIns(options) }, false);
  return (text) => runNow(redactWhole(text, context, new FlatBody('text', context, false)));
}

export type CreateRedactor = (contentType: string | undefined, facts?: BodyFacts) => Redactor;

/** Checks nothing: call it with options that have passed `aRedactOptions`. */
export function prepareRedaction(options: RedactOptions, onLine?: Job['onLine']): CreateRedactor {
  const standIns = new StandIns(options);
  return (contentType = options.contentType, facts = undefined) =>
    new Redactor({ type: parseMediaType(contentType), standIns, onLine }, facts);
}
