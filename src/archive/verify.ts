import { createHash, type Hash } from 'node:crypto';
import { opendir } from 'node:fs/promises';
import { join } from 'node:path';
import { LRUCache } from 'lru-cache';
import { copyOf, counted } from '../support/text.js';
import { BIN } from './erase.js';
import type { ErasureFile } from './erasures.js';
import { OldLines } from './format-1.js';
import { type Content, checkFile, filesOf, type KeptFile, namesOf } from './kept-files.js';
import { accountOfVariant } from './keys.js';
import { ArchiveError, ERASURES, LOG, readManifest, SHELVES } from './layout.js';
import { FORMAT_1_HEADER_LINE, keyAfter, partsBeforeEnding, runOfCutOff, SERVER, UnusableLog } from './log.js';
import { nameOfRun, type RunFile, readRun, runIds, whileOpen } from './runs.js';
import type { ArchiveRow, Erasure } from './types.js';
import { type LogEntry, View } from './view.js';

// Checks that an archive is as it was written: its rows, their chains, the files that they name, and its erasures.

export interface Problem {
  problem: 'missing' | 'changed';
  /** From the archive's folder. */
  file: string;
  /** Of the log: the row that was changed, or the first that names the file. */
  line: number | null;
  url: string | null;
  /** The id of the run that it touches, where that is known. */
  run?: string;
  detail?: string;
}

interface Chain {
  /** Null if it is missing or changed. */
  file: RunFile | null;
  rows: number;
  lastCheck: string;
  /** The line of its latest row. */
  line: number;
  broken: boolean;
}

/** Follows each run's rows through the log, and reports those that were deleted, moved or added. */
class Chains {
  readonly runs = new Map<string, Chain>();
  /** The lines that a crash can have left. */
  readonly cutOffLines: number[] = [];
  private readonly dir: string;
  private readonly problems: Problem[];
  private readonly old: OldLines;
  /** The lines that look as if a crash had left them. Each counts as changed unless a run was killed there. */
  private readonly cutOff: LogEntry[] = [];
  private lastChangedLine = 0;

  /** The runs are read before the log, so that one that closes meanwhile does not seem to lack rows. */
  constructor(dir: string, problems: Problem[]) {
    this.dir = dir;
    this.problems = problems;
    this.old = new OldLines(dir);
    for (const id of runIds(dir)) this.chainOf(id, null);
  }

  add(entry: LogEntry): void {
    const { cells, line, text } = entry;
    const isOld = this.old.add(text) !== null;
    if (!cells && entry.flaw === 'changed') {
      this.lastChangedLine = line;
      this.problems.push({ problem: 'changed', file: LOG, line, url: null });
    } else if (!cells) {
      if (isOld) this.cutOffLines.push(line);
      else this.cutOff.push(entry);
    }
    if (!cells?.run) return;
    const { run, url, previous_check: previous, row_check: check } = cells;
    const chain = this.chainOf(run, line);
    if (previous !== chain.lastCheck) {
      const detail = `it does not follow the row before it in run ${run}: a row was deleted, moved or edited`;
      this.breakAt(chain, { problem: 'changed', file: LOG, line, url, run, detail });
    }
    Object.assign(chain, { rows: chain.rows + 1, lastCheck: check, line });
  }

  end(): void {
    for (const [run, chain] of this.runs) {
      const end = chain.file?.end;
      if (!end || (end.lastCheck === chain.lastCheck && (chain.broken || end.rows === chain.rows))) continue;
      const detail = `run ${run} closed with ${counted(end.rows, 'row')}, but the log has ${chain.rows} and does not end as the run did`;
      this.breakAt(chain, { problem: 'changed', file: LOG, line: chain.line || null, url: null, run, detail });
    }
    const detail = this.lastChangedLine === 0 && this.old.problem;
    if (detail) this.problems.push({ problem: 'changed', file: LOG, line: null, url: null, detail });
    this.explainCutOffs();
  }

