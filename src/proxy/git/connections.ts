import { createHash, createPublicKey, type KeyObject, X509Certificate } from 'node:crypto';
import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { type ConnectionOptions, checkServerIdentity, rootCertificates } from 'node:tls';
import { Agent, type Dispatcher, Pool, ProxyAgent } from 'undici';
import { MOST_HEADER_BYTES } from '../../http/message.js';
import { wireUrl } from '../../support/url.js';
import { isListed, proxyOptions } from '../../transports/environment-proxy.js';
import { readIfThere } from '../trust-stores.js';
import { GitRefusal, type LocalGit, type Remote } from './arguments.js';

// git talks only to the proxy, so the gate must connect to each site as git would have: by its proxy, with its trust,
// and with its client certificate.

const HASH_PREFIX = 'sha256//';

/** A pin in git's form, from the base64 SHA-256 of a public key. */
export const pinFor = (keyHash: string): string => HASH_PREFIX + keyHash;

function pinOf(key: KeyObject): string {
  return pinFor(
    createHash('sha256')
      .update(key.export({ type: 'spki', format: 'der' }))
      .digest('base64'),
  );
}

/** The setting lists hashes, or names a file with the key in PEM or DER. */
async function pinsIn(setting: string): Promise<string[]> {
  if (setting.startsWith(HASH_PREFIX)) return setting.split(';');
  const key = await readFile(setting);
  return [pinOf(createPublicKey({ key, type: 'spki', format: key.includes('-----BEGIN') ? 'pem' : 'der' }))];
}

/** git sees only the proxy's certificate, so `http.pinnedPubkey` is checked here. */
async function pinning(setting: string): Promise<ConnectionOptions> {
  const pins = await pinsIn(setting);
  return {
    checkServerIdentity: (host, certificate) =>
      pins.includes(pinOf(new X509Certificate(certificate.raw).publicKey))
        ? checkServerIdentity(host, certificate)
        : new Error(`the public key of ${host} is not the one in http.pinnedPubkey`),
  };
}

/** Reads git's `http.*` settings for one repository. A variable overrules its setting. */
class HttpSettings {
  private readonly git: LocalGit;
  private readonly base: URL;

  constructor(git: LocalGit, base: URL) {
    this.git = git;
    this.base = base;
  }

  get(key: string, type: 'path' | 'bool'): Promise<string | null> {
    return this.git.ask('config', `--type=${type}`, '--get-urlmatch', `http.${key}`, this.base.href);
  }

  async path(key: string, variable: string): Promise<string | null> {
    return this.git.variable(variable) || this.get(key, 'path');
  }
}

/** Skips what cannot be read, as curl does: such a folder often holds broken links. */
async function filesIn(folder: string): Promise<string[]> {
  const names = await readdir(folder).catch(() => []);
  return Promise.all(names.map((name) => readFile(join(folder, name), 'utf8').catch(() => '')));
}

/** A file of CAs replaces the usual ones, and a folder adds to them. */
async function trust(git: LocalGit, settings: HttpSettings): Promise<ConnectionOptions> {
  const [file, folder, verifies] = await Promise.all([
    settings.path('sslCAInfo', 'GIT_SSL_CAINFO'),
    settings.path('sslCAPath', 'GIT_SSL_CAPATH'),
    settings.get('sslVerify', 'bool'),
  ]);
  if (verifies === 'false' || git.variable('GIT_SSL_NO_VERIFY') !== undefined) return { rejectUnauthorized: false };
  if (!file && !folder) return {};
  const listed = file
    ? [await readFile(file, 'utf8')]
    : [...rootCertificates, readIfThere(git.variable('NODE_EXTRA_CA_CERTS'))];
  return { ca: [...listed, ...(folder ? await filesIn(folder) : [])] };
}

/** From git's credential helpers, or else from the user. */
async function passphraseOf(git: LocalGit, certificateFile: string): Promise<string | undefined> {
  const answer = await git.tell(`protocol=cert\nhost=\nusername=\npath=${certificateFile}\n`, 'credential', 'fill');
  return /^password=(.*)$/m.exec(answer ?? '')?.[1];
}

async function identity(git: LocalGit, settings: HttpSettings): Promise<ConnectionOptions> {
  const certificateFile = await settings.path('sslCert', 'GIT_SSL_CERT');
  if (!certificateFile) return {};
  const keyFile = (await settings.path('sslKey', 'GIT_SSL_KEY')) || certificateFile;
  const [cert, key] = await Promise.all([readFile(certificateFile), readFile(keyFile)]);
  return { cert, key, passphrase: key.includes('ENCRYPTED') ? await passphraseOf(git, certificateFile) : undefined };
}

