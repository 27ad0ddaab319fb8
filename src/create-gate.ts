import { dispatcherOver } from './clients/fetch/carrier.js';
import { createFetch } from './clients/fetch/fetch.js';
import type { RunCommand } from './gate/archive.js';
import { withEnvironment } from './gate/environment.js';
import type { Features } from './gate/exchange.js';
import { Gatekeeper } from './gate/gatekeeper.js';
import type { GateOptions } from './gate/options.js';
import type { Settings } from './gate/settings.js';
import { resolveSettings } from './gate/settings.js';
import { type OpenOptions, resolveStores } from './gate/stores.js';
import type { Gate } from './gate/types.js';
import type { Transport } from './http/message.js';
import { PROVIDERS } from './identity/identity.js';
import { KEEPER } from './support/shared-symbols.js';
import { printable } from './support/text.js';
import { parseHttpUrl } from './support/url.js';
import { createAddressGuard } from './transports/address-guard.js';
import { DefaultDispatcher, installedDispatcher } from './transports/dispatcher.js';
import { sideTransport } from './transports/undici.js';

// Puts a gate together from its options. The code of a feature is loaded only for a gate that uses it.

export interface Configuration {
  options: GateOptions;
  /** What `run` tells its archive. */
  command?: RunCommand | undefined;
  /** Under `publicOnly`, it passes over a global dispatcher, where another gate would refuse to start. */
  direct?: boolean | undefined;
}

interface OpenStores {
  options: OpenOptions;
  /** Call it after the gate's own `close`. A program that never calls it still exits. */
  close(): Promise<void>;
}

/** A replay makes no request, so these would do nothing. */
const NOT_WITH_REPLAY = ['archive', 'cache', 'pacer'] as const;

function checkStores(options: GateOptions): void {
  const clash = options.replay && NOT_WITH_REPLAY.find((name) => options[name]);
  if (clash) throw new TypeError(`Invalid options.${clash}: it cannot be used with options.replay`);
}

function namesNoPath(options: GateOptions): options is OpenOptions {
  return [options.archive, options.replay, options.cache].every((store) => typeof store !== 'string');
}

async function archiveAt(place: GateOptions['archive'], create: boolean): Promise<OpenOptions['archive']> {
  return typeof place === 'string' ? (await import('./archive/index.js')).openArchive(place, { create }) : place;
}

/** Opens the stores that are given as a folder or a URL. */
export async function openStores(given: GateOptions): Promise<OpenStores> {
  checkStores(given);
  const { cache } = given;
  const options = {
    ...given,
    archive: await archiveAt(given.archive, true),
    replay: await archiveAt(given.replay, false),
  };
  if (typeof cache !== 'string') return { options: { ...options, cache }, close: async () => {} };
  const shared = await (await import('./stores/open-shared.js')).openShared(cache);
  return {
    options: { ...options, cache: shared.cache, pacer: options.pacer ?? shared.pacer },
    close: () => shared.close(),
  };
}

/** A misspelt provider would pass in silence, and a site that lets in the real one would stay closed. */
function warnOfUnknownProvider({
  provider = process.env.LIGHTHOUSE_PROVIDER,
  providers = PROVIDERS,
}: GateOptions): void {
  const known = [...Object.keys(providers), 'none'];
  if (!provider?.trim() || known.some((name) => name.toLowerCase() === provider.trim().toLowerCase())) return;
  const message = `Unknown provider ${JSON.stringify(provider)}, so every provider's rules are obeyed. Known: ${known.join(', ')}`;
  process.emitWarning(printable(message), 'GatedFetchWarning');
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
  const { options, command = null } = configuration;
  checkStores(options);
  const settings = settingsOf(configuration);
  warnOfUnknownProvider(options);
  const dispatcher = new DefaultDispatcher(settings.dispatcher);
  const transport: Transport = async (...parameters) => {
    const network = await dispatcher.get();
    return sideTransport((options, handler) => network.dispatch(options, handler))(...parameters);
  };
  let opened: OpenStores | undefined;
  // An archive that is open starts its run now, so that a fault is thrown here. Only a signer has to be loaded first.
  const stores =
    namesNoPath(options) && !options.signing ? resolveStores(options, settings, { command, signing: null }) : null;
  const loadFeatures = async (): Promise<Features> => {
    const signals = settings.obeysSignals ? (await import('./uses/index.js')).SIGNALS : null;
    if (stores) return { stores, signals, signingSteps: [] };
    const signer = options.signing && new (await import('./signing/signer.js')).Signer(options.signing);
    const signing = signer ? { keyId: signer.keyId, directory: signer.directory } : null;
    opened = await openStores(options);
    return {
      stores: resolveStores(opened.options, settings, { command, signing }),
      signals,
      signingSteps: signer?.steps ?? [],
    };
  };
  const keeper = new Gatekeeper(settings, transport, loadFeatures);
  // Only an open gate ends its run when it closes.
  if (stores?.archive) void keeper.open();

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
  return gateFrom({ options: withEnvironment(options, process.env) });
}
