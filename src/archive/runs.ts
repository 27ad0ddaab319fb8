import { randomUUID } from 'node:crypto';
import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { Scrubber, withoutCredentials } from '../gate/scrub.js';
import type { Settings } from '../gate/settings.js';
import type { RunFacts } from '../gate/stores.js';
import { VERSION } from '../identity/identity.js';
import { yieldToLoop } from '../support/async.js';
import { upgradeIfOld } from './format-1.js';
import { namesOf } from './kept-files.js';
import { redactionKey } from './keys.js';
import { asJson, forceToDisk, forceToDiskAsync, LOG, namesIn, RUNS, readJson, replaceFile, SHELVES } from './layout.js';
import { appendLine, formatRow, linesOf, parseRow, type RowFields, rowOf, shortHash } from './log.js';
import { describeSpared, scrubEntries } from './scrub.js';
import type { ArchiveRun } from './types.js';

// A run is what one gate wrote: a file of its settings, and a chain of rows in the log.

export type RunStart = Omit<ArchiveRun, 'id' | 'closedAt' | 'rows' | 'backoff'>;

interface RunEnd {
  closedAt: string;
  rows: number;
  lastCheck: string;
}

/** A run's file. Its name, which rows give as their run, is a hash of `nonce` and `start`. */
export interface RunFile {
  nonce: string;
  start: RunStart;
  end: RunEnd | null;
  /** A hash of the other fields. */
  check: string;
}

/** To read so many lines of the log holds up the event loop for a few milliseconds. */
const LINES_PER_BATCH = 200;
/** Enough to keep Node's four threads busy. Each of these files takes a descriptor. */
const FORCED_AT_ONCE = 16;
const RUN_ID = /^[0-9a-f]{16}$/;

const idOf = ({ nonce, start }: Partial<RunFile>): string => shortHash(JSON.stringify([nonce, start]));
const checkOf = ({ nonce, start, end }: Partial<RunFile>): string => shortHash(JSON.stringify([nonce, start, end]));

/** What holds for a run whose release did not note these. */
const UNNOTED = {
  backoff: true,
  paceBy: 'host',
  allow: null,
  deny: [],
  verbatim: [],
  signing: null,
  command: null,
  spared: null,
} satisfies Partial<ArchiveRun>;

/** JSON has no Infinity. */
const limitOf = (value: number): number | null => (Number.isFinite(value) ? value : null);

/** What an archive notes of a gate. Each field is named here, so that no secret gets in with a new option. */
export function describeRun(settings: Settings, salt: string): Omit<RunStart, keyof RunFacts> {
  const { identity, redact } = settings;
  const scrubber = new Scrubber(redact ?? {});
  return {
    startedAt: new Date().toISOString(),
    version: VERSION,
    label: settings.label,
    // The collector's own address stays, since it is how it told sites who it was.
    userAgent: withoutCredentials(identity.userAgent),
    provider: identity.provider,
    tokens: identity.tokens,
    forbidding: identity.forbidding,
    access: settings.access,
    uses: settings.uses,
    acceptedLicenses: settings.acceptedLicenses.map((url) => withoutCredentials(url)),
    keepBodies: settings.keepBodies,
    revalidate: settings.revalidate,
    minDelayMs: settings.minDelayMs,
    maxDelayMs: limitOf(settings.maxDelayMs),
    challengeTtlMs: settings.challengeTtlMs,
    maxPending: limitOf(settings.maxPending),
    quotas: settings.quotas.map(({ origin, requests, perMs }) => ({ origin: new URL(origin).origin, requests, perMs })),
    paceAfterRobots: settings.paceAfterRobots,
    robotsTtlMs: settings.robotsTtlMs,
    paceBy: settings.paceBy,
    allow: settings.allow && scrubEntries(settings.allow.entries),
    deny: scrubEntries(settings.deny.entries),
    verbatim: scrubEntries(settings.verbatim.entries),
    exempt: [...settings.exempt].map(([origin, reason]) => ({ origin, reason: scrubber.text(reason) })),
    redactionKey: redact && redactionKey(salt, redact),
    spared: redact && describeSpared(salt, redact),
  };
}

