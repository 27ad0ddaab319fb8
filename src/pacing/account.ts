import type { Buckets } from './buckets.js';
import type { Allowance, PublishedLimits, Rate } from './published-limits.js';

// What one account has left of one host's rate limits. Each answer says how many requests remain in a window of time,
// as in "2 more from the bucket `search` in the next 60 s". Requests that await their answers are not yet in that
// number, so they are counted against it here.

/** Where a site says what is left but not until when, it is asked again after this long. */
const UNSTATED_RESET_MS = 1000;
/** A request for an unfamiliar path is sent to learn its bucket. After this many have met a spent one, the rest wait. */
const MOST_PROBES = 3;
/** With fewer requests left than this, gates that share a pacer must hear each answer before the next request. */
const FEW_LEFT = 32;
/** A rate is kept by the times of the last answers. To bound that list, 1,000 a minute is kept as 100 in 6 s. */
const MOST_TIMES = 100;
const MOST_WINDOWS = 64;

/** An allowance as it was last heard. Times are on the monotonic clock. */
interface Window extends Omit<Allowance, 'resetMs'> {
  resetAt: number;
  /** When the request whose answer gave it was sent. */
  askedAt: number;
  /** When that answer came. */
  heardAt: number;
  /** How many requests for unfamiliar paths have found it spent. */
  probes: number;
}

export interface AccountState {
  windows: Window[];
  rate: Rate | null;
  /** When the requests that count for `rate` were answered, newest first. The site saw each no later than that. */
  answeredAt: number[];
  concurrency: number | null;
}

/** Moves the state between the monotonic clock and the wall clock, which gates share. */
export function shiftTimes({ windows, answeredAt, rate, concurrency }: AccountState, ms: number): AccountState {
  const shift = (window: Window): Window => {
    const { resetAt, askedAt, heardAt } = window;
    return { ...window, resetAt: resetAt + ms, askedAt: askedAt + ms, heardAt: heardAt + ms };
  };
  return { windows: windows.map(shift), answeredAt: answeredAt.map((at) => at + ms), rate, concurrency };
}

/** Answers may come out of order. Of two requests that overlapped, the site counted the one with less remaining last. */
function isNewer(window: Window, than: Window): boolean {
  if (window.askedAt >= than.heardAt || window.heardAt >= than.resetAt) return true;
  return than.askedAt < window.heardAt && window.remaining < than.remaining;
}

function drawsOn(buckets: Buckets, { bucket, probes }: Window): boolean {
  return bucket === null || (buckets?.includes(bucket) ?? probes >= MOST_PROBES);
}

function mayDrawOn(buckets: Buckets, window: Window): boolean {
  return buckets === null || drawsOn(buckets, window);
}

function scaledDown({ requests, perMs }: Rate): Rate {
  return requests > MOST_TIMES ? { requests: MOST_TIMES, perMs: (perMs * MOST_TIMES) / requests } : { requests, perMs };
}

export class Account {
  readonly state: AccountState = { windows: [], rate: null, answeredAt: [], concurrency: null };

  /** After this time, nothing that is known of the account holds a request back. */
  get bindsUntil(): number {
    const { windows, rate, answeredAt } = this.state;
    return Math.max((answeredAt[0] ?? 0) + (rate?.perMs ?? 0), ...windows.map(({ resetAt }) => resetAt));
  }

  /** The spent window that keeps such a request waiting longest. */
  spentWindow(buckets: Buckets): Window | undefined {
    const now = performance.now();
    return this.state.windows
      .filter((window) => window.remaining === 0 && window.resetAt > now && drawsOn(buckets, window))
      .sort((a, b) => b.resetAt - a.resetAt)[0];
  }

  /** When one more request fits in the published rate, beside those that await their answers. */
  rateAllowsAt(unanswered: number): number {
    const { rate, answeredAt } = this.state;
    return rate ? (answeredAt[rate.requests - 1 - unanswered] ?? -Infinity) + rate.perMs : -Infinity;
  }

  /**
   * Whether the requests that are under way may use up all that is left. A spent window still lets one request go at a
   * time, if it has reset or the request's bucket is unknown, since only an answer can tell more.
   */
  isFullyBooked(buckets: Buckets, unanswered: readonly Buckets[], underWay: number): boolean {
    const { windows, rate, concurrency } = this.state;
    if (underWay >= (concurrency ?? Infinity) || unanswered.length >= (rate?.requests ?? Infinity)) return true;
    return windows.some(
      (window) =>
        mayDrawOn(buckets, window) &&
        unanswered.filter((other) => mayDrawOn(other, window)).length >= Math.max(window.remaining, 1),
    );
  }

  /** Whether a request of another gate, which this one cannot see, could overrun a limit together with this one. */
  isScarce(buckets: Buckets): boolean {
    const { windows, rate, concurrency } = this.state;
    return (
      Boolean(rate ?? concurrency) || windows.some((each) => each.remaining < FEW_LEFT && mayDrawOn(buckets, each))
    );
  }

  /** `expected` are the buckets that the request was thought to draw on. */
  answered(limits: PublishedLimits | null, expected: Buckets, askedAt: number): void {
    const { state } = this;
    const heardAt = performance.now();
    state.rate = limits?.rate ? scaledDown(limits.rate) : state.rate;
    state.concurrency = limits?.concurrency ?? state.concurrency;
    if (state.rate) state.answeredAt = [heardAt, ...state.answeredAt].slice(0, state.rate.requests);

    if (!limits?.allowances.length) {
      // The site has not said what is left, so the request is counted here.
      const drawn = state.windows.filter((window) => drawsOn(expected, window));
      for (const window of drawn) window.remaining = Math.max(0, window.remaining - 1);
    }
    // A window that had reset before this request was sent is over, unless the answer gives it anew below.
    state.windows = state.windows.filter((window) => window.resetAt > askedAt || !drawsOn(expected, window));
    for (const { resetMs, ...allowance } of limits?.allowances ?? []) {
      const known = state.windows.find(({ id }) => id === allowance.id);
      const wasSpent = known?.remaining === 0 && known.resetAt > heardAt && allowance.remaining === 0;
      const probes = wasSpent ? known.probes + Number(expected === null) : 0;
      this.keep({ ...allowance, resetAt: heardAt + (resetMs ?? UNSTATED_RESET_MS), askedAt, heardAt, probes });
    }
  }

  /** Takes in what other gates have heard. */
  adopt({ windows, rate, answeredAt, concurrency }: AccountState): void {
    const { state } = this;
    for (const window of windows) if (window.resetAt > performance.now()) this.keep(window);
    state.rate = rate ?? state.rate;
    state.concurrency = concurrency ?? state.concurrency;
    // Both lists start with the newest, so the later time at each place is the safer one.
    for (const [index, at] of answeredAt.entries())
      state.answeredAt[index] = Math.max(at, state.answeredAt[index] ?? at);
  }

  private keep(window: Window): void {
    const { windows } = this.state;
    const known = windows.find(({ id }) => id === window.id);
    if (known && !isNewer(window, known)) return;
    this.state.windows = [...windows.filter((other) => other !== known), window].slice(-MOST_WINDOWS);
  }
}
