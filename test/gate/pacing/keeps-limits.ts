import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { diskCache } from '../../../src/stores/disk.js';
import { startApi } from '../../support/api.js';
import { openGate, refusalOf } from '../../support/gate.js';
import { makeFolder } from '../../support/process.js';
import { reply, startSite } from '../../support/site.js';
import { expectRetryIn, HOUR_MS } from './support.js';

export const as = (token) => ({ headers: { Authorization: `Bearer ${token}` } });
export const numbered = (count, prefix = '/items/') => Array.from({ length: count }, (_, index) => prefix + index);
const exceptRobots = (bucketOf) => (path) => (path === '/robots.txt' ? null : bucketOf(path));
export const ONE_BUCKET = exceptRobots(() => 'core');
const GITHUB = exceptRobots((path) => /^\/(graphql|search)/.exec(path)?.[1] ?? 'core');
export const HUB = exceptRobots((path) =>
  path.startsWith('/api/') ? 'api' : path.includes('/resolve/') ? 'files' : 'pages',
);

/** The status of each request, or the reason why it was refused. */
export const outcomes = (requests) =>
  Promise.all(
    requests.map((request) =>
      request.then(
        ({ status }) => status,
        ({ reason }) => reason,
      ),
    ),
  );

/** Takes one call at a time and `limit` in any `intervalMs`, and says only that. */
async function startCrossref(limit, intervalMs) {
  const headers = { 'x-rate-limit-limit': limit, 'x-rate-limit-interval': `${intervalMs}ms`, 'x-concurrency-limit': 1 };
  const times = [];
  let busy = 0;
  const respond = async (_request, response) => {
    const recent = times.filter((at) => at > performance.now() - intervalMs).length;
    times.push(performance.now());
    response.writeHead(busy++ > 0 || recent >= limit ? 429 : 200, headers).flushHeaders();
    await sleep(10);
    busy--;
    response.end();
  };
  return startSite({ '/robots.txt': respond, '*': respond });
}

/** `nextGate` gives the gate for the next request: always the same, or one of several that share a pacer. */
export function keepsLimits(openGates) {
  test.each([
    ['github', GITHUB, 403, '/graphql', ['/graphql'], ['/repos/a/b', '/user', '/search/code']],
    ['github', GITHUB, 403, '/repos/a/b', ['/repos/c/d/issues'], ['/graphql', '/search/code']],
    ['ietf', HUB, 429, '/api/models/a', ['/api/datasets'], ['/org/model', '/org/model/resolve/main/f']],
    ['ietf', HUB, 429, '/org/m/resolve/main/a', ['/org/m/resolve/main/b'], ['/api/models']],
    ['plain', ONE_BUCKET, 403, '/a/b', ['/a/b', '/c/d', '/e'], []],
  ])('a spent bucket holds only its own requests: %s (%#)', async (style, bucketOf, overStatus, first, held, free) => {
    const limitOf = (bucket) => (bucket === bucketOf(first) ? 1 : 100);
    const [api, nextGate] = [await startApi({ style, bucketOf, limitOf, overStatus }), await openGates()];
    await nextGate().fetch(api.url(first));
    for (const path of free) expect((await nextGate().fetch(api.url(path))).status).toBe(200);
    for (const path of held) expectRetryIn(await refusalOf(nextGate().fetch(api.url(path))), HOUR_MS);
    expect(api.turnedAway).toEqual([]);
  });

  test.each(['github', 'plain'])('a spent limit holds only its own account: %s', async (style) => {
    const [api, nextGate] = [await startApi({ style, bucketOf: ONE_BUCKET, limitOf: () => 1 }), await openGates()];
    for (const init of [{}, as('a'), as('b')]) {
      expect((await nextGate().fetch(api.url('/a'), init)).status).toBe(200);
      expect((await refusalOf(nextGate().fetch(api.url('/a'), init))).reason).toBe('delay-too-long');
    }
  });

  test.each([
    [403, { 'x-ratelimit-resource': 'core', 'x-ratelimit-remaining': 0, 'retry-after': 3600 }],
    [429, { ratelimit: '"pages";r=0', 'retry-after': 3600 }],
    [429, { 'x-ratelimit-remaining': 0, 'x-ratelimit-reset-after': 3600 }],
  ])('a %i for the anonymous limit holds every anonymous request, and no account (%#)', async (status, fields) => {
    const respond = ({ headers }, response) =>
      response.writeHead(...(headers.authorization ? [200] : [status, fields])).end();
    const [site, nextGate] = [await startSite({ '*': respond }), await openGates()];
    await nextGate().fetch(site.url('/a/b'));
    expect((await nextGate().fetch(site.url('/a/b'), as('a'))).status).toBe(200);
    expectRetryIn(await refusalOf(nextGate().fetch(site.url('/c/d'))), HOUR_MS);

    const closed = await startSite({ '/robots.txt': respond });
    expect((await nextGate().fetch(closed.url('/'), as('a'))).status).toBe(200);
  });

  test("an account's Retry-After holds the host, whatever is spent", async () => {
    const site = await startSite({ '*': reply(429, '', { ratelimit: '"api";r=0', 'retry-after': 3600 }) });
    const nextGate = await openGates();
    await nextGate().fetch(site.url('/a/b'), as('a'));
    expectRetryIn(await refusalOf(nextGate().fetch(site.url('/c/d'), as('b'))), HOUR_MS);
  });

  test.each([
    ['ietf', 2, numbered(10)],
    ['ietf', 2, numbered(10, '/')],
    ['plain', 2, numbered(10)],
    ['github', 14, numbered(20)],
  ])('no more requests go than remain, and no fewer: %s, %i (%#)', async (style, remaining, paths) => {
    const api = await startApi({ style, bucketOf: ONE_BUCKET, limitOf: () => remaining + 1 });
    const nextGate = await openGates();
    await nextGate().fetch(api.url('/start'));
    const results = await outcomes(paths.map((path) => nextGate().fetch(api.url(path))));
    expect(results.filter((result) => result !== 'delay-too-long')).toEqual(Array(remaining).fill(200));
  });

  test('a short limit is waited out, window after window', async () => {
    const api = await startApi({ style: 'plain', bucketOf: ONE_BUCKET, limitOf: () => 2, windowMs: 150 });
    const nextGate = await openGates();
    await nextGate().fetch(api.url('/start'));
    expect(await outcomes(numbered(7).map((path) => nextGate().fetch(api.url(path))))).toEqual(Array(7).fill(200));
  });

  test('a published rate and concurrency are kept', async () => {
    const [api, nextGate] = [await startCrossref(5, 200), await openGates()];
    await nextGate()
      .fetch(api.url('/start'))
      .then((response) => response.text());
    expect(await outcomes(numbered(12).map((path) => nextGate().fetch(api.url(path))))).toEqual(Array(12).fill(200));
  });
}

/** Three workers in turn. They share robots.txt too, so that each makes no request of its own for it. */
export function workers(pacer) {
  const cache = diskCache(makeFolder());
  const gates = [1, 2, 3].map(() => openGate({ pacer, cache }));
  return () => gates[gates.push(gates.shift()) - 1];
}
