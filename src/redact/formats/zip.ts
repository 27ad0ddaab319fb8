import { crc32 } from 'node:zlib';
import { ByteQueue, type Chunks, EMPTY } from '../../support/bytes.js';
import { typeOfName } from '../media-type.js';
import type { Redacted } from '../scanner.js';
import { CannotRedact, concat, slices, type Work } from '../work.js';
import { type Body, type Context, Damaged, HeldBody, type HeldContext, inside, reading } from './body.js';
import { END_OF_ZIP, END_OF_ZIP_BYTES } from './embedded.js';
import { maskBinary, redactField } from './flat.js';
import { Names } from './names.js';
import { NAMING_PART, OFFICE_MARKER, RunsBody, reserveNames, TEXT_PART } from './office.js';
import { Deflater, forEachChunk, inflated, type Packer, repack } from './packing.js';

// Zip files, and so office files and e-books. An entry with no address keeps its packed bytes, and every entry its
// place, method, times and mode. The offsets in this file are those of PKWARE's APPNOTE, section 4.3.

const LOCAL_HEADER = Buffer.from('PK\x03\x04');
const CENTRAL_HEADER = Buffer.from('PK\x01\x02');
const ZIP64_END = Buffer.from('PK\x06\x06');
const ZIP64_LOCATOR = Buffer.from('PK\x06\x07');
const [LOCAL_BYTES, CENTRAL_BYTES, ZIP64_END_BYTES, LOCATOR_BYTES] = [30, 46, 56, 20];
const [ENCRYPTED, HAS_DESCRIPTOR, NAME_IS_UTF8] = [1, 8, 0x800];
const [STORED, DEFLATED] = [0, 8];
const [ZIP64_FIELD, UNICODE_NAME_FIELD] = [0x0001, 0x7075];
const [LARGEST_SHORT, LARGEST_LONG] = [0xffff, 0xffffffff];
const STORED_SLICE_BYTES = 1024 * 1024;
const WHAT = 'zip file';

interface Entry {
  /** The fixed part of its header in the central directory. */
  header: Buffer;
  /** As Latin-1. */
  name: string;
  /** The extra fields of its two headers, each with its number and length. */
  localFields: Buffer[];
  centralFields: Buffer[];
  comment: Buffer;
  packed: Buffer;
  size: number;
  checksum: number;
}

interface Zip {
  entries: Entry[];
  comment: Buffer;
  /** What is neither an entry nor the directory. Readers of a stream find entries there that others do not list. */
  gaps: Buffer[];
}

function recordAt(file: Buffer, offset: number, signature: Buffer, length: number): Buffer {
  const record = file.subarray(offset, offset + length);
  if (offset < 0 || record.length < length || !record.subarray(0, 4).equals(signature)) throw new Damaged(WHAT);
  return record;
}

function fieldsOf(extra: Buffer): Buffer[] {
  const fields: Buffer[] = [];
  for (let at = 0; at < extra.length; at += (fields.at(-1) as Buffer).length) {
    fields.push(extra.subarray(at, at + 4 <= extra.length ? at + 4 + extra.readUInt16LE(at + 2) : undefined));
  }
  return fields;
}

const isField = (field: Buffer, id: number): boolean => field.length >= 4 && field.readUInt16LE() === id;

/** An entry's size, packed size and offset. Those that do not fit in its header are in an extra field, in that order. */
function measuresOf(header: Buffer, fields: readonly Buffer[]): number[] {
  const long = fields.find((field) => isField(field, ZIP64_FIELD)) ?? EMPTY;
  let count = 0;
  return [24, 20, 42].map((offset) => {
    const short = header.readUInt32LE(offset);
    return short === LARGEST_LONG ? Number(long.readBigUInt64LE(4 + 8 * count++)) : short;
  });
}

