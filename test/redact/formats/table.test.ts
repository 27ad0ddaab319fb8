import { createHash } from 'node:crypto';
import { brotliCompressSync, brotliDecompressSync, deflateSync, gunzipSync, gzipSync, inflateSync } from 'node:zlib';
import { Zstd } from '@hpcc-js/wasm-zstd';
import { parquetReadObjects } from 'hyparquet';
import { parquetWriteBuffer } from 'hyparquet-writer';
import { describe, expect, test } from 'vitest';
import { pdfText } from '../../../src/redact/formats/pdf/index.js';
import { createRedactionStream, redactDocument, redactEmails } from '../../../src/redact/index.js';
import { expectRefusal, fixture, pdfOf, redactBothWays, tarOf, unzip, zipOf } from '../files.js';
import { latin1, seededBytes, split, WITHHELD, written } from '../support.js';

const ADDRESS = 'ann.lee@example.org';

describe('binary data that is not on the table', () => {
  test.each(['people.sqlite', 'people.dta', 'attribute.h5', 'search-key.bin'])('%s is refused', (name) =>
    expectRefusal(fixture(name), 'binary data of an unknown format'),
  );

  test.each(['bo.chen@example.orgactive0', 'bo.chen@uni-example.de2026', 'SMTP:BO.CHEN@EXAMPLE.FR'])(
    '%s is found, though the next value runs on from it or it is in capitals',
    (text) => expectRefusal(latin1(`SQLite format 3\0${'\0'.repeat(200)}\x17${text}\0`), 'unknown format'),
  );

  test('it keeps its bytes if it holds no address', async () => {
    const file = latin1(fixture('people.sqlite').toString('latin1').replaceAll('@', '#'));
    expect(await redactBothWays(file)).toBe(file);
  });

  test('a text that goes on as binary data is refused too, but for a web page', async () => {
    const file = latin1(`<p>By ${ADDRESS}</p>\n\0\0\x01\0\x02\0 and ${ADDRESS}\n`);
    await expectRefusal(file, 'unknown format');
    const page = await redactDocument(file, { contentType: 'text/html' });
    expect(page.toString()).toMatch(/^<p>By email-withheld<.* and a\*+\.org\n$/s);
  });

  test.each([
    [95, 16],
    [95, 24],
    [105, 20],
    [80, 30],
  ])('samples that spread round %i by %i are never taken for an address', (middle, spread) => {
    const random = seededBytes(6_000_000, middle + spread);
    // The sum of three even draws is near enough to a bell curve.
    const sample = (at: number) => middle + ((random[at] + random[at + 1] + random[at + 2] - 382) * spread) / 128;
    const noise = Buffer.alloc(random.length / 3);
    for (let index = 0; index < noise.length; index++) noise[index] = sample(3 * index);
    expect(redactEmails(noise) === noise).toBe(true);
  });
});

describe('data that is written as text', () => {
  const hex = (byte: number) => `\\x${byte.toString(16).padStart(2, '0')}`;
  const quoted = (byte: number) =>
    byte > 0x27 && byte < 0x7f && byte !== 0x5c ? String.fromCharCode(byte) : hex(byte);
  const octal = (byte: number) => `\\${byte.toString(8).padStart(3, '0')}`;
  /** Every hundredth byte starts something that has an address's shape. */
  const random = seededBytes(60_000, 5);
  for (let at = 50; at < random.length - 50; at += 100)
    random.write(['k@p.de', 'Qé@x7.fr', 'z9@ab.Ut'][at % 3], at, 'latin1');

  test.each([
    ['Go, 16 escapes to a line', hex, 16],
    ['Go, with letters as they are', quoted, 4000],
    ['C, in octal', octal, 20],
  ])('%s is unchanged', (_name, spell, width) => {
    const lines = split(random, [width]).map((line) => `\t"${[...line].map(spell).join('')}" +\n`);
    const source = `package data\n\nvar blob = "" +\n${lines.join('')}`;
    expect(redactEmails(source) === source).toBe(true);
  });

  test('a protocol-0 pickle of floats is unchanged', () => {
    const floats = Buffer.from(random);
    for (let at = 7; at < floats.length; at += 8) floats[at] = 0x40;
    const pickle = `cnumpy.core.multiarray\n_reconstruct\np0\n(S'${[...floats].map(quoted).join('')}'\np1\ntb.`;
    expect(redactEmails(pickle) === pickle).toBe(true);
  });

  test('an address among the bytes is still withheld', () => {
    expect(redactEmails(String.raw`"\x0a\x13${ADDRESS}\x12\x01\x9f"`)).toBe(
      String.raw`"\x0a\x13${WITHHELD}\x12\x01\x9f"`,
    );
  });
});

