import type { KeptCopy } from '../gate/archive.js';
import type { Exchange, Step } from '../gate/exchange.js';
import { WITHHELD } from '../gate/scrub.js';
import { streamOf } from '../http/body.js';
import { codingsOf } from '../http/encoding.js';
import {
  type Body,
  firstHeader,
  type GateRequest,
  type HeaderMap,
  withoutHeaders,
  withoutStale,
} from '../http/message.js';
import { DEFAULT_PLACEHOLDER, type RedactOptions } from '../redact/stand-ins.js';
import { wireUrl } from '../support/url.js';
import { Catalogue, isConditional, type Listing, redactionOfCopy, WHOLE } from './catalogue.js';
import { type Content, openContent, readContent, readHeaders } from './kept-files.js';
import { CREDENTIALS, differingHeaders, headersOfVariant, keyOf, keyOfServer, redactionKey, varyOf } from './keys.js';
import { formatOfLog, type Position, START, TOKENS_SCRUBBED } from './log.js';
import { readRun } from './runs.js';
import type { ArchiveRow } from './types.js';
import type { View } from './view.js';

// The option `revalidate`: a request asks whether the archive's copy of its page still holds, and a 304 is answered
// with that copy.

/** A stand-in for a cookie or a token must not reach a caller that would send it to the site. */
function withoutScrubbed(headers: HeaderMap): HeaderMap {
  return Object.fromEntries(Object.entries(headers).filter(([, value]) => !String(value).includes(WITHHELD)));
}

const PSEUDONYM = /^[0-9a-f]{16}/;

/** A kept page that has a validator, and has been checked against its hash. */
interface Copy extends KeptCopy {
  /** The headers in which the request is known to agree with the one that the copy answered. */
  chosenBy: readonly string[];
  open(): Body;
}

/** Finds the kept pages that a 304 could stand for. It follows the log as it grows. */
export class Copies {
  private readonly view: View;
  private readonly redact: RedactOptions | null;
  private readonly catalogue: Catalogue;
  /** By run. A run's file holds its lists, so it can be too long to read for each request. */
  private readonly redactedAlike = new Map<string | null, boolean>();
  private position: Position = START;
  private reading: Promise<void> | null = null;

  constructor(view: View, redact: RedactOptions | null) {
    this.view = view;
    this.redact = redact;
    this.catalogue = new Catalogue(view, false);
  }

  /** Whatever is wrong with a copy, the remedy is to download the page again. */
  find(request: GateRequest, server?: string): Promise<Copy | null> {
    return this.lookUp(request, server).catch(() => null);
  }

  private async lookUp(request: GateRequest, server: string | undefined): Promise<Copy | null> {
    this.reading ??= this.readOn().finally(() => {
      this.reading = null;
    });
    await this.reading;
    const listing = this.choose(request, server);
    if (!listing) return null;
    const { row, cells } = this.catalogue.read(listing);
    // A Link or a body that lost its token would lead the caller nowhere.
    const lostToken = cells.link_keys || cells.url_scrubbed.includes(TOKENS_SCRUBBED);
    if ((row.status !== 200 && !row.revalidated) || row.erased || lostToken || !this.isRedactedAlike(row)) return null;
    const headers = withoutScrubbed((await readHeaders(this.view.dir, row)) ?? {});
    if (!(headers.etag || headers['last-modified']) || !codingsOf(headers)) return null;
    const content = await readContent(this.view.dir, row);
    const { received, redaction, addressesWithheld } = row;
    if (!content || redaction === null || (addressesWithheld > 0 && this.mayLinkToStandIns(content))) return null;
    return {
      headers,
      chosenBy: headersOfVariant(listing.variant),
      record: { received, redaction, addressesWithheld },
      open: () => openContent(content),
    };
  }

  /**
   * This server's latest whole answer to the same credentials, Accept and Vary headers. If a later answer added a
   * header to Vary, an earlier copy that did not note that header is passed over.
   */
  private choose({ url, headers }: GateRequest, server: string | undefined): Listing | undefined {
    const { salt } = this.view;
    const deciding = new Set([CREDENTIALS]);
    const serverKey = keyOfServer(salt, server);
    return this.catalogue.answers('GET', keyOf(salt, wireUrl(url))).find(({ grade, variant, server }) => {
      if (server !== serverKey) return false;
      const noted = new Set(headersOfVariant(variant));
      for (const name of noted) deciding.add(name);
      return grade === WHOLE && noted.size === deciding.size && differingHeaders(salt, variant, headers).length === 0;
    });
  }

