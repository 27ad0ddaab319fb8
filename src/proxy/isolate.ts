import { spawn } from 'node:child_process';
import type { Socket as UdpSocket } from 'node:dgram';
import { existsSync, readFileSync, readlinkSync, realpathSync, statSync, writeFileSync } from 'node:fs';
import type { Server, Socket } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { LRUCache } from 'lru-cache';
import { KEY_STORE } from './client-settings.js';
import { type Command, cannotRun, findProgram, type Running, scriptPath } from './command.js';
import type { DirectHost } from './diversion.js';
import type { OpenProxy } from './open-proxy.js';
import { findBundles, findKeyStores, readIfThere } from './trust-stores.js';

// Runs a command in a sandbox whose network is a loopback of its own. A process in there (isolated.ts) opens the
// listening sockets and hands them out to us, so the proxy gets the command's connections with nothing in between.

/** To the process inside the sandbox. */
export type Order =
  | { listen: readonly number[]; proxyPort: number; outside: string }
  | { start: Command }
  | { kill: NodeJS.Signals }
  | { dial: number; host: string; port: number };

/** From it. `listening`, `resolving` and a `dialled` that succeeded come with their socket. */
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
  /** Each has its port. */
  direct: readonly DirectHost[];
}

const HTTP_PORTS = [80, 443];
/** Programs seldom choose a port below 1024, so the proxy is in nobody's way there. */
const HIGHEST_PRIVILEGED_PORT = 1023;

/** A direct host with no port stands for the caught ones. */
export function planNetwork(ports: readonly number[], listed: readonly DirectHost[]): Network {
  const caught = [...new Set([...HTTP_PORTS, ...ports])];
  const direct = listed.flatMap(({ host, port }) => (port ? [port] : caught).map((each) => ({ host, port: each })));
  let proxyPort = HIGHEST_PRIVILEGED_PORT;
  while (caught.includes(proxyPort) || direct.some(({ port }) => port === proxyPort)) proxyPort--;
  return { proxyPort, caught, direct };
}

const FIRST_ADDRESS = 0x7f_80_00_01;
const ADDRESSES = 2 ** 23 - 2;
const OUR_RANGE = /^127\.(?:12[89]|1[3-9]\d|2\d\d)\./;
/** A name is forgotten when so many others have been used since, and a connection to its address then fails. */
const MOST_NAMES = 200_000;

// The parts of a DNS message (RFC 1035, section 4.1).
const HEADER_BYTES = 12;
const TYPE_A = 1;
/** An authoritative answer from a server that recurses. */
const ANSWER_FLAGS = 0x8580;
const NO_SUCH_NAME = 3;
/** A pointer to the question's name, type A, class IN, a lifetime of 60 s, and a length of four bytes. */
const A_RECORD = Buffer.from([0xc0, HEADER_BYTES, 0, TYPE_A, 0, 1, 0, 0, 0, 60, 0, 4]);

function readQuestion(query: Buffer): { labels: string[]; type: number; end: number } | null {
  const labels: string[] = [];
  let at = HEADER_BYTES;
  for (let length = query[at]; length; length = query[at]) {
    labels.push(query.toString('latin1', at + 1, at + 1 + length).toLowerCase());
    at += 1 + length;
  }
  // The zero that ends the name is followed by the type and the class.
  return at + 5 <= query.length ? { labels, type: query.readUInt16BE(at + 1), end: at + 5 } : null;
}

/**
 * Gives each name an address of its own in 127.128.0.0/9 and looks nothing up, so the address that a connection was
 * made to tells which host the program meant.
 */
export class NameServer {
  private readonly addresses = new Map<string, string>();
  private readonly names = new LRUCache<string, string>({
    max: MOST_NAMES,
    dispose: (name) => this.addresses.delete(name),
  });
  private issued = 0;

  /** The host that a connection to `address` was meant for: a name, or that address. Undefined if it is forgotten. */
  hostAt(address: string): string | undefined {
    const plain = address.replace(/^::ffff:/, '');
    return OUR_RANGE.test(plain) ? this.names.get(plain) : plain;
  }

  /** Null for what is no query. A name has no records but its IPv4 address. */
  answer(query: Buffer): Buffer | null {
    const question = readQuestion(query);
    if (!question) return null;
    const { labels, type, end } = question;
    const isHost = labels.length > 0 && labels.every((label) => /^[\w-]+$/.test(label));
    const address = isHost && type === TYPE_A ? this.addressOf(labels.join('.')) : null;
    const head = Buffer.from(query.subarray(0, end)).fill(0, 2, HEADER_BYTES);
    head.writeUInt16BE(ANSWER_FLAGS | (isHost ? 0 : NO_SUCH_NAME), 2);
    head.writeUInt16BE(1, 4);
    head.writeUInt16BE(address ? 1 : 0, 6);
    return address ? Buffer.concat([head, A_RECORD, Buffer.from(address.split('.').map(Number))]) : head;
  }

