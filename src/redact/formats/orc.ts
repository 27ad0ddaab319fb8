import { EMPTY } from '../../support/bytes.js';
import type { Redacted } from '../scanner.js';
import { CannotRedact, type Work } from '../work.js';
import { type Body, type Context, cannotEdit, HeldBody, type HeldContext, reading } from './body.js';
import { type CodecName, codecOf } from './codecs.js';
import { openMasked } from './flat.js';

// ORC files (https://orc.apache.org/specification/ORCv1/). All that lies between the signature and the postscript is
// one chain of compressed chunks, in which strings stand as they are. So it is searched without reading its columns.

const WHAT = 'an ORC file';
const SIGNATURE_BYTES = 3;
const CHUNK_HEADER_BYTES = 3;
/** By their numbers in the postscript. LZO is missing. */
const CODECS: readonly (CodecName | undefined)[] = ['none', 'deflate', 'snappy', undefined, 'lz4Block', 'zstd'];
const [COMPRESSION, BLOCK_SIZE] = [2, 3];

/** The numbers that a message of protocol buffers starts with, by their fields. */
function leadingNumbers(message: Buffer): Map<number, number> {
  const numbers = new Map<number, number>();
  for (let at = 0; at < message.length && message.readUInt8(at) % 8 === 0; ) {
    const field = message.readUInt8(at++) >> 3;
    let number = 0;
    for (let weight = 1, byte = 0x80; byte >= 0x80; weight *= 0x80) {
      byte = message.readUInt8(at++);
      number += (byte & 0x7f) * weight;
    }
    numbers.set(field, number);
  }
  return numbers;
}

function* searchOrc(file: Buffer, context: HeldContext): Work<Redacted> {
  const end = file.length - 1 - (file.at(-1) as number);
  const postscript = file.subarray(end, -1);
  const numbers = postscript.includes('ORC') ? leadingNumbers(postscript) : new Map<number, number>();
  const name = CODECS[numbers.get(COMPRESSION) ?? 0];
  if (!name) throw new CannotRedact('the ORC file is packed by a method that cannot be opened');
  const codec = yield* codecOf(name);
  const content = openMasked(context);
  if (name === 'none') yield* content.push(file, false);
  for (let at = SIGNATURE_BYTES; name !== 'none' && at < end; ) {
    const header = file.readUIntLE(at, CHUNK_HEADER_BYTES);
    const chunk = file.subarray(at + CHUNK_HEADER_BYTES, at + CHUNK_HEADER_BYTES + (header >> 1));
    at += CHUNK_HEADER_BYTES + (header >> 1);
    if (at > end) throw new RangeError('A chunk runs into the postscript');
    const isStored = (header & 1) === 1;
    const bytes = isStored ? chunk : Buffer.from(codec.unpack(chunk, numbers.get(BLOCK_SIZE) ?? 0));
    context.allowance.spend(bytes.length);
    yield* content.push(bytes, false);
    yield;
  }
  yield* content.push(EMPTY, true);
  if (content.withheld > 0) throw cannotEdit(WHAT);
  // Without its postscript, nothing says that the chunks were not compressed.
  if (numbers.size === 0) throw new RangeError('The postscript is missing');
  return { bytes: file, withheld: 0 };
}

export function openOrc(context: Context): Body {
  return new HeldBody(WHAT, (file, held) => reading('ORC file', searchOrc(file, held)), context);
}
