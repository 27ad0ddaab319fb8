import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test } from 'vitest';
import { callCli } from '../support/cli.js';
import { CLI, makeFolder } from '../support/process.js';
import { hang, reply, startSite } from '../support/site.js';

const ROBOTS = 'User-agent: *\nDisallow: /closed\n\nUser-agent: GPTBot\nDisallow: /';
const cut = (request, response) => response.write('half', () => request.socket.destroy());
const endless = (_request, response) => {
  const timer = setInterval(() => response.write('more '.repeat(1000)), 5);
  response.on('close', () => clearInterval(timer));
};

function startGet(args, env = {}) {
  const child = spawn(process.execPath, [CLI, 'get', ...args], { env: { ...process.env, ...env } });
  onTestFinished(() => void child.kill());
  return child;
}

describe('get', () => {
  test('prints bodies in order, works on hosts side by side, and carries on past a refusal', async () => {
    const quick = await startSite({ '/robots.txt': ROBOTS, '/b': 'second, by wren@example.org\n' });
    const slow = await startSite({
      '/a': async (_request, response) => {
        await expect.poll(quick.paths, { timeout: 30_000 }).toContain('/b');
        response.end('first\n');
      },
    });
    const urls = [slow.url('/a'), quick.url('/closed'), quick.url('/b')];
    const TMPDIR = makeFolder();
    expect(
      await callCli(['get', '--provider', 'none', '--agent', 'Tide/2', ...urls], { env: { TMPDIR } }),
    ).toMatchObject({
      code: 1,
      stdout: 'first\nsecond, by email-withheld\n',
      stderr: `gated-fetch: Not fetched ${urls[1]}: "Disallow: /closed" (robots.txt line 2, group *)\n`,
    });
    expect(quick.paths()).toEqual(['/robots.txt', '/b']);
    expect(quick.received[1].headers['user-agent']).toBe('Mozilla/5.0 (compatible; Tide/2)');
    expect(readdirSync(TMPDIR)).toEqual([]);
  });

  test('names a status of 400 or more and exits 1, and a failure exits 2', async () => {
    const site = await startSite({ '/gone': reply(410), '/cut': cut });
    const gone = await callCli(['get', site.url('/gone')]);
    expect(gone).toMatchObject({ code: 1, stderr: `gated-fetch: Status 410 from ${site.url('/gone')}\n` });
    const broken = await callCli(['get', '-i', '-'], { input: `${site.url('/cut')}\n${site.url('/gone')}` });
    expect(broken).toMatchObject({ code: 2, stderr: expect.stringContaining(`Failed ${site.url('/cut')}`) });
  });

  test('-o replaces the file only with a whole body', async () => {
    const site = await startSite({ '/robots.txt': 'User-agent: *\nDisallow: /closed', '/cut': cut });
    const cwd = makeFolder({ 'page.txt': 'earlier' });
    const outcomes = [];
    for (const path of ['/closed', '/cut', '/fine']) {
      const { code } = await callCli(['get', '-o', 'page.txt', site.url(path)], { cwd });
      outcomes.push([code, readFileSync(join(cwd, 'page.txt'), 'utf8')]);
    }
    expect(outcomes).toEqual([
      [1, 'earlier'],
      [2, 'earlier'],
      [0, 'ok'],
    ]);
    expect(readdirSync(cwd)).toEqual(['page.txt']);
  });

  test('-o says how many addresses it withheld, and nothing if the file is as sent', async () => {
    const site = await startSite({ '/': 'ann@example.org, bob@example.org' });
    const cwd = makeFolder();
    expect(await callCli(['get', '-o', 'a.txt', site.url('/')], { cwd })).toMatchObject({
      code: 0,
      stderr:
        'gated-fetch: 2 addresses were withheld from a.txt. Name its place with --verbatim for the file as the site sent it.\n',
    });
    expect((await callCli(['get', '-o', 'a.txt', '--verbatim', site.origin, site.url('/')], { cwd })).stderr).toBe('');
  });

  test("sends only a table's column of URLs", async () => {
    const site = await startSite();
    const input = `${site.url('/one')},Home page,2024\n${site.url('/a.pdf')},Ann Lee,ann@example.org\n`;
    expect((await callCli(['get', '-i', '-'], { input })).code).toBe(0);
    expect(site.paths()).toEqual(['/robots.txt', '/one', '/a.pdf']);
  });

  test.each([
    ['--timeout', '1000', 'timed out after 1000 ms'],
    ['--max-size', '20000', 'larger than 20000 bytes'],
  ])('%s ends an endless body, and the next URL is printed', async (flag, value, message) => {
    const site = await startSite({ '/endless': endless, '/next': 'next' });
    const { code, stdout, stderr } = await callCli(['get', flag, value, site.url('/endless'), site.url('/next')]);
    expect([code, stdout.slice(-4)]).toEqual([2, 'next']);
    expect(stderr).toMatch(new RegExp(`^gated-fetch: Failed ${site.url('/endless')}: .*${message}.*\n$`));
  });

  test("--timeout does not count the wait for the host's turn", async () => {
    const site = await startSite({ '/busy': reply(429, '', { 'retry-after': '2' }) });
    const result = await callCli(['get', '--timeout', '1500', site.url('/busy'), site.url('/next')]);
    expect(result).toMatchObject({ code: 1, stdout: 'ok' });
  });

  test('a body that is withheld is a refusal', async () => {
    const site = await startSite({
      '/header': reply(200, 'secret', { 'x-robots-tag': 'noai' }),
      '/meta': reply(200, '<meta name="robots" content="noai">secret', { 'content-type': 'text/html' }),
    });
    const { code, stdout, stderr } = await callCli([
      'get',
      '--use',
      'ai-train',
      ...['/header', '/meta', '/'].map(site.url),
    ]);
    expect([code, stdout]).toEqual([1, 'ok']);
    expect(stderr).toMatch(/^.*\/header.*noai.*\n.*\/meta.*noai.*\n$/);
  });

  test('carries on when standard error is closed', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS });
    const child = startGet(['--provider', 'none', ...['/closed', '/a', '/closed', '/b'].map(site.url)]);
    child.stderr.destroy();
    expect(await Promise.all([text(child.stdout), once(child, 'exit')])).toEqual(['okok', [1, null]]);
  });

  test('removes its temporary files on SIGHUP', async () => {
    const [slow, quick] = [await startSite({ '/': hang }), await startSite()];
    const TMPDIR = makeFolder();
    const child = startGet([slow.url('/'), quick.url('/')], { TMPDIR });
    await expect.poll(() => readdirSync(TMPDIR), { timeout: 30_000 }).toHaveLength(1);
    child.kill('SIGHUP');
    expect([await once(child, 'exit'), readdirSync(TMPDIR)]).toEqual([[129, null], []]);
  });
});

