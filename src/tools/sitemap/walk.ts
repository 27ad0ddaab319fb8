import { hash } from 'node:crypto';
import { basename, join } from 'node:path';
import { scrubText } from '../../gate/scrub.js';
import { ROBOTS_PATH } from '../../robots/select.js';
import { createPause, type Pause } from '../../support/async.js';
import { invalid } from '../../support/expect.js';
import { describeError } from '../../support/text.js';
import { parseHttpUrl, pathAndQuery, wireUrl } from '../../support/url.js';
import type { Place, SitemapOptions, SitemapResult } from './options.js';
import { absoluteUrl, type Entry, readEntries, type Warn } from './parse.js';
import type { GoverningRobots, Sites } from './sites.js';

// Goes from the user's sources to the pages that they list.

const USUAL_PATH = '/sitemap.xml';
/** One index, and the 50,000 sitemaps that it may list. https://www.sitemaps.org/protocol.html#index */
const DEFAULT_MAX_SITEMAPS = 50_001;
/** The report names every sitemap, so the total length of their URLs is limited too. */
const MOST_SITEMAP_CHARACTERS = 20_000_000;
/** This bounds the memory. A page past the limit is still checked, but counts again if it is listed again. */
const MOST_PAGES_REMEMBERED = 1_000_000;
const PAGES_A_BATCH = 256;

export function isRobotsFile(source: Place): source is string {
  return typeof source === 'string' && `/${basename(source)}` === ROBOTS_PATH;
}

function notAUrl({ text, line }: Entry): Error {
  return invalid(`URL on line ${line}`, 'one absolute http or https URL', text.trim());
}

/** Reads each sitemap and index once, and yields each page once. */
export class Walk {
  readonly sitemaps: SitemapResult[] = [];
  readonly errors: string[] = [];
  readonly warnings: string[] = [];
  pageCount = 0;
  truncated = false;
  private readonly sites: Sites;
  private readonly options: SitemapOptions;
  private readonly pause: Pause;
  /** The sitemaps by name. A map's iterator also visits what is added on the way, so this is the queue too. */
  private readonly queue = new Map<string, { place: Place; mayBeEmpty: boolean }>();
  private queuedCharacters = 0;
  private limitReached: string | null = null;
  /** Digests, since URLs can be long. */
  private readonly seenPages = new Set<string>();

  constructor(sites: Sites, options: SitemapOptions) {
    this.sites = sites;
    this.options = options;
    this.pause = createPause(options.signal);
  }

  /** Yields the pages in batches, and keeps none of them. */
  async *pages(sources: readonly Place[]): AsyncIterable<URL[]> {
    const { urls = [], maxUrls, signal } = this.options;
    // A page that the user named counts towards `maxUrls`, but is never left out.
    yield urls.map((url) => parseHttpUrl(url)).filter((url) => this.admit(url, Infinity));
    await this.enqueueSources(sources);
    for (const { place, mayBeEmpty } of this.queue.values()) {
      yield* this.visit(place, mayBeEmpty);
      signal?.throwIfAborted();
      if (this.truncated) break;
    }
    if (this.truncated) this.warnings.push(`Stopped at the cap of ${maxUrls} URLs; the rest were not checked`);
    if (this.limitReached) this.errors.push(`Stopped at the limit of ${this.limitReached}; the rest were not read`);
    if (this.pageCount === 0 && this.errors.length === 0) this.errors.push('The sitemaps list no page URL');
  }

  /** A site's URL, its robots.txt or its folder alone stands for the sitemaps that robots.txt names. */
  private async enqueueSources(sources: readonly Place[]): Promise<void> {
    const { urls = [], siteDir = '' } = this.options;
    const isSite = (source: Place): source is URL =>
      source instanceof URL && ['/', ROBOTS_PATH].includes(pathAndQuery(source));
    for (const source of sources) if (!isSite(source) && !isRobotsFile(source)) this.enqueue(source, false);
    for (const site of sources.filter(isSite)) {
      await this.enqueueNamedBy(await this.sites.robotsFor(site.origin), new URL(USUAL_PATH, site));
    }
    const isOnDisk = sources.some(isRobotsFile) || sources.length + urls.length === 0;
    if (isOnDisk && this.sites.override) await this.enqueueNamedBy(this.sites.override, join(siteDir, USUAL_PATH));
  }

