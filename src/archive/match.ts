import { anEntry, inWholeSegments, Places, urlOfEntry } from '../gate/places.js';
import { anArrayOf, type Check, invalid } from '../support/expect.js';
import { counted } from '../support/text.js';
import { pathAndQuery } from '../support/url.js';
import { keyOf } from './keys.js';
import { scrubEntries } from './scrub.js';
import type { ArchiveRow, NearMiss } from './types.js';

// The dates and places by which a user chooses rows: for an earlier view, an erasure or an audit.

const ISO_DATE = /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?$/;

/** Reads a Date or an ISO date, and else gives NaN. A day alone gets `timeOfDay`, and a time with no zone is UTC. */
export function parseTime(date: unknown, timeOfDay: string): number {
  if (date instanceof Date) return date.getTime();
  const text = String(date);
  const [matched, zone] = ISO_DATE.exec(text) ?? [];
  const day = text.slice(0, 10);
  // `Date` would take 30 February for a day in March.
  if (!matched || new Date(day).toJSON()?.slice(0, 10) !== day) return Number.NaN;
  return Date.parse(text === day ? `${day}T${timeOfDay}Z` : text.replace(' ', 'T') + (zone ? '' : 'Z'));
}

/** An empty list is refused, since it could as well mean nothing as everything. */
export const aMatch: Check = (value, name) => {
  if (typeof value === 'string') return anEntry(value, name);
  anArrayOf(anEntry)(value, name);
  if ((value as unknown[]).length === 0) throw invalid(name, 'at least one entry', value);
};

/** Counts the pages that entries leave out only because they stand for whole segments. */
export class NearMisses {
  private readonly prefixes: Places;
  private readonly counts = new Map<string, number>();

  constructor({ shownEntries }: Match) {
    this.prefixes = new Places(shownEntries);
  }

  /** Takes a row that the entries do not cover. */
  add(row: ArchiveRow): void {
    const unscrubbedStart = URL.parse(row.url.slice(0, row.scrubbed[0]?.[0]));
    const entry = unscrubbedStart && this.prefixes.find(unscrubbedStart);
    if (entry) this.counts.set(entry, (this.counts.get(entry) ?? 0) + 1);
  }

  list(): NearMiss[] {
    return [...this.counts].map(([entry, pages]) => ({ entry: `${entry}*`, pages }));
  }
}

export function describeNearMiss({ entry, pages }: NearMiss): string {
  return `${entry} would take ${counted(pages, 'more page')}`;
}

export class Match {
  readonly entries: readonly string[];
  /** The entries without their addresses, fit to record or to print. */
  readonly shownEntries: string[];
  private readonly places: Places;
  private readonly salt: string;
  /** The path and query of each entry that holds an address or a secret, in both spellings of an `@`. */
  private readonly paths: string[];

  constructor(entries: string | readonly string[], salt: string) {
    this.places = new Places([entries].flat(), inWholeSegments);
    this.entries = this.places.entries;
    this.shownEntries = scrubEntries(this.entries);
    this.salt = salt;
    const paths = this.entries
      .filter((entry, index) => entry !== this.shownEntries[index])
      .map((entry) => pathAndQuery(urlOfEntry(entry) as URL).replace(/\*+$|\$$/, ''));
    this.paths = [
      ...new Set(paths.flatMap((path) => [path, path.replaceAll('@', '%40'), path.replaceAll('%40', '@')])),
    ];
  }

  has(row: ArchiveRow): boolean {
    const url = URL.parse(row.url);
    if (!url || !this.places.touchesSite(url)) return false;
    return this.places.find(url) !== null || this.hasTrueUrl(row, url.origin);
  }

  /** Whether an entry of another list lies within these places, or these within it. */
  overlaps(entry: string): boolean {
    const url = urlOfEntry(entry);
    if (!url) return false;
    if (this.places.find(url) !== null) return true;
    const other = new Places([entry]);
    return this.entries.some((own) => other.find(urlOfEntry(own) as URL));
  }

  /**
   * An entry may hold the very address that the log withholds. This puts the entry's path in place of the scrubbed part,
   * and looks whether the result has the key of the row's true URL.
   */
  private hasTrueUrl({ url, scrubbed: [span], urlKey }: ArchiveRow, origin: string): boolean {
    if (!span) return false;
    const known = url.slice(origin.length, span[0]);
    for (const path of this.paths.filter((each) => each.length > known.length && each.startsWith(known))) {
      for (let restAt = span[0]; restAt <= url.length; restAt++) {
        const guess = origin + path + url.slice(restAt);
        if (keyOf(this.salt, guess) === urlKey && this.places.find(new URL(guess)) !== null) return true;
      }
    }
    return false;
  }
}
