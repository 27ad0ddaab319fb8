import { yieldToLoop } from '../support/async.js';
import { ANONYMOUS, Route } from './buckets.js';
import type { PacingSettings } from './host.js';
import { Host, hostOf, RedirectWaits } from './host.js';
import type { Delay, WaitCause } from './limits.js';
import { addDelays, MaxRate, QuotaWindow, Slots } from './limits.js';
import type { HostStats, QueueContext } from './queue.js';
import { HostQueue } from './queue.js';
import { PacedRequest, type Permit, type PermitRequest } from './request.js';
import type { Pacer } from './shared.js';
import { PacerLink } from './shared.js';

/** Together with as many idle connections, this leaves a program half of the usual 1,024 descriptors. */
const MOST_REQUESTS_AT_ONCE = 256;
const FEWEST_HOSTS_TO_FORGET = 1024;

type QueueNameOf = (url: URL) => string;

/** The list is large, so it is loaded only for a gate that asks for it. An address has no domain. */
async function byDomain(): Promise<QueueNameOf> {
  const { getDomain } = await import('tldts');
  return (url) => getDomain(url.hostname, { allowPrivateDomains: true }) ?? hostOf(url);
}

/** The permit of an exempt request with no quota, which nothing paces. */
function freePermit(): Permit {
  return { waited: null, revoked: false, sent() {}, answered() {}, release() {} };
}

/**
 * All of pacing, as the rest of the code sees it: `acquire` gives a permit, or throws `NoPermit`. Behind it is a
 * queue for each host that has been asked lately.
 */
export class Pacing {
  private readonly settings: PacingSettings;
  private readonly link: PacerLink | null;
  private readonly context: QueueContext;
  private readonly rate: MaxRate | null;
  /** By origin. */
  private readonly quotas = new Map<string, QuotaWindow[]>();
  private readonly queues = new Map<string, HostQueue>();
  private queueNameOf: QueueNameOf = hostOf;
  /** Set while the public suffix list is loading. */
  private loading: Promise<void> | null = null;
  /** How many requests wait outside the queues: for a redirect's Retry-After, or for the rate. */
  private waitingOutside = 0;
  private forgetAt = FEWEST_HOSTS_TO_FORGET;

  constructor(settings: PacingSettings, pacer: Pacer | null) {
    this.settings = settings;
    this.link = pacer && new PacerLink(pacer);
    this.context = { sockets: new Slots(MOST_REQUESTS_AT_ONCE), redirectWaits: new RedirectWaits(settings) };
    this.rate = Number.isFinite(settings.maxRate) ? new MaxRate(settings.maxRate) : null;
    if (settings.paceBy === 'domain') {
      this.loading = byDomain().then((queueNameOf) => {
        [this.queueNameOf, this.loading] = [queueNameOf, null];
      });
    }
    for (const quota of settings.quotas) {
      const { origin } = new URL(quota.origin);
      this.quotas.set(origin, [...(this.quotas.get(origin) ?? []), new QuotaWindow({ ...quota })]);
    }
  }

  /** A request that need not wait gets its permit at once, since a promise for each would show in the speed. */
  acquire(request: PermitRequest): Permit | Promise<Permit> {
    if (this.loading) return this.loading.then(() => this.acquire(request));
    const redirectWait = this.context.redirectWaits.wait(request.url, request.redirected, request.signal);
    const rate = request.kind === 'page' ? this.rate : null;
    return redirectWait || rate ? this.acquireAfter(request, redirectWait, rate) : this.askHost(request);
  }

  /** Why a request for this URL is waiting at present. */
  causeOfWait(url: URL): WaitCause {
    const queue = this.queues.get(this.queueNameOf(url));
    if (queue?.host.limits?.waiting) return 'rate-limit';
    if (this.rate && !queue?.stats.waiting && !queue?.host.pausedUntil) return 'max-rate';
    // With no queue yet, only a redirect's Retry-After can have held it.
    return queue?.cause ?? 'retry-after';
  }

  /** Whether a request for the URL with no credentials would have to wait for a rate limit. */
  isSpentAnonymously(url: URL): boolean {
    const { limits } = this.queues.get(this.queueNameOf(url))?.host ?? {};
    return limits?.spentWindow({ account: ANONYMOUS, route: new Route('GET', url) }) !== undefined;
  }

  /** The hosts are those that are paused, or have a request waiting. */
  get stats(): { waiting: number; hosts: HostStats[] } {
    const hosts = [...this.queues.values()]
      .map(({ stats }) => stats)
      .filter(({ waiting, pausedUntil }) => waiting > 0 || pausedUntil);
    return { waiting: hosts.reduce((sum, { waiting }) => sum + waiting, this.waitingOutside), hosts };
  }

  /** Starts a gap for the request for robots.txt, whose Crawl-delay was not known when it was sent. */
  countRequest(url: URL, gapMs: number): void {
    this.queueOf(url).host.countRequest(gapMs);
  }

  refuseAll(error: Error): void {
    for (const queue of this.queues.values()) queue.refuseAll(error);
  }

  /** Waits until the shared pacer has heard all that it was told. */
  async settled(): Promise<void> {
    if (!this.link) return;
    // A queue gives up its claim a moment after its request ends.
    await yieldToLoop();
    await this.link.settled();
  }

  /** `maxRate` is waited for last. Otherwise requests that had passed it could gather in the queues and leave together. */
  private async acquireAfter(
    request: PermitRequest,
    redirectWait: Promise<void> | undefined,
    rate: MaxRate | null,
  ): Promise<Permit> {
    const forRedirect = redirectWait ? await this.waitOutside('retry-after', redirectWait) : null;
    const permit = await this.askHost(request);
    try {
      const forRate = rate && (await this.waitOutside('max-rate', rate.wait(request.signal)));
      permit.waited = addDelays(addDelays(permit.waited, forRedirect), forRate);
      return permit;
    } catch (error) {
      permit.release();
      throw error;
    }
  }

  /** Null if the wait was over at once. */
  private async waitOutside(cause: WaitCause, wait: Promise<void>): Promise<Delay | null> {
    const startedAt = performance.now();
    this.waitingOutside++;
    await wait.finally(() => this.waitingOutside--);
    const ms = performance.now() - startedAt;
    return ms >= 1 ? { ms, cause } : null;
  }

  private askHost(request: PermitRequest): Permit | Promise<Permit> {
    const { url, kind, exempt } = request;
    const quotas = (kind !== 'robots' && this.quotas.get(url.origin)) || [];
    return exempt && quotas.length === 0 ? freePermit() : this.queueOf(url).acquire(new PacedRequest(request, quotas));
  }

  private queueOf(url: URL): HostQueue {
    const name = this.queueNameOf(url);
    let queue = this.queues.get(name);
    if (!queue) {
      if (this.queues.size >= this.forgetAt) this.forgetIdleHosts();
      queue = new HostQueue(new Host(name, this.settings, this.link), this.context);
      this.queues.set(name, queue);
    }
    return queue;
  }

  /** Runs each time the map has doubled, which costs a constant for each host and needs no timer. */
  private forgetIdleHosts(): void {
    for (const [name, queue] of this.queues) if (queue.idle) this.queues.delete(name);
    this.forgetAt = Math.max(FEWEST_HOSTS_TO_FORGET, this.queues.size * 2);
  }
}
