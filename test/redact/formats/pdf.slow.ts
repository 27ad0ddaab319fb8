import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { expect, test } from 'vitest';
import { pdfText } from '../../../src/redact/formats/pdf/index.js';
import { redactDocument, redactEmails } from '../../../src/redact/index.js';
import { prepareRedaction } from '../../../src/redact/redactor.js';
import { makeFolder, ROOT, runNode } from '../../support/process.js';
import { fixture } from '../files.js';
import { WITHHELD } from '../support.js';
import { expectRefusal, pdfOf, pdftotext, python, readWith, tool } from './support.js';

const LETTER = pdfOf("c.drawString(72, 700, 'Write to ann.lee@example.org, or call.')");
const CLEAN = pdfOf("c.drawString(72, 700, 'Tickets at example.org, and logo@2x.png')");
const words = (file: Uint8Array) => pdftotext(file).trim().split(/\s+/).join(' ');

/** Every object, reachable or not, with its streams and strings decoded. qpdf fails on a file that needs repair. */
function allObjects(file: Uint8Array) {
  const path = join(makeFolder({ 'a.pdf': file }), 'a.pdf');
  return tool('qpdf', ['--qdf', '--preserve-unreferenced', '--object-streams=disable', path, '-'])
    .toString('latin1')
    .replace(/<([\da-f]{8,})>/gi, (_, hex) => Buffer.from(hex, 'hex').toString('latin1'))
    .replace(/\0|\\000/g, '');
}

const rewritten = (file: Uint8Array, ...flags: string[]) =>
  tool('qpdf', [...flags, join(makeFolder({ 'a.pdf': file }), 'a.pdf'), '-']);

test('an address is taken off the page, and the words around it stay', async () => {
  const output = await redactDocument(LETTER);
  expect(words(output)).toMatch(new RegExp(`^Write to ${WITHHELD} ?, or call.$`));
  expect(allObjects(output)).not.toMatch(/ann\.lee|example/);
  expect(await redactDocument(output)).toBe(output);
});

test('each address is counted once', async () => {
  const redactor = prepareRedaction({})('application/pdf');
  await redactor.end(
    pdfOf("c.drawString(72, 700, 'ann@example.org and bo@example.org'); c.setAuthor('cy@example.org')"),
  );
  expect(redactor.withheld).toBe(3);
});

test('the page changes only where the address stood', async () => {
  const pixels = (file: Uint8Array) => tool('pdftoppm', ['-gray', '-r', '72', '-'], file).subarray(-596 * 842);
  const [before, after] = [pixels(LETTER), pixels(await redactDocument(LETTER))];
  const changed = [...before.keys()].filter((at) => before[at] !== after[at]);
  expect(changed.length).toBeGreaterThan(100);
  const isInGap = (at: number) => at % 596 > 114 && at % 596 < 234 && Math.abs(at / 596 - 140) < 10;
  expect(changed.filter((at) => !isInGap(at))).toEqual([]);
});

test('the stand-in has the colour of its address, and is as invisible as the text behind a scan', async () => {
  const isBlank = async (style: string) => {
    const file = pdfOf(`t = c.beginText(72, 700); ${style}; t.textLine('ann@example.org'); c.drawText(t)`);
    const pixels = tool('pdftoppm', ['-gray', '-r', '30', '-'], await redactDocument(file)).subarray(20);
    return pixels.every((pixel) => pixel === 255);
  };
  const styles = ['t.setFillGray(1)', 't.setTextRenderMode(3)', 't.setFillGray(0)'];
  expect(await Promise.all(styles.map(isBlank))).toEqual([true, true, false]);
});

test('a spot colour looks as it did', async () => {
  const file = pdfOf(`from reportlab.lib import colors
c.drawString(72, 700, 'ann@example.org')
c.setFillColor(colors.CMYKColorSep(0, 0, 0, 0.2, spotName='S')); c.rect(0, 0, 600, 600, fill=1)`);
  const gray = (pdf: Uint8Array) => tool('pdftoppm', ['-gray', '-r', '10', '-'], pdf).at(-1000) as number;
  expect(gray(file)).toBeLessThan(230);
  expect(Math.abs(gray(await redactDocument(file)) - gray(file))).toBeLessThan(10);
});

test.each(['gradient.pdf', 'spot-colour-in-form.pdf', 'sentence.pdf', 'encrypted-open.pdf'])(
  'Poppler draws %s the same, but for one line',
  async (name) => {
    const draw = (file: Uint8Array) => tool('pdftoppm', ['-r', '72', '-'], file);
    const [before, after] = [draw(fixture(name)), draw(await redactDocument(fixture(name)))];
    const rowBytes = 3 * Number(/^P6\s(\d+)/.exec(before.toString('latin1', 0, 20))[1]);
    const rows = [...before.keys()].filter((at) => before[at] !== after[at]).map((at) => at / rowBytes);
    expect(rows.at(-1) - rows[0]).toBeLessThan(15);
  },
);

