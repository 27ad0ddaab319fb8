import http, {
  type ClientRequest,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type RequestOptions,
} from 'node:http';
import type { ClientHttp2Session, ClientHttp2Stream } from 'node:http2';
import https from 'node:https';
import { PassThrough, type Readable } from 'node:stream';
import {
  type GateRequest,
  type GateResponse,
  headerNamed,
  MOST_HEADER_BYTES,
  type OnSent,
  type Transport,
} from '../http/message.js';
import { onAbort } from '../support/async.js';
import { ADMITTED } from '../support/shared-symbols.js';
import { pathAndQuery } from '../support/url.js';
import { announce } from './dispatcher.js';

/** Calls `onSent` when a `node:http` request has its connection, while its write can still be stopped. */
export function beforeWrite(request: ClientRequest, onSent: OnSent): void {
  const ready = (): void => onSent((error) => request.destroy(error));
  request.once('socket', (socket) => {
    if (socket.connecting) socket.once('encrypted' in socket ? 'secureConnect' : 'connect', ready);
    else ready();
  });
}

/** These belong to the caller's request, which has ended at the gate. */
const NOT_PASSED_ON = { auth: undefined, signal: undefined, timeout: undefined, setHost: false, href: undefined };

function headOf({ statusCode, statusMessage, headers }: IncomingMessage): Omit<GateResponse, 'body'> {
  return { status: statusCode as number, statusText: statusMessage, headers };
}

/** Sends requests by `node:http` or `node:https`. `optionsFor` gives all but the method and the headers. */
export function nodeTransport(
  optionsFor: (request: GateRequest) => RequestOptions,
  prepare?: (request: ClientRequest) => void,
): Transport {
  return (request, signal, onSent) =>
    new Promise((resolve, reject) => {
      const options = optionsFor(request);
      const secure = options.protocol === 'https:';
      const body = request.body as Readable | undefined;
      const headers: OutgoingHttpHeaders = {
        host: request.url.host,
        ...request.headers,
        ...(options.headers as object),
      };
      if (body && headerNamed(request.headers, 'content-length') === undefined)
        headers['transfer-encoding'] = 'chunked';
      announce(headers['user-agent'], options.path as string);
      const admitted = {
        ...options,
        ...NOT_PASSED_ON,
        method: request.method,
        headers,
        maxHeaderSize: MOST_HEADER_BYTES,
        [ADMITTED]: true,
      };
      const outgoing = (secure ? https : http).request(admitted);
      prepare?.(outgoing);
      const stopListening = onAbort(signal, () => {
        reject(signal.reason);
        outgoing.destroy();
      });
      const answer = (response: GateResponse): void => {
        stopListening();
        resolve(response);
      };
      beforeWrite(outgoing, onSent);
      outgoing
        .on('error', reject)
        .on('response', (incoming) => answer({ ...headOf(incoming), body: incoming }))
        .on('upgrade', (incoming, socket, head) => {
          socket.unshift(head);
          answer({ ...headOf(incoming), body: null, socket });
        });
      if (!body) return void outgoing.end();
      outgoing.flushHeaders();
      body.pipe(outgoing);
    });
}

/** The response's half of a stream. Node ends a stream that the site has cancelled as if its body were whole. */
function responseBodyOf(stream: ClientHttp2Stream): Readable {
  const body = new PassThrough().on('close', () => stream.destroy());
  const settle = (): void => {
    if (body.writableEnded) return;
    if (stream.readableEnded && !stream.rstCode) body.end();
    else body.destroy(new Error('The site reset the stream before the end of its body'));
  };
  stream
    .on('error', (error) => body.destroy(error))
    .on('end', settle)
    .on('close', settle);
  return stream.pipe(body, { end: false });
}

/** Sends requests by `node:http2`, on whichever session is open at the time. */
export function http2Transport(session: () => ClientHttp2Session): Transport {
  return ({ url, method, headers: { host = url.host, ...headers }, body }, signal, onSent) =>
    new Promise((resolve, reject) => {
      const head = { ...headers, ':authority': host, ':method': method, ':path': pathAndQuery(url) };
      const stream = session().request(head, { endStream: !body });
      const stopListening = onAbort(signal, () => stream.destroy(signal.reason));
      if (stream.pending) stream.once('ready', onSent);
      else onSent();
      stream
        .on('error', reject)
        .on('close', () => reject(new Error('The site closed the stream with no response')))
        .on('response', ({ ':status': status, ...fields }) => {
          stopListening();
          resolve({
            status: status as number,
            headers: Object.fromEntries(Object.entries(fields)) as never,
            body: responseBodyOf(stream),
          });
        });
      (body as Readable | undefined)?.pipe(stream);
    });
}

/** An agent with a cookie jar adds its header when the head is written. robots.txt must not get the user's session. */
export function withoutCookies(request: ClientRequest): ClientRequest {
  const { setHeader } = request;
  request.setHeader = (name, value) => (/^cookie$/i.test(name) ? request : setHeader.call(request, name, value));
  return request;
}
