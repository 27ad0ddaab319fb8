import { LRUCache } from 'lru-cache';
import { headerNamed, type Transport } from '../../http/message.js';
import { accountOf } from '../../pacing/buckets.js';
import { Slots } from '../../pacing/limits.js';
import { ROBOTS_PATH } from '../../robots/select.js';
import { forwardAbort, unlessAborted } from '../../support/async.js';
import type { GateContext, LookupOptions, SiteFileSource } from '../exchange.js';
import type { RobotsOverride } from '../options.js';
import type { Parse, ParsedFile } from './cache.js';
import { FAILURE_TTL_MS, FileCache } from './cache.js';
import { type DownloadContext, downloadSideFile, RobotsDownload } from './downloads.js';
import type { RobotsAnswer } from './robots.js';
import { answerFor, expiryOf, ParsedRobots } from './robots.js';
import { type SharedAnswer, SharedRobots } from './shared-cache.js';
import type { SideFileKind } from './side-file.js';
import { ParsedSideFile } from './side-file.js';

/** Half of the pacing's limit on requests, so that a wide crawl's robots.txt reads leave room for its pages. */
const MOST_ROBOTS_READS_AT_ONCE = 128;

/** After a network error, robots.txt is asked for again this soon. The wait doubles with each further error. */
const FIRST_RETRY_MS = 1000;
const MOST_OUTAGES = 10_000;

/** A read that is under way. It belongs to no caller, so that none can cancel it for the others. */
interface Read {
  file: Promise<ParsedFile>;
  controller: AbortController;
  waiters: number;
  /** Whether a request has gone out for it. */
  begun: boolean;
  /** Whether it goes on after its callers have given up. It does unless all of them set `hangsUp`. */
  outlivesCallers: boolean;
}

/** One of a site's files, and how to get it. */
interface Wanted<File extends ParsedFile> {
  url: URL;
  key: string;
  cached(key: string): File | undefined;
  load(context: DownloadContext): Promise<File>;
}

function answerOfOverride(override: RobotsOverride): RobotsAnswer {
  if (typeof override === 'string') return answerFor(200, Buffer.from(override));
  return override instanceof Uint8Array ? answerFor(200, override) : answerFor(override.status);
}

/** `name` is the origin of a robots.txt, or the URL of a side file. A file counts only for the server that sent it. */
function keyOf(name: string, server: string | undefined): string {
  return server === undefined ? name : `${name}@${encodeURIComponent(server)}`;
}

/** Each site's robots.txt and side files: read once, whoever asks, and kept until they expire. */
export class SiteFiles implements SiteFileSource {
  private readonly gate: GateContext;
  private readonly cache: FileCache;
  private readonly shared: SharedRobots | null;
  private readonly slots = new Slots(MOST_ROBOTS_READS_AT_ONCE);
  /** Not in the cache, where an eviction could orphan the waiters. */
  private readonly reads = new Map<string, Read>();
  /** The last wait after a network error, for each robots.txt that has not been answered since. */
  private outages: LRUCache<string, number> | null = null;

  constructor(gate: GateContext) {
    const { settings, stores } = gate;
    this.gate = gate;
    this.cache = new FileCache(settings.robotsCacheBytes);
    this.shared = stores.cache && new SharedRobots(stores.cache, settings);
  }

  cachedRobots(origin: string, server?: string): ParsedRobots | undefined {
    return this.cache.get(keyOf(origin, server), this.robotsParser(origin));
  }

  readRobots(origin: string, lookup: LookupOptions = {}): Promise<ParsedRobots> {
    return this.obtain(lookup, {
      url: new URL(ROBOTS_PATH, origin),
      key: keyOf(origin, lookup.server),
      cached: (key) => this.cache.get(key, this.robotsParser(origin)),
      load: (context) => this.loadRobots(origin, context),
    });
  }

  cachedSideFile({ path }: SideFileKind, page: URL): ParsedSideFile | undefined {
    return this.sideFileAt(page.origin + path, page.origin + path, page);
  }

  async readSideFile(
    kind: SideFileKind,
    page: URL,
    robots: ParsedRobots,
    lookup: LookupOptions = {},
  ): Promise<ParsedSideFile> {
    const url = page.origin + kind.path;
    const wanted: Wanted<ParsedSideFile> = {
      url: new URL(url),
      key: keyOf(url, lookup.server),
      cached: (key) => this.sideFileAt(key, url, page),
      load: async (context) => {
        const { answer, ttlMs } = await downloadSideFile(this.gate, kind, page, context);
        return new ParsedSideFile(url, answer, Math.min(robots.expiresAt, Date.now() + ttlMs));
      },
    };
    for (;;) {
      const file = await this.obtain(lookup, wanted);
      if (file.holdsFor(page)) return file;
    }
  }

  /** Waits for the reads that are under way. */
  async settled(): Promise<void> {
    await Promise.allSettled([...this.reads.values()].map(({ file }) => file));
  }

  private robotsParser(origin: string): Parse<ParsedRobots> {
    return (answer, expiresAt) => new ParsedRobots(origin, answer, this.gate.settings.identity, expiresAt);
  }

  private sideFileAt(key: string, url: string, page: URL): ParsedSideFile | undefined {
    const file = this.cache.get<ParsedSideFile>(key, (answer, expiresAt) => new ParsedSideFile(url, answer, expiresAt));
    return file?.holdsFor(page) ? file : undefined;
  }