describe('names', () => {
  test('sheets stay distinct, and the formula follows', async () => {
    const files = unzip(await redactBothWays(fixture('sheet-names.xlsx')));
    expect(files['xl/workbook.xml'].match(/(?<= name=")[^"]*/g)).toEqual([WITHHELD, `${WITHHELD}-2`, 'Sum']);
    expect(files['xl/worksheets/sheet3.xml']).toContain(`<f>'${WITHHELD}'!A1+'${WITHHELD}-2'!A1</f>`);
  });

  test("so do a table's headings, in its cells, its definition and its formulas", async () => {
    const workbook = (one: string, other: string, escaped: string) => ({
      '[Content_Types].xml': '<Types/>',
      'xl/sharedStrings.xml': `<sst><si><x>${other}</x></si><si><x>${one}</x></si></sst>`,
      'xl/worksheets/sheet1.xml': `<f>SUM(T[${other}])+T[[#This Row],[${escaped}]]</f>`,
      'xl/tables/table1.xml': `<table name="T"><tableColumn id="1" name="${one}"/><tableColumn name="${other}"/></table>`,
    });
    const output = await redactDocument(zipOf(workbook('ann@example.org', 'bo@example.org', "ann'@example.org")));
    expect(unzip(output)).toEqual(workbook(WITHHELD, `${WITHHELD}-2`, WITHHELD));
  });

  test("a sheet's name that would grow too long is refused", () => {
    const file = zipOf({
      '[Content_Types].xml': '',
      'xl/workbook.xml': '<sheet name="All that is known of a@b.org"/>',
    });
    return expectRefusal(file, 'longer than Excel allows');
  });

  test("each of a book's links leads to its own entry", async () => {
    const files = unzip(await redactBothWays(fixture('entry-names.epub')));
    const links = files['OEBPS/content.opf'].match(/(?<=href=")[^"]*/g);
    expect(links).toEqual([`${WITHHELD}.xhtml`, `${WITHHELD}-2.xhtml`]);
    expect(Object.keys(files).slice(-2)).toEqual(links.map((link) => `OEBPS/${link}`));
  });

  test.each(['html', 'md', 'xyzq'])('a link to a file that ends in .%s follows it', async (extension) => {
    const files = (one: string, other: string) => ({
      'index.html': `<a href="${other}.${extension}">`,
      [`${one}.${extension}`]: '1',
      [`${other}.${extension}`]: '2',
    });
    const output = await redactDocument(zipOf(files('ann@example.org', 'bo@example.org')));
    expect(unzip(output)).toEqual(files(WITHHELD, `${WITHHELD}-2`));
  });

  test('a name in an extra field stays', async () => {
    const output = await redactBothWays(fixture('unicode-name.zip'));
    expect([output.toString().match(/marée\.txt/g)?.length, output.includes('wren')]).toEqual([2, false]);
  });

  test("a package's file is no address", async () => {
    const file = zipOf({ 'vue@next.global.js': '', 'index.html': '<script src="vue@next.global.js">' });
    expect(await redactDocument(file)).toBe(file);
  });
});

