import type { Reason } from '../robots/types.js';
import { onAbort, unlessAborted } from '../support/async.js';
import { LinkedList } from '../support/linked-list.js';

// The limits that a permit waits for, beside a host's gap, and the refusal when a wait is too long.

const LATEST_DATE = 8.64e15;

export interface DelayLimits {
  minDelayMs: number;
  maxDelayMs: number;
}

/** Why a request waits. The set is open. */
export type WaitCause =
  'gap' | 'crawl-delay' | 'retry-after' | 'rate-limit' | 'backoff' | 'quota' | 'max-pending' | 'max-rate' | 'sockets';

export interface Delay {
  ms: number;
  cause: WaitCause;
}

/** Two waits as one, with the cause of the longer. */
export function addDelays(a: Delay | null, b: Delay | null): Delay | null {
  return a && b ? { ms: a.ms + b.ms, cause: a.ms >= b.ms ? a.cause : b.cause } : (a ?? b);
}

/** The request may not be sent. The gate makes a `NotFetched` of it. */
export class NoPermit extends Error {
  readonly reason: Reason;
  readonly retryAt: Date | null;

  constructor(reason: Reason, detail: string, retryInMs: number | null) {
    super(detail);
    this.reason = reason;
    this.retryAt = retryInMs === null ? null : new Date(Math.min(Date.now() + Math.ceil(retryInMs), LATEST_DATE));
  }
}

/** What a request is waiting out. A delay that is over is 0 or left out. */
interface Wait {
  gapMs?: number;
  retryAfterMs: number;
  waitMs: number;
}

/** Throws if the site asks for a longer wait than the caller accepts. */
export function refuseIfTooLong({ gapMs = 0, retryAfterMs, waitMs }: Wait, limits: DelayLimits): void {
  const { minDelayMs, maxDelayMs } = limits;
  const longPause = retryAfterMs > maxDelayMs;
  if (!longPause && !(gapMs > maxDelayMs && gapMs > minDelayMs)) return;
  const asked = longPause ? `Retry-After of ${Math.ceil(retryAfterMs / 1000)} s` : `Crawl-delay of ${gapMs / 1000} s`;
  throw new NoPermit('delay-too-long', `the site's ${asked} is longer than maxDelayMs (${maxDelayMs})`, waitMs);
}

/** A slot is taken back after this long, so that hosts that hang and bodies that nobody reads cannot stop all others. */
export const LONGEST_HOLD_MS = 5000;

export interface Slot {
  readonly takenAt: number;
  /** A second call does nothing. */
  free(): void;
}

/** Bounds how much work is under way at once. Those who wait are served in order. */
export class Slots {
  private vacant: number;
  private readonly longestHoldMs: number;
  private readonly held = new LinkedList<Slot>();
  private readonly waiters = new LinkedList<(slot: Slot) => void>();
  /** Runs only while somebody waits. */
  private expiry: NodeJS.Timeout | undefined;

  constructor(count: number, longestHoldMs: number = LONGEST_HOLD_MS) {
    this.vacant = count;
    this.longestHoldMs = longestHoldMs;
  }

  /** Null if none is vacant. */
  takeNow(): Slot | null {
    return this.vacant > 0 ? this.occupy() : null;
  }

  take(signal: AbortSignal): Promise<Slot> {
    if (this.vacant > 0) return Promise.resolve(this.occupy());
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        stopListening();
        this.waiters.remove(node);
        this.watchOldest();
      };
      const node = this.waiters.push((slot) => {
        leave();
        resolve(slot);
      });
      const stopListening = onAbort(signal, () => {
        leave();
        reject(signal.reason);
      });
      if (!this.expiry) this.watchOldest();
    });
  }

  private occupy(): Slot {
    let taken = true;
    const free = (): void => {
      if (!taken) return;
      taken = false;
      this.held.remove(node);
      this.vacant++;
      this.waiters.first?.(this.occupy());
    };
    const node = this.held.push({ takenAt: performance.now(), free });
    this.vacant--;
    return node.value;
  }

  private watchOldest(): void {
    clearTimeout(this.expiry);
    const oldest = this.waiters.first && this.longestHoldMs < Infinity ? this.held.first : undefined;
    this.expiry =
      oldest && setTimeout(oldest.free, Math.max(1, oldest.takenAt + this.longestHoldMs - performance.now()));
  }
}

/** An API's published limit. */
export interface Quota {
  origin: string;
  requests: number;
  perMs: number;
}

/** Keeps one quota, by the times at which its last requests were written. */
export class QuotaWindow {
  readonly quota: Quota;
  /** Oldest first. These are the permits themselves, since a permit may yet move its time later. */
  private readonly sent: { readonly sentAt: number }[] = [];

  constructor(quota: Quota) {
    this.quota = quota;
  }

  get dueInMs(): number {
    const { requests, perMs } = this.quota;
    return (this.sent.at(-requests)?.sentAt ?? -Infinity) + perMs - performance.now();
  }

  refuseLongWait(maxDelayMs: number, waitMs: number = this.dueInMs): void {
    if (waitMs <= maxDelayMs) return;
    const { requests, perMs } = this.quota;
    const detail = `the quota of ${requests} in ${perMs / 1000} s is used up for longer than maxDelayMs (${maxDelayMs})`;
    throw new NoPermit('delay-too-long', detail, waitMs);
  }

  count(permit: { readonly sentAt: number }): void {
    if (this.sent.push(permit) > this.quota.requests) this.sent.shift();
  }
}

/** A larger change between the wall clock and the monotonic one means that the wall clock was set. */
const CLOCK_STEP_MS = 50;

/** Keeps `maxRate`, over all hosts. */
export class MaxRate {
  private readonly perSecond: number;
  /** p-throttle cannot cancel a call, so requests wait here, where an aborted one uses up none of the rate. */
  private readonly line = new Slots(1);
  private throttle: { pass(): Promise<void>; clockOffset: number } | null = null;

  constructor(perSecond: number) {
    this.perSecond = perSecond;
  }

  async wait(signal: AbortSignal): Promise<void> {
    const slot = await this.line.take(signal);
    await unlessAborted(this.pass().finally(slot.free), signal);
  }

  /** p-throttle reads the wall clock, so it is replaced when that has been set. */
  private async pass(): Promise<void> {
    const { default: pThrottle } = await import('p-throttle');
    const clockOffset = Date.now() - performance.now();
    if (!this.throttle || Math.abs(clockOffset - this.throttle.clockOffset) > CLOCK_STEP_MS) {
      const throttled = pThrottle({ limit: this.perSecond, interval: 1000, strict: true });
      this.throttle = { pass: throttled(async () => {}), clockOffset };
    }
    return this.throttle.pass();
  }
}
