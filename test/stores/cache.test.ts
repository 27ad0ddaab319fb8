import { once } from 'node:events';
import { cpSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { createGate } from '../../src/index.js';
import { diskCache } from '../../src/stores/disk.js';
import { openGate, refusalOf } from '../support/gate.js';
import { makeFolder, ROOT } from '../support/process.js';
import { hang, reply, startSite } from '../support/site.js';

const ROBOTS = 'User-agent: *\nDisallow: /closed\n\nUser-agent: GPTBot\nDisallow: /';

function mapCache() {
  const [entries, calls] = [new Map(), []];
  const get = async (key) => calls.push('get') && entries.get(key);
  const set = async (key, value) => calls.push('set') && entries.set(key, value);
  return { entries, calls, get, set };
}

const filesIn = (dir) =>
  readdirSync(dir, { recursive: true })
    .map((name) => join(dir, name))
    .filter((path) => statSync(path).isFile());

describe("a caller's own cache", () => {
  test('holds the file and not verdicts, for each User-Agent, behind the one in the process', async () => {
    const [site, cache] = [await startSite({ '/robots.txt': ROBOTS }), mapCache()];
    const first = openGate({ cache, provider: 'none' });
    const decision = await first.check(site.url('/'));
    await first.check(site.url('/closed'));
    expect(cache.calls).toEqual(['get', 'set']);
    const other = await openGate({ cache, provider: 'openai' }).check(site.url('/'));
    expect([decision.allowed, other.allowed, other.robots]).toEqual([true, false, decision.robots]);
    expect(site.paths()).toHaveLength(1);
    await openGate({ cache, agent: 'Other' }).check(site.url('/'));
    expect(site.paths()).toHaveLength(2);
  });

  test("is not trusted past the reader's own robotsTtlMs, or when an entry has changed", async () => {
    const [site, cache] = [await startSite({ '/robots.txt': ROBOTS }), mapCache()];
    await openGate({ cache }).check(site.url('/'));
    for (const [key, entry] of cache.entries) cache.entries.set(key, entry.replace(/"file":"[^"]*"/, '"file":""'));
    expect((await openGate({ cache }).check(site.url('/closed'))).allowed).toBe(false);
    await sleep(5);
    await openGate({ cache, robotsTtlMs: 1 }).check(site.url('/'));
    expect(site.paths()).toHaveLength(3);
  });

  test('shares a failure, but not a download that close cut off', async () => {
    const [site, cache] = [await startSite({ '/robots.txt': hang }), mapCache()];
    const closing = openGate({ cache });
    closing.check(site.url('/')).catch(() => {});
    await once(site.server, 'request');
    await closing.close();
    expect(cache.entries.size).toBe(0);
    site.pages['/robots.txt'] = reply(500);
    await openGate({ cache }).check(site.url('/'));
    expect((await openGate({ cache }).check(site.url('/'))).reason).toBe('robots-unreachable');
    expect(site.paths()).toHaveLength(2);
  });

  test.each(['get', 'set', 'lock'])('whose %s fails gives a warning and a download', async (method) => {
    const site = await startSite({ '/robots.txt': ROBOTS });
    const cache = { ...mapCache(), [method]: () => JSON.parse('down') };
    const warned = once(process, 'warning');
    expect((await openGate({ cache }).check(site.url('/closed'))).reason).toBe('disallowed');
    expect((await warned)[0].message).toContain('The robots.txt cache failed');
  });
});

test("a caller's own pacer that answers nonsense lets nothing through", async () => {
  const site = await startSite();
  const nothing = async () => undefined as never;
  const gate = openGate({
    pacer: { take: nothing, release: nothing, pause: nothing, remember: nothing, recall: nothing },
  });
  expect((await refusalOf(gate.fetch(site.url('/')))).reason).toBe('pacer-unavailable');
  expect(() => createGate({ pacer: mapCache() as never })).toThrow('Invalid options.pacer');
  expect(() => createGate({ cache: {} as never })).toThrow('get and set');
});

describe('diskCache', () => {
  test('forgets an entry that has expired, and does not grow when one is replaced', async () => {
    const dir = makeFolder();
    const cache = diskCache(dir);
    for (const value of ['a', 'b', 'c']) await cache.set('key', value, 60_000);
    expect([await cache.get('key'), filesIn(dir).length]).toEqual(['c', 1]);
    await cache.set('key', 'd', 1);
    await sleep(5);
    expect(await cache.get('key')).toBeNull();
  });

  test('takes a damaged entry for a miss, and mends it', async () => {
    const [site, dir] = [await startSite({ '/robots.txt': ROBOTS }), makeFolder()];
    const run = async () => (await openGate({ cache: diskCache(dir) }).check(site.url('/closed'))).allowed;
    await run();
    for (const path of filesIn(dir)) writeFileSync(path, 'junk');
    expect([await run(), await run()]).toEqual([false, false]);
    expect(site.paths()).toHaveLength(2);
  });

  const copyOfVersion1 = () => {
    const dir = makeFolder();
    cpSync(join(ROOT, 'fixtures/disk-cache-1'), dir, { recursive: true });
    return dir;
  };

  test('reads the entries of version 1, and removes those that it replaces', async () => {
    const dir = copyOfVersion1();
    const cache = diskCache(dir);
    expect([await cache.get('live'), await cache.get('expired')]).toEqual(['High water at 06:12', null]);
    for (const key of ['live', 'expired']) await cache.set(key, 'new', 60_000);
    expect([await cache.get('live'), filesIn(dir).length]).toEqual(['new', 2]);
  });

  test.each(['content', 'index'])('takes damaged %s of version 1 for a miss', async (part) => {
    const dir = copyOfVersion1();
    for (const path of filesIn(dir)) if (path.includes(`${part}-v`)) writeFileSync(path, 'junk');
    expect(await diskCache(dir).get('live')).toBeNull();
  });
});
