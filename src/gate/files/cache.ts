import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import type { Reason } from '../../robots/types.js';

// The cache in the process, for robots.txt and the side files alike.

/** How long a site's failure to give a file is remembered, unless the site names another time. */
export const FAILURE_TTL_MS = 60_000;

/** The two clocks round differently, and `retryAt` is by the wall clock. */
const CLOCK_SLACK_MS = 50;
const PACKED_OVERHEAD_BYTES = 320;

/** What asking for a file came to. All but `bytes` and `cause` is plain JSON. */
export interface FileAnswer {
  /** Null if no answer came. */
  status: number | null;
  /** The file, within its size limit. */
  bytes: Uint8Array | null;
  /** Why the file could not be had. */
  problem: string | null;
  /** The network's error, where that is the problem. */
  cause?: Error | undefined;
  /** The problem is a spent rate limit, so a request with other credentials may get the file. */
  overLimit?: boolean | undefined;
  /** When to ask again after a failure, if not after the usual minute. */
  retryAt?: number | undefined;
  /** The reason that refusals give, if a pause or a challenge is in the way. The pacer shares those, not the cache. */
  refusalReason?: Reason | undefined;
  fetchedAt: number;
}

/** The two clocks as last read. */
const clocks = { wall: 0, monotonic: 0 };

/** It ends by the wall clock or the monotonic one, so that neither setting the clock back nor a sleep prolongs it. */
class Lifetime {
  private readonly expiresAt: number;
  private readonly monotonicEnd: number;

  constructor(expiresAt: number) {
    this.expiresAt = expiresAt;
    this.monotonicEnd = performance.now() + expiresAt - Date.now() + CLOCK_SLACK_MS;
  }

  get leftMs(): number {
    const now = Date.now();
    // A second clock would show in the cost of a warm decision, so it is read once a millisecond.
    if (now !== clocks.wall) Object.assign(clocks, { wall: now, monotonic: performance.now() });
    return Math.min(this.expiresAt - now, this.monotonicEnd - clocks.monotonic);
  }
}

/** A site's file in the form in which it is used. */
export abstract class ParsedFile<Answer extends FileAnswer = FileAnswer> {
  readonly answer: Answer;
  readonly expiresAt: number;
  readonly lifetime: Lifetime;
  /** An estimate of its memory. */
  abstract readonly size: number;

  constructor(answer: Answer, expiresAt: number) {
    this.answer = answer;
    this.expiresAt = expiresAt;
    this.lifetime = new Lifetime(expiresAt);
  }

  get expired(): boolean {
    return this.lifetime.leftMs <= 0;
  }
}

export type Parse<File extends ParsedFile> = (answer: File['answer'], expiresAt: number) => File;

interface Packed {
  lifetime: Lifetime;
  cause: Error | undefined;
  /** The rest of the answer, as JSON. */
  fields: string;
  /** Deflated, one character a byte. A string takes far less room around it than a Buffer. */
  file: string | null;
}

function packedSize({ fields, file }: Packed, key: string): number {
  return PACKED_OVERHEAD_BYTES + key.length + fields.length + (file?.length ?? 0);
}

function pack({ answer: { bytes, cause, ...fields }, lifetime }: ParsedFile): Packed {
  return { lifetime, cause, fields: JSON.stringify(fields), file: bytes && deflateRawSync(bytes).toString('latin1') };
}

function unpack({ cause, fields, file }: Packed): FileAnswer {
  // A copy, because zlib's Buffer is a view of a larger one.
  const bytes = file === null ? null : new Uint8Array(inflateRawSync(Buffer.from(file, 'latin1')));
  return { ...JSON.parse(fields), bytes, cause };
}

/**
 * Half of the room holds the files in use, parsed. The other half holds the rest compressed, at about a thirtieth
 * of the size, and they are parsed again when they are needed.
 */
export class FileCache {
  private readonly parsed: LRUCache<string, ParsedFile>;
  private readonly packed: LRUCache<string, Packed>;

  constructor(bytes: number) {
    const maxSize = Math.ceil(bytes / 2);
    this.packed = new LRUCache({ maxSize, sizeCalculation: packedSize });
    this.parsed = new LRUCache({
      maxSize,
      sizeCalculation: ({ size }) => size,
      dispose: (file, key, reason) => reason === 'evict' && this.keepPacked(key, file),
    });
  }

  /** Undefined if it has expired. A key must always hold the same kind of file. */
  get<File extends ParsedFile>(key: string, parse: Parse<File>): File | undefined {
    const parsed = this.parsed.get(key);
    if (parsed) return parsed.expired ? undefined : (parsed as File);
    const packed = this.packed.get(key);
    const leftMs = packed?.lifetime.leftMs ?? 0;
    if (!packed || leftMs <= 0) return undefined;
    const file = parse(unpack(packed), Date.now() + leftMs);
    this.keepParsed(key, file);
    return file;
  }

  set(key: string, file: ParsedFile): void {
    this.parsed.delete(key);
    this.packed.delete(key);
    this.keepParsed(key, file);
  }

  private keepParsed(key: string, file: ParsedFile): void {
    // One that is too large to keep parsed may still fit packed.
    if (!this.parsed.set(key, file).has(key)) this.keepPacked(key, file);
  }

  private keepPacked(key: string, file: ParsedFile): void {
    if (!file.expired && !this.packed.get(key)) this.packed.set(key, pack(file));
  }
}
