import { readdirSync, readFileSync } from 'node:fs';
import { posix } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import manifest from '../package.json';

/** A folder imports only from rows above it. docs/architecture.md says what each is for. */
const ROWS = [
  ['support'],
  ['robots', 'redact'],
  ['identity'],
  ['signals'],
  ['http'],
  ['pacing'],
  ['gate'],
  ['transports', 'stores', 'archive', 'signing', 'uses'],
  ['clients'],
  ['proxy', 'create-gate'],
  ['tools'],
  ['index', 'archive-entry', 'register', 'cli'],
];
const PURE = [...ROWS.slice(0, 4).flat(), 'tools/lint'];
const COMPUTES_ONLY =
  /^(?:node:(?:buffer|crypto|module|stream|string_decoder|timers|url|util|zlib|path)|html-encoding-sniffer|htmlparser2|structured-headers|whatwg-encoding|pako|tlds|lru-cache|iconv-lite|entities|hyparquet|lz4js|seek-bzip|xz-decompress|@hpcc-js\/wasm-zstd|@uwdata\/flechette)\b/;

const source = new URL('../src/', import.meta.url);
const folderOf = (path) => path.split(/[/.]/)[0];
const rowOf = (path) => ROWS.findIndex((row) => row.includes(folderOf(path)));

const files = readdirSync(source, { recursive: true })
  .map((path) => path.replaceAll('\\', '/'))
  .filter((path) => path.endsWith('.ts'));
const imports = files.flatMap((file) =>
  ts
    .preProcessFile(readFileSync(new URL(file, source), 'utf8'))
    .importedFiles.map(({ fileName }) => ({ file, fileName })),
);

test('every folder has a row', () => {
  expect(files.filter((file) => rowOf(file) < 0)).toEqual([]);
});

test('folders import one way', () => {
  const crossings = imports
    .filter(({ fileName }) => fileName.startsWith('.'))
    .map(({ file, fileName }) => ({ file, target: posix.join(posix.dirname(file), fileName) }))
    .filter(({ file, target }) => folderOf(file) !== folderOf(target));
  expect(crossings.length).toBeGreaterThan(50);
  expect(crossings.filter(({ file, target }) => rowOf(target) >= rowOf(file))).toEqual([]);
});

test('the pure folders import nothing that does I/O', () => {
  const outside = imports.filter(
    ({ file, fileName }) =>
      PURE.some((folder) => file.startsWith(`${folder}/`)) &&
      !/\/pdf\/(?:pdfium|worker|page)\.ts$/.test(file) &&
      !fileName.startsWith('.'),
  );
  expect(outside.filter(({ fileName }) => !COMPUTES_ONLY.test(fileName))).toEqual([]);
});

test('no imports form a cycle, of types either', () => {
  const edges = imports
    .filter(({ fileName }) => fileName.startsWith('.'))
    .map(({ file, fileName }) => [file, posix.join(posix.dirname(file), fileName).replace(/\.js$/, '.ts')]);
  // Imports that nothing leads to, or that lead nowhere, are peeled off until only the cycles remain.
  let [left, before] = [edges, Infinity];
  while (left.length < before) {
    const [importers, imported] = [0, 1].map((side) => new Set(left.map((edge) => edge[side])));
    [left, before] = [left.filter(([file, target]) => importers.has(target) && imported.has(file)), left.length];
  }
  expect(left).toEqual([]);
});

test('the source imports every dependency', () => {
  const isImported = (name) => imports.some(({ fileName }) => `${fileName}/`.startsWith(`${name}/`));
  expect(Object.keys(manifest.dependencies).filter((name) => !isImported(name))).toEqual([]);
});
