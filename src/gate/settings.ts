import type { Identity } from '../identity/identity.js';
import { resolveIdentity } from '../identity/identity.js';
import type { NoPermit } from '../pacing/limits.js';
import type { Pacer } from '../pacing/shared.js';
import type { CreateRedactor } from '../redact/redactor.js';
import { prepareRedaction } from '../redact/redactor.js';
import type { RedactOptions } from '../redact/stand-ins.js';
import type { ArchiveWriter, Replay } from './archive.js';
import { hooksOf } from './archive.js';
import type { RunCommand, RunSettings } from './archive-types.js';
import type { RobotsCache } from './files/shared-cache.js';
import { IssuedStandIns } from './issued-stand-ins.js';
import { OPTIONS } from './option-table.js';
import type { DispatcherLike, GateOptions, RobotsOverride } from './options.js';
import { Places } from './places.js';
import { Signer } from './signing.js';
import type { FetchRecord } from './types.js';

// A gate's options, checked and completed with their defaults.

/** The options that have a default in the table. */
type Defaulted =
  | 'access'
  | 'uses'
  | 'acceptedLicenses'
  | 'minDelayMs'
  | 'maxDelayMs'
  | 'challengeTtlMs'
  | 'maxPending'
  | 'maxRate'
  | 'maxRequests'
  | 'maxBodyBytes'
  | 'timeoutMs'
  | 'paceBy'
  | 'quotas'
  | 'paceAfterRobots'
  | 'robotsTimeoutMs'
  | 'robotsTtlMs'
  | 'robotsCacheBytes'
  | 'keepBodies'
  | 'replayOrder'
  | 'revalidate';

type PlainSettings = { [Name in Defaulted]: NonNullable<GateOptions[Name]> };

/** Keeps requests off this machine and its networks. */
export interface AddressGuard extends DispatcherLike {
  /** Null if the origin's addresses are all public, or its name does not resolve. */
  refusalOf(origin: string): Promise<NoPermit | null>;
  close(): Promise<void>;
}

export interface Settings extends PlainSettings {
  identity: Identity;
  /** Whether usage signals can change anything: a use is declared, or bodies are kept only if permitted. */
  obeysSignals: boolean;
  robotsOverrides: ReadonlyMap<string, RobotsOverride>;
  /** The reason, by origin. */
  exempt: ReadonlyMap<string, string>;
  /** Null if every place is allowed. */
  allow: Places | null;
  deny: Places;
  verbatim: Places;
  redact: RedactOptions | null;
  /** The stand-ins that this gate has put in links. */
  issued: IssuedStandIns;
  createRedactor: CreateRedactor | null;
  dispatcher: DispatcherLike | null;
  /** Under `publicOnly`. It is the gate's dispatcher too. */
  addressGuard: AddressGuard | null;
  signer: Signer | null;
  onRecord: ((record: FetchRecord) => unknown) | null;
  label: string | null;
}

/** Where a gate keeps things. They are apart from its settings, since those that variables name take time to open. */
export interface Stores {
  archive: ArchiveWriter | null;
  replay: Replay | null;
  cache: RobotsCache | null;
  pacer: Pacer | null;
}

/** A replay makes no request, so these would do nothing. */
const NOT_WITH_REPLAY = ['archive', 'cache', 'pacer'] as const;

function byOrigin<T>(entries: readonly (readonly [string, T])[]): Map<string, T> {
  return new Map(entries.map(([origin, value]) => [new URL(origin).origin, value]));
}

function withDefaults(options: GateOptions): PlainSettings {
  const rows = Object.entries(OPTIONS).filter(([, row]) => 'default' in row);
  return Object.fromEntries(
    rows.map(([name, row]) => [name, options[name as Defaulted] ?? row.default]),
  ) as PlainSettings;
}

/** Checks nothing: call it with options that have passed `GATE_CHECKS`. */
export function resolveSettings(options: GateOptions, addressGuard: AddressGuard | null = null): Settings {
  const { redact: given = true, exempt = [], robotsOverrides = {} } = options;
  const redact = given === true ? {} : given || null;
  const issued = new IssuedStandIns(redact ?? {});
  return {
    ...withDefaults(options),
    identity: resolveIdentity(options, process.env),
    obeysSignals: Boolean(options.uses?.length) || options.keepBodies === 'if-permitted',
    robotsOverrides: byOrigin(Object.entries(robotsOverrides)),
    exempt: byOrigin(exempt.map(({ origin, reason }) => [origin, reason])),
    allow: options.allow ? new Places(options.allow) : null,
    deny: new Places(options.deny ?? []),
    verbatim: new Places(options.verbatim ?? []),
    redact,
    issued,
    createRedactor: redact && prepareRedaction(redact),
    dispatcher: addressGuard ?? options.dispatcher ?? null,
    addressGuard,
    signer: options.signing ? new Signer(options.signing) : null,
    onRecord: options.onRecord ?? null,
    label: options.label ?? null,
  };
}

/** JSON has no Infinity. */
const limitOf = (value: number): number | null => (Number.isFinite(value) ? value : null);

/** What an archive notes of a gate. Each field is named here, so that no secret gets in with a new option. */
function describeRun(settings: Settings, sharedPacer: boolean, command: RunCommand | null): RunSettings {
  const { userAgent, provider, tokens, forbidding } = settings.identity;
  return {
    label: settings.label,
    userAgent,
    provider,
    tokens,
    forbidding,
    access: settings.access,
    uses: settings.uses,
    acceptedLicenses: settings.acceptedLicenses,
    keepBodies: settings.keepBodies,
    revalidate: settings.revalidate,
    minDelayMs: settings.minDelayMs,
    maxDelayMs: limitOf(settings.maxDelayMs),
    backoff: true,
    challengeTtlMs: settings.challengeTtlMs,
    maxPending: limitOf(settings.maxPending),
    quotas: settings.quotas.map(({ origin, requests, perMs }) => ({ origin: new URL(origin).origin, requests, perMs })),
    paceAfterRobots: settings.paceAfterRobots,
    robotsTtlMs: settings.robotsTtlMs,
    sharedPacer,
    paceBy: settings.paceBy,
    allow: settings.allow?.entries ?? null,
    deny: settings.deny.entries,
    verbatim: settings.verbatim.entries,
    signing: settings.signer && { keyId: settings.signer.keyId, directory: settings.signer.directory },
    command,
    exempt: [...settings.exempt].map(([origin, reason]) => ({ origin, reason })),
  };
}

export function resolveStores(options: GateOptions, settings: Settings, command: RunCommand | null = null): Stores {
  const { archive, replay, cache = null, pacer = null } = options;
  const clash = replay && NOT_WITH_REPLAY.find((name) => options[name]);
  if (clash) throw new TypeError(`Invalid options.${clash}: it cannot be used with options.replay`);
  return {
    archive: archive
      ? hooksOf(archive).createWriter(describeRun(settings, pacer !== null, command), settings.redact)
      : null,
    replay: replay ? hooksOf(replay).createReplay(settings.replayOrder) : null,
    cache,
    pacer,
  };
}
