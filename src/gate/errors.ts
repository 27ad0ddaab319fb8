import type { Reason, Rule } from '../robots/types.js';
import type { UsageSignal } from '../signals/types.js';
import { RECENT_REFUSALS, REFUSAL } from '../support/shared-symbols.js';
import { clipped, printable } from '../support/text.js';
import { scrubText } from './scrub.js';
import type { Decision, RobotsSource } from './types.js';

// The gate's refusals, and how to find one inside another library's error.

// node-fetch and older versions of got copy an error's code and message into one of their own, and drop the
// error. Refusals that may meet that fate are kept for a while, so that they can be found again by those two.

const MOST_KEPT = 1000;

const shared = globalThis as { [RECENT_REFUSALS]?: Error[] };

export function rememberRefusal(refusal: Error): void {
  shared[RECENT_REFUSALS] ??= [];
  if (shared[RECENT_REFUSALS].unshift(refusal) > MOST_KEPT) shared[RECENT_REFUSALS].pop();
}

/** The refusal that `copy` was made from. */
function recallRefusal(copy: object): Error | undefined {
  const { code, message } = copy as NodeJS.ErrnoException;
  if (code !== 'ERR_NOT_FETCHED') return undefined;
  return shared[RECENT_REFUSALS]?.find((refusal) => String(message).endsWith(refusal.message));
}

/** The class of a refusal, whichever build of the package made it. */
function refusalClassOf(value: unknown): string | undefined {
  return (value as { [REFUSAL]?: string } | null | undefined)?.[REFUSAL];
}

/** Why a decision went as it did, in words that are safe to print. */
export function explain({ reason, group, rule, robots, detail }: Decision): string {
  if (rule && (reason === 'disallowed' || reason === 'allowed-by-rule')) {
    return printable(`"${rule.text}" (robots.txt line ${rule.line}, group ${group})`);
  }
  const explanations: Partial<Record<Reason, string>> = {
    'no-matching-rule': group === null ? 'no group in robots.txt applies' : `no rule matches (group ${group})`,
    'no-robots-txt': `the site has no robots.txt (status ${robots?.status})`,
    'robots-txt-itself': 'robots.txt itself is always allowed',
    // The detail of a side file that could not be read starts with its path, and is a whole sentence.
    'robots-unreachable': detail?.startsWith('/')
      ? detail
      : `robots.txt could not be read (${detail}), so nothing on this site is requested`,
    'not-in-archive': `not-in-archive (${detail})`,
    exempt: `exempt (${detail})`,
  };
  return printable(explanations[reason] ?? detail ?? reason);
}

const LONGEST_URL_SHOWN = 2000;

/** A URL for a message. It is scrubbed before it is cut short, since half an address might not be recognised. */
export function shownUrl(url: string): string {
  return clipped(scrubText(clipped(url, 2 * LONGEST_URL_SHOWN)), LONGEST_URL_SHOWN);
}

/**
 * The gate refused a request, and nothing was sent to `url`.
 *
 * @example
 * try {
 *   await gatedFetch('https://example.com/people');
 * } catch (error) {
 *   if (error instanceof NotFetched) console.log(error.rule?.line);
 * }
 */
export class NotFetched extends Error {
  override readonly name = 'NotFetched';
  readonly code = 'ERR_NOT_FETCHED';
  readonly url: string;
  readonly reason: Reason;
  readonly group: string | null;
  readonly rule: Rule | null;
  readonly robots: RobotsSource | null;
  /** With `use-reserved`: the statement that reserved the use. */
  declare readonly signal?: UsageSignal;
  /** The URLs requested on the way to `url`. */
  readonly redirects: string[];
  /** When it is worth asking again. Null if waiting will not help. */
  readonly retryAt: Date | null;

  constructor(decision: Decision, { redirects = [], retryAt = null, cause }: RefusalContext = {}) {
    const { url } = decision;
    const shown = shownUrl(url);
    const from = redirects.length > 0 ? `; redirected from ${shownUrl(redirects[0] as string)}` : '';
    const retry = retryAt ? `; try again after ${retryAt.toISOString()}` : '';
    super(printable(`Not fetched ${shown}: ${scrubText(explain(decision))}${from}${retry}`), cause && { cause });
    this.url = url;
    this.reason = decision.reason;
    this.group = decision.group;
    this.rule = decision.rule;
    this.robots = decision.robots;
    if (decision.signal) this.signal = decision.signal;
    this.redirects = [...redirects];
    this.retryAt = retryAt;
  }