describe('what lies outside the entries', () => {
  test('after the end of a tar file is searched, and masked', async () => {
    const file = fixture('data-after-end.tar');
    expect(await redactBothWays(file)).toBe(file);
    const output = await redactBothWays(Buffer.concat([file, latin1(` ${ADDRESS} `)]));
    expect(output.subarray(file.length).toString()).toBe(' a**************.org ');
  });

  test('an entry that the directory does not list is searched, and left out if it holds an address', async () => {
    const wheel = (text: string) => zipOf({ old: text, new: 'text' }, { unlisted: ['old'] });
    const clean = wheel('none');
    expect(await redactBothWays(clean)).toBe(clean);
    expect(unzip(await redactBothWays(wheel(`Write to ${ADDRESS}. `.repeat(9))))).toEqual({ new: 'text' });
  });

  test.each(['prefix-and-comment.zip', 'html-in-front.pdf'])('%s is refused, however it is split', async (name) => {
    await expectRefusal(fixture(name), 'a zip file or a PDF inside');
    const sent: Uint8Array[] = [];
    const chunks = ReadableStream.from(split(fixture(name), [5]));
    const sink = new WritableStream({ write: (chunk) => void sent.push(chunk) });
    await expect(chunks.pipeThrough(createRedactionStream()).pipeTo(sink)).rejects.toThrow('a zip file or a PDF');
    expect(Buffer.concat(sent).toString()).not.toMatch(/PK|%PDF/);
  });

  test('with no address, such a body keeps its bytes', async () => {
    for (const document of [zipOf({ a: 'none' }), pdfOf('None')]) {
      const file = Buffer.concat([latin1('<p>One moment</p>\n'.repeat(99)), document, latin1('\n')]);
      expect(await redactBothWays(file)).toBe(file);
    }
  });

  test('a page that quotes the start of a PDF is redacted as the text that it is', async () => {
    const page = (address: string) => `<pre>%PDF-1.4\n1 0 obj\n...\n%%EOF</pre> By ${address}`;
    expect(String(await redactBothWays(Buffer.from(page(ADDRESS))))).toBe(page(WITHHELD));
  });
});

describe('mail', () => {
  test('a quoted-printable attachment is redacted', async () => {
    const mail = String(await redactBothWays(fixture('quoted-printable-zip.eml')));
    const encoded = /\nPK=03.*(?=\n--)/s.exec(mail)[0].trim().replaceAll('=\n', '');
    const zip = latin1(encoded.replace(/=(..)/g, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16))));
    expect(unzip(zip)['a.txt']).toMatch(/^(?:Write to email-withheld today\. ?)+$/);
  });

  test('so is a uuencoded one, and a name in sections', () => {
    // These digits spell "name,mail\nWren,email-withheld\n".
    expect(String(redactEmails(fixture('uuencoded.eml')))).toContain(
      '\n>;F%M92QM86EL"E=R96XL96UA:6PM=VET:&AE;&0*\n`\nend\n',
    );
    const mail = fixture('split-filename.eml');
    expect(String(redactEmails(mail))).toContain(`mo%20${WITHHELD};\n filename*1*=%20version`);
    expect(written(split(mail, [1])).equals(redactEmails(mail))).toBe(true);
  });

  test("a TNEF attachment is redacted, and its file's length and checksum are right", async () => {
    const mail = String(await redactBothWays(fixture('winmail.eml')));
    const tnef = Buffer.from(/eJ8\+[^-]*/.exec(mail)[0], 'base64');
    const text = Buffer.from(`Write to ${WITHHELD} today\r\n`);
    const at = tnef.indexOf(text);
    const fields = [tnef.readUInt32LE(at - 4), tnef.readUInt16LE(at + text.length)];
    expect(fields).toEqual([text.length, text.reduce((sum, byte) => sum + byte)]);
  });
});

describe('a web font that is cut short', () => {
  function woff(text: string) {
    const table = Buffer.concat([latin1(`\0\0${text}\0\0`), seededBytes(4000, 1), Buffer.alloc(400)]);
    const [header, packed] = [Buffer.alloc(64), deflateSync(table)];
    header.write('wOFF\0\x01');
    header.write('meta', 44);
    const fields = { 8: 64 + packed.length, 12: 1 << 16, 48: 64, 52: packed.length, 56: table.length };
    for (const [at, value] of Object.entries(fields)) header.writeUInt32BE(value, Number(at));
    return Buffer.concat([header, packed]);
  }
  const pageWith = (font: Buffer) => `<style>@font-face{src:url(data:font/woff;base64,${font.toString('base64')})}`;

  test.each([20, 70, 3000])('after %i bytes does not cost the page that holds it', (length) => {
    const page = pageWith(woff('By Ann Lee').subarray(0, length));
    expect(redactEmails(page + ADDRESS)).toBe(page + WITHHELD);
  });

  test('is refused if it holds an address, or cannot be read at all', async () => {
    await expectRefusal(woff(`By ${ADDRESS}`).subarray(0, 3000), 'damaged');
    await expectRefusal(woff('By Ann Lee').subarray(0, 20), 'damaged');
  });
});

