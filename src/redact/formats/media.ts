import { crc32, deflateSync, inflateSync } from 'node:zlib';
import { ByteQueue, EMPTY, joined, retained } from '../../support/bytes.js';
import type { Redacted } from '../scanner.js';
import { applyEdits } from '../text/edits.js';
import { CannotRedact, type Work } from '../work.js';
import { type Body, type Context, cannotEdit } from './body.js';
import { type FlatBody, maskBinary, openMasked, redactField } from './flat.js';
import { maskHex } from './hex.js';

// Images, sound and video. Their metadata is plain strings, each with its length or its end marked, so a mask does no
// harm. But the chunks of a PNG image and the pages of an Ogg file have checksums, and a reader refuses the file if
// one is wrong. So each of those is held until it is whole, and gets a new checksum if it has changed.

const PNG_SIGNATURE = Buffer.from('\x89PNG\r\n\x1a\n', 'latin1');
/** A chunk is its length, its type, its data and its checksum. All but the data are this long. */
const FIELD = 4;
/** Of all the compressed comments in one body. */
const MOST_INFLATED_BYTES = 16 * 1024 * 1024;
const LONGEST_CHUNK_BYTES = 64 * 1024 * 1024;
/** The type, the keyword and the other fields before a comment (PNG, section 11.3.3). */
const BEFORE_COMPRESSED = /^(?:zTXt[^\0]+\0\0|iTXt[^\0]+\0[^\0]\0[^\0]*\0[^\0]*\0)/;
const BEFORE_PLAIN = /^(?:tEXt[^\0]+\0|iTXt[^\0]+\0\0.[^\0]*\0[^\0]*\0)/s;
/** Image converters write Exif, IPTC and XMP as hex digits, after a line each for the name and the length. */
const RAW_PROFILE = /^....Raw profile type/;
const BEFORE_DIGITS = /^\n?[^\n]*\n *\d+\n/;

const OGG_HEADER = 27;
const OGG_CHECKSUM_AT = 22;
const OGG_POLYNOMIAL = 0x04c11db7;

/** The next part of a file. One with a checksum must be whole before it can go out. */
interface Part {
  length: number;
  checksummed?: 'png' | 'ogg';
}

function mendOggPage(masked: Buffer): Buffer {
  const page = Buffer.from(masked).fill(0, OGG_CHECKSUM_AT, OGG_CHECKSUM_AT + FIELD);
  // Ogg takes the bits in the other order than zlib does.
  let checksum = 0;
  for (const byte of page) {
    checksum ^= byte << 24;
    for (let bit = 0; bit < 8; bit++) checksum = (checksum << 1) ^ (checksum < 0 ? OGG_POLYNOMIAL : 0);
  }
  page.writeInt32LE(checksum, OGG_CHECKSUM_AT);
  return page;
}

/** A page's header ends in the number of its segments, and their lengths follow (RFC 3533, section 6). */
function oggPage(bytes: Buffer): Part | null {
  const end = OGG_HEADER + (bytes[OGG_HEADER - 1] ?? 0);
  if (bytes.length < end) return null;
  return { length: bytes.subarray(OGG_HEADER, end).reduce((sum, length) => sum + length, end), checksummed: 'ogg' };
}

/** Follows an Ogg file, and PNG images wherever they start, as they do in a song's cover or an old Office file. */
class MediaBody implements Body {
  readonly keepsLength = true;
  private readonly context: Context;
  private flat: FlatBody;
  /** The addresses that `flat` has not counted. */
  private withheldElsewhere = 0;
  private format: 'ogg' | 'png' | null = 'ogg';
  /** The bytes that `flat` has not yet given back. */
  private readonly input = new ByteQueue();
  /** The start of a part that is not whole yet, as it came and as it is masked. */
  private readonly original = new ByteQueue();
  private readonly masked = new ByteQueue();
  private needed = 0;
  /** What is left of a part that is not held. */
  private passing = 0;
  private inflated = 0;

  constructor(context: Context) {
    this.context = context;
    this.flat = openMasked(context);
  }

  get withheld(): number {
    return this.flat.withheld + this.withheldElsewhere;
  }

  *push(chunk: Buffer, isLast: boolean): Work<Buffer[]> {
    this.input.add(isLast ? chunk : retained(chunk));
    return yield* this.mend(yield* this.flat.push(chunk, isLast), isLast);
  }

  *flush(): Work<Buffer[]> {
    const output = yield* this.mend(yield* this.flat.flush(), false, true);
    const endsOggPage =
      this.format === 'ogg' && this.needed > 0 && this.needed === this.masked.length + this.input.length;
    if (!endsOggPage) return output;
    // A last word that was held would hold its whole page back. It cannot go on, since a page's header comes next.
    const rest = yield* this.flat.push(EMPTY, true);
    this.withheldElsewhere += this.flat.withheld;
    this.flat = openMasked(this.context);
    return [...output, ...(yield* this.mend(rest, false))];
  }

