import type { Redacted } from '../scanner.js';
import { CannotRedact, concat, type Work } from '../work.js';
import { type Body, type Context, cannotEdit, Damaged, HeldBody, inside, redactInPlace, redactWhole } from './body.js';
import { FlatBody, maskBinary } from './flat.js';
import { openMedia } from './media.js';
import { compressedRtfIn, redactCompressedRtf } from './rtf.js';

// Microsoft's older formats. Word, Excel, PowerPoint and Outlook files are compound files (MS-CFB): small file systems,
// whose streams lie in scattered sectors. Each stream is gathered, masked and put back where it was.

const HEADER_FAT_SECTORS = 109;
const ENTRY_BYTES = 128;
const MINI_SECTOR_BYTES = 64;
const LAST_SECTOR = 0xfffffffa;
const STREAM = 2;

/** Other programs keep their files so too, and may store strings in ways that a mask would upset. */
const OFFICE_STREAM = /^(?:WordDocument|Workbook|Book|PowerPoint Document|__properties_version1\.0)$|^__substg1\.0_/;
/** The properties of an Outlook message that are text or an attached file (MS-OXMSG, section 2.1.3). */
const TEXT_OR_FILE = /^__substg1\.0_(?:....[01]01[EF]|(?:1013|3701)0102)/;

/** As bytes, since Node 20 never returns from a search for a string of UTF-16 in a buffer at an odd address. */
const ENCRYPTED_PACKAGE = Buffer.from('EncryptedPackage', 'utf16le');

interface Stream {
  name: string;
  /** Views of the file, in the stream's order. */
  sectors: Buffer[];
}

/** The sectors of a chain, cut to `size` bytes. It throws if the chain leaves the file or runs in a circle. */
function chainOf(sectorAt: (id: number) => Buffer, table: Buffer, first: number, size = Infinity): Buffer[] {
  const sectors: Buffer[] = [];
  for (let id = first, left = size; id <= LAST_SECTOR && left > 0; id = table.readUInt32LE(4 * id)) {
    if (sectors.length > table.length / 4) throw new RangeError('The chain has no end');
    const sector = sectorAt(id).subarray(0, left);
    sectors.push(sector);
    left -= sector.length;
  }
  return sectors;
}

function* streamsOf(file: Buffer): Work<Stream[]> {
  const size = 2 ** file.readUInt16LE(30);
  const sectorAt = (id: number): Buffer => file.subarray((id + 1) * size, (id + 2) * size);
  // The header lists the first sectors of the allocation table, and a chain of its own lists the others.
  const lists = [file.subarray(76, 76 + 4 * HEADER_FAT_SECTORS)];
  for (let id = file.readUInt32LE(68); id <= LAST_SECTOR && lists.length * size < file.length; ) {
    lists.push(sectorAt(id).subarray(0, -4));
    id = sectorAt(id).readUInt32LE(size - 4);
  }
  const ids = Buffer.concat(lists);
  const count = Math.min(file.readUInt32LE(44), file.length / size);
  const table = Buffer.concat(Array.from({ length: count }, (_, index) => sectorAt(ids.readUInt32LE(4 * index))));
  const directory = Buffer.concat(chainOf(sectorAt, table, file.readUInt32LE(48)));
  const miniTable = Buffer.concat(chainOf(sectorAt, table, file.readUInt32LE(60)));
  const miniStream = chainOf(sectorAt, table, directory.readUInt32LE(116));
  const miniSectorAt = (id: number): Buffer => {
    const start = id * MINI_SECTOR_BYTES;
    return (miniStream[Math.floor(start / size)] as Buffer).subarray(start % size, (start % size) + MINI_SECTOR_BYTES);
  };
  const streams: Stream[] = [];
  for (let at = 0, total = 0; at + ENTRY_BYTES <= directory.length; at += ENTRY_BYTES) {
    if (directory[at + 66] !== STREAM) continue;
    const name = directory.toString('utf16le', at, at + directory.readUInt16LE(at + 64) - 2);
    const [first, length] = [directory.readUInt32LE(at + 116), directory.readUInt32LE(at + 120)];
    total += length;
    if (total > file.length) throw new RangeError('The streams overlap');
    const isMini = length < file.readUInt32LE(56);
    streams.push({
      name,
      sectors: chainOf(isMini ? miniSectorAt : sectorAt, isMini ? miniTable : table, first, length),
    });
    yield;
  }
  return streams;
}

