import { expect, test } from 'vitest';
import { textOf as read } from '../../src/gate/download.js';
import { latin1, PNG } from '../redact/support.js';

const textOf = (body, type = 'text/html') => read(body, type).text;

test.each([
  ['<meta charset = "windows-1251">', '\xe4\xe0', 'да'],
  ['<meta http-equiv="Content-Type" content="text/html; charset=koi8-r">', '\xc4\xc1', 'да'],
  ['<!-- <meta charset="koi8-r"> --><meta charset="windows-1251">', '\xe4\xe0', 'да'],
  ['<!-- <meta charset="windows-1251"> -->', '\xd0\xb4\xd0\xb0', 'да'],
  ['<meta name="description" content="Set charset=koi8-r">', '\xd0\xb4\xd0\xb0', 'да'],
  ['<meta charset="iso-8859-1">', '\x93\xe9\x94', '“é”'],
])('a page that starts with %s is read as a browser reads it', (head, bytes, text) => {
  expect(textOf(latin1(head + bytes))).toBe(head + text);
});

test('the header outweighs a meta tag', () => {
  const text = textOf(latin1('<meta charset="koi8-r">\xe4\xe0'), 'text/html; charset=windows-1251');
  expect(text).toBe('<meta charset="koi8-r">да');
});

test('a binary body is not text, whatever its type', () => expect(textOf(PNG)).toBeNull());
