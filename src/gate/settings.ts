import type { Identity } from '../identity/identity.js';
import { resolveIdentity } from '../identity/identity.js';
import type { NoPermit } from '../pacing/limits.js';
import type { CreateRedactor } from '../redact/redactor.js';
import { prepareRedaction } from '../redact/redactor.js';
import type { RedactOptions } from '../redact/stand-ins.js';
import { IssuedStandIns } from './issued-stand-ins.js';
import { exemptionIn, OPTIONS } from './option-table.js';
import type { DispatcherLike, GateOptions, RobotsOverride } from './options.js';
import { DenyList, Places } from './places.js';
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
  deny: DenyList;
  verbatim: Places;
  redact: RedactOptions | null;
  /** The stand-ins that this gate has put in links. */
  issued: IssuedStandIns;
  createRedactor: CreateRedactor | null;
  dispatcher: DispatcherLike | null;
  /** Under `publicOnly`. It is the gate's dispatcher too. */
  addressGuard: AddressGuard | null;
  /** Whether an archive answers in place of the sites. */
  replays: boolean;
  onRecord: ((record: FetchRecord) => unknown) | null;
  label: string | null;
}

function byOrigin<T>(entries: readonly (readonly [string, T])[]): Map<string, T> {
  return new Map(entries.map(([origin, value]) => [new URL(origin).origin, value]));
}

function withDefaults(options: GateOptions): PlainSettings {
  const rows = Object.entries(OPTIONS).filter(([, row]) => 'default' in row);
  return Object.fromEntries(
    rows.map(([name, row]) => [name, options[name as Defaulted] ?? row.default]),
  ) as PlainSettings;
}

/** Checks nothing and reads no file: call it with options from `withEnvironment` or `optionsOf`. */
export function resolveSettings(options: GateOptions, addressGuard: AddressGuard | null = null): Settings {
  const { redact: given = true, exempt = [], robotsOverrides = {} } = options;
  const redact = given === true ? {} : given || null;
  const exemptions = exempt.map((item) => (typeof item === 'string' ? exemptionIn(item, 'exempt') : item));
  const issued = new IssuedStandIns(redact ?? {});
  return {
    ...withDefaults(options),
    identity: resolveIdentity(options, process.env),
    obeysSignals: Boolean(options.uses?.length) || options.keepBodies === 'if-permitted',
    robotsOverrides: byOrigin(Object.entries(robotsOverrides)),
    exempt: byOrigin(exemptions.map(({ origin, reason }) => [origin, reason])),
    allow: options.allow ? new Places(options.allow) : null,
    deny: new DenyList(options.deny ?? []),
    verbatim: new Places(options.verbatim ?? []),
    redact,
    issued,
    createRedactor: redact && prepareRedaction(redact),
    dispatcher: addressGuard ?? options.dispatcher ?? null,
    addressGuard,
    replays: options.replay !== undefined,
    onRecord: options.onRecord ?? null,
    label: options.label ?? null,
  };
}
