import { LRUCache } from 'lru-cache';
import { gateFrom } from '../../create-gate.js';
import { byLists } from '../../gate/authorize.js';
import { withEnvironment } from '../../gate/environment.js';
import type { SiteFileSource } from '../../gate/exchange.js';
import { ParsedRobots } from '../../gate/files/robots.js';
import {
  AI_TXT,
  FIELD_OR_COMMENT,
  ParsedSideFile,
  pageKey,
  type SideFile,
  type SideFileKind,
  type SideFileOutcome,
  TDMREP,
  withoutFile,
} from '../../gate/files/side-file.js';
import { type Gatekeeper, keeperOf } from '../../gate/gatekeeper.js';
import { GATE_CHECKS } from '../../gate/option-table.js';
import type { GateOptions } from '../../gate/options.js';
import type { Decision, Gate } from '../../gate/types.js';
import { resolveIdentity, VERSION } from '../../identity/identity.js';
import { targetOf } from '../../robots/pattern.js';
import { readRobotsSignals, type Tokens } from '../../signals/site-files.js';
import type { Statement, UsageSignal } from '../../signals/types.js';
import { Deadline, forwardAbort } from '../../support/async.js';
import { aNumber, aSignal, aString, type Check, checkFields, MAX_TIMER_MS } from '../../support/expect.js';
import { describeError } from '../../support/text.js';
import { parseHttpUrl, pathAndQuery, wireUrl } from '../../support/url.js';
import { AI_TXT_FORMAT, decideUse, readSignalFile, robotsStatements, TDMREP_FORMAT } from '../../uses/judge.js';
import { parseLlmsTxt } from './llms-txt.js';
import { aHint, botOfHint, type PolicyReport, recommend, reportOnRobots } from './report.js';

// The entry `gated-fetch/policy`. It reads a site's files within one deadline, and puts the report together.

export type { LlmsLink, LlmsSection, LlmsTxt } from './llms-txt.js';
export type { OwnDecision, PathCheck, PolicyReport, Recommendation, RobotsReport } from './report.js';
export type { SideFile, SideFileOutcome, UsageSignal };

