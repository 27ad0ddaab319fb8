import http, { type ClientRequest, type IncomingMessage, type RequestOptions } from 'node:http';
import https from 'node:https';
import { finished, PassThrough, type Readable } from 'node:stream';
import axios, { type AxiosAdapter, type AxiosHeaders, type AxiosResponse } from 'axios';
import { toStream } from '../../http/body.js';
import type { GateResponse, HeaderMap, OnSent, ResponseHead, Transport } from '../../http/message.js';
import { headerPairs, MOST_HEADER_BYTES } from '../../http/message.js';
import { isRedirect } from '../../http/redirects.js';
import { onAbort } from '../../support/async.js';
import { EMPTY } from '../../support/bytes.js';
import { MAX_TIMER_MS } from '../../support/expect.js';
import { ADMITTED } from '../../support/shared-symbols.js';
import { pathAndQuery } from '../../support/url.js';
import { announce } from '../../transports/dispatcher.js';
import { beforeWrite, withoutCookies } from '../../transports/node.js';
import { sendWithHost } from '../virtual-host.js';
import {
  abortWhileWaiting,
  addressedTo,
  builtInName,
  type Channel,
  type Config,
  discard,
  fetchAdapterOver,
  type Hop,
  headOf,
  isHttp2,
  methodOf,
  readData,
  responseOf,
  timeoutError,
} from './config.js';
import { credentialsOf, type Upload } from './redirect.js';

interface CallOptions {
  /** A redirect will be followed, so the request's body may be needed again. */
  follows: boolean;
  /** What earlier hops have left of `timeout`. */
  timeLeftMs: number;
  signal: AbortSignal;
  onSent: OnSent;
  onResponse(response: GateResponse): void;
}

/** Makes the request as the http adapter would. The caller's transport may be follow-redirects, which must follow none. */
function requestOnce({ transport }: Config, options: RequestOptions, onResponse: unknown): ClientRequest {
  const module = transport ?? (options.protocol === 'https:' ? https : http);
  return module.request(
    Object.assign(options, { followRedirects: false, maxHeaderSize: MOST_HEADER_BYTES, [ADMITTED]: true }),
    onResponse,
  );
}

/** The redacted body as a stream with the fields of an `IncomingMessage`, which axios and its caller read. */
function messageLike(message: IncomingMessage, { status, statusText, headers, body }: GateResponse): Readable {
  const source = toStream(body ?? EMPTY);
  // Not `pipeline`, which would abort the new stream's `req` and leave the stream itself open.
  const stream = source.pipe(new PassThrough()).on('close', () => source.destroy());
  finished(source, { writable: false }, (error) => {
    if (error?.code === 'ECONNRESET') stream.emit('aborted');
    if (error) stream.destroy(error);
  });
  const { httpVersion, socket, req, responseUrl } = message as IncomingMessage & Record<'req' | 'responseUrl', unknown>;
  return Object.assign(stream, {
    statusCode: status,
    statusMessage: statusText ?? message.statusMessage,
    httpVersion,
    socket,
    req,
    responseUrl,
    headers,
  });
}

/**
 * What axios calls a `transport`, for one hop. It lies under the http adapter, which so gets a body that is
 * already redacted, and deals with `responseType`, limits and progress as ever.
 */
class HttpCall {
  /** A streamed request body, once it has all been written. */
  upload: Upload | null = null;
  /** Hands the pipeline's response to the adapter. Null until a response has come this way. */
  resume: ((response: GateResponse) => void) | null = null;
  private readonly hop: Hop;
  private readonly options: CallOptions;

  constructor(hop: Hop, options: CallOptions) {
    this.hop = hop;
    this.options = options;
  }

  request(options: RequestOptions, pass: (message: Readable) => void): ClientRequest {
    const { url, config } = this.hop;
    const request: ClientRequest = requestOnce(config, options, (message: IncomingMessage) => {
      if (this.options.follows) Object.assign(message, { responseUrl: url.href });
      if (config.timeout) request.once('timeout', () => message.destroy(timeoutError(config)));
      this.resume = (response) => {
        // The steps take a moment, and axios ignores a response whose connection has ended meanwhile.
        const { destroyed } = request;
        request.destroyed = false;
        pass(response.body === message && !message.destroyed ? message : messageLike(message, response));
        request.destroyed ||= destroyed;
      };
      const { statusCode: status = 0, headers, headersDistinct: headerLines } = message;
      this.options.onResponse({ status, headers, headerLines, body: message });
    });
    const { signal } = this.options;
    onAbort(signal, () => this.resume || request.destroy(signal.reason));
    this.noteWhenSent(request);
    this.limitTime(request);
    if (this.options.follows && typeof config.data?.pipe === 'function') this.keepUpload(request);
    return request;
  }

