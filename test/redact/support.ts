import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { openBody } from '../../src/redact/formats/table.js';
import { createRedactionStream, type RedactOptions } from '../../src/redact/index.js';
import { parseMediaType } from '../../src/redact/media-type.js';
import { outermost } from '../../src/redact/redactor.js';
import { StandIns } from '../../src/redact/stand-ins.js';
import { runNow } from '../../src/redact/work.js';
import { asBuffer, EMPTY } from '../../src/support/bytes.js';

export const WITHHELD = 'email-withheld';

export const SAMPLES = ['redaction', 'redaction-missed'].flatMap((name) =>
  JSON.parse(readFileSync(new URL(`../../fixtures/${name}.json`, import.meta.url), 'utf8')),
);

/** In a marked text, each address stands between ⟦ and ⟧. */
export const unmarked = (marked: string) => marked.replace(/[⟦⟧]/g, '');
export const expected = (marked: string) => marked.replace(/⟦[^⟧]*⟧/g, WITHHELD);

export const latin1 = (text: string) => Buffer.from(text, 'latin1');

/** As random as compressed data, and the same in every run. */
export const seededBytes = (length: number, seed: number) =>
  createHash('shake128', { outputLength: length }).update(String(seed)).digest();

/** Cuts bytes into chunks of these sizes, over and over. */
export function split(bytes: Uint8Array, sizes: number[]) {
  const chunks: Uint8Array[] = [];
  for (let at = 0; at < bytes.length; at += chunks[chunks.length - 1].length) {
    chunks.push(bytes.subarray(at, at + sizes[chunks.length % sizes.length]));
  }
  return chunks;
}

export const streamed = (chunks: Uint8Array[], options?: RedactOptions) =>
  buffer(ReadableStream.from(chunks).pipeThrough(createRedactionStream(options)));

/** Redacts one chunk at a time and never pauses, so a busy machine cannot turn a result into a promise. */
export function writer(options: RedactOptions = {}) {
  const job = { type: parseMediaType(options.contentType), standIns: new StandIns(options) };
  const body = openBody(outermost(job, false));
  return (chunk: Uint8Array, isLast = false) => Buffer.concat(runNow(body.push(asBuffer(chunk), isLast)));
}

/** Much quicker than a web stream, for tests with many small chunks of text. */
export function written(chunks: Uint8Array[], options?: RedactOptions) {
  const write = writer(options);
  return Buffer.concat([...chunks.map((chunk) => write(chunk)), write(EMPTY, true)]);
}

export const PNG = latin1('\x89PNG\r\n\x1a\n\0\0\0\rtEXtAuthor\0ann@example.org \xff\xfe');
