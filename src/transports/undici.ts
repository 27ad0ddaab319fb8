import { type Duplex, Readable } from 'node:stream';
import type { Gatekeeper } from '../gate/gatekeeper.js';
import {
  type GateRequest,
  type GateResponse,
  type HeaderMap,
  LocalError,
  type OnSent,
  type ResponseHead,
  statedLength,
  type Transport,
  withoutStale,
} from '../http/message.js';
import { afterReadySockets, onAbort } from '../support/async.js';
import { joined } from '../support/bytes.js';
import { ADMITTED, GATED } from '../support/shared-symbols.js';
import { pathAndQuery } from '../support/url.js';
import { announce } from './dispatcher.js';
import { BilingualHandler, type Controller, type Dispatch, type DispatchOptions, type Progress } from './protocol.js';

// One gate can lie under another, or under itself: a gated global dispatcher is under every `gate.fetch`.
// `GATED` on a dispatcher says which gate is in it, and `ADMITTED` on a request's options says which let it pass.

/** The sender of any gate's request for robots.txt or a side file, which no gate under it may hold up or redact. */
export const SIDE_FILE = 'side file';

type Sender = Gatekeeper | typeof SIDE_FILE;
export type OutgoingOptions = DispatchOptions & { [ADMITTED]?: Sender };

type GateOwner = 'program' | 'register';

export interface GateInside {
  keeper: Gatekeeper;
  owner: GateOwner;
}

function gateIn(dispatcher: unknown): GateInside | undefined {
  return (dispatcher as { [GATED]?: GateInside } | null | undefined)?.[GATED];
}

export function gateOwnerOf(dispatcher: unknown): GateOwner | undefined {
  return gateIn(dispatcher)?.owner;
}

/** Whether what `keeper` sends by this dispatcher passes a second gate. That of `register` lets it by. */
export function leadsToAnotherGate(dispatcher: unknown, keeper: Gatekeeper): boolean {
  const inside = gateIn(dispatcher);
  return inside?.owner === 'program' && inside.keeper !== keeper;
}

/** A request as it leaves a gate. Nothing below may follow a redirect, since the gate would not see it. */
export function outgoing(
  options: Omit<DispatchOptions, 'headers'>,
  { headers, body }: GateRequest,
  sender: Sender,
): OutgoingOptions {
  announce(headers['user-agent'], options.path);
  // On Node 20, a spread with more fields makes a new shape each time, which slows all that read it.
  return Object.assign({}, options, { headers, body, maxRedirections: 0, [ADMITTED]: sender });
}

/** Room for a whole page, so that one read from the socket seldom has to pause. */
const BUFFER_BYTES = 256 * 1024;

/** A body as a dispatcher hands it over. Reading it resumes the connection, and destroying it hangs up. */
class IncomingBody extends Readable {
  complete = false;
  /** Null once there is nothing left to stop. */
  private controller: Controller | null;

  constructor(controller: Controller) {
    super({ highWaterMark: BUFFER_BYTES });
    this.controller = controller;
  }

  finish(): void {
    this.controller = null;
    this.complete = true;
    this.push(null);
  }

  fail(error: Error): void {
    this.controller = null;
    // Destroying a stream drops its buffer. Three turns of the event loop let the steps pass that on to the caller first.
    void afterReadySockets()
      .then(afterReadySockets)
      .then(afterReadySockets)
      .then(() => this.destroy(error));
  }

  override _read(): void {
    this.controller?.resume();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.controller?.abort(error ?? new DOMException('The body is not needed', 'AbortError'));
    done(error);
  }
}

/** Who hears of a request's progress. */
export interface Listener extends Progress {
  onInformation?(status: number, headers: HeaderMap, statusText: string): void;
  /** Gives an error to fail a body of this many bytes with. */
  checkLength?(head: ResponseHead, bytes: number): Error | undefined;
}

/** What `interceptors.responseError()` makes of a status of 400 or more. */
export interface ResponseError extends Error {
  statusCode: number;
  headers: HeaderMap;
  body: unknown;
}

export interface UndiciResponse extends GateResponse {
  /** Set if an interceptor below has turned the response into an error. */
  error?: ResponseError;
}

/** The response behind an error of `interceptors.responseError()`. The steps must still pace by it and redact it. */
function responseIn(error: Error & { code?: string }): UndiciResponse | null {
  if (error?.code !== 'UND_ERR_RESPONSE') return null;
  const { statusCode: status, headers, body = '' } = error as ResponseError;
  const bytes = Buffer.from(typeof body === 'string' ? body : JSON.stringify(body));
  return { status, headers: withoutStale(headers), body: bytes, error: error as ResponseError };
}

/** Turns a dispatcher's calls into a promise of a response. */
class ResponseHandler extends BilingualHandler {
  readonly promise: Promise<UndiciResponse>;
  private resolve!: (response: UndiciResponse) => void;
  private reject!: (error: unknown) => void;
  private readonly signal: AbortSignal;
  private readonly onSent: OnSent;
  private readonly listener: Listener;
  private readonly stopListening: () => void;
  private controller: Controller | null = null;
  private response: GateResponse | null = null;
  /** Kept apart from the response, in which the steps replace the headers. */
  private head: ResponseHead | null = null;
  /** The chunks that came with the head. Most bodies end there, and never need a stream. */
  private readonly early: Uint8Array[] = [];
  private stream: IncomingBody | null = null;
  private hasEnded = false;
  private bodyBegun = false;
  private receivedBytes = 0;

