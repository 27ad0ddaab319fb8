import { CompressionType, type DataType, setCompressionCodec, Type, tableFromIPC } from '@uwdata/flechette';
import { asBuffer } from '../../support/bytes.js';
import type { Redacted } from '../scanner.js';
import type { Work } from '../work.js';
import { type Body, type Context, cannotEdit, checkHeld, HeldBody, type HeldContext, reading } from './body.js';
import { type CodecName, codecOf } from './codecs.js';
import { findIn, maskBinary } from './flat.js';
import { ValueRedactor } from './values.js';

// Arrow files and streams, and so Feather 2. Every value is searched, and none can be edited.

const WHAT = 'an Arrow file';
const CODECS: readonly (readonly [0 | 1, CodecName])[] = [
  [CompressionType.LZ4_FRAME, 'lz4Frame'],
  [CompressionType.ZSTD, 'zstd'],
];
const OF_BYTES: readonly number[] = [
  ...[Type.Utf8, Type.LargeUtf8, Type.Utf8View],
  ...[Type.Binary, Type.LargeBinary, Type.BinaryView, Type.FixedSizeBinary],
];
const VALUES_AT_ONCE = 4096;

function mayHoldText(type: DataType): boolean {
  if ('dictionary' in type) return mayHoldText(type.dictionary);
  return 'children' in type ? type.children.some((child) => mayHoldText(child.type)) : OF_BYTES.includes(type.typeId);
}

/** Adds the strings and the bytes in a value, however deeply it is nested, to these lists. */
function gather(value: unknown, texts: Uint8Array[], files: Uint8Array[]): void {
  if (typeof value === 'string') texts.push(Buffer.from(value));
  else if (value instanceof Uint8Array) files.push(value);
  else if (typeof value === 'object' && value !== null && !ArrayBuffer.isView(value)) {
    for (const part of Object.values(value)) gather(part, texts, files);
  }
}

function* searchArrow(file: Buffer, context: HeldContext): Work<Redacted> {
  const refuseIf = (withheld: number): void => {
    if (withheld > 0) throw cannotEdit(WHAT);
  };
  // This finds what is not compressed: names, metadata, and the bytes of values that no row refers to.
  refuseIf((yield* maskBinary(file, context)).withheld);
  const codecs = [];
  for (const [type, name] of CODECS) codecs.push({ type, codec: yield* codecOf(name) });
  let unpacked = 0;
  for (const { type, codec } of codecs) {
    const decode = (packed: Uint8Array, size: number): Uint8Array => {
      unpacked += size;
      checkHeld(unpacked, `${WHAT}'s content`);
      // A copy, since the library needs each buffer to be aligned.
      return new Uint8Array(codec.unpack(packed, size));
    };
    setCompressionCodec(type, { decode, encode: (bytes) => bytes });
  }
  const table = tableFromIPC(file.byteOffset % 8 === 0 ? file : new Uint8Array(file), { useBigInt: true });
  context.allowance.spend(unpacked);
  refuseIf((yield* findIn(table.names.join('\n'), context)).withheld);
  const values = new ValueRedactor(context);
  for (const column of table.children.filter(({ type }) => mayHoldText(type))) {
    for (let start = 0; start < column.length; start += VALUES_AT_ONCE) {
      const [texts, files]: [Uint8Array[], Uint8Array[]] = [[], []];
      const end = Math.min(column.length, start + VALUES_AT_ONCE);
      for (let row = start; row < end; row++) gather(column.at(row), texts, files);
      yield* values.redactTexts(texts);
      yield* values.redactFiles(files.map(asBuffer));
      refuseIf(values.withheld);
    }
  }
  return { bytes: file, withheld: 0 };
}

export function openArrow(context: Context): Body {
  return new HeldBody(WHAT, (file, held) => reading('Arrow file', searchArrow(file, held)), context);
}
