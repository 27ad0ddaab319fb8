import { Agent } from 'undici';
import { expect, onTestFinished, test } from 'vitest';
import { openGate, recordingGate, refusalOf } from '../../support/gate.js';
import { reply, startSite } from '../../support/site.js';
import { fetchAll, NOTING_SLACK } from './support.js';

test('six requests await a slow host at most', async () => {
  const held = [];
  const [site, gate] = [await startSite({ '*': (_request, response) => held.push(response) }), openGate()];
  const all = fetchAll(gate, site, ['/1', '/2', '/3', '/4', '/5', '/6', '/7', '/8']);
  await expect.poll(() => held.length).toBe(6);
  expect(gate.stats()).toMatchObject({
    waiting: 2,
    hosts: [{ host: new URL(site.origin).host, waiting: 2, pausedUntil: null }],
  });
  site.pages['*'] = 'ok';
  for (const response of held) response.end();
  await all;
  expect(gate.stats()).toEqual({ fetched: 8, refused: 0, failed: 0, waiting: 0, hosts: [] });
});

test("by domain, subdomains share a queue, for robots.txt too, and a public suffix's do not", async () => {
  const site = await startSite({ '/stop': reply(429, '', { 'retry-after': '3600' }) });
  // Every name leads to the test's own server.
  const dispatcher = new Agent({
    connect: { autoSelectFamily: false, lookup: (_name, _options, done) => done(null, '127.0.0.1', 4) },
  });
  onTestFinished(() => dispatcher.destroy());
  const gate = openGate({ dispatcher, paceBy: 'domain', minDelayMs: 100 });
  const get = (host, path = '/') => gate.fetch(site.url(path).replace('127.0.0.1', host));
  const startedAt = performance.now();
  await Promise.all(['a', 'b', 'c.d'].map((name) => get(`${name}.tides.test`)));
  expect(site.received).toHaveLength(6);
  for (const [index, { at }] of site.received.entries())
    expect(at - startedAt).toBeGreaterThan(index * 100 * NOTING_SLACK);
  await get('one.co.uk', '/stop');
  expect((await refusalOf(get('www.one.co.uk'))).reason).toBe('delay-too-long');
  expect((await get('two.co.uk')).status).toBe(200);
});

test.each([
  ['gap', { minDelayMs: 400 }, {}],
  ['crawl-delay', {}, { '/robots.txt': 'User-agent: *\nCrawl-delay: 0.4' }],
  ['retry-after', {}, { '/1': reply(200, '', { 'retry-after': '0.4' }) }],
  ['rate-limit', {}, { '/1': reply(200, '', { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '0.4' }) }],
  ['backoff', { maxDelayMs: 400 }, { '/1': reply(503) }],
  ['max-rate', { maxRate: 1 }, {}],
  ['quota', { quotas: true }, {}],
])('a record tells of a wait for %s', async (waitedFor, options, pages) => {
  const site = await startSite(pages);
  const quotas = options.quotas && [{ origin: site.origin, requests: 1, perMs: 400 }];
  const { gate, records } = recordingGate({ ...options, quotas });
  for (const path of ['/1', '/2']) await gate.fetch(site.url(path));
  expect(records.slice(1)).toMatchObject([
    { durationMs: expect.any(Number) },
    { waitedFor, durationMs: expect.any(Number) },
  ]);
  expect(records[2].waitedMs).toBeGreaterThan(0);
});

test('a call that gives up in the queue is recorded as abandoned, and the stats show the pause', async () => {
  const site = await startSite({
    '/1': reply(429, '', { 'retry-after': '50' }),
    '/reset': ({ socket }) => socket.destroy(),
  });
  const { gate, records } = recordingGate();
  await gate.fetch(site.url('/reset')).catch(() => {});
  await gate.fetch(site.url('/1'));
  await expect(gate.fetch(site.url('/2'), { signal: AbortSignal.timeout(300) })).rejects.toMatchObject({
    name: 'TimeoutError',
  });
  const decision = { reason: 'abandoned', detail: expect.stringContaining('timeoutMs') };
  expect(records.at(-1)).toMatchObject({ kind: 'refusal', decision, waitedFor: 'retry-after', durationMs: null });
  expect(gate.stats()).toMatchObject({
    fetched: 1,
    refused: 1,
    failed: 1,
    waiting: 0,
    hosts: [{ pausedUntil: expect.any(Date) }],
  });
});
