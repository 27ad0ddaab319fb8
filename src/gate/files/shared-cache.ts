import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Digest } from '../../http/body.js';
import type { Identity } from '../../identity/identity.js';
import { keepRenewing, LEASE_MS, promptly } from '../../pacing/shared.js';
import { describeError } from '../../support/text.js';
import { Scrubber, scrubRobots, scrubText } from '../scrub.js';
import type { RobotsAnswer } from './robots.js';
import { expiryOf } from './robots.js';

/**
 * Where gates share robots.txt files. Keys and values are opaque text, and the gate checks what it
 * reads. A call that rejects or takes over two seconds counts as a miss.
 */
export interface RobotsCache {
  get(key: string): Promise<string | null | undefined>;
  /** The entry is of no use after `ttlMs`. */
  set(key: string, value: string, ttlMs: number): Promise<unknown>;
  /**
   * Lets gates that start together make one download. Atomically: if nobody else holds `key`, gives it
   * to `owner` for `leaseMs` from now, and resolves to true. A lease of 0 frees it.
   */
  lock?(key: string, owner: string, leaseMs: number): Promise<boolean>;
}

/** The number goes up when an older release would misread an entry, so that releases can share one cache. */
const KEY_PREFIX = 'gated-fetch:robots:1';
const POLL_MS = 50;
const SEAL_LENGTH = 64;

/** Not every store notices damage, and a damaged file could allow what the site forbids. */
function sealOf(key: string, json: string): string {
  return new Digest().update(Buffer.from(key + json)).value.sha256;
}

/** The entry holds the copy that an archive would keep, and the digest of the file as it was published. */
function encodeEntry(
  key: string,
  { status, bytes, problem, cause, overLimit, fetchedAt, retryAt }: RobotsAnswer,
): string {
  const file = bytes && Buffer.from(scrubRobots(bytes, new Scrubber({}))).toString('base64');
  const original = bytes && new Digest().update(bytes).value;
  const network = cause && { code: (cause as NodeJS.ErrnoException).code };
  const fields = {
    status,
    problem: problem && scrubText(problem),
    network,
    overLimit,
    fetchedAt,
    retryAt,
    file,
    original,
  };
  const json = JSON.stringify(fields);
  return sealOf(key, json) + json;
}

function decodeEntry(key: string, entry: unknown): RobotsAnswer | null {
  if (typeof entry !== 'string') return null;
  const json = entry.slice(SEAL_LENGTH);
  if (!entry.startsWith(sealOf(key, json))) return null;
  const { status, problem, network, overLimit, fetchedAt, retryAt, file, original } = JSON.parse(json);
  const bytes = file === null ? null : new Uint8Array(Buffer.from(file, 'base64'));
  // The writer's clock may be ahead of ours.
  const aheadMs = Math.max(0, fetchedAt - Date.now());
  const times = { fetchedAt: fetchedAt - aheadMs, ...(retryAt && { retryAt: retryAt - aheadMs }) };
  const cause = network && Object.assign(new Error(problem), network);
  return {
    status,
    bytes,
    problem,
    cause,
    overLimit,
    ...times,
    ...(original && { sha256: original.sha256, size: original.bytes }),
  };
}

interface SharingSettings {
  identity: Identity;
  robotsTtlMs: number;
  robotsTimeoutMs: number;
}

export interface SharedAnswer {
  answer: RobotsAnswer;
  /** False if this gate had to download it. */
  cached: boolean;
}

/** The robots.txt files that this gate shares with others. Whatever goes wrong here ends in a download. */
export class SharedRobots {
  private readonly cache: RobotsCache;
  private readonly settings: SharingSettings;
  private warned = false;

  constructor(cache: RobotsCache, settings: SharingSettings) {
    this.cache = cache;
    this.settings = settings;
  }

  /**
   * `site` is an origin, followed by the server that is dialled if that is another. A download `withCredentials` is
   * not bound by the anonymous limit, and its failures are its account's alone.
   */
  async read(
    site: string,
    signal: AbortSignal,
    download: () => Promise<RobotsAnswer>,
    withCredentials: boolean,
  ): Promise<SharedAnswer> {
    // A site may give each User-Agent a different file.
    const key = `${KEY_PREFIX}:${site} ${this.settings.identity.userAgent}`;
    const lock = this.lockFor(key);
    try {
      const found = await this.lookUp(key, lock, signal).catch((error) => this.giveUp(error));
      if (found && !(withCredentials && found.overLimit)) return { answer: found, cached: true };
      signal.throwIfAborted();
      const answer = await download();
      // A download that was cut off, or that failed on our side, says nothing about the site.
      const isSites = !signal.aborted && !answer.local && !answer.refusalReason && !(withCredentials && answer.problem);
      if (found !== undefined && isSites) await this.store(key, answer).catch((error) => this.giveUp(error));
      return { answer, cached: false };
    } finally {
      await lock?.free();
    }
  }

  /** Waits while another gate downloads. Null means that it is for us to do. */
  private async lookUp(key: string, lock: DownloadLock | null, signal: AbortSignal): Promise<RobotsAnswer | null> {
    const waitUntil = performance.now() + this.settings.robotsTimeoutMs + LEASE_MS;
    for (;;) {
      const found = await this.fresh(key);
      if (found || !lock || signal.aborted || performance.now() > waitUntil) return found;
      // The last holder may have finished between the two calls.
      if (await lock.take()) return this.fresh(key);
      await sleep(POLL_MS);
    }
  }

  private async fresh(key: string): Promise<RobotsAnswer | null> {
    const answer = decodeEntry(key, await promptly(() => this.cache.get(key)));
    return answer && Date.now() < expiryOf(answer, this.settings) ? answer : null;
  }

  private async store(key: string, answer: RobotsAnswer): Promise<void> {
    const ttlMs = Math.ceil(expiryOf(answer, this.settings) - Date.now());
    if (ttlMs > 0) await promptly(() => this.cache.set(key, encodeEntry(key, answer), ttlMs));
  }

  private lockFor(key: string): DownloadLock | null {
    const lock = this.cache.lock?.bind(this.cache, `${key} lock`, randomUUID());
    return lock ? new DownloadLock(lock) : null;
  }

  private giveUp(error: unknown): undefined {
    const message = `The robots.txt cache failed, so the gate downloads for itself: ${describeError(error)}`;
    if (!this.warned) process.emitWarning(message, 'GatedFetchWarning');
    this.warned = true;
  }
}

class DownloadLock {
  private readonly lease: (ms: number) => Promise<boolean>;
  private stopRenewing: (() => void) | null = null;

  constructor(lease: (ms: number) => Promise<boolean>) {
    this.lease = lease;
  }

  async take(): Promise<boolean> {
    const taken = await promptly(() => this.lease(LEASE_MS));
    if (taken) this.stopRenewing = keepRenewing(() => this.lease(LEASE_MS));
    return taken;
  }

  async free(): Promise<void> {
    if (!this.stopRenewing) return;
    this.stopRenewing();
    await promptly(() => this.lease(0)).catch(() => {});
  }
}
