import { invalid } from './expect.js';

export function isHttp(url: URL): boolean {
  return url.protocol === 'https:' || url.protocol === 'http:';
}

/** Always a new `URL`, so that a later change to the caller's cannot reach us. */
export function parseHttpUrl(input: unknown, name = 'URL'): URL {
  const text = input instanceof URL ? input.href : input;
  const url = typeof text === 'string' ? URL.parse(text) : null;
  if (!url || !isHttp(url)) throw invalid(name, 'an absolute http or https URL', text);
  return url;
}

/** Path and query, with the bare `?` that `pathname + search` would drop. */
export function pathAndQuery(url: URL): string {
  const { href, pathname, search } = url;
  if (search) return pathname + search;
  const fragment = href.indexOf('#');
  return href[(fragment < 0 ? href.length : fragment) - 1] === '?' ? `${pathname}?` : pathname;
}

/** The URL as a server sees it: no credentials and no fragment. */
export function wireUrl(url: URL): string {
  return url.origin + pathAndQuery(url);
}

/** Leaves a `%` that starts no escape as it is. https://url.spec.whatwg.org/#percent-decode */
export function percentDecode(text: string): Buffer {
  const decode = (_escape: string, hex: string): string => String.fromCharCode(Number.parseInt(hex, 16));
  return Buffer.from(
    Buffer.from(text)
      .toString('latin1')
      .replace(/%([\da-f]{2})/gi, decode),
    'latin1',
  );
}

/** A URL's hostname as sockets and certificates write it: an IPv6 address has no brackets. */
export function unbracketed(hostname: string): string {
  return hostname.startsWith('[') ? hostname.slice(1, -1) : hostname;
}

/** A host and a port as a URL or a CONNECT request writes them. */
export function authorityOf(host: string, port: number | string): string {
  return `${host.includes(':') ? `[${unbracketed(host)}]` : host}:${port}`;
}

/** A path and query with the path's doubled slashes merged, as servers read it. */
export function mergeSlashes(target: string): string {
  return target.replace(/^[^?]*/, (path) => path.replace(/\/{2,}/g, '/'));
}