describe('a gRPC-web stream in base64', () => {
  const options = { contentType: 'application/grpc-web-text+proto' };
  const streamOf = (...texts: string[]) =>
    latin1(
      texts.map((text) => btoa(`\0\0\0\0${String.fromCharCode(text.length + 2, 10, text.length)}${text}`)).join(''),
    );

  test.each([1, 5, 1000])('keeps its bytes, or is refused for an address, in chunks of %i', (size) => {
    const clean = streamOf('a', 'bc', 'def');
    expect(written(split(clean, [size]), options)).toEqual(clean);
    expect(() => written(split(streamOf('a', 'bc', ADDRESS), [size]), options)).toThrow('holds an address');
  });

  test('an error in plain text under that type is redacted', () =>
    expect(String(redactEmails(latin1(`Ask ${ADDRESS}`), options))).toBe(`Ask ${WITHHELD}`));
});

describe('RTF', () => {
  test.each([
    ['runs.rtf', String.raw`Write to ${WITHHELD}\f1\b \b0  today\par}`],
    ['accents.rtf', `Write to ${WITHHELD} or to ${WITHHELD} today}`],
  ])('%s', (name, text) => expect(String(redactEmails(fixture(name)))).toContain(text));

  test.each([
    ['ann.l\r\nee@exa\r\nmple.org', `${WITHHELD}\r\n\r\n`],
    [String.raw`ann{\*\bkmkstart a}\'40{\i example}.org`, String.raw`${WITHHELD}{\*\bkmkstart a}{\i }`],
    [String.raw`ann\b@example.org today`, String.raw`${WITHHELD}\b  today`],
    [String.raw`{\*\fldinst "mailto:ann@example.org"}`, String.raw`{\*\fldinst "mailto:${WITHHELD}"}`],
    [String.raw`one\par ann@example.org\par com`, String.raw`one\par ${WITHHELD}\par com`],
  ])('%j', (text, redacted) => expect(redactEmails(`{\\rtf1 ${text}}`)).toBe(`{\\rtf1 ${redacted}}`));

  test("the copy of a link's target that Word keeps in hex is masked", () => {
    const rtf = (text: string) => `{\\rtf1{\\*\\datafield 00d0\r\n${Buffer.from(text, 'utf16le').toString('hex')}}}`;
    expect(redactEmails(rtf(`mailto:${ADDRESS}\0`))).toBe(rtf('mailto:a**************.org\0'));
  });

  test.each([
    ['a page', (rtf) => `<pre>${rtf}</pre>`],
    ['JSON', (rtf) => JSON.stringify({ rtf })],
  ])('a picture is masked where %s quotes the file', (_, quote) => {
    const jpeg = (comment) => latin1(`\xff\xd8\xff\xfe\0\x18By ${comment}\xff\xd9`);
    const hex = (comment) => jpeg(comment).toString('hex').replace(/.{16}/g, '$&\r\n');
    const text = (comment) => quote(`{\\rtf1{\\pict\\jpegblip\\picw20\\pich22\r\n${hex(comment)}}}`);
    expect(redactEmails(text(ADDRESS))).toBe(text('a**************.org'));
    expect(String(written(split(latin1(text(ADDRESS)), [1])))).toBe(text('a**************.org'));
  });
});

test("a PNG image's metadata in hex is masked", () => {
  const image = redactEmails(fixture('raw-profile.png'));
  const digits = String(inflateSync(image.subarray(image.indexOf('exif\0\0') + 6))).replace(/^\s*exif\s+\d+|\s/g, '');
  expect(Buffer.from(digits, 'hex').toString('latin1')).toMatch(/^Exif\0\0[^@]*\w\*{8,}\.org/);
});

