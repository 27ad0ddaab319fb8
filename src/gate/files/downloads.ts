import { Digest, readBody } from '../../http/body.js';
import { decodeBody, GZIP } from '../../http/encoding.js';
import {
  firstHeader,
  type GateRequest,
  type GateResponse,
  type HeaderMap,
  isSuccess,
  LocalError,
  type OnSent,
  type ResponseHead,
  type Transport,
} from '../../http/message.js';
import { MOST_ROBOTS_REDIRECTS, RedirectError } from '../../http/redirects.js';
import { NoPermit } from '../../pacing/limits.js';
import { isOverLimit, spentForMs } from '../../pacing/published-limits.js';
import { challengerOf, LONGEST_PAUSE_MS, retryAfterMs, saysLater } from '../../pacing/responses.js';
import { isUnavailable } from '../../pacing/shared.js';
import { LimitSpent } from '../../pacing/site-limits.js';
import { readContentType } from '../../redact/media-type.js';
import { MOST_BYTES_READ } from '../../robots/parse.js';
import { ROBOTS_PATH } from '../../robots/select.js';
import type { Reason } from '../../robots/types.js';
import { yieldToLoop } from '../../support/async.js';
import { describeError } from '../../support/text.js';
import { wireUrl } from '../../support/url.js';
import { type DownloadOptions, download, isNoFile, MOST_TEXT_BYTES, textOf } from '../download.js';
import { findCause, NotFetched } from '../errors.js';
import type { GateContext } from '../exchange.js';
import { FAILURE_TTL_MS, type FileAnswer } from './cache.js';
import { answerFor, isAbsent, type RobotsAnswer } from './robots.js';
import { pageKey, type SideFileAnswer, type SideFileKind, type SideFileOutcome, withoutFile } from './side-file.js';

// Downloads robots.txt or a side file, and turns each way of failing into an answer that can be cached.

/** How a download reaches the site, and what stops it. */
export interface DownloadContext extends Pick<DownloadOptions, 'server' | 'authorization'> {
  transport: Transport;
  signal: AbortSignal;
}

/** These keep an HTTP cache on the way from holding the file past `robotsTtlMs`. */
const HEADERS = { accept: 'text/plain, */*', 'cache-control': 'no-cache, no-store' };
const ACCEPTED = 202;
const MARKUP = /^(?:\xef\xbb\xbf)?\s*</;

async function readBytes(response: GateResponse): Promise<Buffer> {
  let truncated = false;
  let bytes = await readBody(response.body, MOST_BYTES_READ);
  // Some servers send a gzipped file and do not say so.
  if (bytes[0] === 0x1f && bytes[1] === 0x8b) {
    const inflated = decodeBody(bytes, [GZIP], () => {
      truncated = true;
    });
    bytes = await readBody(inflated, MOST_BYTES_READ);
  }
  // Half a file may allow what the whole forbids.
  if ((truncated || response.truncated) && bytes.length < MOST_BYTES_READ) throw new Error('unexpected end of file');
  return bytes;
}

/** What the last response to a request for robots.txt comes to. It rejects if that is not the file. */
async function readAnswer(response: GateResponse): Promise<RobotsAnswer> {
  const { status, headers } = response;
  if (!isSuccess(status)) return answerFor(status);
  const bytes = await readBytes(response);
  const isHtml =
    /html/i.test(firstHeader(headers, 'content-type') ?? '') || MARKUP.test(bytes.toString('latin1', 0, 1024));
  // A 202 says that the real answer is yet to come, and firewalls send it with a page of their own.
  if (status === ACCEPTED && isHtml) throw new Error(`an HTML page with status ${ACCEPTED}`);
  // A copy, because a small Buffer would pin a whole shared slab for as long as it is cached.
  return answerFor(status, new Uint8Array(bytes));
}

/** This process or this machine has run out of descriptors or memory. */
const OUT_OF_RESOURCES = /\b(?:EMFILE|ENFILE|ENOBUFS|ENOMEM|EBUSY)\b/;

/** The answer was a bot challenge, which closes the file's URL for `closedMs`. */
class Challenged extends Error {
  readonly closedMs: number;

