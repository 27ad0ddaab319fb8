import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { TEXT_OPTIONS, withEnvironment } from '../../src/gate/environment.js';
import { makeFolder, runCli, runModule } from '../support/process.js';
import { startProxy } from '../support/proxy.js';
import { startSite } from '../support/site.js';

const PAGE = 'by wren@example.org and kite@example.net';
const logOf = (dir) => readFileSync(join(dir, 'fetchlog.csv'), 'utf8');

test('every gate reads the variables for the options that it is not given', async () => {
  const [site, dir] = [await startSite({ '*': PAGE }), makeFolder()];
  const env = { GATED_FETCH_ARCHIVE: dir, GATED_FETCH_PLACEHOLDER: 'x', GATED_FETCH_KEEP: 'example.net' };
  expect((await runCli(['get', site.url('/command')], { env })).stdout).toBe('by x and kite@example.net');
  const program = `
    import { createGate, gatedFetch } from 'gated-fetch';
    console.log(await (await gatedFetch('${site.url('/default')}')).text());
    console.log(await (await createGate({ agent: 'Own' }).fetch('${site.url('/own')}')).text());
    console.log(await (await createGate({ redact: true }).fetch('${site.url('/given')}')).text());`;
  expect((await runModule(program, { env })).stdout).toBe(
    'by x and kite@example.net\nby x and kite@example.net\nby email-withheld and email-withheld\n',
  );
  expect(logOf(dir).match(/\/(command|default|own|given)\b/g)).toEqual(['/command', '/default', '/own', '/given']);
});

test('a flag overrides its variable, and may be repeated', async () => {
  const site = await startSite({ '/robots.txt': 'User-agent: Two\nDisallow: /closed', '*': PAGE });
  const flags = ['--no-redact', '--token', 'One', '--token', 'Two', '--agent', 'Flag/1'];
  const env = { GATED_FETCH_AGENT: 'Variable/1', GATED_FETCH_REDACT: 'on' };
  expect(await runCli(['get', ...flags, site.url('/a'), site.url('/closed')], { env })).toMatchObject({
    code: 1,
    stdout: PAGE,
  });
  expect(site.pageRequests()).toMatchObject([
    { path: '/a', headers: { 'user-agent': expect.stringContaining('Flag/1') } },
  ]);
});

test.each([
  [['--use', 'training'], {}, 'Invalid --use[0]: expected one of ai-train, ai-input, search'],
  [['--quota', '60/hour'], {}, 'Invalid --quota: expected ORIGIN=N/MS'],
  [[], { GATED_FETCH_MAX_PENDING: '0' }, 'Invalid GATED_FETCH_MAX_PENDING'],
  [
    [],
    { HTTPS_PROXY: 'ftp://user:secret@127.0.0.1' },
    'Invalid HTTPS_PROXY: expected the URL of an http, https or socks5 proxy\n',
  ],
])('a wrong value is named, and nothing is requested: %j %j', async (flags, env, message) => {
  const site = await startSite();
  const { code, stderr } = await runCli(['get', ...flags, site.url('/')], { env });
  expect([code, site.paths()]).toEqual([2, []]);
  expect(stderr).toContain(message);
});

test('the command goes by the proxy variables, robots.txt too', async () => {
  const [site, direct] = [await startSite(), await startSite()];
  const env = { HTTP_PROXY: (await startProxy(site.origin)).url.replace('http://', '') };
  await runCli(['get', direct.url('/a')], { env });
  await runCli(['get', direct.url('/b')], { env: { ...env, no_proxy: '127.0.0.1' } });
  expect([site.paths(), direct.paths()]).toEqual([
    ['/robots.txt', '/a'],
    ['/robots.txt', '/b'],
  ]);
});

test('the command warns of a provider that it does not know', async () => {
  const site = await startSite();
  const checkAs = (provider) => runCli(['check', '--provider', provider, site.url('/')]);
  expect(await checkAs('antropic')).toMatchObject({ code: 0, stderr: expect.stringMatching(/"antropic".*anthropic/) });
  expect(await checkAs('Anthropic')).toMatchObject({ code: 0, stderr: '' });
});

test('variables give lists, quotas and switches', () => {
  const options = withEnvironment(
    {},
    {
      GATED_FETCH_USE: 'ai-train, search',
      GATED_FETCH_QUOTA: 'https://a.example=60/3600000',
      GATED_FETCH_ACCEPT_LICENSE: 'https://a.example/x,y.xml,https://b.example/z.xml',
    },
  );
  expect(options).toEqual({
    uses: ['ai-train', 'search'],
    quotas: [{ origin: 'https://a.example', requests: 60, perMs: 3_600_000 }],
    acceptedLicenses: ['https://a.example/x,y.xml', 'https://b.example/z.xml'],
  });
});

test('the manual names every flag', () => {
  const manual = readFileSync(new URL('../../docs/api.md', import.meta.url), 'utf8');
  expect(TEXT_OPTIONS.map(({ flag }) => flag.split(' ')[0]).filter((flag) => !manual.includes(`\`${flag}`))).toEqual(
    [],
  );
});
