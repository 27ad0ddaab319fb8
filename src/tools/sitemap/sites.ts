import { createReadStream } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative, sep } from 'node:path';
import { createGate } from '../../create-gate.js';
import { type DownloadOptions, isNoFile } from '../../gate/download.js';
import type { Client } from '../../gate/exchange.js';
import { keeperOf } from '../../gate/gatekeeper.js';
import { scrubText } from '../../gate/scrub.js';
import type { Gate } from '../../gate/types.js';
import { readBody } from '../../http/body.js';
import { decodeBody, GZIP } from '../../http/encoding.js';
import { isSuccess } from '../../http/message.js';
import { RobotsFile } from '../../robots/robots-file.js';
import { ROBOTS_PATH } from '../../robots/select.js';
import { readUpTo } from '../../support/bytes.js';
import { describeError } from '../../support/text.js';
import { percentDecode } from '../../support/url.js';
import { gateOptionsOf, type Place, type RobotsResult, type SitemapOptions, toPlace } from './options.js';
import { type Content, relativeUrl, type Warn } from './parse.js';

// Gets the files that a check needs, from a built site on disk or through a gate.

const DEFAULT_TIMEOUT_MS = 60_000;
/** The protocol's own limit. https://www.sitemaps.org/protocol.html#index */
const MOST_BYTES = 50 * 1024 * 1024;
/** A server may compress a `.gz` file again. */
const MOST_GZIP_LAYERS = 2;
const GZIP_MAGIC = 0x1f8b;
const LONGEST_COMMENT = 64 * 1024;
const TAB = 0x09;

/**
 * Caching plugins append a comment to gzip data, which crawlers ignore and gunzip does not. The data ends with the
 * high byte of its size, and within our limit that is lower than any byte of a text.
 */
function withoutComment(gzip: Buffer): Buffer {
  const tail = gzip.subarray(-LONGEST_COMMENT);
  return gzip.subarray(0, gzip.length - tail.length + tail.findLastIndex((byte) => byte < TAB) + 1);
}

async function gunzip(gzip: Buffer, warn: Warn): Promise<Content> {
  const data = withoutComment(gzip);
  const broken = new Error('its gzip data is broken');
  let fault = data.length === 0 ? broken : undefined;
  const body = decodeBody(data, [GZIP], () => {
    fault = broken;
  });
  const bytes = await readBody(body, MOST_BYTES + 1).catch(() => Promise.reject(broken));
  if (!fault && data.length < gzip.length) warn('something follows its gzip data, and is ignored');
  return { bytes, fault };
}

/** Gzip is recognised by its first bytes, since names and headers are often wrong. */
async function inflate(content: Content, warn: Warn, layers: number = MOST_GZIP_LAYERS): Promise<Content> {
  const { bytes } = content;
  const isTooLarge = bytes.length > MOST_BYTES;
  const fault = isTooLarge ? new Error('it is larger than the limit of 50 MB a file, once inflated') : content.fault;
  if (layers === 0 || bytes.length < 2 || bytes.readUInt16BE() !== GZIP_MAGIC) return { bytes, fault };
  const inner = await inflate(await gunzip(bytes, warn), warn, layers - 1);
  return { bytes: inner.bytes, fault: fault ?? inner.fault };
}

/** Stands for a folder while a relative URL is resolved. It is never requested. */
const FOLDER_ORIGIN = 'http://folder.invalid';
const NOT_THERE = ['ENOENT', 'ENOTDIR', 'ENAMETOOLONG'];

function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== '..' && !isAbsolute(way);
}

/** The file that a URL's path stands for in a folder, or null. Throws if an escape or a link leads out of it. */
async function findFile(folder: string, pathname: string): Promise<string | null> {
  const path = join(folder, percentDecode(pathname).toString());
  const leadsOut = new Error(`its path leads out of the site folder ${folder}`);
  if (!isInside(folder, path)) throw leadsOut;
  const realPath = await realpath(path).catch((error: NodeJS.ErrnoException) => {
    if (NOT_THERE.includes(error.code ?? '')) return null;
    throw error;
  });
  if (realPath === null) return null;
  if (!isInside(await realpath(folder), realPath)) throw leadsOut;
  return (await stat(realPath)).isFile() ? path : null;
}

/** A robots.txt, as the report describes it and as the matcher reads it. */
export interface GoverningRobots extends Omit<RobotsResult, 'pages'> {
  /** Null unless it was read. */
  file: RobotsFile | null;
}

function overrideFrom(source: Place, file: RobotsFile | null): GoverningRobots {
  return { source: String(source), origin: null, state: file ? 'read' : 'absent', status: null, problem: null, file };
}

/** Where one check gets its sitemaps and each page's robots.txt. */
export class Sites {
  readonly warnings: string[] = [];
  /** A robots.txt that the user gave, which governs every page in place of the sites' own. */
  override: GoverningRobots | null = null;
  private readonly options: SitemapOptions;
  private readonly robots: Place | undefined;
  /** The origins of the URLs that the user gave. */
  private readonly ownOrigins: ReadonlySet<string>;
  private readonly gate: Gate;
  /** The Crawl-delay to keep at each of those. It is read when it is first needed. */
  private ownDelays: Promise<Map<string, Client['named']>> | null = null;

