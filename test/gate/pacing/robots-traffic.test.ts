import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, buildConnector } from 'undici';
import { describe, expect, test } from 'vitest';
import { FileCache } from '../../../src/gate/files/cache.js';
import { ParsedRobots } from '../../../src/gate/files/robots.js';
import { resolveSettings } from '../../../src/gate/settings.js';
import { diskCache } from '../../../src/stores/disk.js';
import { openGate, recordingGate, refusalOf } from '../../support/gate.js';
import { makeFolder } from '../../support/process.js';
import { redirect, reply, startSite } from '../../support/site.js';
import { expectRetryIn, fetchAll, HOUR_MS, NOTING_SLACK, settableClock } from './support.js';

const redirectingTo = (url, count) =>
  Promise.all(Array.from({ length: count }, () => startSite({ '/robots.txt': redirect(url) })));

describe('a robots.txt that redirects to another host', () => {
  test("keeps that host's gap, which does not count against the deadline", async () => {
    const target = await startSite({ '/rules': '' });
    const gate = openGate({ minDelayMs: 150, robotsTimeoutMs: 500 });
    const decisions = await Promise.all(
      (await redirectingTo(target.url('/rules'), 6)).map((site) => gate.check(site.url('/'))),
    );
    expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(6);
    expect(Math.min(...target.gaps())).toBeGreaterThan(150 * NOTING_SLACK);
  });

  test('is not followed while that host is paused', async () => {
    const target = await startSite({ '/busy': reply(429, '', { 'retry-after': '3600' }) });
    const { gate, records } = recordingGate();
    await gate.fetch(target.url('/busy'));
    for (const site of await redirectingTo(target.url('/robots.txt'), 3)) {
      for (const _ of [1, 2]) expectRetryIn(await refusalOf(gate.fetch(site.url('/'))), HOUR_MS);
      expect(site.paths()).toEqual(['/robots.txt']);
    }
    expect(target.paths()).toEqual(['/robots.txt', '/busy']);
    expect(records.filter(({ kind }) => kind === 'robots').map(({ status }) => status)).toEqual([404, 302, 302, 302]);
  });

  test('is not followed to a path that is known to be forbidden', async () => {
    const target = await startSite({ '/robots.txt': 'User-agent: *\nDisallow: /login' });
    const [[site], gate] = [await redirectingTo(target.url('/login'), 1), openGate()];
    await gate.check(target.url('/'));
    expect(await gate.check(site.url('/'))).toMatchObject({
      allowed: false,
      detail: expect.stringContaining('forbids'),
    });
    expect(target.paths()).toEqual(['/robots.txt']);
  });

  test('does not deadlock with one that redirects back', async () => {
    const [a, b] = [await startSite(), await startSite()];
    a.pages['/robots.txt'] = redirect(b.url('/rules'));
    b.pages['/robots.txt'] = redirect(a.url('/rules'));
    const gate = openGate({ minDelayMs: 20, robotsTtlMs: 0 });
    const responses = await Promise.all([a, b].map((site) => fetchAll(gate, site, ['/1', '/2', '/3'])));
    expect(responses.flat().map(({ status }) => status)).toEqual(Array(6).fill(200));
  });
});

test("a pause binds the host's own robots.txt", async () => {
  const site = await startSite({ '/1': reply(429, '', { 'retry-after': '3600' }) });
  const gate = openGate({ robotsTtlMs: 0 });
  await gate.fetch(site.url('/1'));
  const refusal = await refusalOf(gate.fetch(site.url('/2')));
  expect([refusal.reason, site.paths()]).toEqual(['delay-too-long', ['/robots.txt', '/1']]);
  expectRetryIn(refusal, HOUR_MS);
});

test.each([
  ['3600', HOUR_MS],
  ['9999999', 24 * HOUR_MS],
])('robots.txt that answers 429 with Retry-After: %s is left alone, by later runs too', async (seconds, waitMs) => {
  const site = await startSite({ '/robots.txt': reply(429, '', { 'retry-after': seconds }) });
  const [cache, setClock] = [diskCache(makeFolder()), settableClock()];
  const gate = openGate({ cache });
  await gate.check(site.url('/'));
  setClock(120_000);
  for (const each of [gate, openGate({ cache })])
    expectRetryIn(await refusalOf(each.fetch(site.url('/'))), waitMs - 120_000);
  expect(site.paths()).toEqual(['/robots.txt']);
});

