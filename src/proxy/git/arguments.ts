import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';

// Reads a git command line as git does, to learn whether it may run and which repositories it would ask.

export type Environment = Record<string, string | undefined>;

/** git with a command line's global options. Arguments never pass through a shell. */
export class LocalGit {
  private readonly globals: readonly string[];
  private readonly env: Environment;

  constructor(globals: readonly string[], env: Environment) {
    this.globals = globals;
    this.env = env;
  }

  with(globals: readonly string[], env: Environment): LocalGit {
    return new LocalGit([...this.globals, ...globals], { ...this.env, ...env });
  }

  /** The value of the first of these variables that is set, even to nothing. */
  variable(...names: string[]): string | undefined {
    return names.map((name) => this.env[name]).find((value) => value !== undefined);
  }

  /** What a command that uses no network prints, or null if it fails. */
  ask(...args: string[]): Promise<string | null> {
    return this.tell('', ...args);
  }

  /** The same, for a command that reads `input`. */
  async tell(input: string, ...args: string[]): Promise<string | null> {
    const child = spawn('git', [...this.globals, ...args], { env: this.env, stdio: ['pipe', 'pipe', 'ignore'] });
    child.stdin.on('error', () => {}).end(input);
    const [output, [code]] = await Promise.all([text(child.stdout), once(child, 'close')]).catch(explainMissing);
    return code === 0 ? output.replace(/\r?\n$/, '') : null;
  }

  /** The settings whose keys match, in order, as key and value. */
  async settings(keys: string, type?: 'bool'): Promise<[string, string][]> {
    const output = await this.ask('config', '-z', ...(type ? [`--type=${type}`] : []), '--get-regexp', keys);
    return [...(output ?? '').matchAll(/([^\n\0]+)\n?([^\0]*)\0/g)].map(([, key = '', value = '']) => [key, value]);
  }

  /** Runs on the user's terminal. Null means that a signal ended it. */
  async run(args: readonly string[]): Promise<number | null> {
    const child = spawn('git', [...this.globals, ...args], { env: this.env, stdio: 'inherit' });
    const stop = (): void => void child.kill();
    process.once('exit', stop);
    const [code] = await once(child, 'close').catch(explainMissing);
    process.off('exit', stop);
    return code;
  }
}

function explainMissing(error: NodeJS.ErrnoException): never {
  throw error.code === 'ENOENT' ? new Error('Cannot run git: it is not on the PATH') : error;
}

/** A git command line, split at its subcommand. */
interface Invocation {
  globals: string[];
  subcommand: string | undefined;
  args: string[];
}

const GLOBALS_WITH_VALUE = /^(?:-[cC]|--(?:git-dir|work-tree|namespace|config-env|super-prefix|attr-source))$/;

export function splitInvocation(argv: readonly string[]): Invocation {
  let index = 0;
  while (argv[index]?.startsWith('-')) index += GLOBALS_WITH_VALUE.test(argv[index] as string) ? 2 : 1;
  return { globals: argv.slice(0, index), subcommand: argv[index], args: argv.slice(index + 1) };
}

const HISTORY = 'depth shallow-since shallow-exclude upload-pack server-option';
const FETCH = `${HISTORY} deepen refmap negotiation-tip`;

/** The options that take the next argument as their value, and so must not be mistaken for a remote. */
const VALUE_OPTIONS = {
  clone: {
    short: 'bcjou',
    long: `${HISTORY} jobs filter template reference reference-if-able origin branch revision separate-git-dir ref-format config bundle-uri`,
  },
  fetch: { short: 'jo', long: `${FETCH} jobs filter submodule-prefix recurse-submodules-default` },
  pull: { short: 'osX', long: `${FETCH} cleanup strategy strategy-option` },
  'ls-remote': { short: 'o', long: 'upload-pack exec sort server-option' },
} as const;

/** The subcommands that fetch from the remotes that their arguments name. */
export type Transfer = keyof typeof VALUE_OPTIONS;

export function isTransfer(subcommand: string | undefined): subcommand is Transfer {
  return subcommand !== undefined && Object.hasOwn(VALUE_OPTIONS, subcommand);
}

