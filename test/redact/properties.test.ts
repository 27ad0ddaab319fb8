import fc from 'fast-check';
import tlds from 'tlds';
import { expect, test } from 'vitest';
import { redactEmails } from '../../src/redact/index.js';
import { prepareRedaction } from '../../src/redact/redactor.js';
import { ADDRESSES, INNOCENTS } from './addresses.js';
import { latin1, SAMPLES, split, unmarked, WITHHELD, written } from './support.js';

const RUNS = { seed: 20261, numRuns: Number(process.env.PROPERTY_RUNS ?? 300) };

const innocents: string[] = [
  ...Object.values(INNOCENTS).flat(),
  ...SAMPLES.filter(({ unchanged }) => unchanged).map(({ input }) => input),
];
const texts: string[] = [...Object.values(ADDRESSES).flat().map(unmarked), ...SAMPLES.map(({ input }) => input)];

/** Small pieces meet in ways that whole texts never do. */
const PIECES = [
  ...'ann bo.ek x 40 example .org .com example.org @ @ @example.org ann@example.org ann@example.org'.split(' '),
  ...String.raw`. - _ + ' " : / , < > { } ( ) = % & \ \n \" \u0040 %40 &#64; =40 =20 [at] [dot] é 日本 ＠ 😀`.split(
    ' ',
  ),
  ...[' ', ' ', ' at ', ' dot ', '\n', '\r\n', '=\n', '=\r\n', 'From: ', 'https://', 'mailto:', '<a>', '</a>'],
  ...['data:;base64,', btoa(' a@b.org '), '=?utf-8?Q?', '?=', ' () ', '(a)', '-3D', '-40', '...'],
  ...['<b>', '</b>', '<i id="a">', '<!-- -->', '&#37;', 'E<64>', '\nBEGIN:VCARD\n', '\n ', 'Ann Lee ', 'Message-ID: <'],
];
const scrap = fc.array(fc.constantFrom(...PIECES), { maxLength: 14 }).map((pieces) => pieces.join(''));
const padding = fc.tuple(fc.constantFrom('x', 'word ', '&#97;', 'é', '=\n', '<b>'), fc.nat(700));
const part = fc.oneof(
  { arbitrary: scrap, weight: 4 },
  { arbitrary: fc.constantFrom(...texts), weight: 2 },
  { arbitrary: padding.map(([text, times]) => text.repeat(times)), weight: 1 },
);
const mixture = fc.array(part, { maxLength: 8 }).map((parts) => parts.join(''));
const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 3000 })), { minLength: 1 });
const contentType = fc.constantFrom(undefined, 'text/plain', 'application/json', 'text/yaml', 'image/png');

/** The bytes, or else the refusal. */
function outcomeOf(redact: () => Buffer) {
  try {
    return redact().toString('latin1');
  } catch (error) {
    expect(error.code).toBe('ERR_CANNOT_REDACT');
    return error.why;
  }
}

test('the bytes are the same wherever the chunks split', () => {
  const property = fc.property(mixture, sizes, contentType, (text, sizes, contentType) => {
    const options = { contentType, pseudonymKey: 'key' };
    const bytes = Buffer.from(text);
    expect(outcomeOf(() => written(split(bytes, sizes), options))).toBe(outcomeOf(() => redactEmails(bytes, options)));
  });
  fc.assert(property, RUNS);
});

test('the same holds for any bytes, in any charset', () => {
  const odd = [
    '\x1b$B',
    '\x1b(B',
    '\x1b',
    '!w',
    '\x81',
    '\x83',
    '\x97',
    '\xa4',
    '\xe9',
    '\xc3',
    '\xff',
    '\xfe',
    '\0',
    '\x01',
    '\0\0\0',
    '\0ustar ',
  ];
  const bytes = fc.array(fc.constantFrom(...odd, ...odd, ...PIECES, 'charset=sjis ', 'P6\n', 'PK'), {
    size: 'medium',
  });
  const charset = fc.constantFrom('', 'shift_jis', 'gbk', 'big5', 'euc-kr', 'windows-1251', 'utf-16');
  const type = fc.constantFrom('text/html', 'application/octet-stream');
  const property = fc.property(bytes, sizes, type, charset, (pieces, sizes, type, charset) => {
    const [input, options] = [latin1(pieces.join('')), { contentType: `${type}; charset=${charset}` }];
    expect(outcomeOf(() => written(split(input, sizes), options))).toBe(outcomeOf(() => redactEmails(input, options)));
  });
  fc.assert(property, RUNS);
});

