import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { PassThrough, pipeline } from 'node:stream';
import { isRefusal } from '../../gate/errors.js';
import type { Client } from '../../gate/exchange.js';
import type { Gatekeeper } from '../../gate/gatekeeper.js';
import { scrubText } from '../../gate/scrub.js';
import { codingsOf } from '../../http/encoding.js';
import {
  firstHeader,
  type GateRequest,
  type GateResponse,
  type HeaderMap,
  headerPairs,
  type ResponseHead,
  spelledAs,
  type Transport,
} from '../../http/message.js';
import { clipped, describeError, printable } from '../../support/text.js';
import { isHttp } from '../../support/url.js';
import type { Dispatch, Dispatcher } from '../../transports/protocol.js';
import { type Addressing, byUrl, sideTransport, undiciTransport } from '../../transports/undici.js';
import { sendWithHost } from '../virtual-host.js';
import { isWebSocket, relay } from './server.js';
import { leaveVerbatimTrail, takeVerbatimTrail } from './verbatim-trails.js';

// Takes a request that a server of ours has received through the gate, and answers it as a proxy would.

/** Headers that speak of one connection. Alt-Svc would invite the client to find a way round the gate. */
const HOP_BY_HOP: ReadonlySet<string> = new Set([
  'alt-svc',
  'connection',
  'expect',
  'host',
  'http2-settings',
  'keep-alive',
  'proxy-authenticate',
  'proxy-authorization',
  'proxy-connection',
  'te',
  'trailer',
  'transfer-encoding',
  'upgrade',
]);

function listIn(value: HeaderMap[string]): string[] {
  return value === undefined ? [] : String(value).split(/\s*,\s*/);
}

/** The headers that a proxy passes on (https://www.rfc-editor.org/rfc/rfc9110#section-7.6.1), given in lower case. */
export function endToEnd(headers: HeaderMap): HeaderMap {
  const named = listIn(headers.connection && String(headers.connection).toLowerCase());
  const passed: HeaderMap = {};
  for (const name of Object.keys(headers)) {
    if (!HOP_BY_HOP.has(name) && !name.startsWith(':') && !named.includes(name)) passed[name] = headers[name];
  }
  return passed;
}

function isDecodable(offer: string): boolean {
  return codingsOf({ 'content-encoding': offer.split(';', 1)[0] }) !== null;
}

/** A request's headers as they go on. A browser offers encodings that the gate could not undo, and so not redact. */
function requestHeaders({ headers, rawHeaders }: IncomingMessage): HeaderMap {
  const passed = endToEnd(headers);
  const offers = passed['accept-encoding'];
  if (offers) passed['accept-encoding'] = listIn(offers).filter(isDecodable).join(', ') || 'identity';
  const names = rawHeaders.filter((_, index) => index % 2 === 0);
  return spelledAs(names, passed);
}

/** The values of Sec-Fetch-Dest for code, which a browser may hold to a hash. */
const CODE = /^(?:script|style|(?:shared|service)?worker|(?:audio|paint)worklet)$/;
const GIT_TYPE = /^application\/x-git-/i;
/** The paths of git's "dumb" protocol, which a plain file server sends under any Content-Type. */
const GIT_FILE = /\/(?:info\/refs|HEAD|objects\/(?:info\/[\w-]+|[\da-f]{2}\/[\da-f]+|pack\/pack-[\da-f]+\.\w+))$/;

/** True for a body that redaction would break: git's protocol, and a browser's scripts and style sheets. */
function isVerbatim(url: URL, request: HeaderMap, { status, headers }: ResponseHead): boolean {
  const type = firstHeader(headers, 'content-type') ?? '';
  if (status >= 300 || /^\s*text\/html/i.test(type)) return false;
  if (CODE.test(firstHeader(request, 'sec-fetch-dest') ?? '')) return true;
  if (GIT_TYPE.test(type)) return /\/(?:info\/refs|git-[a-z-]+)$/.test(url.pathname) || GIT_FILE.test(url.pathname);
  return GIT_FILE.test(url.pathname) && /^git\//.test(firstHeader(request, 'user-agent') ?? '');
}

/** The client's request cannot be understood. */
class BadRequest extends Error {}

/** The error types of Proxy-Status, by the codes that lead to them: https://www.rfc-editor.org/rfc/rfc9209#section-2.3 */
const ERROR_TYPES: readonly (readonly [RegExp, string])[] = [
  [/^(?:ENOTFOUND|EAI_)/, 'dns_error'],
  [/^ECONNREFUSED$/, 'connection_refused'],
  [/^(?:ECONNRESET|EPIPE|UND_ERR_SOCKET)$/, 'connection_terminated'],
  [/^(?:ETIMEDOUT|UND_ERR_CONNECT_TIMEOUT)$/, 'connection_timeout'],
  [/^(?:UND_ERR_HEADERS_TIMEOUT|TimeoutError)$/, 'http_response_timeout'],
  [/^ERR_BODY_TOO_LARGE$/, 'http_response_body_size'],
  [/CERT|SIGNATURE/, 'tls_certificate_error'],
  [/^ERR_(?:CANNOT_RESUME|CANNOT_REDACT|GATE_CLOSED)$/, 'proxy_internal_response'],
];

