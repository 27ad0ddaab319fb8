import { Digest } from '../http/body.js';
import { isRecord } from '../support/expect.js';
import { wireUrl } from '../support/url.js';
import { NoPermit } from './limits.js';
import type { SharedHostState } from './shared.js';

// A bot challenge closes its URL, and several in a row close the host. The gate never tries to pass one.

export const CHALLENGES_TO_CLOSE_HOST = 3;
const STREAK_NOTE = 'streak';
const HOST_BLOCK = 'challenge-host';

/** A hash, since a query may hold a secret or an address, and the name may be stored. */
function blockNameOf(url: URL): string {
  return `challenge-${new Digest().update(Buffer.from(wireUrl(url))).value.sha256}`;
}

/** The notes that `ChallengeBlocks.adopt` takes, in order. */
export function blockNotes(url: URL): string[] {
  return [STREAK_NOTE, HOST_BLOCK, blockNameOf(url)];
}

function challengeRefusal(wholeHost: boolean, vendor: string, leftMs: number): NoPermit {
  const what = wholeHost ? `${CHALLENGES_TO_CLOSE_HOST} URLs in a row on this host were` : 'this URL was';
  return new NoPermit('challenged', `${what} answered with a bot challenge by ${vendor}`, leftMs);
}

/** What bot challenges have closed on one host: single URLs, or all of it. */
export class ChallengeBlocks {
  private readonly ttlMs: number;
  private readonly notes: SharedHostState | null;
  /** By name, in the order in which they end. Times are on the monotonic clock. */
  private readonly blocks = new Map<string, { vendor: string; until: number }>();
  /** The blocks of the URLs that were challenged since the last other answer. */
  private streak: string[] = [];

  constructor(ttlMs: number, notes: SharedHostState | null) {
    this.ttlMs = Math.min(ttlMs, Number.MAX_SAFE_INTEGER);
    this.notes = notes;
  }

  get active(): boolean {
    if (this.blocks.size > 0) this.forgetEnded();
    return this.blocks.size > 0;
  }

  /** Null if the URL is open. */
  refusalFor(url: URL): NoPermit | null {
    if (!this.active) return null;
    const hostBlock = this.blocks.get(HOST_BLOCK);
    const block = hostBlock ?? this.blocks.get(blockNameOf(url));
    return block ? challengeRefusal(block === hostBlock, block.vendor, block.until - performance.now()) : null;
  }

  challenged(url: URL, vendor: string): void {
    if (this.ttlMs === 0) return;
    this.forgetEnded();
    const name = blockNameOf(url);
    this.close(name, vendor);
    const streak = [...new Set([...this.streak, name])];
    const closesHost = streak.length >= CHALLENGES_TO_CLOSE_HOST;
    if (closesHost) this.close(HOST_BLOCK, vendor);
    this.changeStreak(closesHost ? [] : streak);
  }

  /** An answer that is no challenge. */
  passed(): void {
    if (this.streak.length > 0) this.changeStreak([]);
  }

  /** Throws if another gate has been challenged. Its block is not copied here, so deleting the note lifts it. */
  adopt([streak, hostBlock, urlBlock]: readonly unknown[], current: boolean): void {
    if (this.ttlMs === 0) return;
    if (current && Array.isArray(streak)) this.streak = streak;
    for (const block of [hostBlock, urlBlock]) {
      if (!isRecord(block)) continue;
      const leftMs = Math.min(Number(block.ttlMs), this.ttlMs) - Math.max(0, Date.now() - Number(block.at));
      if (leftMs > 0) throw challengeRefusal(block === hostBlock, String(block.vendor), leftMs);
    }
  }

  private close(name: string, vendor: string): void {
    const { ttlMs } = this;
    this.blocks.delete(name);
    this.blocks.set(name, { vendor, until: performance.now() + ttlMs });
    this.notes?.write(name, { vendor, at: Date.now(), ttlMs }, ttlMs);
  }

  private changeStreak(streak: string[]): void {
    this.streak = streak;
    this.notes?.write(STREAK_NOTE, streak, this.ttlMs);
  }

  private forgetEnded(): void {
    const now = performance.now();
    for (const [name, { until }] of this.blocks) {
      if (until > now) return;
      this.blocks.delete(name);
      this.streak = this.streak.filter((other) => other !== name);
    }
  }
}
