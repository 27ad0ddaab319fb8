import { isDeepStrictEqual } from 'node:util';
import type { ColumnMetaData, CompressionCodec, FileMetaData, SchemaTree } from 'hyparquet';
import { parquetHeader } from 'hyparquet/src/column.js';
import { CompressionCodecs, Encodings, ParquetTypes } from 'hyparquet/src/constants.js';
import { decompressPage, readDataPage, readDataPageV2 } from 'hyparquet/src/datapage.js';
import { parquetMetadata } from 'hyparquet/src/metadata.js';
import { readPlain } from 'hyparquet/src/plain.js';
import { getMaxDefinitionLevel, getSchemaPath } from 'hyparquet/src/schema.js';
import { deserializeTCompactProtocol, readVarInt } from 'hyparquet/src/thrift.js';
import { ByteWriter } from 'hyparquet-writer/src/bytewriter.js';
import { writeColumn } from 'hyparquet-writer/src/column.js';
import { serializeTCompactProtocol } from 'hyparquet-writer/src/thrift.js';
import { asBuffer } from '../../support/bytes.js';
import type { Redacted } from '../scanner.js';
import { CannotRedact, concat, type Work } from '../work.js';
import { type Body, type Context, cannotEdit, checkHeld, HeldBody, type HeldContext, reading } from './body.js';
import { type Codec, type CodecName, codecOf } from './codecs.js';
import { findIn, maskBinary } from './flat.js';
import { ValueRedactor } from './values.js';

// Parquet files. Only a column chunk that holds an address is written anew. All others keep their bytes, and so does
// the schema, so no number, time or nesting depends on a writer's getting it right. Fields are named by their numbers
// in https://github.com/apache/parquet-format/blob/master/src/main/thrift/parquet.thrift.

const MAGIC = Buffer.from('PAR1');
const PAGE_BYTES = 1024 * 1024;
const CODECS: Readonly<Partial<Record<CompressionCodec, CodecName>>> = {
  UNCOMPRESSED: 'none',
  SNAPPY: 'snappy',
  GZIP: 'gzip',
  BROTLI: 'brotli',
  ZSTD: 'zstd',
  LZ4: 'lz4Hadoop',
  LZ4_RAW: 'lz4Block',
};

// biome-ignore lint/suspicious/noExplicitAny: the library reads Thrift with no schema
type Thrift = Record<`field_${number}`, any>;

const readerOf = (bytes: Uint8Array): { view: DataView; offset: number } => ({
  view: new DataView(bytes.buffer, bytes.byteOffset, bytes.length),
  offset: 0,
});

/** One column of one row group. */
interface Chunk {
  meta: ColumnMetaData;
  schemaPath: SchemaTree[];
  bytes: Buffer;
}

/** The values that are not null, and the levels that say where they stand among nulls and lists. */
interface Content {
  values: Uint8Array[];
  definitionLevels: number[];
  repetitionLevels: number[];
}

const elementOf = ({ schemaPath }: Chunk): SchemaTree['element'] => (schemaPath.at(-1) as SchemaTree).element;
const startOf = ({ dictionary_page_offset: dictionary, data_page_offset: data }: ColumnMetaData): number =>
  Number(dictionary && (dictionary < data || !data) ? dictionary : data);

function chunksOf(file: Buffer, { schema, row_groups }: FileMetaData): Chunk[][] {
  return row_groups.map(({ columns }) =>
    columns.map(({ meta_data: meta, crypto_metadata: crypto, file_path: elsewhere }) => {
      if (!meta || crypto || elsewhere)
        throw new CannotRedact('a column of the Parquet file is encrypted or elsewhere');
      const bytes = file.subarray(startOf(meta), startOf(meta) + Number(meta.total_compressed_size));
      return { meta, schemaPath: getSchemaPath(schema, meta.path_in_schema), bytes };
    }),
  );
}

function* codecFor(name: CompressionCodec): Work<Codec> {
  if (!CODECS[name]) throw new CannotRedact(`the Parquet file is packed by ${name}, which cannot be opened`);
  return yield* codecOf(CODECS[name]);
}

