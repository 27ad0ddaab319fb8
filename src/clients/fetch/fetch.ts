import { createHash } from 'node:crypto';
import { withPlace } from '../../gate/body-errors.js';
import type { Client } from '../../gate/exchange.js';
import type { Gatekeeper } from '../../gate/gatekeeper.js';
import { readBody, streamOf } from '../../http/body.js';
import type { GateRequest, GateResponse, ResponseHead } from '../../http/message.js';
import { MOST_REDIRECTS } from '../../http/redirects.js';
import { CannotRedact } from '../../redact/work.js';
import { type Deadline, forwardAbort } from '../../support/async.js';
import { DEADLINE } from '../../support/shared-symbols.js';
import { isHttp, wireUrl } from '../../support/url.js';
import type { DefaultDispatcher } from '../../transports/dispatcher.js';
import { asDispatcher, type Dispatch } from '../../transports/protocol.js';
import { leadsToAnotherGate, sideTransport, undiciTransport } from '../../transports/undici.js';
import { canBeSentAgain, type FetchCall, type FetchInput, firstHop, nextHop, readCall, requestFor } from './call.js';
import { fetchError, type Provenance, toResponse } from './response.js';

// `gate.fetch`: a loop that takes each hop through the gate, and turns the last response into the platform's `Response`.
// The global `fetch` has no part in it, since a framework may have wrapped that, and another runtime's takes no dispatcher.

const STRONGEST_FIRST = ['sha512', 'sha384', 'sha256'];

/** https://www.w3.org/TR/sri/#does-response-match-metadatalist. Metadata with no known algorithm matches any bytes. */
function matchesIntegrity(bytes: Uint8Array, metadata: string): boolean {
  const claims = metadata.split(/\s+/).map((claim) => /^(sha\d+)-([^?]*)/i.exec(claim) ?? []);
  const algorithm = STRONGEST_FIRST.find((name) => claims.some((claim) => claim[1]?.toLowerCase() === name));
  if (!algorithm) return true;
  const actual = createHash(algorithm).update(bytes).digest();
  return claims.some(
    ([, name, digest = '']) => name?.toLowerCase() === algorithm && actual.equals(Buffer.from(digest, 'base64')),
  );
}

/** Reads the whole body, and checks the bytes that the caller will get. */
async function checkIntegrity(response: GateResponse, metadata: string, sent: GateRequest): Promise<void> {
  if (response.body === null) throw new Error('integrity needs a body to check');
  response.body = await readBody(response.body, Infinity);
  if (matchesIntegrity(response.body, metadata)) return;
  if (response.redaction?.withheld) {
    throw withPlace(new CannotRedact('without its addresses it would not match its `integrity`'), sent);
  }
  throw new Error('integrity mismatch');
}

/** Taken now, so that a program may put `gatedFetch` in the global's place. It reads `data:` and `blob:` URLs. */
const platformFetch: typeof fetch = globalThis.fetch;

/** `fetch` hands any other 3xx to its caller. */
const REDIRECT_STATUSES: ReadonlySet<number> = new Set([301, 302, 303, 307, 308]);
const PROXY_AUTHENTICATION_REQUIRED = 407;
const MISDIRECTED = 421;

function isFollowed({ status, headers }: ResponseHead): boolean {
  return REDIRECT_STATUSES.has(status) && headers.location !== undefined;
}

/** Sends the call's hops, and gives the last response. */
async function follow(
  keeper: Gatekeeper,
  call: FetchCall,
  client: Client,
  isMock: boolean,
): Promise<[GateResponse, Provenance]> {
  const { redirect = 'follow', integrity } = call.request ?? {};
  let hop = await firstHop(call);
  let redirects: readonly string[] = [];
  let type: Provenance['type'] = 'basic';
  for (let misdirected = false; ; ) {
    const request = requestFor(hop, call, redirects, isMock);
    const response = await keeper.send(request, client);
    const { status } = response;
    if (status === PROXY_AUTHENTICATION_REQUIRED) throw new Error('proxy authentication required');
    if (redirect === 'error' && REDIRECT_STATUSES.has(status)) throw new Error('unexpected redirect');
    if (status === MISDIRECTED && !misdirected && canBeSentAgain(hop)) {
      streamOf(response.body)?.destroy();
      misdirected = true;
    } else if (redirect === 'follow' && isFollowed(response)) {
      if (redirects.length === MOST_REDIRECTS) throw new Error('redirect count exceeded');
      redirects = [...redirects, wireUrl(hop.url)];
      hop = nextHop(hop, response, call);
      if (hop.url.origin !== call.url.origin) type = 'cors';
    } else {
      if (integrity) await checkIntegrity(response, integrity, request);
      return [response, { url: wireUrl(hop.url), redirected: redirects.length > 0, type }];
    }
  }
}

/** https://fetch.spec.whatwg.org/#abort-fetch. A stream that is being sent is locked, and its transport cancels it. */
function cancelUpload({ request, signal }: FetchCall): void {
  request?.body?.cancel(signal?.reason).catch(() => {});
}

export function createFetch(keeper: Gatekeeper, defaultDispatcher: DefaultDispatcher): typeof fetch {
  return async function gatedFetch(input: FetchInput, init?: RequestInit): Promise<Response> {
    const call = readCall(input, init);
    const { url, request, signal } = call;
    if (!isHttp(url)) return platformFetch(request ?? url, { signal: signal ?? null });

    if (signal?.aborted) {
      cancelUpload(call);
      throw signal.reason;
    }
    if (call.dispatcher) keeper.requireUnguarded('`init.dispatcher`');
    await keeper.open();
    const network = call.dispatcher ? asDispatcher(call.dispatcher) : await defaultDispatcher.get();
    const dispatch: Dispatch = (options, handler) => network.dispatch(options, handler);
    const controller = new AbortController();
    const client: Client = {
      transport: undiciTransport(dispatch, keeper),
      sideTransport: sideTransport(dispatch),
      controller,
      deadline: (init as { [DEADLINE]?: Deadline } | undefined)?.[DEADLINE],
      decodes: true,
      underAnotherGate: leadsToAnotherGate(network, keeper),
      skipsBody: request?.redirect === 'manual' ? undefined : isFollowed,
    };
    const stopListening = forwardAbort(signal, controller);
    try {
      const [response, provenance] = await follow(keeper, call, client, network.isMockActive === true);
      const stream = streamOf(response.body);
      if (stream) stream.on('error', () => {}).once('close', stopListening);
      else stopListening();
      return toResponse(response, provenance, signal);
    } catch (error) {
      stopListening();
      controller.abort(error);
      if (signal?.aborted) cancelUpload(call);
      throw fetchError(error, 'fetch failed', signal);
    }
  };
}
