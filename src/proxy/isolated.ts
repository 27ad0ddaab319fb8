import { spawnSync } from 'node:child_process';
import { createSocket, type Socket as UdpSocket } from 'node:dgram';
import { once } from 'node:events';
import { readdirSync, readlinkSync } from 'node:fs';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { PASSED_SIGNALS, type Running, start } from './command.js';
import type { Order, Report } from './isolate.js';

// The first process in the sandbox of `run`. It sets the network up, and is the command's parent. isolate.ts is the
// other side.

/** The second is systemd-resolved's, which takes over again if that service rewrites resolv.conf. */
const NAME_SERVERS = ['127.0.0.1', '127.0.0.53'];
const GRACE_MS = 2000;
const POLL_MS = 50;

const listeners: (Server | UdpSocket)[] = [];
let running: Running | undefined;

function report(message: Report, handle?: Server | Socket | UdpSocket): Promise<unknown> {
  return new Promise((resolve) => process.send?.(message, handle, undefined, resolve));
}

async function finish(message: Report): Promise<never> {
  process.off('disconnect', abandon);
  await report(message);
  process.exit();
}

function networkOf(pid: string): string | null {
  try {
    return readlinkSync(`/proc/${pid}/ns/net`);
  } catch {
    return null;
  }
}

/** Makes every address local. Without iproute2, a connection to a literal address beyond loopback fails instead. */
function routeEverythingHere(): void {
  const env = { PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
  for (const family of ['-4', '-6'])
    spawnSync('ip', [family, 'route', 'add', 'local', 'default', 'dev', 'lo'], { env, stdio: 'ignore' });
}

async function handOut(listener: Server | UdpSocket, message: Report): Promise<void> {
  await once(listener, 'listening');
  listeners.push(listener);
  await report(message, listener);
}

async function setUp(ports: readonly number[], proxyPort: number, outside: string): Promise<void> {
  if (networkOf('self') === outside) throw new Error('bwrap made no network namespace');
  routeEverythingHere();
  await handOut(createServer().listen(proxyPort, '127.0.0.1'), { listening: proxyPort });
  for (const port of ports) await handOut(createServer().listen(port), { listening: port });
  for (const address of NAME_SERVERS) await handOut(createSocket('udp4').bind(53, address), { resolving: true });
  await report({ ready: true });
}

/** Signals every other process of the sandbox, and returns how many there were. */
function signalAll(signal: NodeJS.Signals | 0): number {
  const ours = networkOf('self');
  const pids = readdirSync('/proc').filter((name) => Number(name) && Number(name) !== process.pid);
  return pids.filter((pid) => {
    try {
      return ours !== null && networkOf(pid) === ours && process.kill(Number(pid), signal);
    } catch {
      return false;
    }
  }).length;
}

/** `run` was killed. The command and its children get a moment to end in good order. */
async function abandon(): Promise<never> {
  if (running) {
    signalAll('SIGTERM');
    for (const until = Date.now() + GRACE_MS; Date.now() < until && signalAll(0) > 0; ) await sleep(POLL_MS);
    signalAll('SIGKILL');
  }
  process.exit();
}

async function handleOrder(order: Order): Promise<unknown> {
  if ('listen' in order)
    return setUp(order.listen, order.proxyPort, order.outside).catch(({ message }) => finish({ unusable: message }));
  if ('kill' in order) return running ? running.kill(order.kill) : finish({ failed: `Stopped by ${order.kill}` });
  if ('dial' in order) {
    // It is paused, so that what the server says first is left for the other side to read.
    const socket = connect(order.port, order.host).pause();
    const connected = await once(socket, 'connect').catch(() => null);
    return report({ dialled: order.dial }, connected ? socket.on('error', () => {}) : undefined);
  }
  // They are closed only now that the other side has them all. Left open, they would take some of the connections.
  for (const listener of listeners) listener.close();
  running = start(order.start);
  const exited = await running.exited;
  return process.connected && finish({ exited });
}

for (const signal of PASSED_SIGNALS) process.on(signal, () => {});
process.on('message', (order: Order) => handleOrder(order).catch(({ message }) => finish({ failed: message })));
process.on('disconnect', abandon);
