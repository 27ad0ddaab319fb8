import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import type { Environment } from '../gate/environment.js';
import { RUN_VARIABLE } from '../support/run-variable.js';
import { isExecutable, scriptPath } from './command.js';
import type { DirectHost } from './diversion.js';
import { CA_VARIABLES, javaKeyStore, KEY_STORE_PASSWORD, readIfThere, usualCertificates } from './trust-stores.js';

// Tells each kind of client to use the proxy and to trust it, by variables and by files in the proxy's folder.

type Variables = Record<string, string>;

/** A proxy, as its clients must know it. */
interface ProxySetup {
  url: string;
  port: number;
  folder: string;
  /** Its CA's, in PEM. */
  certificate: string;
  direct: readonly DirectHost[];
}

/** The files of what a client is to trust. */
interface Trust {
  trustFile: string;
  /** OpenSSL and git look in a folder as well as in a file. */
  emptyFolder: string;
}

export const KEY_STORE = 'trusted.jks';

const PROXY_VARIABLES = ['http_proxy', 'https_proxy', 'all_proxy', 'npm_config_proxy', 'npm_config_https_proxy'];
const NO_PROXY_VARIABLES = ['no_proxy', 'npm_config_noproxy'];

function each(names: readonly string[], value: string): Variables {
  return Object.fromEntries(names.map((name) => [name, value]));
}

function inBothCases(names: readonly string[]): string[] {
  return names.flatMap((name) => [name, name.toUpperCase()]);
}