/** `shift` is how far the file's offsets are from the truth, as when bytes have been put before it or taken away. */
function findDirectory(file: Buffer): { count: number; start: number; shift: number; endAt: number } {
  const endAt = file.lastIndexOf(END_OF_ZIP);
  const end = recordAt(file, endAt, END_OF_ZIP, END_OF_ZIP_BYTES);
  const isZip64 =
    endAt >= LOCATOR_BYTES && file.indexOf(ZIP64_LOCATOR, endAt - LOCATOR_BYTES) === endAt - LOCATOR_BYTES;
  const directoryEnd = isZip64 ? file.lastIndexOf(ZIP64_END, endAt) : endAt;
  const long = isZip64 ? recordAt(file, directoryEnd, ZIP64_END, ZIP64_END_BYTES) : null;
  const [count = 0, length = 0, stated = 0] = long
    ? [32, 40, 48].map((offset) => Number(long.readBigUInt64LE(offset)))
    : [end.readUInt16LE(10), end.readUInt32LE(12), end.readUInt32LE(16)];
  return { count, start: directoryEnd - length, shift: directoryEnd - length - stated, endAt };
}

function* readZip(file: Buffer): Work<Zip> {
  const entries: Entry[] = [];
  const places: { local: number; end: number }[] = [];
  const { count, start, shift, endAt } = findDirectory(file);
  // Old writers let the count run over at 65,536, so the directory is read to its end.
  for (let offset = start; entries.length < count || file.indexOf(CENTRAL_HEADER, offset) === offset; ) {
    const header = recordAt(file, offset, CENTRAL_HEADER, CENTRAL_BYTES);
    const nameEnd = offset + CENTRAL_BYTES + header.readUInt16LE(28);
    const extraEnd = nameEnd + header.readUInt16LE(30);
    const centralFields = fieldsOf(file.subarray(nameEnd, extraEnd));
    const [size = 0, packedSize = 0, stated = 0] = measuresOf(header, centralFields);
    const local = stated + shift;
    const localHeader = recordAt(file, local, LOCAL_HEADER, LOCAL_BYTES);
    const localNameEnd = local + LOCAL_BYTES + localHeader.readUInt16LE(26);
    const dataStart = localNameEnd + localHeader.readUInt16LE(28);
    const name = file.toString('latin1', offset + CENTRAL_BYTES, nameEnd);
    const comment = file.subarray(extraEnd, extraEnd + header.readUInt16LE(32));
    entries.push({
      header,
      name,
      centralFields,
      comment,
      size,
      checksum: header.readUInt32LE(16),
      localFields: fieldsOf(file.subarray(localNameEnd, dataStart)),
      packed: file.subarray(dataStart, dataStart + packedSize),
    });
    // A local header with another name than the directory's is searched with the gaps.
    const isSameName = file.toString('latin1', local + LOCAL_BYTES, localNameEnd) === name;
    if (!isSameName) places.push({ local: localNameEnd, end: dataStart + packedSize });
    places.push({ local, end: isSameName ? dataStart + packedSize : local + LOCAL_BYTES });
    offset = extraEnd + comment.length;
    yield;
  }
  const gaps: Buffer[] = [];
  let read = 0;
  for (const { local, end } of [
    ...places.sort((one, other) => one.local - other.local),
    { local: start, end: start },
  ]) {
    // Entries that overlap can unpack to any size.
    if (local < read) throw new Damaged(WHAT);
    if (local > read) gaps.push(file.subarray(read, local));
    read = end;
  }
  const commentEnd = endAt + END_OF_ZIP_BYTES + file.readUInt16LE(endAt + 20);
  const comment = file.subarray(endAt + END_OF_ZIP_BYTES, commentEnd);
  return { entries, comment, gaps: [...gaps, file.subarray(commentEnd)] };
}

function unpack(flags: number, method: number, packed: Buffer): Chunks {
  if (flags & ENCRYPTED) throw new CannotRedact('the zip file is encrypted');
  if (method === STORED) return slices(packed, STORED_SLICE_BYTES);
  if (method === DEFLATED) return inflated(packed);
  throw new CannotRedact(`the zip file is packed by method ${method}, which cannot be opened`);
}

const contentOf = ({ header, packed }: Entry): Chunks =>
  unpack(header.readUInt16LE(8), header.readUInt16LE(10), packed);

/** Does what a `Deflater` does, for an entry that is stored. */
class Storer implements Packer {
  checksum = 0;
  length = 0;
  private readonly output: ByteQueue;

  constructor(output: ByteQueue) {
    this.output = output;
  }

  *write(bytes: Buffer): Work<void> {
    for (const slice of slices(bytes, STORED_SLICE_BYTES)) {
      this.checksum = crc32(slice, this.checksum);
      yield;
    }
    this.length += bytes.length;
    this.output.add(bytes);
  }

