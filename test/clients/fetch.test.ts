import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createSecureServer } from 'node:http2';
import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import { HttpResponse, http } from 'msw';
import { setupServer } from 'msw/node';
import { createFetch } from 'ofetch';
import { Agent, interceptors, MockAgent, ProxyAgent } from 'undici';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { asNotFetched, createGate } from '../../src/index.js';
import { openGate, refusalOf } from '../support/gate.js';
import { ROOT, runModule } from '../support/process.js';
import { startProxy } from '../support/proxy.js';
import { redirect, reply, startSite } from '../support/site.js';

const ROBOTS = 'User-agent: *\nDisallow: /private\nDisallow: /*?secret\nDisallow: /exact$';

describe('what is forbidden is never requested', () => {
  test.each(['GET', 'HEAD', 'POST', 'DELETE'])('by %s', async (method) => {
    const site = await startSite({ '/robots.txt': ROBOTS });
    const refusal = await refusalOf(openGate().fetch(site.url('/private/a'), { method }));
    expect(refusal.message).toBe(
      `Not fetched ${site.url('/private/a')}: "Disallow: /private" (robots.txt line 2, group *)`,
    );
    expect(site.paths()).toEqual(['/robots.txt']);
  });

  test.each(['/a?secret=1', '/open/../private', '/%70rivate', '/open/%2e%2e/private', '/exact#part'])(
    'however %s is spelt',
    async (path) => {
      const site = await startSite({ '/robots.txt': ROBOTS });
      await refusalOf(openGate().fetch(site.url(path)));
      expect(site.paths()).toEqual(['/robots.txt']);
    },
  );

  test('when fetch drops a bare question mark', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS });
    await openGate()
      .fetch(site.url('/exact?'))
      .catch((error) => expect(error.reason).toBe('disallowed'));
    expect(site.paths()).not.toContain('/exact');
  });

  test.each([301, 302, 303, 307, 308])('behind a %i to another origin', async (status) => {
    const other = await startSite({ '/robots.txt': ROBOTS });
    const site = await startSite({ '/a': redirect('/b'), '/b': redirect(other.url('/private'), status) });
    const refusal = await refusalOf(openGate().fetch(site.url('/a')));
    expect(refusal).toMatchObject({ url: other.url('/private'), redirects: [site.url('/a'), site.url('/b')] });
    expect(other.paths()).toEqual(['/robots.txt']);
  });

  test('through a dispatcher that follows redirects itself', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS, '/a': redirect('/private') });
    const dispatcher = new Agent().compose(interceptors.redirect({ maxRedirections: 5 }));
    await refusalOf(openGate().fetch(site.url('/a'), { dispatcher }));
    expect(site.paths()).toEqual(['/robots.txt', '/a']);
  });

  test('when the caller changes its URL object after the call', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS });
    const url = new URL(site.url('/open'));
    const request = openGate().fetch(url);
    url.pathname = '/private';
    await request;
    expect(site.paths()).toEqual(['/robots.txt', '/open']);
  });

  test('under ofetch, which wraps the refusal', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS, '/data': reply(200, '{"by":"wren@example.org"}') });
    const ofetch = createFetch({ fetch: openGate().fetch, defaults: { baseURL: site.origin, retry: 0 } });
    expect(await ofetch('/data')).toEqual({ by: 'email-withheld' });
    const error = await ofetch('/data', { query: { secret: 1 } }).catch((caught) => caught);
    expect(asNotFetched(error)?.rule?.line).toBe(3);
    expect(site.paths()).toEqual(['/robots.txt', '/data']);
  });
});

test("every request carries the honest User-Agent, and robots.txt none of the caller's headers", async () => {
  const site = await startSite({ '/a': redirect('/b') });
  const gate = openGate({ contact: 'https://example.org/bot' });
  await gate.fetch(site.url('/a'), { headers: { 'User-Agent': 'Chrome', authorization: 'Bearer x' } });
  const honest = 'Mozilla/5.0 (compatible; TestBot/1.0; +https://example.org/bot)';
  expect(site.received.map(({ headers }) => [headers['user-agent'], headers.authorization])).toEqual([
    [honest, undefined],
    [honest, 'Bearer x'],
    [honest, 'Bearer x'],
  ]);
});

