import http, { ClientRequest, type RequestOptions } from 'node:http';
import http2, { type ClientHttp2Session, type ClientHttp2Stream, type Http2ServerRequest } from 'node:http2';
import https from 'node:https';
import type { Socket } from 'node:net';
import { cannotGate } from '../../gate/errors.js';
import type { Gatekeeper } from '../../gate/gatekeeper.js';
import type { Transport } from '../../http/message.js';
import { ADMITTED, GATED } from '../../support/shared-symbols.js';
import { authorityOf } from '../../support/url.js';
import { http2Transport } from '../../transports/node.js';
import { createGateAgent, routeByOptions, socketPair } from '../http/agent.js';
import { forward, urlOf } from '../http/forward.js';
import { serveHttp2 } from '../http/server.js';

type Request = (...parameters: unknown[]) => ClientRequest;

/** Splits `request`'s parameters round its options, each of which may be left out. */
function split(parameters: unknown[]): [before: unknown[], options: RequestOptions, after: unknown[]] {
  const [first] = parameters;
  const { href, protocol, auth, path } = (first ?? {}) as URL & RequestOptions;
  // This is how Node tells a `URL`, of any implementation, from options.
  const at = typeof first === 'string' || (href && protocol && auth === undefined && path === undefined) ? 1 : 0;
  const hasOptions = typeof parameters[at] !== 'function';
  const options = hasOptions ? (parameters[at] ?? {}) : {};
  return [parameters.slice(0, at), options, parameters.slice(hasOptions ? at + 1 : at)];
}

/** A Unix socket is left alone. So is CONNECT, which an agent sends to a proxy for a request that is gated itself. */
function needsGate(options: RequestOptions): boolean {
  const isGated = ADMITTED in options || (options.agent instanceof Object && GATED in options.agent);
  return !isGated && !options.socketPath && options.method?.toUpperCase() !== 'CONNECT';
}

/** Gates `node:http` and `node:https`. A request that the gate lets pass leaves by the caller's own agent and options. */
export function gateNodeHttp(keeper: Gatekeeper): void {
  const seen = new WeakSet<ClientRequest>();
  let constructing = 0;

  for (const [module, usual] of [
    [http, 'http:'],
    [https, 'https:'],
  ] as const) {
    const original = module.request as Request;
    const withGate = (given: RequestOptions): RequestOptions => {
      const { agent, createConnection, defaultPort } = given;
      // `http.request` with an `https.Agent` makes an HTTPS request.
      const protocol = agent instanceof https.Agent ? 'https:' : usual;
      const gated = createGateAgent(protocol, keeper, (incoming, options) =>
        routeByOptions(incoming, { ...options, agent, createConnection, defaultPort }),
      );
      return { ...given, agent: gated };
    };
    const request: Request = (...parameters) => {
      const [before, options, after] = split(parameters);
      constructing++;
      try {
        const made = original(...before, needsGate(options) ? withGate(options) : options, ...after);
        seen.add(made);
        return made;
      } finally {
        constructing--;
      }
    };
    Object.assign(module, { request, get: (...parameters: unknown[]) => request(...parameters).end() });
  }

  // What comes here unseen was made with `new ClientRequest`, or with a function taken before ours was in place.
  const { onSocket } = ClientRequest.prototype;
  ClientRequest.prototype.onSocket = function (this: ClientRequest, ...parameters: [Socket]): void {
    onSocket.apply(this, parameters);
    if (constructing > 0 || seen.has(this) || !needsGate(this as RequestOptions)) return;
    this.destroy(cannotGate(`a request to ${this.host} that did not come from http.request or https.request`));
  };
}

type Connect = (authority: string | URL, options?: object, listener?: unknown) => ClientHttp2Session;

/** `connect` also takes an object with some of a URL's fields. */
function originOfAuthority(authority: string | URL): string {
  if (typeof authority === 'string') return new URL(authority).origin;
  const { protocol = 'https:', hostname, host, port } = authority;
  const name = hostname || host || 'localhost';
  return new URL(`${protocol}//${port ? authorityOf(name, port) : name}`).origin;
}

/** The program's session leads to a server in this process. A second, with the program's options, leads to the site. */
function gatedSession(connect: Connect, keeper: Gatekeeper, origin: string, options: object): ClientHttp2Session {
  const pair = socketPair();
  const session = connect(origin, { ...options, createConnection: () => pair.client });
  let holdsProcess = true;
  const dial = (): ClientHttp2Session => {
    const dialled = connect(origin, options).on('error', (error) => session.destroy(error));
    if (!holdsProcess) dialled.unref();
    return dialled;
  };
  let site = dial();
  // A site may hang up while a request waits for its turn.
  const transport = http2Transport(() => {
    if (site.closed || site.destroyed) site = dial();
    return site;
  });

  const streams = new Set<ClientHttp2Stream>();
  void serveHttp2(pair.server, async (incoming, outgoing) => {
    const { authority: host, stream } = incoming as unknown as Http2ServerRequest;
    const { id } = stream;
    try {
      const sideTransport: Transport = (side, ...rest) =>
        (side.url.origin === origin ? transport : keeper.transport)(side, ...rest);
      await forward(keeper, incoming, outgoing, { url: urlOf(incoming, origin), host, transport, sideTransport });
    } catch (error) {
      for (const asking of streams) if (asking.id === id) asking.destroy(error as Error);
    }
  });

  const request = session.request.bind(session);
  session.request = (headers, ...rest) => {
    if (Reflect.get(headers ?? {}, ':method') === 'CONNECT')
      throw cannotGate(`a request to ${origin} by CONNECT over node:http2`);
    const stream = request(headers, ...rest);
    streams.add(stream);
    return stream.on('close', () => streams.delete(stream));
  };
  for (const method of ['ref', 'unref'] as const) {
    session[method] = () => {
      holdsProcess = method === 'ref';
      site[method]();
    };
  }
  // Pools look a session up by this, and Node gives it for a TLS socket alone.
  Object.defineProperty(session, 'originSet', { value: [origin] });
  return session.on('close', () => site.destroy());
}

/** Gates `node:http2`. A refusal is the `error` of the request's stream. */
export function gateNodeHttp2(keeper: Gatekeeper): void {
  const original = http2.connect as Connect;
  const connect: Connect = (authority, ...rest) => {
    const [options = {}, listener] = typeof rest[0] === 'function' ? [undefined, rest[0]] : rest;
    const session = gatedSession(original, keeper, originOfAuthority(authority), options);
    return typeof listener === 'function' ? session.once('connect', listener as () => void) : session;
  };
  Object.assign(http2, { connect });
}
