import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, buildConnector } from 'undici';
import { describe, expect, test } from 'vitest';
import { resolveSettings } from '../../src/gate/settings.js';
import { Pacing } from '../../src/pacing/pacing.js';
import { retryAfterMs } from '../../src/pacing/responses.js';
import { openGate, refusalOf } from '../support/gate.js';
import { runModule } from '../support/process.js';
import { redirect, reply, startSite } from '../support/site.js';

/** The server shares our event loop, and notes a request a little after it arrives. */
const NOTING_SLACK = 0.8;

function expectGaps(site, count, leastMs) {
  expect(site.gaps()).toHaveLength(count);
  expect(Math.min(...site.gaps())).toBeGreaterThan(leastMs * NOTING_SLACK);
}

const fetchAll = (gate, site, paths) => Promise.all(paths.map((path) => gate.fetch(site.url(path))));
const stall = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

describe('the gap holds on the wire', () => {
  test('by default, with requests served in order', async () => {
    const site = await startSite();
    await fetchAll(openGate({ minDelayMs: undefined }), site, ['/1', '/2', '/3']);
    expect(site.paths()).toEqual(['/robots.txt', '/1', '/2', '/3']);
    expectGaps(site, 2, 150);
  });

  test('for the largest Crawl-delay that applies, across redirect hops', async () => {
    const robots = 'User-agent: TestBot\nCrawl-delay: 0.05\nAllow: /\nUser-agent: GPTBot\nCrawl-delay: 0.25';
    const site = await startSite({ '/robots.txt': robots, '/1': redirect('/2'), '/2': redirect('/3') });
    await openGate({ minDelayMs: 10 }).fetch(site.url('/1'));
    expectGaps(site, 2, 250);
  });

  test('after a stall of the event loop', async () => {
    const site = await startSite({
      '/1': (_request, response) => response.end(() => setTimeout(stall, 20, 600)),
    });
    await fetchAll(openGate({ minDelayMs: 150 }), site, ['/1', '/2', '/3', '/4']);
    expectGaps(site, 3, 150);
  });

  test('when the first connection is slow to open', async () => {
    const site = await startSite();
    const connector = buildConnector({});
    const delays = [400];
    const connect = (options, done) => setTimeout(connector, delays.shift() ?? 0, options, done);
    const gate = openGate({
      minDelayMs: 150,
      dispatcher: new Agent({ connect }),
      robotsOverrides: { [site.origin]: '' },
    });
    await fetchAll(gate, site, ['/1', '/2', '/3']);
    expect(site.paths()).toEqual(['/1', '/2', '/3']);
    expectGaps(site, 2, 150);
  });

  test('when the delay grows while requests wait', async () => {
    const site = await startSite({
      '/1': (_request, response) => {
        site.pages['/robots.txt'] = 'User-agent: *\nCrawl-delay: 0.4';
        response.end();
      },
    });
    await fetchAll(openGate({ minDelayMs: 200, robotsTtlMs: 1 }), site, ['/1', '/2', '/3']);
    expectGaps(site, 2, 400);
  });
});

test('a request that has waited is judged again if robots.txt has expired', async () => {
  const site = await startSite();
  const gate = openGate({ minDelayMs: 400, robotsTtlMs: 1 });
  const [first, second] = [gate.fetch(site.url('/1')), gate.fetch(site.url('/2'))];
  await first;
  site.pages['/robots.txt'] = 'User-agent: *\nDisallow: /2';
  await refusalOf(second);
  expect(site.paths()).not.toContain('/2');
});

