import { hash } from 'node:crypto';
import type { ArchiveWriter, Attachments, BodyDraft, RobotsAttachment } from '../gate/archive.js';
import { Scrubber, scrubRobots } from '../gate/scrub.js';
import type { Decision, FetchRecord } from '../gate/types.js';
import type { BodyDigest } from '../http/body.js';
import { firstHeader, type HeaderMap } from '../http/message.js';
import { locationOf } from '../http/redirects.js';
import { spentForMs } from '../pacing/published-limits.js';
import { challengerOf, retryAfterMs } from '../pacing/responses.js';
import type { RedactOptions } from '../redact/stand-ins.js';
import { ROBOTS_PATH } from '../robots/select.js';
import type { UsageSignal } from '../signals/types.js';
import { clipped, describeError, warnNow } from '../support/text.js';
import { wireUrl } from '../support/url.js';
import { Draft, holdSpare, isOutOfDescriptors, releaseSpare, withDescriptor } from './kept-files.js';
import { keyOf, variantOf } from './keys.js';
import { ArchiveError, asJson, type Shelf } from './layout.js';
import { ASKED_AS, type RowFields, SERVER, TOKENS_SCRUBBED } from './log.js';
import { RunLog, type RunStart } from './runs.js';
import { formatSpans, HeaderScrubber, LINK_TARGET, scrubbedSpans } from './scrub.js';
import { ScrubbedBody } from './tokens.js';
import type { View } from './view.js';

// Turns a gate's records into rows and files, with no address or secret in them.

/** So many characters keep a row under the log's limit, whatever URL a caller asked for. */
const LONGEST_CELL = 512 * 1024;
const QUERY = /\?\S*/g;

function outcomeOf({ kind, error }: FetchRecord, { robots }: Attachments): string {
  if (kind === 'refusal') return 'not fetched';
  if (robots && robots.source !== 'download') return `from ${robots.source}`;
  return error === null ? 'fetched' : 'failed';
}

function isExempt({ decision }: FetchRecord): boolean {
  return decision?.reason === 'exempt';
}

function withoutQuery(record: FetchRecord): FetchRecord {
  return { ...record, url: record.url.replace(QUERY, ''), error: record.error?.replace(QUERY, '') ?? null };
}

/** An audit needs the headers of a redirect, an error, a pause or a challenge, even where no page may be kept. */
function auditNeedsHeaders(status: number | null, headers: HeaderMap): boolean {
  const isPage = status === 304 || (status ?? 0) < 300;
  const head = { status: status ?? 0, headers };
  return !isPage || retryAfterMs(head) > 0 || spentForMs(head) > 0 || Boolean(challengerOf(headers));
}

/** Turns a record into scrubbed cells and files. */
class RowMaker {
  private readonly dir: string;
  private readonly salt: string;
  private readonly scrubber: Scrubber;
  private readonly headers: HeaderScrubber;
  private readonly userAgent: string;
  /** The files that have been written for a row that is not in the log yet. */
  private readonly unsettled = new Set<Draft>();

  constructor(dir: string, salt: string, userAgent: string, scrubber: Scrubber) {
    this.dir = dir;
    this.salt = salt;
    this.scrubber = scrubber;
    this.headers = new HeaderScrubber(scrubber);
    this.userAgent = scrubber.text(userAgent);
  }

  scrub(text: string | null | undefined): string {
    return text ? clipped(this.scrubber.text(text), LONGEST_CELL) : '';
  }

  /** The cells that need no file. */
  describe(given: FetchRecord, attachments: Attachments): RowFields {
    const record = isExempt(given) ? withoutQuery(given) : given;
    const url = this.scrub(record.url);
    const spans = url === given.url ? '' : formatSpans(scrubbedSpans(given.url, url));
    const { request, server } = attachments;
    const notes = [
      request?.askedAs && ASKED_AS + keyOf(this.salt, wireUrl(request.askedAs)),
      server && SERVER + keyOf(this.salt, server),
    ];
    const row: RowFields = {
      time: record.requestedAt,
      kind: record.kind,
      outcome: outcomeOf(record, attachments),
      method: record.method,
      url,
      url_scrubbed: [spans, ...notes].filter(Boolean).join(' '),
      answered_at: attachments.answeredAt && new Date(attachments.answeredAt).toISOString(),
      status: record.status,
      error: this.scrub(record.error),
      retry_at: attachments.retryAt?.toISOString(),
      redaction: record.kind === 'refusal' ? '' : record.redaction,
      addresses_withheld: record.addressesWithheld,
      complete: record.complete,
      revalidated: record.revalidated,
      not_kept: attachments.notKept,
      signal: attachments.signal && this.describeSignal(attachments.signal),
      user_agent: this.userAgent,
    };
    const keys = isExempt(record) ? null : this.identify(record, attachments);
    return Object.assign(row, keys, record.decision && this.describeDecision(record.decision));
  }

