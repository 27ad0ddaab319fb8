import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { describe, expect, test } from 'vitest';
import { withEnvironment } from '../../src/gate/environment.js';
import { makeFolder, runNode } from '../support/process.js';
import { startProxy } from '../support/proxy.js';
import { redirect, startSite } from '../support/site.js';
import { UNDICI_PACKAGES } from './support/undici.js';

const ROBOTS = 'User-agent: *\nDisallow: /private';
const PAGES = { '/robots.txt': ROBOTS, '/moved': redirect('/private'), '*': 'by wren@example.org' };
const REDACTED = 'by email-withheld';

/** `show` prints a response's body, or why there is none. */
const PRELUDE = `const show = (request) => request
  .then((response) => (response.text ? response : response.body).text(), (error) => (error.cause ?? error).code)
  .then(console.log);`;

const printed = (site, more = '') =>
  `gated-fetch/register: Not fetched ${site.url('/private')}: "Disallow: /private" (robots.txt line 2, group *)${more}\n`;

async function runRegistered(source, env = {}, flags = ['--import', 'gated-fetch/register']) {
  const program = ['--input-type=module', '--eval', PRELUDE + source];
  const result = await runNode([...flags, ...program], { env: { GATED_FETCH_MIN_DELAY: '1', ...env } });
  return { ...result, lines: result.stdout.trim().split('\n') };
}

describe.each(UNDICI_PACKAGES)('a program that uses %s', (name) => {
  test('is gated by the global dispatcher, and by any that it sets', async () => {
    const [site, behind, unused] = [await startSite(PAGES), await startSite(PAGES), await startSite()];
    const { lines, stderr } = await runRegistered(`
      import * as undici from '${name}';
      await show(undici.request('${site.url('/a')}'));
      await show(undici.fetch('${site.url('/moved')}'));
      undici.setGlobalDispatcher(undici.getGlobalDispatcher().compose(undici.interceptors.redirect({ maxRedirections: 2 })));
      await show(undici.request('${site.url('/moved')}'));
      undici.setGlobalDispatcher(new undici.ProxyAgent('${(await startProxy(behind.origin)).url}'));
      await show(undici.request('${unused.url('/private')}'));
      await show(fetch('${unused.url('/b')}'));
      await undici.getGlobalDispatcher().close();`);
    expect(lines).toEqual([REDACTED, ...Array(3).fill('ERR_NOT_FETCHED'), REDACTED]);
    // Only each host's first refusal is printed.
    expect(stderr).toBe(printed(site, `; redirected from ${site.url('/moved')}`) + printed(unused));
    expect([site.paths(), behind.paths(), unused.paths()]).toEqual([
      ['/robots.txt', '/a', '/moved', '/moved'],
      ['/robots.txt', '/b'],
      [],
    ]);
  });
});

test("gates node:http and a program's own dispatchers too", async () => {
  const site = await startSite(PAGES);
  const { lines, stderr } = await runRegistered(`import http from 'node:http';
    import { Agent, request } from 'undici';
    await show(fetch('${site.url('/moved')}', { dispatcher: new Agent() }));
    await show(request('${site.url('/private')}', { dispatcher: new Agent() }));
    http.get('${site.url('/private')}').on('error', (error) => console.log(error.code));`);
  expect([lines, stderr]).toEqual([
    Array(3).fill('ERR_NOT_FETCHED'),
    printed(site, `; redirected from ${site.url('/moved')}`),
  ]);
  expect(site.paths()).toEqual(['/robots.txt', '/moved']);
});

test.each([
  ['ESM', 'const load = (name) => import(name);'],
  ['CommonJS', "const load = (await import('node:module')).createRequire(process.cwd() + '/');"],
])("leaves a program's own gates alone, as %s", async (_format, loader) => {
  const site = await startSite(PAGES);
  const { lines, stderr } = await runRegistered(`${loader}
    const names = ['gated-fetch', 'gated-fetch/undici', 'gated-fetch/axios', 'undici', 'axios'];
    const [{ createGate }, { gateDispatcher }, { gateAxios }, undici, { default: axios }] = await Promise.all(names.map(load));
    const gate = createGate({ agent: 'Own', redact: false, minDelayMs: 1 });
    const url = '${site.url('/a')}';
    await show(gate.fetch(url));
    await show(fetch(url, { dispatcher: gateDispatcher(gate) }));
    gateAxios(axios, gate);
    for (const adapter of ['http', 'fetch']) console.log((await axios.get(url, { adapter, proxy: false })).data);
    undici.setGlobalDispatcher(gateDispatcher(gate));
    await show(undici.request(url));
    await show(fetch(url));`);
  expect([lines, stderr]).toEqual([Array(6).fill('by wren@example.org'), '']);
  expect(site.paths()).toEqual(['/robots.txt', ...Array(6).fill('/a')]);
  expect(site.received.filter(({ headers }) => !headers['user-agent'].includes('Own'))).toEqual([]);
});

