import { Readable } from 'node:stream';
import { hold, toStream } from '../../http/body.js';
import { codingsOf, decodeBody } from '../../http/encoding.js';
import { type GateRequest, headerNamed } from '../../http/message.js';
import { type Chunk, tapBody } from '../../http/request-body.js';
import { EMPTY } from '../../support/bytes.js';
import { wireUrl } from '../../support/url.js';
import { withoutRobots } from '../authorize.js';
import { NotFetched } from '../errors.js';
import type { Exchange, Step } from '../exchange.js';

// The steps for stand-ins that a program sends back: in a URL they are undone, and in a body they are refused.

/**
 * Puts back the addresses that this gate took out of a link, so that the true URL is judged and sent. An exempt origin
 * may be the collector's own store, so it gets the stand-ins.
 */
export const restoreAddresses: Step = ({ request, gate, exempt }, next) => {
  const asked = request.url;
  const restored = exempt ? asked.href : gate.settings.issued.restore(asked.href).url;
  if (restored === asked.href) return next();
  return next({ ...request, url: new URL(restored), askedAs: asked }).catch((error) => {
    // A refusal must not show the caller the address.
    throw error instanceof NotFetched ? Object.assign(error, { url: wireUrl(asked) }) : error;
  });
};

/** A streamed upload is held up to these limits, so that a small one is refused with nothing sent. */
const MOST_HELD_UPLOAD_BYTES = 256 * 1024;
const LONGEST_UPLOAD_HOLD_MS = 100;

/** Gives a function that is shown each chunk in turn, and says whether one of `texts` ends in it. */
function searchFor(texts: readonly string[]): (chunk: Chunk) => boolean {
  // Without its last zero, ASCII in UTF-16 is found in either byte order.
  const needles = texts.flatMap((text) => [Buffer.from(text), Buffer.from(text, 'utf16le').subarray(0, -1)]);
  const overlap = Math.max(...needles.map(({ length }) => length));
  let tail = EMPTY;
  return (chunk) => {
    const bytes = Buffer.concat([tail, Buffer.from(chunk)]);
    tail = bytes.subarray(-overlap);
    return needles.some((needle) => bytes.includes(needle));
  };
}

function refuseUpload({ request, gate, trace }: Exchange): NotFetched {
  const detail =
    `its body holds "${gate.settings.issued.placeholder}", which the site would take for the address that the ` +
    'gate withheld from it. Send only the fields that you have changed, or read the original from a place that ' +
    'verbatim names. For a site of your own, name its origin in exempt';
  const refusal = withoutRobots(request.askedAs ?? request.url, { allowed: false, reason: 'withheld-address', detail });
  // An upload that has begun is recorded as a request that failed, and not as a refusal.
  if (!trace.sent) trace.authorization = refusal;
  return new NotFetched(refusal.decision, { redirects: request.redirects });
}

/** Shows `check` each chunk of the request's body before it is sent, and gives the body to send. */
async function inspectBody({ body, headers }: GateRequest, check: (chunk: Chunk) => void): Promise<unknown> {
  const isByteStream = body instanceof Readable && !body.readableObjectMode;
  const held = isByteStream && (await hold(body, (bytes) => bytes >= MOST_HELD_UPLOAD_BYTES, LONGEST_UPLOAD_HOLD_MS));
  const content = held || body;
  const codings = codingsOf({ 'content-encoding': headerNamed(headers, 'content-encoding') });
  if (codings?.length && content instanceof Uint8Array) {
    const decoded = toStream(decodeBody(content, codings, () => {}));
    // A body that cannot be decoded is left for the site to turn down.
    await decoded.forEach(check).catch(() => {});
  }
  const tapped = await tapBody(content, check);
  return held ? toStream(held) : tapped;
}

/**
 * Keeps a program that edits what it has read from overwriting an address with its stand-in. A long or slow upload
 * is broken off before the stand-in, so the site never has a whole request to act on.
 */
export const refuseStandInUploads: Step = (exchange, next) => {
  const { request, client, gate, signal, exempt } = exchange;
  const { issued } = gate.settings;
  if (!request.body || exempt || !issued.hasWithheldFrom(request.url.origin)) return next();
  const holdsStandIn = searchFor(issued.writings);
  const check = (chunk: Chunk): void => {
    if (!signal.aborted && holdsStandIn(chunk)) client.controller.abort(refuseUpload(exchange));
  };
  return inspectBody(request, check).then((body) => {
    signal.throwIfAborted();
    return next({ ...request, body });
  });
};