function shapeOf(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return typeof value;
  return Object.values(value).map(shapeOf);
}

test('JSON stays valid, and keeps all its keys', () => {
  const string = fc.oneof(scrap, fc.constantFrom(...texts)).map((text) => (/^\d+$/.test(text) ? `#${text}` : text));
  const value = fc.oneof(string, fc.array(string, { maxLength: 3 }), fc.dictionary(string, string, { maxKeys: 4 }));
  const document = fc.dictionary(string, value, { maxKeys: 5 });
  const property = fc.property(document, fc.nat(2), fc.boolean(), fc.boolean(), (document, indent, isAscii, typed) => {
    const toEscape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
    const json = JSON.stringify(document, null, indent).replace(isAscii ? /[^\n -~]|[<>&@]/g : /$^/, toEscape);
    const output = redactEmails(json, { contentType: typed ? 'application/json' : undefined });
    expect(shapeOf(JSON.parse(output))).toEqual(shapeOf(document));
  });
  fc.assert(property, RUNS);
});

test('a second pass changes nothing', () => {
  const property = fc.property(mixture, fc.constantFrom(undefined, 'key'), (text, pseudonymKey) => {
    const once = redactEmails(text, { pseudonymKey });
    expect(redactEmails(once, { pseudonymKey })).toBe(once);
  });
  fc.assert(property, RUNS);
});

test('text with no address comes back identical', () => {
  const noAtSign = fc.string({ unit: 'grapheme' }).filter((text) => !/[@＠﹫]|40|at/i.test(text));
  const lines = fc.array(fc.oneof(noAtSign, fc.constantFrom(...innocents))).map((parts) => parts.join(' \n'));
  const property = fc.property(lines, sizes, (text, sizes) => {
    expect(redactEmails(text)).toBe(text);
    expect(written(split(Buffer.from(text), sizes)).toString()).toBe(text);
  });
  fc.assert(property, RUNS);
});

test("an address is withheld under every country's ending and the common others, whatever its first label", () => {
  const common = 'com org net edu gov info biz app dev xyz online tech site shop cloud email pro name'.split(' ');
  const telling = 'self this np numpy torch tf odata redfish got plt 10x 4x4 24x7 2x v1 163 2026-01-01 openssh utf-8';
  const label = fc.oneof(fc.constantFrom(...telling.split(' ')), fc.stringMatching(/^[a-z\d]{1,8}(?:-[a-z\d]{1,4})?$/));
  const place = fc.constantFrom(
    'Email: #',
    '<td>#</td>',
    '"#"',
    '#(22) 555 0100',
    'email = #\n',
    'Ann - # - Bo',
    '1,#,2',
  );
  for (const ending of [...tlds.filter((each) => /^[a-z]{2}$/.test(each)), ...common]) {
    const property = fc.property(label, fc.constantFrom('', '.co', '.ac'), place, (first, second, text) => {
      expect(redactEmails(text.replace('#', `jane.doe@${first}${second}.${ending}`))).toBe(text.replace('#', WITHHELD));
    });
    fc.assert(property, { seed: ending.charCodeAt(0) * 256 + ending.charCodeAt(1), numRuns: RUNS.numRuns / 15 });
  }
});

test('a pause anywhere in an address does not let it through', async () => {
  const spellings = [
    ...['ida.moss@example.org', 'ida.moss%40example.org', 'ida.moss&#64;example&#46;org', 'ida.moss＠example.org'],
    ...['ida.moss [at] example [dot] org', 'ida.moss<span>@</span>example.org', 'ida.moss@exa=\r\nmple.org'],
    ...['jörg@bücher.example', '用户@例子.广告', 'ida.moss at example.org wrote:'],
  ];
  for (const spelling of spellings) {
    const bytes = Buffer.from(`Dear all, ${spelling} and so on\n`);
    for (let cut = 10; cut < bytes.length; cut++) {
      const redactor = prepareRedaction({})('text/plain');
      const parts = [
        await redactor.write(bytes.subarray(0, cut)),
        await redactor.flush(),
        await redactor.end(bytes.subarray(cut)),
      ];
      expect(String(Buffer.concat(parts)), `${spelling} at ${cut}`).toMatch(
        /^Dear all, [^@＠]*email-withheld(?!.*(?:exam|org|告))/s,
      );
    }
  }
});
