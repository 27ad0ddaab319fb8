import pLimit from 'p-limit';
import type { Dispatcher } from 'undici';
import type { ErasureFile } from '../../archive/erasures.js';
import { aMatch, Match, NearMisses } from '../../archive/match.js';
import type { Archive, ArchiveRow, ArchiveRun, Erasure } from '../../archive/types.js';
import { verifyView } from '../../archive/verify.js';
import { suggestRuns, type View, viewOf } from '../../archive/view.js';
import { gateFrom } from '../../create-gate.js';
import { anArchive } from '../../gate/archive.js';
import type { RobotsAnswer } from '../../gate/files/robots.js';
import { keeperOf } from '../../gate/gatekeeper.js';
import { OPTIONS } from '../../gate/option-table.js';
import { IDENTITY_CHECKS } from '../../identity/identity.js';
import { aBoolean, checkFields, invalid, someText } from '../../support/expect.js';
import { AddressAudit } from './bodies.js';
import {
  type AuditReport,
  type Finding,
  Findings,
  type Format1Options,
  findingOfProblem,
  isBreach,
  type MatchedUrl,
  nameOf,
} from './findings.js';
import { OptOutAudit } from './opt-outs.js';
import { checkTimes } from './pacing.js';
import { type Binding, bind, objectionTo, type Requested, type RobotsCopy } from './robots.js';
import { matchedUrlOf, needsPermission, RowAuditor, wasSent } from './rows.js';
import { type Collector, Collectors, exemptionOf, type Visit } from './visits.js';

// An audit from start to end: one pass over the archive, then the checks across each host's rows, and the report.

const ORIGINS_AT_ONCE = 64;
const NOT_SCRUBBED: ArchiveRow['scrubbed'] = [];

/** Asks a site for its robots.txt. */
type ReadToday = (origin: string) => Promise<RobotsAnswer>;

interface EarlierRequest extends Requested {
  line: number;
  collector: Collector;
}

/** Sets each request against the robots.txt that its site serves now. */
class Today {
  private readonly read: ReadToday;
  private readonly byOrigin = new Map<string, EarlierRequest[]>();

  constructor(read: ReadToday) {
    this.read = read;
  }

  add(row: ArchiveRow, collector: Collector): void {
    const origin = URL.parse(row.url)?.origin;
    if (!origin || !wasSent(row) || !needsPermission(row, origin)) return;
    if (exemptionOf(row, origin, collector) !== null) return;
    const requests = this.byOrigin.get(origin) ?? [];
    this.byOrigin.set(origin, requests);
    const scrubbed = row.scrubbed.length > 0 ? row.scrubbed : NOT_SCRUBBED;
    requests.push({ url: row.url, scrubbed, line: row.line, collector });
  }

  async check(findings: Findings): Promise<void> {
    await pLimit(ORIGINS_AT_ONCE).map(this.byOrigin, ([origin, requests]) =>
      this.checkOrigin(origin, requests, findings),
    );
  }

  private async checkOrigin(origin: string, requests: EarlierRequest[], findings: Findings): Promise<void> {
    const answer = await this.read(origin);
    if (answer.problem !== null) {
      // A site that is down today has forbidden nothing.
      const message = `today's robots.txt of ${origin} could not be read (${answer.problem})`;
      for (const request of requests) findings.addAt(request, { kind: 'cannot-tell', message });
      return;
    }
    const bindingsOf = new Map<Collector, Binding[]>();
    for (const request of requests) {
      const bindings = bindingsOf.get(request.collector) ?? bind(origin, answer, request.collector);
      bindingsOf.set(request.collector, bindings);
      const objection = objectionTo(request, new URL(request.url), bindings);
      if (!objection) continue;
      const kind = objection.kind === 'forbidden' ? 'forbidden-today' : objection.kind;
      findings.addAt(request, { kind, message: `today, ${objection.message}` });
    }
  }
}

interface AuditSettings {
  /** A run's label or id. */
  run: string | undefined;
  match: AuditOptions['match'];
  format1: Format1Options;
  /** Null for an audit with no network. */
  readToday: ReadToday | null;
  onProgress?: ((rows: number) => void) | undefined;
}

