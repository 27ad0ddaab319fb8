import { parseDictionary, parseList } from 'structured-headers';
import type { HeaderMap, ResponseHead } from '../http/message.js';
import { ANONYMOUS } from './buckets.js';
import { ageMs, dateOf, isOverloaded, LONGEST_PAUSE_MS, msUntil, retryAfterMs, SECONDS, textOf } from './responses.js';

// The rate limits that a response's headers publish. The RateLimit field follows
// https://datatracker.ietf.org/doc/draft-ietf-httpapi-ratelimit-headers/, and the other headers are custom.

/** How many requests an account has left in one window of time. */
export interface Allowance {
  /** Null if the site names none, and then every request of the account draws on it. */
  bucket: string | null;
  /** Tells it from the account's other allowances, such as a second's from a month's. */
  id: string;
  remaining: number;
  /** Null if the site does not say. */
  resetMs: number | null;
}

export interface Rate {
  requests: number;
  perMs: number;
}

export interface PublishedLimits {
  allowances: Allowance[];
  /** The named buckets that the request drew on. */
  buckets: string[];
  /** A limit of which the site does not say what is left. */
  rate: Rate | null;
  concurrency: number | null;
}

/** Each allowance is kept in memory, and a site can send any number. */
const MOST_ALLOWANCES = 8;
const LONGEST_NAME = 64;

const MS_PER_UNIT: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };
const DURATION_PART = /(\d+(?:\.\d+)?)(ms|[smhd])/g;
const DURATION = new RegExp(`^(?:${DURATION_PART.source})+$`);

/** Larger numbers in a reset header are times since 1970, in seconds and then in milliseconds. */
const LEAST_EPOCH_SECONDS = 1e8;
const LEAST_EPOCH_MS = 1e11;

/** Reads seconds from now, a duration such as `6m0s`, a time since 1970 or a date. Anything else gives NaN. */
function msIn(value: string, headers: HeaderMap): number {
  if (DURATION.test(value)) {
    const parts = [...value.matchAll(DURATION_PART)];
    return parts.reduce((ms, [, count, unit = '']) => ms + Number(count) * Number(MS_PER_UNIT[unit]), 0);
  }
  if (!SECONDS.test(value))
    return msUntil(/^\d{4}-\d\d-\d\dT/.test(value) ? Date.parse(value) : dateOf(value), headers);
  const number = Number(value);
  if (number < LEAST_EPOCH_SECONDS) return number * 1000;
  return msUntil(number < LEAST_EPOCH_MS ? number * 1000 : number, headers);
}

/** A count may have parameters, as in `76;w=21600`. Anything but a count gives NaN. */
function countIn(value: string): number {
  return Number(/^(\d+)(?:\.\d+)?(?:;|$)/.exec(value)?.[1]);
}

/** Such as `x-ratelimit-remaining`, `x-ratelimit-remaining-requests` and `anthropic-ratelimit-requests-remaining`. */
const REMAINING_HEADER = /rate-?limit.*-remaining/;

/** The allowances in a `…-remaining` header and its `…-reset`. Each may list several windows. */
function allowancesInPair(name: string, headers: HeaderMap): Allowance[] {
  const textFor = (word: string): string => String(headers[name.replace('remaining', word)] ?? '').trim();
  const counts = textFor('remaining').split(/\s*,\s*/);
  // A single reset may be a date, which has a comma of its own.
  const valuesOf = (word: string): string[] => (counts.length > 1 ? textFor(word).split(/\s*,\s*/) : [textFor(word)]);
  const [resets, limits] = [valuesOf(textFor('reset') ? 'reset' : 'reset-after'), valuesOf('limit')];
  const bucket = textOf(headers, 'x-ratelimit-resource') || textOf(headers, 'x-ratelimit-bucket') || null;
  return counts.flatMap((count, index) => {
    // Beside other windows, a limit of 0 means that this one is unlimited.
    if (counts.length > 1 && limits[index] === '0') return [];
    const reset = resets[index];
    return { bucket, id: `${name} ${index}`, remaining: countIn(count), resetMs: reset ? msIn(reset, headers) : null };
  });
}

/** Draft 07 has a dictionary, and later drafts a list with an item for each bucket. */
function allowancesInField(field: string): Allowance[] {
  const numberIn = (value: unknown): number => (typeof value === 'number' && value >= 0 ? value : Number.NaN);
  const allowance = (bucket: string | null, remaining: unknown, seconds: unknown): Allowance => ({
    bucket,
    id: 'ratelimit',
    remaining: Math.floor(numberIn(remaining)),
    resetMs: seconds === undefined ? null : numberIn(seconds) * 1000,
  });
  try {
    if (!/^[a-z]+=/.test(field)) {
      return parseList(field).map(([name, limit]) => allowance(String(name), limit.get('r'), limit.get('t')));
    }
    const limit = parseDictionary(field);
    return [allowance(null, limit.get('remaining')?.[0], limit.get('reset')?.[0])];
  } catch {
    // A field that cannot be parsed is ignored (https://www.rfc-editor.org/rfc/rfc9651#section-4.2).
    return [];
  }
}

