import type { Socket } from 'node:net';
import tls from 'node:tls';
import { LRUCache } from 'lru-cache';
import type { Authority } from './certificates.js';
import type { Outcome } from './summary.js';

// A tunnel is a connection on which the client believes that it has reached a site: one that it opened by CONNECT,
// or one that a sandbox caught. The proxy plays the site, and dials nothing until a request inside has been judged.

/** The site that a tunnel's client believes that it has reached. */
export interface Tunnel {
  origin: string;
  /** The client dialled an address by itself, so only its requests can tell the site's name. */
  byAddress: boolean;
  /** The server sets it at the first request. */
  gotRequest?: boolean;
}

/** Takes a tunnel's connection, which now carries plain HTTP. */
type Serve = (socket: Socket, tunnel: Tunnel, isHttp2: boolean) => void;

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

/** `target` is a host and a port. */
export function notRelayed(target: string, why: string): Outcome {
  const error = new Error(`${why}, so the connection was closed. If this is your own service, pass --direct ${target}`);
  return { url: new URL(`tcp://${target}`), error };
}

export class Tunnels {
  private readonly authority: Authority;
  private readonly serve: Serve;
  private readonly onFailure: (outcome: Outcome) => void;
  private readonly sites = new LRUCache<string, SecureSite>({
    max: MOST_HOSTS,
    // Many clients hang up without a TLS alert. That is taken for a rejection if no request ever came for the site.
    dispose: ({ origin, unexplained, gotRequest }) => {
      if (unexplained > 0 && !gotRequest) this.reportRejection(origin, 'sent no request, and seems to have rejected');
    },
  });

  /** `onFailure` hears of each client that would not accept our certificate, or that speaks no HTTP. */
  constructor(authority: Authority, serve: Serve, onFailure: (outcome: Outcome) => void) {
    this.authority = authority;
    this.serve = serve;
    this.onFailure = onFailure;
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
    if (STARTS_REQUEST.test(start)) return void this.serve(socket, tunnel, start.startsWith(HTTP2_PREFACE));
    socket.destroy();
    this.onFailure(notRelayed(target, 'The client sent something other than HTTP'));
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
    this.onFailure({ url: new URL(origin), error: new Error(`The client ${how} the gate's certificate. ${HINT}`) });
  }
}
