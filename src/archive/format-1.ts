import { randomUUID } from 'node:crypto';
import { appendFileSync, renameSync, rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { keyOf } from './keys.js';
import { asJson, createOnce, fileMode, LOG, nullIfAbsent, raiseFormat, readJson } from './layout.js';
import {
  type Cells,
  endingFor,
  formatOfLog,
  HEADER_LINE,
  type Line,
  linesOf,
  PADDING,
  parseRow,
  shortHash,
} from './log.js';
import { formatSpans, guessSpans } from './scrub.js';

// All that is particular to format 1, which had fewer columns and no runs: how its rows are read, how its log is
// upgraded, and how far that log can be checked.

/** Stands in a variant for the headers of a request that noted none. */
export const UNKNOWN_HEADERS = 'unknown-headers';

/** Fills in the cells that a row of format 1 lacks, as far as they can be told. Other rows pass as they are. */
export function inTodaysForm(cells: Cells, salt: string): Cells {
  const { run, url, url_key, row_check } = cells;
  if (run || !url_key) return cells;
  return {
    ...cells,
    url_scrubbed: keyOf(salt, url) === url_key ? '' : formatSpans(guessSpans(url)),
    // Any row may have been for other headers than the rest, so each is a variant of its own.
    request_header_keys: `${UNKNOWN_HEADERS}=${row_check}`,
  };
}

const UPGRADE = 'upgrade.json';
const BATCH_CHARACTERS = 1024 * 1024;

interface Upgrade {
  /** The file that took the old log's place. */
  from: string;
  /** The last line of format 1. */
  lines: number;
  /** Chains those lines, so that from now on a change among them shows too. */
  check: string;
}

function chainLine(check: string, text: string): string {
  return shortHash(`${check}\n${text}`);
}

function widened({ text, next }: Line): string {
  return next !== null || parseRow(text) ? text + PADDING : text + endingFor(text).trimEnd();
}

function writeWideCopy(dir: string, from: string): Upgrade {
  const upgrade = { from, lines: 1, check: '' };
  const mode = fileMode(dir);
  let batch = HEADER_LINE;
  for (const line of linesOf(dir)) {
    if (line.line === 1 || line.text.trim() === '') continue;
    const text = widened(line);
    upgrade.lines++;
    upgrade.check = chainLine(upgrade.check, text);
    batch += `${text}\n`;
    if (batch.length < BATCH_CHARACTERS) continue;
    appendFileSync(join(dir, from), batch, { mode });
    batch = '';
  }
  appendFileSync(join(dir, from), batch, { mode, flush: true });
  return upgrade;
}

/**
 * Gives a log of format 1 the new columns, empty, so that any CSV reader can read old and new rows together.
 * It needs no lock: each process makes a copy, the first to create upgrade.json names the one that counts, and
 * that one can be renamed only once. Whoever comes after a kill finishes the job.
 */
export function upgradeIfOld(dir: string): void {
  raiseFormat(dir);
  if (formatOfLog(dir) !== 1) return;
  const own = `${LOG}.${randomUUID()}`;
  try {
    createOnce(dir, UPGRADE, asJson(writeWideCopy(dir, own)));
  } catch (error) {
    rmSync(join(dir, own), { force: true });
    throw error;
  }
  const chosen = basename(String(readJson<Upgrade>(dir, UPGRADE)?.from));
  if (chosen !== own) rmSync(join(dir, own));
  try {
    renameSync(join(dir, chosen), join(dir, LOG));
  } catch (error) {
    nullIfAbsent(error);
  }
  if (formatOfLog(dir) === 1) throw new Error(`${LOG} is of format 1 again; delete ${UPGRADE} to upgrade it anew`);
}

/** Follows the lines of format 1 at the start of a log. */
export class OldLines {
  private readonly upgrade: Partial<Upgrade> | null | undefined;
  private readonly isUpgraded: boolean;
  private lines = 1;
  private check = '';

  constructor(dir: string) {
    this.isUpgraded = formatOfLog(dir) !== 1;
    this.upgrade = this.isUpgraded ? readJson<Upgrade>(dir, UPGRADE) : undefined;
  }

  /** Takes each line of the log in turn. It gives the line as format 1 had it, or null for a later one. */
  add(text: string): string | null {
    if (!this.isUpgraded) return text;
    if (this.lines >= (this.upgrade?.lines ?? 0)) return null;
    this.lines++;
    this.check = chainLine(this.check, text);
    return text.slice(0, -PADDING.length);
  }

  /** At the log's end: what is wrong with those lines, or null. */
  get problem(): string | null {
    const differs = this.upgrade !== undefined && this.upgrade?.check !== this.check;
    return differs ? `the rows of format 1 are not those that ${UPGRADE} notes` : null;
  }
}
