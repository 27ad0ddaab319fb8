import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { ResponseHead } from '../http/message.js';
import { isRedirect, locationOf } from '../http/redirects.js';
import { sleep, unlessAborted } from '../support/async.js';
import { LinkedList } from '../support/linked-list.js';
import { wireUrl } from '../support/url.js';
import { blockNotes, ChallengeBlocks } from './challenges.js';
import type { Delay, DelayLimits, Quota, QuotaWindow, WaitCause } from './limits.js';
import { refuseIfTooLong } from './limits.js';
import { restraintOf } from './published-limits.js';
import type { PacedRequest } from './request.js';
import { challengerOf, isOverloaded, retryAfterMs } from './responses.js';
import type { PacerLink, Recalled } from './shared.js';
import { isUnavailable, SharedClaim, SharedHostState } from './shared.js';
import { limitsNote, SiteLimits } from './site-limits.js';

// What is known of one host: when it was last asked, and what its answers have asked of us.

export interface PacingSettings extends DelayLimits {
  challengeTtlMs: number;
  maxPending: number;
  maxRate: number;
  paceBy: 'host' | 'domain';
  quotas: readonly Quota[];
}

/** When one host may next be asked. It runs on the monotonic clock. */
class HostClock {
  private readonly limits: DelayLimits;
  private lastSentAt = -Infinity;
  private lastGapMs = 0;
  private pausedUntil = -Infinity;
  private pauseMs = 0;
  private pauseCause: WaitCause = 'retry-after';

  constructor(limits: DelayLimits) {
    this.limits = limits;
  }

  get pauseLeftMs(): number {
    return Math.max(0, this.pausedUntil - performance.now());
  }

  /** How long a request with this gap must still wait. If the last request had a longer gap, that one applies. */
  dueIn(gapMs: number): number {
    return Math.max(this.lastSentAt + this.gapFor(gapMs), this.pausedUntil) - performance.now();
  }

  /** The gap that a request keeps, given the one that it asks for. */
  gapFor(gapMs: number): number {
    return Math.max(gapMs, this.lastGapMs);
  }

  causeOfWait(gapMs: number): WaitCause {
    const gap = this.gapFor(gapMs);
    if (this.pausedUntil > this.lastSentAt + gap) return this.pauseCause;
    return gap > this.limits.minDelayMs ? 'crawl-delay' : 'gap';
  }

  refuseLongWait(gapMs: number): void {
    const now = performance.now();
    const gap = this.gapFor(gapMs);
    const wait = {
      gapMs: now < this.lastSentAt + gap ? gap : 0,
      retryAfterMs: now < this.pausedUntil ? this.pauseMs : 0,
      waitMs: this.dueIn(gapMs),
    };
    refuseIfTooLong(wait, this.limits);
  }

  refuseLongPause(): void {
    const waitMs = this.pauseLeftMs;
    if (waitMs > 0) refuseIfTooLong({ retryAfterMs: this.pauseMs, waitMs }, this.limits);
  }

  sent(gapMs: number, at: number): void {
    this.lastSentAt = at;
    this.lastGapMs = gapMs;
  }

  /** The server may have seen the last request as late as this. */
  seen(at: number): void {
    this.lastSentAt = at;
  }

  pause({ ms, cause }: Delay): void {
    const until = performance.now() + ms;
    if (until <= this.pausedUntil) return;
    this.pausedUntil = until;
    this.pauseMs = ms;
    this.pauseCause = cause;
  }
}

const BACKOFF_NOTE = 'backoff';

const FIRST_HOLD_MS = 1000;
/** The back-off is forgotten once this long has passed since its last hold ended. */
const KEPT_MS = 60 * 60 * 1000;

/** How long a host is held when it is overloaded and names no wait. */
export class Backoff {
  private readonly longestMs: number;
  private readonly notes: SharedHostState | null;
  private lastHoldMs = 0;
  private raisedAt = -Infinity;
  private keptUntil = -Infinity;

  constructor(longestMs: number, notes: SharedHostState | null) {
    this.longestMs = Math.floor(longestMs);
    this.notes = notes;
  }

  get active(): boolean {
    return this.lastHoldMs > 0 && performance.now() < this.keptUntil;
  }

  /** Doubles the hold and returns it. A request that was under way at the last doubling adds nothing. */
  raise(sentAt: number): number {
    if (sentAt <= this.raisedAt) return 0;
    this.raisedAt = performance.now();
    this.change(Math.min(Math.max(FIRST_HOLD_MS, this.active ? this.lastHoldMs * 2 : 0), this.longestMs));
    return this.lastHoldMs;
  }

  /** A success undoes one doubling. */
  ease(sentAt: number): void {
    if (this.active && sentAt > this.raisedAt) this.change(this.lastHoldMs > FIRST_HOLD_MS ? this.lastHoldMs / 2 : 0);
  }

  /** Takes over the hold that another gate has stored. */
  adopt(note: unknown): void {
    if (typeof note === 'number') this.keep(note);
  }

