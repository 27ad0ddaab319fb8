import { randomBytes } from 'node:crypto';
import { devNull } from 'node:os';
import type { DispatcherFor } from '../../clients/http/forward.js';
import { keeperOf } from '../../gate/gatekeeper.js';
import type { Gate } from '../../gate/types.js';
import { asDispatcher } from '../../transports/protocol.js';
import { GIT_PROXY_KEYS, GIT_PROXY_VARIABLE } from '../client-settings.js';
import { type OpenProxy, openProxy } from '../open-proxy.js';
import {
  configuredRemotes,
  type Environment,
  type GitOption,
  isTransfer,
  LocalGit,
  parseArguments,
  type Remote,
  remotesOfTransfer,
  requireRunnable,
  splitInvocation,
  type Transfer,
  updatesSubmodules,
} from './arguments.js';
import { GitDispatchers, pinFor } from './connections.js';

// Runs git with the gate's proxy as its only way to the network.

type Setting = [key: string, value: string];

/** The protocols that pass the proxy or stay on this machine, each with git's default policy. */
const PROTOCOLS = { http: 'always', https: 'always', file: 'user' };
const PIN_KEYS = '^http\\.(.*\\.)?pinnedpubkey$';

/** Forbids every other protocol, and leaves these as the user has them. */
async function protocolSettings(git: LocalGit): Promise<Setting[]> {
  const own = new Map(await git.settings('^protocol\\.(.*\\.)?allow$'));
  const forbidden = [...own.keys(), 'protocol.allow'].map((key): Setting => [key, 'never']);
  const kept = Object.entries(PROTOCOLS).map(([name, policy]): Setting => {
    const key = `protocol.${name}.allow`;
    return [key, own.get(key) ?? own.get('protocol.allow') ?? policy];
  });
  return [...forbidden, ...kept];
}

/** Where this variable is set, git reads no `protocol.*` setting. */
function narrowed(allowed: string | undefined): string | undefined {
  return allowed
    ?.split(':')
    .filter((name) => Object.hasOwn(PROTOCOLS, name))
    .join(':');
}

/** The most specific key wins, so ours must replace each of the user's, and name the whole URL of each remote. */
async function proxyKeys(git: LocalGit, remotes: readonly Remote[]): Promise<string[]> {
  const list = `git config --name-only --get-regexp '${GIT_PROXY_KEYS}' || :`;
  const [own, ofSubmodules] = await Promise.all([
    git.settings(GIT_PROXY_KEYS),
    git.ask('submodule', '--quiet', 'foreach', '--recursive', list),
  ]);
  return [
    'http.proxy',
    ...own.map(([key]) => key),
    ...(ofSubmodules ? ofSubmodules.split('\n') : []),
    ...remotes.map(({ base }) => `http.${base.href}.proxy`),
  ];
}

/**
 * Returns `git` with the proxy as its only way to the network.
 * `view` reads the settings that the command will see.
 */
async function confine(
  git: LocalGit,
  view: LocalGit,
  remotes: readonly Remote[],
  proxy: OpenProxy,
  credentials: string,
): Promise<LocalGit> {
  const proxyUrl = proxy.url.replace('//', `//${credentials}@`);
  const [protocols, keys, pins] = await Promise.all([
    protocolSettings(view),
    proxyKeys(view, remotes),
    view.settings(PIN_KEYS),
  ]);
  const settings: Setting[] = [
    ...protocols,
    ...keys.map((key): Setting => [key, proxyUrl]),
    // git would otherwise save the proxy's password with the user's own.
    [`credential.${proxy.url}.helper`, ''],
    ...pins.map(([key]): Setting => [key, pinFor(proxy.authority.hostKeyHash)]),
    // On Windows git would ignore our CA, and then look for its list of revoked certificates.
    ['http.schannelUseSSLCAInfo', 'true'],
    ['http.schannelCheckRevoke', 'false'],
  ];
  const env: Environment = {
    GIT_ALLOW_PROTOCOL: narrowed(git.variable('GIT_ALLOW_PROTOCOL')),
    // git trusts the proxy alone, so a request that found a way round it would fail.
    GIT_SSL_CAINFO: proxy.env.GIT_SSL_CAINFO,
    GIT_SSL_CAPATH: proxy.env.GIT_SSL_CAPATH,
    GIT_SSL_NO_VERIFY: undefined,
    GIT_HTTP_PROXY_AUTHMETHOD: 'basic',
    // Under `run`, its wrapper round git's HTTP helper has the last word.
    [GIT_PROXY_VARIABLE]: proxyUrl,
    NO_PROXY: undefined,
    no_proxy: undefined,
    // The proxy knows git by this, and leaves its files unredacted. Sites see the gate's User-Agent.
    GIT_HTTP_USER_AGENT: 'git/gated-fetch',
    GIT_HTTP_MAX_REQUESTS: '1',
    GIT_LFS_SKIP_SMUDGE: '1',
  };
  // Unlike -c, --config-env takes a key with "=" in it, and keeps the password from `ps`.
  const globals = settings.map(([key, value], index) => {
    env[`GATED_FETCH_GIT_${index}`] = value;
    return `--config-env=${key}=GATED_FETCH_GIT_${index}`;
  });
  return git.with(globals, env);
}

