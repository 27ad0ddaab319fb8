import type { GateRequest, ResponseHead } from '../http/message.js';
import { onAbort } from '../support/async.js';
import type { AccountState, Buckets } from './account.js';
import { Account, shifted } from './account.js';
import { accountOf, BucketMap, Route } from './buckets.js';
import { LONGEST_HOLD_MS, NoPermit, Slots } from './limits.js';
import type { PublishedLimits } from './published-limits.js';
import { ageMs } from './responses.js';
import type { SharedHostState } from './shared.js';

// Keeps the rate limits that one host publishes. A limit belongs to an account and often to one bucket, so a request
// waits for it outside the host's queue, where it holds up nobody else.

const MOST_ACCOUNTS = 1024;
const MOST_SHARED_ROUTES = 128;
/** A limit on concurrency has no end of its own, and a later run should know of it from its first request. */
const SHORTEST_NOTE_MS = 60_000;

/** A request as the limits see it. Most hosts publish none, so nothing is worked out until it is needed. */
export class Demand {
  /** When its answer began. */
  answeredAt: number | null = null;
  readonly request: Pick<GateRequest, 'url' | 'method' | 'headers'>;
  private knownAccount: string | undefined;
  private knownRoute: Route | undefined;

  constructor(request: Demand['request']) {
    this.request = request;
  }

  get account(): string {
    this.knownAccount ??= accountOf(this.request);
    return this.knownAccount;
  }

  get route(): Route {
    this.knownRoute ??= new Route(this.request.method, this.request.url);
    return this.knownRoute;
  }

  /** The name of its account's note at a shared pacer. */
  get note(): string {
    return `limits-${this.account}`;
  }
}

/** The account's limit is spent for longer than the caller accepts. Another account's request could go. */
export class LimitSpent extends NoPermit {}

/** One request's side of its host's queue. */
interface Turns<Permit> {
  /** How long the limits make it wait, before it has a permit or with one. */
  waitMs(own?: Permit): number;
  takeTurn(): Permit | Promise<Permit>;
}

/** What gates share about an account. Its times are since 1970. */
interface Note extends AccountState {
  routes: ReturnType<BucketMap['latest']>;
}

export class SiteLimits {
  /** How many requests are waiting for a limit. */
  waiting = 0;
  private readonly maxDelayMs: number;
  private readonly notes: SharedHostState | null;
  /** The least recently answered comes first. */
  private readonly accounts = new Map<string, Account>();
  private readonly bucketMap = new BucketMap();
  private readonly lines = new Map<string, Slots>();
  private readonly listeners = new Set<() => void>();