/** The report, and what its page draws. */
export interface Audit {
  report: AuditReport;
  view: View;
  /** What was asked for. */
  settings: AuditSettings;
  /** The chosen rows, by host, in the order of sending. */
  hosts: ReadonlyMap<string, readonly Visit[]>;
  collectors: ReadonlySet<Collector>;
  /** Of all runs, by origin. Under `match`, only of the sites that it names. */
  robots: ReadonlyMap<string, readonly RobotsCopy[]>;
}

function chooseRuns(runs: ArchiveRun[], name: string | undefined): ArchiveRun[] {
  const chosen = runs.filter(({ id, label }) => name === undefined || id === name || label === name);
  if (name === undefined || chosen.length > 0) return chosen;
  throw invalid('run', suggestRuns(runs), name);
}

/** A report for one owner names no other: not in a run's lists, and not in an erasure's. */
function narrowRun(run: ArchiveRun, match: Match): ArchiveRun {
  const own = (entries: readonly string[]): string[] => entries.filter((entry) => match.overlaps(entry));
  return {
    ...run,
    allow: run.allow && own(run.allow),
    deny: own(run.deny),
    verbatim: own(run.verbatim),
    exempt: run.exempt.filter(({ origin }) => match.overlaps(origin)),
    quotas: run.quotas.filter(({ origin }) => match.overlaps(origin)),
  };
}

function narrowErasure({ time, match: entries, before, reason }: ErasureFile, rows: number, match: Match): Erasure {
  const own = entries?.filter((entry) => match.overlaps(entry)) ?? null;
  return { time, match: own?.length === 0 ? [...match.shownEntries] : own, before, reason, rows };
}

const inOrderOfSending = (a: Visit, b: Visit): number => a.sentAt - b.sentAt || a.line - b.line;

function notClosed(run: ArchiveRun): Finding {
  const message = `run ${nameOf(run)} was killed or is still at work, so its last requests may be missing`;
  return { kind: 'run-not-closed', url: null, time: run.startedAt, line: null, run: run.id, message };
}

/** Every row is read even if few are chosen, since their gaps are kept towards the others. */
async function audit(view: View, settings: AuditSettings): Promise<Audit> {
  const collectors = new Collectors(view.dir, settings.format1);
  const match = settings.match === undefined ? null : new Match(settings.match, view.salt);
  const named = chooseRuns(collectors.runs(), settings.run);
  const ids = new Set(named.map(({ id }) => id));
  const isOfRun = (id: string | null | undefined): boolean => settings.run === undefined || ids.has(id ?? '');
  const isChosen = (row: ArchiveRow): boolean => isOfRun(row.run) && (match?.has(row) ?? true);

  const findings = new Findings();
  const addresses = new AddressAudit(view.salt);
  const auditor = new RowAuditor(view.dir, findings, addresses);
  const today = settings.readToday && new Today(settings.readToday);
  const optOuts = new OptOutAudit(view);
  const nearMisses = match && new NearMisses(match);
  const urls: MatchedUrl[] = [];
  const erasedRows = new Map<ErasureFile | undefined, number>();
  const runsWithRows = new Set<string | null>();
  const verification = await verifyView(view, {
    onProgress: settings.onProgress,
    onRow: (row, details) => {
      const [collector, chosen] = [collectors.of(row), isChosen(row)];
      findings.addAt(row, optOuts.checkCopy(row));
      if (!chosen && isOfRun(row.run) && row.kind !== 'robots') nearMisses?.add(row);
      if (chosen) {
        if (wasSent(row)) findings.addAt(row, optOuts.checkRequest(row, collector.run));
        runsWithRows.add(row.run);
        today?.add(row, collector);
        if (match && (wasSent(row) || row.kind === 'refusal')) urls.push(matchedUrlOf(row));
        const erasure = view.erasures.of(row.check);
        if (erasure) erasedRows.set(erasure, (erasedRows.get(erasure) ?? 0) + 1);
      }
      return auditor.add(row, details, collector, chosen);
    },
  });

  const hosts = new Map<string, Visit[]>();
  for (const [host, visits] of auditor.visits) {
    checkTimes(visits.sort(inOrderOfSending), findings);
    const chosen = visits.filter((visit) => visit.chosen);
    if (chosen.length > 0) hosts.set(host, chosen);
  }
  const visits = [...hosts.values()].flat();
  const refusals = visits.filter(({ kind }) => kind === 'refusal').length;
  await today?.check(findings);
  for (const problem of verification.problems) findings.add(findingOfProblem(problem));
  // A run that was killed may have asked for the matched places in the rows that it lacks.
  const isPresent = ({ id, closedAt }: ArchiveRun): boolean =>
    runsWithRows.has(id) || (view.isWhole && (!match || closedAt === null));
  const runs = named.filter(isPresent);
  for (const run of runs) if (run.closedAt === null) findings.add(notClosed(run));

  const listed = findings.list(view, isChosen);
  const robots = new Map([...auditor.robots.copies].filter(([origin]) => match?.overlaps(origin) ?? true));
  const isOverride = (copy: RobotsCopy): boolean => copy.isOverride && isOfRun(copy.collector.run?.id);
  const narrowed = (within: Match): Erasure[] =>
    view.erasures.files.flatMap((file) =>
      erasedRows.has(file) ? narrowErasure(file, erasedRows.get(file) ?? 0, within) : [],
    );
  const report: AuditReport = {
    ok: !listed.some(isBreach),
    runs: match ? runs.map((run) => narrowRun(run, match)) : runs,
    requests: visits.length - refusals,
    findings: listed,
    refusals,
    refused: auditor.refused.list(),
    notKept: auditor.notKept.list(),
    redaction: {
      ...addresses.report,
      runsOff: runs.flatMap(({ id, redactionKey }) => (redactionKey === null ? id : [])),
    },
    optOuts: optOuts.list().filter(({ entry }) => match?.overlaps(entry) ?? true),
    erasures: match ? narrowed(match) : verification.erasures,
    unerasedFiles: verification.unerasedFiles.length,
    cutOffLines: verification.cutOffLines,
    match: match?.shownEntries ?? null,
    urls: match && urls,
    nearMisses: nearMisses?.list() ?? [],
    exempt: auditor.exempt,
    overridden: [...robots].flatMap(([origin, copies]) => (copies.some(isOverride) ? origin : [])),
    unchainedRows: verification.unchainedRows,
    sha256: verification.sha256,
  };
  return { report, view, settings, hosts, collectors: new Set(visits.map(({ collector }) => collector)), robots };
}

