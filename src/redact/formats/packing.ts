import { constants, crc32, createInflateRaw, deflateRawSync, inflateRawSync } from 'node:zlib';
import { asBuffer, ByteQueue, type Chunks, EMPTY, joined } from '../../support/bytes.js';
import { ensuring, type Work, waitFor } from '../work.js';
import type { Body } from './body.js';

// Compressed content that is redacted as it is unpacked, and so is never all in memory.

/** Calls `use` with each chunk, until that returns true. */
export function* forEachChunk(chunks: Chunks, use: (chunk: Buffer) => Work<unknown>): Work<void> {
  if (Symbol.iterator in chunks) {
    for (const chunk of chunks) {
      if ((yield* use(asBuffer(chunk))) === true) return;
      yield;
    }
    return;
  }
  const iterator = chunks[Symbol.asyncIterator]();
  function* readAll(): Work<void> {
    for (;;) {
      const next = yield* waitFor(() => iterator.next());
      if (next.done || (yield* use(asBuffer(next.value))) === true) return;
    }
  }
  yield* ensuring(() => void iterator.return?.().catch(() => {}), readAll());
}

/** Deflate packs a thousandfold at most, so this much is unpacked within one time slice. */
const MOST_INFLATED_AT_ONCE = 4 * 1024;
const CHUNK_BYTES = 112 * 1024;
/** Real PDFs have streams that lack their ending. A zip file's entries have checksums of their own. */
const LENIENT = { finishFlush: constants.Z_SYNC_FLUSH };

/** Unpacks raw deflate data. */
export function inflated(packed: Buffer): Chunks {
  if (packed.length <= MOST_INFLATED_AT_ONCE) return [inflateRawSync(packed, LENIENT)];
  return createInflateRaw({ ...LENIENT, chunkSize: CHUNK_BYTES }).end(packed);
}

/** Compresses into a queue that it is given. */
export interface Packer {
  /** Keeps `bytes` without copying them. */
  write(bytes: Buffer): Work<void>;
  end(): void;
}

const BLOCK_BYTES = 128 * 1024;

/** Writes raw deflate data in blocks of a fixed size, since a zlib stream's output varies with how its input is split. */
export class Deflater implements Packer {
  /** Of all that has been written. */
  checksum = 0;
  length = 0;
  protected readonly output: ByteQueue;
  private readonly waiting = new ByteQueue();

  constructor(output: ByteQueue) {
    this.output = output;
  }

  *write(bytes: Buffer): Work<void> {
    this.waiting.add(bytes);
    while (this.waiting.length >= BLOCK_BYTES) {
      this.compress(BLOCK_BYTES, constants.Z_SYNC_FLUSH);
      yield;
    }
  }

  end(): void {
    this.compress(this.waiting.length, constants.Z_FINISH);
  }

  private compress(length: number, finishFlush: number): void {
    const block = joined(this.waiting.take(length));
    if (length > 0) this.checksum = crc32(block, this.checksum);
    this.length += length;
    // A copy, since a small result would keep all of zlib's buffer in memory.
    this.output.add(Buffer.from(deflateRawSync(block, { finishFlush })));
  }
}

/** Content with no address so far is kept up to this size. Of larger content, the start is unpacked a second time. */
const MOST_KEPT_BYTES = 8 * 1024 * 1024;

export interface PackedContent {
  /** Each of these may be called a second time. */
  unpack(): Chunks;
  open(): Body;
  /** Sees each byte of the content once, even if that is unpacked twice. It may throw. */
  onChunk(chunk: Buffer): void;
  /** Called once, and only if the content holds an address. */
  pack(): Packer;
}

/** Redacts packed content, and returns how many addresses it held. Nothing is packed unless there is one. */
export function* repack(content: PackedContent, given?: Packer, heard = 0): Work<number> {
  const body = content.open();
  const kept = new ByteQueue();
  let [packer, hasStart, length] = [given, true, 0];
  function* pass(chunk: Buffer, isLast = false): Work<boolean> {
    length += chunk.length;
    if (length > heard && chunk.length > 0)
      content.onChunk(chunk.subarray(Math.max(0, chunk.length - (length - heard))));
    for (const bytes of yield* body.push(chunk, isLast)) kept.add(bytes);
    if (body.withheld > 0 && !hasStart) return true;
    if (body.withheld > 0) packer ??= content.pack();
    if (packer) for (const bytes of kept.take()) yield* packer.write(bytes);
    hasStart &&= kept.length <= MOST_KEPT_BYTES;
    if (!hasStart) kept.take();
    return false;
  }
  yield* forEachChunk(content.unpack(), pass);
  if (hasStart || body.withheld === 0) yield* pass(EMPTY, true);
  if (body.withheld > 0 && !hasStart) return yield* repack(content, content.pack(), length);
  packer?.end();
  return body.withheld;
}