  private noteWhenSent(request: ClientRequest): void {
    const { onSent } = this.options;
    beforeWrite(request, onSent);
    // A tunnel's handshake, or a streamed body's first chunk, can hold the head back further.
    request.once('finish', onSent);
  }

  /** One deadline for the heads of all hops, as follow-redirects has. axios hears of it as its own. */
  private limitTime(request: ClientRequest): void {
    const { timeLeftMs } = this.options;
    if (timeLeftMs > MAX_TIMER_MS) return;
    let timer: NodeJS.Timeout | undefined;
    const stopTimer = (): void => clearTimeout(timer);
    request.once('socket', () => {
      timer = setTimeout(() => request.emit('timeout'), Math.max(1, timeLeftMs));
    });
    request.once('response', stopTimer).once('close', stopTimer);
  }

  /** follow-redirects keeps a copy too, since a 307 asks for it again. */
  private keepUpload(request: ClientRequest): void {
    const chunks: Buffer[] = [];
    const write = request.write.bind(request) as (...parameters: unknown[]) => boolean;
    request.write = (chunk: string | Uint8Array, ...rest: unknown[]) => {
      chunks.push(Buffer.from(chunk));
      return write(chunk, ...rest);
    };
    request.once('response', () => {
      if (request.writableEnded) this.upload = { chunks, contentType: request.getHeader('content-type')?.toString() };
    });
  }
}

/** Far more than is read of a robots.txt, for an adapter that has to be asked for all of it. */
const MOST_BUFFERED_BYTES = 32 * 1024 * 1024;

/** Options that describe the caller's request rather than its connection. robots.txt must not inherit them. */
const NOT_FOR_ROBOTS = {
  data: undefined,
  auth: undefined,
  jar: undefined,
  cancelToken: undefined,
  onUploadProgress: undefined,
  onDownloadProgress: undefined,
  maxRate: undefined,
  timeout: 0,
  validateStatus: () => true,
};

/** The way robots.txt and the side files travel through a request's adapter, with its proxy, agents and socket. */
function adapterTransport(adapter: AxiosAdapter, request: Config): Transport {
  return async ({ url, headers }, signal, onSent) => {
    const { proxy } = request;
    // A custom adapter may cache what it returns, and a stream can be read only once.
    const streams = builtInName(adapter, request) === 'http';
    const proxyCredentials = proxy ? request.headers.get('proxy-authorization') : undefined;
    const { config } = addressedTo(url, {
      ...request,
      ...(NOT_FOR_ROBOTS as object),
      method: 'get',
      headers: new axios.AxiosHeaders({ ...headers, 'proxy-authorization': proxyCredentials } as never),
      signal,
      responseType: streams ? 'stream' : 'arraybuffer',
      maxContentLength: streams ? -1 : MOST_BUFFERED_BYTES,
      decompress: !streams,
      maxRedirects: 0,
      fetchOptions: { dispatcher: (request.fetchOptions as RequestInit | undefined)?.dispatcher, redirect: 'manual' },
      transport: {
        request: (options: RequestOptions, onResponse: unknown) =>
          withoutCookies(requestOnce(request, options, onResponse)),
      },
    });
    announce(headers['user-agent'], pathAndQuery(url));
    onSent();
    return readData(await adapter(config).catch((error) => responseOf(error) ?? Promise.reject(error))).response;
  };
}

interface Settled {
  response: AxiosResponse;
  /** What the adapter rejected the response with, if it did. */
  error?: unknown;
}

export interface Outcome extends Settled, ResponseHead {
  url: URL;
  upload: Upload | null;
  /** From when its turn came. */
  elapsedMs: number;
}

interface HopOptions {
  follows: boolean;
  timeLeftMs: number;
  redirects: readonly string[];
}

async function settle(adapter: AxiosAdapter, config: Config): Promise<Settled> {
  try {
    return { response: await adapter(config) };
  } catch (error) {
    const response = responseOf(error);
    if (!response) throw error;
    return { response, error };
  }
}

