import { expect, test } from 'vitest';
import { spentForMs } from '../../../src/pacing/published-limits.js';
import { retryAfterMs } from '../../../src/pacing/responses.js';
import { openGate, refusalOf } from '../../support/gate.js';
import { reply, startSite } from '../../support/site.js';
import { expectRetryIn, HOUR_MS } from './support.js';

const NOW = Date.UTC(2026, 0, 5, 12);
const IN_30_S = new Date(NOW + 30_000);
const spent = (reset, name = 'x-ratelimit', remaining = '0') => ({
  [`${name}-remaining`]: remaining,
  [`${name}-reset`]: String(reset),
});

test.each([
  [{ 'retry-after': '30' }, 30],
  [{ 'retry-after': '5', ...spent(30) }, 5],
  [{ 'retry-after': 'soon', ...spent(30) }, 30],
  [spent(IN_30_S / 1000), 30],
  [spent(+IN_30_S, 'x-rate-limit'), 30],
  [spent(30, 'ratelimit', '0.0'), 30],
  [spent(IN_30_S.toISOString()), 30],
  [spent(IN_30_S.toUTCString()), 30],
  [{ ratelimit: '"minute";r=0;t=30, "day";r=5;t=9000' }, 30],
  [{ ratelimit: ['"a";r=0;t=10', '"b";r=0;t=30'] }, 30],
  [{ ratelimit: 'limit=10, remaining=0, reset=30' }, 30],
  [{ 'retry-after': '9'.repeat(400) }, 86_400],
  [spent(9e18), 86_400],
  [spent('2, 1419704', 'x-ratelimit', '0, 1985'), 2],
  [spent('2,600', 'x-ratelimit', '1,0'), 600],
  [{ ...spent('1, 600', 'x-ratelimit', '49, 0'), 'x-ratelimit-limit': '50, 0' }, 0],
  [spent('2s'), 2],
  [spent('1h6m0.5s'), 3960.5],
  [spent('20ms'), 0.02],
  [{ 'x-ratelimit-remaining-requests': '0', 'x-ratelimit-reset-requests': '6m0s' }, 360],
  [{ 'a-ratelimit-requests-remaining': '0', 'a-ratelimit-requests-reset': IN_30_S.toISOString() }, 30],
  [spent(30, 'ratelimit', '0;w=21600'), 30],
  [{ age: '0', ...spent(30) }, 30],
  [{ age: '7200', ...spent(1800) }, 0],
  [{ age: '7200', ratelimit: '"a";r=0;t=1800', 'retry-after': '1800' }, 0],
  [{ age: '10', 'retry-after': '30' }, 20],
  ...[
    spent(30, 'x-ratelimit', '1'),
    spent(30, 'x-ratelimit', ''),
    spent(-5),
    spent('soon'),
    spent(NOW / 1000 - 5),
    spent(''),
  ].map((headers) => [headers, 0]),
  ...['"a";r=0', '"a";r=0;t="x"', '"a";r=0;t=-3', '((', 'remaining=0'].map((ratelimit) => [{ ratelimit }, 0]),
])('%j asks for a pause of %i s', (headers, seconds) => {
  const head = { status: 200, headers: { date: new Date(NOW).toUTCString(), ...headers } };
  expect(Math.max(retryAfterMs(head), spentForMs(head))).toBe(seconds * 1000);
});

test.each([
  [200, { 'retry-after': '3600' }],
  [403, { 'retry-after': '3600' }],
  [200, spent(3600)],
  [404, { ratelimit: '"hour";r=0;t=3600' }],
])('a %i with %j holds the next page', async (status, headers) => {
  const [site, gate] = [await startSite({ '/1': reply(status, '', headers) }), openGate()];
  expect((await gate.fetch(site.url('/1'))).status).toBe(status);
  expectRetryIn(await refusalOf(gate.fetch(site.url('/2'))), HOUR_MS);
  expect(site.paths()).toEqual(['/robots.txt', '/1']);
});

test.each([
  [{ 'x-vercel-mitigated': 'challenge' }, 'robots-unreachable'],
  [{ 'retry-after': '1' }, 'robots-unreachable'],
  [spent(1), 'robots-unreachable'],
  [{}, 'no-robots-txt'],
])('a robots.txt that answers 403 with %j is %s', async (headers, reason) => {
  const site = await startSite({ '/robots.txt': reply(403, '', headers) });
  expect((await openGate().check(site.url('/private'))).reason).toBe(reason);
});

test("Vercel's challenge closes a page", async () => {
  const [site, gate] = [await startSite({ '/a': reply(403, '', { 'x-vercel-mitigated': 'challenge' }) }), openGate()];
  await gate.fetch(site.url('/a'));
  expect((await refusalOf(gate.fetch(site.url('/a')))).reason).toBe('challenged');
});
