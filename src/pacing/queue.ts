import { whenOver } from '../http/body.js';
import type { BodyStream, GateRequest, ResponseHead } from '../http/message.js';
import { onAbort, sleep, unlessAborted, withDeadline, yieldToLoop } from '../support/async.js';
import { LinkedList } from '../support/linked-list.js';
import type { Host, RedirectWaits } from './host.js';
import type { Delay, QuotaWindow, Slot, Slots, WaitCause } from './limits.js';
import { addDelays, LONGEST_HOLD_MS } from './limits.js';
import type { SharedClaim } from './shared.js';
import { isUnavailable } from './shared.js';
import type { SiteLimits } from './site-limits.js';
import { Demand } from './site-limits.js';

// One host's queue, and the permits that it gives out.

/** A request may reach the server later than it was written. If the answer is this quick, the gap counts from that. */
const QUICK_ANSWER_MS = 30;

/** What a request is for. The gate's own requests keep fewer limits than its caller's. */
export type RequestKind = 'page' | 'robots' | 'side-file';

export interface PermitRequest extends Pick<GateRequest, 'url' | 'method' | 'headers'> {
  kind: RequestKind;
  /** Null for a request that neither keeps a gap nor starts one. */
  gapMs: number | null;
  /** Its origin is exempt, so only quotas and `maxRate` bind it, and its answers hold nobody back. */
  exempt: boolean;
  redirected: boolean;
  /** It goes ahead of the requests that wait. */
  urgent: boolean;
  signal: AbortSignal;
}

/** Permission to send one request. */
export interface Permit {
  /** How long the request had to wait for it, and what chiefly for. Null if it did not wait. */
  waited: Delay | null;
  /** True if a pause, a challenge or a rate limit has come since it was given, and the request has not been sent. */
  readonly revoked: boolean;
  /** The request is going on the wire now. A further call moves that moment later. */
  sent(): void;
  answered(head: ResponseHead): void;
  /** The answer has begun, or none will come. Its socket counts for as long as `body` is arriving. */
  release(body?: BodyStream | null): void;
}

/** What the queues of one gate have in common. */
export interface QueueContext {
  sockets: Slots;
  redirectWaits: RedirectWaits;
}

/** A request, with what it must wait for beside the host's clock. */
interface Application {
  request: PermitRequest;
  quotas: readonly QuotaWindow[];
  demand: Demand;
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

interface Waiter extends Application {
  joinedAt: number;
  /** The queue's own totals when the request joined it. */
  totalsAtJoin: WaitTotals;
  /** False if it has passed the queue without a wait. */
  waited: boolean;
  grant(permit: HostPermit): void;
  refuse(error: unknown): void;
}

class HostPermit implements Permit {
  waited: Delay | null = null;
  /** When the request was written, and until then, when it was permitted. */
  sentAt: number;
  private readonly queue: HostQueue;
  readonly application: Application;
  private readonly socket: Slot;
  private readonly claim: SharedClaim | null;
  wasSent = false;
  private released = false;
  private readonly forget: () => void;
  private resolveEnd: (() => void) | null = null;
  private resolveUse: ((wasSent: boolean) => void) | null = null;

  constructor(queue: HostQueue, application: Application, socket: Slot, claim: SharedClaim | null) {
    this.queue = queue;
    this.application = application;
    this.socket = socket;
    this.claim = claim;
    this.sentAt = socket.takenAt;
    this.forget = queue.track(this);
  }

  get revoked(): boolean {
    const { queue, application } = this;
    return !this.wasSent && (queue.host.holds(application.request.url) || queue.limitWaitMs(application, this) > 0);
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
    const { request, quotas } = this.application;
    this.sentAt = performance.now();
    if (!this.wasSent) for (const quota of quotas) quota.count(this);
    this.wasSent = true;
    if (request.gapMs !== null) this.queue.host.clock.sent(request.gapMs, this.sentAt);
    this.claim?.sentLater();
    this.resolveUse?.(true);
  }

  answered(head: ResponseHead): void {
    const { queue, sentAt } = this;
    const { request, demand } = this.application;
    const { url, kind, gapMs, exempt } = request;
    if (exempt) return;
    const now = performance.now();
    demand.answeredAt = now;
    if (gapMs !== null && now - sentAt < QUICK_ANSWER_MS) {
      this.sentAt = now;
      queue.host.clock.seen(now);
      this.claim?.sentLater();
    }
    queue.context.redirectWaits.note(url, head);
    if (queue.host.answered(demand, kind === 'robots', head, sentAt)) queue.wake();
  }

