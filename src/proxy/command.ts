import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  accessSync,
  existsSync,
  constants as fileConstants,
  lstatSync,
  readdirSync,
  readlinkSync,
  statSync,
} from 'node:fs';
import { createRequire } from 'node:module';
import { constants } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import type { Environment } from '../gate/environment.js';

// Finds and starts the command of a run, and sees that nothing outlives a run that is killed.

export interface Command {
  argv: readonly string[];
  env: Environment;
  /** The open files past standard error that it inherits, under the same numbers. */
  descriptors: readonly number[];
}

export interface Running {
  /** Undefined for an isolated command, whose sandbox looks after it. */
  pid?: number | undefined;
  kill(signal: NodeJS.Signals): void;
  /** Gives the exit code, which for a signal is 128 and its number, as in a shell. It rejects if nothing started. */
  exited: Promise<number>;
}

/** The signals that are meant for the command, and that `run` outlives. */
export const PASSED_SIGNALS: readonly NodeJS.Signals[] =
  process.platform === 'win32'
    ? ['SIGINT', 'SIGTERM']
    : ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'];

const PLAIN_WORDS: Readonly<Record<string, string>> = { ENOENT: 'no such command', EACCES: 'permission denied' };

export function cannotRun(file: string, { code = '', message }: Partial<NodeJS.ErrnoException>): Error {
  return new Error(`Cannot run ${file}: ${PLAIN_WORDS[code] ?? message}`);
}

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, fileConstants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** The file that a shell on Unix would run for this name. */
export function findProgram(name: string, { PATH = '/usr/bin:/bin' }: Environment): string | undefined {
  return (name.includes('/') ? [name] : PATH.split(delimiter).map((folder) => join(folder, name))).find(isExecutable);
}

/** The built file of a script that another Node process is to run. */
export function scriptPath(name: 'preload' | 'isolated'): string {
  const manifest = createRequire(import.meta.url).resolve('gated-fetch/package.json');
  return join(dirname(manifest), 'dist', 'cjs', `${name}.cjs`);
}

const OWN_DESCRIPTORS = '/proc/self/fd';

/**
 * The descriptors past 2 that this process was started with, on Linux, but for those open on one of the `secrets`.
 * Node marks them close-on-exec like its own, so they are told apart by kind. Call it before anything is opened.
 */
export function inheritedDescriptors(secrets: readonly string[]): number[] {
  if (process.platform !== 'linux') return [];
  const identityOf = (path: string): string => {
    const { dev, ino } = statSync(path);
    return `${dev} ${ino}`;
  };
  const open = readdirSync(OWN_DESCRIPTORS).flatMap((name) => {
    const path = join(OWN_DESCRIPTORS, name);
    // The listing's own descriptor is closed by now.
    const link = lstatSync(path, { throwIfNoEntry: false });
    return link ? { fd: Number(name), path, target: readlinkSync(path), writes: Boolean(link.mode & 0o200) } : [];
  });
  // Node's event loop takes the lowest free number, so all below it are inherited, even both ends of make's job pipe.
  const firstOfNode = Math.min(...open.filter(({ target }) => target.startsWith('anon_inode:')).map(({ fd }) => fd));
  const isNodes = ({ fd, target, writes }: (typeof open)[number]): boolean => {
    if (fd < firstOfNode) return false;
    if (target.startsWith('pipe:')) return open.some((other) => other.target === target && other.writes !== writes);
    return target.startsWith('anon_inode:') || (target === '/dev/null' && !writes);
  };
  const hidden = secrets.filter(existsSync).map(identityOf);
  return open
    .filter((file) => file.fd > 2 && !isNodes(file) && !hidden.includes(identityOf(file.path)))
    .map(({ fd }) => fd);
}

export type Stdio = (number | 'ignore' | 'pipe' | 'ipc')[];

export function stdioOf({ descriptors }: Command): Stdio {
  const length = Math.max(2, ...descriptors) + 1;
  return Array.from({ length }, (_, fd) => (fd <= 2 || descriptors.includes(fd) ? fd : 'ignore'));
}

/** Adds a channel to the child, at the first number past 2 that is free. */
export function withSlot(stdio: Stdio, channel: 'pipe' | 'ipc'): Stdio {
  const free = stdio.indexOf('ignore', 3);
  return free < 0 ? [...stdio, channel] : stdio.with(free, channel);
}

/** Starts a command with no shell, on our own standard streams. */
export function start(command: Command): Running {
  const [file = '', ...parameters] = command.argv;
  const child = spawn(file, parameters, { env: command.env, stdio: stdioOf(command) });
  const exited = once(child, 'exit').then(
    ([code, signal]) => code ?? 128 + constants.signals[signal as NodeJS.Signals],
    (error) => Promise.reject(cannotRun(file, error)),
  );
  return { pid: child.pid, kill: (signal) => void child.kill(signal), exited };
}

/** `read` fails if the pipe closes with no line in it, which is how the shell learns that we were killed. */
const CLEAN_UP = 'read done || { [ -z "$2" ] || kill "$2"; rm -rf "$1"; }';

/**
 * After `kill -9` no code of ours runs, so a shell in a session of its own waits to end the command and remove
 * `folder`. The function that is returned dismisses it. Where there is no shell, nothing is done.
 */
export function cleanUpIfKilled(folder: string, pid: number | undefined): () => void {
  const shell = spawn('/bin/sh', ['-c', CLEAN_UP, 'gated-fetch', folder, String(pid ?? '')], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { PATH: `${process.env.PATH}:/usr/bin:/bin` },
  });
  shell.on('error', () => {}).stdin.on('error', () => {});
  return () => void shell.stdin.end('\n');
}
