import { once } from 'node:events';
import { existsSync } from 'node:fs';
import http from 'node:http';
import http2 from 'node:http2';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { ROOT } from '../../support/process.js';
import { ROBOTS, SITE_CA_FILE, TLS } from '../proxy/support.js';
import { findBrowser } from './chromium.js';
import { certificateFor, needSandbox, works } from './sandbox.js';

const PROGRAMS = join(ROOT, 'test/clients/programs');
const GAP_MS = 150;
const PATHS = ['/one', '/private/direct', '/detour', '/two'];
export const ENV = {
  GATED_FETCH_AGENT: 'TestBot/1.0',
  GATED_FETCH_MIN_DELAY: String(GAP_MS),
  NODE_EXTRA_CA_CERTS: SITE_CA_FILE,
};

const python = (module) => ['python3', '/usr/bin/python3'].find((command) => works(command, '-c', `import ${module}`));

/** Each gives its command line, or nothing if it is not installed. */
const program =
  (command, ...args) =>
  () =>
    works(command, '--version') && [command, ...args];
const byPython = (module) => () => {
  const command = python(module);
  return command && [command, join(PROGRAMS, 'collect.py'), module];
};
const byNode = (client, needs) => () =>
  (!needs || existsSync(join(PROGRAMS, 'node_modules', needs))) && [
    process.execPath,
    join(PROGRAMS, 'collect.js'),
    client,
  ];

export const TAKE_AGENTS = {
  got: byNode('got', 'got'),
  'node-fetch': byNode('node-fetch', 'node-fetch'),
  superagent: byNode('superagent', 'superagent'),
  axios: byNode('axios'),
};
export const NODE_CLIENTS = {
  ...TAKE_AGENTS,
  cheerio: byNode('cheerio', 'cheerio'),
  Crawlee: byNode('crawlee', '@crawlee/cheerio'),
  fetch: byNode('fetch'),
  'node:http2': byNode('http2'),
  'undici 6': byNode('undici6'),
};
export const ALL_CLIENTS = {
  curl: program('curl', '-q', '-sSL', '--compressed'),
  wget: program('wget', '-q', '--content-on-error', '-O', '-'),
  urllib: byPython('urllib'),
  requests: byPython('requests'),
  Chromium: () => findBrowser() && [process.execPath, join(PROGRAMS, 'browse.js')],
  ...NODE_CLIENTS,
};

const java = program('java', '-XX:TieredStopAtLevel=1', join(PROGRAMS, 'Collect.java'));
const cleared = (find) => () => {
  const argv = find();
  return argv && ['env', '-i', `PATH=${process.env.PATH}`, ...argv];
};
export const JAVA = { Java: java };
export const IGNORE_PROXIES = {
  aiohttp: byPython('aiohttp'),
  urllib3: byPython('urllib3'),
  Java: java,
  'Java with a cleared environment': cleared(java),
  'curl with a cleared environment': cleared(ALL_CLIENTS.curl),
  'requests with a cleared environment': cleared(ALL_CLIENTS.requests),
};

/** Over HTTPS it offers HTTP/2 as well, which Crawlee then uses. Only an upstream proxy leads to a `named` origin. */
async function startSite(named) {
  const log = [];
  const respond = ({ url: path, headers }, response) => {
    log.push({ path, userAgent: headers['user-agent'], at: performance.now() });
    const page = gzipSync(`<p>Page ${path} by ada@example.org</p>`);
    if (path === '/robots.txt') response.end(ROBOTS);
    else if (path === '/detour') response.writeHead(302, { location: `${origin}/private/redirected` }).end();
    else response.writeHead(200, { 'content-type': 'text/html', 'content-encoding': 'gzip' }).end(page);
  };
  const { tls, caFile } = named ? await certificateFor(new URL(named).hostname) : { tls: TLS, caFile: SITE_CA_FILE };
  const server = named?.startsWith('http:')
    ? http.createServer(respond)
    : http2.createSecureServer({ ...tls, allowHTTP1: true }, respond);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  // From Node 25 on, Crawlee cannot reach an IP address over TLS.
  const address = `https://localhost:${server.address().port}`;
  const origin = named ?? address;
  return { origin, address, caFile, log };
}

/** One test for each client. `launch` runs its command line behind a gate. */
export function testScenario(clients, launch, { origin = undefined, isolated = false } = {}) {
  const title = `%s keeps the promise over ${origin?.startsWith('http:') ? 'HTTP' : 'HTTPS'}`;
  test.for(Object.entries(clients))(title, async ([name, find]) => {
    if (isolated) needSandbox();
    const argv = find();
    if (!argv) throw new Error(`${name} is not installed. For Node's clients: npm ci --prefix test/clients/programs`);
    const site = await startSite(origin);
    const { log } = site;
    const { stdout } = await launch([...argv, ...PATHS.map((path) => site.origin + path)], site);

    expect(log.map(({ path }) => path)).toEqual(['/robots.txt', '/one', '/detour', '/two']);
    expect(new Set(log.map(({ userAgent }) => userAgent))).toEqual(new Set(['Mozilla/5.0 (compatible; TestBot/1.0)']));
    // This process may note an arrival late, which shortens the next gap.
    expect(log[3].at - log[1].at).toBeGreaterThan(1.5 * GAP_MS);
    expect(stdout).toMatch(/Page \/one by .*Page \/two by /s);
    expect(stdout).not.toContain('ada@');
  });
}
