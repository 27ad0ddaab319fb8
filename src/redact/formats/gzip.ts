import { constants, crc32, deflateRawSync } from 'node:zlib';
import GzipHeader from 'pako/lib/zlib/gzheader.js';
import zlib from 'pako/lib/zlib/inflate.js';
import ZStream from 'pako/lib/zlib/zstream.js';
import { ByteQueue, EMPTY, joined, retained } from '../../support/bytes.js';
import { CannotRedact, slices, type Work } from '../work.js';
import { Allowance, type Body, type Context, Damaged, MOST_DOCUMENT_BYTES, unpackedContext } from './body.js';
import { findIn } from './flat.js';
import { Names } from './names.js';
import { Deflater, type Packer } from './packing.js';

// Gzip files (RFC 1952), as they stream. Each block goes out as it came, once its content is known to hold no address. From the
// first block that may hold one, the content is packed anew. So a file with none keeps its very bytes.

/** The first bytes to write, and the checksum and length of the member's text before them. */
interface GzipStart {
  bytes: Buffer;
  checksum: number;
  length: number;
}

/** Its header has no name, no time and no system. */
const NEW_MEMBER: GzipStart = {
  bytes: Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff]),
  checksum: 0,
  length: 0,
};

const BLOCK_HEADER_BITS = 3;
const NO_LENGTH = [0, 0, 0xff, 0xff];

/** A block can end in the middle of a byte. An empty stored block after it leads to the next whole byte. */
function startWithin(lastByte: number, unusedBits: number, checksum: number, length: number): GzipStart {
  const shared = unusedBits > 0 ? [lastByte & (0xff >> unusedBits)] : [];
  const restOfHeader = unusedBits < BLOCK_HEADER_BITS ? [0] : [];
  return { bytes: Buffer.from([...shared, ...restOfHeader, ...NO_LENGTH]), checksum, length };
}

function trailerOf(checksum: number, length: number): Buffer {
  const trailer = Buffer.alloc(8);
  trailer.writeUInt32LE(checksum, 0);
  trailer.writeUInt32LE(length % 2 ** 32, 4);
  return trailer;
}

/** Writes a gzip member, or the rest of one. */
class GzipWriter extends Deflater {
  constructor(start: GzipStart, output: ByteQueue) {
    super(output);
    this.checksum = start.checksum;
    this.length = start.length;
    output.add(Buffer.from(start.bytes));
  }

  override end(): void {
    super.end();
    this.output.add(trailerOf(this.checksum, this.length));
  }
}

const BGZF_HEADER = Buffer.from('1f8b08040000000000ff0600424302000000', 'hex');
const BGZF_TEXT_BYTES = 0xff00;

/** Genomics tools index a file by its members, which must be small and state their size (SAM specification, 4.1). */
class BgzfWriter implements Packer {
  private readonly output: ByteQueue;
  private readonly waiting = new ByteQueue();

  constructor(output: ByteQueue) {
    this.output = output;
  }

  *write(bytes: Buffer): Work<void> {
    this.waiting.add(bytes);
    while (this.waiting.length >= BGZF_TEXT_BYTES) {
      this.writeMember(BGZF_TEXT_BYTES);
      yield;
    }
  }

  end(): void {
    if (this.waiting.length > 0) this.writeMember(this.waiting.length);
    // An empty member marks the end of the file.
    this.writeMember(0);
  }

  private writeMember(length: number): void {
    const text = joined(this.waiting.take(length));
    const member = Buffer.concat([BGZF_HEADER, deflateRawSync(text), trailerOf(length > 0 ? crc32(text) : 0, length)]);
    member.writeUInt16LE(member.length - 1, BGZF_HEADER.length - 2);
    this.output.add(member);
  }
}

/** A place between two blocks or members, where the file can be cut and carried on with other text. */
interface Boundary {
  /** How many whole bytes of the file, and of its text, come before it. */
  fileOffset: number;
  textOffset: number;
  start: GzipStart;
}

interface Piece {
  text: Buffer;
  /** The one at the end of the text, if there is one. */
  boundary: Boundary | undefined;
  endsMember: boolean;
  /** A member's header, once it has been read and before any boundary in that member. */
  header: GzipHeader | null;
}

const GZIP_WINDOW_BITS = 16 + 15;
const PIECE_BYTES = 64 * 1024;
/** Nearer boundaries are passed over, since each piece has a cost. */
const LEAST_BOUNDARY_GAP = 16 * 1024;

/** A real file has no header or padding this long, and all of it would have to be held. */
const MOST_BYTES_WITHOUT_TEXT = 1024 * 1024;

/** The parts of zlib's `data_type`. */
const UNUSED_BITS = 7;
const IN_LAST_BLOCK = 64;
const AFTER_BLOCK = 128;

