import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { openArchive } from '../../src/archive/index.js';
import { verifyArchive } from '../../src/archive/verify.js';
import { createGate } from '../../src/index.js';
import { describeError } from '../../src/support/text.js';
import { refusalOf } from '../support/gate.js';
import { makeFolder, runModule } from '../support/process.js';
import { redirect, reply, startSite } from '../support/site.js';
import { archivingGate, contentsOf, keptText, rowsIn, sha256 } from './support.js';

const ROBOTS = '# ask wren@example.org\nUser-agent: *\nDisallow: /closed';
const PAGE = 'by wren@example.org';
const unfinished = (_request, response) => response.write('the first part\n'.repeat(200));

test('each request and each refusal gets a row, and its files are named by their hashes', async () => {
  const site = await startSite({
    '/robots.txt': ROBOTS,
    '/a': redirect('/b'),
    '/b': reply(200, gzipSync(PAGE), { 'content-encoding': 'gzip', etag: '"1"' }),
    '/broken': (request) => request.socket.destroy(),
  });
  const { dir, get } = await archivingGate();
  const text = await get(site.url('/a'));
  await refusalOf(get(site.url('/closed')));
  await expect(get(site.url('/broken'))).rejects.toThrow(TypeError);

  const rows = rowsIn(dir);
  expect(rows.map(({ kind, outcome, method, url, status }) => [kind, outcome, method, url, status])).toEqual([
    ['robots', 'fetched', 'GET', site.url('/robots.txt'), '200'],
    ['redirect', 'fetched', 'GET', site.url('/a'), '302'],
    ['page', 'fetched', 'GET', site.url('/b'), '200'],
    ['refusal', 'not fetched', 'GET', site.url('/closed'), ''],
    ['page', 'failed', 'GET', site.url('/broken'), ''],
  ]);
  const [robots, , page, refusal, failed] = rows;
  expect(robots).toMatchObject({ received_sha256: sha256(ROBOTS), addresses_withheld: '1' });
  expect(keptText(dir, 'robots', robots.kept_sha256)).toBe(ROBOTS.replace('wren@example.org', 'email-withheld'));
  expect(page).toMatchObject({
    time: expect.stringMatching(/^\d{4}-.*Z$/),
    received_sha256: sha256(PAGE),
    kept_sha256: sha256(text),
    addresses_withheld: '1',
    user_agent: site.received[1].headers['user-agent'],
  });
  expect(keptText(dir, 'bodies', page.kept_sha256)).toBe('by email-withheld');
  expect(JSON.parse(keptText(dir, 'headers', page.headers_sha256))).toMatchObject({ etag: '"1"' });
  const decision = { reason: 'disallowed', group: '*', rule: 'Disallow: /closed', rule_line: '3' };
  expect(refusal).toMatchObject({ ...decision, robots_sha256: sha256(ROBOTS), error: '' });
  expect(failed.error).not.toBe('');
  expect(await verifyArchive(dir)).toMatchObject({ rows: 5, problems: [], unlistedFiles: [] });
});

test('a large binary body and an empty one are kept as they are', async () => {
  const image = Buffer.alloc(3_000_000, '\x89PNG\r\n\x1a\n\0\0', 'latin1');
  const site = await startSite({ '/image': reply(200, image, { 'content-type': 'image/png' }), '/empty': '' });
  const { dir, get } = await archivingGate();
  await get(site.url('/image'));
  await get(site.url('/empty'));
  expect(readdirSync(join(dir, 'bodies')).sort()).toEqual([sha256(image), sha256('')].sort());
  expect(rowsIn(dir)[1]).toMatchObject({ redaction: 'scanned', kept_bytes: '3000000' });
  expect((await verifyArchive(dir)).problems).toEqual([]);
});

test('a body that comes again is kept once, and mends a copy that was damaged', async () => {
  const site = await startSite();
  const { dir, get } = await archivingGate();
  await get(site.url('/1'));
  writeFileSync(join(dir, 'bodies', sha256('ok')), 'no');
  await get(site.url('/2'));
  await get(site.url('/3'));
  expect(keptText(dir, 'bodies', sha256('ok'))).toBe('ok');
  expect([readdirSync(join(dir, 'bodies')).length, readdirSync(join(dir, 'drafts'))]).toEqual([1, []]);
});

