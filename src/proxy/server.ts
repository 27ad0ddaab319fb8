import { timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { type IncomingMessage, request, type Server, type ServerResponse } from 'node:http';
import { connect, isIP, type Socket } from 'node:net';
import tls, { connect as connectTls } from 'node:tls';
import { LRUCache } from 'lru-cache';
import {
  answerFailure,
  type DispatcherFor,
  type Ending,
  endToEnd,
  forward,
  type Route,
  respond,
  routeByDispatcher,
  urlOf,
} from '../clients/http/forward.js';
import { createHttpServer, linger, lingerOnClose, relay, serveHttp2 } from '../clients/http/server.js';
import type { Gatekeeper } from '../gate/gatekeeper.js';
import { MOST_HEADER_BYTES, type Transport } from '../http/message.js';
import { authorityOf, pathAndQuery, tryUrl, unbracketed } from '../support/url.js';
import { DefaultDispatcher } from '../transports/dispatcher.js';
import type { Authority } from './certificates.js';
import { type DirectHost, findDirect, isLocalhost, NO_REPLY } from './diversion.js';

// A tunnel is a connection on which the client believes that it has reached a site: one that it opened by CONNECT,
// or one that a sandbox caught. The proxy plays the site, and dials nothing until a request inside has been judged.

/** The site that a tunnel's client believes that it has reached. */
interface Tunnel {
  origin: string;
  /** The client dialled an address by itself, so only its requests can tell the site's name. */
  byAddress: boolean;
  /** The server sets it at the first request. */
  gotRequest?: boolean;
}

/** Takes a tunnel's connection, which now carries plain HTTP. */
export type Serve = (socket: Socket, tunnel: Tunnel, isHttp2: boolean) => void;

/** What the proxy keeps for one HTTPS origin. */
interface SecureSite extends Tunnel {
  server: tls.Server;
  /** How many handshakes ended with no clear rejection by the client. */
  unexplained: number;
}

const TLS_HANDSHAKE = 0x16;
const HTTP2_PREFACE = 'PRI ';
const STARTS_REQUEST = /^[A-Z-]+(?: |$)/;
/** A client of a protocol in which the server speaks first would wait for ever. */
const SILENCE_MS = 10_000;
const MOST_HOSTS = 1000;

/** Chromium sends CERTIFICATE_UNKNOWN even when it is told to ignore the error, and then connects again. */
const FINAL_REJECTION = /ALERT_(?:UNKNOWN_CA|BAD_CERTIFICATE)/;
const HINT = 'If it has CAs of its own or pins a key, make it trust the file that $SSL_CERT_FILE names';

class Tunnels {
  private readonly authority: Authority;
  private readonly serve: Serve;
  private readonly onRejected: (url: URL, error: Error) => void;
  private readonly sites = new LRUCache<string, SecureSite>({
    max: MOST_HOSTS,
    // Many clients hang up without a TLS alert. That is taken for a rejection if no request ever came for the site.
    dispose: ({ origin, unexplained, gotRequest }) => {
      if (unexplained > 0 && !gotRequest) this.reportRejection(origin, 'sent no request, and seems to have rejected');
    },
  });

  /** `onRejected` hears of each client that would not accept our certificate. */
  constructor(authority: Authority, serve: Serve, onRejected: (url: URL, error: Error) => void) {
    this.authority = authority;
    this.serve = serve;
    this.onRejected = onRejected;
  }

  /** Serves a connection that was meant for `target`, which is a host and a port. */
  enter(socket: Socket, target: string, byAddress: boolean): void {
    const timer = setTimeout(() => socket.destroy(), SILENCE_MS).unref();
    socket.once('readable', () => {
      clearTimeout(timer);
      try {
        this.identify(socket, target, byAddress);
      } catch {
        socket.destroy();
      }
    });
  }

  /** Reports the rejections that were still in doubt. */
  close(): void {
    this.sites.clear();
  }

  /** The first bytes tell the protocol, as the port does not: Node's `fetch` sends plain HTTP through a tunnel too. */
  private identify(socket: Socket, target: string, byAddress: boolean): void {
    const first: Buffer | null = socket.read();
    if (!first) return void socket.destroy();
    socket.unshift(first);
    const isSecure = first[0] === TLS_HANDSHAKE;
    const tunnel = { origin: new URL(`${isSecure ? 'https' : 'http'}://${target}`).origin, byAddress };
    if (isSecure) return void this.siteFor(tunnel).server.emit('connection', socket);
    const start = first.toString('latin1', 0, 16);
    if (STARTS_REQUEST.test(start)) this.serve(socket, tunnel, start.startsWith(HTTP2_PREFACE));
    else socket.destroy();
  }

  private siteFor(tunnel: Tunnel): SecureSite {
    const key = `${tunnel.origin} ${tunnel.byAddress}`;
    const known = this.sites.get(key);
    if (known) return known;

    const SNICallback: tls.TlsOptions['SNICallback'] = (name, done) =>
      done(null, tls.createSecureContext(this.authority.issue(name)));
    const server = tls.createServer({
      ...this.authority.issue(new URL(tunnel.origin).hostname),
      // HTTP/2 is for the clients that speak nothing else.
      ALPNProtocols: ['http/1.1', 'h2'],
      ...(tunnel.byAddress && { SNICallback }),
    });
    const site = { ...tunnel, gotRequest: false, server, unexplained: 0 };
    server.on('secureConnection', (socket) => {
      site.unexplained++;
      this.serve(socket, site, socket.alpnProtocol === 'h2');
    });
    server.on('tlsClientError', ({ code = '' }: NodeJS.ErrnoException) => {
      if (FINAL_REJECTION.test(code)) this.reportRejection(tunnel.origin, 'rejected');
      else site.unexplained++;
    });
    this.sites.set(key, site);
    return site;
  }

  private reportRejection(origin: string, how: string): void {
    this.onRejected(new URL(origin), new Error(`The client ${how} the gate's certificate. ${HINT}`));
  }
}

// The proxy's server. It takes every request through the gate, but for those to the program's own services.

export interface Outcome extends Ending {
  url: URL;
}

export interface ServerOptions {
  /** In place of the gate's dispatcher. The caller closes what it gives. */
  dispatcherFor?: DispatcherFor | undefined;
  /** The hosts that are relayed, with no gate. */
  direct?: readonly DirectHost[] | undefined;
  /** `user:password`, which each client must then send as Proxy-Authorization. */
  credentials?: string | undefined;
  /** Hears of each request once, at its end. */
  onOutcome?: ((outcome: Outcome) => void) | undefined;
}

const CHALLENGE = 'Basic realm="gated-fetch"';
const PACE_WAS_THE_CAUSE =
  "The client hung up while its request waited for its turn, so the host's pace was the cause. " +
  'Give the client a longer timeout, or send fewer requests at once';

const portOf = ({ port, protocol }: URL): number => Number(port || (protocol === 'https:' ? 443 : 80));

function refuseTunnel(socket: Socket, status: string, ...fields: string[]): void {
  socket.write([`HTTP/1.1 ${status}`, ...fields, 'Content-Length: 0', 'Connection: close', '', ''].join('\r\n'));
  linger(socket);
}

/** Some protocols end their request by closing one half of the connection, and then wait for the answer. */
function joinService(client: Socket, service: Socket): void {
  client.allowHalfOpen = true;
  service.allowHalfOpen = true;
  relay(client, service);
}

/** Passes a request on to one of the program's own services, and its answer back. */
async function passOn(incoming: IncomingMessage, outgoing: ServerResponse, url: URL, service: Socket): Promise<void> {
  const { method, headers } = incoming;
  const host = unbracketed(url.hostname);
  const coding = headers['transfer-encoding'];
  const onward = request({
    method,
    path: pathAndQuery(url),
    headers: { ...endToEnd(headers), host: url.host, ...(coding && { 'transfer-encoding': coding }) },
    maxHeaderSize: MOST_HEADER_BYTES,
    createConnection: () =>
      url.protocol === 'https:' ? connectTls({ socket: service, host, servername: isIP(host) ? '' : host }) : service,
  });
  outgoing.on('close', () => service.destroy());
  if (headers.expect) outgoing.writeContinue();
  const [body] = (await once(incoming.pipe(onward.on('error', () => {})), 'response')) as [IncomingMessage];
  await respond(incoming, outgoing, { status: body.statusCode as number, headers: body.headers, body });
}

export class ProxyServer {
  /** Set by a sandbox. It connects to a server that the command itself has started, or else gives null. */
  dialInside: ((host: string, port: number) => Promise<Socket | null>) | undefined;
  private readonly keeper: Gatekeeper;
  private readonly options: ServerOptions;
  private readonly dispatcher: DefaultDispatcher;
  private readonly http: Server;
  private readonly tunnels: Tunnels;
  private readonly tunnelOf = new WeakMap<Socket, Tunnel>();
  private readonly sockets = new Set<Socket>();
  private readonly answering = new Set<Promise<void>>();

  constructor(keeper: Gatekeeper, authority: Authority, options: ServerOptions) {
    this.keeper = keeper;
    this.options = options;
    this.dispatcher = new DefaultDispatcher(keeper.settings.dispatcher);
    this.http = createHttpServer((incoming, outgoing) =>
      this.receive(incoming, outgoing, this.tunnelOf.get(incoming.socket)),
    );
    lingerOnClose(this.http);
    this.http.on('connect', (incoming, socket: Socket, head) => {
      socket.on('error', () => {}).unshift(head);
      this.openTunnel(incoming, socket).catch(() => refuseTunnel(socket, '502 Bad Gateway'));
    });
    const serve = (socket: Socket, tunnel: Tunnel, isHttp2: boolean): void => {
      if (isHttp2) return void serveHttp2(socket, (incoming, outgoing) => this.receive(incoming, outgoing, tunnel));
      this.tunnelOf.set(socket, tunnel);
      this.http.emit('connection', socket);
    };
    this.tunnels = new Tunnels(authority, serve, (url, error) => options.onOutcome?.({ url, error }));
  }

  /** Serves a client that knows that it speaks to a proxy. */
  accept(socket: Socket): void {
    this.http.emit('connection', this.track(socket));
  }

  /** Serves a connection that a sandbox caught on its way to `host`. Unless it is direct, it must be `forHttp`. */
  async acceptCaught(socket: Socket, host: string, port: number, forHttp: boolean): Promise<void> {
    this.track(socket);
    try {
      const service = await this.dialDirect(host, port);
      if (service) joinService(socket, service);
      else if (forHttp) this.tunnels.enter(socket, authorityOf(host, port), isIP(host) !== 0);
      else socket.resetAndDestroy();
    } catch {
      socket.destroy();
    }
  }

  async close(): Promise<void> {
    for (const socket of this.sockets) socket.destroy();
    await Promise.all(this.answering);
    await this.dispatcher.close();
    this.tunnels.close();
  }

  private track(socket: Socket): Socket {
    this.sockets.add(socket);
    return socket
      .setNoDelay()
      .on('error', () => {})
      .on('close', () => this.sockets.delete(socket));
  }

  /** Null unless the host is direct. */
  private async dialDirect(host: string, port: number): Promise<Socket | null> {
    const entry = findDirect(this.options.direct ?? [], host, port);
    if (!entry) return null;
    const socket = this.track(connect({ host: isLocalhost(host) ? entry.host : host, port }));
    await once(socket, 'connect');
    return socket;
  }

  /** Null unless the URL is that of one of the program's own services, inside its sandbox or outside. */
  private async dialService(url: URL): Promise<Socket | null> {
    const [host, port] = [unbracketed(url.hostname), portOf(url)];
    const inside = isLocalhost(host) && (await this.dialInside?.(host, port));
    return inside ? this.track(inside) : this.dialDirect(host, port);
  }

  private isAuthorized({ headers }: IncomingMessage): boolean {
    const { credentials } = this.options;
    if (credentials === undefined) return true;
    const given = Buffer.from(headers['proxy-authorization']?.replace(/^basic +/i, '') ?? '', 'base64');
    return given.length === credentials.length && timingSafeEqual(given, Buffer.from(credentials));
  }

  private async openTunnel(incoming: IncomingMessage, socket: Socket): Promise<void> {
    const { url: target = '', headers } = incoming;
    if (!this.isAuthorized(incoming))
      return refuseTunnel(socket, '407 Proxy Authentication Required', `Proxy-Authenticate: ${CHALLENGE}`);
    const url = /^[^/\\?#@]+:\d+$/.test(target) && tryUrl(`https://${target}`);
    if (!url) return refuseTunnel(socket, '400 CONNECT needs a host and a port');
    const service = await this.dialService(url);
    if (!headers[NO_REPLY]) socket.write('HTTP/1.1 200 Connection Established\r\n\r\n');
    if (service) joinService(socket, service);
    else this.tunnels.enter(socket, target, false);
  }

  private receive(incoming: IncomingMessage, outgoing: ServerResponse, tunnel: Tunnel | undefined): void {
    if (tunnel) tunnel.gotRequest = true;
    else if (!this.isAuthorized(incoming))
      return void outgoing.writeHead(407, { 'proxy-authenticate': CHALLENGE, 'content-length': 0 }).end();
    const work: Promise<void> = this.answer(incoming, outgoing, tunnel)
      .catch((error) => answerFailure(outgoing, error))
      // Whatever went wrong, it is the end of this one request and not of the proxy.
      .catch(() => void outgoing.destroy())
      .then(() => void this.answering.delete(work));
    this.answering.add(work);
  }

  private async answer(incoming: IncomingMessage, outgoing: ServerResponse, tunnel: Tunnel | undefined): Promise<void> {
    const route = this.routeFor(incoming, tunnel);
    const service = !tunnel && (await this.dialService(route.url));
    if (service) return passOn(incoming, outgoing, route.url, service);

    const { onOutcome } = this.options;
    const url = (route.host && tryUrl(`${route.url.protocol}//${route.host}${pathAndQuery(route.url)}`)) || route.url;
    let isWaiting = true;
    const transport: Transport = (...parameters) => {
      isWaiting = false;
      return route.transport(...parameters);
    };
    try {
      const ending = await forward(this.keeper, incoming, outgoing, { ...route, transport });
      onOutcome?.({ url, ...ending });
    } catch (error) {
      const wasPaced = isWaiting && (error as Error)?.name === 'AbortError' && !this.keeper.lacksRobots(url.origin);
      onOutcome?.({ url, error: wasPaced ? new Error(PACE_WAS_THE_CAUSE) : error });
      throw error;
    }
  }

  /**
   * The Host header has no say, so the site that is judged is the one that is dialled. The exception is a client that
   * found an address by itself. It gets that address, under the rules that are served there for the name it gives.
   */
  private routeFor(incoming: IncomingMessage, tunnel: Tunnel | undefined): Route {
    const { dispatcherFor = () => this.dispatcher.get() } = this.options;
    const url = urlOf(incoming, tunnel?.origin);
    const host = tunnel?.byAddress ? String(incoming.headers[':authority'] ?? incoming.headers.host ?? '') : '';
    // The client may have tried ::1 first, and the site may listen on 127.0.0.1 alone.
    if (/^localhost(?::|$)/.test(host) && isLocalhost(unbracketed(url.hostname))) url.hostname = 'localhost';
    const route = routeByDispatcher(this.keeper, dispatcherFor, incoming, url);
    return host ? { ...route, host } : route;
  }
}
