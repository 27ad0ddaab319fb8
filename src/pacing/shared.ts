import { createHash, randomUUID } from 'node:crypto';
import { unlessAborted, withDeadline } from '../support/async.js';
import { invalid } from '../support/expect.js';
import { describeError, jsonOrNull } from '../support/text.js';
import type { Quota } from './limits.js';
import { NoPermit } from './limits.js';

// Pacing across gates and processes: the contract of a `Pacer`, and a gate's side of it.

/** One request's claim on a host. */
export interface PacerClaim {
  /** Name and port. */
  host: string;
  /** The same in every call about one request. */
  owner: string;
  /** The least time between this request and those before and after it. */
  gapMs: number;
  /** How long the turn is held if its owner is not heard from again. */
  leaseMs: number;
  /** How long the request has been asking, so that the oldest can go first. */
  waitedMs: number;
}

export interface PacerAnswer {
  /** 0 gives the turn. Anything more says when to ask again. */
  waitMs: number;
  /** The full length of the gap that is being waited out, if the last request's gap was longer than this claim's. */
  gapMs?: number | undefined;
  /** The whole Retry-After that is being waited out, if any. */
  retryAfterMs?: number | undefined;
}

/** What a pacer knows of a host. */
export interface PacerMemory {
  /** How much of a pause is left, or 0. */
  waitMs: number;
  /** The whole of that pause, or 0. */
  retryAfterMs: number;
  /** In the order asked for. Null for a note that is missing or has expired. */
  notes: (string | null)[];
}

/**
 * Keeps one gap for a host among many gates. Each call must be atomic, and on one clock.
 * If `take` rejects or takes over two seconds, the request is refused with `pacer-unavailable`.
 */
export interface Pacer {
  /**
   * Gives the turn if nobody else holds it and the gap and any pause are over. The holder calls it again
   * to renew its lease. A lease that runs out counts as a request sent at that moment.
   */
  take(claim: PacerClaim): Promise<PacerAnswer>;
  /** Ends the claim, whether or not it had the turn. If `sent`, the gap counts from now; that may come twice. */
  release(claim: PacerClaim, sent: boolean): Promise<unknown>;
  /** Gives no turn at the host for `ms`, unless a longer pause is already running. */
  pause(host: string, ms: number): Promise<unknown>;
  /**
   * Keeps a note on the host for `ttlMs`, in place of any of that name. The text is opaque, and a name has only
   * letters, digits and `-`.
   */
  remember(host: string, name: string, text: string, ttlMs: number): Promise<unknown>;
  /** Reads the host's pause and the named notes, and changes nothing. */
  recall(host: string, names: readonly string[]): Promise<PacerMemory>;
}

const DEADLINE_MS = 2000;

/** How long a worker that died can hold anything. A live one renews its lease. */
export const LEASE_MS = 2000;

/** Puts a deadline on a call to a shared store. */
export function promptly<T>(call: () => Promise<T>): Promise<T> {
  return withDeadline(DEADLINE_MS, async () => call());
}

/** Renews a lease until the returned function is called. A failure only lets the lease run out. */
export function keepRenewing(renew: () => Promise<unknown>): () => void {
  const timer = setInterval(() => promptly(renew).catch(() => {}), LEASE_MS / 4).unref();
  return () => clearInterval(timer);
}

export function unavailable(why: string): NoPermit {
  return new NoPermit('pacer-unavailable', `the shared pacer is unavailable (${why})`, null);
}

export function isUnavailable(error: unknown): error is NoPermit {
  return error instanceof NoPermit && error.reason === 'pacer-unavailable';
}

/** A gate's connection to a shared pacer. */
export class PacerLink {
  readonly pacer: Pacer;
  private readonly notices = new Set<Promise<unknown>>();

  constructor(pacer: Pacer) {
    this.pacer = pacer;
  }

  /** Makes a call that a request waits for. If it fails, the request is refused. */
  ask<T>(question: (pacer: Pacer) => Promise<T>): Promise<T> {
    return promptly(() => question(this.pacer)).catch((error) => Promise.reject(unavailable(describeError(error))));
  }

