import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { diskPacer } from '../../src/stores/disk.js';
import { CHALLENGE, HOUR_MS, NOTING_SLACK, settableClock } from '../gate/pacing/support.js';
import { refusalOf } from '../support/gate.js';
import { makeFolder, runCli, runModule } from '../support/process.js';
import { startSite } from '../support/site.js';
import { remembersAcrossRuns, runOnce } from './remembering.js';

const claim = (owner, fields = {}) => ({ host: 'h', owner, gapMs: 60_000, leaseMs: 60_000, waitedMs: 0, ...fields });

describe('diskPacer remembers', () => remembersAcrossRuns(() => diskPacer(makeFolder())));

describe('diskPacer', () => {
  test('keeps the pause and the line of a state that release 0.3.0 stored', async () => {
    const now = Date.now();
    const times = { now, sentAt: now, heldUntil: 0, heirSince: now - 1, heirUntil: now + HOUR_MS };
    const stateOf = (pausedUntil) =>
      JSON.stringify({ ...times, pausedUntil, gap: 0, holder: '', heir: 'old', pause: HOUR_MS });
    const pacer = diskPacer(
      makeFolder({ 'hosts-v1/paused/state-1.json': stateOf(now + HOUR_MS), 'hosts-v1/h/state-1.json': stateOf(0) }),
    );
    expect(await pacer.recall('paused', [])).toMatchObject({ retryAfterMs: HOUR_MS });
    expect((await pacer.take(claim('new', { gapMs: 0 }))).waitMs).toBeGreaterThan(0);
    expect(await pacer.take(claim('old', { gapMs: 0 }))).toEqual({ waitMs: 0 });
  });

  test('keeps the Crawl-delay between runs of the command, by flag or variable', async () => {
    const [dir, site] = [makeFolder(), await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 1.2' })];
    await Promise.all([
      runCli(['get', '--cache', dir, site.url('/')]),
      runCli(['get', site.url('/')], { env: { GATED_FETCH_CACHE: dir } }),
    ]);
    expect(site.gaps()).toHaveLength(1);
    expect(site.gaps()[0]).toBeGreaterThan(1200 * NOTING_SLACK);
  });

  test('gives each turn to one of the processes that race for it', async () => {
    const source = `
      import { diskPacer } from 'gated-fetch/disk';
      const pacer = diskPacer(${JSON.stringify(makeFolder())});
      for (let host = 0; host < 300; host++) {
        const { waitMs } = await pacer.take({ ...${JSON.stringify(claim(''))}, host: 'h' + host, owner: 'p' + process.pid });
        if (waitMs === 0) console.log(host);
      }`;
    const runs = await Promise.all([1, 2, 3].map(() => runModule(source)));
    const won = runs.flatMap(({ stdout }) => stdout.match(/\d+/g) ?? []);
    expect([won.length, new Set(won).size]).toEqual([300, 300]);
  });

  test('passes on the turn of a process that died, a gap after its lease', async () => {
    const [pacer, setClock] = [diskPacer(makeFolder()), settableClock()];
    await pacer.take(claim('dead', { leaseMs: 2000 }));
    setClock(2000);
    expect((await pacer.take(claim('next'))).waitMs).toBeGreaterThan(30_000);
    setClock(60_000);
    expect((await pacer.take(claim('next'))).waitMs).toBe(0);
  });

  test('loses no hour when the wall clock goes back', async () => {
    const [pacer, setClock] = [diskPacer(makeFolder()), settableClock()];
    await pacer.release(claim('a'), true);
    setClock(-HOUR_MS);
    expect((await pacer.take(claim('b'))).waitMs).toBeLessThan(61_000);
    setClock(61_000);
    expect((await pacer.take(claim('b'))).waitMs).toBe(0);
  });

  test("lifts a wall when the host's folder is deleted, and mends damaged files", async () => {
    const [dir, site] = [makeFolder(), await startSite({ '/wall': CHALLENGE })];
    const folder = join(dir, 'hosts-v1', new URL(site.origin).host.replace(':', '+'));
    const run = () => runOnce(diskPacer(dir), site.url('/wall'), { minDelayMs: 10 });
    await run();
    await refusalOf(run());
    rmSync(folder, { recursive: true });
    await run();
    const files = readdirSync(folder, { recursive: true }).filter((name) => name.endsWith('.json'));
    for (const name of files) writeFileSync(join(folder, name), '{"sentAt":');
    await run();
    expect(site.pageRequests()).toHaveLength(3);
  });

  test.each(['..', '.', '[::1]:80', `${'a'.repeat(300)}.test`])(
    'keeps the host %s in a folder of its own',
    async (host) => {
      const dir = makeFolder();
      await diskPacer(dir).pause(host, 1000);
      expect(readdirSync(dir, { recursive: true })).toHaveLength(3);
    },
  );

  test('is left out, with a warning, where --cache cannot be written', async () => {
    const [dir, site] = [makeFolder({ file: '' }), await startSite()];
    const result = await runCli(['get', '--cache', join(dir, 'file/cache'), site.url('/')]);
    expect(result).toMatchObject({ code: 0, stdout: 'ok', stderr: expect.stringContaining('paces on its own') });
  });
});
