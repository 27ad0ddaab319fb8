import { firstHeader, type HeaderMap, headerNamed } from '../http/message.js';
import { byRank, type Catalogue, type Listing, WHOLE } from './catalogue.js';
import { UNKNOWN_HEADERS } from './format-1.js';
import { readHeaders } from './kept-files.js';
import { accountOfRequest, accountOfVariant, CREDENTIALS, differingHeaders, varyOf } from './keys.js';
import type { View } from './view.js';

// One URL can have several answers, by the request's credentials, its Accept and the headers that Vary names. This
// chooses the one that a replay gives.

/** Bodies are kept decoded, and a replay answers whatever the identity. */
const IRRELEVANT = /^(?:accept-encoding|user-agent|\*)$/;
/** Clients differ in these unasked. Cookies and tokens count as the request's account, and not one by one. */
const MAY_DIFFER = /^(?:accept|cookie|authorization|origin|referer|sec-.*)$/;
/** Each row of format 1 is a variant of its own, and to compare one takes a read of its headers. */
const MOST_COMPARED = 16;
const UNAUTHORIZED = 401;

// An answer's fit says how well it suits a request. If their Accept differs, it is the quality of the answer's type,
// from 0 to 1. An answer with a fit of 0 is never given.

const SAME_HEADERS = 2;
const SAME_ACCEPT = 1;
/** For an answer whose type says nothing against it. */
const LAST_RESORT = 0.0001;
/** A type that is named is preferred to one that a wildcard lets in. */
const WILDCARD_FACTOR = 0.9;

/** By the most specific range that matches (https://www.rfc-editor.org/rfc/rfc9110#section-12.5.1). */
function quality(accept: string, contentType: string): number {
  const type = contentType.replace(/;.*/, '').trim().toLowerCase();
  const ranges = accept.toLowerCase().replaceAll(' ', '').split(',');
  const qualityOf = (name: string): number | undefined => {
    const range = ranges.find((candidate) => candidate.split(';')[0] === name);
    return range === undefined ? undefined : Number(/;q=([\d.]+)/.exec(range)?.[1] ?? 1);
  };
  return qualityOf(type) ?? WILDCARD_FACTOR * (qualityOf(type.replace(/\/.*/, '/*')) ?? qualityOf('*/*') ?? 0);
}

export function areAlike(variant: string, other: string): boolean {
  return variant === other || (variant.startsWith(UNKNOWN_HEADERS) && other.startsWith(UNKNOWN_HEADERS));
}

/** Chooses among a URL's answers for one request. */
export class VariantChooser {
  private readonly request: HeaderMap;
  private readonly view: View;
  private readonly catalogue: Catalogue;

  constructor(request: HeaderMap, view: View, catalogue: Catalogue) {
    this.request = request;
    this.view = view;
    this.catalogue = catalogue;
  }

  /** Takes the answers in order of rank. Gives one of them, or else says why none will do. */
  async choose(answers: readonly Listing[]): Promise<Listing | string> {
    const account = accountOfRequest(this.view.salt, this.request);
    const byAccount = new Map<string | null, Listing[]>();
    for (const answer of answers) {
      const its = accountOfVariant(answer.variant);
      if (!byAccount.get(its)?.push(answer)) byAccount.set(its, [answer]);
    }
    const own = await this.bestOf(byAccount.get(account));
    if (own) return own;

    const ofOthers: Listing[] = [];
    for (const [other, listings] of byAccount) {
      const best = other && (await this.bestOf(listings));
      if (best) ofOthers.push(best);
    }
    if (ofOthers.length === 0) {
      // An answer to no credentials, or to those that an early release did not note, is no known account's own.
      const unowned = await this.bestOf(answers.filter(({ variant }) => !accountOfVariant(variant)));
      return unowned ?? 'the archive has this URL only for another Accept, or other headers in its Vary';
    }
    if (account !== '' && this.catalogue.knowsAccount(account)) {
      return 'the archive has this URL only for other credentials';
    }
    // Credentials that the archive has never seen may be a new token of any of its accounts.
    return (
      this.agreedAnswer(ofOthers) ?? 'the archive has differing answers for several credentials, and none for these'
    );
  }

  /** The latest of these answers, if they are all the same. A failure or a 401 is no account's page, so it has no say. */
  private agreedAnswer(answers: Listing[]): Listing | undefined {
    let agreed: { listing: Listing; content: string } | undefined;
    for (const listing of answers.sort(byRank)) {
      const { status, revalidated, kept, locationKey } = this.catalogue.read(listing).row;
      if (listing.grade !== WHOLE || status === UNAUTHORIZED) continue;
      const content = `${revalidated ? 200 : status} ${kept?.sha256} ${locationKey}`;
      agreed ??= { listing, content };
      if (content !== agreed.content) return undefined;
    }
    return agreed?.listing ?? answers[0];
  }

  /** A whole answer comes before a broken one, then the better fit, and then the later answer. */
  private async bestOf(listings: readonly Listing[] = []): Promise<Listing | undefined> {
    let best: { listing: Listing; fit: number } | undefined;
    for (const [index, listing] of listings.entries()) {
      if (best && (best.fit === SAME_HEADERS || best.listing.grade > listing.grade)) break;
      if (best && index >= MOST_COMPARED && listing.variant.startsWith(UNKNOWN_HEADERS)) break;
      const fit = await this.fitOf(listing);
      if (fit > (best?.fit ?? 0)) best = { listing, fit };
    }
    return best?.listing;
  }

  private async fitOf(listing: Listing): Promise<number> {
    const differing = differingHeaders(this.view.salt, listing.variant, this.request).filter(
      (name) => name !== CREDENTIALS && !IRRELEVANT.test(name),
    );
    if (differing.includes(UNKNOWN_HEADERS)) return this.fitOfType(listing, true);
    if (!differing.every((name) => MAY_DIFFER.test(name))) return 0;
    if (differing.includes('accept')) return this.fitOfType(listing, false);
    return differing.length === 0 ? SAME_HEADERS : SAME_ACCEPT;
  }

  /** `mayBeSameAccept` is for a row of format 1, which does not say what its request accepted. */
  private async fitOfType(listing: Listing, mayBeSameAccept: boolean): Promise<number> {
    const { row } = this.catalogue.read(listing);
    // A damaged or erased file is reported if its row is chosen.
    const headers = (await readHeaders(this.view.dir, row).catch(() => null)) ?? {};
    const type = firstHeader(headers, 'content-type');
    const fit = quality(String(headerNamed(this.request, 'accept') ?? '*/*'), type ?? '');
    // Many sites answer in a type that was not asked for.
    const mayBeTheAnswer = mayBeSameAccept && !varyOf(headers).includes('accept');
    return fit || (!type || row.kind === 'redirect' || mayBeTheAnswer ? LAST_RESORT : 0);
  }
}
