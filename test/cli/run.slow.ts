import { execFileSync, spawn } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openArchive } from '../../src/archive-entry.js';
import { IF_POSSIBLE, needSandbox, RUN_ENV, gated as runWith } from '../clients/programs/sandbox.js';
import { ROBOTS, SITE_CA_FILE, TLS } from '../clients/proxy/support.js';
import { GIT_ENV, git, startGitSite } from '../support/git-site.js';
import { CLI, makeFolder, run, runCli } from '../support/process.js';
import { startProxy as startUpstream } from '../support/proxy.js';
import { redirect, startSite } from '../support/site.js';

const gated = (flags, argv, options) => runWith([...IF_POSSIBLE, ...flags], argv, options);
const node = (source: string) => [process.execPath, '--input-type=module', '--eval', source];
const curl = (...args: string[]) => ['curl', '-q', '-sS', ...args];
const portOf = ({ origin }) => new URL(origin).port;
const isAlive = (pid) =>
  !/^(?:Z|$)/.test(
    execFileSync('sh', ['-c', `ps -o stat= -p ${pid} || :`])
      .toString()
      .trim(),
  );

test('a refusal exits 1 and is in the summary, whatever no_proxy says', async () => {
  const site = await startSite({ '/robots.txt': ROBOTS }, TLS);
  const file = join(makeFolder(), 'summary.json');
  const urls = ['/page', '/private/1', '/private/2'].map(site.url);
  const { code, stderr } = await gated(['--summary', file], curl(...urls), { env: { no_proxy: '*', NO_PROXY: '*' } });
  expect([code, site.paths()]).toEqual([1, ['/robots.txt', '/page']]);
  expect(stderr).toMatch(/: 1 fetched, 2 refused\n.*"Disallow: \/private" .*, and 1 other\n$/);
  expect(JSON.parse(readFileSync(file, 'utf8'))).toMatchObject({
    commandExitCode: 0,
    refused: 2,
    hosts: [{ fetched: 1, refusals: [{ reason: 'disallowed', rule: { line: 2 }, count: 2, urls: urls.slice(1) }] }],
  });
  expect((await gated(['--report-only'], curl(urls[1]))).code).toBe(0);
  expect((await gated(['--report-only'], curl('--fail', urls[1]))).code).toBe(22);
});

test.each([
  [[], ['no-such-program'], 'Cannot run no-such-program: no such command'],
  [['--summary', '/no/such/folder/s.json'], ['echo', 'ran'], 'Cannot write /no/such/folder/s.json'],
  [['--direct', 'https://a.test/'], ['echo', 'ran'], 'Expected host names'],
  [['--direct', 'a.test:70000'], ['echo', 'ran'], 'Expected host names'],
  [['--public-only', '--direct', 'db.test:5432'], ['echo', 'ran'], '--public-only cannot be used with --direct'],
  [['--isolate'], ['echo', 'ran'], "unknown option '--isolate'"],
  [['--port', '0'], ['echo', 'ran'], 'Expected a whole number'],
  [[], ['./package.json'], 'Cannot run ./package.json: permission denied'],
])('%j %j exits 2', async (flags, argv, message) => {
  expect(await gated(flags, argv)).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringContaining(message),
  });
});

test.each([
  ['no bwrap', {}],
  ['a bwrap that fails', { bwrap: '#!/bin/sh\necho "bwrap: No permissions" >&2; exit 1' }],
])('with %s, nothing runs and nothing is written, and the message gives both ways on', async (_name, files) => {
  const PATH = makeFolder(files);
  for (const name of Object.keys(files)) execFileSync('chmod', ['+x', join(PATH, name)]);
  const result = await runWith(['--archive', join(PATH, 'archive')], ['/bin/echo', 'ran'], { env: { PATH } });
  expect([result.code, result.stdout, existsSync(join(PATH, 'archive'))]).toEqual([2, '', false]);
  expect(result.stderr).toMatch(/Cannot isolate.*(bubblewrap|util-linux).*--no-isolate.*round the gate/);
});

