import type { Readable } from 'node:stream';
import type { ArchiveHandle, NotKept } from '../gate/archive.js';
import type { RunFacts } from '../gate/stores.js';
import type { FetchRecord, RobotsSource } from '../gate/types.js';
import type { BodyDigest } from '../http/body.js';
import type { HeaderMap } from '../http/message.js';
import type { Reason, Rule } from '../robots/types.js';
import type { UsageSignal, Use } from '../signals/types.js';

// The public types of an archive.

/** A folder of evidence, from `openArchive`. It holds nothing open, and several gates may share it. */
export interface Archive extends ArchiveHandle {
  /** The gates that wrote to it, oldest first. Rows of format 1 belong to none. */
  runs(): AsyncIterable<ArchiveRun>;
  /** The log, in the order in which requests ended. It throws at a row that was edited. */
  rows(): AsyncIterable<ArchiveRow>;
  /** The kept body or robots.txt, or null if there is none any more. The stream fails if the file is damaged. */
  body(row: ArchiveRow): Readable | null;
  /** The response's headers, scrubbed, or null if none are kept. It rejects if the file is missing or changed. */
  headers(row: ArchiveRow): Promise<HeaderMap | null>;
  /**
   * The archive as it stood at a time, or after a run, to read or replay. A string is a run's label or id, or
   * else an ISO date.
   * @example createGate({ replay: archive.asOf('week-1') })
   */
  asOf(dateOrRun: Date | string | ArchiveRun): Archive;
  /**
   * Removes kept bodies and headers, and records that it did. The rows stay, with their URLs and hashes. The places
   * of `match` go on the archive's opt-out list, and no gate that writes to it requests them again.
   * @example await archive.erase({ match: ['example.org/~ann/'], reason: 'the owner asked' })
   */
  erase(options: EraseOptions): Promise<EraseResult>;
}

/** It needs `match` or `before`. With both, a row must meet both. */
export interface EraseOptions {
  /** The places to erase: domains, domains with a path, or whole URLs. A path stands for whole segments. */
  match?: string | readonly string[] | undefined;
  /** Erases what was requested before this time. A string is an ISO date, and a day counts from its start, in UTC. */
  before?: Date | string | undefined;
  /** Why. It is recorded without addresses. */
  reason?: string | undefined;
  /** Erases `match` without putting it on the opt-out list. */
  keepFetching?: boolean | undefined;
  /** Changes nothing, and tells what would go. */
  dryRun?: boolean | undefined;
}

export interface EraseResult {
  dryRun: boolean;
  /** The rows that lost their body and headers. Those of an earlier erasure are not among them. */
  rows: Pick<ArchiveRow, 'line' | 'time' | 'url'>[];
  /** How many files were removed. */
  files: number;
  /** How many bodies stay, since a row outside the erasure has the same one. */
  sharedFiles: number;
  /** The entries of `match` that are now on the opt-out list, without their addresses. */
  optedOut: string[];
  nearMisses: NearMiss[];
}

/** The pages that an entry left out because their path only begins with it, as `/contact-sales` does with `/contact`. */
export interface NearMiss {
  /** The entry that would cover them, such as `example.org/contact*`. */
  entry: string;
  pages: number;
}

/** The record of one erasure. */
export interface Erasure {
  time: string;
  /** Null for every place. */
  match: string[] | null;
  before: string | null;
  reason: string | null;
  /** How many rows lost their body and headers. */
  rows: number;
}

/** What a run's `redact` options let pass. */
export interface Spared {
  domains: string[];
  /** Each as its pseudonym under the archive's salt. */
  addresses: string[];
  identifiers: boolean;
}

/** Who a gate said it was, and what it promised. The names are those of its options. */
export interface RunSettings extends RunFacts {
  label: string | null;
  userAgent: string;
  /** Null if it was unset or unknown, and so every provider's tokens were obeyed. */
  provider: string | null;
  /** Tokens whose groups replace `*`. The first is the collector's own. */
  tokens: readonly string[];
  /** Tokens whose groups can only forbid. */
  forbidding: readonly string[];
  access: 'recurring' | 'one-off';
  uses: readonly Use[];
  acceptedLicenses: readonly string[];
  keepBodies: 'always' | 'if-permitted' | 'never';
  revalidate: boolean;
  minDelayMs: number;
  /** Null for no limit. */
  maxDelayMs: number | null;
  challengeTtlMs: number;
  /** Null for no limit. */
  maxPending: number | null;
  quotas: readonly { origin: string; requests: number; perMs: number }[];
  paceAfterRobots: boolean;
  robotsTtlMs: number;
  paceBy: 'host' | 'domain';
  exempt: readonly { origin: string; reason: string }[];
  /** Null if every place was allowed. */
  allow: readonly string[] | null;
  deny: readonly string[];
  verbatim: readonly string[];
}

/** One gate that wrote to an archive. Times are ISO 8601, in UTC. */
export interface ArchiveRun extends RunSettings {
  id: string;
  /** False only in a run of release 0.2.0, which could turn the back-off off. */
  backoff: boolean;
  /** Of gated-fetch. */
  version: string;
  startedAt: string;
  /** Null if the run was killed, or is still at work. */
  closedAt: string | null;
  /** How many rows it wrote. Null until it closes. */
  rows: number | null;
  /** A salted hash of the `redact` options. Null under `redact: false`. */
  redactionKey: string | null;
  /** Null under `redact: false`, and in a run of release 0.2.0, which did not note it. */
  spared: Spared | null;
}

/** One line of the log. Times are ISO 8601, in UTC. */
export interface ArchiveRow {
  /** In fetchlog.csv, whose header is line 1. */
  line: number;
  /** The run's `id`. Null in a row of format 1. */
  run: string | null;
  /** When the request was sent, or refused. */
  time: string;
  /** When the response's head came. Null if none did, or the row does not say. */
  answeredAt: string | null;
  kind: FetchRecord['kind'];
  outcome: 'fetched' | 'failed' | 'not fetched' | 'from cache' | 'from override';
  method: string;
  url: string;
  /** The parts of `url` that stand in for other text, as `slice` takes them. Empty if it is the true URL. */
  scrubbed: [start: number, end: number][];
  status: number | null;
  error: string | null;
  /** Null for robots.txt, which needs no decision. */
  reason: Reason | null;
  group: string | null;
  rule: Rule | null;
  /** Why robots.txt was unreachable, why an origin is exempt, or what else the reason does not tell. */
  detail: string | null;
  retryAt: string | null;
  /** The robots.txt that decided. The `robots` row with the same values has its kept copy. */
  robots: RobotsSource | null;
  received: BodyDigest | null;
  /** The kept file. */
  kept: BodyDigest | null;
  notKept: NotKept | null;
  /** The statement behind a `use-reserved` refusal, or behind `notKept`. */
  signal: UsageSignal | null;
  redaction: FetchRecord['redaction'] | null;
  addressesWithheld: number;
  complete: boolean;
  /** The site answered 304, and the caller got the body and headers of this row as a 200. */
  revalidated: boolean;
  headersSha256: string | null;
  userAgent: string;
  /** A salted hash of the true URL, which tells apart those that read alike. Null for an exempt origin. */
  urlKey: string | null;
  /** The `urlKey` of a redirect's target. */
  locationKey: string | null;
  /** A hash of the row's cells, by which an erasure names it. */
  check: string;
  /** Its body and headers have been erased. `kept` and `headersSha256` still say what they were. */
  erased: boolean;
}
