import type { ResponseHead } from '../http/message.js';
import { onAbort } from '../support/async.js';
import type { LinkedList } from '../support/linked-list.js';
import type { AccountState } from './account.js';
import { Account, shiftTimes } from './account.js';
import { BucketMap, type Buckets } from './buckets.js';
import { addDelays, type Delay, LONGEST_HOLD_MS, NoPermit, type Slot, Slots } from './limits.js';
import type { PublishedLimits } from './published-limits.js';
import type { PacedRequest, Permit } from './request.js';
import { ageMs } from './responses.js';
import type { SharedHostState } from './shared.js';

// Keeps the rate limits that one host publishes. A limit belongs to an account and often to one bucket, so a request
// waits for it outside the host's queue, where it holds up nobody else.

const MOST_ACCOUNTS = 1024;
const MOST_SHARED_ROUTES = 128;
/** A note lasts at least this long, since a limit on concurrency has no reset by which it could expire. */
const SHORTEST_NOTE_MS = 60_000;

/** Whose limits a request counts against. */
type Spender = Pick<PacedRequest, 'account' | 'route'>;

/** The name of an account's note at a shared pacer. */
export function limitsNote({ account }: Spender): string {
  return `limits-${account}`;
}

/** The account's limit is spent for longer than the caller accepts. Another account's request could go. */
export class LimitSpent extends NoPermit {}

/** What gates share about an account. Its times are since 1970. */
interface Note extends AccountState {
  routes: ReturnType<BucketMap['latest']>;
}

export class SiteLimits {
  /** How many requests are waiting for a limit. */
  waiting = 0;
  private readonly maxDelayMs: number;
  private readonly notes: SharedHostState | null;
  private readonly underWay: LinkedList<PacedRequest>;
  /** The least recently answered comes first. */
  private readonly accounts = new Map<string, Account>();
  private readonly bucketMap = new BucketMap();
  private readonly lines = new Map<string, Slots>();
  private readonly listeners = new Set<() => void>();

  constructor(maxDelayMs: number, notes: SharedHostState | null, underWay: LinkedList<PacedRequest>) {
    this.maxDelayMs = maxDelayMs;
    this.notes = notes;
    this.underWay = underWay;
  }

  /** Nothing would be lost by forgetting them. */
  get idle(): boolean {
    return this.waiting === 0 && [...this.accounts.values()].every(({ bindsUntil }) => bindsUntil <= performance.now());
  }

  /** When the last of the spent limits resets. */
  get spentUntil(): number {
    const windows = [...this.accounts.values()].flatMap(({ state }) => state.windows);
    return windows.reduce((at, { remaining, resetAt }) => (remaining === 0 ? Math.max(at, resetAt) : at), 0);
  }

  /** The spent window that would keep such a request waiting longest. */
  spentWindow(spender: Spender): { bucket: string | null; resetAt: number } | undefined {
    return this.accounts.get(spender.account)?.spentWindow(this.bucketsOf(spender));
  }

  isScarce(spender: Spender): boolean {
    return this.accounts.get(spender.account)?.isScarce(this.bucketsOf(spender)) ?? false;
  }

  holds(paced: PacedRequest): boolean {
    return this.waitMs(paced) > 0;
  }

  /** Waits until the limits have room, takes the host's turn, and starts again if the room has gone meanwhile. */
  async waitInLine(
    paced: PacedRequest,
    takeTurn: () => Permit | Promise<Permit>,
    waited?: Delay | null,
  ): Promise<Permit> {
    const { urgent, signal } = paced.request;
    const startedAt = performance.now();
    let line: Slots | undefined;
    let place: Slot | null = null;
    this.waiting++;
    try {
      for (;;) {
        // An answer may show that the request draws on other buckets, and so belongs in another line.
        if (!urgent && line !== this.lineOf(paced)) {
          place?.free();
          line = this.lineOf(paced);
          place = await line.take(signal);
        } else if (this.holds(paced)) {
          await this.waitForChange(paced);
        } else {
          const permit = await takeTurn();
          permit.waited = addDelays(waited ?? null, { ms: performance.now() - startedAt, cause: 'rate-limit' });
          if (!this.holds(paced)) return permit;
          permit.release();
        }
      }
    } finally {
      place?.free();
      if (--this.waiting === 0) this.lines.clear();
    }
  }

  /** Makes those who wait look again. */
  wake(): void {
    for (const listener of this.listeners) listener();
  }

