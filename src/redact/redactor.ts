import { yieldToLoop } from '../support/async.js';
import { asBuffer, EMPTY } from '../support/bytes.js';
import type { Body, Context } from './documents/container.js';
import { openBody } from './documents/open.js';
import { parseMediaType } from './media-type.js';
import type { Job } from './scanner.js';
import { type Issuer, type RedactOptions, StandIns } from './stand-ins.js';
import { concat, runInSpells, type Work } from './work.js';

// The redactor as the rest of the code sees it. A body with no address keeps its bytes, one with an address is
// redacted, and one that cannot be made clean fails with `CannotRedact`.

const MOST_BUSY_MS = 15;

/** The context of a body that is inside no other. */
export function outermost(job: Job, canWait: boolean, length?: number): Context {
  return { ...job, open: openBody, canWait, depth: 0, length };
}

/** Redacts one body, chunk by chunk. A result is a promise only if it takes a while: await it before the next call. */
export class Redactor {
  private readonly body: Body;
  private controller: AbortController | undefined;
  private hasBegun = false;
  private busyMs = 0;

  constructor(context: Context) {
    this.body = openBody(context);
  }

  get withheld(): number {
    return this.body.withheld;
  }

  /** True if the output is sure to be as long as the input. Settled by the first output. */
  get keepsLength(): boolean {
    return this.body.keepsLength;
  }

  write(chunk: Uint8Array): Uint8Array | Promise<Uint8Array> {
    return runInSpells(this.push(asBuffer(chunk), false), () => this.signal());
  }

  /** As `write`, but it also pauses between chunks, since a fast source gives megabytes in one tick. */
  writeFromStream(chunk: Uint8Array): Uint8Array | Promise<Uint8Array> {
    const start = performance.now();
    const output = this.write(chunk);
    this.busyMs += performance.now() - start;
    if (this.busyMs < MOST_BUSY_MS || output instanceof Promise) return output;
    this.busyMs = 0;
    return yieldToLoop(output);
  }

  /** Takes the last chunk with it, if that is at hand. */
  end(chunk: Uint8Array = EMPTY): Uint8Array | Promise<Uint8Array> {
    return runInSpells(this.push(asBuffer(chunk), true), () => this.signal());
  }

  /** Stops the work under way, whose promise then rejects with `reason`. */
  destroy(reason?: unknown): void {
    this.controller?.abort(reason);
  }

  private signal(): AbortSignal {
    this.controller ??= new AbortController();
    return this.controller.signal;
  }

  private *push(chunk: Buffer, isLast: boolean): Work<Buffer> {
    const isWhole = isLast && !this.hasBegun;
    this.hasBegun = true;
    const parts = yield* this.body.push(chunk, isLast);
    return isWhole && this.withheld === 0 ? chunk : yield* concat(parts);
  }
}

export interface BodyFacts {
  /** If the body's length is known, a document that is too large is refused at once. */
  length?: number | undefined;
  issued?: Issuer | undefined;
}

export type CreateRedactor = (contentType: string | undefined, facts?: BodyFacts) => Redactor;

/** Checks nothing: call it with options that have passed `aRedactOptions`. */
export function prepareRedaction(options: RedactOptions, onLine?: Job['onLine']): CreateRedactor {
  const standIns = new StandIns(options);
  // A crawl sees the same Content-Type again and again.
  let last = { contentType: options.contentType, type: parseMediaType(options.contentType) };
  return (contentType = options.contentType, { length, issued } = {}) => {
    if (contentType !== last.contentType) last = { contentType, type: parseMediaType(contentType) };
    return new Redactor(outermost({ type: last.type, standIns, issued, onLine }, true, length));
  };
}