test('so does a large one', async () => {
  const page = 'tide '.repeat(200_000);
  const site = await startSite({ '*': page });
  const { dir, get } = await archivingGate();
  await get(site.url('/1'));
  writeFileSync(join(dir, 'bodies', sha256(page)), page.toUpperCase());
  await get(site.url('/2'));
  expect(await verifyArchive(dir)).toMatchObject({ rows: 3, problems: [] });
  expect(readdirSync(join(dir, 'drafts'))).toEqual([]);
});

test('an exempt origin gets its row, without query, headers or body', async () => {
  const site = await startSite({ '*': reply(200, 'private', { 'x-note': 'private' }) });
  const { dir, get } = await archivingGate({ exempt: [{ origin: site.origin, reason: 'our API' }] });
  expect(await get(site.url('/v1?q=private'))).toBe('private');
  expect(rowsIn(dir)).toMatchObject([{ url: site.url('/v1'), status: '200', reason: 'exempt', detail: 'our API' }]);
  expect(Object.keys(contentsOf(dir))).toEqual(['archive.json', 'fetchlog.csv', expect.stringMatching(/^runs/)]);
  expect(contentsOf(dir)['fetchlog.csv']).not.toContain('private');
});

test('an unread body gets its row and its part at close, and at exit', async () => {
  const site = await startSite({ '/': unfinished });
  const { gate, dir } = await archivingGate();
  await gate.fetch(site.url('/'));
  await gate.close();
  await runModule(`
    import { createGate } from 'gated-fetch';
    import { openArchive } from 'gated-fetch/archive';
    await createGate({ archive: await openArchive(${JSON.stringify(dir)}) }).fetch('${site.url('/')}');
    process.exit();`);
  const open = { status: '200', complete: 'false', error: '' };
  expect(rowsIn(dir).filter(({ kind }) => kind === 'page')).toMatchObject([open, open]);
  expect((await verifyArchive(dir)).problems).toEqual([]);
  expect(readdirSync(join(dir, 'drafts'))).toEqual([]);
});

describe('a failed write', () => {
  const block = (dir, name) => {
    rmSync(join(dir, name), { recursive: true, force: true });
    if (name !== 'fetchlog.csv') writeFileSync(join(dir, name), '');
  };

  test.each([
    ['drafts', '/page'],
    ['bodies', '/page'],
    ['headers', '/page'],
    ['headers', '/moved'],
    ['fetchlog.csv', '/page'],
    ['fetchlog.csv', '/none'],
    ['fetchlog.csv', '/closed'],
  ])('to %s fails the request for %s, stops the gate, and fails close', async (name, path) => {
    const site = await startSite({ '/robots.txt': ROBOTS, '/moved': redirect('/page'), '/none': reply(204) });
    const { gate, dir, get } = await archivingGate();
    await gate.check(site.url('/'));
    block(dir, name);
    expect(await get(site.url(path)).catch(describeError)).toContain(`Cannot write to the archive ${dir}`);
    await expect(get(site.url('/next'))).rejects.toMatchObject({ code: 'ERR_ARCHIVE_WRITE' });
    await expect(gate.close()).rejects.toMatchObject({ code: 'ERR_ARCHIVE_WRITE' });
    expect(site.paths()).toEqual(path === '/closed' ? ['/robots.txt'] : ['/robots.txt', path]);
    if (name === 'fetchlog.csv') return;
    expect(rowsIn(dir)[1]).toMatchObject({ url: site.url(path), outcome: 'failed', kept_sha256: '' });
  });

  test('of robots.txt lets no page be requested', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS });
    const { dir, get } = await archivingGate();
    block(dir, 'robots');
    await expect(get(site.url('/page'))).rejects.toMatchObject({ code: 'ERR_ARCHIVE_WRITE' });
    expect(site.paths()).toEqual(['/robots.txt']);
  });

  test('turns away the requests that were waiting for their turn', async () => {
    const site = await startSite();
    const { gate, dir, get } = await archivingGate({ minDelayMs: 30 });
    await gate.check(site.url('/'));
    block(dir, 'fetchlog.csv');
    const outcomes = await Promise.allSettled(Array.from({ length: 200 }, () => get(site.url('/page'))));
    expect(new Set(outcomes.map(({ status }) => status))).toEqual(new Set(['rejected']));
    expect(site.pageRequests().length).toBeLessThan(200);
  });

  test('at exit is reported on standard error', async () => {
    const site = await startSite({ '/': unfinished });
    const dir = makeFolder();
    const { stderr } = await runModule(`
      import { rmSync } from 'node:fs';
      import { createGate } from 'gated-fetch';
      import { openArchive } from 'gated-fetch/archive';
      await createGate({ archive: await openArchive(${JSON.stringify(dir)}) }).fetch('${site.url('/')}');
      rmSync(${JSON.stringify(join(dir, 'fetchlog.csv'))});
      process.exit();`);
    expect(stderr).toContain('Cannot write to the archive');
  });
});

