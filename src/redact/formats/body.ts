import { ByteQueue, joined, retained } from '../../support/bytes.js';
import { parseMediaType } from '../media-type.js';
import type { MemoryAccount } from '../memory.js';
import type { Job, Redacted } from '../scanner.js';
import { CannotRedact, concat, type Work } from '../work.js';

// What every format's code is written against: a body, its context and its limits. A format either needs all of its
// file at once (`HeldBody`), or reads records one after another as they arrive (`RecordBody`).

export const MOST_DOCUMENT_BYTES = 256 * 1024 * 1024;
const MOST_UNPACKED_BYTES = 1024 * 1024 * 1024;
const MOST_LEVELS = 4;

/** Redacts one body of any format. Until `withheld` rises, the output is the input. */
export interface Body {
  /** It keeps no reference to `chunk` past the call, but the output may share its memory. */
  push(chunk: Buffer, isLast: boolean): Work<Buffer[]>;
  /** See `Redactor.flush`. A format that nobody reads as it arrives has none. */
  flush?(): Work<Buffer[]>;
  readonly withheld: number;
  /** True if the output is sure to be as long as the input. */
  readonly keepsLength: boolean;
  /** True if the output so far ends a record that readers expect to find in a gzip member of its own. */
  readonly endsRecord?: boolean;
}

/** A job, with the place of its body among the containers. */
export interface Context extends Job {
  /** Opens a body of whatever format. It is handed down, since each format can hold the others. */
  open(context: Context): Body;
  canWait: boolean;
  /** How many containers are around the body. */
  depth: number;
  /** The body's length, if that is known beforehand. */
  length?: number | undefined;
  /** True inside a format whose binary data is known to survive a mask. */
  masksBinary?: boolean | undefined;
  allowance?: Allowance | undefined;
  memory?: MemoryAccount | undefined;
}

/** What may still be unpacked from one document, with all that is nested in it. */
export class Allowance {
  private left = MOST_UNPACKED_BYTES;

  spend(bytes: number): void {
    this.left -= bytes;
    if (this.left < 0) throw new CannotRedact('it unpacks to more than 1 GiB');
  }
}

/** The context of an entry. Its lines are not the body's, so they are not reported. */
export function inside(context: Context, contentType?: string): Context {
  if (context.depth >= MOST_LEVELS) throw new CannotRedact(`it is nested more than ${MOST_LEVELS} levels deep`);
  const entry = { type: parseMediaType(contentType), depth: context.depth + 1 };
  return { ...context, ...entry, length: undefined, onLine: undefined, masksBinary: false };
}

/** The context of what a compressed file holds, which has the file's lines and, if that is text, its type. */
export function unpackedContext(context: Context): Context {
  const inner = inside(context);
  return { ...inner, type: context.type.kind === 'text' ? context.type : inner.type, onLine: context.onLine };
}

export class Damaged extends CannotRedact {
  constructor(what: string, cause?: unknown) {
    super(`the ${what} is damaged or cut short`, { cause });
  }
}

/** For a format that can be searched, but has no edit that is known to be safe. */
export function cannotEdit(what: string): CannotRedact {
  return new CannotRedact(`it holds an address in ${what}, which cannot be edited safely`);
}

/** Runs a format's reader. Whatever else than a refusal it throws means that the file could not be read. */
export function* reading<T>(what: string, work: Work<T>): Work<T> {
  try {
    return yield* work;
  } catch (error) {
    throw error instanceof CannotRedact ? error : new Damaged(what, error);
  }
}

export function checkHeld(bytes: number, what: string): void {
  if (bytes > MOST_DOCUMENT_BYTES) throw new CannotRedact(`${what} must be held whole, and is larger than 256 MiB`);
}

/** Bytes that wait in memory, and count against the budget of all bodies until they are taken. */
export class HeldBytes {
  private readonly queue = new ByteQueue();
  private readonly what: string;
  private readonly memory: MemoryAccount | undefined;

  constructor(what: string, { memory }: Context) {
    this.what = what;
    this.memory = memory;
  }

  get length(): number {
    return this.queue.length;
  }

  /** Keeps `bytes` without copying them. */
  *add(bytes: Buffer): Work<void> {
    checkHeld(this.queue.length + bytes.length, this.what);
    if (this.memory) yield* this.memory.take(bytes.length);
    this.queue.add(bytes);
  }

  take(): Buffer[] {
    this.memory?.giveBack(this.queue.length);
    return this.queue.take();
  }
}

/** The context of a document that is held whole. */
export type HeldContext = Context & { allowance: Allowance };

export type RedactWhole = (bytes: Buffer, context: HeldContext) => Work<Redacted>;

