import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { describe, onTestFinished, test } from 'vitest';
import { makeFolder } from '../support/process.js';
import { needPrograms } from '../support/programs.js';

const MISSING = 'redis-server is not on the path';

/** Without Redis these tests are skipped, and say so. With REQUIRE_REDIS=1 they fail instead. */
export function describeWithRedis(name: string, tests: () => void) {
  if (spawnSync('redis-server', ['--version']).status === 0) return describe(name, tests);
  if (process.env.REQUIRE_REDIS === '1') {
    return test(name, () => Promise.reject(new Error(`${MISSING}, and REQUIRE_REDIS=1`)));
  }
  process.stderr.write(`Skipped "${name}": ${MISSING}\n`);
  return describe.skip(name, tests);
}

async function freePort() {
  const probe = createServer();
  await once(probe.listen(0, '127.0.0.1'), 'listening');
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), 'close');
  return port;
}

/** A real server on loopback, until the test ends. It saves nothing, so a restart loses its data. */
export async function startRedis(...extraFlags: string[]) {
  needPrograms('redis-server');
  const [port, cwd] = [await freePort(), makeFolder()];
  let server: ChildProcess;
  const start = () =>
    new Promise<void>((resolve, reject) => {
      server = spawn('redis-server', ['--bind', '127.0.0.1', '--port', `${port}`, '--save', '', ...extraFlags], {
        cwd,
      });
      let log = '';
      server.on('exit', () => reject(new Error(`redis-server ended: ${log}`)));
      server.stdout?.on('data', (chunk) => {
        log += chunk;
        if (log.includes('Ready to accept connections')) resolve();
      });
    });
  const stop = async () => {
    if (server.kill('SIGKILL')) await once(server, 'exit');
  };
  onTestFinished(stop);
  await start();
  return {
    url: `redis://127.0.0.1:${port}`,
    start,
    stop,
    /** It keeps its connections and answers nothing. */
    freeze: () => server.kill('SIGSTOP'),
    thaw: () => server.kill('SIGCONT'),
  };
}

export async function connect(library: string, url: string) {
  const { createClient, Redis } = await import(library);
  if (library.startsWith('io')) {
    const client = new Redis(url, { retryStrategy: () => 20 }).on('error', () => {});
    onTestFinished(() => client.disconnect());
    return client;
  }
  const client = createClient({ url, socket: { reconnectStrategy: 20 } }).on('error', () => {});
  onTestFinished(() => client.destroy());
  return client.connect();
}
