import { type ParsedUrlQueryInput, stringify } from 'node:querystring';
import { Stream } from 'node:stream';
import type { GateRequest } from '../../http/message.js';
import { type GateResponse, type HeaderMap, headerNamed, type Transport } from '../../http/message.js';
import { isRedirect, locationOf } from '../../http/redirects.js';
import { invalid } from '../../support/expect.js';
import { ADMITTED, GATED } from '../../support/shared-symbols.js';
import { parseHttpUrl, pathAndQuery, wireUrl } from '../../support/url.js';
import {
  asNewer,
  type Dispatch,
  type Dispatcher,
  type DispatchOptions,
  hiddenField,
} from '../../transports/protocol.js';
import type { GateInside } from '../../transports/undici.js';
import {
  gateOwnerOf,
  leadsToAnotherGate,
  type OutgoingOptions,
  SIDE_FILE,
  sideTransport as sideTransportBy,
  undiciTransport,
} from '../../transports/undici.js';
import { redirectInterceptor } from '../../transports/undici-parts.js';
import { sendWithHost, siteUrl } from '../virtual-host.js';
import { Responder } from './responder.js';

function pairsOf(headers: object): unknown[] {
  if (!(Symbol.iterator in headers)) return Object.entries(headers);
  const items = [...(headers as Iterable<unknown>)];
  if (!Array.isArray(headers) || Array.isArray(items[0])) return items;
  return items.flatMap((_, index) => (index % 2 === 0 ? [items.slice(index, index + 2)] : []));
}

/**
 * Reads an object, a flat array or any iterable of pairs, once, into the shape that every interceptor
 * takes. Names keep their case, and values are left for undici to check.
 */
export function readHeaders(headers: unknown): HeaderMap {
  if (headers === undefined || headers === null) return {};
  if (typeof headers !== 'object') throw invalid('headers', 'an object, an array or an iterable', headers);
  const fields = new Map<string, [string, HeaderMap[string]]>();
  for (const pair of pairsOf(headers)) {
    if (!Array.isArray(pair) || pair.length !== 2) throw invalid('header', 'a name and a value', pair);
    const [name, value] = [String(pair[0]), pair[1]];
    if (value === undefined) continue;
    const earlier = fields.get(name.toLowerCase());
    fields.set(name.toLowerCase(), earlier ? [earlier[0], [earlier[1], value].flat()] : [name, value]);
  }
  // The `fetch` of Node 20 and 22 repeats its caller's Content-Length, as in "5, 5", which undici 7 refuses.
  const length = fields.get('content-length');
  if (typeof length?.[1] === 'string') length[1] = length[1].replace(/^(\d+), \1$/, '$1');
  return Object.fromEntries(fields.values());
}

/** Where a request is going. */
interface Destination {
  url: URL;
  /** The request's Host header, where that names the site. */
  hostHeader?: unknown;
  /** The server that the dispatcher connects to: the URL's own, or a proxy. */
  origin: string;
  /** The path is made from the URL that was judged, so that a server cannot read it another way. */
  pathOf(url: URL): string;
  /** The same way, for robots.txt. */
  sideTransport: Transport;
}

const NO_ORIGIN =
  'The gate cannot tell which site this request is for, because a Client or Pool does not say. ' +
  'Pass its origin, as in gateInterceptor(gate, { origin }), or use gateDispatcher(gate, client)';

