import type { IdentityOptions } from '../identity/identity.js';
import type { Quota } from '../pacing/limits.js';
import type { Pacer } from '../pacing/shared.js';
import type { RedactOptions } from '../redact/stand-ins.js';
import type { Use } from '../signals/types.js';
import type { ArchiveHandle } from './archive.js';
import type { RobotsCache } from './files/shared-cache.js';
import type { SigningOptions } from './signing-key.js';
import type { FetchRecord } from './types.js';

/** A robots.txt's text or bytes, or the status that its server is taken to answer. */
export type RobotsOverride = string | Uint8Array | { status: number };

/** A service that the caller is entitled to use, whatever its robots.txt says. */
export interface Exemption {
  origin: string;
  /** Kept in each record, as the decision's `detail`. */
  reason: string;
}

/** A dispatcher of undici 6, 7 or 8. Their own types do not accept one another. */
export interface DispatcherLike {
  dispatch(options: never, handler: never): boolean;
}

export type FetchLike = (url: string, init: RequestInit) => Promise<Response>;

export interface GateOptions extends IdentityOptions {
  /**
   * The least gap between two requests to one host. Defaults to 150.
   * @example createGate({ minDelayMs: 1000 })
   */
  minDelayMs?: number | undefined;
  /**
   * The longest Crawl-delay or Retry-After to wait out. Past it, a request is refused rather than sent
   * early. Defaults to 60,000.
   * @example createGate({ maxDelayMs: 300_000 })
   */
  maxDelayMs?: number | undefined;
  /**
   * The deadline for reading a robots.txt, redirects and body included. Defaults to 20,000.
   * @example createGate({ robotsTimeoutMs: 5000 })
   */
  robotsTimeoutMs?: number | undefined;
  /**
   * How long a robots.txt is kept. Defaults to 24 hours, which is also the most (https://www.rfc-editor.org/rfc/rfc9309#section-2.4).
   * @example createGate({ robotsTtlMs: 3_600_000 })
   */
  robotsTtlMs?: number | undefined;
  /**
   * By origin, what to use in place of a download, so that a collector can be tested offline.
   * @example createGate({ robotsOverrides: { 'https://example.com': 'User-agent: *\nDisallow: /' } })
   */
  robotsOverrides?: Readonly<Record<string, RobotsOverride>> | undefined;
  /**
   * Origins that are not checked, paced or redacted. A string is `ORIGIN` or `ORIGIN=REASON`.
   * @example createGate({ exempt: ['https://api.example.com=our own API'] })
   */
  exempt?: readonly (Exemption | string)[] | undefined;
  /**
   * The only places that may be requested. An entry is a domain, that with the start of a path, or a whole URL.
   * @example createGate({ allow: ['example.org', 'example.com/tides/'] })
   */
  allow?: readonly string[] | undefined;
  /**
   * Places that are never requested, whatever `allow` and `exempt` say.
   * @example createGate({ deny: ['example.org/~ann/'] })
   */
  deny?: readonly string[] | undefined;
  /**
   * Files that list more places for `allow`, one to a line.
   * @example createGate({ allowFile: 'scope.txt' })
   */
  allowFile?: string | readonly string[] | undefined;
  /**
   * Files that list more places for `deny`, one to a line.
   * @example createGate({ denyFile: 'opt-out.txt' })
   */
  denyFile?: string | readonly string[] | undefined;
  /**
   * Places whose bodies come as the site sent them, addresses included. They are still checked and paced.
   * @example createGate({ verbatim: ['example.org/releases/'] })
   */
  verbatim?: readonly string[] | undefined;
  /**
   * False, or the options of `redactEmails`. Defaults to true.
   * @example createGate({ redact: { placeholder: 'hidden' } })
   */
  redact?: boolean | RedactOptions | undefined;
  /**
   * An undici dispatcher, for proxies, TLS and mocks. robots.txt goes through it too.
   * @example createGate({ dispatcher: new ProxyAgent('http://proxy.example:3128') })
   */
  dispatcher?: DispatcherLike | undefined;
  /**
   * A function like `fetch` that carries each hop, in place of undici. It is called with `redirect: 'manual'`.
   * @example createGate({ fetch: (...parameters) => globalThis.fetch(...parameters) })
   */
  fetch?: FetchLike | undefined;
  /**
   * Called once for each request made and each refusal. `close` waits for a promise that it returns.
   * @example createGate({ onRecord: (record) => console.log(record.kind, record.url) })
   */
  onRecord?: ((record: FetchRecord) => unknown) | undefined;
  /**
   * An archive, or its folder, to keep a log, the bodies, the headers and each robots.txt. After a failed write the
   * gate makes no more requests.
   * @example createGate({ archive: 'evidence' })
   */
  archive?: string | ArchiveHandle | undefined;
  /**
   * Answers every request and `check` from an archive, with no network. What it lacks is `not-in-archive`.
   * @example createGate({ replay: 'evidence' })
   */
  replay?: string | ArchiveHandle | undefined;
  /**
   * With `recorded`, a repeated request gets its answers in their order, and then the last again. Defaults to `latest`.
   * @example createGate({ replay, replayOrder: 'recorded' })
   */
  replayOrder?: 'latest' | 'recorded' | undefined;
  /**
   * Shares robots.txt files with other gates. A folder or a redis:// URL shares the pacing too.
   * @example createGate({ cache: '.cache' })
   */
  cache?: string | RobotsCache | undefined;
  /**
   * Shares each host's gap and Retry-After with other gates. While it is down, requests are refused.
   * @example createGate({ pacer: redisPacer(client) })
   */
  pacer?: Pacer | undefined;
  /**
   * How long a bot challenge closes a URL or a host. Defaults to 24 hours, and 0 turns this off.
   * @example createGate({ challengeTtlMs: 3_600_000 })
   */
  challengeTtlMs?: number | undefined;
  /**
   * How many requests to one host may be waiting for their answer to begin. Defaults to 6.
   * @example createGate({ maxPending: 1 })
   */
  maxPending?: number | undefined;
  /**
   * The most requests that an origin takes in a given time. Gates that share a pacer share the count.
   * @example createGate({ quotas: [{ origin: 'https://api.example.com', requests: 60, perMs: 3_600_000 }] })
   */
  quotas?: readonly Quota[] | undefined;
  /**
   * How many requests the gate may send in any second, over all hosts. robots.txt and the side files do not count.
   * @example createGate({ maxRate: 20 })
   */
  maxRate?: number | undefined;
  /**
   * How many requests the gate may send in all. robots.txt and the side files do not count.
   * @example createGate({ maxRequests: 10_000 })
   */
  maxRequests?: number | undefined;
  /**
   * The largest body, after decompression. A larger one fails with `ERR_BODY_TOO_LARGE`.
   * @example createGate({ maxBodyBytes: 10_000_000 })
   */
  maxBodyBytes?: number | undefined;
  /**
   * The deadline for a request and its body. It starts at the request's turn, unlike a signal's.
   * @example createGate({ timeoutMs: 30_000 })
   */
  timeoutMs?: number | undefined;
  /**
   * With `domain`, the hosts of a registrable domain share one queue. Defaults to `host`.
   * @example createGate({ paceBy: 'domain' })
   */
  paceBy?: 'host' | 'domain' | undefined;
  /**
   * Connects to public addresses only. It cannot be used with a proxy or a dispatcher.
   * @example createGate({ publicOnly: true })
   */
  publicOnly?: boolean | undefined;
  /**
   * Signs every request by Web Bot Auth, so that a site can check who is asking.
   * @example createGate({ signing: { key: 'bot-key.pem', directory: 'https://bot.example' } })
   */
  signing?: SigningOptions | undefined;
  /**
   * Counts the reading of robots.txt as a request for its own Crawl-delay. Defaults to false.
   * @example createGate({ paceAfterRobots: true })
   */
  paceAfterRobots?: boolean | undefined;
  /**
   * The size of the robots.txt cache in this process. Defaults to 128 MiB.
   * @example createGate({ robotsCacheBytes: 512 * 1024 * 1024 })
   */
  robotsCacheBytes?: number | undefined;
  /**
   * What the bodies are for. A page whose site reserves one of these uses is refused or withheld.
   * @example createGate({ uses: ['ai-train'] })
   */
  uses?: readonly Use[] | undefined;
  /**
   * The URLs of the RSL licences whose terms you meet.
   * @example createGate({ uses: ['ai-train'], acceptedLicenses: ['https://example.com/license.xml'] })
   */
  acceptedLicenses?: readonly string[] | undefined;
  /**
   * Which bodies an archive keeps. Defaults to `always`.
   * @example createGate({ archive, keepBodies: 'if-permitted' })
   */
  keepBodies?: 'always' | 'if-permitted' | 'never' | undefined;
  /**
   * The run's name in an archive.
   * @example createGate({ archive, label: 'week-12' })
   */
  label?: string | undefined;
  /**
   * Asks whether the archive's copy still holds, in place of a new download. Defaults to false.
   * @example createGate({ archive, revalidate: true })
   */
  revalidate?: boolean | undefined;
}