/** The identity options say who wrote the rows of format 1, and who asks for today's robots.txt. */
export interface AuditOptions extends Format1Options {
  /**
   * Reports only on the runs with this label or id.
   * @example auditArchive(archive, { run: 'week-1' })
   */
  run?: string | undefined;
  /**
   * Reports only on these places, and lists their URLs.
   * @example auditArchive(archive, { match: ['example.org/~ann/'] })
   */
  match?: string | readonly string[] | undefined;
  /**
   * Also reads each origin's robots.txt now, and lists the requests that it would refuse.
   * @example auditArchive(archive, { today: true, agent: 'TideSurvey/1.0' })
   */
  today?: boolean | undefined;
  /** For `today`: how long robots.txt may take. */
  robotsTimeoutMs?: number | undefined;
  /** For `today`: the way out, such as a proxy. */
  dispatcher?: Dispatcher | undefined;
}

const CHECKS = {
  ...IDENTITY_CHECKS,
  run: someText,
  match: aMatch,
  today: aBoolean,
  minDelayMs: OPTIONS.minDelayMs.check,
  robotsTimeoutMs: OPTIONS.robotsTimeoutMs.check,
  dispatcher: OPTIONS.dispatcher.check,
};

/** Lends the audit a gate, if it is to read today's robots.txt. */
export async function runAudit(
  archive: Archive,
  options: AuditOptions,
  onProgress?: (rows: number) => void,
): Promise<Audit> {
  anArchive(archive, 'archive');
  checkFields(options, 'options', CHECKS);
  const { run, match, today, ...gateOptions } = options;
  const settings = { run, match, format1: gateOptions, onProgress };
  if (!today) return audit(viewOf(archive), { ...settings, readToday: null });

  // An audit writes nothing, so the variables do not give this gate an archive.
  const gate = gateFrom({ options: gateOptions });
  try {
    const files = await keeperOf(gate).siteFiles();
    return await audit(viewOf(archive), {
      ...settings,
      readToday: async (origin) => (await files.readRobots(origin)).answer,
    });
  } finally {
    await gate.close();
  }
}
