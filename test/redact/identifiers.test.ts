import { expect, test } from 'vitest';
import { redactEmails } from '../../src/redact/index.js';
import { expected, split, unmarked, WITHHELD, written } from './support.js';

function redacted(text: string, options = {}) {
  const output = redactEmails(text, options);
  expect(written(split(Buffer.from(text), [1]), options).toString()).toBe(output);
  return output.replaceAll(WITHHELD, '…');
}

test('a thread keeps its shape', () => {
  const mail = (a: string, b: string, c: string, from: string) =>
    `Message-ID: <${a}>\nFrom: ${from}\n\nMessage-Id:\n <${b}>\nIn-Reply-To: <${a}>\n\n` +
    `Message-ID: <${c}>\nReferences: <${a}>\n\t<${b}>\n\nSee https://lore.kernel.org/all/${b}/ and <${c}>.\n`;
  expect(redacted(mail('a@example.org', 'b@example.org', 'B@example.org', 'ann@example.org'))).toBe(
    mail('…', '…-2', '…-3', '…'),
  );
});

test('events stay apart, however their lines are folded', () => {
  const calendar = 'UID:a@example.org\r\nUID:b@exam\r\n ple.org\r\nUID:c@example.org\r\nRELATED-TO:b@example.org\r\n';
  expect(redacted(calendar, { contentType: 'text/calendar' })).toBe(
    'UID:…\r\nUID:…-2\r\nUID:…-3\r\nRELATED-TO:…-2\r\n',
  );
});

test('a list of references can be of any length', () => {
  const ids = Array.from({ length: 150 }, (_, index) => `<id${index}@example.org>`);
  expect(new Set(redacted(`References: ${ids.join('\n ')}\n`).match(/<.*?>/g)).size).toBe(150);
});

test.each([
  'Message-ID: <1.a@example.org>\nReferences: <2@example.org>\n <3@desk.example>\nCc: <⟦ann@example.org⟧>',
  'BEGIN:VCALENDAR\nUID:1-a@example.org\nORGANIZER:mailto:⟦ann@example.org⟧\n',
  '{"messageId":"<1a@example.org>","iCalUID":"2a@example.org","uid":"⟦ann@example.org⟧"}',
  '<b>Message-ID:</b> &lt;1a@example.org&gt; <a href="mailto:⟦dev@example.org⟧?In-Reply-To=%3C1a%40example.org%3E">',
  'Link: https://lore.kernel.org/r/20260101.1-1-ann@example.org https://patch.msgid.link/1a@example.org',
  'https://www.example.org/message-id/1a%40example.org https://lore.kernel.org/all/?q=f:⟦ann@example.org⟧',
  'uid: ⟦ann@example.org⟧\nReferences: ⟦bo@example.org⟧\nhttps://example.org/users/⟦cy@example.org⟧',
])('keepIdentifiers spares only the identifiers in %j', (marked) => {
  expect(redacted(unmarked(marked), { keepIdentifiers: true })).toBe(expected(marked).replaceAll(WITHHELD, '…'));
});

const stable = /…-[\da-f]{16}/g;

test.each([
  '<guid isPermaLink="false">#</guid>',
  '<entry><id>tag:blog.example.org,2026:#</id></entry>',
  '{"items":[{"id": "#"}]}',
  'BEGIN:VEVENT\nUID:#\n',
  'Message-ID: <#>',
])('in %j, an identifier has a stand-in of its own, which is the same in every body', (place) => {
  const standInsOf = (...ids: string[]) =>
    redacted(ids.map((id) => place.replace('#', `${id}@blog.example.org`)).join('\n')).match(stable);
  const [first, second, third] = standInsOf('1001', '1002', 'post-1003');
  expect(new Set([first, second, third]).size).toBe(3);
  expect(standInsOf('post-1003', '1002')).toEqual([third, second]);
});

test.each(['CAF=x+9_a/b=@mail.example.com', '20260101.123-1-ann@example.org', '1234.5678@localhost'])(
  'so has the Message-ID %s',
  (id) => expect(redacted(`Message-ID: <${id}>`).replace(stable, '#')).toBe('Message-ID: <#>'),
);

test.each(['ann.lee@example.org', 'ann1985@example.org', '12345678@qq.com', '20261234@example.edu'])(
  "%s could be a person's, so it is numbered, since a digest would let a guess be tested",
  (address) => {
    expect(redacted(`<id>bo@example.org</id><id>${address}</id>`)).toBe('<id>…</id><id>…-2</id>');
    expect(redacted(`{"id":"${address}"}`, { keepIdentifiers: true })).toBe('{"id":"…"}');
  },
);
