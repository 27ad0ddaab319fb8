import { onAbort, unlessAborted, yieldToLoop } from '../support/async.js';
import { asBuffer } from '../support/bytes.js';

// Redaction is written once, as generators, and run in two ways: straight through for a caller that cannot wait,
// or in short time slices between which the event loop runs and an abort is heard.

type Task = (signal: AbortSignal) => Promise<void>;

/** A bare `yield` marks a place where the work may pause. A task is something that it must wait for. */
export type Work<T> = Generator<Task | undefined, T, void>;

/** A body holds an address that cannot be taken out, or cannot be opened to look for one. */
export class CannotRedact extends TypeError {
  readonly code = 'ERR_CANNOT_REDACT';
  readonly why: string;
  /** True if load or time was the cause. The same body may pass later, so `verbatim` would be bad advice. */
  readonly isTemporary: boolean;

  constructor(why: string, { isTemporary = false, ...options }: ErrorOptions & { isTemporary?: boolean } = {}) {
    const advice = isTemporary
      ? 'Try again when the machine is less busy'
      : 'To get it as the site sent it, name its place in `verbatim`';
    super(`Cannot redact the body: ${why}. ${advice}`, options);
    this.why = why;
    this.isTemporary = isTemporary;
  }
}

export function mustWait(): CannotRedact {
  return new CannotRedact('it is or holds a document, and `redactEmails` cannot wait for one. Use `redactDocument`');
}

/** Waits for a promise. If that rejects, the error is thrown here, where the work can catch it. */
export function* waitFor<T>(start: (signal: AbortSignal) => Promise<T>): Work<T> {
  let outcome: PromiseSettledResult<T> | undefined;
  yield async (signal) => {
    [outcome] = await Promise.allSettled([start(signal)]);
  };
  if (outcome?.status !== 'fulfilled') throw outcome?.reason;
  return outcome.value;
}

/** Calls `cleanUp` when the work ends, or is stopped. A stopped generator never runs its own `finally`. */
export function* ensuring<T>(cleanUp: () => void, work: Work<T>): Work<T> {
  const stopListening = yield* waitFor(async (signal) => onAbort(signal, cleanUp));
  try {
    return yield* work;
  } finally {
    stopListening();
    cleanUp();
  }
}

export function* slices(bytes: Buffer, size: number): Iterable<Buffer> {
  for (let start = 0; start < bytes.length; start += size) yield bytes.subarray(start, start + size);
}

const COPY_BYTES = 4 * 1024 * 1024;

/** Joins bytes, with pauses if they are many. */
export function* concat(parts: readonly Uint8Array[]): Work<Buffer> {
  const filled = parts.filter((part) => part.length > 0);
  if (filled.length === 1) return asBuffer(filled[0] as Uint8Array);
  const whole = Buffer.allocUnsafe(filled.reduce((sum, part) => sum + part.length, 0));
  let [length, pausedAt] = [0, 0];
  for (const part of filled) {
    for (const slice of slices(asBuffer(part), COPY_BYTES)) {
      length += slice.copy(whole, length);
      if (length - pausedAt < COPY_BYTES) continue;
      pausedAt = length;
      yield;
    }
  }
  return whole;
}

export function runNow<T>(work: Work<T>): T {
  for (let step = work.next(); ; step = work.next()) {
    if (step.done) return step.value;
    if (step.value) throw mustWait();
  }
}

/** All bodies together get this long, and then the event loop runs. With a slice for each, 50 bodies would stall it. */
const TIME_SLICE_MS = 10;
/** Only the time that the work itself takes counts, and not the time that it waits for its turn. */
const DEADLINE_MS = 180_000;

let usedMs = 0;
let lastInLine: Promise<unknown> = Promise.resolve();

/** Calls `run` after all that was in line before it, and in a new time slice if this one is used up. */
function inTurn<T>(run: () => T): Promise<T> {
  const turn = lastInLine.then(async () => {
    if (usedMs >= TIME_SLICE_MS) usedMs = await yieldToLoop(0);
    return run();
  });
  lastInLine = turn.catch(() => {});
  return turn;
}

/** Runs the work on one body, piece by piece. */
export class Runner {
  /** Made at the first wait, since most pages never wait and would pay for it. */
  private controller: AbortController | undefined;
  private spentMs = 0;
  private readonly onFailure: () => void;

  constructor(onFailure: () => void) {
    this.onFailure = onFailure;
  }

  /** Work that ends within the current time slice needs no promise. */
  run<T>(work: Work<T>): T | Promise<T> {
    this.spentMs = 0;
    try {
      const step = this.runSlice(work);
      return step.done ? step.value : this.finish(work, step.value).catch((error) => this.fail(error));
    } catch (error) {
      return this.fail(error);
    }
  }

  /** Stops the work under way, whose promise then rejects with `reason`. */
  stop(reason: unknown): void {
    this.controller?.abort(reason);
  }

  private runSlice<T>(work: Work<T>): IteratorResult<Task | undefined, T> {
    const start = performance.now();
    const end = start + TIME_SLICE_MS - usedMs;
    let step = work.next();
    while (!step.done && !step.value && performance.now() < end) step = work.next();
    const took = performance.now() - start;
    usedMs += took;
    this.spentMs += took;
    return step;
  }

  private async finish<T>(work: Work<T>, firstTask: Task | undefined): Promise<T> {
    this.controller ??= new AbortController();
    const { signal } = this.controller;
    const goOn = (): IteratorResult<Task | undefined, T> => {
      signal.throwIfAborted();
      return this.runSlice(work);
    };
    for (let task = firstTask; this.spentMs < DEADLINE_MS; ) {
      if (task) await unlessAborted(task(signal), signal);
      const step = await unlessAborted(inTurn(goOn), signal);
      if (step.done) return step.value;
      task = step.value;
    }
    throw new CannotRedact(`it took more than ${DEADLINE_MS / 1000} s`, { isTemporary: true });
  }

  private fail(error: unknown): never {
    // The signal ends what the work has left open, such as a stream of zlib's.
    this.stop(error);
    this.onFailure();
    throw error;
  }
}
