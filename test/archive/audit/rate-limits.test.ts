import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { auditArchive } from '../../../src/archive-entry.js';
import { startApi } from '../../support/api.js';
import { startSite } from '../../support/site.js';
import { archivingGate, auditOf } from '../support.js';
import { linesAndKinds, scripted } from './support.js';

const step = (at, path, ratelimit?) => ({ at, url: `https://a.example${path}`, headers: ratelimit && { ratelimit } });

test('a spent bucket binds the paths that were known to draw on it, until it resets', async () => {
  const archive = await scripted([
    { ...step(0, '/robots.txt'), text: '' },
    step(10, '/api/a', '"api";r=0;t=60'),
    step(1000, '/files/a', '"files";r=9;t=60'),
    step(2000, '/other/a', '"api";r=0;t=58'),
    step(3000, '/api/b', '"api";r=0;t=57'),
    step(4000, '/other/b'),
    step(61_000, '/api/c', '"api";r=9;t=60'),
  ]);
  expect(linesAndKinds(await auditArchive(archive))).toEqual(['6 too-soon', '7 too-soon']);
});

test("one account's spent limit binds no other, but does bind its own next run", async () => {
  const api = await startApi({ style: 'plain', limitOf: (_bucket, token) => (token ? 2 : 0) });
  const as = (token) => ({ headers: { authorization: token } });
  const { gate, get, dir } = await archivingGate();
  for (const token of ['a', 'b', 'b']) await get(api.url('/'), as(token)).then(() => sleep(120));
  await gate.close();
  expect((await auditOf(dir)).findings).toEqual([]);

  const next = await archivingGate({ robotsOverrides: { [api.origin]: '' } }, dir);
  await next.get(api.url('/'), as('a'));
  await next.gate.close();
  expect(linesAndKinds(await auditOf(dir))).toEqual(['8 too-soon']);
});

test('a Retry-After for the anonymous limit binds anonymous requests alone', async () => {
  const fields = { 'x-ratelimit-remaining': 0, 'retry-after': 3600 };
  const site = await startSite({
    '*': ({ headers }, response) => response.writeHead(...(headers.authorization ? [200] : [429, fields])).end(),
  });
  const { gate, get, dir } = await archivingGate();
  await get(site.url('/')).then(() => sleep(120));
  await get(site.url('/'), { headers: { authorization: 'a' } });
  await gate.close();
  expect((await auditOf(dir)).findings).toEqual([]);

  const next = await archivingGate({ robotsOverrides: { [site.origin]: '' } }, dir);
  await next.get(site.url('/'));
  await next.gate.close();
  expect(linesAndKinds(await auditOf(dir))).toEqual(['6 too-soon']);
});
