import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { verifyArchive } from '../../src/archive/verify.js';
import { openGate, refusalOf } from '../support/gate.js';
import { makeFolder } from '../support/process.js';
import { reply, startSite } from '../support/site.js';
import { archivingGate, auditOf, collect, contentsOf, pagesIn, replayingGate } from './support.js';

async function study() {
  const site = await startSite({
    '/~ann/diary': reply(200, 'DIARY', { 'x-note': 'DIARY' }),
    '/~ann/logo': 'the logo',
    '/logo': 'the logo',
  });
  const dir = makeFolder();
  const archive = await collect(dir, ['/~ann/diary', '/~ann/logo', '/logo'].map(site.url), { label: 'week-1' });
  return { site, dir, archive, match: site.url('/~ann/') };
}

const storedIn = (dir) => Object.values(contentsOf(dir)).join();

test('it removes bodies and headers, rewrites no row, and leaves the proof whole', async () => {
  const { dir, archive, match } = await study();
  const [before, { sha256: hash }, [diary]] = [contentsOf(dir), await verifyArchive(dir), await pagesIn(dir)];
  const planned = await archive.erase({ match, dryRun: true });
  expect(contentsOf(dir)).toEqual(before);
  expect(planned.rows.map(({ line }) => line)).toEqual([3, 4]);

  expect(await archive.erase({ match, reason: 'ann@example.org asked' })).toEqual({ ...planned, dryRun: false });
  expect(storedIn(dir)).not.toMatch(/DIARY|ann@/);
  expect(contentsOf(dir)['fetchlog.csv']).toBe(before['fetchlog.csv']);
  expect([archive.body(diary), await archive.headers(diary)]).toEqual([null, null]);
  const erasures = [{ match: [match], reason: 'email-withheld asked', rows: 2 }];
  expect(await verifyArchive(dir, { hash })).toMatchObject({ format: 3, problems: [], rowsAtHash: 4, erasures });
  expect(await auditOf(dir)).toMatchObject({ ok: true, findings: [], erasures });
  expect(await archive.erase({ match })).toMatchObject({ rows: [], files: 0 });
});

test('it tells of a body that stays for another page, and not of headers that do', async () => {
  const bare = (text) => (_request, response) => Object.assign(response, { sendDate: false }).end(text);
  const site = await startSite({ '/a': bare('one'), '/b': bare('two'), '/c': bare('two') });
  const archive = await collect(makeFolder(), ['/a', '/b', '/c'].map(site.url));
  expect(await archive.erase({ match: site.url('/a') })).toMatchObject({ files: 1, sharedFiles: 0 });
  expect(await archive.erase({ match: site.url('/b') })).toMatchObject({ files: 0, sharedFiles: 1 });
});

test('a shared file stays for the other row alone, in every replay, and goes with that row', async () => {
  const { site, dir, archive, match } = await study();
  const gates = [await replayingGate(dir), openGate({ replay: archive.asOf('week-1') })];
  for (const gate of gates) expect(await (await gate.fetch(site.url('/~ann/logo'))).text()).toBe('the logo');
  await archive.erase({ match });
  for (const gate of [...gates, await replayingGate(dir)]) {
    expect((await refusalOf(gate.fetch(site.url('/~ann/logo')))).message).toMatch(/not-in-archive.*erased/);
    expect(await (await gate.fetch(site.url('/logo'))).text()).toBe('the logo');
  }
  await archive.erase({ match: site.url('/logo') });
  expect(storedIn(dir)).not.toContain('the logo');
  expect((await verifyArchive(dir)).problems).toEqual([]);
});

test('a page that is fetched again afterwards is kept again, and its old row stays erased', async () => {
  const { site, dir, archive, match } = await study();
  await archive.erase({ match, keepFetching: true });
  await collect(dir, [site.url('/~ann/diary')]);
  expect((await pagesIn(dir)).map(({ erased }) => erased)).toEqual([true, true, false, false]);
  expect(await (await (await replayingGate(dir)).fetch(site.url('/~ann/diary'))).text()).toBe('DIARY');
  await refusalOf(openGate({ replay: archive.asOf('week-1') }).fetch(site.url('/~ann/diary')));
});

test('before takes all that is older, or with match only what meets both', async () => {
  const { site, dir, archive, match } = await study();
  await sleep(3);
  const before = new Date();
  await collect(dir, [site.url('/~ann/new')]);
  const erased = async (options) => (await archive.erase(options)).rows.map(({ url }) => new URL(url).pathname);
  expect(await erased({ before, match })).toEqual(['/~ann/diary', '/~ann/logo']);
  expect(await erased({ before: before.toISOString() })).toEqual(['/logo']);
  expect((await auditOf(dir)).findings).toEqual([]);
});

test("an entry may hold the address that the log withholds, and takes nobody else's page", async () => {
  const [site, dir] = [await startSite(), makeFolder()];
  const archive = await collect(
    dir,
    ['/u/ann@example.org/a', '/u/bob@example.org/a', '/u/ann%40example.org/b'].map(site.url),
  );
  const { rows } = await archive.erase({ match: site.url('/u/ann@example.org/') });
  expect(rows.map(({ line }) => line)).toEqual([3, 5]);
  expect(storedIn(dir)).not.toContain('ann@');
});

test.each([
  ['a file that is missing with no record', async (_record, dir) => rmSync(join(dir, 'bodies'), { recursive: true })],
  ['a record that was deleted', (record) => rmSync(record)],
  ['a record that was edited', (record) => writeFileSync(record, readFileSync(record, 'utf8').replace('asked', 'no'))],
])('%s is a finding', async (_name, spoil) => {
  const { dir, archive, match } = await study();
  await archive.erase({ match, reason: 'she asked' });
  await spoil(join(dir, 'erasures/000001.json'), dir);
  expect((await auditOf(dir)).findings).toContainEqual(expect.objectContaining({ kind: 'log-changed' }));
});

test('a writer beside it loses no file, though its pages have the erased content', async () => {
  const site = await startSite({ '*': (request, response) => response.end(request.url.replace(/\D/g, '')) });
  const { dir, get } = await archivingGate();
  const archive = await collect(dir, []);
  for (let round = 0; round < 8; round++) {
    await get(site.url(`/~ann/${round}`));
    await Promise.all([
      archive.erase({ match: site.url('/~ann/'), keepFetching: true }),
      get(site.url(`/other/${round}`)),
    ]);
  }
  expect(await verifyArchive(dir)).toMatchObject({ rows: 17, problems: [], unerasedFiles: [] });
});

test.each([{}, { match: [] }, { match: '/~ann/' }, { before: 'last May' }, { match: 'a.example', dryrun: true }])(
  '%j is refused, and erases nothing',
  async (options) => {
    const { dir, archive } = await study();
    await expect(archive.erase(options)).rejects.toThrow(TypeError);
    expect(existsSync(join(dir, 'erasures'))).toBe(false);
  },
);