  release(body: BodyStream | null = null): void {
    if (this.released) return;
    this.released = true;
    whenOver(body, () => {
      this.socket.free();
      this.forget();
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
  /** The permits whose answers have not ended, oldest first. */
  private readonly underWay = new LinkedList<HostPermit>();
  private serving = false;
  private waiting = 0;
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
      waiting: this.waiting + (limits?.waiting ?? 0),
      gapMs: clock.gapFor(this.first?.request.gapMs ?? 0),
      pausedUntil,
    };
  }

  /** The host's rate limits are looked at before the queue and after it, since an answer may change them meanwhile. */
  acquire(request: PermitRequest, quotas: readonly QuotaWindow[]): Permit | Promise<Permit> {
    const application = { request, quotas, demand: new Demand(request) };
    if (this.limitWaitMs(application) > 0) return this.acquireWithinLimits(application);
    const coming = this.takeTurn(application);
    if (!(coming instanceof Promise)) return coming;
    return coming.then((permit) => {
      if (this.limitWaitMs(application, permit) === 0) return permit;
      permit.release();
      return this.acquireWithinLimits(application, permit.waited);
    });
  }

  /** Counts a permit as under way, until the returned function is called. */
  track(permit: HostPermit): () => void {
    const node = this.underWay.push(permit);
    return () => {
      this.underWay.remove(node);
      this.host.limits?.wake();
    };
  }

  /** How long the host's rate limits make a request wait. One that has a permit goes before those given later. */
  limitWaitMs({ request, demand }: Application, own?: HostPermit): number {
    const { limits } = this.host;
    if (!limits || request.exempt) return 0;
    const permits = this.underWay.values;
    const place = own ? permits.indexOf(own) : Infinity;
    const ahead = permits.filter((permit, index) => index < place || permit.wasSent);
    return limits.waitMs(
      demand,
      ahead.map(({ application }) => application.demand),
    );
  }

  private async acquireWithinLimits(application: Application, waited: Delay | null = null): Promise<Permit> {
    const { request, demand } = application;
    const startedAt = performance.now();
    const permit = await (this.host.limits as SiteLimits).waitInLine<HostPermit>(demand, request, {
      waitMs: (own) => this.limitWaitMs(application, own),
      takeTurn: () => this.takeTurn(application),
    });
    permit.waited = addDelays(waited, { ms: performance.now() - startedAt, cause: 'rate-limit' });
    return permit;
  }

  private takeTurn(application: Application): HostPermit | Promise<HostPermit> {
    const { request, quotas } = application;
    if (request.gapMs === null) return this.acquireWithoutGap(application);
    this.host.refuseIfChallenged(request.url);
    const mustWait = this.serving || this.full || this.dueIn(application) > 0;
    const unpaced = request.gapMs === 0 && quotas.length === 0 && !this.host.shared;
    const socket = unpaced && !mustWait ? this.context.sockets.takeNow() : null;
    if (socket) return this.createPermit(application, socket);
    this.refuseLongWait(application);
    const permit = this.join(application, mustWait);
    if (!this.serving) void this.serve();
    return permit;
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

  private dueIn({ request, quotas }: Application): number {
    return quotas.reduce((ms, quota) => Math.max(ms, quota.dueInMs), this.host.clock.dueIn(request.gapMs ?? 0));
  }

  private refuseLongWait({ request, quotas }: Application): void {
    this.host.clock.refuseLongWait(request.gapMs ?? 0);
    for (const quota of quotas) quota.refuseLongWait(this.host.settings.maxDelayMs);
  }

  private createPermit(application: Application, socket: Slot, claim: SharedClaim | null = null): HostPermit {
    this.pending++;
    return new HostPermit(this, application, socket, claim);
  }

  /** A request for robots.txt passes the queue, whose requests may all be waiting for that very file. */
  private async acquireWithoutGap(application: Application): Promise<HostPermit> {
    const { signal } = application.request;
    // It counts as pending while it waits, so that the host is not forgotten.
    this.pending++;
    try {
      await this.host.waitOutPause(application.demand, signal);
      return this.createPermit(application, await this.context.sockets.take(signal));
    } finally {
      this.permitReleased();
    }
  }

  private join({ request, quotas, demand }: Application, waited: boolean): Promise<HostPermit> {
    const list = request.urgent ? this.urgent : this.ordinary;
    return new Promise((resolve, reject) => {
      let left = false;
      const leave = (): void => {
        left = true;
        stopListening();
        list.remove(node);
        this.waiting--;
      };
      const grant = (permit: HostPermit): void => {
        leave();
        resolve(permit);
      };
      const refuse = (error: unknown): void => {
        if (left) return;
        if (this.first === node.value) this.wake();
        leave();
        reject(error);
      };
      const { first } = this;
      const node = list.push({
        request,
        quotas,
        demand,
        joinedAt: performance.now(),
        totalsAtJoin: this.totals,
        waited,
        grant,
        refuse,
      });
      this.waiting++;
      const stopListening = onAbort(request.signal, () => refuse(request.signal.reason));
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
    const { gapMs } = waiter.request;
    const { sockets } = this.context;
    for (;;) {
      await this.waitUntilDue(waiter, signal);
      const vacant = sockets.takeNow();
      const socket = vacant ?? (await this.waitCounting(waiter, 'sockets', sockets.take(signal)));
      let delay: Delay | null = null;
      try {
        if (!vacant) await this.waitUntilDue(waiter, signal);
        if (claim) delay = await this.host.askOtherGates(claim, waiter.demand, gapMs ?? 0, waiter.quotas, signal);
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
    const { request, quotas } = waiter;
    for (;;) {
      this.host.refuseIfChallenged(request.url);
      this.refuseLongWait(waiter);
      const waitMs = this.dueIn(waiter);
      if (waitMs > 0) {
        const forQuota = quotas.some(({ dueInMs }) => dueInMs > this.host.clock.dueIn(request.gapMs ?? 0));
        await this.waitCounting(
          waiter,
          forQuota ? 'quota' : this.host.clock.causeOfWait(request.gapMs ?? 0),
          sleep(waitMs, signal),
        );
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
    const permit = this.createPermit(waiter, socket, claim);
    permit.waited = this.waitOf(waiter);
    // Other gates cannot see this request, so near a limit they wait until its answer has been shared.
    const ended = claim && this.host.limits?.isScarce(waiter.demand) ? permit.ended() : null;
    waiter.grant(permit);
    if (waiter.request.gapMs !== 0 || waiter.quotas.length > 0 || ended) {
      if (!(await permit.used())) return;
      // Clients announce a request just before they write it, and the event loop can stall in between.
      await yieldToLoop();
      this.host.clock.seen(performance.now());
    }
    if (ended) await withDeadline(LONGEST_HOLD_MS, () => ended).catch(() => {});
    claim?.sent(this.host.notes?.written);
  }
}
