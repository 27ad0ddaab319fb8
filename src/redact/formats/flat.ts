// Bodies that are no container: text, in which a stand-in is spliced in for each address, and binary data, in which an
// address is masked if the format is known to survive that.

import { ByteQueue, EMPTY, joined, retained } from '../../support/bytes.js';
import { isWebText, parseMediaType } from '../media-type.js';
import { type Job, type Redacted, Scanner } from '../scanner.js';
import { BinaryWatch, ByteReader, type Kind, type Reader, sniff, utf16Reader } from '../text/charsets.js';
import type { Edit } from '../text/edits.js';
import { CannotRedact, type Work } from '../work.js';
import { type Body, type Context, cannotEdit, Damaged, redactWhole } from './body.js';
import { EmbeddedDocuments } from './embedded.js';

/** The most that is read as one string. V8 allocates a longer one outside its young heap, which is slower. */
const SLICE_BYTES = 120 * 1024;
/** For fewer bytes than this, a loop is quicker than a call of `Buffer.copy`. */
const SHORTEST_NATIVE_COPY = 48;
/** Manuals show the first bytes of a file in base64. Such a sample cannot be opened, and must not cost the page. */
const LONGEST_SAMPLE_BYTES = 2048;

function copy(source: Uint8Array, start: number, end: number, target: Buffer, at: number): number {
  if (end - start >= SHORTEST_NATIVE_COPY) target.set(source.subarray(start, end), at);
  else for (let from = start, to = at; from < end; ) target[to++] = source[from++] as number;
  return at + end - start;
}

/** Redacts what the text of this context holds in base64 or hex, as the body that it is. */
export function* redactEncoded(
  this: Context,
  bytes: Buffer,
  contentType: string | undefined,
  mask: Job['mask'],
): Work<Redacted> {
  // Encoded text is longer than what it holds, so it cannot nest without end and needs no level of its own.
  const type = parseMediaType(contentType);
  const inner = { ...this, type, mask, length: undefined, onLine: undefined, masksBinary: type.kind === 'text' };
  try {
    return yield* redactWhole(bytes, inner);
  } catch (error) {
    if (!(error instanceof Damaged) || bytes.length > LONGEST_SAMPLE_BYTES) throw error;
    return yield* redactWhole(bytes, inner, new FlatBody('binary', inner, false));
  }
}

/** Splices stand-ins into the bytes of a body, and leaves all other bytes as they are. */
export class FlatBody implements Body {
  readonly keepsLength: boolean;
  protected readonly scanner: Scanner;
  private readonly context: Context;
  private readonly reader: Reader;
  private readonly watch: BinaryWatch | null;
  private readonly masksBinary: boolean;
  private readonly opensDocuments: boolean;
  private documents: EmbeddedDocuments | null = null;
  /** The bytes that have not gone out, from the offset `sent` on. The last of them are `unread` by the scanner. */
  private readonly held = new ByteQueue();
  private sent = 0;
  private unread = EMPTY;

  /** Unless it `opensDocuments`, a zip file or a PDF within the bytes is scanned like the rest of them. */
  constructor(kind: Kind, context: Context, opensDocuments = true) {
    const isUtf16 = kind === 'utf-16le' || kind === 'utf-16be';
    const isBinary = kind === 'binary' || kind === 'utf-32';
    this.keepsLength = isBinary;
    this.context = context;
    this.reader = isUtf16 ? utf16Reader(kind === 'utf-16be') : new ByteReader(context.type.charset);
    this.watch = kind === 'text' ? new BinaryWatch() : null;
    // Stray bytes do not make a web page a binary file, whose offsets a stand-in would upset.
    this.masksBinary = Boolean(context.masksBinary) || kind === 'utf-32' || (!isBinary && isWebText(context.type));
    this.opensDocuments = opensDocuments && !isUtf16;
    this.scanner = new Scanner(context);
    if (isBinary) this.scanner.binaryFrom = 0;
  }

  get withheld(): number {
    return this.scanner.withheld;
  }

  *push(chunk: Buffer, isLast: boolean): Work<Buffer[]> {
    const output: Buffer[] = [];
    for (let start = 0; start === 0 || start < chunk.length; start += SLICE_BYTES) {
      if (start > 0) yield;
      const slice = chunk.subarray(start, start + SLICE_BYTES);
      const endsBody = isLast && start + SLICE_BYTES >= chunk.length;
      const text = this.read(isLast ? slice : retained(slice), endsBody);
      output.push(...(yield* this.release(yield* this.scanner.push(text, endsBody), endsBody)));
    }
    return output;
  }

  /** Takes encoded data that has been searched already. Whatever its digits spell is chance. */
  pushEncoded(chunk: Buffer): Work<Buffer[]> {
    const start = this.sent + this.held.length;
    this.scanner.skip({ start, end: start + chunk.length });
    return this.push(chunk, false);
  }

  *flush(): Work<Buffer[]> {
    return yield* this.release(yield* this.scanner.flush(), false);
  }

