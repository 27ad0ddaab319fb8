import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { openArchive } from '../../src/archive/index.js';
import { callCli } from '../support/cli.js';
import { refusalOf } from '../support/gate.js';
import { makeFolder } from '../support/process.js';
import { redirect, startSite } from '../support/site.js';
import { linesAndKinds } from './audit/support.js';
import { archivingGate, auditOf, collect, contentsOf, pagesIn } from './support.js';

async function study(paths = ['/contact', '/contact-sales']) {
  const site = await startSite({
    '*': ({ url }, response) => response.end(`page ${url.length}`),
    '/old': redirect('/contact'),
  });
  const dir = makeFolder();
  const archive = await collect(dir, paths.map(site.url));
  site.received.length = 0;
  return { site, dir, archive, match: site.url('/contact'), list: join(dir, 'opt-out.txt') };
}

test('an erasure takes whole segments, says what it left, and lists the place once', async () => {
  const { dir, match, list } = await study(['/contact', '/contact/ann', '/contact?a', '/contact-sales']);
  const [dry, audit] = await Promise.all(
    [['erase', '--dry-run'], ['audit']].map((command) => callCli([...command, dir, '--match', match])),
  );
  for (const { stdout } of [dry, audit]) {
    expect(stdout).toContain(`${match}* would take 1 more page`);
    expect(stdout).not.toContain('sales');
  }
  expect(existsSync(list)).toBe(false);
  for (const _time of [1, 2]) await (await openArchive(dir)).erase({ match });
  expect((await pagesIn(dir)).map(({ erased }) => erased)).toEqual([true, true, true, false]);
  expect(readFileSync(list, 'utf8').replace(match, 'ENTRY')).toMatch(/^ENTRY\/ {2}# \d{4}-[\d-]+T[\d:.]+Z\n$/);
});

test.each([
  ['/contact', ['/contact', '/contact/ann', '/contact?a'], ['/contact-sales']],
  ['/contact#team', ['/contact'], ['/contacts']],
  ['/user?id=3', ['/user?id=3', '/user?id=3&tab=cv'], ['/user?id=30']],
  ['/*/cv.pdf', ['/ann/cv.pdf'], ['/ann/cv.pdf.txt']],
  ['/contact*', ['/contact', '/contact-sales'], ['/con']],
])(
  'after the erasure of %s, the next run is denied %j and gets %j, and the audit agrees',
  async (entry, gone, left) => {
    const { site, dir, archive } = await study([...gone, ...left]);
    expect((await archive.erase({ match: site.origin + entry })).rows.map(({ url }) => url)).toEqual(
      gone.map(site.url),
    );
    await collect(dir, [...gone, ...left].map(site.url));
    expect(site.paths()).toEqual(['/robots.txt', ...left]);
    expect(await auditOf(dir)).toMatchObject({ ok: true, findings: [] });
  },
);

test('a gate that is running denies it on every hop, until its line is deleted', async () => {
  const { site, dir, archive, match, list } = await study();
  const { gate, get } = await archivingGate({}, dir);
  await get(match);
  await archive.erase({ match });
  for (const url of [match, site.url('/old')]) {
    expect(await refusalOf(get(url))).toMatchObject({
      reason: 'denied',
      message: expect.stringContaining('opt-out.txt'),
    });
  }
  expect((await gate.check(match)).reason).toBe('denied');
  expect(site.paths()).toEqual(['/robots.txt', '/contact', '/old']);
  writeFileSync(list, '');
  await get(match);
  await gate.close();
  expect(await auditOf(dir)).toMatchObject({ ok: true, findings: [{ kind: 'kept-again', url: match }] });
});

test('so it does a request that was waiting for its turn', async () => {
  const { site, dir, match, list } = await study();
  const { gate, get } = await archivingGate({ minDelayMs: 1000 }, dir);
  await get(site.url('/first'));
  const waiting = refusalOf(get(match));
  await vi.waitUntil(() => gate.stats().waiting === 1, { interval: 1 });
  writeFileSync(list, match);
  expect((await waiting).reason).toBe('denied');
  expect(site.paths()).toEqual(['/robots.txt', '/first']);
  expect((await pagesIn(dir)).at(-1)).toMatchObject({ kind: 'refusal', reason: 'denied' });
});

test('the audit fails a request that came after it, and none that came before', async () => {
  const { dir, archive, match, list } = await study();
  await archive.erase({ match });
  expect(await auditOf(dir)).toMatchObject({ ok: true, findings: [], optOuts: [{ entry: `${match}/` }] });
  renameSync(list, `${list}.away`);
  await collect(dir, [match]);
  renameSync(`${list}.away`, list);
  const report = await auditOf(dir);
  expect([report.ok, linesAndKinds(report)]).toEqual([false, ['6 kept-again', '6 forbidden']]);
  writeFileSync(list, `${match}$`);
  expect(linesAndKinds(await auditOf(dir))).toEqual(['3 cannot-tell', '6 kept-again', '6 cannot-tell']);
});

test.each([
  ['--keep-fetching', '--match', '127.0.0.1'],
  ['--before', '2999-01-01'],
])('erase %s stops no request, and the audit lists the new copy', async (...flags) => {
  const { dir, match, list } = await study(['/contact']);
  await callCli(['erase', dir, ...flags]);
  await collect(dir, [match]);
  expect(existsSync(list)).toBe(false);
  expect(await callCli(['audit', dir])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/^kept-again line 5 .*with 1 erased page kept again/s),
  });
});

test("an entry with an address keeps none, and denies nobody else's page", async () => {
  const { site, dir, archive } = await study(['/u/ann@example.org/cv']);
  await archive.erase({ match: site.url('/u/ann@example.org') });
  await collect(dir, ['/u/ann@example.org', '/u/ann%40example.org/cv', '/u/bob@example.org/cv'].map(site.url));
  expect(site.paths()).toEqual(['/robots.txt', '/u/bob@example.org/cv']);
  expect(Object.values(contentsOf(dir)).join()).not.toMatch(/ann(@|%40)/);
});

test.each([
  ['with no final line break', (text) => text],
  ['in UTF-16', (text) => Buffer.from(`\ufeff${text}\r\n`, 'utf16le')],
])('an entry is added to a list that was saved %s', async (_name, save) => {
  const { site, dir, archive, list } = await study();
  writeFileSync(list, save(`${site.url('/a')} # by mail`));
  await archive.erase({ match: site.url('/b,c') });
  await collect(dir, ['/a', '/b,c', '/b'].map(site.url));
  expect(site.paths()).toEqual(['/robots.txt', '/b']);
});

test('a list with a bad line stops every request until it is mended', async () => {
  const { site, dir, match, list } = await study();
  const { get } = await archivingGate({}, dir);
  writeFileSync(list, '# owners\n/contact\n');
  await expect(get(match)).rejects.toThrow('opt-out.txt, line 2');
  expect(site.paths()).toEqual([]);
  rmSync(list);
  expect(await get(match)).toBe('page 8');
});
