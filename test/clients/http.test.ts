import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { gateAgents } from '../../src/clients/http/index.js';
import { asNotFetched } from '../../src/index.js';
import { openGate, recordingGate, refusalOf } from '../support/gate.js';
import { makeFolder } from '../support/process.js';
import { startProxy as startUpstream } from '../support/proxy.js';
import { hang, redirect, reply, startSite } from '../support/site.js';
import { loopbackOnly, ROBOTS, TLS } from './proxy/support.js';

function send(agents, url: string, options = {}, body = undefined) {
  const [module, agent] = url.startsWith('https') ? [https, agents.https] : [http, agents.http];
  return module.request(url, { agent, ...options }).end(body);
}
const responseTo = async (request) => (await once(request, 'response'))[0];

test("a request keeps its caller's TLS options, headers and body, and robots.txt gets the TLS options alone", async () => {
  const site = await startSite({ '/page': 'ada@example.org' }, { ...TLS, ca: TLS.cert, requestCert: true });
  const { gate, records } = recordingGate({ dispatcher: loopbackOnly({}) });
  const options = { ...TLS, ca: TLS.cert, method: 'POST', auth: 'me:secret', headers: { 'User-Agent': 'Other' } };
  expect(await text(await responseTo(send(gateAgents(gate), site.url('/page'), options, 'data')))).not.toContain(
    'ada@',
  );
  expect(
    site.received.map(({ headers, body }) => [headers['user-agent'], headers.authorization, String(body)]),
  ).toEqual([
    [expect.stringContaining('TestBot'), undefined, ''],
    [expect.stringContaining('TestBot'), `Basic ${btoa('me:secret')}`, 'data'],
  ]);
  expect(records.map(({ kind }) => kind)).toEqual(['robots', 'page']);
});

test("without TLS options a request leaves by the gate's dispatcher, and an unknown certificate is refused", async () => {
  const site = await startSite({}, TLS);
  const trusting = gateAgents(openGate({ dispatcher: loopbackOnly() }));
  expect(await text(await responseTo(send(trusting, site.url('/page'))))).toBe('ok');
  const refusal = await refusalOf(responseTo(send(gateAgents(openGate()), site.url('/page'))));
  expect(refusal.message).toMatch(/self.signed/);
});

test('a refusal is found again in an error that has only its code and message', async () => {
  const elsewhere = await startSite({ '/robots.txt': ROBOTS }, TLS);
  const site = await startSite({ '/robots.txt': redirect(elsewhere.url('/robots.txt')) });
  const refusal = await refusalOf(responseTo(send(gateAgents(openGate()), site.url('/private'), { ca: TLS.cert })));
  const copy = Object.assign(new Error(`request failed, reason: ${refusal.message}`), { code: refusal.code });
  expect(asNotFetched(copy)?.rule?.line).toBe(2);
  expect(asNotFetched(new Error(copy.message))).toBeUndefined();
  expect(site.pageRequests()).toEqual([]);
});

test('a Host header and a whole URL for a proxy are judged as the site that they name', async () => {
  const site = await startSite({ '/robots.txt': ROBOTS });
  const upstream = await startUpstream(site.origin);
  const agents = gateAgents(openGate());
  const named = await refusalOf(responseTo(send(agents, site.url('/private'), { headers: { host: 'a.test:80' } })));
  const proxied = await refusalOf(responseTo(send(agents, upstream.url, { path: 'http://b.test/private' })));
  expect([named.url, proxied.url]).toEqual(['http://a.test/private', 'http://b.test/private']);
  expect(site.received.map(({ headers, path }) => headers.host + path)).toEqual([
    'a.test:80/robots.txt',
    'b.test/robots.txt',
  ]);
  await expect(responseTo(send(agents, upstream.url, { method: 'CONNECT', path: 'b.test:443' }))).rejects.toThrow(
    'CONNECT',
  );
});

test('large bodies pass whole, and one that breaks off is an error', async () => {
  const bytes = Buffer.concat([Buffer.from('\x89PNG', 'latin1'), randomBytes(3_000_000)]);
  const site = await startSite({
    '/large': reply(200, bytes, { 'content-type': 'image/png' }),
    '/half': (_request, response) => response.write('half ', () => setTimeout(() => response.destroy(), 50)),
  });
  const agents = gateAgents(openGate());
  const received = await buffer(await responseTo(send(agents, site.url('/large'), { method: 'PUT' }, bytes)));
  expect([received.equals(bytes), site.received[1].body.equals(bytes)]).toEqual([true, true]);
  await expect(responseTo(send(agents, site.url('/half'))).then(text)).rejects.toThrow();
});