/**
 * Unpacks a gzip file into pieces that do not depend on how its bytes arrive.
 * It uses pako, since Node's zlib neither tells where a block ends, nor unpacks piece by piece without waiting.
 */
class GzipReader {
  isBgzf = false;
  private textOffset = 0;
  private fileOffset = 0;
  private bytesWithoutText = 0;
  private place: 'member' | 'between' | 'padding' = 'between';
  private header: GzipHeader | null = null;
  private readonly stream = new ZStream();
  private output = EMPTY;
  private pieceStart = 0;
  private lastBoundary = 0;
  private lastByte = 0;

  constructor() {
    zlib.inflateInit2(this.stream, GZIP_WINDOW_BITS);
  }

  *read(chunk: Buffer): Generator<Piece> {
    const { stream } = this;
    this.bytesWithoutText += chunk.length;
    if (this.bytesWithoutText > MOST_BYTES_WITHOUT_TEXT) {
      throw new CannotRedact('the gzip file has more than 1 MiB of headers or padding in a row');
    }
    Object.assign(stream, { input: chunk, next_in: 0, avail_in: chunk.length });
    while (stream.avail_in > 0) {
      if (this.place === 'between') this.place = chunk[stream.next_in] === 0x1f ? this.startMember() : 'padding';
      if (this.place === 'member') yield* this.readMember();
      else if (chunk.subarray(stream.next_in).every((byte) => byte === 0)) return;
      else throw new CannotRedact('other data follows the end of the gzip file');
    }
  }

  /** The rest of the text. */
  end(): Buffer {
    if (this.place === 'member') throw new Damaged('gzip file');
    return this.takeText();
  }

  private startMember(): 'member' {
    zlib.inflateReset(this.stream);
    this.header = new GzipHeader();
    zlib.inflateGetHeader(this.stream, this.header);
    return 'member';
  }

  /** Reads until the member or the input ends. */
  private *readMember(): Generator<Piece> {
    const { stream } = this;
    for (let status = constants.Z_OK; status === constants.Z_OK; ) {
      if (stream.avail_out === 0) this.renewOutput();
      status = this.inflateBlock();
      const boundary = this.boundaryAfter(status);
      const endsMember = status === constants.Z_STREAM_END;
      const header = this.header?.done ? this.header : null;
      if (header) this.header = null;
      if (header && this.textOffset === 0) this.isBgzf = header.extra?.[0] === 0x42 && header.extra[1] === 0x43;
      if (endsMember) this.place = 'between';
      if (boundary || endsMember || header || stream.avail_out === 0) {
        yield { text: this.takeText(), boundary, endsMember, header };
      }
    }
  }

  private renewOutput(): void {
    this.output = Buffer.allocUnsafe(PIECE_BYTES);
    this.pieceStart = 0;
    Object.assign(this.stream, { output: this.output, next_out: 0, avail_out: PIECE_BYTES });
  }

  private inflateBlock(): number {
    const { stream } = this;
    const { next_in: readBefore, next_out: writtenBefore } = stream;
    const status = zlib.inflate(stream, constants.Z_BLOCK);
    // Z_BUF_ERROR only asks for more input.
    if (status < 0 && status !== constants.Z_BUF_ERROR) throw new Damaged('gzip file', new Error(stream.msg));
    this.fileOffset += stream.next_in - readBefore;
    this.textOffset += stream.next_out - writtenBefore;
    if (stream.next_out > writtenBefore) this.bytesWithoutText = 0;
    this.lastByte = stream.input[stream.next_in - 1] ?? this.lastByte;
    return status;
  }

  private boundaryAfter(status: number): Boundary | undefined {
    const { stream, fileOffset, textOffset } = this;
    const endsMember = status === constants.Z_STREAM_END;
    const endsBlock = !this.isBgzf && (stream.data_type & (AFTER_BLOCK | IN_LAST_BLOCK)) === AFTER_BLOCK;
    if (!(endsMember || endsBlock) || textOffset - this.lastBoundary < LEAST_BOUNDARY_GAP) return undefined;
    this.lastBoundary = textOffset;
    if (endsMember) return { fileOffset, textOffset, start: NEW_MEMBER };
    const unusedBits = stream.data_type & UNUSED_BITS;
    const start = startWithin(this.lastByte, unusedBits, stream.adler >>> 0, stream.total_out);
    return { fileOffset: fileOffset - Math.sign(unusedBits), textOffset, start };
  }

  private takeText(): Buffer {
    const text = this.output.subarray(this.pieceStart, this.stream.next_out);
    this.pieceStart = this.stream.next_out;
    return text;
  }
}

/** Twice the longest block that gzip and zlib write. A file with a longer one is packed anew from there. */
const LONGEST_BLOCK = 16 * 1024 * 1024;
const PACKED_SLICE_BYTES = 16 * 1024;