function write(folder: string, name: string, content: string | Buffer): string {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

/** wget takes its trust from no variable. Our lines follow the user's own, and so overrule them. */
function forWget({ url, folder }: ProxySetup, { trustFile, emptyFolder }: Trust, env: Environment): Variables {
  const lines = [
    readIfThere(env.WGETRC || join(homedir(), '.wgetrc')),
    'use_proxy = on',
    `http_proxy = ${url}`,
    `https_proxy = ${url}`,
    'no_proxy =',
    `ca_certificate = ${trustFile}`,
    `ca_directory = ${emptyFolder}`,
  ];
  return { WGETRC: write(folder, 'wgetrc', `${lines.join('\n')}\n`) };
}

/** A `.curlrc` overrules the variables, so curl is given one that reads the user's and then overrules that. */
function forCurl({ url, folder }: ProxySetup, { trustFile }: Trust, env: Environment): Variables {
  const places = [
    [env.CURL_HOME, '.curlrc'],
    [env.XDG_CONFIG_HOME, 'curlrc'],
    [env.XDG_CONFIG_HOME, '.curlrc'],
    [homedir(), '.curlrc'],
    [homedir(), '_curlrc'],
    [homedir(), '.config/curlrc'],
  ] as const;
  const config = places.flatMap(([home, name]) => (home ? join(home, name) : [])).find(existsSync);
  const settings = Object.entries({ ...(config && { config }), proxy: url, noproxy: '', cacert: trustFile });
  write(folder, '.curlrc', settings.map(([name, value]) => `${name} = ${JSON.stringify(value)}\n`).join(''));
  return { CURL_HOME: folder };
}

/** git's own `http.proxy` would overrule the variables, so ours is added after the user's settings. */
function forGit({ url }: ProxySetup, env: Environment): Variables {
  const count = Number(env.GIT_CONFIG_COUNT) || 0;
  return {
    GIT_CONFIG_COUNT: String(count + 1),
    [`GIT_CONFIG_KEY_${count}`]: 'http.proxy',
    [`GIT_CONFIG_VALUE_${count}`]: url,
  };
}

/** Java reads no proxy variable. An empty `nonProxyHosts` stops it from reaching loopback directly. */
function forJava({ port, folder }: ProxySetup, trusted: string, { JAVA_TOOL_OPTIONS = '' }: Environment): Variables {
  const properties = [
    ...['http', 'https'].flatMap((scheme) => [`${scheme}.proxyHost=127.0.0.1`, `${scheme}.proxyPort=${port}`]),
    'http.nonProxyHosts=',
    `javax.net.ssl.trustStore="${write(folder, KEY_STORE, javaKeyStore(trusted))}"`,
    'javax.net.ssl.trustStoreType=JKS',
    `javax.net.ssl.trustStorePassword=${KEY_STORE_PASSWORD}`,
  ];
  return { JAVA_TOOL_OPTIONS: [JAVA_TOOL_OPTIONS, ...properties].join(' -D').trim() };
}

/** Few Node clients obey the proxy variables, so Node is given a script that diverts them all. */
function forNode({ port, direct }: ProxySetup, { trustFile }: Trust, { NODE_OPTIONS = '' }: Environment): Variables {
  // OpenSSL's store is the one that SSL_CERT_FILE replaces. Node refuses to be told to use both.
  const trust = NODE_OPTIONS.includes('--use-bundled-ca') ? '' : '--use-openssl-ca';
  return {
    NODE_OPTIONS: `--require ${JSON.stringify(scriptPath('preload'))} ${trust} ${NODE_OPTIONS}`.trim(),
    [RUN_VARIABLE]: JSON.stringify({ port, trustFile, direct }),
  };
}

/** Writes the clients' files, and returns the variables to lay over `env`. */
export function writeClientSettings(setup: ProxySetup, env: Environment): Variables {
  const { url, folder, certificate, direct } = setup;
  // A host that is reached directly shows its own certificate.
  const trusted = direct.length > 0 ? `${certificate}${usualCertificates()}\n` : certificate;
  const trust = { trustFile: write(folder, 'trusted.pem', trusted), emptyFolder: join(folder, 'empty') };
  mkdirSync(trust.emptyFolder);
  return {
    ...each([...inBothCases(PROXY_VARIABLES), 'PIP_PROXY'], url),
    // Clients match these too loosely, so even direct hosts go to the proxy, which relays them.
    ...each(inBothCases(NO_PROXY_VARIABLES), ''),
    ...each(CA_VARIABLES, trust.trustFile),
    ...each(['SSL_CERT_DIR', 'GIT_SSL_CAPATH'], trust.emptyFolder),
    ...forWget(setup, trust, env),
    ...forCurl(setup, trust, env),
    ...forGit(setup, env),
    ...forJava(setup, trusted, env),
    ...forNode(setup, trust, env),
  };
}

/** The proxy that the wrapper below gives git. */
export const GIT_PROXY_VARIABLE = 'GATED_FETCH_GIT_PROXY';
/** The settings of git that name a proxy for one URL or one remote. */
export const GIT_PROXY_KEYS = '^(http|remote)\\..*\\.proxy$';

const gitWrapper = (programs: string): string => `#!/bin/sh
export GIT_EXEC_PATH='${programs.replaceAll("'", "'\\''")}'
set -f -- "\${0##*/git-}" "$@"
IFS='
'
for key in $(git config --name-only --get-regexp '${GIT_PROXY_KEYS}'); do
  set -- "--config-env=$key=${GIT_PROXY_VARIABLE}" "$@"
done
exec git "$@"
`;

/**
 * git obeys the most specific proxy setting, and those of a repository are known only once git is in it. So git gets
 * a copy of its folder of programs, in which a wrapper round the HTTP helper overrules each such setting.
 */
export function wrapGit(url: string, folder: string): Variables {
  const programs = spawnSync('git', ['--exec-path'], { encoding: 'utf8' }).stdout?.trim();
  if (process.platform === 'win32' || !programs || !existsSync(programs)) return {};
  const copy = join(folder, 'git');
  mkdirSync(copy);
  for (const name of readdirSync(programs)) {
    if (/^git-remote-https?$/.test(name)) writeFileSync(join(copy, name), gitWrapper(programs), { mode: 0o755 });
    else symlinkSync(join(programs, name), join(copy, name));
  }
  // The temporary folder may be mounted with noexec.
  return isExecutable(join(copy, 'git-remote-http')) ? { GIT_EXEC_PATH: copy, [GIT_PROXY_VARIABLE]: url } : {};
}
