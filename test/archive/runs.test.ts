import { appendFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { openArchive } from '../../src/archive/index.js';
import { endingFor, formatRow, parseRow } from '../../src/archive/log.js';
import { verifyArchive } from '../../src/archive/verify.js';
import { VERSION } from '../../src/identity/identity.js';
import { createGate } from '../../src/index.js';
import { callCli } from '../support/cli.js';
import { openGate, refusalOf } from '../support/gate.js';
import { makeFolder, ROOT, runModule, runNode } from '../support/process.js';
import { startSite } from '../support/site.js';
import { archivingGate, auditOf, collect, contentsOf, copyOfFixture, listOf, pagesIn } from './support.js';

test('a run says who the gate was and what it promised, and holds no secret', async () => {
  const site = await startSite();
  const { gate, dir, get } = await archivingGate({
    label: 'week-1',
    contact: 'wren@example.org',
    provider: 'anthropic',
    minDelayMs: 5,
    redact: { pseudonymKey: 'SECRET', keep: ['SECRET@example.org'] },
    exempt: [{ origin: 'https://api.example', reason: 'ours' }],
  });
  await get(site.url('/'));
  const archive = await openArchive(dir);
  expect(await listOf(archive.runs())).toMatchObject([{ closedAt: null, rows: null }]);
  await gate.close();

  const [run] = await listOf(archive.runs());
  expect(run).toMatchObject({
    label: 'week-1',
    version: VERSION,
    provider: 'anthropic',
    userAgent: site.received[0].headers['user-agent'],
    tokens: expect.arrayContaining(['TestBot', 'ClaudeBot']),
    access: 'recurring',
    minDelayMs: 5,
    exempt: [{ origin: 'https://api.example', reason: 'ours' }],
    rows: 2,
  });
  const [, page] = await listOf(archive.rows());
  expect(page).toMatchObject({ line: 3, run: run.id, status: 200, complete: true, kept: { bytes: 2 } });
  const times = [run.startedAt, page.time, page.answeredAt, run.closedAt];
  expect(times.toSorted()).toEqual(times);
  expect(readFileSync(join(dir, 'runs', `${run.id}.json`), 'utf8')).not.toMatch(/secret/i);
});

test.each(['await gate.close()', 'process.exit()'])(
  '%s forces a run to disk before its file says that it closed',
  async (end) => {
    const [site, dir] = [await startSite({ '/robots.txt': 'User-agent: *' }), makeFolder()];
    const { stdout } = await runModule(`
    import fs from 'node:fs';
    import { syncBuiltinESMExports } from 'node:module';
    import { createGate } from 'gated-fetch';
    import { openArchive } from 'gated-fetch/archive';
    const gate = createGate({ archive: await openArchive(${JSON.stringify(dir)}) });
    await (await gate.fetch('${site.url('/')}')).text();
    const { fsyncSync, renameSync } = fs;
    fs.fsyncSync = (fd) => (console.log(fs.fstatSync(fd).ino), fsyncSync(fd));
    fs.renameSync = (...paths) => (console.log('closed'), renameSync(...paths));
    fs.fsync = (fd, done) => (fs.fsyncSync(fd), setImmediate(done));
    syncBuiltinESMExports();
    ${end};`);
    const forced = stdout.split('closed')[0].split('\n');
    const files = Object.keys(contentsOf(dir)).filter((name) => name !== 'archive.json');
    expect(files.length).toBeGreaterThan(4);
    expect(files.filter((name) => !forced.includes(String(statSync(join(dir, name)).ino)))).toEqual([]);
  },
);

test.each(['', 'process.exit();'])('a program that never calls close still closes its run: %j', async (ending) => {
  const [site, dir] = [await startSite({ '/': (_request, response) => response.write('part\n') }), makeFolder()];
  await runModule(`
    import { createGate } from 'gated-fetch';
    import { openArchive } from 'gated-fetch/archive';
    await createGate({ archive: await openArchive(${JSON.stringify(dir)}) }).fetch('${site.url(ending ? '/' : '/a')}');
    ${ending}`);
  expect(await verifyArchive(dir)).toMatchObject({ rows: 2, runs: 1, problems: [], runsNotClosed: [] });
});

describe('verify', () => {
  // Every later release must open this folder as it is. Never write it anew.
  const FIXTURE = join(ROOT, 'fixtures/archive-format-2');
  const SHA256 = '33c72969a8dabc8f4c03e71b1c9e8f367ebdc5f3459a031c7b125c6ac4c7c7f6';

  function tampered(change) {
    const dir = copyOfFixture('archive-format-2');
    const log = join(dir, 'fetchlog.csv');
    const lines = readFileSync(log, 'utf8').trimEnd().split('\n');
    const run = join(dir, 'runs', readdirSync(join(dir, 'runs'))[0]);
    writeFileSync(log, `${(change(lines, run) ?? lines).join('\n')}\n`);
    return verifyArchive(dir);
  }
  const forged = (line, cells = { url: 'https://tides.example/other' }) =>
    formatRow({ ...parseRow(line), ...cells }).line.trimEnd();
  const cutOff = (line) => line.slice(0, 60) + endingFor(line.slice(0, 60)).trimEnd();
  const edit = (from, to) => (_lines, run) => writeFileSync(run, readFileSync(run, 'utf8').replace(from, to));

  test('passes the fixture of format 2, with the same hash after git has given it CRLF', async () => {
    const sound = { format: 2, runs: 3, problems: [], unchainedRows: 0, runsNotClosed: [], sha256: SHA256 };
    expect(await verifyArchive(FIXTURE)).toMatchObject(sound);
    expect(await tampered((lines) => lines.map((line) => `${line}\r`))).toMatchObject(sound);
  });

  test.each([
    ['a deleted row', (lines) => lines.toSpliced(2, 1), 3],
    ['a deleted first row', (lines) => lines.toSpliced(1, 1), 2],
    ['a deleted last row', (lines) => lines.slice(0, -1), expect.any(Number)],
    ['a log cut down to its header', (lines) => lines.slice(0, 1), null],
    ['two rows that changed places', (lines) => lines.toSpliced(2, 2, lines[3], lines[2]), 3],
    ['a repeated row', (lines) => lines.toSpliced(2, 0, lines[2]), 4],
    ['an edited row', (lines) => lines.with(2, lines[2].replace(',200,', ',404,')), 3],
    ['an edited row with a new check', (lines) => lines.with(2, forged(lines[2])), 4],
    ['a signal that is no JSON, with a new check', (lines) => lines.with(2, forged(lines[2], { signal: '../x' })), 3],
    ['an edited last row with a new check', (lines) => lines.with(-1, forged(lines.at(-1))), expect.any(Number)],
    ['a row dressed as cut off', (lines) => lines.with(2, 'cut off'), 3],
    ['a forged row that ends in cut off', (lines) => lines.toSpliced(3, 0, lines[2].replace(/\w+$/, 'cut off')), 4],
    ['a line that only a crash could leave, among closed runs', (lines) => [...lines, cutOff(lines[2])], 13],
    ['an edited identity', edit('TideSurvey', 'Other'), null],
    ['an edited end', edit(/"rows": \d+/, '"rows": 1'), null],
    ['a deleted run file', (_lines, run) => rmSync(run), expect.any(Number)],
  ])('finds %s', async (_name, change, line) => {
    const { problems, sha256 } = await tampered(change);
    expect(problems[0]).toMatchObject({ line });
    expect(sha256).not.toBe(SHA256);
  });

  test('reports an edited row once, and not the gap that it leaves', async () => {
    expect((await tampered((lines) => lines.with(2, `x${lines[2]}`))).problems).toHaveLength(1);
  });

  test('follows the runs of gates that wrote in turns', async () => {
    const [site, dir] = [await startSite(), makeFolder()];
    const writers = [await archivingGate({}, dir), await archivingGate({}, dir)];
    for (const index of [0, 1, 1, 0, 1]) await writers[index].get(site.url('/'));
    await writers[0].gate.close();
    expect(await verifyArchive(dir)).toMatchObject({ runs: 2, problems: [], runsNotClosed: [expect.any(String)] });
  });

  test('excuses one line that was cut off for each run that never closed, and the audit names it', async () => {
    const [site, { dir, get }] = [await startSite(), await archivingGate()];
    await get(site.url('/'));
    const log = join(dir, 'fetchlog.csv');
    const line = `${cutOff(readFileSync(log, 'utf8').split('\n')[2])}\n`;
    appendFileSync(log, line);
    expect((await callCli(['audit', dir])).stdout).toMatch(/line 4 of the log was cut off by a crash.*Passed/s);
    appendFileSync(log, line);
    expect(await verifyArchive(dir)).toMatchObject({ cutOffLines: [4], problems: [{ line: 5 }] });
    expect((await auditOf(dir)).ok).toBe(false);
  });

  test('names a line that is past the limit, and so does every other reader', async () => {
    const dir = copyOfFixture('archive-format-2');
    appendFileSync(join(dir, 'fetchlog.csv'), Buffer.alloc(17 * 1024 * 1024, 'a'));
    for (const read of [verifyArchive, auditOf, pagesIn]) {
      await expect(read(dir)).rejects.toThrow('line 13 of fetchlog.csv is longer than the limit of 16 MB');
    }
  });

  test('accepts each hash that it ever printed, and none after a run was removed whole', async () => {
    const [site, dir] = [await startSite(), makeFolder()];
    const [one, two] = [await archivingGate({}, dir), await archivingGate({}, dir)];
    const steps = [
      () => {},
      () => one.get(site.url('/a')),
      () => two.get(site.url('/b')),
      () => two.gate.close(),
      async () => (await openArchive(dir)).erase({ match: site.url('/b') }),
      () => one.get(site.url('/c')),
      () => one.gate.close(),
      () => collect(dir, [site.url('/d')]),
    ];
    const printed = [];
    for (const step of steps) {
      await step();
      printed.push(await verifyArchive(dir));
    }
    expect(new Set(printed.map(({ sha256 }) => sha256)).size).toBe(steps.length);
    for (const { sha256: hash, rows } of printed) {
      expect(await verifyArchive(dir, { hash })).toMatchObject({ rowsAtHash: rows, problems: [] });
    }

    const [log, { run }] = [join(dir, 'fetchlog.csv'), (await pagesIn(dir)).at(-1)];
    writeFileSync(log, readFileSync(log, 'utf8').replace(new RegExp(`.*${run}.*\\n`, 'g'), ''));
    rmSync(join(dir, 'runs', `${run}.json`));
    expect((await verifyArchive(dir)).problems).toEqual([]);
    expect(await callCli(['verify', dir, '--hash', printed.at(-1).sha256])).toMatchObject({ code: 1 });
  });

  test('the fixture replays', async () => {
    const gate = openGate({ replay: await openArchive(FIXTURE) });
    const get = async (path, init?) => (await gate.fetch(`https://tides.example${path}`, init)).text();
    const answers = [get('/contact'), get('/latest'), get('/search', { method: 'POST', body: 'q=neap' })];
    expect(await Promise.all(answers)).toEqual(['<p>Write to email-withheld.</p>\n', 'north\n', 'neap tides\n']);
  });
});

describe('reading it back', () => {
  async function twoWeeks() {
    const [site, dir] = [await startSite(), makeFolder()];
    for (const label of ['week-1', 'week-2']) {
      site.pages['*'] = label;
      site.pages['/robots.txt'] = label === 'week-1' ? '' : 'User-agent: *\nDisallow: /later';
      const { gate, get } = await archivingGate({ label }, dir);
      for (const path of ['/', `/${label}`]) await get(site.url(path));
      await gate.close();
      await sleep(3);
    }
    return { site, dir, archive: await openArchive(dir) };
  }

  test('body and headers give what a row names, and fail if it has changed', async () => {
    const { dir, archive } = await twoWeeks();
    const [, page, , robots] = await listOf(archive.rows());
    expect(await text(archive.body(page))).toBe('week-1');
    expect(await text(archive.body(robots))).toContain('Disallow');
    expect(await archive.headers(page)).toMatchObject({ 'content-type': 'text/plain; charset=utf-8' });
    expect(archive.body({ ...page, kept: { bytes: 1, sha256: '../archive.json' } })).toBeNull();
    writeFileSync(join(dir, 'bodies', page.kept.sha256), 'forged');
    await expect(text(archive.body(page))).rejects.toMatchObject({ code: 'ERR_ARCHIVE_READ' });
  });

  test('asOf gives the archive after a run, or at a time', async () => {
    const { site, archive } = await twoWeeks();
    const [first] = await listOf(archive.runs());
    for (const point of ['week-1', first.id, first, first.closedAt, new Date(first.closedAt)]) {
      const then = archive.asOf(point);
      const gate = openGate({ replay: then });
      expect(await (await gate.fetch(site.url('/'))).text()).toBe('week-1');
      expect((await refusalOf(gate.fetch(site.url('/week-2')))).reason).toBe('not-in-archive');
      expect((await gate.check(site.url('/later'))).allowed).toBe(true);
      expect([await listOf(then.runs()), (await listOf(then.rows())).length]).toEqual([[first], 3]);
    }
    expect(await listOf(archive.asOf(new Date().toISOString().slice(0, 10)).rows())).toHaveLength(6);
    expect(await listOf(archive.asOf('2001-01-01').rows())).toEqual([]);
  });

  test('asOf gives all rows of a label, though the run that began first ended last', async () => {
    const [site, dir] = [await startSite(), makeFolder()];
    const first = await archivingGate({ label: 'week-1' }, dir);
    await first.get(site.url('/early'));
    await collect(dir, [site.url('/between')], { label: 'week-1' });
    await first.get(site.url('/late'));
    const archive = await collect(dir, [site.url('/next-week')], { label: 'week-2' });
    expect((await listOf(archive.asOf('week-1').rows())).at(-1).url).toBe(site.url('/late'));
  });

  test('verify, audit and check take --as-of, and the hash is the one of that time', async () => {
    const { site, dir } = await twoWeeks();
    const [verify, audit, check] = await Promise.all(
      [
        ['verify', dir, '--json'],
        ['audit', dir, '--json'],
        ['check', '--replay', dir, site.url('/later')],
      ].map((args) => callCli([...args, '--as-of', 'week-1'])),
    );
    const { rows, sha256: hash } = JSON.parse(verify.stdout);
    expect([rows, (await verifyArchive(dir, { hash })).rowsAtHash, check.code]).toEqual([3, 3, 0]);
    expect(JSON.parse(audit.stdout)).toMatchObject({ requests: 3, runs: [{ label: 'week-1' }], sha256: hash });
  });

  test('asOf names what it does not know, and takes no rows', async () => {
    const { archive } = await twoWeeks();
    for (const point of ['week-3', '2026-02-30', '3', new Date(Number.NaN), undefined]) {
      expect(() => archive.asOf(point)).toThrow(/Invalid date or run/);
    }
    expect(() => createGate({ archive: archive.asOf('week-1') })).toThrow('can only be read');
  });

  test('get --as-of replays an earlier run', async () => {
    const { site, dir } = await twoWeeks();
    const get = (...flags) => callCli(['get', ...flags, site.url('/')]);
    expect(await Promise.all([get('--replay', dir, '--as-of', 'week-1'), get('--as-of', 'week-1')])).toMatchObject([
      { code: 0, stdout: 'week-1' },
      { code: 2, stderr: expect.stringContaining('--as-of needs --replay') },
    ]);
  });
});

test('the example shows two runs, and replays the first', async () => {
  const { stdout } = await runNode(['examples/archive.js']);
  expect(stdout).toMatch(
    /^Run week-1: 2 rows\nRun week-2: 2 rows\n.*5 page \/people 200\n.*email-withheld.*Disallow: \/people/s,
  );
});
