import { subscribe } from 'node:diagnostics_channel';
import Module, { createRequire } from 'node:module';
import type { Socket } from 'node:net';
import { LRUCache } from 'lru-cache';
import { cannotGate } from '../../gate/errors.js';
import type { Gatekeeper } from '../../gate/gatekeeper.js';
import type { Gate } from '../../gate/types.js';
import { ADMITTED } from '../../support/shared-symbols.js';
import { pathAndQuery } from '../../support/url.js';
import {
  ANNOUNCEMENTS,
  type Announcement,
  GLOBAL_SLOTS,
  globals,
  installedDispatcher,
} from '../../transports/dispatcher.js';
import type { AnyHandler, Dispatch, Dispatcher } from '../../transports/protocol.js';
import { gateOwnerOf, type OutgoingOptions } from '../../transports/undici.js';
import { Agent } from '../../transports/undici-parts.js';
import { dispatcherOf } from '../fetch/call.js';
import { intercept, onlyOriginOf, withGate } from '../undici/intercept.js';

// How `register` gates `fetch`, and every copy of undici in the process.

export function gateGlobalFetch(gate: Gate): void {
  const platformFetch = globalThis.fetch;
  globalThis.fetch = function fetch(input, init = undefined) {
    // A program that has a gate of its own under this call keeps it, with its own settings.
    const hasOwnGate = gateOwnerOf(dispatcherOf(input, init) ?? installedDispatcher()) === 'program';
    return hasOwnGate ? platformFetch(input, init) : gate.fetch(input, init);
  };
}

/** Gates undici's global dispatcher, and any that the program puts in its place. */
export function gateGlobalDispatcher(keeper: Gatekeeper): void {
  const gated = (dispatcher: Dispatcher): Dispatcher =>
    gateOwnerOf(dispatcher) ? dispatcher : withGate(dispatcher, { keeper, owner: 'register' });

  // `setGlobalDispatcher` redefines the slots in a way that no setter can survive, in every copy of undici,
  // bundled ones too. This is the one place that they all come through.
  const { defineProperty } = Object;
  const slots: ReadonlySet<PropertyKey> = new Set(GLOBAL_SLOTS);
  Object.defineProperty = (target, key, descriptor) =>
    target === globalThis && slots.has(key) && descriptor.value
      ? defineProperty(target, key, { ...descriptor, value: gated(descriptor.value) })
      : defineProperty(target, key, descriptor);

  // An empty slot would make undici 8 replace both. The stock dispatcher is made anew, since Node 26 may have put
  // its own there, which hangs if an older undici composes it.
  const installed = installedDispatcher();
  for (const slot of GLOBAL_SLOTS) {
    const value = installed ? (globals[slot] ?? installed) : new Agent();
    Object.defineProperty(globalThis, slot, { value, writable: true });
  }
}

/** The class from which `Agent`, `Pool` and `Client` have their `dispatch`, in undici 6 to 8. */
const BASE_CLASS_FILE = /[\\/]lib[\\/]dispatcher[\\/]dispatcher-base\.js$/;

function gateClass(prototype: Dispatcher, keeper: Gatekeeper): void {
  const original = prototype.dispatch;
  const gated = new WeakMap<Dispatcher, Dispatch>();
  prototype.dispatch = function (this: Dispatcher, options: OutgoingOptions, handler: AnyHandler): boolean {
    // An agent hands what has been admitted to a pool, and a tunnel is how a gated request reaches its proxy.
    if (options?.[ADMITTED] || options?.method === 'CONNECT') return original.call(this, options, handler);
    const dispatch =
      gated.get(this) ?? intercept(original.bind(this), { keeper, owner: 'register', onlyOrigin: onlyOriginOf(this) });
    gated.set(this, dispatch);
    return dispatch(options, handler);
  };
}

/** Gates the dispatchers of every copy of undici that has been loaded, or ever is. */
export function gateUndiciCopies(keeper: Gatekeeper): void {
  const gateIfUndici = (module: NodeJS.Module | undefined): void => {
    if (!module || !BASE_CLASS_FILE.test(module.filename)) return;
    const prototype = module.exports?.prototype;
    if (typeof prototype?.dispatch === 'function') gateClass(prototype, keeper);
  };
  for (const module of Object.values(createRequire(import.meta.url).cache)) gateIfUndici(module);

  const modules = Module.prototype as NodeJS.Module & { load(...parameters: unknown[]): void };
  const { load } = modules;
  modules.load = function (this: NodeJS.Module, ...parameters): void {
    load.apply(this, parameters);
    gateIfUndici(this);
  };
}

/** A request is written soon after it is announced, so only the latest need be remembered. */
const MOST_REMEMBERED = 10_000;

/** What undici publishes just before it writes a request. */
interface SendHeaders {
  request: { origin: string | URL; method: string; path: string };
  headers: string;
  socket: Socket;
}

/** A path may be a whole URL, on its way to a proxy. */
function urlOf(path: string, origin: string): URL | null {
  return URL.parse(path.startsWith('/') ? origin + path : path);
}

/** Identifies an announced request. It leaves the host out, because a dns interceptor or a proxy below the gate changes it. */
function fingerprint({ userAgent, path }: Announcement): string {
  const url = urlOf(path, 'http://host');
  return `${userAgent} ${url ? pathAndQuery(url) : path}`;
}

/** A bundled undici has no module to patch. It still reports each write, so one that no gate announced is stopped. */
export function failBundledUndici({ settings }: Gatekeeper): void {
  const announced = new LRUCache<string, true>({ max: MOST_REMEMBERED });
  ANNOUNCEMENTS.subscribe((message) => announced.set(fingerprint(message as Announcement), true));
  subscribe('undici:client:sendHeaders', (message) => {
    const { request, headers, socket } = message as SendHeaders;
    const userAgent = /^user-agent: (.*)/im.exec(headers)?.[1];
    // A tunnel is how some other request, which is seen too, reaches its proxy.
    if (request.method === 'CONNECT' || announced.has(fingerprint({ userAgent, path: request.path }))) return;
    const url = urlOf(request.path, String(request.origin).replace(/\/$/, ''));
    if (url && !settings.exempt.has(url.origin))
      socket.destroy(cannotGate(`a request to ${url.host} by a bundled or outdated undici`));
  });
}
