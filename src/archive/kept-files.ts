import { createHash } from 'node:crypto';
import {
  appendFileSync,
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
} from 'node:fs';
import { rename } from 'node:fs/promises';
import { devNull } from 'node:os';
import { join } from 'node:path';
import type { BodyDraft } from '../gate/archive.js';
import type { Body, HeaderMap } from '../http/message.js';
import { joined } from '../support/bytes.js';
import { ArchiveError, codeOf, draftPath, fileMode, inFolderOf, linkOrCopy, type Shelf } from './layout.js';
import type { ArchiveRow } from './types.js';

// The bodies, headers and robots.txt files that rows name. Each is named by its hash, appears only when it is whole, and
// is checked against that hash before it is used.

/** Up to this size a file is read in one call. A larger one is streamed, once to check it and once to use it. */
const MOST_HELD_BYTES = 4 * 1024 * 1024;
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
    const bytes = stats.size > MOST_HELD_BYTES ? null : Buffer.allocUnsafe(stats.size);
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

export function bodyOf({ bytes, path }: Content): Body {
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

/**
 * A file that gets its name only when it is whole. It holds no descriptor. It keeps its content until its row is in the
 * log, since an erasure may meanwhile remove the same file on behalf of another row.
 */
export class Draft implements BodyDraft {
  private readonly dir: string;
  private readonly shelf: Shelf;
  private readonly path: string;
  private chunks: Uint8Array[] = [];
  private buffered = 0;
  private onDisk = false;
  private discarded = false;
  /** Where it has been put. */
  private target: string | null = null;

  constructor(dir: string, shelf: Shelf, bytes?: Uint8Array) {
    this.dir = dir;
    this.shelf = shelf;
    this.path = draftPath(dir);
    if (bytes) this.write(bytes);
  }

  /** Null if it is too large to be in memory. */
  get bytes(): Buffer | null {
    return this.onDisk || this.discarded ? null : joined(this.chunks);
  }

  write(bytes: Uint8Array): void {
    if (this.discarded) return;
    // A copy, since the caller gets the same bytes and may change them.
    this.chunks.push(Buffer.from(bytes));
    this.buffered += bytes.length;
    if (this.buffered <= SMALL_FILE_BYTES) return;
    try {
      withDescriptor(() => this.flush());
    } catch (error) {
      if (isOutOfDescriptors(error)) return;
      this.discard();
      throw new ArchiveError('write', this.dir, error);
    }
  }

  /** To replace an earlier copy of a large file takes long. A failure is left for `keep` to meet. */
  prepare(sha256: string): Promise<void> | null {
    const target = join(this.dir, this.shelf, sha256);
    if (this.discarded || !this.onDisk || !existsSync(target)) return null;
    const move = async (): Promise<void> => {
      const twin = this.makeTwin();
      await rename(twin, target).finally(() => rmSync(twin, { force: true }));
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
      if (this.onDisk) rmSync(this.path, { force: true });
    } catch {
      // No row points at a draft.
    }
  }

  private putAt(target: string): string {
    const { bytes } = this;
    // Renaming over a file makes ext4 write to disk at once, which takes milliseconds.
    if (bytes && load(target)?.bytes?.equals(bytes)) return target;
    const twin = this.makeTwin();
    try {
      inFolderOf(this.dir, target, () => renameSync(twin, target));
    } catch (error) {
      rmSync(twin, { force: true });
      throw error;
    }
    return target;
  }

  /** A second file with the whole content. For a large one, that is only a second name. */
  private makeTwin(): string {
    const twin = draftPath(this.dir);
    if (this.onDisk) {
      this.flush();
      linkOrCopy(this.path, twin);
    } else {
      this.appendTo(twin);
    }
    return twin;
  }

  private flush(): void {
    this.onDisk = true;
    this.appendTo(this.path);
    this.chunks = [];
    this.buffered = 0;
  }

  private appendTo(path: string): void {
    inFolderOf(this.dir, path, () => appendFileSync(path, joined(this.chunks), { mode: fileMode(this.dir) }));
  }
}
