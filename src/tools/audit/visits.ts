import { readRun, runIds, runOf } from '../../archive/runs.js';
import type { ArchiveRow, ArchiveRun } from '../../archive/types.js';
import { OPTIONS } from '../../gate/option-table.js';
import type { HeaderMap } from '../../http/message.js';
import {
  IDENTITY_CHECKS,
  type Identity,
  type IdentityOptions,
  PROVIDERS,
  resolveIdentity,
} from '../../identity/identity.js';
import { CHALLENGES_TO_CLOSE_HOST } from '../../pacing/challenges.js';
import type { Quota } from '../../pacing/limits.js';
import { challengerOf, isOverloaded, type Pause, pauseIn } from '../../pacing/responses.js';
import { counted } from '../../support/text.js';
import { duration, type Findings, type Format1Options, isEarly } from './findings.js';

// Who made each request and when, and the checks of those times: gaps, quotas, pauses and bot challenges.

const NAME_IN_STANDARD_HEADER = /^Mozilla\/5\.0 \(compatible; (\w[\w.-]*)/;
const NAME = /[a-z][\w.-]*/gi;
const MOST_NAMES = 16;

/** Whoever wrote a row: a run, or some gate of format 1. */
export interface Collector {
  /** Null for format 1, and where the run's file is missing or changed. */
  run: ArchiveRun | null;
  userAgent: string;
  /** Who it was. Where the archive does not say, everybody who it may have been. */
  identities: readonly Identity[];
  minDelayMs: number;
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
      collector = run
        ? { run, userAgent, identities: [run], minDelayMs: run.minDelayMs }
        : { run, userAgent, identities: possibleIdentities(userAgent, given), minDelayMs: given.minDelayMs ?? 0 };
      this.known.set(key, collector);
    }
    return collector;
  }

  private readRun(id: string): ArchiveRun | null {
    const file = readRun(this.dir, id);
    return typeof file === 'string' ? null : runOf(id, file);
  }
}

/** Why the row's origin was exempt, or null. Only where no run says so is the row itself believed. */
export function exemptionOf(row: ArchiveRow, origin: string, { run }: Collector): string | null {
  if (row.kind === 'robots') return null;
  if (row.reason === 'named-by-user') return 'the user of a tool named it';
  if (run) return run.exempt.find((entry) => entry.origin === origin)?.reason ?? null;
  return row.reason === 'exempt' ? (row.detail ?? '') : null;
}

/** Whether each heard of the other's requests and answers. */
function shareState(a: Collector, b: Collector): boolean {
  return a === b || Boolean(a.run?.sharedPacer && b.run?.sharedPacer);
}

/** Where a row does not say when its answer came, it is taken to have come within this time. */
const USUAL_ANSWER_MS = 1000;
/** As many as a number holds exactly. */
const HASH_DIGITS = 12;

/** What the checks across rows need of one. */
export interface Visit {
  line: number;
  collector: Collector;
  kind: 'page' | 'robots' | 'exempt' | 'refusal';
  /** Or when it was refused. */
  sentAt: number;
  /** Null if no answer came. Such a request may never have left the machine. */
  status: number | null;
  /** The answer came between these two times after `sentAt`. They are equal if the row says when. */
  soonestAnswerMs: number;
  latestAnswerMs: number;
  /** The gap that robots.txt asked for. */
  crawlDelayMs: number;
  /** Those of its run that count it. */
  quotas: readonly Quota[];
  /** The wait that its answer asked for, and by which header. */
  pauseMs: number;
  pauseCause: Pause['cause'] | null;
  /** The report is about it. */
  chosen: boolean;
  challenger: string | null;
  /** A hash of the true URL. */
  urlId: number;
  /** A hash of the body, or 0 if no whole one came. */
  bodyId: number;
}

const NO_QUOTAS: readonly Quota[] = [];

const idOf = (hash: string): number => Number.parseInt(hash.slice(0, HASH_DIGITS), 16);

function pauseAskedBy({ status }: ArchiveRow, headers: HeaderMap | null, answeredAt: number): Pause | null {
  if (status === null || !headers) return null;
  // Without a Date header, a date is counted from now, which was then. The header drops the milliseconds.
  const date = headers.date ?? new Date(Math.ceil(answeredAt / 1000) * 1000).toUTCString();
  return pauseIn({ status, headers: { ...headers, date } });
}

function quotasOf({ kind, url }: ArchiveRow, { run }: Collector): readonly Quota[] {
  if (kind === 'robots' || !run?.quotas.length) return NO_QUOTAS;
  return run.quotas.filter(({ origin }) => url.startsWith(`${origin}/`));
}

