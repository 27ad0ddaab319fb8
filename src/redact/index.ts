import { types } from 'node:util';
import { asBuffer } from '../support/bytes.js';
import { invalid } from '../support/expect.js';
import { redactWhole } from './formats/body.js';
import { hasEncodedPart } from './formats/mail.js';
import { parseMediaType } from './media-type.js';
import { outermost, prepareRedaction } from './redactor.js';
import { type Job, Scanner } from './scanner.js';
import { aRedactOptions, type RedactOptions, StandIns } from './stand-ins.js';
import { applyEdits } from './text/edits.js';
import { runNow } from './work.js';

// The entry `gated-fetch/redact`: redaction for what a program already has.

export type { RedactOptions } from './stand-ins.js';

/** Null if there is nothing to withhold. */
function redactBytes(bytes: Uint8Array, job: Job): Buffer | null {
  const redacted = runNow(redactWhole(asBuffer(bytes), outermost(job, false)));
  return redacted.withheld > 0 ? redacted.bytes : null;
}

function redactString(text: string, job: Job): string {
  if (!hasEncodedPart(text) && !text.startsWith('{\\rtf')) {
    return applyEdits(text, runNow(new Scanner(outermost(job, false)).push(text, true)));
  }
  const type = { ...job.type, kind: 'text', charset: 'utf-8' } as const;
  return redactBytes(Buffer.from(text), { ...job, type })?.toString() ?? text;
}

/**
 * Withholds the addresses in a string or in bytes, and returns the same type. The input is never altered.
 * Bytes with nothing to withhold come back as the same object. For a PDF, an office file, an archive or a dataset it
 * throws `ERR_CANNOT_REDACT`: those need `redactDocument`.
 *
 * @example
 * redactEmails('Write to ann@example.org about logo@2x.png');
 * // 'Write to email-withheld about logo@2x.png'
 */
export function redactEmails(input: string, options?: RedactOptions): string;
export function redactEmails(input: Buffer, options?: RedactOptions): Buffer;
export function redactEmails(input: Uint8Array, options?: RedactOptions): Uint8Array;
export function redactEmails(input: ArrayBuffer, options?: RedactOptions): ArrayBuffer;
export function redactEmails(input: string | Uint8Array, options?: RedactOptions): string | Uint8Array;
export function redactEmails(input: unknown, options: RedactOptions = {}): string | Uint8Array | ArrayBufferLike {
  aRedactOptions(options, 'options');
  const job = { type: parseMediaType(options.contentType), standIns: new StandIns(options) };
  if (typeof input === 'string') return redactString(input, job);
  if (types.isArrayBuffer(input)) return redactEmails(new Uint8Array(input), options).buffer;
  if (!types.isUint8Array(input)) throw invalid('input', 'a string or bytes', input);
  const output = redactBytes(input, job);
  if (output === null) return input;
  return Buffer.isBuffer(input) ? output : new Uint8Array(output);
}

/**
 * Withholds the addresses in bytes of any kind, PDFs, office files and archives included, without holding up the
 * event loop. Bytes with nothing to withhold come back as the same object. It rejects with the code
 * `ERR_CANNOT_REDACT` if they cannot be made clean.
 *
 * @example
 * await writeFile('clean.pdf', await redactDocument(await readFile('paper.pdf')));
 */
export function redactDocument(input: Buffer, options?: RedactOptions): Promise<Buffer>;
export function redactDocument(input: Uint8Array | ArrayBuffer, options?: RedactOptions): Promise<Uint8Array>;
export async function redactDocument(input: unknown, options: RedactOptions = {}): Promise<Uint8Array> {
  aRedactOptions(options, 'options');
  const bytes = types.isArrayBuffer(input) ? new Uint8Array(input) : input;
  if (!types.isUint8Array(bytes)) throw invalid('input', 'bytes', typeof input);
  const redactor = prepareRedaction(options)(options.contentType, { length: bytes.length });
  const output = await redactor.end(bytes);
  if (redactor.withheld === 0) return bytes;
  return Buffer.isBuffer(bytes) ? output : new Uint8Array(output);
}

/**
 * A stream of bytes that gives what `redactDocument` gives for all of them, wherever the chunks split.
 *
 * @example
 * const redacted = response.body.pipeThrough(createRedactionStream({ contentType: 'text/html' }));
 */
export function createRedactionStream(options: RedactOptions = {}): TransformStream<Uint8Array, Uint8Array> {
  aRedactOptions(options, 'options');
  const redactor = prepareRedaction(options)(options.contentType);
  const pass = (bytes: Uint8Array, controller: TransformStreamDefaultController<Uint8Array>): void => {
    // A copy, since the writer may use its memory again and the reader may transfer ours.
    if (bytes.length > 0) controller.enqueue(new Uint8Array(bytes));
  };
  const transformer = {
    async transform(chunk: unknown, controller: TransformStreamDefaultController<Uint8Array>): Promise<void> {
      if (!types.isUint8Array(chunk)) throw invalid('chunk', 'bytes', typeof chunk);
      pass(await redactor.write(chunk), controller);
    },
    async flush(controller: TransformStreamDefaultController<Uint8Array>): Promise<void> {
      pass(await redactor.end(), controller);
    },
    cancel: (): void => redactor.destroy(),
  };
  return new TransformStream(transformer);
}