test('with a bwrap that isolates nothing, nothing runs', async () => {
  needSandbox();
  const folder = makeFolder({
    bwrap: '#!/bin/sh\nuntil case $1 in /bin/sh | "$NODE") ;; *) false ;; esac; do shift; done; exec "$@"'.replace(
      '$NODE',
      process.execPath,
    ),
  });
  execFileSync('chmod', ['+x', join(folder, 'bwrap')]);
  const result = await runWith([], ['echo', 'ran'], { env: { PATH: `${folder}:${process.env.PATH}` } });
  expect(result).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringMatching(/no network namespace.*--no-isolate/),
  });
});

describe.for([[[]], [['--no-isolate']]])('with %j', ([flags]) => {
  const isolated = flags.length === 0;
  const gated = (more, argv, options) => runWith([...flags, ...more], argv, options);
  const it = (name, check) =>
    test(name, () => {
      if (isolated) needSandbox();
      return check();
    });
  const launch = (argv, env = {}) =>
    spawn(process.execPath, [CLI, 'run', ...flags, '--', ...argv], { env: { ...process.env, ...RUN_ENV, ...env } });

  it('streams and arguments pass untouched, and no file is left', async () => {
    const TMPDIR = makeFolder();
    const argv = ['sh', '-c', 'cat; echo "$0" >&2; exit 7', '$HOME; *'];
    const result = await gated([], argv, { input: 'given', env: { TMPDIR } });
    expect(result).toMatchObject({ code: 7, stdout: 'given', stderr: expect.stringMatching(/^\$HOME; \*\n/) });
    expect(readdirSync(TMPDIR)).toEqual([]);
  });

  it("inherited descriptors reach the command, but not Node's own, nor one on the signing key", async () => {
    const key = generateKeyPairSync('ed25519').privateKey.export({ format: 'pem', type: 'pkcs8' });
    const cwd = makeFolder({ 'key.pem': key });
    // Some builds of Node leave /dev/urandom open in every child that they start.
    const isOpen = '[ -e /dev/fd/$fd ] && ! [ /dev/fd/$fd -ef /dev/urandom ]';
    const inner = `echo kept >&3; cat <&9; cat "$0"; for fd in $(seq 3 40); do ${isOpen} && printf "$fd "; done`;
    const signing = '--signing-key /dev/fd/7 --signing-directory https://bot.test';
    const script = `"$@" run ${flags.join(' ')} ${signing} -- sh -c '${inner}' <(echo piped) 3>f 7<key.pem 9<<<given`;
    const { stdout } = await run('bash', ['-c', script, 'bash', process.execPath, CLI], { cwd, env: RUN_ENV });
    expect([stdout, readFileSync(join(cwd, 'f'), 'utf8')]).toEqual(['given\npiped\n3 9 ', 'kept\n']);
  });

  it('the command deals with a signal, and the gate is open meanwhile', async () => {
    const site = await startSite();
    const source = `
      setInterval(() => {}, 1000);
      process.once('SIGTERM', () => fetch('${site.url('/goodbye')}').then(() => process.kill(process.pid, 'SIGHUP')));
      console.log('ready');`;
    const child = launch(node(source));
    await once(child.stdout, 'data');
    child.kill('SIGTERM');
    expect(await once(child, 'exit')).toEqual([129, null]);
    expect(site.paths()).toEqual(['/robots.txt', '/goodbye']);
  });

  it('after kill -9, no process and no file is left', async () => {
    const TMPDIR = makeFolder();
    // Only a sandbox knows the command's children, and can end one that ignores SIGTERM.
    const script = isolated ? 'trap "" TERM; setsid sleep 50 & echo $$ $! $PPID; wait' : 'echo $$; exec sleep 50';
    const child = launch(['sh', '-c', script], { TMPDIR });
    const pids = String(await once(child.stdout, 'data')).match(/\d+/g);
    expect([pids.every(isAlive), readdirSync(TMPDIR).length]).toEqual([true, 1]);
    child.kill('SIGKILL');
    await expect.poll(() => [...pids.filter(isAlive), ...readdirSync(TMPDIR)], { timeout: 20_000 }).toEqual([]);
  });

  it('--direct matches whole labels and the port, and the archive says how the run was held', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS });
    const [archive, port] = [makeFolder(), portOf(site)];
    const direct = [`search.test:${port}`, 'other.test:1'];
    const urls = ['search', 'eu.search', 'research', 'other'].map((name) => `http://${name}.test:${port}/private`);
    await gated(['--direct', direct.join(), '--archive', archive], curl('-d', 'body', ...urls));
    expect(site.pageRequests().map(({ headers, body }) => `${headers.host} ${body}`)).toEqual([
      `search.test:${port} body`,
      `eu.search.test:${port} body`,
    ]);
    const commands = [];
    for await (const { command } of (await openArchive(archive)).runs()) commands.push(command);
    expect(commands).toEqual([{ program: 'curl', isolated, direct }]);
  });

  it('a direct host shows its own certificate, which the program verifies', async () => {
    const site = await startSite({ '/robots.txt': ROBOTS }, TLS);
    const direct = ['--direct', `db.test,127.0.0.1:${portOf(site)}`];
    for (const argv of [curl(site.url('/private')), node(`await fetch('${site.url('/private')}')`)])
      expect((await gated(direct, argv)).code).toBe(0);
    expect(site.paths()).toEqual(['/private', '/private']);
  });

  it("git accepts the proxy's certificate", async () => {
    const site = await startGitSite('', { tls: TLS });
    const { code, stdout } = await gated([], ['git', 'ls-remote', site.repo], { env: GIT_ENV });
    expect([code, site.repo, stdout]).toEqual([0, expect.stringMatching(/^https:/), expect.stringContaining('HEAD')]);
  });

  it("curl's and git's own proxy settings are outranked", async () => {
    const site = await startGitSite('User-agent: *\nDisallow: /');
    const HOME = makeFolder({ '.curlrc': 'proxy = ""\nnoproxy = "*"\nwrite-out = "[%{http_code}]"' });
    git(HOME, 'init', 'one');
    git(HOME, '-C', 'one', 'remote', 'add', 'far', site.repo);
    git(HOME, '-C', 'one', 'config', 'remote.far.proxy', '');
    git(HOME, 'init', 'two');
    git(HOME, '-C', 'two', 'config', `http.${site.repo}.proxy`, '');
    const script = 'curl -so /dev/null "$0"; git -C one fetch far; git -C two fetch "$0"';
    const env = { ...GIT_ENV, HOME, CURL_HOME: '', XDG_CONFIG_HOME: '' };
    const { stdout, stderr } = await gated([], ['sh', '-c', script, site.repo], { cwd: HOME, env });
    expect([stdout, site.paths()]).toEqual(['[403]', ['/robots.txt']]);
    expect(stderr).toContain('0 fetched, 3 refused');
  });
});