  /** Makes a call that no request waits for. If it is lost, the next `ask` finds the pacer down. */
  tell(notice: (pacer: Pacer) => Promise<unknown>): Promise<unknown> {
    const delivery: Promise<unknown> = promptly(() => notice(this.pacer))
      .catch(() => {})
      .then(() => this.notices.delete(delivery));
    this.notices.add(delivery);
    return delivery;
  }

  /** Waits for every `tell`, so that the caller can close the pacer's connection without losing a Retry-After. */
  async settled(): Promise<void> {
    while (this.notices.size > 0) await Promise.all(this.notices);
  }
}

const parseNote = (text: string | null | undefined): unknown => jsonOrNull(text ?? '');

export interface Recalled extends Omit<PacerMemory, 'notes'> {
  notes: unknown[];
  /** False if this gate has written a note since it asked, so that these notes may be older than its own state. */
  current: boolean;
}

/** What gates tell one another about a host: its back-off, its challenges and its rate limits. */
export class SharedHostState {
  private readonly link: PacerLink;
  private readonly host: string;
  private writes = 0;
  /** Resolves once every note so far is stored, or lost. */
  written: Promise<unknown> = Promise.resolve();

  constructor(link: PacerLink, host: string) {
    this.link = link;
    this.host = host;
  }

  write(name: string, value: unknown, ttlMs: number): void {
    this.writes++;
    this.tell((pacer) => pacer.remember(this.host, name, JSON.stringify(value), Math.ceil(ttlMs)));
  }

  /** Reads a note and hands it to `rewrite`, for a note that other gates add to as well. */
  update(name: string, rewrite: (note: unknown) => void): void {
    this.tell(async (pacer) => rewrite(parseNote((await pacer.recall(this.host, [name])).notes[0])));
  }

  read(names: readonly string[]): Promise<Recalled> {
    const { writes } = this;
    return this.link.ask(async (pacer) => {
      const { waitMs, retryAfterMs, notes } = await pacer.recall(this.host, names);
      return { waitMs, retryAfterMs, notes: notes.map(parseNote), current: writes === this.writes };
    });
  }

  private tell(notice: (pacer: Pacer) => Promise<unknown>): void {
    this.written = Promise.all([this.written, this.link.tell(notice)]).then(() => {});
  }
}

/** Request times are rounded up to one of this many steps of a quota's window, which keeps its note small. */
const QUOTA_STEPS = 1000;
/** The site sees a request a little after it is written. */
const ARRIVAL_MS = 30;

/** The requests that all gates have sent in one quota's window, as counts by time, oldest first. */
class SharedQuota {
  readonly name: string;
  readonly quota: Quota;
  private counts: [at: number, requests: number][] = [];

  constructor(quota: Quota) {
    this.quota = quota;
    const origin = createHash('sha256').update(new URL(quota.origin).origin).digest('hex');
    // A note's name cannot hold a dot.
    this.name = `quota-${quota.perMs}-${origin.slice(0, 16)}`.replace('.', '-');
  }

  /** Takes the note, and gives the wait until one more request fits. */
  dueInMs(note: unknown): number {
    const { requests, perMs } = this.quota;
    const now = Date.now();
    const entries = (Array.isArray(note) ? note : []).filter(Array.isArray);
    this.counts = entries.filter(([at]) => at + perMs > now).map(([at, count]) => [Number(at), Number(count)]);
    let counted = 0;
    for (const [at, count] of this.counts.toReversed()) {
      counted += count;
      if (counted >= requests) return at + perMs - now;
    }
    return 0;
  }

  /** The note with one more request, sent now. */
  withOneMore(): string {
    const at = this.stepOf(Date.now());
    const last = this.counts.at(-1);
    return JSON.stringify(
      last?.[0] === at ? [...this.counts.slice(0, -1), [at, last[1] + 1]] : [...this.counts, [at, 1]],
    );
  }

  private stepOf(time: number): number {
    const stepMs = Math.ceil(this.quota.perMs / QUOTA_STEPS);
    return Math.ceil((time + ARRIVAL_MS) / stepMs) * stepMs;
  }
}