test('the names of fields stay distinct', async () => {
  const field = (name: string, y: number) => `c.acroForm.textfield(name='${name}', value='1', x=72, y=${y})`;
  const output = await redactDocument(
    pdfOf(`${field('ann@example.org', 500)}\n${field('bo@example.org', 400)}; c.showPage()`),
  );
  const names = readWith('import pypdf\nresult = sorted(pypdf.PdfReader(given).get_fields())', output);
  expect(names).toEqual([WITHHELD, `${WITHHELD}-2`]);
});

test('a ligature stays in its word', async () => {
  const span = "c.addLiteral('/Span <</ActualText (fi)>> BDC'); c.drawString(85.4, 600, 'X'); c.addLiteral('EMC')";
  const file = pdfOf(`c.drawString(72, 700, 'ann@example.org'); c.drawString(72, 600, 'de'); ${span}
c.drawString(93.4, 600, 'ne')`);
  expect(words(await redactDocument(file))).toBe(`${WITHHELD} define`);
});

test('text that starts like a file is not opened as one', async () => {
  const file = pdfOf("c.drawString(72, 700, '%PDF-1.4 starts a PDF'); c.setTitle('%PDF-1.4 explained')");
  expect(await redactDocument(file)).toBe(file);
});

test('an address in a font is masked, so that the lengths in its dictionary hold', async () => {
  const font = `%!PS-AdobeFont-1.0: F\n% By ann.lee@example.org\n${'% more\n'.repeat(90)}`;
  const file = python(
    `import pypdf
from pypdf.generic import *
w = pypdf.PdfWriter(); w.add_blank_page(100, 100)
s = DecodedStreamObject(); s.set_data(given.read()); s[NameObject('/Length1')] = NumberObject(${font.length})
w._root_object[NameObject('/F')] = w._add_object(s); w.write(out)`,
    Buffer.from(font),
  );
  const read = "import pypdf\nresult = pypdf.PdfReader(given).trailer['/Root']['/F'].get_data().decode()";
  const masked = readWith(read, await redactDocument(file));
  expect([masked.length, masked.includes('ann.lee')]).toEqual([font.length, false]);
});

test('a PDF with no address keeps its bytes', async () => {
  expect(await redactDocument(CLEAN)).toBe(CLEAN);
});

test.each([
  ['annlee@', 'example.org'],
  ['annlee', '@example.org'],
  ['annlee@example.', 'org'],
  ['annlee@exam-', 'ple.org'],
  ['annlee@cs.exam', 'ple.org'],
  ['ann-', 'lee@example.org'],
  ['ann.', 'lee@example.org'],
  ['{ann, bo,', 'cy}@example.edu'],
])('%s and %s on the next line are one address', async (first, second) => {
  const file = pdfOf(`c.drawString(72, 700, 'Before ${first}'); c.drawString(72, 686, '${second} after')`);
  expect(words(await redactDocument(file))).toBe(`Before ${WITHHELD} after`);
});

test('the lines around a whole address stay', async () => {
  const lines = ['Ask Ann.', 'ann@example.org.', 'It is', 'bo@example.org', 'www.example.net'];
  const file = pdfOf(lines.map((line, index) => `c.drawString(72, ${700 - 14 * index}, '${line}')`).join('\n'));
  expect(words(await redactDocument(file)).replace(' .', '.')).toBe(
    `Ask Ann. ${WITHHELD}. It is ${WITHHELD} www.example.net`,
  );
});

test.each([
  ['turned', "c.rotate(90); c.drawString(72, -100, 'To ann@example.org now')"],
  ['in a form object', "c.beginForm('f'); c.drawString(72, 700, 'To ann@example.org now'); c.endForm(); c.doForm('f')"],
  [
    'invisible',
    "t = c.beginText(72, 700); t.setTextRenderMode(3); t.textLine('To ann@example.org now'); c.drawText(t)",
  ],
  ['on a later page', "c.showPage(); c.drawString(72, 700, 'To ann@example.org now')"],
  [
    'in an embedded font',
    `from reportlab.pdfbase import pdfmetrics, ttfonts
pdfmetrics.registerFont(ttfonts.TTFont('V', '/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf')); c.setFont('V', 9); c.drawString(72, 700, 'To ann@example.org now')`,
  ],
])('text that is %s is removed', async (_name, drawing) => {
  const output = await redactDocument(pdfOf(drawing));
  expect(words(output).split(' ').sort()).toEqual(['To', WITHHELD, 'now']);
  expect(allObjects(output)).not.toContain('ann@');
});