describe('bodies', () => {
  const PAGE = 'Write to wren@example.org today';
  const REDACTED = 'Write to email-withheld today';

  test.each([
    ['gzip', gzipSync(PAGE)],
    ['deflate', deflateSync(PAGE)],
    ['deflate', deflateRawSync(PAGE)],
    ['br', brotliCompressSync(PAGE)],
    ['gzip, br', brotliCompressSync(gzipSync(PAGE))],
    ['UTF-8', Buffer.from(PAGE)],
  ])('in %s are redacted at any status, and lose their stale headers', async (coding, body) => {
    const headers = { 'content-encoding': coding, 'content-length': body.length, 'content-md5': 'x', etag: '"1"' };
    const site = await startSite({ '/': reply(500, body, headers) });
    const response = await openGate().fetch(site.url('/'));
    expect(await response.text()).toBe(REDACTED);
    expect(Object.keys(headers).filter((name) => response.headers.has(name))).toEqual(['etag']);
  });

  test('in an unknown encoding are an error', async () => {
    const site = await startSite({ '/': reply(200, PAGE, { 'content-encoding': 'rot13' }) });
    await expect(openGate().fetch(site.url('/'))).rejects.toThrow('Content-Encoding');
  });

  test('that are images keep their length, and lose their addresses', async () => {
    const png = Buffer.from(`\x89PNG\r\n\x1a\n\0\0\0\rIHDR ${PAGE}`, 'latin1');
    const site = await startSite({
      '/': reply(200, png, { 'content-type': 'image/png', 'content-length': png.length }),
    });
    const response = await openGate().fetch(site.url('/'));
    expect(response.headers.get('content-length')).toBe(String(png.length));
    const bytes = Buffer.from(await response.arrayBuffer());
    expect([bytes.length, bytes.includes('@example')]).toEqual([png.length, false]);
  });

  test('are left alone with redact: false', async () => {
    const site = await startSite({ '/': PAGE });
    expect(await (await openGate({ redact: false }).fetch(site.url('/'))).text()).toBe(PAGE);
  });

  test('that redaction would part from their integrity are an error', async () => {
    const site = await startSite({ '/': PAGE });
    const integrity = `sha256-${createHash('sha256').update(PAGE).digest('base64')}`;
    const failure = { code: 'ERR_CANNOT_REDACT', message: expect.stringContaining('verbatim') };
    await expect(openGate().fetch(site.url('/'), { integrity })).rejects.toMatchObject(failure);
  });

  test.each([true, false])('stream, hold back the server and hang up on cancel (redact: %s)', async (redact) => {
    const line = Buffer.from(`${PAGE}\n`.repeat(2048));
    let [sent, closed] = [0, false];
    const site = await startSite({
      '/': (_request, response) => {
        const pump = () => {
          do sent += line.length;
          while (response.write(line));
        };
        response.on('drain', pump).on('close', () => {
          closed = true;
        });
        pump();
      },
    });
    const reader = (await openGate({ redact }).fetch(site.url('/'))).body.getReader();
    expect(Buffer.from((await reader.read()).value).toString()).toContain(redact ? REDACTED : PAGE);
    let before = -1;
    const stalled = () => {
      const unchanged = before === sent;
      before = sent;
      return unchanged;
    };
    await expect.poll(stalled, { interval: 300, timeout: 20_000 }).toBe(true);
    expect(sent).toBeLessThan(64e6);
    await reader.cancel();
    await expect.poll(() => closed).toBe(true);
  });
});