describe('check', () => {
  test('prints each verdict with its rule, and requests only robots.txt', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS });
    expect(await callCli(['check', '--provider', 'none', site.url('/open'), site.url('/closed')])).toMatchObject({
      code: 1,
      stdout:
        `allowed ${site.url('/open')}: no rule matches (group *)\n` +
        `refused ${site.url('/closed')}: "Disallow: /closed" (robots.txt line 2, group *)\n`,
      stderr: '',
    });
    expect(site.paths()).toEqual(['/robots.txt']);
  });

  test('prints the first results of a long list before it asks about the last, as one JSON report', async () => {
    const first = await startSite();
    let printed = '';
    const last = await startSite({
      '/robots.txt': (_request, response) =>
        response.end(printed.includes('"url"') ? '' : 'User-agent: *\nDisallow: /'),
    });
    const urls = [...Array.from({ length: 10_000 }, (_, n) => first.url(`/${n}`)), last.url('/')];
    const child = spawn(process.execPath, [CLI, 'check', '--json', '-i', '-']);
    child.stdin.end(urls.join('\n'));
    for await (const chunk of child.stdout) printed += chunk;
    expect(JSON.parse(printed).results.map(({ url, allowed }) => allowed && url)).toEqual(urls);
  });

  test('--robots and --json need no network', async () => {
    const site = await startSite();
    const cwd = makeFolder({ 'robots.txt': ROBOTS, 'urls.txt': site.url('/open') });
    const { stdout } = await callCli(['check', '--robots', 'robots.txt', '-i', 'urls.txt', '--json'], { cwd });
    expect(JSON.parse(stdout)).toMatchObject({ schemaVersion: 1, results: [{ allowed: false, group: 'GPTBot' }] });
    expect(site.paths()).toEqual([]);
  });
});

test.each([
  [['get', 'example.com/a'], '"example.com/a"'],
  [['get'], 'No URL'],
  [['get', '-o', 'a', 'http://127.0.0.1/a', 'http://127.0.0.1/b'], '-o takes one URL'],
  [['get', '--column', 'url', 'http://127.0.0.1/a'], '--column needs a table'],
  [['get', '--min-delay', 'soon'], '--min-delay'],
  [['get', '--agent', 'My Bot'], '--agent'],
  [['check', '--jsno'], '--jsno'],
  [['check', '-i', 'missing.txt'], 'Cannot read missing.txt'],
  [['chek'], 'chek'],
])('%j prints one line and exits 2', async (args, words) => {
  const { code, stdout, stderr } = await callCli(args);
  expect([code, stdout]).toEqual([2, '']);
  expect(stderr).toMatch(/^gated-fetch: .*\n$/);
  expect(stderr).toContain(words);
});
