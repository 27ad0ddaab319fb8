import { type BodyFilter, type Filtered, filterStream, hold, streamOf } from '../../http/body.js';
import { codingsOf } from '../../http/encoding.js';
import type { Body, GateRequest, GateResponse, HeaderMap } from '../../http/message.js';
import { firstHeader, headerNamed, statedLength, withoutHeaders, withoutStale } from '../../http/message.js';
import type { ByteRange } from '../../redact/formats/range.js';
import { isLabelledDocument } from '../../redact/formats/table.js';
import { type MediaType, parseMediaType } from '../../redact/media-type.js';
import type { Redactor } from '../../redact/redactor.js';
import { CannotRedact } from '../../redact/work.js';
import { onAbort, unlessAborted } from '../../support/async.js';
import { cannotResume, undecodableBody, withPlace } from '../body-errors.js';
import type { Exchange, Step } from '../exchange.js';

// Withholds the addresses in a response's body, and keeps its headers true to what the caller gets.

const typeOf = (headers: HeaderMap): MediaType => parseMediaType(firstHeader(headers, 'content-type'));

/** `bytes=N-` resumes a download. N counts redacted bytes, so it is the wrong offset in the site's file. */
function resumes({ headers }: GateRequest): boolean {
  return /^\s*bytes\s*=\s*0*[1-9]\d*\s*-\s*$/i.test(String(headerNamed(headers, 'range')));
}

const isDocument = ({ url }: GateRequest, { headers }: GateResponse): boolean =>
  isLabelledDocument(typeOf(headers).essence, url.pathname);

/** Where a 206 cuts its file. Undefined for the whole file asked for by `bytes=0-`, whose length may change. */
function rangeOf({ headers: asked }: GateRequest, { status, headers }: GateResponse): ByteRange | undefined {
  if (status !== 206) return undefined;
  const [, first = 0, last, size] = /(\d+)-(\d+)\/(\d+)?/.exec(firstHeader(headers, 'content-range') ?? '') ?? [];
  const range = { cutsStart: Number(first) > 0, cutsEnd: last !== undefined && Number(last) + 1 !== Number(size) };
  const isAll = !range.cutsStart && !range.cutsEnd && /=\s*0+\s*-\s*$/.test(String(headerNamed(asked, 'range')));
  return isAll ? undefined : range;
}

/** True if the response resumes a download. It throws for a range that redaction would make useless. */
function checkRange(request: GateRequest, response: GateResponse): boolean {
  const { status, headers, decoded } = response;
  if (status !== 206 && status !== 416) return false;
  if (resumes(request)) {
    // A client reads a 416 as "you have it all", but a redacted half can be longer than the site's whole.
    if (status === 416 || decoded || typeOf(headers).kind === 'text' || isDocument(request, response)) {
      throw cannotResume(request);
    }
    return true;
  }
  if (rangeOf(request, response)?.cutsStart && isDocument(request, response)) {
    throw withPlace(new CannotRedact('it is a part of a document, which can only be opened whole'), request);
  }
  return false;
}

/** A downloader asks with HEAD whether it may fetch in parts, and the parts of a redacted text would not fit together. */
function withoutRanges(request: GateRequest, response: GateResponse): GateResponse {
  if (typeOf(response.headers).kind !== 'binary' || isDocument(request, response)) {
    response.headers = withoutHeaders(response.headers, /^accept-ranges$/);
  }
  return response;
}

interface Redacted {
  body: Body;
  /** Known if all of the body came out at once. */
  length?: number | undefined;
}

/** A download belongs to the origin that was asked for it, as well as to the one that it was redirected to. */
function noteWithheld({ request, gate }: Exchange): void {
  const { issued } = gate.settings;
  issued.noteWithheldFrom(request.url.origin);
  for (const hop of request.redirects ?? []) issued.noteWithheldFrom(new URL(hop).origin);
}

