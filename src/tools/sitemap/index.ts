import { dirname } from 'node:path';
import { getHeapStatistics } from 'node:v8';
import pLimit from 'p-limit';
import { scrubText } from '../../gate/scrub.js';
import { groupsFor } from '../../identity/crawlers.js';
import { STAR } from '../../robots/parse.js';
import { targetOf } from '../../robots/pattern.js';
import type { Selection } from '../../robots/select.js';
import type { Rule } from '../../robots/types.js';
import { createPause, type Pause } from '../../support/async.js';
import { wireUrl } from '../../support/url.js';
import { chooseCrawlers } from './crawlers.js';
import {
  type BlockedPage,
  type ChosenCrawler,
  type CrawlerResult,
  checkOptions,
  type FileOrUrl,
  type Place,
  type RobotsResult,
  type SitemapOptions,
  type SitemapReport,
  toPlace,
} from './options.js';
import { type GoverningRobots, Sites } from './sites.js';
import { isRobotsFile, Walk } from './walk.js';

// Asks robots.txt about each page as it is read, for each crawler, and keeps only the pages that are blocked.

const SITES_AT_ONCE = 16;
/** Roughly the memory that an item of `blocked` takes, and that a URL takes beside its characters. */
const BYTES_AN_ITEM = 64;
const BYTES_A_URL = 128;
/** Each list gets this many pages even when memory is short, so that a failure always shows its cause. */
const FEWEST_LISTED = 10;

/** The crawlers that obey the same groups of one robots.txt. They get the same verdicts, so they are judged once. */
interface Audience {
  key: string;
  /** Undefined if there is no file. */
  selection: Selection | undefined;
  blocked: BlockedPage[];
  blockedCount: number;
}

/** One robots.txt, and what it has said so far. */
interface Site {
  robots: RobotsResult;
  audiences: Audience[];
  /** For each crawler in order, its audience and the name of the group that it obeys. */
  crawlers: { audience: Audience; token: string | undefined }[];
  /** One object for each rule by its line, or millions of blocked pages would each hold a copy. */
  rules: Map<number, Rule>;
}

function createSite({ file, ...robots }: GoverningRobots, chosen: readonly ChosenCrawler[]): Site {
  const audiences = new Map<string, Audience>();
  const crawlers = chosen.map(({ name }) => {
    const selection = file ? groupsFor(name, file) : undefined;
    const agent = selection?.agents[0];
    const key = agent?.rules.groupsKey ?? '';
    const audience = audiences.get(key) ?? { key, selection, blocked: [], blockedCount: 0 };
    audiences.set(key, audience);
    return { audience, token: agent?.token };
  });
  return { robots: { ...robots, pages: 0 }, audiences: [...audiences.values()], crawlers, rules: new Map() };
}

class Judge {
  private readonly sites: Sites;
  private readonly crawlers: readonly ChosenCrawler[];
  private readonly options: SitemapOptions;
  private readonly pause: Pause;
  /** An override, which governs all origins, is kept under the empty string. */
  private readonly byOrigin = new Map<string, Site>();
  /** How many more bytes the lists of blocked pages may take. */
  private room = getHeapStatistics().heap_size_limit / 4;

  constructor(sites: Sites, crawlers: readonly ChosenCrawler[], options: SitemapOptions) {
    this.sites = sites;
    this.crawlers = crawlers;
    this.options = options;
    this.pause = createPause(options.signal);
  }

  async add(pages: readonly URL[]): Promise<void> {
    const originOf = (page: URL): string => (this.sites.override ? '' : page.origin);
    const origins = [...new Set(pages.map(originOf))].filter((origin) => !this.byOrigin.has(origin));
    for (const robots of await pLimit(SITES_AT_ONCE).map(origins, (origin) => this.sites.robotsFor(origin))) {
      this.byOrigin.set(robots.origin ?? '', createSite(robots, this.crawlers));
    }
    for (const page of pages) {
      await this.pause();
      this.judge(page, this.byOrigin.get(originOf(page)) as Site);
    }
  }