  private addressOf(name: string): string {
    // Some resolvers do not read the hosts file.
    if (name === 'localhost') return '127.0.0.1';
    const address = this.addresses.get(name) ?? this.nextAddress();
    this.names.set(address, name);
    this.addresses.set(name, address);
    return address;
  }

  private nextAddress(): string {
    const bytes = Buffer.alloc(4);
    bytes.writeUInt32BE(FIRST_ADDRESS + (this.issued++ % ADDRESSES));
    return bytes.join('.');
  }
}

/** For anyone but root, bwrap makes a user namespace, and these hold only within it. */
const CAPABILITIES = ['--cap-add', 'CAP_NET_BIND_SERVICE', '--cap-add', 'CAP_NET_ADMIN'];
const WITHOUT_CAPABILITIES = ['setpriv', '--inh-caps=-all', '--ambient-caps=-all', '--'];

const isRoot = (): boolean => process.getuid?.() === 0;
const sandboxArgs = (): string[] => ['--dev-bind', '/', '/', '--unshare-net', ...(isRoot() ? [] : CAPABILITIES)];
const asTheUser = (argv: readonly string[]): string[] => [...(isRoot() ? [] : WITHOUT_CAPABILITIES), ...argv];

const ALLOW_NAMESPACES = 'Let bubblewrap make user and network namespaces on this system';

function cannotIsolate(why: string, remedy: string): Error {
  return new Error(
    `Cannot isolate the command, so it was not run: ${why}. ${remedy}, or pass --no-isolate. ` +
      'Without isolation, a program that ignores proxy settings goes round the gate unseen',
  );
}

/** Tries a sandbox out, since its complaints would later be mixed with the command's own output. */
export async function requireSandbox(): Promise<void> {
  if (process.platform !== 'linux') throw cannotIsolate('that needs Linux', 'Run it on Linux with bubblewrap');
  if (!findProgram('bwrap', process.env))
    throw cannotIsolate('bwrap is not on the PATH', 'Install the package bubblewrap (apt install bubblewrap)');
  if (!isRoot() && !findProgram('setpriv', process.env))
    throw cannotIsolate('setpriv is not on the PATH', 'Install the package util-linux');
  const trial = spawn('bwrap', [...sandboxArgs(), ...asTheUser(['/bin/sh', '-c', ':'])], {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const ended = new Promise((resolve) => trial.on('error', resolve).on('exit', resolve));
  const [outcome, complaint] = await Promise.all([ended, text(trial.stderr)]);
  const why = complaint.trim().replace(/\.$/, '') || 'bwrap failed';
  if (outcome !== 0) throw cannotIsolate(why, ALLOW_NAMESPACES);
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
export function startIsolated(command: Command, proxy: OpenProxy, network: Network, secrets: string[]): Running {
  const [program = ''] = command.argv;
  // setpriv would report this as the command's own failure.
  if (!findProgram(program, command.env))
    throw cannotRun(program, { code: program.includes('/') && existsSync(program) ? 'EACCES' : 'ENOENT' });

  const mounts = mountArgs(replacements(command, proxy, secrets), proxy.folder);
  const sandbox = spawn('bwrap', [...sandboxArgs(), ...mounts, process.execPath, scriptPath('isolated')], {
    stdio: ['inherit', 'inherit', 'inherit', 'ipc'],
    // The command could read this process's variables, so it gets only what Node may need to start.
    env: { PATH: process.env.PATH, LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH },
  });
  const order = (message: Order): void => void sandbox.send(message, () => {});
  const { proxyPort, caught, direct } = network;
  const ports = [...new Set([...caught, ...direct.map(({ port }) => port as number)])];
  const names = new NameServer();
  const listeners: (Server | UdpSocket)[] = [];
  const dialling = new Map<number, (socket: Socket | null) => void>();
  let dials = 0;

  proxy.server.dialInside = async (host, port) => {
    if (port === proxyPort || ports.includes(port) || !sandbox.connected) return null;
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
    sandbox.on('error', reject).on('disconnect', () => reject(new Error('The sandbox ended before the command did')));
    sandbox.on('message', (report: Report, handle: unknown) => {
      if ('exited' in report) resolve(report.exited);
      else if ('failed' in report) reject(new Error(report.failed));
      else if ('unusable' in report) reject(cannotIsolate(report.unusable, ALLOW_NAMESPACES));
      else if ('ready' in report) order({ start: { ...command, argv: asTheUser(command.argv) } });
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
