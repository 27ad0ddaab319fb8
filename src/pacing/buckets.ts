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
  return createHash('sha256').update(text).digest('hex').slice(0, 10);
}

export function accountOf({ url, headers }: Pick<GateRequest, 'url' | 'headers'>): string {
  const names = Object.keys(headers).filter((name) => CREDENTIAL_HEADER.test(name) && headers[name]);
  const name = names.find((each) => each.toLowerCase() === 'authorization') ?? names.sort()[0];
  const credential = name ? String(headers[name]) : CREDENTIAL_PARAMETER.exec(url.search)?.[1];
  return credential ? shortHash(credential.match(SIGNER)?.join() ?? credential) : ANONYMOUS;
}

const DEEPEST_PREFIX = 4;
const MOST_KEYS = 2048;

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

  /** Widest first. A bucket that is named after a segment, as `search` is, says nothing of the paths above that. */
  keys(buckets: readonly string[] = []): string[] {
    const leastDepth = this.segments.findIndex((segment) => buckets.includes(segment)) + 1;
    return this.groups.filter(({ depth }) => depth >= leastDepth).map(({ key }) => key);
  }
}

/** Null for a group whose paths draw on different buckets. */
type Learned = readonly string[] | null;

/** Which named buckets a site's paths draw on, by its answers so far. */
export class BucketMap {
  /** The least recently learned comes first. */
  private readonly byKey = new Map<string, Learned>();

  get isEmpty(): boolean {
    return this.byKey.size === 0;
  }

  /** What the narrowest known group of the route draws on. Null if that cannot be told. */
  bucketsOf(route: Route): Learned {
    const key = route.keys().findLast((each) => this.byKey.has(each));
    return key === undefined ? null : (this.byKey.get(key) as Learned);
  }

  /** An answer that names no bucket overrules nothing, since some sites name theirs only now and then. */
  learn(route: Route, buckets: readonly string[]): void {
    const keys = route.keys(buckets);
    for (const key of keys) {
      const known = this.byKey.get(key);
      if (known !== undefined && buckets.length === 0) continue;
      const isNew = known === undefined || known?.length === 0 || key === keys.at(-1);
      this.set(key, isNew || known?.join() === buckets.join() ? buckets : null);
    }
  }

  /** What was learned last, for other gates to `adopt`. */
  latest(count: number): [string, Learned][] {
    return [...this.byKey].slice(-count);
  }

  adopt(entries: readonly [string, Learned][]): void {
    for (const [key, buckets] of entries) if (buckets === null || !this.byKey.has(key)) this.set(key, buckets);
  }

  private set(key: string, buckets: Learned): void {
    this.byKey.delete(key);
    this.byKey.set(key, buckets);
    if (this.byKey.size > MOST_KEYS) this.byKey.delete(this.byKey.keys().next().value as string);
  }
}
