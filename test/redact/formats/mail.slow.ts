import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { redactDocument, redactEmails } from '../../../src/redact/index.js';
import { makeFolder } from '../../support/process.js';
import { fixture } from '../files.js';
import { seededBytes, split, streamed, WITHHELD } from '../support.js';
import { asText, expectRefusal, pdfOf, pdftotext, python, readWith, tool, unzip, zipOf } from './support.js';

const part = (base64: string, eol = '\n') =>
  ['Content-Type: text/plain', 'content-transfer-encoding: BASE64', 'X-More: 1', '', base64, '', '--end--', ''].join(
    eol,
  );

const mailWith = (attachment: Buffer) =>
  python(
    `from email.message import EmailMessage
m = EmailMessage(); m['From'] = 'ann@example.org'
m.set_content('Grüße an ida@example.org\\n' * 9, cte='base64', charset='iso-8859-1')
m.add_attachment(given.read(), 'application', 'octet-stream', filename='a')
out.write(m.as_bytes())`,
    attachment,
  );

function partsOf(mail: Uint8Array) {
  const read = `import email, email.policy
m = email.message_from_binary_file(given, policy=email.policy.strict)
result = [m.get_body().get_content(), next(m.iter_attachments()).get_content().hex()]`;
  const [text, hex] = readWith(read, mail);
  return { text, attachment: Buffer.from(hex, 'hex') };
}

test.each(['\n', '\r\n'])('a base64 part is redacted in a string, in bytes and in any chunks (%j)', async (eol) => {
  const mail = part('V3JpdGUgdG8gaWRhQGV4YW1wbGUub3Jn', eol);
  const expected = part(Buffer.from(`Write to ${WITHHELD}`).toString('base64'), eol);
  expect(redactEmails(mail)).toBe(expected);
  for (const size of [1, 2, 7, 999]) expect(String(await streamed(split(Buffer.from(mail), [size])))).toBe(expected);
});

test('a part at the very end is redacted', () => {
  const [head, address] = ['Content-Transfer-Encoding: base64\n\n', Buffer.from('ida@example.org!').toString('base64')];
  expect(redactEmails(head + address)).toBe(head + Buffer.from(`${WITHHELD}!`).toString('base64'));
});

test('text in its charset, and an attached zip file or PDF, are redacted and still mail', async () => {
  const { text, attachment } = partsOf(await redactDocument(mailWith(zipOf({ a: 'bo@example.org' }))));
  expect([text, asText(unzip(attachment))]).toEqual([`Grüße an ${WITHHELD}\n`.repeat(9), { a: WITHHELD }]);
  const withPdf = mailWith(pdfOf("c.drawString(72, 700, 'bo@example.org')"));
  expect(pdftotext(partsOf(await redactDocument(withPdf)).attachment).trim()).toBe(WITHHELD);
  expect(() => redactEmails(withPdf)).toThrow('Use `redactDocument`');
});

test('a part with no address keeps its lines', async () => {
  const mail = Buffer.from(part(seededBytes(100_000, 1).toString('base64').replace(/.{61}/g, '$&\n')));
  expect((await streamed(split(mail, [1000, 33_333]))).equals(mail)).toBe(true);
});

test('Message-IDs keep their numbers across a part', () => {
  const mail = `Message-ID: <a@example.org>\nMessage-ID: <b@example.org>\n${part('YQ==')}In-Reply-To: <b@example.org>\n`;
  expect(redactEmails(mail)).toContain(`In-Reply-To: <${WITHHELD}-2>`);
});

test('an attachment that cannot be opened is refused', () =>
  expectRefusal(mailWith(Buffer.from('Rar!\x1a\x07\0')), 'rar'));

const attachmentOf = (mail: Uint8Array) => partsOf(mail).attachment;

test.each([
  ['uuencoded.eml', 'l.csv', `name,mail\nWren,${WITHHELD}\n`],
  ['split-filename.eml', `Résumé et lettre de mo ${WITHHELD} version finale et signée.txt`, 'x\n'],
])('Python reads the attachment of %s', async (name, filename, content) => {
  const read = `import email
part = email.message_from_binary_file(given).get_payload()[1]
result = [part.get_filename(), part.get_payload(decode=True).decode()]`;
  expect(readWith(read, await redactDocument(fixture(name)))).toEqual([filename, content]);
});

test('and that of quoted-printable-zip.eml', async () => {
  const { 'a.txt': text } = asText(unzip(attachmentOf(await redactDocument(fixture('quoted-printable-zip.eml')))));
  expect([text.includes(WITHHELD), text.includes('@')]).toEqual([true, false]);
});

test('tnef finds the checksums of winmail.dat right, and a Word file in it redacted', async () => {
  const word = python("import docx\nd = docx.Document(); d.add_paragraph('Ask ann@example.org'); d.save(out)");
  const original = attachmentOf(fixture('winmail.eml'));
  const [length, checksum] = [Buffer.alloc(4), Buffer.alloc(2)];
  length.writeUInt32LE(word.length);
  checksum.writeUInt16LE(word.reduce((sum, byte) => sum + byte) % 0x10000);
  const withWord = Buffer.concat([original.subarray(0, original.indexOf('Write to') - 4), length, word, checksum]);
  const extracted = async (file: Buffer) => {
    const folder = makeFolder();
    tool('tnef', ['-C', folder], await redactDocument(file));
    return readFileSync(join(folder, 'a.txt'));
  };
  expect(String(await extracted(original))).toBe(`Write to ${WITHHELD} today\r\n`);
  const read = 'import docx\nresult = docx.Document(given).paragraphs[0].text';
  expect(readWith(read, await extracted(withWord))).toBe(`Ask ${WITHHELD}`);
});

test.each(['runs.rtf', 'accents.rtf'])('unrtf still opens %s', async (name) => {
  const text = String(tool('unrtf', ['--text'], await redactDocument(fixture(name))));
  expect(text).toMatch(/Write to email-withheld(?: or to email-withheld)? today/);
});
