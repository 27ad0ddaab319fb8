import { Digest } from '../../http/body.js';
import { isSuccess } from '../../http/message.js';
import type { Identity } from '../../identity/identity.js';
import { withinLimit } from '../../robots/parse.js';
import { targetOf } from '../../robots/pattern.js';
import { mayReadOtherwise, RobotsFile, SecondReading } from '../../robots/robots-file.js';
import type { Selection } from '../../robots/select.js';
import { ROBOTS_PATH } from '../../robots/select.js';
import { wireUrl } from '../../support/url.js';
import type { Decision, RobotsSource } from '../types.js';
import type { FileAnswer } from './cache.js';
import { FAILURE_TTL_MS, ParsedFile } from './cache.js';

// A site's robots.txt as the gate holds it: what the site answered, and what that means for one identity.

/** What asking for a robots.txt came to. With neither bytes nor a problem, there is no file. */
export interface RobotsAnswer extends FileAnswer {
  /** For a copy from an archive or a shared cache: the hash and size of the file before its comments were scrubbed. */
  sha256?: string;
  size?: number;
  /** In a replay: the problem is the archive's, not the site's. */
  notInArchive?: true;
  /** The problem is on our side, so it is neither cached nor shared. */
  local?: true;
}

export function expiryOf(answer: RobotsAnswer, { robotsTtlMs }: { robotsTtlMs: number }): number {
  const { fetchedAt, problem, local, retryAt } = answer;
  if (problem === null) return fetchedAt + robotsTtlMs;
  return local ? fetchedAt : (retryAt ?? fetchedAt + FAILURE_TTL_MS);
}

/** 429 means "not now", and 407 is our own proxy's answer. Neither says that the site has no rules. */
const SAYS_NOTHING: readonly number[] = [407, 429];

/** What a final status means for a file of these bytes (https://www.rfc-editor.org/rfc/rfc9309#section-2.3.1). */
export function answerFor(status: number, bytes: Uint8Array = new Uint8Array()): RobotsAnswer {
  const fetchedAt = Date.now();
  if (isSuccess(status)) return { status, bytes: withinLimit(bytes), problem: null, fetchedAt };
  return { status, bytes: null, problem: isAbsent(status) ? null : `status ${status}`, fetchedAt };
}

export function isAbsent(status: number): boolean {
  return status >= 400 && status < 500 && !SAYS_NOTHING.includes(status);
}

/** One origin's robots.txt, as it binds one identity. */
export class ParsedRobots extends ParsedFile<RobotsAnswer> {
  readonly size: number;
  readonly source: Readonly<RobotsSource>;
  /** Null if the file is absent or unreachable. */
  readonly file: RobotsFile | null;
  /** The gap that the file asks for, by `Crawl-delay` or `Request-rate`. */
  readonly crawlDelayMs: number;
  private readonly selection: Selection | null;
  private readonly select: (file: RobotsFile) => Selection;
  private second: SecondReading | null = null;

  constructor(origin: string, answer: RobotsAnswer, identity: Identity, expiresAt: number) {
    super(answer, expiresAt);
    const { status, bytes, fetchedAt } = answer;
    this.source = {
      url: origin + ROBOTS_PATH,
      status,
      sha256: answer.sha256 ?? (bytes && new Digest().update(bytes).value.sha256),
      fetchedAt: new Date(fetchedAt).toISOString(),
    };
    this.file = bytes && new RobotsFile(bytes);
    this.select = (file) => file.select(identity.tokens, identity.forbidding);
    this.selection = this.file && this.select(this.file);
    this.crawlDelayMs = (this.selection?.gap ?? 0) * 1000;
    // The bytes, their text, and the objects of each line once it is indexed.
    this.size = 1024 + 3 * (bytes?.length ?? 0) + 400 * (this.file?.records.length ?? 0);
  }

  decide(url: URL): Decision {
    const robots = { ...this.source };
    if (this.file && this.selection) {
      const target = targetOf(url);
      let verdict = this.selection.judge(target);
      if (verdict.allowed && mayReadOtherwise(target)) {
        this.second ??= new SecondReading(this.file, this.select);
        verdict = this.second.refusalOf(target) ?? verdict;
      }
      const { allowed, reason, group, rule } = verdict;
      return { url: wireUrl(url), allowed, reason, group, rule, robots };
    }
    const { problem, notInArchive, refusalReason = 'robots-unreachable' } = this.answer;
    const ruleless = { group: null, rule: null, robots: notInArchive ? null : robots };
    if (problem === null) return { url: wireUrl(url), allowed: true, reason: 'no-robots-txt', ...ruleless };
    const reason = notInArchive ? 'not-in-archive' : refusalReason;
    return { url: wireUrl(url), allowed: false, reason, ...ruleless, detail: problem };
  }
}