export interface GitOutcome {
  /** Null if a signal ended git. */
  code: number | null;
  /** False for a local command. */
  transferred: boolean;
  /** Why each request that got no answer from its site was refused or failed. */
  errors: unknown[];
}

/** What a command will see and ask. */
interface Plan {
  view: LocalGit;
  remotes: Remote[];
}

/** What `clone` will see: its own `--config`, and no settings of the repository around it. */
function asCloneSees(git: LocalGit, options: readonly GitOption[]): LocalGit {
  const settings = options.filter(({ name }) => name === 'c' || name === 'config');
  return git.with(
    settings.flatMap(({ value = '' }) => ['-c', value]),
    { GIT_DIR: devNull },
  );
}

async function planTransfer(git: LocalGit, subcommand: Transfer, args: readonly string[]): Promise<Plan> {
  const parsed = parseArguments(subcommand, args);
  const view = subcommand === 'clone' ? asCloneSees(git, parsed.options) : git;
  const asksNobody = parsed.options.some(({ name }) => name === 'help' || name === 'get-url');
  return { view, remotes: asksNobody ? [] : await remotesOfTransfer(view, subcommand, parsed) };
}

/** A partial clone may fetch from its remotes in the middle of any command. */
async function planOther(git: LocalGit, subcommand: string | undefined, args: readonly string[]): Promise<Plan> {
  if (subcommand !== undefined) await requireRunnable(git, subcommand, args);
  return { view: git, remotes: await configuredRemotes(git) };
}

/** Runs git with these arguments, behind a proxy of the gate. Throws `GitRefusal` if it may not run. */
export async function runGit(gate: Gate, argv: readonly string[]): Promise<GitOutcome> {
  const keeper = keeperOf(gate);
  if (keeper.settings.addressGuard)
    throw new TypeError(
      "--public-only cannot be used with gated-fetch git, which connects by git's own settings and checks no address. " +
        'Use gated-fetch run --public-only -- git',
    );
  const { globals, subcommand, args } = splitInvocation(argv);
  const git = new LocalGit(globals, process.env);
  const { view, remotes } = await (isTransfer(subcommand)
    ? planTransfer(git, subcommand, args)
    : planOther(git, subcommand, args));

  const dispatchers = new GitDispatchers(view, remotes);
  // robots.txt is requested with the repository's proxy and certificates, since git's settings may name only its path.
  const dispatcherFor: DispatcherFor = (url, requested) =>
    dispatchers.get(url.origin === requested.origin ? requested : url).then(asDispatcher);
  const errors: unknown[] = [];
  // The proxy lends the user's client certificate and proxy password, so no other process may use it.
  const credentials = `git:${randomBytes(24).toString('hex')}`;
  const proxy = await openProxy(keeper, {
    credentials,
    dispatcherFor,
    onOutcome: ({ error }) => error && errors.push(error),
  });
  try {
    // A setting that cannot be used is reported as that, and not as a robots.txt that could not be read.
    if (isTransfer(subcommand)) for (const { base } of remotes) await dispatchers.get(base);
    const confined = await confine(git, view, remotes, proxy, credentials);
    const code = await confined.run(argv.slice(globals.length));
    return { code, transferred: isTransfer(subcommand) || updatesSubmodules(subcommand, args), errors };
  } finally {
    await proxy.close();
    await dispatchers.close();
  }
}