  end(): void {}
}

/** OpenDocument and EPUB encrypt inside the entries. EPUB also uses its file to say that a font is scrambled. */
const MANIFEST = /^META-INF\/(?:manifest|encryption)\.xml$/;

/** Changes `entry`, and returns how many addresses its content held. */
function* redactContent(entry: Entry, isOffice: boolean, context: Context): Work<number> {
  const output = new ByteQueue();
  const packer = entry.header.readUInt16LE(10) === STORED ? new Storer(output) : new Deflater(output);
  const inner = { ...inside(context, typeOfName(entry.name)), length: entry.size };
  const hasRuns = isOffice && TEXT_PART.test(entry.name);
  let [size, checksum] = [0, 0];
  const withheld = yield* repack({
    unpack: () => contentOf(entry),
    open: () => (hasRuns ? new RunsBody(context.open(inner), inner) : context.open(inner)),
    onChunk(chunk) {
      size += chunk.length;
      checksum = crc32(chunk, checksum);
      // The stated size is what counts against the limit on unpacking.
      if (size > entry.size) throw new Damaged(WHAT);
      if (MANIFEST.test(entry.name) && (chunk.includes('encryption-data') || chunk.includes('xmlenc#aes'))) {
        throw new CannotRedact('the document is encrypted');
      }
    },
    pack: () => packer,
  });
  if (size !== entry.size || checksum !== entry.checksum) throw new Damaged(WHAT);
  if (withheld > 0)
    Object.assign(entry, { packed: yield* concat(output.take()), size: packer.length, checksum: packer.checksum });
  return withheld;
}

/** Old writers give a name twice: in their own code page, and as UTF-8 in an extra field. Readers prefer the latter. */
function unicodeNameOf({ centralFields, name }: Entry): string | undefined {
  const field = centralFields.find((each) => isField(each, UNICODE_NAME_FIELD) && each.length > 9);
  return field?.readUInt32LE(5) === crc32(Buffer.from(name, 'latin1')) ? field.toString('latin1', 9) : undefined;
}

/** Changes the name, the comment and the extra fields, and returns how many addresses the latter two held. */
function* redactHeaders(entry: Entry, names: Names): Work<number> {
  const unicodeName = unicodeNameOf(entry);
  const [name, redacted] = [unicodeName ?? entry.name, yield* names.redactPath(unicodeName ?? entry.name)];
  const isRenamed =
    redacted !== name || (unicodeName !== undefined && (yield* names.redactPath(entry.name)) !== entry.name);
  if (isRenamed) {
    entry.name = redacted;
    entry.header = Buffer.from(entry.header);
    if (unicodeName) entry.header.writeUInt16LE(entry.header.readUInt16LE(8) | NAME_IS_UTF8, 8);
  }
  let withheld = 0;
  for (const key of ['localFields', 'centralFields'] as const) {
    const kept: Buffer[] = [];
    for (const field of entry[key]) {
      if (isField(field, ZIP64_FIELD) || (isRenamed && isField(field, UNICODE_NAME_FIELD))) continue;
      const found = field.includes('@') ? (yield* maskBinary(field, names.context)).withheld : 0;
      if (found === 0) kept.push(field);
      withheld += found;
    }
    entry[key] = kept;
  }
  if (entry.comment.length === 0) return withheld;
  const comment = yield* redactField(entry.comment, names.context);
  entry.comment = comment.bytes;
  return withheld + comment.withheld;
}

/** Returns how many addresses a gap holds, as text or in an entry. A file that is written anew has no gaps. */
function* searchGap(gap: Buffer, context: HeldContext): Work<number> {
  let { withheld } = yield* maskBinary(gap, context);
  for (let at = gap.indexOf(LOCAL_HEADER); at >= 0 && withheld === 0; at = gap.indexOf(LOCAL_HEADER, at + 1)) {
    const header = recordAt(gap, at, LOCAL_HEADER, LOCAL_BYTES);
    const start = at + LOCAL_BYTES + header.readUInt16LE(26) + header.readUInt16LE(28);
    const packed = gap.subarray(
      start,
      header.readUInt16LE(6) & HAS_DESCRIPTOR ? undefined : start + header.readUInt32LE(18),
    );
    const body = context.open(inside(context));
    yield* forEachChunk(unpack(header.readUInt16LE(6), header.readUInt16LE(8), packed), (chunk) => {
      context.allowance.spend(chunk.length);
      return body.push(chunk, false);
    });
    yield* body.push(EMPTY, true);
    withheld += body.withheld;
  }
  return withheld;
}