  constructor(vendor: string, status: number, closedMs: number) {
    super(`a bot challenge by ${vendor}, with status ${status}`);
    this.closedMs = closedMs;
  }
}

function withRetryIn<Answer extends FileAnswer>(ms: number, answer: Answer): Answer {
  return { ...answer, retryAt: answer.fetchedAt + Math.min(Math.max(ms, FAILURE_TTL_MS), LONGEST_PAUSE_MS) };
}

/**
 * A 4xx usually means that the site has no such file. One that tells us to come back, or that rejects the credentials
 * we sent, says nothing about the file.
 */
function asFailureIfTurnedAway<Answer extends FileAnswer>(
  answer: Answer,
  head: ResponseHead,
  { authorization }: DownloadContext,
): Answer {
  const { status } = head;
  const overLimit = isOverLimit(head);
  if (!overLimit && !saysLater(head) && !(authorization && (status === 401 || status === 403))) return answer;
  return withRetryIn(retryAfterMs(head) || spentForMs(head), { ...answer, problem: `status ${status}`, overLimit });
}

/** The codes by which Node, undici and Bun report a connection that ended in the middle of a body. */
const BROKEN_CONNECTION = /^(?:E[A-Z]+$|UND_ERR_|ERR_(?:SSL|HTTP2|STREAM_PREMATURE)_|Connection)/;

/** Whether an answer that had begun was lost to the network, rather than being a wrong one. */
function brokeOff(error: Error): boolean {
  const hasCode = (link: unknown): link is Error =>
    BROKEN_CONNECTION.test(String((link as NodeJS.ErrnoException | undefined)?.code));
  return error.name === 'TimeoutError' || findCause(error, hasCode) !== undefined;
}

/** What a download that threw comes to. `head` is the last answer, and null if none came. */
function robotsFailure(error: unknown, head: ResponseHead | null): RobotsAnswer {
  const problem = describeError(error);
  const answer = { status: head?.status ?? null, bytes: null, problem, fetchedAt: Date.now() };
  const outOfResources = OUT_OF_RESOURCES.test(`${(error as NodeJS.ErrnoException | null)?.code} ${problem}`);
  if (error instanceof NoPermit && error.retryAt) {
    const retryAt = error.retryAt.getTime();
    // Where nothing was asked, the page is refused for the same reason as its robots.txt.
    if (!head) return { ...answer, refusalReason: error.reason, retryAt, overLimit: error instanceof LimitSpent };
    return { ...withRetryIn(retryAt - answer.fetchedAt, answer), refusalReason: 'robots-unreachable' };
  }
  if (error instanceof Challenged && error.closedMs > 0) {
    return { ...withRetryIn(error.closedMs, answer), refusalReason: 'robots-unreachable' };
  }
  if (isUnavailable(error)) return { ...answer, local: true, refusalReason: error.reason };
  // This gate's own lists or address guard refused it. A `refusalReason` keeps the answer out of a shared cache.
  if (error instanceof NoPermit) return { ...answer, refusalReason: head ? 'robots-unreachable' : error.reason };
  if (error instanceof LocalError || outOfResources) return { ...answer, local: true };
  return error instanceof Error && (!head || brokeOff(error)) ? { ...answer, cause: error } : answer;
}

/** One request of a download, and how far it got. */
interface Attempt {
  url: URL;
  headers: HeaderMap;
  requestedAt: number;
  head: ResponseHead | null;
}

export class RobotsDownload {
  private readonly gate: GateContext;
  private readonly origin: string;
  private readonly context: DownloadContext;
  /** The last request that was made. Its record waits, since it may have to carry the file. */
  private latest: Attempt | null = null;

  constructor(gate: GateContext, origin: string, context: DownloadContext) {
    this.gate = gate;
    this.origin = origin;
    this.context = context;
  }

