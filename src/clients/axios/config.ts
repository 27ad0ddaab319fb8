import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import axios, { type AxiosAdapter, type AxiosResponse, type InternalAxiosRequestConfig } from 'axios';
import type { Gatekeeper } from '../../gate/gatekeeper.js';
import { toStream } from '../../http/body.js';
import { asDecoded } from '../../http/encoding.js';
import { type Body, firstHeader, type GateResponse, type HeaderMap, type ResponseHead } from '../../http/message.js';
import { Deadline, onAbort } from '../../support/async.js';

export type Config = InternalAxiosRequestConfig;

/** What one request goes out through. */
export interface Channel {
  keeper: Gatekeeper;
  /** The gate's own, for the fetch adapter. */
  fetch: typeof fetch;
  adapter: AxiosAdapter;
}

/** One request on the wire. */
export interface Hop {
  url: URL;
  config: Config;
}

/** The fetch adapter depends on the config's `env`, though the types leave that parameter out. */
export const resolveAdapter = axios.getAdapter as (adapter: Config['adapter'], config?: Config) => AxiosAdapter;

/** axios caches an adapter for each `env.fetch` for ever, so all requests share this one, which calls their `send`. */
const delegate: typeof fetch = (input, given) => {
  const { send, ...init } = given as RequestInit & { send: typeof fetch };
  return send(input, init);
};

/** The fetch adapter and a config with which it calls `send`. Null before axios 1.12, which has no `env.fetch`. */
export function fetchAdapterOver(send: typeof fetch, given: Config): { adapter: AxiosAdapter; config: Config } | null {
  const config = {
    ...given,
    env: { ...given.env, fetch: delegate },
    fetchOptions: { ...given.fetchOptions, send },
  } as Config;
  const adapter = resolveAdapter('fetch', config);
  return adapter === resolveAdapter('fetch') ? null : { adapter, config };
}

/** Which of axios's own adapters this is. A custom one may ignore `transport` and `responseType`. */
export function builtInName(adapter: AxiosAdapter, config: Config): 'http' | 'fetch' | null {
  if (adapter === resolveAdapter('http')) return 'http';
  const ownFetch = (config.env as { fetch?: unknown } | undefined)?.fetch;
  return !ownFetch && adapter === resolveAdapter('fetch', config) ? 'fetch' : null;
}

/** Builds URLs. It has no defaults, which would undo what interceptors have removed from a config. */
const bare = new axios.Axios({});

/** A config for exactly this URL. */
export function addressedTo(url: URL, config: Config): Hop {
  return { url, config: { ...config, url: url.href, baseURL: '', params: undefined, allowAbsoluteUrls: true } };
}

export function firstHop(config: Config): Hop {
  const text = bare.getUri(config);
  const url = URL.parse(text, config.socketPath ? 'http://localhost' : undefined);
  if (!url) throw new axios.AxiosError(`Invalid URL: ${JSON.stringify(text)} is not absolute`, 'ERR_INVALID_URL');
  // Adapters differ on whether a bare `?` is sent. It is removed, so that the URL that is judged is the one sent.
  if (url.search === '' && text.includes('?')) return addressedTo(Object.assign(url, { search: '' }), config);
  // axios copies other params, but the caller can still change these while the request waits.
  const params = config.params instanceof URLSearchParams ? new URLSearchParams(config.params) : config.params;
  return { url, config: { ...config, params } };
}

export function methodOf(config: Config): string {
  return (config.method ?? 'get').toUpperCase();
}

export function isHttp2(config: Config): boolean {
  return Number((config as { httpVersion?: unknown }).httpVersion) === 2;
}

export function headOf({ status, headers }: AxiosResponse): ResponseHead {
  const fields = Object.entries(axios.AxiosHeaders.from(headers as never).toJSON());
  return {
    status,
    headers: Object.fromEntries(fields.map(([name, value]) => [name.toLowerCase(), value])) as HeaderMap,
  };
}

/** An adapter rejects a status that `validateStatus` does not like, with the response on the error. */
export function responseOf(error: unknown): AxiosResponse | undefined {
  return (error as { response?: AxiosResponse } | null | undefined)?.response;
}

/** The error that the http adapter gives when its time is up. */
export function timeoutError(config: Config): Error {
  const message = config.timeoutErrorMessage || `timeout of ${config.timeout}ms exceeded`;
  return new axios.AxiosError(message, config.transitional?.clarifyTimeoutError ? 'ETIMEDOUT' : 'ECONNABORTED', config);
}

