import { streamOf } from '../http/body.js';
import { codingsOf } from '../http/encoding.js';
import {
  type GateResponse,
  type HeaderMap,
  isSuccess,
  type ResponseHead,
  type Transport,
  withoutHeaders,
} from '../http/message.js';
import { followRedirects, isRedirect, MOST_REDIRECTS } from '../http/redirects.js';
import { isPdf } from '../redact/formats/table.js';
import { charsetLabelOf } from '../redact/media-type.js';
import { Deadline, forwardAbort, unlessAborted } from '../support/async.js';
import { decodeText } from '../support/bytes.js';
import { undecodableBody } from './body-errors.js';
import type { Client, GateContext, LookupOptions } from './exchange.js';

// The one way in which the gate and its tools make requests of their own.

const HEADERS: HeaderMap = { accept: '*/*', 'accept-encoding': 'gzip' };

export interface DownloadOptions extends LookupOptions, Pick<Client, 'kind' | 'skipsBody'> {
  headers?: HeaderMap;
  /** It is sent to the first URL's origin, until a redirect leaves that. */
  authorization?: string | undefined;
  /** For all hops and the body. Waits for a permit do not count. */
  timeoutMs?: number;
  mostRedirects?: number;
  /** The URLs that led to the first one by other means, such as a meta refresh. They count as redirects. */
  redirects?: readonly string[];
  /** For a hop that the user named, the Crawl-delay to keep. robots.txt is not asked about such a hop. */
  named?(url: URL): Client['named'];
  /** Leaves a gzipped body as it is, for a reader that is stricter or more lenient than the gate. */
  keepsGzip?: boolean;
  /** May throw, to stop short of a hop. */
  beforeHop?(url: URL, redirects: readonly string[]): void | Promise<void>;
}

export interface Downloaded extends GateResponse {
  /** After any redirects. */
  url: URL;
}

/** For `skipsBody`, where only a file is of use. */
export function isNoFile({ status }: ResponseHead): boolean {
  return !isSuccess(status);
}

function keepingGzip(transport: Transport): Transport {
  return async (request, signal, onSent) => {
    const response = await transport(request, signal, onSent);
    const isGzip = /^(?:x-)?gzip$/i.test(String(response.headers['content-encoding']));
    if (isGzip) response.headers = withoutHeaders(response.headers, /^content-encoding$/);
    return response;
  };
}

/**
 * Requests a URL through the pipeline, follows its redirects, and gives the response to `read`. That takes as much
 * of the body as it wants, as by `readBody`, and the rest is dropped.
 */
export async function download<T>(
  gate: GateContext,
  first: URL,
  options: DownloadOptions,
  read: (response: Downloaded) => Promise<T>,
): Promise<T> {
  const { signal, transport = gate.transport, kind, skipsBody = isRedirect, timeoutMs } = options;
  signal?.throwIfAborted();
  const controller = new AbortController();
  const stopListening = forwardAbort(signal, controller);
  const client: Client = {
    transport: options.keepsGzip ? keepingGzip(transport) : transport,
    sideTransport: transport,
    controller,
    kind,
    skipsBody,
    decodes: true,
    deadline: timeoutMs === undefined ? undefined : new Deadline(timeoutMs, (error) => controller.abort(error)),
  };
  let { authorization } = options;
  const send = async (url: URL, redirects: readonly string[]): Promise<Downloaded> => {
    await options.beforeHop?.(url, redirects);
    if (url.origin !== first.origin) authorization = undefined;
    const headers = { ...HEADERS, ...options.headers, ...(authorization && { authorization }) };
    const request = { url, method: 'GET', headers, redirects };
    const server = url.origin === first.origin ? options.server : undefined;
    // Not a copy, since `truncated` is set on the response itself when its body ends.
    return Object.assign(await gate.send(request, { ...client, server, named: options.named?.(url) }), { url });
  };

  let response: Downloaded | undefined;
  try {
    response = await unlessAborted(
      followRedirects(first, options.mostRedirects ?? MOST_REDIRECTS, send, options.redirects),
      controller.signal,
    );
    if (response.body !== null && !codingsOf(response.headers))
      throw undecodableBody({ url: response.url }, response.headers);
    return await unlessAborted(read(response), controller.signal);
  } finally {
    stopListening();
    streamOf(response?.body ?? null)?.destroy();
  }
}

// Side files and `readPage` read a download as text. `response.text()` knows neither a limit nor a charset.

export const MOST_TEXT_BYTES: number = 5 * 1024 * 1024;

/** As for git, a file is binary if a NUL comes this early. */
const SNIFFED_LENGTH = 8000;

interface BodyText {
  /** Null for a body that is not text. */
  text: string | null;
  /** How many bytes were read. */
  size: number;
  /** The body went on past the limit. */
  truncated: boolean;
}

/** `read` has one byte past the limit, if the body went on. */
export function textOf(read: Buffer, contentType: string | undefined): BodyText {
  const bytes = read.subarray(0, MOST_TEXT_BYTES);
  const text = decodeText(bytes, charsetLabelOf(contentType, bytes.subarray(0, SNIFFED_LENGTH)));
  const isBinary = isPdf(bytes, contentType) || text.slice(0, SNIFFED_LENGTH).includes('\0');
  return { text: isBinary ? null : text, size: bytes.length, truncated: read.length > MOST_TEXT_BYTES };
}