/** `redact` changes each list of values in place: the dictionary once, and each page that does not use it. */
function* readChunk(chunk: Chunk, redact: (values: Uint8Array[]) => Work<void>, context?: HeldContext): Work<Content> {
  const { meta, schemaPath, bytes } = chunk;
  const element = elementOf(chunk);
  const compressors = { [meta.codec]: (yield* codecFor(meta.codec)).unpack };
  const decoder = { type: meta.type, element, schemaPath, codec: meta.codec, compressors } as Parameters<
    typeof readDataPage
  >[2];
  checkHeld(8 * Number(meta.num_values), "a Parquet file's column");
  const defined = getMaxDefinitionLevel(schemaPath);
  const content: Content = { values: [], definitionLevels: [], repetitionLevels: [] };
  let [dictionary, count, unpacked]: [Uint8Array[], number, number] = [[], 0, 0];
  for (const reader = readerOf(bytes); count < meta.num_values; ) {
    const header = parquetHeader(reader);
    const { data_page_header: v1, data_page_header_v2: v2, dictionary_page_header: words } = header;
    const packed = bytes.subarray(reader.offset, reader.offset + header.compressed_page_size);
    reader.offset += packed.length;
    unpacked += header.uncompressed_page_size;
    checkHeld(unpacked, "a Parquet file's column");
    context?.allowance.spend(header.uncompressed_page_size);
    const unpack = (): Uint8Array => decompressPage(packed, header.uncompressed_page_size, meta.codec, compressors);
    const data = v1 ?? v2;
    if (words) {
      dictionary = readPlain(readerOf(unpack()), meta.type, words.num_values, element.type_length) as Uint8Array[];
      yield* redact(dictionary);
    } else if (data) {
      count += data.num_values;
      if (count > meta.num_values) throw new RangeError('A page has more values than its column');
      const page = v1 ? readDataPage(unpack(), v1, decoder) : readDataPageV2(packed, header, decoder);
      const isIndexed = data.encoding.endsWith('_DICTIONARY');
      const values = Array.from(page.dataPage as Uint8Array[], (value) =>
        isIndexed ? dictionary[Number(value)] : value,
      );
      if (values.includes(undefined)) throw new RangeError('A value is not in the dictionary');
      if (!isIndexed) yield* redact(values as Uint8Array[]);
      for (const value of values) content.values.push(value as Uint8Array);
      // The library gives no levels for a page with no nulls.
      for (let index = 0; defined > 0 && index < data.num_values; index++) {
        content.definitionLevels.push(page.definitionLevels?.[index] ?? defined);
      }
      for (const level of page.repetitionLevels ?? []) content.repetitionLevels.push(level);
    }
    yield;
  }
  return content;
}

function* writeChunk(chunk: Chunk, { values, definitionLevels, repetitionLevels }: Content): Work<Chunk> {
  const { meta, schemaPath } = chunk;
  const codec = (yield* codecFor(meta.codec)).pack ? meta.codec : 'SNAPPY';
  const maxDefinitionLevel = getMaxDefinitionLevel(schemaPath);
  let next = 0;
  const withNulls = maxDefinitionLevel
    ? definitionLevels.map((level) => (level === maxDefinitionLevel ? values[next++] : null))
    : values;
  const writer = new ByteWriter();
  const column = {
    columnName: meta.path_in_schema.join('.'),
    // With no logical type, the writer takes the bytes as they are.
    element: { name: elementOf(chunk).name, type: meta.type },
    schemaPath: schemaPath.map(({ element }) => element),
    codec,
    compressors: { [codec]: (yield* codecFor(codec)).pack },
    pageSize: PAGE_BYTES,
    stats: false,
    columnIndex: false,
    offsetIndex: false,
  };
  const pageData = { values: withNulls, definitionLevels, repetitionLevels, maxDefinitionLevel };
  const written = writeColumn({ writer, column, pageData }).chunk.meta_data as ColumnMetaData;
  return { meta: written, schemaPath, bytes: asBuffer(writer.getBytes()) };
}

/** Gives the chunk itself if it holds no address. A new one is read back, and must hold what was meant. */
function* redactChunk(chunk: Chunk, redactor: ValueRedactor, context: HeldContext): Work<Chunk> {
  const { type, converted_type: converted, logical_type: logical, name } = elementOf(chunk);
  const isText = /^(?:UTF8|STRING|JSON|ENUM)$/.test(converted ?? logical?.type ?? '');
  const isNumber = /^(?:DECIMAL|INTERVAL|UUID|FLOAT16)$/.test(converted ?? logical?.type ?? '');
  if (!type?.endsWith('BYTE_ARRAY') || isNumber) return chunk;
  const isKey = name === 'key' && chunk.schemaPath.at(-2)?.element.repetition_type === 'REPEATED';
  const before = redactor.withheld;
  const redact = (values: Uint8Array[]): Work<void> =>
    isText ? redactor.redactTexts(values, isKey) : redactor.redactFiles(values);
  const content = yield* readChunk(chunk, redact, context);
  if (redactor.withheld === before) return chunk;
  const isVariant = chunk.schemaPath.some(({ element }) => element.logical_type?.type === 'VARIANT');
  if (type !== 'BYTE_ARRAY' || (isVariant && !isText)) throw cannotEdit('a Parquet column of fixed or packed values');

  const written = yield* writeChunk(chunk, content);
  const { values, ...levels } = yield* readChunk(written, function* () {});
  const { values: meant, ...meantLevels } = content;
  const isSame = (value: Uint8Array, index: number): boolean => Buffer.compare(value, meant[index] as Uint8Array) === 0;
  if (values.length !== meant.length || !values.every(isSame) || !isDeepStrictEqual(levels, meantLevels)) {
    throw new CannotRedact('a column of the Parquet file could not be written anew');
  }
  return written;
}

