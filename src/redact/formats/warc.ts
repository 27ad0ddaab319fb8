import { createHash } from 'node:crypto';
import { brotliCompressSync, brotliDecompressSync, constants, deflateSync, inflateSync } from 'node:zlib';
import { EMPTY, joined } from '../../support/bytes.js';
import type { Redacted } from '../scanner.js';
import { CannotRedact, concat, type Work } from '../work.js';
import {
  Allowance,
  type Body,
  type Context,
  HeldBytes,
  inside,
  MOST_DOCUMENT_BYTES,
  RecordBody,
  redactWhole,
} from './body.js';
import { redactField } from './flat.js';

// WARC files (ISO 28500), record by record as they stream. A payload is decoded and redacted as the body that it is.
// Text gets masks, so most records keep their length. One that changes gets its lengths and digests set again.

const LONGEST_HEADER_BYTES = 256 * 1024;
const BLANK_LINE = '\r\n\r\n';
/** A payload is decoded with no pause, which holds up the event loop for some 100 ms at this size. */
const DECODING = { maxOutputLength: 64 * 1024 * 1024 };

/** The table of formats knows gzip and zstd by their first bytes. These two codings have no signature. */
const CODINGS: Readonly<Record<string, { decode(bytes: Buffer): Buffer; encode(bytes: Buffer): Buffer }>> = {
  br: {
    decode: (bytes) => brotliDecompressSync(bytes, DECODING),
    encode: (bytes) => brotliCompressSync(bytes, { params: { [constants.BROTLI_PARAM_QUALITY]: 4 } }),
  },
  deflate: { decode: (bytes) => inflateSync(bytes, DECODING), encode: (bytes) => deflateSync(bytes) },
};

const fieldPattern = (name: string): RegExp => new RegExp(`(?<=\\n${name}:[ \\t]*)[^ \\t\\r\\n][^\\r\\n]*`, 'i');
const FIELDS = {
  length: fieldPattern('content-length'),
  type: fieldPattern('content-type'),
  coding: fieldPattern('content-encoding'),
  transferCoding: fieldPattern('transfer-encoding'),
  blockDigest: fieldPattern('warc-block-digest'),
  payloadDigest: fieldPattern('warc-payload-digest'),
};
const read = (header: string, field: keyof typeof FIELDS): string | undefined => FIELDS[field].exec(header)?.[0].trim();

/** The digest of `bytes`, by the algorithm and in the notation of the `stated` one. */
function digestLike(stated: string, bytes: Buffer): string {
  const [label = '', value = ''] = stated.split(':');
  const algorithm = label.toLowerCase().replace('-', '');
  if (!/^(?:md5|sha1|sha256|sha512)$/.test(algorithm)) throw new CannotRedact('a WARC record has an unknown digest');
  const digest = createHash(algorithm).update(bytes).digest();
  if (value.length === 2 * digest.length) return `${label}:${digest.toString('hex')}`;
  const bits = [...digest].map((byte) => byte.toString(2).padStart(8, '0')).join('');
  const base32 = bits.replace(/.{1,5}/g, (group) =>
    'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567'.charAt(Number.parseInt(group.padEnd(5, '0'), 2)),
  );
  return `${label}:${base32.padEnd(value.length, '=')}`;
}

/** Null if the payload is not in chunks. Many crawlers join them, and keep the header that announces them. */
function unchunked(payload: Buffer): Buffer | null {
  const chunks: Buffer[] = [];
  for (let at = 0; ; ) {
    const [line, size = ''] = /^([\da-f]{1,8})[^\r\n]*\r\n/i.exec(payload.toString('latin1', at, at + 128)) ?? [];
    if (!line) return null;
    const length = Number.parseInt(size, 16);
    if (length === 0) return Buffer.concat(chunks);
    chunks.push(payload.subarray(at + line.length, at + line.length + length));
    at += line.length + length + '\r\n'.length;
  }
}

function decoded(payload: Buffer, coding: string): Buffer | null {
  try {
    return CODINGS[coding]?.decode(payload) ?? null;
  } catch (error) {
    if (error instanceof RangeError) throw new CannotRedact("a WARC record's payload unpacks to more than 64 MiB");
    // Many crawlers store the payload decoded, and keep the header too.
    return null;
  }
}

/** Redacts the payload of an HTTP message with this header, and encodes it again as it was. */
function* redactPayload(header: string, payload: Buffer, context: Context): Work<Redacted> {
  const whole = /chunked/i.test(read(header, 'transferCoding') ?? '') ? unchunked(payload) : null;
  const coding = read(header, 'coding')?.toLowerCase() ?? '';
  const plain = decoded(whole ?? payload, coding);
  const { bytes, withheld } = yield* redactWhole(plain ?? whole ?? payload, inside(context, read(header, 'type')));
  if (withheld === 0) return { bytes: payload, withheld };
  const encoded = (plain && CODINGS[coding]?.encode(bytes)) || bytes;
  if (!whole) return { bytes: encoded, withheld };
  const [before, after] = [`${encoded.length.toString(16)}\r\n`, `\r\n0${BLANK_LINE}`];
  return { bytes: Buffer.concat([Buffer.from(before), encoded, Buffer.from(after)]), withheld };
}

