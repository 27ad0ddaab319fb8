import { spawn } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, readFileSync } from 'node:fs';
import net from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { findProgram } from '../../src/proxy/command.js';
import { certificateFor, gated, needSandbox, RUN_ENV, works } from '../clients/programs/sandbox.js';
import { ROBOTS, TLS } from '../clients/proxy/support.js';
import { CLI, makeFolder, run } from '../support/process.js';
import { needPrograms } from '../support/programs.js';
import { startProxy as startUpstream } from '../support/proxy.js';
import { startSite } from '../support/site.js';

needPrograms('curl', 'ip', 'ss', 'script');
needSandbox();

const node = (source) => [process.execPath, '--input-type=module', '--eval', source];
/** A curl that knows of no proxy, and prints each status. */
const bareCurl = (...args) => ['env', '-i', 'curl', '-q', '-gs', '-w', '[%{http_code}]', ...args];
const portOf = ({ origin }) => new URL(origin).port;

/** The variables by which the gate reaches this site, whatever host is asked for. */
async function leadingTo(site) {
  const { url, asked } = await startUpstream(site.origin);
  return { asked, env: { http_proxy: url, https_proxy: url, no_proxy: '', NO_PROXY: '' } };
}

test('a port is caught only if it is named, and any other connection fails at once', async () => {
  const site = await startSite({ '/robots.txt': ROBOTS }, TLS);
  const urls = [site.url('/page'), `https://localhost:${portOf(site)}/private`];
  expect(await gated([], bareCurl(...urls))).toMatchObject({ code: 7, stdout: '[000][000]' });
  expect(site.paths()).toEqual([]);
  const env = { NODE_OPTIONS: '', ...(await leadingTo(site)).env };
  const { stdout } = await gated(['--port', portOf(site)], bareCurl(...urls), { env });
  expect(stdout).toMatch(/^ok\[200\]Not fetched https:\/\/localhost:.*\[403\]$/);
  expect(site.pageRequests().map(({ path }) => path)).toEqual(['/page']);
});

test('the summary points to --direct when a connection is not caught', async () => {
  const connecting = (host, port) =>
    node(
      `(await import('node:net')).connect(${port}, '${host}').on('error', () => process.exit(3)).end('\\0ping').resume()`,
    );
  const unseen = await gated([], connecting('localhost', 5432));
  expect(unseen).toMatchObject({ code: 3, stderr: expect.stringMatching(/local database.*--direct HOST:PORT/) });
  const seen = await gated(['--direct', 'db.test:5432'], connecting('other.test', 5432));
  expect(seen.stderr).toMatch(/other.test:5432: .* 1 failed\n.*port is not caught.*--direct other.test:5432\n/);
  const noHttp = await gated([], connecting('db.test', 80));
  expect(noHttp.stderr).toMatch(/other than HTTP.*--direct db.test:80\n/);
  expect((await gated([], ['true'])).stderr).not.toContain('--direct');
});

test('literal addresses are caught', async () => {
  const site = await startSite({ '/robots.txt': ROBOTS });
  const { asked, env } = await leadingTo(site);
  const hosts = ['192.0.2.1', ...(works('ip', '-6', 'route', 'get', '::1') ? ['[2001:db8::1]'] : [])];
  const urls = hosts.flatMap((host) => [`http://${host}/page`, `http://${host}/private`]);
  const { stdout } = await gated([], bareCurl(...urls), { env });
  expect(stdout.match(/\[\d{3}\]/g)).toEqual(hosts.flatMap(() => ['[200]', '[403]']));
  expect(asked).toEqual(hosts.flatMap((host) => [host, host]));
});

test('a client that finds the address by itself gets that server, under the name that it gave', async () => {
  const { tls, caFile } = await certificateFor('site.test');
  const site = await startSite({ '/robots.txt': ROBOTS }, tls);
  const host = `site.test:${portOf(site)}`;
  const argv = bareCurl('--resolve', `${host}:127.0.0.1`, `https://${host}/page`, `https://${host}/private`);
  const { stdout, stderr } = await gated(['--port', portOf(site)], argv, { env: { NODE_EXTRA_CA_CERTS: caFile } });
  expect(stdout).toMatch(/^ok\[200\].*\[403\]$/);
  expect(stderr).toContain(`${host}: 1 fetched, 1 refused`);
  expect(site.received.map(({ headers }) => headers.host)).toEqual([host, host]);
});

test('a direct host alone means the caught ports', async () => {
  const [caught, other] = [await startSite({ '/robots.txt': ROBOTS }), await startSite()];
  const url = (name, site) => `http://${name}.test:${portOf(site)}/private`;
  const argv = bareCurl(url('search', caught), url('research', caught), url('search', other));
  const { stdout } = await gated(['--direct', 'search.test', '--port', portOf(caught)], argv);
  expect(stdout.match(/\[\d{3}\]/g)).toEqual(['[200]', '[403]', '[000]']);
  expect([caught.paths(), other.paths()]).toEqual([['/private', '/robots.txt'], []]);
});