/** Whom git would trust at this repository, and the certificate that it would show. */
async function siteTls(git: LocalGit, base: URL): Promise<ConnectionOptions> {
  if (base.protocol !== 'https:') return {};
  const settings = new HttpSettings(git, base);
  const [trusted, own, pin] = await Promise.all([
    trust(git, settings),
    identity(git, settings),
    settings.get('pinnedPubkey', 'path'),
  ]);
  // Node asks about a certificate's identity only if it has verified it.
  if (pin && trusted.rejectUnauthorized === false) {
    throw new Error(
      'http.pinnedPubkey cannot be checked with http.sslVerify off. Name the certificate in http.sslCAInfo',
    );
  }
  return { ...trusted, ...own, ...(pin && (await pinning(pin))) };
}

/** Whom git would trust at an `https://` proxy. */
async function proxyTls(git: LocalGit, base: URL): Promise<ConnectionOptions> {
  const file = await new HttpSettings(git, base).path('proxySSLCAInfo', 'GIT_PROXY_SSL_CAINFO');
  return file ? { ca: await readFile(file) } : {};
}

const CURLS_PROXY_PORT = '1080';

/** As git reads them: lower case wins, an empty one counts, and HTTP_PROXY does not. */
const VARIABLES: Record<string, string[]> = {
  'https:': ['https_proxy', 'HTTPS_PROXY', 'all_proxy', 'ALL_PROXY'],
  'http:': ['http_proxy', 'all_proxy', 'ALL_PROXY'],
};

function parseProxy(written: string): string {
  const [, scheme = 'http', rest = ''] = /^(?:(\w+):\/\/)?(.*)$/s.exec(written) ?? [];
  if (!/^https?$/i.test(scheme)) {
    throw new GitRefusal(`git's ${scheme} proxy`, "cannot carry the gate's requests; use an http(s) proxy");
  }
  const url = URL.parse(`${scheme}://${rest}`);
  if (!url) throw new Error("git's proxy is not a valid URL");
  if (url.protocol === 'http:' && !/:\d+(?:\/|$)/.test(rest)) url.port = CURLS_PROXY_PORT;
  return url.href;
}

/** The proxy through which git by itself would reach a remote, or null if it would go directly. */
async function upstreamProxy(git: LocalGit, { name, base }: Remote): Promise<string | null> {
  const written =
    (await git.ask('config', `remote.${name}.proxy`)) ??
    (await git.ask('config', '--get-urlmatch', 'http.proxy', base.href)) ??
    git.variable(...(VARIABLES[base.protocol] ?? []));
  if (!written || isListed(base.hostname, git.variable('no_proxy', 'NO_PROXY') ?? '')) return null;
  return parseProxy(written);
}

/** What git adds to a repository's URL. https://git-scm.com/docs/http-protocol#_url_format */
const GIT_PATH = /(?<=\/)(?:info\/refs|git-[a-z-]+|HEAD|objects\/[^/]+\/[^/]+)$/;

const factory = (origin: string | URL, options: object): Pool =>
  new Pool(origin, { ...options, maxHeaderSize: MOST_HEADER_BYTES });

async function openDispatcher(git: LocalGit, remote: Remote): Promise<Dispatcher> {
  const [uri, tls] = await Promise.all([upstreamProxy(git, remote), siteTls(git, remote.base)]);
  if (uri === null) return new Agent({ connect: tls as never, factory });
  const options = { ...proxyOptions(uri), factory, requestTls: tls, proxyTls: await proxyTls(git, remote.base) };
  return new ProxyAgent(options as never);
}

/** For each repository, the way that git by itself would take: its proxy and its certificates. */
export class GitDispatchers {
  private readonly git: LocalGit;
  private readonly remotes: readonly Remote[];
  private readonly opened = new Map<string, Promise<Dispatcher>>();

  /** `remotes` are those known by name. Submodules and redirects lead to others. */
  constructor(git: LocalGit, remotes: readonly Remote[]) {
    this.git = git;
    this.remotes = remotes;
  }

  /** `url` is a repository's, or one that git requests from it. */
  get(url: URL): Promise<Dispatcher> {
    const base = url.origin + url.pathname.replace(GIT_PATH, '');
    const remote = this.remotes.find((known) => wireUrl(known.base) === base) ?? { name: base, base: new URL(base) };
    const dispatcher = this.opened.get(base) ?? openDispatcher(this.git, remote);
    this.opened.set(base, dispatcher);
    return dispatcher;
  }

  async close(): Promise<void> {
    await Promise.allSettled([...this.opened.values()].map(async (dispatcher) => (await dispatcher).destroy()));
  }
}
