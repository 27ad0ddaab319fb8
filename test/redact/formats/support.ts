import { pythonWith, runProgram } from '../../support/programs.js';

export { expectRefusal, redactBothWays } from '../files.js';

export const tool = runProgram;

/** Runs Python, whose writers and readers share no code with ours. It reads `given` and writes to `out`. */
export function python(source: string, input?: Uint8Array) {
  const prelude = 'import io, sys, json\ngiven = io.BytesIO(sys.stdin.buffer.read())\nout = io.BytesIO()';
  const script = `${prelude}\n${source}\nsys.stdout.buffer.write(out.getvalue())`;
  const modules = [...source.matchAll(/^(?:import|from) (\w+)/gm)].map(([, name]) => name);
  return tool(pythonWith(...new Set(modules)), ['-c', script], input);
}

/** What `source` leaves in `result`. */
export const readWith = (source: string, input: Uint8Array) =>
  JSON.parse(python(`${source}\nprint(json.dumps(result))`, input).toString());

const asJson = (files: Record<string, string | Buffer>) =>
  Buffer.from(JSON.stringify(Object.entries(files).map(([name, data]) => [name, Buffer.from(data).toString('hex')])));

export const zipOf = (files: Record<string, string | Buffer>, extra = 'pass') =>
  python(
    `import zipfile
with zipfile.ZipFile(out, 'w', zipfile.ZIP_DEFLATED) as z:
  for name, data in json.load(given): z.writestr(name, bytes.fromhex(data))
  ${extra}`,
    asJson(files),
  );

export const tarOf = (files: Record<string, string | Buffer>, format = 'PAX', extra = 'pass') =>
  python(
    `import tarfile
with tarfile.open(fileobj=out, mode='w', format=tarfile.${format}_FORMAT) as t:
  for name, data in json.load(given):
    info = tarfile.TarInfo(name); info.size = len(data) // 2; info.mode = 0o750
    ${extra}
    t.addfile(info, io.BytesIO(bytes.fromhex(data)))`,
    asJson(files),
  );

const asFiles = (entries: [string, string][]) =>
  Object.fromEntries(entries.map(([name, hex]) => [name, Buffer.from(hex, 'hex')]));

export const unzip = (file: Uint8Array) =>
  asFiles(
    readWith('import zipfile\nz = zipfile.ZipFile(given)\nresult = [[n, z.read(n).hex()] for n in z.namelist()]', file),
  );

export const untar = (file: Uint8Array) =>
  asFiles(
    readWith(
      'import tarfile\nt = tarfile.open(fileobj=given)\nresult = [[m.name, t.extractfile(m).read().hex()] for m in t]',
      file,
    ),
  );

export const asText = (files: Record<string, Buffer>) =>
  Object.fromEntries(Object.entries(files).map(([name, bytes]) => [name, bytes.toString()]));

/** `drawing` is ReportLab code for the canvas `c`. */
export const pdfOf = (drawing: string, options = '') =>
  python(`from reportlab.pdfgen import canvas\nc = canvas.Canvas(out, ${options})\n${drawing}\nc.save()`);

export const pdftotext = (file: Uint8Array) => tool('pdftotext', ['-layout', '-', '-'], file).toString();
