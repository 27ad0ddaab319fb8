import { Duplex, type Transform } from 'node:stream';
import zlib from 'node:zlib';
import { asBuffer, isCharset } from '../support/bytes.js';
import { pipeThrough, toStream } from './body.js';
import type { Body, HeaderMap } from './message.js';
import { withoutHeaders } from './message.js';

const MOST_CODINGS = 5;

/** More output than this would stall the event loop, so it goes by a stream. */
const MOST_BYTES_IN_ONE_STEP = 2 * 1024 * 1024;

/** What servers put in this header that leaves the bytes as they are: a transfer label or a media type. */
const NO_CODING =
  /^(?:|identity|none|null|plain|text|raw|binary|[78]bit|(?:aws-)?chunked|(?:text|application|image)\/.*|charset=.*)$/;

interface Codec {
  whole(bytes: Uint8Array, options: zlib.ZlibOptions): Buffer;
  stream(): Transform;
}

/** Gives the codec for a body that starts with these bytes. */
type Coding = (start: Uint8Array) => Codec;

/** gzip's last four bytes give its size. One buffer that just fits is quicker than several, or than a large one. */
function gunzipWhole(bytes: Uint8Array, options: zlib.ZlibOptions): Buffer {
  const size = Math.min(asBuffer(bytes).readUInt32LE(bytes.length - 4), MOST_BYTES_IN_ONE_STEP);
  return zlib.gunzipSync(bytes, { ...options, chunkSize: size + zlib.constants.Z_MIN_CHUNK });
}

export const GZIP: Coding = () => ({ whole: gunzipWhole, stream: zlib.createGunzip });

// Node has zstd from 22.15 on.
const zstd = zlib as { zstdDecompressSync?: Codec['whole']; createZstdDecompress?: Codec['stream'] };

const CODINGS: ReadonlyMap<string, Coding | undefined> = new Map([
  ['gzip', GZIP],
  ['x-gzip', GZIP],
  ['br', () => ({ whole: zlib.brotliDecompressSync, stream: zlib.createBrotliDecompress })],
  [
    'zstd',
    zstd.zstdDecompressSync && (() => ({ whole: zstd.zstdDecompressSync, stream: zstd.createZstdDecompress }) as Codec),
  ],
  // It is meant to have a zlib header, but many servers leave that out.
  [
    'deflate',
    ([first = 0]) =>
      (first & 0x0f) === 8
        ? { whole: zlib.inflateSync, stream: zlib.createInflate }
        : { whole: zlib.inflateRawSync, stream: zlib.createInflateRaw },
  ],
]);

/** A body's codings in the order in which to undo them, or null if they cannot all be undone. */
export function codingsOf(headers: HeaderMap): Coding[] | null {
  const header = String(headers['content-encoding'] ?? '');
  const only = CODINGS.get(header);
  if (only) return [only];
  const codings = header
    .split(',')
    .map((label) => label.trim().toLowerCase())
    .filter((label) => CODINGS.has(label) || !(NO_CODING.test(label) || isCharset(label)))
    .map((label) => CODINGS.get(label));
  return codings.length <= MOST_CODINGS && codings.every((coding) => coding !== undefined) ? codings.reverse() : null;
}

/** Gives what there is of a stream that lacks its ending, as browsers and `fetch` do, and says so. */
function createDecoder(coding: Coding, onTruncated: () => void): Duplex {
  let inner: Transform | undefined;
  const onError = (error: NodeJS.ErrnoException): void => {
    if (error.code !== 'Z_BUF_ERROR') return void decoder.destroy(error);
    onTruncated();
    decoder.push(null);
  };
  const decoder: Duplex = new Duplex({
    write(chunk: Buffer, _encoding, done): void {
      inner ??= coding(chunk)
        .stream()
        // Past the last chunk little is left, and an error would discard what a pause held back.
        .on('data', (data: Buffer) => decoder.push(data) || inner?.writableEnded || inner?.pause())
        .on('end', () => decoder.push(null))
        .on('error', onError);
      inner.write(chunk, done);
    },
    final(done): void {
      if (inner) inner.resume().end();
      else decoder.push(null);
      done();
    },
    read: () => inner?.resume(),
    destroy(error, done): void {
      inner?.destroy();
      done(error);
    },
  });
  return decoder;
}

/** A body that is all at hand is inflated in one step, which saves the round trips to the thread pool. */
export function decodeBody(body: Body, codings: readonly Coding[], onTruncated: () => void): Body {
  if (body instanceof Uint8Array) {
    if (body.length === 0) return body;
    try {
      return codings.reduce<Uint8Array>(
        (bytes, coding) => coding(bytes).whole(bytes, { maxOutputLength: MOST_BYTES_IN_ONE_STEP }),
        body,
      );
    } catch {
      // Too large, cut short or broken: the stream gives what can be had, and then any error.
    }
  }
  return pipeThrough(toStream(body), ...codings.map((coding) => createDecoder(coding, onTruncated)));
}

/**
 * The headers as they apply to a body that `fetch` or axios has read. They leave Content-Encoding on what they have
 * decoded, and pass on a coding that they do not know.
 */
export function asDecoded(headers: HeaderMap): HeaderMap {
  const isDecoded = 'content-encoding' in headers && codingsOf(headers) !== null;
  return isDecoded ? withoutHeaders(headers, /^content-(?:encoding|length)$/) : headers;
}
