import type { Body, GateRequest, GateResponse, HeaderMap, Transport } from '../http/message.js';
import type { RedactOptions } from '../redact/stand-ins.js';
import type { UsageSignal } from '../signals/types.js';
import type { Check } from '../support/expect.js';
import { expecting, isRecord } from '../support/expect.js';
import type { Archive, ArchiveRow, NotKept, RunSettings } from './archive-types.js';
import type { RobotsAnswer } from './files/robots.js';
import type { FetchRecord } from './types.js';

// What a gate needs of an archive. The code is in `gated-fetch/archive`, which is loaded only where it is used.

/** A body on its way into the archive. */
export interface BodyDraft {
  write(bytes: Uint8Array): void;
  /** Does the slow part of keeping a large body off the event loop. Null if there is none. */
  prepare(sha256: string): Promise<void> | null;
  /** Gives the file its name. False if a write had failed, and so there is no file. */
  keep(sha256: string): boolean;
  discard(): void;
}

/** The robots.txt that now binds an origin, which a redirect may have brought from another. */
export interface RobotsAttachment {
  origin: string;
  answer: RobotsAnswer;
  source: 'download' | 'cache' | 'override';
}

/** What an archive keeps beside a record. */
export interface Attachments {
  headers?: HeaderMap | undefined;
  body?: BodyDraft | undefined;
  robots?: RobotsAttachment | undefined;
  retryAt?: Date | null | undefined;
  answeredAt?: number | null | undefined;
  /** Only hashes of it are kept, by which a later request finds its own answer. */
  request?: { headers: HeaderMap; bodySha256: string | null; askedAs?: URL | undefined } | undefined;
  notKept?: NotKept | null | undefined;
  signal?: UsageSignal | null | undefined;
}

/** A kept page that has a validator, and has been checked against its hash. */
export interface KeptCopy {
  headers: HeaderMap;
  /** The headers in which the request is known to agree with the one that the copy answered. */
  chosenBy: readonly string[];
  /** What its record said of the page. */
  record: Pick<FetchRecord, 'received' | 'redaction' | 'addressesWithheld'>;
  open(): Body;
}

/** The names in a response's Vary, in lower case. */
export function varyOf({ vary = '' }: HeaderMap): string[] {
  const names = String(vary).toLowerCase().split(',');
  return names.map((name) => name.trim()).filter((name) => /^[\w*-]+$/.test(name));
}

const CONDITION = /^(?:if-(?:none-match|match|modified-since|unmodified-since|range)|range)$/i;

/** Whether the request could be answered with a 304 or a 206. */
export function isConditional({ headers }: GateRequest): boolean {
  return Object.entries(headers).some(([name, value]) => value !== undefined && CONDITION.test(name));
}

/** What a response from an archive says of its redaction, so that it is not redacted twice. */
export function redactionOfCopy({
  redaction,
  addressesWithheld,
}: Pick<ArchiveRow, 'redaction' | 'addressesWithheld'>): GateResponse['redaction'] {
  return redaction === 'off' ? undefined : { withheld: addressesWithheld };
}

/** Writes are synchronous, so that they still work while the process exits. Each throws if it fails. */
export interface ArchiveWriter {
  /** The copy that could answer this GET, if the site says that it still holds. */
  findCopy(request: GateRequest): Promise<KeptCopy | null>;
  draftBody(): BodyDraft;
  write(record: FetchRecord, attachments: Attachments): void;
  /** Ends the run. */
  close(): void;
}

/** Which of its answers a repeated request gets: always the latest, or each in turn. */
export type ReplayOrder = 'latest' | 'recorded';

export interface Replay {
  transport: Transport;
  robots(origin: string): Promise<RobotsAnswer>;
}

export interface ArchiveHooks {
  /** For the archive's own tools. A gate has no use for it. */
  view: unknown;
  createWriter(run: RunSettings, redact: RedactOptions | null): ArchiveWriter;
  createReplay(order?: ReplayOrder): Replay;
}

/** Where an archive holds its hooks. The symbol is shared, so that ESM and CommonJS entries can be mixed. */
export const HOOKS: unique symbol = Symbol.for('gated-fetch.archive');

export const anArchive: Check = expecting(
  'the result of await openArchive()',
  (value) => isRecord(value) && HOOKS in value,
);

/** Takes an archive that has passed `anArchive`. */
export function hooksOf(archive: Archive): ArchiveHooks {
  return (archive as Archive & { [HOOKS]: ArchiveHooks })[HOOKS];
}
