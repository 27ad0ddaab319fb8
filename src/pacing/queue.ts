import { whenOver } from '../http/body.js';
import type { BodyStream, ResponseHead } from '../http/message.js';
import { onAbort, sleep, unlessAborted, withDeadline, yieldToLoop } from '../support/async.js';
import { LinkedList } from '../support/linked-list.js';
import type { Host, RedirectWaits } from './host.js';
import type { Delay, Slot, Slots, WaitCause } from './limits.js';
import { LONGEST_HOLD_MS } from './limits.js';
import type { PacedRequest, Permit } from './request.js';
import type { SharedClaim } from './shared.js';
import { isUnavailable } from './shared.js';

// One host's queue, and the permits that it gives out.

/** A request may reach the server later than it was written. After an answer this quick, the gap counts from the answer. */
const QUICK_ANSWER_MS = 30;

/** What the queues of one gate have in common. */
export interface QueueContext {
  sockets: Slots;
  redirectWaits: RedirectWaits;
}

/** How long a queue has been held up, by cause. */
type WaitTotals = Readonly<Partial<Record<WaitCause, number>>>;

export interface HostStats {
  /** With its port, or a domain under `paceBy: 'domain'`. */
  host: string;
  waiting: number;
  gapMs: number;
  pausedUntil: Date | null;
}

interface Waiter {
  paced: PacedRequest;
  joinedAt: number;
  /** The queue's own totals when the request joined it. */
  totalsAtJoin: WaitTotals;
  /** False if it has passed the queue without a wait. */
  waited: boolean;
  grant(permit: Permit): void;
  refuse(error: unknown): void;
}

class HostPermit implements Permit {
  waited: Delay | null = null;
  /** When the request was written, and until then, when it was permitted. */
  sentAt: number;
  private readonly queue: HostQueue;
  private readonly paced: PacedRequest;
  private readonly socket: Slot;
  private readonly claim: SharedClaim | null;
  private readonly stopCounting: () => void;
  private released = false;
  private resolveEnd: (() => void) | null = null;
  private resolveUse: ((wasSent: boolean) => void) | null = null;

  constructor(queue: HostQueue, paced: PacedRequest, socket: Slot, claim: SharedClaim | null) {
    this.queue = queue;
    this.paced = paced;
    this.socket = socket;
    this.claim = claim;
    this.sentAt = socket.takenAt;
    this.stopCounting = queue.host.countAsUnderWay(paced);
  }

  get revoked(): boolean {
    return !this.paced.wasSent && this.queue.host.holds(this.paced);
  }

  /** Resolves to true when the request is sent, or to false if the permit is released first. */
  used(): Promise<boolean> {
    return new Promise((resolve) => {
      this.resolveUse = resolve;
    });
  }

  /** Resolves when the request has failed, or its whole answer has come. */
  ended(): Promise<void> {
    return new Promise((resolve) => {
      this.resolveEnd = resolve;
    });
  }

  sent(): void {
    const { request, quotas, wasSent } = this.paced;
    this.sentAt = performance.now();
    if (!wasSent) for (const quota of quotas) quota.count(this);
    this.paced.wasSent = true;
    if (request.gapMs !== null) this.queue.host.clock.sent(request.gapMs, this.sentAt);
    this.claim?.sentLater();
    this.resolveUse?.(true);
  }

  answered(head: ResponseHead): void {
    const { queue, paced, sentAt } = this;
    const { url, gapMs, exempt } = paced.request;
    if (exempt) return;
    const now = performance.now();
    paced.answeredAt = now;
    if (gapMs !== null && now - sentAt < QUICK_ANSWER_MS) {
      this.sentAt = now;
      queue.host.clock.seen(now);
      this.claim?.sentLater();
    }
    queue.context.redirectWaits.note(url, head);
    if (queue.host.answered(paced, head, sentAt)) queue.wake();
  }

  release(body: BodyStream | null = null): void {
    if (this.released) return;
    this.released = true;
    whenOver(body, () => {
      this.socket.free();
      this.stopCounting();
      this.resolveEnd?.();
    });
    this.resolveUse?.(false);
    this.queue.permitReleased();
  }
}

/** Gives out one host's permits: to urgent requests first, and otherwise in order. */
export class HostQueue {
  readonly host: Host;
  readonly context: QueueContext;
  private readonly urgent = new LinkedList<Waiter>();
  private readonly ordinary = new LinkedList<Waiter>();
  private serving = false;
  private totals: WaitTotals = {};
  /** What the queue last waited for. */
  cause: WaitCause = 'gap';
  /** How many permits have been given and not released. */
  private pending = 0;
  private onReleased: (() => void) | null = null;
  /** Aborted to make the serving loop look at the queue again. */
  private alarm: AbortController | null = null;

