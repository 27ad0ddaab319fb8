import { LONGEST_URL } from '../robots/pattern.js';
import { ROBOTS_PATH } from '../robots/select.js';
import type { Statement } from '../signals/types.js';
import { pathAndQuery, wireUrl } from '../support/url.js';
import type { Authorization, Client, GateContext, LookupOptions } from './exchange.js';
import type { ParsedRobots } from './files/robots.js';
import type { Settings } from './settings.js';
import type { Decision } from './types.js';

// Whether a URL may be requested. The first rule that has an answer gives it: the URL itself, then robots.txt, then
// the usage signals in the site's files.

export interface AuthorizeOptions extends LookupOptions, Pick<Client, 'kind' | 'named' | 'underAnotherGate'> {
  /** The request's earlier authorization, whose robots.txt has expired. Its side files are not read again. */
  earlier?: Authorization | null | undefined;
  /** The gate has sent all that `maxRequests` allows. */
  spent?: boolean;
}

export type Ruling = Pick<Decision, 'allowed' | 'reason' | 'detail'>;

/** A rule that needs none of the site's files. It gives null if it has nothing to say. */
type UrlRule = (url: URL, settings: Settings, options: AuthorizeOptions) => Ruling | null;

/** A site's robots.txt and side files speak for the places on it that are allowed, so those may be read. */
export function byLists(url: URL, { allow, deny }: Settings, { kind = 'page' }: Pick<Client, 'kind'>): Ruling | null {
  const denied = deny.find(url);
  if (denied !== null) return { allowed: false, reason: 'denied', detail: `it is on the deny list, as ${denied}` };
  if (!allow || (kind === 'page' ? allow.find(url) !== null : allow.touchesSite(url))) return null;
  return { allowed: false, reason: 'out-of-scope', detail: 'it is not on the allow list' };
}

export function budgetSpent({ maxRequests }: Settings): Ruling {
  return {
    allowed: false,
    reason: 'budget-spent',
    detail: `the gate has sent its ${maxRequests} requests (maxRequests)`,
  };
}

const budget: UrlRule = (_url, settings, { spent }) => (spent ? budgetSpent(settings) : null);

/** `run` and `startProxy` set it for the programs behind them. */
const PROXIED_VARIABLE = 'GATED_FETCH_RUN';

/** A site would answer a stand-in with a 404, or worse, with the wrong page. */
const unknownStandIn: UrlRule = ({ href }, { issued }, { underAnotherGate }) => {
  const { unknown } = issued.restore(href);
  if (unknown === null || underAnotherGate || process.env[PROXIED_VARIABLE]) return null;
  const detail =
    `"${unknown}" stands in for an address that this gate does not know, or took from a link to another origin. Fetch the page that links to it again, ` +
    'with the same gate. If it came from outside a link, set pseudonymKey, or name its source in verbatim';
  return { allowed: false, reason: 'withheld-address', detail };
};

const exemption: UrlRule = ({ origin }, { exempt }) => {
  const detail = exempt.get(origin);
  return detail === undefined ? null : { allowed: true, reason: 'exempt', detail };
};

const tooLong: UrlRule = (url) =>
  url.href.length > LONGEST_URL && wireUrl(url).length > LONGEST_URL
    ? { allowed: false, reason: 'url-too-long', detail: `the URL is longer than ${LONGEST_URL} characters` }
    : null;

const robotsItself: UrlRule = (url) =>
  url.href.includes(ROBOTS_PATH) && pathAndQuery(url) === ROBOTS_PATH
    ? { allowed: true, reason: 'robots-txt-itself' }
    : null;

const namedByUser: UrlRule = (_url, _settings, { named }) =>
  named ? { allowed: true, reason: 'named-by-user' } : null;

/** A new rule is one more entry. */
const URL_RULES: readonly UrlRule[] = [byLists, budget, exemption, unknownStandIn, tooLong, robotsItself, namedByUser];

const NO_STATEMENTS: readonly Statement[] = [];

let signals: Promise<typeof import('./signals.js')> | undefined;

/** Loaded at its first use, since the parsers would slow the import for everybody who declares no use. */
export function loadSignals(): NonNullable<typeof signals> {
  signals ??= import('./signals.js');
  return signals;
}

function byRobots(
  url: URL,
  robots: ParsedRobots,
  gate: GateContext,
  options: AuthorizeOptions,
): Authorization | Promise<Authorization> {
  const decision = robots.decide(url);
  // A side file is read for what it says, whatever the uses.
  if (!decision.allowed || !gate.settings.obeysSignals || options.kind === 'side-file') {
    return { decision, robots, statements: NO_STATEMENTS };
  }
  return loadSignals().then(async ({ robotsStatements, siteStatements, decideUse, refusalForUnread }) => {
    const { statements, unread } = options.earlier
      ? { statements: [...robotsStatements(gate.settings, url, robots), ...options.earlier.statements], unread: null }
      : await siteStatements(gate, url, robots, options);
    if (unread) return { decision: refusalForUnread(decision, unread), robots, statements, unread: unread.answer };
    return { decision: decideUse(decision, statements, gate.settings), robots, statements };
  });
}

/** It answers at once if it has the site's files, since a promise for each URL would show in the speed. */
export function authorize(
  url: URL,
  gate: GateContext,
  options: AuthorizeOptions,
): Authorization | Promise<Authorization> {
  gate.throwIfStopped(options.signal);
  for (const rule of URL_RULES) {
    const ruling = rule(url, gate.settings, options);
    if (!ruling) continue;
    const decision = { url: wireUrl(url), ...ruling, group: null, rule: null, robots: null };
    return { decision, robots: null, statements: NO_STATEMENTS };
  }
  const cached = gate.files.cachedRobots(url.origin, options.server);
  if (cached && !cached.answer.overLimit) return byRobots(url, cached, gate, options);
  return gate.files.readRobots(url.origin, options).then((robots) => byRobots(url, robots, gate, options));
}