export interface GitOption {
  /** Without dashes, and in full if it takes a value. */
  name: string;
  value: string | undefined;
}

interface ParsedArguments {
  options: GitOption[];
  operands: string[];
}

/** Reads arguments as git does: options anywhere, short ones bundled, long ones abbreviated. */
export function parseArguments(subcommand: Transfer, args: readonly string[]): ParsedArguments {
  const { short, long } = VALUE_OPTIONS[subcommand];
  const longNames = long.split(' ');
  const parsed: ParsedArguments = { options: [], operands: [] };
  for (let index = 0; index < args.length; index++) {
    const arg = args[index] as string;
    if (arg === '--' || arg === '--end-of-options') {
      parsed.operands.push(...args.slice(index + 1));
      break;
    }
    if (arg.startsWith('--')) {
      const [, written = '', attached] = /^--([^=]*)(?:=(.*))?$/s.exec(arg) ?? [];
      const name = written.startsWith('recurse') ? undefined : longNames.find((full) => full.startsWith(written));
      parsed.options.push({ name: name ?? written, value: attached ?? (name && args[++index]) });
    } else if (arg.startsWith('-')) {
      for (const [offset, name] of [...arg.slice(1)].entries()) {
        const value = short.includes(name) ? arg.slice(offset + 2) || args[++index] : undefined;
        parsed.options.push({ name, value });
        if (value !== undefined) break;
      }
    } else {
      parsed.operands.push(arg);
    }
  }
  return parsed;
}

/** The gate will not run a git command, for a reason other than a site's rule. */
export class GitRefusal extends Error {
  constructor(what: string, reason: string) {
    super(`Not run: ${what} ${reason}`);
  }
}

const ALWAYS_REMOTE =
  /^(?:push|(?:send|fetch)-pack|http-(?:fetch|push)|remote-.+|request-pull|send-email|imap-send|svn|p4|cvs.+|archimport|backfill|daemon|instaweb|for-each-repo|subtree)$/;

const has = (args: readonly string[], pattern: RegExp): boolean => args.some((arg) => pattern.test(arg));
const verbOf = (args: readonly string[]): string => args.find((arg) => !arg.startsWith('-')) ?? '';

function remoteAsksServer(args: readonly string[]): boolean {
  const verb = verbOf(args);
  if (verb === 'add') return has(args, /^(?:-f|--fetch)$/);
  if (verb === 'set-head') return has(args, /^(?:-a|--auto)$/);
  if (verb === 'show') return !args.includes('-n') && args.at(-1) !== 'show';
  return verb === 'update' || verb === 'prune';
}

function usesNetwork(subcommand: string, args: readonly string[]): boolean {
  if (subcommand === 'remote') return remoteAsksServer(args);
  if (subcommand === 'submodule') return verbOf(args) === 'add';
  if (subcommand === 'archive') return has(args, /^--remote/);
  if (subcommand === 'maintenance') return has(args, /prefetch$|^start$/);
  return ALWAYS_REMOTE.test(subcommand);
}

export function updatesSubmodules(subcommand: string | undefined, args: readonly string[]): boolean {
  return subcommand === 'submodule' && verbOf(args) === 'update';
}

/** For a subcommand that is no transfer. Throws `GitRefusal` if it would, or might, use the network for something else. */
export async function requireRunnable(git: LocalGit, subcommand: string, args: readonly string[]): Promise<void> {
  if (usesNetwork(subcommand, args)) {
    const reason = 'would use the network; only clone, fetch, pull, ls-remote and submodule update may';
    throw new GitRefusal(`git ${subcommand}`, reason);
  }
  const commands = (await git.ask('--list-cmds=main'))?.split('\n');
  if (commands && !commands.includes(subcommand)) {
    throw new GitRefusal(`git ${subcommand}`, "is not one of git's own commands, and might use the network");
  }
}

/** A repository that git would reach over http(s). */
export interface Remote {
  /** A remote's name, or a URL as it was written. */
  name: string;
  /** After `insteadOf`, ending in a slash. It holds no password, which `ps` would show. */
  base: URL;
}

