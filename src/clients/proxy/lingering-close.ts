import { type Server, type ServerResponse, STATUS_CODES } from 'node:http';
import type { Socket } from 'node:net';

const SILENCE_MS = 5000;

/** The parser's errors for which Node has a status other than 400. */
const STATUSES: Readonly<Record<string, number>> = { HPE_HEADER_OVERFLOW: 431, HPE_CHUNK_EXTENSIONS_OVERFLOW: 413 };

/**
 * Ends our side, and drops what the client still sends until it hangs up or falls silent (RFC 9112, section 9.6).
 * To close with bytes unread would reset the connection, and the client could lose its answer.
 */
export function linger(socket: Socket): void {
  socket.resume().end(() => socket.setTimeout(SILENCE_MS, () => socket.destroy()));
}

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
