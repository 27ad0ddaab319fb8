import { existsSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { scrubText } from '../gate/scrub.js';
import { aBoolean, checkFields, expecting, someText } from '../support/expect.js';
import { namesOf } from './kept-files.js';
import {
  ArchiveError,
  asJson,
  createOnce,
  ERASURES,
  forceToDisk,
  inFolderOf,
  namesIn,
  nullIfAbsent,
  raiseFormat,
  readJson,
  SHELVES,
} from './layout.js';
import { removeLeftovers } from './leftovers.js';
import { shortHash } from './log.js';
import { aMatch, Match, NearMisses, parseTime } from './match.js';
import { OptOuts } from './opt-outs.js';
import { readRun, runIds } from './runs.js';
import type { ArchiveRow, EraseOptions, EraseResult, Erasure } from './types.js';

// Erases pages, and keeps the records of that. They lie beside the log, so that no row is rewritten, and each is chained
// to the one before it.

export interface ErasureFile extends Omit<Erasure, 'rows'> {
  /** How many rows the log had. */
  logRows: number;
  /** The `row_check` of each row that lost its files. */
  rows: string[];
  /** The `check` of the erasure before, or for the first the archive's salt. */
  previous: string;
  /** A hash of the other fields. */
  check: string;
}

const nameOf = (index: number): string => `${ERASURES}/${String(index + 1).padStart(6, '0')}.json`;

function checkOf({ time, match, before, reason, logRows, rows, previous }: Partial<ErasureFile>): string {
  return shortHash(JSON.stringify([time, match, before, reason, logRows, rows, previous]));
}

/** An archive's erasures, as of the last `refresh`. */
export class Erasures {
  readonly files: ErasureFile[] = [];
  /** The first record that is not as it was written. None after it counts. */
  damaged: { file: string; problem: 'missing' | 'changed' } | null = null;
  private readonly dir: string;
  private readonly salt: string;
  private readonly byRow = new Map<string, ErasureFile>();

  constructor(dir: string, salt: string) {
    this.dir = dir;
    this.salt = salt;
    const last = namesIn(dir, ERASURES).findLast((name) => /^\d+\.json$/.test(name));
    this.refresh();
    if (Number.parseInt(last ?? '0', 10) > this.files.length) {
      this.damaged ??= { file: nameOf(this.files.length), problem: 'missing' };
    }
  }

  /** Reads the records that have been added. It is cheap enough to call before each use of a kept file. */
  refresh(): this {
    while (!this.damaged && existsSync(join(this.dir, nameOf(this.files.length)))) {
      const name = nameOf(this.files.length);
      const file = (readJson<ErasureFile>(this.dir, name) ?? {}) as ErasureFile;
      if (file.check !== checkOf(file) || file.previous !== this.lastCheck || !Array.isArray(file.rows)) {
        this.damaged = { file: name, problem: 'changed' };
      } else {
        this.files.push(file);
        for (const row of file.rows) this.byRow.set(row, file);
      }
    }
    return this;
  }

  /** Like `refresh`, but a damaged record throws, since to pass over it could bring back an erased page. */
  current(): this {
    const { damaged } = this.refresh();
    if (damaged) throw new Error(`${damaged.file} is ${damaged.problem}`);
    return this;
  }

  /** The erasure that took the files of the row with this check. */
  of(check: string): ErasureFile | undefined {
    return this.byRow.get(check);
  }

  /** The record is on disk when this returns. Of two processes that race, the second takes the next number. */
  append(fields: Omit<ErasureFile, 'previous' | 'check'>): void {
    for (let created = false; !created; ) {
      const file = { ...fields, previous: this.current().lastCheck };
      created = createOnce(this.dir, nameOf(this.files.length), asJson({ ...file, check: checkOf(file) }));
    }
    for (const name of [ERASURES, '.']) forceToDisk(this.dir, name);
    this.refresh();
  }

  private get lastCheck(): string {
    return this.files.at(-1)?.check ?? this.salt;
  }
}

// The record of an erasure comes first, and from then on the pages count as gone. Their files are removed after it. If
// the erasure is killed meanwhile, any later one removes the rest.

/** Where files wait between their shelves and their deletion, under their own names. */
export const BIN = 'erasing';

const START_OF_DAY = '00:00:00';

const CHECKS = {
  match: aMatch,
  before: expecting('a Date or an ISO date', (value) => !Number.isNaN(parseTime(value, START_OF_DAY))),
  reason: someText,
  keepFetching: aBoolean,
  dryRun: aBoolean,
};

/** What an erasure needs of a view. */
interface Erasable {
  dir: string;
  salt: string;
  isWhole: boolean;
  erasures: Erasures;
  rows(): AsyncIterable<ArchiveRow>;
}

interface Plan {
  logRows: number;
  rows: Pick<ArchiveRow, 'line' | 'time' | 'url' | 'check'>[];
  /** The files that only erased rows name, by this erasure or an earlier one, and those that never got their row. */
  unneeded: string[];
  sharedFiles: number;
}

/** A run that was killed or met a full disk may have put a page on its shelf and never logged it. */
function mayLackRows(dir: string): string[] {
  const isOpen = (file: ReturnType<typeof readRun>): boolean => typeof file !== 'string' && !file.end;
  if (!runIds(dir).some((id) => isOpen(readRun(dir, id)))) return [];
  const names = ['bodies', 'headers'].flatMap((shelf) => namesIn(dir, shelf).map((name) => `${shelf}/${name}`));
  return names.filter((name) => /\/[0-9a-f]{64}$/.test(name));
}

/** robots.txt is never erased: it is the site's published rules, and the audit rests on it. */
async function plan(view: Erasable, isChosen: (row: ArchiveRow) => boolean): Promise<Plan> {
  const rows: Plan['rows'] = [];
  const [chosen, earlier, needed] = [new Set<string>(), new Set<string>(), new Set<string>()];
  let logRows = 0;
  for await (const row of view.rows()) {
    logRows++;
    const names = namesOf(row);
    const goes = !row.erased && row.kind !== 'robots' && names.length > 0 && isChosen(row);
    if (goes) rows.push({ line: row.line, time: row.time, url: row.url, check: row.check });
    for (const name of names) (goes ? chosen : row.erased ? earlier : needed).add(name);
  }
  const isUnneeded = (name: string): boolean => !needed.has(name) && existsSync(join(view.dir, name));
  const unneeded = [...new Set([...chosen, ...earlier, ...mayLackRows(view.dir)])].filter(isUnneeded);
  return { logRows, rows, unneeded, sharedFiles: [...chosen].filter((name) => needed.has(name)).length };
}

function move(dir: string, from: string, to: string): void {
  try {
    inFolderOf(dir, join(dir, to), () => renameSync(join(dir, from), join(dir, to)));
  } catch (error) {
    // Another erasure was quicker.
    nullIfAbsent(error);
  }
}

/**
 * Removes files with no lock, though a writer may be adding a row that names one of them. If that row is in the log
 * when it is read here, the file is put back. If it comes later, the writer finds the file gone and writes it again.
 */
async function removeFiles(view: Erasable, unneeded: readonly string[]): Promise<number> {
  const { dir } = view;
  for (const name of unneeded) move(dir, name, `${BIN}/${name}`);
  const binned = new Set(SHELVES.flatMap((shelf) => namesIn(dir, `${BIN}/${shelf}`).map((name) => `${shelf}/${name}`)));
  if (binned.size === 0) return 0;
  for await (const row of view.rows()) {
    for (const name of row.erased ? [] : namesOf(row)) if (binned.delete(name)) move(dir, `${BIN}/${name}`, name);
  }
  for (const name of binned) rmSync(join(dir, BIN, name), { force: true });
  for (const shelf of SHELVES) for (const folder of [shelf, `${BIN}/${shelf}`]) forceToDisk(dir, folder);
  return binned.size;
}

export async function erase(view: Erasable, options: EraseOptions): Promise<EraseResult> {
  checkFields(options, 'options', CHECKS);
  const { match: entries, before, reason, keepFetching = false, dryRun = false } = options;
  if (entries === undefined && before === undefined) throw new TypeError('Invalid options: give match or before');
  if (!view.isWhole) throw new TypeError('The result of asOf() cannot be erased from; use `before`');
  const match = entries === undefined ? null : new Match(entries, view.salt);
  const until = before === undefined ? null : parseTime(before, START_OF_DAY);
  const nearMisses = match && new NearMisses(match);
  const isChosen = (row: ArchiveRow): boolean => {
    if (!(Date.parse(row.time) < (until ?? Infinity))) return false;
    if (!match || match.has(row)) return true;
    nearMisses?.add(row);
    return false;
  };
  const optedOut = keepFetching ? null : match;
  try {
    // On a full disk, this makes room for the records.
    if (!dryRun) removeLeftovers(view.dir);
    // The opt-out comes before the erasure, so that a gate that is at work keeps no new copy meanwhile.
    if (optedOut && !dryRun) new OptOuts(view.dir, view.salt).add(optedOut.entries);
    const { logRows, rows, unneeded, sharedFiles } = await plan(view, isChosen);
    if (!dryRun && rows.length > 0) {
      raiseFormat(view.dir);
      view.erasures.append({
        time: new Date().toISOString(),
        match: match?.shownEntries ?? null,
        before: until === null ? null : new Date(until).toISOString(),
        reason: reason === undefined ? null : scrubText(reason),
        logRows,
        rows: rows.map(({ check }) => check),
      });
    }
    const files = dryRun ? unneeded.length : await removeFiles(view, unneeded);
    return {
      dryRun,
      rows: rows.map(({ line, time, url }) => ({ line, time, url })),
      files,
      sharedFiles,
      optedOut: optedOut?.shownEntries ?? [],
      nearMisses: nearMisses?.list() ?? [],
    };
  } catch (error) {
    throw error instanceof ArchiveError ? error : new ArchiveError('write', view.dir, error);
  }
}
