import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { openArchive } from '../../src/archive/index.js';
import { appendLine, formatRow, HEADER_LINE } from '../../src/archive/log.js';
import { verifyArchive } from '../../src/archive/verify.js';
import { makeFolder, ROOT, run, runModule } from '../support/process.js';
import { startSite } from '../support/site.js';
import { archivingGate, collect, contentsOf, copyOfFixture, pagesIn, replayingGate, rowsIn } from './support.js';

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
  const [site, { dir, get }] = [await startSite(), await archivingGate()];
  await get(site.url('/'));
  const [log, [{ run: id }]] = [join(dir, 'fetchlog.csv'), await pagesIn(dir)];
  const whole = readFileSync(log);
  const fields = { time: new Date().toISOString(), kind: 'page', error: 'é, "q"' };
  const row = Buffer.from(formatRow({ ...fields, run: id, previous_check: id }).line);
  const quoted = row.indexOf('"');
  // Each repair waits a moment, so only the cuts that differ in kind are tried.
  const cuts = [
    1,
    ...Array.from({ length: 13 }, (_, step) => quoted + step),
    ...[50, 35, 12, 2].map((n) => row.length - n),
  ];
  for (const cut of cuts) {
    writeFileSync(log, Buffer.concat([whole, row.subarray(0, cut)]));
    expect(await verifyArchive(dir)).toMatchObject({ rows: 2, problems: [], cutOffLines: [4] });
    appendLine(dir, formatRow(fields).line);
    expect(await verifyArchive(dir)).toMatchObject({ rows: 3, problems: [], cutOffLines: [4] });
    const [marked, next] = rowsIn(dir).slice(2);
    expect([marked.previous_check || marked.row_check, next.error]).toEqual([
      expect.stringMatching(/cut off$/),
      'é, "q"',
    ]);
  }
});

test('a whole row that lacks only its line ending still counts', async () => {
  const { dir } = await archivingGate();
  const row = formatRow({ kind: 'page' }).line;
  appendFileSync(join(dir, 'fetchlog.csv'), row.trimEnd());
  appendLine(dir, row);
  expect(readFileSync(join(dir, 'fetchlog.csv'), 'utf8')).toBe(HEADER_LINE + row + row);
});

/** Runs a job on the archive, and kills it before its nth change to a file. False if it had fewer. */
async function killedAt(n, dir, job) {
  const { code, stderr } = await runModule(`
    import fs from 'node:fs';
    import { syncBuiltinESMExports } from 'node:module';
    let changes = 0;
    for (const name of ['appendFileSync', 'writeFileSync', 'renameSync', 'linkSync', 'rmSync']) {
      const change = fs[name];
      fs[name] = (...args) => (++changes === ${n} && process.kill(process.pid, 'SIGKILL'), change(...args));
    }
    syncBuiltinESMExports();
    ${collector(dir, job)}`);
  expect(stderr).toBe('');
  return code === null;
}

test.each(['0.1.0', '0.2.0'])(
  'an erasure from %s, which raises its format, can be killed at any step',
  async (version) => {
    const options = { match: 'tides.example/~ann/' };
    let step = 1;
    for (let killed = true; killed; step++) {
      const dir = copyOfFixture(`archive-${version}`);
      const { sha256: hash } = await verifyArchive(dir);
      killed = await killedAt(
        step,
        dir,
        `await (await openArchive(${JSON.stringify(dir)})).erase(${JSON.stringify(options)});`,
      );
      const { problems, erasures, format } = await verifyArchive(dir, { hash });
      expect(problems).toEqual([]);
      if (erasures.length > 0) expect(format).toBe(3);

      await (await openArchive(dir)).erase(options);
      expect(await verifyArchive(dir, { hash })).toMatchObject({
        problems: [],
        erasures: [{ rows: 2 }],
        unerasedFiles: [],
      });
      expect(Object.values(contentsOf(dir)).join()).not.toMatch(/Write to|members.txt/);
    }
    expect(step).toBeGreaterThan(8);
  },
);

test('so can the upgrade of format 1', async () => {
  const site = await startSite();
  let step = 1;
  for (let killed = true; killed; step++) {
    const dir = copyOfFixture('archive-0.1.0');
    const { sha256: hash } = await verifyArchive(dir);
    killed = await killedAt(step, dir, `await get('${site.url('/')}');`);
    expect((await verifyArchive(dir, { hash })).problems).toEqual([]);
    await collect(dir, [site.url('/')]);
    expect(await verifyArchive(dir, { hash })).toMatchObject({ format: 3, unchainedRows: 11, problems: [] });
  }
  expect(step).toBeGreaterThan(8);
});

test('erasures beside a writer in another process take no file that it needs', async () => {
  const site = await startSite({ '*': (request, response) => response.end(request.url.replace(/\D/g, '')) });
  const archive = await openArchive(makeFolder());
  const job = `for (let n = 0; n < 150; n++) for (const place of ['/~ann/', '/other/']) await get('${site.origin}' + place + n);`;
  let result = null;
  runModule(collector(archive.dir, job)).then((ended) => {
    result = ended;
  });
  while (!result) await Promise.all([archive.erase({ match: site.url('/~ann/'), keepFetching: true }), setImmediate()]);
  expect(result).toMatchObject({ code: 0, stderr: '' });
  const { rows, problems, erasures } = await verifyArchive(archive.dir);
  expect([rows, problems, erasures.length > 1]).toEqual([301, [], true]);
});
