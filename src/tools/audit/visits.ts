import { readRun, runIds, runOf } from '../../archive/runs.js';
import type { ArchiveRow, ArchiveRun } from '../../archive/types.js';
import type { HeaderMap, ResponseHead } from '../../http/message.js';
import {
  IDENTITY_CHECKS,
  type Identity,
  type IdentityOptions,
  PROVIDERS,
  resolveIdentity,
} from '../../identity/identity.js';
import { ANONYMOUS, accountOf, BucketMap, Route } from '../../pacing/buckets.js';
import type { Quota } from '../../pacing/limits.js';
import { type Allowance, restraintOf } from '../../pacing/published-limits.js';
import { challengerOf } from '../../pacing/responses.js';
import { type Format1Options, predates } from './findings.js';

// Who made each request and when, and what its answer asked of later ones.

const NAME_IN_STANDARD_HEADER = /^Mozilla\/5\.0 \(compatible; (\w[\w.-]*)/;
const NAME = /[a-z][\w.-]*/gi;
const MOST_NAMES = 16;

/** Whoever wrote a row: a run, or some gate of format 1. */
export interface Collector {
  /** Null for format 1, and where the run's file is missing or changed. */
  run: ArchiveRun | null;
  userAgent: string;
  /** Its identity or, where the archive does not record that, each one that its User-Agent could stand for. */
  identities: readonly Identity[];
  minDelayMs: number;
  /** What its answers so far have shown of each host's rate-limit buckets. */
  buckets: Map<string, BucketMap>;
}

/** A gate's User-Agent must contain its name, but does not show its provider. */
function possibleIdentities(userAgent: string, given: IdentityOptions): Identity[] {
  const standard = NAME_IN_STANDARD_HEADER.exec(userAgent)?.slice(1);
  const names = given.agent ? [given.agent] : (standard ?? userAgent.match(NAME)?.slice(0, MOST_NAMES) ?? [undefined]);
  const isGiven = Object.keys(IDENTITY_CHECKS).some((name) => given[name as keyof IdentityOptions] !== undefined);
  if (isGiven) return names.map((agent) => resolveIdentity({ ...given, agent }, process.env));
  const providers = [undefined, 'none', ...Object.keys(PROVIDERS)];
  return names.flatMap((agent) => providers.map((provider) => resolveIdentity({ agent, provider }, {})));
}

export class Collectors {
  private readonly dir: string;
  private readonly format1: Format1Options;
  private readonly known = new Map<string, Collector>();

  constructor(dir: string, format1: Format1Options) {
    this.dir = dir;
    this.format1 = format1;
  }

  /** Those whose files are sound, oldest first. */
  runs(): ArchiveRun[] {
    const runs = runIds(this.dir).flatMap((id) => this.readRun(id) ?? []);
    return runs.sort((a, b) => Date.parse(a.startedAt) - Date.parse(b.startedAt));
  }

  /** Rows of format 1 with one User-Agent count as one collector's. */
  of({ run: id, userAgent }: ArchiveRow): Collector {
    const key = id ?? ` ${userAgent}`;
    let collector = this.known.get(key);
    if (!collector) {
      const run = id === null ? null : this.readRun(id);
      const given = id === null ? this.format1 : {};
      const buckets = new Map<string, BucketMap>();
      collector = run
        ? { run, userAgent, identities: [run], minDelayMs: run.minDelayMs, buckets }
        : {
            run,
            userAgent,
            identities: possibleIdentities(userAgent, given),
            minDelayMs: given.minDelayMs ?? 0,
            buckets,
          };
      this.known.set(key, collector);
    }
    return collector;
  }

  private readRun(id: string): ArchiveRun | null {
    const file = readRun(this.dir, id);
    return typeof file === 'string' ? null : runOf(id, file);
  }
}

/** Why the row's origin was exempt, or null. The run's list decides, and a row with no run is taken at its word. */
export function exemptionOf(row: ArchiveRow, origin: string, { run }: Collector): string | null {
  if (row.kind === 'robots') return null;
  if (row.reason === 'named-by-user') return 'the user of a tool named it';
  if (run) return run.exempt.find((entry) => entry.origin === origin)?.reason ?? null;
  return row.reason === 'exempt' ? (row.detail ?? '') : null;
}

/** Where a row does not say when its answer came, it is taken to have come within this time. */
const USUAL_ANSWER_MS = 1000;
/** A number holds this many hexadecimal digits of a hash exactly. */
const HASH_DIGITS = 12;

/** What the checks across rows need of one. */
export interface Visit {
  line: number;
  collector: Collector;
  kind: 'page' | 'robots' | 'exempt' | 'refusal';
  /** When it was sent, or refused. */
  sentAt: number;
  /** Null if no answer came. Such a request may never have left the machine. */
  status: number | null;
  /** The answer came between these two times after `sentAt`. They are equal if the row says when. */
  soonestAnswerMs: number;
  latestAnswerMs: number;
  /** The gap that robots.txt asked for. */
  crawlDelayMs: number;
  /** The quotas of its run that it counts against. */
  quotas: readonly Quota[];
  /** The wait that its answer's Retry-After asked for. */
  pauseMs: number;
  /** A key of its credentials. Null if they were in its URL, where the log withholds them. */
  account: string | null;
  /** What its answer said was left of the rate limits. */
  allowances: readonly Allowance[];
  /** The buckets that its run's earlier answers had shown it to draw on. */
  knownBuckets: readonly string[];
  /** It is among the rows that the audit was asked about. */
  chosen: boolean;
  challenger: string | null;
  /** A hash of the true URL. */
  urlId: number;
  /** A hash of the body, or 0 if no whole one came. */
  bodyId: number;
}

const NONE: readonly never[] = [];

const idOf = (hash: string): number => Number.parseInt(hash.slice(0, HASH_DIGITS), 16);

/** A date in a header counts from the Date header, so an answer without one is given the time at which it came. */
function datedHead({ status }: ArchiveRow, headers: HeaderMap | null, answeredAt: number): ResponseHead | null {
  if (status === null || !headers) return null;
  const date = headers.date ?? new Date(Math.ceil(answeredAt / 1000) * 1000).toUTCString();
  return { status, headers: { ...headers, date } };
}

/** Follows the gate in learning which paths draw on which buckets, and gives what was known before this row. */
function learnBuckets(row: ArchiveRow, url: URL, named: readonly string[], { buckets }: Collector): readonly string[] {
  if (named.length > 0 && !buckets.has(url.host)) buckets.set(url.host, new BucketMap());
  const map = buckets.get(url.host);
  if (!map) return NONE;
  const route = new Route(row.method, url);
  const known = map.bucketsOf(route);
  if (named.length > 0 || (row.status ?? 400) < 400) map.learn(route, named);
  return known ?? NONE;
}

function quotasOf({ kind, url }: ArchiveRow, { run }: Collector): readonly Quota[] {
  if (kind === 'robots' || !run?.quotas.length) return NONE;
  return run.quotas.filter(({ origin }) => url.startsWith(`${origin}/`));
}

export function visitOf(
  row: ArchiveRow,
  url: URL,
  { collector, kind, crawlDelayMs, chosen }: Pick<Visit, 'collector' | 'kind' | 'crawlDelayMs' | 'chosen'>,
  headers: HeaderMap | null,
  credentialsKey: string,
): Visit {
  const sentAt = Date.parse(row.time);
  const msUntil = (time: string | null | undefined): number | null => (time ? Date.parse(time) - sentAt : null);
  const answerMs = msUntil(row.answeredAt);
  const latestAnswerMs = answerMs ?? msUntil(row.kind === 'robots' ? row.robots?.fetchedAt : null) ?? USUAL_ANSWER_MS;
  const head = datedHead(row, headers, sentAt + latestAnswerMs);
  const account = accountOf({ url, headers: {} }) === ANONYMOUS ? credentialsKey || ANONYMOUS : null;
  const { limits, pauseMs = 0 } = head ? restraintOf(head, { account }) : {};
  const challenger = headers && challengerOf(headers);
  return {
    line: row.line,
    collector,
    kind,
    sentAt,
    status: row.status,
    soonestAnswerMs: answerMs ?? 0,
    latestAnswerMs,
    crawlDelayMs,
    quotas: quotasOf(row, collector),
    pauseMs,
    account,
    allowances: limits?.allowances ?? NONE,
    knownBuckets: learnBuckets(row, url, limits?.buckets ?? NONE, collector),
    chosen,
    challenger: challenger === 'Vercel' && predates(collector.run, '0.3.0') ? null : challenger,
    urlId: idOf(row.urlKey ?? '0'),
    bodyId: row.complete && row.received ? idOf(row.received.sha256) : 0,
  };
}