  constructor(host: Host, context: QueueContext) {
    this.host = host;
    this.context = context;
  }

  /** Nobody waits and nothing is owed, so the host can be forgotten. */
  get idle(): boolean {
    return !this.serving && this.pending === 0 && this.host.idle;
  }

  get stats(): HostStats {
    const { name, clock, pausedUntil, limits } = this.host;
    return {
      host: name,
      waiting: this.urgent.size + this.ordinary.size + (limits?.waiting ?? 0),
      gapMs: clock.gapFor(this.first?.paced.request.gapMs ?? 0),
      pausedUntil,
    };
  }

  /** The host's rate limits are looked at before the queue and after it, since an answer may change them meanwhile. */
  acquire(paced: PacedRequest): Permit | Promise<Permit> {
    const { host } = this;
    const takeTurn = (): Permit | Promise<Permit> => this.takeTurn(paced);
    if (host.limits?.holds(paced)) return host.limits.waitInLine(paced, takeTurn);
    const coming = takeTurn();
    if (!(coming instanceof Promise)) return coming;
    return coming.then((permit) => {
      if (!host.limits?.holds(paced)) return permit;
      permit.release();
      return host.limits.waitInLine(paced, takeTurn, permit.waited);
    });
  }

  refuseAll(error: Error): void {
    while (this.first) this.first.refuse(error);
  }

  wake(): void {
    this.alarm?.abort();
    this.alarm = null;
  }

  permitReleased(): void {
    this.pending--;
    this.onReleased?.();
  }

  private get first(): Waiter | undefined {
    return this.urgent.first ?? this.ordinary.first;
  }

  private get full(): boolean {
    return this.pending >= this.host.settings.maxPending;
  }

  private dueIn({ request, quotas }: PacedRequest): number {
    return quotas.reduce((ms, quota) => Math.max(ms, quota.dueInMs), this.host.clock.dueIn(request.gapMs ?? 0));
  }

  private refuseLongWait({ request, quotas }: PacedRequest): void {
    this.host.clock.refuseLongWait(request.gapMs ?? 0);
    for (const quota of quotas) quota.refuseLongWait(this.host.settings.maxDelayMs);
  }

  private createPermit(paced: PacedRequest, socket: Slot, claim: SharedClaim | null = null): HostPermit {
    this.pending++;
    return new HostPermit(this, paced, socket, claim);
  }

  private takeTurn(paced: PacedRequest): Permit | Promise<Permit> {
    const { request, quotas } = paced;
    if (request.gapMs === null) return this.acquireWithoutGap(paced);
    this.host.refuseIfChallenged(request.url);
    const mustWait = this.serving || this.full || this.dueIn(paced) > 0;
    const needsNoTurn = request.gapMs === 0 && quotas.length === 0 && !this.host.shared;
    const socket = needsNoTurn && !mustWait ? this.context.sockets.takeNow() : null;
    if (socket) return this.createPermit(paced, socket);
    this.refuseLongWait(paced);
    const permit = this.join(paced, mustWait);
    if (!this.serving) void this.serve();
    return permit;
  }

  /** A request for robots.txt passes the queue, whose requests may all be waiting for that very file. */
  private async acquireWithoutGap(paced: PacedRequest): Promise<Permit> {
    // It counts as pending while it waits, so that the host is not forgotten.
    this.pending++;
    try {
      await this.host.waitOutPause(paced);
      return this.createPermit(paced, await this.context.sockets.take(paced.request.signal));
    } finally {
      this.permitReleased();
    }
  }

  private join(paced: PacedRequest, waited: boolean): Promise<Permit> {
    const { urgent, signal } = paced.request;
    const list = urgent ? this.urgent : this.ordinary;
    return new Promise((resolve, reject) => {
      const leave = (): void => {
        stopListening();
        list.remove(node);
      };
      const grant = (permit: Permit): void => {
        leave();
        resolve(permit);
      };
      const refuse = (error: unknown): void => {
        if (this.first === node.value) this.wake();
        leave();
        reject(error);
      };
      const { first } = this;
      const node = list.push({ paced, joinedAt: performance.now(), totalsAtJoin: this.totals, waited, grant, refuse });
      const stopListening = onAbort(signal, () => refuse(signal.reason));
      // An urgent request has overtaken the one that is being served.
      if (first && first !== this.first) {
        first.waited = true;
        this.wake();
      }
    });
  }