test("a program's own requests for /robots.txt are paced", async () => {
  const site = await startSite();
  await fetchAll(openGate({ minDelayMs: 100 }), site, Array(3).fill('/robots.txt'));
  expect(site.received[2].at - site.received[0].at).toBeGreaterThan(200 * NOTING_SLACK);
});

test.each([
  ['a file', 'User-agent: *\nAllow: /'],
  [
    'a 404 that comes in two parts',
    (_request, response) => response.writeHead(404).write('not ', () => response.end('found')),
  ],
])('%s and the first page share a connection', async (_what, robots) => {
  const site = await startSite({ '/robots.txt': robots });
  let connections = 0;
  site.server.on('connection', () => connections++);
  await openGate().fetch(site.url('/'));
  expect(connections).toBe(1);
});

describe("our own trouble is not taken for the site's", () => {
  test('EMFILE is neither cached nor shared', async () => {
    const [site, cache] = [await startSite(), diskCache(makeFolder())];
    const errors = [Object.assign(new Error('too many open files'), { code: 'EMFILE' })];
    const connect = (options, done) => (errors.length > 0 ? done(errors.pop()) : buildConnector({})(options, done));
    const gate = openGate({ cache, dispatcher: new Agent({ connect }) });
    expect((await gate.check(site.url('/'))).detail).toBe('too many open files');
    expect((await gate.fetch(site.url('/'))).status).toBe(200);
  });

  test('a stall of the event loop is no time-out', async () => {
    const stalling = (_request, response) => {
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 700);
      setTimeout(() => response.end(), 1);
    };
    const site = await startSite({ '/robots.txt': stalling });
    expect((await openGate({ robotsTimeoutMs: 600 }).check(site.url('/'))).allowed).toBe(true);
  });
});

describe('the cache in the process', () => {
  const fileOf = (site) => Buffer.from(`User-agent: *\n${`Disallow: /${site}/\xe9\n`.repeat(200)}`, 'latin1');
  const answerOf = (site) => ({
    status: 200,
    bytes: new Uint8Array(fileOf(site)),
    problem: null,
    fetchedAt: Date.now(),
  });
  const parse = (origin, answer, expiresAt) =>
    new ParsedRobots(origin, answer, resolveSettings({}).identity, expiresAt);
  const cacheOf = (bytes) => {
    const cache = new FileCache(bytes);
    const set = (origin, answer, expiresAt) => {
      const robots = parse(origin, answer, expiresAt);
      cache.set(origin, robots);
      return robots;
    };
    return { set, get: (origin) => cache.get(origin, (...kept) => parse(origin, ...kept)) };
  };

  test.each([50_000, 500_000])('of %i bytes keeps whole the files that it has no room to keep parsed', (bytes) => {
    const cache = cacheOf(bytes);
    const url = (site) => new URL(`https://${site}.test/${site}/%E9`);
    const sites = Array.from({ length: 30 }, (_, index) => `site${index}`);
    const decisions = sites.map((site) =>
      cache.set(url(site).origin, answerOf(site), Date.now() + HOUR_MS).decide(url(site)),
    );
    expect(decisions[0].rule.line).toBe(2);
    expect(sites.map((site) => cache.get(url(site).origin).decide(url(site)))).toEqual(decisions);
  });

  test('keeps to robotsCacheBytes', async () => {
    const site = await startSite();
    const gate = openGate({ robotsCacheBytes: 1 });
    for (const _ of [1, 2]) await gate.check(site.url('/'));
    expect(site.paths()).toHaveLength(2);
  });

  test('keeps nothing longer because the wall clock went back', async () => {
    const [cache, setClock] = [cacheOf(1e6), settableClock()];
    cache.set('https://a.test', answerOf('a'), Date.now() + 10);
    setClock(-HOUR_MS);
    await sleep(100);
    expect(cache.get('https://a.test')).toBeUndefined();
  });
});
