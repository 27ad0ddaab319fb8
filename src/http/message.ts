import type { Duplex, Readable } from 'node:stream';

/** A repeated header is an array. A response's names are in lower case, and a request's as its caller wrote them. */
export type HeaderMap = Record<string, string | string[] | undefined>;

/** One request on the wire. A redirect leads to another. */
export interface GateRequest {
  /** An http(s) URL as it will be sent. */
  url: URL;
  method: string;
  headers: HeaderMap;
  /** In whatever form the client's transport takes. */
  body?: unknown;
  /** The URLs requested on the way here. */
  redirects?: readonly string[] | undefined;
  /** The URL that the caller asked for, if that held a stand-in whose address the gate has put back. */
  askedAs?: URL | undefined;
}

/** A stream may say, as `IncomingMessage` does, that all of it is in its buffer. Destroying it hangs up. */
export type BodyStream = Readable & { complete?: boolean };

export type Body = Uint8Array | BodyStream;

export interface ResponseHead {
  status: number;
  headers: HeaderMap;
}

export interface GateResponse extends ResponseHead {
  statusText?: string | undefined;
  body: Body | null;
  /** Each header's lines, from a transport whose `headers` has repeated ones joined. */
  headerLines?: HeaderMap | undefined;
  /** Set once the body has ended. */
  trailers?: HeaderMap;
  /** The connection, after an upgrade. */
  socket?: Duplex;
  /** Set once a compressed body has turned out to lack its ending. */
  truncated?: boolean;
  /** The body's Content-Encoding has been undone. */
  decoded?: boolean;
  /** Set if the body has passed a redactor, now or before it was archived. The count is final at its end. */
  redaction?: { readonly withheld: number } | undefined;
}

/**
 * Called as close to the write as a transport can tell. One that can still stop the write passes `cancel`,
 * which does so and makes the transport reject with that error.
 */
export type OnSent = (cancel?: (error: Error) => void) => void;

/**
 * Sends one request, follows no redirect, and resolves at the response's head, with the body as it came.
 * It rejects if `signal` aborts before the head.
 */
export type Transport = (request: GateRequest, signal: AbortSignal, onSent: OnSent) => Promise<GateResponse>;

/** A request failed on our side, which says nothing about the site. */
export class LocalError extends Error {
  readonly code = 'ERR_LOCAL';

  /** By its code, since the transport may come from another copy of the package than the gate. */
  static override [Symbol.hasInstance](value: unknown): value is LocalError {
    return (value as LocalError | null | undefined)?.code === 'ERR_LOCAL';
  }
}

/** The most that a response's headers may take. Node's own limit of 16 KiB is less than some sites send. */
export const MOST_HEADER_BYTES: number = 256 * 1024;

const BODILESS_STATUSES: ReadonlySet<number> = new Set([204, 205, 304]);

/** Headers that describe the bytes as they were sent. */
const DESCRIBES_BYTES =
  /^(?:accept-ranges|content-(?:length|encoding|md5|digest)|(?:repr-|unencoded-)?digest|x-goog-hash|x-(?:amz-)?checksum-.*)$/i;

export function isSuccess(status: number): boolean {
  return status >= 200 && status < 300;
}

export function firstHeader(headers: HeaderMap, name: string): string | undefined {
  const value = headers[name];
  return Array.isArray(value) ? value[0] : value;
}

/** A response's Content-Length, if it has one. */
export function statedLength(headers: HeaderMap): number | undefined {
  const stated = firstHeader(headers, 'content-length');
  return stated === undefined ? undefined : Number(stated);
}

/** For a request's headers, whose names may be in any case. */
export function headerNamed(headers: HeaderMap, lowerCaseName: string): HeaderMap[string] {
  return Object.entries(headers).find(([name]) => name.toLowerCase() === lowerCaseName)?.[1];
}

/** Gives headers with names in lower case the spellings in `names`, since some servers tell `SOAPAction` from `soapaction`. */
export function spelledAs(names: readonly string[], headers: HeaderMap): HeaderMap {
  if (names.length === 0) return headers;
  const spellings = new Map(names.toReversed().map((name) => [name.toLowerCase(), name]));
  return Object.fromEntries(Object.entries(headers).map(([name, value]) => [spellings.get(name) ?? name, value]));
}

/** Each line of each header, as `Headers` takes them. */
export function headerPairs(headers: HeaderMap): [string, string][] {
  return Object.entries(headers).flatMap(([name, value = []]) =>
    [value].flat().map((line): [string, string] => [name, line]),
  );
}

export function withoutHeaders(headers: HeaderMap, names: RegExp): HeaderMap {
  const rest: HeaderMap = {};
  for (const name of Object.keys(headers)) if (!names.test(name)) rest[name] = headers[name];
  return rest;
}

/** The headers that still hold for a body that was decoded or redacted. */
export function withoutStale(headers: HeaderMap): HeaderMap {
  return withoutHeaders(headers, DESCRIBES_BYTES);
}

export function hasBody(method: string, status: number): boolean {
  return method !== 'HEAD' && !BODILESS_STATUSES.has(status);
}
