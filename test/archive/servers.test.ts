import { Agent } from 'undici';
import { expect, onTestFinished, test, vi } from 'vitest';
import { gateDispatcher } from '../../src/clients/undici/index.js';
import { owned } from '../clients/support/undici.js';
import { startSite } from '../support/site.js';
import { archivingGate, auditOf, replayingGate } from './support.js';

// A staging server is asked under the real site's Host header, so both have the same URLs in the log.

async function twoServers(ofStaging, ofReal) {
  const [staging, real] = [await startSite(ofStaging), await startSite(ofReal)];
  const get = (gate, { origin }, path) =>
    gateDispatcher(gate, owned(new Agent()))
      .request({ origin, path, method: 'GET', headers: { host: new URL(real.origin).host } })
      .then(({ body }) => body.text())
      .catch(({ reason }) => reason);
  return { staging, real, get };
}

const CLOSED = { '/robots.txt': 'User-agent: *\nDisallow: /b' };

test('a replay gives each server its own pages, refusals and robots.txt', async () => {
  const { staging, real, get } = await twoServers({ ...CLOSED, '/a': 'draft' }, { '/a': 'A', '/b': 'B' });
  async function program(gate) {
    const answers = [];
    for (const server of [real, staging]) for (const path of ['/a', '/b']) answers.push(await get(gate, server, path));
    return [...answers, (await gate.check(real.url('/b'))).allowed];
  }
  const { gate, dir } = await archivingGate();
  for (const each of [gate, await replayingGate(dir)]) {
    expect(await program(each)).toEqual(['A', 'B', 'draft', 'disallowed', true]);
  }
});

test("a 304 never stands for the other server's copy", async () => {
  const page =
    (text) =>
    ({ headers }, response) =>
      response.writeHead(headers['if-none-match'] ? 304 : 200, { etag: '"1"' }).end(text);
  const { staging, real, get } = await twoServers({ '/a': page('draft') }, { '/a': page('A') });
  const { gate } = await archivingGate({ revalidate: true });
  for (const _round of [1, 2]) {
    expect([await get(gate, staging, '/a'), await get(gate, real, '/a')]).toEqual(['draft', 'A']);
  }
  expect(real.pageRequests().map(({ headers }) => headers['if-none-match'])).toEqual([undefined, '"1"']);
});

test("the audit holds a request to its own server's files", async () => {
  const reserved = { '/.well-known/tdmrep.json': '[{"location":"/","tdm-reservation":1}]' };
  const { staging, real, get } = await twoServers({ ...CLOSED, ...reserved }, { '/a': 'A', '/b': 'B' });
  const { gate, dir } = await archivingGate({ uses: ['ai-train'] });
  onTestFinished(() => void vi.useRealTimers());
  vi.useFakeTimers({ toFake: ['Date'], shouldAdvanceTime: true });
  await get(gate, real, '/a');
  vi.setSystemTime(Date.now() + 1000);
  expect(await get(gate, staging, '/a')).toBe('use-reserved');
  vi.setSystemTime(Date.now() + 120_000);
  expect(await get(gate, real, '/b')).toBe('B');
  await gate.close();
  expect(await auditOf(dir)).toMatchObject({ ok: true, findings: [] });
});