  static override [Symbol.hasInstance](value: unknown): value is NotFetched {
    return refusalClassOf(value) === 'NotFetched';
  }
}

Object.defineProperty(NotFetched.prototype, REFUSAL, { value: 'NotFetched' });

interface RefusalContext {
  redirects?: readonly string[] | undefined;
  retryAt?: Date | null | undefined;
  /** The network's error, where that kept robots.txt from being read. */
  cause?: Error | undefined;
}

/**
 * Finds a refusal under any chain of `cause`, where HTTP clients tend to put it.
 *
 * @example
 * await ofetch(url).catch((error) => asNotFetched(error)?.reason);
 */
export function asNotFetched(error: unknown): NotFetched | undefined {
  return findCause(error, (link) => link instanceof NotFetched);
}

/** The first link in a chain of `cause` that is wanted. */
export function findCause<T>(error: unknown, isWanted: (link: unknown) => link is T): T | undefined {
  const seen = new Set<unknown>();
  for (let link = error; typeof link === 'object' && link !== null && !seen.has(link); link = (link as Error).cause) {
    const original = isWanted(link) ? link : recallRefusal(link);
    if (isWanted(original)) return original;
    seen.add(link);
  }
  return undefined;
}

/**
 * The page was requested, and its own headers or tags reserve a use that was declared in `uses`.
 * The caller gets none of its body, and no archive keeps it.
 *
 * @example
 * try {
 *   await createGate({ uses: ['ai-train'] }).fetch('https://example.com/gallery');
 * } catch (error) {
 *   if (error instanceof BodyWithheld) console.log(error.signal.text);
 * }
 */
export class BodyWithheld extends Error {
  override readonly name = 'BodyWithheld';
  readonly code = 'ERR_BODY_WITHHELD';
  readonly url: string;
  readonly status: number;
  /** The statement that reserved the use. */
  readonly signal: UsageSignal;

  constructor({ url, status, signal, detail }: { url: string; status: number; signal: UsageSignal; detail: string }) {
    super(printable(`Body withheld from ${shownUrl(url)}: ${scrubText(detail)}`));
    this.url = url;
    this.status = status;
    this.signal = signal;
  }

  static override [Symbol.hasInstance](value: unknown): value is BodyWithheld {
    return refusalClassOf(value) === 'BodyWithheld';
  }
}

Object.defineProperty(BodyWithheld.prototype, REFUSAL, { value: 'BodyWithheld' });

/** Whether the gate said no, before the request or after it. */
export function isRefusal(error: unknown): error is NotFetched | BodyWithheld {
  return error instanceof NotFetched || error instanceof BodyWithheld;
}

/** Finds either kind of refusal under any chain of `cause`. */
export function asRefusal(error: unknown): NotFetched | BodyWithheld | undefined {
  return findCause(error, isRefusal);
}

const GATE_CODE =
  /^ERR_(?:NOT_FETCHED|BODY_(?:WITHHELD|TOO_LARGE)|UNDECODABLE_BODY|CANNOT_\w+|GATE_CLOSED|ARCHIVE_\w+)$/;

/** The gate's own errors say more than a client's "fetch failed", so they are never left wrapped in one. */
export function isGateError(error: unknown): error is Error {
  const { code, name, cause } = (error ?? {}) as NodeJS.ErrnoException;
  const isOurs = error instanceof Error && (GATE_CODE.test(String(code)) || name === 'TimeoutError');
  // A client may copy the code and the name to its own error, with ours as the cause.
  return isOurs && !(isGateError(cause) && (cause as NodeJS.ErrnoException).code === code);
}

/** The error for a client that cannot be put behind a gate. It is thrown before anything is sent. */
export function cannotGate(what: string, advice = 'Start the program with gated-fetch run'): Error {
  const message = printable(`gated-fetch cannot gate ${what}, so nothing was sent. ${advice}`);
  return Object.assign(new Error(message), { code: 'ERR_CANNOT_GATE' });
}

/** Undefined on Node. */
export function otherRuntime(): string | undefined {
  return ['Bun', 'Deno'].find((name) => name in globalThis);
}

/** Bun and Deno have HTTP clients of their own, which pass over a dispatcher or an agent without a word. */
export function requireNode(client: string): void {
  const runtime = otherRuntime();
  if (runtime) throw cannotGate(`requests by ${client} on ${runtime}`, 'Use gatedFetch or gate.fetch');
}
