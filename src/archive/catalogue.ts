import { join } from 'node:path';
import type { KeptCopy } from '../gate/archive.js';
import { WITHHELD } from '../gate/scrub.js';
import { codingsOf } from '../http/encoding.js';
import type { Body, GateRequest, GateResponse, HeaderMap } from '../http/message.js';
import { MOST_REDIRECTS } from '../http/redirects.js';
import { DEFAULT_PLACEHOLDER, type RedactOptions } from '../redact/stand-ins.js';
import { copyOf } from '../support/text.js';
import { wireUrl } from '../support/url.js';
import { type Content, namesOf, openContent, readContent, readHeaders, sizeOf } from './kept-files.js';
import { LOG } from './layout.js';
import {
  ASKED_AS,
  type Cells,
  formatOfLog,
  keyAfter,
  lineAt,
  type Position,
  SERVER,
  START,
  TOKENS_SCRUBBED,
} from './log.js';
import { readRun } from './runs.js';
import { accountOfVariant, CREDENTIALS, differingHeaders, headersOfVariant, keyOf, redactionKey } from './scrub.js';
import type { Archive, ArchiveRow } from './types.js';
import { type View, viewOf } from './view.js';

// Finds a request's rows in the log: any answer for a replay, a copy that is fit to revalidate for a live gate, and what
// an interrupted collection has already finished.

/** Answers to a conditional or a range request, which a plain one would not have got. */
export const PARTIAL_STATUSES: readonly string[] = ['206', '304'];

const CONDITION = /^(?:if-(?:none-match|match|modified-since|unmodified-since|range)|range)$/i;

/** Whether the request could be answered with a 304 or a 206. */
export function isConditional({ headers }: GateRequest): boolean {
  return Object.entries(headers).some(([name, value]) => value !== undefined && CONDITION.test(name));
}

/** Where a row is, and what is needed to choose among rows. The row itself is read when it is chosen. */
export interface Listing extends Position {
  /** Of two rows the one with the higher grade is chosen, however old it is. */
  grade: number;
  time: number;
  /** The row's `request_header_keys`. */
  variant: string;
  /** The key of the server that was dialled, or '' for the one that the URL names. */
  server: string;
}

export interface ListedRow {
  row: ArchiveRow;
  cells: Cells;
}

/** The grade of a complete answer. A broken or partial one has the grade 0. */
export const WHOLE = 1;

function gradeOfAnswer({ error, complete, status, revalidated, not_kept }: Cells): number {
  const whole = error === '' && complete === 'true' && (revalidated !== '' || !PARTIAL_STATUSES.includes(status));
  return whole || not_kept === 'withheld' ? WHOLE : 0;
}

/** The site's own robots.txt outranks one from `robotsOverrides`, and a readable file outranks a failure. */
function gradeOfRobots({ outcome, detail }: Cells): number {
  return 2 * Number(outcome !== 'from override') + Number(detail === '');
}

/** For `sort`: the better first. */
export function byRank(a: Listing, b: Listing): number {
  return b.grade - a.grade || b.time - a.time || b.line - a.line;
}

/** An index of the log by what was asked. It is small, since it holds no row. */
export class Catalogue {
  private readonly view: View;
  private readonly listsAll: boolean;
  private readonly listings = new Map<string, Listing[]>();
  private readonly variants = new Map<string, string>();
  private readonly accounts = new Set<string | null>();
  /** The true URL's key, by that of a URL as it was scrubbed or asked for. Null if several read alike. */
  private readonly trueKeys = new Map<string, string | null>();

  /** Unless it `listsAll`, it holds only the best row of each variant and server. */
  constructor(view: View, listsAll: boolean) {
    this.view = view;
    this.listsAll = listsAll;
  }

  add(cells: Cells, { line, offset }: Position): void {
    const { kind, method, url_key: key, robots_url } = cells;
    const server = copyOf(keyAfter(SERVER, cells));
    const list = (name: string, grade: number, time: string, variant: string): void =>
      this.list(name, { line, offset, grade, time: Date.parse(time), variant: this.shared(variant), server });
    if (kind === 'robots' && robots_url) list(robots_url, gradeOfRobots(cells), cells.robots_fetched_at, kind);
    if (kind === 'robots' || !key) return;
    const listAnswer = (bodyKey: string): void =>
      list(`${method} ${key} ${bodyKey}`, gradeOfAnswer(cells), cells.time, cells.request_header_keys);
    // A request that its caller gave up must not hide an earlier answer, as a real refusal does.
    if (kind === 'refusal')
      list(`refusal ${method} ${key}`, cells.reason === 'abandoned' ? 0 : WHOLE, cells.time, kind);
    else listAnswer(cells.request_body_key);
    this.noteShownUrl(keyOf(this.view.salt, cells.url), key);
    this.noteShownUrl(keyAfter(ASKED_AS, cells) || key, key);
    if (cells.url_scrubbed.includes(TOKENS_SCRUBBED)) listAnswer(TOKENS_SCRUBBED);
  }

