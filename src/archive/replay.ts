import { Readable } from 'node:stream';
import type { NotKept, Replay, ReplayOrder } from '../gate/archive.js';
import { BodyWithheld, NotFetched } from '../gate/errors.js';
import type { RobotsAnswer } from '../gate/files/robots.js';
import { WITHHELD } from '../gate/scrub.js';
import type { Decision } from '../gate/types.js';
import { toStream } from '../http/body.js';
import {
  type Body,
  type GateRequest,
  type GateResponse,
  type HeaderMap,
  hasBody,
  type Transport,
  withoutStale,
} from '../http/message.js';
import { locationOf } from '../http/redirects.js';
import { ROBOTS_PATH } from '../robots/select.js';
import type { Reason } from '../robots/types.js';
import { EMPTY } from '../support/bytes.js';
import { wireUrl } from '../support/url.js';
import {
  byRank,
  Catalogue,
  isConditional,
  type ListedRow,
  type Listing,
  PARTIAL_STATUSES,
  redactionOfCopy,
  WHOLE,
} from './catalogue.js';
import { DamagedFile, openContent, readContent, readHeaders } from './kept-files.js';
import { keyOf } from './keys.js';
import { ArchiveError } from './layout.js';
import { formatOfLog, TOKENS_SCRUBBED } from './log.js';
import { hasContent, hashBody } from './request-hash.js';
import { LINK_TARGET } from './scrub.js';
import type { ArchiveRow } from './types.js';
import { areAlike, VariantChooser } from './variants.js';
import type { View } from './view.js';

// Answers a gate's requests from an archive: it finds the row, and gives its response or throws its refusal again.

// A kept Location or Link may have lost its token, and then read like that of another page. A replay adds the
// true URL's key to such a target, so that any client that follows it comes to the right row.

const MARK = new RegExp(`${WITHHELD}-([0-9a-f]{32})`);
const WITHHELD_VALUE = new RegExp(`(?<==)${WITHHELD}(?=&|$)`);

