import { createHash } from 'node:crypto';
import {
  closeSync,
  constants,
  createReadStream,
  existsSync,
  fstatSync,
  openSync,
  readSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { rename } from 'node:fs/promises';
import { devNull } from 'node:os';
import { join } from 'node:path';
import type { Body, HeaderMap } from '../http/message.js';
import { joined } from '../support/bytes.js';
import { ArchiveError, codeOf, draftPath, inFolderOf, linkOrCopy, type Shelf, writeDraft } from './layout.js';
import type { ArchiveRow } from './types.js';

// The bodies, headers and robots.txt files that rows name. Each is named by its hash, appears only when it is whole, and
// is checked against that hash before it is used.

/** Up to this size a file is read in one call. A larger one is streamed, once to check it and once to use it. */
const LARGEST_LOADED_BYTES = 4 * 1024 * 1024;
const SHA256 = /^[0-9a-f]{64}$/;

export interface KeptFile {
  /** From the archive's folder. */
  name: string;
  sha256: string;
}

/** A cell that is no hash names no file, so a log from elsewhere cannot point outside its archive. */
function fileOn(shelf: Shelf, sha256: string | null | undefined): KeptFile | null {
  return sha256 && SHA256.test(sha256) ? { name: `${shelf}/${sha256}`, sha256 } : null;
}

/** The files that a row names, even if it has been erased. */
export function filesOf(row: ArchiveRow): { content: KeptFile | null; headers: KeptFile | null } {
  return {
    content: fileOn(row.kind === 'robots' ? 'robots' : 'bodies', row.kept?.sha256),
    headers: fileOn('headers', row.headersSha256),
  };
}

export function namesOf(row: ArchiveRow): string[] {
  return Object.values(filesOf(row)).flatMap((file) => file?.name ?? []);
}

const isAbsence = (error: unknown): boolean => codeOf(error) === 'ENOENT' || codeOf(error) === 'ENOTDIR';

/** Null if there is no such file. */
export function sizeOf(path: string): number | null {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats?.isFile() ? stats.size : null;
  } catch (error) {
    if (isAbsence(error)) return null;
    throw error;
  }
}

/** A file that matches its hash. */
export interface Content {
  path: string;
  size: number;
  /** Null for a large file. */
  bytes: Buffer | null;
}

type Damage = 'missing' | 'changed';

