import { brotliCompressSync, brotliDecompressSync, constants, deflateSync, inflateSync } from 'node:zlib';
import type { Redacted } from '../scanner.js';
import { CannotRedact, type Work } from '../work.js';
import { type Body, type Context, cannotEdit, checkHeld, Damaged, HeldBody, reading } from './body.js';
import { maskBinary } from './flat.js';
import { checksumOf, maskInPlace, namesIn } from './font.js';

// WOFF and WOFF2, which compress a font's tables. The offsets in this file are those of the W3C's specifications.

const WHAT = 'a web font';
const FILE_LENGTH = 8;
const [WOFF_EXTRAS, WOFF_HEADER] = [24, 44];
const [WOFF2_EXTRAS, WOFF2_HEADER] = [28, 48];
/** WOFF2 gives common tables a number in place of their tag. */
const [NAME, GLYF, LOCA, OWN_TAG] = [5, 10, 11, 63];

interface Packing {
  /** Gives what there is of a stream that is cut short. */
  unpack(packed: Buffer, maxOutputLength: number): Buffer;
  pack(content: Buffer): Buffer;
}

const ZLIB: Packing = {
  unpack: (packed, maxOutputLength) => inflateSync(packed, { maxOutputLength, finishFlush: constants.Z_SYNC_FLUSH }),
  pack: deflateSync,
};
const BROTLI: Packing = {
  unpack: (packed, maxOutputLength) =>
    brotliDecompressSync(packed, { maxOutputLength, finishFlush: constants.BROTLI_OPERATION_FLUSH }),
  pack: (content) => brotliCompressSync(content, { params: { [constants.BROTLI_PARAM_QUALITY]: 5 } }),
};

/** A run of the file that is compressed alone. */
interface Block {
  start: number;
  packed: Buffer;
  content: Buffer;
  /** Where the header states its start, if it does, and its packed length. */
  startAt: number | null;
  lengthAt: number;
  /** Gives the bytes to write, once the content has changed. */
  pack(content: Buffer): Buffer;
  isChanged: boolean;
}

interface WebFont {
  header: Buffer;
  blocks: Block[];
  /** Views of the blocks' content. */
  names: Buffer[];
}

function blockOf(
  file: Buffer,
  start: number,
  startAt: number | null,
  lengthAt: number,
  packing: Packing,
  size: number,
): Block {
  checkHeld(size, WHAT);
  const length = file.readUInt32BE(lengthAt);
  const packed = file.subarray(start, start + length);
  // A table of WOFF is stored as it is where packing gains nothing, and only its length tells so.
  const mayBeStored = packing === ZLIB && startAt !== WOFF_EXTRAS;
  const isStored = size === 0 || (mayBeStored && length === size);
  const content = isStored ? Buffer.from(packed) : packing.unpack(packed, size);
  const pack = (changed: Buffer): Buffer => {
    const repacked = packing.pack(changed);
    return mayBeStored && repacked.length >= changed.length ? changed : repacked;
  };
  return { start, packed, content, startAt, lengthAt, pack, isChanged: false };
}

/** The metadata and the private data, whose five fields start at `at`. */
function extrasOf(file: Buffer, at: number, packing: Packing): Block[] {
  return [
    blockOf(file, file.readUInt32BE(at), at, at + 4, packing, file.readUInt32BE(at + 8)),
    { ...blockOf(file, file.readUInt32BE(at + 12), at + 12, at + 16, packing, 0), pack: (content: Buffer) => content },
  ].filter(({ packed }) => packed.length > 0);
}

function* readWoff(file: Buffer): Work<WebFont> {
  const header = Buffer.from(file.subarray(0, WOFF_HEADER + 20 * file.readUInt16BE(12)));
  const font: WebFont = { header, blocks: extrasOf(file, WOFF_EXTRAS, ZLIB), names: [] };
  for (let at = WOFF_HEADER, total = 0; at < header.length; at += 20) {
    total += file.readUInt32BE(at + 12);
    checkHeld(total, WHAT);
    const block = blockOf(file, file.readUInt32BE(at + 4), at + 4, at + 8, ZLIB, file.readUInt32BE(at + 12));
    font.blocks.push(block);
    if (file.toString('latin1', at, at + 4) === 'name') font.names.push(...namesIn(block.content));
    yield;
  }
  return font;
}