/** A replay calls no transport, so the fetch adapter reads its response, as `responseType` asks. */
function settleReplayed({ config }: Hop, { status, headers, body }: GateResponse): Promise<Settled> {
  const send = async (): Promise<Response> =>
    new Response(body && toStream(body), { status: Math.min(status, 599), headers: headerPairs(headers) });
  const replaying = fetchAdapterOver(send, { ...config, data: undefined });
  if (!replaying) throw new TypeError('A replay needs axios 1.12 or later');
  return settle(replaying.adapter, replaying.config);
}

/** The hop's config, for the path in which the gate has put an address back. */
function withPathOf({ pathname, search }: URL, { url, config }: Hop): Config {
  return addressedTo(Object.assign(new URL(url), { pathname, search }), config).config;
}

/** axios takes `false` to mean that it must not add a header of its own, and `toJSON` leaves those out. */
function headersFor(config: Config, headers: HeaderMap): AxiosHeaders {
  const unwanted = Object.entries(config.headers).filter(([, value]) => value === false || value === null);
  return new axios.AxiosHeaders(Object.fromEntries(unwanted)).set(headers as never, true);
}

/** The adapter adds `auth` below the gate, but an archive must know whose page it keeps. */
function headersOf(hop: Hop): HeaderMap {
  const auth = credentialsOf(hop);
  const basic = auth && `Basic ${Buffer.from(`${auth.username || ''}:${auth.password || ''}`).toString('base64')}`;
  return (basic ? hop.config.headers.concat({ Authorization: basic }) : hop.config.headers).toJSON() as HeaderMap;
}

/** Sends one request through the gate, by the http adapter or a custom one. */
export async function sendHop({ keeper, adapter }: Channel, hop: Hop, options: HopOptions): Promise<Outcome> {
  const { url, config } = hop;
  const { follows, timeLeftMs, redirects } = options;
  const controller = new AbortController();
  const stopWaiting = abortWhileWaiting(keeper, hop, controller);
  let startedAt = 0;
  let upload = (): Upload | null => null;
  /** Gives the adapter's result, once the response has passed the steps. */
  let finish = (response: GateResponse): Promise<Settled> => settleReplayed(hop, response);

  const transport: Transport = (request, signal, onSent) =>
    new Promise((onResponse, reject) => {
      stopWaiting();
      startedAt = performance.now();
      const call = new HttpCall(hop, { follows, timeLeftMs, signal, onSent, onResponse });
      upload = () => call.upload;
      announce(request.headers['user-agent'], pathAndQuery(request.url));
      // Only `HttpCall` can tell when a request is written. With an adapter that may not use it, it counts from now.
      if (builtInName(adapter, config) !== 'http' || isHttp2(config)) onSent();
      const settling = settle(adapter, {
        ...(request.askedAs ? withPathOf(request.url, hop) : config),
        headers: headersFor(config, request.headers),
        data: request.body,
        maxRedirects: 0,
        fetchOptions: { ...config.fetchOptions, redirect: 'manual' },
        transport: call,
      });
      finish = (response) => {
        call.resume?.(response);
        return settling;
      };
      // An adapter that did not use `HttpCall` has its response already, and its data passes the steps now.
      const takeData = (settled: Settled): void => {
        if (call.resume) return;
        const data = readData(settled.response);
        finish = (response) => data.restore(response).then(() => settled);
        onResponse(data.response);
      };
      settling.then(takeData).catch(reject);
      onAbort(signal, () => {
        reject(signal.reason);
        settling.then(
          ({ response }) => discard(response.data),
          () => {},
        );
      });
    });

  const request = {
    url,
    method: methodOf(config),
    headers: headersOf(hop),
    body: config.data,
    redirects,
  };
  const client = {
    transport,
    sideTransport: adapterTransport(adapter, config),
    server: config.socketPath ?? undefined,
    controller,
    skipsBody: follows ? isRedirect : undefined,
  };
  try {
    const response = await sendWithHost(keeper, request, client, config.headers.get('host') || undefined);
    const settled = await finish(response);
    return {
      ...settled,
      ...headOf(settled.response),
      url,
      upload: upload(),
      elapsedMs: startedAt && performance.now() - startedAt,
    };
  } catch (error) {
    controller.abort(error);
    throw error;
  } finally {
    stopWaiting();
  }
}
