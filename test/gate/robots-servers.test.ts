import { once } from 'node:events';
import { Agent } from 'undici';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { gateDispatcher } from '../../src/clients/undici/index.js';
import { owned } from '../clients/support/undici.js';
import { openGate, refusalOf } from '../support/gate.js';
import { hang, reply, startSite } from '../support/site.js';
import { TLS } from '../support/tls.js';

const CLOSED = 'User-agent: *\nDisallow: /';

function sharedCache() {
  const entries = new Map();
  return { get: async (key) => entries.get(key), set: async (key, value) => entries.set(key, value) };
}

describe('under a Host header, a file counts only for the server that sent it', () => {
  const getFrom = (gate, server, site) =>
    gateDispatcher(gate, owned(new Agent()))
      .request({ origin: server.origin, path: '/a', method: 'GET', headers: { host: new URL(site.origin).host } })
      .then(({ body }) => body.text());

  test('in the process and in a shared cache', async () => {
    const [staging, real, cache] = [await startSite(), await startSite({ '/robots.txt': CLOSED }), sharedCache()];
    const gate = openGate({ cache });
    await getFrom(gate, staging, real);
    await refusalOf(openGate({ cache }).fetch(real.url('/a')));
    await refusalOf(gate.fetch(real.url('/a')));
    await getFrom(openGate({ cache }), staging, real);
    expect([staging.paths(), real.paths()]).toEqual([['/robots.txt', '/a', '/a'], ['/robots.txt']]);
  });

  test("the real site's file does not open another server, even while it is being read", async () => {
    const [staging, real, gate] = [await startSite({ '/robots.txt': CLOSED }), await startSite(), openGate()];
    await Promise.all([gate.fetch(real.url('/a')), refusalOf(getFrom(gate, staging, real))]);
    expect(staging.paths()).toEqual(['/robots.txt']);
  });

  test('and so does a side file', async () => {
    const real = await startSite({ '/.well-known/tdmrep.json': '[{"location":"/","tdm-reservation":1}]' });
    const [staging, gate] = [await startSite(), openGate({ uses: ['ai-train'] })];
    await getFrom(gate, staging, real);
    expect((await refusalOf(gate.fetch(real.url('/a')))).reason).toBe('use-reserved');
    expect(staging.paths()).toEqual(['/robots.txt', '/.well-known/tdmrep.json', '/ai.txt', '/a']);
  });
});

describe('a network error at first contact', () => {
  const reset = (request) => request.socket.resetAndDestroy();
  const closedSite = async () => {
    const site = await startSite();
    await once(site.server.close(), 'close');
    return site;
  };
  const cutOff = (request, response) => response.write('#', () => request.socket.end());

  test.each([
    ['ECONNRESET', () => startSite({ '/robots.txt': reset })],
    ['UND_ERR_SOCKET', () => startSite({ '/robots.txt': cutOff })],
    ['ECONNREFUSED', closedSite],
    ['DEPTH_ZERO_SELF_SIGNED_CERT', () => startSite({}, TLS)],
  ])('is the cause of the refusal, in each gate that shares it: %s', async (code, start) => {
    const [site, cache] = [await start(), sharedCache()];
    const first = await refusalOf(openGate({ cache }).fetch(site.url('/a')));
    expect(first).toMatchObject({ reason: 'robots-unreachable', cause: { code } });
    expect(first.retryAt - new Date(first.robots.fetchedAt)).toBe(1000);
    expect((await refusalOf(openGate({ cache }).fetch(site.url('/a')))).cause).toMatchObject({ code });
  });

  test.each([
    ['a time-out', hang, 'TimeoutError'],
    ['an error status', reply(500), undefined],
    ['a body that cannot be decoded', reply(200, 'not gzip', { 'content-encoding': 'gzip' }), undefined],
  ])('is not %s, which holds for the minute', async (_what, page, causeName) => {
    const site = await startSite({ '/robots.txt': page });
    const gate = openGate({ robotsTimeoutMs: causeName ? 50 : 20_000 });
    const { cause, retryAt, robots } = await refusalOf(gate.fetch(site.url('/a')));
    expect([cause?.name, retryAt - new Date(robots.fetchedAt)]).toEqual([causeName, 60_000]);
  });

  test('holds for a second, doubling up to the minute, and an answer starts the count again', async () => {
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const [site, gate] = [await startSite({ '/robots.txt': reset }), openGate({ robotsTtlMs: 0 })];
    const waitOut = async () => {
      const { retryAt } = await refusalOf(gate.fetch(site.url('/a')));
      const seconds = (retryAt - Date.now()) / 1000;
      vi.setSystemTime(retryAt);
      return seconds;
    };
    for (const seconds of [1, 2, 4, 8, 16, 32, 60, 60]) expect(await waitOut()).toBe(seconds);
    site.pages['/robots.txt'] = '';
    expect((await gate.fetch(site.url('/a'))).status).toBe(200);
    site.pages['/robots.txt'] = reset;
    expect(await waitOut()).toBe(1);
  });
});
