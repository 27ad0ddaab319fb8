import type { Socket as UdpSocket } from 'node:dgram';
import { existsSync, readFileSync, readlinkSync, realpathSync, statSync, writeFileSync } from 'node:fs';
import type { Server, Socket } from 'node:net';
import { join } from 'node:path';
import { cannotIsolate, type Sandbox } from './bubblewrap.js';
import { KEY_STORE } from './client-settings.js';
import { type Command, cannotRun, findProgram, type Running, scriptPath, stdioOf, withSlot } from './command.js';
import type { DirectHost } from './diversion.js';
import { NameServer } from './name-server.js';
import type { OpenProxy } from './open-proxy.js';
import { findBundles, findKeyStores, readIfThere } from './trust-stores.js';

// Runs a command in a sandbox whose network is a loopback of its own. A process in there (isolated.ts) opens the
// listening sockets and hands them out to us, so the proxy gets the command's connections with nothing in between.

/** A message to the process inside the sandbox. */
export type Order =
  | { listen: readonly number[]; proxyPort: number; outside: string }
  | { start: Command }
  | { kill: NodeJS.Signals }
  | { dial: number; host: string; port: number };

/** A message from that process. `listening`, `resolving` and a `dialled` that succeeded come with their socket. */
export type Report =
  | { listening: number }
  | { resolving: true }
  | { ready: true }
  | { unusable: string }
  | { dialled: number }
  | { exited: number }
  | { failed: string };

/** The ports inside a sandbox. */
interface Network {
  /** Where the proxy variables point. */
  proxyPort: number;
  /** HTTP to any host is caught on these. */
  caught: readonly number[];
  /** The hosts of `--direct`, each with a port. */
  direct: readonly DirectHost[];
}

const HTTP_PORTS = [80, 443];
/** Programs seldom choose a port below 1024, so the proxy is in nobody's way there. */
const HIGHEST_PRIVILEGED_PORT = 1023;

/** A direct host that was given no port is direct on each of the caught ports. */
export function planNetwork(ports: readonly number[], listed: readonly DirectHost[]): Network {
  const caught = [...new Set([...HTTP_PORTS, ...ports])];
  const direct = listed.flatMap(({ host, port }) => (port ? [port] : caught).map((each) => ({ host, port: each })));
  let proxyPort = HIGHEST_PRIVILEGED_PORT;
  while (caught.includes(proxyPort) || direct.some(({ port }) => port === proxyPort)) proxyPort--;
  return { proxyPort, caught, direct };
}

/** The files that the command sees in another form, by their paths. Nothing changes outside the sandbox. */
function replacements(command: Command, proxy: OpenProxy, secrets: readonly string[]): Map<string, string | Buffer> {
  const otherDatabases = readIfThere('/etc/nsswitch.conf').replace(/^\s*hosts:.*/gm, '');
  const keyStore = readFileSync(join(proxy.folder, KEY_STORE));
  const wanted: (readonly [string, string | Buffer])[] = [
    // Every name but localhost must come to our name server, just as it was written.
    ['/etc/resolv.conf', 'nameserver 127.0.0.1\nsearch .\noptions ndots:0\n'],
    ['/etc/hosts', '127.0.0.1 localhost\n::1 localhost\n'],
    ['/etc/nsswitch.conf', `${otherDatabases}\nhosts: files dns\n`],
    ...findBundles(command).map((path) => [path, `${proxy.authority.certificate}${readIfThere(path)}`] as const),
    ...findKeyStores(command).map((path) => [path, keyStore] as const),
    ...secrets.map((path) => [path, ''] as const),
  ];
  // To mount over a file that is missing, bwrap would create it on the machine. A key may also have come by a pipe.
  const present = wanted.filter(([path]) => existsSync(path) && statSync(path).isFile());
  return new Map(present.map(([path, content]) => [realpathSync(path), content]));
}

function mountArgs(files: Map<string, string | Buffer>, folder: string): string[] {
  return [...files].flatMap(([path, content], index) => {
    const copy = join(folder, `mount-${index}`);
    writeFileSync(copy, content);
    return ['--ro-bind', copy, path];
  });
}

/** Starts a command that has no network but the proxy. The files that `secrets` names look empty to it. */
export function startIsolated(
  command: Command,
  proxy: OpenProxy,
  sandbox: Sandbox,
  network: Network,
  secrets: string[],
): Running {
  const [program = ''] = command.argv;
  // setpriv would report this as the command's own failure.
  if (!findProgram(program, command.env))
    throw cannotRun(program, { code: program.includes('/') && existsSync(program) ? 'EACCES' : 'ENOENT' });

  const mounts = mountArgs(replacements(command, proxy, secrets), proxy.folder);
  const inside = sandbox.spawn(
    [...mounts, process.execPath, scriptPath('isolated')],
    withSlot(stdioOf(command), 'ipc'),
  );
  const order = (message: Order): void => void inside.send(message, () => {});
  const { proxyPort, caught, direct } = network;
  const ports = [...new Set([...caught, ...direct.map(({ port }) => port as number)])];
  const names = new NameServer();
  const listeners: (Server | UdpSocket)[] = [];
  const dialling = new Map<number, (socket: Socket | null) => void>();
  let dials = 0;

  proxy.server.dialInside = async (host, port) => {
    if (port === proxyPort || ports.includes(port) || !inside.connected) return null;
    return new Promise((resolve) => {
      dialling.set(++dials, resolve);
      order({ dial: dials, host, port });
    });
  };

  function accept(socket: Socket, port: number): void {
    const host = socket.localAddress && names.hostAt(socket.localAddress);
    if (port === proxyPort) proxy.server.accept(socket);
    else if (host) void proxy.server.acceptCaught(socket, host, port, caught.includes(port));
    else socket.destroy();
  }

  function resolveNames(socket: UdpSocket): UdpSocket {
    return socket.on('message', (query, { port, address }) => {
      const answer = names.answer(query);
      if (answer && port > 0) socket.send(answer, port, address, () => {});
    });
  }

  // bwrap passes on no signal, and dies of a Ctrl-C that the command may survive. So the channel says when it is over.
  const exited = new Promise<number>((resolve, reject) => {
    inside.on('error', reject).on('disconnect', () => reject(new Error('The sandbox ended before the command did')));
    inside.on('message', (report: Report, handle: unknown) => {
      if ('exited' in report) resolve(report.exited);
      else if ('failed' in report) reject(new Error(report.failed));
      else if ('unusable' in report) reject(cannotIsolate(report.unusable));
      else if ('ready' in report)
        order({ start: { ...command, argv: [...sandbox.dropCapabilities, ...command.argv] } });
      else if ('resolving' in report) listeners.push(resolveNames((handle as UdpSocket).on('error', () => {})));
      else if ('listening' in report) {
        const server = (handle as Server).on('error', () => {});
        listeners.push(server.on('connection', (socket) => accept(socket, report.listening)));
      } else {
        dialling.get(report.dialled)?.((handle as Socket | undefined) ?? null);
        dialling.delete(report.dialled);
      }
    });
  });
  order({ listen: ports, proxyPort, outside: readlinkSync('/proc/self/ns/net') });

  const release = (): void => {
    for (const listener of listeners) listener.close();
    for (const resolve of dialling.values()) resolve(null);
    proxy.server.dialInside = undefined;
  };
  return { kill: (signal) => order({ kill: signal }), exited: exited.finally(release) };
}