function allowancesIn(head: ResponseHead, names: readonly string[]): Allowance[] {
  const { headers } = head;
  // Retry-After outranks the time at which a limit resets.
  const longestMs = retryAfterMs(head) || LONGEST_PAUSE_MS;
  return names
    .flatMap((name) => {
      if (name === 'ratelimit') return allowancesInField(String(headers.ratelimit));
      return REMAINING_HEADER.test(name) ? allowancesInPair(name, headers) : [];
    })
    .filter(({ remaining, resetMs }) => Number.isFinite(remaining) && !Number.isNaN(resetMs))
    .slice(0, MOST_ALLOWANCES)
    .map(({ bucket, id, remaining, resetMs }) => ({
      bucket: bucket?.slice(0, LONGEST_NAME) ?? null,
      id: `${id} ${bucket ?? ''}`.slice(0, 2 * LONGEST_NAME),
      remaining,
      resetMs: resetMs && Math.max(0, Math.min(resetMs, longestMs)),
    }));
}

function rateIn(headers: HeaderMap): Rate | null {
  const textFor = (word: string): string =>
    textOf(headers, `x-rate-limit-${word}`) || textOf(headers, `x-ratelimit-${word}`);
  const [requests, perMs] = [countIn(textFor('limit')), msIn(textFor('interval'), headers)];
  return requests > 0 && perMs > 0 ? { requests, perMs: Math.min(perMs, LONGEST_PAUSE_MS) } : null;
}

const namesOfLimits = (headers: HeaderMap): string[] => Object.keys(headers).filter((name) => name.includes('limit'));

/** Null if the response publishes none. One from a cache tells of another time and perhaps another client. */
function publishedLimits(head: ResponseHead): PublishedLimits | null {
  const { headers } = head;
  const names = namesOfLimits(headers);
  if (names.length === 0 || ageMs(head) > 0) return null;
  const allowances = allowancesIn(head, names);
  const buckets = [...new Set(allowances.flatMap(({ bucket }) => bucket ?? []))].sort();
  // A count with a reset says more than a rate does, so the rate is read only without one.
  const rate = allowances.some(({ resetMs }) => resetMs !== null) ? null : rateIn(headers);
  const concurrency = countIn(textOf(headers, 'x-concurrency-limit')) || null;
  return allowances.length > 0 || rate || concurrency ? { allowances, buckets, rate, concurrency } : null;
}

/** How long until every allowance that the response calls spent has reset, or 0. */
export function spentForMs(head: ResponseHead): number {
  const spent = publishedLimits(head)?.allowances.filter(({ remaining }) => remaining === 0) ?? [];
  return Math.max(0, ...spent.map(({ resetMs }) => resetMs ?? 0));
}

/** True for an error that a spent limit explains, even if a cache has kept it. */
export function isOverLimit(head: ResponseHead): boolean {
  if (head.status !== 403 && head.status !== 429) return false;
  return allowancesIn(head, namesOfLimits(head.headers)).some(({ remaining }) => remaining === 0);
}

/** What an answer asks of later requests. */
export interface Restraint {
  /** For the account of its request. */
  limits: PublishedLimits | null;
  /** How long Retry-After holds every request to the host, or 0. */
  pauseMs: number;
  /** It is a 429 or a 503 that names neither a wait nor the limit that was passed. */
  needsBackoff: boolean;
}

/**
 * Retry-After and an overload hold the whole host, unless the answer blames the anonymous limit. Everybody at an
 * address spends that one together, so it says nothing about an account.
 */
export function restraintOf(head: ResponseHead, sender: { readonly account: string | null }): Restraint {
  const limits = publishedLimits(head);
  const pauseMs = retryAfterMs(head);
  const spent = limits?.allowances.filter(({ remaining }) => remaining === 0) ?? [];
  const blamesAnonymous = limits !== null && isOverLimit(head) && sender.account === ANONYMOUS;
  if (blamesAnonymous && pauseMs > 0) {
    limits.allowances.push({ bucket: null, id: 'retry-after', remaining: 0, resetMs: pauseMs });
    return { limits, pauseMs: 0, needsBackoff: false };
  }
  const isExplained = spent.some(({ bucket, resetMs }) => (bucket ? resetMs !== 0 : blamesAnonymous && resetMs));
  return { limits, pauseMs, needsBackoff: pauseMs === 0 && isOverloaded(head.status) && !isExplained };
}
