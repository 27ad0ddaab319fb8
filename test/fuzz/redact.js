// Scraps of addresses, escapes, markup and binary data, through the redactor of bodies that are no container.
import { buffer } from 'node:stream/consumers';
import { createRedactionStream, redactEmails } from 'gated-fetch/redact';
import { inputsFrom } from './support/inputs.js';

const PLANTED = 'ida.moss@example.org';
const TYPES = [undefined, 'text/plain', 'text/html', 'application/json', 'text/csv', 'text/vcard', 'image/png'];
const CHARSETS = ['', '', '', 'shift_jis', 'gbk', 'windows-1251', 'utf-16'];
const STARTS = ['', 'A line of text\n', '<p>', '{"a":"', 'WARC/1.1\r\n', '\0\x01\0', '\xff\xfe', 'OggS'];
const SCRAPS = [
  ...'ann bo.ek x 40 example .org .de example.org @ @ @example.org ann@example.org {ann,bo} ... at dot'.split(' '),
  ...String.raw`. - _ + ' " : ; / , < > { } ( ) [ ] = % & * \ \n \" \u0040 %40 &#64; =40 =20 -40 *40 -3D`.split(' '),
  ...[' ', ' ', ' at ', ' dot ', ' () ', ' ! ', '(a)', '[at]', '\t', '\n', '\r\n', '=\n', '\n ', 'Ann Lee ', 'From: '],
  ...['https://', '?q=', 'mailto:', '<a href="', '</a>', '<b>', '</b>', '<!-- -->', '<img alt="@">', '<title>'],
  ...[
    '=?utf-8?Q?',
    '=?utf-8?B?',
    '=?utf-16?B?',
    '?=',
    'data:text/plain;base64,',
    '"data:;base64,',
    btoa(' ann@example.org '),
    'YUBi',
  ],
  ...['Message-ID: <', '\nBEGIN:VCARD\n', '\nContent-Transfer-Encoding: quoted-printable\n', 'data-cfemail="'],
  ...['\0', '\0\0\0', '\x01', '\xc3\xa9', '\xe9', '\x83', '\xef\xbc\xa0', '\x1b$B', '\x1b(B', 'a\0@\0b\0.\0d\0e\0'],
];

async function unlessRefused(redact) {
  try {
    return await redact();
  } catch (error) {
    if (error.code !== 'ERR_CANNOT_REDACT') throw error;
    return null;
  }
}

export async function fuzz(random) {
  const { below, pick, several } = inputsFrom(random);
  const scrap = () => several(6, () => pick(SCRAPS)).join('');
  const noise = () => String.fromCharCode(...several(300, () => below(256)));
  const part = () => pick([scrap, scrap, scrap, scrap, noise, () => scrap().repeat(below(300))])();
  const text = `${pick(STARTS)}${several(8, part).join('')}\n\nAsk ${PLANTED} first\n${scrap()}`;
  const input = Buffer.from(text, 'latin1');
  const type = pick(TYPES);
  const options = { contentType: type && `${type}; charset=${pick(CHARSETS)}` };
  const fail = (fault) => {
    throw new Error(`${fault}, as ${options.contentType}, in ${JSON.stringify(text)}`);
  };

  const output = await unlessRefused(() => redactEmails(input, options));
  if (output?.includes('moss')) fail('The address is left');

  const chunks = [];
  for (let at = 0; at < input.length; at += chunks.at(-1).length) {
    chunks.push(input.subarray(at, at + 1 + below(pick([8, 200, 3000]))));
  }
  const streamed = await unlessRefused(() =>
    buffer(ReadableStream.from(chunks).pipeThrough(createRedactionStream(options))),
  );
  if (streamed && output ? !streamed.equals(output) : streamed !== output) fail('The chunk splits matter');
}