  private describeDecision({ reason, group, rule, detail, robots }: Decision): RowFields {
    return {
      reason,
      group,
      rule: rule && this.scrubber.publicText(rule.text),
      rule_line: rule?.line,
      detail: this.scrub(detail),
      robots_url: robots?.url,
      robots_status: robots?.status,
      robots_sha256: robots?.sha256,
      robots_fetched_at: robots?.fetchedAt,
    };
  }

  private describeSignal(signal: UsageSignal): string {
    const clean = (text: string): string => this.scrubber.publicText(text);
    const uses = Object.fromEntries(Object.entries(signal.uses).map(([use, permitted]) => [clean(use), permitted]));
    return JSON.stringify({ ...signal, uses }, (_, value) => (typeof value === 'string' ? this.scrub(value) : value));
  }

  /** The keys by which a replay finds this row, and those that it redirects or links to. */
  private identify({ kind, url }: FetchRecord, { headers = {}, request, requestSha256 }: Attachments): RowFields {
    const keyOfTarget = (reference: string): string => {
      const target = URL.parse(locationOf({ location: reference }) as string, url);
      return target ? keyOf(this.salt, wireUrl(target)) : '';
    };
    const links = Array.isArray(headers.link) ? headers.link.join(', ') : (headers.link ?? '');
    const linksAreScrubbed = this.headers.one('link', links) !== links;
    return {
      url_key: keyOf(this.salt, url),
      location_key: kind === 'redirect' ? keyOfTarget(firstHeader(headers, 'location') ?? '') : null,
      link_keys: linksAreScrubbed ? links.match(LINK_TARGET)?.map(keyOfTarget).join(' ') : null,
      request_header_keys:
        kind === 'refusal' || (kind === 'robots' && !request?.headers.authorization)
          ? null
          : variantOf(this.salt, request?.headers ?? {}, headers),
      request_body_key: requestSha256 && keyOf(this.salt, requestSha256),
    };
  }

  /** Writes the row's files, and gives the cells that name them. */
  keepFiles(row: RowFields, record: FetchRecord, { headers, body, robots, notKept }: Attachments): RowFields {
    if (isExempt(record)) return {};
    const { received, status } = record;
    const scrubbed = record.kept ? (body as ScrubbedBody | undefined) : undefined;
    const kept = scrubbed && this.keep(scrubbed.draft, scrubbed.end() ?? (record.kept as BodyDigest));
    const keepsHeaders = headers && (!notKept || auditNeedsHeaders(status, headers));
    const json = keepsHeaders && asJson(this.headers.all(headers));
    const cells: RowFields = {
      url_scrubbed: scrubbed?.lostTokens ? `${row.url_scrubbed} ${TOKENS_SCRUBBED}`.trim() : row.url_scrubbed,
      received_bytes: received?.bytes,
      received_sha256: received?.sha256,
      kept_bytes: kept?.bytes,
      kept_sha256: kept?.sha256,
      headers_sha256: json ? this.keepBytes('headers', Buffer.from(json))?.sha256 : null,
    };
    return Object.assign(cells, robots && this.keepRobots(robots, received?.sha256));
  }

  /** Call it once the row is in the log. */
  settle(): void {
    for (const draft of this.unsettled) {
      draft.settle();
      this.unsettled.delete(draft);
    }
  }

  private keep(draft: Draft, digest: BodyDigest): BodyDigest | null {
    this.unsettled.add(draft);
    return draft.keep(digest.sha256) ? digest : null;
  }

  private keepBytes(shelf: Shelf, bytes: Uint8Array): BodyDigest | null {
    return this.keep(new Draft(this.dir, shelf).add(bytes), { bytes: bytes.length, sha256: hash('sha256', bytes) });
  }

