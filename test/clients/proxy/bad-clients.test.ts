import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http2 from 'node:http2';
import net from 'node:net';
import { pipeline } from 'node:stream';
import tls from 'node:tls';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hang, startSite } from '../../support/site.js';
import { openTestProxy, ROBOTS, TLS } from './support.js';

const eventually = (check) => vi.waitFor(check, { timeout: 20_000 });
const closed = (socket) => new Promise((resolve) => (socket.closed ? resolve() : socket.on('close', resolve)));

/** All that arrives until the connection closes, cleanly or not. */
async function answerOn(socket) {
  let answer = '';
  await closed(socket.on('data', (chunk) => (answer = answer.concat(chunk.toString('latin1')))));
  return answer;
}

function* endless() {
  for (;;) yield Buffer.alloc(65_536, 'tide ');
}

/** A proxy, an HTTPS site, and raw connections to the proxy. */
async function setUp(pages = {}, options = {}) {
  const site = await startSite({ '/robots.txt': ROBOTS, ...pages }, TLS);
  const { proxy, request, records } = await openTestProxy(options);
  const { host } = new URL(site.origin);
  const connect = async (how = {}) => {
    const port = Number(new URL(proxy.url).port);
    const socket = net.connect({ port, host: '127.0.0.1', ...how }).on('error', () => {});
    onTestFinished(() => void socket.destroy());
    await once(socket, 'connect');
    return socket;
  };
  const tunnel = async () => {
    const socket = await connect();
    socket.write(`CONNECT ${host} HTTP/1.1\r\n\r\n`);
    await once(socket, 'data');
    return socket;
  };
  const secure = async (socket, ALPNProtocols = ['http/1.1']) => {
    const ca = readFileSync(proxy.caFile);
    const secured = tls.connect({ socket, host: '127.0.0.1', ca, ALPNProtocols }).on('error', () => {});
    await once(secured, 'secureConnect');
    return secured;
  };
  const open = async (where) => (where === 'in a tunnel' ? secure(await tunnel()) : connect());
  const carriesOn = async () => expect(await (await request(site.url('/after'))).body.text()).toBe('ok');
  return { site, proxy, records, host, connect, tunnel, secure, open, carriesOn };
}

const head = (line, ...fields) => [line, ...fields, 'Connection: close', '', ''].join('\r\n');

describe.each(['to the proxy', 'in a tunnel'])('a request %s', (where) => {
  test.each([
    ['that is not HTTP', () => '\0\x01\x02 tide\r\n\r\n', 400],
    ['with an unknown method', (url) => head(`TIDE ${url} HTTP/1.1`), 400],
    ['with an unknown version', (url) => head(`GET ${url} HTTP/7.1`), 400],
    ['with no URL', () => head('OPTIONS * HTTP/1.1'), 400],
    ['with a broken URL', () => head('GET http://[::1/ HTTP/1.1'), 400],
    ['for another protocol', () => head('GET ftp://127.0.0.1/ HTTP/1.1'), 400],
    ['with a broken header', (url) => head(`GET ${url} HTTP/1.1`, 'No colon'), 400],
    ['with a negative length', (url) => head(`POST ${url} HTTP/1.1`, 'Content-Length: -1'), 400],
    ['with two lengths', (url) => head(`POST ${url} HTTP/1.1`, 'Content-Length: 1', 'Content-Length: 2'), 400],
    [
      'with a length and chunks',
      (url) => head(`POST ${url} HTTP/1.1`, 'Content-Length: 1', 'Transfer-Encoding: chunked'),
      400,
    ],
    ['with an unknown expectation', (url) => head(`GET ${url} HTTP/1.1`, 'Expect: tide'), 417],
    ['with a URL of 200 KB', (url) => head(`GET ${url}${'a'.repeat(200_000)} HTTP/1.1`), 403],
    ['with 300 KB of headers', (url) => head(`GET ${url} HTTP/1.1`, `Cookie: ${'a'.repeat(300_000)}`), 431],
    ['to CONNECT with no port', () => head('CONNECT 127.0.0.1 HTTP/1.1'), 400],
    ['to CONNECT to port 99999', () => head('CONNECT 127.0.0.1:99999 HTTP/1.1'), 400],
  ])('%s is answered, and goes no further', async (_name, write, status) => {
    const { site, open, carriesOn } = await setUp();
    const socket = await open(where);
    socket.write(write(site.url('/page')));
    expect((await answerOn(socket)).slice(0, 12)).toBe(`HTTP/1.1 ${status}`);
    expect(site.pageRequests()).toEqual([]);
    await carriesOn();
  });
});

