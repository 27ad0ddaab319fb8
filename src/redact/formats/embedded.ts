import type { Work } from '../work.js';
import { concat } from '../work.js';
import { type Context, cannotEdit, Damaged, HeldBytes, inside, redactWhole } from './body.js';

// A zip file or a PDF in the middle of other bytes: behind a script or a server's stray output, or in an old Office
// file. Readers find it there, so it is searched. It is not edited, since nothing tells what depends on its place.

const WHAT = 'a body with a zip file or a PDF inside';
export const END_OF_ZIP = Buffer.from('PK\x05\x06');
export const END_OF_ZIP_BYTES = 22;

/** A zip file is known by its end, which says where its directory starts, and from that where the file does. */
function* zipFilesIn(bytes: Buffer): Iterable<Buffer> {
  for (let end = bytes.indexOf(END_OF_ZIP); end >= 0; end = bytes.indexOf(END_OF_ZIP, end + 1)) {
    if (end + END_OF_ZIP_BYTES > bytes.length) return;
    const directory = end - bytes.readUInt32LE(end + 12);
    const isZip64 = bytes.toString('latin1', end - 20, end - 16) === 'PK\x06\x07';
    if (!isZip64 && bytes.toString('latin1', directory, directory + 4) !== 'PK\x01\x02') continue;
    const start = bytes.indexOf('PK\x03\x04', isZip64 ? 0 : Math.max(0, directory - bytes.readUInt32LE(end + 16)));
    if (start >= 0 && start < end) yield bytes.subarray(start, end + END_OF_ZIP_BYTES);
  }
}

function* pdfsIn(bytes: Buffer): Iterable<Buffer> {
  for (let start = bytes.indexOf('%PDF-'); start >= 0; ) {
    const next = bytes.indexOf('%PDF-', Math.max(start + 1, bytes.indexOf('%%EOF', start)));
    const end = bytes.lastIndexOf('%%EOF', next < 0 ? bytes.length : next);
    if (end > start) yield bytes.subarray(start, end + '%%EOF'.length);
    start = next;
  }
}

/** Holds a body back from where such a document may start, until all of it has been searched. */
export class EmbeddedDocuments {
  private readonly context: Context;
  private readonly input: HeldBytes;
  private readonly output: Buffer[] = [];
  private readonly start: number;

  /** `start` is where the first document may start in the first bytes that are pushed. */
  constructor(context: Context, start: number) {
    this.context = context;
    this.input = new HeldBytes(WHAT, context);
    this.start = Math.max(0, start);
  }

  /** Takes the next bytes as they came and as they are redacted, and returns the latter once they may go out. */
  *push(input: Buffer[], output: Buffer[], isLast: boolean, isBinary: boolean): Work<Buffer[]> {
    for (const bytes of input) yield* this.input.add(bytes);
    this.output.push(...output);
    if (!isLast) return [];
    const bytes = (yield* concat(this.input.take())).subarray(this.start);
    for (const document of [...zipFilesIn(bytes), ...pdfsIn(bytes)]) {
      try {
        if ((yield* redactWhole(document, inside(this.context))).withheld > 0) throw cannotEdit(WHAT);
      } catch (error) {
        // A text about PDFs quotes parts of one, and has been scanned like any other.
        if (isBinary || !(error instanceof Damaged)) throw error;
      }
    }
    return this.output;
  }
}