  private *mend(next: Buffer[], isLast: boolean, hasPaused = false): Work<Buffer[]> {
    for (const bytes of next) {
      this.masked.add(bytes);
      for (const part of this.input.take(bytes.length)) this.original.add(part);
    }
    if (!isLast && this.masked.length < this.needed) return [];
    const masked = joined(this.masked.take());
    const original = joined(this.original.take());
    const output: Buffer[] = [];
    let [copied, at] = [0, this.passing];
    this.needed = 0;
    while (at < original.length) {
      const part = this.nextPart(original.subarray(at));
      if (!part) break;
      const end = at + part.length;
      if (part.checksummed && end > original.length) {
        this.needed = part.length;
        break;
      }
      const mended =
        part.checksummed && (yield* this.mendPart(part, original.subarray(at, end), masked.subarray(at, end)));
      if (mended) {
        output.push(masked.subarray(copied, at), mended);
        copied = end;
      }
      at = end;
    }
    // The last few bytes wait only in case they start a signature.
    if (isLast || (hasPaused && this.format === null && !original.includes(PNG_SIGNATURE[0] as number, at))) {
      at = Math.max(at, original.length);
    }
    this.passing = Math.max(0, at - original.length);
    this.original.add(original.subarray(at));
    this.masked.add(masked.subarray(at));
    return [...output, masked.subarray(copied, at)];
  }

  /** Null if more bytes must come first. */
  private nextPart(bytes: Buffer): Part | null {
    if (bytes.length < PNG_SIGNATURE.length) return null;
    if (this.format === 'ogg' && bytes.toString('latin1', 0, FIELD) === 'OggS') return oggPage(bytes);
    const type = bytes.toString('latin1', FIELD, 2 * FIELD);
    if (this.format === 'png' && /^(?!IEND)[A-Za-z]{4}$/.test(type)) {
      const length = bytes.readUInt32BE() + 3 * FIELD;
      return type === 'IDAT' || length > LONGEST_CHUNK_BYTES ? { length } : { length, checksummed: 'png' };
    }
    const start = bytes.indexOf(PNG_SIGNATURE);
    this.format = start < 0 ? null : 'png';
    return { length: start < 0 ? bytes.length - PNG_SIGNATURE.length + 1 : start + PNG_SIGNATURE.length };
  }

  /** Null for a part that has not changed, so that a wrong checksum stays as the site sent it. */
  private *mendPart({ checksummed }: Part, original: Buffer, masked: Buffer): Work<Buffer | null> {
    if (checksummed === 'ogg') return masked.equals(original) ? null : mendOggPage(masked);
    const chunk = Buffer.from(masked);
    const content = chunk.subarray(FIELD, -FIELD);
    yield* this.maskComment(content, original.subarray(FIELD, -FIELD));
    if (chunk.equals(original)) return null;
    chunk.writeUInt32BE(crc32(content), chunk.length - FIELD);
    return chunk;
  }

  /** Masks in place what a chunk holds compressed or in hex. */
  private *maskComment(content: Buffer, original: Buffer): Work<void> {
    const start = original.toString('latin1', 0, 1024);
    const isProfile = RAW_PROFILE.test(start);
    const beforeCompressed = BEFORE_COMPRESSED.exec(start)?.[0];
    const fields = beforeCompressed ?? (isProfile ? BEFORE_PLAIN.exec(start)?.[0] : undefined);
    if (!fields) return;
    const written = original.subarray(fields.length);
    const comment = beforeCompressed ? this.inflate(written) : written;
    const { bytes, withheld } = yield* isProfile
      ? this.maskProfile(comment)
      : redactField(comment, { ...this.context, mask: 'inner' });
    if (withheld === 0) return;
    this.withheldElsewhere += withheld;
    // A mask packs better than an address, and readers ignore the zeros after the compressed data.
    const packed = beforeCompressed ? deflateSync(bytes, { level: 9, memLevel: 9 }) : bytes;
    if (packed.length > written.length) throw cannotEdit("a PNG image's tightly compressed comment");
    packed.copy(content.fill(0, fields.length), fields.length);
  }

  private inflate(packed: Buffer): Buffer {
    try {
      const comment = inflateSync(packed, { maxOutputLength: MOST_INFLATED_BYTES - this.inflated });
      this.inflated += comment.length;
      return comment;
    } catch (cause) {
      throw new CannotRedact("a PNG image's compressed comments are damaged, or longer than 16 MiB", { cause });
    }
  }

  private *maskProfile(comment: Buffer): Work<Redacted> {
    const text = comment.toString('latin1');
    const head = BEFORE_DIGITS.exec(text)?.[0] ?? '';
    const digits = text.slice(head.length);
    const { edits, withheld } = yield* maskHex(digits, (bytes) => maskBinary(bytes, this.context));
    return { bytes: withheld > 0 ? Buffer.from(head + applyEdits(digits, edits), 'latin1') : EMPTY, withheld };
  }
}

export function openMedia(context: Context): Body {
  return new MediaBody(context);
}
