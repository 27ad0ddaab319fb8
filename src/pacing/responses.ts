import type { HeaderMap, ResponseHead } from '../http/message.js';
import { firstHeader } from '../http/message.js';
import CHALLENGES from './challenges.json';

// What a response's head asks of later requests.

/** However long a site asks us to wait, it is asked again after a day. */
export const LONGEST_PAUSE_MS: number = 24 * 60 * 60 * 1000;

/** NaN for anything but an HTTP date. */
export function dateOf(header: string): number {
  // The asctime form names no zone, and Date.parse would take it for local time (https://www.rfc-editor.org/rfc/rfc9110#section-5.6.7).
  return /^[a-z]{3}.*\d\d:\d\d/i.test(header) ? Date.parse(header.replace(/(:\d\d \d{4})$/, '$1 GMT')) : Number.NaN;
}

/** True for the statuses by which a site says that it is asked too often. */
export function isOverloaded(status: number): boolean {
  return status === 429 || status === 503;
}

export const SECONDS: RegExp = /^\d+(?:\.\d+)?$/;

/** Times in headers are by the server's clock, which may differ from ours. */
export function msUntil(time: number, headers: HeaderMap): number {
  return time - (dateOf(firstHeader(headers, 'date') ?? '') || Date.now());
}

export function textOf(headers: HeaderMap, name: string): string {
  return firstHeader(headers, name)?.trim() ?? '';
}

/** How long a cache has held the response (https://www.rfc-editor.org/rfc/rfc9111#section-5.1). */
export function ageMs({ headers }: ResponseHead): number {
  const age = textOf(headers, 'age');
  return SECONDS.test(age) ? Number(age) * 1000 : 0;
}

/** NaN if the header is absent or makes no sense (https://www.rfc-editor.org/rfc/rfc9110#section-10.2.3). */
function retryAfterIn(headers: HeaderMap): number {
  const value = textOf(headers, 'retry-after');
  return SECONDS.test(value) ? Number(value) * 1000 : msUntil(dateOf(value), headers);
}

/** How much longer Retry-After asks us to wait, in milliseconds, or 0. It counts at any status. */
export function retryAfterMs(head: ResponseHead): number {
  if (head.headers['retry-after'] === undefined) return 0;
  const ms = retryAfterIn(head.headers) - ageMs(head);
  return ms > 0 ? Math.min(ms, LONGEST_PAUSE_MS) : 0;
}

/** True for an error that says "not now" by its status or its Retry-After. */
export function saysLater({ status, headers }: ResponseHead): boolean {
  return isOverloaded(status) || (status >= 400 && !Number.isNaN(retryAfterIn(headers)));
}

/** The vendor whose header marks a response as a bot challenge, or null. In the table, null values mean any. */
export function challengerOf(headers: HeaderMap): string | null {
  for (const { vendor, header, values } of CHALLENGES) {
    const value = headers[header];
    if (value === undefined) continue;
    const given = String(value)
      .toLowerCase()
      .split(/\s*,\s*/);
    if (!values || values.some((known) => given.includes(known))) return vendor;
  }
  return null;
}
