import { type ChildProcess, spawn } from 'node:child_process';
import { existsSync, realpathSync } from 'node:fs';
import type { Readable, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { findProgram, type Stdio, withSlot } from './command.js';

// Finds a way in which bubblewrap can make the sandbox of `run` on this system, or else says what to change. The
// sandbox must listen on ports 53, 80 and 443, and Ubuntu's AppArmor profile denies it the capability for that.

export interface Sandbox {
  /** Starts bwrap, with more arguments and a command. */
  spawn(args: readonly string[], stdio: Stdio): ChildProcess;
  /** What to put before the user's command, so that it gets none of the sandbox's capabilities. */
  dropCapabilities: readonly string[];
}

const isRoot = (): boolean => process.getuid?.() === 0;

function spawnBwrap(args: readonly string[], stdio: Stdio): ChildProcess {
  // The command could read this process's variables, so it gets only what Node may need to start.
  const env = { PATH: process.env.PATH, LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH };
  return spawn('bwrap', ['--dev-bind', '/', '/', '--unshare-net', ...args], { stdio, env });
}

/** This is the first choice, since only CAP_NET_ADMIN can add the route that catches literal addresses. */
function withCapabilities(): Sandbox {
  if (isRoot()) return { spawn: spawnBwrap, dropCapabilities: [] };
  // For anyone but root, bwrap makes a user namespace, and these hold only within it.
  const added = ['--cap-add', 'CAP_NET_BIND_SERVICE', '--cap-add', 'CAP_NET_ADMIN'];
  return {
    spawn: (args, stdio) => spawnBwrap([...added, ...args], stdio),
    dropCapabilities: ['setpriv', '--inh-caps=-all', '--ambient-caps=-all', '--'],
  };
}

/** Each network namespace has its own. https://docs.kernel.org/networking/ip-sysctl.html#ip-variables */
const FIRST_UNPRIVILEGED_PORT = '/proc/sys/net/ipv4/ip_unprivileged_port_start';

/** bwrap itself makes every port in the new namespace unprivileged, by copying "0" from a pipe into that setting. */
const WITHOUT_CAPABILITIES: Sandbox = {
  spawn(args, given) {
    const stdio = withSlot(given, 'pipe');
    const slot = stdio.findIndex((entry, index) => entry !== given[index]);
    const bwrap = spawnBwrap(['--file', String(slot), FIRST_UNPRIVILEGED_PORT, ...args], stdio);
    (bwrap.stdio[slot] as Writable).on('error', () => {}).end('0');
    return bwrap;
  },
  dropCapabilities: [],
};

const LISTEN_ON_A_LOW_PORT = `net.createServer().listen(1023, '127.0.0.1', process.exit).on('error', ({ code }) => {
  console.error('listen', code);
  process.exit(1);
})`;

/** Null if the sandbox works. It is tried out first, since its complaints would be mixed with the command's output. */
async function complaintOf(sandbox: Sandbox): Promise<string | null> {
  const trial = sandbox.spawn([process.execPath, '--eval', LISTEN_ON_A_LOW_PORT], ['ignore', 'ignore', 'pipe']);
  const ended = new Promise((resolve) => trial.on('error', resolve).on('exit', resolve));
  const [outcome, complaint] = await Promise.all([ended, text(trial.stderr as Readable)]);
  return outcome === 0 ? null : complaint.trim().replace(/\.$/, '') || 'bwrap failed';
}

/** How bwrap fails under AppArmor with no profile, and how the trial fails under a profile that denies too much. */
const DENIED_BY_APPARMOR = /RTM_NEWADDR|setting up uid map|listen EACCES/;

function remedyFor(complaint: string): string {
  const remedies: string[] = [];
  if (DENIED_BY_APPARMOR.test(complaint)) {
    const bwrap = realpathSync(findProgram('bwrap', process.env) as string);
    const profile = `abi <abi/4.0>, profile bwrap ${JSON.stringify(bwrap)} flags=(unconfined) { userns, }`;
    remedies.push(
      "From Ubuntu 24.04, AppArmor denies a sandbox its capabilities unless bwrap's profile allows them. To allow them, " +
        `run \`echo '${profile.replaceAll("'", "'\\''")}' | sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap\``,
    );
  }
  if (existsSync('/.dockerenv') || existsSync('/run/.containerenv')) {
    const capabilities = isRoot() ? ' --cap-add SYS_ADMIN --cap-add NET_ADMIN' : '';
    remedies.push(
      'A container must let bubblewrap make namespaces. Start it with ' +
        `\`--security-opt seccomp=unconfined --security-opt apparmor=unconfined${capabilities}\``,
    );
  }
  return (
    remedies.join('. ') ||
    'Let bubblewrap make namespaces: the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone must not be 0'
  );
}

export function cannotIsolate(why: string, remedy: string = remedyFor(why)): Error {
  return new Error(
    `Cannot isolate the command, so it was not run: ${why}. ${remedy}, or pass --no-isolate. ` +
      'Without isolation, a program that ignores proxy settings goes round the gate unseen',
  );
}

export async function findSandbox(): Promise<Sandbox> {
  if (process.platform !== 'linux') throw cannotIsolate('that needs Linux', 'Run it on Linux with bubblewrap');
  if (!findProgram('bwrap', process.env))
    throw cannotIsolate('bwrap is not on the PATH', 'Install the package bubblewrap (apt install bubblewrap)');
  if (!isRoot() && !findProgram('setpriv', process.env))
    throw cannotIsolate('setpriv is not on the PATH', 'Install the package util-linux');
  const preferred = withCapabilities();
  const complaint = await complaintOf(preferred);
  if (complaint === null) return preferred;
  if ((await complaintOf(WITHOUT_CAPABILITIES)) === null) return WITHOUT_CAPABILITIES;
  throw cannotIsolate(complaint);
}