test('--direct relays plain TCP for its host alone, with each half ending by itself', async () => {
  const server = net.createServer({ allowHalfOpen: true }, (socket) => {
    let bytes = 0;
    socket.write('hello ');
    socket.on('data', ({ length }) => (bytes += length)).on('end', () => socket.end(String(bytes)));
  });
  onTestFinished(() => void server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const source = `
    import { connect } from 'node:net';
    import { text } from 'node:stream/consumers';
    for (const host of ['db.test', 'localhost', 'other.test'])
      console.log(await text(connect(${port}, host).end(Buffer.alloc(5e6))).catch(() => 'failed'));`;
  const { stdout } = await gated(['--direct', `db.test:${port},127.0.0.1:${port}`], node(source));
  expect(stdout).toBe('hello 5000000\nhello 5000000\nfailed\n');
});

test('a server that the command starts is its own, by the proxy too', async () => {
  const source = `
    import { exec } from 'node:child_process';
    import { once } from 'node:events';
    import { createServer } from 'node:http';
    import { promisify } from 'node:util';
    const server = createServer((request, response) => response.end('ann@example.org'));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const url = 'http://localhost:' + server.address().port;
    console.log(await (await fetch(url)).text(), (await promisify(exec)('curl -qs ' + url)).stdout);
    process.exit();`;
  const { stdout, stderr } = await gated([], node(source));
  expect([stdout, stderr]).toEqual(['ann@example.org ann@example.org\n', expect.stringContaining('no request came')]);
});

test('no port is opened on the machine, and no trust store changes there', async () => {
  const bundle = '/etc/ssl/certs/ca-certificates.crt';
  const read = async () => (await run('cat', [bundle])).stdout;
  const before = await read();
  const script = `cat ${bundle} "$SSL_CERT_FILE" | sort | uniq -d | wc -l; read line`;
  const child = spawn(process.execPath, [CLI, 'run', '--', 'sh', '-c', script], {
    env: { ...process.env, ...RUN_ENV },
  });
  await once(child.stdout, 'data');
  const [{ stdout: listening }, during] = [await run('ss', ['-lntup']), await read()];
  child.stdin.end('\n');
  await once(child, 'exit');
  expect([listening.includes(`pid=${child.pid},`), during === before]).toEqual([false, true]);
});

test("the command gets neither the gate's keys nor its stores", async () => {
  const key = JSON.stringify(generateKeyPairSync('ed25519').privateKey.export({ format: 'jwk' }));
  const cwd = makeFolder({ 'key.json': key, 'gate.json': '{}' });
  const env = {
    GATED_FETCH_SIGNING_KEY: 'key.json',
    GATED_FETCH_SIGNING_DIRECTORY: 'https://bot.test',
    GATED_FETCH_PSEUDONYM_KEY: 'a secret that is long enough to serve',
    GATED_FETCH_CONFIG: 'gate.json',
    GATED_FETCH_PUBLIC_ONLY: '1',
    GATED_FETCH_ARCHIVE: 'archive',
  };
  const script = 'cat key.json; env | grep -o "^GATED_FETCH_[A-Z_]*" | sort';
  const { stdout } = await gated([], ['sh', '-c', script], { cwd, env });
  expect(stdout).toBe('GATED_FETCH_GIT_PROXY\nGATED_FETCH_RUN\n');
  expect(readFileSync(join(cwd, 'key.json'), 'utf8')).toBe(key);
});

/** A PATH whose bwrap is this script, in which `$BWRAP` is the real one. */
function pathWithBwrap(script) {
  const folder = makeFolder({ bwrap: `#!/bin/bash\nBWRAP=${findProgram('bwrap', process.env)}\n${script}` });
  for (const path of [folder, join(folder, 'bwrap')]) chmodSync(path, 0o755);
  return `${folder}:${process.env.PATH}`;
}

/** As under Ubuntu's AppArmor profile, bwrap sets the sandbox up, and what it starts has no capability. */
const DROPS_CAPABILITIES = `exec "$BWRAP" --cap-drop ALL "\${@/#--cap-add/--cap-drop}"`;

test.each([
  ['bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted'],
  ['bwrap: setting up uid map: Permission denied'],
])('after "%s", the message names AppArmor and gives its profile', async (complaint) => {
  const env = { PATH: pathWithBwrap(`echo '${complaint}' >&2; exit 1`) };
  const { code, stdout, stderr } = await gated([], ['echo', 'ran'], { env });
  expect([code, stdout]).toEqual([2, '']);
  expect(stderr).toMatch(/AppArmor.*profile bwrap "\S+\/bwrap" flags=\(unconfined\) { userns, }.*apparmor_parser -r/);
});

test('with no capabilities and no way to open the low ports, nothing runs', async () => {
  const env = { PATH: pathWithBwrap(`[[ $* == *--file* ]] && exit 1\n${DROPS_CAPABILITIES}`) };
  const stderr = expect.stringMatching(/listen EACCES.*AppArmor/);
  expect(await gated([], ['echo', 'ran'], { env })).toMatchObject({ code: 2, stdout: '', stderr });
});

test.for([
  ['a plain bwrap', 'exec "$BWRAP" "$@"'],
  ['a bwrap that drops capabilities', DROPS_CAPABILITIES],
])(
  'under %s, a user who is not root stays that user, with no capabilities, and is gated',
  async ([, bwrap], { skip }) => {
    const asUser = process.getuid() === 0 ? ['setpriv', '--reuid=4321', '--regid=4321', '--clear-groups'] : ['env'];
    skip(!works(...asUser, process.execPath, CLI, '--version'), 'only root can read this checkout');
    const site = await startSite({ '/robots.txt': ROBOTS });
    const HOME = makeFolder();
    chmodSync(HOME, 0o777);
    const curl = 'env -i curl -qs -o /dev/null -w "%{http_code} "';
    const script = `id -u; grep -c "^Cap[IPEA].*:.0*$" /proc/self/status; ${curl} http://site.test/; ${curl} http://site.test/private`;
    const env = { ...RUN_ENV, ...(await leadingTo(site)).env, HOME, PATH: pathWithBwrap(bwrap) };
    const argv = [...asUser.slice(1), process.execPath, CLI, 'run', '--', 'sh', '-c', script];
    const { stdout } = await run(asUser[0], argv, { cwd: HOME, env });
    expect(stdout).toBe(`${process.getuid() || 4321}\n4\n200 403 `);
  },
);

test("without capabilities, descriptors still arrive, and the machine's privileged ports stay so", async () => {
  const setting = '/proc/sys/net/ipv4/ip_unprivileged_port_start';
  const [before, cwd] = [readFileSync(setting, 'utf8'), makeFolder()];
  const script = `"$@" run -- sh -c 'cat ${setting} >&3; echo kept >&5' 3>f 5>g`;
  const env = { ...RUN_ENV, PATH: pathWithBwrap(DROPS_CAPABILITIES) };
  await run('sh', ['-c', script, 'sh', process.execPath, CLI], { cwd, env });
  expect([join(cwd, 'f'), join(cwd, 'g'), setting].map((path) => readFileSync(path, 'utf8'))).toEqual([
    '0\n',
    'kept\n',
    before,
  ]);
});

test('the command has the terminal, and a Ctrl-C reaches it once', async () => {
  const cwd = makeFolder({
    'wait.cjs': `
      let count = 0;
      process.on('SIGINT', () => { count++; setTimeout(() => { console.log('got', count); process.exit(9); }, 300); });
      setInterval(() => {}, 1000);
      require('node:fs').openSync('/dev/tty');
      console.log('terminal', process.stdin.isTTY);`,
  });
  const line = `exec "${process.execPath}" "${CLI}" run -- "${process.execPath}" wait.cjs`;
  const child = spawn('script', ['-qec', line, '/dev/null'], { cwd, env: { ...process.env, ...RUN_ENV } });
  onTestFinished(() => void child.kill());
  const [first] = await once(child.stdout, 'data');
  child.stdin.write('\x03');
  const [rest, [code]] = await Promise.all([text(child.stdout), once(child, 'exit')]);
  expect([first + rest, code]).toEqual([expect.stringMatching(/terminal .*true.*got .{0,5}1/s), 9]);
});

test('on a terminal it shows progress, and names a host that makes it wait', async () => {
  const site = await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 7' });
  const line = `exec "${process.execPath}" "${CLI}" run -- curl -qs ${site.url('/a')} ${site.url('/b')}`;
  const { stdout } = await run('script', ['-qec', line, '/dev/null'], { env: RUN_ENV });
  expect(stdout).toMatch(/1 fetched, 0 refused, 0 failed, 1 waiting.*Waiting for 127.0.0.1.* 7 s apart/s);
});

test('a signing key may come by a pipe', async () => {
  const site = await startSite();
  const key = JSON.stringify(generateKeyPairSync('ed25519').privateKey.export({ format: 'jwk' }));
  const script =
    'echo "$0" | "$@" run --signing-key /dev/stdin --signing-directory https://bot.test -- curl -qs "$URL"';
  const { stdout } = await run('sh', ['-c', script, key, process.execPath, CLI], {
    env: { ...RUN_ENV, URL: site.origin },
  });
  expect([stdout, site.pageRequests()[0].headers['signature-agent']]).toEqual(['ok', 'sig1="https://bot.test"']);
});
