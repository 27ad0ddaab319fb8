import { cpSync, readdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { upgradeIfOld } from '../../src/archive/format-1.js';
import { openArchive } from '../../src/archive/index.js';
import { verifyArchive } from '../../src/archive/verify.js';
import { refusalOf } from '../support/gate.js';
import { ROOT, runCli } from '../support/process.js';
import { startSite } from '../support/site.js';
import { archivingGate, copyOfFixture, listOf, replayingGate, rowsIn } from './support.js';

// Every later release must open this folder as it is. Never write it anew.
const FIXTURE = join(ROOT, 'fixtures/archive-format-1');

test('it verifies', async () => {
  expect(await verifyArchive(FIXTURE)).toMatchObject({ format: 1, rows: 14, problems: [], cutOffLines: [10] });
});

test('it replays', async () => {
  const gate = await replayingGate(FIXTURE);
  const text = async (path) => (await gate.fetch(`https://tides.example${path}`)).text();
  expect(await Promise.all(['/contact', '/latest', '/tables?token=south'].map(text))).toEqual([
    '<p>Write to email-withheld.</p>\n',
    'north\n',
    'south\n',
  ]);
  expect(await refusalOf(text('/draft'))).toMatchObject({
    url: 'https://tides.example/private/draft',
    rule: { type: 'disallow', pattern: '/private/', line: 3 },
    redirects: ['https://tides.example/draft'],
  });
  await expect(text('/reset')).rejects.toMatchObject({ cause: { message: '=other side closed; "early"' } });
});

test('it judges URLs under another identity', async () => {
  const gate = await replayingGate(FIXTURE, { provider: 'openai' });
  const hosts = ['tides', 'open', 'down', 'staged', 'api'];
  const decisions = await Promise.all(hosts.map((host) => gate.check(`https://${host}.example/contact`)));
  expect(decisions.map(({ reason, group }) => [reason, group])).toEqual([
    ['disallowed', 'GPTBot'],
    ['no-robots-txt', null],
    ['robots-unreachable', null],
    ['disallowed', '*'],
    ['not-in-archive', null],
  ]);
});

test('it does not say what was asked, so an answer of another type still replays', async () => {
  const gate = await replayingGate(FIXTURE);
  const response = await gate.fetch('https://tides.example/contact', { headers: { accept: 'application/json' } });
  expect(await response.text()).toContain('Write to');
});

test('its rows are typed, and show where they may have been scrubbed', async () => {
  const archive = await openArchive(FIXTURE);
  const rows = await listOf(archive.rows());
  expect(await listOf(archive.runs())).toEqual([]);
  expect(rows[1]).toMatchObject({ line: 3, run: null, status: 200, scrubbed: [] });
  expect(rows[3].scrubbed.map((span) => rows[3].url.slice(...span))).toEqual(['withheld']);
});

describe('a later run', () => {
  const copy = () => copyOfFixture('archive-format-1');

  test('appends to it, and each old cell and line stays', async () => {
    const [site, dir] = [await startSite(), copy()];
    const replay = await replayingGate(dir);
    const north = async () => (await replay.fetch('https://tides.example/latest')).text();
    expect(await north()).toBe('north\n');
    await (await archivingGate({}, dir)).get(site.url('/'));
    expect(await verifyArchive(dir)).toMatchObject({
      format: 3,
      rows: 16,
      unchainedRows: 14,
      problems: [],
      cutOffLines: [10],
    });
    expect(rowsIn(dir).slice(0, 15)).toMatchObject(rowsIn(FIXTURE));
    expect(Object.keys(rowsIn(dir)[0]).slice(0, 29)).toEqual(Object.keys(rowsIn(FIXTURE)[0]));
    expect(await north()).toBe('north\n');

    const log = join(dir, 'fetchlog.csv');
    writeFileSync(log, readFileSync(log, 'utf8').split('\n').toSpliced(7, 1).join('\n'));
    expect((await verifyArchive(dir)).problems).toMatchObject([{ detail: expect.stringContaining('format 1') }]);
  });

  test.each([
    ['CRLF and a byte order mark', (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`, 16],
    ['no last line ending', (text) => text.trimEnd(), 16],
    ['a last row that was cut off', (text) => text.slice(0, -40), 15],
  ])('appends to a log with %s', async (_name, change, rows) => {
    const [site, dir] = [await startSite(), copy()];
    const log = join(dir, 'fetchlog.csv');
    writeFileSync(log, change(readFileSync(log, 'utf8')));
    await (await archivingGate({}, dir)).get(site.url('/'));
    expect(await verifyArchive(dir)).toMatchObject({ rows, problems: [] });
    expect(rowsIn(dir)).toHaveLength(17);
  });

  test('loses nothing when three begin at once', async () => {
    const [site, dir] = [await startSite(), copy()];
    const job = ['get', '--archive', dir, '--min-delay', '0', site.url('/a'), site.url('/b')];
    await Promise.all([1, 2, 3].map(() => runCli(job)));
    expect(await verifyArchive(dir)).toMatchObject({ rows: 23, runs: 3, problems: [], runsNotClosed: [] });
    expect(readdirSync(dir).filter((name) => name.startsWith('fetchlog'))).toEqual(['fetchlog.csv']);
  });

  test('finishes an upgrade that was killed before its last step', async () => {
    const [site, dir] = [await startSite(), copy()];
    upgradeIfOld(dir);
    renameSync(join(dir, 'fetchlog.csv'), join(dir, JSON.parse(readFileSync(join(dir, 'upgrade.json'), 'utf8')).from));
    cpSync(join(FIXTURE, 'fetchlog.csv'), join(dir, 'fetchlog.csv'));
    expect(await verifyArchive(dir)).toMatchObject({ rows: 14, problems: [] });
    await (await archivingGate({}, dir)).get(site.url('/'));
    expect(await verifyArchive(dir)).toMatchObject({ rows: 16, problems: [] });
  });
});
