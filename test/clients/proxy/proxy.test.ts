import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import net from 'node:net';
import { dirname, join } from 'node:path';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { WebSocket } from 'undici';
import { describe, expect, test, vi } from 'vitest';
import { startProxy } from '../../../src/proxy/index.js';
import { openGate, refusalOf } from '../../support/gate.js';
import { reply, startSite } from '../../support/site.js';
import { openTestProxy, ROBOTS, TLS } from './support.js';

const PAGE = 'Write to ada@example.org today.';

describe.each([
  ['HTTP', undefined],
  ['HTTPS', TLS],
])('over %s', (_name, tls) => {
  test('a refusal is a 403 with the reason', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS }, tls);
    const { request, gate } = await openTestProxy();
    const { statusCode, headers, body } = await request(site.url('/private'));
    expect([statusCode, headers['cache-control']]).toEqual([403, 'no-store']);
    expect(headers['proxy-status']).toMatch(/^gated-fetch; error=http_request_denied; details="Not fetched/);
    expect(await body.text()).toBe((await refusalOf(gate.fetch(site.url('/private')))).message);
    expect(site.paths()).toEqual(['/robots.txt']);
  });

  test('a WebSocket handshake is judged', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS }, tls);
    const upgrades = [];
    site.server.on('upgrade', ({ url, headers }, socket) => {
      upgrades.push([url, headers['user-agent']]);
      const key = `${headers['sec-websocket-key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`;
      const accept = createHash('sha1').update(key).digest('base64');
      socket.write(
        `HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`,
      );
      socket.once('data', () => socket.end(Buffer.from('\x81\x04pong', 'latin1')));
    });
    const { agent: dispatcher } = await openTestProxy();
    const socket = new WebSocket(site.url('/live'), { dispatcher });
    socket.onopen = () => socket.send('ping');
    expect((await once(socket, 'message'))[0].data).toBe('pong');
    await once(new WebSocket(site.url('/private'), { dispatcher }), 'error');
    expect(upgrades).toEqual([['/live', expect.stringMatching(/TestBot/)]]);
  });
});

test('a page that reserves a declared use is a 403 too', async () => {
  const site = await startSite({ '/page': reply(200, 'reserved words', { 'tdm-reservation': '1' }) });
  const { request } = await openTestProxy({ uses: ['ai-train'] });
  const { statusCode, body } = await request(site.url('/page'));
  expect([statusCode, await body.text()]).toEqual([403, expect.stringContaining(site.url('/page'))]);
  expect(site.paths()).toContain('/page');
});

test.each([
  [{ maxBodyBytes: 5 }, PAGE, 'http_response_body_size'],
  [{ timeoutMs: 50 }, () => {}, 'http_response_timeout'],
])('past %j, the 502 says which limit', async (limit, page, type) => {
  const site = await startSite({ '/page': page });
  const { statusCode, headers } = await (await openTestProxy(limit)).request(site.url('/page'));
  expect([statusCode, headers['proxy-status']]).toEqual([502, expect.stringContaining(`error=${type};`)]);
});

test('bodies stream both ways', async () => {
  const site = await startSite({}, TLS);
  site.server.removeAllListeners('request').on('request', (request, response) => {
    if (request.url === '/robots.txt') response.end();
    else request.pipe(response);
  });
  const { request } = await openTestProxy({ redact: false });
  const upload = new PassThrough();
  upload.write('first');
  const { body } = await request(site.url('/echo'), { method: 'PUT', body: upload });
  const chunks = body[Symbol.asyncIterator]();
  expect(String((await chunks.next()).value)).toBe('first');
  upload.end('second');
  expect(String((await chunks.next()).value)).toBe('second');
});

test('a tunnel that is not HTTP is closed with nothing dialled', async () => {
  const site = await startSite();
  const dialled = vi.fn();
  site.server.on('connection', dialled);
  const { proxy } = await openTestProxy();
  const socket = net.connect(Number(new URL(proxy.url).port), '127.0.0.1');
  socket.write(`CONNECT ${new URL(site.origin).host} HTTP/1.1\r\n\r\nSSH-2.0-test\r\n`);
  expect(await text(socket)).toBe('HTTP/1.1 200 Connection Established\r\n\r\n');
  expect(dialled).not.toHaveBeenCalled();
});

test('scripts, style sheets and git pass unchanged, and pages never do', async () => {
  const typed = (type) => reply(200, PAGE, { 'content-type': type });
  const site = await startSite({
    '/a.js': typed('text/javascript'),
    '/a.html': typed('text/html'),
    '/r/info/refs': typed('application/x-git-upload-pack-advertisement'),
  });
  const { request, records } = await openTestProxy();
  const get = async (path, dest) =>
    (await request(site.url(path), { headers: { 'sec-fetch-dest': dest } })).body.text();
  expect([await get('/a.js', 'script'), await get('/r/info/refs', undefined)]).toEqual([PAGE, PAGE]);
  expect((await get('/a.js', 'empty')) + (await get('/a.html', 'script'))).not.toContain('ada@');
  expect(records.slice(1).map(({ redaction }) => redaction)).toEqual([
    'not-scanned',
    'not-scanned',
    'scanned',
    'scanned',
  ]);
});

test('no key is written, and close removes the files and leaves the gate open', async () => {
  const site = await startSite();
  const gate = openGate();
  const proxy = await startProxy(gate);
  const folder = dirname(proxy.caFile);
  const files = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isFile());
  expect(files.map(({ name }) => readFileSync(join(folder, name))).join()).not.toContain('PRIVATE KEY');
  await proxy.close();
  expect(existsSync(folder)).toBe(false);
  expect((await gate.fetch(site.url('/'))).status).toBe(200);
  await expect(startProxy(gate, { host: '0.0.0.0' })).rejects.toThrow('Unknown options.host');
});
