import type { Duplex } from 'node:stream';
import type { DispatcherLike } from '../gate/options.js';
import type { HeaderMap } from '../http/message.js';

// undici 6 calls a handler's older methods, 8 its newer ones, and 7 either. Node's `fetch` is built on
// whichever came with it. We write to the newer protocol, and translate at both edges.

export interface Controller {
  pause(): void;
  resume(): void;
  abort(reason: Error): void;
  readonly paused: boolean;
  readonly aborted: boolean;
  readonly reason: Error | null;
  rawHeaders?: Buffer[];
}

export interface Handler {
  onRequestStart(controller: Controller, context?: unknown): void;
  onResponseStart(controller: Controller, status: number, headers: HeaderMap, statusText?: string): void;
  onResponseData(controller: Controller, chunk: Uint8Array): void;
  onResponseEnd(controller: Controller, trailers: HeaderMap): void;
  onResponseError(controller: Controller | undefined, error: Error): void;
  onRequestUpgrade?(controller: Controller, status: number, headers: HeaderMap, socket: Duplex): void;
}

/** The same in both protocols. */
export interface Progress {
  onBodySent?(chunk: unknown): void;
  onRequestSent?(): void;
  onResponseStarted?(): void;
}

type RawHeaders = readonly (Buffer | string | readonly (Buffer | string)[])[];

interface OlderHandler {
  onConnect(abort: (reason: Error) => void, context?: unknown): void;
  onHeaders(status: number, headers: RawHeaders, resume: () => void, statusText?: string): boolean | undefined;
  onData(chunk: Uint8Array): boolean | undefined;
  onComplete(trailers: RawHeaders | null): void;
  onError(error: Error): void;
  onUpgrade(status: number, headers: RawHeaders, socket: Duplex): void;
}

export type AnyHandler = Partial<Handler & OlderHandler> & Progress;

export interface DispatchOptions {
  origin: string;
  path: string;
  method: string;
  headers: HeaderMap;
  body?: unknown;
  query?: unknown;
  servername?: string | null | undefined;
  maxRedirections?: number | null | undefined;
  dumpMaxSize?: number;
}

export type Dispatch = (options: DispatchOptions, handler: AnyHandler) => boolean;

export interface Dispatcher {
  dispatch(options: DispatchOptions, handler: AnyHandler): boolean;
  readonly isMockActive?: boolean | undefined;
}

export function asDispatcher(dispatcher: DispatcherLike): Dispatcher {
  return dispatcher as Dispatcher;
}

interface FlowEvents {
  onAbort(reason: Error): void;
  onPause?(): void;
  onResume?(): void;
}

export class Flow implements Controller {
  paused = false;
  aborted = false;
  reason: Error | null = null;
  rawHeaders: Buffer[] = [];
  private events: FlowEvents | null;

  constructor(events: FlowEvents) {
    this.events = events;
  }

  pause(): void {
    this.paused = true;
    this.events?.onPause?.();
  }

  resume(): void {
    if (!this.paused) return;
    this.paused = false;
    this.events?.onResume?.();
  }

  abort(reason: Error): void {
    if (this.aborted) return;
    this.aborted = true;
    this.reason = reason ?? new DOMException('This operation was aborted', 'AbortError');
    this.events?.onAbort(this.reason);
  }

  /** Lets go of the request. `fetch` keeps its controller until a full garbage collection, and would keep that too. */
  detach(): void {
    this.events = null;
    this.rawHeaders = [];
  }
}

function fromRawHeaders(raw: RawHeaders | null): HeaderMap {
  const headers: HeaderMap = Object.create(null);
  for (let index = 0; raw && index < raw.length; index += 2) {
    const name = String(raw[index]).toLowerCase();
    for (const item of [raw[index + 1] ?? ''].flat()) {
      const value = typeof item === 'string' ? item : item.toString('latin1');
      const earlier = headers[name];
      headers[name] = earlier === undefined ? value : [earlier, value].flat();
    }
  }
  return headers;
}

export function toRawHeaders(headers: HeaderMap): Buffer[] {
  const raw: Buffer[] = [];
  for (const name of Object.keys(headers)) {
    const value = headers[name] ?? [];
    for (const item of typeof value === 'string' ? [value] : value) {
      raw.push(Buffer.from(name, 'latin1'), Buffer.from(item, 'latin1'));
    }
  }
  return raw;
}

/** A base for handlers that any version of undici can call. */
export abstract class BilingualHandler implements Handler, OlderHandler {
  private resumeOlder: (() => void) | null = null;
  private older: Flow | undefined;

  abstract onRequestStart(controller: Controller, context?: unknown): void;
  abstract onResponseStart(controller: Controller, status: number, headers: HeaderMap, statusText?: string): void;
  abstract onResponseData(controller: Controller, chunk: Uint8Array): void;
  abstract onResponseEnd(controller: Controller, trailers: HeaderMap): void;
  abstract onResponseError(controller: Controller | undefined, error: Error): void;
  onRequestUpgrade(_controller: Controller, _status: number, _headers: HeaderMap, socket: Duplex): void {
    socket.destroy();
  }

  onConnect(abort: (reason: Error) => void, context?: unknown): void {
    this.older = new Flow({ onAbort: abort, onResume: () => this.resumeOlder?.() });
    this.onRequestStart(this.older, context);
  }

  onHeaders(status: number, headers: RawHeaders, resume: () => void, statusText?: string): boolean {
    this.resumeOlder = resume;
    this.onResponseStart(this.started, status, fromRawHeaders(headers), statusText);
    return !this.started.paused;
  }

  onData(chunk: Uint8Array): boolean {
    this.onResponseData(this.started, chunk);
    return !this.started.paused;
  }

  onComplete(trailers: RawHeaders | null): void {
    this.onResponseEnd(this.started, fromRawHeaders(trailers));
  }

  onError(error: Error): void {
    this.onResponseError(this.older, error);
  }

  onUpgrade(status: number, headers: RawHeaders, socket: Duplex): void {
    this.onRequestUpgrade(this.started, status, fromRawHeaders(headers), socket);
  }

  /** A mock may answer without having announced the request. */
  private get started(): Flow {
    if (!this.older) this.onConnect(() => {});
    return this.older as Flow;
  }
}

/** Lets us call a handler of either protocol. */
export function asNewer(handler: AnyHandler): Partial<Handler> {
  // undici 7's `compose` wraps an older handler in one that has both. Its newer side merges Set-Cookie headers.
  if (handler.onRequestStart && !handler.onConnect) return handler;
  return {
    onRequestStart: (controller, context) => handler.onConnect?.((reason) => controller.abort(reason), context),
    onResponseStart: (controller, status, _headers, statusText) => {
      const resume = (): void => controller.resume();
      if (handler.onHeaders?.(status, controller.rawHeaders ?? [], resume, statusText) === false) controller.pause();
    },
    onResponseData: (controller, chunk) => {
      if (handler.onData?.(chunk) === false) controller.pause();
    },
    onResponseEnd: (_controller, trailers) => handler.onComplete?.(toRawHeaders(trailers)),
    onResponseError: (_controller, error) => handler.onError?.(error),
    onRequestUpgrade: (_controller, status, headers, socket) =>
      handler.onUpgrade?.(status, toRawHeaders(headers), socket),
  };
}

/** A field that undici keeps under an unexported symbol. Undefined where a version has moved it. */
export function hiddenField(owner: object, name: string): unknown {
  const key = Object.getOwnPropertySymbols(owner).find(({ description }) => description === name);
  return key && Reflect.get(owner, key);
}
