import { brotliCompressSync, brotliDecompressSync, constants, gunzipSync, gzipSync, inflateRawSync } from 'node:zlib';
import type { Zstd } from '@hpcc-js/wasm-zstd';
import { snappyUncompress } from 'hyparquet/src/snappy.js';
import { snappyCompress } from 'hyparquet-writer/src/snappy.js';
import lz4 from 'lz4js';
import { type Work, waitFor } from '../work.js';
import { checkHeld } from './body.js';

// The ways in which Parquet, Arrow and ORC compress one page or buffer. Each of those states its unpacked size.

export interface Codec {
  /** The result is at most `size` bytes long. */
  unpack(packed: Uint8Array, size: number): Uint8Array;
  pack?(bytes: Uint8Array): Uint8Array;
}

function into(size: number, fill: (output: Uint8Array) => number): Uint8Array {
  const output = new Uint8Array(size);
  const length = fill(output);
  if (length > size) throw new RangeError('The data is longer than its stated size');
  return output.subarray(0, length);
}

const limitOf = (size: number): { maxOutputLength: number } => ({ maxOutputLength: Math.max(1, size) });

/** Snappy starts with its unpacked length, seven bits to a byte. */
function snappyLength(packed: Uint8Array): number {
  const last = packed.findIndex((byte) => byte < 0x80);
  return packed.subarray(0, last + 1).reduceRight((length, byte) => length * 0x80 + (byte & 0x7f), 0);
}

/** Hadoop puts two lengths before each block of LZ4. Other writers give the same name to a bare block. */
function unpackHadoopLz4(packed: Uint8Array, output: Uint8Array): number {
  const view = new DataView(packed.buffer, packed.byteOffset, packed.length);
  let [at, length] = [0, 0];
  while (at + 8 <= packed.length && at + 8 + view.getUint32(at + 4) <= packed.length) {
    length = lz4.decompressBlock(packed, output, at + 8, view.getUint32(at + 4), length);
    at += 8 + view.getUint32(at + 4);
  }
  return at === packed.length ? length : lz4.decompressBlock(packed, output, 0, packed.length, 0);
}

const CODECS = {
  none: { unpack: (packed) => packed, pack: (bytes) => bytes },
  deflate: { unpack: (packed, size) => inflateRawSync(packed, limitOf(size)) },
  gzip: { unpack: (packed, size) => gunzipSync(packed, limitOf(size)), pack: (bytes) => gzipSync(bytes) },
  brotli: {
    unpack: (packed, size) => brotliDecompressSync(packed, limitOf(size)),
    pack: (bytes) => brotliCompressSync(bytes, { params: { [constants.BROTLI_PARAM_QUALITY]: 4 } }),
  },
  snappy: {
    unpack(packed, size) {
      const output = new Uint8Array(Math.min(size, snappyLength(packed)));
      snappyUncompress(packed, output);
      return output;
    },
    pack: snappyCompress,
  },
  lz4Block: {
    unpack: (packed, size) => into(size, (output) => lz4.decompressBlock(packed, output, 0, packed.length, 0)),
  },
  lz4Frame: { unpack: (packed, size) => into(size, (output) => lz4.decompressFrame(packed, output)) },
  lz4Hadoop: { unpack: (packed, size) => into(size, (output) => unpackHadoopLz4(packed, output)) },
} satisfies Record<string, Codec>;

export type CodecName = keyof typeof CODECS | 'zstd';

export function loadZstd(): Work<Zstd> {
  return waitFor(async () => {
    const zstd = await (await import('@hpcc-js/wasm-zstd')).Zstd.load();
    // The library copies its output byte by byte, which takes longer than the unpacking.
    const { heapView } = zstd as unknown as { heapView(heap: unknown): Uint8Array };
    return Object.assign(zstd, { heapToUint8Array: (heap: unknown) => heapView.call(zstd, heap).slice() });
  });
}

/** Takes data that is known not to be empty. The library's only sign of an error is that it gives no bytes. */
export function unpackZstd(zstd: Zstd, packed: Uint8Array, size: number): Uint8Array {
  const output = zstd.decompressChunk(packed, size);
  if (output.length === 0) throw new RangeError('The zstd data is damaged, or needs a window of more than 128 MiB');
  return output;
}

function zstdCodec(zstd: Zstd): Codec {
  return {
    unpack(packed, size) {
      // `decompress` guesses the size where the frame does not state it, and would believe one that does.
      zstd.reset();
      return size > 0 ? unpackZstd(zstd, packed, size) : new Uint8Array();
    },
    pack: (bytes) => zstd.compress(bytes),
  };
}

export function* codecOf(name: CodecName): Work<Codec> {
  const codec: Codec = name === 'zstd' ? zstdCodec(yield* loadZstd()) : CODECS[name];
  const unpack = (packed: Uint8Array, size: number): Uint8Array => {
    checkHeld(size, "a dataset's page");
    return codec.unpack(packed, size);
  };
  return { ...codec, unpack };
}