/** The side files, in the order in which they are requested. */
const KINDS = {
  tdmRep: TDMREP,
  llmsTxt: { path: '/llms.txt', opening: /^\s*#/ },
  wellKnownAiTxt: { path: '/.well-known/ai.txt', opening: FIELD_OR_COMMENT },
  securityTxt: { path: '/.well-known/security.txt', opening: FIELD_OR_COMMENT },
  aiTxt: AI_TXT,
};

type SideFiles = Record<keyof typeof KINDS, ParsedSideFile>;

/** The report's time has run out. */
class OutOfTime extends Error {}

interface SideFilesRequest {
  files: SiteFileSource;
  page: URL;
  robots: ParsedRobots;
  deadline: AbortSignal;
  /** How many requests the site's Crawl-delay leaves time for, at best. */
  mostRequests: number;
}

/** Asks for them all at once, so that one which hangs holds up no other. */
async function readSideFiles({ files, page, robots, deadline, mostRequests }: SideFilesRequest): Promise<SideFiles> {
  let requests = 0;
  const read = async (kind: SideFileKind): Promise<ParsedSideFile> => {
    const url = new URL(kind.path, page.origin);
    const missed = (why: string): ParsedSideFile => new ParsedSideFile(url.href, withoutFile('deadline', why, null), 0);
    const cached = files.cachedSideFile(kind, page);
    if (cached) return cached;
    // Under the site's Crawl-delay this file's turn would come after the deadline, so nobody waits for it.
    if (robots.decide(url).allowed && pageKey(url) !== pageKey(page) && requests++ >= mostRequests) {
      return missed(`the site's Crawl-delay of ${robots.crawlDelayMs / 1000} s puts it past the deadline`);
    }
    return files
      .readSideFile(kind, page, robots, { signal: deadline, hangsUp: true })
      .catch((error) => missed(describeError(error)));
  };
  return Object.fromEntries(
    await Promise.all(Object.entries(KINDS).map(async ([name, kind]) => [name, await read(kind)])),
  );
}

/** The report has one field for both formats: the well-known file, unless the one at the root says more. */
function shownAiTxt({ wellKnownAiTxt: first, aiTxt: second }: SideFiles): ParsedSideFile {
  if (first.file.ok) return first;
  return second.file.ok || (first.file.outcome === 'absent' && second.file.outcome !== 'absent') ? second : first;
}

interface Question {
  page: URL;
  purpose: string | null;
  uaHint: string | null;
  timeoutMs: number;
  signal: AbortSignal | undefined;
}

interface RobotsFindings {
  reading: ParsedRobots;
  decision: Decision;
  cached: boolean;
}

/** A robots.txt that misses the deadline counts as unreachable, for this report only. */
async function readRobots(keeper: Gatekeeper, page: URL, signal: AbortSignal): Promise<RobotsFindings> {
  const askedAt = Date.now();
  const files = await keeper.siteFiles();
  const inMemory = files.cachedRobots(page.origin) !== undefined;
  try {
    const reading = await files.readRobots(page.origin, { signal });
    // As for a side file, the usage signals are left out, and the report adds them itself. But `allow` is a page's.
    const { decision: asFile } = await keeper.authorize(page, { signal, kind: 'side-file' });
    const unlisted = byLists(page, keeper.settings, { kind: 'page' });
    const decision = unlisted ? { ...asFile, ...unlisted, group: null, rule: null, robots: null } : asFile;
    return { reading, decision, cached: inMemory || reading.answer.fetchedAt < askedAt };
  } catch (error) {
    if (!(error instanceof OutOfTime)) throw error;
    const answer = { status: null, bytes: null, problem: describeError(error), fetchedAt: Date.now() };
    const reading = new ParsedRobots(page.origin, answer, keeper.settings.identity, answer.fetchedAt);
    return { reading, decision: reading.decide(page), cached: false };
  }
}

const NOT_TDMREP = { ok: false, outcome: 'invalid', detail: 'not a JSON array', bytes: null } as const;

async function gather(question: Question, gate: Gate, deadline: AbortSignal): Promise<PolicyReport> {
  const { purpose, uaHint, timeoutMs } = question;
  const endsAt = performance.now() + timeoutMs;
  const keeper = keeperOf(gate);
  const { identity, issued } = keeper.settings;
  // A link from one of this gate's pages may hold a stand-in, and the site's rules name the true path.
  const page = new URL(issued.restore(question.page.href).url);
  const { reading, decision, cached } = await readRobots(keeper, page, deadline);

  const paced = reading.crawlDelayMs > 0 && decision.reason !== 'exempt' && !keeper.settings.replays;
  const mostRequests = paced ? Math.ceil((endsAt - performance.now()) / reading.crawlDelayMs) : Infinity;
  const files = await readSideFiles({ files: await keeper.siteFiles(), page, robots: reading, deadline, mostRequests });
  question.signal?.throwIfAborted();

  const { llmsTxt, securityTxt } = files;
  const inTdmRep = readSignalFile(TDMREP_FORMAT, files.tdmRep, identity);
  const tdmRep = { ...files.tdmRep.file, ...(files.tdmRep.file.ok && !inTdmRep && NOT_TDMREP) };
  // A refused crawler is left out, since the report has a table of those.
  const statementsFor = (tokens: Tokens): Statement[] => {
    const inRobots = reading.file && readRobotsSignals(reading.file, tokens);
    const lookups = [inRobots, inTdmRep, readSignalFile(AI_TXT_FORMAT, files.aiTxt, tokens)];
    return lookups.flatMap((lookup) => lookup?.(targetOf(page)) ?? []);
  };
  const hinted = uaHint === null ? null : botOfHint(uaHint);
  const own = statementsFor(identity);
  const statements = hinted === null ? own : statementsFor({ tokens: [hinted], forbidding: [] });
  const binding = decision.robots ? [...robotsStatements(keeper.settings, page, reading), ...own] : [];
  const facts = {
    decision: {
      ...decideUse(decision, binding, keeper.settings),
      url: wireUrl(question.page),
      userAgent: identity.userAgent,
      crawlDelay: reading.file?.select(identity.tokens, identity.forbidding).crawlDelay ?? null,
    },
    robots: reportOnRobots(reading, page, hinted),
  };
  const signalFiles = [tdmRep, files.aiTxt.file];
  return {
    schemaVersion: 1,
    tool: 'gated-fetch',
    version: VERSION,
    origin: page.origin,
    path: pathAndQuery(question.page),
    purpose,
    uaHint,
    cached,
    ...recommend({ ...facts, statements, signalFiles }, hinted, identity.tokens[0] as string),
    ...facts,
    signals: statements.map(({ signal }) => signal),
    // Copies, since the originals stay in the cache.
    llmsTxt: { ...llmsTxt.file, parsed: llmsTxt.text === null ? null : parseLlmsTxt(llmsTxt.text) },
    aiTxt: { ...shownAiTxt(files).file },
    securityTxt: { ...securityTxt.file },
    tdmRep,
  };
}

/** The deadline stops the requests and not the report, so `withDeadline`, which rejects, will not do. */
async function reportOn(question: Question, gate: Gate): Promise<PolicyReport> {
  const { timeoutMs, signal } = question;
  signal?.throwIfAborted();
  const deadline = new AbortController();
  const outOfTime = (): void => deadline.abort(new OutOfTime(`the deadline of ${timeoutMs} ms passed`));
  const stopClock = new Deadline(timeoutMs, outOfTime).run();
  const stopListening = forwardAbort(signal, deadline);
  try {
    return await gather(question, gate, deadline.signal);
  } finally {
    stopClock();
    stopListening();
  }
}

const MOST_GATES = 8;

/** An evicted gate is not closed, as a report may still be using it. Once idle, it holds nothing open. */
const gates = new LRUCache<string, Gate>({ max: MOST_GATES });

const serials = new WeakMap<object, number>();
let nextSerial = 0;

function isData(value: object): boolean {
  const plain = Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype;
  return plain && Object.values(value).every((field) => typeof field !== 'function');
}

/** Data is compared by value, and a dispatcher, a store or a function by which one it is. */
function comparable(value: unknown): unknown {
  if (typeof value !== 'function' && (typeof value !== 'object' || value === null)) return value;
  if (value instanceof Uint8Array) return { bytes: Buffer.from(value).toString('latin1') };
  if (isData(value)) return comparableFields(value);
  if (!serials.has(value)) serials.set(value, nextSerial++);
  return { serial: serials.get(value) };
}

function comparableFields(data: object): unknown[] {
  return Object.entries(data)
    .filter(([, field]) => field !== undefined)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, field]) => [name, comparable(field)]);
}

