import type { IncomingMessage, ServerResponse } from 'node:http';
import { type Duplex, PassThrough, pipeline } from 'node:stream';
import type { Client } from '../../gate/exchange.js';
import type { Gatekeeper } from '../../gate/gatekeeper.js';
import type { GateRequest, GateResponse, HeaderMap, Transport } from '../../gate/http.js';
import { sendWithHost } from '../virtual-host.js';
import { endToEnd, requestHeaders } from './headers.js';
import { asksForLaterBytes, refusingResumption } from './resume.js';
import { isVerbatim } from './verbatim.js';

/** Where a request is going, and how it gets there. */
export interface Route extends Pick<Client, 'transport' | 'sideTransport'> {
  url: URL;
  /** A Host header to send and to judge. Without one, the URL's host is sent. */
  host?: string | undefined;
}

/** What a status line can hold. */
const STATUS_TEXT = /^[\t\x20-\x7e]+$/;

export function isWebSocket({ method, headers }: IncomingMessage): boolean {
  return method === 'GET' && headers.upgrade?.toLowerCase() === 'websocket';
}

function hasRequestBody(incoming: IncomingMessage): boolean {
  const { 'content-length': length = '0', 'transfer-encoding': coding } = incoming.headers;
  // In HTTP/2 no header has to announce a body.
  const { stream } = incoming as { stream?: { endAfterHeaders: boolean } };
  return stream ? !stream.endAfterHeaders : coding !== undefined || length !== '0';
}

/** Asks for the body only when the request's turn has come, so that a refused upload is never sent. */
function uploading(transport: Transport, incoming: IncomingMessage, outgoing: ServerResponse): Transport {
  return (request, signal, onSent) => {
    if (incoming.headers.expect?.toLowerCase() === '100-continue') outgoing.writeContinue();
    return transport(request, signal, onSent);
  };
}

/** A transport destroys the body of a request that fails, and the client must still be told why. */
function bodyOf(incoming: IncomingMessage): PassThrough {
  const body = incoming.pipe(new PassThrough());
  // The rest is dropped, since many clients send all before they read. This follows `pipe`, whose own listener pauses.
  return body.on('error', () => {}).on('close', () => incoming.resume());
}

/** `pipeline`, used both ways, would add so many listeners to a socket that Node warns of a leak. */
function relay(from: Duplex, to: Duplex): void {
  from.on('error', () => {}).on('close', () => to.end(() => to.destroy()));
  from.pipe(to);
}

function switchProtocols(client: Duplex, site: Duplex, headers: HeaderMap): void {
  const fields = Object.entries({ ...endToEnd(headers), connection: 'Upgrade', upgrade: 'websocket' });
  const lines = fields.flatMap(([name, value]) => [value].flat().map((item) => `${name}: ${item}\r\n`));
  client.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`, 'latin1');
  relay(client, site);
  relay(site, client);
}

function respond(incoming: IncomingMessage, outgoing: ServerResponse, response: GateResponse): void {
  const { status, statusText = '', body, socket } = response;
  if (socket) return void switchProtocols(incoming.socket, socket, response.headers);
  const headers = endToEnd(response.headers);
  if (body instanceof Uint8Array) headers['content-length'] = String(body.length);
  if (incoming.httpVersionMajor === 1 && STATUS_TEXT.test(statusText)) outgoing.statusMessage = statusText;
  outgoing.sendDate = false;
  outgoing.writeHead(status, headers);
  if (body === null) outgoing.end();
  else if (body instanceof Uint8Array) outgoing.end(body);
  else {
    if (body.readableLength === 0) outgoing.flushHeaders();
    // A body that breaks off breaks the connection, so the client cannot take it for whole.
    pipeline(body, outgoing, () => {});
  }
}

/**
 * Takes a request that a server of ours has received through the gate, and answers it.
 * It rejects, with nothing written, if the request is refused or fails before its response begins.
 */
export async function forward(
  keeper: Gatekeeper,
  incoming: IncomingMessage,
  outgoing: ServerResponse,
  { url, host, transport, sideTransport }: Route,
): Promise<void> {
  const controller = new AbortController();
  let answered = false;
  const giveUp = (): void => {
    if (!answered) controller.abort(new DOMException('The client hung up', 'AbortError'));
  };
  outgoing.on('close', giveUp);
  incoming.on('error', giveUp);
  if (incoming.socket.destroyed) giveUp();

  const request: GateRequest = { url, method: incoming.method as string, headers: requestHeaders(incoming.headers) };
  if (host !== undefined) request.headers.host = host;
  const verbatim: Client['verbatim'] = (head) => isVerbatim(url, incoming.headers, head);
  const client: Client = { transport, sideTransport, controller, verbatim };
  const body = hasRequestBody(incoming) ? bodyOf(incoming) : undefined;
  if (body) {
    request.body = body;
    client.transport = uploading(client.transport, incoming, outgoing);
  }
  const { createRedactor, exempt } = keeper.settings;
  if (createRedactor && asksForLaterBytes(incoming.headers) && !exempt.has(url.origin)) {
    client.transport = refusingResumption(client.transport, verbatim);
  }

  try {
    respond(incoming, outgoing, await sendWithHost(keeper, request, client, host));
    answered = true;
  } catch (error) {
    controller.abort(error);
    body?.destroy();
    throw error;
  }
}
