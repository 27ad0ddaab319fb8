import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { callCli } from '../support/cli.js';
import { makeFolder } from '../support/process.js';
import { redirect, startSite } from '../support/site.js';
import { archivingGate, collect } from './support.js';
import { exported } from './warc.js';

const LARGE = 'a line of a long table\n'.repeat(200_000);

async function twoWeeks() {
  const site = await startSite({
    '/robots.txt': 'User-agent: *\nDisallow: /closed',
    '/moved': redirect('/page'),
    '/page': ({ headers }, response) => {
      const body = gzipSync('by wren@example.org');
      const own = { etag: '"1"', 'content-type': 'text/plain', 'content-encoding': 'gzip' };
      if (headers['if-none-match']) response.writeHead(304).end();
      else response.writeHead(200, { ...own, 'content-length': body.length }).end(body);
    },
    '/large': LARGE,
    '/cut': (request, response) => response.write('half\n'.repeat(100_000), () => request.socket.destroy()),
  });
  const dir = makeFolder();
  await collect(dir, ['/moved', '/closed', '/large', '/cut', '/~ann/'].map(site.url), { label: 'week-1' });
  const archive = await collect(dir, [site.url('/page')], { revalidate: true });
  await archive.erase({ match: site.url('/~ann/') });
  return dir;
}

test.each(['study.warc', 'study.warc.gz'])('an independent reader accepts %s', async (name) => {
  const [info, ...all] = await exported(await twoWeeks(), name);
  const records = all.filter(({ type }) => type === 'response');
  expect(info).toMatchObject({ version: 'WARC/1.1', type: 'warcinfo' });
  expect(records.map(({ url, status }) => `${status} ${new URL(url).pathname}`)).toEqual([
    '200 /robots.txt',
    '302 /moved',
    '200 /page',
    '200 /large',
    '200 /cut',
    '200 /robots.txt',
    '200 /page',
  ]);
  for (const page of [records[2], records[6]]) {
    expect(page).toMatchObject({ text: 'by email-withheld', headers: { 'content-length': '17', etag: '"1"' } });
    expect(page.headers).not.toHaveProperty('content-encoding');
  }
  expect(records[3].text === LARGE).toBe(true);
  expect(records.map(({ truncated }) => truncated).filter(Boolean)).toEqual(['disconnect']);
});

test('--as-of ends it at a run, and a damaged archive leaves no file', async () => {
  const dir = await twoWeeks();
  expect(await exported(dir, 'first.warc', '--as-of', 'week-1')).toHaveLength(11);
  rmSync(join(dir, 'bodies'), { recursive: true });
  const file = join(makeFolder(), 'study.warc.gz');
  const result = await callCli(['export', dir, '--warc', file]);
  expect([result.code, existsSync(file), result.stderr]).toEqual([2, false, expect.stringContaining('is missing')]);
});

test('each answer has its request, and those that only a body tells apart are left out and counted', async () => {
  const site = await startSite({ '*': ({ method }, response) => response.end(method) });
  const { gate, dir, get } = await archivingGate();
  const headers = { authorization: 'Bearer SECRET' };
  for (const init of [{}, { method: 'POST', body: 'SECRET' }, { method: 'DELETE' }]) {
    await get(site.url('/item?token=SECRET'), { ...init, headers });
  }
  for (const body of ['a', 'b']) await get(site.url('/search'), { method: 'POST', body });
  await gate.close();

  const records = await exported(dir, 'study.warc');
  const answerTo = (request) => records.find(({ id }) => id === request.concurrentTo).text;
  const requests = records.filter(({ type, url }) => type === 'request' && !url.endsWith('/robots.txt'));
  expect(requests.map((request) => [request.firstLine, answerTo(request)])).toEqual(
    ['GET', 'POST', 'DELETE'].map((method) => [`${method} /item?token=withheld HTTP/1.1`, method]),
  );
  expect(JSON.stringify(records)).not.toMatch(/SECRET|search/);
  const { stderr } = await callCli(['export', dir, '--warc', join(makeFolder(), 'study.warc')]);
  expect(stderr).toContain('Left out 2 requests');
});