const LONGEST_DETAILS = 500;
const IDLE_SECONDS = 5;

function codeOf(error: unknown): string {
  return error instanceof DOMException ? error.name : String((error as NodeJS.ErrnoException | null)?.code);
}

function classify(error: unknown): [status: number, type: string, message: string] {
  if (isRefusal(error)) return [403, 'http_request_denied', error.message];
  if (error instanceof BadRequest) return [400, 'http_request_error', error.message];
  const type = ERROR_TYPES.find(([codes]) => codes.test(codeOf(error)))?.[1] ?? 'destination_unavailable';
  return [502, type, `The request failed: ${describeError(error)}`];
}

/** A structured header's string holds printable ASCII alone. */
function quoted(text: string): string {
  return JSON.stringify(text.slice(0, LONGEST_DETAILS).replace(/[^\x20-\x7e]/g, '?'));
}

/** Crawlee leaves plain text unread, and its process cannot exit until that connection has closed. */
function shortenKeepAlive(outgoing: ServerResponse): void {
  const { socket, httpVersionMajor } = outgoing.req;
  if (httpVersionMajor !== 1 || !outgoing.shouldKeepAlive) return;
  outgoing.setHeader('keep-alive', `timeout=${IDLE_SECONDS}`);
  // By `finish`, Node has started its idle timer, unless another request is waiting. Only a running one is shortened.
  outgoing.once('finish', () => socket.timeout && socket.setTimeout((IDLE_SECONDS + 1) * 1000));
}

/** Answers in the site's place, with the reason as plain text, which is what clients show best. */
export function answerFailure(outgoing: ServerResponse, error: unknown): void {
  if (outgoing.headersSent) return void outgoing.destroy();
  const [status, type, message] = classify(error);
  const text = printable(scrubText(message));
  // A response that could not be written may have left these behind.
  for (const name of outgoing.getHeaderNames()) outgoing.removeHeader(name);
  if (outgoing.req.httpVersionMajor === 1) outgoing.statusMessage = '';
  shortenKeepAlive(outgoing);
  outgoing.writeHead(status, {
    'content-type': 'text/plain; charset=utf-8',
    'content-length': Buffer.byteLength(text),
    'x-content-type-options': 'nosniff',
    'cache-control': 'no-store',
    'proxy-status': `gated-fetch; error=${type}; details=${quoted(text)}`,
  });
  outgoing.end(text);
}

/** Where a request is going, and how it gets there. */
export interface Route extends Pick<Client, 'transport' | 'sideTransport' | 'server'> {
  url: URL;
  /** A Host header to send and to judge. Without one, the URL's host is sent. */
  host?: string | undefined;
}

/** What a status line can hold. */
const STATUS_TEXT = /^[\t\x20-\x7e]+$/;

function hasRequestBody(incoming: IncomingMessage): boolean {
  const { 'content-length': length = '0', 'transfer-encoding': coding } = incoming.headers;
  // In HTTP/2 no header has to announce a body.
  const { stream } = incoming as { stream?: { endAfterHeaders: boolean } };
  return stream ? !stream.endAfterHeaders : coding !== undefined || length !== '0';
}

/** Asks for the body only when the request's turn has come, so that a refused upload is never sent. */
function withContinue(transport: Transport, incoming: IncomingMessage, outgoing: ServerResponse): Transport {
  return (request, signal, onSent) => {
    if (incoming.headers.expect?.toLowerCase() === '100-continue') outgoing.writeContinue();
    return transport(request, signal, onSent);
  };
}

/** A transport destroys the body of a request that fails. It gets a copy, so that the client can still be answered. */
function uploadOf(incoming: IncomingMessage): PassThrough {
  const body = incoming.pipe(new PassThrough());
  // The rest is drained, since many clients read only once they have sent all. `pipe` pauses on `close`, so it goes first.
  return body.on('error', () => {}).on('close', () => incoming.resume());
}

