import http, { type IncomingMessage, type RequestOptions } from 'node:http';
import https from 'node:https';
import { Duplex } from 'node:stream';
import { NotFetched, rememberRefusal } from '../../gate/errors.js';
import type { Gatekeeper } from '../../gate/gatekeeper.js';
import { type GateRequest, MOST_HEADER_BYTES } from '../../http/message.js';
import { GATED } from '../../support/shared-symbols.js';
import { authorityOf, pathAndQuery, unbracketed, wireUrl } from '../../support/url.js';
import { nodeTransport, withoutCookies } from '../../transports/node.js';
import { forward, type Route, urlOf } from './forward.js';
import { createHttpServer, isWebSocket, type RequestListener } from './server.js';

// An agent that hands each request to the gate, and the way by which such a request then leaves.

/** What is meant for one server alone, and must not follow a robots.txt that redirects to another. */
const FOR_ONE_SERVER = {
  servername: undefined,
  socketPath: undefined,
  createConnection: undefined,
  cert: undefined,
  key: undefined,
  pfx: undefined,
};

/** The server that a request's options name. */
function originOf({ protocol, host, port }: RequestOptions): string {
  return new URL(`${protocol}//${authorityOf(host as string, port as number)}`).origin;
}

/** The options for a robots.txt that has redirected to another origin. */
function optionsForOtherOrigin(options: RequestOptions, url: URL): RequestOptions {
  const { protocol } = url;
  const host = unbracketed(url.hostname);
  const port = url.port || (protocol === 'https:' ? 443 : 80);
  // An agent serves one protocol.
  const agent = protocol === options.protocol ? options.agent : undefined;
  return { ...options, ...FOR_ONE_SERVER, protocol, host, hostname: host, port, agent, _defaultAgent: undefined };
}

/** Sends a received request on by `node:http`, with the options that its caller gave. */
export function routeByOptions(incoming: IncomingMessage, options: RequestOptions): Route {
  const origin = originOf(options);
  const url = urlOf(incoming, origin);
  // A whole URL as the path asks a forward proxy for it.
  const isProxied = !incoming.url?.startsWith('/');
  const credentials = incoming.headers['proxy-authorization'];
  const headers = isProxied && credentials ? { 'proxy-authorization': credentials } : {};
  const upgrade = isWebSocket(incoming) ? { connection: 'Upgrade', upgrade: 'websocket' } : {};
  const pathTo = isProxied ? wireUrl : pathAndQuery;

  const forSideFile = (side: GateRequest): RequestOptions => ({
    ...(isProxied || side.url.origin === origin ? options : optionsForOtherOrigin(options, side.url)),
    path: pathTo(side.url),
    headers,
  });
  return {
    url,
    server: options.socketPath,
    host: isProxied ? undefined : incoming.headers.host,
    transport: nodeTransport((request) => ({
      ...options,
      path: pathTo(request.url),
      headers: { ...headers, ...upgrade },
    })),
    sideTransport: nodeTransport(forSideFile, withoutCookies),
  };
}

type Done = (error?: Error | null) => void;

/**
 * One end of a connection within the process, which HTTP clients and servers take for a `net.Socket`. Unlike a
 * `duplexPair`'s, it hangs up on its peer when destroyed.
 */
class PairedSocket extends Duplex {
  peer!: PairedSocket;
  connecting = false;
  timeout: number | undefined;
  private idleTimer: NodeJS.Timeout | undefined;
  /** Ends the peer's write, once this end wants more. */
  private onRead: Done | null = null;

  // Clients call these, though they mean nothing without a network.
  setKeepAlive = (): this => this;
  setNoDelay = (): this => this;
  ref = (): this => this;
  unref = (): this => this;
  address = (): object => ({});

  setTimeout(ms: number, onTimeout?: () => void): this {
    clearTimeout(this.idleTimer);
    this.timeout = ms;
    this.idleTimer = ms > 0 && !this.destroyed ? setTimeout(() => this.emit('timeout'), ms).unref() : undefined;
    if (onTimeout && ms > 0) this.once('timeout', onTimeout);
    else if (onTimeout) this.off('timeout', onTimeout);
    return this;
  }

  override _read(): void {
    const { onRead } = this;
    this.onRead = null;
    onRead?.();
  }

  override _write(chunk: Buffer, _encoding: BufferEncoding, done: Done): void {
    const { peer } = this;
    this.idleTimer?.refresh();
    // As on a network, nobody hears of a write before the call has returned.
    process.nextTick(() => {
      if (peer.destroyed) return void done();
      peer.idleTimer?.refresh();
      if (chunk.length === 0 || peer.push(chunk)) done();
      else peer.onRead = done;
    });
  }

  override _final(done: Done): void {
    this.peer.push(null);
    done();
  }

  override _destroy(error: Error | null, done: Done): void {
    clearTimeout(this.idleTimer);
    if (!this.writableFinished) process.nextTick(() => this.peer.destroy());
    this._read();
    done(error);
  }
}

export function socketPair(): { client: PairedSocket; server: PairedSocket } {
  const [client, server] = [new PairedSocket({ allowHalfOpen: false }), new PairedSocket({ allowHalfOpen: false })];
  client.peer = server;
  server.peer = client;
  return { client, server };
}

/** How Node gives a request to its agent. Its types leave this method out. */
export type AddRequest = (this: http.Agent, request: http.ClientRequest, options: RequestOptions) => void;

const NO_TUNNEL = 'The gate cannot see what goes through a CONNECT tunnel. Give the gate a proxy dispatcher instead';

const listeners = new WeakMap<Duplex, RequestListener>();
const server = createHttpServer((incoming, outgoing) => listeners.get(incoming.socket)?.(incoming, outgoing));

/**
 * An agent whose connections lead to a server in this process, which takes each request through the gate.
 * So the caller has a real `ClientRequest` and a real response, and a refusal is the request's `error`.
 */
export function createGateAgent(
  protocol: 'http:' | 'https:',
  keeper: Gatekeeper,
  routeFor: (incoming: IncomingMessage, options: RequestOptions) => Route,
  onRequest?: (request: http.ClientRequest, options: RequestOptions) => void,
): http.Agent {
  const createConnection = (options: RequestOptions): Duplex => {
    const pair = socketPair();
    const fail = (error: Error): void => void pair.client.destroy(error);
    listeners.set(pair.server, async (incoming, outgoing) => {
      try {
        await forward(keeper, incoming, outgoing, routeFor(incoming, { ...options, protocol }));
      } catch (error) {
        if (error instanceof NotFetched) rememberRefusal(error);
        fail(error as Error);
      }
    });
    if (options.method?.toUpperCase() === 'CONNECT') setImmediate(fail, new TypeError(NO_TUNNEL));
    else server.emit('connection', pair.server);
    if (options.timeout) pair.client.setTimeout(options.timeout);
    return Object.assign(pair.client, { encrypted: protocol === 'https:' });
  };
  const { Agent } = protocol === 'https:' ? https : http;
  const agent = Object.assign(new Agent(), { createConnection, [GATED]: true });
  const addRequest: AddRequest = (request, options) => {
    onRequest?.(request, options);
    // The caller's own request has to read the headers that the gate passes on.
    Object.assign(request, { maxHeaderSize: MOST_HEADER_BYTES });
    Reflect.get(Agent.prototype, 'addRequest').call(agent, request, options);
  };
  return Object.assign(agent, { addRequest });
}