/** A scheme, a `helper::address`, or scp's `host:path`, but not a Windows drive. */
const NOT_A_PATH = /^(?!file:\/\/|[a-z]:[\\/])[^/]*:/i;

async function addressOf(git: LocalGit, name: string): Promise<string> {
  return (await git.ask('ls-remote', '--get-url', '--', name)) ?? name;
}

function asRemote(name: string, address: string): Remote | null {
  const base = /^https?:\/\/[^/]/.test(address) ? URL.parse(address.replace(/\/?$/, '/')) : null;
  if (!base) return null;
  base.password = '';
  return { name, base };
}

async function skippedNames(git: LocalGit): Promise<string[]> {
  const settings = await git.settings('^remote\\..*\\.(skipdefaultupdate|skipfetchall)$', 'bool');
  return settings.filter(([, value]) => value === 'true').map(([key]) => key.replace(/^remote\.|\.[^.]*$/g, ''));
}

async function allNames(git: LocalGit): Promise<string[]> {
  return (await git.ask('remote'))?.split('\n').filter(Boolean) ?? [];
}

async function defaultName(git: LocalGit): Promise<string> {
  const branch = await git.ask('symbolic-ref', '--quiet', '--short', 'HEAD');
  const upstream = branch && (await git.ask('config', `branch.${branch}.remote`));
  const [only, another] = await allNames(git);
  return upstream || (only !== undefined && another === undefined ? only : 'origin');
}

/** The name that `clone` gives its remote. */
async function newName(git: LocalGit, { options }: ParsedArguments): Promise<string> {
  const chosen = options.filter(({ name }) => name === 'o' || name === 'origin').at(-1)?.value;
  return chosen ?? (await git.ask('config', 'clone.defaultRemoteName')) ?? 'origin';
}

async function expandGroup(git: LocalGit, name: string): Promise<string[]> {
  return (await git.ask('config', '--get-all', `remotes.${name}`))?.split(/\s+/).filter(Boolean) ?? [name];
}

/** The remotes and URLs that a transfer would ask. */
async function remoteNames(git: LocalGit, subcommand: Transfer, parsed: ParsedArguments): Promise<string[]> {
  const { options, operands } = parsed;
  const given = (...names: string[]): boolean => options.some(({ name }) => names.includes(name));
  const first = operands.slice(0, 1);
  if (subcommand === 'clone') return first;
  if (subcommand === 'ls-remote') return first.length > 0 ? first : [await defaultName(git)];

  const allByDefault =
    first.length === 0 && !given('no-all') && (await git.ask('config', '--bool', 'fetch.all')) === 'true';
  if (given('all') || allByDefault) {
    const skipped = await skippedNames(git);
    return (await allNames(git)).filter((name) => !skipped.includes(name));
  }
  if (first.length === 0) return [await defaultName(git)];
  const names = subcommand === 'fetch' && given('multiple', 'm') ? operands : first;
  return (await Promise.all(names.map((name) => expandGroup(git, name)))).flat();
}

/** The http(s) repositories that a transfer would ask. Throws `GitRefusal` if it would use another protocol. */
export async function remotesOfTransfer(
  git: LocalGit,
  subcommand: Transfer,
  parsed: ParsedArguments,
): Promise<Remote[]> {
  const remotes: Remote[] = [];
  for (const name of await remoteNames(git, subcommand, parsed)) {
    const address = await addressOf(git, name);
    const remote = asRemote(subcommand === 'clone' ? await newName(git, parsed) : name, address);
    if (remote) remotes.push(remote);
    else if (NOT_A_PATH.test(address)) {
      const shown = address.replace(/\/\/[^/]*@/, '//');
      throw new GitRefusal(shown, 'is not a plain http(s) URL, so no robots.txt can be asked about it');
    }
  }
  return remotes;
}

/** The repository's own http(s) remotes. */
export async function configuredRemotes(git: LocalGit): Promise<Remote[]> {
  const resolving = (await allNames(git)).map(async (name) => asRemote(name, await addressOf(git, name)));
  return (await Promise.all(resolving)).filter((remote) => remote !== null);
}
