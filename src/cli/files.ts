import { randomUUID } from 'node:crypto';
import { createReadStream, createWriteStream, type Dirent, mkdtempSync, rmSync } from 'node:fs';
import { chmod, open, readdir, readFile, realpath, rename, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import type { Chunks } from '../support/bytes.js';
import { printable } from '../support/text.js';
import { print } from './output.js';

// How the commands read, list and write files. Errors name the user's file, and no temporary file is left behind.

const PLAIN_WORDS: Readonly<Record<string, string>> = {
  ENOENT: 'no such file or folder',
  EISDIR: 'it is a folder',
  ENOTDIR: 'a part of the path is not a folder',
  EACCES: 'permission denied',
};

/** Names the user's file, which Node's own message may not. Other errors pass as they are. */
export function fileError(action: 'read' | 'write', path: string, error: unknown): unknown {
  const { code = '', syscall, message } = error as NodeJS.ErrnoException;
  return syscall ? new Error(`Cannot ${action} ${path}: ${PLAIN_WORDS[code] ?? message}`) : error;
}

/** `-` is standard input. */
export async function readInput(path: string): Promise<Buffer> {
  try {
    return await (path === '-' ? buffer(process.stdin) : readFile(path));
  } catch (error) {
    throw fileError('read', path, error);
  }
}

const temporaries = new Set<string>();

/** Removes a temporary file or folder when the returned function is called, or else at exit. */
function removeLater(path: string): () => void {
  temporaries.add(path);
  return () => {
    temporaries.delete(path);
    rmSync(path, { recursive: true, force: true });
  };
}

export function removeTemporaries(): void {
  for (const path of temporaries) removeLater(path)();
}

type Content = Iterable<Uint8Array | string> | AsyncIterable<Uint8Array | string>;

/** Gives the name under which a file is written in its folder until it is whole. */
type NameDraft = (folder: string) => string;

const hiddenName: NameDraft = () => `.gated-fetch-${randomUUID()}`;

async function replace(path: string, content: Content, mode: number | undefined, nameDraft: NameDraft): Promise<void> {
  const draft = join(dirname(path), nameDraft(dirname(path)));
  const removeDraft = removeLater(draft);
  try {
    // The draft is opened first. Otherwise, content that fails at once would leave it to be made after the clean-up.
    const file = await open(draft, 'wx', mode);
    await pipeline(content, file.createWriteStream({ flush: true }));
    if (mode !== undefined) await chmod(draft, mode);
    await rename(draft, path);
  } finally {
    removeDraft();
  }
}

/** Replaces a file only once all of its content is there. It keeps the file's mode, and follows a link. */
export async function writeAtomically(
  path: string,
  content: Content,
  nameDraft: NameDraft = hiddenName,
): Promise<void> {
  try {
    const existing = await stat(path).catch(() => null);
    if (!existing) await replace(path, content, undefined, nameDraft);
    else if (existing.isFile()) await replace(await realpath(path), content, existing.mode, nameDraft);
    // A device or a pipe is written to, never replaced.
    else await pipeline(content, createWriteStream(path));
  } catch (error) {
    throw fileError('write', path, error);
  }
}

interface Walked {
  path: string;
  /** Why the folder at this path could not be listed. */
  error?: unknown;
}

interface WalkOptions {
  /** The names of files and folders to leave out. */
  skip: RegExp;
  /** Whether a link counts as a file, if it leads to one or to nothing. */
  links: boolean;
}

/** `-` is standard input, whatever else has that name. */
export async function isFolder(path: string): Promise<boolean> {
  return path !== '-' && Boolean((await stat(path).catch(() => null))?.isDirectory());
}

async function isFile(entry: Dirent, path: string, links: boolean): Promise<boolean> {
  if (!links || !entry.isSymbolicLink()) return entry.isFile();
  return (await stat(path).catch(() => null))?.isFile() ?? true;
}

/** The files under a folder, in the order of their names. Links to folders are not followed: they can form a circle. */
export async function* walk(folder: string, options: WalkOptions): AsyncGenerator<Walked> {
  let entries: Dirent[];
  try {
    entries = await readdir(folder, { withFileTypes: true });
  } catch (error) {
    yield { path: folder, error: fileError('read', folder, error) };
    return;
  }
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    if (options.skip.test(entry.name)) continue;
    const path = join(folder, entry.name).replace(/^-$/, './-');
    if (entry.isDirectory()) yield* walk(path, options);
    else if (await isFile(entry, path, options.links)) yield { path };
  }
}

/** Ends on a new line, which the progress line would otherwise wipe. */
async function* forTerminal(body: Chunks): AsyncIterable<string> {
  const decoder = new TextDecoder();
  let last = '\n';
  for await (const chunk of body) {
    const text = decoder.decode(chunk, { stream: true }).replaceAll('\r', '');
    last = text.at(-1) ?? last;
    yield text.replace(/[^\n\t]+/g, printable);
  }
  if (last !== '\n') yield '\n';
}

/** Byte for byte, except on a terminal, where control characters are shown and not obeyed. */
export async function printBody(body: Chunks): Promise<void> {
  for await (const chunk of process.stdout.isTTY ? forTerminal(body) : body) await print(chunk);
}

let spoolFolder: string | undefined;

/** Keeps a body on disk until those before it have been printed. The result reads it back, once. */
export async function spool(body: Chunks, name: string): Promise<AsyncIterable<Uint8Array>> {
  if (!spoolFolder) {
    spoolFolder = mkdtempSync(join(tmpdir(), 'gated-fetch-'));
    removeLater(spoolFolder);
  }
  const path = join(spoolFolder, name);
  const remove = removeLater(path);
  await pipeline(body, createWriteStream(path)).catch((error) => {
    remove();
    throw error;
  });
  return (async function* () {
    yield* createReadStream(path);
    remove();
  })();
}
