import { isHttp, wireUrl } from '../support/url.js';
import { firstHeader, type HeaderMap, type ResponseHead } from './message.js';

/** As many as the Fetch standard follows. */
export const MOST_REDIRECTS = 20;
/** For robots.txt, and so for the files beside it: https://www.rfc-editor.org/rfc/rfc9309#section-2.3.1.2 */
export const MOST_ROBOTS_REDIRECTS = 5;

export function isRedirect({ status, headers }: ResponseHead): boolean {
  return status >= 300 && status < 400 && status !== 304 && Boolean(headers.location);
}

/** The Location header. Servers that do not escape it mean UTF-8, though headers are read as Latin-1. */
export function locationOf(headers: HeaderMap): string | undefined {
  const location = firstHeader(headers, 'location');
  return location?.replace(/[\x80-\xff]+/g, (bytes) => Buffer.from(bytes, 'latin1').toString());
}

/** Whether a redirect is followed with a GET and no body, as in https://fetch.spec.whatwg.org/#http-redirect-fetch */
export function turnsIntoGet(method: string, status: number): boolean {
  return status === 303 ? method !== 'GET' && method !== 'HEAD' : method === 'POST' && status <= 302 && status >= 301;
}

/** A redirect that cannot be followed. */
export class RedirectError extends Error {
  readonly tooMany: boolean;

  constructor(limit: number | null) {
    super(limit === null ? 'a redirect to no http(s) URL' : `more than ${limit} redirects`);
    this.tooMany = limit !== null;
  }
}

/**
 * Calls `send` for each hop, and gives the first response that is no redirect. `send` frees a redirect's
 * body, and says in `url` if it went elsewhere than it was asked to. `fetch` and undici have their own loops.
 */
export async function followRedirects<Response extends ResponseHead & { url?: URL }>(
  first: URL,
  limit: number,
  send: (url: URL, redirects: readonly string[]) => Promise<Response>,
  earlier: readonly string[] = [],
): Promise<Response> {
  let redirects = earlier;
  for (let url = first; ; ) {
    const response = await send(url, redirects);
    if (!isRedirect(response)) return response;
    if (redirects.length >= limit) throw new RedirectError(limit);
    const from = response.url ?? url;
    const next = URL.parse(locationOf(response.headers) ?? '', from.href);
    if (!next || !isHttp(next)) throw new RedirectError(null);
    redirects = [...redirects, wireUrl(from)];
    url = new URL(wireUrl(next));
  }
}