  /**
   * Asks with no credentials. Where the anonymous limit is spent, as on a shared address, it asks once more with the
   * request's own Authorization. The file then holds for everybody, and a failure only for that account.
   */
  private async obtain<File extends ParsedFile>(lookup: LookupOptions, wanted: Wanted<File>): Promise<File> {
    const { url, key, cached, load } = wanted;
    this.gate.throwIfStopped(lookup.signal);
    const authorization = String(headerNamed(lookup.requestHeaders ?? {}, 'authorization') ?? '');
    const wouldWait = authorization && this.gate.pacing.isSpentAnonymously(url);
    const anonymous = cached(key) ?? (wouldWait ? null : await this.share(key, lookup, load));
    if (anonymous && !(authorization && anonymous.answer.overLimit)) return anonymous;

    const ownKey = `${key} ${accountOf({ url, headers: { authorization } })}`;
    const loadAsAccount = async (context: DownloadContext): Promise<File> => {
      const file = await load({ ...context, authorization });
      if (file.answer.problem === null) this.cache.set(key, file);
      return file;
    };
    return cached(ownKey) ?? this.share(ownKey, lookup, loadAsAccount);
  }

  /**
   * Joins the read that is under way, or starts one. Once it has sent a request it runs to its end, or callers who
   * give up sooner than the site answers would never get the file. Until then, it ends with its last caller.
   */
  private async share<File extends ParsedFile>(
    key: string,
    lookup: LookupOptions,
    load: Wanted<File>['load'],
  ): Promise<File> {
    const { signal } = lookup;
    this.gate.throwIfStopped(signal);
    const current = this.reads.get(key);
    const read = current && !current.controller.signal.aborted ? current : this.start(key, lookup, load);
    read.waiters++;
    read.outlivesCallers ||= !lookup.hangsUp;
    try {
      const file = await unlessAborted(read.file, signal);
      this.gate.throwIfStopped(signal);
      return file as File;
    } finally {
      const goesOn = --read.waiters > 0 || (read.begun && read.outlivesCallers);
      if (!goesOn && signal?.aborted) read.controller.abort(signal.reason);
    }
  }

  private start(
    key: string,
    { transport = this.gate.transport, server }: LookupOptions,
    load: Wanted<ParsedFile>['load'],
  ): Read {
    const controller = new AbortController();
    const stopListening = forwardAbort(this.gate.closing, controller);
    const notingStart: Transport = (...parameters) => {
      read.begun = true;
      return transport(...parameters);
    };
    const run = async (): Promise<ParsedFile> => {
      try {
        const file = await load({ transport: notingStart, server, signal: controller.signal });
        controller.signal.throwIfAborted();
        this.cache.set(key, file);
        return file;
      } finally {
        stopListening();
        if (this.reads.get(key) === read) this.reads.delete(key);
      }
    };
    const read: Read = {
      controller,
      waiters: 0,
      begun: false,
      outlivesCallers: false,
      file: Promise.resolve().then(run),
    };
    this.reads.set(key, read);
    return read;
  }

  private async loadRobots(origin: string, context: DownloadContext): Promise<ParsedRobots> {
    const { settings, stores, pacing } = this.gate;
    const slot = await this.slots.take(context.signal);
    const { answer, cached } = await this.obtainRobots(origin, context).finally(slot.free);
    // A replayed file may be years old, so its lifetime counts from now.
    const expiresAt = expiryOf(stores.replay ? { ...answer, fetchedAt: Date.now() } : answer, settings);
    const robots = this.robotsParser(origin)(answer, expiresAt);
    if (settings.paceAfterRobots && !cached && robots.crawlDelayMs > 0) {
      pacing.countRequest(new URL(origin), robots.crawlDelayMs);
    }
    return robots;
  }

  private async obtainRobots(origin: string, context: DownloadContext): Promise<SharedAnswer> {
    const { settings, stores, recorder } = this.gate;
    const override = settings.robotsOverrides.get(origin);
    if (override !== undefined) {
      const answer = answerOfOverride(override);
      recorder.archiveRobots({ origin, answer, source: 'override' }, context.server);
      return { answer, cached: true };
    }
    if (stores.replay) return { answer: await stores.replay.robots(origin, context.server), cached: true };
    // A shared cache must not answer for a site that this gate could not reach.
    const refusal = this.shared && (await settings.addressGuard?.refusalOf(origin));
    if (refusal) {
      const answer = { status: null, bytes: null, problem: refusal.message, fetchedAt: Date.now() };
      return { answer: { ...answer, refusalReason: refusal.reason }, cached: true };
    }
    const key = keyOf(origin, context.server);
    const fromSite = async (): Promise<RobotsAnswer> =>
      this.withRetry(key, await new RobotsDownload(this.gate, origin, context).run());
    if (!this.shared) return { answer: await fromSite(), cached: false };
    const shared = await this.shared.read(key, context.signal, fromSite, Boolean(context.authorization));
    if (shared.cached) recorder.archiveRobots({ origin, answer: shared.answer, source: 'cache' }, context.server);
    return shared;
  }

  /** A network error is often over at once. A site that timed out is struggling, so it is left alone for the minute. */
  private withRetry(key: string, answer: RobotsAnswer): RobotsAnswer {
    if (!answer.cause || answer.cause.name === 'TimeoutError') {
      this.outages?.delete(key);
      return answer;
    }
    this.outages ??= new LRUCache({ max: MOST_OUTAGES });
    const waitMs = Math.min(2 * (this.outages.get(key) ?? FIRST_RETRY_MS / 2), FAILURE_TTL_MS);
    this.outages.set(key, waitMs);
    return { ...answer, retryAt: answer.fetchedAt + waitMs };
  }
}
