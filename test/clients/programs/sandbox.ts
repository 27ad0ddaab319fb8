import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { createAuthority } from '../../../src/proxy/certificates.js';
import { CLI, makeFolder, ROOT, runNode } from '../../support/process.js';
import { SITE_CA_FILE } from '../proxy/support.js';

export const works = (command, ...args) => spawnSync(command, args).status === 0;

const canIsolate = works('bwrap', '--dev-bind', '/', '/', '--unshare-net', 'true');
/** For a test of `run` that needs no sandbox, and takes one where it can. */
export const IF_POSSIBLE = canIsolate ? [] : ['--no-isolate'];

export function needSandbox() {
  if (!canIsolate) throw new Error('This needs bwrap, on a Linux that lets it make namespaces.');
}

const NO_PROXIES = Object.fromEntries(
  ['http_proxy', 'https_proxy', 'all_proxy'].flatMap((name) => [name, name.toUpperCase()].map((key) => [key, ''])),
);
export const RUN_ENV = { NODE_EXTRA_CA_CERTS: SITE_CA_FILE, ...NO_PROXIES };

/** Runs a command under an unpaced `run`, to which every name under `.test` means loopback and no other is known. */
export function gated(flags, argv, options = {}) {
  const args = ['run', '--agent', 'TestBot/1.0', '--min-delay', '0', ...flags, '--', ...argv];
  return runNode(['--import', join(ROOT, 'test/support/test-names.js'), CLI, ...args], {
    ...options,
    env: { ...RUN_ENV, ...options.env },
  });
}

/** A server's certificate for `hostname`, and the file of the CA that issued it. */
export async function certificateFor(hostname) {
  const authority = createAuthority();
  const caFile = join(makeFolder({ 'ca.pem': authority.certificate }), 'ca.pem');
  return { tls: authority.issue(hostname), caFile };
}