  /** `usual` is the site's `/sitemap.xml`. It is read if robots.txt names none, and relative URLs count from it. */
  private async enqueueNamedBy({ file, source }: GoverningRobots, usual: Place): Promise<void> {
    const records = file?.sitemaps ?? [];
    if (records.length === 0) this.enqueue(usual, false);
    for (const { url: text, line } of records) {
      const absolute = absoluteUrl(text, line);
      const place = absolute ?? (await this.sites.resolve(text, usual));
      const where = `The sitemap ${JSON.stringify(text)} on line ${line} of ${source}`;
      if (place) this.enqueue(place, true);
      else this.errors.push(`${where} cannot be found`);
      if (place && !absolute) this.warnings.push(`${where} is not an absolute URL, so crawlers may pass over it`);
    }
  }

  private enqueue(place: Place, mayBeEmpty: boolean): void {
    const { maxSitemaps = DEFAULT_MAX_SITEMAPS } = this.options;
    const name = place instanceof URL ? wireUrl(place) : place;
    if (this.queue.has(name)) return;
    this.queuedCharacters += name.length;
    if (this.queue.size >= maxSitemaps) this.limitReached ??= `${maxSitemaps} sitemaps (--max-sitemaps)`;
    if (this.queuedCharacters > MOST_SITEMAP_CHARACTERS)
      this.limitReached ??= "20 million characters of sitemaps' URLs";
    if (!this.limitReached) this.queue.set(name, { place: place instanceof URL ? new URL(name) : place, mayBeEmpty });
  }

  /** Counts a page, and says whether to check it: not if it is a repeat, or past the cap. */
  private admit(url: URL, cap: number): boolean {
    const digest = hash('sha1', wireUrl(url), 'binary');
    if (this.seenPages.has(digest)) return false;
    this.truncated = this.pageCount >= cap;
    if (this.truncated) return false;
    if (this.seenPages.size < MOST_PAGES_REMEMBERED) this.seenPages.add(digest);
    this.pageCount++;
    return true;
  }

  /** A sitemap that fails is noted, and the walk goes on. */
  private async *visit(place: Place, mayBeEmpty: boolean): AsyncIterable<URL[]> {
    const result: SitemapResult = { source: String(place), urls: 0, error: null };
    this.sitemaps.push(result);
    try {
      yield* this.read(place, result);
      if (result.urls === 0 && !mayBeEmpty) throw new Error('it lists no URL');
      // A news sitemap is empty on a quiet day.
      if (result.urls === 0) this.warnings.push(`The sitemap ${result.source} is empty: it lists no URL`);
    } catch (error) {
      result.error = scrubText(describeError(error));
      this.errors.push(`Cannot read the sitemap ${result.source}: ${result.error}`);
    }
  }

  private async *read(place: Place, result: SitemapResult): AsyncIterable<URL[]> {
    const { maxUrls = Infinity } = this.options;
    const warn: Warn = (fault) => this.warnings.push(`In the sitemap ${result.source}, ${fault}`);
    const content = await this.sites.readSitemap(place, warn);
    const pages: URL[] = [];
    let skipped = 0;
    let firstSkipped: Entry | undefined;
    let lostChild: Entry | undefined;
    let relativeLine: number | undefined;
    try {
      for (const entry of readEntries(content, warn)) {
        if (entry === null) {
          await this.pause();
          continue;
        }
        const url = absoluteUrl(entry.text, entry.line);
        const child = entry.kind === 'sitemap' && (url ?? (await this.sites.resolve(entry.text, content.base)));
        if (child) {
          this.enqueue(child, true);
          if (!url) relativeLine ??= entry.line;
        } else if (!url) {
          skipped++;
          firstSkipped ??= entry;
          if (entry.kind === 'sitemap') lostChild ??= entry;
          continue;
        } else if (this.admit(url, maxUrls)) {
          pages.push(url);
        }
        result.urls++;
        if (this.truncated) break;
        if (pages.length === PAGES_A_BATCH) yield pages.splice(0);
      }
    } finally {
      // The pages above a fault are still checked.
      yield pages;
    }
    if (relativeLine) warn(`line ${relativeLine} names a sitemap by a relative URL, which crawlers may pass over`);
    if (!firstSkipped) return;
    if (result.urls === 0) throw new Error('it lists no URL', { cause: notAUrl(firstSkipped) });
    // Crawlers skip a page whose entry is no URL. In an index such an entry could hide any number of pages.
    if (lostChild) throw notAUrl(lostChild);
    this.warnings.push(`Skipped ${skipped} of the entries in ${result.source}. ${notAUrl(firstSkipped).message}`);
  }
}
