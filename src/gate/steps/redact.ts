import { finished } from 'node:stream';
import { type BodyFilter, brokenStream, filterBody, streamOf } from '../../http/body.js';
import { codingsOf, UndecodableBody } from '../../http/encoding.js';
import type { Body, BodyStream, GateRequest, GateResponse, HeaderMap } from '../../http/message.js';
import { firstHeader, headerNamed, withoutHeaders, withoutStale } from '../../http/message.js';
import { type MediaType, parseMediaType } from '../../redact/media-type.js';
import type { Redactor } from '../../redact/redactor.js';
import { CannotRedact } from '../../redact/work.js';
import { onAbort } from '../../support/async.js';
import type { Step } from '../exchange.js';

// Withholds the addresses in a response's body, and keeps its headers true to what the caller gets.

class CannotResume extends Error {
  readonly code = 'ERR_CANNOT_RESUME';

  constructor() {
    super(
      'This download cannot be resumed, since redaction moves its bytes. Download it from the start, or name its place in `verbatim`',
    );
  }
}

const typeOf = (headers: HeaderMap): MediaType => parseMediaType(firstHeader(headers, 'content-type'));

/** A range with a start and no end asks for the rest of what the caller has redacted. */
function resumes({ headers }: GateRequest): boolean {
  return /^\s*bytes\s*=\s*0*[1-9]\d*\s*-\s*$/i.test(String(headerNamed(headers, 'range')));
}

const SOME_BINARY_TYPE = 'application/cbor';
const DOCUMENT_TYPE = /zip|pdf|tar$|java-archive|openxml|oasis/;
const DOCUMENT_NAME = /\.(?:t?gz|tar|zip|jar|whl|pdf|docx|xlsx|pptx|od[tsp]|epub)$/i;

/** The middle of a document looks like noise, so only its type or its name can tell. */
function isDocument({ url }: GateRequest, { headers }: GateResponse): boolean {
  return DOCUMENT_TYPE.test(typeOf(headers).essence) || DOCUMENT_NAME.test(url.pathname);
}

/** Throws for a part of a body that could not be used as the caller means to. True for the rest of a download. */
function checkPart(request: GateRequest, response: GateResponse): boolean {
  const { status, headers, decoded } = response;
  if (status !== 206 && status !== 416) return false;
  if (resumes(request)) {
    // A client reads a 416 as "you have it all", but a redacted half can be longer than the site's whole.
    if (status === 416 || decoded || typeOf(headers).kind === 'text' || isDocument(request, response)) {
      throw new CannotResume();
    }
    return true;
  }
  const isFromStart = /^\s*bytes\s+0-/i.test(firstHeader(headers, 'content-range') ?? '');
  if (status === 206 && !isFromStart && isDocument(request, response)) {
    throw new CannotRedact('it is a part of a document, which can only be opened whole');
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

function filterOf(redactor: Redactor): Required<BodyFilter> {
  return {
    write: (chunk) => redactor.writeFromStream(chunk),
    end: (chunk) => redactor.end(chunk),
    destroy: () => redactor.destroy(),
  };
}

/** Resolves at the redactor's first output, by when it has told the body's format, and has read a document whole. */
function firstOutput(source: BodyStream, redactor: Redactor): Promise<Redacted> {
  return new Promise((resolve, reject) => {
    const filter = filterOf(redactor);
    const pass = async (chunk: Uint8Array, isLast: boolean): Promise<Uint8Array> => {
      const output = await (isLast ? filter.end(chunk) : filter.write(chunk));
      if (output.length > 0 || isLast) resolve({ body, length: isLast ? output.length : undefined });
      return output;
    };
    const body = filterBody(source, {
      ...filter,
      write: (chunk) => pass(chunk, false),
      end: (chunk) => pass(chunk, true),
    }) as BodyStream;
    finished(body, (error) => {
      // The network's failure belongs to the body, as it would if the head had not waited.
      if (error instanceof CannotRedact) reject(error);
      else if (error) resolve({ body: brokenStream([], error) });
    });
  });
}

async function redactBody(body: Body, redactor: Redactor, waits: boolean, signal: AbortSignal): Promise<Redacted> {
  if (!(body instanceof Uint8Array || waits)) return { body: filterBody(body, filterOf(redactor)) as Body };
  const work = body instanceof Uint8Array ? redactor.end(body) : firstOutput(body, redactor);
  if (work instanceof Uint8Array) return { body: work, length: work.length };
  const stopListening = onAbort(signal, () => redactor.destroy(signal.reason));
  const result = await work.finally(stopListening);
  return result instanceof Uint8Array ? { body: result, length: result.length } : result;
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

export const redact: Step = async ({ request, client, gate, signal, trace, exempt, verbatim }, next) => {
  const response = await next();
  const { headers, body } = response;
  const { createRedactor, issued } = gate.settings;
  if (!createRedactor || exempt) return response;
  if (verbatim || client.verbatim?.(response)) {
    if (body !== null) trace.redactor = 'verbatim';
    return response;
  }
  const isRest = checkPart(request, response);
  if (response.redaction) return response;
  if (body === null) return withoutRanges(request, response);
  if (headers['content-encoding'] !== undefined && !codingsOf(headers)) throw new UndecodableBody(headers);

  const contentType = firstHeader(headers, 'content-type');
  const length = Number(firstHeader(headers, 'content-length')) || undefined;
  // The middle of a binary file may well begin like a line of text, so its first line is given no weight.
  const redactor = createRedactor(isRest ? SOME_BINARY_TYPE : contentType, { length, issued });
  trace.redactor = redactor;
  response.redaction = redactor;
  // A download's head waits for its first bytes, which tell whether it keeps its length. Streamed text must not wait.
  const waits = !(body instanceof Uint8Array) && (isRest || (!!length && typeOf(headers).kind !== 'text'));
  const redacted = await redactBody(body, redactor, waits, signal);
  signal.throwIfAborted();
  if (isRest && !redactor.keepsLength) throw streamOf(body)?.errored ?? new CannotResume();
  response.body = redacted.body;
  response.headers = headersFor(headers, redacted, redactor);
  return response;
};