  /** A failure is an answer too. Each request gets a record, and it rejects only if that cannot be kept. */
  async run(): Promise<RobotsAnswer> {
    const { gate } = this;
    const options: DownloadOptions = {
      ...this.context,
      kind: 'robots',
      headers: HEADERS,
      timeoutMs: gate.settings.robotsTimeoutMs,
      mostRedirects: MOST_ROBOTS_REDIRECTS,
      skipsBody: isNoFile,
      transport: (...parameters) => this.attempt(...parameters),
      beforeHop: (url, redirects) => (redirects.length > 0 ? this.checkRedirect(url) : undefined),
    };
    const answer = await download(gate, new URL(ROBOTS_PATH, this.origin), options, async (response) => {
      this.throwIfChallenged();
      return asFailureIfTurnedAway(await readAnswer(response), response, this.context);
    }).catch((error) => {
      // A request that was refused before its write was never made.
      if (error instanceof NoPermit && !this.latest?.head) this.latest = null;
      return robotsFailure(error, this.latest?.head ?? null);
    });
    if (gate.recorder.failure) throw gate.recorder.failure;
    this.recordLatest(answer);
    // undici frees a connection a moment after its response, and the page would open a second one.
    await yieldToLoop();
    return answer;
  }

  private async attempt(request: GateRequest, signal: AbortSignal, onSent: OnSent): Promise<GateResponse> {
    // A request that was held back before its write has no answer, and gets no record of its own.
    if (this.latest?.head) this.recordLatest(null);
    const attempt: Attempt = { url: request.url, headers: request.headers, requestedAt: Date.now(), head: null };
    this.latest = attempt;
    const response = await this.context.transport(request, signal, onSent);
    attempt.head = { status: response.status, headers: response.headers };
    return response;
  }

  private throwIfChallenged(): void {
    const head = this.latest?.head;
    const challenger = head && challengerOf(head.headers);
    if (challenger) throw new Challenged(challenger, head.status, this.gate.settings.challengeTtlMs);
  }

  /** Obeys the target's robots.txt if that is at hand. To download it could lead to another redirect, without end. */
  private async checkRedirect(url: URL): Promise<void> {
    const { settings, files } = this.gate;
    const { origin } = url;
    this.throwIfChallenged();
    if (settings.exempt.has(origin)) return;
    const robots = settings.robotsOverrides.has(origin) ? await files.readRobots(origin) : files.cachedRobots(origin);
    if (robots?.decide(url).reason === 'disallowed')
      throw new Error(`a redirect to ${wireUrl(url)}, which its site forbids`);
  }

  private recordLatest(answer: RobotsAnswer | null): void {
    const { recorder } = this.gate;
    if (!recorder.wanted || !this.latest) return;
    const { url, requestedAt, head } = this.latest;
    const status = head?.status ?? null;
    const error = !answer || answer.problem === `status ${status}` ? null : answer.problem;
    const received = answer?.bytes ? new Digest().update(answer.bytes).value : null;
    const isSitesAnswer = answer && !answer.local && !this.context.signal.aborted;
    const robots = isSitesAnswer ? ({ origin: this.origin, answer, source: 'download' } as const) : undefined;
    const outcome = { status, error, received, complete: error === null, durationMs: Date.now() - requestedAt };
    recorder.record(
      { kind: 'robots', url: wireUrl(url), method: 'GET', requestedAt, ...outcome },
      { headers: head?.headers, robots, request: { headers: this.latest.headers }, server: this.context.server },
    );
  }
}

// A side file is optional, so each way of not getting one is an outcome, with its own time in the cache.

const SNIFFED_CHARACTERS = 1024;
const HTML_START = /^\s*(?:<(?:\?xml|!--)[^>]*>\s*)*<(?:!doctype html|html|head|body|meta|title|script)[\s>]/i;

/** The gate did not ask for the file, since it would have had to wait. These refusals are not cached. */
const TEMPORARY_REFUSALS: readonly Reason[] = ['delay-too-long', 'pacer-unavailable'];

function isTimeout(error: unknown): error is Error {
  const { name, code } = (error ?? {}) as NodeJS.ErrnoException;
  return name === 'TimeoutError' || /TIME(?:D)?OUT$/.test(String(code));
}

interface SideFileDownload {
  answer: SideFileAnswer;
  /** How long the answer holds at most. It never outlasts the site's robots.txt. */
  ttlMs: number;
}

class ReachedPage extends Error {}