class WarcBody extends RecordBody {
  endsRecord = false;
  /** A record that says "the same as before" names the earlier payload by its digest. */
  private readonly newDigests = new Map<string, string>();

  constructor(context: Context) {
    super('WARC file', { ...context, mask: 'inner' });
  }

  protected *read(): Work<void> {
    while (yield* this.has(1)) {
      this.endsRecord = false;
      const header = yield* this.takeHeader();
      if (header === null) return yield* this.passThrough(this.context.open(inside(this.context)), Infinity);
      const size = Number(read(header, 'length'));
      yield* size > MOST_DOCUMENT_BYTES ? this.passLargeRecord(header, size) : this.readRecord(header, size);
      yield* this.has(BLANK_LINE.length);
      const next = joined(this.input.take());
      const gap = /^[\r\n]*/.exec(next.toString('latin1', 0, 64))?.[0].length;
      this.output.add(next.subarray(0, gap));
      this.input.add(next.subarray(gap));
      this.endsRecord = true;
      yield;
    }
  }

  /** Null if what follows is no record. Its first bytes then go out, so that it is not taken for a WARC file again. */
  private *takeHeader(): Work<string | null> {
    for (let hasMore = true; ; hasMore = yield* this.has(this.input.length + 1)) {
      const bytes = joined(this.input.take());
      const end = bytes.subarray(0, LONGEST_HEADER_BYTES).indexOf(BLANK_LINE);
      const header = end < 0 ? '' : bytes.toString('latin1', 0, end + BLANK_LINE.length);
      const isRecord = /^\s*WARC\//.test(header) && /^\d{1,15}$/.test(read(header, 'length') ?? '');
      const isOther = !isRecord && (end >= 0 || !hasMore || bytes.length >= LONGEST_HEADER_BYTES);
      const taken = isRecord ? header.length : isOther && bytes.toString('latin1', 0, 5) === 'WARC/' ? 5 : 0;
      this.input.add(bytes.subarray(taken));
      if (isRecord) return header;
      if (!isOther) continue;
      this.output.add(bytes.subarray(0, taken));
      return null;
    }
  }

  private *maskHeader(header: string): Work<string> {
    const { bytes, withheld } = yield* redactField(Buffer.from(header, 'latin1'), this.context);
    this.withheldBefore += withheld;
    return bytes.toString('latin1');
  }

  private *readRecord(original: string, size: number): Work<void> {
    const held = new HeldBytes('a WARC record', this.context);
    while (held.length < size) {
      yield* held.add(yield* this.take(Math.min(size - held.length, Math.max(1, this.input.length))));
    }
    const block = yield* concat(held.take());
    const isHttp = /^application\/http/i.test(read(original, 'type') ?? '');
    const split = isHttp ? block.subarray(0, LONGEST_HEADER_BYTES).indexOf(BLANK_LINE) : -1;
    const payloadAt = split < 0 ? 0 : split + BLANK_LINE.length;
    const httpHeader = block.toString('latin1', 0, payloadAt);
    const context = { ...this.context, allowance: this.context.allowance ?? new Allowance() };
    const payload = yield* redactPayload(httpHeader || original, block.subarray(payloadAt), context);
    this.withheldBefore += payload.withheld;

    let masked = yield* this.maskHeader(httpHeader);
    if (payload.withheld > 0 && read(masked, 'length') === String(size - payloadAt)) {
      masked = masked.replace(FIELDS.length, String(payload.bytes.length));
    }
    let header = (yield* this.maskHeader(original)).replace(FIELDS.payloadDigest, (stated) => {
      if (payload.withheld > 0) this.newDigests.set(Buffer.from(stated).toString(), digestLike(stated, payload.bytes));
      return this.newDigests.get(stated) ?? stated;
    });
    const hasChanged = payload.withheld > 0 || masked !== httpHeader;
    const redacted = hasChanged ? yield* concat([Buffer.from(masked, 'latin1'), payload.bytes]) : block;
    if (hasChanged) {
      header = header.replace(FIELDS.length, String(redacted.length));
      header = header.replace(FIELDS.blockDigest, (stated) => digestLike(stated, redacted));
    }
    this.output.add(Buffer.from(header, 'latin1'));
    this.output.add(size > 0 ? redacted : EMPTY);
  }

  /** Its header goes out before its content has been read, so the content must not change. */
  private *passLargeRecord(header: string, size: number): Work<void> {
    this.output.add(Buffer.from(yield* this.maskHeader(header), 'latin1'));
    const before = this.withheld;
    yield* this.passThrough(this.context.open(inside(this.context)), size);
    if (this.withheld > before) throw new CannotRedact('a WARC record with an address is larger than 256 MiB');
  }
}

export function openWarc(context: Context): Body {
  return new WarcBody(context);
}
