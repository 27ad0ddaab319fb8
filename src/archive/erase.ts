import { existsSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { scrubText } from '../gate/scrub.js';
import { aBoolean, checkFields, expecting, someText } from '../support/expect.js';
import { namesOf } from './kept-files.js';
import { ArchiveError, forceToDisk, inFolderOf, namesIn, nullIfAbsent, raiseFormat, SHELVES } from './layout.js';
import { removeLeftovers } from './leftovers.js';
import { aMatch, Match, NearMisses, parseTime } from './match.js';
import { OptOuts } from './opt-outs.js';
import { readRun, runIds } from './runs.js';
import type { ArchiveRow, EraseOptions, EraseResult } from './types.js';
import type { View } from './view.js';

// Erases pages. The record comes first, and from then on the pages count as gone. Their files are removed after it. If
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

interface Plan {
  logRows: number;
  rows: Pick<ArchiveRow, 'line' | 'time' | 'url' | 'check'>[];
  /** The files that only erased rows name, by this erasure or an earlier one, and those that never got their row. */
  unneeded: string[];
  sharedFiles: number;
}

/** A run that was killed or met a full disk may have put a page on its shelf and never logged it. */
function filesThatMayLackRows(dir: string): string[] {
  const isOpen = (file: ReturnType<typeof readRun>): boolean => typeof file !== 'string' && !file.end;
  if (!runIds(dir).some((id) => isOpen(readRun(dir, id)))) return [];
  const names = ['bodies', 'headers'].flatMap((shelf) => namesIn(dir, shelf).map((name) => `${shelf}/${name}`));
  return names.filter((name) => /\/[0-9a-f]{64}$/.test(name));
}

/** robots.txt is never erased: it is the site's published rules, and the audit rests on it. */
async function plan(view: View, isChosen: (row: ArchiveRow) => boolean): Promise<Plan> {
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
  const unneeded = [...new Set([...chosen, ...earlier, ...filesThatMayLackRows(view.dir)])].filter(isUnneeded);
  // Unrelated pages often have the same headers, so only a body that stays is worth telling of.
  const sharedFiles = [...chosen].filter((name) => name.startsWith('bodies/') && needed.has(name)).length;
  return { logRows, rows, unneeded, sharedFiles };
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
async function removeFiles(view: View, unneeded: readonly string[]): Promise<number> {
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

export async function erase(view: View, options: EraseOptions): Promise<EraseResult> {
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