/** The run's file as it was before the run closed. */
export function whileOpen({ nonce, start }: RunFile): RunFile {
  return { nonce, start, end: null, check: checkOf({ nonce, start, end: null }) };
}

export function nameOfRun(id: string): string {
  return `${RUNS}/${id}.json`;
}

export function readRun(dir: string, id: string): RunFile | 'missing' | 'changed' {
  const file = RUN_ID.test(id) ? readJson<RunFile>(dir, nameOfRun(id)) : undefined;
  if (file === undefined) return 'missing';
  return file && idOf(file) === id && checkOf(file) === file.check ? (file as RunFile) : 'changed';
}

export function runIds(dir: string): string[] {
  return namesIn(dir, RUNS)
    .map((name) => name.replace(/\.json$/, ''))
    .filter((id) => RUN_ID.test(id));
}

export function runOf(id: string, { start, end }: RunFile): ArchiveRun {
  return { id, ...UNNOTED, ...start, closedAt: end?.closedAt ?? null, rows: end?.rows ?? null };
}

/** Appends one run's rows, each chained to the one before. The run's file is written before the first. */
export class RunLog {
  private readonly dir: string;
  private readonly head: Pick<RunFile, 'nonce' | 'start'>;
  private readonly id: string;
  /** The offset in the log of the rows whose files may not be on disk yet. Null until the run has begun. */
  private unforcedFrom: number | null = null;
  private rows = 0;
  private lastCheck = '';

  constructor(dir: string, start: RunStart) {
    this.dir = dir;
    this.head = { nonce: randomUUID(), start: structuredClone(start) };
    this.id = idOf(this.head);
  }

  append(fields: RowFields): void {
    if (this.unforcedFrom === null) {
      upgradeIfOld(this.dir);
      this.save(null);
      this.unforcedFrom = statSync(join(this.dir, LOG)).size;
    }
    // The first row points at the run itself, so that no row's last cell is empty.
    const { line, check } = formatRow({ ...fields, run: this.id, previous_check: this.lastCheck || this.id });
    appendLine(this.dir, line);
    this.rows++;
    this.lastCheck = check;
  }

  /** Forces the run's files to disk without blocking the event loop, which leaves `close` little to do. */
  async prepareToClose(): Promise<void> {
    const limit = pLimit(FORCED_AT_ONCE);
    for (const names of this.unforcedFiles()) {
      await limit.map(names, (name) => forceToDiskAsync(this.dir, name));
      await yieldToLoop();
    }
  }

  /** Notes the last row, so that a log that is cut short shows. All that the note vouches for is on disk before it. */
  close(): void {
    if (!this.hasRows) return;
    for (const names of this.unforcedFiles()) for (const name of names) forceToDisk(this.dir, name);
    this.save({ closedAt: new Date().toISOString(), rows: this.rows, lastCheck: this.lastCheck });
  }

  /** A program may delete its archive before it exits, and must not find the folder made again. */
  private get hasRows(): boolean {
    return this.unforcedFrom !== null && existsSync(join(this.dir, LOG));
  }

  /**
   * Reads the names of the run's files back from the log, in batches, so that memory stays flat and the log is closed
   * between them. A batch counts as forced when the next is asked for.
   */
  private *unforcedFiles(): Generator<Set<string>> {
    for (let lines = LINES_PER_BATCH; lines === LINES_PER_BATCH && this.hasRows; ) {
      const names = new Set<string>();
      let offset = this.unforcedFrom as number;
      lines = 0;
      for (const { text, next } of linesOf(this.dir, { line: 0, offset })) {
        const cells = text.includes(this.id) && parseRow(text);
        for (const name of cells ? namesOf(rowOf(cells, 0, false)) : []) names.add(name);
        offset = next ?? offset;
        if (++lines === LINES_PER_BATCH) break;
      }
      yield names;
      this.unforcedFrom = offset;
    }
    yield new Set([...SHELVES, LOG, '.']);
  }

  private save(end: RunEnd | null): void {
    const file = { ...this.head, end };
    replaceFile(this.dir, nameOfRun(this.id), asJson({ ...file, check: checkOf(file) }));
  }
}