  answered(spender: Spender, head: ResponseHead, limits: PublishedLimits | null, sentAt: number): void {
    if (ageMs(head) > 0 || !(limits || this.accounts.has(spender.account))) return;
    this.accountFor(spender).answered(limits, this.bucketsOf(spender), sentAt);
    // An error may come from a server in front of the API, which knows nothing of its buckets.
    const buckets = limits?.buckets ?? [];
    if (buckets.length > 0 || (head.status < 400 && !this.bucketMap.isEmpty))
      this.bucketMap.learn(spender.route, buckets);
    // Near a limit, other gates must hear at once. Otherwise their note is read first, so that nothing in it is lost.
    if (this.isScarce(spender)) this.share(spender, null);
    else this.notes?.update(limitsNote(spender), (note) => this.share(spender, note));
    this.wake();
  }

  /** Takes in the note that other gates keep on the request's account. */
  adopt(spender: Spender, note: unknown): void {
    try {
      const state = shiftTimes(note as Note, performance.now() - Date.now());
      this.accountFor(spender).adopt(state);
      this.bucketMap.adopt((note as Note).routes);
    } catch {
      // A damaged note is a missing one.
    }
  }

  /** How long the request must wait. Infinity means until one that is under way ends. */
  private waitMs(paced: PacedRequest): number {
    const account = this.accounts.get(paced.account);
    if (!account || paced.request.exempt) return 0;
    const now = performance.now();
    const all = this.underWay.values;
    // A request that has its permit goes before those that got theirs later, unless they have been sent.
    const place = all.includes(paced) ? all.indexOf(paced) : Infinity;
    const ahead = all
      .filter((other, index) => other.account === paced.account && (index < place || other.wasSent))
      // A body that nobody reads would otherwise count for ever.
      .filter(({ answeredAt }) => now - (answeredAt ?? now) < LONGEST_HOLD_MS);
    const unanswered = ahead.filter(({ answeredAt }) => answeredAt === null).map((other) => this.bucketsOf(other));
    const dueAt = Math.max(this.spentWindow(paced)?.resetAt ?? 0, account.rateAllowsAt(unanswered.length));
    if (dueAt > now) return dueAt - now;
    return account.isFullyBooked(this.bucketsOf(paced), unanswered, ahead.length) ? Infinity : 0;
  }

  /** Waits for the reset, or for news from an answer. It throws if the reset is further off than the caller accepts. */
  private waitForChange(paced: PacedRequest): Promise<void> {
    const { signal } = paced.request;
    const ms = this.waitMs(paced);
    if (ms > this.maxDelayMs && ms < Infinity) {
      const bucket = this.spentWindow(paced)?.bucket;
      const limit = bucket ? `rate limit "${bucket}"` : 'rate limit';
      const detail = `the site's ${limit} is spent for ${Math.ceil(ms / 1000)} s, which is longer than maxDelayMs (${this.maxDelayMs})`;
      throw new LimitSpent('delay-too-long', detail, ms);
    }
    return new Promise((resolve, reject) => {
      const end = (): void => {
        clearTimeout(timer);
        stopListening();
        this.listeners.delete(end);
        if (signal.aborted) reject(signal.reason);
        else resolve();
      };
      const timer = setTimeout(end, Math.min(Math.ceil(ms), LONGEST_HOLD_MS));
      const stopListening = onAbort(signal, end);
      this.listeners.add(end);
    });
  }

  /** Requests that wait for the same limits stand in one line, so that they go in order and only the first is woken. */
  private lineOf(spender: Spender): Slots {
    const name = `${spender.account} ${JSON.stringify(this.bucketsOf(spender))}`;
    const line = this.lines.get(name) ?? new Slots(1, Infinity);
    this.lines.set(name, line);
    return line;
  }

  private share(spender: Spender, earlier: unknown): void {
    if (!this.notes) return;
    if (earlier) this.adopt(spender, earlier);
    const { state, bindsUntil } = this.accountFor(spender);
    const now = performance.now();
    const value: Note = { ...shiftTimes(state, Date.now() - now), routes: this.bucketMap.latest(MOST_SHARED_ROUTES) };
    this.notes.write(limitsNote(spender), value, Math.max(bindsUntil - now, SHORTEST_NOTE_MS));
  }

  private bucketsOf(spender: Spender): Buckets {
    return this.bucketMap.isEmpty ? null : this.bucketMap.bucketsOf(spender.route);
  }

  private accountFor({ account: name }: Spender): Account {
    const account = this.accounts.get(name) ?? new Account();
    this.accounts.delete(name);
    this.accounts.set(name, account);
    if (this.accounts.size > MOST_ACCOUNTS) this.accounts.delete(this.accounts.keys().next().value as string);
    return account;
  }
}