describe.each(['to the proxy', 'in a tunnel'])('a client that sends all before it reads, %s,', (where) => {
  // More than the kernel's buffers hold, so the write can end only if the proxy reads on after its answer.
  const FLOOD = 'a'.repeat(16 * 2 ** 20);
  const LENGTH = `Content-Length: ${FLOOD.length}`;
  const WEBSOCKET = ['Connection: Upgrade', 'Upgrade: websocket'];

  test.each([
    ['too many headers', (url) => head(`GET ${url} HTTP/1.1`, `Cookie: ${FLOOD}`), 431],
    ['a broken header', (url) => head(`POST ${url} HTTP/1.1`, 'No colon', LENGTH) + FLOOD, 400],
    ['a broken CONNECT', () => head('CONNECT 127.0.0.1 HTTP/1.1') + FLOOD, 400],
    ['a refused upload', (url) => head(`POST ${url} HTTP/1.1`, LENGTH) + FLOOD, 403],
    ['a refused upload, kept alive', (url) => `POST ${url} HTTP/1.1\r\n${LENGTH}\r\n\r\n${FLOOD}`, 403],
    ['a refused WebSocket', (url) => head(`GET ${url} HTTP/1.1`, ...WEBSOCKET) + FLOOD, 403],
  ])('gets the answer to %s', async (_name, write, status) => {
    const { site, open } = await setUp();
    const socket = await open(where);
    await promisify(socket.write).call(socket, write(site.url('/private')));
    expect(String(await once(socket, 'data')).slice(0, 12)).toBe(`HTTP/1.1 ${status}`);
    expect(site.pageRequests()).toEqual([]);
  });
});

describe('a connection that the proxy has ended', () => {
  test('takes no further request', async () => {
    const { site, connect, carriesOn } = await setUp();
    const socket = await connect({ allowHalfOpen: true });
    socket.write(`POST ${site.url('/private')} HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n`);
    await once(socket.resume(), 'end');
    await promisify(socket.write).call(socket, `tideGET ${site.url('/page')} HTTP/1.1\r\n\r\n`);
    await carriesOn();
    expect(site.paths()).toEqual(['/robots.txt', '/after']);
  });

  test('is dropped if its client falls silent and stays', async () => {
    const { proxy, connect } = await setUp();
    const accepted = [];
    const note = ({ socket }) => proxy.url.endsWith(`:${socket.localPort}`) && accepted.push(socket);
    subscribe('net.server.socket', note);
    onTestFinished(() => void unsubscribe('net.server.socket', note));
    const socket = await connect({ allowHalfOpen: true });
    socket.write('\0 tide\r\n\r\n');
    await once(socket.resume(), 'end');
    await eventually(() => expect(accepted.map(({ destroyed }) => destroyed)).toEqual([true]));
  });
});

test.each([
  ['a broken chunk', 'tide\r\n', 400],
  ['a chunk extension past 16 KiB', `4;${'a'.repeat(16_385)}\r\n`, 413],
])('a body with %s is answered, and leaves no connection to the site', async (_name, chunk, status) => {
  const { site, connect } = await setUp();
  const socket = await connect({ allowHalfOpen: true });
  const busy = new Promise((resolve) => site.server.on('request', (got) => got.url === '/page' && resolve(got.socket)));
  socket.write(`${head(`POST ${site.url('/page')} HTTP/1.1`, 'Transfer-Encoding: chunked')}4\r\ntide\r\n`);
  const upstream = await busy;
  socket.write(chunk);
  expect(String(await once(socket, 'data')).slice(0, 12)).toBe(`HTTP/1.1 ${status}`);
  await closed(upstream);
});

test('a broken request adds nothing to a response that has begun', async () => {
  const { tunnel, secure } = await setUp({
    '/begun': (_request, response) => response.writeHead(200, { 'content-type': 'text/plain' }).write('tide\n'),
  });
  const socket = await secure(await tunnel());
  socket.write('GET /begun HTTP/1.1\r\n\r\n');
  const answer = answerOn(socket);
  await once(socket, 'data');
  socket.write('\0 tide\r\n\r\n');
  expect((await answer).match(/HTTP\/1\.1 \d+/g)).toEqual(['HTTP/1.1 200']);
});

test('a request with bytes changed or cut off is answered or closed', async () => {
  const { site, tunnel, secure, carriesOn } = await setUp();
  const whole = `${head('POST /page HTTP/1.1', 'Transfer-Encoding: chunked', 'Expect: 100-continue')}4\r\ntide\r\n0\r\n\r\n`;
  const place = fc.nat(whole.length - 1);
  const damaged = fc.asyncProperty(
    fc.array(fc.tuple(place, fc.nat(255)), { maxLength: 3 }),
    place,
    async (changes, cut) => {
      const bytes = Buffer.from(whole);
      for (const [index, byte] of changes) bytes[index] = byte;
      const socket = await secure(await tunnel());
      expect(await answerOn(socket.end(bytes.subarray(0, bytes.length - cut)))).toMatch(/^(?:HTTP\/1\.1 \d{3} |$)/);
    },
  );
  await fc.assert(damaged, { numRuns: 60 });
  await carriesOn();
  expect(site.received.map(({ body }) => body.length).filter((length) => length > 4)).toEqual([]);
});

