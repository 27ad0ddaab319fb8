import axios, { type AxiosAdapter, type AxiosInstance, type AxiosRequestTransformer, type AxiosResponse } from 'axios';
import { findCause, isGateError } from '../../gate/errors.js';
import { type Gatekeeper, keeperOf } from '../../gate/gatekeeper.js';
import type { Gate } from '../../gate/types.js';
import { followRedirects, RedirectError } from '../../http/redirects.js';
import { Deadline } from '../../support/async.js';
import { invalid } from '../../support/expect.js';
import { DEADLINE } from '../../support/shared-symbols.js';
import { isHttp } from '../../support/url.js';
import {
  abortWhileWaiting,
  builtInName,
  type Channel,
  type Config,
  fetchAdapterOver,
  firstHop,
  type Hop,
  isHttp2,
  resolveAdapter,
  responseOf,
} from './config.js';
import { type Outcome, sendHop } from './hop.js';
import { nextHop, redirectLimit, tooManyRedirects } from './redirect.js';

// Gates an axios instance, by standing in for whichever adapter a request names.

/** The fetch adapter is given the gate's `fetch`, which follows the redirects. Null if this axios cannot take it. */
function sendByFetch({ keeper, fetch }: Channel, hop: Hop): Promise<AxiosResponse> | null {
  const { config } = hop;
  const stop = new AbortController();
  // axios's own clock would count the wait for a permit.
  const timeoutMs = Number(config.timeout);
  const deadline =
    timeoutMs > 0 && timeoutMs < keeper.settings.timeoutMs
      ? new Deadline(timeoutMs, (error) => stop.abort(error))
      : undefined;
  const redirect = config.maxRedirects === 0 ? ({ redirect: 'manual' } as const) : {};
  const send: typeof fetch = (request, init) => {
    const signal = AbortSignal.any([(request as Request).signal, stop.signal]);
    const gatedInit = { ...init, ...redirect, signal, [DEADLINE]: deadline };
    return fetch(request, gatedInit);
  };
  const gated = fetchAdapterOver(send, { ...config, timeout: 0 });
  if (!gated) return null;
  const stopWaiting = abortWhileWaiting(keeper, hop, stop);
  const explain = (error: unknown): never => {
    const { reason } = stop.signal;
    if (!reason || axios.isCancel(reason)) throw reason ?? error;
    // This adapter has its own code and message for a time-out.
    throw new axios.AxiosError(`timeout of ${config.timeout}ms exceeded`, 'ETIMEDOUT');
  };
  return gated.adapter(gated.config).catch(explain).finally(stopWaiting);
}

/** Any other adapter is asked for one hop at a time. */
async function sendByHops(channel: Channel, first: Hop): Promise<AxiosResponse> {
  channel.keeper.requireUnguarded("any adapter of axios but 'fetch'");
  // axios follows nothing over HTTP/2, or by a transport of the caller's.
  const limit = isHttp2(first.config) || first.config.transport ? 0 : redirectLimit(first.config);
  let timeLeftMs = Number(first.config.timeout) || Infinity;
  let hop = first;
  let last: Outcome | undefined;
  const send = async (_url: URL, redirects: readonly string[]): Promise<Outcome> => {
    if (last) hop = nextHop(hop, last, last.upload);
    last = await sendHop(channel, hop, { follows: limit > 0, timeLeftMs, redirects });
    timeLeftMs -= last.elapsedMs;
    return last;
  };
  const sending = limit > 0 ? followRedirects(first.url, limit, send) : send(first.url, []);
  const { response, error } = await sending.catch((cause) => {
    if (!(cause instanceof RedirectError && last)) throw cause;
    if (cause.tooMany) throw tooManyRedirects(last.response);
    // It throws axios's own error for such a Location.
    nextHop(hop, last, last.upload);
    throw cause;
  });
  if (error) throw error;
  return response;
}

/**
 * axios-cache-interceptor answers a hit with an adapter that takes no config, and turns `transformResponse` off.
 * We call such an adapter without the config, so that even if it is no cache, it has no URL to request.
 */
function isCacheHit(adapter: AxiosAdapter, config: Config): boolean {
  return 'cache' in config && 'id' in config && config.transformResponse === undefined && adapter.length === 0;
}

/** Interceptors such as a cache pass over an error that is not axios's, and then wait for its request for ever. */
function asAxiosError(error: unknown, config: Config): unknown {
  if (axios.isAxiosError(error)) return Object.assign(error, { config });
  if (!(error instanceof Error)) return error;
  // They are not enumerable, since a config may hold secrets, and a refusal is safe to print.
  const hidden = { configurable: true, writable: true };
  return Object.defineProperties(error, {
    isAxiosError: { ...hidden, value: true },
    config: { ...hidden, value: config },
  });
}

