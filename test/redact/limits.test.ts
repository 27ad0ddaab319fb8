import { setImmediate as tick } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test, vi } from 'vitest';
import { redactDocument } from '../../src/redact/index.js';
import { MemoryAccount } from '../../src/redact/memory.js';
import { prepareRedaction } from '../../src/redact/redactor.js';
import { Runner } from '../../src/redact/work.js';
import { expectRefusal, unzip, zipOf } from './files.js';
import { latin1, WITHHELD } from './support.js';

const MIB = 1024 * 1024;

test.each([
  ['a name', Buffer.concat([latin1('\x1f\x8b\x08\x08\0\0\0\0\0\0'), Buffer.alloc(20 * MIB, 'a')])],
  ['a comment', Buffer.concat([latin1('\x1f\x8b\x08\x10\0\0\0\0\0\0'), Buffer.alloc(20 * MIB, 'a')])],
  ['zeros after its end', Buffer.concat([gzipSync('text'), Buffer.alloc(20 * MIB)])],
])('a gzip file with %s of 20 MiB is refused', (_name, file) => expectRefusal(file, '1 MiB of headers or padding'));

test('the limits are refused from the stated sizes, before any work', async () => {
  await expectRefusal(zipOf({ a: 'text' }, { sizes: { a: 2 ** 30 + 1 } }), 'more than 1 GiB');
  const redactor = prepareRedaction({})(undefined, { length: 2 ** 28 + 1 });
  await expect(redactor.write(latin1('%PDF-1.7\n'))).rejects.toThrow('larger than 256 MiB');
});

test('a zip entry is refused once it passes its stated size, and before its end is read', () =>
  expectRefusal(zipOf({ a: `${'row\n'.repeat(MIB)}\0\0\x01\0ann@example.org` }, { sizes: { a: 100 } }), 'damaged'));

test('an entry too large to keep is unpacked again for an address at its end', async () => {
  const rows = '1,none\n'.repeat(1.5 * MIB);
  const { 'a.csv': text } = unzip(await redactDocument(zipOf({ 'a.csv': `${rows}2,ann@example.org\n` })));
  expect(text === `${rows}2,${WITHHELD}\n`).toBe(true);
});

/** Each reading of the clock is this much later than the last. */
function steppingClock(stepMs: number) {
  let now = 0;
  const spy = vi.spyOn(performance, 'now').mockImplementation(() => {
    now += stepMs;
    return now;
  });
  onTestFinished(() => spy.mockRestore());
}

test('work that passes the deadline is refused, with no advice to turn redaction off', async () => {
  steppingClock(5000);
  const error = await redactDocument(Buffer.from('a@b.co '.repeat(30_000))).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'ERR_CANNOT_REDACT', message: expect.stringContaining('more than 180 s') });
  expect(error.message).not.toContain('verbatim');
});

test('all bodies share one time slice', async () => {
  steppingClock(1);
  let steps = 0;
  function* work() {
    for (let left = 20; left > 0; left--, steps++) yield;
  }
  const all = Promise.all(Array.from({ length: 50 }, () => new Runner(() => {}).run(work())));
  const stepsByTurn = [];
  for (let last = steps; steps < 1000; last = steps) stepsByTurn.push(await tick().then(() => steps - last));
  await all;
  expect(Math.max(...stepsByTurn)).toBeLessThanOrEqual(20);
});

function take(account: MemoryAccount, bytes: number) {
  const result = { isGranted: false };
  Promise.resolve(new Runner(() => {}).run(account.take(bytes))).then(() => Object.assign(result, { isGranted: true }));
  return result;
}

test('past the budget of memory one body goes on, and the rest wait their turn', async () => {
  const accounts = Array.from({ length: 4 }, () => Object.assign(new MemoryAccount(), { isWorking: true }));
  onTestFinished(() => {
    for (const account of accounts) account.close();
  });
  const results = accounts.map((account) => take(account, 200 * MIB));
  const granted = () =>
    tick()
      .then(tick)
      .then(() => results.map(({ isGranted }) => isGranted));
  expect(await granted()).toEqual([true, true, false, false]);
  accounts[1].close();
  expect(await granted()).toEqual([true, true, true, false]);
  // A body whose site has stalled loses its right to overdraw.
  accounts[2].isWorking = false;
  await expect.poll(granted, { timeout: 10_000 }).toEqual([true, true, true, true]);
});

test('a redactor that is destroyed stops its work on a document', async () => {
  const redactor = prepareRedaction({})(undefined);
  const work = redactor.end(zipOf({ a: 'a@b.co '.repeat(MIB) }));
  await tick();
  redactor.destroy(new Error('enough'));
  await expect(work).rejects.toThrow('enough');
});