test('without isolation, a client that ignores the proxy fails on HTTPS', async () => {
  const site = await startSite({}, TLS);
  const env = { CURL_CA_BUNDLE: SITE_CA_FILE };
  expect((await runWith(['--no-isolate'], curl('--noproxy', '*', site.url('/private')), { env })).code).toBe(60);
});

describe('the summary', () => {
  test.each([
    ['says so', (url) => curl('--cacert', SITE_CA_FILE, url)],
    [
      'only hangs up',
      (url) =>
        node(`
          const tunnel = (await import('node:net')).connect(new URL(process.env.https_proxy).port, '127.0.0.1');
          tunnel.write('CONNECT ${new URL(url).host} HTTP/1.1\\r\\n\\r\\n');
          const { TLSSocket } = await import('node:tls');
          tunnel.once('data', () => { const secure = new TLSSocket(tunnel); secure.on('secure', () => secure.destroy())._start(); });`),
    ],
  ])('counts a client that rejects our certificate and %s', async (_name, client) => {
    const site = await startSite({}, TLS);
    const { stderr } = await gated([], client(site.url('/page')));
    expect(stderr).toMatch(/0 refused, 1 failed\n.*rejected the gate's certificate.*SSL_CERT_FILE/);
  });

  test('blames the pace for a timeout only if the request was waiting for its turn', async () => {
    const paced = await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 50' });
    const slow = await startSite({ '/page': () => {} });
    const script = 'curl -qs "$0"; curl -qs -m 1 "$0"; curl -qs -m 1 "$1"';
    const { stderr } = await gated([], ['sh', '-c', script, paced.url('/page'), slow.url('/page')]);
    expect(stderr).toMatch(/1 failed\n.*pace was the cause.*\n.*1 failed\n.*Failed: The client hung up\n/);
  });

  test('counts a body that fails after its head, but not one that the client leaves', async () => {
    const begin = (response, done) =>
      response.setHeader('content-type', 'text/event-stream').write('a\n'.repeat(999), done);
    const site = await startSite({
      '/cut': (_request, response) => begin(response, () => setTimeout(() => response.destroy(), 300)),
      '/endless': (_request, response) => begin(response, () => {}),
    });
    const leave = `(await fetch('${site.url('/endless')}')).body.cancel()`;
    const { stderr } = await gated(
      [],
      node(`await fetch('${site.url('/cut')}').then((r) => r.text()).catch(() => {}); ${leave}`),
    );
    expect(stderr).toMatch(/1 fetched, 0 refused, 1 failed\n.*Failed: .*closed/);
  });

  test('counts what was withheld, and neither it nor a 403 repeats a secret or an address', async () => {
    const site = await startSite({
      '/robots.txt': ROBOTS,
      '/list': 'ann@example.org and bob@example.org',
      '/go': redirect('/private/u/ann@example.org?token=S3CRET'),
    });
    const file = join(makeFolder(), 'summary.json');
    const urls = ['/list', '/list', '/plain', '/go'].map(site.url);
    const { stdout, stderr } = await gated(['--summary', file], curl('-L', '-w', '%header{proxy-status}', ...urls));
    const summary = readFileSync(file, 'utf8');
    expect(stderr).toContain('4 addresses withheld from 2 bodies');
    expect(JSON.parse(summary).hosts).toMatchObject([{ refused: 1, addressesWithheld: 4, bodiesRedacted: 2 }]);
    expect(stdout + stderr + summary).not.toMatch(/ann(@|%40)|S3CRET/);
  });
});

test('under --public-only no private address is reached, and what would hide the address does not start', async () => {
  const site = await startSite();
  const { code, stdout } = await gated(['--public-only'], curl(site.url('/page')));
  expect([code, stdout]).toEqual([1, expect.stringContaining('is a loopback address')]);
  const behindProxy = await gated(['--public-only'], curl(site.url('/page')), { env: { http_proxy: site.origin } });
  expect(behindProxy).toMatchObject({ code: 2, stderr: expect.stringContaining('hides the address') });
  const byGit = await runCli(['git', '--public-only', 'ls-remote', site.url('/repo.git')], { env: RUN_ENV });
  expect(byGit).toMatchObject({ code: 2, stderr: expect.stringContaining('checks no address') });
  expect(site.paths()).toEqual([]);
});

test("requests leave by the company's proxy, and an archive replays them", async () => {
  const site = await startSite({ '/page': 'archived' });
  const upstream = await startUpstream(site.origin);
  const [archive, env] = [makeFolder(), { http_proxy: upstream.url, no_proxy: '' }];
  expect((await gated(['--archive', archive], curl('http://site.test/page'), { env })).stdout).toBe('archived');
  expect((await gated(['--replay', archive], curl('http://site.test/page'), { env })).stdout).toBe('archived');
  expect(upstream.asked).toEqual(['site.test', 'site.test']);
});

test.each([
  ['HTTP', undefined],
  ['HTTPS', TLS],
])("over %s, Node's requests pass the run's one gate however they connect", async (_name, tls) => {
  const site = await startSite({ '/robots.txt': ROBOTS }, tls);
  const archive = makeFolder();
  const source = `
    import { once } from 'node:events';
    import { Agent as NodeAgent, get } from 'node:${tls ? 'https' : 'http'}';
    import { connect } from 'node:${tls ? 'tls' : 'net'}';
    import http2 from 'node:http2';
    import { Worker } from 'node:worker_threads';
    import axios from 'axios';
    import { gatedFetch } from 'gated-fetch';
    import { Agent, Client, request } from 'undici';
    const url = '${site.url('/private')}';
    const dial = () => connect({ host: '127.0.0.1', port: new URL(url).port, rejectUnauthorized: false });
    const byNode = async (options) => (await once(get(url, options), 'response'))[0].resume().statusCode;
    const late = (_options, done) => setTimeout(() => { const socket = dial().once('${tls ? 'secureConnect' : 'connect'}', () => done(null, socket)) });
    const session = http2.connect(url);
    console.log(
      (await fetch(url)).status,
      await byNode({ ca: 'not the proxy' }),
      await byNode({ createConnection: dial }),
      (await axios(url, { httpsAgent: new NodeAgent({ ca: 'not the proxy' }), validateStatus: null })).status,
      await byNode({ agent: Object.assign(new NodeAgent(), { createConnection: dial }) }),
      (await request(url, { dispatcher: new Agent() })).statusCode,
      (await once(session.request({ ':path': '/private' }), 'response'))[0][':status'],
      (await once(new Worker('fetch("' + url + '").then((r) => require("worker_threads").parentPort.postMessage(r.status))', { eval: true, execArgv: [] }), 'message'))[0],
      await request(url, { dispatcher: new Client(new URL(url).origin, { connect: late }) }).catch((error) => error.message),
    );
    session.destroy();
    await gatedFetch('${site.url('/page')}');`;
  const env = { GATED_FETCH_ARCHIVE: archive };
  const [program, ...args] = node(source);
  const { stdout } = await gated(['--port', portOf(site)], [program, '--import', 'gated-fetch/register', ...args], {
    env,
  });
  expect(stdout).toMatch(/^(403 ){8}.*went round the gate/);
  expect(site.pageRequests().map(({ path }) => path)).toEqual(['/page']);
  expect(readFileSync(join(archive, 'fetchlog.csv'), 'utf8').match(/\/page,/g)).toHaveLength(1);
});

test("a Node program's database connection is left alone", async () => {
  const server = net.createServer((socket) => socket.end('greeting')).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const source = `(await import('node:net')).connect(${server.address().port}, '127.0.0.1').pipe(process.stdout)`;
  const direct = ['--direct', `127.0.0.1:${server.address().port}`];
  expect((await runWith(['--no-isolate'], node(source))).stdout).toBe('greeting');
  expect((await gated(direct, node(source))).stdout).toBe('greeting');
});

test('a refusal that is left unread does not keep the program from exiting', async () => {
  const site = await startSite({ '/robots.txt': ROBOTS }, TLS);
  const source = `
    import { Agent, get } from 'node:https';
    setTimeout(() => console.log('still running'), 30_000).unref();
    get('${site.url('/private')}', { agent: new Agent({ keepAlive: true }) }, (answer) => console.log(answer.statusCode));`;
  expect((await gated([], node(source))).stdout).toBe('403\n');
});