test('a BGZF file stays one: small members that state their size, and an empty one at the end', async () => {
  const output = await redactBothWays(fixture('bgzf.vcf.gz'));
  const lengths = [];
  for (let at = 0; at < output.length; at += output.readUInt16LE(at + 16) + 1) {
    expect(output.toString('latin1', at + 12, at + 14)).toBe('BC');
    lengths.push(gunzipSync(output.subarray(at, at + output.readUInt16LE(at + 16) + 1)).length);
  }
  expect([Math.max(...lengths) <= 65_536, lengths.at(-1)]).toEqual([true, 0]);
  expect(String(gunzipSync(output))).toBe(redactEmails(String(gunzipSync(fixture('bgzf.vcf.gz')))));
});

describe('base64 that the body declares', () => {
  const base64 = (bytes: string | Buffer) => Buffer.from(bytes).toString('base64');
  const asGitHub = (bytes: string | Buffer) => base64(bytes).replace(/.{1,60}/g, '$&\n');
  const text = (address: string) => `${'Ann ???>>> '.repeat(300)}<${address}>\n`;

  test.each([
    ['the encoding first', (content) => JSON.stringify({ name: 'AUTHORS', encoding: 'base64', sha: '1', content })],
    ['the content first', (content) => JSON.stringify([{ content, sha: '1', encoding: 'base64' }], null, 2)],
    ['an object between', (content) => JSON.stringify({ encoding: 'base64', links: { self: '/a{/b}}' }, content })],
    ['an object after the content', (content) => JSON.stringify({ content, links: { a: {} }, encoding: 'base64' })],
    ['a space before each colon', (content) => `{ "content" : ${JSON.stringify(content)}, "encoding" : "base64" }`],
    ['JSON in a string', (content) => JSON.stringify([JSON.stringify({ content, encoding: 'base64' }, null, 2)])],
    ['the same, the encoding first', (content) => JSON.stringify([JSON.stringify({ encoding: 'base64', content })])],
    ['escaped slashes', (content) => JSON.stringify({ content, encoding: 'base64' }).replaceAll('/', '\\/')],
  ])('in JSON with %s is redacted, and keeps its lines', (_name, json) => {
    const [input, output] = [ADDRESS, WITHHELD].map((address) => json(asGitHub(text(address))));
    expect(redactEmails(input)).toBe(output);
    for (const size of [1, 999]) expect(String(written(split(Buffer.from(input), [size])))).toBe(output);
  });

  test.each(['\n', '\r\n    ', '&#10;', ' ', '%0A'])('a URL that is wrapped with %j is read to its end', (gap) => {
    const page = (text: string) => {
      const digits = base64(`${'Some words. '.repeat(20)}${text} and more`).replace(/.{76}/g, `$&${gap}`);
      return `<a href="data:text/plain;base64,${digits}"> Tides`;
    };
    const masked = page('*'.repeat(ADDRESS.length));
    expect(redactEmails(page(ADDRESS))).toBe(masked);
    expect(String(written(split(latin1(page(ADDRESS)), [1])))).toBe(masked);
  });

  test.each([
    (url) => `<img srcset="${url} 2x">`,
    (url) => `<img src="${url.replace(',', ',\n  ')}">`,
    (url) => `[Notes](${url} "Tides")`,
    (url) => `${url}\nTides\n`,
  ])('the text after a URL is no part of it: %s', (page) => {
    const urlOf = (text: string) => `data:text/plain;base64,${base64(`Write to ${text} today`.padEnd(60))}`;
    expect(redactEmails(page(urlOf(ADDRESS)))).toBe(page(urlOf('*'.repeat(ADDRESS.length))));
  });

  test.each(['image/svg&#43;xml;', 'text&#x2F;plain;', 'text/plain; '])('a URL of the type %j is read', (type) => {
    const page = (text: string) => `<img src="data:${type}base64,${base64(`<svg>By ${text}</svg>`)}">`;
    expect(redactEmails(page(ADDRESS))).toBe(page('*'.repeat(ADDRESS.length)));
  });

  test('a string that is not declared as base64 is left as it is', () => {
    const content = base64(`after:${ADDRESS}`);
    const json = JSON.stringify([
      { content, encoding: 'utf-8' },
      { encoding: 'base64' },
      { content, inner: { encoding: 'base64' } },
    ]);
    expect(redactEmails(json)).toBe(json);
  });

  test('a document in JSON or in a data: URL is redacted as that document', async () => {
    const json = JSON.stringify({ content: asGitHub(zipOf({ a: ADDRESS })), encoding: 'base64' });
    const { content } = JSON.parse(String(await redactBothWays(Buffer.from(json))));
    expect(unzip(Buffer.from(content, 'base64'))).toEqual({ a: WITHHELD });
    const url = `data:application/pdf;base64,${base64(pdfOf(ADDRESS)).replaceAll('+', '&#43;')}`;
    const page = String(await redactBothWays(Buffer.from(`<embed src="${url}"> ${ADDRESS}`)));
    const [, digits, rest] = /base64,(.*)"> (.*)/.exec(page);
    expect([await pdfText(Buffer.from(digits.replaceAll('&#43;', '+'), 'base64')), rest]).toEqual([WITHHELD, WITHHELD]);
  });

  test("a manual's sample of a file's first bytes does not cost the page", async () => {
    const page = Buffer.from('<code>data:application/pdf;base64,JVBERi0xLjQKJeLjz9MK...</code>');
    expect(await redactDocument(page)).toBe(page);
  });
});