  /** A crash leaves one such line, after the last row of a run that then never closes. */
  private explainCutOffs(): void {
    if (this.cutOff.length === 0) return;
    // A run may have begun while the log was read.
    const begun = runIds(this.dir).filter((id) => !this.runs.has(id));
    const open = [...this.runs].flatMap(([id, { file, line }]) => (file && !file.end ? { id, line } : []));
    const suspects = [...open.sort((a, b) => b.line - a.line), ...begun.map((id) => ({ id, line: 0 }))];
    for (const { line, text } of this.cutOff) {
      const index = suspects.findIndex((run) => run.line < line && run.id.startsWith(runOfCutOff(text)));
      if (index >= 0) {
        suspects.splice(index, 1);
        this.cutOffLines.push(line);
      } else {
        const detail = 'it looks cut off, but no run was killed there';
        this.problems.push({ problem: 'changed', file: LOG, line, url: null, detail });
      }
    }
  }

  /** Reports a gap in a run's chain, unless an edited row that has been reported already explains it. */
  private breakAt(chain: Chain, problem: Problem): void {
    chain.broken = true;
    if (this.lastChangedLine <= chain.line) this.problems.push(problem);
  }

  private chainOf(run: string, line: number | null): Chain {
    const known = this.runs.get(run);
    if (known) return known;
    const file = readRun(this.dir, run);
    if (typeof file === 'string') this.problems.push({ problem: file, file: nameOfRun(run), line, url: null, run });
    const chain = { file: typeof file === 'string' ? null : file, rows: 0, lastCheck: run, line: 0, broken: false };
    this.runs.set(run, chain);
    return chain;
  }
}

// The hash of a whole archive is that of its salt, its log's lines, its runs' files and its erasures, in that order.
// All of those only grow, so the hash of any earlier moment can be made again, and a published one can be looked for.

/**
 * A run closes some time after its last row, and the log does not say when. So the search for a hash tries this many of
 * the latest runs both as closed and as still open.
 */
const MOST_CLOSING = 4;

/** Null stands for a run's file that is missing or changed. */
type Runs = ReadonlyMap<string, RunFile | null>;

function startHash(salt: string): Hash {
  return createHash('sha256').update(`${salt}\n`);
}

function textOfRuns(runs: Runs): string {
  return [...runs.keys()]
    .sort()
    .map((id) => `${JSON.stringify(runs.get(id))}\n`)
    .join('');
}

/** `ofLog` has hashed the salt and the log's lines. */
function finishHash(ofLog: Hash, runs: Runs, erasures: readonly ErasureFile[]): string {
  const hash = ofLog.copy().update(textOfRuns(runs));
  for (const { check } of erasures) hash.update(`${check}\n`);
  return hash.digest('hex');
}

/** The runs' files as they stood at each line of the log. */
class RunHistory {
  /** The runs that have begun. One that has written its last row counts as closed. */
  readonly runs = new Map<string, RunFile | null>();
  /** The ids of the last few to end, which may in truth have closed later. */
  closing: string[] = [];

  /** Takes the next row, by its run and its check. Returns whether that run began or ended with it. */
  add(id: string, check: string, file: RunFile | null): boolean {
    const ends = file?.end?.lastCheck === check;
    if (!ends && this.runs.has(id)) return false;
    this.runs.set(id, ends || !file ? file : whileOpen(file));
    if (ends) this.closing = [...this.closing, id].slice(-MOST_CLOSING);
    return true;
  }
}

/** Looks for the moment at which the archive had a given hash. */
class HashSearch {
  /** How many rows the archive had then. Null until it is found. */
  foundAt: number | null = null;
  private readonly wanted: string;
  private readonly erasures: readonly ErasureFile[];
  private readonly history = new RunHistory();
  private readonly ofLog: Hash;
  /** The two hashes that users may have published of a log of format 1: that of `verify`, and the file's own. */
  private readonly ofOldLog: Hash[];
  /** The runs that were killed before their first row. They are in every hash from their start on. */
  private readonly rowless: [string, RunFile][];
  /** The text of the runs' files, in each state that they may have had at the current line. */
  private states: Buffer[] = [Buffer.alloc(0)];
  private rows = 0;

  constructor(wanted: string, salt: string, erasures: readonly ErasureFile[], rowless: [string, RunFile][]) {
    this.wanted = wanted.toLowerCase();
    this.erasures = erasures;
    this.rowless = rowless.sort(([, a], [, b]) => a.start.startedAt.localeCompare(b.start.startedAt));
    this.ofLog = startHash(salt);
    this.ofOldLog = [startHash(salt), createHash('sha256').update(FORMAT_1_HEADER_LINE)];
    this.tryStates(this.ofLog);
  }

