import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { auditArchive } from '../../../src/archive-entry.js';
import { callCli } from '../../support/cli.js';
import { makeFolder, ROOT } from '../../support/process.js';
import { redirect, reply, startSite } from '../../support/site.js';
import { archivingGate, auditOf, contentsOf } from '../support.js';
import { linesAndKinds, PLANTED, planted, scripted } from './support.js';

const plantedIn = (wanted = (_step) => true) =>
  PLANTED.steps.flatMap((step, index) => (step.planted && wanted(step) ? `${index + 2} ${step.planted}` : []));

describe('the planted breaches', () => {
  test('are found, by row and kind, and nothing else is', async () => {
    const archive = await planted();
    const before = contentsOf(archive.dir);
    const report = await auditArchive(archive);
    expect(linesAndKinds(report)).toEqual(plantedIn());
    expect(report).toMatchObject({ ok: false, requests: PLANTED.steps.length - 1, refusals: 1 });
    expect(report.findings[0]).toEqual({
      kind: 'forbidden',
      url: 'https://tides.example/private/minutes',
      time: '2026-03-02T09:00:02.100Z',
      line: 4,
      run: report.runs.find(({ label }) => label === 'week-1').id,
      message: '"Disallow: /private/" (robots.txt line 3) forbids it to *',
    });
    expect(report.exempt.map(({ url, reason }) => [url, reason])).toEqual([
      ['https://api.example/v1', 'our own API'],
      ['https://api.example/v2', 'our own API'],
    ]);
    expect(contentsOf(archive.dir)).toEqual(before);
  });

  test("of one run are still judged against the others' requests", async () => {
    const archive = await planted();
    expect(linesAndKinds(await auditArchive(archive, { run: 'helper' }))).toEqual(
      plantedIn(({ run }) => run === 'helper'),
    );
    await expect(auditArchive(archive, { run: 'week-9' })).rejects.toThrow(/Invalid run.*week-1/);
  });

  test('end where asOf does', async () => {
    const report = await auditArchive((await planted()).asOf('2026-03-02T09:00:02.500Z'));
    expect(linesAndKinds(report)).toEqual(plantedIn(({ at }) => at <= 2500));
  });

  test('are printed by the command, which exits 1', async () => {
    const { dir } = await planted();
    const [text, json] = await Promise.all([callCli(['audit', dir]), callCli(['audit', dir, '--json'])]);
    expect([text.code, json.code]).toEqual([1, 1]);
    expect(text.stdout).toContain(
      'too-soon line 7 https://tides.example/tables: sent 901 ms after line 5, and robots.txt asks for 2 s',
    );
    expect(text.stdout).toContain(
      'note: 2 requests to https://api.example, not judged because it was exempt: our own API',
    );
    expect(JSON.parse(json.stdout)).toEqual({ schemaVersion: 1, ...(await auditOf(dir)) });
  });
});

describe('real gates', () => {
  test('one that behaves has no findings, with many callers, pauses and challenges', async () => {
    const pages = {
      '/robots.txt': redirect('/rules.txt'),
      '/rules.txt': 'User-agent: *\nCrawl-delay: 0.02\nDisallow: /3',
      '/5': reply(429, '', { 'retry-after': '0.2' }),
      '/7': reply(403, '', { 'cf-mitigated': 'challenge' }),
      '/9': redirect('/7'),
    };
    const sites = await Promise.all([1, 2, 3, 4].map(() => startSite(pages)));
    const { gate, dir, get } = await archivingGate({ minDelayMs: 10 });
    const crawl = async (site) => {
      for (let page = 0; page < 12; page++) await get(site.url(`/${page}`)).catch((error) => error);
    };
    await Promise.all([...sites, ...sites].map(crawl));
    const open = await auditOf(dir);
    expect([open.ok, linesAndKinds(open)]).toEqual([true, ['null run-not-closed']]);
    await gate.close();
    const requests = sites.flatMap(({ received }) => received).length;
    expect(await auditOf(dir)).toMatchObject({ ok: true, findings: [], requests });
  });

  test('two that share nothing break the gap and return to a wall', async () => {
    const site = await startSite({
      '/robots.txt': 'User-agent: *\nCrawl-delay: 50',
      '/wall': reply(403, '', { 'cf-mitigated': 'challenge' }),
    });
    const dir = makeFolder();
    for (const label of ['first', 'second']) {
      const { gate, get } = await archivingGate({ label }, dir);
      await get(site.url('/wall'));
      await gate.close();
    }
    expect(linesAndKinds(await auditOf(dir))).toEqual(['5 too-soon', '5 returned-to-wall']);
  });

  test("today reads each robots.txt once, and judges by each run's identity", async () => {
    const [site, gone] = [await startSite(), await startSite()];
    const { gate, dir, get } = await archivingGate({ provider: 'anthropic' });
    for (const path of ['/a', '/b', '/c?token=abcdef123456']) await get(site.url(path));
    await get(gone.url('/'));
    await gate.close();
    site.pages['/robots.txt'] = 'User-agent: ClaudeBot\nDisallow: /b\nDisallow: /c?token=x';
    gone.pages['/robots.txt'] = reply(500);
    site.received.length = 0;

    expect(await auditOf(dir)).toMatchObject({ ok: true, findings: [] });
    expect(site.paths()).toEqual([]);
    const { code, stdout } = await callCli(['audit', dir, '--today', '--json', '--agent', 'Auditor']);
    expect([code, linesAndKinds(JSON.parse(stdout))]).toEqual([
      1,
      ['4 forbidden-today', '5 cannot-tell', '7 cannot-tell'],
    ]);
    expect(site.paths()).toEqual(['/robots.txt']);
    expect(site.received[0].headers['user-agent']).toContain('Auditor');
  });
});

