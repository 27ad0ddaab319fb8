import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import tls from 'node:tls';
import { LRUCache } from 'lru-cache';
import { tryUrl } from '../../support/url.js';
import type { Authority } from './authority.js';
import { linger } from './lingering-close.js';
import { NO_REPLY } from './no-reply.js';

/** Takes a tunnel's connection, which now carries plain HTTP for `origin`. */
export type Serve = (socket: Socket, origin: string, isHttp2: boolean) => void;

const TLS_HANDSHAKE = 0x16;
const HTTP2_PREFACE = 'PRI ';
const STARTS_REQUEST = /^[A-Z-]+(?: |$)/;
/** A client of a protocol in which the server speaks first would wait for ever. */
const SILENCE_MS = 10_000;
const MOST_HOSTS = 1000;

/** Answers CONNECT as if it were the site. Nothing is dialled until a request inside has been judged. */
export class Tunnels {
  private readonly serve: Serve;
  private readonly tlsServers: LRUCache<string, tls.Server>;

  constructor(authority: Authority, serve: Serve) {
    this.serve = serve;
    const fetchMethod = async (origin: string): Promise<tls.Server> => {
      const identity = await authority.issue(new URL(origin).hostname);
      // HTTP/2 is for the clients that speak nothing else.
      return tls.createServer({ ...identity, ALPNProtocols: ['http/1.1', 'h2'] }, (socket) =>
        serve(socket, origin, socket.alpnProtocol === 'h2'),
      );
    };
    this.tlsServers = new LRUCache({ max: MOST_HOSTS, ignoreFetchAbort: true, fetchMethod });
  }

  open({ url: target = '', headers }: IncomingMessage, socket: Socket, head: Buffer): void {
    socket.on('error', () => {});
    if (!/^[^/\\?#@]+:\d+$/.test(target) || !tryUrl(`https://${target}`)) {
      socket.write('HTTP/1.1 400 CONNECT needs a host and a port\r\nConnection: close\r\n\r\n');
      return void linger(socket);
    }
    if (!headers[NO_REPLY]) socket.write('HTTP/1.1 200 Connection Established\r\n\r\n');
    socket.unshift(head);
    const timer = setTimeout(() => socket.destroy(), SILENCE_MS).unref();
    socket.once('readable', () => {
      clearTimeout(timer);
      this.identify(socket, target).catch(() => socket.destroy());
    });
  }

  /** The first bytes tell the protocol, as the port does not: Node's `fetch` sends plain HTTP through a tunnel too. */
  private async identify(socket: Socket, target: string): Promise<void> {
    const first: Buffer | null = socket.read();
    if (!first) return void socket.destroy();
    socket.unshift(first);
    if (first[0] === TLS_HANDSHAKE) {
      const server = await this.tlsServers.forceFetch(new URL(`https://${target}`).origin);
      if (!socket.destroyed) server.emit('connection', socket);
      return;
    }
    const start = first.toString('latin1', 0, 16);
    if (STARTS_REQUEST.test(start))
      this.serve(socket, new URL(`http://${target}`).origin, start.startsWith(HTTP2_PREFACE));
    else socket.destroy();
  }
}