describe('WARC', () => {
  const sha1 = (bytes: Buffer) => `sha1:${createHash('sha1').update(bytes).digest('hex')}`;
  function record(headers: string, payload: Buffer) {
    const block = Buffer.concat([
      latin1(`HTTP/1.1 200 OK\r\n${headers}Content-Length: ${payload.length}\r\n\r\n`),
      payload,
    ]);
    const digests = `WARC-Payload-Digest: ${sha1(payload)}\r\nWARC-Block-Digest: ${sha1(block)}`;
    const header = `WARC/1.1\r\nContent-Type: application/http\r\n${digests}\r\nContent-Length: ${block.length}`;
    return Buffer.concat([latin1(`${header}\r\n\r\n`), block, latin1('\r\n\r\n')]);
  }
  const payloadOf = (file: Buffer) => file.subarray(file.indexOf('\r\n\r\n', file.indexOf('HTTP/')) + 4, -4);
  const page = (address: string) => Buffer.from(`<p>Write to ${address}</p>`.repeat(9));
  const chunked = (bytes: Buffer) => latin1(`${bytes.length.toString(16)}\r\n${bytes.toString('latin1')}\r\n0\r\n\r\n`);
  const unchunked = (bytes: Buffer) => bytes.subarray(bytes.indexOf('\n') + 1, -7);

  test.each([
    ['', (bytes) => bytes, (bytes) => bytes],
    ['Content-Encoding: gzip\r\n', gzipSync, gunzipSync],
    ['Content-Encoding: br\r\n', brotliCompressSync, brotliDecompressSync],
    [
      'Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n',
      (bytes) => chunked(gzipSync(bytes)),
      (bytes) => gunzipSync(unchunked(bytes)),
    ],
  ])('a payload with %j is masked, and its lengths and digests are right', async (headers, encode, decode) => {
    const clean = record(headers, encode(page('nobody')));
    expect(await redactBothWays(clean)).toBe(clean);
    const output = await redactBothWays(record(headers, encode(page(ADDRESS))));
    expect(String(decode(payloadOf(output)))).toBe(String(page('a**************.org')));
    expect(output.toString('latin1')).toBe(record(headers, payloadOf(output)).toString('latin1'));
  });

  test('a document in it is redacted, and the next record still follows', async () => {
    const last = record('', page('nobody'));
    const output = await redactBothWays(Buffer.concat([record('', zipOf({ a: ADDRESS })), last]));
    expect(output.subarray(-last.length)).toEqual(last);
    expect(unzip(payloadOf(output.subarray(0, -last.length)))).toEqual({ a: WITHHELD });
  });
});

