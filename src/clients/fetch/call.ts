import { isUtf8 } from 'node:buffer';
import { Readable } from 'node:stream';
import { inspect } from 'node:util';
import { otherRuntime } from '../../gate/errors.js';
import { aDispatcher } from '../../gate/option-table.js';
import type { DispatcherLike } from '../../gate/options.js';
import { hold } from '../../http/body.js';
import type { GateRequest, HeaderMap, ResponseHead } from '../../http/message.js';
import { spelledAs, withoutHeaders } from '../../http/message.js';
import { locationOf, turnsIntoGet } from '../../http/redirects.js';
import { aSignal } from '../../support/expect.js';
import { isHttp, wireUrl } from '../../support/url.js';
import { hiddenField } from '../../transports/protocol.js';
import { platformClass } from './response.js';

// The arguments of `fetch`, and the requests that the Fetch standard makes of them, from one hop to the next.

export type FetchInput = Parameters<typeof fetch>[0];

/** A stream can be sent only once. */
type RequestBody = string | Uint8Array | Blob | ReadableStream | Readable;

/** What a redirect can change. Header names are in lower case. */
export interface Hop {
  url: URL;
  method: string;
  headers: Record<string, string>;
  body: RequestBody | null;
  /** Null for none. */
  referrer: URL | null;
  referrerPolicy: string;
}

/** The arguments of one `fetch`, read at once as the platform reads them, since the caller may reuse its objects. */
export interface FetchCall {
  url: URL;
  /** Null for a bare URL, which has nothing to copy or check. */
  request: Request | null;
  /** `init.body`, which can often be sent as it is. */
  givenBody: unknown;
  /** The names of the caller's headers as they were written. */
  headerNames: readonly string[];
  signal: AbortSignal | undefined;
  dispatcher: DispatcherLike | undefined;
}

/** A `Request` that is collected no longer passes an abort on to its signal, so it lives as long as that does. */
const requestsBySignal = new WeakMap<AbortSignal, Request>();

/** True if `init` has nothing for a `Request` to hold. Making one is a tenth of a small page's cost, so none is made. */
function isBare(init: RequestInit | undefined): boolean {
  if (!init) return true;
  const isPlain = Object.getPrototypeOf(init) === Object.prototype;
  return isPlain && Object.keys(init).every((key) => key === 'signal' || key === 'dispatcher');
}

/** A `Request` of the platform, or of a class that a framework has put in its place. */
function isRequest(input: unknown): input is Request {
  return typeof input === 'object' && input instanceof platformClass(Request);
}

/** The members of https://fetch.spec.whatwg.org/#requestinit, but for `signal`. */
const INIT_FIELDS =
  'body cache credentials duplex headers integrity keepalive method mode priority redirect referrer referrerPolicy window'.split(
    ' ',
  ) as (keyof RequestInit)[];

/** The signal is left out, since a `Request` that follows one adds a listener, and those cost more with each. */
function snapshot(input: FetchInput, init: RequestInit | undefined): Request {
  // Any `init` resets the referrer, so a call without one has to repeat it.
  const { referrer, referrerPolicy } = input as Request;
  const given = init ?? { referrer, referrerPolicy };
  const fields = INIT_FIELDS.map((name) => [name, given[name]]).filter(([, value]) => value !== undefined);
  return new Request(input, { ...Object.fromEntries(fields), signal: null });
}