/** Masks records of any kind, among which may be pictures, documents and a message's compressed body. */
function* maskRecords(bytes: Buffer, context: Context): Work<Redacted> {
  const parts: Redacted[] = [];
  for (let rest = bytes; rest.length > 0; ) {
    const { start, end } = compressedRtfIn(rest) ?? { start: rest.length, end: rest.length };
    parts.push(yield* redactWhole(rest.subarray(0, start), context, openMedia(context)));
    if (end > start) parts.push(yield* redactCompressedRtf(rest.subarray(start, end), context));
    rest = rest.subarray(end);
  }
  const withheld = parts.reduce((sum, part) => sum + part.withheld, 0);
  return { bytes: withheld > 0 ? yield* concat(parts.map((part) => part.bytes)) : bytes, withheld };
}

function* redactCompoundFile(original: Buffer, context: Context): Work<Redacted> {
  // A newer office file with a password comes in the same wrapping.
  if (original.includes(ENCRYPTED_PACKAGE)) throw new CannotRedact('the office file is encrypted');
  const file = Buffer.from(original);
  let streams: Stream[];
  try {
    streams = yield* streamsOf(file);
  } catch {
    // It is damaged or only a first part, so no reader could open it before a mask either.
    return yield* maskRecords(original, context);
  }
  if (!streams.some(({ name }) => OFFICE_STREAM.test(name))) {
    return yield* redactWhole(original, context, new FlatBody('binary', context));
  }
  const inner = inside(context);
  const contents: Redacted[] = [];
  for (const { name, sectors } of streams) {
    const content = Buffer.concat(sectors);
    contents.push(yield* (TEXT_OR_FILE.test(name) ? redactInPlace : maskRecords)(content, inner));
    for (const sector of sectors) sector.fill(0);
    yield;
  }
  // With the streams blanked, what is left is the directory and whatever earlier saves have left behind.
  const rest = yield* maskBinary(file, inner);
  const withheld = contents.reduce((sum, content) => sum + content.withheld, rest.withheld);
  if (withheld === 0) return { bytes: original, withheld };
  rest.bytes.copy(file);
  for (const [index, { sectors }] of streams.entries()) {
    let copied = 0;
    for (const sector of sectors) copied += (contents[index] as Redacted).bytes.copy(sector, 0, copied);
  }
  return { bytes: file, withheld };
}

export function openOldOffice(context: Context): Body {
  return new HeldBody('an office file', redactCompoundFile, context, true);
}

// Outlook sends a message's formatting and attachments as `winmail.dat` (MS-OXTNEF). After a signature and a key, each
// attribute is its level, its number, its length, its data and a checksum of that.

const TNEF_SIGNATURE = Buffer.from('x\x9f>"', 'latin1');
const [FIRST_ATTRIBUTE, ATTRIBUTE_HEADER_BYTES, CHECKSUM_BYTES] = [6, 9, 2];
const ATTACHED_FILE = 0x800f;

function* redactTnef(file: Buffer, context: Context): Work<Redacted> {
  const parts: Buffer[] = [];
  let [copied, withheld] = [0, 0];
  for (let at = FIRST_ATTRIBUTE; at + ATTRIBUTE_HEADER_BYTES <= file.length; ) {
    const start = at + ATTRIBUTE_HEADER_BYTES;
    const end = start + file.readUInt32LE(start - 4);
    if (end + CHECKSUM_BYTES > file.length) throw new Damaged('TNEF attachment');
    const data = file.subarray(start, end);
    const isFile = file.readUInt16LE(at + 1) === ATTACHED_FILE;
    const redacted = yield* (isFile ? redactWhole : maskRecords)(data, inside(context));
    at = end + CHECKSUM_BYTES;
    if (redacted.withheld === 0) continue;
    if (!isFile && data.includes(TNEF_SIGNATURE)) throw cannotEdit('a message inside a TNEF attachment');
    const [length, checksum] = [Buffer.alloc(4), Buffer.alloc(CHECKSUM_BYTES)];
    length.writeUInt32LE(redacted.bytes.length);
    checksum.writeUInt16LE(redacted.bytes.reduce((sum, byte) => (sum + byte) & 0xffff, 0));
    parts.push(file.subarray(copied, start - 4), length, redacted.bytes, checksum);
    copied = at;
    withheld += redacted.withheld;
  }
  return { bytes: withheld > 0 ? yield* concat([...parts, file.subarray(copied)]) : file, withheld };
}

export function openTnef(context: Context): Body {
  return new HeldBody('a TNEF attachment', redactTnef, context);
}