/** A turn that took this long to arrive, as after a stall of the process, has little lease left and is asked for again. */
const LATE_GRANT_MS = LEASE_MS * 0.75;
const MOST_LATE_GRANTS = 3;

/** One request's claim on its host at the shared pacer. It is made once the request is first in this gate's queue. */
export class SharedClaim {
  private readonly link: PacerLink;
  private readonly host: string;
  private readonly owner: string = randomUUID();
  private firstAskedAt: number | null = null;
  private last: { claim: PacerClaim; reply: Promise<unknown> } | null = null;
  private stopRenewing: (() => void) | null = null;
  private wasSent = false;
  private quotas: readonly SharedQuota[] = [];
  /** The writes that count this request. The next gate must see them, so the turn is held until they are done. */
  private counting: Promise<unknown> | undefined;

  constructor(link: PacerLink, host: string) {
    this.link = link;
    this.host = host;
  }

  /** Asks once. A turn that is given is held until `sent` or `leave`. */
  async ask(gapMs: number, signal: AbortSignal): Promise<PacerAnswer> {
    for (let tries = 0; tries < MOST_LATE_GRANTS; tries++) {
      const askedAt = performance.now();
      const reply = this.link.ask(() => this.take(gapMs));
      const answer = await unlessAborted(reply, signal);
      if (answer.waitMs > 0 || gapMs === 0) return answer;
      if (performance.now() - askedAt > LATE_GRANT_MS) continue;
      this.stopRenewing = keepRenewing(() => this.take(gapMs));
      return answer;
    }
    throw unavailable('its turns come too late to use');
  }

  /** How long each quota makes the request wait. Call it while the turn is held, so that nobody else counts. */
  async readQuotas(quotas: readonly Quota[], signal: AbortSignal): Promise<number[]> {
    this.quotas = quotas.map((quota) => new SharedQuota(quota));
    const names = this.quotas.map(({ name }) => name);
    const notes = await unlessAborted(
      this.link.ask(async (pacer) => (await pacer.recall(this.host, names)).notes),
      signal,
    );
    return this.quotas.map((quota, index) => quota.dueInMs(parseNote(notes[index])));
  }

  /** The request is on the wire, so the turn passes on, once the notes that are being `written` are stored. */
  sent(written?: Promise<unknown>): void {
    const { host, link } = this;
    const count = async (quota: SharedQuota): Promise<unknown> =>
      link.pacer.remember(host, quota.name, quota.withOneMore(), 2 * quota.quota.perMs + ARRIVAL_MS);
    this.counting = Promise.allSettled([...this.quotas.map(count), written]);
    this.wasSent = true;
    this.release();
  }

  /** Moves the moment of `sent` to now. Does nothing before it. */
  sentLater(): void {
    if (this.wasSent) this.release();
  }

  /** Gives up the turn, or the place in line, of a request that is not being sent. Does nothing after `sent`. */
  leave(): void {
    if (!this.wasSent) this.release();
  }

  private async take(gapMs: number): Promise<PacerAnswer> {
    const { host, owner } = this;
    this.firstAskedAt ??= performance.now();
    // With no gap to protect, nobody need wait for this request's connection.
    const leaseMs = gapMs > 0 ? LEASE_MS : 0;
    const claim = { host, owner, gapMs, leaseMs, waitedMs: performance.now() - this.firstAskedAt };
    const reply = this.link.pacer.take(claim);
    this.last = { claim, reply };
    const answer = await reply;
    if (!(answer?.waitMs >= 0)) throw invalid('answer from pacer.take', '{ waitMs }', answer);
    return answer;
  }

  private release(): void {
    const { last, wasSent } = this;
    this.stopRenewing?.();
    if (!last || (wasSent && last.claim.leaseMs === 0)) return;
    // A `take` that is still on its way could win the turn after we had given it up.
    this.link.tell((pacer) =>
      Promise.allSettled([last.reply, this.counting]).then(() => pacer.release(last.claim, wasSent)),
    );
  }
}