test('a timeout fires, and destroying the request hangs up on the site', async () => {
  const site = await startSite({ '/slow': hang });
  const hungUp = vi.fn();
  site.server.on('request', ({ url }, response) => url === '/slow' && response.on('close', hungUp));
  const request = send(gateAgents(openGate()), site.url('/slow'), { timeout: 50 }).on('error', () => {});
  await once(request, 'timeout');
  await vi.waitUntil(() => site.pageRequests().length > 0, 10_000);
  request.destroy();
  await vi.waitUntil(() => hungUp.mock.calls.length > 0, 10_000);
  expect(hungUp).toHaveBeenCalledOnce();
});

test('a WebSocket handshake gives the connection', async () => {
  const site = await startSite();
  site.server.on('upgrade', (_request, socket) => {
    socket.write('HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n');
    socket.pipe(socket);
  });
  const headers = { connection: 'Upgrade', upgrade: 'websocket' };
  const [, socket] = await once(send(gateAgents(openGate()), site.url('/live'), { headers }), 'upgrade');
  socket.write('echo');
  expect(String((await once(socket, 'data'))[0])).toBe('echo');
  socket.destroy();
});

test('under publicOnly a private address is refused, and so is a request that says how to connect', async () => {
  const site = await startSite();
  const agents = gateAgents(openGate({ publicOnly: true }));
  expect((await refusalOf(responseTo(send(agents, site.url('/page'))))).reason).toBe('private-address');
  for (const options of [{ localAddress: '127.0.0.1' }, { path: 'http://site.test/page' }])
    await expect(responseTo(send(agents, site.url('/page'), options))).rejects.toThrow('hides the address');
  expect(site.paths()).toEqual([]);
});

describe('after a redirect to the other protocol', () => {
  const { addRequest } = http.Agent.prototype;
  const isPatched = () => http.Agent.prototype.addRequest !== addRequest;

  async function start() {
    const target = await startSite({ '/there': 'ada@example.org' });
    const site = await startSite({ '/': redirect(target.url('/there')) }, TLS);
    const gate = openGate();
    const agents = gateAgents(gate);
    return { gate, agents, there: target.url('/there'), request: send(agents, site.url('/'), { ca: TLS.cert }) };
  }

  test.each(['neither agent', 'the other agent'])('a library that follows with %s is gated', async (given) => {
    const { agents, there, request } = await start();
    const followed = new Promise((resolve) => {
      request.on('response', async (response) => {
        await text(response);
        await sleep(5);
        resolve(responseTo(send(given === 'neither agent' ? {} : agents, there)));
      });
    });
    expect([await text(await followed), isPatched()]).toEqual(['email-withheld', false]);
  });

  test("the program's own request for that URL is left alone, and close() leaves no patch", async () => {
    const { gate, there, request } = await start();
    (await responseTo(request)).resume();
    expect(await text(await responseTo(send({}, there)))).toBe('ada@example.org');
    await gate.close();
    expect([await text(await responseTo(send({}, there))), isPatched()]).toEqual(['ada@example.org', false]);
  });
});

test("a Unix socket's robots.txt counts for that socket alone", async () => {
  const [folder, agents] = [makeFolder(), gateAgents(openGate())];
  const get = async (name, robots) => {
    const server = http.createServer(({ url }, response) => response.end(url === '/robots.txt' ? robots : 'ok'));
    await once(server.listen(join(folder, name)), 'listening');
    onTestFinished(() => void server.close());
    return text(await responseTo(send(agents, 'http://localhost/private', { socketPath: join(folder, name) })));
  };
  expect(await get('open', '')).toBe('ok');
  expect((await refusalOf(get('closed', ROBOTS))).reason).toBe('disallowed');
});

test('a download that verbatim names stays so through the redirects that the library follows, once', async () => {
  const cdn = await startSite({ '/blob': 'ada@example.org' });
  const hub = await startSite({ '/file': redirect('/on'), '/on': redirect(cdn.url('/blob')) });
  const agents = gateAgents(openGate({ verbatim: [hub.url('/file')] }));
  const get = async (url) => {
    const response = await responseTo(send(agents, url));
    const body = await text(response);
    return response.headers.location ? get(new URL(response.headers.location, url).href) : body;
  };
  expect([await get(hub.url('/file')), await get(cdn.url('/blob'))]).toEqual(['ada@example.org', 'email-withheld']);
});
