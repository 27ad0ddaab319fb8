import { version } from '../../package.json';
import { nameOfToken, STAR } from '../robots/parse.js';
import {
  aBoolean,
  anArrayOf,
  aString,
  type Check,
  checkFields,
  expecting,
  invalid,
  isRecord,
  oneOf,
} from '../support/expect.js';
import table from './providers.json';

// Works out who the collector is: its User-Agent, and the names in robots.txt whose rules it obeys.

export const VERSION: string = version;

/** A name by which sites address an AI provider in robots.txt. */
export interface ProviderToken {
  token: string;
  /** What the provider uses it for. A one-off read obeys `fetches for a user` and `harness`. */
  kind?: string;
  /** Where it was read. */
  source?: string;
  /** When it was read, as `YYYY-MM-DD`. */
  read?: string;
  /** False if it has only been seen in sites' files. */
  documented?: boolean;
  /** False lists the token but ignores it. */
  applied?: boolean;
}

/** Each provider's tokens, by the provider's name. A plain string stands for `{ token }`. */
export type ProviderTable = Readonly<Record<string, readonly (ProviderToken | string)[]>>;

export const PROVIDERS: Readonly<Record<string, readonly ProviderToken[]>> = table;

/** The kinds of token that apply to a single read that a person asked for. */
const ONE_OFF_KINDS: readonly string[] = ['fetches for a user', 'harness'];

/** The tokens to obey. A token with no `kind` could be of any kind, so a one-off read obeys it too. */
function appliedTokens(entries: ProviderTable[string], oneOff = false): string[] {
  return entries
    .map((entry): ProviderToken => (typeof entry === 'string' ? { token: entry } : entry))
    .filter(({ applied, kind }) => applied !== false && (!oneOff || kind === undefined || ONE_OFF_KINDS.includes(kind)))
    .map(({ token }) => token);
}

export const aToken: Check = expecting(
  'a crawler name such as "MyBot"',
  (value) => typeof value === 'string' && !['', STAR].includes(nameOfToken(value)),
);

const TOKEN_FIELDS: Record<keyof ProviderToken, Check> = {
  token: aToken,
  kind: aString,
  source: aString,
  read: aString,
  documented: aBoolean,
  applied: aBoolean,
};

const someProviderTokens: Check = anArrayOf((entry, name) =>
  isRecord(entry) ? checkFields(entry, name, TOKEN_FIELDS, ['token']) : aToken(entry, name),
);

const aProviderTable: Check = (value, name) => {
  if (!isRecord(value)) throw invalid(name, "an object that lists each provider's tokens", value);
  for (const [provider, entries] of Object.entries(value)) someProviderTokens(entries, `${name}.${provider}`);
};

/** Who the collector is, and so whose rules it obeys. */
export interface IdentityOptions {
  /**
   * `Name` or `Name/1.0`. `Name` is the token by which robots.txt addresses you.
   * Defaults to `GATED_FETCH_AGENT`, else `gated-fetch/<version>`.
   * @example createGate({ agent: 'TideSurvey/1.0' })
   */
  agent?: string | undefined;
  /**
   * A URL or an address at which a site can reach you. Defaults to `GATED_FETCH_CONTACT`.
   * @example createGate({ contact: 'https://example.org/survey' })
   */
  contact?: string | undefined;
  /**
   * The whole User-Agent header. It must contain the name in `agent`.
   * @example createGate({ agent: 'TideSurvey', userAgent: 'TideSurvey/1.0 (research)' })
   */
  userAgent?: string | undefined;
  /**
   * The AI provider whose model runs the collector: `anthropic`, `openai` or `none`. Unset or unknown,
   * every provider's tokens are obeyed. Defaults to `GATED_FETCH_PROVIDER`, else `LIGHTHOUSE_PROVIDER`.
   * @example createGate({ provider: 'anthropic' })
   */
  provider?: string | undefined;
  /**
   * Your own provider table, in place of the built-in one.
   * @example createGate({ provider: 'acme', providers: { acme: [{ token: 'AcmeBot' }] } })
   */
  providers?: ProviderTable | undefined;
  /**
   * Further tokens to obey.
   * @example createGate({ tokens: ['CCBot'] })
   */
  tokens?: readonly string[] | undefined;
  /**
   * Whether a group that names a provider's token replaces `*`, or can only forbid.
   * Defaults to true with a declared provider.
   * @example createGate({ provider: 'openai', providerGroupsReplaceStar: false })
   */
  providerGroupsReplaceStar?: boolean | undefined;
  /**
   * `one-off` is a single read that a person asked for. Of a provider's tokens, it obeys only those that
   * fetch for a user. Defaults to `recurring`.
   * @example createGate({ provider: 'anthropic', access: 'one-off' })
   */
  access?: 'recurring' | 'one-off' | undefined;
}