function withQuery(path: string, query: unknown): string {
  if (!query) return path;
  if (/[?#]/.test(path)) throw invalid('path', 'no "?" or "#" where `query` is given', path);
  const text = stringify(query as ParsedUrlQueryInput);
  return text ? `${path}?${text}` : path;
}

/** A whole URL as the path asks a forward proxy for it. */
function behindProxy(url: URL, origin: string, headers: HeaderMap, dispatch: Dispatch): Destination {
  const credentials = { 'proxy-authorization': headerNamed(headers, 'proxy-authorization') };
  const sideTransport = sideTransportBy((robots, handler) => {
    const headers = { host: new URL(robots.origin).host, ...credentials, ...robots.headers };
    return dispatch({ ...robots, origin, path: robots.origin + robots.path, headers }, handler);
  });
  return { url, origin, pathOf: wireUrl, sideTransport };
}

/** `onlyOrigin` is given for a dispatcher that sends every request there, whatever the request says. */
function destinationOf(options: DispatchOptions, dispatch: Dispatch, onlyOrigin?: string): Destination {
  const named = options.origin || onlyOrigin;
  if (!named) throw new TypeError(NO_ORIGIN);
  const { origin } = parseHttpUrl(named, 'origin');
  if (typeof options.path !== 'string') throw invalid('path', 'a string', options.path);
  const path = withQuery(options.path, options.query);
  if (!path.startsWith('/')) return behindProxy(parseHttpUrl(path, 'path'), origin, options.headers, dispatch);

  const url = new URL(origin + path);
  const hostHeader = headerNamed(options.headers, 'host');
  const reaches = (other: string): boolean => onlyOrigin === undefined || other === onlyOrigin;
  if (!reaches(origin) && !reaches(siteUrl(url, hostHeader).origin)) {
    throw invalid('origin', `${onlyOrigin}, the only one that this dispatcher reaches`, origin);
  }
  const sideTransport = sideTransportBy((robots, handler) => {
    if (robots.origin === origin) return dispatch({ ...robots, servername: options.servername }, handler);
    if (reaches(robots.origin)) return dispatch(robots, handler);
    throw new Error(`it redirects to ${robots.origin}, which a Client or Pool for ${onlyOrigin} cannot reach`);
  });
  return { url, hostHeader, origin, pathOf: pathAndQuery, sideTransport };
}

interface Trail {
  /** The URLs requested on the way. */
  redirects: readonly string[];
  /** The Host header that the request has, or had before a redirect lost it. */
  host: unknown;
}

/** The trail of the request that a redirect leads to, by each URL that it may be asked for as. */
function trailsOnward(dialled: URL, { redirects, host }: Trail, location: string): Map<string, Trail> {
  const site = siteUrl(dialled, host);
  const onward = [...redirects, wireUrl(site)];
  const trails = new Map<string, Trail>();
  // Under a dns interceptor, a relative Location is resolved against the address, and the name is dropped.
  const byAddress = URL.parse(location, dialled.href);
  if (byAddress) trails.set(wireUrl(byAddress), { redirects: onward, host });
  const byName = URL.parse(location, site.href);
  if (byName) trails.set(wireUrl(byName), { redirects: onward, host: undefined });
  return trails;
}

/**
 * Works out which requests follow a redirect, since undici does not tell an interceptor. `fetch` and the redirect
 * interceptor request the Location in the same turn of the event loop in which they get the response's head or end.
 */
class RedirectTrails {
  private readonly byTarget = new Map<string, Set<Trail>>();
  private readonly taken = new WeakSet<Trail>();

  /** Gives the trail that led to a request, and watches its response for a further redirect. */
  follow(dialled: URL, givenHost: unknown, responder: Responder): Trail {
    const earlier = this.take(wireUrl(siteUrl(dialled, givenHost)));
    const trail = { redirects: earlier?.redirects ?? [], host: givenHost ?? earlier?.host };
    let onward: Map<string, Trail> | undefined;
    responder.beforeCall = (response) => {
      if (!isRedirect(response)) return;
      onward ??= trailsOnward(dialled, trail, locationOf(response.headers) ?? '');
      for (const [target, next] of onward) if (!this.taken.has(next)) this.leaveForOneTurn(target, next);
    };
    return trail;
  }

  private take(target: string): Trail | undefined {
    const [trail] = this.byTarget.get(target) ?? [];
    if (!trail) return undefined;
    this.forget(target, trail);
    this.taken.add(trail);
    return trail;
  }

  private leaveForOneTurn(target: string, trail: Trail): void {
    this.byTarget.set(target, (this.byTarget.get(target) ?? new Set()).add(trail));
    setImmediate(() => this.forget(target, trail));
  }

  private forget(target: string, trail: Trail): void {
    const trails = this.byTarget.get(target);
    if (trails?.delete(trail) && trails.size === 0) this.byTarget.delete(target);
  }
}

interface Interception extends GateInside {
  /** Whether the dispatcher under the gate has another in it. */
  underAnotherGate?: boolean;
  /** Where the dispatcher sends every request, if it is a `Client` or a `Pool`. */
  onlyOrigin?: string | undefined;
}

const NO_TUNNEL = 'The gate cannot see what goes through a CONNECT tunnel. Put a ProxyAgent under the gate instead';

const followRedirects = redirectInterceptor() as unknown as (dispatch: Dispatch) => Dispatch;

/** Takes each request through the gate by itself, and follows no redirect. */
function gateHops(below: Dispatch, interception: Interception): Dispatch {
  const trails = new RedirectTrails();

  return (given, handler) => {
    const controller = new AbortController();
    const responder = new Responder(handler, controller);
    let waiting = true;
    // undici listens to a body only once it has the request.
    if (given.body instanceof Stream) given.body.on('error', (error) => waiting && responder.fail(error));

    const send = async (): Promise<GateResponse> => {
      // All is read at once, since the caller may reuse its objects.
      const options = { ...given, headers: readHeaders(given.headers) };
      const { method, headers, body } = options;
      if (method === 'CONNECT') throw new TypeError(NO_TUNNEL);
      const { url, hostHeader, origin, pathOf, sideTransport } = destinationOf(options, below, interception.onlyOrigin);
      const { redirects, host } = trails.follow(url, hostHeader, responder);
      if (host !== hostHeader) headers.host = String(host);

      const { keeper, underAnotherGate } = interception;
      const address = (request: GateRequest): typeof options => {
        waiting = false;
        return { ...options, origin, path: pathOf(request.url), query: undefined };
      };
      const client = {
        transport: undiciTransport(below, keeper, address, responder),
        sideTransport,
        controller,
        underAnotherGate,
      };
      return sendWithHost(keeper, { url, method, headers, body, redirects }, client, host);
    };
    responder.respond(send());
    return true;
  };
}

/** Puts the gate in front of a `dispatch` of undici 6, 7 or 8. */
export function intercept(below: Dispatch, interception: Interception): Dispatch {
  const { keeper, onlyOrigin, owner } = interception;
  const dispatchHop = gateHops(below, interception);
  const dispatchAndFollow = followRedirects(dispatchHop);
  return (options: OutgoingOptions, handler) => {
    const sender = options[ADMITTED];
    // The gate of `register` lets pass what any other has admitted.
    if (sender && (sender === keeper || sender === SIDE_FILE || owner === 'register')) return below(options, handler);
    if (!options.maxRedirections) return dispatchHop(options, handler);
    // undici 6 would follow these redirects below the gate, so they are followed above it.
    const origin = options.origin ?? onlyOrigin;
    return dispatchAndFollow({ ...options, origin, headers: readHeaders(options.headers) }, asNewer(handler));
  };
}

/** The methods that make requests, each by calling `this.dispatch`. */
const REQUESTING: ReadonlySet<PropertyKey> = new Set(['request', 'stream', 'pipeline', 'upgrade', 'connect']);

/** A `Client` or a `Pool` knows its origin, though only undici 8 tells an interceptor. */
export function onlyOriginOf(dispatcher: Dispatcher): string | undefined {
  const url = hiddenField(dispatcher, 'url');
  return url instanceof URL && !hiddenField(dispatcher, 'originless') ? url.origin : undefined;
}

/**
 * Puts a gate in front of `wrapped`. The result keeps its class, and so the `request` and `compose` of the user's own
 * version of undici. Requests leave by `network`.
 */
export function withGate(wrapped: Dispatcher, interception: Interception, network: Dispatcher = wrapped): Dispatcher {
  const onlyOrigin = onlyOriginOf(network);
  const dispatch = intercept((options, handler) => network.dispatch(options, handler), {
    ...interception,
    onlyOrigin,
    underAnotherGate: leadsToAnotherGate(network, interception.keeper),
  });

  const gated: Dispatcher = new Proxy(wrapped, {
    get(_face, key): unknown {
      if (key === 'dispatch') return dispatch;
      if (key === GATED) return interception;
      if (key === 'isMockActive') return network.isMockActive;
      const value = Reflect.get(wrapped, key);
      if (typeof value !== 'function' || key === 'constructor' || REQUESTING.has(key)) return value;
      if (key === 'compose') return (...parts: unknown[]) => withGateMark(value.apply(gated, parts), interception);
      // The rest may use private fields, which a proxy lacks. `on` and its kin must not give the ungated one away.
      return (...parameters: unknown[]) => {
        const result = value.apply(wrapped, parameters);
        return result === wrapped ? gated : result;
      };
    },
  });
  return gated;
}

/** undici 6 composes a new object, which would not show that it has a gate in it. */
function withGateMark(composed: object, inside: GateInside): object {
  return gateOwnerOf(composed) ? composed : Object.assign(composed, { [GATED]: inside });
}
