import { createHash } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { expect, onTestFinished, test, vi } from 'vitest';
import { redirect, reply, startSite } from '../../support/site.js';
import { findBrowser, NO_LOOKUPS, requireClient } from '../programs/chromium.js';
import { openTestProxy, ROBOTS, TLS } from './support.js';

const html = (body, headers = {}) => reply(200, body, { 'content-type': 'text/html', ...headers });
const script = (source) => reply(200, source, { 'content-type': 'text/javascript' });

if (!findBrowser()) {
  throw new Error(
    'Chromium or playwright-core is not installed. For the latter: npm ci --prefix test/clients/programs',
  );
}

/** A page of a browser that is behind the proxy, and a site for it to visit. */
async function openPage(pages, { gate = {}, tls = TLS, args = [] } = {}) {
  const site = await startSite({ '/robots.txt': ROBOTS, ...pages }, tls ?? undefined);
  const { proxy, records } = await openTestProxy(gate);
  const browser = await requireClient('playwright-core').chromium.launch({
    executablePath: findBrowser(),
    args: [...proxy.chromiumArgs, NO_LOOKUPS, ...args],
  });
  onTestFinished(() => browser.close());
  const refused = () => records.filter(({ decision }) => decision?.reason === 'disallowed').map(({ url }) => url);
  return { site, records, refused, page: await browser.newPage() };
}

function expectHonest(site) {
  const headers = site.received.map((request) => request.headers);
  expect([...new Set(headers.map((all) => all['user-agent']))]).toEqual(['Mozilla/5.0 (compatible; TestBot/1.0)']);
  expect(headers.flatMap(Object.keys).filter((name) => name.startsWith('sec-ch-ua'))).toEqual([]);
}

/** Each way in which a page can ask for `url` as it loads. */
const WAYS = {
  image: (url) => `<img src="${url}">`,
  frame: (url) => `<iframe src="${url}"></iframe>`,
  script: (url) => `<script src="${url}"></script>`,
  style: (url) => `<link rel="stylesheet" href="${url}">`,
  background: (url) => `<p style="background: url(${url})">x</p>`,
  redirect: (url) => `<img src="/redirect?${url}">`,
  preload: (url) => `<link rel="preload" as="image" href="${url}">`,
  prefetch: (url) => `<link rel="prefetch" href="${url}">`,
  speculation: (url) => `<script type="speculationrules">{"prefetch": [{"urls": ["${url}"]}]}</script>`,
  fetch: (url) => `<script>fetch('${url}')</script>`,
  beacon: (url) => `<script>navigator.sendBeacon('${url}', 'x')</script>`,
  events: (url) => `<script>new EventSource('${url}')</script>`,
  websocket: (url) => `<script>new WebSocket('${url}')</script>`,
  worker: (url) => `<script>new Worker('/worker.js?${url}')</script>`,
  'shared-worker': (url) => `<script>new SharedWorker('/worker.js?${url}')</script>`,
  'service-worker': (url) =>
    `<script>navigator.serviceWorker.register('/worker.js?${url}', { scope: '${url}' })</script>`,
};

test.each([
  ['HTTPS', TLS],
  ['HTTP', null],
])('over %s, every way of asking reaches an open URL and no forbidden one', async (_scheme, tls) => {
  const markup = Object.entries(WAYS).map(([way, ask]) => ask(`/open/${way}`) + ask(`/private/${way}`));
  const { site, page, refused } = await openPage(
    {
      '/': html(markup.join('\n'), { 'accept-ch': 'Sec-CH-UA-Full-Version-List, Sec-CH-UA-Arch' }),
      '/redirect': (request, response) => redirect(request.url.split('?')[1])(request, response),
      '/worker.js': script('fetch(location.search.slice(1))'),
    },
    { tls },
  );
  const expectJudged = (ways) =>
    vi.waitFor(
      () => {
        expect(ways.filter((way) => !site.paths().includes(`/open/${way}`))).toEqual([]);
        expect(ways.filter((way) => !refused().includes(site.url(`/private/${way}`)))).toEqual([]);
      },
      { timeout: 30_000 },
    );
  await page.goto(site.url('/'));
  await expectJudged(Object.keys(WAYS));
  // Last, since Chromium sometimes starts no speculative prefetch for a page that has opened a popup.
  await page.evaluate(`open('/open/popup'); void open('/private/popup')`);
  await expectJudged(['popup']);
  expect(site.paths().filter((path) => path.startsWith('/private'))).toEqual([]);
  expectHonest(site);
});