describe('datasets', () => {
  test.each([
    ['compressed.arrow', 'an Arrow file'],
    ['compressed.orc', 'an ORC file'],
  ])('%s is refused', (name, why) => expectRefusal(fixture(name), why));

  test('Parquet is redacted, and all else is the same', async () => {
    const table = (address: string) =>
      parquetWriteBuffer({
        columnData: [
          { name: 'id', data: [1n, 2n, 3n] },
          { name: 'note', data: [`Ask ${address}`, null, 'café'] },
        ],
      });
    const clean = Buffer.from(table('nobody'));
    expect(await redactBothWays(clean)).toBe(clean);
    const { buffer: file } = new Uint8Array(await redactBothWays(Buffer.from(table(ADDRESS))));
    expect(await parquetReadObjects({ file })).toEqual(await parquetReadObjects({ file: table(WITHHELD) }));
  });

  test('a zstd file inside another is redacted, and one with a wrong end is refused', async () => {
    const zstd = await Zstd.load();
    const pack = (bytes: Buffer) => Buffer.from(zstd.compress(bytes));
    const tar = Buffer.from(
      zstd.decompress(await redactBothWays(pack(tarOf({ a: ADDRESS, b: pack(latin1(ADDRESS)) })))),
    );
    const inner = tar.subarray(1536, 1536 + Number.parseInt(tar.toString('latin1', 1148, 1159), 8));
    expect([tar.toString('latin1', 512, 526), String(Buffer.from(zstd.decompress(inner)))]).toEqual([
      WITHHELD,
      WITHHELD,
    ]);
    await expectRefusal(pack(seededBytes(9000, 1)).subarray(0, -9), 'damaged or cut short');
  });

  test.each([
    [
      'xz',
      '/Td6WFoAAATm1rRGAgAhARYAAAB0L+WjAQAETm9uZQoAAAAAwvXNRnTm8rIAAR0FuC2Arx+2830BAAAAAARZWg==',
      '/Td6WFoAAATm1rRGAgAhARYAAAB0L+WjAQAHYUBiLm9yZwoATt9mlE0Kq50AASAIuxnZux+2830BAAAAAARZWg==',
    ],
    [
      'bzip2',
      'QlpoOTFBWSZTWQ3K7qQAAADFAAAQAAECAaAAIYNBmgswcXckU4UJANyu6kA=',
      'QlpoOTFBWSZTWTKAPxAAAAHVgAAQAAFAADCAkAAgADEMCCBp6mAIfuC7kinChIGUAfiA',
    ],
  ])('%s keeps its bytes, or is refused for an address in any of its streams', async (name, ...samples) => {
    const [clean, dirty] = samples.map((digits) => Buffer.from(digits, 'base64'));
    expect(await redactBothWays(clean)).toBe(clean);
    await expectRefusal(Buffer.concat([clean, dirty]), `packed with ${name}`);
    await expectRefusal(clean.subarray(0, -5), 'damaged or cut short');
  });
});

describe('a link in a tar file to an entry that is named after an address', () => {
  const entries = { 'ann@example.org.html': 'Ann', 'bo@example.org.html': 'Bo' };
  const index = '<a href="bo@example.org.html">Bo</a>';

  test('follows the entry that came before it', async () => {
    const output = await redactBothWays(tarOf({ ...entries, 'index.html': index }));
    expect(output.toString()).toContain(`<a href="${WITHHELD}-2.html">`);
  });

  test('is refused if it comes first, since it would lead to the other entry', () =>
    expectRefusal(tarOf({ 'index.html': index, ...entries }), 'a link comes before'));

  test('is not seen in a mere mention', async () => {
    const output = await redactBothWays(tarOf({ AUTHORS: 'Bo <bo@example.org>', ...entries }));
    expect(output.toString()).toContain(`${WITHHELD}-2.html`);
  });
});

test("an address after a wiki's escape is withheld", () => {
  expect(redactEmails(`Write to !${ADDRESS}`)).toBe(`Write to !${WITHHELD}`);
});
