import { setTimeout as delay, setImmediate } from 'node:timers/promises';
import { MAX_TIMER_MS } from './expect.js';

// Ways to wait, and to stop waiting.

const listenersBySignal = new WeakMap<AbortSignal, Set<() => void>>();

function listenersOf(signal: AbortSignal): Set<() => void> {
  const known = listenersBySignal.get(signal);
  if (known) return known;
  const listeners = new Set<() => void>();
  listenersBySignal.set(signal, listeners);
  const callAll = (): void => {
    for (const listener of listeners) listener();
    listeners.clear();
  };
  signal.addEventListener('abort', callAll, { once: true });
  return listeners;
}

/**
 * Calls `listener` on abort, or in a moment if that is past, and returns a function that stops listening.
 * `addEventListener` walks all earlier listeners, which is quadratic when a crawl shares one signal.
 */
export function onAbort(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (!signal) return () => {};
  if (signal.aborted) {
    queueMicrotask(listener);
    return () => {};
  }
  const listeners = listenersOf(signal);
  listeners.add(listener);
  return () => listeners.delete(listener);
}

/** Aborts `controller` when `signal` aborts, until the returned function is called. */
export function forwardAbort(signal: AbortSignal | undefined, controller: AbortController): () => void {
  if (signal?.aborted) controller.abort(signal.reason);
  return onAbort(signal, () => controller.abort(signal?.reason));
}

/** Stops waiting on abort. The work itself goes on, for whoever shares it. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise<T>((resolve, reject) => {
    if (signal.aborted) reject(signal.reason);
    const stopListening = onAbort(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(stopListening);
  });
}

const LONGEST_TICK_MS = 250;
const FEWEST_TICKS = 4;

/**
 * A time limit whose clock can be stopped, as while a request waits in a queue. It counts a timer's ticks rather
 * than time, so that a stall of our own event loop is not held against a site.
 */
export class Deadline {
  private readonly tickMs: number;
  private readonly onExpiry: (error: Error) => void;
  private readonly ms: number;
  private ticksLeft: number;
  private readonly runs = new Set<() => void>();
  private ticker: NodeJS.Timeout | undefined;

  constructor(ms: number, onExpiry: (error: Error) => void) {
    this.ms = ms;
    this.onExpiry = onExpiry;
    this.ticksLeft = Math.max(FEWEST_TICKS, Math.ceil(ms / LONGEST_TICK_MS));
    this.tickMs = Math.ceil(ms / this.ticksLeft) || LONGEST_TICK_MS;
  }

  /** Runs the clock until the returned function is called. Runs may overlap. */
  run(): () => void {
    const stop = (): void => {
      if (this.runs.delete(stop) && this.runs.size === 0) clearInterval(this.ticker);
    };
    if (this.runs.add(stop).size === 1) this.ticker = setInterval(() => this.tick(), this.tickMs);
    return stop;
  }

  /** Lets the process exit while the clock runs, until it is next started. */
  unref(): void {
    this.ticker?.unref();
  }

  private tick(): void {
    if (--this.ticksLeft === 0) this.onExpiry(new DOMException(`timed out after ${this.ms} ms`, 'TimeoutError'));
  }
}

/** Runs `work` with a signal that aborts after `ms`, and rejects then even if `work` ignores it. */
export async function withDeadline<T>(
  ms: number,
  work: (signal: AbortSignal) => Promise<T>,
  outer?: AbortSignal,
): Promise<T> {
  outer?.throwIfAborted();
  const controller = new AbortController();
  const stopClock = new Deadline(ms, (error) => controller.abort(error)).run();
  const stopListening = forwardAbort(outer, controller);
  try {
    return await unlessAborted(work(controller.signal), controller.signal);
  } finally {
    stopClock();
    stopListening();
  }
}

/** A wait that is longer than a timer can hold ends early, so the caller must look at its clock again. */
export async function sleep(ms: number, signal: AbortSignal): Promise<void> {
  await delay(Math.min(Math.ceil(ms), MAX_TIMER_MS), undefined, { signal }).catch(() => signal.throwIfAborted());
}

/** Taken now, since the fake timers of a user's tests would hold up even a request that waits for nothing. */
export const yieldToLoop: typeof setImmediate = setImmediate;

/** Called between small steps of work. Now and then it lets the event loop run, and it rejects to stop the work. */
export type Pause = () => Promise<void> | undefined;

const LONGEST_STALL_MS = 10;

export function createPause(signal?: AbortSignal): Pause {
  let resumedAt = performance.now();
  return () => {
    if (performance.now() - resumedAt < LONGEST_STALL_MS) return undefined;
    return yieldToLoop().then(() => {
      signal?.throwIfAborted();
      resumedAt = performance.now();
    });
  };
}

let socketsRead: Promise<void> | null = null;

/**
 * Resolves once the event loop has read every socket that is ready. Responses that arrived together then pass
 * each step together, while its code is in the processor's cache, which is far quicker than one by one.
 */
export function afterReadySockets(): Promise<void> {
  socketsRead ??= yieldToLoop().then(() => {
    socketsRead = null;
  });
  return socketsRead;
}
