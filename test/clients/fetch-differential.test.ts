import { createHash } from 'node:crypto';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import ky from 'ky';
import { expect, test } from 'vitest';
import { openGate } from '../support/gate.js';
import { hang, redirect, reply, startSite } from '../support/site.js';

const sri = (algorithm, text) => `${algorithm}-${createHash(algorithm).update(text).digest('base64')}`;
const stream = () => new Blob(['one ', 'two']).stream();
const post = (body) => ({ method: 'POST', body, duplex: 'half' });

function form() {
  const data = new FormData();
  data.append('name', 'value');
  data.append('file', new Blob(['content']), 'a.txt');
  return data;
}

async function abortedAfterHead(fetch, url) {
  const controller = new AbortController();
  const response = await fetch(url, { signal: controller.signal });
  controller.abort();
  return new Response(await response.text());
}

async function closedByAbort(fetch, url) {
  const controller = new AbortController();
  const reader = (await fetch(url, { signal: controller.signal })).body.getReader();
  controller.abort();
  return new Response(await reader.closed);
}

const CALLS = {
  'a string': (fetch, url) => fetch(url('/a?b=1#c')),
  'a URL': (fetch, url) => fetch(new URL(url('/é ü'))),
  'a Request': (fetch, url) => fetch(new Request(url('/a'), { method: 'PUT', body: 'x', headers: { 'x-a': '1' } })),
  'a Request and init': (fetch, url) => fetch(new Request(url('/a'), post('x')), { method: 'PATCH' }),
  'a Request as init': (fetch, url) => fetch(url('/a'), new Request(url('/b'), { headers: { 'x-a': '1' } })),
  'a Request through a 307': (fetch, url) => fetch(new Request(url('/307'), post('again'))),
  'an aborted Request': (fetch, url) => fetch(new Request(url('/a'), { signal: AbortSignal.abort() })),
  'a null init': (fetch, url) => fetch(url('/a'), null),
  'a referrer': (fetch, url) => fetch(url('/a'), { referrer: url('/from'), referrerPolicy: 'origin' }),
  'a cache mode': (fetch, url) => fetch(url('/a'), { cache: 'no-store' }),
  'arguments changed after the call': (fetch, url) => {
    const init = { ...post(new URLSearchParams('a=1')), headers: { 'x-a': '1' } };
    const request = fetch(url('/a'), init);
    init.body.set('a', '2');
    init.headers['x-a'] = '2';
    return request;
  },
  FormData: (fetch, url) => fetch(url('/a'), post(form())),
  'a stream body': (fetch, url) => fetch(url('/a'), post(stream())),
  'a stream body through a 307': (fetch, url) => fetch(url('/307'), post(stream())),
  'a POST through a 302': (fetch, url) => fetch(url('/302'), post('x')),
  'credentials across origins': (fetch, url) => fetch(url('/away'), { headers: { authorization: 'x', cookie: 'a=1' } }),
  'redirect: manual': (fetch, url) => fetch(url('/302'), { redirect: 'manual' }),
  'redirect: error': (fetch, url) => fetch(url('/302'), { redirect: 'error' }),
  'a redirect loop': (fetch, url) => fetch(url('/loop')),
  'a redirect with a large body': (fetch, url) => fetch(url('/wordy')),
  'a redirect to nowhere': (fetch, url) => fetch(url('/nowhere')),
  HEAD: (fetch, url) => fetch(url('/a'), { method: 'HEAD' }),
  'cookies and odd headers': (fetch, url) => fetch(url('/cookies')),
  'status 204': (fetch, url) => fetch(url('/204')),
  'status 304': (fetch, url) => fetch(url('/304')),
  'status 999': (fetch, url) => fetch(url('/999')),
  'early hints': (fetch, url) => fetch(url('/hints')),
  gzip: (fetch, url) => fetch(url('/gzip')),
  'an empty gzip body': (fetch, url) => fetch(url('/gzip-empty')),
  'broken gzip': (fetch, url) => fetch(url('/gzip-broken')),
  'a large body': (fetch, url) => fetch(url('/large')),
  'a body cut short': (fetch, url) => fetch(url('/cut')),
  'a reset': (fetch, url) => fetch(url('/reset')),
  'a time-out': (fetch, url) => fetch(url('/hang'), { signal: AbortSignal.timeout(1000) }),
  'integrity through a redirect': (fetch, url) => fetch(url('/302'), { integrity: sri('sha384', 'ok') }),
  'wrong integrity': (fetch, url) => fetch(url('/a'), { integrity: `${sri('sha256', 'ok')} ${sri('sha512', 'no')}` }),
  'unknown integrity': (fetch, url) => fetch(url('/a'), { integrity: sri('md5', 'no') }),
  'a data: URL': (fetch) => fetch('data:text/plain;base64,aGk='),
  'an unknown scheme': (fetch) => fetch('about:nothing'),
  'credentials in the URL': (fetch, url) => fetch(url('/a').replace('//', '//user:secret@')),
  'a Blob through a 307': (fetch, url) => fetch(url('/307'), post(new Blob(['x'], { type: 'text/csv' }))),
  bytes: (fetch, url) => fetch(url('/a'), post(new Uint8Array([0, 255]).buffer)),
  'an async iterable': (fetch, url) => fetch(url('/a'), post(Readable.from([Buffer.from('x')]))),
  'a streamed Request': (fetch, url) => fetch(new Request(url('/a'), post(stream()))),
  'a streamed Request through a 303': (fetch, url) => fetch(new Request(url('/303'), post(stream()))),
  'an empty POST': (fetch, url) => fetch(url('/a'), { method: 'POST' }),
  'a POST by ky': (fetch, url) => ky.post(url('/307'), { fetch, json: { a: 1 } }),
  'a range': (fetch, url) => fetch(url('/a'), { headers: { range: 'bytes=0-1' } }),
  'a condition': (fetch, url) => fetch(url('/a'), { headers: { 'if-none-match': '"1"' } }),
  'cache: no-cache': (fetch, url) => fetch(url('/a'), { cache: 'no-cache' }),
  'headers of its own': (fetch, url) =>
    fetch(url('/a'), { headers: { accept: 'a/b', 'accept-encoding': 'br', host: 'x.test' } }),
  'a referrer across origins': (fetch, url) => fetch(url('/away'), { referrer: url('/from?a=1') }),
  'mode: same-origin': (fetch, url) => fetch(url('/away'), { mode: 'same-origin' }),
  'a redirect to another scheme': (fetch, url) => fetch(url('/to-data')),
  'a redirect with credentials': (fetch, url) => fetch(url('/to-user')),
  'status 407': (fetch, url) => fetch(url('/407')),
  'status 421': (fetch, url) => fetch(url('/421')),
  'a late body': (fetch, url) => fetch(url('/late')),
  'an abort before a small body is read': (fetch, url) => abortedAfterHead(fetch, url('/a')),
  'an abort in the body': (fetch, url) => abortedAfterHead(fetch, url('/endless')),
  'a reader that brings its own buffer': async (fetch, url) => {
    const reader = (await fetch(url('/late'))).body.getReader({ mode: 'byob' });
    const parts = [await reader.read(new Uint8Array(9)), await reader.read(new Uint8Array(9))];
    return new Response(parts.map(({ value, done }) => `${value} ${done}`).join());
  },
  'a frozen init with a signal': (fetch, url) =>
    fetch(url('/a'), Object.freeze({ method: 'PUT', signal: new AbortController().signal })),
  'an init that inherits its fields': (fetch, url) => fetch(url('/a'), Object.create(post('x'))),
  'an abort while the reader is idle': (fetch, url) => closedByAbort(fetch, url('/endless')),
  'an abort while the reader of a small body is idle': (fetch, url) => closedByAbort(fetch, url('/a')),
  'an upload whose signal is already aborted': async (fetch, url) => {
    const reasons = [];
    const body = new ReadableStream({ cancel: (reason) => void reasons.push(reason) });
    await fetch(url('/a'), { ...post(body), signal: AbortSignal.abort('late') }).catch((error) => reasons.push(error));
    return Response.json(reasons);
  },
  ...Object.fromEntries(
    ['set', 'append', 'delete'].map((method) => [
      `headers.${method} on a clone`,
      async (fetch, url) => new Response((await fetch(url('/a'))).clone().headers[method]('date', '1')),
    ]),
  ),
  'a GET with a body': (fetch, url) => fetch(url('/a'), { body: 'x' }),
};

