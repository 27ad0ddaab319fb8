import assert from 'node:assert';
import { execFileSync, fork, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { gunzipSync } from 'node:zlib';
import { Agent, ProxyAgent } from 'undici';
import { startChildServer } from '../support/child-server.js';
import { TLS } from '../support/tls.js';
import { compare } from './compare.js';

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

async function startOurs() {
  const child = fork(pathOf('proxy-server.js'), { execArgv: [] });
  const [{ url, caFile }] = await once(child, 'message');
  return { url, caFile, stop: () => child.disconnect() };
}

/** With no add-on, so it only passes the pages on. Null if it is not on the PATH. */
async function startMitmproxy() {
  if (spawnSync('mitmdump', ['--version']).status !== 0) return null;
  const dir = mkdtempSync(join(tmpdir(), 'gated-fetch-bench-'));
  const settings = [
    `confdir=${dir}`,
    'listen_host=127.0.0.1',
    'listen_port=0',
    'flow_detail=0',
    `ssl_verify_upstream_trusted_ca=${pathOf('../../fixtures/tls/cert.pem')}`,
  ];
  const child = spawn(
    'mitmdump',
    settings.flatMap((setting) => ['--set', setting]),
    { env: { ...process.env, PYTHONUNBUFFERED: '1' }, stdio: ['ignore', 'pipe', 'inherit'] },
  );
  child.on('close', () => rmSync(dir, { recursive: true }));
  const address = await new Promise((resolve, reject) => {
    child.on('close', () => reject(new Error('mitmdump did not start')));
    child.stdout.on('data', (text) => {
      const [found] = /127\.0\.0\.1:\d+/.exec(text) ?? [];
      if (found) resolve(found);
    });
  });
  return { url: `http://${address}`, caFile: join(dir, 'mitmproxy-ca-cert.pem'), stop: () => child.kill() };
}

function dispatcherFor(proxy) {
  if (!proxy) return new Agent({ connect: { ca: TLS.cert } });
  return new ProxyAgent({ uri: proxy.url, requestTls: { ca: readFileSync(proxy.caFile) } });
}

/** Gives a page's text by `fetch`, through a proxy or else directly. */
function fetchOf(origin, proxy) {
  const dispatcher = dispatcherFor(proxy);
  return async (path) => (await fetch(origin + path, { dispatcher })).text();
}

/** The same by undici's `request`. The less a client costs, the more the proxy shows, so this is the worst case. */
function clientOf(origin, proxy) {
  const dispatcher = dispatcherFor(proxy);
  return async (path) => {
    const options = { origin, path, method: 'GET', headers: { 'accept-encoding': 'gzip' } };
    const { statusCode, headers, body } = await dispatcher.request(options);
    const bytes = Buffer.from(await body.arrayBuffer());
    assert.equal(statusCode, 200);
    return String(headers['content-encoding'] ? gunzipSync(bytes) : bytes);
  };
}

function batch(get, path, connections, count = 400) {
  const worker = async () => {
    for (let done = 0; done < count / connections; done++) await get(path);
  };
  return () => Promise.all(Array.from({ length: connections }, worker));
}

async function pages(origin, ourProxy, mitmproxy) {
  const [ours, direct] = [clientOf(origin, ourProxy), clientOf(origin)];
  assert.match(await direct('/20'), /wren@/);
  assert.doesNotMatch(await ours('/20'), /wren@/);
  // Both sides take some thousand requests to reach their speed.
  for (const get of [ours, direct]) await batch(get, '/20', 8, 4000)();

  const versus = (name, theirs, path, connections, target, through = ours) =>
    compare({
      title: `20 KB pages${path.endsWith('late') ? ' that come after their head' : ''} through the proxy beside ${name}, ${connections} at a time`,
      target,
      ours: batch(through, path, connections),
      theirs: batch(theirs, path, connections),
    });
  await versus('direct', direct, '/20', 1, 0.3);
  await versus('direct', direct, '/20', 8, 0.6);
  await versus('direct', direct, '/20?late', 8);
  const [fetchOurs, fetchDirect] = [fetchOf(origin, ourProxy), fetchOf(origin)];
  for (const get of [fetchOurs, fetchDirect]) await batch(get, '/20', 8, 2000)();
  await versus('direct, both by fetch', fetchDirect, '/20', 1, 0.3, fetchOurs);
  await versus('direct, both by fetch', fetchDirect, '/20', 8, 0.6, fetchOurs);
  if (!mitmproxy) return console.log('Skipped: mitmdump is not on the PATH (conda-forge has it as mitmproxy)');
  const theirs = clientOf(origin, mitmproxy);
  for (const connections of [1, 8]) await versus('mitmproxy', theirs, '/20', connections, 1);
  const fetchTheirs = fetchOf(origin, mitmproxy);
  for (const connections of [1, 8])
    await versus('mitmproxy, both by fetch', fetchTheirs, '/20', connections, 1, fetchOurs);
}

/** Node takes far longer to start if it has extra CAs to read, which flatters the ratio. So both cases are given. */
async function startUp() {
  const { NODE_EXTRA_CA_CERTS, ...plain } = process.env;
  const cases = [['', plain], ...(NODE_EXTRA_CA_CERTS ? [[', with NODE_EXTRA_CA_CERTS', process.env]] : [])];
  for (const [name, env] of cases) {
    const node = (args) => () => execFileSync(process.execPath, args, { stdio: 'ignore', env });
    await compare({
      title: `The speed of \`run -- true\` beside \`node -e 0\`${name}`,
      target: 0.2,
      ours: node([pathOf('../../dist/esm/cli.js'), 'run', '--', 'true']),
      theirs: node(['-e', '0']),
    });
  }
}

export async function run() {
  const servers = await startChildServer(new URL('page-server.js', import.meta.url));
  const proxies = [await startOurs(), await startMitmproxy()];
  try {
    await pages(servers.origins[0].replace('http:', 'https:'), ...proxies);
  } finally {
    for (const child of [servers, ...proxies]) child?.stop();
  }
  await startUp();
}
