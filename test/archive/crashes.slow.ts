import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test } from 'vitest';
import { appendLine } from '../../src/archive/log.js';
import { formatRow, HEADER_LINE } from '../../src/archive/rows.js';
import { verifyArchive } from '../../src/archive/verify.js';
import { makeFolder, ROOT, run, runModule } from '../support/process.js';
import { startSite } from '../support/site.js';
import { archivingGate, pagesIn, replayingGate, rowsIn } from './support.js';

const ownBody = (request, response) => response.end(`${request.url}\n`.repeat(2000));

const collector = (dir, job) => `
  import { createGate } from 'gated-fetch';
  import { openArchive } from 'gated-fetch/archive';
  const gate = createGate({ minDelayMs: 0, archive: await openArchive(${JSON.stringify(dir)}) });
  const get = async (url) => (await gate.fetch(url)).text();
  ${job}`;

test('processes that start together on an empty folder lose no row', async () => {
  const [site, dir] = [await startSite({ '*': ownBody }), join(makeFolder(), 'new')];
  const job = (name) => `await Promise.all(Array.from({ length: 60 }, (_, n) => get('${site.url(name)}' + n)));`;
  const runs = await Promise.all(['/a', '/b', '/a'].map((name) => runModule(collector(dir, job(name)))));
  expect(runs.map(({ stderr }) => stderr)).toEqual(['', '', '']);
  expect(await verifyArchive(dir)).toMatchObject({ rows: 183, problems: [], cutOffLines: [], unlistedFiles: [] });
  expect(readdirSync(join(dir, 'bodies'))).toHaveLength(120);
});

test('after kill -9 the archive verifies, opens and grows, and no row points at the partial body', async () => {
  const endless = (_request, response) => response.write('the first part\n'.repeat(30_000));
  const [site, dir] = [await startSite({ '*': ownBody, '/endless': endless }), makeFolder()];
  const job = `
    get('${site.url('/endless')}');
    for (let lane = 0; lane < 4; lane++) (async () => { for (;;) await get('${site.url('/')}' + Math.random()); })();`;
  for (const killAfter of [20, 45, 70]) {
    const writer = spawn(process.execPath, ['--input-type=module', '--eval', collector(dir, job)], { cwd: ROOT });
    onTestFinished(() => void writer.kill());
    const goal = site.received.length + killAfter;
    while (site.received.length < goal) await once(site.server, 'request');
    writer.kill('SIGKILL');
    await once(writer, 'close');
    expect((await verifyArchive(dir)).problems).toEqual([]);
  }
  expect(readdirSync(join(dir, 'drafts'))).not.toEqual([]);

  await (await archivingGate({}, dir)).get(site.url('/after'));
  expect(rowsIn(dir).length).toBeGreaterThan(100);
  expect(rowsIn(dir).map(({ url }) => url)).not.toContain(site.url('/endless'));
  expect((await verifyArchive(dir)).problems).toEqual([]);
  expect(await (await (await replayingGate(dir)).fetch(site.url('/after'))).text()).toContain('/after');
});

test('kill -9 among three writers loses no finished row, and the runs show as not closed', async () => {
  const [site, dir] = [await startSite({ '*': ownBody }), makeFolder()];
  const job = `
    const { writeSync } = await import('node:fs');
    for (let lane = 0; lane < 3; lane++) (async () => {
      for (;;) { const url = '${site.url('/')}' + Math.random(); await get(url); writeSync(1, url + '\\n'); }
    })();`;
  const finished = await Promise.all(
    [20, 40, 60].map(async (killAfter) => {
      const writer = spawn(process.execPath, ['--input-type=module', '--eval', collector(dir, job)], { cwd: ROOT });
      onTestFinished(() => void writer.kill());
      const urls = [];
      for await (const url of createInterface(writer.stdout)) if (urls.push(url) === killAfter) writer.kill('SIGKILL');
      return urls;
    }),
  );
  const logged = new Set((await pagesIn(dir)).map(({ url }) => url));
  expect(finished.flat().length).toBeGreaterThanOrEqual(120);
  expect(finished.flat().filter((url) => !logged.has(url))).toEqual([]);
  const { problems, runsNotClosed } = await verifyArchive(dir);
  expect([problems, runsNotClosed.length]).toEqual([[], 3]);
});

test.skipIf(process.platform === 'win32').each([
  ['the spare one serves', ''],
  ['rows wait, if even the spare one could not be had', 'exhaust();'],
])('with no file descriptor left, %s', async (_name, early) => {
  const [site, dir] = [
    await startSite({ '*': (_request, response) => response.end('a'.repeat(600_000)) }),
    makeFolder(),
  ];
  const source = `
    import { closeSync, openSync } from 'node:fs';
    import { createGate } from 'gated-fetch';
    import { openArchive } from 'gated-fetch/archive';
    import { Agent } from 'undici';
    const options = { minDelayMs: 0, dispatcher: new Agent({ connections: 1 }) };
    await (await createGate(options).fetch('${site.url('/connect')}')).text();
    const [archive, held] = [await openArchive(${JSON.stringify(dir)}), []];
    const exhaust = () => { try { for (;;) held.push(openSync('/dev/null')); } catch {} };
    ${early}
    const gate = createGate({ ...options, archive });
    const get = async (url) => (await gate.fetch(url)).text();
    exhaust();
    await get('${site.url('/during')}');
    for (const fd of held) closeSync(fd);
    await get('${site.url('/after')}');
    await gate.close();`;
  const limited = 'ulimit -n 256; exec "$0" --input-type=module --eval "$1"';
  expect(await run('sh', ['-c', limited, process.execPath, source])).toMatchObject({ code: 0, stderr: '' });
  const kept = { bytes: 600_000 };
  expect(await pagesIn(dir)).toMatchObject([
    { url: site.url('/during'), kept },
    { url: site.url('/after'), kept },
  ]);
  expect(await verifyArchive(dir)).toMatchObject({ problems: [], runsNotClosed: [] });
});

test('a row that is cut off at any point spoils no other, for us or for a strict CSV reader', async () => {
  const { dir } = await archivingGate();
  const row = Buffer.from(formatRow({ kind: 'page', error: 'é, "q"' }).line);
  const quoted = row.indexOf('"');
  // Each repair waits a moment, so only the cuts that differ in kind are tried.
  const cuts = [
    1,
    ...Array.from({ length: 13 }, (_, step) => quoted + step),
    row.length - 27,
    row.length - 12,
    row.length - 2,
  ];
  for (const cut of cuts) {
    writeFileSync(join(dir, 'fetchlog.csv'), Buffer.concat([Buffer.from(HEADER_LINE), row.subarray(0, cut)]));
    expect(await verifyArchive(dir)).toMatchObject({ rows: 0, problems: [], cutOffLines: [2] });
    appendLine(dir, row.toString());
    expect(await verifyArchive(dir)).toMatchObject({ rows: 1, problems: [], cutOffLines: [2] });
    const marked = cut === cuts.at(-1) ? 'previous_check' : 'row_check';
    expect(rowsIn(dir)).toMatchObject([{ [marked]: expect.stringMatching(/cut off$/) }, { error: 'é, "q"' }]);
  }
});

test('a whole row that lacks only its line ending still counts', async () => {
  const { dir } = await archivingGate();
  const row = formatRow({ kind: 'page' }).line;
  appendFileSync(join(dir, 'fetchlog.csv'), row.trimEnd());
  appendLine(dir, row);
  expect(readFileSync(join(dir, 'fetchlog.csv'), 'utf8')).toBe(HEADER_LINE + row + row);
});
