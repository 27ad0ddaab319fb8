import { subscribe } from 'node:diagnostics_channel';
import { readFileSync } from 'node:fs';
import http, { ClientRequest } from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import { syncBuiltinESMExports } from 'node:module';
import net, { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import tls from 'node:tls';
import { RUN_VARIABLE } from '../support/run-variable.js';
import { REGISTERED } from '../support/shared-symbols.js';
import { authorityOf, unbracketed } from '../support/url.js';
import { type Diversion, findDirect, NO_REPLY } from './diversion.js';

// NODE_OPTIONS makes every Node process of a run load this first. It sends the process's HTTP connections to the proxy.
// Few of Node's clients obey the proxy variables, but all of them connect through a few functions, which are replaced
// here. Other connections, such as a database's, are left alone.

/** True for the proxy itself, and for the program's own services. */
function isDirect(diversion: Diversion, host: string, port: number): boolean {
  return (host === '127.0.0.1' && port === diversion.port) || findDirect(diversion.direct, host, port) !== undefined;
}

/** Taken now, before it is replaced. */
const connectTls = tls.connect;

interface ConnectOptions {
  host?: string | null | undefined;
  port?: number | string | null | undefined;
  path?: string | null | undefined;
  socket?: Duplex | undefined;
  servername?: string | undefined;
  timeout?: number | undefined;
  ALPNProtocols?: unknown;
}

/** Makes the connections that stand in for a program's own. */
class Dialler {
  readonly diversion: Diversion;
  private readonly tunnels = new WeakSet<Socket>();
  private secureContext: tls.SecureContext | undefined;

  constructor(diversion: Diversion) {
    this.diversion = diversion;
  }

  leadsToProxy(socket: unknown): boolean {
    const { remoteAddress, remotePort } = (socket ?? {}) as Socket;
    return this.tunnels.has(socket as Socket) || (remoteAddress === '127.0.0.1' && remotePort === this.diversion.port);
  }

  /** Null if the program's own connection may be made: to a Unix socket, a direct host or the proxy. */
  dial(options: ConnectOptions, secure: boolean): Socket | null {
    const [host, port] = [unbracketed(options.host || 'localhost'), Number(options.port)];
    if (options.socket) {
      // The proxy may have relayed this tunnel to a direct host, which the program must then verify by itself.
      const anyPort = this.diversion.direct.map((entry) => ({ ...entry, port: null }));
      const mayBeRelayed = findDirect(anyPort, options.servername || host, port) !== undefined;
      return secure && !mayBeRelayed && this.leadsToProxy(options.socket) ? this.secure(options.socket, options) : null;
    }
    if (options.path || isDirect(this.diversion, host, port)) return null;
    const tunnel = this.tunnel(authorityOf(host.replace(/\s/g, encodeURI), port));
    const socket = secure ? this.secure(tunnel, options) : tunnel;
    return options.timeout ? socket.setTimeout(options.timeout) : socket;
  }

  /**
   * A real socket that can be used at once. Over a stream of our own, HTTP/2's events would come in another
   * order than on the network, and some clients then hang.
   */
  private tunnel(authority: string): Socket {
    const socket = new Socket().connect(this.diversion.port, '127.0.0.1').setNoDelay();
    socket.write(`CONNECT ${authority} HTTP/1.1\r\n${NO_REPLY}: 1\r\n\r\n`);
    this.tunnels.add(socket);
    return socket;
  }

  /** The program's TLS options are meant for the site. This tunnel ends at the proxy, which verifies the site itself. */
  private secure(tunnel: Duplex, { ALPNProtocols }: ConnectOptions): Socket {
    this.secureContext ??= tls.createSecureContext({ ca: readFileSync(this.diversion.trustFile) });
    return connectTls({
      socket: tunnel,
      secureContext: this.secureContext,
      checkServerIdentity: () => undefined,
      ALPNProtocols: ALPNProtocols as string[],
    });
  }
}

type Connect = (...parameters: unknown[]) => Socket;

/** The connections that need no diverting: ours, and those that we have left alone. */
const settled = new WeakSet<object>();

/** Reads `connect(port, host?, options?)`, `connect(path)` and `connect(options)`. */
function optionsIn(parameters: unknown[]): ConnectOptions {
  const [first, second] = parameters;
  if (typeof first === 'object') return { ...first };
  const place = Number.isNaN(Number(first))
    ? { path: first }
    : { port: first, host: typeof second === 'string' ? second : null };
  return { ...place, ...(parameters.find((parameter) => typeof parameter === 'object') as object) } as ConnectOptions;
}

/** An agent that connects by itself, as npm's does, hands on its request's options, which `https.request` has marked. */
function offersHttp(options: ConnectOptions): boolean {
  return '_defaultAgent' in options || /\b(?:h2|http\/1\.[01])\b/.test(String(options.ALPNProtocols));
}

function divertAgents(dialler: Dialler): void {
  for (const { Agent } of [http, https]) {
    const prototype = Agent.prototype as unknown as { createConnection: Connect };
    const original = prototype.createConnection;
    prototype.createConnection = function (this: unknown, ...parameters): Socket {
      const socket = dialler.dial(optionsIn(parameters), Agent === https.Agent) ?? original.apply(this, parameters);
      if (socket) settled.add(socket);
      return socket;
    };
  }
}

/**
 * Diverts the connections of undici and `node:http2`. Over TLS their ALPN offer shows that they carry HTTP. A plain
 * one is known by being made in the same tick in which either has said that it is about to connect.
 */
function divertConnections(dialler: Dialler): void {
  let expectsHttp = false;
  const expectHttp = (): void => {
    expectsHttp = true;
    queueMicrotask(() => {
      expectsHttp = false;
    });
  };
  subscribe('undici:client:beforeConnect', expectHttp);
  const connectHttp2 = http2.connect as (...parameters: unknown[]) => unknown;
  Object.assign(http2, {
    connect: (...parameters: unknown[]) => {
      expectHttp();
      return connectHttp2(...parameters);
    },
  });

  const diverting =
    (original: Connect, secure: boolean): Connect =>
    (...parameters) => {
      const options = optionsIn(parameters);
      const isHttp = expectsHttp || offersHttp(options) || dialler.leadsToProxy(options.socket);
      expectsHttp = false;
      const socket = isHttp && dialler.dial(options, secure);
      if (!socket) return original(...parameters);
      settled.add(socket);
      const listener = parameters.at(-1);
      return typeof listener === 'function'
        ? socket.once(secure ? 'secureConnect' : 'connect', listener as never)
        : socket;
    };
  const connect = diverting(net.connect as Connect, false);
  Object.assign(net, { connect, createConnection: connect });
  Object.assign(tls, { connect: diverting(tls.connect as Connect, true) });
}

/** A custom agent or connector may open a socket that was not diverted. It is replaced or closed before any write. */
function guardOtherConnections(dialler: Dialler): void {
  const { diversion } = dialler;
  const goesRound = (socket: unknown): socket is Socket =>
    socket instanceof Socket && !settled.has(socket) && !dialler.leadsToProxy(socket);

  const { onSocket } = ClientRequest.prototype;
  ClientRequest.prototype.onSocket = function (this: ClientRequest & { socketPath?: string }, socket, ...rest): void {
    const secure = this.protocol === 'https:' || socket instanceof tls.TLSSocket;
    const port = /:(\d+)$/.exec(String(this.getHeader('host')))?.[1] ?? (secure ? 443 : 80);
    const tunnel = goesRound(socket) && dialler.dial({ host: this.host, port, path: this.socketPath }, secure);
    if (tunnel) {
      socket.on('error', () => {}).destroy();
      tunnel.on('free', () => tunnel.destroy());
    }
    onSocket.call(this, tunnel || socket, ...rest);
  };

  subscribe('undici:client:connected', (message) => {
    const { socket, connectParams } = message as { socket: Socket; connectParams: { hostname: string } };
    const host = unbracketed(connectParams.hostname);
    if (!goesRound(socket) || socket.remotePort === undefined || isDirect(diversion, host, socket.remotePort)) return;
    socket.destroy(
      new Error(`gated-fetch run: an undici connector went round the gate to ${host}, so nothing was sent`),
    );
  });
}

const given = process.env[RUN_VARIABLE];
if (!given) throw new Error(`gated-fetch run: ${RUN_VARIABLE} was not passed on, so this process has no gate`);
const dialler = new Dialler(JSON.parse(given));
divertAgents(dialler);
divertConnections(dialler);
guardOtherConnections(dialler);
syncBuiltinESMExports();
Object.defineProperty(globalThis, REGISTERED, { value: {}, configurable: true });
