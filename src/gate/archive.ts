import type { GateRequest, HeaderMap, Transport } from '../http/message.js';
import type { UsageSignal } from '../signals/types.js';
import type { Check } from '../support/expect.js';
import { expecting, isRecord } from '../support/expect.js';
import { HOOKS } from '../support/shared-symbols.js';
import type { RobotsAnswer } from './files/robots.js';
import type { FetchRecord } from './types.js';

// What a gate needs of an archive. The code is in `src/archive`, which is loaded only where it is used.

/** The result of `openArchive`, as far as a gate's options know it. */
export interface ArchiveHandle {
  /** The folder's absolute path. */
  readonly dir: string;
}

/** How `gated-fetch run` held its command. */
export interface RunCommand {
  /** Without its arguments, which may hold secrets. */
  program: string;
  isolated: boolean;
  /** The hosts that it could reach without the gate. */
  direct: string[];
}

/**
 * Why a response's body has no file: the site reserved keeping it, it reserved a declared use (`BodyWithheld`),
 * the run kept no bodies, the body had to pass unredacted, or a page came in place of a file such as /ai.txt.
 */
export type NotKept = 'reserved' | 'withheld' | 'never' | 'verbatim' | 'side-file';

/** A body on its way into the archive. */
export interface BodyDraft {
  write(bytes: Uint8Array): void;
  /** Does the slow part of keeping a large body off the event loop. Null if there is none. */
  prepare(sha256: string): Promise<void> | null;
  discard(): void;
}

/** The archive's copy of a page, which a 304 has confirmed. */
export interface KeptCopy {
  headers: HeaderMap;
  /** What its record said of the page. */
  record: Pick<FetchRecord, 'received' | 'redaction' | 'addressesWithheld'>;
}

/** The robots.txt that now binds an origin, which a redirect may have brought from another. */
export interface RobotsAttachment {
  origin: string;
  answer: RobotsAnswer;
  source: 'download' | 'cache' | 'override';
}

/** What an archive keeps beside a record. */
export interface Attachments {
  /** The server that was dialled, where it is not the one that the URL names. */
  server?: string | undefined;
  headers?: HeaderMap | undefined;
  body?: BodyDraft | undefined;
  robots?: RobotsAttachment | undefined;
  retryAt?: Date | null | undefined;
  answeredAt?: number | null | undefined;
  /** Only hashes of the request's headers and body are kept, by which a later request finds its own answer. */
  request?: Pick<GateRequest, 'headers' | 'askedAs'> | undefined;
  requestSha256?: string | null | undefined;
  notKept?: NotKept | null | undefined;
  signal?: UsageSignal | null | undefined;
}

/** Writes are synchronous, so that they still work while the process exits. Each throws if it fails. */
export interface ArchiveWriter {
  draftBody(): BodyDraft;
  write(record: FetchRecord, attachments: Attachments): void;
  /** Does the slow part of `close` off the event loop. */
  prepareToClose(): Promise<void>;
  /** Ends the run. */
  close(): void;
}

/** Which of its answers a repeated request gets: always the latest, or each in turn. */
export type ReplayOrder = 'latest' | 'recorded';

/** `server` is as in `Attachments`. */
export interface Replay {
  transportTo(server: string | undefined): Transport;
  robots(origin: string, server: string | undefined): Promise<RobotsAnswer>;
}

export const anArchive: Check = expecting(
  'the result of await openArchive()',
  (value) => isRecord(value) && HOOKS in value,
);
