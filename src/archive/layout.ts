import { createHash, randomUUID } from 'node:crypto';
import {
  closeSync,
  constants,
  copyFileSync,
  existsSync,
  fsync,
  fsyncSync,
  linkSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { stat } from 'node:fs/promises';
import { hostname } from 'node:os';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { describeError, jsonOrNull, printable } from '../support/text.js';

// An archive's folder: what lies where, and how a file is written so that a crash leaves all of it or none.

/** An earlier archive is read as it is, and gets this number when it is next written to. */
export const FORMAT = 3;
export const MANIFEST = 'archive.json';
export const LOG = 'fetchlog.csv';
export const OPT_OUTS = 'opt-out.txt';
export const RUNS = 'runs';
export const ERASURES = 'erasures';
/** Files that are still being written. No row points here. */
export const DRAFTS = 'drafts';

/** Each holds plain files, named by their sha256. */
export const SHELVES = ['bodies', 'headers', 'robots'] as const;
export type Shelf = (typeof SHELVES)[number];

interface Manifest {
  format: number;
  /** Keys the hashes of URLs, so that they cannot be matched across archives. */
  salt: string;
}

export class ArchiveError extends Error {
  override readonly name = 'ArchiveError';
  readonly code: string;

  constructor(action: 'open' | 'read' | 'write', dir: string, cause: unknown) {
    const message = `Cannot ${action === 'write' ? 'write to' : action} the archive ${dir}: ${describeError(cause)}`;
    super(printable(message), cause instanceof Error ? { cause } : {});
    this.code = `ERR_ARCHIVE_${action.toUpperCase()}`;
  }
}

export function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** For `catch`: a file that is not there gives null. */
export function nullIfAbsent(error: unknown): null {
  if (codeOf(error) === 'ENOENT') return null;
  throw error;
}

export function findManifest(dir: string): Manifest | null {
  const manifest = readJson<Manifest>(dir, MANIFEST);
  if (manifest === undefined) return null;
  const { format, salt } = manifest ?? {};
  if (Number(format) > FORMAT) {
    throw new Error(`its format ${format} is newer than this release reads (format ${FORMAT}); upgrade gated-fetch`);
  }
  if (!Number.isInteger(format) || !format || format < 1 || typeof salt !== 'string') {
    throw new Error(`${MANIFEST} is damaged`);
  }
  return { format, salt };
}

export async function readManifest(dir: string): Promise<Manifest> {
  const manifest = findManifest(dir);
  if (manifest) return manifest;
  throw new Error((await stat(dir).catch(nullIfAbsent)) ? `the folder has no ${MANIFEST}` : 'no such folder');
}

/** From here on, a release that reads only earlier formats refuses the folder. */
export function raiseFormat(dir: string): void {
  const manifest = findManifest(dir);
  if (manifest && manifest.format < FORMAT) replaceFile(dir, MANIFEST, asJson({ ...manifest, format: FORMAT }));
}

export function asJson(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}

/** A new archive is its owner's alone. Later files are as open as the log, so that a shared archive stays shared. */
export function fileMode(dir: string): number {
  return ((statSync(join(dir, LOG), { throwIfNoEntry: false })?.mode ?? 0) & 0o666) | 0o600;
}

/** Folders are made when first needed, since git and some zip tools drop empty ones. */
export function inFolderOf<T>(dir: string, path: string, use: () => T): T {
  try {
    return use();
  } catch (error) {
    if (codeOf(error) !== 'ENOENT') throw error;
    const mode = fileMode(dir);
    // Whoever may read the files may enter their folder.
    mkdirSync(dirname(path), { recursive: true, mode: mode | ((mode & 0o444) >> 2) });
    return use();
  }
}

/** The names in one of the archive's folders, in order. */
export function namesIn(dir: string, folder: string): string[] {
  try {
    return readdirSync(join(dir, folder)).sort();
  } catch (error) {
    return nullIfAbsent(error) ?? [];
  }
}

/** These errors mean that there is nothing to force, or that the system cannot, as with a folder on Windows. */
const CANNOT_FORCE = ['ENOENT', 'EINVAL', 'EISDIR', 'EPERM', 'EACCES', 'ENOTSUP'];
const FLAGS_TO_FORCE = process.platform === 'win32' ? 'r+' : 'r';

/** Waits until a file, or a folder's list of names, would survive a power cut. */
export function forceToDisk(dir: string, name: string): void {
  try {
    const fd = openSync(join(dir, name), FLAGS_TO_FORCE);
    try {
      fsyncSync(fd);
    } finally {
      closeSync(fd);
    }
  } catch (error) {
    if (!CANNOT_FORCE.includes(codeOf(error) ?? '')) throw error;
  }
}

export async function forceToDiskAsync(dir: string, name: string): Promise<void> {
  try {
    // To open and close a file takes less time than a trip to the thread pool.
    const fd = openSync(join(dir, name), FLAGS_TO_FORCE);
    await promisify(fsync)(fd).finally(() => closeSync(fd));
  } catch (error) {
    if (!CANNOT_FORCE.includes(codeOf(error) ?? '')) throw error;
  }
}

let host: string | undefined;

/** Tells this machine's drafts from those of another that shares the folder. */
export function thisHost(): string {
  host ??= createHash('sha256').update(hostname()).digest('hex').slice(0, 8);
  return host;
}

/** A draft's name says which process is writing it, so that another can tell when it has been abandoned. */
export function draftName(): string {
  return `${thisHost()}.${process.pid}.${randomUUID()}`;
}

export function draftPath(dir: string): string {
  return join(dir, DRAFTS, draftName());
}

/** Gives the path of a new draft. With `flush`, it is on disk. If the disk is full, no part of it stays. */
export function writeDraft(dir: string, content: string | Uint8Array, flush = false): string {
  const draft = draftPath(dir);
  try {
    inFolderOf(dir, draft, () => writeFileSync(draft, content, { flush, mode: fileMode(dir) }));
  } catch (error) {
    if (existsSync(draft)) rmSync(draft);
    throw error;
  }
  return draft;
}

/** The file appears whole or not at all, and is on disk when this returns. */
export function replaceFile(dir: string, name: string, content: string): void {
  const [draft, path] = [writeDraft(dir, content, true), join(dir, name)];
  inFolderOf(dir, path, () => renameSync(draft, path));
  forceToDisk(dir, dirname(name));
}

export function linkOrCopy(from: string, to: string): void {
  try {
    linkSync(from, to);
  } catch {
    // Some file systems have no hard links.
    copyFileSync(from, to, constants.COPYFILE_EXCL);
  }
}

/** The file appears whole or not at all. Of two processes that race, one wins, and the other gets false. */
export function createOnce(dir: string, name: string, content: string): boolean {
  const [draft, path] = [writeDraft(dir, content, true), join(dir, name)];
  try {
    inFolderOf(dir, path, () => linkOrCopy(draft, path));
    return true;
  } catch (error) {
    if (codeOf(error) !== 'EEXIST') throw error;
    return false;
  } finally {
    rmSync(draft, { force: true });
  }
}

/** Reads one of the archive's small files. Undefined if it is missing, and null if it is not JSON. */
export function readJson<T>(dir: string, name: string): Partial<T> | null | undefined {
  try {
    // `trim` drops the byte order mark that an editor may have added.
    return jsonOrNull(readFileSync(join(dir, name), 'utf8').trim()) as Partial<T> | null;
  } catch (error) {
    return nullIfAbsent(error) ?? undefined;
  }
}