function isHtmlPage(text: string, contentType: string | undefined, { opening }: SideFileKind): boolean {
  const start = text.slice(0, SNIFFED_CHARACTERS);
  return HTML_START.test(start) || (readContentType(contentType).essence.includes('html') && !opening.test(start));
}

async function readFile(kind: SideFileKind, response: GateResponse): Promise<SideFileAnswer> {
  const { status, headers, body } = response;
  if (!isSuccess(status))
    return withoutFile(status === 404 || status === 410 ? 'absent' : 'failed', `status ${status}`, status);
  const read = await readBody(body, MOST_TEXT_BYTES + 1);
  const contentType = firstHeader(headers, 'content-type');
  const { text, size, truncated } = textOf(read, contentType);
  if (text === null) return withoutFile('invalid', 'not text', status);
  if (isHtmlPage(text, contentType, kind)) {
    return withoutFile('html-page', 'the site answered with an HTML page', status);
  }
  const bytes = new TextEncoder().encode(text);
  if (truncated || bytes.length > (kind.mostBytes ?? Infinity)) {
    return withoutFile('too-large', `larger than ${kind.mostBytes ?? MOST_TEXT_BYTES} bytes`, status);
  }
  return { status, bytes, problem: null, fetchedAt: Date.now(), outcome: 'read', size };
}

function sideFileFailure(error: unknown, status: number | null, page: URL, overLimit: boolean): SideFileDownload {
  const without = (outcome: SideFileOutcome): SideFileAnswer => withoutFile(outcome, describeError(error), status);
  if (error instanceof ReachedPage)
    return { answer: { ...without('not-fetched'), stoppedAt: pageKey(page) }, ttlMs: Infinity };
  if (error instanceof RedirectError && error.tooMany)
    return { answer: without('too-many-redirects'), ttlMs: Infinity };
  if (findCause(error, isTimeout)) {
    const answer = { ...without('failed'), cause: error as Error, refusalReason: 'robots-unreachable' } as const;
    return { answer: withRetryIn(0, answer), ttlMs: FAILURE_TTL_MS };
  }
  if (!(error instanceof NotFetched)) return { answer: without('failed'), ttlMs: FAILURE_TTL_MS };
  const { reason, retryAt } = error;
  const answer = without('not-fetched');
  if (!TEMPORARY_REFUSALS.includes(reason))
    return { answer, ttlMs: reason === 'disallowed' ? Infinity : FAILURE_TTL_MS };
  return { answer: { ...answer, refusalReason: reason, retryAt: retryAt?.getTime(), overLimit }, ttlMs: 0 };
}

/** It never rejects, since a failure is an outcome too. `page` is being asked about, and so must not be requested. */
export async function downloadSideFile(
  gate: GateContext,
  kind: SideFileKind,
  page: URL,
  context: DownloadContext,
): Promise<SideFileDownload> {
  /** The status of the last answer. */
  let status: number | null = null;
  const options: DownloadOptions = {
    ...context,
    kind: 'side-file',
    timeoutMs: gate.settings.robotsTimeoutMs,
    mostRedirects: MOST_ROBOTS_REDIRECTS,
    skipsBody: (head) => {
      status = head.status;
      return isNoFile(head);
    },
    beforeHop: (url, redirects) => {
      if (pageKey(url) !== pageKey(page)) return;
      throw new ReachedPage(
        `it ${redirects.length === 0 ? 'is' : 'redirects to'} the page itself, which is never requested`,
      );
    },
  };
  const read = async (response: GateResponse): Promise<SideFileDownload> => {
    const answer = asFailureIfTurnedAway(await readFile(kind, response), response, context);
    if (answer.retryAt) {
      return { answer: { ...answer, refusalReason: 'robots-unreachable' }, ttlMs: answer.retryAt - Date.now() };
    }
    // Many hosts answer 403 for any file that they lack, and asking every minute would not change that.
    const isFinal = isSuccess(response.status) || isAbsent(response.status);
    return { answer, ttlMs: isFinal ? Infinity : FAILURE_TTL_MS };
  };
  const url = new URL(kind.path, page.origin);
  return download(gate, url, options, read).catch((error) =>
    sideFileFailure(error, status, page, gate.pacing.isSpentAnonymously(url)),
  );
}
