import type { Downloaded } from '../../gate/download.js';
import { firstHeader, isSuccess } from '../../http/message.js';
import { LONGEST_VALUE } from '../../signals/tags.js';
import { isHttp, wireUrl } from '../../support/url.js';
import { type Tree, textWithin } from './tree.js';

// Tells a refresh that is meant as a redirect from one that reloads a page, or ends a session after a while.
// https://html.spec.whatwg.org/multipage/semantics.html#shared-declarative-refresh-steps

const REFRESH = /^\s*(\d+|(?=\.))[\d.]*(?:\s*[;,]|\s)\s*(?:url\s*=\s*)?(?:"([^"]*)|'([^']*)|(.*))/is;

/** Nobody could read a page in this time. */
const AT_ONCE_SECONDS = 1;
/** A notice such as "This page has moved" is short, and is shown for a few seconds. */
const NOTICE = { seconds: 10, characters: 500 };

/** The page that a `Refresh` header or its meta tag leads to, or null if this page is the one to read. */
export function refreshTarget({ url, status, headers }: Downloaded, { root, refresh, baseHref }: Tree): URL | null {
  const header = firstHeader(headers, 'refresh');
  const value = header ?? refresh?.attributes.content ?? '';
  const [, seconds, double, single, bare] = REFRESH.exec(value) ?? [];
  const reference = (double ?? single ?? bare)?.trim();
  // An error stays an error, and a site's bot challenge is never passed by its refresh.
  if (!reference || value.length >= LONGEST_VALUE || !isSuccess(status)) return null;

  const base = (header === undefined && URL.parse(baseHref ?? '', url.href)) || url;
  const target = URL.parse(reference, base.href);
  if (!target || !isHttp(target) || wireUrl(target) === wireUrl(url)) return null;
  // Many whole pages send a visitor who runs no scripts to a page that only asks for them.
  const isForAll = header !== undefined || refresh?.parent?.name !== 'noscript';
  const isNotice = (): boolean => textWithin(root).replace(/\s+/g, ' ').length <= NOTICE.characters;
  const follows = (isForAll && Number(seconds) <= AT_ONCE_SECONDS) || (Number(seconds) <= NOTICE.seconds && isNotice());
  return follows ? new URL(wireUrl(target)) : null;
}