function load(path: string): Content | null {
  let fd: number | undefined;
  try {
    // Without the flag, a pipe in a file's place would block for ever.
    fd = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    const stats = fstatSync(fd);
    if (!stats.isFile()) return null;
    const bytes = stats.size > LARGEST_LOADED_BYTES ? null : Buffer.allocUnsafe(stats.size);
    return { path, size: stats.size, bytes: bytes?.subarray(0, readSync(fd, bytes)) ?? null };
  } catch (error) {
    if (isAbsence(error)) return null;
    throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

export async function checkFile(dir: string, { name, sha256 }: KeptFile): Promise<Content | Damage> {
  const content = load(join(dir, name));
  if (!content) return 'missing';
  const hash = createHash('sha256');
  if (content.bytes) hash.update(content.bytes);
  else for await (const chunk of createReadStream(content.path)) hash.update(chunk);
  return hash.digest('hex') === sha256 ? content : 'changed';
}

/** A file is not as the row that names it says. */
export class DamagedFile extends Error {}

async function soundFile(dir: string, file: KeptFile | null): Promise<Content | null> {
  const content = file && (await checkFile(dir, file));
  if (typeof content === 'string') throw new DamagedFile(`the kept file ${file?.name} is ${content}`);
  return content;
}

/** The row's body or robots.txt, or null if it names none. Rejects with `DamagedFile`. */
export function readContent(dir: string, row: ArchiveRow): Promise<Content | null> {
  return soundFile(dir, filesOf(row).content);
}

export function openContent({ bytes, path }: Content): Body {
  return bytes ?? createReadStream(path);
}

export function headersIn(content: Content | null): HeaderMap | null {
  return content?.bytes ? JSON.parse(content.bytes.toString()) : null;
}

/** Rejects with `DamagedFile`. */
export async function readHeaders(dir: string, row: ArchiveRow): Promise<HeaderMap | null> {
  return headersIn(await soundFile(dir, filesOf(row).headers));
}

// A wide crawl can take every descriptor for its sockets. The archive has one file open at a time, so one
// descriptor held back is enough for it to go on.

let spare: number | null = null;

export function isOutOfDescriptors(error: unknown): boolean {
  return codeOf(error) === 'EMFILE' || codeOf(error) === 'ENFILE';
}

export function holdSpare(): void {
  try {
    spare ??= openSync(devNull, 'r');
  } catch {
    // Without it, writes wait until a descriptor is free.
  }
}

export function releaseSpare(): void {
  if (spare !== null) closeSync(spare);
  spare = null;
}

/** Runs a synchronous step, and once more with the spare descriptor if there was no other. */
export function withDescriptor<T>(step: () => T): T {
  try {
    return step();
  } catch (error) {
    if (!isOutOfDescriptors(error) || spare === null) throw error;
    releaseSpare();
    try {
      return step();
    } finally {
      holdSpare();
    }
  }
}

/** Up to this size a file waits in memory. */
const SMALL_FILE_BYTES = 256 * 1024;

const APPEND_ONLY = constants.O_WRONLY | constants.O_APPEND;

/**
 * A file that gets its name only when it is whole. It holds no descriptor. It keeps its content until its row is in the
 * log, since an erasure may meanwhile remove the same file on behalf of another row.
 */
export class Draft {
  private readonly dir: string;
  private readonly shelf: Shelf;
  private chunks: Uint8Array[] = [];
  private buffered = 0;
  /** Where the start of a large file waits. Null while all of it is in memory. */
  private path: string | null = null;
  private discarded = false;
  /** Where it has been put. */
  private target: string | null = null;

  constructor(dir: string, shelf: Shelf) {
    this.dir = dir;
    this.shelf = shelf;
  }

  /** The bytes must not change afterwards. */
  add(bytes: Uint8Array): this {
    if (!this.discarded) this.chunks.push(bytes);
    this.buffered += bytes.length;
    return this;
  }

  flushIfLarge(): void {
    if (this.discarded || this.buffered <= SMALL_FILE_BYTES) return;
    try {
      withDescriptor(() => this.flush());
    } catch (error) {
      if (isOutOfDescriptors(error)) return;
      this.discard();
      throw new ArchiveError('write', this.dir, error);
    }
  }

  /** To replace an earlier copy of a large file takes long. If it fails, `keep` tries again and reports the error. */
  prepare(sha256: string): Promise<void> | null {
    if (this.path === null) return null;
    const target = join(this.dir, this.shelf, sha256);
    if (this.discarded || !existsSync(target)) return null;
    const move = async (): Promise<void> => {
      const whole = this.writeWhole();
      await rename(whole, target).finally(() => rmSync(whole, { force: true }));
      this.target = target;
    };
    return move().catch(() => {});
  }

  /**
   * Gives the file its name. False if a write had failed, and so there is no file. It can be called again after it has
   * thrown for want of a descriptor.
   */
  keep(sha256: string): boolean {
    if (this.discarded) return false;
    try {
      this.target ??= this.putAt(join(this.dir, this.shelf, sha256));
    } catch (error) {
      if (!isOutOfDescriptors(error)) this.discard();
      throw error;
    }
    return true;
  }

  /** Call it once the row is in the log. From then on, an erasure sees that the file is needed. */
  settle(): void {
    if (!this.discarded && this.target !== null && !existsSync(this.target)) this.putAt(this.target);
    this.discard();
  }

  discard(): void {
    this.discarded = true;
    this.chunks = [];
    try {
      if (this.path !== null) rmSync(this.path, { force: true });
    } catch {
      // No row points at a draft, and a later erasure removes it.
    }
  }

  private putAt(target: string): string {
    // Renaming over a file makes ext4 write to disk at once, which takes milliseconds.
    if (this.path === null && existsSync(target) && load(target)?.bytes?.equals(joined(this.chunks))) return target;
    const whole = this.writeWhole();
    try {
      inFolderOf(this.dir, target, () => renameSync(whole, target));
    } catch (error) {
      rmSync(whole, { force: true });
      throw error;
    }
    return target;
  }

  /** The path of a new file with the whole content, which may be renamed. For a large draft it is a hard link. */
  private writeWhole(): string {
    if (this.path === null) return writeDraft(this.dir, joined(this.chunks));
    const link = draftPath(this.dir);
    linkOrCopy(this.flush(), link);
    return link;
  }

  private flush(): string {
    const bytes = joined(this.chunks);
    // A draft that somebody has deleted must not be made again, or its end would pass for the whole.
    if (this.path !== null) writeFileSync(this.path, bytes, { flag: APPEND_ONLY as never });
    this.path ??= writeDraft(this.dir, bytes);
    this.chunks = [];
    this.buffered = 0;
    return this.path;
  }
}