describe('opening', () => {
  test('makes the folder, and many may do so at once', async () => {
    const dir = join(makeFolder(), 'a/b');
    await Promise.all(Array.from({ length: 10 }, () => openArchive(dir)));
    expect(Object.keys(contentsOf(dir))).toEqual(['archive.json', 'fetchlog.csv']);
    expect(JSON.parse(readFileSync(join(dir, 'archive.json'), 'utf8')).format).toBe(3);
  });

  test.each([
    [{ 'archive.json': '{"format":4}' }, /format 4 is newer.*upgrade gated-fetch/],
    [{ 'archive.json': '{"form' }, /archive.json is damaged/],
    [{ 'fetchlog.csv': 'a,b\n' }, /has a fetchlog.csv but no archive.json/],
    [{ 'archive.json': '{"format":1,"salt":"s"}' }, /fetchlog.csv is missing/],
    [{ 'archive.json': '{"format":1,"salt":"s"}', 'fetchlog.csv': 'time;kind\n' }, /header row/],
  ])('refuses %j and leaves it as it is', async (files, message) => {
    const dir = makeFolder(files);
    await expect(openArchive(dir)).rejects.toThrow(message);
    expect(contentsOf(dir)).toEqual(files);
  });

  test('with create: false makes nothing', async () => {
    const dir = join(makeFolder(), 'misspelt');
    await expect(openArchive(dir, { create: false })).rejects.toThrow('no such folder');
    expect(existsSync(dir)).toBe(false);
  });

  test('wrong arguments are named', async () => {
    const opening = openArchive(makeFolder());
    expect(() => createGate({ archive: opening as never })).toThrow(/options.archive.*is an await missing/);
    const archive = await opening;
    expect(() => createGate({ archive, replay: archive })).toThrow(/options.archive.*options.replay/);
    await expect(openArchive('')).rejects.toThrow('Invalid dir');
  });
});

test('the main entry loads no CSV, cacache or Redis code, and mixes with the CommonJS entries', async () => {
  const site = await startSite();
  const dir = makeFolder();
  const { stdout, stderr } = await runModule(`
    import { createRequire } from 'node:module';
    const require = createRequire(process.cwd() + '/');
    require('gated-fetch');
    console.log(Object.keys(require.cache).filter((path) => /node_modules.(csv|cacache|@?redis|ioredis)/.test(path)));
    const archive = await require('gated-fetch/archive').openArchive(${JSON.stringify(dir)});
    const cache = require('gated-fetch/disk').diskCache(${JSON.stringify(makeFolder())});
    const { createGate } = await import('gated-fetch');
    await (await createGate({ archive, cache }).fetch('${site.url('/')}')).text();`);
  expect([stdout, stderr]).toEqual(['[]\n', '']);
  expect(rowsIn(dir)).toHaveLength(2);
});
