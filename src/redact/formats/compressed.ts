import type { Zstd } from '@hpcc-js/wasm-zstd';
import Bunzip from 'seek-bzip';
import BunzipStream from 'seek-bzip/lib/stream.js';
import xz from 'xz-decompress';
import { ByteQueue, type Chunks } from '../../support/bytes.js';
import type { Redacted } from '../scanner.js';
import { CannotRedact, concat, ensuring, slices, type Work } from '../work.js';
import { type Body, type Context, cannotEdit, HeldBody, type HeldContext, reading, unpackedContext } from './body.js';
import { loadZstd, unpackZstd } from './codecs.js';
import { maskBinary } from './flat.js';
import { type Packer, repack } from './packing.js';

// zstd, xz and bzip2 files. Each is held packed, so that it can go out as it came, and its content streams.

interface Compression {
  name: string;
  unpack(): Chunks;
  /** Without it, an address is a refusal. */
  pack?(output: ByteQueue): Packer;
}

function* redactCompressed(file: Buffer, { name, unpack, pack }: Compression, context: HeldContext): Work<Redacted> {
  const output = new ByteQueue();
  const startPacking = (): Packer => {
    if (!pack) throw cannotEdit(`a file packed with ${name}`);
    return pack(output);
  };
  const content = {
    unpack,
    open: (): Body => context.open(unpackedContext(context)),
    onChunk: (chunk: Buffer): void => context.allowance.spend(chunk.length),
    pack: startPacking,
  };
  let withheld = yield* reading(`${name} file`, repack(content));
  // A frame that readers skip may hold text. It is left out when the file is packed anew.
  if (withheld === 0 && pack && (yield* maskBinary(file, context)).withheld > 0) {
    withheld = 1 + (yield* repack(content, startPacking(), Infinity));
  }
  return { bytes: withheld > 0 ? yield* concat(output.take()) : file, withheld };
}

// zstd (RFC 8878).

const LARGEST_BLOCK_BYTES = 128 * 1024;
const RLE_BLOCK = 1;

/** Cuts a file so that each piece has one block that is not empty, and so unpacks to something, but not to much. */
function* zstdPieces(file: Buffer): Iterable<Buffer> {
  for (let at = 0; at < file.length; ) {
    const [magic, flags] = [file.readUInt32LE(at), file.readUInt8(at + 4)];
    if (magic >>> 4 === 0x184d2a5) {
      at += 8 + file.readUInt32LE(at + 4);
      continue;
    }
    if (magic !== 0xfd2fb528) throw new CannotRedact('other data follows the end of the zstd file');
    const isOneSegment = (flags & 0x20) !== 0;
    const sizeBytes = flags >> 6 === 0 ? Number(isOneSegment) : 2 ** (flags >> 6);
    let end = at + 5 + Number(!isOneSegment) + ([0, 1, 2, 4][flags & 3] as number) + sizeBytes;
    let hasContent = false;
    for (let isLast = false; !isLast; ) {
      const header = file.readUIntLE(end, 3);
      const size = header >> 3;
      if (size > 0 && hasContent) {
        yield file.subarray(at, end);
        at = end;
      }
      hasContent ||= size > 0;
      isLast = (header & 1) === 1;
      end += 3 + (((header >> 1) & 3) === RLE_BLOCK ? 1 : size) + (isLast && flags & 4 ? 4 : 0);
    }
    if (end > file.length) throw new RangeError('The last block is cut short');
    if (hasContent) yield file.subarray(at, end);
    at = end;
  }
}

/**
 * The library has one instance, with one stream in each direction. This gives a file streams of its own, by the
 * instance's private fields. The test of a zstd file inside another fails if those move.
 */
function ownStreams(shared: Zstd): Zstd & { free(): void } {
  const streams = new (shared as unknown as { _zstdClass: new () => { delete(): void } })._zstdClass();
  return Object.create(shared, { _zstd: { value: streams }, free: { value: () => streams.delete() } });
}

