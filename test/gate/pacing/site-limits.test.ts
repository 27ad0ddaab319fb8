import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { accountOf } from '../../../src/pacing/buckets.js';
import { diskCache, diskPacer } from '../../../src/stores/disk.js';
import { redisPacer } from '../../../src/stores/redis.js';
import { connect, describeWithRedis, startRedis } from '../../stores/redis-server.js';
import { startApi } from '../../support/api.js';
import { openGate, refusalOf } from '../../support/gate.js';
import { makeFolder } from '../../support/process.js';
import { redirect, reply, startSite } from '../../support/site.js';
import { expectRetryIn, HOUR_MS } from './support.js';

const as = (token) => ({ headers: { Authorization: `Bearer ${token}` } });
const numbered = (count, prefix = '/items/') => Array.from({ length: count }, (_, index) => prefix + index);
const exceptRobots = (bucketOf) => (path) => (path === '/robots.txt' ? null : bucketOf(path));
const ONE_BUCKET = exceptRobots(() => 'core');
const GITHUB = exceptRobots((path) => /^\/(graphql|search)/.exec(path)?.[1] ?? 'core');
const HUB = exceptRobots((path) => (path.startsWith('/api/') ? 'api' : path.includes('/resolve/') ? 'files' : 'pages'));

/** The status of each request, or the reason why it was refused. */
const outcomes = (requests) =>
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
function keepsLimits(openGates) {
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
function workers(pacer) {
  const cache = diskCache(makeFolder());
  const gates = [1, 2, 3].map(() => openGate({ pacer, cache }));
  return () => gates[gates.push(gates.shift()) - 1];
}

describe('in one gate', () =>
  keepsLimits(() => {
    const gate = openGate();
    return () => gate;
  }));
describe('in gates that share a folder', () => keepsLimits(() => workers(diskPacer(makeFolder()))));
describeWithRedis('in gates that share Redis', () =>
  keepsLimits(async () => workers(redisPacer(await connect('redis', (await startRedis()).url)))),
);

test('requests that wait for a bucket go in order, and hold up no others', async () => {
  const api = await startApi({ style: 'ietf', bucketOf: HUB, limitOf: () => 3, windowMs: 900 });
  const gate = openGate({ maxPending: 1 });
  const paths = [...numbered(6, '/api/'), '/org/model'];
  await Promise.all(paths.map((path) => gate.fetch(api.url(path))));
  expect(api.paths().slice(1)).toEqual([...paths.slice(0, 3), '/org/model', ...paths.slice(3, 6)]);
});

test('a request that waits for a limit shows in the stats, and ends with its signal or its gate', async () => {
  const api = await startApi({ bucketOf: ONE_BUCKET, limitOf: () => 1 });
  const [gate, controller] = [openGate({ maxDelayMs: Infinity }), new AbortController()];
  await gate.fetch(api.url('/a'));
  const waits = [controller, {}, {}].map((init) =>
    gate.fetch(api.url('/a'), init).catch((error) => error.code ?? error),
  );
  await expect.poll(() => gate.stats()).toMatchObject({ waiting: 3, hosts: [{ pausedUntil: expect.any(Date) }] });
  controller.abort('mine');
  await gate.close();
  expect(await Promise.all(waits)).toEqual(['mine', 'ERR_GATE_CLOSED', 'ERR_GATE_CLOSED']);
});

test('what remains is counted down where later answers do not say', async () => {
  const [site, gate] = [await startSite({ '/start': reply(200, '', { ratelimit: '"all";r=2;t=3600' }) }), openGate()];
  await gate.fetch(site.url('/start'));
  await outcomes(numbered(10, '/').map((path) => gate.fetch(site.url(path))));
  expect(site.paths()).toEqual(['/robots.txt', '/start', '/0', '/1']);
});

test('after three unfamiliar paths have run into a spent bucket, the rest wait for it', async () => {
  const [api, gate] = [await startApi({ bucketOf: ONE_BUCKET, limitOf: () => 1 }), openGate()];
  await gate.fetch(api.url('/start/a'));
  await outcomes(numbered(10, '/').map((path) => gate.fetch(api.url(`${path}/a`))));
  expect(api.turnedAway).toHaveLength(3);
});

test.each([
  ['Retry-After', 403, { 'retry-after': '3600', ratelimit: '"api";r=0;t=3600' }, true],
  ['a 429 that names no bucket', 429, { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '3600' }, true],
  ['a 429 whose bucket is not spent', 429, { ratelimit: '"api";r=9;t=3600' }, true],
  ['a 429 that names a spent bucket', 429, { ratelimit: '"api";r=0;t=3600' }, false],
])('whether %s holds the whole host', async (_what, status, headers, holdsHost) => {
  const site = await startSite({ '/api/a': reply(status, '', headers) });
  const pauses = [];
  const gate = openGate({ pacer: { ...diskPacer(makeFolder()), pause: async (_host, ms) => pauses.push(ms) } });
  await gate.fetch(site.url('/api/a'), as('a'));
  expect(pauses.length > 0).toBe(holdsHost);
});

test('limits on an answer from a cache are ignored', async () => {
  const stale = { age: '7200', 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '1800' };
  const [site, gate] = [await startSite({ '*': reply(200, '', stale) }), openGate()];
  for (const path of ['/1', '/2']) expect((await gate.fetch(site.url(path))).status).toBe(200);
});

test.each([
  [{ 'X-API-Key': 'a' }, { 'x-api-key': 'b' }, false],
  [{ 'PRIVATE-TOKEN': 'a' }, {}, false],
  ['?api_key=a', '?api_key=b', false],
  ['?page=1&api_key=a', '?api_key=a&page=2', true],
  [{ cookie: 'a', 'x-csrf-token': 'a' }, {}, true],
  [
    { authorization: 'OAuth oauth_token="a", oauth_nonce="1"' },
    { Authorization: 'OAuth oauth_nonce="2", oauth_token="a"' },
    true,
  ],
  [{ authorization: 'AWS4 Credential=A/1, Signature=1' }, { authorization: 'AWS4 Credential=B/1, Signature=1' }, false],
])('whether %j and %j are one account', (a, b, same) => {
  const account = (given) =>
    accountOf(
      typeof given === 'string'
        ? { url: new URL(`http://a.test/${given}`), headers: {} }
        : { url: new URL('http://a.test/'), headers: given },
    );
  expect(account(a) === account(b)).toBe(same);
});

describe('while the anonymous limit is spent', () => {
  const CLOSED = 'User-agent: *\nDisallow: /closed';
  const start = (options = {}) =>
    startApi({
      limitOf: (_bucket, token) => (token && !token.endsWith('spent') ? 100 : 0),
      pages: { '/robots.txt': CLOSED },
      ...options,
    });
  const tokensSentTo = (site, path = '/robots.txt') =>
    site.received.filter((each) => each.path === path).map(({ headers }) => headers.authorization);

  test.each([
    ['github', 403],
    ['plain', 403],
    ['ietf', 429],
  ])("robots.txt is asked for once more with the request's Authorization: %s", async (style, overStatus) => {
    const [api, gate] = [await start({ style, overStatus }), openGate()];
    const requests = ['/a', '/b', '/closed'].map((path) => gate.fetch(api.url(path), as('a')));
    expect(await outcomes(requests)).toEqual([200, 200, 'disallowed']);
    expect((await gate.check(api.url('/closed'))).reason).toBe('disallowed');
    expect(tokensSentTo(api)).toEqual([undefined, 'Bearer a']);
  });

  test('a failure that an anonymous run or another token met does not bind a token', async () => {
    const [api, dir] = [await start(), makeFolder()];
    const run = (init) => {
      const gate = openGate({ cache: diskCache(dir), pacer: diskPacer(dir) });
      return outcomes([gate.fetch(api.url('/a'), init).finally(gate.close)]);
    };
    const results = [await run({}), await run(as('spent')), await run(as('a')), await run(as('b'))];
    expect(results.flat()).toEqual(['robots-unreachable', 'robots-unreachable', 200, 200]);
    expect(tokensSentTo(api)).toEqual([undefined, 'Bearer spent', 'Bearer a']);
  });

  test.each([401, 403])('a token that gets a %i does not open the site, and is not sent again', async (status) => {
    const [api, gate] = [await start({ pages: { '/robots.txt': reply(status) } }), openGate()];
    for (const _ of [1, 2])
      expect((await refusalOf(gate.fetch(api.url('/a'), as('a')))).reason).toBe('robots-unreachable');
    expect(api.paths()).toEqual(['/robots.txt', '/robots.txt']);
  });

  test('the token goes to its own origin only', async () => {
    const [other, pages] = [await startSite(), { '/files/rules': CLOSED }];
    const api = await start({ pages, bucketOf: (path) => (path === '/files/rules' ? null : 'core') });
    Object.assign(pages, { '/robots.txt': redirect(other.url('/moved')) });
    other.pages['/moved'] = redirect(api.url('/files/rules'));
    expect((await refusalOf(openGate().fetch(api.url('/closed'), as('a')))).reason).toBe('disallowed');
    expect([tokensSentTo(other, '/moved'), tokensSentTo(api, '/files/rules')]).toEqual([[undefined], [undefined]]);
  });

  test('the side files are read with the token too', async () => {
    const api = await start({ pages: { '/.well-known/tdmrep.json': '[{"location":"/a","tdm-reservation":1}]' } });
    const gate = openGate({ uses: ['ai-input'] });
    expect(await outcomes(['/a', '/b'].map((path) => gate.fetch(api.url(path), as('a'))))).toEqual([
      'use-reserved',
      200,
    ]);
  });

  test('only then', async () => {
    const site = await startSite({ '/robots.txt': reply(403, '', { 'retry-after': '3600' }) });
    await refusalOf(openGate().fetch(site.url('/a'), as('a')));
    expect(tokensSentTo(site)).toEqual([undefined]);
  });
});