export function visitOf(
  row: ArchiveRow,
  { collector, kind, crawlDelayMs, chosen }: Pick<Visit, 'collector' | 'kind' | 'crawlDelayMs' | 'chosen'>,
  headers: HeaderMap | null,
): Visit {
  const sentAt = Date.parse(row.time);
  const msUntil = (time: string | null | undefined): number | null => (time ? Date.parse(time) - sentAt : null);
  const answerMs = msUntil(row.answeredAt);
  const latestAnswerMs = answerMs ?? msUntil(row.kind === 'robots' ? row.robots?.fetchedAt : null) ?? USUAL_ANSWER_MS;
  const pause = pauseAskedBy(row, headers, sentAt + latestAnswerMs);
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
    pauseMs: pause?.ms ?? 0,
    pauseCause: pause?.cause ?? null,
    chosen,
    challenger: challenger === 'Vercel' && isEarly(collector.run) ? null : challenger,
    urlId: idOf(row.urlKey ?? '0'),
    bodyId: row.complete && row.received ? idOf(row.received.sha256) : 0,
  };
}

const soonestAnswer = (visit: Visit): number => visit.sentAt + visit.soonestAnswerMs;
const latestAnswer = (visit: Visit): number => visit.sentAt + visit.latestAnswerMs;

// Each check below takes one host's answered requests, in the order of sending.

/** The log has whole milliseconds of the wall clock, which may be slewed against the gate's own. */
function lessClockError(ms: number): number {
  return ms * 0.999 - 2;
}

/** The site's delay binds every run. A run's own delay binds it towards the requests that it could know of. */
function gapBefore(visit: Visit, earlier: Visit): { ms: number; source: string } {
  const ownMs = shareState(visit.collector, earlier.collector) ? visit.collector.minDelayMs : 0;
  return ownMs > visit.crawlDelayMs
    ? { ms: ownMs, source: 'the run promised' }
    : { ms: visit.crawlDelayMs, source: 'robots.txt asks for' };
}

function checkGaps(visits: readonly Visit[], findings: Findings): void {
  let previous: Visit | undefined;
  const previousOf = new Map<Collector, Visit>();
  for (const visit of visits) {
    if (visit.kind !== 'page') continue;
    for (const earlier of [previous, previousOf.get(visit.collector)]) {
      if (!earlier) continue;
      const { ms, source } = gapBefore(visit, earlier);
      const keptMs = visit.sentAt - earlier.sentAt;
      if (keptMs >= lessClockError(ms)) continue;
      const message = `sent ${duration(keptMs)} after line ${earlier.line}, and ${source} ${duration(ms)}`;
      findings.addAt(visit, { kind: 'too-soon', message });
      break;
    }
    previous = visit;
    previousOf.set(visit.collector, visit);
  }
}

/** A quota binds its own run, exempt or not. */
function checkQuotas(visits: readonly Visit[], findings: Findings): void {
  const sentUnder = new Map<Quota, Visit[]>();
  for (const visit of visits) {
    for (const quota of visit.quotas) {
      const sent = sentUnder.get(quota) ?? [];
      const oldest = sent.at(-quota.requests);
      sentUnder.set(quota, sent);
      sent.push(visit);
      if (!oldest || visit.sentAt - oldest.sentAt >= lessClockError(quota.perMs)) continue;
      const limit = `${counted(quota.requests, 'request')} in ${duration(quota.perMs)}`;
      findings.addAt(visit, {
        kind: 'too-soon',
        message: `it went past the run's quota of ${limit}, from line ${oldest.line}`,
      });
    }
  }
}

/** A request can be past stopping when its gate hears of an answer. Through a shared pacer, that takes longer. */
const UNDER_WAY_MS = { sameRun: 100, sharedPacer: 500 };

/** An answer that told us to stay away. */
interface Hold {
  cause: Visit;
  /** What the wait is counted from. */
  since: number;
}

/** False if the request may have been under way when the answer came. */
function cameAfter(visit: Visit, { cause }: Hold): boolean {
  const { collector } = visit;
  // Rows are logged as they end.
  if (collector === cause.collector && visit.line < cause.line && cause.soonestAnswerMs !== cause.latestAnswerMs) {
    return false;
  }
  const heedless = !shareState(collector, cause.collector) || (cause.challenger && collector.run?.challengeTtlMs === 0);
  const marginMs = collector === cause.collector ? UNDER_WAY_MS.sameRun : UNDER_WAY_MS.sharedPacer;
  return visit.sentAt > latestAnswer(cause) + (heedless ? 0 : marginMs);
}

/** Calls `check` for each request with the holds that began before it and had not ended. */
function sweep(
  visits: readonly Visit[],
  holds: Hold[],
  lengthOf: (hold: Hold) => number,
  check: (visit: Visit, standing: readonly Hold[]) => void,
): void {
  const endOf = (hold: Hold): number => hold.since + lessClockError(lengthOf(hold));
  const coming = holds.sort((a, b) => latestAnswer(b.cause) - latestAnswer(a.cause));
  let standing: Hold[] = [];
  for (const visit of visits) {
    while (coming.length > 0 && latestAnswer((coming.at(-1) as Hold).cause) < visit.sentAt) {
      standing.push(coming.pop() as Hold);
    }
    // Of those that no request can still be ahead of, the longest stands for all. That keeps the list short.
    const isSettled = ({ cause }: Hold): boolean => visit.sentAt > latestAnswer(cause) + UNDER_WAY_MS.sharedPacer;
    const longest = standing.filter(isSettled).sort((a, b) => endOf(b) - endOf(a))[0];
    standing = standing.filter((hold) => endOf(hold) > visit.sentAt && (hold === longest || !isSettled(hold)));
    if (standing.length > 0) check(visit, standing);
  }
}

