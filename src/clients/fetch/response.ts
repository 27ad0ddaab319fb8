import type { ReadableByteStreamController } from 'node:stream/web';
import { isGateError, otherRuntime } from '../../gate/errors.js';
import { streamOf } from '../../http/body.js';
import type { Body, GateResponse } from '../../http/message.js';
import { onAbort } from '../../support/async.js';

// Turns the gate's response into the platform's `Response`, and its errors into those of `fetch`.

/** The platform's own class, where a framework such as @hono/node-server has put a subclass in the global's place. */
export function platformClass<Class extends object>(global: Class): Class {
  const parent = Object.getPrototypeOf(global);
  return parent.prototype ? platformClass(parent) : global;
}

/** What `fetch` would reject with. `message` is "fetch failed" before the head, and "terminated" after it. */
export function fetchError(error: unknown, message: string, signal: AbortSignal | undefined): unknown {
  if (signal?.aborted) return signal.reason;
  // A `fetch` that carries the hops has wrapped its error already.
  const isWrapped = error instanceof TypeError && error.message === message;
  return isGateError(error) || isWrapped ? error : new TypeError(message, { cause: error });
}

/** Frees the connection and the listener of a body that was dropped unread. */
const unread = new FinalizationRegistry<() => void>((release) => release());

/**
 * Fails a web stream as soon as its body fails or the caller aborts, even while nobody reads. It returns a function
 * that lets go of the body. The stream is held weakly, or a long-lived signal would keep every unread body alive.
 */
function watchForFailure(web: WeakRef<ReadableByteStreamController>, body: Body, signal?: AbortSignal): () => void {
  const stream = streamOf(body);
  const fail = (error?: unknown): void => web.deref()?.error(fetchError(error, 'terminated', signal));
  const stopListening = onAbort(signal, fail);
  stream?.on('error', fail);
  return () => {
    stopListening();
    stream?.destroy();
  };
}

/** A byte stream takes over each chunk's memory, which a Buffer may share with others, so the chunks are copied. */
function webStreamOf(body: Body, signal: AbortSignal | undefined): ReadableStream<Uint8Array> {
  const chunks = body instanceof Uint8Array ? (body.length > 0 ? [body] : []).values() : body[Symbol.asyncIterator]();
  let release: () => void;
  return new ReadableStream({
    type: 'bytes',
    start(controller): void {
      release = watchForFailure(new WeakRef(controller), body, signal);
      unread.register(controller, release);
    },
    async pull(controller): Promise<void> {
      try {
        const { done, value } = await chunks.next();
        if (!done) return controller.enqueue(new Uint8Array(value));
      } catch (error) {
        throw fetchError(error, 'terminated', signal);
      }
      release();
      controller.close();
      controller.byobRequest?.respond(0);
    },
    cancel: () => release(),
  });
}

/** What the constructor of `Response` cannot set. */
export interface Provenance {
  url: string;
  redirected: boolean;
  type: 'basic' | 'cors';
}

type Overrides = Provenance & Partial<Pick<Response, 'status' | 'statusText'>>;

const IMMUTABLE: PropertyDescriptor = {
  configurable: true,
  writable: true,
  value: (): never => {
    throw new TypeError('immutable');
  },
};

/** Makes a constructed response, and its clones, look and act like a fetched one. */
function asFetched(response: Response, fields: Overrides): Response {
  const clone = (): Response => asFetched(Object.getPrototypeOf(response).clone.call(response), fields);
  for (const [name, value] of Object.entries(fields))
    Object.defineProperty(response, name, { value, configurable: true });
  for (const method of ['append', 'delete', 'set']) Object.defineProperty(response.headers, method, IMMUTABLE);
  return Object.defineProperty(response, 'clone', { value: clone, configurable: true, writable: true });
}

const PLAIN_STATUS_TEXT = /^[\t\x20-\x7e]*$/;

export function toResponse(from: GateResponse, provenance: Provenance, signal: AbortSignal | undefined): Response {
  const { status, statusText = '', headers, body } = from;
  // Bytes need no stream of ours, unless an abort has to fail their reading. Bun and Deno would give no byte stream.
  const needsNoStream = body === null || (body instanceof Uint8Array && !signal && !otherRuntime());
  const content = needsNoStream ? body : webStreamOf(body, signal);
  // Sites send what the constructor refuses, such as the status 999.
  const isPlain = status <= 599 && PLAIN_STATUS_TEXT.test(statusText);
  const init = isPlain ? { status, statusText } : { status: Math.min(status, 599) };
  const response = new (platformClass(Response))(content, init);
  for (const name of Object.keys(headers)) {
    const value = headers[name] ?? [];
    for (const line of typeof value === 'string' ? [value] : value) response.headers.append(name, line);
  }
  return asFetched(response, isPlain ? provenance : { ...provenance, status, statusText });
}
