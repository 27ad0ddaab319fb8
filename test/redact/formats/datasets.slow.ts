import { describe, expect, test } from 'vitest';
import { redactDocument } from '../../../src/redact/index.js';
import { makeFolder, runNode } from '../../support/process.js';
import { fixture } from '../files.js';
import { seededBytes, WITHHELD } from '../support.js';
import { asText, expectRefusal, python, readWith, redactBothWays, tarOf, tool, untar } from './support.js';

const ROWS = `${seededBytes(400_000, 1).toString('hex').replace(/.{40}/g, '$&,none\n')}`;

describe.each(['zstd', 'xz', 'bzip2'])('%s', (command) => {
  const pack = (input: string | Buffer) => tool(command, ['-c'], input);

  test('with no address it keeps its bytes, and so does a tar file in it', async () => {
    for (const file of [pack(ROWS), pack(''), Buffer.concat([pack('a'), pack('b')]), pack(tarOf({ a: ROWS }))]) {
      const output = await redactBothWays(file);
      expect([output === file, tool(command, ['-t'], output).length]).toEqual([true, 0]);
    }
  });

  test('damaged, cut short or with other data after it, it is refused', async () => {
    const file = pack(ROWS);
    const flipped = (at: number) => Buffer.from(file).fill(file.at(at) ^ 0x10, file.length + at, file.length + at + 1);
    for (const bad of [flipped(-3), flipped(-9999), file.subarray(0, -99)]) await expectRefusal(bad, 'damaged');
    await expectRefusal(Buffer.concat([file, Buffer.from('ann@example.org')]), `${command} file`);
  });

  test('an address at its very end is found', async () => {
    const file = Buffer.concat([pack(ROWS), pack('1,ann@example.org')]);
    if (command !== 'zstd') return expectRefusal(file, `packed with ${command}`);
    expect(String(tool('zstd', ['-d'], await redactBothWays(file))) === `${ROWS}1,${WITHHELD}`).toBe(true);
    const output = await redactBothWays(pack(tarOf({ a: 'ann@example.org', b: 'none' })));
    expect(asText(untar(tool('zstd', ['-d'], output)))).toEqual({ a: WITHHELD, b: 'none' });
  });
});

test('xz files at once take turns, and one inside another is refused', async () => {
  const file = tool('xz', [], ROWS);
  expect(await Promise.all([1, 2, 3].map(() => redactDocument(file)))).toEqual([file, file, file]);
  await expectRefusal(tool('xz', [], file), 'inside another');
});

/** A table with many types. `text` goes in its strings at every depth, and in its metadata. */
const table = (
  text: string,
) => `import pyarrow as pa, pyarrow.parquet as pq, pyarrow.feather, pyarrow.orc, decimal, datetime
text = '${text}'
n = 3000
table = pa.table({
  'id': pa.array(range(n), pa.uint16()),
  'note': [None if i % 7 == 0 else f'{i} é {text}' if i % 1000 == 999 else f'row {i}' for i in range(n)],
  'kind': pa.array([text, 'other', 'third'] * (n // 3)).dictionary_encode(),
  'tags': [[text, None] if i % 2 else [] if i % 3 else None for i in range(n)],
  'owner': [{'mail': text, 'score': i / 7} for i in range(n)],
  'bytes': [f'By {text}\\n'.encode()] * n,
  'time': pa.array(range(10 ** 18, 10 ** 18 + n), pa.timestamp('ns')),
  'price': [decimal.Decimal('12345678901234567890.12')] * n,
  'day': [datetime.date(2026, 1, 1)] * n,
})`;