  /** `oldText` is the line as format 1 had it, and `file` is that of the row's run. */
  add({ text, cells }: LogEntry, oldText: string | null, file: RunFile | null): void {
    if (this.foundAt !== null) return;
    if (cells) this.rows++;
    // A line that was cut off may be its run's only row, so the states are listed anew there too.
    if (!cells || (cells.run && this.history.add(cells.run, cells.row_check, file))) this.states = this.listStates();
    // Such a line lacked its ending until the next writer came, and a hash may be from that time.
    for (const part of cells ? [] : partsBeforeEnding(text)) {
      this.tryStates(this.ofLog.copy().update(`${part}\n`));
      if (oldText !== null) this.tryOld(`${part}\n`, part);
    }
    if (oldText !== null) this.tryOld(`${oldText}\n`, `${oldText}\n`);
    for (const hash of oldText === null ? [] : this.ofOldLog) hash.update(`${oldText}\n`);
    this.tryStates(this.ofLog.update(`${text}\n`));
  }

  private tryOld(...endings: [ofVerify: string, ofFile: string]): void {
    for (const [index, hash] of this.ofOldLog.entries()) this.tryErasures(hash.copy().update(endings[index] as string));
  }

  private listStates(): Buffer[] {
    const { runs, closing } = this.history;
    const closedAt = (id: string): string => runs.get(id)?.end?.closedAt ?? '';
    const reopened = closing
      .toSorted((a, b) => closedAt(b).localeCompare(closedAt(a)))
      .map((id) => [id, whileOpen(runs.get(id) as RunFile)] as const);
    const startsOf = <T>(items: readonly T[]): T[][] => [[], ...items.map((_, index) => items.slice(0, index + 1))];
    return startsOf(reopened).flatMap((open) =>
      startsOf(this.rowless).map((begun) => Buffer.from(textOfRuns(new Map([...runs, ...open, ...begun])))),
    );
  }

  private tryStates(ofLog: Hash): void {
    for (const state of this.states) this.tryErasures(ofLog.copy().update(state));
  }

  /** Tries the hash with no erasure, and then with each further one that could have been made by this row. */
  private tryErasures(hash: Hash): void {
    for (const erasure of [...this.erasures.filter(({ logRows }) => logRows <= this.rows), null]) {
      if (hash.copy().digest('hex') === this.wanted) this.foundAt ??= this.rows;
      hash.update(`${erasure?.check}\n`);
    }
  }
}

export interface Verification {
  format: number;
  rows: number;
  /** How many different files the rows name. */
  files: number;
  runs: number;
  problems: Problem[];
  /** Rows that a killed writer left unfinished. They are no problem. */
  cutOffLines: number[];
  /** Files that no row names, as when a writer is killed between a file and its row. */
  unlistedFiles: string[];
  /** The ids of runs that were killed or are still at work. Rows cut from their ends would not show. */
  runsNotClosed: string[];
  /** Rows of format 1, which belong to no run. */
  unchainedRows: number;
  erasures: Erasure[];
  /** Files that an erasure has yet to remove, since it was killed or is still at work. */
  unerasedFiles: string[];
  /** Of the salt, the rows, the runs and the erasures, and so of every file named. Null if the log is unusable. */
  sha256: string | null;
  /** If a hash was given: how many rows the archive had when that was its hash. Null if it never was. */
  rowsAtHash?: number | null;
}

/** Halves the memory that a file's name takes, since a large archive has several hundred thousand of them. */
function packed(name: string): string {
  return name.replace(/[0-9a-f]{64}$/, (hex) => Buffer.from(hex, 'hex').toString('latin1'));
}

/** The files of the shelves that `select` picks, without holding the list of all. */
async function filesOnShelves(dir: string, select: (name: string) => boolean): Promise<string[]> {
  const names: string[] = [];
  for (const shelf of SHELVES) {
    const entries = await opendir(join(dir, shelf), { bufferSize: 1024 }).catch(() => null);
    for (let entry = entries?.readSync(); entry; entry = entries?.readSync()) {
      if (select(`${shelf}/${entry.name}`)) names.push(`${shelf}/${entry.name}`);
    }
    await entries?.close();
  }
  return names.sort();
}

