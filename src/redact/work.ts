import { withDeadline, yieldToLoop } from '../support/async.js';
import { asBuffer } from '../support/bytes.js';

// Redaction is written once, as generators, and run in two ways: straight through for a caller that cannot wait,
// or in short spells between which the event loop runs and an abort is heard.

type Task = (signal: AbortSignal) => Promise<void>;

/** A bare `yield` marks a place where the work may pause. */
export type Work<T> = Generator<Task | undefined, T, void>;

const SPELL_MS = 15;
const DEADLINE_MS = 180_000;
const COPY_BYTES = 4 * 1024 * 1024;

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

/** Waits for something that is done off the main thread. */
export function* waitFor<T>(start: (signal: AbortSignal) => Promise<T>): Work<T> {
  let result: T | undefined;
  yield async (signal) => {
    result = await start(signal);
  };
  return result as T;
}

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

export function* slices(bytes: Buffer, size: number): Iterable<Buffer> {
  for (let start = 0; start < bytes.length; start += size) yield bytes.subarray(start, start + size);
}

export function runNow<T>(work: Work<T>): T {
  for (let step = work.next(); ; step = work.next()) {
    if (step.done) return step.value;
    if (step.value) throw mustWait();
  }
}

/** Runs until the work is done, has a task to wait for, or has had its spell. */
function runSpell<T>(work: Work<T>): IteratorResult<Task | undefined, T> {
  const end = performance.now() + SPELL_MS;
  let step = work.next();
  while (!step.done && !step.value && performance.now() < end) step = work.next();
  return step;
}

/** Work that ends within its first spell needs no promise, and no signal. */
export function runInSpells<T>(work: Work<T>, signalOf: () => AbortSignal): T | Promise<T> {
  let step = runSpell(work);
  if (step.done) return step.value;
  const finish = async (signal: AbortSignal): Promise<T> => {
    while (!step.done) {
      await (step.value?.(signal) ?? yieldToLoop());
      signal.throwIfAborted();
      step = runSpell(work);
    }
    return step.value;
  };
  const outer = signalOf();
  return withDeadline(DEADLINE_MS, finish, outer).catch((error) => {
    if (outer.aborted || error.name !== 'TimeoutError') throw error;
    throw new CannotRedact(`it took more than ${DEADLINE_MS / 1000} s`);
  });
}