describe('Parquet', () => {
  const parquetOf = (text: string, options: string) =>
    python(
      `${table(text)}\npq.write_table(table.replace_schema_metadata({'by': 'Ann'}), out, row_group_size=1100, ${options})`,
    );

  test.each([
    ...['none', 'snappy', 'gzip', 'brotli', 'zstd', 'lz4'].map((codec) => `compression='${codec}'`),
    "data_page_version='2.0', data_page_size=999, write_page_index=True",
    "use_dictionary=False, use_deprecated_int96_timestamps=True, column_encoding={'note': 'DELTA_BYTE_ARRAY'}",
  ])('with %s, pyarrow finds the same schema and the same other values', async (options) => {
    const clean = parquetOf('nobody', options);
    expect(await redactDocument(clean)).toBe(clean);
    const read = `import pyarrow.parquet as pq, hashlib
table = pq.read_table(given)
result = [str(table.schema), [hashlib.sha1(str(c.to_pylist() if 'time' not in str(c.type) else c.cast('int64').to_pylist()).encode()).hexdigest() for c in table]]`;
    const output = await redactBothWays(parquetOf('ann@example.org', options));
    expect(readWith(read, output)).toEqual(readWith(read, parquetOf(WITHHELD, options)));
    expect(output.includes('example')).toBe(false);
  });

  const written = (columns: string, more = '') =>
    python(`import pyarrow as pa, pyarrow.parquet as pq\npq.write_table(pa.table(${columns})${more}, out)`);

  test("its metadata is redacted, in Arrow's copy too, and the keys of a map stay distinct", async () => {
    const column = "pa.array([[('ann@example.org', 1), ('bo@example.org', 2)]], pa.map_(pa.string(), pa.int8()))";
    const file = written(`{'a': ${column}}`, ".replace_schema_metadata({'by': 'cy.dunn@example.org'})");
    const read = `import pyarrow.parquet as pq
table = pq.read_table(given)
result = [table['a'].to_pylist(), table.schema.metadata[b'by'].decode(), pq.read_metadata(given).metadata[b'by'].decode()]`;
    const keys = [
      [
        [WITHHELD, 1],
        [`${WITHHELD}-2`, 2],
      ],
    ];
    expect(readWith(read, await redactDocument(file))).toEqual([keys, expect.not.stringContaining('dunn'), WITHHELD]);
  });

  test("an address in a column's name, or in values of a fixed length, is refused", async () => {
    await expectRefusal(written("{'ann@example.org': [1]}"), "name of a Parquet file's column");
    await expectRefusal(written("{'a': pa.array([b'ann@example.org'], pa.binary(15))}"), 'fixed');
  });
});

test.each([
  ...['uncompressed', 'lz4', 'zstd'].map(
    (codec) => `pyarrow.feather.write_feather(table, out, compression='${codec}')`,
  ),
  "w = pa.ipc.new_stream(out, table.schema, options=pa.ipc.IpcWriteOptions(compression='lz4')); w.write(table); w.close()",
  "pyarrow.feather.write_feather(table.select(['note']), out, version=1)",
  ...['uncompressed', 'zlib', 'snappy', 'lz4', 'zstd'].map(
    (codec) => `pyarrow.orc.write_table(table.select(['note', 'tags', 'day']), out, compression='${codec}')`,
  ),
])('%s keeps its bytes, or is refused if it holds an address', async (write) => {
  const clean = python(`${table('nobody')}\n${write}`);
  expect(await redactBothWays(clean)).toBe(clean);
  await expectRefusal(python(`${table('ann.lee@example.de')}\n${write}`), 'cannot be edited safely');
});

test.each([
  ['module', "import { redactDocument } from 'gated-fetch/redact'; import fs from 'node:fs';"],
  ['commonjs', "const { redactDocument } = require('gated-fetch/redact'); const fs = require('node:fs');"],
])('the build of the type %s loads the library of each format', async (type, imports) => {
  const table =
    "import pyarrow as pa, pyarrow.parquet as pq\npq.write_table(pa.table({'a': ['ann@example.org']}), out)";
  const files = {
    ...Object.fromEntries(['zstd', 'xz', 'bzip2'].map((name) => [name, tool(name, ['-c'], 'ann@example.org')])),
    parquet: python(table),
    arrow: fixture('compressed.arrow'),
    orc: fixture('compressed.orc'),
  };
  const source = `${imports}
    const outcomeOf = (name) => redactDocument(fs.readFileSync(process.argv[1] + '/' + name)).then(() => 'redacted', (error) => error.why);
    Promise.all(${JSON.stringify(Object.keys(files))}.map(outcomeOf)).then((all) => console.log(JSON.stringify(all)));`;
  const { stdout } = await runNode([`--input-type=${type}`, '--eval', source, makeFolder(files)]);
  const found = expect.stringContaining('holds an address');
  expect(JSON.parse(stdout)).toEqual(['redacted', found, found, 'redacted', found, found]);
});
