import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { IF_POSSIBLE } from '../clients/programs/sandbox.js';
import { SITE_CA_FILE, TLS } from '../clients/proxy/support.js';
import { makeFolder, run, runCli } from '../support/process.js';
import { pythonWith } from '../support/programs.js';
import { startProxy as startUpstream } from '../support/proxy.js';
import { reply, startSite } from '../support/site.js';

async function startRegistry() {
  const site = await startSite({ '/robots.txt': 'User-agent: *\nDisallow: /\n' }, TLS);
  // The gate's way out leads to the test's site alone, whatever host is asked for.
  const { url } = await startUpstream(site.origin);
  const env = { https_proxy: url, http_proxy: url, no_proxy: '', NO_PROXY: '', NODE_EXTRA_CA_CERTS: SITE_CA_FILE };
  const gated = (flags, argv, cwd) =>
    runCli(['run', ...IF_POSSIBLE, ...flags, '--', ...argv], { env: { ...env, PIP_CONFIG_FILE: devNull }, cwd });
  return { site, gated };
}

test('pip is refused by a registry that forbids crawlers, and passes its hash check once that is exempt', async () => {
  const python = pythonWith('pip');
  const wheel = 'tides-1.0-py3-none-any.whl';
  const folder = makeFolder({
    'tides-1.0.dist-info/METADATA': 'Metadata-Version: 2.1\nName: tides\nVersion: 1.0\nAuthor-email: ada@example.org\n',
    'tides-1.0.dist-info/WHEEL': 'Wheel-Version: 1.0\n',
  });
  await run(python, ['-m', 'zipfile', '-c', wheel, 'tides-1.0.dist-info'], { cwd: folder });
  const bytes = readFileSync(join(folder, wheel));
  const { site, gated } = await startRegistry();
  const link = `<a href="/${wheel}#sha256=${createHash('sha256').update(bytes).digest('hex')}">${wheel}</a>`;
  site.pages['/simple/tides/'] = reply(200, link, { 'content-type': 'text/html' });
  site.pages[`/${wheel}`] = reply(200, bytes);

  const pip = [python, '-m', 'pip', 'download', '--no-cache-dir', '--disable-pip-version-check', '-d', 'out'];
  const argv = [...pip, '--index-url', site.url('/simple'), 'tides'];
  expect((await gated([], argv, folder)).stderr).toContain('"Disallow: /"');
  expect(site.paths()).toEqual(['/robots.txt']);
  expect((await gated(['--exempt', site.origin], argv, folder)).code).toBe(0);
  expect(readdirSync(join(folder, 'out'))).toEqual([wheel]);
});

test('npm goes through the gate, whatever its own settings say', async () => {
  const { site, gated } = await startRegistry();
  const packument = {
    name: 'tides',
    'dist-tags': { latest: '1.0.0' },
    versions: { '1.0.0': { name: 'tides', version: '1.0.0' } },
  };
  site.pages['/tides'] = reply(200, JSON.stringify(packument), { 'content-type': 'application/json' });
  const folder = makeFolder({
    'package.json': '{}',
    '.npmrc': `noproxy=127.0.0.1\ncafile=${SITE_CA_FILE}\ncache=cache\nupdate-notifier=false\n`,
  });
  const argv = ['npm', 'view', 'tides', 'version', '--registry', site.origin, '--cache', join(folder, 'cache')];
  expect((await gated([], argv, folder)).stderr).toMatch(/403.*"Disallow: \/"/s);
  expect(site.paths()).toEqual(['/robots.txt']);
  expect((await gated(['--exempt', site.origin], argv, folder)).stdout).toBe('1.0.0\n');
});