function switchProtocols(client: Socket, site: Socket, headers: HeaderMap): void {
  const fields = headerPairs({ ...endToEnd(headers), connection: 'Upgrade', upgrade: 'websocket' });
  const lines = fields.map(([name, value]) => `${name}: ${value}\r\n`);
  client.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`, 'latin1');
  relay(client, site);
}

/** A response's headers, in a form that Node writes as they came. */
function responseHeaders({ httpVersionMajor }: IncomingMessage, response: GateResponse): HeaderMap {
  const { 'content-length': stated, ...headers } = endToEnd(response.headers);
  // It goes last, since Node encodes a Content-Disposition anew if it follows a Content-Length.
  const length = response.body instanceof Uint8Array ? String(response.body.length) : stated;
  if (length !== undefined) headers['content-length'] = length;
  if (httpVersionMajor === 1) return headers;
  // Over HTTP/2, Node refuses to repeat most headers. Cookies alone cannot be joined.
  for (const [name, value] of Object.entries(headers))
    if (Array.isArray(value) && name !== 'set-cookie') headers[name] = value.join(', ');
  return headers;
}

/** Gives the client a site's response. For a streamed body, it resolves at the end, with the error if it broke off. */
export function respond(
  incoming: IncomingMessage,
  outgoing: ServerResponse,
  response: GateResponse,
): Promise<unknown> | undefined {
  const { status, statusText = '', body, socket } = response;
  if (socket) return void switchProtocols(incoming.socket, socket as Socket, response.headers);
  if (incoming.httpVersionMajor === 1 && STATUS_TEXT.test(statusText)) outgoing.statusMessage = statusText;
  outgoing.sendDate = false;
  outgoing.writeHead(status, responseHeaders(incoming, response));
  if (body === null) return void outgoing.end();
  if (body instanceof Uint8Array) return void outgoing.end(body);
  // This sends the head. `flushHeaders` would encode it as UTF-8.
  if (body.readableLength === 0) outgoing.write(Buffer.alloc(0));
  // A body that breaks off breaks the connection, so the client cannot take it for whole.
  return new Promise((resolve) => {
    // A client that has read enough may hang up, and that is no failure.
    pipeline(body, outgoing, (error) => resolve(error?.code === 'ERR_STREAM_PREMATURE_CLOSE' ? undefined : error));
  });
}

/** How a request ended. */
export interface Ending {
  /** Why the client got no response, or only a part of its body. */
  error?: unknown;
  /** How many addresses were withheld from the body. */
  withheld?: number | undefined;
}

/**
 * Takes a request that a server of ours has received through the gate, and answers it.
 * It rejects, with nothing written, if the request is refused or fails before its response begins.
 */
export async function forward(
  keeper: Gatekeeper,
  incoming: IncomingMessage,
  outgoing: ServerResponse,
  { url, host, ...wayOut }: Route,
): Promise<Ending> {
  const controller = new AbortController();
  let answered = false;
  const giveUp = (): void => {
    if (!answered) controller.abort(new DOMException('The client hung up', 'AbortError'));
  };
  outgoing.on('close', giveUp);
  incoming.on('error', giveUp);
  if (incoming.socket.destroyed) giveUp();

  const request: GateRequest = { url, method: incoming.method as string, headers: requestHeaders(incoming) };
  request.redirects = takeVerbatimTrail(keeper, url);
  if (host !== undefined) request.headers.host = host;
  const verbatim: Client['verbatim'] = (head) => isVerbatim(url, incoming.headers, head);
  const client: Client = { ...wayOut, controller, verbatim };
  const body = hasRequestBody(incoming) ? uploadOf(incoming) : undefined;
  if (body) {
    request.body = body;
    client.transport = withContinue(client.transport, incoming, outgoing);
  }

  try {
    const response = await sendWithHost(keeper, request, client, host);
    leaveVerbatimTrail(keeper, request, response);
    const sending = respond(incoming, outgoing, response);
    answered = true;
    return { error: await sending, withheld: response.redaction?.withheld };
  } catch (error) {
    controller.abort(error);
    body?.destroy();
    throw error;
  }
}

/** Gives the way out for one request, which may be for the robots.txt of the URL that the client `requested`. */
export type DispatcherFor = (url: URL, requested: URL) => Dispatcher | Promise<Dispatcher>;

const asWebSocket: Addressing = (request) => ({ ...byUrl(request), upgrade: 'websocket' });

/** The URL that a request is for: its target, which may be a path if the connection is for one `origin`. */
export function urlOf({ url: target = '' }: IncomingMessage, origin: string | undefined): URL {
  const url = URL.parse(origin && target.startsWith('/') ? origin + target : target.replace(/^ws/i, 'http'));
  if (url && isHttp(url)) return url;
  throw new BadRequest(`This is a proxy, and needs a whole http or https URL, not ${clipped(scrubText(target), 100)}`);
}

/** Sends a received request on by undici. */
export function routeByDispatcher(
  keeper: Gatekeeper,
  dispatcherFor: DispatcherFor,
  incoming: IncomingMessage,
  url: URL,
): Route {
  const by =
    (transportOf: (dispatch: Dispatch) => Transport): Transport =>
    async (request, signal, onSent) => {
      const dispatcher = await dispatcherFor(request.url, url);
      return transportOf((options, handler) => dispatcher.dispatch(options, handler))(request, signal, onSent);
    };
  const address = isWebSocket(incoming) ? asWebSocket : byUrl;
  // Under a Host header, the origin that is judged is not the one that is dialled. The path is the gate's, which may
  // have put an address back in it.
  const dialling: Addressing = (request) => ({ ...address(request), origin: url.origin });
  return {
    url,
    transport: by((dispatch) => undiciTransport(dispatch, keeper, dialling)),
    sideTransport: by(sideTransport),
  };
}
