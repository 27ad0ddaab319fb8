import { fileURLToPath } from 'node:url';
import { GATE_CHECKS } from '../../gate/option-table.js';
import type { GateOptions } from '../../gate/options.js';
import type { Rule } from '../../robots/types.js';
import {
  aBoolean,
  aNumber,
  anArrayOf,
  aSignal,
  aWholeNumber,
  type Check,
  checkFields,
  invalid,
  someText,
} from '../../support/expect.js';
import { parseHttpUrl, wireUrl } from '../../support/url.js';

// The options of a sitemap check, and the form of its report.

/** Where a file is: an http(s) URL, or a path. */
export type Place = URL | string;

/** A scheme has two letters or more, since `C://site` is a path on Windows. */
const HAS_SCHEME = /^\s*[a-z][a-z\d+.-]+:\/\//i;

export function toPlace(input: unknown, name: string): Place {
  if (input instanceof URL && input.protocol === 'file:') return fileURLToPath(input);
  if (input instanceof URL || (typeof input === 'string' && HAS_SCHEME.test(input))) {
    return new URL(wireUrl(parseHttpUrl(input, name)));
  }
  if (typeof input !== 'string' || input.trim() === '') throw invalid(name, "a file's path or a URL", input);
  return input;
}

/** A file's path, or a URL: `http:` or `https:` as a string or an object, `file:` as an object. */
export type FileOrUrl = string | URL;

export interface ChosenCrawler {
  name: string;
  /** Null where the list in use does not tell. */
  operator: string | null;
  purpose: string | null;
}

export interface BlockedPage {
  readonly url: string;
  /** Null if the page is blocked because its robots.txt is unreachable. */
  readonly rule: Readonly<Rule> | null;
}

export interface CrawlerResult extends ChosenCrawler {
  /** False if it is blocked from a page, or is not `named` under `requireNamed`. */
  ok: boolean;
  /** Whether every site's robots.txt has a group that names it. */
  named: boolean;
  /** Whether the `*` group judged it on any site. */
  usesStar: boolean;
  /** The crawler whose group it obeyed on a site where it has none, as Applebot obeys Googlebot's. */
  follows?: string;
  /** How many of the pages it is blocked from. */
  blockedCount: number;
  /**
   * Those pages. Once the lists of all crawlers fill a quarter of the heap, further pages are only counted.
   * Crawlers that share a group share this list, so copy it before changing it.
   */
  blocked: readonly BlockedPage[];
}

/** A robots.txt that governs some of the pages. */
export interface RobotsResult {
  /** Its URL or its path. */
  source: string;
  /** The site whose own file it is. Null if it was given for all sites. */
  origin: string | null;
  /** `absent` allows every page, and `unreachable` blocks every page. */
  state: 'read' | 'absent' | 'unreachable';
  /** Null if one robots.txt was given for all sites, or if no answer came. */
  status: number | null;
  /** Why it is unreachable. */
  problem: string | null;
  /** How many of the pages it governs. */
  pages: number;
}

export interface SitemapResult {
  /** Its URL or its path. */
  source: string;
  /** How many URLs were read from it, of pages or of other sitemaps. */
  urls: number;
  /** Why it could not be read to its end. */
  error: string | null;
}

/** Plain JSON. */
export interface SitemapReport {
  /** True if every crawler is `ok` and there are no `errors`. */
  ok: boolean;
  /** How many distinct pages were checked. */
  pages: number;
  /** True if `maxUrls` left pages unchecked. */
  truncated: boolean;
  /** What could not be checked, such as a broken sitemap. */
  errors: string[];
  /** What is worth knowing, but fails nothing. */
  warnings: string[];
  sitemaps: SitemapResult[];
  robots: RobotsResult[];
  agents: CrawlerResult[];
}

type SharedOptions = Omit<GateOptions, 'redact' | 'timeoutMs'>;

/** The gate's options say who reads the sitemaps, and how. They have no part in a crawler's verdict. */
export interface SitemapOptions extends SharedOptions {
  /**
   * Crawler names and the sets `answer` (the default), `answer-extended` and `all`, in an array or
   * separated by commas.
   * @example checkSitemap('sitemap.xml', { agents: ['answer', 'GPTBot'] })
   */
  agents?: string | readonly string[] | undefined;
  /**
   * A crawler list in ai.robots.txt's `robots.json` format, in place of the built-in one. `latest`
   * downloads that project's current file.
   * @example checkSitemap('sitemap.xml', { list: 'latest', agents: 'all' })
   */
  list?: FileOrUrl | undefined;
  /**
   * One robots.txt that stands in for all sites' own.
   * @example checkSitemap('sitemap.xml', { robots: 'public/robots.txt' })
   */
  robots?: FileOrUrl | undefined;
  /**
   * A built site. A sitemap URL whose path exists in it is read from disk, and its robots.txt governs all pages.
   * @example checkSitemap('dist/sitemap-index.xml', { siteDir: 'dist' })
   */
  siteDir?: string | undefined;
  /**
   * Pages to check besides those listed.
   * @example checkSitemap([], { urls: ['https://example.com/pricing'] })
   */
  urls?: readonly (string | URL)[] | undefined;
  /**
   * Makes a crawler with no group of its own a failure.
   * @example checkSitemap('sitemap.xml', { requireNamed: true })
   */
  requireNamed?: boolean | undefined;
  /**
   * Checks only a sample: the first so many pages. By default every page is checked.
   * @example checkSitemap('sitemap.xml', { maxUrls: 1000 })
   */
  maxUrls?: number | undefined;
  /**
   * The most sitemaps to read, indexes included. Defaults to 50,001, which is a full index and its children.
   * @example checkSitemap('https://example.com/', { maxSitemaps: 100 })
   */
  maxSitemaps?: number | undefined;
  /**
   * The deadline for downloading one sitemap, on top of the host's delay. Defaults to 60,000.
   * @example checkSitemap('https://example.com/sitemap.xml', { timeoutMs: 300_000 })
   */
  timeoutMs?: number | undefined;
  /**
   * Stops the check, which then rejects with the signal's reason.
   * @example checkSitemap('sitemap.xml', { signal: AbortSignal.timeout(600_000) })
   */
  signal?: AbortSignal | undefined;
}

const OWN_CHECKS: Record<Exclude<keyof SitemapOptions, keyof SharedOptions>, Check> = {
  agents: (value, name) => (Array.isArray(value) ? anArrayOf(someText) : someText)(value, name),
  list: toPlace,
  robots: toPlace,
  siteDir: someText,
  urls: anArrayOf(parseHttpUrl),
  requireNamed: aBoolean,
  maxUrls: aWholeNumber(1),
  maxSitemaps: aWholeNumber(1),
  timeoutMs: aNumber(1, Infinity),
  signal: aSignal,
};

export function checkOptions(options: SitemapOptions): void {
  const { redact: _, ...gateChecks } = GATE_CHECKS;
  checkFields(options, 'options', { ...gateChecks, ...OWN_CHECKS });
}

/** Sitemaps are not redacted, since a changed URL could get another verdict. */
export function gateOptionsOf(options: SitemapOptions): GateOptions {
  const shared = Object.entries(options).filter(([key]) => !Object.hasOwn(OWN_CHECKS, key));
  return { ...Object.fromEntries(shared), redact: false };
}
