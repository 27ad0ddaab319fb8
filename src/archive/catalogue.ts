import type { GateRequest, GateResponse } from '../http/message.js';
import { copyOf } from '../support/text.js';
import { accountOfVariant, keyOf, keyOfServer } from './keys.js';
import { LOG } from './layout.js';
import { ASKED_AS, type Cells, keyAfter, lineAt, type Position, SERVER, TOKENS_SCRUBBED } from './log.js';
import type { ArchiveRow } from './types.js';
import type { View } from './view.js';

// Finds a request's rows in the log: for a replay, and for a live gate that revalidates.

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
    const key = keyOfServer(this.view.salt, server);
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

/** What a response from an archive says of its redaction, so that it is not redacted twice. */
export function redactionOfCopy({
  redaction,
  addressesWithheld,
}: Pick<ArchiveRow, 'redaction' | 'addressesWithheld'>): GateResponse['redaction'] {
  return redaction === 'off' ? undefined : { withheld: addressesWithheld };
}
