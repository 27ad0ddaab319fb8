import { describe, expect, test } from 'vitest';
import { accountOf } from '../../../src/pacing/buckets.js';
import { diskCache, diskPacer } from '../../../src/stores/disk.js';
import { startApi } from '../../support/api.js';
import { openGate, refusalOf } from '../../support/gate.js';
import { makeFolder } from '../../support/process.js';
import { redirect, reply, startSite } from '../../support/site.js';
import { as, HUB, keepsLimits, numbered, ONE_BUCKET, outcomes, workers } from './keeps-limits.js';

describe('in one gate', () =>
  keepsLimits(() => {
    const gate = openGate();
    return () => gate;
  }));
describe('in gates that share a folder', () => keepsLimits(() => workers(diskPacer(makeFolder()))));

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
  ['a 429 whose bucket has reset already', 429, { ratelimit: '"api";r=0;t=0' }, true],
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