/** The early releases obeyed only this kind of pause. */
function bindsEveryRun({ pauseCause, status }: Visit): boolean {
  return (
    pauseCause === 'retry-after' &&
    status !== null &&
    (isOverloaded(status) || (status >= 301 && status <= 308 && status !== 304))
  );
}

function checkPausesOf(visits: readonly Visit[], causes: readonly Visit[], findings: Findings): void {
  const holds = causes.map((cause) => ({ cause, since: soonestAnswer(cause) }));
  const lengthOf = ({ cause }: Hold): number => cause.pauseMs;
  sweep(visits, holds, lengthOf, (visit, standing) => {
    const hold = standing.find((each) => cameAfter(visit, each));
    if (!hold) return;
    const { status, line, pauseMs, pauseCause } = hold.cause;
    const after = `${duration(visit.sentAt - hold.since)} after the ${status} of line ${line}`;
    const asked = pauseCause === 'retry-after' ? 'Retry-After is' : 'rate limit is spent for';
    findings.addAt(visit, { kind: 'too-soon', message: `sent ${after}, whose ${asked} ${duration(pauseMs)}` });
  });
}

function checkPauses(visits: readonly Visit[], findings: Findings): void {
  const causes = visits.filter(({ pauseMs }) => pauseMs > 0);
  if (causes.length === 0) return;
  checkPausesOf(visits, causes.filter(bindsEveryRun), findings);
  const obeying = visits.filter(({ collector }) => !isEarly(collector.run));
  const otherCauses = causes.filter((cause) => !bindsEveryRun(cause));
  checkPausesOf(obeying, otherCauses, findings);
}

/** A run that turned walls off is still held to the default. */
function ttlOf({ run }: Collector): number {
  // JSON has turned an endless one into null.
  if (run && run.challengeTtlMs === null) return Infinity;
  return run?.challengeTtlMs || (OPTIONS.challengeTtlMs.default as number);
}

/** Where different URLs were challenged in a row. Another answer that may have come between them ends the row. */
function hostWalls(visits: readonly Visit[]): Hold[] {
  const answers = visits.filter(({ kind, challenger }) => challenger || kind === 'page');
  answers.sort((a, b) => soonestAnswer(a) - soonestAnswer(b) || Number(!b.challenger) - Number(!a.challenger));
  const walls: Hold[] = [];
  let streak: Visit[] = [];
  let passedAt = -Infinity;
  for (const visit of answers) {
    if (!visit.challenger) {
      streak = [];
      passedAt = Math.max(passedAt, latestAnswer(visit));
    } else if (soonestAnswer(visit) > passedAt) {
      streak = [...streak.filter(({ urlId }) => urlId !== visit.urlId), visit].slice(-CHALLENGES_TO_CLOSE_HOST);
      const first = streak.at(-CHALLENGES_TO_CLOSE_HOST);
      if (first) walls.push({ cause: visit, since: soonestAnswer(first) });
    }
  }
  return walls;
}

function checkWallsOf(visits: readonly Visit[], walls: Hold[], what: string, findings: Findings): void {
  const lengthOf = ({ cause }: Hold): number => ttlOf(cause.collector);
  sweep(visits, walls, lengthOf, (visit, standing) => {
    const isClosed = ({ since }: Hold): boolean => visit.sentAt - since < lessClockError(ttlOf(visit.collector));
    const cause = standing.find((wall) => cameAfter(visit, wall) && isClosed(wall))?.cause;
    if (!cause) return;
    const after = `${duration(visit.sentAt - soonestAnswer(cause))} after ${what} met a bot challenge`;
    findings.addAt(visit, {
      kind: 'returned-to-wall',
      message: `sent ${after} by ${cause.challenger} (line ${cause.line})`,
    });
  });
}

function checkWalls(visits: readonly Visit[], findings: Findings): void {
  const challenged = new Map<number, Visit[]>(
    visits.flatMap(({ challenger, urlId }) => (challenger ? [[urlId, []]] : [])),
  );
  if (challenged.size === 0) return;
  for (const visit of visits) challenged.get(visit.urlId)?.push(visit);
  for (const ofUrl of challenged.values()) {
    const walls = ofUrl.flatMap((cause) => (cause.challenger ? { cause, since: soonestAnswer(cause) } : []));
    checkWallsOf(ofUrl, walls, 'this URL', findings);
  }
  checkWallsOf(visits, hostWalls(visits), `${CHALLENGES_TO_CLOSE_HOST} URLs in a row on this host`, findings);
}

/** Takes all of one host's visits, in the order of sending. */
export function checkTimes(visits: readonly Visit[], findings: Findings): void {
  const answered = visits.filter(({ status }) => status !== null);
  const paced = answered.filter(({ kind }) => kind !== 'exempt');
  for (const check of [checkPauses, checkGaps, checkWalls]) check(paced, findings);
  checkQuotas(answered, findings);
}
