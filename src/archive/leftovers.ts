import { readFileSync, rmSync, statSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { codeOf, DRAFTS, draftName, namesIn, thisHost, writeDraft } from './layout.js';

// What a killed writer or export leaves behind. It may hold a page, so the next erasure or export removes it.

const OWNED_NAME = /([0-9a-f]{8})\.(\d+)\.[0-9a-f-]{36}$/;
/** Another machine's process cannot be seen, and a process id is used again in time. So a draft also goes by its age. */
const OLDEST_DRAFT_MS = 24 * 60 * 60 * 1000;

/** An export is written beside its destination under a hidden name. A draft of the archive notes the folder. */
const EXPORT_PREFIX = '.gated-fetch-';
const EXPORT_NOTE = 'Exporting to ';
const LONGEST_NOTE = 8192;

function isRunning(pid: number): boolean {
  try {
    // Signal 0 sends nothing, and only asks whether the process exists.
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === 'EPERM';
  }
}

function isAbandoned(path: string): boolean {
  const [, host, pid] = OWNED_NAME.exec(path) ?? [];
  // The drafts of release 0.3.0 and earlier name no process.
  if (!host || (host === thisHost() && !isRunning(Number(pid)))) return true;
  return Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? Infinity) > OLDEST_DRAFT_MS;
}

/** The hidden export that this draft is the note of, or null. A note from elsewhere can name no other file. */
function exportNotedIn(path: string): string | null {
  const stats = statSync(path, { throwIfNoEntry: false });
  const text = OWNED_NAME.test(path) && stats?.isFile() && stats.size < LONGEST_NOTE ? readFileSync(path, 'utf8') : '';
  return text.startsWith(EXPORT_NOTE) ? join(text.slice(EXPORT_NOTE.length), EXPORT_PREFIX + basename(path)) : null;
}

/** Removes the archive's abandoned drafts, and the unfinished exports that they note. */
export function removeLeftovers(dir: string): void {
  for (const path of namesIn(dir, DRAFTS).map((name) => join(dir, DRAFTS, name))) {
    if (!isAbandoned(path)) continue;
    const hidden = exportNotedIn(path);
    if (hidden) rmSync(hidden, { force: true });
    rmSync(path, { force: true, recursive: true });
  }
}

export interface ExportDraft {
  /** The name under which to write the export in its folder. */
  name: string;
  /** Call it when no file has that name any more. */
  forget(): void;
}

/** Clears up after earlier exports, and notes where the next one is being written. */
export function beginExport(dir: string, folder: string): ExportDraft {
  const isExport = (name: string): boolean => name.startsWith(EXPORT_PREFIX) && OWNED_NAME.test(name);
  try {
    for (const path of namesIn(folder, '.').flatMap((name) => (isExport(name) ? join(folder, name) : []))) {
      if (isAbandoned(path)) rmSync(path, { force: true });
    }
    removeLeftovers(dir);
    const note = writeDraft(dir, EXPORT_NOTE + resolve(folder));
    return { name: EXPORT_PREFIX + basename(note), forget: () => rmSync(note, { force: true }) };
  } catch {
    // An archive on a full or read-only disk can still be exported. The next export to this folder then clears up.
    return { name: EXPORT_PREFIX + draftName(), forget: () => {} };
  }
}