/** Sends `config` through the gate. Responses and errors show `shown`, as the caller knows it. */
async function sendThroughGate(channel: Channel, shown: Config, config: Config): Promise<AxiosResponse> {
  const { adapter } = channel;
  try {
    if (isCacheHit(adapter, config)) return await (adapter as () => Promise<AxiosResponse>)();
    const hop = firstHop(config);
    if (!isHttp(hop.url)) return await adapter(shown);
    const byFetch = builtInName(adapter, config) === 'fetch' ? sendByFetch(channel, hop) : null;
    return Object.assign(await (byFetch ?? sendByHops(channel, hop)), { config: shown });
  } catch (error) {
    const response = responseOf(error);
    if (response) response.config = shown;
    throw asAxiosError(findCause(error, isGateError) ?? error, shown);
  }
}

/** Marks a config that a gate has admitted. A custom adapter may wrap the gated one, and must not gate it twice. */
const SENT_BY: unique symbol = Symbol('gated-fetch.sentBy');

/** Puts the gate around the adapter of one request, whichever that turns out to be. */
function gateRequest(request: Config, gate: Gate): Config {
  const keeper = keeperOf(gate);
  let gated: AxiosAdapter;
  const wrap = (config: Config): void => {
    const chosen = config.adapter || axios.defaults.adapter;
    gated = async (final: Config & { [SENT_BY]?: Gatekeeper }) => {
      const adapter = resolveAdapter(chosen, final);
      if (final[SENT_BY] === keeper) return adapter(final);
      // The config comes back on responses and errors, and retry libraries send it again.
      const transformRequest = [final.transformRequest ?? []].flat().filter((step) => step !== wrapAgain);
      Object.assign(final, { adapter: chosen, transformRequest });
      return sendThroughGate({ keeper, fetch: gate.fetch, adapter }, final, { ...final, [SENT_BY]: keeper } as Config);
    };
    config.adapter = gated;
  };
  // An interceptor that runs after ours may choose another adapter. Transformers run after them all.
  const wrapAgain: AxiosRequestTransformer = function (data: unknown) {
    if (this.adapter !== gated) wrap(this);
    return data;
  };
  wrap(request);
  request.transformRequest = [request.transformRequest ?? [], wrapAgain].flat();
  return request;
}

interface Interceptor {
  fulfilled(config: Config): Config;
  synchronous: boolean;
}

/** As much of an instance as is used. axios gathers a request's interceptors by `forEach`, which its types leave out. */
interface Instance {
  interceptors: {
    request: AxiosInstance['interceptors']['request'] & { forEach(visit: (interceptor: Interceptor) => void): void };
  };
  create?(...parameters: unknown[]): Instance;
}

/** The gate runs even if somebody has cleared the list of interceptors, and is passed on to new instances. */
function attach(instance: Instance, gate: Gate, undone: AbortSignal): void {
  const fulfilled = (config: Config): Config => gateRequest(config, gate);
  const { request } = instance.interceptors;
  request.use(fulfilled, null, { synchronous: true });
  const { forEach } = request;
  request.forEach = (visit) => {
    let isListed = false;
    forEach.call(request, (interceptor) => {
      const isOurs = interceptor.fulfilled === fulfilled;
      isListed ||= isOurs;
      if (!(isOurs && undone.aborted)) visit(interceptor);
    });
    if (!isListed && !undone.aborted) visit({ fulfilled, synchronous: true });
  };
  const { create } = instance;
  if (!create) return;
  instance.create = (...parameters) => {
    const child = create.apply(instance, parameters);
    if (!undone.aborted) attach(child, gate, undone);
    return child;
  };
}

/**
 * Puts every request of an axios instance, and of those that it creates, through the gate. It returns a function
 * that undoes this.
 * A refusal rejects with `NotFetched`.
 *
 * @example
 * const client = axios.create({ baseURL: 'https://example.com' });
 * gateAxios(client, gate);
 */
export function gateAxios(instance: Pick<AxiosInstance, 'interceptors'>, gate: Gate): () => void {
  if (typeof instance?.interceptors?.request?.use !== 'function') {
    throw invalid('instance', 'axios, or the result of axios.create()', instance);
  }
  keeperOf(gate);
  const undo = new AbortController();
  attach(instance as unknown as Instance, gate, undo.signal);
  return () => undo.abort();
}