  private change(holdMs: number): void {
    this.keep(holdMs);
    this.notes?.write(BACKOFF_NOTE, holdMs, holdMs + KEPT_MS);
  }

  private keep(holdMs: number): void {
    this.lastHoldMs = holdMs;
    this.keptUntil = performance.now() + holdMs + KEPT_MS;
  }
}

const MOST_REDIRECT_TARGETS = 1024;

/** A redirect's Retry-After also binds the request for its target, which may be on another host. */
export class RedirectWaits {
  private readonly limits: DelayLimits;
  /** By target. Most gates never need it. */
  private clocks: LRUCache<string, HostClock> | null = null;

  constructor(limits: DelayLimits) {
    this.limits = limits;
  }

  note(url: URL, head: ResponseHead): void {
    const waitMs = isRedirect(head) ? retryAfterMs(head) : 0;
    const target = waitMs > 0 && URL.parse(locationOf(head.headers) ?? '', url.href);
    if (!target) return;
    const clock = new HostClock(this.limits);
    clock.pause({ ms: waitMs, cause: 'retry-after' });
    this.clocks ??= new LRUCache({ max: MOST_REDIRECT_TARGETS });
    this.clocks.set(wireUrl(target), clock);
  }

  /** Undefined if there is nothing to wait for. */
  wait(url: URL, redirected: boolean, signal: AbortSignal): Promise<void> | undefined {
    const clock = this.clocks?.get(wireUrl(url));
    if (!clock?.pauseLeftMs) return undefined;
    // A client may follow the redirect by itself, so any request for the target waits. Only a known hop is refused for
    // a long wait, or one site could close another site's URL.
    if (!redirected && clock.pauseLeftMs > this.limits.maxDelayMs) return undefined;
    if (redirected) clock.refuseLongPause();
    return sleep(clock.pauseLeftMs, signal).then(() => this.wait(url, redirected, signal));
  }
}

/** Name and port. `example.com.` is the same server as `example.com`. */
export function hostOf(url: URL): string {
  return url.hostname.endsWith('.') ? url.host.replace(/\.(?=:\d+$|$)/, '') : url.host;
}

/** What one host's answers have asked of us, here and through a shared pacer. */
export class Host {
  readonly settings: PacingSettings;
  readonly clock: HostClock;
  readonly name: string;
  /** Null until the host has published a rate limit. */
  limits: SiteLimits | null = null;
  readonly notes: SharedHostState | null;
  private readonly link: PacerLink | null;
  private readonly backoff: Backoff;
  private readonly blocks: ChallengeBlocks;
  /** The requests that have a permit and whose answers have not ended, oldest first. */
  private readonly underWay = new LinkedList<PacedRequest>();
  /** The end of another gate's pause, for `stats()`. Requests ask the pacer, so deleting its pause lifts the wait. */
  private sharedPauseEnd = 0;

  constructor(name: string, settings: PacingSettings, link: PacerLink | null) {
    this.name = name;
    this.settings = settings;
    this.link = link;
    this.notes = link && new SharedHostState(link, name);
    this.clock = new HostClock(settings);
    this.backoff = new Backoff(settings.maxDelayMs, this.notes);
    this.blocks = new ChallengeBlocks(settings.challengeTtlMs, this.notes);
  }

  get shared(): boolean {
    return this.link !== null;
  }

  /** Nothing would be lost by forgetting it. */
  get idle(): boolean {
    return this.clock.dueIn(0) <= 0 && !this.backoff.active && !this.blocks.active && (this.limits?.idle ?? true);
  }

  get pausedUntil(): Date | null {
    const leftMs = Math.max(
      this.clock.pauseLeftMs,
      Math.max(this.sharedPauseEnd, this.limits?.spentUntil ?? 0) - performance.now(),
    );
    return leftMs > 0 ? new Date(Date.now() + leftMs) : null;
  }

  /** True if a pause, a challenge or a rate limit stands in the request's way. */
  holds(paced: PacedRequest): boolean {
    return (
      this.clock.pauseLeftMs > 0 || Boolean(this.blocks.refusalFor(paced.request.url) ?? this.limits?.holds(paced))
    );
  }

  /** Counts the request until the returned function is called, in case an answer publishes a limit meanwhile. */
  countAsUnderWay(paced: PacedRequest): () => void {
    const node = this.underWay.push(paced);
    return () => {
      this.underWay.remove(node);
      this.limits?.wake();
    };
  }

  refuseIfChallenged(url: URL): void {
    const refusal = this.blocks.refusalFor(url);
    if (refusal) throw refusal;
  }

