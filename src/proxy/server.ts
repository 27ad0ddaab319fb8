import { timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { type IncomingMessage, request, type Server, type ServerResponse } from 'node:http';
import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import {
  answerFailure,
  type DispatcherFor,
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
import { authorityOf, pathAndQuery, unbracketed } from '../support/url.js';
import { DefaultDispatcher } from '../transports/dispatcher.js';
import type { Authority } from './certificates.js';
import { type DirectHost, findDirect, isLocalhost, NO_REPLY } from './diversion.js';
import type { Outcome } from './summary.js';
import { notRelayed, type Tunnel, Tunnels } from './tunnels.js';

// The proxy's server. It takes every request through the gate, but for those to the program's own services.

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
    this.tunnels = new Tunnels(authority, serve, (outcome) => options.onOutcome?.(outcome));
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
      else {
        socket.resetAndDestroy();
        this.options.onOutcome?.(notRelayed(authorityOf(host, port), 'The port is not caught'));
      }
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
    const url = /^[^/\\?#@]+:\d+$/.test(target) && URL.parse(`https://${target}`);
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
    const url =
      (route.host && URL.parse(`${route.url.protocol}//${route.host}${pathAndQuery(route.url)}`)) || route.url;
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