test('pipelined requests are answered in order, a refusal among them', async () => {
  const { tunnel, secure } = await setUp({ '/a': 'first', '/b': 'last' });
  const socket = await secure(await tunnel());
  socket.write(`GET /a HTTP/1.1\r\n\r\nGET /private HTTP/1.1\r\n\r\n${head('GET /b HTTP/1.1')}`);
  expect(await answerOn(socket)).toMatch(/first.*403.*Not fetched.*last/s);
});

describe('a tunnel', () => {
  const HALF_A_HELLO = Buffer.from([0x16, 3, 1, 2, 0, 1]);

  test.each([
    ['nothing', ''],
    ['half a TLS handshake', HALF_A_HELLO],
    ['a broken TLS handshake', Buffer.alloc(600, 0x16)],
    ['half a request', 'GET /page HT'],
    ['half an HTTP/2 preface', 'PRI * HTTP/2.0\r\n'],
  ])('whose client sends %s and then no more is closed, with nothing dialled', async (_name, bytes) => {
    const { site, tunnel, carriesOn } = await setUp();
    await answerOn((await tunnel()).end(bytes));
    expect(site.paths()).toEqual([]);
    await carriesOn();
  });

  test('that stalls holds up neither the others nor close', async () => {
    const { proxy, connect, tunnel, secure, carriesOn } = await setUp();
    const stalled = [await connect(), await tunnel(), await tunnel(), await secure(await tunnel())];
    stalled[2].write(HALF_A_HELLO);
    stalled[3].write('GET /page HT');
    await carriesOn();
    await Promise.all([proxy.close(), ...stalled.map(answerOn)]);
  });
});

describe.each(['destroy', 'resetAndDestroy'])('a client that vanishes by %s', (vanish) => {
  test.each([
    ['before the answer', 'GET /slow HTTP/1.1\r\n\r\n'],
    ['in its upload', 'POST /slow HTTP/1.1\r\nContent-Length: 1000\r\n\r\ntide'],
    ['in a download', 'GET /endless HTTP/1.1\r\n\r\n'],
    ['in a WebSocket handshake', 'GET /slow HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n'],
    ['with a second request in the pipe', 'GET /slow HTTP/1.1\r\n\r\nGET /endless HTTP/1.1\r\n\r\n'],
  ])('%s leaves a record, and no connection to the site', async (_name, request) => {
    const { site, records, tunnel, secure, carriesOn } = await setUp({
      '/slow': hang,
      '/endless': (_request, response) => pipeline(endless(), response, () => {}),
    });
    const busy = [];
    site.server.on('request', ({ url, socket }) => url !== '/robots.txt' && busy.push(socket));
    const socket = await tunnel();
    const secured = await secure(socket);
    secured.write(request);
    await eventually(() => expect(busy).not.toHaveLength(0));
    if (request.startsWith('GET /endless')) await once(secured, 'readable');
    socket[vanish]();
    await eventually(() => expect(busy.filter((open) => !open.destroyed).length).toBe(0));
    await eventually(() => expect(records.filter(({ url }) => !url.endsWith('robots.txt'))).toHaveLength(1));
    await carriesOn();
  });

  test('from an open WebSocket leaves no connection to the site, and no warning', async () => {
    const { site, tunnel, secure, carriesOn } = await setUp();
    const warn = vi.spyOn(process, 'emitWarning');
    onTestFinished(() => warn.mockRestore());
    const upgrade = 'Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n';
    const upgrading = once(site.server, 'upgrade');
    const socket = await tunnel();
    const secured = await secure(socket);
    secured.write(`GET /live HTTP/1.1\r\n${upgrade}`);
    const [, upstream] = await upgrading;
    upstream.on('error', () => {}).write(`HTTP/1.1 101 Switching Protocols\r\n${upgrade}`);
    await once(secured, 'data');
    socket[vanish]();
    await closed(upstream.resume());
    expect(warn).not.toHaveBeenCalled();
    await carriesOn();
  });

  test('in an HTTP/2 request leaves no connection to the site', async () => {
    const { site, tunnel, secure, carriesOn } = await setUp({ '/slow': hang });
    const socket = await tunnel();
    const secured = await secure(socket, ['h2']);
    const session = http2.connect(site.origin, { createConnection: () => secured }).on('error', () => {});
    const busy = new Promise((resolve) => (site.pages['/slow'] = (request) => resolve(request.socket)));
    session.request({ ':path': '/slow' }).on('error', () => {});
    const upstream = await busy;
    socket[vanish]();
    await eventually(() => expect(upstream.destroyed).toBe(true));
    await carriesOn();
  });

  test('as soon as it has sent CONNECT does no harm', async () => {
    const { host, connect, carriesOn } = await setUp();
    for (const rest of ['', '\x16', 'PRI * HTTP/2.0\r\n', 'GET / HT']) {
      const socket = await connect();
      socket.write(`CONNECT ${host} HTTP/1.1\r\n\r\n${rest}`, () => socket[vanish]());
      await closed(socket);
    }
    await carriesOn();
  });
});
