import { type Channel, channel } from 'node:diagnostics_channel';
import type { Agent } from 'undici';
import type { DispatcherLike } from '../gate/options.js';
import { asDispatcher, type Dispatcher, hiddenField } from './protocol.js';

// The gate's own undici dispatcher, and how `register` knows what a gate sends.

/** Where every copy of undici keeps the global dispatcher: 6 and 7 read the first, and 8 the second. */
export const GLOBAL_SLOTS: readonly symbol[] = [1, 2].map((slot) => Symbol.for(`undici.globalDispatcher.${slot}`));

export const globals = globalThis as unknown as Record<symbol, Dispatcher | undefined>;

/** What undici 8 puts in the first slot, around what it puts in the second. */
const WRAPPER = /^_?Dispatcher1Wrapper\d*$/;
const AGENT = /^_?Agent\d*$/;

/** True for the `Agent` that undici installs by itself. One with options may hold a SOCKS proxy or a CA, so it is kept. */
function isStock(dispatcher: Dispatcher): boolean {
  const { name, prototype } = dispatcher.constructor ?? Object;
  if (WRAPPER.test(name)) return true;
  if (!AGENT.test(name) || dispatcher.dispatch !== prototype.dispatch) return false;
  const options = hiddenField(dispatcher, 'options');
  const factory = hiddenField(dispatcher, 'factory') as { name: string } | undefined;
  if (!options || factory?.name !== 'defaultFactory') return false;
  return Object.values(options).every((value) => value === undefined || value === Infinity);
}

const knownStock = new WeakMap<Dispatcher, boolean>();

/** The global dispatcher, if the program has set one. Its proxy must not be lost by switching to our `fetch`. */
export function installedDispatcher(): Dispatcher | undefined {
  for (const slot of GLOBAL_SLOTS) {
    const dispatcher = globals[slot];
    if (!dispatcher) continue;
    if (!knownStock.has(dispatcher)) knownStock.set(dispatcher, isStock(dispatcher));
    if (!knownStock.get(dispatcher)) return dispatcher;
  }
  return undefined;
}

/** The way out for a gate's requests that bring no dispatcher of their own. */
export class DefaultDispatcher {
  private readonly supplied: DispatcherLike | null;
  private loading: Promise<Agent> | null = null;

  constructor(supplied: DispatcherLike | null) {
    this.supplied = supplied;
  }

  async get(): Promise<Dispatcher> {
    if (this.supplied) return asDispatcher(this.supplied);
    const installed = installedDispatcher();
    if (installed) return installed;
    this.loading ??= import('./pools.js').then(({ createAgent }) => createAgent());
    return asDispatcher(await this.loading);
  }

  /** Closes our own agent, and nothing that the caller made. */
  async close(): Promise<void> {
    await (await this.loading)?.destroy();
  }
}

/** What a gate is about to send. The path may be a whole URL, as a proxy is given it. */
export interface Announcement {
  userAgent: unknown;
  path: string;
}

/** `register` listens here, to tell the requests of every gate in the process from those that go round them. */
export const ANNOUNCEMENTS: Channel = channel('gated-fetch:send');

export function announce(userAgent: unknown, path: string): void {
  if (ANNOUNCEMENTS.hasSubscribers) ANNOUNCEMENTS.publish({ userAgent, path } satisfies Announcement);
}