  /** Takes note of an answer. True if that holds back the whole host, or its URL. */
  answered(paced: PacedRequest, head: ResponseHead, sentAt: number): boolean {
    const forRobots = paced.request.kind === 'robots';
    const challenger = challengerOf(head.headers);
    if (challenger) this.blocks.challenged(paced.request.url, challenger);
    // A site may well serve robots.txt freely while it turns away requests for its pages.
    else if (!forRobots) this.blocks.passed();
    if (!challenger && !forRobots && head.status < 500 && !isOverloaded(head.status)) this.backoff.ease(sentAt);

    const { limits, pauseMs, needsBackoff } = restraintOf(head, paced);
    (limits ? this.requireLimits() : this.limits)?.answered(paced, head, limits, sentAt);

    const pause: Delay = needsBackoff
      ? { ms: this.backoff.raise(sentAt), cause: 'backoff' }
      : { ms: pauseMs, cause: 'retry-after' };
    if (pause.ms > 0) {
      this.clock.pause(pause);
      this.link?.tell((pacer) => pacer.pause(this.name, pause.ms));
    }
    return pause.ms > 0 || challenger !== null;
  }

  /** Starts a gap for the request for robots.txt, whose Crawl-delay was not known when it was sent. */
  countRequest(gapMs: number): void {
    this.clock.sent(gapMs, performance.now());
    const claim = { host: this.name, owner: randomUUID(), gapMs, leaseMs: 0, waitedMs: 0 };
    this.link?.tell((pacer) => pacer.release(claim, true));
  }

  createClaim(): SharedClaim | null {
    return this.link && new SharedClaim(this.link, this.name);
  }

  /** Asks the shared pacer for the turn. Null gives it, and a delay says when to ask again. */
  async askOtherGates(claim: SharedClaim, paced: PacedRequest, signal: AbortSignal): Promise<Delay | null> {
    const { quotas } = paced;
    const ownGapMs = paced.request.gapMs ?? 0;
    // Only one gate at a time may count against a quota or a scarce limit. Any gap above 0 makes the turn exclusive.
    const gapToClaim = (): number => Math.max(ownGapMs, quotas.length > 0 || this.limits?.isScarce(paced) ? 1 : 0);
    const claimedGapMs = gapToClaim();
    const [answer] = await Promise.all([claim.ask(claimedGapMs, signal), this.recall(paced, signal)]);
    // The other gates' notes may have shown the limit to be scarce.
    if (gapToClaim() > claimedGapMs) return this.askOtherGates(claim, paced, signal);
    const { waitMs, gapMs = 0, retryAfterMs = 0 } = answer;
    if (waitMs === 0) return quotas.length > 0 ? this.checkQuotas(claim, quotas, signal) : null;
    // The pacer's answer during a pause does not say whether the gap is over, so only the pause is judged now.
    const gapOwed = retryAfterMs > 0 ? 0 : Math.max(gapMs, ownGapMs);
    refuseIfTooLong({ gapMs: gapOwed, retryAfterMs, waitMs }, this.settings);
    if (retryAfterMs > 0) return { ms: waitMs, cause: 'retry-after' };
    return { ms: waitMs, cause: gapOwed > Math.max(1, this.settings.minDelayMs) ? 'crawl-delay' : 'gap' };
  }

  /** For robots.txt, which keeps no gap. It goes ahead while the shared pacer is down, so that `check` works. */
  async waitOutPause(paced: PacedRequest): Promise<void> {
    const { signal } = paced.request;
    for (;;) {
      const shared = await this.recall(paced, signal).catch((error) => {
        if (!isUnavailable(error)) throw error;
      });
      this.refuseIfChallenged(paced.request.url);
      this.clock.refuseLongPause();
      if (shared) refuseIfTooLong(shared, this.settings);
      const waitMs = Math.max(this.clock.pauseLeftMs, shared?.waitMs ?? 0);
      if (waitMs === 0) return;
      await sleep(waitMs, signal);
    }
  }

  private requireLimits(): SiteLimits {
    this.limits ??= new SiteLimits(this.settings.maxDelayMs, this.notes, this.underWay);
    return this.limits;
  }

  /** Gives the turn back if the gates together have used up a quota. */
  private async checkQuotas(
    claim: SharedClaim,
    quotas: readonly QuotaWindow[],
    signal: AbortSignal,
  ): Promise<Delay | null> {
    const waits = await claim.readQuotas(
      quotas.map(({ quota }) => quota),
      signal,
    );
    for (const [index, quota] of quotas.entries()) quota.refuseLongWait(this.settings.maxDelayMs, waits[index]);
    const ms = Math.max(...waits);
    if (ms <= 0) return null;
    claim.leave();
    return { ms, cause: 'quota' };
  }

  /** Learns what other gates have met, and throws if that closes the URL. */
  private async recall(paced: PacedRequest, signal: AbortSignal): Promise<Recalled | undefined> {
    if (!this.notes) return undefined;
    const recalled = await unlessAborted(
      this.notes.read([BACKOFF_NOTE, limitsNote(paced), ...blockNotes(paced.request.url)]),
      signal,
    );
    const [backoff, limits, ...blocks] = recalled.notes;
    if (limits) this.requireLimits().adopt(paced, limits);
    this.sharedPauseEnd = performance.now() + recalled.waitMs;
    if (recalled.current) this.backoff.adopt(backoff);
    this.blocks.adopt(blocks, recalled.current);
    return recalled;
  }
}
