// A mask is proven once for each format: the format's own reader opens the result, and finds all else the same.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { makeFolder } from '../../support/process.js';
import { expectRefusal, python, readWith, redactBothWays, tool, zipOf } from './support.js';

const ADDRESS = 'ann.lee@example.org';
const MASK = 'a**************.org';

/** `read` gives all that the reader finds in a file, as text. */
async function expectOnlyMasked(file: Buffer, read: (file: Buffer) => string, keepsLength = true) {
  const [before, output] = [read(file), await redactBothWays(file)];
  expect(before).toContain(ADDRESS);
  expect(read(output)).toBe(before.replaceAll(ADDRESS, MASK));
  if (keepsLength) expect(output.length).toBe(file.length);
}

const pathOf = (file: Buffer) => join(makeFolder({ file }), 'file');

test.each([
  [
    'PNG',
    `info = PngImagePlugin.PngInfo(); info.add_text('A', by); info.add_itxt('B', by * 9, zip=True); options = dict(pnginfo=info, exif=exif)`,
  ],
  ['JPEG', 'options = dict(exif=exif, comment=by)'],
  ['GIF', 'options = dict(comment=by)'],
  ['TIFF', 'options = dict(description=by)'],
  ['WEBP', 'options = dict(exif=exif)'],
])('Pillow and ExifTool read a masked %s image', (format, options) => {
  const file = python(`from PIL import Image, PngImagePlugin
by = 'By ${ADDRESS} in May. '; exif = Image.Exif(); exif[315] = by
${options}
Image.effect_mandelbrot((64, 48), (-2, -1, 1, 1), 50).save(out, '${format}', **options)`);
  const pixels = 'from PIL import Image\nImage.open(given).verify()\nresult = Image.open(given).tobytes().hex()';
  return expectOnlyMasked(
    file,
    (image) =>
      tool('exiftool', ['-validate', '-all', '--File*', '--Directory', '-a', pathOf(image)]) + readWith(pixels, image),
  );
});

test.each([
  ...['wav', 'mp3', 'flac', 'ogg', 'opus', 'aiff', 'm4a', 'wma'].map((name) => [name, 'sine=duration=0.3']),
  ...['mp4', 'mov', 'avi', 'mkv', 'webm'].map((name) => [name, 'testsrc=duration=0.3:size=64x48']),
])('FFmpeg reads a masked .%s file', (extension, source) => {
  const path = join(makeFolder(), `a.${extension}`);
  const tags = ['title', 'comment'].flatMap((tag) => ['-metadata', `${tag}=By ${ADDRESS} in May`]);
  tool('ffmpeg', ['-f', 'lavfi', '-i', source, ...tags, path]);
  const strictly = ['-v', 'error', '-xerror', '-err_detect', 'crccheck+explode', '-i'];
  const read = (file: Buffer) =>
    tool('ffprobe', ['-show_entries', 'format_tags:stream_tags', pathOf(file)]) +
    String(tool('ffmpeg', [...strictly, pathOf(file), '-f', 'framemd5', '-']));
  return expectOnlyMasked(readFileSync(path), read);
});

test("OpenSSL reads a mail's masked signature", () => {
  const [key, certificate] = ['key', 'certificate'].map((name) => join(makeFolder(), name));
  const subject = ['-subj', `/CN=Ann/emailAddress=${ADDRESS}`];
  tool('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', certificate, ...subject]);
  const file = tool('openssl', ['smime', '-sign', '-signer', certificate, '-inkey', key, '-outform', 'DER'], 'text');
  return expectOnlyMasked(file, (signature) => String(tool('openssl', ['asn1parse', '-inform', 'DER'], signature)));
});

test('pydicom reads a masked image', () => {
  const file = python(`import pydicom
d = pydicom.Dataset(); d.SOPClassUID = '1.2.840.10008.5.1.4.1.1.7'; d.SOPInstanceUID = '1.2.3'
d.InstitutionAddress = '${ADDRESS}'; d.PatientID = 'P1'; d.add_new(0x7fe00010, 'OB', bytes(range(64)))
d.file_meta = pydicom.dataset.FileMetaDataset(); d.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
d.save_as(out, enforce_file_format=True)`);
  return expectOnlyMasked(file, (image) =>
    readWith('import pydicom\nresult = pydicom.dcmread(given).to_json()', image),
  );
});

test.each(['None', "'woff'", "'woff2'"])(
  'fontTools finds a masked font of flavor %s sound, and its other names the same',
  (flavor) => {
    const file = python(`from fontTools import subset, ttLib
font = ttLib.TTFont('/usr/share/fonts/truetype/dejavu/DejaVuSans.ttf')
cutter = subset.Subsetter(); cutter.populate(text='ab'); cutter.subset(font)
for id, text in [(8, 'Foundry'), (9, '${ADDRESS}'), (10, 'description')]:
  font['name'].setName(text, id, 3, 1, 0x409); font['name'].setName(text, id, 1, 0, 0)
font.flavor = ${flavor}; font.save(out)`);
    const read = `from fontTools import ttLib
font = ttLib.TTFont(given, checkChecksums=2)
tables = [font.reader[tag].hex() for tag in font.reader.keys() if tag not in ('name', 'head')]
result = json.dumps([[str(name) for name in font['name'].names], tables, font.flavor or ttLib.sfnt.calcChecksum(given.getvalue())])`;
    return expectOnlyMasked(file, (font) => readWith(read, font), flavor === 'None');
  },
);

