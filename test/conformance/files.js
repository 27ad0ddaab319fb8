// Fetches every file in DIR/files through a gate, and has independent readers judge what comes out.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import { tmpdir } from 'node:os';
import { dirname, extname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { createGate } from 'gated-fetch';
import { needPrograms, pythonWith } from '../support/programs.js';

const JUDGE = fileURLToPath(new URL('judge', import.meta.url));
const ONLY = new RegExp(process.env.ONLY ?? '', 'i');
const OUT = process.env.OUT ?? join(tmpdir(), 'gated-fetch-conformance');
const VERDICTS = ['unchanged', 'redacted', 'refused', 'damaged', 'leaking'];

/** Like a plain file server, ours knows a few types, and calls all else binary. */
const TYPES = {
  '.html': 'text/html',
  '.xhtml': 'application/xhtml+xml',
  '.xml': 'application/xml',
  '.json': 'application/json',
  '.txt': 'text/plain',
  '.csv': 'text/csv',
  '.eml': 'message/rfc822',
  '.pdf': 'application/pdf',
};

const hashOf = (...contents) => contents.reduce((hash, next) => hash.update(next), createHash('sha256')).digest('hex');

function save(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
  return path;
}

/** Reading takes far longer than fetching, so findings are kept for as long as the judge's code stays the same. */
function startJudge() {
  needPrograms('pdftotext', 'qpdf', 'exiftool', 'ffmpeg', 'unzip', 'tar', 'zstd', 'openssl', 'tnef');
  const python = pythonWith('pyarrow', 'PIL', 'mutagen', 'fontTools', 'olefile', 'pydicom', 'openpyxl', 'docx');
  const child = spawn(python, ['-B', join(JUDGE, 'judge.py')], { stdio: ['pipe', 'pipe', 'inherit'] });
  const answers = createInterface(child.stdout)[Symbol.asyncIterator]();
  const version = hashOf(...readdirSync(JUDGE).map((file) => readFileSync(join(JUDGE, file)))).slice(0, 12);
  return {
    async findings(...paths) {
      const kept = join(OUT, 'findings', version, hashOf(...paths.map((path) => readFileSync(path))));
      if (!existsSync(kept)) {
        child.stdin.write(`${JSON.stringify(paths)}\n`);
        const { value, done } = await answers.next();
        if (done) throw new Error(`The judge failed on ${paths[0]}`);
        save(kept, value);
      }
      return JSON.parse(readFileSync(kept));
    },
    stop: () => child.stdin.end(),
  };
}

/** Serves each file under its number and its own extension. */
async function serve(paths) {
  const server = http.createServer((request, response) => {
    const path = paths[Number.parseInt(request.url.slice(1), 10)];
    if (!path) return response.writeHead(404).end();
    response.setHeader('content-type', TYPES[extname(path)] ?? 'application/octet-stream').end(readFileSync(path));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return (index) => `http://127.0.0.1:${server.address().port}/${index}${encodeURIComponent(extname(paths[index]))}`;
}

async function rowOf(name, path, response, judge) {
  const body = await response.then((arrived) => arrived.arrayBuffer()).then(Buffer.from, (error) => error);
  const changed = Buffer.isBuffer(body) && !body.equals(readFileSync(path));
  const { addresses, leaks, damage, change } = await judge.findings(
    path,
    changed ? save(join(OUT, 'changed', name), body) : path,
  );
  const row = (verdict, detail) => ({ verdict, name, changed, addresses, detail });
  if (body instanceof Error) {
    const { code, message } = body.code ? body : (body.cause ?? body);
    // Any other error is a fault of ours, and the file did not arrive.
    return row(code === 'ERR_CANNOT_REDACT' ? 'refused' : 'damaged', message);
  }
  if (damage.length > 0) return row('damaged', [...damage, ...leaks].join('; '));
  if (leaks.length > 0) return row('leaking', leaks.join(' '));
  return changed ? row('redacted', change) : row('unchanged', '');
}

function report(rows) {
  const count = (some, verdict) => some.filter((row) => row.verdict === verdict).length;
  const counts = (some) => Object.fromEntries(VERDICTS.map((verdict) => [verdict, count(some, verdict)]));
  const setOf = ({ name }) => dirname(name).split(/[\\/]/)[0];
  const sets = [...new Set(rows.map(setOf))].map((set) => [set, counts(rows.filter((row) => setOf(row) === set))]);
  console.table({ ...Object.fromEntries(sets), all: counts(rows) });

  const pdfs = rows.filter(({ name, addresses }) => /\.pdf$/i.test(name) && addresses > 0);
  console.log(`PDFs with an address: ${pdfs.length}, of which ${count(pdfs, 'refused')} are refused`);
  const plain = rows.filter(({ addresses }) => addresses === 0);
  const changed = plain.filter((row) => row.changed).length;
  console.log(`Files with no plain address: ${changed} changed, and ${count(plain, 'refused')} are refused`);

  const lines = [Object.keys(rows[0]), ...rows.map(Object.values)].map((cells) =>
    cells.map((cell) => String(cell).replace(/\p{Cc}/gu, ' ')).join('\t'),
  );
  console.log(`A row for each file is in ${save(join(OUT, 'files.tsv'), `${lines.join('\n')}\n`)}`);
}

async function judged(folder) {
  const root = join(folder, 'files');
  const names = readdirSync(root, { recursive: true })
    .filter((name) => ONLY.test(name) && statSync(join(root, name)).isFile())
    .sort();
  const paths = names.map((name) => join(root, name));
  const [judge, urlOf] = [startJudge(), await serve(paths)];
  const gate = createGate({ agent: 'ConformanceBot/1.0', minDelayMs: 0 });
  const rows = [];
  for (const [index, name] of names.entries()) {
    rows.push(await rowOf(name, paths[index], gate.fetch(urlOf(index)), judge));
  }
  judge.stop();
  await gate.close();
  if (rows.length > 0) report(rows);
  return rows.map(({ verdict, name }) => ({ name: `${name}: ${verdict}`, holds: !/damaged|leaking/.test(verdict) }));
}

export const suites = { 'files, neither damaged nor leaking': judged };