/** Arrow keeps a second copy of the schema and the metadata, in base64. Its strings are marked, so masks are safe. */
function* redactMetadata(pairs: Thrift[], redactor: ValueRedactor, context: Context): Work<number> {
  const before = redactor.withheld;
  let masked = 0;
  for (const pair of pairs) {
    const texts = [pair.field_1, pair.field_2 ?? new Uint8Array()];
    if (String(asBuffer(pair.field_1)) === 'ARROW:schema') {
      const { bytes, withheld } = yield* maskBinary(Buffer.from(String(asBuffer(texts[1])), 'base64'), context);
      if (withheld > 0) pair.field_2 = bytes.toString('base64');
      masked += withheld;
    } else {
      yield* redactor.redactTexts(texts);
      [pair.field_1, pair.field_2] = [texts[0], pair.field_2 && texts[1]];
    }
  }
  return masked + redactor.withheld - before;
}

/** A chunk's entry in the footer, at its new place. Indexes and Bloom filters are optional, and are left out. */
function entryOf({ meta }: Chunk, statistics: Thrift | undefined, offset: number): Thrift {
  const moved = (place: bigint): bigint => place + BigInt(offset - startOf(meta));
  const hasDictionary = meta.dictionary_page_offset !== undefined && startOf(meta) < meta.data_page_offset;
  return {
    field_2: BigInt(offset),
    field_3: {
      field_1: ParquetTypes.indexOf(meta.type),
      field_2: meta.encodings.map((encoding) => Encodings.indexOf(encoding)),
      field_3: meta.path_in_schema,
      field_4: CompressionCodecs.indexOf(meta.codec),
      field_5: meta.num_values,
      field_6: meta.total_uncompressed_size,
      field_7: meta.total_compressed_size,
      field_9: moved(meta.data_page_offset),
      field_11: hasDictionary ? BigInt(offset) : undefined,
      field_12: statistics,
    },
  };
}

/** The footer's bytes up to the end of its schema, which follows the version. */
function schemaOf(footer: Buffer): Buffer {
  const reader = readerOf(footer);
  reader.offset = 1;
  readVarInt(reader);
  const short = footer.readUInt8(reader.offset + 1) >> 4;
  reader.offset += 2;
  for (let left = short === 15 ? readVarInt(reader) : short; left > 0; left--) deserializeTCompactProtocol(reader);
  return footer.subarray(0, reader.offset);
}

function* redactParquet(file: Buffer, context: HeldContext): Work<Redacted> {
  const readMetadata = (bytes: Buffer): FileMetaData => parquetMetadata(bytes as never, { geoparquet: false });
  const metadata = readMetadata(file);
  const footer = file.subarray(-8 - metadata.metadata_length, -8);
  const fields: Thrift = deserializeTCompactProtocol(readerOf(footer));
  const names = metadata.schema.map(({ name }) => name).join('\n');
  if ((yield* findIn(names, context)).withheld > 0) throw cannotEdit("the name of a Parquet file's column");

  const redactor = new ValueRedactor(context);
  const parts: Buffer[] = [MAGIC];
  const groups: Thrift[] = [];
  let offset = MAGIC.length;
  for (const [group, chunks] of chunksOf(file, metadata).entries()) {
    const { field_1: originals, field_2: size, field_3: rows } = fields.field_4[group];
    const entries: Thrift[] = [];
    for (const [column, original] of chunks.entries()) {
      const chunk = yield* redactChunk(original, redactor, context);
      entries.push(entryOf(chunk, chunk === original ? originals[column].field_3.field_12 : undefined, offset));
      parts.push(chunk.bytes);
      offset += chunk.bytes.length;
    }
    groups.push({ field_1: entries, field_2: size, field_3: rows });
  }
  const writerName = [fields.field_6 ?? new Uint8Array()];
  yield* redactor.redactTexts(writerName);
  const inValues = redactor.withheld;
  const withheld = inValues + (yield* redactMetadata(fields.field_5 ?? [], redactor, context));
  if (withheld === 0) {
    if ((yield* maskBinary(footer, context)).withheld > 0) throw cannotEdit("a Parquet file's statistics");
    return { bytes: file, withheld };
  }

  // Thrift gives each field's number as the step from the last, so fields 3 to 7 follow the schema as 1 to 5.
  const rest = [fields.field_3, groups, fields.field_5, fields.field_6 && writerName[0], fields.field_7];
  const writer = new ByteWriter();
  const present = rest.map((value, index) => [`field_${index + 1}`, value?.length === 0 ? undefined : value]);
  serializeTCompactProtocol(writer, Object.fromEntries(present));
  const newFooter = Buffer.concat([schemaOf(footer), writer.getBytes()]);
  const length = Buffer.alloc(4);
  length.writeUInt32LE(newFooter.length);
  const bytes = yield* concat([...parts, newFooter, length, MAGIC]);

  const result = readMetadata(bytes);
  const found = chunksOf(bytes, result).flat();
  const isSame =
    isDeepStrictEqual([result.schema, result.num_rows], [metadata.schema, metadata.num_rows]) &&
    found.length === parts.length - 1 &&
    found.every((chunk, index) => chunk.bytes.equals(parts[index + 1] as Buffer));
  if (!isSame) throw new CannotRedact('the Parquet file could not be written anew');
  return { bytes, withheld };
}

export function openParquet(context: Context): Body {
  return new HeldBody('a Parquet file', (file, held) => reading('Parquet file', redactParquet(file, held)), context);
}
