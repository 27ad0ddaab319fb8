import { expect, test } from 'vitest';
import { redactDocument, redactEmails } from '../../../src/redact/index.js';
import { latin1, WITHHELD } from '../support.js';
import { expectRefusal, python, readWith, redactBothWays, unzip, zipOf } from './support.js';

async function redacted(file: Buffer) {
  const output = await redactBothWays(file);
  expect(Object.keys(unzip(output))).toEqual(Object.keys(unzip(file)));
  expect(Buffer.concat(Object.values(unzip(output))).toString()).not.toMatch(/ann\b|example\.org|mple\.org/);
  return output;
}

test('DOCX: split runs, tables, headers, link targets and properties', async () => {
  const file = python(`import docx
d = docx.Document(); d.core_properties.author = 'ann@example.org'
p = d.add_paragraph('Café: an'); p.add_run('n.lee@exa').bold = True; p.add_run('mple.org or call')
d.add_paragraph('„Jö').add_run('rg@bücher.de“ — так')
d.add_paragraph('Next'); d.add_paragraph('ann@example.org'); d.add_paragraph('com')
d.add_table(1, 1).cell(0, 0).text = 'ann@example.org'
d.sections[0].header.paragraphs[0].text = 'ann@example.org'
d.part.relate_to('mailto:ann@example.org', docx.opc.constants.RELATIONSHIP_TYPE.HYPERLINK, True)
d.save(out)`);
  const read = `import docx
d = docx.Document(given)
result = [p.text for p in d.paragraphs] + [d.tables[0].cell(0, 0).text, d.core_properties.author]`;
  const paragraphs = [`Café: ${WITHHELD} or call`, `„${WITHHELD}“ — так`, 'Next', WITHHELD, 'com', WITHHELD, WITHHELD];
  expect(readWith(read, await redacted(file))).toEqual(paragraphs);
});

test('XLSX: cells, formulas, links and comments', async () => {
  const file = python(`import openpyxl
w = openpyxl.Workbook(); s = w.active
s.append(['Name', 'ann@example.org', 7, '=HYPERLINK("mailto:ann@example.org")'])
s['A1'].hyperlink = 'mailto:ann@example.org'; s['A1'].comment = openpyxl.comments.Comment('ann@example.org', 'Bo')
w.save(out)`);
  const read = `import openpyxl
s = openpyxl.load_workbook(given).active
result = [c.value for c in s[1]] + [s['A1'].comment.text]`;
  const formula = expect.stringMatching(/^=HYPERLINK\("mailto:email-withheld[-\w]*"\)$/);
  expect(readWith(read, await redacted(file))).toEqual(['Name', WITHHELD, 7, formula, WITHHELD]);
});

test('PPTX: split runs', async () => {
  const run = (text: string) =>
    `<a:r><a:rPr><a:solidFill><a:srgbClr val="FF0000"/></a:solidFill></a:rPr><a:t>${text}</a:t></a:r>`;
  const paragraph = `<a:p>${['Ask an', 'n', '&#64;', 'exa', 'mple.org', '!'].map(run).join('')}</a:p>`;
  const slide = `<s xmlns:a="http://schemas.openxmlformats.org/drawingml/2006/main">${paragraph.repeat(500)}</s>`;
  const output = await redacted(zipOf({ '[Content_Types].xml': '<Types/>', 'ppt/slides/slide1.xml': slide }));
  const read = `import zipfile, xml.etree.ElementTree as tree
result = [''.join(p.itertext()) for p in tree.fromstring(zipfile.ZipFile(given).read('ppt/slides/slide1.xml'))]`;
  expect(readWith(read, output)).toEqual(Array(500).fill(`Ask ${WITHHELD}!`));
});

test('OpenDocument: spans and links, with the mimetype still first and stored', async () => {
  const file = python(`from odf import opendocument, text
d = opendocument.OpenDocumentText(); p = text.P(text='To an')
p.addElement(text.Span(text='n@exa')); p.addText('mple.org '); p.addElement(text.A(href='mailto:ann@example.org', text='here'))
d.text.addElement(p); d.write(out)`);
  const output = await redacted(file);
  const read = `from odf import opendocument, text, teletype
result = [teletype.extractText(p) for p in opendocument.load(given).getElementsByType(text.P)]`;
  expect(readWith(read, output)).toEqual([`To ${WITHHELD} here`]);
  expect(output.toString('latin1', 30, 77)).toBe('mimetypeapplication/vnd.oasis.opendocument.text');
});

test('EPUB: chapters and metadata', async () => {
  const file = python(`from ebooklib import epub
b = epub.EpubBook(); b.set_identifier('1'); b.set_title('T'); b.add_author('ann@example.org')
c = epub.EpubHtml(title='One', file_name='one.xhtml', content='<p>To <b>an</b>n@<i>example</i>.org now</p>')
b.add_item(c); b.add_item(epub.EpubNcx()); b.spine = [c]; epub.write_epub(out, b)`);
  const read = `from ebooklib import epub
import re, tempfile
f = tempfile.NamedTemporaryFile(); f.write(given.read()); f.flush()
b = epub.read_epub(f.name)
result = [b.get_metadata('DC', 'creator')[0][0], re.sub('<[^>]*>', '', b.get_item_with_href('one.xhtml').get_body_content().decode()).strip()]`;
  expect(readWith(read, await redacted(file))).toEqual([WITHHELD, `To ${WITHHELD} now`]);
});

test('one with no address keeps its bytes, and redactEmails still throws for it', async () => {
  const file = python("import docx\nd = docx.Document(); d.add_paragraph('None'); d.save(out)");
  expect(await redactDocument(file)).toBe(file);
  expect(() => redactEmails(file)).toThrow('Use `redactDocument`');
});

test('one with a password is refused', async () => {
  const wrapped = [
    latin1('\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1'),
    Buffer.alloc(900),
    Buffer.from('EncryptedPackage', 'utf16le'),
  ];
  await expectRefusal(Buffer.concat(wrapped), 'encrypted');
  await expectRefusal(zipOf({ mimetype: 'x', 'META-INF/manifest.xml': '<manifest:encryption-data/>' }), 'encrypted');
});
