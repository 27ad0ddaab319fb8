import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { asJson, createOnce, ERASURES, forceToDisk, namesIn, readJson } from './layout.js';
import { shortHash } from './log.js';
import type { Erasure } from './types.js';

// The records of erasures. They lie beside the log, so that no row is rewritten, and each is chained to the one before.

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
