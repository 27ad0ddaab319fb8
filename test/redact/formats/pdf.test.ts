import { deflateSync } from 'node:zlib';
import { expect, onTestFinished, test, vi } from 'vitest';
import { PageContents } from '../../../src/redact/formats/pdf/content.js';
import { pdfText } from '../../../src/redact/formats/pdf/index.js';
import { redactDocument } from '../../../src/redact/index.js';
import { expectRefusal, fixture, pdfOf, pdfWith, redactBothWays } from '../files.js';
import { latin1, WITHHELD } from '../support.js';

const words = async (file: Buffer) => (await pdfText(file)).trim().split(/\s+/).join(' ').replaceAll(WITHHELD, '…');

test.each([
  ['sentence.pdf', 'Harbour notice, spring tides Write to … before Friday. The quay closes at dusk.'],
  ['encrypted-open.pdf', 'Harbour notice, spring tides Write to … before Friday. The quay closes at dusk.'],
  ['actual-text.pdf', '…'],
  ['drawn-twice.pdf', 'Contact …'],
  ['grouped.pdf', '… … … …'],
  ['letter-spaced.pdf', 'Contact …'],
  ['zero-width-spaces.pdf', 'Contact …'],
  ['ligature.pdf', 'Write to … today Write to … today Write to … today'],
  ['spot-colour-in-form.pdf', 'Label on the box Write to …'],
])('%s reads "%s"', async (name, text) => expect(await words(await redactBothWays(fixture(name)))).toBe(text));

test.each(['stamp-over-figures.pdf', 'gradient.pdf'])('%s loses nothing but its address', async (name) => {
  const text = (await words(fixture(name))).replace(/\S+@[\w.]+\w/, '…');
  expect(await words(await redactDocument(fixture(name)))).toBe(text);
});

test('the data of an inline picture is not read as text', async () => {
  const file = fixture('inline-image.pdf');
  expect(await redactDocument(file)).toBe(file);
});

test('a login that only the words before it explain is kept', async () => {
  const file = pdfWith('BT /F 12 Tf 20 170 Td (Run ssh ) Tj (deploy@example.org) Tj ET');
  expect(await redactDocument(file)).toBe(file);
});

test.each([
  ['spacing and scaling', '2 Tc 4 Tw 80 Tz (To ann@example.org now) Tj'],
  ['kerning', '[(To a) 20 (nn@exa) -30 (mple.org now)] TJ'],
  ['several operations', '(To ann) Tj (@example) Tj (.org now) Tj'],
  ['the operators for a next line', '14 TL (To) \' 1 0.5 (ann@example.org now) "'],
])('the text after an address stays in its place, with %s', async (_name, shown) => {
  expect(await words(await redactDocument(pdfWith(`BT /F 12 Tf 20 170 Td ${shown} ET`)))).toBe('To … now');
});

const CONTENT = 'BT /F 12 Tf 20 170 Td (To ann@example.org now) Tj ET';
/** Valid LZW that never refers to its table: a code of nine bits for each byte. */
const asLzw = (text: string) => {
  const bits = [256, ...latin1(text), 257].map((code) => code.toString(2).padStart(9, '0')).join('');
  return Buffer.from(bits.match(/.{1,8}/g).map((byte) => Number.parseInt(byte.padEnd(8, '0'), 2)));
};

test.each([
  ['/LZWDecode', asLzw(CONTENT)],
  ['[/ASCIIHexDecode/FlateDecode]', `${deflateSync(CONTENT).toString('hex')}>`],
])('a page under the filter %s is edited', async (filter, stream) => {
  expect(await words(await redactDocument(pdfWith(stream, `/Filter${filter}`)))).toBe('To … now');
});

test.each([
  ['loses a word', 'BT /F 12 Tf 20 170 Td (To) Tj ET 20 20 99 99 re f'],
  ['loses a drawing', 'BT /F 12 Tf 20 170 Td [(To ) -7874 ( now)] TJ ET'],
])('an edit that %s is refused', async (_name, damaged) => {
  const spy = vi.spyOn(PageContents.prototype, 'erase').mockImplementation(function* () {
    Object.assign(this.contents[0].object, { value: new Map(), stream: latin1(damaged) });
    yield;
  });
  onTestFinished(() => spy.mockRestore());
  await expectRefusal(pdfWith(`${CONTENT} 20 20 99 99 re f`), 'more than an address would have changed on page 1');
});

test('of many PDFs at once, each is finished in its turn', async () => {
  const events: string[] = [];
  const erase = PageContents.prototype.erase;
  const spy = vi.spyOn(PageContents.prototype, 'erase').mockImplementation(function (erasures) {
    events.push('edit');
    return erase.call(this, erasures);
  });
  onTestFinished(() => spy.mockRestore());
  const all = Array.from({ length: 12 }, () =>
    redactDocument(pdfOf('ann@example.org')).then(() => events.push('done')),
  );
  await Promise.all(all);
  expect(events.indexOf('done')).toBeLessThan(events.lastIndexOf('edit'));
});