function marked(reference: string, key: string): string {
  const mark = `${WITHHELD}-${key}`;
  return reference.replace(/^[^#]*/, (url) =>
    WITHHELD_VALUE.test(url) ? url.replace(WITHHELD_VALUE, mark) : `${url}${url.includes('?') ? '&' : '?'}${mark}`,
  );
}

/** The keys under which a request for this URL may be in the log, the likeliest first. */
function keysFor(url: URL, salt: string, catalogue: Catalogue): string[] {
  const wire = wireUrl(url);
  const own = keyOf(salt, wire);
  // Some versions of `fetch` drop a bare `?` before they send.
  const keys = [own, keyOf(salt, wire.replace(/\?$/, '')), MARK.exec(wire)?.[1] ?? catalogue.trueKeyOf(own)];
  return [...new Set(keys.filter((key) => typeof key === 'string'))];
}

/** The row's headers, with each target that would lead to the wrong row marked. */
function withTargets(
  headers: HeaderMap,
  base: URL,
  { cells }: ListedRow,
  salt: string,
  catalogue: Catalogue,
): HeaderMap {
  const mend = (reference: string, key: string | undefined): string => {
    const target = URL.parse(locationOf({ location: reference }) as string, base.href);
    if (!target || !key) return reference;
    const shownKey = keyOf(salt, wireUrl(target));
    return shownKey === key || catalogue.trueKeyOf(shownKey) === key ? reference : marked(reference, key);
  };
  const linkKeys = cells.link_keys.split(' ');
  const mendLinks = (value: string): string => value.replace(LINK_TARGET, (target) => mend(target, linkKeys.shift()));
  const { location, link } = headers;
  return {
    ...headers,
    ...(typeof location === 'string' && { location: mend(location, cells.location_key) }),
    ...(link && { link: Array.isArray(link) ? link.map(mendLinks) : mendLinks(link) }),
  };
}

const WHY_NOT_KEPT: Record<NotKept, string> = {
  reserved: 'the site reserves that',
  withheld: 'the site reserves its use',
  never: 'the run kept no bodies',
  verbatim: 'it could not be redacted',
  'side-file': 'it came in place of a file of usage signals',
};

function notInArchive({ url, redirects }: GateRequest, detail: string, row?: ArchiveRow): NotFetched {
  const verdict = { allowed: false, reason: 'not-in-archive', group: null, rule: null, robots: null } as const;
  const signal = row?.signal && { signal: row.signal };
  return new NotFetched({ url: wireUrl(url), ...verdict, detail, ...signal }, { redirects });
}

function refusalIn(row: ArchiveRow, { url, redirects }: GateRequest): NotFetched {
  const { group, rule, robots, detail, signal, retryAt } = row;
  const verdict = { allowed: false, reason: row.reason as Reason, group, rule };
  const decision: Decision = {
    url: wireUrl(url),
    ...verdict,
    robots,
    ...(detail && { detail }),
    ...(signal && { signal }),
  };
  return new NotFetched(decision, { redirects, retryAt: retryAt ? new Date(retryAt) : null });
}

/** A body that broke off or was cancelled breaks off again, so that a part never passes for the whole. */
async function* breakingOff(part: Body, { error }: ArchiveRow): AsyncIterable<Uint8Array> {
  yield* toStream(part);
  throw new Error(error ?? 'the archive has only the start of this body');
}

/** Content-Length stays only where the kept body is the very one that the site sent. */
function headersFor({ complete, kept, received }: ArchiveRow, headers: HeaderMap): HeaderMap {
  const length =
    complete && kept?.sha256 === received?.sha256 && !headers['content-encoding'] && headers['content-length'];
  return { ...withoutStale(headers), ...(length && { 'content-length': length }) };
}

/** Answers requests from an archive. The log is read at the first question. */
export class ArchiveReplay implements Replay {
  private readonly view: View;
  private readonly order: ReplayOrder;
  /** In the recorded order: the lines that have been given as answers. */
  private readonly given = new Set<number>();
  private reading: Promise<Catalogue> | null = null;
  private format: number | null = null;

  constructor(view: View, order: ReplayOrder) {
    this.view = view;
    this.order = order;
  }

  transportTo(server: string | undefined): Transport {
    return async (request) => {
      const catalogue = await this.catalogue();
      const found = await this.find(request, server, catalogue);
      return this.respond(request, found, catalogue).catch((error) => {
        throw error instanceof DamagedFile ? notInArchive(request, error.message) : error;
      });
    };
  }

  async robots(origin: string, server: string | undefined): Promise<RobotsAnswer> {
    const lacking = (problem: string): RobotsAnswer => {
      return { status: null, bytes: null, problem, fetchedAt: Date.now(), notInArchive: true };
    };
    const catalogue = await this.catalogue();
    const listings = catalogue.robots(origin + ROBOTS_PATH);
    const [listing] = listings.filter(catalogue.preferServer(server, listings)).sort(byRank);
    if (!listing) return lacking('the archive has no robots.txt for this origin');
    const { row } = catalogue.read(listing);
    try {
      const bytes = (await readContent(this.view.dir, row))?.bytes ?? null;
      const { status = null, sha256 } = row.robots ?? {};
      return { status, bytes, problem: row.detail, fetchedAt: listing.time, ...(bytes && sha256 && { sha256 }) };
    } catch (error) {
      if (error instanceof DamagedFile) return lacking(error.message);
      throw error;
    }
  }

  private async catalogue(): Promise<Catalogue> {
    try {
      // A writer that upgrades the log moves every row.
      const format = this.format === 2 ? 2 : formatOfLog(this.view.dir);
      if (!this.reading || format !== this.format) this.reading = this.readCatalogue();
      this.format = format;
      this.view.erasures.current();
      return await this.reading;
    } catch (error) {
      this.reading = null;
      throw new ArchiveError('read', this.view.dir, error);
    }
  }

  private async readCatalogue(): Promise<Catalogue> {
    const catalogue = new Catalogue(this.view, this.order === 'recorded');
    for await (const entry of this.view.entries()) catalogue.add(entry.cells, entry);
    return catalogue;
  }

  private async find(request: GateRequest, server: string | undefined, catalogue: Catalogue): Promise<ListedRow> {
    const { method, url, headers } = request;
    const { salt } = this.view;
    const bodyKey = hasContent(request) ? keyOf(salt, String(await hashBody(request))) : '';
    let lack = `the archive has no ${method} of this URL${bodyKey && ' with this body'}`;
    for (const key of keysFor(url, salt, catalogue)) {
      let answers = catalogue.answers(method, key, bodyKey);
      // A request that renews a token has the old token in its body. In a replay that is `withheld`, so the bodies differ.
      if (answers.length === 0) answers = catalogue.answers(method, key, TOKENS_SCRUBBED);
      const isOfServer = catalogue.preferServer(server, [...answers, ...catalogue.refusals(method, key)]);
      answers = answers.filter(isOfServer);
      const refusals = catalogue.refusals(method, key).filter(isOfServer);
      const choice = await new VariantChooser(headers, this.view, catalogue).choose(answers);
      const answer = typeof choice === 'string' ? undefined : choice;
      const [latest] = [answer ?? [], refusals].flat().sort(byRank);
      const alike = answers.filter(({ variant }) => answer && areAlike(variant, answer.variant));
      const best = this.order === 'recorded' ? this.nextInOrder([...alike, ...refusals], request, catalogue) : latest;
      if (best) return catalogue.read(best);
      if (answers.length > 0 && typeof choice === 'string') lack = choice;
    }
    throw notInArchive(request, lack);
  }

  /** The earliest row that has not been given yet, or else the last one again. */
  private nextInOrder(listings: Listing[], request: GateRequest, catalogue: Catalogue): Listing | undefined {
    // A 304 or a 206 that the gate asked for by itself never reached the caller, so it is no answer to a plain request.
    const suits = (listing: Listing): boolean =>
      listing.grade === WHOLE ||
      isConditional(request) ||
      !PARTIAL_STATUSES.includes(catalogue.read(listing).cells.status);
    listings.sort((a, b) => a.time - b.time || a.line - b.line);
    const next = listings.find((each) => !this.given.has(each.line) && suits(each)) ?? listings.findLast(suits);
    if (next) this.given.add(next.line);
    return next;
  }

  private async respond(request: GateRequest, found: ListedRow, catalogue: Catalogue): Promise<GateResponse> {
    const { dir, salt } = this.view;
    const { row } = found;
    const { notKept, signal } = row;
    const status = row.revalidated ? 200 : (row.status ?? 0);
    if (row.kind === 'refusal') throw refusalIn(row, request);
    if (row.erased) throw notInArchive(request, 'the page was erased');
    if (notKept === 'withheld' && signal) {
      const detail = row.error?.replace(/^Body withheld from \S+ /, '') ?? signal.text;
      throw new BodyWithheld({ url: wireUrl(request.url), status, signal, detail });
    }
    const kept = await readHeaders(dir, row);
    // A redirect is replayed even if its body was not kept, since clients only follow its Location.
    if (notKept && (!kept || (row.received && row.kind !== 'redirect'))) {
      throw notInArchive(request, `the page was not kept, since ${WHY_NOT_KEPT[notKept]}`, row);
    }
    if (!kept) throw new Error(row.error ?? 'the archive has no answer to this request');
    const headers = withTargets(kept, request.url, found, salt, catalogue);
    if (!hasBody(request.method, status)) return { status, headers, body: null };
    const file = await readContent(dir, row);
    const content = file ? openContent(file) : EMPTY;
    const body = row.complete ? content : Readable.from(breakingOff(content, row), { objectMode: false });
    return { status, headers: headersFor(row, headers), body, redaction: redactionOfCopy(row) };
  }
}