export interface Identity {
  userAgent: string;
  /** Null if it is unset or unknown, and so every provider's tokens are obeyed. */
  provider: string | null;
  /** Tokens whose groups replace `*`. The first is the collector's own. */
  tokens: readonly string[];
  /** Tokens whose groups can only forbid. */
  forbidding: readonly string[];
}

function aStringLike(expected: string, pattern: RegExp): Check {
  return expecting(expected, (value) => typeof value === 'string' && pattern.test(value));
}

export const IDENTITY_CHECKS: Record<keyof IdentityOptions, Check> = {
  agent: aStringLike('"Name" or "Name/1.0", in letters, digits, "_", "-" and "."', /^\w[\w.-]*(?:\/[\w.+-]+)?$/),
  contact: aStringLike('a URL or an address, in printable ASCII', /^[!-~][ -~]*$/),
  userAgent: aStringLike('a header value in printable ASCII', /^[ -~]+$/),
  provider: aString,
  providers: aProviderTable,
  tokens: anArrayOf(aToken),
  providerGroupsReplaceStar: aBoolean,
  access: oneOf(['recurring', 'one-off']),
};

type Environment = Readonly<Record<string, string | undefined>>;

function fromEnvironment(env: Environment, name: string, check: Check): string | undefined {
  const value = env[name]?.trim() || undefined;
  if (value !== undefined) check(value, name);
  return value;
}

function userAgentFor(agent: string, contact: string | undefined): string {
  // Unescaped, a parenthesis would end the header's comment. https://www.rfc-editor.org/rfc/rfc9110#section-5.6.5
  const reach = contact === undefined ? '' : `; +${contact.trim().replace(/[()\\]/g, '\\$&')}`;
  return `Mozilla/5.0 (compatible; ${agent}${reach})`;
}

/** The provider's entries, or null if the table does not know it. */
function declaredEntries(table: ProviderTable, provider: string | undefined): ProviderTable[string] | null {
  const wanted = provider?.trim().toLowerCase();
  if (wanted === 'none') return [];
  return Object.entries(table).find(([name]) => name.toLowerCase() === wanted)?.[1] ?? null;
}

/** Takes options that have passed `IDENTITY_CHECKS`. */
export function resolveIdentity(options: IdentityOptions, env: Environment): Identity {
  const agent =
    options.agent ?? fromEnvironment(env, 'GATED_FETCH_AGENT', IDENTITY_CHECKS.agent) ?? `gated-fetch/${VERSION}`;
  const contact = options.contact ?? fromEnvironment(env, 'GATED_FETCH_CONTACT', IDENTITY_CHECKS.contact);
  const provider =
    options.provider ??
    fromEnvironment(env, 'GATED_FETCH_PROVIDER', aString) ??
    fromEnvironment(env, 'LIGHTHOUSE_PROVIDER', aString);

  const ownToken = agent.split('/')[0] as string;
  const userAgent = options.userAgent ?? userAgentFor(agent, contact);
  if (!userAgent.toLowerCase().includes(ownToken.toLowerCase())) {
    throw invalid('options.userAgent', `a header that contains the agent's name, "${ownToken}"`, userAgent);
  }

  const table = options.providers ?? PROVIDERS;
  const declared = declaredEntries(table, provider);
  const providerTokens = appliedTokens(declared ?? Object.values(table).flat(), options.access === 'one-off');
  const own = [ownToken, ...(options.tokens ?? [])];
  const named = { userAgent, provider: declared && String(provider).trim().toLowerCase() };
  return (options.providerGroupsReplaceStar ?? declared !== null)
    ? { ...named, tokens: [...own, ...providerTokens], forbidding: [] }
    : { ...named, tokens: own, forbidding: providerTokens };
}