test('one host holds up no other, and a slow answer holds up nobody', async () => {
  const [slow, other] = [await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 50' }), await startSite()];
  const gate = openGate({ minDelayMs: 20 });
  await gate.fetch(slow.url('/1'));
  other.pages['/hang'] = () => {};
  for (const url of [slow.url('/2'), other.url('/hang')]) gate.fetch(url).catch(() => {});
  await gate.fetch(other.url('/1'));
  expect([slow.paths(), other.paths()]).toEqual([
    ['/robots.txt', '/1'],
    ['/robots.txt', '/hang', '/1'],
  ]);
});

describe('Retry-After', () => {
  test.each([429, 503])('on a %i is returned, and holds back even those already waiting', async (status) => {
    const site = await startSite({ '/1': reply(status, '', { 'retry-after': '1' }) });
    const [first] = await fetchAll(openGate({ minDelayMs: 400 }), site, ['/1', '/2']);
    expect(first.status).toBe(status);
    expectGaps(site, 1, 1000);
  });

  const inAMinute = () => new Date(Date.now() + 60_000).toUTCString();
  const asctime = (date) => date.replace(/(\w+), (\d+) (\w+) (\d+) (\S+) GMT/, '$1 $3 $2 $5 $4');

  test.each([
    [429, () => ({ 'retry-after': '60' }), 60],
    [503, () => ({ 'retry-after': inAMinute() }), 60],
    [503, () => ({ 'retry-after': asctime(inAMinute()) }), 60],
    [503, () => ({ 'retry-after': 'Sat, 01 Jan 2000 00:01:00 GMT', date: 'Sat, 01 Jan 2000 00:00:00 GMT' }), 60],
    [503, () => ({ 'retry-after': 'Sat, 01 Jan 2000 00:01:00 GMT' }), 0],
    [429, () => ({ 'retry-after': 'soon 2999' }), 0],
    [429, () => ({ 'retry-after': '-5' }), 0],
    [500, () => ({ 'retry-after': '60' }), 60],
  ])('is read in each of its forms (%#)', (status, headers, seconds) => {
    expect(retryAfterMs({ status, headers: headers() }) / 1000).toBeCloseTo(seconds, -1);
  });
});

describe('past maxDelayMs a request is refused, never sent early', () => {
  test.each([
    ['Crawl-delay', { '/robots.txt': 'User-agent: *\nCrawl-delay: 3600' }],
    ['Retry-After', { '/1': reply(429, '', { 'retry-after': '3600' }) }],
  ])('for a %s', async (cause, pages) => {
    const site = await startSite(pages);
    const gate = openGate({ minDelayMs: 2000 });
    const [first, queued] = [gate.fetch(site.url('/1')), refusalOf(gate.fetch(site.url('/2')))];
    await first;
    for (const refusal of [await queued, await refusalOf(gate.fetch(site.url('/3')))]) {
      expect(refusal).toMatchObject({ reason: 'delay-too-long', message: expect.stringContaining(cause) });
      expect((refusal.retryAt.getTime() - Date.now()) / 1000).toBeCloseTo(3600, -2);
    }
    expect(site.paths()).toEqual(['/robots.txt', '/1']);
  });

  test('and a pause lasts a day at most', async () => {
    const site = await startSite({ '/1': reply(429, '', { 'retry-after': '9'.repeat(30) }) });
    const [strict, patient] = [openGate(), openGate({ maxDelayMs: Infinity })];
    await Promise.all([strict.fetch(site.url('/1')), patient.fetch(site.url('/1'))]);
    const { retryAt } = await refusalOf(strict.fetch(site.url('/2')));
    expect((retryAt - Date.now()) / 3_600_000).toBeCloseTo(24, 1);
    await expect(patient.fetch(site.url('/2'), { signal: AbortSignal.timeout(200) })).rejects.toThrow(/timeout/);
    expect(site.paths()).not.toContain('/2');
  });

  test('but time in the queue does not count', async () => {
    const site = await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 0.05' });
    await fetchAll(openGate({ maxDelayMs: 60 }), site, ['/1', '/2', '/3', '/4', '/5']);
    expect(site.pageRequests()).toHaveLength(5);
  });
});

test('an aborted request gives up its turn', async () => {
  const site = await startSite();
  const gate = openGate({ minDelayMs: 500 });
  await gate.fetch(site.url('/first'));
  const controller = new AbortController();
  // If these kept their turns, the last would wait far past the test's time limit.
  const aborted = Array.from({ length: 1000 }, () => gate.fetch(site.url('/x'), controller).catch((error) => error));
  const last = gate.fetch(site.url('/last'));
  await sleep(0);
  controller.abort('enough');
  expect(new Set(await Promise.all(aborted))).toEqual(new Set(['enough']));
  await last;
  expect(site.paths()).toEqual(['/robots.txt', '/first', '/last']);
  expectGaps(site, 1, 500);
});

test('an aborted wait leaves no timer to keep the program alive', async () => {
  const site = await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 3000' });
  const { stdout } = await runModule(`
    import { createGate } from 'gated-fetch';
    const gate = createGate({ maxDelayMs: Infinity });
    await gate.fetch('${site.url('/1')}');
    await gate.fetch('${site.url('/2')}', { signal: AbortSignal.timeout(50) }).catch((error) => console.log(error.name));`);
  expect(stdout).toBe('TimeoutError\n');
});

test('idle hosts are forgotten, and one that is paused or closed is not', async () => {
  const pacing = new Pacing(resolveSettings({ maxDelayMs: 1000 }), null);
  const { signal } = new AbortController();
  const take = (origin) =>
    pacing.acquire({ url: new URL(origin), headers: {}, kind: 'page', gapMs: 0, signal } as never);
  const ask = async (origin, status, headers = {}) => {
    const permit = await take(origin);
    permit.sent();
    permit.answered({ status, headers });
    permit.release();
  };
  await ask('https://paused.example.', 429, { 'retry-after': '3600' });
  await ask('https://walled.example', 403, { 'cf-mitigated': 'challenge' });
  for (let host = 0; host < 20_000; host++) await ask(`https://h${host}.example`, 200);
  expect(pacing.queues.size).toBeLessThanOrEqual(1024);
  expect(() => take('https://paused.example')).toThrow('Retry-After');
  expect(() => take('https://walled.example')).toThrow('challenge');
});
