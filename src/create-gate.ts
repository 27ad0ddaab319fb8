import type { Archive } from './archive/types.js';
import { dispatcherOver } from './clients/fetch/carrier.js';
import { createFetch } from './clients/fetch/fetch.js';
import type { Configuration } from './gate/environment.js';
import { withEnvironment } from './gate/environment.js';
import type { Stores } from './gate/exchange.js';
import { Gatekeeper } from './gate/gatekeeper.js';
import type { GateOptions } from './gate/options.js';
import type { Settings } from './gate/settings.js';
import { resolveSettings } from './gate/settings.js';
import { resolveStores } from './gate/stores.js';
import type { Gate } from './gate/types.js';
import type { Transport } from './http/message.js';
import { KEEPER } from './support/shared-symbols.js';
import { parseHttpUrl } from './support/url.js';
import { createAddressGuard } from './transports/address-guard.js';
import { DefaultDispatcher, installedDispatcher } from './transports/dispatcher.js';
import { sideTransport } from './transports/undici.js';

// Puts a gate together from its options, and opens the stores that flags or variables name.

interface OpenStores {
  options: GateOptions;
  /** Call it after the gate's own `close`. A program that never calls it still exits. */
  close(): Promise<void>;
}

async function archiveAt(dir: string, create: boolean): Promise<Archive> {
  return (await import('./archive/index.js')).openArchive(dir, { create });
}

/** The code of an archive or a cache is loaded only if one is named. */
export async function openStores({ options: given, archive, replay, cache }: Configuration): Promise<OpenStores> {
  const options = { ...given };
  if (archive !== undefined) options.archive = await archiveAt(archive, true);
  if (replay !== undefined) options.replay = await archiveAt(replay, false);
  if (cache === undefined) return { options, close: async () => {} };
  const shared = await (await import('./stores/open-shared.js')).openShared(cache);
  return {
    options: { ...options, cache: shared.cache, pacer: options.pacer ?? shared.pacer },
    close: () => shared.close(),
  };
}

/** Each of these says how requests leave, so only one can. */
function settingsOf({ options, direct }: Configuration): Settings {
  const { fetch, dispatcher, publicOnly } = options;
  if (fetch && dispatcher) throw new TypeError('Invalid options.fetch: it cannot be used with options.dispatcher');
  if (!publicOnly) return resolveSettings(fetch ? { ...options, dispatcher: dispatcherOver(fetch) } : options);
  if (fetch || dispatcher || (!direct && installedDispatcher())) {
    const hiding = fetch
      ? 'options.fetch'
      : `a proxy, or ${dispatcher ? 'another' : "the program's global"} dispatcher`;
    throw new TypeError(
      `Invalid options.publicOnly: it cannot be used with ${hiding}, which hides the address that is dialled`,
    );
  }
  return resolveSettings(options, createAddressGuard());
}

/** Makes a gate of exactly this configuration, whatever the variables say. */
export function gateFrom(configuration: Configuration): Gate {
  const { options, archive, replay, cache, command } = configuration;
  const settings = settingsOf(configuration);
  const dispatcher = new DefaultDispatcher(settings.dispatcher);
  const transport: Transport = async (...parameters) => {
    const network = await dispatcher.get();
    return sideTransport((options, handler) => network.dispatch(options, handler))(...parameters);
  };
  let opened: OpenStores | undefined;
  const openLater = async (): Promise<Stores> => {
    opened = await openStores(configuration);
    return resolveStores(opened.options, settings, command);
  };
  const namesStores = (archive ?? replay ?? cache) !== undefined;
  const keeper = new Gatekeeper(
    settings,
    transport,
    namesStores ? openLater : resolveStores(options, settings, command),
  );

  const close = (): Promise<void> =>
    keeper.close().finally(() => Promise.all([dispatcher.close(), settings.addressGuard?.close(), opened?.close()]));
  const gate: Gate = {
    fetch: createFetch(keeper, dispatcher),
    check: async (url, { signal } = {}) => {
      const authorization = keeper.authorize(parseHttpUrl(url), { signal });
      return (authorization instanceof Promise ? await authorization : authorization).decision;
    },
    stats: () => keeper.stats(),
    close,
    [Symbol.asyncDispose]: close,
  };
  return Object.defineProperty(gate, KEEPER, { value: keeper });
}

/**
 * Makes a gate with its own identity, robots.txt cache and pacing. An option that is left out is read from its
 * `GATED_FETCH_…` variable. A wrong or misspelt option throws a `TypeError` that names it.
 *
 * @example
 * const gate = createGate({ agent: 'TideSurvey/1.0', contact: 'https://example.org/survey' });
 * const page = await gate.fetch('https://example.com/');
 */
export function createGate(options: GateOptions = {}): Gate {
  return gateFrom(withEnvironment(options, process.env));
}
