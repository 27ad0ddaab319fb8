import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { makeFolder, runModule } from '../../support/process.js';
import { needPrograms } from '../../support/programs.js';
import { reply, startSite } from '../../support/site.js';
import { loopbackOnly, openTestProxy, ROBOTS, TLS } from './support.js';

needPrograms('curl');

const PAGE = 'Write to ada@example.org today.';

describe.each([
  ['HTTP', undefined],
  ['HTTPS', TLS],
])('over %s', (_name, tls) => {
  test('a page is judged, identified, redacted and recorded', async () => {
    const page = reply(200, gzipSync(PAGE), {
      'content-type': 'text/html',
      'content-encoding': 'gzip',
      'set-cookie': ['a=1', 'b=2'],
    });
    const site = await startSite({ '/robots.txt': ROBOTS, '/page': page }, tls);
    const { curl, records } = await openTestProxy();
    const { stdout } = await curl('-i', '-H', 'Sec-CH-UA: "X"', '-H', 'Accept-Encoding: gzip, dcb', site.url('/page'));
    expect(stdout).toMatch(/set-cookie: a=1\r\nset-cookie: b=2.*Write to \S+.* today/s);
    expect(stdout).not.toContain('ada@');
    const [{ headers }] = site.pageRequests();
    expect(headers).toMatchObject({ 'user-agent': expect.stringMatching(/TestBot/), 'accept-encoding': 'gzip' });
    expect(Object.keys(headers).filter((name) => /^(sec-ch|proxy)/.test(name))).toEqual([]);
    expect(records.map(({ kind }) => kind)).toEqual(['robots', 'page']);
  });

  test('a link with an address in it leads to its page, for an inner gate too', async () => {
    const path = '/list/dev@lists.example.org/?after=ann%40example.org';
    const site = await startSite({ '/': JSON.stringify({ next: path }), [path]: 'found' }, tls);
    const { curl, proxy } = await openTestProxy();
    const { next } = JSON.parse((await curl(site.url('/'))).stdout);
    expect([next.includes('example.org'), (await curl(site.url(next))).stdout]).toEqual([false, 'found']);
    const inner = `import { gatedFetch } from 'gated-fetch'; console.log(await (await gatedFetch('${site.url(next)}')).text())`;
    expect((await runModule(inner, { env: proxy.env })).stdout).toBe('found\n');
    const foreign = next.replace(/withheld-\w{4}/, 'withheld-0000');
    expect((await curl(site.url(foreign))).stdout).toMatch(/^Not fetched.*does not know/);
    expect(site.paths().filter((asked) => asked.startsWith('/list'))).toEqual([path, path]);
  });

  test("under verbatim, a client that does not decode gets the site's bytes", async () => {
    const packed = gzipSync(PAGE);
    const site = await startSite({ '/a.tar.gz': reply(200, packed, { 'content-encoding': 'gzip' }) }, tls);
    const { curl } = await openTestProxy({ verbatim: [site.origin] });
    expect((await curl(site.url('/a.tar.gz'))).bytes).toEqual(packed);
  });

  test('POST, Expect, HEAD and an offer of h2c work, on one connection', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS }, tls);
    const { curl } = await openTestProxy();
    const each = ['-sS', '-w', '[%{http_code} %{num_connects}]'];
    const { stdout } = await curl(
      ...[...each, '-H', 'Expect: 100-continue', '--expect100-timeout', '99', '-d', 'one', site.url('/a'), '--next'],
      ...[...each, '-H', 'Transfer-Encoding: chunked', '-d', 'two', site.url('/b'), '--next'],
      ...[...each, '-I', site.url('/c'), '--next'],
      ...[...each, '-H', 'Connection: upgrade', '-H', 'Upgrade: h2c', '-d', 'three', site.url('/d')],
    );
    expect(stdout.match(/\[.*?\]/g)).toEqual(['[200 1]', '[200 0]', '[200 0]', '[200 0]']);
    expect(site.pageRequests().map(({ method, body, headers }) => `${method} ${body}${headers.upgrade ?? ''}`)).toEqual(
      ['POST one', 'POST two', 'HEAD ', 'POST three'],
    );
  });

  test('a Host header cannot name another site', async () => {
    const site = await startSite({}, tls);
    const { curl } = await openTestProxy();
    await curl('-H', 'Host: other.test', site.url('/page'));
    expect(site.received.map(({ headers }) => headers.host)).toEqual(Array(2).fill(new URL(site.origin).host));
  });

  test('a client that gives up gives up its turn', async () => {
    const site = await startSite({}, tls);
    const { request, curl } = await openTestProxy({ minDelayMs: 1500 });
    await (await request(site.url('/first'))).body.dump();
    expect((await curl('--max-time', '0.2', site.url('/abandoned'))).code).toBe(28);
    await (await request(site.url('/third'))).body.dump();
    expect(site.paths()).toEqual(['/robots.txt', '/first', '/third']);
  });
});

test('a failure at the site is a 502 that says why, and a body that breaks off is an error', async () => {
  const site = await startSite({
    '/reset': (request) => request.socket.destroy(),
    '/half': (_request, response) => response.write('half ', () => setTimeout(() => response.destroy(), 50)),
  });
  const { request, curl } = await openTestProxy();
  const { statusCode, headers, body } = await request(site.url('/reset'), { method: 'POST', body: 'data' });
  expect([statusCode, await body.text()]).toEqual([502, 'The request failed: other side closed']);
  expect(headers['proxy-status']).toContain('error=connection_terminated');
  expect((await curl(site.url('/half'))).code).not.toBe(0);
});

test("a site's certificate is verified", async () => {
  const site = await startSite({}, TLS);
  const { curl } = await openTestProxy({ dispatcher: loopbackOnly({}) });
  expect((await curl(site.url('/'))).stdout).toMatch(/self.signed certificate/);
  expect(site.received).toEqual([]);
});

test.each([
  ['text', 'text/plain', Buffer.from(PAGE), 206, false],
  ['text under no name', 'application/octet-stream', Buffer.from(PAGE), 206, false],
  ['text that seems to be complete', 'text/plain', Buffer.from(PAGE), 416, false],
  ['gzip', 'application/gzip', gzipSync(PAGE), 206, false],
  ['binary data', 'application/octet-stream', Buffer.from(Array.from({ length: 4000 }, (_, i) => i % 251)), 206, true],
])('resuming %s', async (_name, type, whole, status, works) => {
  const headers = { 'content-type': type, 'content-range': `bytes 12-${whole.length - 1}/${whole.length}` };
  const site = await startSite({ '/file': reply(status, whole.subarray(12), headers) }, TLS);
  const file = join(makeFolder({ file: whole.subarray(0, 12) }), 'file');
  const { curl } = await openTestProxy();
  const { code } = await curl('-C', '-', '-o', file, site.url('/file'));
  expect([code === 0, readFileSync(file)]).toEqual([works, works ? whole : whole.subarray(0, 12)]);
});