/** A `Headers` gives its names in lower case. Node keeps their spellings, but shows them only to `inspect`. */
function namesIn(headers: RequestInit['headers']): string[] {
  if (!headers) return [];
  if (Array.isArray(headers) || headers instanceof Map) return [...headers].map(([name]) => String(name));
  if (!(Symbol.iterator in headers)) return Object.keys(headers);
  return inspect(headers, { compact: false }).match(/(?<=^ +'?)[^\s':]+(?='?: )/gm) ?? [];
}

/** The dispatcher of `init`, or else of the `Request`. From Node 24 on, that one is private and cannot be read. */
export function dispatcherOf(input: FetchInput, init: RequestInit | null | undefined): DispatcherLike | undefined {
  if (init?.dispatcher !== undefined || !isRequest(input)) return init?.dispatcher;
  return (hiddenField(input, 'dispatcher') ?? undefined) as DispatcherLike | undefined;
}

export function readCall(input: FetchInput, maybeInit: RequestInit | null | undefined): FetchCall {
  const init = maybeInit ?? undefined;
  const given = isRequest(input) ? input : null;
  // A `Request` resolves a relative URL against a base, if the program has set one, or throws as `fetch` would.
  const url = URL.parse(given?.url ?? String(input)) ?? new URL(new Request(String(input)).url);
  // Node's `Request` refuses such a URL too, but those of Bun and Deno take it. It is not quoted, as it holds a secret.
  if (url.username || url.password) {
    throw new TypeError(
      'Request cannot be constructed from a URL that includes credentials. Use an Authorization header',
    );
  }

  const signal = (init?.signal === undefined ? given?.signal : init.signal) ?? undefined;
  if (signal) aSignal(signal, 'init.signal');
  if (given && signal === given.signal) requestsBySignal.set(signal, given);
  const dispatcher = dispatcherOf(input, init);
  if (dispatcher !== undefined) aDispatcher(dispatcher, 'init.dispatcher');
  const request = !given && isBare(init) ? null : snapshot(input, init);
  const headerNames = namesIn(init?.headers ?? given?.headers);
  return { url, request, givenBody: init?.body, headerNames, signal, dispatcher };
}

/**
 * Null if the request was given a stream. `request.body` is always a stream, but only one that was given as such is
 * refused in `no-cors` mode: https://fetch.spec.whatwg.org/#dom-request
 */
function unlessStreamed(request: Request): Request | null {
  try {
    return new Request(request, { method: 'POST', mode: 'no-cors', cache: 'default' } as RequestInit);
  } catch {
    return null;
  }
}

/** A stream that never waits would be read for ever, so a larger body is sent as a stream. */
const LARGEST_GUESSED_BODY = 16 * 1024 * 1024;

/** Any body but a stream keeps its length, and can be sent again after a redirect. */
async function requestBodyOf({ request, givenBody }: FetchCall): Promise<RequestBody | null> {
  if (typeof givenBody === 'string' || givenBody instanceof Blob) return givenBody;
  if (!request?.body) return null;
  if (Symbol.asyncIterator in Object(givenBody)) return request.body;
  if (givenBody) return Buffer.from(await request.arrayBuffer());
  // Bun and Deno allow a stream in `no-cors` mode, so there a body counts as a stream unless it all comes at once.
  if (otherRuntime()) return hold(Readable.fromWeb(request.body), (bytes) => bytes > LARGEST_GUESSED_BODY, 0);
  const whole = unlessStreamed(request);
  return whole ? Buffer.from(await whole.arrayBuffer()) : request.body;
}

export async function firstHop(call: FetchCall): Promise<Hop> {
  const { url, request } = call;
  const referrer = request?.referrer ? URL.parse(request.referrer) : null;
  return {
    url,
    method: request?.method ?? 'GET',
    headers: request ? Object.fromEntries(request.headers) : {},
    body: await requestBodyOf(call),
    referrer: referrer && isHttp(referrer) ? referrer : null,
    referrerPolicy: request?.referrerPolicy ?? '',
  };
}

const LONGEST_REFERRER = 4096;

/** https://w3c.github.io/webappsec-referrer-policy/#determine-requests-referrer */
function referrerFor({ url, referrer, referrerPolicy }: Hop): string | null {
  if (!referrer) return null;
  const origin = `${referrer.origin}/`;
  const whole = wireUrl(referrer).length > LONGEST_REFERRER ? origin : wireUrl(referrer);
  const isSameOrigin = referrer.origin === url.origin;
  const isDowngrade = referrer.protocol === 'https:' && url.protocol !== 'https:';
  switch (referrerPolicy) {
    case 'no-referrer':
      return null;
    case 'origin':
      return origin;
    case 'unsafe-url':
      return whole;
    case 'same-origin':
      return isSameOrigin ? whole : null;
    case 'origin-when-cross-origin':
      return isSameOrigin ? whole : origin;
    case 'no-referrer-when-downgrade':
      return isDowngrade ? null : whole;
    case 'strict-origin':
      return isDowngrade ? null : origin;
    default:
      return isSameOrigin ? whole : isDowngrade ? null : origin;
  }
}

const CONDITIONS = ['if-modified-since', 'if-none-match', 'if-unmodified-since', 'if-match', 'if-range'];

/** The caller's headers, and those that `fetch` adds: https://fetch.spec.whatwg.org/#http-network-or-cache-fetch */
function headersFor(hop: Hop, request: Request | null): HeaderMap {
  const { host: _, ...headers } = hop.headers;
  const referrer = referrerFor(hop);
  headers.accept ??= '*/*';
  headers['accept-language'] ??= '*';
  if (referrer) headers.referer ??= referrer;
  headers['sec-fetch-mode'] = request?.mode ?? 'cors';

  const { cache = 'default' } = (request ?? {}) as { cache?: string };
  if (cache === 'no-cache') headers['cache-control'] ??= 'max-age=0';
  if (
    cache === 'no-store' ||
    cache === 'reload' ||
    (cache === 'default' && CONDITIONS.some((name) => name in headers))
  ) {
    headers.pragma ??= 'no-cache';
    headers['cache-control'] ??= 'no-cache';
  }
  // A range counts the bytes as they are sent, so they must not be compressed.
  if ('range' in headers) headers['accept-encoding'] = [headers['accept-encoding'] ?? [], 'identity'].flat().join(', ');
  headers['accept-encoding'] ??= hop.url.protocol === 'https:' ? 'br, gzip, deflate' : 'gzip, deflate';
  return headers;
}

export function requestFor(
  hop: Hop,
  { request, headerNames }: FetchCall,
  redirects: readonly string[],
  isMock: boolean,
): GateRequest {
  const { url, method, body } = hop;
  // undici's MockAgent compares a body with a string.
  const asText = isMock && body instanceof Uint8Array && isUtf8(body);
  const headers = spelledAs(headerNames, headersFor(hop, request));
  return { url, method, headers, body: asText ? String(body) : body, redirects };
}

export function canBeSentAgain({ body }: Hop): boolean {
  return !(body instanceof ReadableStream || body instanceof Readable);
}

const DESCRIBES_BODY = /^content-(?:encoding|language|location|type|length)$/;
const CREDENTIALS = /^(?:authorization|proxy-authorization|cookie)$/;
const REFERRER_POLICY =
  /^(?:no-referrer(?:-when-downgrade)?|same-origin|(?:strict-)?origin(?:-when-cross-origin)?|unsafe-url)$/;

/** The request that a redirect asks for, by https://fetch.spec.whatwg.org/#http-redirect-fetch. It throws where that fails. */
export function nextHop(hop: Hop, { status, headers }: ResponseHead, { request }: FetchCall): Hop {
  const url = new URL(locationOf(headers) ?? '', hop.url);
  const isSameOrigin = url.origin === hop.url.origin;
  if (!isHttp(url)) throw new Error('URL scheme must be a HTTP(S) scheme');
  if (url.username || url.password) throw new Error('a redirect to a URL with credentials');
  if (!isSameOrigin && request?.mode === 'same-origin') throw new Error('request mode cannot be "same-origin"');
  if (status !== 303 && !canBeSentAgain(hop))
    throw new Error('the request body is a stream, which cannot be sent again');

  const policies = String(headers['referrer-policy']).split(/\s*,\s*/);
  const referrerPolicy = policies.findLast((policy) => REFERRER_POLICY.test(policy)) ?? hop.referrerPolicy;
  const next = { ...hop, url, referrer: URL.parse(referrerFor(hop) ?? ''), referrerPolicy };
  const without = (names: RegExp): Hop['headers'] => withoutHeaders(next.headers, names) as Hop['headers'];
  if (turnsIntoGet(hop.method, status))
    Object.assign(next, { method: 'GET', body: null, headers: without(DESCRIBES_BODY) });
  if (!isSameOrigin) next.headers = without(CREDENTIALS);
  return next;
}