describe('routes', () => {
  const pem = (name) => readFileSync(new URL(`../../fixtures/tls/${name}.pem`, import.meta.url));
  const tls = { key: pem('key'), cert: pem('cert') };

  test('HTTPS works with a trusted certificate, and refuses without one', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS }, tls);
    expect((await refusalOf(openGate().fetch(site.url('/a')))).message).toMatch(/self.signed certificate/);
    const gate = openGate({ dispatcher: new Agent({ connect: { ca: tls.cert } }) });
    expect(await (await gate.fetch(site.url('/a'))).text()).toBe('ok');
    await refusalOf(gate.fetch(site.url('/private')));
    expect(site.paths()).toEqual(['/robots.txt', '/a']);
  });

  test('a server that speaks only HTTP/2 is reached', async () => {
    const seen = [];
    const server = createSecureServer(tls, ({ url, httpVersion }, response) => {
      seen.push(`${httpVersion} ${url}`);
      response.end(url === '/robots.txt' ? ROBOTS : 'by wren@example.org');
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const program = `import { createGate } from 'gated-fetch';
      const gate = createGate({ minDelayMs: 0 });
      console.log(await (await gate.fetch('https://127.0.0.1:${server.address().port}/a')).text());`;
    const { stdout } = await runModule(program, { env: { NODE_EXTRA_CA_CERTS: `${ROOT}/fixtures/tls/cert.pem` } });
    expect([stdout, seen]).toEqual(['by email-withheld\n', ['2.0 /robots.txt', '2.0 /a']]);
  });

  test.each(['gate', 'request'])("robots.txt goes through the %s's proxy", async (owner) => {
    const site = await startSite({ '/robots.txt': ROBOTS, '/a': redirect('/private') });
    const unused = await startSite();
    const dispatcher = new ProxyAgent((await startProxy(site.origin)).url);
    const [options, init] = owner === 'gate' ? [{ dispatcher }, {}] : [{}, { dispatcher }];
    await refusalOf(openGate(options).fetch(unused.url('/a'), init));
    expect([site.paths(), unused.paths()]).toEqual([['/robots.txt', '/a'], []]);
  });

  test("a program's global proxy is not bypassed", async () => {
    const [site, unused] = [await startSite(), await startSite()];
    const { stdout } = await runModule(`
      import { ProxyAgent, setGlobalDispatcher } from 'undici';
      import { gatedFetch } from 'gated-fetch';
      setGlobalDispatcher(new ProxyAgent('${(await startProxy(site.origin)).url}'));
      globalThis.fetch = gatedFetch;
      console.log(await (await fetch('${unused.url('/a')}')).text());
      process.exit();`);
    expect([stdout, site.paths(), unused.paths()]).toEqual(['ok\n', ['/robots.txt', '/a'], []]);
  });

  const nodeMajor = Number.parseInt(process.versions.node, 10);

  // Node 26 overwrites what undici 6 has set, when it loads its own fetch.
  test.each(nodeMajor < 26 ? ['undici', 'undici6'] : ['undici', 'undici8'])(
    'nor is a global Agent of %s that has options',
    async (name) => {
      const site = await startSite({}, tls);
      const { stdout } = await runModule(`
      import { Agent, setGlobalDispatcher } from '${name}';
      import { gatedFetch } from 'gated-fetch';
      setGlobalDispatcher(new Agent({ connect: { ca: ${JSON.stringify(String(tls.cert))} } }));
      console.log(await (await gatedFetch('${site.url('/a')}')).text());`);
      expect(stdout).toBe('ok\n');
    },
  );

  test.runIf(nodeMajor < 23)("nor is a Request's own dispatcher", async () => {
    const [site, unused] = [await startSite(), await startSite()];
    const dispatcher = new ProxyAgent((await startProxy(site.origin)).url);
    await openGate().fetch(new Request(unused.url('/a'), { dispatcher }));
    expect([site.paths(), unused.paths()]).toEqual([['/robots.txt', '/a'], []]);
  });

  test('a MockAgent sees the request body', async () => {
    const dispatcher = new MockAgent();
    dispatcher.disableNetConnect();
    const mock = dispatcher.get('https://example.com');
    mock.intercept({ path: '/robots.txt' }).reply(200, ROBOTS);
    mock.intercept({ path: '/a', method: 'POST', body: 'x=1' }).reply(200, 'by wren@example.org');
    const response = await openGate({ dispatcher }).fetch('https://example.com/a', { method: 'POST', body: 'x=1' });
    expect(await response.text()).toBe('by email-withheld');
  });
});

test.each([
  ['/relative', undefined, '/relative'],
  ['http://ann:secret@127.0.0.1/', undefined, 'includes credentials'],
  ['http://127.0.0.1/', { dispatcher: {} }, 'init.dispatcher'],
  ['http://127.0.0.1/', { signal: {} }, 'init.signal'],
])('bad input is a TypeError that names it: %s %j', async (url, init, name) => {
  const request = openGate().fetch(url, init);
  await expect(request).rejects.toThrow(TypeError);
  await expect(request).rejects.toThrow(name);
});

test.each([
  ['an object', (url, headers) => [url, { headers }]],
  ['pairs', (url, headers) => [url, { headers: Object.entries(headers) }]],
  ['a Map', (url, headers) => [url, { headers: new Map(Object.entries(headers)) }]],
  ['a Headers', (url, headers) => [url, { headers: new Headers(headers) }]],
  ['a Request', (url, headers) => [new Request(url, { headers })]],
])("a header's name is sent as it was written in %s, after a redirect too", async (_name, call) => {
  const site = await startSite({
    '/a': redirect('/b'),
    '/b': ({ rawHeaders }, reply) => reply.end(String(rawHeaders)),
  });
  const response = await openGate().fetch(...call(site.url('/a'), { SOAPAction: 'x-api-key: 1', 'X-API-Key': '2' }));
  expect((await response.text()).split(',')).toEqual(expect.arrayContaining(['SOAPAction', 'X-API-Key']));
});

