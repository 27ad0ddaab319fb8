import { createHash } from 'node:crypto';
import type { GateRequest } from '../http/message.js';

// Whose rate limit a request counts against: its account, and the buckets that its path draws on.

/** The account of a request with no credentials. A site counts those by their address. */
export const ANONYMOUS = 'anonymous';

/** Cookies and CSRF tokens are left out, since a site hands them to anonymous clients too. */
const CREDENTIAL_HEADER =
  /^(?:authorization|.*(?:api-?(?:key|token)|(?:private|access|auth|subscription)-(?:key|token)))$/i;
const CREDENTIAL_PARAMETER = /[?&](?:api[-_]?key|access_token)=([^&]+)/i;
/** A signed Authorization differs in every request. These name who signed, for OAuth 1, AWS, Digest and others. */
const SIGNER = /\b(?:oauth_consumer_key|oauth_token|Credential|username|keyId)="?[^",/\s]+/g;

/** A shared pacer stores these, and must learn no secret and no URL from them. */
function shortHash(text: string): string {
  return createHash('sha256').update(text).digest().toString('hex', 0, 5);
}

export function accountOf({ url, headers }: Pick<GateRequest, 'url' | 'headers'>): string {
  const names = Object.keys(headers).filter((name) => CREDENTIAL_HEADER.test(name) && headers[name]);
  const name = names.find((each) => each.toLowerCase() === 'authorization') ?? names.sort()[0];
  const credential = name ? String(headers[name]) : CREDENTIAL_PARAMETER.exec(url.search)?.[1];
  return credential ? shortHash(credential.match(SIGNER)?.join() ?? credential) : ANONYMOUS;
}

const DEEPEST_PREFIX = 4;
const MOST_KEYS = 2048;
/** Past this many keys, only a surprise adds more. Otherwise each page of a crawl would, on each of its hosts. */
const MOST_ROUTINE_KEYS = 128;

/**
 * A path, and the ever narrower groups of paths that it lies in. For `/repos/a/b`, those are all that start with
 * `/repos`, `/repos/a` and `/repos/a/b`, and then the path itself. Paths of one segment are a group too.
 */
export class Route {
  private readonly segments: string[];
  private readonly groups: { key: string; depth: number }[];

  constructor(method: string, { host, pathname }: URL) {
    const segments = pathname.slice(1).split('/');
    const group = (name: string, depth: number): Route['groups'][number] => ({ key: shortHash(host + name), depth });
    const prefixes = segments.slice(0, DEEPEST_PREFIX).map((_, index) => segments.slice(0, index + 1));
    this.segments = segments;
    this.groups = [
      ...(segments.length === 1 ? [group(` ${method}`, 0)] : []),
      ...prefixes.map((prefix) => group(`/${prefix.join('/')}`, prefix.length)),
      group(`${pathname}?`, Infinity),
    ];
  }

  /** Widest first. If a segment names one of `buckets`, as in `/v3/search/code`, the groups above it are left out. */
  keys(buckets: readonly string[] = []): string[] {
    const leastDepth = this.segments.findIndex((segment) => buckets.includes(segment)) + 1;
    return this.groups.filter(({ depth }) => depth >= leastDepth).map(({ key }) => key);
  }
}

/** The named buckets that a path draws on. Null if no answer has shown them, or answers for similar paths disagree. */
export type Buckets = readonly string[] | null;

/** Which named buckets a site's paths draw on, by its answers so far. */
export class BucketMap {
  /** The least recently learned comes first. */
  private readonly byKey = new Map<string, Buckets>();

  get isEmpty(): boolean {
    return this.byKey.size === 0;
  }

  /** What the narrowest known group of the route draws on. Null if that cannot be told. */
  bucketsOf(route: Route): Buckets {
    const key = route.keys().findLast((each) => this.byKey.has(each));
    return key === undefined ? null : (this.byKey.get(key) as Buckets);
  }

  /**
   * The path itself takes the answer's buckets, and a group in which answers disagree becomes null. An answer that
   * names no bucket changes nothing that is known, since some sites name theirs only now and then.
   */
  learn(route: Route, buckets: readonly string[]): void {
    if (this.byKey.size >= MOST_ROUTINE_KEYS && this.bucketsOf(route)?.join() === buckets.join()) return;
    const keys = route.keys(buckets);
    for (const key of keys) {
      const known = this.byKey.get(key);
      if (known !== undefined && buckets.length === 0) continue;
      const disagrees = known === null || (Boolean(known?.length) && known?.join() !== buckets.join());
      this.set(key, disagrees && key !== keys.at(-1) ? null : buckets);
    }
  }

  /** What was learned last, for other gates to `adopt`. */
  latest(count: number): [string, Buckets][] {
    return [...this.byKey].slice(-count);
  }

  adopt(entries: readonly [string, Buckets][]): void {
    for (const [key, buckets] of entries) if (buckets === null || !this.byKey.has(key)) this.set(key, buckets);
  }

  private set(key: string, buckets: Buckets): void {
    this.byKey.delete(key);
    this.byKey.set(key, buckets);
    if (this.byKey.size > MOST_KEYS) this.byKey.delete(this.byKey.keys().next().value as string);
  }
}