test('links, notes, fields, outlines, metadata and attachments are redacted, in object streams too', async () => {
  const drawn = pdfOf(`c.drawString(72, 700, 'Nothing here')
c.setAuthor('Zoë <author@example.org>')
c.linkURL('mailto:link@example.org?subject=Hi', (72, 690, 200, 712))
c.textAnnotation('Ask note@example.org', Rect=(72, 600, 100, 620))
c.acroForm.textfield(name='mail', value='field@example.org', x=72, y=500, width=200)
c.bookmarkPage('p'); c.addOutlineEntry('By outline@example.org', 'p')`);
  const attachment = join(makeFolder({ 'list.csv': '1,attached@example.org\n' }), 'list.csv');
  const output = await redactDocument(
    rewritten(drawn, '--object-streams=generate', '--add-attachment', attachment, '--'),
  );
  expect(allObjects(output)).not.toContain('example');
  const found = readWith(
    `import pypdf
r = pypdf.PdfReader(given, strict=True)
notes = [a.get_object() for a in r.pages[0]['/Annots']]
attached = r.trailer['/Root']['/Names']['/EmbeddedFiles']['/Names'][1].get_object()['/EF']['/F'].get_data().decode()
result = [r.metadata.author, notes[0]['/A']['/URI'], notes[1]['/Contents'], notes[2]['/V'], r.outline[0].title, attached]`,
    output,
  );
  const marked = ['Zoë <#>', 'mailto:#?subject=Hi', 'Ask #', '#', 'By #', '1,#\n'];
  expect(found.map((text: string) => text.replace(/email-withheld[-\w]*/, '#'))).toEqual(marked);
  expect(words(output)).toBe(`Nothing here ${WITHHELD}`);
});

test('an address in XMP metadata alone is found', async () => {
  const file = python(
    `import pypdf
from pypdf.generic import *
w = pypdf.PdfWriter(); w.add_blank_page(100, 100)
s = DecodedStreamObject(); s.set_data(b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><a>ann@example.org</a></x:xmpmeta>')
w._root_object[NameObject('/Metadata')] = w._add_object(s); w.write(out)`,
  );
  expect(allObjects(await redactDocument(file))).toContain(`<a>${WITHHELD}</a>`);
});

test('an address that only an earlier revision holds does not come along', async () => {
  const file = Buffer.concat([CLEAN, Buffer.from('99 0 obj\n<< /Author (ann\\100example.org) >>\nendobj\n')]);
  const output = await redactDocument(file);
  expect([output.includes('ann'), words(output)]).toEqual([false, words(CLEAN)]);
});

test('stray output before the header does not hide a PDF', async () => {
  expect(words(await redactDocument(Buffer.concat([Buffer.from('Notice: x\n'), LETTER])))).toContain(WITHHELD);
});

test('one that is encrypted or damaged is refused, and the next is still read', async () => {
  await expectRefusal(rewritten(CLEAN, '--encrypt', 'user', 'owner', '256', '--'), 'encrypted');
  await expectRefusal(LETTER.subarray(0, 300), 'damaged');
  const restrict = (file: Buffer) => rewritten(file, '--encrypt', '', 'owner', '256', '--modify=none', '--');
  await expectRefusal(restrict(LETTER), 'holds an address, and is encrypted');
  const restricted = restrict(CLEAN);
  expect(await redactDocument(restricted)).toBe(restricted);
});

test('redactEmails throws for a PDF', () => {
  expect(() => redactEmails(CLEAN)).toThrow(expect.objectContaining({ code: 'ERR_CANNOT_REDACT' }));
});

test('pdfText gives the text, and hears an abort', async () => {
  expect(await pdfText(LETTER)).toBe('Write to ann.lee@example.org, or call.');
  const controller = new AbortController();
  const reading = pdfText(LETTER, controller.signal);
  controller.abort(new Error('enough'));
  await expect(reading).rejects.toThrow('enough');
});

const PROGRAM = `redactDocument(require('node:fs').readFileSync(0)).then(
  (bytes) => process.stdout.write(bytes), (error) => console.log(error.code, error.message));`;

test.each([
  ['commonjs', "const { redactDocument } = require('gated-fetch/redact');"],
  [
    'module',
    "import { redactDocument } from 'gated-fetch/redact'; import fs from 'node:fs'; const require = () => fs;",
  ],
])('the %s build finds its thread, and the program then exits', async (type, imports) => {
  const { bytes } = await runNode([`--input-type=${type}`, '--eval', imports + PROGRAM], { input: LETTER });
  expect(words(bytes)).toContain(WITHHELD);
});

test('a bundle works beside the package, and refuses a PDF without it', async () => {
  const contents = `import { redactDocument } from 'gated-fetch/redact'; ${PROGRAM}`;
  const options = { bundle: true, minify: true, platform: 'node', write: false, logLevel: 'silent' } as const;
  const [{ text }] = buildSync({ stdin: { contents, resolveDir: ROOT }, ...options }).outputFiles;
  const cwd = makeFolder({ 'bundle.cjs': text });
  const run = (folder: string) => runNode([join(cwd, 'bundle.cjs')], { input: LETTER, cwd: folder });
  expect(words((await run(ROOT)).bytes)).toContain(WITHHELD);
  expect((await run(cwd)).stdout).toMatch(/^ERR_CANNOT_REDACT .*could not be run/);
});