  private read(slice: Buffer, isLast: boolean): string {
    const { reader, scanner } = this;
    if (this.watch) scanner.binaryFrom = this.watch.see(slice);
    const textLength = scanner.binaryFrom - (this.sent + this.held.length - this.unread.length);
    const bytes = joined([this.unread, slice]);
    this.held.add(slice);
    // Binary data has no charset, so each of its bytes is one character.
    let text = textLength > 0 ? reader.read(bytes.subarray(0, textLength), isLast || textLength <= bytes.length) : '';
    if (textLength < bytes.length) text += bytes.toString('latin1', Math.max(0, textLength));
    this.unread = bytes.subarray(text.length * reader.bytesPerUnit);
    return text;
  }

  /** Returns the bytes that no later edit can touch, with these edits made. */
  private *release(edits: readonly Edit[], isLast: boolean): Work<Buffer[]> {
    const { scanner, sent } = this;
    const isBinary = scanner.binaryFrom < Infinity;
    if (isBinary && scanner.withheld > 0 && !this.masksBinary) throw cannotEdit('binary data of an unknown format');
    const settled = isLast ? this.held.length : scanner.settled * this.reader.bytesPerUnit - sent;
    const input = this.held.take(settled);
    this.sent += settled;
    const output = edits.length > 0 ? [this.splice(joined(input), sent, edits)] : input;
    if (!this.opensDocuments || scanner.documentFrom >= this.sent) return output;
    this.documents ??= new EmbeddedDocuments(this.context, scanner.documentFrom - sent);
    return yield* this.documents.push(input, output, isLast, isBinary);
  }

  /** `bytes` start at this offset in the body. */
  private splice(bytes: Buffer, offset: number, edits: readonly Edit[]): Buffer {
    const { reader } = this;
    const { bytesPerUnit } = reader;
    let last = { standIn: '', bytes: EMPTY as Uint8Array };
    let length = bytes.length;
    const standIns = edits.map(({ start, end, standIn }) => {
      if (standIn !== last.standIn) last = { standIn, bytes: reader.encode(standIn) };
      length += last.bytes.length - (end - start) * bytesPerUnit;
      return last.bytes;
    });
    const output = Buffer.allocUnsafe(length);
    let [copied, written] = [0, 0];
    for (let index = 0; index < edits.length; index++) {
      const [{ start, end }, standIn] = [edits[index] as Edit, standIns[index] as Uint8Array];
      written = copy(bytes, copied, start * bytesPerUnit - offset, output, written);
      written = copy(standIn, 0, standIn.length, output, written);
      copied = end * bytesPerUnit - offset;
    }
    if (copy(bytes, copied, bytes.length, output, written) !== length) throw new CannotRedact('its edits overlap');
    return output;
  }
}

/** Opens binary data that is known to survive a mask. */
export function openMasked(context: Context): FlatBody {
  return new FlatBody('binary', { ...context, masksBinary: true });
}

/** Also masks the ASCII in what was taken for UTF-16. Two programs may have written to one log. */
export class Utf16Body extends FlatBody {
  override readonly keepsLength = false;
  private readonly text: FlatBody;

  constructor(kind: Kind, context: Context) {
    super('binary', { ...context, masksBinary: true });
    this.scanner.readsWideStrings = false;
    this.text = new FlatBody(kind, context);
  }

  override get withheld(): number {
    return this.text.withheld + super.withheld;
  }

  override *push(chunk: Buffer, isLast: boolean): Work<Buffer[]> {
    return yield* super.push(joined(yield* this.text.push(chunk, isLast)), isLast);
  }

  override *flush(): Work<Buffer[]> {
    return [...(yield* super.push(joined(yield* this.text.flush()), false)), ...(yield* super.flush())];
  }
}

const NO_TYPE = parseMediaType();

/** Redacts a string or a field of some file. It is not opened as a file, even if it starts like one. */
export function redactField(
  bytes: Buffer,
  context: Context,
  kind = sniff(bytes, true, NO_TYPE) as Kind,
): Work<Redacted> {
  const field = { ...context, type: NO_TYPE, onLine: undefined, masksBinary: true };
  const isUtf16 = kind === 'utf-16le' || kind === 'utf-16be';
  return redactWhole(bytes, field, isUtf16 ? new Utf16Body(kind, field) : new FlatBody(kind, field, false));
}

/** Masks the addresses in a part of some file that is binary data, however much it may look like text. */
export function maskBinary(bytes: Buffer, context: Context): Work<Redacted> {
  return redactField(bytes, context, 'binary');
}

const DOCUMENT_TEXT = { ...parseMediaType('text/plain'), syntax: 'data' } as const;

/** Finds the addresses in text that was gathered from a document, where a line that ends in `=` is not wrapped. */
export function* findIn(text: string, context: Context): Work<{ edits: Edit[]; withheld: number }> {
  const scanner = new Scanner({ ...context, type: DOCUMENT_TEXT, onLine: undefined, issued: undefined });
  let edits: Edit[] = [];
  for (let start = 0; start < text.length; start += SLICE_BYTES) {
    if (start > 0) yield;
    edits = edits.concat(
      yield* scanner.push(text.slice(start, start + SLICE_BYTES), start + SLICE_BYTES >= text.length),
    );
  }
  return { edits, withheld: scanner.withheld };
}
