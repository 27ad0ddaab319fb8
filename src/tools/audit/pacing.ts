import { OPTIONS } from '../../gate/option-table.js';
import { CHALLENGES_TO_CLOSE_HOST } from '../../pacing/challenges.js';
import type { Quota } from '../../pacing/limits.js';
import { isOverloaded } from '../../pacing/responses.js';
import { counted } from '../../support/text.js';
import { duration, type Findings, predates } from './findings.js';
import type { Collector, Visit } from './visits.js';

// Checks the times of requests against gaps, quotas, pauses, rate limits and bot challenges. Each check takes one
// host's answered requests, in the order in which they were sent.

/** Whether two collectors knew of each other's requests: they are one run, or both had a shared pacer. */
function shareState(a: Collector, b: Collector): boolean {
  return a === b || Boolean(a.run?.sharedPacer && b.run?.sharedPacer);
}

const soonestAnswer = (visit: Visit): number => visit.sentAt + visit.soonestAnswerMs;
const latestAnswer = (visit: Visit): number => visit.sentAt + visit.latestAnswerMs;

/** The log has whole milliseconds of the wall clock, which may be slewed against the gate's own. */
function lessClockError(ms: number): number {
  return ms * 0.999 - 2;
}

/** A Crawl-delay holds between any two runs. A run's `minDelayMs` holds only after requests that it could know of. */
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

/** A request that was sent this soon after an answer may have left before its gate heard of that answer. */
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
  // The log does not say when the answer came, but this request's row is earlier, so it had ended by then.
  if (collector === cause.collector && visit.line < cause.line && cause.soonestAnswerMs !== cause.latestAnswerMs) {
    return false;
  }
  const couldNotHear =
    !shareState(collector, cause.collector) || (cause.challenger && collector.run?.challengeTtlMs === 0);
  const marginMs = collector === cause.collector ? UNDER_WAY_MS.sameRun : UNDER_WAY_MS.sharedPacer;
  return visit.sentAt > latestAnswer(cause) + (couldNotHear ? 0 : marginMs);
}

/** Calls `check` for each request with the holds that began before it and had not ended. */
function forEachDuringHolds(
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
    // Holds that every gate has had time to hear of bind alike, so only the one that ends last need be kept.
    const isSettled = ({ cause }: Hold): boolean => visit.sentAt > latestAnswer(cause) + UNDER_WAY_MS.sharedPacer;
    const longest = standing.filter(isSettled).sort((a, b) => endOf(b) - endOf(a))[0];
    standing = standing.filter((hold) => endOf(hold) > visit.sentAt && (hold === longest || !isSettled(hold)));
    if (standing.length > 0) check(visit, standing);
  }
}

/** Releases before 0.3.0 obeyed Retry-After only on a 429, a 503 or a redirect. */
function bindsEveryRun({ status }: Visit): boolean {
  return status !== null && (isOverloaded(status) || (status >= 301 && status <= 308 && status !== 304));
}

function checkPausesOf(visits: readonly Visit[], causes: readonly Visit[], findings: Findings): void {
  const holds = causes.map((cause) => ({ cause, since: soonestAnswer(cause) }));
  const lengthOf = ({ cause }: Hold): number => cause.pauseMs;
  forEachDuringHolds(visits, holds, lengthOf, (visit, standing) => {
    const hold = standing.find((each) => cameAfter(visit, each));
    if (!hold) return;
    const { status, line, pauseMs } = hold.cause;
    const after = `${duration(visit.sentAt - hold.since)} after the ${status} of line ${line}`;
    findings.addAt(visit, { kind: 'too-soon', message: `sent ${after}, whose Retry-After is ${duration(pauseMs)}` });
  });
}

function checkPauses(visits: readonly Visit[], findings: Findings): void {
  const causes = visits.filter(({ pauseMs }) => pauseMs > 0);
  if (causes.length === 0) return;
  checkPausesOf(visits, causes.filter(bindsEveryRun), findings);
  const obeying = visits.filter(({ collector }) => !predates(collector.run, '0.3.0'));
  const otherCauses = causes.filter((cause) => !bindsEveryRun(cause));
  checkPausesOf(obeying, otherCauses, findings);
}

/** A spent limit binds later requests with the same credentials, if they were known to draw on its bucket. */
function checkRateLimits(visits: readonly Visit[], findings: Findings): void {
  const spentByAccount = new Map<string, Map<string, Hold & { bucket: string | null; ms: number }>>();
  for (const visit of visits) {
    const { account, allowances, knownBuckets, collector } = visit;
    if (account === null || (allowances.length === 0 && !spentByAccount.has(account))) continue;
    const spent = spentByAccount.get(account) ?? new Map<string, never>();
    spentByAccount.set(account, spent);

    const broken = [...spent.values()].find((hold) => {
      const { bucket, cause, since, ms } = hold;
      const drawsOnIt = bucket === null || knownBuckets.includes(bucket) || visit.urlId === cause.urlId;
      const drewOnOthers = allowances.length > 0 && allowances.every((each) => each.bucket !== bucket);
      return drawsOnIt && !drewOnOthers && cameAfter(visit, hold) && visit.sentAt < since + lessClockError(ms);
    });
    if (broken && !predates(collector.run, '0.3.0')) {
      const after = `${duration(visit.sentAt - broken.since)} after the ${broken.cause.status} of line ${broken.cause.line}`;
      findings.addAt(visit, {
        kind: 'too-soon',
        message: `sent ${after}, whose rate limit is spent for ${duration(broken.ms)}`,
      });
    }

    for (const { id, bucket, remaining, resetMs } of allowances) {
      const earlier = spent.get(id);
      if (remaining === 0 && resetMs) spent.set(id, { cause: visit, since: soonestAnswer(visit), bucket, ms: resetMs });
      else if (earlier && visit.sentAt >= soonestAnswer(earlier.cause)) spent.delete(id);
    }
  }
}

/** How long a challenge binds a run. One with `challengeTtlMs: 0` is still held to the default. */
function ttlOf({ run }: Collector): number {
  // JSON has turned an endless one into null.
  if (run && run.challengeTtlMs === null) return Infinity;
  return run?.challengeTtlMs || (OPTIONS.challengeTtlMs.default as number);
}

/** The moments at which enough different URLs in a row had been challenged to close the host. In doubt, none. */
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
  forEachDuringHolds(visits, walls, lengthOf, (visit, standing) => {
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
  for (const check of [checkPauses, checkRateLimits, checkGaps, checkWalls]) check(paced, findings);
  checkQuotas(answered, findings);
}
