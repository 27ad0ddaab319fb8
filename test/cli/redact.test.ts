import { chmodSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { pdfText } from '../../src/redact/formats/pdf/index.js';
import { pdfOf, zipOf } from '../redact/files.js';
import { latin1, WITHHELD } from '../redact/support.js';
import { makeFolder, runCli } from '../support/process.js';

const XZ = latin1('\xfd7zXZ\0\0\x04');

test('it filters standard input, byte for byte', async () => {
  const { code, bytes, stderr } = await runCli(['redact'], { input: latin1('\xe0 ann@example.org\r\nlogo@2x.png') });
  expect({ code, bytes, stderr }).toEqual({ code: 0, bytes: latin1(`\xe0 ${WITHHELD}\r\nlogo@2x.png`), stderr: '' });
});

test('it prints files in order, with the options, and carries on past one that is missing', async () => {
  const cwd = makeFolder({ a: 'a@example.org\n', b: 'b@example.net\n' });
  const args = ['redact', '--placeholder', 'x', '--keep', 'example.net', 'a', 'gone', 'b'];
  const { code, stdout, stderr } = await runCli(args, { cwd, env: { GATED_FETCH_PSEUDONYM_KEY: 'key' } });
  expect(stdout).toMatch(/^x-[\da-f]{16}\nb@example\.net\n$/);
  expect({ code, stderr }).toEqual({ code: 2, stderr: 'gated-fetch: Cannot read gone: no such file or folder\n' });
});

test('--in-place replaces only files with an address, and leaves a damaged one whole', async () => {
  const damaged = gzipSync('ann@example.org\n'.repeat(9)).subarray(0, -4);
  const files = { a: 'a@example.org', clean: 'none', 'b.gz': gzipSync('b@example.org'), 'bad.gz': damaged, xz: XZ };
  const cwd = makeFolder(files);
  const [read, inode] = [(name: string) => readFileSync(join(cwd, name)), statSync(join(cwd, 'clean')).ino];
  chmodSync(join(cwd, 'a'), 0o640);
  const { code, stdout, stderr } = await runCli(['redact', '--in-place', ...Object.keys(files)], { cwd });
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(stderr).toMatch(/bad\.gz: Cannot redact.*gzip file is damaged.*\n.*xz: Cannot redact/);
  expect([read('a').toString(), gunzipSync(read('b.gz')).toString()]).toEqual([WITHHELD, WITHHELD]);
  expect([read('bad.gz'), read('xz')]).toEqual([damaged, XZ]);
  expect([statSync(join(cwd, 'a')).mode & 0o777, statSync(join(cwd, 'clean')).ino]).toEqual([0o640, inode]);
  expect(readdirSync(cwd).sort()).toEqual(Object.keys(files).sort());
});

test('--check counts lines however they end', async () => {
  const cwd = makeFolder({ a: 'one\rtwo\r\nthree\nann@example.org' });
  expect((await runCli(['redact', '--check', 'a'], { cwd })).stdout).toBe('a:4: email address\n');
});

test('--check walks folders, and gives the lines but not the addresses', async () => {
  const long = `${'filler\n'.repeat(20_000)}a@example.org b@example.org\nc [at] example.org`;
  const cwd = makeFolder({
    'data/deep/a.txt': long,
    'data/ok': 'react@18.2.0',
    '.git/config': 'a@example.org',
    png: latin1('\x89PNG\r\n\x1a\n'),
  });
  symlinkSync(cwd, join(cwd, 'data/loop'));
  const [text, json, clean] = await Promise.all([
    runCli(['redact', '--check', 'data'], { cwd }),
    runCli(['redact', '--check', '--json', '.'], { cwd }),
    runCli(['redact', '--check', 'data/ok'], { cwd }),
  ]);
  expect([text.code, json.code, clean.code, clean.stdout]).toEqual([1, 1, 0, '']);
  expect(text.stdout).toBe('data/deep/a.txt:20001: email address\ndata/deep/a.txt:20002: email address\n');
  expect(JSON.parse(json.stdout)).toEqual({
    schemaVersion: 1,
    found: [{ path: 'data/deep/a.txt', addresses: 3, lines: [20001, 20002] }],
    scanned: 3,
    notScanned: [],
  });
});

test('documents are checked and rewritten, and one that cannot be opened fails the check', async () => {
  const cwd = makeFolder({
    'a.pdf': pdfOf('ann@example.org'),
    'b.zip': zipOf({ a: 'none' }),
    xz: XZ,
  });
  const check = (...args: string[]) => runCli(['redact', '--check', ...args], { cwd });
  expect(await check('a.pdf', 'b.zip')).toMatchObject({ code: 1, stdout: 'a.pdf: email address\n' });
  expect((await runCli(['redact', '--in-place', 'a.pdf'], { cwd })).code).toBe(0);
  expect(await pdfText(readFileSync(join(cwd, 'a.pdf')))).toBe(WITHHELD);
  const { code, stdout } = await check('--json', '.');
  expect([code, JSON.parse(stdout)]).toMatchObject([2, { found: [], scanned: 2, notScanned: ['xz'] }]);
});

test('--check lists doubtful forms apart, and does not fail on them', async () => {
  const cwd = makeFolder({ a: 'It is available at example.org.\nI met heron at example.org today.\n' });
  const [text, json] = await Promise.all([
    runCli(['redact', '--check', 'a'], { cwd }),
    runCli(['redact', '--check', '--json', 'a'], { cwd }),
  ]);
  expect([text.code, json.code, text.stdout]).toEqual([0, 0, '']);
  expect(text.stderr).toBe('gated-fetch: a:2: doubtful: may be an address, and would be kept\n');
  expect(JSON.parse(json.stdout)).toMatchObject({ found: [], doubtful: [{ path: 'a', addresses: 1, lines: [2] }] });
});

test('--keep-identifiers spares a Message-ID', async () => {
  const { stdout } = await runCli(['redact', '--keep-identifiers'], {
    input: 'Message-ID: <1@example.org> a@example.org',
  });
  expect(stdout).toBe(`Message-ID: <1@example.org> ${WITHHELD}`);
});

test.each([
  [['--in-place'], '--in-place needs files'],
  [['--in-place', '--check', 'a'], 'cannot be used with'],
  [['--json'], '--json needs --check'],
  [['--keep', 'a b'], 'Invalid --keep'],
  [['--check', 'gone'], 'Cannot read gone'],
  [['.'], 'it is a folder'],
])('%j is refused', async (args, message) => {
  const { code, stderr } = await runCli(['redact', ...args], { cwd: makeFolder() });
  expect(code).toBe(2);
  expect(stderr).toContain(message);
});
