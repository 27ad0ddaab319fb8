import { Digest, filterBody, hold, observer, streamOf } from '../../http/body.js';
import { codingsOf, decodeBody } from '../../http/encoding.js';
import type { GateRequest, GateResponse } from '../../http/message.js';
import { firstHeader, hasBody, statedLength, withoutStale } from '../../http/message.js';
import { mayBeHtml } from '../../redact/media-type.js';
import { afterReadySockets } from '../../support/async.js';
import { bodyTooLarge } from '../body-errors.js';
import type { Step } from '../exchange.js';

// The steps that make a response's body fit to be read: gathered, decoded, bounded and hashed.

/** A response is held for its body up to these limits. */
const LONGEST_HOLD_MS = 60;
const MOST_COLLECTED_BYTES = 256 * 1024;

const EVENT_STREAM = /^\s*text\/event-stream/i;

/**
 * Holds a response briefly, so that most bodies become plain bytes. Streams would cost a small page more than all the
 * steps above. A body that nobody will read is gathered too, which keeps its connection, and is then dropped.
 */
export const collect: Step = async ({ request, client, gate, signal, readsBody }, next) => {
  const response = await next();
  const unwanted = !hasBody(request.method, response.status) || client.skipsBody?.(response);
  if (response.body === null || !(unwanted || readsBody)) return response;
  const stream = streamOf(response.body);
  if (!stream) {
    if (!gate.hasOneRequest) await afterReadySockets();
  } else if (!EVENT_STREAM.test(firstHeader(response.headers, 'content-type') ?? '')) {
    response.body = await hold(stream, (bytes) => bytes >= MOST_COLLECTED_BYTES, LONGEST_HOLD_MS);
  }
  signal.throwIfAborted();
  if (unwanted) {
    stream?.destroy();
    response.body = null;
  }
  return response;
};

/** Undoes the Content-Encoding. One that we do not know stays, for the steps above to judge. */
export const decode: Step = async ({ client, gate, readsBody, verbatim }, next) => {
  const response = await next();
  const { headers, body } = response;
  if (body === null || headers['content-encoding'] === undefined || !readsBody) return response;
  // A verbatim body is hashed and measured as it was sent. Only its client, or the search for a page's tags, decodes it.
  const hasTags = gate.settings.obeysSignals && mayBeHtml(firstHeader(headers, 'content-type'));
  if (verbatim && !client.decodes && !hasTags) return response;
  const codings = codingsOf(headers);
  if (codings?.length) {
    response.headers = withoutStale(headers);
    response.decoded = true;
    response.body = decodeBody(body, codings, () => {
      response.truncated = true;
    });
  }
  return response;
};

/** Hashes the body as the site meant it, for the record. */
export const hashResponse: Step = async ({ trace }, next) => {
  const response = await next();
  if (response.body === null) return response;
  const digest = new Digest();
  trace.received = digest;
  response.body = await filterBody(
    response.body,
    observer((chunk) => digest.update(chunk)),
  );
  return response;
};

async function withinLimit(request: GateRequest, response: GateResponse, limit: number): Promise<GateResponse> {
  if (response.body === null) return response;
  if ((statedLength(response.headers) ?? 0) > limit) throw bodyTooLarge(request, limit);
  let size = 0;
  const count = (chunk: Uint8Array): void => {
    size += chunk.length;
    if (size > limit) throw bodyTooLarge(request, limit);
  };
  response.body = await filterBody(response.body, observer(count));
  return response;
}

/** Fails a decoded body that is larger than `maxBodyBytes`. Side files have limits of their own. */
export const limitSize: Step = ({ request, client, gate }, next) => {
  const { maxBodyBytes } = gate.settings;
  if (client.kind === 'side-file') return next();
  return next().then((response) => withinLimit(request, response, maxBodyBytes));
};
