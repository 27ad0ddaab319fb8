import { type ArchiveHooks, hooksOf } from '../gate/stores.js';
import { yieldToLoop } from '../support/async.js';
import { invalid, isRecord } from '../support/expect.js';
import { Erasures } from './erasures.js';
import { inTodaysForm } from './format-1.js';
import { CREDENTIALS } from './keys.js';
import { LOG } from './layout.js';
import {
  type Cells,
  formatOfHeader,
  isCutOff,
  type Line,
  linesOf,
  type Position,
  parseRow,
  rowOf,
  START,
  UnusableLog,
} from './log.js';
import { parseTime } from './match.js';
import { nameOfRun, readRun, runIds, runOf } from './runs.js';
import type { Archive, ArchiveRow, ArchiveRun } from './types.js';

// Reads an archive back, whole or as it stood at some point.

const LINES_PER_PAUSE = 100;

/** The end of a message about a wrong name of a run. */
export function suggestRuns(runs: readonly ArchiveRun[]): string {
  const latest = [...new Set(runs.map(({ id, label }) => label ?? id))].slice(-10).join(', ');
  return `a run's label or id${latest && ` (such as ${latest})`}`;
}

type SoundEntry = Line & { cells: Cells };
export type LogEntry = SoundEntry | (Line & { cells: null; flaw: 'cut off' | 'changed' });

export class View {
  readonly dir: string;
  readonly salt: string;
  /** Every erasure, even those after this view's point in time, so that no view brings back what was erased. */
  readonly erasures: Erasures;
  /** The latest time of a row. */
  readonly until: number;
  /** The runs that each `asOf(label)` named. The view ends at the last row of the set that ends first. */
  private readonly lastRuns: readonly ReadonlySet<string>[];

  constructor(dir: string, salt: string, until: number = Infinity, lastRuns: readonly ReadonlySet<string>[] = []) {
    this.dir = dir;
    this.salt = salt;
    this.erasures = new Erasures(dir, salt);
    this.until = until;
    this.lastRuns = lastRuns;
  }

  get isWhole(): boolean {
    return this.until === Infinity && this.lastRuns.length === 0;
  }

  asOf(dateOrRun: unknown): View {
    const name = isRecord(dateOrRun) && 'id' in dateOrRun ? dateOrRun.id : dateOrRun;
    const runs = dateOrRun instanceof Date ? [] : this.startedRuns();
    const ids = runs.flatMap(({ id, label }) => (id === name || (label !== null && label === name) ? id : []));
    if (ids.length > 0) return new View(this.dir, this.salt, this.until, [...this.lastRuns, new Set(ids)]);
    const time = parseTime(name, '23:59:59.999');
    if (Number.isNaN(time)) throw invalid('date or run', `an ISO date, or ${suggestRuns(runs)}`, name);
    return new View(this.dir, this.salt, Math.min(time, this.until), this.lastRuns);
  }

  async *runs(): AsyncIterable<ArchiveRun> {
    const runs = this.startedRuns();
    if (this.lastRuns.length === 0) return yield* runs;
    const present = new Set<string>();
    for await (const { cells } of this.entries()) present.add(cells.run);
    yield* runs.filter(({ id }) => present.has(id));
  }

  async *rows(): AsyncIterable<ArchiveRow> {
    this.erasures.current();
    for await (const { cells, line } of this.entries()) yield this.rowOf(cells, line);
  }

  /** The sound rows of this view. It throws at one that was edited. */
  async *entries(): AsyncIterable<SoundEntry> {
    const lastLine = await this.lastLine();
    for await (const entry of this.log()) {
      if (entry.line > lastLine) return;
      if (entry.cells) {
        if (this.hasTime(entry.cells.time)) yield entry;
      } else if (entry.flaw === 'changed') {
        // Passing over it could bring back an older answer, or an older robots.txt that allowed more.
        throw new Error(`line ${entry.line} of ${LOG} is not as it was written`);
      }
    }
  }

  /** Every line of the whole log, sound or not, in constant memory. Throws `UnusableLog`. */
  async *log(from: Position = START): AsyncIterable<LogEntry> {
    for (const { line, offset, text, next } of linesOf(this.dir, from)) {
      if (line === 1 && !formatOfHeader(text)) throw new UnusableLog('changed');
      if (line % LINES_PER_PAUSE === 0) await yieldToLoop();
      if (line === 1 || text.trim() === '') continue;
      const cells = this.cellsIn(text);
      if (cells) yield { line, offset, text, next, cells };
      else yield { line, offset, text, next, cells, flaw: isCutOff(text, next === null) ? 'cut off' : 'changed' };
    }
  }

  cellsIn(text: string): Cells | null {
    const cells = parseRow(text);
    if (!cells) return null;
    // Release 0.3.0 had another name for the credentials.
    cells.request_header_keys = cells.request_header_keys.replace(' sec-credentials=', ` ${CREDENTIALS}=`);
    return inTodaysForm(cells, this.salt);
  }

  rowOf(cells: Cells, line: number): ArchiveRow {
    return rowOf(cells, line, this.erasures.of(cells.row_check) !== undefined);
  }

  hasTime(time: string): boolean {
    return this.until === Infinity || !(Date.parse(time) > this.until);
  }

  /** The line at which the log ended. */
  async lastLine(): Promise<number> {
    if (this.isWhole) return Infinity;
    const lines = this.lastRuns.map(() => 0);
    let lastInTime = 0;
    for await (const { cells, line } of this.log()) {
      if (!cells) continue;
      if (this.hasTime(cells.time)) lastInTime = line;
      for (const [index, ids] of this.lastRuns.entries()) if (ids.has(cells.run)) lines[index] = line;
    }
    return Math.min(lastInTime, ...lines);
  }

  private startedRuns(): ArchiveRun[] {
    const runs = runIds(this.dir).map((id) => {
      const file = readRun(this.dir, id);
      if (typeof file === 'string') throw new Error(`${nameOfRun(id)} is not as it was written`);
      return runOf(id, file);
    });
    const startOf = ({ startedAt }: ArchiveRun): number => Date.parse(startedAt);
    return runs.filter((run) => startOf(run) <= this.until).sort((a, b) => startOf(a) - startOf(b));
  }
}

/** What an archive holds for gates and for its own tools. */
export interface Hooks extends ArchiveHooks {
  view: View;
}

/** Takes an archive that has passed `anArchive`. */
export function viewOf(archive: Archive): View {
  return (hooksOf(archive) as Hooks).view;
}
