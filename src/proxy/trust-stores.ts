import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { rootCertificates } from 'node:tls';
import { type Command, findProgram } from './command.js';

// Where programs keep the CA certificates that they trust, and how to write Java's kind of store.

/** Debian's and Alpine's, Fedora's two, openSUSE's, and OpenSSL's own. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];
const SYSTEM_KEY_STORES = ['/etc/ssl/certs/java/cacerts', '/etc/pki/java/cacerts'];

/** Each names one file of certificates, for some client. */
export const CA_VARIABLES: readonly string[] = [
  'SSL_CERT_FILE',
  'CURL_CA_BUNDLE',
  'REQUESTS_CA_BUNDLE',
  'PIP_CERT',
  'GIT_SSL_CAINFO',
  'NODE_EXTRA_CA_CERTS',
  'npm_config_cafile',
  'NPM_CONFIG_CAFILE',
];

export function readIfThere(path: string | undefined): string {
  try {
    return path ? readFileSync(path, 'utf8') : '';
  } catch {
    return '';
  }
}

const PEM = /-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----/g;

/** What a program would have trusted without us, in PEM. */
export function usualCertificates(): string {
  const files = new Set([...SYSTEM_BUNDLES, ...CA_VARIABLES.map((name) => process.env[name])]);
  return [...new Set([...rootCertificates, ...[...files].map(readIfThere)].join('\n').match(PEM))].join('\n');
}

/** The paths that exist, where a part of `*` stands for any name. */
function glob(base: string, [part, ...rest]: readonly string[]): string[] {
  if (!existsSync(base)) return [];
  if (part === undefined) return [base];
  if (!part.endsWith('*')) return glob(join(base, part), rest);
  try {
    const names = readdirSync(base).filter((name) => name.startsWith(part.slice(0, -1)));
    return names.flatMap((name) => glob(join(base, name), rest));
  } catch {
    return [];
  }
}

/** The installations that a command may use: its own, those on its PATH, and the project's and the user's. */
function installationsOf({ argv: [program = ''], env }: Command): string[] {
  const bins = [dirname(findProgram(program, env) ?? '.'), ...(env.PATH ?? '').split(delimiter)];
  const roots = [...bins.map((bin) => resolve(bin, '..')), env.VIRTUAL_ENV, '.venv', 'venv', join(homedir(), '.local')];
  // pyenv has only shims on the PATH.
  return [...new Set(roots)].flatMap((root) => (root ? [root, ...glob(root, ['versions', '*'])] : []));
}

/** The files of certificates in PEM that a command may trust: the system's, conda's, and Python's certifi. */
export function findBundles(command: Command): string[] {
  const roots = installationsOf(command);
  const packages = [
    ...roots.flatMap((root) => glob(root, ['lib', 'python*', '*']).filter((path) => path.endsWith('-packages'))),
    ...(command.env.PYTHONPATH?.split(delimiter) ?? []),
  ];
  return [
    ...SYSTEM_BUNDLES,
    ...roots.map((root) => join(root, 'ssl', 'cacert.pem')),
    ...packages.map((folder) => join(folder, 'certifi', 'cacert.pem')),
  ];
}

/** The `cacerts` of each Java that a command may use. */
export function findKeyStores(command: Command): string[] {
  const homes = [command.env.JAVA_HOME ?? [], installationsOf(command), glob('/usr/lib/jvm', ['*'])].flat();
  return [...SYSTEM_KEY_STORES, ...homes.map((home) => join(home, 'lib', 'security', 'cacerts'))];
}

function integer(value: number, bytes: 2 | 4): Buffer {
  const buffer = Buffer.alloc(bytes);
  buffer.writeUIntBE(value, 0, bytes);
  return buffer;
}

const JKS = { magic: 0xfeedfeed, version: 2, trustedCertificate: 2, salt: 'Mighty Aphrodite' };
/** The password of Java's own `cacerts`. The store holds only public certificates. */
export const KEY_STORE_PASSWORD = 'changeit';

/** The certificates as a JKS file, which every Java reads. `keytool` would take a second, and may not be there. */
export function javaKeyStore(pem: string): Buffer {
  const text = (ascii: string): Buffer[] => [integer(ascii.length, 2), Buffer.from(ascii)];
  const entries = [...pem.matchAll(PEM)].map(([, base64 = ''], index) => {
    const [der, date] = [Buffer.from(base64, 'base64'), Buffer.alloc(8)];
    const alias = text(`gated-fetch-${index}`);
    return [integer(JKS.trustedCertificate, 4), ...alias, date, ...text('X.509'), integer(der.length, 4), der];
  });
  const head = [JKS.magic, JKS.version, entries.length].map((value) => integer(value, 4));
  const content = Buffer.concat([...head, ...entries.flat()]);
  const password = Buffer.from(KEY_STORE_PASSWORD, 'utf16le').swap16();
  return Buffer.concat([content, createHash('sha1').update(password).update(JKS.salt).update(content).digest()]);
}
