import { expect, test } from 'vitest';
import { IssuedStandIns } from '../../src/gate/issued-stand-ins.js';
import type { RedactOptions } from '../../src/redact/index.js';
import { redactEmails } from '../../src/redact/index.js';
import { parseMediaType } from '../../src/redact/media-type.js';
import { Scanner } from '../../src/redact/scanner.js';
import { StandIns } from '../../src/redact/stand-ins.js';
import { applyEdits } from '../../src/redact/text/edits.js';
import { runNow } from '../../src/redact/work.js';
import { WITHHELD } from '../redact/support.js';

const PAGE = 'https://example.com/';

/** The redactor's part of a gate. */
function gate(options: RedactOptions = {}) {
  const issued = new IssuedStandIns(options);
  const job = { type: parseMediaType(), standIns: new StandIns(options), issued: issued.issuerFor(new URL(PAGE)) };
  const redact = (text: string) => applyEdits(text, runNow(new Scanner(job).push(text, true)));
  return { redact, restore: (url: string) => issued.restore(absolute(url)) };
}

const absolute = (link: string) => new URL(link, PAGE).href;

const LINKS = [
  '/api/users?after=ann%40example.org',
  '/archives/list/ann@example.org/thread/A1/',
  'https://example.com/u/Ann@Example.org?cc=ann%2Bx%2540example.org&n=1',
  '?q=mail+from+ann%20at%20example%20dot%20org',
];

test.each([{}, { pseudonymKey: 'key' }, { placeholder: '[no one]' }])(
  'each link is put back as it was, with %j',
  (options) => {
    const { redact, restore } = gate(options);
    const links: string[] = JSON.parse(redact(JSON.stringify(LINKS)));
    expect(links.join()).not.toMatch(/ann/i);
    expect(links.map((link) => restore(absolute(link)))).toEqual(
      LINKS.map((link) => ({ url: absolute(link), unknown: null })),
    );
  },
);

test.each([
  ['<a href="ann&#64;example.org/">', /"(.*)"/, 'ann@example.org/'],
  ['<img src=jörg@example.org.png>', /=(.*)>/, 'j%C3%B6rg@example.org.png'],
  ['"\\/u?a=1\\u0026b=ann\\u0040example.org"', /b=(.*)"/, 'ann@example.org'],
  ['See https://example.com/ann@example.org/2.', /com\/(.*)\./, 'ann@example.org/2'],
])("the body's own escapes are undone in %s", (body, part, link) => {
  const { redact, restore } = gate();
  expect(restore(part.exec(redact(body))[1]).url).toBe(absolute(link));
});

test.each([
  'Ask ann@example.org',
  '{"email":"ann@example.org"}',
  '<a href="mailto:ann@example.org?cc=bo@example.org">ann@example.org</a>',
  '<a href="&#109;ailto:ann@example.org">',
  '2026/01/05;ann@example.org',
  'https://example.com/,ann@example.org',
  '"https://example.com/\\nann@example.org"',
])('what is no link keeps the plain placeholder in %s', (body) => {
  expect(gate().redact(body)).toBe(redactEmails(body));
});

test('links get distinct stand-ins, which another gate does not know', () => {
  const [first, second] = gate().redact('/u/ann@example.org /u/bo@example.org').split(' ');
  expect(first).toMatch(/^\/u\/email-withheld-[\da-f]{16}$/);
  expect(second).not.toBe(first);
  expect(gate().restore(first)).toEqual({ url: absolute(first), unknown: first.slice(3) });
});

test('with pseudonymKey, a link has the pseudonym, and a bare cursor is put back too', () => {
  const options = { pseudonymKey: 'key' };
  const { redact, restore } = gate(options);
  expect(redact('/u/ann@example.org')).toBe(redactEmails('/u/ann@example.org', options));
  const [[key, cursor]] = Object.entries(JSON.parse(redact('{"Cy@example.org":"bo+x@example.org"}')));
  expect(restore(`/?after=${cursor}&user=${key}`).url).toBe(
    absolute('/?after=bo%2Bx%40example.org&user=Cy%40example.org'),
  );
});

test("the default placeholder is named, and the user's own is not looked for", () => {
  expect(gate().restore(`/?after=${WITHHELD}`).unknown).toBe(WITHHELD);
  expect(gate({ placeholder: 'hidden' }).restore('/hidden/hidden-0123456789abcdef').unknown).toBeNull();
  expect(gate().restore('/plain')).toEqual({ url: absolute('/plain'), unknown: null });
});

const ORIGINS = ['https://example.com', 'http://example.com', 'https://a.example', 'https://b.example:8443'];

test.each([
  ['/u/ann@example.org', 'https://example.com'],
  ['<a href="//A.example/u/ann@example.org">', 'https://a.example'],
  ['<a href=https://b.example:8443?u=ann@example.org>', 'https://b.example:8443'],
  ['"http:\\/\\/example.com\\/u\\/ann@example.org"', 'http://example.com'],
  ['/out?to=https://a.example/u/ann@example.org', 'https://example.com'],
  ['https://a.example/2020/https://b.example:8443/u/ann@example.org', 'https://a.example'],
  ['https://a.example/?urls=x,https://b.example:8443/u/ann@example.org', 'https://a.example'],
  ['7,https://a.example/x,https://b.example:8443/u/ann@example.org', 'https://b.example:8443'],
  ['[him/her](https://a.example/u/ann@example.org)', 'https://a.example'],
  ['https://a.example/ or /u/ann@example.org', 'https://example.com'],
])('the address in %s goes back to %s alone', (body, origin) => {
  for (const options of [{}, { pseudonymKey: 'key' }]) {
    const { redact, restore } = gate(options);
    const [standIn] = /email-withheld-\w+/.exec(redact(body));
    expect(ORIGINS.filter((each) => restore(`${each}/u/${standIn}`).url.includes('ann'))).toEqual([origin]);
  }
});