  constructor(maxDelayMs: number, notes: SharedHostState | null) {
    this.maxDelayMs = maxDelayMs;
    this.notes = notes;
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

  isSpent(demand: Demand): boolean {
    return this.accounts.get(demand.account)?.spentWindow(this.bucketsOf(demand)) !== undefined;
  }

  isScarce(demand: Demand): boolean {
    return this.accounts.get(demand.account)?.isScarce(this.bucketsOf(demand)) ?? false;
  }

  /** How long the request must wait, given those that are under way. Infinity means until one of them ends. */
  waitMs(demand: Demand, underWay: readonly Demand[]): number {
    const account = this.accounts.get(demand.account);
    if (!account) return 0;
    const now = performance.now();
    const buckets = this.bucketsOf(demand);
    // A body that nobody reads would otherwise count for ever.
    const own = underWay.filter(
      (other) => other.account === demand.account && now - (other.answeredAt ?? now) < LONGEST_HOLD_MS,
    );
    const unanswered = own.filter(({ answeredAt }) => answeredAt === null).map((other) => this.bucketsOf(other));
    const dueAt = Math.max(account.spentWindow(buckets)?.resetAt ?? 0, account.rateAllowsAt(unanswered.length));
    if (dueAt > now) return dueAt - now;
    return account.isTakenUp(buckets, unanswered, own.length) ? Infinity : 0;
  }

  /** Waits until the limits have room, takes the host's turn, and starts again if the room has gone meanwhile. */
  async waitInLine<Permit extends { release(): void }>(
    demand: Demand,
    { urgent, signal }: { urgent: boolean; signal: AbortSignal },
    queue: Turns<Permit>,
  ): Promise<Permit> {
    this.waiting++;
    try {
      for (;;) {
        const line = this.lineOf(demand);
        const place = urgent ? null : await line.take(signal);
        const permit = await this.waitAtFront(demand, line, queue, signal).finally(place?.free);
        if (permit) return permit;
      }
    } finally {
      if (--this.waiting === 0) this.lines.clear();
    }
  }

  /** Makes those who wait look again. */
  wake(): void {
    for (const listener of this.listeners) listener();
  }

  answered(demand: Demand, head: ResponseHead, limits: PublishedLimits | null, sentAt: number): void {
    if (ageMs(head) > 0 || !(limits || this.accounts.has(demand.account))) return;
    this.accountFor(demand).answered(limits, this.bucketsOf(demand), sentAt);
    // An error may come from a server in front of the API, which knows nothing of its buckets.
    const buckets = limits?.buckets ?? [];
    if (buckets.length > 0 || (head.status < 400 && !this.bucketMap.isEmpty))
      this.bucketMap.learn(demand.route, buckets);
    // News of a scarce limit cannot wait for a reading of the note.
    if (this.isScarce(demand)) this.share(demand, null);
    else this.notes?.update(demand.note, (note) => this.share(demand, note));
    this.wake();
  }

  /** Takes in the note that other gates keep on the request's account. */
  adopt(demand: Demand, note: unknown): void {
    try {
      const state = shifted(note as Note, performance.now() - Date.now());
      this.accountFor(demand).adopt(state);
      this.bucketMap.adopt((note as Note).routes);
    } catch {
      // A damaged note is a missing one.
    }
  }

  /** Null if an answer has shown that the request draws on other buckets, and so belongs in another line. */
  private async waitAtFront<Permit extends { release(): void }>(
    demand: Demand,
    line: Slots,
    queue: Turns<Permit>,
    signal: AbortSignal,
  ): Promise<Permit | null> {
    while (this.lineOf(demand) === line) {
      const waitMs = queue.waitMs();
      if (waitMs > 0) {
        await this.wait(demand, waitMs, signal);
        continue;
      }
      const permit = await queue.takeTurn();
      if (queue.waitMs(permit) === 0) return permit;
      permit.release();
    }
    return null;
  }

  /** Throws if the wait is longer than the caller accepts. It ends early if anything changes. */
  private wait(demand: Demand, ms: number, signal: AbortSignal): Promise<void> {
    if (ms > this.maxDelayMs && ms < Infinity) {
      const bucket = this.accounts.get(demand.account)?.spentWindow(this.bucketsOf(demand))?.bucket;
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
  private lineOf(demand: Demand): Slots {
    const name = `${demand.account} ${JSON.stringify(this.bucketsOf(demand))}`;
    const line = this.lines.get(name) ?? new Slots(1, Infinity);
    this.lines.set(name, line);
    return line;
  }

  private share(demand: Demand, earlier: unknown): void {
    if (!this.notes) return;
    if (earlier) this.adopt(demand, earlier);
    const { state, bindsUntil } = this.accountFor(demand);
    const now = performance.now();
    const value: Note = { ...shifted(state, Date.now() - now), routes: this.bucketMap.latest(MOST_SHARED_ROUTES) };
    this.notes.write(demand.note, value, Math.max(bindsUntil - now, SHORTEST_NOTE_MS));
  }

  private bucketsOf(demand: Demand): Buckets {
    return this.bucketMap.isEmpty ? null : this.bucketMap.bucketsOf(demand.route);
  }

  private accountFor({ account: name }: Demand): Account {
    const account = this.accounts.get(name) ?? new Account();
    this.accounts.delete(name);
    this.accounts.set(name, account);
    if (this.accounts.size > MOST_ACCOUNTS) this.accounts.delete(this.accounts.keys().next().value as string);
    return account;
  }
}