  private isRedactedAlike({ run }: ArchiveRow): boolean {
    if (!this.redactedAlike.has(run)) {
      const file = readRun(this.view.dir, run ?? '');
      const key = this.redact && redactionKey(this.view.salt, this.redact);
      this.redactedAlike.set(run, typeof file !== 'string' && file.start.redactionKey === key);
    }
    return this.redactedAlike.get(run) === true;
  }

  /**
   * A link with a stand-in leads nowhere for a later gate, which does not know the address. A binary or a very large
   * body is not searched, and is taken to have one.
   */
  private mayLinkToStandIns({ bytes }: Content): boolean {
    if (this.redact?.pseudonymKey !== undefined || !bytes || bytes.includes(0)) return true;
    const [, ...rests] = bytes.toString().split(`${this.redact?.placeholder ?? DEFAULT_PLACEHOLDER}-`);
    return rests.some((rest) => PSEUDONYM.test(rest));
  }

  private async readOn(): Promise<void> {
    // The log's upgrade will move every row.
    if (this.position === START && formatOfLog(this.view.dir) === 1) return;
    for await (const entry of this.view.log(this.position)) {
      if (entry.next === null) return;
      if (entry.cells?.run) this.catalogue.add(entry.cells, entry);
      this.position = { line: entry.line + 1, offset: entry.next };
    }
  }
}

const NOT_MODIFIED = 304;
/** A kept copy's Retry-After or rate limit would now ask for a pause that is long over. */
const PACING_HEADER = /^(?:retry-after|(?:x-)?rate-?limit.*)$/;

function mayRevalidate({ request, client, exempt, verbatim }: Exchange): boolean {
  if (client.unconditional || exempt || verbatim) return false;
  return request.method === 'GET' && !request.body && !isConditional(request);
}

/**
 * Whether a 304 speaks of this copy (https://www.rfc-editor.org/rfc/rfc9111#section-4.3.4). A server may weaken an ETag
 * when it compresses.
 */
function confirms(headers: HeaderMap, copy: Copy): boolean {
  const validator = headers.etag === undefined ? 'last-modified' : 'etag';
  const [given, kept] = [headers, copy.headers].map((each) => firstHeader(each, validator)?.replace(/^W\//, ''));
  const isAnother = given !== undefined && given !== kept && (validator === 'etag' || kept !== undefined);
  // If the 304 adds a header to Vary, the archive does not know which value of it the copy was for.
  return !isAnother && varyOf(headers).every((name) => copy.chosenBy.includes(name));
}

function conditionsFor({ headers }: Copy): HeaderMap {
  const [etag, modified] = [firstHeader(headers, 'etag'), firstHeader(headers, 'last-modified')];
  return { ...(etag && { 'if-none-match': etag }), ...(modified && { 'if-modified-since': modified }) };
}

/** Asks whether the archive's copy still holds, and on a 304 answers with that copy. */
export function revalidate(copies: Pick<Copies, 'find'>): Step {
  return async (exchange, next) => {
    const { request, client, redacts, trace } = exchange;
    const copy = mayRevalidate(exchange) && (await copies.find(request, client.server));
    if (!copy || (redacts && client.verbatim?.({ status: 200, headers: copy.headers }))) return next();
    const response = await next({ ...request, headers: { ...request.headers, ...conditionsFor(copy) } });
    if (response.status !== NOT_MODIFIED || !confirms(response.headers, copy)) return response;

    // The 304 is read to its end, so that the connection can be used again.
    streamOf(response.body)?.resume();
    // Its headers replace those that were kept (RFC 9111 4.3.4).
    const headers = withoutStale({ ...withoutHeaders(copy.headers, PACING_HEADER), ...response.headers });
    trace.copy = { record: copy.record, headers };
    return { status: 200, statusText: 'OK', headers, body: copy.open(), redaction: redactionOfCopy(copy.record) };
  };
}

/** After a 304 that did not confirm the copy, sends a new request, which is authorized, paced and recorded anew. */
export const downloadAgain: Step = async (exchange, next) => {
  const { request, client, gate, trace } = exchange;
  const response = await next();
  const isUnusable =
    response.status === NOT_MODIFIED && mayRevalidate(exchange) && trace.sent && isConditional(trace.sent.request);
  return isUnusable ? gate.send(request, { ...client, unconditional: true }) : response;
};