const MOST_CACHED_BYTES = 16 * 1024 * 1024;
const MOST_CACHED_FILES = 1000;

/** What the audit needs beside a row. */
export interface RowDetails {
  /** Each file is null if it is absent, damaged or erased. */
  content: Content | null;
  headers: Content | null;
  /** Tells the request's credentials from others. Empty if it had none. */
  credentialsKey: string;
  /** Tells the server that was dialled from others. Empty if it is the one that the URL names. */
  serverKey: string;
}

/** Checks each file for the first row that names it. */
class FileChecks {
  /** Each file that a row names. It is `skipped` if its rows are outside the view, and `erased` if they all are erased. */
  readonly named = new Map<string, 'checked' | 'skipped' | 'erased'>();
  checked = 0;
  private readonly view: View;
  private readonly problems: Problem[];
  private readonly recent = new LRUCache<string, Content>({
    max: MOST_CACHED_FILES,
    maxSize: MOST_CACHED_BYTES,
    sizeCalculation: ({ bytes }) => 1 + (bytes?.length ?? 0),
  });

  constructor(view: View, problems: Problem[]) {
    this.view = view;
    this.problems = problems;
  }

  /** Notes the files of a row that is erased, or outside the view. */
  skip(row: ArchiveRow): void {
    for (const name of namesOf(row).map(packed)) {
      if (!this.named.has(name) || this.named.get(name) === 'erased')
        this.named.set(name, row.erased ? 'erased' : 'skipped');
    }
  }

  /** A file that an earlier row named is read again only if it `isWanted` and is no longer in memory. */
  async check(file: KeptFile | null, row: ArchiveRow, isWanted: boolean): Promise<Content | null> {
    if (!file) return null;
    const key = packed(file.name);
    const isFirst = this.named.get(key) !== 'checked';
    if (!isFirst && !isWanted) return null;
    const content = this.recent.get(key) ?? (await checkFile(this.view.dir, file));
    // An erasure may have come since the row was read.
    const isGone = content === 'missing' && this.view.erasures.refresh().of(row.check) !== undefined;
    if (isFirst) {
      this.named.set(key, isGone ? 'erased' : 'checked');
      this.checked++;
    }
    if (typeof content !== 'string') {
      this.recent.set(key, content);
      return content;
    }
    if (isFirst && !isGone) this.problems.push({ problem: content, file: file.name, line: row.line, url: row.url });
    return null;
  }
}

interface VerifyOptions {
  /** A hash that was published earlier, to look for. */
  hash?: string | undefined;
  onProgress?: ((rows: number) => void) | undefined;
  /** Hears of each sound row. */
  onRow?: (row: ArchiveRow, details: RowDetails) => unknown;
}

function checkErasures(
  { erasures }: View,
  rowsFound: ReadonlyMap<ErasureFile, Set<string>>,
  report: Verification,
): void {
  if (erasures.damaged) report.problems.push({ ...erasures.damaged, line: null, url: null });
  for (const [file, found] of rowsFound) {
    if (file.rows.every((check) => found.has(check) || erasures.of(check) !== file)) continue;
    const detail = `the erasure of ${file.time} names rows that the log lacks`;
    report.problems.push({ problem: 'changed', file: ERASURES, line: null, url: null, detail });
  }
  report.erasures = erasures.files.map(({ time, match, before, reason, rows }) => {
    return { time, match, before, reason, rows: rows.length };
  });
}

async function searchFor(hash: string, view: View, chains: Chains): Promise<number | null> {
  const rowless = [...chains.runs].flatMap(([id, { file, rows }]): [string, RunFile][] =>
    file && rows === 0 ? [[id, file]] : [],
  );
  const search = new HashSearch(hash, view.salt, view.erasures.files, rowless);
  const old = new OldLines(view.dir);
  for await (const entry of view.log()) {
    search.add(entry, old.add(entry.text), chains.runs.get(entry.cells?.run ?? '')?.file ?? null);
    if (search.foundAt !== null) break;
  }
  return search.foundAt;
}