test('works by --require, and gates once when it is loaded twice', async () => {
  const site = await startSite(PAGES);
  const flags = ['--require', 'gated-fetch/register', '--import', 'gated-fetch/register'];
  const { lines, stderr } = await runRegistered(`await show(fetch('${site.url('/a')}'));`, {}, flags);
  expect([lines, stderr, site.paths()]).toEqual([[REDACTED], '', ['/robots.txt', '/a']]);
});

test.each(['--import', '--require'])('keeps an archive and shares a cache, by %s', async (flag) => {
  const [site, folder] = [await startSite(PAGES), makeFolder()];
  const env = { GATED_FETCH_ARCHIVE: join(folder, 'archive'), GATED_FETCH_CACHE: join(folder, 'cache') };
  // These requests are made before the gate is ready.
  const source = `import { request } from 'undici';
    const init = { method: 'POST', body: 'first' };
    const both = [fetch('${site.url('/a')}', init), request('${site.url('/private')}').catch((error) => error.code)];
    init.body = 'second';
    await show(both[0]);
    console.log(await both[1]);`;
  for (const _run of [1, 2]) {
    const { lines, stderr } = await runRegistered(source, env, [flag, 'gated-fetch/register']);
    expect([lines, stderr]).toEqual([[REDACTED, 'ERR_NOT_FETCHED'], expect.stringMatching(/^.*: Not fetched .*\n$/)]);
  }
  expect(site.received.map(({ path, body }) => `${path} ${body}`)).toEqual(['/robots.txt ', '/a first', '/a first']);
  const rows = parse(readFileSync(join(folder, 'archive/fetchlog.csv')), { columns: true, bom: true });
  expect(
    rows
      .map(({ kind }) => kind)
      .filter((kind) => kind !== 'robots')
      .sort(),
  ).toEqual(['page', 'page', 'refusal', 'refusal']);
});

test('ends the program, with nothing requested, if the archive cannot be opened', async () => {
  const site = await startSite();
  const env = { GATED_FETCH_ARCHIVE: join(makeFolder({ file: '' }), 'file') };
  const { code, stderr } = await runRegistered(`await fetch('${site.url('/a')}');`, env);
  expect([code, site.paths()]).toEqual([2, []]);
  expect(stderr).toMatch(/^gated-fetch\/register: .*archive.*\n$/);
});

test('does not let the program run with a wrong setting', async () => {
  expect(await runRegistered('console.log("ran")', { GATED_FETCH_MIN_DELAY: '1s' })).toMatchObject({
    code: 2,
    stdout: '',
    stderr: 'gated-fetch/register: Invalid GATED_FETCH_MIN_DELAY: expected a whole number of milliseconds, got "1s"\n',
  });
});

describe('the environment', () => {
  test('gives the options', () => {
    const options = withEnvironment(
      {},
      {
        GATED_FETCH_TOKENS: 'CCBot, Bytespider',
        GATED_FETCH_MIN_DELAY: ' 0 ',
        GATED_FETCH_MAX_DELAY: '',
        GATED_FETCH_REDACT: 'Off',
        GATED_FETCH_EXEMPT: 'https://a.example,https://b.example/=our own, paid API https://c.example:8443,',
      },
    );
    expect(options).toEqual({
      tokens: ['CCBot', 'Bytespider'],
      minDelayMs: 0,
      redact: false,
      exempt: [
        { origin: 'https://a.example', reason: 'listed in GATED_FETCH_EXEMPT' },
        { origin: 'https://b.example/', reason: 'our own, paid API' },
        { origin: 'https://c.example:8443', reason: 'listed in GATED_FETCH_EXEMPT' },
      ],
    });
  });

  test.each([
    ['GATED_FETCH_EXEMPT', 'api.example.com'],
    ['GATED_FETCH_EXEMPT', 'https://a.example,b.example'],
    ['GATED_FETCH_EXEMPT', 'https://a.example/v1'],
    ['GATED_FETCH_ROBOTS_TIMEOUT', '0'],
    ['GATED_FETCH_REDACT', 'maybe'],
  ])('is named where it is wrong: %s=%s', (name, value) => {
    expect(() => withEnvironment({}, { [name]: value })).toThrow(name);
  });
});
