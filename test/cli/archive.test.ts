import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { collect, copyOfFixture, rowsIn } from '../archive/support.js';
import { callCli } from '../support/cli.js';
import { makeFolder } from '../support/process.js';
import { redirect, reply, startSite } from '../support/site.js';

const ROBOTS = 'User-agent: *\nDisallow: /closed\n\nUser-agent: GPTBot\nDisallow: /';

test('get and check replay what --archive kept, with no request', async () => {
  const site = await startSite({
    '/robots.txt': ROBOTS,
    '/a': redirect('/b'),
    '/b': 'by wren@example.org\n',
    '/gone': reply(410),
  });
  const [dir, other] = [makeFolder(), await startSite()];
  const get = ['get', '--provider', 'none', '--min-delay', '0', ...['/a', '/closed', '/gone'].map(site.url)];
  const live = await callCli([...get, '--archive', dir]);
  expect(live).toMatchObject({ code: 1, stdout: 'by email-withheld\n' });

  const [replayed, lacking, audit] = await Promise.all([
    callCli([...get, '--replay', dir]),
    callCli(['get', '--replay', dir, site.url('/new')]),
    callCli(['check', '--replay', dir, '--provider', 'openai', site.url('/b'), other.url('/')]),
  ]);
  expect(replayed).toEqual(live);
  expect(lacking).toMatchObject({ code: 1, stderr: expect.stringContaining('not-in-archive') });
  expect(audit.code).toBe(1);
  expect(audit.stdout).toMatch(/^refused .*group GPTBot\)\nrefused \S+: not-in-archive/);
  expect([site.paths(), other.paths()]).toEqual([['/robots.txt', '/a', '/b', '/gone'], []]);
});

test('--replay makes no archive of a misspelt folder, and takes no flag that it would ignore', async () => {
  const [site, cwd] = [await startSite(), makeFolder()];
  const check = (...flags) => callCli(['check', '--replay', 'nowhere', ...flags, site.url('/')], { cwd });
  const [missing, clash] = await Promise.all([check(), check('--archive', 'kept')]);
  expect(missing).toMatchObject({ code: 2, stderr: 'gated-fetch: Cannot open the archive nowhere: no such folder\n' });
  expect(clash).toMatchObject({ code: 2, stderr: expect.stringContaining('cannot be used with') });
  expect([existsSync(join(cwd, 'nowhere')), site.paths()]).toEqual([false, []]);
});

test('a failed write exits 2', async () => {
  const [site, dir] = [await startSite(), copyOfFixture('archive-format-1')];
  writeFileSync(join(dir, 'drafts'), '');
  const result = await callCli(['get', '--archive', dir, site.url('/')]);
  expect(result).toMatchObject({ code: 2, stdout: '', stderr: expect.stringContaining('Cannot write to the archive') });
});

test('--cache DIR spares the next run its download', async () => {
  const [site, cache] = [await startSite({ '/robots.txt': ROBOTS }), join(makeFolder(), 'cache')];
  const check = () => callCli(['check', '--cache', cache, site.url('/closed')]);
  expect(await check()).toEqual(await check());
  expect(site.paths()).toEqual(['/robots.txt']);
});