  constructor(sources: readonly Place[], options: SitemapOptions) {
    this.options = options;
    this.robots = options.robots === undefined ? undefined : toPlace(options.robots, 'options.robots');
    this.ownOrigins = new Set(sources.flatMap((place) => (place instanceof URL ? place.origin : [])));
    this.gate = createGate(gateOptionsOf(options));
  }

  /** Checks the site folder and reads the override, where the options name them. */
  async prepare(): Promise<void> {
    const { siteDir } = this.options;
    let place = this.robots ?? null;
    if (siteDir !== undefined) {
      const found = await stat(siteDir).catch(() => null);
      if (!found?.isDirectory()) throw new Error(`Cannot use ${siteDir} as the site folder: no such folder`);
      place ??= await findFile(siteDir, ROBOTS_PATH).catch((error) => {
        throw new Error(`Cannot read robots.txt: ${describeError(error)}`);
      });
    }
    if (place) {
      const file = new RobotsFile(await this.readWhole(place, 'the robots.txt'));
      if (file.groups.length === 0) this.warnings.push(`${place} has no User-agent group, so it allows every page`);
      this.override = overrideFrom(place, file);
    } else if (siteDir !== undefined) {
      this.warnings.push(`${siteDir} has no robots.txt, so every page is allowed`);
      this.override = overrideFrom(join(siteDir, ROBOTS_PATH), null);
    }
  }

  /** Reads a sitemap, from the site folder if it has a copy. `base` is what its relative URLs count from. */
  async readSitemap(place: Place, warn: Warn): Promise<Content & { base: Place }> {
    const { siteDir } = this.options;
    const copy = siteDir !== undefined && place instanceof URL ? await findFile(siteDir, place.pathname) : undefined;
    if (copy === null) this.warnings.push(`${place} is not in ${siteDir}, so its site was asked for it`);
    const { bytes, from } = await this.read(copy ?? place);
    return { ...(await inflate({ bytes }, warn)), base: copy ? place : from };
  }

  /** Reads a whole file, and throws if it is cut short. `what` names it in an error. */
  async readWhole(place: Place, what: string): Promise<Buffer> {
    try {
      const { bytes, fault } = await inflate(await this.read(place), () => {});
      if (fault) throw fault;
      return bytes;
    } catch (error) {
      this.options.signal?.throwIfAborted();
      throw new Error(scrubText(`Cannot read ${what} ${place}: ${describeError(error)}`), { cause: error });
    }
  }

  /** What a relative URL in `base` stands for, or null. On disk it stays within the site folder, or else `base`'s. */
  async resolve(text: string, base: Place): Promise<Place | null> {
    if (base instanceof URL) return relativeUrl(text, base);
    const { siteDir } = this.options;
    const folder = siteDir !== undefined && isInside(siteDir, base) ? siteDir : dirname(base);
    const path = relative(folder, base).split(sep).map(encodeURIComponent).join('/');
    const url = relativeUrl(text, new URL(path, FOLDER_ORIGIN));
    return url?.origin === FOLDER_ORIGIN ? findFile(folder, url.pathname) : null;
  }

  /** The robots.txt that governs an origin's pages. */
  async robotsFor(origin: string): Promise<GoverningRobots> {
    if (this.override) return this.override;
    const files = await keeperOf(this.gate).siteFiles();
    const { source, answer, file } = await files.readRobots(origin, { signal: this.options.signal });
    const { status, problem } = answer;
    const withoutFile = problem === null ? 'absent' : 'unreachable';
    return { source: source.url, origin, state: file ? 'read' : withoutFile, status, problem, file };
  }

  close(): Promise<void> {
    return this.gate.close();
  }

  /** A file is read to its end before it is parsed, so that the deadline counts only the download. */
  private async read(place: Place): Promise<{ bytes: Buffer; from: Place }> {
    const { signal, timeoutMs = DEFAULT_TIMEOUT_MS } = this.options;
    if (typeof place === 'string') {
      return { bytes: await readUpTo(createReadStream(place, { signal }), MOST_BYTES + 1), from: place };
    }
    // The override gives the Crawl-delay, so it is itself requested without one.
    if (place !== this.robots) this.ownDelays ??= this.readOwnDelays();
    const own = (await this.ownDelays) ?? new Map([[place.origin, { crawlDelayMs: 0 }]]);
    const options: DownloadOptions = {
      signal,
      timeoutMs,
      // The gate would accept gzip data that is cut short, and refuse gzip data with a comment after it.
      keepsGzip: true,
      skipsBody: isNoFile,
      // The user's own origins are paced but refuse nothing, so that an owner can check a site that is still closed.
      named: ({ origin }) => own.get(origin),
    };
    return keeperOf(this.gate).download(place, options, async ({ status, body, url }) => {
      if (!isSuccess(status)) throw new Error(`status ${status}`);
      return { bytes: await readBody(body, MOST_BYTES + 1), from: url };
    });
  }

  private async readOwnDelays(): Promise<Map<string, Client['named']>> {
    const { identity, maxDelayMs } = keeperOf(this.gate).settings;
    const delayOf = async (origin: string): Promise<[string, Client['named']]> => {
      const { file } = await this.robotsFor(origin);
      const seconds = file?.select(identity.tokens, identity.forbidding).gap ?? 0;
      // Past maxDelayMs, the gate would refuse the owner's sitemaps.
      return [origin, { crawlDelayMs: Math.min(seconds * 1000, maxDelayMs) }];
    };
    return new Map(await Promise.all([...this.ownOrigins].map(delayOf)));
  }
}