  /** The best first. */
  answers(method: string, urlKey: string, bodyKey = ''): Listing[] {
    return this.listings.get(`${method} ${urlKey} ${bodyKey}`)?.toSorted(byRank) ?? [];
  }

  refusals(method: string, urlKey: string): Listing[] {
    return this.listings.get(`refusal ${method} ${urlKey}`) ?? [];
  }

  robots(url: string): Listing[] {
    return this.listings.get(url) ?? [];
  }

  /**
   * Tells the rows of this server, so that a staging server's never pass for the real site's. If it has none among
   * `listings`, any will do, since a server's address may differ from run to run.
   */
  preferServer(server: string | undefined, listings: readonly Listing[]): (listing: Listing) => boolean {
    const key = server ? keyOf(this.view.salt, server) : '';
    const hasOwn = listings.some((listing) => listing.server === key);
    return (listing) => !hasOwn || listing.server === key;
  }

  /** The key of the URL that the log shows in this way. Null if there are several, and undefined if there is none. */
  trueKeyOf(shownKey: string): string | null | undefined {
    return this.trueKeys.get(shownKey);
  }

  /** Whether any request was made with these credentials. */
  knowsAccount(account: string): boolean {
    return this.accounts.has(account);
  }

  read(position: Position): ListedRow {
    const cells = this.view.cellsIn(lineAt(this.view.dir, position));
    if (!cells) throw new Error(`line ${position.line} of ${LOG} has changed since it was read`);
    this.view.erasures.current();
    return { row: this.view.rowOf(cells, position.line), cells };
  }

  private list(name: string, listing: Listing): void {
    const held = this.listings.get(name);
    if (!held) return void this.listings.set(copyOf(name), [listing]);
    const isAlike = ({ variant, server }: Listing): boolean => variant === listing.variant && server === listing.server;
    const index = this.listsAll ? -1 : held.findIndex(isAlike);
    if (index < 0) held.push(listing);
    else if (byRank(listing, held[index] as Listing) < 0) held[index] = listing;
  }

  /** Many rows have the same variant, and their listings share one string. */
  private shared(variant: string): string {
    if (!this.variants.has(variant)) {
      const copy = copyOf(variant);
      this.variants.set(copy, copy);
      this.accounts.add(accountOfVariant(copy));
    }
    return this.variants.get(variant) as string;
  }

  private noteShownUrl(shownKey: string, key: string): void {
    if (shownKey === key) return;
    const known = this.trueKeys.get(shownKey);
    if (known !== key) this.trueKeys.set(copyOf(shownKey), known === undefined ? copyOf(key) : null);
  }
}

/** A stand-in for a cookie or a token must not reach a caller that would send it to the site. */
function withoutScrubbed(headers: HeaderMap): HeaderMap {
  return Object.fromEntries(Object.entries(headers).filter(([, value]) => !String(value).includes(WITHHELD)));
}

const PSEUDONYM = /^[0-9a-f]{16}/;

/** A kept page that has a validator, and has been checked against its hash. */
export interface Copy extends KeptCopy {
  /** The headers in which the request is known to agree with the one that the copy answered. */
  chosenBy: readonly string[];
  open(): Body;
}

/** What a response from an archive says of its redaction, so that it is not redacted twice. */
export function redactionOfCopy({
  redaction,
  addressesWithheld,
}: Pick<ArchiveRow, 'redaction' | 'addressesWithheld'>): GateResponse['redaction'] {
  return redaction === 'off' ? undefined : { withheld: addressesWithheld };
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
    const serverKey = server ? keyOf(salt, server) : '';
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

/** These errors are final. Any other may be temporary, so a resumed run tries again. */
const GONE = [404, 410];

function isWhole(dir: string, row: ArchiveRow): boolean {
  const { status, complete, error, revalidated, notKept, erased } = row;
  // What was erased or withheld must not come back by way of a resumed run.
  if (erased || notKept === 'withheld') return true;
  const isFinal = status !== null && (revalidated || GONE.includes(status) || (status < 300 && status !== 206));
  return isFinal && complete && error === null && namesOf(row).every((name) => sizeOf(join(dir, name)) !== null);
}

/** The result says whether a GET of a URL, through any redirects, has come to a whole answer under this label. */
export async function finishedUnder(archive: Archive, label: string): Promise<(url: URL) => boolean> {
  const runs = new Set<string>();
  for await (const run of archive.runs()) if (run.label === label) runs.add(run.id);
  const [whole, redirects] = [new Set<string>(), new Map<string, string>()];
  for await (const row of archive.rows()) {
    const { run, method, kind, urlKey, locationKey } = row;
    if (!runs.has(run ?? '') || method !== 'GET' || !urlKey) continue;
    if (locationKey) redirects.set(copyOf(urlKey), copyOf(locationKey));
    if (kind === 'page' && isWhole(archive.dir, row)) whole.add(copyOf(urlKey));
  }
  return (url) => {
    let key: string | undefined = keyOf(viewOf(archive).salt, wireUrl(url));
    for (let hops = 0; key && !whole.has(key) && hops < MOST_REDIRECTS; hops++) key = redirects.get(key);
    return Boolean(key && whole.has(key));
  };
}