function readWoff2(file: Buffer): WebFont {
  if (file.toString('latin1', 4, 8) === 'ttcf') throw new CannotRedact('a collection of web fonts cannot be searched');
  let [at, size] = [WOFF2_HEADER, 0];
  const readNumber = (high = 0): number => {
    const byte = file.readUInt8(at++);
    return byte < 0x80 ? high * 0x80 + byte : readNumber(high * 0x80 + byte - 0x80);
  };
  const nameTables: number[][] = [];
  for (let left = file.readUInt16BE(12); left > 0; left--) {
    const flags = file.readUInt8(at++);
    const [table, transform] = [flags & OWN_TAG, flags >> 6];
    if (table === OWN_TAG) at += 4;
    let length = readNumber();
    if (table === GLYF || table === LOCA ? transform === 0 : transform !== 0) length = readNumber();
    if (table === NAME) nameTables.push([size, size + length]);
    size += length;
  }
  const tables = blockOf(file, at, null, 20, BROTLI, size);
  const names = nameTables.flatMap(([start, end]) => [...namesIn(tables.content.subarray(start, end))]);
  return {
    header: Buffer.from(file.subarray(0, at)),
    blocks: [tables, ...extrasOf(file, WOFF2_EXTRAS, BROTLI)],
    names,
  };
}

/** WOFF keeps each table's checksum, and the font's own in its `head` table. WOFF2 keeps none. */
function setChecksums({ header, blocks }: WebFont): void {
  const tables = blocks.filter(({ lengthAt }) => lengthAt > WOFF_HEADER);
  const head = tables.find(({ lengthAt }) => header.toString('latin1', lengthAt - 8, lengthAt - 4) === 'head');
  for (const { content, lengthAt } of tables.filter(({ isChanged }) => isChanged)) {
    const growth = checksumOf(content) - header.readUInt32BE(lengthAt + 8);
    header.writeUInt32BE(checksumOf(content), lengthAt + 8);
    if (!head) continue;
    // The font's sum counts the change twice: in the table, and in the directory.
    head.content.writeUInt32BE((head.content.readUInt32BE(8) - 2 * growth) >>> 0, 8);
    head.isChanged = true;
  }
}

function write({ header, blocks }: WebFont): Buffer {
  const pieces = [header];
  let length = header.length;
  const align = (): void => {
    pieces.push(Buffer.alloc(-length & 3));
    length += -length & 3;
  };
  for (const block of blocks.sort((one, other) => one.start - other.start)) {
    const packed = block.isChanged ? block.pack(block.content) : block.packed;
    if (block.startAt !== null) header.writeUInt32BE(length, block.startAt);
    header.writeUInt32BE(packed.length, block.lengthAt);
    pieces.push(packed);
    length += packed.length;
    align();
  }
  header.writeUInt32BE(length, FILE_LENGTH);
  return Buffer.concat(pieces);
}

function* redactWebFont(file: Buffer, context: Context): Work<Redacted> {
  const isWoff2 = file.toString('latin1', 0, 4) === 'wOF2';
  const font = isWoff2 ? readWoff2(file) : yield* readWoff(file);
  const originals = font.blocks.map(({ content }) => Buffer.from(content));
  const withheld = yield* maskInPlace([...font.names, ...font.blocks.map(({ content }) => content)], context);
  if (withheld === 0) {
    const end = Math.max(font.header.length, ...font.blocks.map(({ start, packed }) => start + packed.length));
    if ((yield* maskBinary(file.subarray(end), context)).withheld > 0) throw cannotEdit('data after a web font');
    return { bytes: file, withheld };
  }
  // Pages often hold a font that is cut short. It has been searched as far as it goes, but cannot be written again.
  if (file.length < file.readUInt32BE(FILE_LENGTH)) throw new Damaged('web font');
  for (const [index, block] of font.blocks.entries())
    block.isChanged = !block.content.equals(originals[index] as Buffer);
  if (!isWoff2) setChecksums(font);
  return { bytes: write(font), withheld };
}

export function openWebFont(context: Context): Body {
  return new HeldBody(WHAT, (file, held) => reading('web font', redactWebFont(file, held)), context);
}
