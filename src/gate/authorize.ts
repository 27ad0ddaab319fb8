import { LONGEST_URL } from '../robots/pattern.js';
import { ROBOTS_PATH } from '../robots/select.js';
import type { Statement } from '../signals/types.js';
import { RUN_VARIABLE } from '../support/run-variable.js';
import { pathAndQuery, wireUrl } from '../support/url.js';
import type { Authorization, AuthorizeOptions, Client, GateContext } from './exchange.js';
import type { ParsedRobots } from './files/robots.js';
import type { Settings } from './settings.js';
import type { Decision } from './types.js';

// Whether a URL may be requested. The first rule that has an answer gives it: the URL itself, then robots.txt, then
// the usage signals in the site's files.

export type Ruling = Pick<Decision, 'allowed' | 'reason' | 'detail'>;

/** A rule that needs none of the site's files. It gives null if it has nothing to say. */
type UrlRule = (url: URL, settings: Settings, options: AuthorizeOptions) => Ruling | null;

/** A site's robots.txt and side files may be read if any place on that site is allowed. */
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

/** A site would answer a stand-in with a 404, or worse, with the wrong page. */
const unknownStandIn: UrlRule = ({ href }, { issued }, { underAnotherGate }) => {
  const { unknown } = issued.restore(href);
  if (unknown === null || underAnotherGate || process.env[RUN_VARIABLE]) return null;
  const detail =
    `"${unknown}" stands in for an address that this gate does not know, or took from a link to another origin. ` +
    'Fetch the page that links to it again, with the same gate. If it came from outside a link, set pseudonymKey, ' +
    'or name its source in verbatim';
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

/** The authorization of a ruling in which robots.txt had no part. */
export function withoutRobots(url: URL, ruling: Ruling): Authorization {
  const decision = { url: wireUrl(url), ...ruling, group: null, rule: null, robots: null };
  return { decision, robots: null, statements: NO_STATEMENTS };
}

function byRobots(
  url: URL,
  robots: ParsedRobots,
  gate: GateContext,
  options: AuthorizeOptions,
): Authorization | Promise<Authorization> {
  const decision = robots.decide(url);
  // Side files hold the signals, so they are read whatever the uses.
  if (!decision.allowed || !gate.signals || options.kind === 'side-file') {
    return { decision, robots, statements: NO_STATEMENTS };
  }
  return gate.signals.authorize(url, decision, robots, gate, options);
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
    if (ruling) return withoutRobots(url, ruling);
  }
  const cached = gate.files.cachedRobots(url.origin, options.server);
  if (cached && !cached.answer.overLimit) return byRobots(url, cached, gate, options);
  return gate.files.readRobots(url.origin, options).then((robots) => byRobots(url, robots, gate, options));
}