test('a navigation that is redirected to a forbidden page shows the refusal', async () => {
  const { site, page } = await openPage({ '/detour': redirect('/private/page') });
  const response = await page.goto(site.url('/detour'));
  expect([response.status(), response.headers()['proxy-status']]).toEqual([
    403,
    expect.stringMatching(/^gated-fetch;/),
  ]);
  expect(await page.innerText('body')).toContain(`Not fetched ${site.url('/private/page')}: "Disallow: /private"`);
  expect(site.paths()).not.toContain('/private/page');
});

test('addresses are withheld from pages and data, while code still matches its hash', async () => {
  const code = 'window.author = "wren@example.org";';
  const style = '/* wren@example.org */ p { color: rgb(1, 2, 3) }';
  const integrity = (text) => `integrity="sha256-${createHash('sha256').update(text).digest('base64')}"`;
  const { site, page, records } = await openPage({
    '/': html(`<link rel="stylesheet" href="/a.css" ${integrity(style)}>
      <script src="/a.js" ${integrity(code)}></script><p>Write to ada@example.org</p>`),
    '/a.js': script(code),
    '/a.css': reply(200, style, { 'content-type': 'text/css' }),
    '/data': reply(200, '{"to":"ada@example.org"}', { 'content-type': 'application/json' }),
  });
  await page.goto(site.url('/'));
  expect(await page.innerText('p')).toMatch(/^Write to [^@]+$/);
  expect(await page.evaluate('fetch("/data").then((response) => response.json())')).toEqual({
    to: expect.not.stringContaining('@'),
  });
  expect(await page.evaluate('[author, getComputedStyle(document.querySelector("p")).color]')).toEqual([
    'wren@example.org',
    'rgb(1, 2, 3)',
  ]);
  expect(records.find(({ url }) => url === site.url('/a.js')).redaction).toBe('not-scanned');
});

test("a page's parts, which the browser asks for at once, keep the gap", async () => {
  const images = [1, 2, 3, 4].map((number) => `<img src="/${number}.png">`);
  const { site, page } = await openPage({ '/': html(images.join('')) }, { gate: { minDelayMs: 400 } });
  await page.goto(site.url('/'));
  expect(site.gaps().length).toBeGreaterThanOrEqual(4);
  // This process may note an arrival late, which shortens the next gap.
  expect(Math.min(...site.gaps())).toBeGreaterThan(250);
});

test('an allowed WebSocket carries messages both ways', async () => {
  const { site, page } = await openPage({ '/': html('') });
  const connected = once(new (requireClient('ws').WebSocketServer)({ server: site.server }), 'connection');
  await page.goto(site.url('/'));
  const echo = page.evaluate(`new Promise((resolve) => {
    const socket = new WebSocket('/live');
    socket.onopen = () => socket.send('tide');
    socket.onmessage = ({ data }) => resolve(data);
  })`);
  const [socket, { headers }] = await connected;
  socket.on('message', (message) => socket.send(`high ${message}`));
  expect(await echo).toBe('high tide');
  expectHonest({ received: [{ headers }] });
});

test('WebRTC sends nothing round the proxy', async () => {
  const packets = [];
  const stun = createSocket('udp4').on('message', (packet) => packets.push(packet));
  await once(stun.bind(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void stun.close());
  // Chromium would otherwise announce its address to the local network.
  const { site, page } = await openPage({ '/': html('') }, { args: ['--disable-features=WebRtcHideLocalIpsWithMdns'] });
  await page.goto(site.url('/'));
  await page.evaluate(`new Promise((resolve) => {
    const peer = new RTCPeerConnection({ iceServers: [{ urls: 'stun:127.0.0.1:${stun.address().port}' }] });
    peer.onicegatheringstatechange = () => peer.iceGatheringState === 'complete' && resolve();
    peer.createDataChannel('tide');
    peer.setLocalDescription();
    setTimeout(resolve, 5000);
  })`);
  expect(packets.length).toBe(0);
});