function endRecords(count: number, start: number, length: number, comment: Buffer): Buffer[] {
  const end = Buffer.concat([END_OF_ZIP], END_OF_ZIP_BYTES);
  for (const offset of [8, 10]) end.writeUInt16LE(Math.min(count, LARGEST_SHORT), offset);
  end.writeUInt32LE(length, 12);
  end.writeUInt32LE(start, 16);
  end.writeUInt16LE(comment.length, 20);
  if (count < LARGEST_SHORT) return [end, comment];
  const long = Buffer.concat([ZIP64_END], ZIP64_END_BYTES);
  long.writeBigUInt64LE(BigInt(ZIP64_END_BYTES - 12), 4);
  // Version 4.5 brought Zip64.
  for (const offset of [12, 14]) long.writeUInt16LE(45, offset);
  for (const [index, value] of [count, count, length, start].entries())
    long.writeBigUInt64LE(BigInt(value), 24 + 8 * index);
  const locator = Buffer.concat([ZIP64_LOCATOR], LOCATOR_BYTES);
  locator.writeBigUInt64LE(BigInt(start + length), 8);
  locator.writeUInt32LE(1, 16);
  return [long, locator, end, comment];
}

function* writeZip({ entries, comment }: Zip): Work<Buffer> {
  const [files, directory] = [new ByteQueue(), new ByteQueue()];
  for (const entry of entries) {
    const name = Buffer.from(entry.name, 'latin1');
    const [localExtra, centralExtra] = [Buffer.concat(entry.localFields), Buffer.concat(entry.centralFields)];
    const central = Buffer.from(entry.header);
    central.writeUInt16LE(central.readUInt16LE(8) & ~HAS_DESCRIPTOR, 8);
    central.writeUInt32LE(entry.checksum, 16);
    central.writeUInt32LE(entry.packed.length, 20);
    central.writeUInt32LE(entry.size, 24);
    for (const [index, value] of [name.length, centralExtra.length, entry.comment.length, 0].entries()) {
      central.writeUInt16LE(value, 28 + 2 * index);
    }
    central.writeUInt32LE(files.length, 42);
    const local = Buffer.concat([LOCAL_HEADER, central.subarray(6, 32), name, localExtra]);
    local.writeUInt16LE(localExtra.length, 28);
    files.add(local);
    files.add(entry.packed);
    directory.add(Buffer.concat([central, name, centralExtra, entry.comment]));
    yield;
  }
  const end = endRecords(entries.length, files.length, directory.length, comment);
  return yield* concat([files.take(), directory.take(), end].flat());
}

function* redactZip(file: Buffer, context: HeldContext): Work<Redacted> {
  const zip = yield* readZip(file);
  const { entries } = zip;
  context.allowance.spend(entries.reduce((sum, { size }) => sum + size, 0));
  const names = new Names(context);
  yield* names.reserve(new Set(entries.flatMap((entry) => (unicodeNameOf(entry) ?? entry.name).split('/'))));
  const isOffice = entries.some(({ name }) => OFFICE_MARKER.test(name));
  for (const entry of isOffice ? entries.filter(({ name }) => NAMING_PART.test(name)) : []) {
    yield* reserveNames(contentOf(entry), entry.size, names);
  }
  let withheld = 0;
  for (const entry of entries) {
    withheld += yield* redactContent(entry, isOffice, names.context);
    withheld += yield* redactHeaders(entry, names);
    yield;
  }
  const comment = yield* redactField(zip.comment, context);
  withheld += names.withheld + comment.withheld;
  for (const gap of zip.gaps) withheld ||= yield* searchGap(gap, context);
  return { bytes: withheld > 0 ? yield* writeZip({ ...zip, comment: comment.bytes }) : file, withheld };
}

export function openZip(context: Context): Body {
  return new HeldBody('a zip file', (file, held) => reading(WHAT, redactZip(file, held)), context);
}
