import { LRUCache } from 'lru-cache';
import type { Gatekeeper } from '../../gate/gatekeeper.js';
import type { GateRequest, ResponseHead } from '../../http/message.js';
import { isRedirect, locationOf } from '../../http/redirects.js';
import { wireUrl } from '../../support/url.js';

// The client of an agent or of the proxy follows redirects by itself, and does not say that it does. So that a download
// named in `verbatim` stays verbatim to its last hop, the next request for its redirect's target counts as that hop.

type Trail = readonly string[];

/** For each gate, the URLs that were requested on the way to each target. */
const trails = new WeakMap<Gatekeeper, LRUCache<string, Trail>>();

export function takeVerbatimTrail(keeper: Gatekeeper, url: URL): Trail | undefined {
  const byTarget = trails.get(keeper);
  const trail = byTarget?.get(wireUrl(url));
  if (trail) byTarget?.delete(wireUrl(url));
  return trail;
}

export function leaveVerbatimTrail(keeper: Gatekeeper, { url, redirects = [] }: GateRequest, head: ResponseHead): void {
  const isVerbatim = isRedirect(head) && (redirects.length > 0 || keeper.settings.verbatim.find(url) !== null);
  const target = isVerbatim && URL.parse(locationOf(head.headers) ?? '', url.href);
  if (!target) return;
  const byTarget = trails.get(keeper) ?? new LRUCache<string, Trail>({ max: 1000, ttl: 60_000 });
  trails.set(keeper, byTarget.set(wireUrl(target), [...redirects, wireUrl(url)]));
}
