import { createHash } from 'node:crypto';
import { readFileSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import type { RobotsCache } from '../gate/files/shared-cache.js';
import type { Pacer } from '../pacing/shared.js';
import { someText } from '../support/expect.js';
import { readExpiring, updateState, writeExpiring } from './atomic-file.js';
import { type HostState, pause, pauseOf, release, stateAt, take, toStored, wholeMs } from './host-state.js';

export type { RobotsCache } from '../gate/files/shared-cache.js';
export type { Pacer } from '../pacing/shared.js';

/** The number goes up when the files' form changes. */
const HOSTS_FOLDER = 'hosts-v1';
const LONGEST_PLAIN_NAME = 160;

/** A name that a person can find and any file system takes: `example.com`, or `example.com+8080`. */
function folderName(host: string): string {
  const name = encodeURIComponent(host)
    .replaceAll('%3A', '+')
    .replace(/^\.|\*/g, '%');
  if (name.length <= LONGEST_PLAIN_NAME) return name;
  return `${name.slice(0, LONGEST_PLAIN_NAME)}-${digestOf('sha256', host)}`;
}

/**
 * Lets runs and processes on one machine keep each host's gap, Retry-After, back-off and challenges, with no
 * server. It can share its folder with `diskCache`.
 *
 * @example
 * const gate = createGate({ cache: diskCache('.cache'), pacer: diskPacer('.cache') });
 */
export function diskPacer(dir: string): Pacer {
  someText(dir, 'dir');
  const root = resolve(dir, HOSTS_FOLDER);
  const folderOf = (host: string): string => join(root, folderName(host));
  // Notes have a folder of their own, since the state's folder is listed at every call and must stay small.
  const notesOf = (host: string): string => join(folderOf(host), 'notes');
  const update = <Result>(host: string, change: (state: HostState) => Result): Result =>
    updateState(folderOf(host), (stored) => {
      const state = stateAt(Date.now(), stored);
      const result = change(state);
      // A newer time alone is not worth a write.
      const before = stored ?? toStored(stateAt(state.now, undefined));
      const unchanged = isDeepStrictEqual({ ...before, now: state.now }, toStored(state));
      return unchanged ? { result } : { state: toStored(state), result };
    });

  return {
    take: async (claim) => update(claim.host, (state) => take(state, claim)),
    release: async (claim, sent) => update(claim.host, (state) => release(state, claim, sent)),
    pause: async (host, ms) => update(host, (state) => pause(state, wholeMs(ms))),
    remember: async (host, name, text, ttlMs) => writeExpiring(notesOf(host), `${name}.json`, text, ttlMs),
    recall: async (host, names) => ({
      ...update(host, pauseOf),
      notes: names.map((name) => readExpiring(join(notesOf(host), `${name}.json`))),
    }),
  };
}

/** The number goes up when the files' form changes. */
const CACHE_FOLDER = 'robots-v2';

function digestOf(algorithm: string, data: string | Buffer): string {
  return createHash(algorithm).update(data).digest('hex');
}

/** Version 1 has the layout of npm's cacache: an index file for each key, whose last line names a file by its hash. */
function entryOfVersion1(root: string, key: string): { paths: string[]; text: string | null } {
  const pathIn = (folder: string, hex: string): string =>
    join(root, folder, hex.slice(0, 2), hex.slice(2, 4), hex.slice(4));
  const index = pathIn('index-v5', digestOf('sha256', key));
  try {
    const { integrity, metadata } = JSON.parse(readFileSync(index, 'utf8').split('\t').at(-1) ?? '');
    const hash = Buffer.from(integrity.replace('sha512-', ''), 'base64').toString('hex');
    const content = pathIn('content-v2/sha512', hash);
    const bytes = readFileSync(content);
    const holds = Date.now() < metadata.expiresAt && digestOf('sha512', bytes) === hash;
    return { paths: [index, content], text: holds ? bytes.toString() : null };
  } catch {
    // An entry that is missing or damaged is a miss.
    return { paths: [index], text: null };
  }
}

/**
 * Keeps robots.txt files in a folder, for later runs and other processes. A damaged entry is a miss.
 *
 * @example
 * const gate = createGate({ cache: diskCache('.robots-cache') });
 */
export function diskCache(dir: string): RobotsCache {
  someText(dir, 'dir');
  const root = resolve(dir);
  const folder = join(root, CACHE_FOLDER);
  const fileOf = (key: string): string => `${digestOf('sha256', key)}.json`;
  return {
    get: async (key) => readExpiring(join(folder, fileOf(key))) ?? entryOfVersion1(root, key).text,
    async set(key, text, ttlMs) {
      writeExpiring(folder, fileOf(key), text, ttlMs);
      for (const path of entryOfVersion1(root, key).paths) rmSync(path, { force: true });
    },
  };
}
