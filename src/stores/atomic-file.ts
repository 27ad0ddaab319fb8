import { randomUUID } from 'node:crypto';
import { linkSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isRecord } from '../support/expect.js';
import { jsonOrNull } from '../support/text.js';

// Small files that processes share with no lock, which a killed process could leave behind. The calls are
// synchronous: they take microseconds, hold one descriptor at a time, and are done before the process can exit.

const VERSION = /^state-(\d+)\.json$/;
const MOST_TRIES = 100;

/** Undefined if the call fails with one of these codes. */
function unless<T>(codes: readonly string[], call: () => T): T | undefined {
  try {
    return call();
  } catch (error) {
    if (codes.includes((error as NodeJS.ErrnoException).code ?? '')) return undefined;
    throw error;
  }
}

const textIn = (path: string): string | undefined => unless(['ENOENT'], () => readFileSync(path, 'utf8'));

/** A reader sees all of the file or none. Only the owner can read it, since it tells which sites were visited. */
function publish(dir: string, name: string, value: unknown, place: (from: string, to: string) => void): true {
  const draft = join(dir, `${randomUUID()}.tmp`);
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  try {
    writeFileSync(draft, JSON.stringify(value), { mode: 0o600 });
    place(draft, join(dir, name));
    return true;
  } finally {
    rmSync(draft, { force: true });
  }
}

export function writeExpiring(dir: string, name: string, text: string, ttlMs: number): void {
  publish(dir, name, { text, expiresAt: Date.now() + ttlMs }, renameSync);
}

/** Null if the file is missing, damaged or expired. */
export function readExpiring(path: string): string | null {
  const text = textIn(path);
  if (text === undefined) return null;
  const entry = jsonOrNull(text);
  if (isRecord(entry) && Date.now() < Number(entry.expiresAt)) return String(entry.text);
  // The folder may be read-only.
  unless(['EACCES', 'EPERM', 'EROFS'], () => rmSync(path, { force: true }));
  return null;
}

/** Throws unless the folder can be made, and takes files and hard links. */
export function requireWritable(dir: string): void {
  const name = `${randomUUID()}.tmp`;
  publish(dir, name, null, linkSync);
  rmSync(join(dir, name));
}

const nameOf = (version: number): string => `state-${version}.json`;

/** Newest first. */
function versionsIn(dir: string): number[] {
  const names = unless(['ENOENT'], () => readdirSync(dir)) ?? [];
  return names.flatMap((name) => VERSION.exec(name)?.slice(1).map(Number) ?? []).sort((a, b) => b - a);
}

interface Update<Result> {
  /** Left out if nothing has changed. */
  state?: unknown;
  result: Result;
}

/**
 * Changes the folder's state atomically. Each version is a file with the next number, and making a hard link
 * fails if another process has taken that name. `change` gets undefined if there is no state, and null if it
 * is damaged. It may run again, on a state that it has changed itself.
 */
export function updateState<Result>(dir: string, change: (state: unknown) => Update<Result>): Result {
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    const [version = 0] = versionsIn(dir);
    const text = version > 0 ? textIn(join(dir, nameOf(version))) : undefined;
    // Another process has written a newer version since the folder was listed.
    if (version > 0 && text === undefined) continue;
    const { state, result } = change(text === undefined ? undefined : jsonOrNull(text));
    if (state === undefined) return result;
    if (!unless(['EEXIST', 'ENOENT'], () => publish(dir, nameOf(version + 1), state, linkSync))) continue;
    // The link also succeeds if others have written newer versions and removed this one, and then the update is lost.
    const [newest, ...older] = versionsIn(dir);
    for (const old of older) rmSync(join(dir, nameOf(old)), { force: true });
    if (newest === version + 1) return result;
  }
  throw new Error(`${dir} changes too often to be updated`);
}
