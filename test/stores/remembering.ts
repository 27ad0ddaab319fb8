import { expect, test } from 'vitest';
import { CHALLENGE, expectRetryIn, HOUR_MS, NOTING_SLACK } from '../gate/pacing/support.js';
import { openGate, refusalOf } from '../support/gate.js';
import { reply, startSite } from '../support/site.js';

/** One request by a new gate, as in a cron job. */
export async function runOnce(pacer, url, options = {}) {
  const gate = openGate({ pacer, ...options });
  return gate.fetch(url).finally(gate.close);
}

/** The tests that every shared pacer must pass. */
export function remembersAcrossRuns(openPacer) {
  test('a Retry-After, which binds robots.txt too', async () => {
    const [pacer, site] = [await openPacer(), await startSite({ '/': reply(429, '', { 'retry-after': '3600' }) })];
    await runOnce(pacer, site.url('/'));
    const refusal = await refusalOf(runOnce(pacer, site.url('/other')));
    expect([refusal.reason, site.paths()]).toEqual(['delay-too-long', ['/robots.txt', '/']]);
    expectRetryIn(refusal, HOUR_MS);
  });

  test('a quota, of an exempt origin too', async () => {
    const [pacer, site] = [await openPacer(), await startSite()];
    const options = { quotas: [{ origin: site.origin, requests: 3, perMs: HOUR_MS }] };
    await runOnce(pacer, site.url('/'), { ...options, exempt: [{ origin: site.origin, reason: 'our API' }] });
    const outcomes = await Promise.allSettled([1, 2, 3, 4].map(() => runOnce(pacer, site.url('/'), options)));
    const refusals = outcomes.flatMap(({ reason }) => reason ?? []);
    expect([site.pageRequests().length, ...refusals.map(({ reason }) => reason)]).toEqual([
      3,
      'delay-too-long',
      'delay-too-long',
    ]);
    expectRetryIn(refusals[0], HOUR_MS);
  });

  test('a quota that is waited out', async () => {
    const [pacer, site] = [await openPacer(), await startSite()];
    const quotas = [{ origin: site.origin, requests: 2, perMs: 500 }];
    await Promise.all([1, 2, 3, 4].map(() => runOnce(pacer, site.url('/'), { quotas })));
    const times = site.pageRequests().map(({ at }) => at);
    for (const index of [2, 3]) expect(times[index] - times[index - 2]).toBeGreaterThan(500 * NOTING_SLACK);
  });

  test('a back-off, which goes on doubling and easing', async () => {
    const [pacer, site, pauses] = [await openPacer(), await startSite({ '/busy': reply(503) }), []];
    const unpaused = { ...pacer, pause: async (_host, ms) => pauses.push(ms) };
    for (const path of ['/busy', '/busy', '/busy', '/', '/', '/busy']) await runOnce(unpaused, site.url(path));
    expect(pauses).toEqual([1000, 2000, 4000, 2000]);
  });

  test('challenges, and how many came in a row', async () => {
    const [pacer, site] = [await openPacer(), await startSite({ '*': CHALLENGE, '/ok': 'ok' })];
    for (const path of ['/1', '/ok', '/2', '/3']) await runOnce(pacer, site.url(path));
    expectRetryIn(await refusalOf(runOnce(pacer, site.url('/1'))), 24 * HOUR_MS);
    await runOnce(pacer, site.url('/4'));
    const asked = site.received.length;
    expect((await refusalOf(runOnce(pacer, site.url('/ok')))).reason).toBe('challenged');
    expect(site.received).toHaveLength(asked);
    expect((await runOnce(pacer, site.url('/ok'), { challengeTtlMs: 0 })).status).toBe(200);
  });

  test('the reading of robots.txt, under paceAfterRobots', async () => {
    const [pacer, site] = [await openPacer(), await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 3600' })];
    const first = openGate({ pacer, paceAfterRobots: true });
    await first.check(site.url('/')).finally(first.close);
    expectRetryIn(await refusalOf(runOnce(pacer, site.url('/'))), HOUR_MS);
  });
}
