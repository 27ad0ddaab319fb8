import type { ArchiveSteps, Exchange, Step } from '../gate/exchange.js';
import type { Settings } from '../gate/settings.js';
import { streamOf } from '../http/body.js';
import { firstHeader, type HeaderMap, withoutHeaders, withoutStale } from '../http/message.js';
import { NoPermit } from '../pacing/limits.js';
import { Copies, type Copy, isConditional, redactionOfCopy } from './catalogue.js';
import type { OptOuts } from './opt-outs.js';
import { hasContent, watchBody } from './request-hash.js';
import { varyOf } from './scrub.js';
import type { View } from './view.js';

// The steps that an archive adds to a gate.

/** Hashes the request's body as it leaves, so that a replay can match it. */
export const hashRequest: Step = ({ request, exempt, trace }, next) => {
  if (exempt || !hasContent(request)) return next();
  const onEnd = (sha256: string | null): void => {
    trace.requestSha256 = sha256;
  };
  return watchBody(request, onEnd).then((body) => next({ ...request, body }));
};

/** `admit` has asked already, but an owner may have opted out while the request waited for its turn. */
function obeyLateOptOut(optOuts: OptOuts): Step {
  return ({ request }, next) => {
    const entry = optOuts.find(request.url);
    return entry === null
      ? next()
      : Promise.reject(new NoPermit('denied', `it is on the deny list, as ${entry}`, null));
  };
}

const NOT_MODIFIED = 304;
/** A kept copy's Retry-After or rate limit would now ask for a pause that is long over. */
const PACING_HEADER = /^(?:retry-after|(?:x-)?rate-?limit.*)$/;

function mayRevalidate({ request, client, exempt, verbatim }: Exchange): boolean {
  if (client.unconditional || exempt || verbatim) return false;
  return request.method === 'GET' && !request.body && !isConditional(request);
}

/**
 * Whether a 304 speaks of this copy (https://www.rfc-editor.org/rfc/rfc9111#section-4.3.4). A server may weaken an ETag
 * when it compresses.
 */
function confirms(headers: HeaderMap, copy: Copy): boolean {
  const validator = headers.etag === undefined ? 'last-modified' : 'etag';
  const [given, kept] = [headers, copy.headers].map((each) => firstHeader(each, validator)?.replace(/^W\//, ''));
  const isAnother = given !== undefined && given !== kept && (validator === 'etag' || kept !== undefined);
  // If the 304 adds a header to Vary, the archive does not know which value of it the copy was for.
  return !isAnother && varyOf(headers).every((name) => copy.chosenBy.includes(name));
}

function conditionsFor({ headers }: Copy): HeaderMap {
  const [etag, modified] = [firstHeader(headers, 'etag'), firstHeader(headers, 'last-modified')];
  return { ...(etag && { 'if-none-match': etag }), ...(modified && { 'if-modified-since': modified }) };
}

/** Asks whether the archive's copy still holds, and on a 304 answers with that copy. */
export function revalidate(copies: Pick<Copies, 'find'>): Step {
  return async (exchange, next) => {
    const { request, client, redacts, trace } = exchange;
    const copy = mayRevalidate(exchange) && (await copies.find(request, client.server));
    if (!copy || (redacts && client.verbatim?.({ status: 200, headers: copy.headers }))) return next();
    const response = await next({ ...request, headers: { ...request.headers, ...conditionsFor(copy) } });
    if (response.status !== NOT_MODIFIED || !confirms(response.headers, copy)) return response;

    // The 304 is read to its end, so that the connection can be used again.
    streamOf(response.body)?.resume();
    // Its headers replace those that were kept (RFC 9111 4.3.4).
    const headers = withoutStale({ ...withoutHeaders(copy.headers, PACING_HEADER), ...response.headers });
    trace.copy = { record: copy.record, headers };
    return { status: 200, statusText: 'OK', headers, body: copy.open(), redaction: redactionOfCopy(copy.record) };
  };
}

/** After a 304 that did not confirm the copy, sends a new request, which is authorized, paced and recorded anew. */
const downloadAgain: Step = async (exchange, next) => {
  const { request, client, gate, trace } = exchange;
  const response = await next();
  const isUnusable =
    response.status === NOT_MODIFIED && mayRevalidate(exchange) && trace.sent && isConditional(trace.sent.request);
  return isUnusable ? gate.send(request, { ...client, unconditional: true }) : response;
};

export function stepsFor(view: View, settings: Settings, optOuts: OptOuts): ArchiveSteps {
  if (!settings.revalidate) return { outer: [hashRequest], inner: [obeyLateOptOut(optOuts)] };
  return {
    outer: [downloadAgain, hashRequest],
    inner: [revalidate(new Copies(view, settings.redact)), obeyLateOptOut(optOuts)],
  };
}