// A custom adapter can give its `data` in any form. Here it becomes bytes, and then that form again.

interface Data {
  bytes: Body;
  /** The bytes are UTF-8, whatever the Content-Type says. */
  text?: boolean;
  /** The bytes may be as the server compressed them. Every other form comes decoded. */
  raw?: boolean;
  restore(bytes: Readable): unknown;
}

function whole(bytes: Uint8Array, restore: (bytes: Buffer) => unknown): Data {
  return { bytes, restore: async (kept) => restore(await buffer(kept)) };
}

function bytesOf(data: unknown): Data {
  if (data instanceof Readable) return { bytes: data, raw: true, restore: (kept) => kept };
  if (data instanceof ReadableStream) return { bytes: Readable.fromWeb(data), restore: (kept) => Readable.toWeb(kept) };
  if (data instanceof Blob) {
    const restore = async (kept: Readable): Promise<Blob> => new Blob([await buffer(kept)], { type: data.type });
    return { bytes: Readable.fromWeb(data.stream()), restore };
  }
  if (Buffer.isBuffer(data)) return { ...whole(data, (kept) => kept), raw: true };
  if (data instanceof Uint8Array) return whole(data, (kept) => new Uint8Array(kept));
  if (data instanceof ArrayBuffer) return whole(new Uint8Array(data), (kept) => new Uint8Array(kept).buffer);
  if (typeof data === 'string') return { ...whole(Buffer.from(data), String), text: true };
  if (data === undefined) return whole(new Uint8Array(), () => undefined);
  if (!/^\[object (?:Object|Array|Number|Boolean|Null)]$/.test(Object.prototype.toString.call(data))) {
    throw new TypeError(`The gate cannot read the adapter's data, which is ${Object.prototype.toString.call(data)}`);
  }
  const json = Buffer.from(JSON.stringify(data));
  return { ...whole(json, (kept) => (kept.equals(json) ? data : JSON.parse(String(kept)))), text: true };
}

/** The headers as they apply to the bytes in hand. */
function headersOfData({ raw, text }: Data, headers: HeaderMap): HeaderMap {
  const known = raw ? headers : asDecoded(headers);
  const type = firstHeader(headers, 'content-type')?.split(';')[0] ?? 'text/plain';
  return text ? { ...known, 'content-type': `${type}; charset=utf-8` } : known;
}

interface AdapterData {
  response: GateResponse;
  /** Puts what the steps have made of it back into the adapter's response. */
  restore(response: GateResponse): Promise<void>;
}

export function readData(original: AxiosResponse): AdapterData {
  const { status, headers } = headOf(original);
  const data = bytesOf(original.data);
  // The adapter may have joined repeated lines. They are split, or "otherbot: none, noai" would be all for that bot.
  const headerLines = { ...headers, 'x-robots-tag': headers['x-robots-tag']?.toString().split(',') };
  return {
    response: { status, headers: headersOfData(data, headers), headerLines, body: data.bytes },
    restore: async ({ body, headers: kept }) => {
      if (body === null) return;
      if (body !== data.bytes || !(body instanceof Uint8Array)) original.data = await data.restore(toStream(body));
      original.headers = new axios.AxiosHeaders({ ...kept, 'content-type': headers['content-type'] } as never);
    },
  };
}

/** Frees the connection behind data that nobody will read. */
export function discard(data: unknown): void {
  if (data instanceof Readable) data.on('error', () => {}).destroy();
  else if (data instanceof ReadableStream) data.cancel().catch(() => {});
}

/**
 * Aborts `stop` if the caller cancels, until the returned function is called. `timeout` limits the wait for
 * robots.txt, where the server is slow, but not the wait for a turn, which would fail any long queue.
 */
export function abortWhileWaiting(keeper: Gatekeeper, { url, config }: Hop, stop: AbortController): () => void {
  const cancel = (): void => stop.abort(config.cancelToken?.reason ?? new axios.CanceledError());
  const timeOut = (): void => {
    if (keeper.lacksRobots(url.origin)) stop.abort(timeoutError(config));
  };
  if (config.signal?.aborted) cancel();
  const stopListening = onAbort(config.signal as AbortSignal | undefined, cancel);
  config.cancelToken?.subscribe(cancel);
  const stopClock = Number(config.timeout) > 0 ? new Deadline(Number(config.timeout), timeOut).run() : undefined;
  return () => {
    stopClock?.();
    stopListening();
    config.cancelToken?.unsubscribe(cancel);
  };
}
