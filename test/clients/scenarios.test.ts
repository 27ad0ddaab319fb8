import { Readable } from 'node:stream';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { hang, redirect, reply, startSite } from '../support/site.js';
import { CLIENTS } from './support/clients.js';

const ROBOTS = 'User-agent: *\nDisallow: /private\nDisallow: /*?secret';
const HONEST = 'Mozilla/5.0 (compatible; TestBot/1.0)';
const PAGE = 'Write to wren@example.org today';
const REDACTED = 'Write to email-withheld today';
const ABORTED = { name: expect.stringMatching(/^(Abort|Canceled)Error$/) };

const refusal = (fields) => ({ code: 'ERR_NOT_FETCHED', ...fields });
const until = (condition) => expect.poll(condition, { interval: 10, timeout: 30_000 });

const SCENARIOS = {
  'forbidden paths and queries': async (open) => {
    const site = await startSite({ '/robots.txt': ROBOTS });
    const { send } = await open();
    await expect(send(site.url('/private'), { method: 'POST', body: 'x' })).rejects.toMatchObject(
      refusal({ reason: 'disallowed', rule: { line: 2 }, redirects: [] }),
    );
    await expect(send(site.url('/a'), { query: { secret: 1 } })).rejects.toMatchObject(
      refusal({ url: site.url('/a?secret=1'), rule: { line: 3 } }),
    );
    expect(await send(site.url('/a'), { query: { page: 2 } })).toEqual({ status: 200, text: 'ok' });
    expect(site.paths()).toEqual(['/robots.txt', '/a?page=2']);
  },

  'redirects into forbidden paths, within and across origins': async (open) => {
    const other = await startSite({ '/robots.txt': 'User-agent: TestBot\nDisallow: /there' });
    const site = await startSite({
      '/robots.txt': ROBOTS,
      '/within': redirect('/a?secret=1', 301),
      '/across': redirect('/on', 307),
      '/on': redirect(other.url('/there'), 308),
    });
    const { send } = await open();
    await expect(send(site.url('/within'))).rejects.toMatchObject(
      refusal({ url: site.url('/a?secret=1'), redirects: [site.url('/within')] }),
    );
    await expect(send(site.url('/across'))).rejects.toMatchObject(
      refusal({ url: other.url('/there'), group: 'TestBot', redirects: [site.url('/across'), site.url('/on')] }),
    );
    expect([site.paths(), other.paths()]).toEqual([['/robots.txt', '/within', '/across', '/on'], ['/robots.txt']]);
  },

  'an allowed redirect, with its headers and records': async (open) => {
    const other = await startSite({ '/there': PAGE });
    const site = await startSite({ '/a': redirect('/b'), '/b': redirect(other.url('/there')) });
    const { send, records } = await open();
    const headers = { 'User-Agent': 'Chrome', authorization: 'Bearer x', cookie: 'a=1' };
    expect(await send(site.url('/a'), { headers })).toEqual({ status: 200, text: REDACTED });
    const seen = [...site.received, ...other.received];
    expect(
      seen.map(({ path, headers }) => [path, headers['user-agent'], headers.authorization, headers.cookie]),
    ).toEqual([
      ['/robots.txt', HONEST, undefined, undefined],
      ['/a', HONEST, 'Bearer x', 'a=1'],
      ['/b', HONEST, 'Bearer x', 'a=1'],
      ['/robots.txt', HONEST, undefined, undefined],
      ['/there', HONEST, undefined, undefined],
    ]);
    if (!records) return;
    expect(records.map(({ kind }) => kind).sort()).toEqual(['page', 'redirect', 'redirect', 'robots', 'robots']);
    expect(records.find(({ kind }) => kind === 'page')).toMatchObject({
      url: other.url('/there'),
      status: 200,
      received: { bytes: PAGE.length },
      kept: { bytes: REDACTED.length },
      addressesWithheld: 1,
      complete: true,
    });
  },

  'a declared use that the site or the page reserves, after a redirect': async (open) => {
    const site = await startSite({
      '/.well-known/tdmrep.json': '[{ "location": "/file", "tdm-reservation": 1 }]',
      '/header': reply(200, PAGE, { 'x-robots-tag': ['otherbot: none', 'noai'] }),
      '/tag': reply(200, '<meta name="robots" content="noai">', { 'content-type': 'text/html' }),
      '/go': (request, response) => redirect(request.url.split('?')[1])(request, response),
    });
    const { send } = await open({ uses: ['ai-input'] });
    await expect(send(site.url('/go?/file'))).rejects.toMatchObject(refusal({ reason: 'use-reserved' }));
    for (const path of ['/header', '/tag']) {
      await expect(send(site.url(`/go?${path}`))).rejects.toMatchObject({ code: 'ERR_BODY_WITHHELD' });
    }
    expect(await send(site.url('/a'))).toEqual({ status: 200, text: 'ok' });
    expect(site.paths()).not.toContain('/file');
  },

  'unreadable robots.txt': async (open) => {
    const { send } = await open();
    for (const answer of [reply(500), reply(429), redirect('/robots.txt')]) {
      const site = await startSite({ '/robots.txt': answer });
      await expect(send(site.url('/a'))).rejects.toMatchObject(refusal({ reason: 'robots-unreachable' }));
      expect(site.pageRequests()).toEqual([]);
    }
  },

  'a reset at first contact, which is the cause and closes the site for a second': async (open) => {
    const site = await startSite({ '/robots.txt': (request) => request.socket.destroy() });
    const { send } = await open();
    const error = await send(site.url('/a')).catch((caught) => caught);
    expect(error).toMatchObject(refusal({ reason: 'robots-unreachable', cause: expect.anything() }));
    expect(new Date(error.retryAt) - Date.now()).toBeLessThanOrEqual(1000);
    expect(site.pageRequests()).toEqual([]);
  },

  "a staging server's robots.txt, under the real site's name": async (open) => {
    const [staging, real] = [await startSite(), await startSite({ '/robots.txt': ROBOTS })];
    const { send } = await open();
    await send(staging.url('/private'), { headers: { host: new URL(real.origin).host } });
    await expect(send(real.url('/private'))).rejects.toMatchObject(refusal({ reason: 'disallowed' }));
    expect(real.paths()).toEqual(['/robots.txt']);
  },

  'the names of headers, as they were written': async (open) => {
    const site = await startSite({ '/': ({ rawHeaders }, response) => response.end(String(rawHeaders)) });
    const { send } = await open();
    const headers = { SOAPAction: 'a', 'X-API-Key': 'b', 'Content-Length': '1' };
    const { text } = await send(site.url('/'), { method: 'POST', headers, body: 'x' });
    expect(text.split(',')).toEqual(expect.arrayContaining(['SOAPAction', 'X-API-Key']));
  },

  'a robots.txt that is moved and compressed': async (open) => {
    const host = await startSite({ '/rules': reply(200, gzipSync(ROBOTS), { 'content-encoding': 'gzip' }) });
    const site = await startSite({ '/robots.txt': redirect(host.url('/rules')) });
    const { send } = await open();
    await expect(send(site.url('/private'))).rejects.toMatchObject(refusal({ reason: 'disallowed' }));
    expect([site.paths(), host.paths()]).toEqual([['/robots.txt'], ['/rules']]);
  },

  'compressed bodies, at any status': async (open) => {
    const site = await startSite({
      '/200': reply(200, gzipSync(PAGE), { 'content-encoding': 'gzip' }),
      '/404': reply(404, brotliCompressSync(PAGE), { 'content-encoding': 'br' }),
      '/500': reply(500, deflateSync(PAGE), { 'content-encoding': 'deflate' }),
      '/203': reply(203, PAGE, { 'content-type': 'image/png', 'content-length': PAGE.length }),
      '/large': reply(200, gzipSync(`${PAGE}\n`.repeat(10_000)), { 'content-encoding': 'gzip' }),
      '/odd': reply(200, PAGE, { 'content-encoding': 'rot13' }),
    });
    const { send } = await open();
    for (const status of [200, 404, 500, 203]) {
      expect(await send(site.url(`/${status}`))).toEqual({ status, text: REDACTED });
    }
    expect((await send(site.url('/large'))).text === `${REDACTED}\n`.repeat(10_000)).toBe(true);
    expect(await send(site.url('/200'), { method: 'HEAD' })).toEqual({ status: 200, text: '' });
    await expect(send(site.url('/odd'))).rejects.toMatchObject({ code: 'ERR_UNDECODABLE_BODY', url: site.url('/odd') });
  },

  'a slow stream, whose bytes come while it pauses': async (open) => {
    const { send } = await open();
    const streams = Object.entries({
      'application/grpc-web+proto': '\0\0\0\0\x03\n\x01\0',
      'audio/mpeg': 'ID3\x04\0\0\0\0\0\0',
      'application/octet-stream': '\x05\0\0\0\x01\0',
      'text/plain; charset=utf-8': '今天满潮。',
    });
    const read = async ([type, start], headers) => {
      const site = await startSite({
        '/': (_request, response) => response.writeHead(200, { 'content-type': type, ...headers }).write(start),
      });
      expect((await send(site.url('/'), { bytes: Buffer.byteLength(start) })).text).toBe(start);
    };
    await Promise.all(streams.flatMap((stream) => [read(stream, {}), read(stream, { 'content-length': 9000 })]));
  },

  'aborts while waiting for robots.txt, for a turn and for the server': async (open) => {
    const slow = await startSite({ '/robots.txt': hang });
    const paced = await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 59', '/hang': hang });
    const { send } = await open();
    const stop = new AbortController();
    const start = (url) => send(url, { signal: stop.signal }).catch((error) => error);
    const outcomes = [start(paced.url('/hang'))];
    await until(paced.paths).toContain('/hang');
    outcomes.push(start(paced.url('/queued')), start(slow.url('/a')));
    await until(slow.paths).toEqual(['/robots.txt']);
    stop.abort();
    expect(await Promise.all(outcomes)).toMatchObject([ABORTED, ABORTED, ABORTED]);
    expect([slow.paths(), paced.paths()]).toEqual([['/robots.txt'], ['/robots.txt', '/hang']]);
  },

  'pacing, across redirect hops too': async (open) => {
    const site = await startSite({ '/a': redirect('/b') });
    const { send } = await open({ minDelayMs: 60 });
    const startedAt = performance.now();
    await Promise.all([send(site.url('/a')), send(site.url('/c')), send(site.url('/d'))]);
    expect(site.paths().sort()).toEqual(['/a', '/b', '/c', '/d', '/robots.txt']);
    // A busy server notes an arrival late, which shortens the next gap but never the time from the start.
    for (const [index, { at }] of site.pageRequests().entries()) expect(at - startedAt).toBeGreaterThan(index * 60);
  },

  'deny and allow, on every hop': async (open) => {
    const [denied, outside] = [await startSite(), await startSite()];
    const site = await startSite({
      '/to-denied': redirect(denied.url('/')),
      '/to-outside': redirect(outside.url('/')),
    });
    const { send } = await open({ allow: [site.origin, denied.origin], deny: [denied.origin, site.url('/~ann/')] });
    await expect(send(site.url('/%7Eann/a'))).rejects.toMatchObject(refusal({ reason: 'denied' }));
    await expect(send(site.url('/to-denied'))).rejects.toMatchObject(refusal({ reason: 'denied' }));
    await expect(send(site.url('/to-outside'))).rejects.toMatchObject(refusal({ reason: 'out-of-scope' }));
    expect([site.paths(), denied.paths(), outside.paths()]).toEqual([
      ['/robots.txt', '/to-denied', '/to-outside'],
      [],
      [],
    ]);
  },

  'maxBodyBytes, after decompression': async (open) => {
    const packed = (size) => reply(200, gzipSync('x '.repeat(size / 2)), { 'content-encoding': 'gzip' });
    const site = await startSite({ '/fits': packed(1000), '/small': packed(1002), '/large': packed(8e6) });
    const { send } = await open({ maxBodyBytes: 1000 });
    expect((await send(site.url('/fits'))).text).toHaveLength(1000);
    for (const path of ['/small', '/large'])
      await expect(send(site.url(path))).rejects.toMatchObject({ code: 'ERR_BODY_TOO_LARGE', url: site.url(path) });
  },

  'timeoutMs, for the head and the body but not the queue': async (open) => {
    const site = await startSite({ '/hang': hang, '/stall': (_request, response) => response.write('High water\n') });
    const paced = await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 0.8' });
    const { send } = await open({ timeoutMs: 600 });
    const outcomes = [site.url('/hang'), site.url('/stall'), paced.url('/1'), paced.url('/2')].map((url) =>
      send(url).catch((error) => error),
    );
    expect(await Promise.all(outcomes)).toMatchObject([
      { name: 'TimeoutError' },
      { name: 'TimeoutError' },
      { text: 'ok' },
      { text: 'ok' },
    ]);
  },

  'maxRequests, which counts hops and not robots.txt': async (open) => {
    const [site, other] = [await startSite({ '/a': redirect('/b') }), await startSite()];
    const { send } = await open({ maxRequests: 4 });
    await send(site.url('/a'));
    const outcomes = await Promise.all([1, 2, 3, 4].map((page) => send(site.url(`/${page}`)).catch((error) => error)));
    expect(outcomes.map(({ reason }) => reason ?? 'sent').sort()).toEqual([
      'budget-spent',
      'budget-spent',
      'sent',
      'sent',
    ]);
    await expect(send(other.url('/'))).rejects.toMatchObject(refusal({ reason: 'budget-spent' }));
    expect([site.pageRequests().length, other.paths()]).toEqual([4, []]);
  },

  'links with addresses, which lead to every page once': async (open) => {
    const list = (next) => reply(200, JSON.stringify({ next }), { 'content-type': 'application/json' });
    const chain = [
      '/users',
      '/users?after=ann%40example.org',
      '/list/dev@lists.example.org/1',
      '/list/bo@example.org/1',
    ];
    const site = await startSite({
      ...Object.fromEntries(chain.map((path, index) => [path, list(chain[index + 1] ?? '/private/ida@example.org')])),
      '/robots.txt': 'User-agent: *\nDisallow: /private/ida',
    });
    const { send } = await open();
    let next = chain[0];
    for (const _ of chain) {
      const { text } = await send(site.url(next));
      expect(text).not.toContain('example.org');
      ({ next } = JSON.parse(text));
    }
    await expect(send(site.url(next))).rejects.toMatchObject(refusal({ reason: 'disallowed', url: site.url(next) }));
    const other = await startSite();
    await expect(send(other.url('/save'), { query: { url: site.url(next) } })).rejects.toMatchObject(
      refusal({ reason: 'withheld-address' }),
    );
    expect(other.paths()).toEqual([]);
    for (const standIn of ['email-withheld', 'email-withheld-0123456789abcdef']) {
      await expect(send(site.url(`/users?after=${standIn}`))).rejects.toMatchObject(
        refusal({ reason: 'withheld-address' }),
      );
    }
    expect(site.paths()).toEqual(['/robots.txt', ...chain]);
  },

  'a stand-in in a body, which only the site that it came from is spared': async (open) => {
    const [site, other] = [await startSite({ '/issue': PAGE }), await startSite()];
    const { send, records } = await open();
    const patch = (to, body) => send(to.url('/edit'), { method: 'PATCH', body, duplex: 'half' });
    const { text } = await send(site.url('/issue'));
    await expect(patch(site, `${text}!`)).rejects.toMatchObject(
      refusal({ reason: 'withheld-address', message: expect.stringContaining('verbatim') }),
    );
    await Promise.all([patch(site, 'Closed'), patch(other, text)]);
    const bodiesAt = ({ pageRequests }) => pageRequests().map(({ body }) => String(body));
    expect([bodiesAt(site), bodiesAt(other)]).toEqual([['', 'Closed'], [REDACTED]]);
    // A stream cannot be passed to a client in another process.
    if (!records) return;
    const upload = Readable.from([Buffer.alloc(400_000), Buffer.from(text)], { objectMode: false });
    await expect(patch(site, upload)).rejects.toMatchObject(refusal({ reason: 'withheld-address' }));
    expect(bodiesAt(site).join('')).toBe('Closed');
  },

  'a download that cannot be redacted, from a hub that redirects': async (open) => {
    const cdn = await startSite({ '/blob': reply(200, '%PDF-1.7\nwren@example.org'), '/page': PAGE });
    const hub = await startSite({ '/file': redirect('/on'), '/on': redirect(cdn.url('/blob?expires=1')) });
    const error = await (await open()).send(hub.url('/file?v=1')).catch((caught) => caught);
    expect(error).toMatchObject({ code: 'ERR_CANNOT_REDACT', url: cdn.url('/blob?expires=1') });
    const [, place] = /add (\S+) to `verbatim`/.exec(error.message);
    const { send } = await open({ verbatim: [place] });
    expect([place, (await send(hub.url('/file?v=1'))).text]).toEqual([hub.url('/file'), '%PDF-1.7\nwren@example.org']);
    expect((await send(cdn.url('/page'))).text).toBe(REDACTED);
  },

  'a Retry-After that is too long to wait out': async (open) => {
    const site = await startSite({ '/busy': reply(429, 'later', { 'retry-after': 3600 }) });
    const { send } = await open();
    expect(await send(site.url('/busy'))).toEqual({ status: 429, text: 'later' });
    await expect(send(site.url('/a'))).rejects.toMatchObject(refusal({ reason: 'delay-too-long' }));
    expect(site.paths()).toEqual(['/robots.txt', '/busy']);
  },
};

describe.each(CLIENTS)('$name', ({ open }) => {
  test.each(Object.entries(SCENARIOS))('%s', (_name, scenario) => scenario(open));
});
