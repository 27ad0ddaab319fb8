import type { GateResponse } from '../../http/message.js';
import { hostOf } from '../../pacing/host.js';
import { addDelays, NoPermit } from '../../pacing/limits.js';
import type { Permit } from '../../pacing/request.js';
import { wireUrl } from '../../support/url.js';
import type { Ruling } from '../authorize.js';
import { authorize, budgetSpent, byLists } from '../authorize.js';
import { NotFetched } from '../errors.js';
import type { Authorization, Exchange, Next, Step } from '../exchange.js';
import type { ParsedRobots } from '../files/robots.js';

// Nothing passes this step unless it is authorized and has its permit.

/** A pause or a challenge came while the request waited for its connection, and it was stopped before its write. */
export class PermitRevoked extends Error {}

/** The error for a refusal, which is noted for its record. */
function refuse({ request, trace }: Exchange, authorization: Authorization, retryAt: Date | null): NotFetched {
  trace.authorization = authorization;
  const { cause } = authorization.unread ?? authorization.robots?.answer ?? {};
  return new NotFetched(authorization.decision, { redirects: request.redirects, retryAt, cause });
}

/** When the site's file that could not be read will be asked for again. */
function retryAtOf({ decision, robots, unread }: Authorization): Date | null {
  if (unread?.retryAt) return new Date(unread.retryAt);
  return robots?.answer.problem && decision.reason !== 'private-address' ? new Date(robots.expiresAt) : null;
}

/** Notes the authorization, and throws if it is a refusal. */
function accept(exchange: Exchange, authorization: Authorization): Authorization {
  if (!authorization.decision.allowed) throw refuse(exchange, authorization, retryAtOf(authorization));
  exchange.trace.authorization = authorization;
  return authorization;
}

function authorizeRequest({ request, client, gate, signal, trace }: Exchange): Authorization | Promise<Authorization> {
  const { sideTransport: transport, server, kind, named, underAnotherGate } = client;
  const spent = gate.budget.left <= 0 && kind !== 'side-file';
  const earlier = trace.authorization;
  return authorize(request.url, gate, {
    transport,
    server,
    requestHeaders: request.headers,
    signal,
    kind,
    named,
    underAnotherGate,
    spent,
    earlier,
  });
}

function gapOf({ request, client, gate, exempt }: Exchange, robots: ParsedRobots | null): number {
  if (exempt) return 0;
  const asked = client.named ?? robots ?? gate.files.cachedRobots(request.url.origin, client.server);
  return Math.max(gate.settings.minDelayMs, asked?.crawlDelayMs ?? 0);
}

function acquire(exchange: Exchange, gapMs: number | null, urgent: boolean): Permit | Promise<Permit> {
  const { request, client, gate, signal, exempt } = exchange;
  const { url, method, headers, redirects } = request;
  const kind = client.kind ?? 'page';
  gate.throwIfStopped(signal);
  return gate.pacing.acquire({
    url,
    method,
    headers,
    kind,
    gapMs,
    exempt,
    redirected: Boolean(redirects?.length),
    urgent,
    signal,
  });
}

/** Sends the request under its permit. Null means that the permit was revoked, and nothing was sent. */
async function sendUnder(permit: Permit, { trace }: Exchange, next: Next): Promise<GateResponse | null> {
  trace.permit = permit;
  try {
    return await next();
  } catch (error) {
    if (error instanceof PermitRevoked) return null;
    throw error;
  } finally {
    // The pacing hears the head as the site sent it, even if a step below has replaced or rejected it.
    if (trace.answer) permit.answered(trace.answer.head);
    permit.release(trace.answer?.source);
  }
}

/** The authorization of a request that robots.txt allows, but that the pacing has refused. */
function overruled(authorization: Authorization, ruling: Ruling): Authorization {
  return { ...authorization, decision: { ...authorization.decision, ...ruling, rule: null } };
}

/** Waits for the permit. A caller who gives up meanwhile gets its own error, but the record says what happened. */
async function awaitPermit(exchange: Exchange, authorization: Authorization, coming: Promise<Permit>): Promise<Permit> {
  const { request, gate, signal, trace } = exchange;
  const askedAt = performance.now();
  try {
    return await coming;
  } catch (error) {
    const wait = { ms: performance.now() - askedAt, cause: gate.pacing.causeOfWait(request.url) };
    trace.waited = addDelays(trace.waited, wait);
    if (signal.aborted && !gate.closing.aborted) {
      const detail = `the caller gave up after ${Math.round(wait.ms)} ms in the queue (${wait.cause}). timeoutMs counts only from a request's turn`;
      trace.authorization = overruled(authorization, { allowed: false, reason: 'abandoned', detail });
    }
    throw error;
  }
}