/** An estimate of what the work on a document needs, besides the document itself and its new copy. */
const WORKING_BYTES = 48 * 1024 * 1024;

/** A format that cannot be read until all of it has come. */
export class HeldBody implements Body {
  readonly keepsLength: boolean;
  withheld = 0;
  private readonly held: HeldBytes;
  private readonly redact: RedactWhole;
  private readonly context: Context;

  constructor(what: string, redact: RedactWhole, context: Context, keepsLength = false) {
    checkHeld(context.length ?? 0, what);
    this.held = new HeldBytes(what, context);
    this.redact = redact;
    this.context = context;
    this.keepsLength = keepsLength;
  }

  *push(chunk: Buffer, isLast: boolean): Work<Buffer[]> {
    const { context, held } = this;
    yield* held.add(isLast ? chunk : retained(chunk));
    if (!isLast) return [];
    const needed = 2 * held.length + (context.allowance || this.keepsLength ? 0 : WORKING_BYTES);
    if (context.memory) yield* context.memory.take(needed);
    try {
      const whole = yield* concat(held.take());
      // A document that is written anew has another length anyway, so it needs no masks.
      const mask = this.keepsLength ? context.mask : undefined;
      const allowance = context.allowance ?? new Allowance();
      const redacted = yield* this.redact(whole, { ...context, mask, allowance });
      this.withheld = redacted.withheld;
      return [redacted.bytes];
    } finally {
      context.memory?.giveBack(needed);
    }
  }
}

/** Yielded by a `RecordBody`'s reader when it has used up its input. */
const NEEDS_INPUT = async (): Promise<void> => {};

/** A format that streams. Its reader is written as if all of the file were there, and is suspended where it is not. */
export abstract class RecordBody implements Body {
  readonly keepsLength = false;
  protected readonly input = new ByteQueue();
  protected readonly output = new ByteQueue();
  protected readonly context: Context;
  /** The addresses outside the entry that is being read. */
  protected withheldBefore = 0;
  private readonly what: string;
  private readonly reader = this.read();
  private entry: Body | null = null;
  private hasEnded = false;

  constructor(what: string, context: Context) {
    this.what = what;
    this.context = context;
  }

  get withheld(): number {
    return this.withheldBefore + (this.entry?.withheld ?? 0);
  }

  *push(chunk: Buffer, isLast: boolean): Work<Buffer[]> {
    this.input.add(isLast ? chunk : retained(chunk));
    this.hasEnded = isLast;
    for (let step = this.reader.next(); !step.done && step.value !== NEEDS_INPUT; step = this.reader.next()) {
      yield step.value;
    }
    return this.output.take();
  }

  protected abstract read(): Work<void>;

  /** False if the file ends before that many bytes have come. */
  protected *has(count: number): Work<boolean> {
    while (this.input.length < count && !this.hasEnded) yield NEEDS_INPUT;
    return this.input.length >= count;
  }

  protected *take(count: number): Work<Buffer> {
    if (!(yield* this.has(count))) throw new Damaged(this.what);
    return joined(this.input.take(count));
  }

  /** Passes the next `size` bytes through `entry` as they come. A size of Infinity is the rest of the file. */
  protected *passThrough(entry: Body, size: number, onOutput?: (bytes: Buffer) => Work<void>): Work<void> {
    this.entry = entry;
    for (let left = size, isLast = false; !isLast; ) {
      const hasMore = left > 0 && (yield* this.has(1));
      if (!hasMore && left > 0 && left < Infinity) throw new Damaged(this.what);
      const chunk = yield* this.take(Math.min(left, this.input.length));
      left -= chunk.length;
      isLast = left === 0 || !hasMore;
      for (const bytes of yield* entry.push(chunk, isLast)) {
        if (onOutput) yield* onOutput(bytes);
        else this.output.add(bytes);
      }
    }
    this.withheldBefore += entry.withheld;
    this.entry = null;
  }
}

/** Redacts a body that is all at hand. */
export function* redactWhole(bytes: Buffer, context: Context, body = context.open(context)): Work<Redacted> {
  const parts = yield* body.push(bytes, true);
  return { bytes: body.withheld > 0 ? yield* concat(parts) : bytes, withheld: body.withheld };
}

/** Redacts bytes that have a fixed place in their file. Text gets masks, but a document may not fit any more. */
export function* redactInPlace(bytes: Buffer, context: Context): Work<Redacted> {
  const redacted = yield* redactWhole(bytes, { ...context, mask: 'inner' });
  if (redacted.bytes.length !== bytes.length) throw cannotEdit('a document whose length must not change');
  return redacted;
}