function* redactZstd(file: Buffer, context: HeldContext): Work<Redacted> {
  const shared = yield* loadZstd();
  const [reader, writer] = [ownStreams(shared), ownStreams(shared)];
  function* unpack(): Iterable<Uint8Array> {
    reader.reset();
    for (const piece of zstdPieces(file)) yield unpackZstd(reader, piece, LARGEST_BLOCK_BYTES);
  }
  const pack = (output: ByteQueue): Packer => ({
    *write(bytes) {
      for (const slice of slices(bytes, LARGEST_BLOCK_BYTES)) {
        output.add(Buffer.from(writer.compressChunk(slice)));
        yield;
      }
    },
    end: () => output.add(Buffer.from(writer.compressEnd())),
  });
  const free = (): void => {
    reader.free();
    writer.free();
  };
  writer.reset();
  return yield* ensuring(free, redactCompressed(file, { name: 'zstd', unpack, pack }, context));
}

export function openZstd(context: Context): Body {
  return new HeldBody('a zstd file', redactZstd, context);
}

// xz.

const XZ_SIGNATURE = Buffer.from('\xfd7zXZ\0', 'latin1');

/** The library stops at the end of the first stream and says nothing, but a file may have many. */
function* xzStreams(file: Buffer): Iterable<Buffer> {
  const endOf = (next: number): number => file.subarray(0, next).findLastIndex((byte) => byte !== 0) + 1;
  const endsStream = (end: number): boolean => file.toString('latin1', end - 2, end) === 'YZ';
  let start = 0;
  for (let next = file.indexOf(XZ_SIGNATURE, 1); next > 0; next = file.indexOf(XZ_SIGNATURE, next + 1)) {
    if (!endsStream(endOf(next))) continue;
    yield file.subarray(start, next);
    start = next;
  }
  if (!endsStream(endOf(file.length))) throw new RangeError('The last stream has no footer');
  yield file.subarray(start);
}

/** The library reads one stream at a time, so one that waited for a stream inside it would wait for ever. */
const INSIDE_XZ = new WeakSet<object>();

function* redactXz(file: Buffer, context: HeldContext): Work<Redacted> {
  if (INSIDE_XZ.has(context.allowance)) throw new CannotRedact('it holds an xz file inside another');
  async function* unpack(): AsyncIterable<Uint8Array> {
    for (const stream of xzStreams(file)) yield* new xz.XzReadableStream(new Blob([stream]).stream());
  }
  INSIDE_XZ.add(context.allowance);
  // For the same reason it must not wait for memory, which a file that waits for the library may hold.
  const redacted = yield* redactCompressed(file, { name: 'xz', unpack }, { ...context, memory: undefined });
  INSIDE_XZ.delete(context.allowance);
  return redacted;
}

export function openXz(context: Context): Body {
  return new HeldBody('an xz file', redactXz, context);
}

// bzip2.

const BZIP2_CHUNK_BYTES = 112 * 1024;

/**
 * The library's public functions unpack a whole file with no pause. These are the private ones that they call, which
 * take one block of up to 900 KB at a time. Every test of a bzip2 file fails if they move.
 */
function* bzip2Blocks(file: Buffer): Iterable<Buffer> {
  let [at, length] = [0, 0];
  let chunks = [Buffer.allocUnsafe(BZIP2_CHUNK_BYTES)];
  const input = Object.assign(new BunzipStream(), { readByte: () => file.readUInt8(at++) });
  const writeByte = (byte: number): void => {
    if (length === BZIP2_CHUNK_BYTES) {
      chunks.push(Buffer.allocUnsafe(BZIP2_CHUNK_BYTES));
      length = 0;
    }
    (chunks[chunks.length - 1] as Buffer)[length++] = byte;
  };
  while (at < file.length && file[at] !== 0) {
    const stream = new Bunzip(input, { writeByte });
    while (stream._init_block()) {
      stream._read_bunzip();
      yield* chunks.slice(0, -1);
      chunks = chunks.slice(-1);
    }
    if (stream.reader.read(32) >>> 0 !== stream.streamCRC) throw new RangeError('The checksum is wrong');
  }
  if (file.subarray(at).some((byte) => byte !== 0)) throw new RangeError('Other data follows the end');
  yield (chunks[0] as Buffer).subarray(0, length);
}

export function openBzip2(context: Context): Body {
  const redact = (file: Buffer, held: HeldContext): Work<Redacted> =>
    redactCompressed(file, { name: 'bzip2', unpack: () => bzip2Blocks(file) }, held);
  return new HeldBody('a bzip2 file', redact, context);
}