/** A request that has been authorized anew may wait this long past one gap on a robots.txt that has expired. */
const GRACE_MS = 1000;

/**
 * Whether robots.txt expired while the request waited. From its second authorization on, a request has `graceMs`, or
 * one whose file expires sooner than its gap would never be sent.
 */
function isOutdated({ robots }: Authorization, { waited }: Permit, graceMs: number | null): boolean {
  if (!waited || !robots?.expired) return false;
  return graceMs === null || (waited.ms > graceMs && waited.cause !== 'max-rate');
}

/** Takes one from the budget, and gives it back if nothing was sent after all. */
async function sendWithinBudget(permit: Permit, exchange: Exchange, next: Next): Promise<GateResponse | null> {
  const { budget, settings } = exchange.gate;
  if (budget.left <= 0) {
    permit.release();
    throw new NoPermit('budget-spent', budgetSpent(settings).detail as string, null);
  }
  budget.left--;
  try {
    return await sendUnder(permit, exchange, next);
  } finally {
    if (!exchange.trace.sent) budget.left++;
  }
}

/**
 * Authorizes the request, waits for its permit, and starts again if the wait has outdated either. It gives the permit
 * back first, since reading robots.txt may need the same queue. A request that starts again keeps its place.
 */
export const admit: Step = async (exchange, next) => {
  const { client, gate, trace } = exchange;
  const send = gate.budget.left < Infinity && client.kind !== 'side-file' ? sendWithinBudget : sendUnder;
  for (let isRetry = false; ; isRetry = true) {
    const authorization = accept(exchange, await authorizeRequest(exchange));
    const gapMs = gapOf(exchange, authorization.robots);
    try {
      const coming = acquire(exchange, gapMs, isRetry);
      const permit = coming instanceof Promise ? await awaitPermit(exchange, authorization, coming) : coming;
      trace.waited = addDelays(trace.waited, permit.waited);
      if (isOutdated(authorization, permit, isRetry ? gapMs + GRACE_MS : null)) {
        permit.release();
        continue;
      }
      const response = await send(permit, exchange, next);
      if (response) return response;
    } catch (error) {
      if (!(error instanceof NoPermit)) throw error;
      const { reason, message: detail, retryAt } = error;
      throw refuse(exchange, overruled(authorization, { allowed: false, reason, detail }), retryAt);
    }
  }
};

/**
 * The gate's own request for robots.txt answers only to the lists. It keeps a gap only where the queue is not its own
 * site's alone: after a redirect to another host, or when a domain's hosts share one.
 */
export const admitRobots: Step = async (exchange, next) => {
  const { settings } = exchange.gate;
  const { url, redirects: [first] = [] } = exchange.request;
  const refusal = byLists(url, settings, exchange.client);
  if (refusal) throw new NoPermit(refusal.reason, `${wireUrl(url)} is not requested, since ${refusal.detail}`, null);
  const keepsGap = settings.paceBy === 'domain' || (first && hostOf(new URL(first)) !== hostOf(url));
  for (;;) {
    // It is urgent, since a whole site's requests wait for it.
    const response = await sendUnder(
      await acquire(exchange, keepsGap ? gapOf(exchange, null) : null, true),
      exchange,
      next,
    );
    if (response) return response;
  }
};

/** An archive answers with the verdicts that it logged. Only the replaying gate's own lists and uses are judged anew. */
export const admitReplay: Step = async (exchange, next) => {
  const { request, client, gate } = exchange;
  const isListed = byLists(request.url, gate.settings, client) !== null;
  if (!isListed && !gate.settings.obeysSignals) return next();
  const authorization = await authorizeRequest(exchange);
  const { allowed, reason } = authorization.decision;
  if (isListed || allowed || reason === 'use-reserved') accept(exchange, authorization);
  return next();
};

/** For a URL that must be allowed, though nothing is sent to it. */
export const admitOnly: Step = async (exchange) => {
  accept(exchange, await authorizeRequest(exchange));
  return { status: 204, headers: {}, body: null };
};