  constructor(signal: AbortSignal, onSent: OnSent, listener: Listener) {
    super();
    this.signal = signal;
    this.onSent = onSent;
    this.listener = listener;
    this.promise = new Promise((resolve, reject) => {
      this.resolve = resolve;
      this.reject = reject;
    });
    this.stopListening = onAbort(signal, () => {
      this.reject(signal.reason);
      this.controller?.abort(signal.reason);
    });
  }

  onRequestStart(controller: Controller): void {
    this.controller = controller;
    if (this.signal.aborted) controller.abort(this.signal.reason);
    else this.onSent((error) => controller.abort(error));
  }

  /** A streamed request's head goes on the wire only with its first chunk. */
  onBodySent(chunk: unknown): void {
    if (!this.bodyBegun) this.onSent();
    this.bodyBegun = true;
    this.listener.onBodySent?.(chunk);
  }

  onRequestSent(): void {
    this.listener.onRequestSent?.();
  }

  onResponseStarted(): void {
    this.listener.onResponseStarted?.();
  }

  override onRequestUpgrade(_controller: Controller, status: number, headers: HeaderMap, socket: Duplex): void {
    this.stopListening();
    this.resolve({ status, headers, body: null, socket });
  }

  onResponseStart(controller: Controller, status: number, headers: HeaderMap, statusText = ''): void {
    if (status < 200) return void this.listener.onInformation?.(status, headers, statusText);
    this.stopListening();
    const response: GateResponse = { status, statusText, headers, body: null };
    this.controller = controller;
    this.head = { status, headers };
    this.response = response;
    // By then the dispatcher has parsed all that came with the head. A test's fake timers would hold `queueMicrotask` up.
    void Promise.resolve().then(() => {
      response.body = this.hasEnded && !this.stream ? joined(this.early) : this.openStream();
      this.resolve(response);
    });
  }

  onResponseData(controller: Controller, chunk: Uint8Array): void {
    this.receivedBytes += chunk.length;
    if (!this.stream && this.receivedBytes < BUFFER_BYTES) return void this.early.push(chunk);
    if (this.openStream().push(chunk)) return;
    // Paused on the last byte, undici would not see the response end, and would fail it when the server hangs up.
    if (this.receivedBytes !== statedLength(this.head?.headers ?? {})) controller.pause();
  }

  onResponseEnd(controller: Controller, trailers: HeaderMap): void {
    const { response, head } = this;
    if (!response || !head) return void this.reject(new LocalError('The dispatcher ended a request with no response'));
    response.trailers = trailers;
    const error = this.listener.checkLength?.(head, this.receivedBytes);
    if (error) return void this.onResponseError(controller, error);
    this.hasEnded = true;
    this.stream?.finish();
  }

  onResponseError(_controller: Controller | undefined, error: Error): void {
    this.stopListening();
    if (this.response) return void this.openStream().fail(error);
    const response = responseIn(error);
    if (response) this.resolve(response);
    else this.reject(error);
  }

  private openStream(): IncomingBody {
    this.stream ??= new IncomingBody(this.controller as Controller);
    for (const chunk of this.early.splice(0)) this.stream.push(chunk);
    return this.stream;
  }
}

/** What a dispatcher is told about a request, beside its headers and its body. */
export type Addressing = (request: GateRequest) => Omit<DispatchOptions, 'headers'>;

export const byUrl: Addressing = ({ url, method }) => ({ origin: url.origin, path: pathAndQuery(url), method });

/** Sends requests by the `dispatch` of undici 6, 7 or 8. */
export function undiciTransport(
  dispatch: Dispatch,
  sender: Sender,
  address: Addressing = byUrl,
  listener: Listener = {},
): Transport {
  return (request, signal, onSent) => {
    const handler = new ResponseHandler(signal, onSent, listener);
    try {
      dispatch(outgoing(address(request), request, sender), handler);
    } catch (error) {
      handler.onResponseError(undefined, error as Error);
    }
    return handler.promise;
  };
}

// An interceptor under the gate can drop or change a body, and an emptied robots.txt would open its site.

const ALTERED = 'an interceptor under the gate, such as dump(), drops or changes the body; compose it after the gate';

/** `interceptors.dump()` leaves no trace on a chunked body, but an invalid option makes it throw before it sends. */
const withInvalidDumpSize: Addressing = (request) => ({ ...byUrl(request), dumpMaxSize: 0 });

function isDumpError(error: unknown): boolean {
  const { code, message = '' } = (error ?? {}) as NodeJS.ErrnoException;
  return code === 'UND_ERR_INVALID_ARG' && message.includes('maxSize');
}

function checkLength({ status, headers }: ResponseHead, bytes: number): Error | undefined {
  const length = statedLength(headers);
  return status >= 300 || length === undefined || length === bytes ? undefined : new LocalError(ALTERED);
}

/** The way robots.txt and the side files travel through an undici dispatcher. */
export function sideTransport(dispatch: Dispatch): Transport {
  return (request, signal, onSent) =>
    undiciTransport(dispatch, SIDE_FILE, withInvalidDumpSize, { checkLength })(request, signal, onSent).catch(
      (error) => {
        throw isDumpError(error) ? new LocalError(ALTERED) : error;
      },
    );
}