  /** With a shared pacer, only the first request in the queue asks it. */
  private async serve(): Promise<void> {
    this.serving = true;
    for (let waiter = this.first; waiter; waiter = this.first) {
      this.alarm ??= new AbortController();
      const { signal } = this.alarm;
      const claim = this.host.createClaim();
      try {
        await this.serveOne(waiter, claim, signal);
      } catch (error) {
        // Refused one at a time, each request would wait out the pacer's deadline anew.
        if (isUnavailable(error)) this.refuseAll(error);
        else if (error !== signal.reason) waiter.refuse(error);
      }
      claim?.leave();
    }
    this.serving = false;
  }

  /** The socket is taken before the shared pacer is asked, so that the sockets bound the calls to the pacer too. */
  private async serveOne(waiter: Waiter, claim: SharedClaim | null, signal: AbortSignal): Promise<void> {
    const { sockets } = this.context;
    for (;;) {
      await this.waitUntilDue(waiter, signal);
      const vacant = sockets.takeNow();
      const socket = vacant ?? (await this.waitCounting(waiter, 'sockets', sockets.take(signal)));
      let delay: Delay | null = null;
      try {
        if (!vacant) await this.waitUntilDue(waiter, signal);
        if (claim) delay = await this.host.askOtherGates(claim, waiter.paced, signal);
        signal.throwIfAborted();
      } catch (error) {
        socket.free();
        throw error;
      }
      if (!delay) return this.handOver(waiter, socket, claim);
      socket.free();
      await this.waitCounting(waiter, delay.cause, sleep(delay.ms, signal));
    }
  }

  private async waitUntilDue(waiter: Waiter, signal: AbortSignal): Promise<void> {
    const { paced } = waiter;
    const { clock } = this.host;
    const gapMs = paced.request.gapMs ?? 0;
    for (;;) {
      this.host.refuseIfChallenged(paced.request.url);
      this.refuseLongWait(paced);
      const waitMs = this.dueIn(paced);
      if (waitMs > 0) {
        const forQuota = paced.quotas.some(({ dueInMs }) => dueInMs > clock.dueIn(gapMs));
        await this.waitCounting(waiter, forQuota ? 'quota' : clock.causeOfWait(gapMs), sleep(waitMs, signal));
        // After a stall, timers run before sockets are read, and a 429 may be waiting in one.
        await yieldToLoop();
        signal.throwIfAborted();
      } else if (this.full) {
        await this.waitCounting(waiter, 'max-pending', this.nextRelease(signal));
      } else {
        return;
      }
    }
  }

  /** Every request in the queue waits for whatever its first one does, so the time is counted for the queue. */
  private async waitCounting<T>(waiter: Waiter, cause: WaitCause, wait: Promise<T>): Promise<T> {
    const startedAt = performance.now();
    waiter.waited = true;
    this.cause = cause;
    try {
      return await wait;
    } finally {
      this.totals = { ...this.totals, [cause]: (this.totals[cause] ?? 0) + performance.now() - startedAt };
    }
  }

  private waitOf({ joinedAt, totalsAtJoin, waited }: Waiter): Delay | null {
    if (!waited) return null;
    const shareOf = (cause: WaitCause): number => (this.totals[cause] ?? 0) - (totalsAtJoin[cause] ?? 0);
    const causes = Object.keys(this.totals) as WaitCause[];
    const cause = causes.reduce((chief, other) => (shareOf(other) > shareOf(chief) ? other : chief), this.cause);
    return { ms: performance.now() - joinedAt, cause };
  }

  private nextRelease(signal: AbortSignal): Promise<void> {
    return unlessAborted(new Promise<void>((resolve) => (this.onReleased = resolve)), signal);
  }

  /** Holds the queue while a connection is made, or the next request could overtake this one. */
  private async handOver(waiter: Waiter, socket: Slot, claim: SharedClaim | null): Promise<void> {
    const { paced } = waiter;
    const permit = this.createPermit(paced, socket, claim);
    permit.waited = this.waitOf(waiter);
    // Other gates cannot see this request, so near a limit they wait until its answer has been shared.
    const ended = claim && this.host.limits?.isScarce(paced) ? permit.ended() : null;
    waiter.grant(permit);
    if (paced.request.gapMs !== 0 || paced.quotas.length > 0 || ended) {
      if (!(await permit.used())) return;
      // Clients announce a request just before they write it, and the event loop can stall in between.
      await yieldToLoop();
      this.host.clock.seen(performance.now());
    }
    if (ended) await withDeadline(LONGEST_HOLD_MS, () => ended).catch(() => {});
    claim?.sent(this.host.notes?.written);
  }
}
