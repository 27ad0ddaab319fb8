import { once } from 'node:events';
import { createServer as createRelay, connect as dial } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { Agent, buildConnector } from 'undici';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openShared } from '../../src/stores/open-shared.js';
import { redisCache, redisPacer } from '../../src/stores/redis.js';
import { openGate, refusalOf } from '../support/gate.js';
import { runCli, runModule } from '../support/process.js';
import { reply, startSite } from '../support/site.js';
import { connect, startRedis } from './redis-server.js';
import { remembersAcrossRuns } from './remembering.js';

/** The server shares our event loop, and notes a request a little after it arrives. */
const NOTING_SLACK = 0.8;
const leastGap = (site) => Math.min(...site.gaps()) / NOTING_SLACK;

async function worker(url, options = {}, library = 'ioredis') {
  const client = await connect(library, url);
  return openGate({ cache: redisCache(client), pacer: redisPacer(client), ...options });
}

describe('gates that share a Redis', () => {
  test.each(['redis', 'redis5', 'ioredis', 'ioredis5'])('download once and keep one gap, on %s', async (library) => {
    const robots = 'User-agent: *\nCrawl-delay: 0.1\nDisallow: /closed';
    const slowRobots = (_request, response) => setTimeout(() => response.end(robots), 100);
    const [{ url }, site] = [await startRedis(), await startSite({ '/robots.txt': slowRobots })];
    const gates = await Promise.all([1, 2, 3].map(() => worker(url, {}, library)));
    await Promise.all(gates.map((gate) => gate.fetch(site.url('/'))));
    for (const gate of gates) await refusalOf(gate.fetch(site.url('/closed')));
    expect(site.paths()).toEqual(['/robots.txt', '/', '/', '/']);
    expect(leastGap(site)).toBeGreaterThan(100);

    const client = await connect(library, url);
    const keys = await client.keys('*');
    expect(keys).toContain(`gated-fetch:robots:1:${site.origin} Mozilla/5.0 (compatible; TestBot/1.0)`);
    for (const key of keys) expect(await client.ttl(key)).toBeGreaterThan(0);
  });

  test('wait out a Retry-After that another got, even unpaced, or refuse one that is too long', async () => {
    const site = await startSite({
      '/busy': reply(429, '', { 'retry-after': '0.4' }),
      '/shut': reply(503, '', { 'retry-after': '9'.repeat(400) }),
    });
    const { url } = await startRedis();
    const [first, second, third] = [await worker(url), await worker(url), await worker(url)];
    await first.fetch(site.url('/busy'));
    await first.close();
    await second.fetch(site.url('/shut'));
    await second.close();
    expect(leastGap(site)).toBeGreaterThan(400);
    expect(await refusalOf(third.fetch(site.url('/')))).toMatchObject({
      reason: 'delay-too-long',
      retryAt: expect.any(Date),
    });
  });

  test('refuse rather than wait out a Crawl-delay past maxDelayMs', async () => {
    const [{ url }, site] = [await startRedis(), await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 900' })];
    const first = await worker(url);
    await first.fetch(site.url('/'));
    await first.close();
    const { message, retryAt } = await refusalOf((await worker(url)).fetch(site.url('/')));
    expect(message).toContain('Crawl-delay of 900 s');
    expect(Number(retryAt) - Date.now()).toBeGreaterThan(800_000);
  });

  test('hold the turn while a connection is slow to open, for longer than the lease', async () => {
    const [{ url }, site] = [await startRedis(), await startSite()];
    const options = { minDelayMs: 100, robotsOverrides: { [site.origin]: '' } };
    const quick = await worker(url, options);
    let overtaking: Promise<Response>;
    const slowly = (target, done) => {
      overtaking = quick.fetch(site.url('/quick'));
      setTimeout(buildConnector({}), 2400, target, done);
    };
    await (await worker(url, { ...options, dispatcher: new Agent({ connect: slowly }) })).fetch(site.url('/slow'));
    await overtaking;
    expect(site.paths()).toEqual(['/slow', '/quick']);
    expect(leastGap(site)).toBeGreaterThan(100);
  });

  test('give the turn to whoever has waited longest, and pass on one that is withdrawn', async () => {
    const pacer = redisPacer(await connect('ioredis', (await startRedis()).url));
    const claim = (owner, waitedMs = 0) => ({ host: 'h', owner, gapMs: 60_000, leaseMs: 60_000, waitedMs });
    const gets = async (...args) => (await pacer.take(claim(...args))).waitMs === 0;
    expect([await gets('a'), await gets('b')]).toEqual([true, false]);
    await pacer.release(claim('a'), false);
    expect(await gets('c', 60_000)).toBe(true);
    await pacer.release(claim('c'), true);
    expect((await pacer.take(claim('b'))).waitMs).toBeGreaterThan(30_000);
  });

  test('take turns, so that a long queue starves nobody', async () => {
    const [{ url }, site] = [await startRedis(), await startSite()];
    const gates = await Promise.all([1, 2, 3].map(() => worker(url, { minDelayMs: 30 })));
    await Promise.all(gates.map((gate) => gate.check(site.url('/'))));
    await Promise.all(gates.flatMap((gate, n) => Array.from({ length: 6 }, () => gate.fetch(site.url(`/${n}`)))));
    expect(new Set(site.paths().slice(1, 7)).size).toBe(3);
  });

  test.each(['redis', 'ioredis'])('refuse while Redis is stopped, and recover, on %s', async (library) => {
    const [redis, site, other] = [await startRedis(), await startSite(), await startSite()];
    const gate = await worker(redis.url, {}, library);
    await gate.fetch(site.url('/before'));
    await redis.stop();
    // If each waited out the deadline for itself, these would run far past the test's time limit.
    const refusals = Array.from({ length: 100 }, () => refusalOf(gate.fetch(site.url('/during'))));
    expect(await gate.check(other.url('/'))).toMatchObject({ reason: 'no-robots-txt' });
    expect(new Set((await Promise.all(refusals)).map(({ reason }) => reason))).toEqual(new Set(['pacer-unavailable']));
    await redis.start();
    await expect.poll(() => gate.fetch(site.url('/after')), { timeout: 30_000 }).toMatchObject({ status: 200 });
    expect(site.paths()).toEqual(['/robots.txt', '/before', '/after']);
  });

  test('keep the gap though Redis restarts and loses it', async () => {
    const [redis, site, other] = [await startRedis(), await startSite(), await startSite()];
    const [first, second] = await Promise.all([1, 2].map(() => worker(redis.url, { minDelayMs: 600 })));
    await second.fetch(other.url('/'));
    await first.fetch(site.url('/1'));
    await first.close();
    await redis.stop();
    await redis.start();
    await expect.poll(() => second.fetch(site.url('/2')), { timeout: 30_000 }).toMatchObject({ status: 200 });
    expect(leastGap(site)).toBeGreaterThan(600);
  });

  test('let a request be aborted while Redis hangs, and leave no turn held', async () => {
    const [redis, site] = [await startRedis(), await startSite()];
    const client = await connect('ioredis', redis.url);
    const gate = openGate({ pacer: redisPacer(client), minDelayMs: 900_000 });
    await Promise.all([gate.check(site.url('/')), client.ping()]);
    redis.freeze();
    const controller = new AbortController();
    const waiting = gate.fetch(site.url('/aborted'), controller);
    await sleep(50);
    controller.abort('enough');
    await expect(waiting).rejects.toBe('enough');
    redis.thaw();
    await gate.close();
    await (await worker(redis.url, { minDelayMs: 10 })).fetch(site.url('/next'));
    expect(site.pageRequests().map(({ path }) => path)).toEqual(['/next']);
  });
});

describe('a connection of our own', () => {
  test('finds the new primary when the old one is demoted', async () => {
    const [old, next, site] = [await startRedis(), await startRedis(), await startSite()];
    // One address stands for whichever is the primary, as a hosted Redis's name does.
    let primary = old;
    const relay = createRelay((socket) => {
      const upstream = dial(Number(new URL(primary.url).port), '127.0.0.1');
      for (const [from, to] of [
        [socket, upstream],
        [upstream, socket],
      ])
        from.on('error', () => to.destroy()).pipe(to);
    });
    await once(relay.listen(0, '127.0.0.1'), 'listening');
    const { pacer, close } = await openShared(`redis://127.0.0.1:${relay.address().port}`);
    onTestFinished(() => close().then(() => void relay.close()));
    const gate = openGate({ pacer });
    await gate.fetch(site.url('/before'));
    primary = next;
    await (await connect('ioredis', old.url)).replicaof('127.0.0.1', new URL(next.url).port);
    await gate.fetch(site.url('/after'));
    expect(site.paths()).toEqual(['/robots.txt', '/before', '/after']);
  });
});

describe('redisPacer remembers', () =>
  remembersAcrossRuns(async () => redisPacer(await connect('redis', (await startRedis()).url))));

describe('get over Redis', () => {
  test('loses no URL when Redis restarts, and requests none twice', async () => {
    const redis = await startRedis();
    const site = await startSite({
      '/3': async (_request, response) => {
        await redis.stop();
        response.end('ok');
        setTimeout(redis.start, 1000);
      },
    });
    const paths = Array.from({ length: 20 }, (_, n) => `/${n}`);
    const input = paths.map(site.url).join('\n');
    const result = await runCli(['get', '-i', '-', '--cache', redis.url, '--min-delay', '5'], { input });
    expect(result).toMatchObject({ code: 0, stdout: 'ok'.repeat(20), stderr: '' });
    expect(site.paths()).toEqual(['/robots.txt', ...paths]);
  });
});

test('register shares robots.txt and pacing through Redis, and still exits', async () => {
  const [site, redis] = [await startSite({ '/a': reply(429, 'later', { 'retry-after': 3600 }) }), await startRedis()];
  const program = `import 'gated-fetch/register';
    console.log(await fetch('${site.url('/a')}').then((response) => response.text(), (error) => (error.cause ?? error).code));`;
  const collect = () => runModule(program, { env: { GATED_FETCH_CACHE: redis.url } });
  expect([await collect(), await collect()]).toMatchObject([
    { code: 0, stdout: 'later\n' },
    { code: 0, stdout: 'ERR_NOT_FETCHED\n' },
  ]);
  expect(site.paths()).toEqual(['/robots.txt', '/a']);
});
