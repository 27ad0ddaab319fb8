import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import net, { type AddressInfo, type Socket } from 'node:net';
import type { Gatekeeper } from '../../gate/gatekeeper.js';
import { DefaultDispatcher } from '../../transports/undici/default-dispatcher.js';
import type { Authority } from './authority.js';
import { answerFailure } from './failure.js';
import { forward } from './forward.js';
import { createHttpServer, serveHttp2 } from './http-server.js';
import { lingerOnClose } from './lingering-close.js';
import { type DispatcherFor, routeByDispatcher, urlOf } from './routes.js';
import { Tunnels } from './tunnels.js';

export interface ServerOptions {
  /** 0, the default, takes any that is free. */
  port?: number | undefined;
  /** In place of the gate's dispatcher. The caller closes what it gives. */
  dispatcherFor?: DispatcherFor | undefined;
  /** Hears of each request once: when its response begins, or with the error that took the response's place. */
  onOutcome?: ((url: URL, error?: unknown) => void) | undefined;
}

export interface ProxyServer {
  port: number;
  /** Serves a connection that some other listener has accepted. */
  accept(socket: Socket): void;
  close(): Promise<void>;
}

/** Listens on loopback, and takes every request that it receives through the gate. */
export async function listen(keeper: Gatekeeper, authority: Authority, options: ServerOptions): Promise<ProxyServer> {
  const gateDispatcher = new DefaultDispatcher(keeper.settings.dispatcher);
  const { port = 0, dispatcherFor = () => gateDispatcher.get(), onOutcome } = options;
  const sockets = new Set<Socket>();
  const answering = new Set<Promise<void>>();
  const tunnelOrigins = new WeakMap<Socket, string>();

  // The Host header has no say: the site that is judged is the one that is dialled, and is named in a new header.
  async function answer(incoming: IncomingMessage, outgoing: ServerResponse, origin?: string): Promise<void> {
    let url: URL | undefined;
    try {
      url = urlOf(incoming, origin);
      await forward(keeper, incoming, outgoing, routeByDispatcher(keeper, dispatcherFor, incoming, url));
      onOutcome?.(url);
    } catch (error) {
      if (url) onOutcome?.(url, error);
      answerFailure(outgoing, error);
    }
  }

  function receive(incoming: IncomingMessage, outgoing: ServerResponse, origin?: string): void {
    const work: Promise<void> = answer(incoming, outgoing, origin).then(() => void answering.delete(work));
    answering.add(work);
  }

  const http = createHttpServer((incoming, outgoing) =>
    receive(incoming, outgoing, tunnelOrigins.get(incoming.socket)),
  );
  lingerOnClose(http);
  const tunnels = new Tunnels(authority, (socket, origin, isHttp2) => {
    if (isHttp2) return void serveHttp2(socket, (incoming, outgoing) => receive(incoming, outgoing, origin));
    tunnelOrigins.set(socket, origin);
    http.emit('connection', socket);
  });
  http.on('connect', (incoming, socket, head) => tunnels.open(incoming, socket as Socket, head));

  function accept(socket: Socket): void {
    sockets.add(socket.setNoDelay().on('close', () => sockets.delete(socket)));
    http.emit('connection', socket);
  }

  const listener = net.createServer(accept);
  await once(listener.listen(port, '127.0.0.1'), 'listening');
  return {
    port: (listener.address() as AddressInfo).port,
    accept,
    async close() {
      listener.close();
      for (const socket of sockets) socket.destroy();
      await Promise.all(answering);
      await gateDispatcher.close();
    },
  };
}