describe('a damaged archive', () => {
  const steps = [
    { at: 0, url: 'https://a.example/robots.txt', text: 'User-agent: *\nDisallow: /x' },
    ...['x', 'y', 'z'].map((path, index) => ({ at: 10 + index, url: `https://a.example/${path}` })),
  ];
  const afterEditing = async (edit) => {
    const { dir } = await scripted(steps);
    const log = join(dir, 'fetchlog.csv');
    writeFileSync(log, edit(readFileSync(log, 'utf8').split('\n')).join('\n'));
    return auditOf(dir);
  };

  test.each([
    ['a deleted row', (lines) => lines.toSpliced(2, 1), ['3 log-changed']],
    ['an edited row', (lines) => lines.with(2, lines[2].replace('/x', '/w')), ['3 log-changed']],
    ['a log cut down to its header', (lines) => [lines[0], ''], ['null log-changed']],
  ])('%s fails it', async (_, edit, expected) => {
    const report = await afterEditing(edit);
    expect([report.ok, linesAndKinds(report)]).toEqual([false, expected]);
  });

  test('a robots.txt that was made to allow more allows nothing', async () => {
    const { dir } = await scripted(steps);
    writeFileSync(join(dir, 'robots', readdirSync(join(dir, 'robots'))[0]), '');
    expect(linesAndKinds(await auditOf(dir))).toEqual([
      '2 log-changed',
      '3 cannot-tell',
      '4 cannot-tell',
      '5 cannot-tell',
    ]);
  });

  test('a run whose file is gone is still judged', async () => {
    const { dir } = await scripted(steps);
    rmSync(join(dir, 'runs'), { recursive: true });
    expect(linesAndKinds(await auditOf(dir))).toEqual(['2 log-changed', '3 forbidden']);
  });
});

describe('the robots.txt in force', () => {
  const robots = (at, text, more = {}) => ({ at, url: 'https://a.example/robots.txt', text, ...more });
  const page = (at, more = {}) => ({ at, url: 'https://a.example/x', ...more });
  const NONE = 'User-agent: *\nDisallow: /';

  test('is not a later one, nor one that is days old', async () => {
    const archive = await scripted([robots(0, ''), page(10), page(2e8), robots(3e8, NONE), page(3e8 + 10)]);
    expect(linesAndKinds(await auditArchive(archive))).toEqual(['4 cannot-tell', '6 forbidden']);
  });

  test("is an override only while the site's own is unknown", async () => {
    const steps = [robots(0, '', { source: 'override' }), page(10), robots(20, NONE, { run: 'other' }), page(30)];
    const report = await auditArchive(await scripted(steps, { staging: {}, other: {} }));
    expect([linesAndKinds(report), report.overridden]).toEqual([['5 forbidden'], ['https://a.example']]);
  });
});

test('a quota binds even an exempt origin', async () => {
  const origin = 'https://api.example';
  const run = { exempt: [{ origin, reason: 'an API' }], quotas: [{ origin, requests: 2, perMs: 1000 }] };
  const steps = [0, 10, 1000, 1005, 2005].map((at) => ({ at, url: `${origin}/`, reason: 'exempt' }));
  expect(linesAndKinds(await auditArchive(await scripted(steps, { run })))).toEqual(['5 too-soon']);
});

test('what a real gate keeps if permitted is no finding, and a scrubbed URL may be', async () => {
  const site = await startSite({
    '/robots.txt': 'User-agent: CCBot\nDisallow: /photos\nDisallow: /q?token=x',
    '/.well-known/tdmrep.json': '[{"location":"/data","tdm-reservation":1}]',
    '/meta': reply(200, '<meta name="robots" content="noarchive">', { 'content-type': 'text/html' }),
  });
  const { gate, dir, get } = await archivingGate({ keepBodies: 'if-permitted' });
  for (const path of ['/free', '/photos', '/data', '/meta', '/q?token=abcdef123456']) await get(site.url(path));
  await gate.close();
  expect(linesAndKinds(await auditOf(dir))).toEqual(['8 cannot-tell']);
});

test('format 1 is audited as far as its columns allow', async () => {
  const dir = makeFolder();
  cpSync(join(ROOT, 'fixtures/archive-format-1'), dir, { recursive: true });
  const report = await auditOf(dir, { provider: 'anthropic' });
  expect(report).toMatchObject({ ok: true, runs: [], findings: [], requests: 10, unchainedRows: 14 });
  const each = (kind, lines = [3, 4, 5, 6, 7, 9]) => lines.map((line) => `${line} ${kind}`);
  expect(linesAndKinds(await auditOf(dir, { provider: 'none', minDelayMs: 160 }))).toEqual(each('too-soon', [5, 6, 7]));
  // The site refuses GPTBot, so the provider decides.
  expect(linesAndKinds(await auditOf(dir))).toEqual(each('cannot-tell'));
  const { stdout } = await callCli(['audit', dir, '--provider', 'openai', '--json']);
  expect(linesAndKinds(JSON.parse(stdout))).toEqual(each('forbidden'));
});

test('wrong arguments are named', async () => {
  await expect(auditArchive('evidence')).rejects.toThrow('the result of await openArchive()');
  await expect(auditArchive(await scripted([]), { tody: true })).rejects.toThrow('Unknown options.tody');
  const { code, stderr } = await callCli(['audit', makeFolder()]);
  expect([code, stderr]).toEqual([2, expect.stringContaining('Cannot open')]);
});
