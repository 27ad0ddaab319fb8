import { LOG } from '../../archive/layout.js';
import { linesOf } from '../../archive/log.js';
import type { ArchiveRow, ArchiveRun, Erasure, NearMiss } from '../../archive/types.js';
import type { Problem } from '../../archive/verify.js';
import type { View } from '../../archive/view.js';
import type { IdentityOptions } from '../../identity/identity.js';
import type { Reason } from '../../robots/types.js';
import { counted } from '../../support/text.js';

// What an audit reports, and the words in which both the command and the page say it.

/** The set is open: a later release may add to it. */
export type FindingKind =
  | 'forbidden'
  | 'too-soon'
  | 'returned-to-wall'
  | 'kept-against-reservation'
  | 'address-kept'
  | 'forbidden-today'
  | 'kept-again'
  | 'cannot-tell'
  | 'run-not-closed'
  | 'log-changed';

export interface Finding {
  kind: FindingKind;
  /** As the log shows it. Null, like `time` and `line`, where the finding is about no single row. */
  url: string | null;
  time: string | null;
  /** In fetchlog.csv, whose header is line 1. */
  line: number | null;
  /** The run's `id`. Null in a row of format 1. */
  run: string | null;
  message: string;
}

/** What a check says of one row. */
export type Objection = Pick<Finding, 'kind' | 'message'>;

/** A request to an origin that its run had declared exempt. It is not judged. */
export interface ExemptRequest {
  url: string;
  time: string;
  line: number;
  run: string | null;
  reason: string;
}

export interface RedactionReport {
  /** How many addresses the gates withheld from bodies. */
  withheld: number;
  /** The ids of the runs that had redaction off. */
  runsOff: string[];
  /** How many kept bodies were scanned again. */
  scanned: number;
  /** How many of those hold an address, and were kept with redaction off. */
  unredacted: number;
  /** The kept bodies that a redacting gate passed without a scan. */
  neverScanned: Pick<ArchiveRow, 'url' | 'time' | 'line' | 'run'>[];
}

/** The requests to one host that one rule refused. */
export interface Refused {
  host: string;
  reason: Reason;
  /** The line of robots.txt, the site's statement, or the entry of the deny list. */
  rule: string | null;
  count: number;
}

/** The pages of one host that were not kept, because of one statement. */
export interface NotKeptByRequest {
  host: string;
  statement: string;
  count: number;
}

/** One row of the places that the audit was asked about. */
export interface MatchedUrl extends Pick<ArchiveRow, 'url' | 'method' | 'time' | 'line' | 'run' | 'status' | 'reason'> {
  outcome: ArchiveRow['outcome'];
  body: 'kept' | 'erased' | 'none';
}

export interface AuditReport {
  /** True if every finding is a `kept-again`, a `cannot-tell` or a `run-not-closed`. */
  ok: boolean;
  runs: ArchiveRun[];
  /** How many requests were sent, those for robots.txt included. */
  requests: number;
  /** In the order of the log. */
  findings: Finding[];
  refusals: number;
  refused: Refused[];
  notKept: NotKeptByRequest[];
  redaction: RedactionReport;
  /** The entries of opt-out.txt, without addresses. `since` is null for a line with no date. */
  optOuts: { entry: string; since: string | null }[];
  erasures: Erasure[];
  /** How many files an erasure has yet to remove. */
  unerasedFiles: number;
  /** Lines that a killed run left unfinished. Their requests cannot be judged. */
  cutOffLines: number[];
  /** The entries of `match`, without addresses, and every row that they cover. Both are null without it. */
  match: string[] | null;
  urls: MatchedUrl[] | null;
  nearMisses: NearMiss[];
  exempt: ExemptRequest[];
  /** Origins where a run followed a robots.txt of its own, from `robotsOverrides`. */
  overridden: string[];
  /** Rows of format 1. They have no chain, so a deletion among them may not show. */
  unchainedRows: number;
  /** The hash of the whole archive, as `verify` prints it. Null if the log is unusable. */
  sha256: string | null;
}

