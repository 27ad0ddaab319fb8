import { constants, gunzipSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { redactEmails } from '../../../src/redact/index.js';
import { prepareRedaction } from '../../../src/redact/redactor.js';
import { expected, latin1, seededBytes, split, streamed, unmarked, WITHHELD } from '../support.js';

const noise = (bytes: number) => `${seededBytes(bytes, 1).toString('hex')}\n`;

test('a gzip file is packed to the same bytes whole or in chunks, and members are joined', async () => {
  const text = `From ⟦ann@example.org⟧\n${noise(300_000)}Cc: ⟦bo@example.org⟧\n`;
  const file = Buffer.concat([gzipSync(unmarked(text).slice(0, 10)), gzipSync(unmarked(text).slice(10))]);
  const whole = redactEmails(file);
  expect(gunzipSync(whole).toString()).toBe(expected(text));
  expect((await streamed(split(file, [1, 5000, 70_000]))).equals(whole)).toBe(true);
  expect(redactEmails(whole).equals(whole)).toBe(true);
});

test.each(['\0ann@example.org', 'x', '\x1f'])('%j after its end is refused', async (rest) => {
  const file = Buffer.concat([gzipSync(noise(5000)), latin1(rest)]);
  expect(() => redactEmails(file)).toThrow(expect.objectContaining({ code: 'ERR_CANNOT_REDACT' }));
  await expect(streamed(split(file, [1000]))).rejects.toMatchObject({ code: 'ERR_CANNOT_REDACT' });
});

test.each([100, 20_000])('one of %i bytes that is damaged or cut short is an error', async (size) => {
  const file = gzipSync(`ann@example.org\n${noise(size)}`);
  for (const damaged of [file.subarray(0, -20), Buffer.concat([file.subarray(0, -8), Buffer.alloc(8)])]) {
    expect(() => redactEmails(damaged)).toThrow('damaged or cut short');
    await expect(streamed(split(damaged, [3000]))).rejects.toMatchObject({ code: 'ERR_CANNOT_REDACT' });
  }
});

test.each([
  ['a small file', () => gzipSync(noise(100), { level: 1 })],
  ['a file of 2 MB', () => gzipSync(noise(2_000_000), { level: 1 })],
  ['stored blocks', () => gzipSync(noise(100_000), { level: 0 })],
  [
    'several members and padding',
    () => Buffer.concat([gzipSync(noise(50_000)), gzipSync(noise(9)), Buffer.alloc(700)]),
  ],
  ['text and then binary data', () => gzipSync(Buffer.concat([Buffer.from(noise(400)), seededBytes(500_000, 2)]))],
])('with no address, %s keeps its bytes', async (_name, make) => {
  const file = make();
  expect(redactEmails(file)).toBe(file);
  expect((await streamed(split(file, [999, 70_000]))).equals(file)).toBe(true);
});

test('its blocks go out before its end has come', async () => {
  const file = gzipSync(noise(1_000_000));
  const output = await prepareRedaction({})(undefined).write(file.subarray(0, -100));
  expect(output.length).toBeGreaterThan(file.length - 100_000);
});

// The blocks end at different bits of a byte, and the address falls before, across and after their ends.
test.each(Array.from({ length: 24 }, (_, index) => index))('a late address is withheld, case %i', async (index) => {
  const text = `${noise(24_000 + index * 1021)}⟦ann@example.org⟧\n${noise(9000)}`;
  const strategy = index % 2 ? constants.Z_FIXED : constants.Z_DEFAULT_STRATEGY;
  const file = gzipSync(unmarked(text), { memLevel: 1 + (index % 5), strategy });
  const whole = redactEmails(file);
  expect(gunzipSync(whole).toString()).toBe(expected(text));
  expect(whole.subarray(0, 5000)).toEqual(file.subarray(0, 5000));
  expect((await streamed(split(file, [4097, 1, 333]))).equals(whole)).toBe(true);
});

test('an address across two large members is withheld', () => {
  const file = Buffer.concat([noise(20_000), `${noise(20_000)}ann@exa`, 'mple.org'].map((text) => gzipSync(text)));
  expect(gunzipSync(redactEmails(file)).toString()).toBe(noise(20_000).repeat(2) + WITHHELD);
});
