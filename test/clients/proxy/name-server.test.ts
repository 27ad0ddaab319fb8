import { expect, test } from 'vitest';
import { NameServer } from '../../../src/proxy/name-server.js';

test('the name server answers nothing that is cut short, and keeps each name to its address', () => {
  const names = new NameServer();
  const query = (name) => {
    const labels = name.split('.').flatMap((label) => [label.length, ...Buffer.from(label)]);
    return Buffer.from([0, 7, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, ...labels, 0, 0, 1, 0, 1]);
  };
  const addressOf = (name) => names.answer(query(name)).subarray(-4).join('.');
  const addresses = ['a.test', 'b.test', 'A.Test'].map(addressOf);
  expect(addresses.map((address) => names.hostAt(`::ffff:${address}`))).toEqual(['a.test', 'b.test', 'a.test']);
  expect(names.answer(query('a/b.test')).readUInt16BE(6)).toBe(0);
  const whole = query('a.test');
  for (let length = 0; length < whole.length; length++) expect(names.answer(whole.subarray(0, length))).toBeNull();
});