  private keepRobots({ origin, answer }: RobotsAttachment, sha256: string | undefined): RowFields {
    const earlier = this.scrubber.withheld;
    const kept = answer.bytes && this.keepBytes('robots', scrubRobots(answer.bytes, this.scrubber));
    return {
      addresses_withheld: this.scrubber.withheld - earlier,
      detail: this.scrub(answer.problem),
      robots_url: origin + ROBOTS_PATH,
      robots_status: answer.status,
      robots_sha256: sha256,
      robots_fetched_at: new Date(answer.fetchedAt).toISOString(),
      ...(kept && { kept_bytes: kept.bytes, kept_sha256: kept.sha256, redaction: 'scanned' }),
    };
  }
}

const RETRY_MS = 20;

/** One `exit` listener serves every run that is open. */
const openWriters = new Set<Writer>();

function closeAll(): void {
  for (const writer of openWriters) {
    try {
      writer.close();
    } catch (error) {
      warnNow(describeError(error));
    }
  }
}

/** Writes one gate's run. A row's files come before it, so no row points at a partial one. */
export class Writer implements ArchiveWriter {
  private readonly dir: string;
  private readonly maker: RowMaker;
  private readonly log: RunLog;
  /** The writes that wait for a file descriptor. */
  private readonly backlog: (() => void)[] = [];
  private retry: NodeJS.Timeout | undefined;
  private failure: ArchiveError | null = null;

  constructor({ dir, salt }: View, run: RunStart, redact: RedactOptions | null) {
    this.dir = dir;
    this.maker = new RowMaker(dir, salt, run.userAgent, new Scrubber(redact ?? {}));
    this.log = new RunLog(dir, run);
    if (openWriters.size === 0) process.on('exit', closeAll);
    openWriters.add(this);
    holdSpare();
  }

  draftBody(): BodyDraft {
    return new ScrubbedBody(this.dir);
  }

  write(record: FetchRecord, attachments: Attachments): void {
    const row = this.maker.describe(record, attachments);
    this.backlog.push(
      () => this.log.append(this.keepFiles(row, record, attachments)),
      () => this.maker.settle(),
    );
    // A body that nobody read may get its row at exit, after the run has closed.
    if (!openWriters.has(this)) this.backlog.push(() => this.log.close());
    this.catchUp();
    if (this.failure) throw this.failure;
  }

  async prepareToClose(): Promise<void> {
    try {
      if (openWriters.has(this)) await this.log.prepareToClose();
    } catch (error) {
      // `close` needs only the spare descriptor, and forces what is left.
      if (isOutOfDescriptors(error)) return;
      this.fail(error);
      throw this.failure;
    }
  }

  close(): void {
    if (!openWriters.delete(this)) return;
    // A run that lost a row stays open, so that its log does not pass for whole.
    const reported = this.failure;
    this.backlog.push(() => this.failure ?? this.log.close());
    this.catchUp();
    if (openWriters.size === 0) {
      process.off('exit', closeAll);
      releaseSpare();
    }
    if (this.backlog.length > 0) this.fail('the process has no file descriptor left (EMFILE)');
    if (this.failure !== reported) throw this.failure;
  }

  private keepFiles(row: RowFields, record: FetchRecord, attachments: Attachments): RowFields {
    try {
      return Object.assign({}, row, this.maker.keepFiles(row, record, attachments));
    } catch (error) {
      if (isOutOfDescriptors(error)) throw error;
      this.fail(error);
      // The request was made, so the log should say so if it can.
      return { ...row, outcome: 'failed', error: this.maker.scrub(`not kept: ${describeError(error)}`) };
    }
  }

  private catchUp(): void {
    clearTimeout(this.retry);
    for (let write = this.backlog[0]; write; write = this.backlog[0]) {
      try {
        withDescriptor(write);
      } catch (error) {
        if (!isOutOfDescriptors(error)) this.fail(error);
        else {
          this.retry = setTimeout(() => this.catchUp(), RETRY_MS).unref();
          return;
        }
      }
      this.backlog.shift();
    }
  }

  private fail(cause: unknown): void {
    this.failure ??= new ArchiveError('write', this.dir, cause);
  }
}