describe('verify', () => {
  test('passes a sound archive, also after git has given its log CRLF and an editor a byte order mark', async () => {
    const dir = copyOfFixture('archive-format-1');
    const log = join(dir, 'fetchlog.csv');
    writeFileSync(log, `\ufeff${readFileSync(log, 'utf8').replaceAll('\n', '\r\n')}`);
    writeFileSync(join(dir, 'bodies/stray'), '');
    const { code, stdout } = await callCli(['verify', dir]);
    expect(code).toBe(0);
    expect(stdout).toMatch(
      /^note: line 10 .*\nnote: no row names bodies\/stray\nnote: format 1 has no chain.*\nChecked 14 rows.*: each matches its hash\nHash of the whole: [0-9a-f]{64}\n/,
    );
  });

  test('names each file that is missing or changed, and each changed row', async () => {
    const dir = copyOfFixture('archive-format-1');
    const [robots, page] = rowsIn(dir);
    rmSync(join(dir, 'robots', robots.kept_sha256));
    writeFileSync(join(dir, 'bodies', page.kept_sha256), 'forged');
    writeFileSync(join(dir, 'headers', page.headers_sha256), '{}');
    const log = join(dir, 'fetchlog.csv');
    writeFileSync(log, readFileSync(log, 'utf8').replace('/private/draft', '/public/draft'));

    const [text, json] = await Promise.all([callCli(['verify', dir]), callCli(['verify', '--json', dir])]);
    expect([text.code, json.code]).toEqual([1, 1]);
    expect(text.stdout).toContain(`changed bodies/${page.kept_sha256} (line 3, https://tides.example/contact)\n`);
    expect(JSON.parse(json.stdout)).toMatchObject({
      schemaVersion: 1,
      problems: [
        { problem: 'missing', file: `robots/${robots.kept_sha256}`, line: 2 },
        { problem: 'changed', file: `bodies/${page.kept_sha256}`, line: 3 },
        { problem: 'changed', file: `headers/${page.headers_sha256}`, line: 3 },
        { problem: 'changed', file: 'fetchlog.csv', line: 8 },
      ],
    });
  });

  test('exits 1 for a missing log, and 2 for a folder that it cannot take for an archive', async () => {
    const [logless, newer] = [copyOfFixture('archive-format-1'), makeFolder({ 'archive.json': '{"format":4}' })];
    rmSync(join(logless, 'fetchlog.csv'));
    expect(await Promise.all([logless, newer, makeFolder()].map((dir) => callCli(['verify', dir])))).toMatchObject([
      { code: 1, stdout: expect.stringContaining('missing fetchlog.csv\n') },
      { code: 2, stderr: expect.stringContaining('upgrade gated-fetch') },
      { code: 2, stderr: expect.stringContaining('no archive.json') },
    ]);
  });
});

test('get --resume skips what its label has whole, and nothing else', async () => {
  const site = await startSite({
    '/moved': redirect('/whole'),
    '/gone': reply(404),
    '/failing': reply(500),
    '/cut': (request, response) => response.write('half\n', () => request.socket.destroy()),
  });
  const dir = makeFolder();
  const urls = ['/moved', '/gone', '/failing', '/cut', '/other-label', '/new'].map(site.url);
  await collect(dir, urls.slice(0, 4), { label: 'week-2' });
  await collect(dir, [urls[4]], { label: 'week-1' });
  site.received.length = 0;
  const job = ['get', '--resume', '--archive', dir, '--min-delay', '0', ...urls];
  const [resumed, unlabelled] = await Promise.all([callCli([...job, '--label', 'week-2']), callCli(job)]);
  expect(resumed.stderr).toContain('skipping 2 of 6 URLs');
  expect(site.paths().sort()).toEqual(['/cut', '/failing', '/new', '/other-label', '/robots.txt']);
  expect(unlabelled).toMatchObject({ code: 2, stderr: expect.stringContaining('needs --archive and --label') });
});

test('erase lists what would go, takes a file of places, and wants to be told what', async () => {
  const dir = copyOfFixture('archive-0.2.0');
  const cwd = makeFolder({ 'places.txt': '\ufeff# asked in May\r\ntides.example/~ann/\r\n', 'empty.txt': '# none\n' });
  const erase = (...flags) => callCli(['erase', dir, ...flags], { cwd });
  const [dry, bare, empty] = await Promise.all([
    erase('--match', 'tides.example/~ann/', '--dry-run'),
    erase(),
    erase('--match-file', 'empty.txt', '--before', '2099-01-01'),
  ]);
  expect(dry.stdout).toMatch(/~ann\/\n.*members.zip\n.*Would erase 2 pages/s);
  expect([bare.code, empty.code]).toEqual([2, 2]);
  const { stdout } = await erase('--match-file', 'places.txt', '--reason', 'Ann asked', '--json');
  expect(JSON.parse(stdout)).toMatchObject({ dryRun: false, rows: [{ line: 5 }, { line: 6 }] });
});