class GzipBody implements Body {
  readonly keepsLength = false;
  private readonly content: Body;
  private readonly context: Context;
  private readonly reader = new GzipReader();
  private readonly output = new ByteQueue();
  private withheldInHeaders = 0;
  /** Null while the file's own bytes go out. */
  private writer: Packer | null = null;
  /** How far the file's own bytes have gone out, and how far its text has. What is held comes after that. */
  private sent: Boundary = { fileOffset: 0, textOffset: 0, start: NEW_MEMBER };
  private textSent = 0;
  private readonly heldFile = new ByteQueue();
  private readonly heldText = new ByteQueue();
  private readonly boundaries: Boundary[] = [];
  /** The offsets in the redacted text at which a member must end. A WARC file has one for each record. */
  private readonly memberEnds: number[] = [];

  constructor(context: Context) {
    // The outermost file streams, so it may be of any size. One inside another could multiply without end.
    this.context = { ...context, allowance: context.allowance ?? (context.depth > 0 ? new Allowance() : undefined) };
    this.content = context.open(unpackedContext(this.context));
  }

  get withheld(): number {
    return this.content.withheld + this.withheldInHeaders;
  }

  *push(chunk: Buffer, isLast: boolean): Work<Buffer[]> {
    for (const slice of slices(chunk, PACKED_SLICE_BYTES)) {
      const bytes = retained(slice);
      if (!this.writer) this.heldFile.add(bytes);
      for (const piece of this.reader.read(bytes)) yield* this.readPiece(piece);
      yield;
    }
    yield* isLast ? this.finish() : this.send();
    return this.output.take();
  }

  private *readPiece({ text, boundary, endsMember, header }: Piece): Work<void> {
    this.context.allowance?.spend(text.length);
    if (header) yield* this.readHeader(header);
    for (const bytes of yield* this.content.push(text, false)) this.heldText.add(bytes);
    if (boundary && !this.writer) this.boundaries.push(boundary);
    const end = this.textSent + this.heldText.length;
    if (endsMember && this.content.endsRecord && end !== this.memberEnds.at(-1)) this.memberEnds.push(end);
    yield* this.send();
    yield;
  }

  /** A member that is packed anew has no name, comment or extra field. */
  private *readHeader({ name, comment, extra }: GzipHeader): Work<void> {
    const names = new Names(this.context);
    yield* names.redactPath(name ?? '');
    const notes = `${comment ?? ''}\n${Buffer.from(extra ?? []).toString('latin1')}`;
    const { withheld } = yield* findIn(notes, this.context);
    this.withheldInHeaders += names.withheld + withheld;
  }

  private *send(): Work<void> {
    if (!this.writer && this.withheld === 0) this.sendCleanBlocks();
    const holdsTooMuch =
      this.heldText.length > LONGEST_BLOCK || this.heldFile.length > MOST_DOCUMENT_BYTES + LONGEST_BLOCK;
    if (!this.writer && (this.withheld > 0 || holdsTooMuch)) {
      this.writer = this.reader.isBgzf ? new BgzfWriter(this.output) : new GzipWriter(this.sent.start, this.output);
      this.heldFile.take();
    }
    while (this.writer && this.heldText.length > 0) {
      if (this.memberEnds[0] === this.textSent) {
        this.memberEnds.shift();
        this.writer.end();
        this.writer = new GzipWriter(NEW_MEMBER, this.output);
      }
      const length = Math.min(this.heldText.length, (this.memberEnds[0] ?? Infinity) - this.textSent);
      for (const text of this.heldText.take(length)) yield* this.writer.write(text);
      this.textSent += length;
    }
  }

  /** The text near a boundary is cleared only when some more has been read, so boundaries wait in line. */
  private sendCleanBlocks(): void {
    const cleared = this.textSent + this.heldText.length;
    for (let next = this.boundaries[0]; next && next.textOffset <= cleared; next = this.boundaries[0]) {
      for (const bytes of this.heldFile.take(next.fileOffset - this.sent.fileOffset)) this.output.add(bytes);
      this.heldText.take(next.textOffset - this.textSent);
      this.sent = next;
      this.textSent = next.textOffset;
      this.boundaries.shift();
    }
    while ((this.memberEnds[0] ?? Infinity) <= this.textSent) this.memberEnds.shift();
  }

  private *finish(): Work<void> {
    for (const bytes of yield* this.content.push(this.reader.end(), true)) this.heldText.add(bytes);
    yield* this.send();
    this.writer?.end();
    for (const bytes of this.heldFile.take()) this.output.add(bytes);
  }
}

export function openGzip(context: Context): Body {
  return new GzipBody(context);
}