const pages = (away) => ({
  '/302': reply(302, 'moved', { location: '/a' }),
  '/307': redirect('/a', 307),
  '/away': redirect(away),
  '/loop': redirect('/loop'),
  '/wordy': reply(302, 'x '.repeat(200_000), { location: '/a' }),
  '/nowhere': reply(302, 'no location'),
  '/cookies': reply(200, Buffer.from('x'), {
    'set-cookie': ['a=1, b', 'c=2'],
    'x-name': 'caf\xe9',
    'x-two': ['1', '2'],
  }),
  '/204': reply(204),
  '/304': reply(304),
  '/999': reply(999, 'denied'),
  '/hints': (_request, response) => response.writeEarlyHints({ link: '</a>; rel=preload' }, () => response.end('x')),
  '/gzip': reply(200, gzipSync('packed'), { 'content-encoding': 'gzip' }),
  '/gzip-empty': reply(200, '', { 'content-encoding': 'gzip' }),
  '/gzip-broken': reply(200, 'not gzip at all', { 'content-encoding': 'gzip' }),
  '/large': 'some words\n'.repeat(300_000),
  '/cut': (request, response) =>
    response.writeHead(200, { 'content-length': 99 }).write('x', () => request.socket.end()),
  '/reset': (request) => request.socket.destroy(),
  '/hang': hang,
  '/303': redirect('/a', 303),
  '/407': reply(407),
  '/421': reply(421, 'elsewhere'),
  '/to-data': redirect('data:,x'),
  '/to-user': redirect(away.replace('//', '//user:secret@')),
  '/late': (_request, response) => response.writeHead(200).write('', () => setTimeout(() => response.end('late'), 150)),
  '/endless': (_request, response) => response.write('High water\n'),
});