/** Calls with equal options get one gate, so that they share its cache and keep its pace. */
async function usingSharedGate<T>(options: GateOptions, use: (gate: Gate) => Promise<T>): Promise<T> {
  const configuration = { options: withEnvironment(options, process.env) };
  if (options.onRecord || configuration.options.archive) {
    // Only closing a gate waits for its records, and the caller has no gate to close.
    const gate = gateFrom(configuration);
    return use(gate).finally(() => gate.close());
  }
  const key = JSON.stringify([resolveIdentity(options, process.env), comparableFields(configuration)]);
  const gate = gates.get(key) ?? gateFrom(configuration);
  gates.set(key, gate);
  return use(gate);
}

export interface PolicyOptions extends GateOptions {
  /**
   * What you want the page for. It is echoed in the report, and changes nothing.
   * @example crawlPolicy(url, { purpose: 'summarise for a user' })
   */
  purpose?: string | undefined;
  /**
   * The bot to ask about, in place of the well-known AI crawlers. Requests are still sent as you.
   * @example crawlPolicy(url, { uaHint: 'GPTBot' })
   */
  uaHint?: string | undefined;
  /**
   * The deadline for the whole report, waits for a Crawl-delay included. What is not reached by then is
   * reported so. Defaults to 20,000.
   * @example crawlPolicy(url, { timeoutMs: 5000 })
   */
  timeoutMs?: number | undefined;
  /**
   * Gives up the report, and rejects with the signal's reason.
   * @example crawlPolicy(url, { signal: controller.signal })
   */
  signal?: AbortSignal | undefined;
  /**
   * A gate whose identity, cache and pacing to use, in place of the gate's options. It is left open.
   * @example crawlPolicy(url, { gate: createGate({ agent: 'TideSurvey/1.0' }) })
   */
  gate?: Gate | undefined;
}

const POLICY_CHECKS: Record<keyof PolicyOptions, Check> = {
  ...GATE_CHECKS,
  purpose: aString,
  uaHint: aHint,
  timeoutMs: aNumber(1, MAX_TIMER_MS),
  signal: aSignal,
  gate: keeperOf,
};

/**
 * Reports what a site has published about the automated use of one URL, and which AI crawlers it is
 * open to. The page itself is not requested. What a site does wrong is in the report, and never rejects.
 *
 * @example
 * const { recommendation, recommendationDetail } = await crawlPolicy('https://example.com/people');
 */
export async function crawlPolicy(url: string | URL, options: PolicyOptions = {}): Promise<PolicyReport> {
  const page = parseHttpUrl(url);
  checkFields(options, 'options', POLICY_CHECKS);
  const { purpose = null, uaHint = null, timeoutMs = 20_000, signal, gate, ...gateOptions } = options;
  const question = { page, purpose, uaHint, timeoutMs, signal };
  if (!gate) return usingSharedGate(gateOptions, (shared) => reportOn(question, shared));

  const ignored = Object.entries(gateOptions).find(([, value]) => value !== undefined)?.[0];
  if (ignored) throw new TypeError(`Invalid options.${ignored}: with options.gate, give it to createGate instead`);
  return reportOn(question, gate);
}