/** What a row of format 1 does not say about the gate that wrote it. */
export interface Format1Options extends IdentityOptions {
  /** The gap that the gate was to keep. Unset, only the sites' own delays are checked. */
  minDelayMs?: number | undefined;
}

const UNITS = [
  ['days', 2 * 86_400_000, 86_400_000],
  ['h', 2 * 3_600_000, 3_600_000],
  ['min', 2 * 60_000, 60_000],
  ['s', 1000, 1000],
] as const;

/** Like `150 ms` or `2.5 s`. */
export function duration(ms: number): string {
  const [unit, , size] = UNITS.find(([, from]) => ms >= from) ?? ['ms', 0, 1];
  return `${Number((ms / size).toFixed(unit === 's' ? 3 : 1))} ${unit}`;
}

const HARMLESS: readonly FindingKind[] = ['kept-again', 'cannot-tell', 'run-not-closed'];

/** Whether it fails the audit. */
export function isBreach({ kind }: Objection): boolean {
  return !HARMLESS.includes(kind);
}

/** Looks rows up again, since holding every URL would take too much memory. It skips a row that was changed. */
export function* rowsAt(view: View, lines: readonly (number | null)[]): Generator<ArchiveRow> {
  if (lines.every((line) => line === null)) return;
  const wanted = new Set(lines);
  for (const { line, text } of linesOf(view.dir)) {
    const cells = wanted.has(line) && view.cellsIn(text);
    if (cells) yield view.rowOf(cells, line);
  }
}

/** Gathers findings, at most one breach of a kind for each row. */
export class Findings {
  private readonly byLine = new Map<number | null, Finding[]>();

  add(finding: Finding): void {
    const ofLine = this.byLine.get(finding.line) ?? [];
    ofLine.push(finding);
    this.byLine.set(finding.line, ofLine);
  }

  /** Its URL, time and run are filled in by `list`. */
  addAt({ line }: Pick<ArchiveRow, 'line'>, objection: Objection | null): void {
    if (!objection) return;
    if (isBreach(objection) && this.byLine.get(line)?.some(({ kind }) => kind === objection.kind)) return;
    this.add({ kind: objection.kind, url: null, time: null, line, run: null, message: objection.message });
  }

  /** In the order of the log. A row outside `run` or `match` is reported only if it was changed, and without its URL. */
  list(view: View, isChosen: (row: ArchiveRow) => boolean): Finding[] {
    const lines = [...this.byLine.keys()].sort((a, b) => (a ?? Infinity) - (b ?? Infinity));
    for (const row of rowsAt(view, lines)) {
      const { line, url, time, run } = row;
      const all = this.byLine.get(line) ?? [];
      const changes = all.filter(({ kind }) => kind === 'log-changed');
      const told = isChosen(row)
        ? all.map((each) => ({ ...each, url }))
        : changes.map((each) => ({ ...each, url: null }));
      this.byLine.set(
        line,
        told.map((each) => ({ ...each, time, run })),
      );
    }
    return lines.flatMap((line) => this.byLine.get(line) ?? []);
  }
}

/** The verdict, in words that claim no more than was checked. */
export function verdictOf({ findings, requests, redaction }: AuditReport): string {
  const breaches = findings.filter(isBreach).length;
  if (breaches > 0) return `Failed: ${counted(breaches, 'finding')}`;
  if (requests === 0) return 'Nothing to judge: the log holds no request';
  const keptAgain = findings.filter(({ kind }) => kind === 'kept-again').length;
  const remarks = [
    findings.length > keptAgain && counted(findings.length - keptAgain, 'open question'),
    keptAgain > 0 && `${counted(keptAgain, 'erased page')} kept again`,
  ].filter(Boolean);
  const open = remarks.length > 0 ? `, with ${remarks.join(' and ')}` : '';
  const raw =
    redaction.unredacted > 0 ? `, but redaction was off and left addresses in ${keptBodies(redaction.unredacted)}` : '';
  return `Passed: no breach found${open}${raw}`;
}

export function scopeOf({ requests, refusals, runs }: AuditReport): string {
  return `${counted(requests, 'request')}, ${counted(refusals, 'refusal')} and ${counted(runs.length, 'run')}`;
}