  results(): { robots: RobotsResult[]; agents: CrawlerResult[]; warnings: string[] } {
    const sites = [...this.byOrigin.values()];
    const lists = new Map<string, BlockedPage[]>();
    const agents = this.crawlers.map((crawler, index): CrawlerResult => {
      const audiences = sites.flatMap(({ crawlers }) => crawlers[index]?.audience ?? []);
      const key = audiences.map((audience) => audience.key).join(' ');
      const blocked = lists.get(key) ?? audiences.flatMap((audience) => audience.blocked);
      lists.set(key, blocked);
      const blockedCount = audiences.reduce((sum, audience) => sum + audience.blockedCount, 0);

      const tokens = sites.map(({ crawlers }) => crawlers[index]?.token);
      const named = tokens.length > 0 && tokens.every((token) => token === crawler.name);
      const follows = tokens.find((token) => token && token !== crawler.name && token !== STAR);
      const ok = blockedCount === 0 && (named || !this.options.requireNamed);
      const usesStar = tokens.includes(STAR);
      return { ...crawler, ok, named, usesStar, ...(follows && { follows }), blockedCount, blocked };
    });
    const isCut = agents.some(({ blocked, blockedCount }) => blocked.length < blockedCount);
    const cut = 'Every blocked page is counted, but not all are listed: that needs a larger --max-old-space-size';
    return { robots: sites.map(({ robots }) => robots), agents, warnings: isCut ? [cut] : [] };
  }

  private judge(page: URL, { robots, audiences, rules }: Site): void {
    robots.pages++;
    const target = targetOf(page);
    let url: string | undefined;
    for (const audience of audiences) {
      const verdict = audience.selection?.judge(target);
      if (verdict ? verdict.allowed : robots.state !== 'unreachable') continue;
      audience.blockedCount++;
      if (this.room <= 0 && audience.blocked.length >= FEWEST_LISTED) continue;
      this.room -= BYTES_AN_ITEM + (url === undefined ? BYTES_A_URL + page.href.length : 0);
      url ??= wireUrl(page);
      const rule = verdict?.rule ? (rules.get(verdict.rule.line) ?? verdict.rule) : null;
      if (rule) rules.set(rule.line, rule);
      audience.blocked.push({ url, rule });
    }
  }
}

export type { Rule } from '../../robots/types.js';
export type {
  BlockedPage,
  CrawlerResult,
  RobotsResult,
  SitemapOptions,
  SitemapReport,
  SitemapResult,
} from './options.js';

async function check(sources: readonly Place[], options: SitemapOptions, sites: Sites): Promise<SitemapReport> {
  await sites.prepare();
  const choice = await chooseCrawlers(options, sites);
  const walk = new Walk(sites, options);
  const judge = new Judge(sites, choice.agents, options);
  for await (const pages of walk.pages(sources)) await judge.add(pages);

  const { robots, agents, warnings } = judge.results();
  return {
    ok: walk.errors.length === 0 && agents.every(({ ok }) => ok),
    pages: walk.pageCount,
    truncated: walk.truncated,
    errors: walk.errors.map(scrubText),
    warnings: [...choice.warnings, ...sites.warnings, ...walk.warnings, ...warnings].map(scrubText),
    sitemaps: walk.sitemaps,
    robots,
    agents,
  };
}

/**
 * Asks robots.txt about each pair of a listed page and a chosen crawler. No page is requested.
 * A site's URL, a robots.txt, or no source beside `siteDir` stands for the sitemaps that robots.txt names.
 * A sitemap that cannot be read is named in the report's `errors`, and the rest is still checked.
 * A wrong option, or a given crawler list or robots.txt that cannot be read, rejects.
 *
 * @example
 * const report = await checkSitemap('dist/sitemap.xml', { siteDir: 'dist' });
 * for (const { name, blockedCount } of report.agents) console.log(name, blockedCount);
 */
export async function checkSitemap(
  source: FileOrUrl | readonly FileOrUrl[],
  options: SitemapOptions = {},
): Promise<SitemapReport> {
  checkOptions(options);
  const sources = [source].flat().map((item) => toPlace(item, 'sitemap'));
  if (sources.length === 0 && !options.urls?.length && options.siteDir === undefined) {
    throw new TypeError('Nothing to check: give a sitemap or a page URL, or a site by its URL or its folder');
  }
  options.signal?.throwIfAborted();
  // A robots.txt on disk, given in a sitemap's place, governs the pages, and its folder is the site's.
  const file = sources.find(isRobotsFile);
  const { robots = file, siteDir = file && dirname(file) } = options;
  const settled = { ...options, robots, siteDir };
  const sites = new Sites(sources, settled);
  return check(sources, settled, sites).finally(() => sites.close());
}
