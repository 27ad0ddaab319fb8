import http, { IncomingMessage, type Server, ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { MOST_HEADER_BYTES } from '../../http/message.js';

// The servers on which the proxy and the agents receive requests. They end and join connections so that nobody loses
// the last bytes that were sent to them.

const SILENCE_MS = 5000;

/**
 * Ends our side, and drops what the peer still sends until it hangs up or falls silent. To close with bytes unread would
 * reset the connection, and the peer could lose its answer: https://www.rfc-editor.org/rfc/rfc9112#section-9.6
 */
export function linger(socket: Socket): void {
  socket.resume().end(() => socket.setTimeout(SILENCE_MS, () => socket.destroy()));
}

/** Node destroys a socket when a write fails, with whatever the peer sent before it hung up still unread. */
function ignoreFailedWrites(socket: Socket): void {
  const { _write: write, _writev: writeMany } = socket;
  socket._write = (chunk, encoding, done) => write.call(socket, chunk, encoding, () => done());
  if (writeMany) socket._writev = (chunks, done) => writeMany.call(socket, chunks, () => done());
}

/** `pipeline`, used both ways, would add so many listeners to a socket that Node warns of a leak. */
function pipeOneWay(from: Socket, to: Socket): void {
  const finish = (): void => {
    to.unpipe(from);
    from.unpipe(to);
    // A reset leaves in the buffer what `to` was too slow to take.
    const rest: Buffer | null = from.read();
    if (rest && to.writable) to.write(rest);
    linger(to);
  };
  ignoreFailedWrites(from);
  from.on('error', () => {}).pipe(to);
  if (from.destroyed) process.nextTick(finish);
  else from.once('close', finish);
}

/** Passes each connection's bytes to the other, until both have ended. */
export function relay(one: Socket, other: Socket): void {
  pipeOneWay(one, other);
  pipeOneWay(other, one);
}

/** The parser's errors for which Node has a status other than 400. */
const STATUSES: Readonly<Record<string, number>> = { HPE_HEADER_OVERFLOW: 431, HPE_CHUNK_EXTENSIONS_OVERFLOW: 413 };

function answerUnreadable({ code = '' }: NodeJS.ErrnoException, socket: Socket): void {
  if (!code.startsWith('HPE_')) return void socket.destroy();
  // The parser fails again at each chunk that follows.
  if (socket.writableEnded) return;
  const underWay = (socket as { _httpMessage?: ServerResponse | null })._httpMessage;
  const status = STATUSES[code] ?? 400;
  if (!underWay?.headersSent) socket.write(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nConnection: close\r\n\r\n`);
  // Only the connection's end stops a request that is under way.
  if (underWay) socket.destroy();
  else linger(socket);
}

/** Makes `server` linger where Node closes at once: after a last response, and after a request that it cannot parse. */
export function lingerOnClose(server: Server): void {
  server.on('clientError', (error, socket) => answerUnreadable(error, socket as Socket));
  server.on('connection', (socket) => {
    socket.destroySoon = () => linger(socket);
  });
}

export type RequestListener = (incoming: IncomingMessage, outgoing: ServerResponse) => void;

/** A paced client is often idle for longer than Node's five seconds, and a new tunnel costs a handshake. */
const KEEP_ALIVE_MS = 65_000;

export function isWebSocket({ method, headers }: IncomingMessage): boolean {
  return method === 'GET' && headers.upgrade?.toLowerCase() === 'websocket';
}

/** An offer of any protocol but WebSocket is declined, since `h2c` would carry requests that the gate cannot see. */
class ReceivedRequest extends IncomingMessage {
  declare private offersUpgrade: boolean;

  get upgrade(): boolean {
    return this.offersUpgrade && (this.method === 'CONNECT' || isWebSocket(this));
  }

  set upgrade(offered: boolean) {
    this.offersUpgrade = offered;
  }
}

/** Node lets go of a socket that asks for an upgrade, but the answer may still be an ordinary response. */
function responseOn(socket: Socket, incoming: IncomingMessage): ServerResponse {
  const outgoing = new ServerResponse(incoming);
  outgoing.shouldKeepAlive = false;
  outgoing.assignSocket(socket);
  socket.on('error', () => {}).on('end', () => socket.end());
  socket.on('drain', () => outgoing.emit('drain'));
  return outgoing.on('finish', () => linger(socket));
}

/** A pipelined request waits for those before it. Until then its response would not hear that the client has gone. */
function inOrder(listener: RequestListener): RequestListener {
  return (incoming, outgoing) => {
    // It came after the connection's last response, so it could not be answered.
    if (incoming.socket.writableEnded) incoming.resume();
    else if (outgoing.socket) listener(incoming, outgoing);
    else outgoing.once('socket', () => listener(incoming, outgoing));
  };
}

/** An HTTP/1.1 server that hands every request to `listener`, WebSocket handshakes too, and lets it wait for ever. */
export function createHttpServer(listener: RequestListener): Server {
  const server = http.createServer(
    {
      IncomingMessage: ReceivedRequest,
      maxHeaderSize: MOST_HEADER_BYTES,
      keepAliveTimeout: KEEP_ALIVE_MS,
      requestTimeout: 0,
      requireHostHeader: false,
    },
    inOrder(listener),
  );
  return server.on('checkContinue', inOrder(listener)).on('upgrade', (incoming, socket: Duplex, head) => {
    socket.unshift(head);
    listener(incoming, responseOn(socket as Socket, incoming));
  });
}

/** Serves one HTTP/2 connection. Its requests and responses have the methods of HTTP/1.1's. */
export async function serveHttp2(socket: Duplex, listener: RequestListener): Promise<void> {
  const { createServer } = await import('node:http2');
  if (socket.destroyed) return;
  // HTTP/2 counts some bytes more for each header than HTTP/1.1 does.
  createServer({ maxSendHeaderBlockLength: 8 * MOST_HEADER_BYTES }, listener as never)
    .on('checkContinue', listener as never)
    .emit('connection', socket);
}
