import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import manifest from '../../package.json';
import { openShared } from '../../src/stores/open-shared.js';
import { openGate, refusalOf } from '../support/gate.js';
import { makeFolder, ROOT, runCli, runModule, runNode } from '../support/process.js';
import { hang, startSite } from '../support/site.js';
import { startRedis } from './redis-server.js';

/** The server notes a request a little after it arrives, and later still while four processes run. */
const NOTING_SLACK = 0.6;

const workerSource = (url, job) => `
  import { createGate } from 'gated-fetch';
  import { redisCache, redisPacer } from 'gated-fetch/redis';
  import { Redis } from 'ioredis';
  const client = new Redis('${url}', { retryStrategy: () => 20 }).on('error', () => {});
  const shared = { agent: 'TestBot/1.0', cache: redisCache(client), pacer: redisPacer(client) };
  ${job}
  client.disconnect();`;

async function sharedGate(url, options = {}) {
  const { close, ...shared } = await openShared(url);
  onTestFinished(close);
  return openGate({ ...shared, ...options });
}

/** A copy of the built command, with only its dependencies and these packages beside it. */
function installedWith(...packages) {
  const folder = makeFolder({ 'package.json': '{"type":"module"}' });
  cpSync(join(ROOT, 'dist/esm'), join(folder, 'esm'), { recursive: true });
  for (const name of [...Object.keys(manifest.dependencies), ...packages]) {
    const link = join(folder, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), link);
  }
  return (args) => runNode([join(folder, 'esm/cli.js'), ...args]);
}

test('with no Redis client, --cache says what to install', async () => {
  const site = await startSite();
  const result = await installedWith()(['check', '--cache', site.origin.replace('http', 'redis'), site.url('/')]);
  expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining('npm install redis') });
});

test.each(['http://u:secret@127.0.0.1', 'redis:secret', 'redis://:secret@127.0.0.1:port', 'redis://127.0.0.1/secret'])(
  '%s is no cache, and is not quoted',
  (spec) => expect(openShared(spec)).rejects.toThrow(/^Invalid cache(?!.*secret)/),
);

describe('processes that share a Redis', () => {
  test('four keep one Crawl-delay and download once, while Redis is stopped and restarted part-way', async () => {
    const [redis, site] = [await startRedis(), await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 0.25' })];
    const starting = [];
    const barrier = await startSite({
      '*': (_request, response) => starting.push(response) === 4 && starting.map((waiting) => waiting.end()),
    });
    const job = `
      const gate = createGate(shared);
      await client.ping();
      await fetch('${barrier.url('/')}');
      for (let done = 0; done < 3; ) {
        await gate.fetch('${site.url('/')}').then(() => done++, (error) => console.log(error.reason));
      }
      await gate.close();`;
    const workers = Promise.all([1, 2, 3, 4].map(() => runModule(workerSource(redis.url, job))));
    while (site.pageRequests().length < 6) await once(site.server, 'request');
    await redis.stop();
    await redis.start();

    expect((await workers).map(({ code }) => code)).toEqual([0, 0, 0, 0]);
    for (const { stdout } of await workers) expect(stdout).toMatch(/^(pacer-unavailable\n)*$/);
    expect(site.paths()).toEqual(['/robots.txt', ...Array(12).fill('/')]);
    expect(Math.min(...site.gaps())).toBeGreaterThan(250 * NOTING_SLACK);
    expect(site.gaps().sort((a, b) => a - b)[5]).toBeGreaterThanOrEqual(250);
  });

  test('one that is killed while it holds a download and a turn blocks nobody', async () => {
    const [redis, downloading, connecting] = [
      await startRedis(),
      await startSite({ '/robots.txt': hang }),
      await startSite(),
    ];
    const job = `
      const stuck = { dispatch: () => console.log('has the turn') };
      createGate(shared).check('${downloading.url('/')}');
      const robotsOverrides = { '${connecting.origin}': '' };
      await createGate({ ...shared, robotsOverrides }).fetch('${connecting.url('/')}', { dispatcher: stuck });`;
    const doomed = spawn(process.execPath, ['--input-type=module', '--eval', workerSource(redis.url, job)], {
      cwd: ROOT,
    });
    onTestFinished(() => void doomed.kill());
    await Promise.all([once(doomed.stdout, 'data'), once(downloading.server, 'request')]);
    doomed.kill('SIGKILL');
    await once(doomed, 'close');

    downloading.pages['/robots.txt'] = '';
    const gate = await sharedGate(redis.url, { robotsTimeoutMs: 900_000 });
    await Promise.all([gate.fetch(downloading.url('/')), gate.fetch(connecting.url('/'))]);
    expect([downloading.paths().at(-1), connecting.paths().at(-1)]).toEqual(['/', '/']);
  });

  test.each(['redis', 'ioredis'])('--cache works on %s alone, and exits if Redis is down', async (library) => {
    const [redis, site] = [await startRedis('--requirepass', 'secret'), await startSite()];
    const command = installedWith(library);
    const run = (name, password) =>
      command([name, '--cache', redis.url.replace('//', `//:${password}@`), site.url('/')]);
    // `get` would wait a quarter of a minute for Redis to come back, and the soak covers that.
    const [first, second, wrong] = await Promise.all([
      run('get', 'secret'),
      run('get', 'secret'),
      run('check', 'wrong-secret'),
    ]);
    for (const result of [first, second]) expect(result).toMatchObject({ code: 0, stdout: 'ok', stderr: '' });
    expect(wrong).toMatchObject({ code: 0, stderr: expect.stringMatching(/cache failed.*WRONGPASS/) });
    expect(wrong.stderr).not.toContain('secret');
    await redis.stop();
    expect(await run('check', 'secret')).toMatchObject({ code: 0, stderr: expect.stringContaining('ECONNREFUSED') });
    expect(site.pageRequests()).toHaveLength(2);
  });

  test('a connection of our own comes back after a restart', async () => {
    const [redis, site] = [await startRedis(), await startSite()];
    const gate = await sharedGate(redis.url);
    await gate.fetch(site.url('/1'));
    await redis.stop();
    expect((await refusalOf(gate.fetch(site.url('/2')))).reason).toBe('pacer-unavailable');
    await redis.start();
    await gate.fetch(site.url('/3'));
    expect(site.paths()).toEqual(['/robots.txt', '/1', '/3']);
  });

  test('a dry run shares its download too', async () => {
    const [redis, site] = [await startRedis(), await startSite()];
    await runCli(['check', '--cache', redis.url, '--agent', 'TestBot/1.0', site.url('/')]);
    await (await sharedGate(redis.url)).check(site.url('/'));
    expect(site.paths()).toEqual(['/robots.txt']);
  });
});