async function describeResponse(response) {
  const { status, statusText, url, redirected, type } = response;
  const headers = [...response.headers].filter(([name]) => !/^(date|content-(length|encoding))$/.test(name));
  const copy = response.clone();
  const texts = await Promise.all([response.text(), copy.text()]);
  const real = Object.getPrototypeOf(response) === Response.prototype;
  return { status, statusText, url, redirected, type, headers, real, copyUrl: copy.url, texts };
}

function describeRequest({ method, path, headers: { 'user-agent': _, ...headers }, body }) {
  return JSON.stringify({ method, path, headers: Object.entries(headers).sort(), body: String(body) }).replace(
    /formdata-undici-\d+/g,
    'boundary',
  );
}

async function expectSameAsPlatform(call, servers, ours) {
  const observe = async (fetch) => {
    const outcome = await call(fetch, servers[0].url)
      .then(describeResponse)
      .catch((error) => error.name);
    const requests = servers.flatMap((server) => server.pageRequests().map(describeRequest));
    for (const server of servers) server.received.length = 0;
    return { outcome, requests };
  };
  expect(await observe(ours)).toEqual(await observe(fetch));
}

test.each(Object.entries(CALLS))("matches the platform's fetch: %s", async (_name, call) => {
  const other = await startSite();
  const site = await startSite(pages(other.url('/there')));
  await expectSameAsPlatform(call, [site, other], openGate().fetch);
});

test("any chain of redirects is followed as by the platform's fetch", async () => {
  const servers = [await startSite(), await startSite()];
  const aHop = fc.record({ status: fc.constantFrom(300, 301, 302, 303, 307, 308), server: fc.nat(1) });
  const aCall = fc.record({
    method: fc.constantFrom('GET', 'HEAD', 'POST', 'PUT', 'DELETE'),
    body: fc.constantFrom(
      () => null,
      () => 'x=1',
      // Node 20's own fetch cannot send a bare Uint8Array twice.
      () => new Blob([new Uint8Array([1, 2])]),
      stream,
    ),
    mode: fc.constantFrom('follow', 'follow', 'follow', 'manual', 'error'),
  });
  const { fetch: ours } = openGate();
  const property = fc.asyncProperty(fc.array(aHop, { maxLength: 5 }), aCall, async (hops, { method, body, mode }) => {
    for (const server of servers) {
      for (let index = 0; index <= hops.length; index++) {
        const hop = hops[index];
        server.pages[`/${index}`] = hop ? redirect(servers[hop.server].url(`/${index + 1}#part`), hop.status) : 'end';
      }
    }
    const headers = { authorization: 'Bearer x', cookie: 'a=1', 'content-language': 'en', 'x-own': '1' };
    const init = () => ({
      method,
      headers,
      redirect: mode,
      body: /GET|HEAD/.test(method) ? null : body(),
      duplex: 'half',
    });
    await expectSameAsPlatform((fetch, url) => fetch(url('/0'), init()), servers, ours);
  });
  await fc.assert(property, { numRuns: 150 });
});

// Held to the standard and not to the platform, since Node 24's own fetch loses it.
test("a Request's referrer is sent", async () => {
  const site = await startSite();
  await openGate().fetch(new Request(site.url('/a'), { referrer: site.url('/from') }));
  expect(site.pageRequests()).toMatchObject([{ headers: { referer: site.url('/from') } }]);
});
