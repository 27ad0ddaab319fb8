import { createHash, type Hash } from 'node:crypto';
import { type Duplex, pipeline, Readable, Transform, type TransformCallback } from 'node:stream';
import { clearTimeout, setTimeout } from 'node:timers';
import { onAbort, yieldToLoop } from '../support/async.js';
import { EMPTY, joined, readUpTo } from '../support/bytes.js';
import type { Body, BodyStream } from './message.js';

/** The redactor gives a promise only for work that takes a while, and the gate times only that work. */
export type Filtered = Uint8Array | Promise<Uint8Array>;

/** Sees a body chunk by chunk, and gives what is to pass on. It may fail the body by throwing. */
export interface BodyFilter {
  write(chunk: Uint8Array): Filtered;
  /** Called when the source has paused, for what the filter holds back only in case more follows at once. */
  flush?(): Filtered;
  /** Takes the last chunk with it, if that is at hand. */
  end(chunk: Uint8Array): Filtered;
  /** Called when a stream is over, however it ended. */
  destroy?(error: Error | null): void;
}

export function toStream(body: Body): Readable {
  return body instanceof Uint8Array ? Readable.from([body], { objectMode: false }) : body;
}

/** The last of the streams. An error in any, or the destruction of any, destroys them all. */
export function pipeThrough(source: Readable, ...streams: Duplex[]): Readable {
  pipeline([source, ...streams], () => {});
  return streams.at(-1) ?? source;
}

const LARGEST_CHUNK = 256 * 1024;
const PAUSE_MS = 25;
/** Written to a filter's stream in place of a chunk, so that a flush takes its turn among the chunks. */
const PAUSE = Buffer.alloc(0);

/** The filtered stream is `complete` once the filter has given its last bytes. */
export function filterStream(source: Readable, filter: BodyFilter): BodyStream {
  const pass = (step: () => Filtered, done: TransformCallback): void => {
    const push = (bytes: Uint8Array): void => {
      // A document comes out all at once, and whoever hashes it must be able to pause.
      for (let at = 0; at < bytes.length; at += LARGEST_CHUNK) stream.push(bytes.subarray(at, at + LARGEST_CHUNK));
      done();
    };
    let output: Filtered;
    try {
      output = step();
    } catch (error) {
      done(error as Error);
      return;
    }
    if (output instanceof Promise) output.then(push, done);
    else push(output);
  };
  let pauseTimer: NodeJS.Timeout | undefined;
  const onPause = (): void => {
    if (stream.writable && source.readableLength === 0) stream.write(PAUSE);
  };
  const stream: Transform & BodyStream = new Transform({
    transform(chunk: Uint8Array, _encoding, done) {
      if (chunk === PAUSE) return pass(() => (stream.writableLength > 0 ? EMPTY : (filter.flush?.() ?? EMPTY)), done);
      if (filter.flush) pauseTimer = pauseTimer?.refresh() ?? setTimeout(onPause, PAUSE_MS).unref();
      pass(() => filter.write(chunk), done);
    },
    flush: (done) =>
      pass(
        () => filter.end(EMPTY),
        (error) => {
          stream.complete = !error;
          done(error);
        },
      ),
    destroy: (error, done) => {
      clearTimeout(pauseTimer);
      filter.destroy?.(error);
      done(error);
    },
  });
  return pipeThrough(source, stream);
}

/** A body that is all at hand passes in one call, since streams cost a small page more than its redaction. */
export async function filterBody(body: Body, filter: BodyFilter): Promise<Body> {
  return body instanceof Uint8Array ? filter.end(body) : filterStream(body, filter);
}

/** A filter that changes nothing. */
export function observer(onChunk: (chunk: Uint8Array) => void): BodyFilter {
  const pass = (chunk: Uint8Array): Uint8Array => {
    if (chunk.length > 0) onChunk(chunk);
    return chunk;
  };
  return { write: pass, end: pass };
}

/**
 * Calls `abort` if the signal aborts before the stream has closed, and `close` when it has. It adds one listener
 * for both, as Node warns of a leak at eleven, and a stream between two others has most of those already.
 */
export function watchStream(stream: Readable, signal: AbortSignal, abort: () => void, close?: () => void): void {
  // A signal outlives minor collections, and a listener left on it would keep the whole request alive as long.
  const stopListening = onAbort(signal, abort);
  stream.on('close', () => {
    stopListening();
    close?.();
  });
}

export interface BodyDigest {
  bytes: number;
  sha256: string;
}

/** Counts and hashes a body as it passes. */
export class Digest {
  private readonly hash: Hash = createHash('sha256');
  private bytes = 0;

  update(chunk: Uint8Array): this {
    this.hash.update(chunk);
    this.bytes += chunk.length;
    return this;
  }

  /** Of what has passed so far. */
  get value(): BodyDigest {
    return { bytes: this.bytes, sha256: this.hash.copy().digest('hex') };
  }
}

/** Null for a body that is absent, or is all at hand. */
export function streamOf(body: Body | null): BodyStream | null {
  return body instanceof Uint8Array ? null : body;
}

/** The body's first `limit` bytes. It hangs up on the rest. */
export function readBody(body: Body | null, limit: number): Promise<Buffer> {
  return readUpTo(toStream(body ?? EMPTY), limit);
}

/** Calls `listener` once no more of the body can arrive. */
export function whenOver(body: Body | null, listener: () => void): void {
  const stream = streamOf(body);
  if (!stream || stream.complete || stream.destroyed) listener();
  else stream.once('close', listener);
}

/** A body that broke off while it was held. Its reader gets the chunks and then the error, as it would without a hold. */
function brokenStream(chunks: readonly Uint8Array[], error: Error | null): Readable {
  async function* replay(): AsyncIterable<Uint8Array> {
    yield* chunks;
    await yieldToLoop();
    throw error ?? new Error('The body broke off');
  }
  return Readable.from(replay(), { objectMode: false });
}

/**
 * Holds a body back until it ends, `isEnough` says so of the bytes that have come, or `longestMs` have passed. It gives
 * the bytes of a body that has ended, and otherwise a stream from the first byte. It never rejects: the stream of a
 * body that broke off fails its reader.
 */
export function hold(stream: BodyStream, isEnough: (bytes: number) => boolean, longestMs?: number): Promise<Body> {
  return new Promise((resolve) => {
    const chunks: Uint8Array[] = [];
    let size = 0;
    const settle = (body: Body): void => {
      clearTimeout(timer);
      stream.off('readable', take).off('end', finish).off('close', fail);
      resolve(body);
    };
    const finish = (): void => settle(joined(chunks));
    const fail = (): void => settle(brokenStream(chunks, stream.errored));
    const release = (): void => {
      settle(stream);
      for (const chunk of chunks.reverse()) stream.unshift(chunk);
    };
    const take = (): void => {
      while (!isEnough(size + stream.readableLength)) {
        const chunk: Uint8Array | null = stream.read();
        if (chunk === null) return;
        chunks.push(chunk);
        size += chunk.length;
      }
      release();
    };
    const timer = longestMs === undefined ? undefined : setTimeout(release, longestMs);
    if (stream.destroyed) fail();
    else stream.on('readable', take).on('end', finish).on('close', fail);
  });
}