describe("the program's process", () => {
  test.each([
    ['gate.check', 'await createGate().check(url)'],
    ['the entry for undici', "await import('gated-fetch/undici')"],
  ])('has no global dispatcher of ours after %s', async (_name, first) => {
    const site = await startSite();
    const { stdout, stderr } = await runModule(`
      import { createGate } from 'gated-fetch';
      const url = '${site.url('/a')}';
      ${first};
      const dispatcher = globalThis[Symbol.for('undici.globalDispatcher.1')];
      const response = await fetch(url, { method: 'POST', body: 'x', headers: { 'content-length': '1' } });
      const { Agent } = await import('undici');
      console.log(await response.text(), dispatcher instanceof Agent);`);
    expect(stdout, stderr).toBe('ok false\n');
  });

  test('exits with a body unread, though timeoutMs is far off', async () => {
    const site = await startSite({ '/': 'High water at 06:12.\n'.repeat(200_000) });
    const { stdout, code } = await runModule(`
      import { createGate } from 'gated-fetch';
      console.log((await createGate({ timeoutMs: 3_600_000 }).fetch('${site.origin}')).status);`);
    expect([stdout, code]).toEqual(['200\n', 0]);
  });

  test('may have subclasses in the place of Request and Response, as @hono/node-server puts there', async () => {
    const site = await startSite({ '/': reply(200, '{}', { 'content-type': 'application/json' }) });
    const request = new Request(site.origin, { method: 'PUT' });
    const unused = () => expect.unreachable();
    vi.stubGlobal('Request', class extends Request {});
    vi.stubGlobal('Response', Object.setPrototypeOf(unused, Response));
    onTestFinished(() => void vi.unstubAllGlobals());
    const response = await openGate().fetch(request);
    expect([response.clone().headers.get('content-type'), site.received[1].method]).toEqual([
      'application/json',
      'PUT',
    ]);
  });
});

test('a gate is closed at the end of `await using`', async () => {
  const site = await startSite();
  const use = async () => {
    await using gate = createGate();
    await gate.fetch(site.url('/'));
    return gate;
  };
  await expect((await use()).fetch(site.url('/'))).rejects.toMatchObject({ code: 'ERR_GATE_CLOSED' });
});

describe('the fetch option', () => {
  const pages = {
    '/robots.txt': ROBOTS,
    '/a': redirect('/b', 307),
    '/b': reply(200, gzipSync('by wren@example.org'), { 'content-encoding': 'gzip' }),
    '/c': redirect('/private'),
  };

  test('carries robots.txt and each hop', async () => {
    const [site, calls] = [await startSite(pages), []];
    const gate = openGate({
      fetch: (url, init) => calls.push(`${init.redirect} ${new URL(url).pathname}`) && fetch(url, init),
    });
    expect(await (await gate.fetch(site.url('/a'), { method: 'POST', body: 'x' })).text()).toBe('by email-withheld');
    await refusalOf(gate.fetch(site.url('/c')));
    expect(calls).toEqual(['manual /robots.txt', 'manual /a', 'manual /b', 'manual /c']);
    expect(site.received.map(({ headers, body }) => `${/TestBot/.test(headers['user-agent'])} ${body}`)).toEqual([
      'true ',
      'true x',
      'true x',
      'true ',
    ]);
  });

  test('that follows a redirect itself is an error', async () => {
    const site = await startSite(pages);
    const gate = openGate({ fetch: (url, init) => fetch(url, { ...init, redirect: 'follow' }) });
    await expect(gate.fetch(site.url('/a'))).rejects.toMatchObject({ code: 'ERR_CANNOT_GATE' });
  });

  test('lets msw answer', async () => {
    const site = await startSite();
    const server = setupServer(
      http.get(site.url('/robots.txt'), () => HttpResponse.text(ROBOTS)),
      http.get(site.url('/a'), () => HttpResponse.json({ by: 'wren@example.org' })),
    );
    server.listen({ onUnhandledRequest: 'error' });
    onTestFinished(() => server.close());
    const gate = openGate({ fetch: (...parameters) => fetch(...parameters) });
    expect(await (await gate.fetch(site.url('/a'))).json()).toEqual({ by: 'email-withheld' });
    await refusalOf(gate.fetch(site.url('/private')));
    expect(site.paths()).toEqual([]);
  });

  test('cannot be given with a dispatcher', () => {
    expect(() => createGate({ fetch, dispatcher: new Agent() })).toThrow('options.dispatcher');
  });
});
