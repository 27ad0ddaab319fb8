import { askedUrl, undecodableBody } from '../gate/body-errors.js';
import { BodyWithheld } from '../gate/errors.js';
import type { Exchange, Step } from '../gate/exchange.js';
import { holdsSignals } from '../gate/files/side-file.js';
import { filterStream, hold, streamOf, toStream } from '../http/body.js';
import { codingsOf } from '../http/encoding.js';
import type { Body, BodyStream, GateResponse } from '../http/message.js';
import { firstHeader, withoutHeaders, withoutStale } from '../http/message.js';
import { isRedirect } from '../http/redirects.js';
import { mayBeHtml, readContentType } from '../redact/media-type.js';
import { readTags, type Tag, TagReader } from '../signals/tags.js';
import { yieldToLoop } from '../support/async.js';
import { EMPTY } from '../support/bytes.js';
import { judgePage } from './judge.js';

// The step that obeys a page's own headers and tags. A tag may stand anywhere, so HTML is held until all of it is read.

/** Past this the body flows, and a tag that reserves a use fails the stream. */
export const MOST_HELD_HTML_BYTES: number = 5 * 1024 * 1024;

/** So much is tokenized at a time, and then the event loop has its turn. */
const SLICE_BYTES = 256 * 1024;

/** Throws `BodyWithheld` if the page is reserved. With `isEarly`, more tags may come before any byte passes. */
type Judge = (tags: readonly Tag[], isEarly?: boolean) => void;

/** Holds a page until all its tags are read or the limit is reached, and judges it. Later tags are judged as they pass. */
async function holdWhileReading(source: BodyStream, reader: TagReader, judge: Judge): Promise<Body> {
  let isHeld = true;
  let size = 0;
  const read = async (chunk: Uint8Array): Promise<Uint8Array> => {
    const tagsBefore = reader.tags.length;
    for (let at = 0; at < chunk.length; at += SLICE_BYTES) {
      const slice = chunk.subarray(at, at + SLICE_BYTES);
      reader.write(slice);
      size += slice.length;
      if (reader.isHtml && size % SLICE_BYTES < slice.length) await yieldToLoop();
    }
    if (reader.tags.length > tagsBefore) judge(reader.tags, isHeld);
    return chunk;
  };
  const stream = filterStream(source, { write: read, end: read });
  const body = await hold(stream, (bytes) => bytes >= MOST_HELD_HTML_BYTES || !reader.isHtml);
  if (stream.errored) throw stream.errored;
  isHeld = false;
  try {
    judge(reader.tags);
  } catch (error) {
    stream.destroy();
    throw error;
  }
  return body;
}

/** A side file is not judged by signals, so an archive keeps only tdmrep.json and ai.txt, and no page sent in their place. */
function noteSideFile({ request, trace }: Exchange, { headers, body }: GateResponse): void {
  const isPage = readContentType(firstHeader(headers, 'content-type')).essence.includes('html');
  if (body !== null && (isPage || !holdsSignals(request.url))) {
    trace.page = { keep: { allowed: false, signal: null }, notKept: 'side-file' };
  }
}

async function obey(exchange: Exchange, response: GateResponse): Promise<GateResponse> {
  const { request, client, gate, trace } = exchange;
  const { authorization } = trace;
  if (client.kind === 'side-file') noteSideFile(exchange, response);
  // Signals do not bind a request that needed no robots.txt, such as one to an exempt origin.
  if (client.kind === 'side-file' || !authorization?.robots) return response;

  const { url } = request;
  const { status, headers, headerLines = headers, body } = response;
  const judge: Judge = (tags, isEarly = false) => {
    // A tag that is still to come may override this header.
    const page = { url, tags, headers: isEarly ? withoutHeaders(headerLines, /^tdm-reservation$/) : headerLines };
    const { keep, reservation } = judgePage(page, authorization.statements, gate.settings);
    trace.page = { keep, notKept: reservation || keep?.allowed === false ? 'reserved' : null };
    if (reservation) throw new BodyWithheld({ url: askedUrl(request), status, ...reservation });
  };

  const contentType = firstHeader(headers, 'content-type');
  try {
    if (body === null || !mayBeHtml(contentType)) {
      judge([]);
    } else if (headers['content-encoding'] !== undefined && !codingsOf(headers)) {
      // The tags of a page that we cannot decode could say anything.
      throw undecodableBody(request, headers);
    } else if (body instanceof Uint8Array && body.length <= SLICE_BYTES) {
      judge(readTags(body, contentType));
    } else {
      judge([], true);
      response.body = await holdWhileReading(toStream(body), new TagReader(contentType), judge);
    }
    return response;
  } catch (error) {
    if (!(error instanceof BodyWithheld && isRedirect(response))) throw error;
    // A redirect's headers speak for its own body, and not for the page that it leads to.
    streamOf(body)?.destroy();
    return body === null ? response : Object.assign(response, { body: EMPTY, headers: withoutStale(headers) });
  }
}

/** Withholds a page whose own headers or markup reserve a declared use, and settles whether a copy may be kept. */
export const obeyPage: Step = async (exchange, next) => obey(exchange, await next());
