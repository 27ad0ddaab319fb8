import { spawn } from 'node:child_process';
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { makeFolder, ROOT, run } from '../support/process.js';
import { hang, redirect, reply, startSite } from '../support/site.js';
import { TLS } from '../support/tls.js';
import { pack, succeed } from './support.js';

/** The same job everywhere. Its result is compared, and so is what the site received. */
const JOB = `
  import { createGate, gatedFetch } from 'gated-fetch';
  const show = (request) => request.then((response) => response.text(), (error) => error.reason ?? String(error.cause ?? error));
  const endless = () => new ReadableStream({ start: (controller) => controller.enqueue(new Uint8Array([120])) });
  export async function job(origin) {
    const headers = { accept: 'text/html' };
    const training = createGate({ uses: ['ai-train'], minDelayMs: 0 });
    const moved = await gatedFetch(origin + '/to-open', { headers });
    return [
      [moved.redirected, new URL(moved.url).pathname, await moved.clone().text()].join(),
      await show(gatedFetch(origin + '/to-closed', { headers })),
      await show(gatedFetch(new Request(origin + '/again', { method: 'POST', body: 'x=1' }))),
      await show(gatedFetch(origin + '/large')).then((text) => text === 'by email-withheld\\n'.repeat(50000)),
      await training.fetch(origin + '/reserved').catch((error) => error.code),
      (await gatedFetch(origin + '/999')).status,
      await gatedFetch(origin.replace('//', '//ann:secret@')).catch((error) => error.name),
      (await (await gatedFetch(origin + '/open')).body.getReader({ mode: 'byob' }).read(new Uint8Array(2))).value.length,
      // The upload never ends, so only one that is streamed gets its answer.
      await show(gatedFetch(new Request(origin + '/upload', { method: 'POST', duplex: 'half', body: endless() }))),
    ];
  }`;

const RESULT = [
  'true,/open,by email-withheld',
  'disallowed',
  'by email-withheld',
  true,
  'ERR_BODY_WITHHELD',
  999,
  'TypeError',
  2,
  'begun',
];
const REQUESTS = [
  '/robots.txt',
  '/to-open',
  '/open',
  '/to-closed',
  '/again x=1',
  '/open x=1',
  '/large',
  '/robots.txt',
  '/.well-known/tdmrep.json',
  '/ai.txt',
  '/reserved',
  '/999',
  '/open',
  '/upload',
];

/** What another runtime cannot gate must fail, and what it can must not request the page. */
const OTHER_CLIENTS = `
  import axios from 'axios';
  import { createGate } from 'gated-fetch';
  import { gateAxios } from 'gated-fetch/axios';
  import { gateAgents } from 'gated-fetch/http';
  import { gateDispatcher } from 'gated-fetch/undici';
  const gate = createGate({ minDelayMs: 0 });
  gateAxios(axios, gate);
  const byAxios = (adapter) => () => axios.get(process.env.SITE + '/to-closed', { adapter, proxy: false });
  for (const use of [() => gateAgents(gate), () => gateDispatcher(gate), byAxios('http'), byAxios('fetch')]) {
    await Promise.resolve().then(use).catch((error) => console.log(error.code));
  }
  await import('gated-fetch/register').catch(() => {});`;

const PROJECT = {
  'job.mjs': JOB,
  'main.mjs':
    "import { job } from './job.mjs'; job(process.env.SITE).then((result) => console.log(JSON.stringify(result)));",
  'clients.mjs': OTHER_CLIENTS,
  'app/route.js': `import { job } from '../job.mjs';
    export const dynamic = 'force-dynamic';
    export const GET = async () => Response.json(await job(process.env.SITE));`,
};

