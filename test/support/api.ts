import { setTimeout as sleep } from 'node:timers/promises';
import { type Page, startSite } from './site.js';

const HEADERS = {
  github: (bucket, left, ms) => ({
    'x-ratelimit-resource': bucket,
    'x-ratelimit-remaining': left,
    'x-ratelimit-reset': Math.ceil((Date.now() + ms) / 1000),
  }),
  ietf: (bucket, left, ms) => ({ ratelimit: `"${bucket}";r=${left};t=${Math.ceil(ms / 1000)}` }),
  plain: (_bucket, left, ms) => ({ 'x-ratelimit-remaining': left, 'x-ratelimit-reset': ms / 1000 }),
};

interface ApiOptions {
  style?: keyof typeof HEADERS;
  /** The bucket that a path draws on, or null for a free one. */
  bucketOf?: (path: string) => string | null;
  /** How many requests an account may make from a bucket in one window. */
  limitOf: (bucket: string, authorization: string | undefined) => number;
  windowMs?: number;
  overStatus?: number;
  pages?: Record<string, Page>;
}

/** An API that counts each account's requests by bucket, robots.txt included, and notes those that it turns away. */
export async function startApi(options: ApiOptions) {
  const { style = 'github', bucketOf = () => 'core', limitOf, windowMs = 3_600_000, overStatus = 403 } = options;
  const windows = new Map();
  const turnedAway: string[] = [];
  const respond = async (request, response) => {
    const { url, headers } = request;
    const bucket = bucketOf(url);
    if (bucket !== null) {
      const key = `${bucket} ${headers.authorization}`;
      if (!(windows.get(key)?.endsAt > performance.now())) {
        windows.set(key, { left: limitOf(bucket, headers.authorization), endsAt: performance.now() + windowMs });
      }
      const window = windows.get(key);
      const fields = HEADERS[style](bucket, Math.max(0, --window.left), Math.ceil(window.endsAt - performance.now()));
      for (const [name, value] of Object.entries(fields)) response.setHeader(name, value);
      if (window.left < 0) {
        turnedAway.push(url);
        return response.writeHead(overStatus, { 'content-type': 'application/json' }).end('{"message":"rate limit"}');
      }
    }
    // Answers then come in another order than their requests were counted in.
    await sleep(url.length % 3);
    const page = options.pages?.[url.split('?')[0]] ?? '';
    if (typeof page === 'function') page(request, response);
    else response.end(page);
  };
  return { ...(await startSite({ '/robots.txt': respond, '*': respond })), turnedAway };
}