/** The chains are followed to the log's end even for an earlier view, since a change anywhere may hide its rows. */
async function check(view: View, report: Verification, { hash, onProgress, onRow }: VerifyOptions): Promise<void> {
  const { dir, erasures } = view;
  const chains = new Chains(dir, report.problems);
  const files = new FileChecks(view, report.problems);
  const erasedRows = new Map(erasures.refresh().files.map((file) => [file, new Set<string>()]));
  const [ofLog, history, lastLine] = [startHash(view.salt), new RunHistory(), await view.lastLine()];
  for await (const entry of view.log()) {
    const { cells, line, text } = entry;
    chains.add(entry);
    if (line <= lastLine) ofLog.update(`${text}\n`);
    if (!cells) continue;
    const row = view.rowOf(cells, line);
    if (row.run && line <= lastLine) history.add(row.run, row.check, chains.runs.get(row.run)?.file ?? null);
    if (row.erased) erasedRows.get(erasures.of(row.check) as ErasureFile)?.add(row.check);
    const isInView = line <= lastLine && view.hasTime(row.time);
    if (row.erased || !isInView) files.skip(row);
    if (!isInView) continue;
    const named = row.erased ? { content: null, headers: null } : filesOf(row);
    const content = await files.check(named.content, row, onRow !== undefined);
    const headers = await files.check(named.headers, row, onRow !== undefined);
    report.rows++;
    if (!row.run) report.unchainedRows++;
    onProgress?.(report.rows);
    const credentialsKey = copyOf(accountOfVariant(cells.request_header_keys) ?? '');
    await onRow?.(row, { content, headers, credentialsKey, serverKey: copyOf(keyAfter(SERVER, cells)) });
  }
  chains.end();
  checkErasures(view, erasedRows, report);

  const runs = view.isWhole ? new Map([...chains.runs].map(([id, { file }]) => [id, file])) : history.runs;
  const wasMade = ({ time, logRows }: ErasureFile): boolean =>
    view.isWhole || (view.until === Infinity ? logRows < report.rows : view.hasTime(time));
  report.sha256 = finishHash(ofLog, runs, erasures.files.filter(wasMade));
  report.runs = runs.size;
  report.runsNotClosed = [...runs.keys()].filter((id) => chains.runs.get(id)?.file?.end === null).sort();
  report.cutOffLines = chains.cutOffLines;
  report.files = files.checked;
  for (const name of await filesOnShelves(dir, (each) => (files.named.get(packed(each)) ?? 'erased') === 'erased')) {
    report[files.named.has(packed(name)) ? 'unerasedFiles' : 'unlistedFiles'].push(name);
  }
  for (const name of await filesOnShelves(join(dir, BIN), () => true)) report.unerasedFiles.push(`${BIN}/${name}`);
  if (hash !== undefined) report.rowsAtHash = await searchFor(hash, view, chains);
}

/** Checks every row, every run and every file that a row names. It writes nothing, and writers may be at work. */
export async function verifyView(view: View, options: VerifyOptions = {}): Promise<Verification> {
  const report: Verification = {
    format: (await readManifest(view.dir)).format,
    rows: 0,
    files: 0,
    runs: 0,
    problems: [],
    cutOffLines: [],
    unlistedFiles: [],
    runsNotClosed: [],
    unchainedRows: 0,
    erasures: [],
    unerasedFiles: [],
    sha256: null,
  };
  try {
    await check(view, report, options);
  } catch (error) {
    if (!(error instanceof UnusableLog)) throw new ArchiveError('read', view.dir, error);
    const { problem } = error;
    const found = problem === 'changed' && { line: 1, detail: 'not its header row; was it saved by a spreadsheet?' };
    report.problems.push({ problem, file: LOG, line: null, url: null, ...found });
  }
  if (options.hash !== undefined && typeof report.rowsAtHash !== 'number') {
    const detail = 'the archive has not grown from one with the given hash';
    report.problems.push({ problem: 'changed', file: LOG, line: null, url: null, detail });
  }
  return report;
}

/** Unlike `openArchive`, it takes a folder whose log is unusable, and reports that as a problem. */
export async function verifyArchive(
  dir: string,
  options: VerifyOptions & { asOf?: string | undefined } = {},
): Promise<Verification> {
  const { salt } = await readManifest(dir).catch((error) => Promise.reject(new ArchiveError('open', dir, error)));
  const view = new View(dir, salt);
  return verifyView(options.asOf === undefined ? view : view.asOf(options.asOf), options);
}