/** The redactor as a filter. While it works, the clock of `timeoutMs` runs, and an abort stops it. */
function filterOf(redactor: Redactor, exchange: Exchange): BodyFilter {
  const { request, signal, trace } = exchange;
  const fail = (error: unknown): never => {
    throw withPlace(error, request);
  };
  const pass = (output: Uint8Array): Uint8Array => {
    if (redactor.withheld > 0) noteWithheld(exchange);
    return output;
  };
  const waitFor = async (work: Promise<Uint8Array>): Promise<Uint8Array> => {
    const stopClock = trace.deadline?.run();
    const stopListening = onAbort(signal, () => redactor.destroy(signal.reason));
    try {
      return await unlessAborted(work, signal).then(pass, fail);
    } finally {
      stopClock?.();
      stopListening();
    }
  };
  const run = (work: () => Filtered): Filtered => {
    try {
      const output = work();
      return output instanceof Promise ? waitFor(output) : pass(output);
    } catch (error) {
      return fail(error);
    }
  };
  return {
    write: (chunk) => run(() => redactor.write(chunk)),
    flush: () => run(() => redactor.flush()),
    end: (chunk) => run(() => redactor.end(chunk)),
    destroy: (error) => redactor.destroy(error ?? undefined),
  };
}

/** A page's `<base>` is looked for in this much of its start. */
const BASE_SEARCH_BYTES = 256 * 1024;

/** The same filter, which first adds the chunks at the start of the body to `start`. */
function keepingStart(filter: BodyFilter, start: Uint8Array[]): BodyFilter {
  let size = 0;
  const keep = (chunk: Uint8Array): Uint8Array => {
    if (size < BASE_SEARCH_BYTES) start.push(chunk.subarray(0, BASE_SEARCH_BYTES));
    size += chunk.length;
    return chunk;
  };
  return { ...filter, write: (chunk) => filter.write(keep(chunk)), end: (chunk) => filter.end(keep(chunk)) };
}

/** With `waits`, it resolves at the first output. By then the redactor knows the format, and has read a document whole. */
async function redactBody(source: Body, filter: BodyFilter, waits: boolean): Promise<Redacted> {
  if (source instanceof Uint8Array) {
    const body = await filter.end(source);
    return { body, length: body.length };
  }
  const stream = filterStream(source, filter);
  if (!waits) return { body: stream };
  const body = await hold(stream, (bytes) => bytes > 0);
  // A failure of the network stays in the body, as it would if the head had not waited.
  if (stream.errored instanceof CannotRedact) throw stream.errored;
  return { body, length: stream.complete ? stream.readableLength : undefined };
}

/** The length stays if it still holds, so that progress bars work, and the digests if no byte has changed. */
function headersFor(headers: HeaderMap, { length }: Redacted, { keepsLength, withheld }: Redactor): HeaderMap {
  const isUnchanged = length !== undefined && withheld === 0;
  if (isUnchanged) return keepsLength ? headers : withoutHeaders(headers, /^accept-ranges$/);
  const kept = withoutStale(headers);
  const { 'content-length': stated, 'accept-ranges': ranges } = headers;
  if (stated && (keepsLength || Number(stated) === length)) kept['content-length'] = stated;
  if (ranges && keepsLength) kept['accept-ranges'] = ranges;
  return kept;
}

export const redact: Step = async (exchange, next) => {
  const { request, client, gate, signal, trace, exempt, verbatim } = exchange;
  const response = await next();
  const { headers, body } = response;
  const { createRedactor, issued } = gate.settings;
  if (!createRedactor || exempt) return response;
  if (verbatim || client.verbatim?.(response)) {
    if (body !== null) trace.redactor = 'verbatim';
    return response;
  }
  const isResumed = checkRange(request, response);
  // A copy from an archive was redacted when it was kept.
  if (response.redaction?.withheld) noteWithheld(exchange);
  if (response.redaction) return response;
  if (body === null) return withoutRanges(request, response);
  if (headers['content-encoding'] !== undefined && !codingsOf(headers)) throw undecodableBody(request, headers);

  const contentType = firstHeader(headers, 'content-type');
  const length = statedLength(headers) || undefined;
  const range = rangeOf(request, response);
  const isHtml = /html/i.test(contentType ?? '');
  const html: Uint8Array[] = [];
  const redactor = createRedactor(contentType, { length, range, issued: issued.issuerFor(request.url, html) });
  const filter = filterOf(redactor, exchange);
  trace.redactor = redactor;
  response.redaction = redactor;
  // A download's head waits for its first bytes, which tell whether it keeps its length. Streamed text must not wait.
  const waits = !(body instanceof Uint8Array) && (isResumed || (!!length && typeOf(headers).kind !== 'text'));
  const redacted = await redactBody(body, isHtml ? keepingStart(filter, html) : filter, waits);
  signal.throwIfAborted();
  if (isResumed && !redactor.isBinary) throw streamOf(body)?.errored ?? cannotResume(request);
  response.body = redacted.body;
  response.headers = headersFor(headers, redacted, redactor);
  return response;
};