function exemptions(requests: readonly ExemptRequest[]): string[] {
  const counts = new Map<string, number>();
  for (const { url, reason } of requests) {
    const exemption = `${new URL(url).origin}, not judged because it was exempt: ${reason}`;
    counts.set(exemption, (counts.get(exemption) ?? 0) + 1);
  }
  return [...counts].map(([exemption, count]) => `${counted(count, 'request')} to ${exemption}`);
}

/** A run is held only to what its release could promise. A row with no run is from the first release. */
export function predates(run: ArchiveRun | null, release: string): boolean {
  return run === null || run.version.localeCompare(release, 'en', { numeric: true }) < 0;
}

export const nameOf = ({ label, id }: ArchiveRun): string => label ?? id;

const keptBodies = (count: number): string => counted(count, 'kept body', 'kept bodies');

/** A command that was not wholly isolated had other ways to the network, which the archive never saw. */
function isolationNotes(run: ArchiveRun): string[] {
  const { program, isolated = true, direct = [] } = run.command ?? {};
  if (isolated && direct.length === 0) return [];
  const how = isolated ? `could reach ${direct.join(', ')} without the gate` : 'was not isolated';
  return [`in run ${nameOf(run)}, ${program} ${how}, so the audit covers only what came to the gate`];
}

/** The names of the runs that had redaction off. */
export function runsWithoutRedaction({ runs, redaction }: AuditReport): string[] {
  return [...new Set(runs.filter(({ id }) => redaction.runsOff.includes(id)).map(nameOf))];
}

/** What the verdict does not cover. */
export function notesOn(report: AuditReport): string[] {
  const { runs, exempt, overridden, unchainedRows, cutOffLines, erasures, unerasedFiles } = report;
  const ifAny = (count: number, note: string): string[] => (count > 0 ? [note] : []);
  return [
    ...new Set(runs.flatMap(isolationNotes)),
    ...runsWithoutRedaction(report).map((name) => `run ${name} had redaction off, and kept bodies as they came`),
    ...exemptions(exempt),
    ...overridden.map((origin) => `a run put a robots.txt of its own in place of that of ${origin}`),
    ...cutOffLines.map((line) => `line ${line} of the log was cut off by a crash, so its request cannot be judged`),
    ...ifAny(
      erasures.length,
      'erased pages are judged by their URLs and times, since their bodies and headers are gone',
    ),
    ...ifAny(unerasedFiles, `an erasure has yet to remove ${counted(unerasedFiles, 'file')}: run erase again`),
    ...ifAny(
      unchainedRows,
      `${counted(unchainedRows, 'row')} of format 1, which has no chain: a deleted row may not show`,
    ),
  ];
}

export function describeRedaction({ redaction: { withheld, scanned, neverScanned } }: AuditReport): string {
  const passed = neverScanned.length > 0 ? `, ${neverScanned.length} of which the gate had never scanned` : '';
  return `Redaction withheld ${counted(withheld, 'address', 'addresses')}. The audit searched ${keptBodies(scanned)} for addresses${passed}.`;
}

export function describeErasure({ match, before, reason, rows }: Erasure): string {
  const what = [match && `of ${match.join(', ')}`, before && `from before ${before}`].filter(Boolean).join(' ');
  return `${counted(rows, 'page')} ${what}${reason ? `: ${reason}` : ''}`;
}

export function describeUrl({ outcome, status, reason, body }: MatchedUrl): string {
  if (outcome === 'not fetched') return `not requested (${reason})`;
  return `${status === null ? 'no answer' : `status ${status}`}, ${body === 'none' ? 'no copy kept' : `copy ${body}`}`;
}

export function findingOfProblem({ problem, file, line, url, run, detail }: Problem): Finding {
  const what = file === LOG && line !== null ? 'the log was changed here' : `${file} is ${problem}`;
  return {
    kind: 'log-changed',
    url,
    time: null,
    line,
    run: run ?? null,
    message: detail ? `${what}: ${detail}` : what,
  };
}