const BANNER = "import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);";
const QUIET = { NEXT_TELEMETRY_DISABLED: '1', DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' };

/** Deno takes no CA's own certificate for a server's, so the fixture signs another. */
async function issueCertificate() {
  const [ca, key] = ['cert.pem', 'key.pem'].map((name) => join(ROOT, 'fixtures/tls', name));
  const extensions = ['-addext', 'basicConstraints=CA:FALSE', '-addext', 'subjectAltName=IP:127.0.0.1'];
  const cert = await succeed('openssl', [
    'req',
    '-new',
    '-key',
    key,
    '-CA',
    ca,
    '-CAkey',
    key,
    '-subj',
    '/CN=site',
    ...extensions,
  ]);
  return { ca, tls: { key: TLS.key, cert } };
}

async function startJobSite() {
  const { ca, tls } = await issueCertificate();
  const site = await startSite(
    {
      '/robots.txt': 'User-agent: *\nDisallow: /closed',
      '/open': reply(200, gzipSync('by wren@example.org'), { 'content-encoding': 'gzip' }),
      '/to-open': redirect('/open'),
      '/to-closed': redirect('/closed'),
      '/again': redirect('/open', 307),
      '/large': 'by wren@example.org\n'.repeat(50_000),
      '/reserved': reply(200, '<meta name="robots" content="noai">', { 'content-type': 'text/html' }),
      '/999': reply(999),
      '/upload': hang,
    },
    tls,
  );
  site.server.on('request', (request, response) => {
    if (request.url === '/upload') response.writeHead(200, { connection: 'close' }).end('begun');
  });
  // The archive's code is loaded at the first request, so it shows that a bundle has kept it.
  const stores = { GATED_FETCH_ARCHIVE: makeFolder(), GATED_FETCH_MIN_DELAY: '0' };
  return { site, env: { ...QUIET, ...stores, SITE: site.origin, NODE_EXTRA_CA_CERTS: ca, DENO_CERT: ca } };
}

async function askNext(cwd, env) {
  const next = join(cwd, 'node_modules/next/dist/bin/next');
  await succeed(process.execPath, [next, 'build'], cwd, env);
  const server = spawn(process.execPath, [next, 'start', '-H', '127.0.0.1', '-p', '0'], {
    cwd,
    env: { ...process.env, ...env },
  });
  onTestFinished(() => void server.kill());
  let output = '';
  server.stdout.on('data', (chunk) => (output += chunk));
  await expect.poll(() => output, { timeout: 60_000 }).toContain('Ready');
  return (await fetch(/http:\/\/127[\d.:]+/.exec(output)[0])).text();
}

test('the packed package does the main job wherever server JavaScript runs', async () => {
  const cwd = makeFolder(PROJECT);
  cpSync(join(ROOT, 'test/package/runtimes'), cwd, { recursive: true });
  await succeed('npm', ['ci', '--prefer-offline'], cwd);
  await succeed('npm', ['install', '--prefer-offline', await pack()], cwd);
  const bin = (name) => join(cwd, 'node_modules/.bin', name);
  const bundled =
    (file, ...flags) =>
    async (env) => {
      const out = join(makeFolder(), file);
      await succeed(bin('esbuild'), ['main.mjs', '--bundle', '--platform=node', `--outfile=${out}`, ...flags], cwd);
      return succeed(process.execPath, [out], cwd, env);
    };
  const runtimes = { Bun: [bin('bun'), '--no-install'], Deno: [bin('deno'), 'run', '-A', '--cached-only'] };
  const ways = {
    'a CommonJS bundle': bundled('out.cjs'),
    'an ESM bundle': bundled('out.mjs', '--format=esm', `--banner:js=${BANNER}`),
    ...Object.fromEntries(
      Object.entries(runtimes).map(([name, [command, ...flags]]) => [
        name,
        (env) => succeed(command, [...flags, 'main.mjs'], cwd, env),
      ]),
    ),
    'Next.js': (env) => askNext(cwd, env),
  };
  for (const [name, runJob] of Object.entries(ways)) {
    const { site, env } = await startJobSite();
    expect.soft(JSON.parse(await runJob(env)), name).toEqual(RESULT);
    expect
      .soft(
        site.received.map(({ path, body }) => `${path} ${body}`.trim()),
        name,
      )
      .toEqual(REQUESTS);
    expect
      .soft(
        site.received.filter(({ headers }) => !headers['user-agent'].includes('gated-fetch')),
        name,
      )
      .toEqual([]);
  }

  await succeed('npm', ['install', '--prefer-offline', 'axios'], cwd);
  for (const [name, [command, ...flags]] of Object.entries(runtimes)) {
    const { site, env } = await startJobSite();
    const { code, stdout, stderr } = await run(command, [...flags, 'clients.mjs'], { cwd, env });
    expect
      .soft([code, stdout], name + stderr)
      .toEqual([2, 'ERR_CANNOT_GATE\nERR_CANNOT_GATE\nERR_NOT_FETCHED\nERR_NOT_FETCHED\n']);
    expect.soft(site.paths(), name).toEqual(['/robots.txt', '/to-closed', '/to-closed']);
  }
});
