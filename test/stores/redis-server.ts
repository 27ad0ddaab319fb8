import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { onTestFinished } from 'vitest';
import { makeFolder } from '../support/process.js';
import { needPrograms } from '../support/programs.js';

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