/** A compound file whose streams' sectors lie in reverse order, so that no address is in one piece. */
function compoundFile(streams: Record<string, Buffer>) {
  const [END, FREE] = [0xfffffffe, 0xffffffff];
  const [header, table, directory] = [Buffer.alloc(512, 0xff), Buffer.alloc(512, 0xff), Buffer.alloc(512)];
  header.fill(0, 0, 76).write('d0cf11e0a1b11ae1', 'hex');
  header.write('3e000300feff09000600', 24, 'hex');
  for (const [index, value] of [1, 1, 0, 4096, END, 0, END, 0, 0].entries())
    header.writeUInt32LE(value, 44 + 4 * index);
  table.write('fdfffffffeffffff', 'hex');
  const sectors = [table, directory];
  const entries = [['Root Entry', Buffer.alloc(0)], ...Object.entries(streams)] as [string, Buffer][];
  for (const [index, [name, content]] of entries.entries()) {
    const entry = directory.subarray(128 * index);
    entry.writeUInt16LE(entry.write(name, 'utf16le') + 2, 64);
    entry.set([index === 0 ? 5 : 2, 1], 66);
    const links = [FREE, index > 0 && index < entries.length - 1 ? index + 1 : FREE, index === 0 ? 1 : FREE];
    for (const [place, link] of links.entries()) entry.writeUInt32LE(link, 68 + 4 * place);
    const padded = Buffer.concat([content], index === 0 ? 0 : 4096);
    let next = END;
    for (let end = padded.length; end > 0; end -= 512) {
      table.writeUInt32LE(next, 4 * sectors.length);
      next = sectors.push(padded.subarray(end - 512, end)) - 1;
    }
    entry.writeUInt32LE(next, 116);
    entry.writeUInt32LE(padded.length, 120);
  }
  return Buffer.concat([header, ...sectors]);
}

const STREAMS = `import olefile
ole = olefile.OleFileIO(given, raise_defects=olefile.DEFECT_INCORRECT)
result = [ole.openstream(name).read().decode('latin1') for name in sorted(ole.listdir())]`;

test('olefile reads a masked Word file and Outlook message', async () => {
  const text = `${' '.repeat(500)}Write to ${ADDRESS} today`;
  const read = (file: Buffer) => readWith(STREAMS, file).join().replaceAll('\0', '');
  await expectOnlyMasked(compoundFile({ WordDocument: Buffer.from(`\xec\xa5\0\0${text}`, 'latin1') }), read);
  const key = Buffer.from(`SMTP:${ADDRESS.toUpperCase()}\0`);
  const message = compoundFile({
    '__properties_version1.0': Buffer.alloc(32),
    '__substg1.0_0C1D0102': key,
    '__substg1.0_1000001F': Buffer.from(text, 'utf16le'),
  });
  expect(read(await redactBothWays(message))).toBe(
    read(message)
      .replace(ADDRESS, MASK)
      .replace(/ANN.*ORG/, MASK.toUpperCase()),
  );
});

test('a compound file of another program is refused, and so is a document that would not fit in a message', async () => {
  await expectRefusal(compoundFile({ Tables: Buffer.from(`\0\0${ADDRESS}`) }), 'unknown format');
  const streams = { '__properties_version1.0': Buffer.alloc(32), '__substg1.0_37010102': zipOf({ a: ADDRESS }) };
  await expectRefusal(compoundFile(streams), 'whose length must not change');
});

test("tnef reads a message's compressed RTF body", async () => {
  const rtf = `{\\rtf1 ${'Some words. '.repeat(40)}Write to ann.lee{\\b @}example.org today}`;
  const file = python(
    `import struct, zlib
text = given.read(); end = (207 + len(text)) << 4
groups = [text[at:at + 8] for at in range(0, len(text) + 1, 8)]
packed = b''.join(b'\\0' + group for group in groups[:-1]) + bytes([1 << len(groups[-1])]) + groups[-1] + struct.pack('>H', end)
body = struct.pack('<II4sI', len(packed) + 12, len(text), b'LZFu', zlib.crc32(packed, 0xffffffff) ^ 0xffffffff) + packed
data = struct.pack('<IHHII', 1, 0x102, 0x1009, 1, len(body)) + body + bytes(-len(body) % 4)
out.write(b'x\\x9f>"\\1\\0' + struct.pack('<BII', 1, 0x69003, len(data)) + data + struct.pack('<H', sum(data) % 65536))`,
    Buffer.from(rtf),
  );
  const folder = makeFolder();
  tool('tnef', ['-C', folder, '--save-body'], await redactBothWays(file));
  expect(readFileSync(join(folder, 'message.rtf'), 'latin1')).toBe(rtf.replace(/ann.*org/, 'email-withheld{\\b }'));
});
