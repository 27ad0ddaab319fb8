// The documents and datasets of the load, written and read by programs that share no code with ours.
import { gunzipSync, gzipSync } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { pythonWith, runProgram } from '../support/programs.js';

const PRELUDE = `import io, sys, zipfile, pyarrow, pyarrow.parquet as parquet
given, out = io.BytesIO(sys.stdin.buffer.read()), io.BytesIO()`;
const python = (source, input) =>
  runProgram(pythonWith('pyarrow'), ['-c', `${PRELUDE}\n${source}\nsys.stdout.buffer.write(out.getvalue())`], input);

function pdfOf(text) {
  const content = `BT /F1 12 Tf 20 100 Td (${text}) Tj ET`;
  const objects = [
    '<< /Type /Catalog /Pages 2 0 R >>',
    '<< /Type /Pages /Kids [3 0 R] /Count 1 >>',
    '<< /Type /Page /Parent 2 0 R /MediaBox [0 0 400 200] /Contents 4 0 R /Resources << /Font << /F1 5 0 R >> >> >>',
    `<< /Length ${content.length} >>\nstream\n${content}\nendstream`,
    '<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>',
  ];
  let [file, table] = ['%PDF-1.4\n', 'xref\n0 6\n0000000000 65535 f \n'];
  for (const [index, object] of objects.entries()) {
    table += `${String(file.length).padStart(10, '0')} 00000 n \n`;
    file += `${index + 1} 0 obj\n${object}\nendobj\n`;
  }
  return Buffer.from(`${file}${table}trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n${file.length}\n%%EOF\n`);
}

const wordXmlOf = (text) =>
  `<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><w:body><w:p><w:r><w:t>${text}</w:t></w:r></w:p></w:body></w:document>`;

export const FORMATS = {
  gz: { signature: '\x1f\x8b', write: gzipSync, read: gunzipSync },
  zst: {
    signature: '\x28\xb5\x2f\xfd',
    write: (text) => runProgram('zstd', [], text),
    read: (file) => runProgram('zstd', ['-d'], file),
  },
  pdf: { signature: '%PDF', write: pdfOf, read: (file) => file + runProgram('pdftotext', ['-', '-'], file) },
  docx: {
    signature: 'PK',
    write: (text) =>
      python("with zipfile.ZipFile(out, 'w', 8) as z: z.writestr('word/document.xml', given.read())", wordXmlOf(text)),
    read: (file) => python("out.write(zipfile.ZipFile(given).read('word/document.xml'))", file),
  },
  parquet: {
    signature: 'PAR1',
    write: (text) => python("parquet.write_table(pyarrow.table({'note': [given.read().decode()] * 100}), out)", text),
    read: (file) => file + python('print(parquet.ParquetFile(given).read(use_threads=False).to_pylist())', file),
  },
};

/** A reader is slow to start, and the same few files come again and again. */
const texts = new LRUCache({
  max: 100,
  memoMethod: (raw, _stale, { context: format }) => String(format.read(Buffer.from(raw, 'latin1'))),
});

/** All that a file says, however it is packed. It throws for a document that is broken. */
export function textOf(bytes) {
  const raw = Buffer.from(bytes).toString('latin1');
  const format = Object.values(FORMATS).find(({ signature }) => raw.startsWith(signature));
  return format ? texts.memo(raw, { context: format }) : raw;
}
