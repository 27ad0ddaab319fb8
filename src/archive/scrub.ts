import { createHmac } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { isSecret, Scrubber, WITHHELD } from '../gate/scrub.js';
import { type HeaderMap, headerNamed } from '../http/message.js';
import { redactEmails } from '../redact/index.js';
import type { RedactOptions } from '../redact/stand-ins.js';
import type { ArchiveRow, Spared } from './types.js';

// What only an archive has to withhold: a response's headers, the addresses in a run's own settings, and all of a
// request's headers. URLs and robots.txt go through the gate's own scrubber.

/** Keeps only a cookie's name. A cookie may have no name, and then the text before any `=` is part of its value. */
export function withoutCookieValue(setCookie: string): string {
  const name = /^([^=;]+)=+[^=;]/.exec(setCookie)?.[1];
  return name === undefined ? WITHHELD : `${name}=${WITHHELD}`;
}

export class HeaderScrubber {
  /** A site sends most of its headers again with each page, and to search them anew would cost more than the page. */
  private readonly cleanValues: LRUCache<string, string>;

  constructor(scrubber: Scrubber) {
    this.cleanValues = new LRUCache({
      max: 1000,
      maxSize: 1024 * 1024,
      sizeCalculation: (clean, value) => 1 + clean.length + value.length,
      memoMethod: (value) => scrubber.text(value, 'latin1'),
    });
  }

  all(headers: HeaderMap): HeaderMap {
    const clean: HeaderMap = Object.create(null);
    for (const [name, value] of Object.entries(headers)) {
      if (Array.isArray(value)) clean[name] = value.map((item) => this.one(name, item));
      else if (value !== undefined) clean[name] = this.one(name, String(value));
    }
    return clean;
  }

  one(name: string, value: string): string {
    if (name === 'set-cookie') return this.cleanValues.memo(withoutCookieValue(value));
    return isSecret(name, value) && !name.startsWith('access-control-') ? WITHHELD : this.cleanValues.memo(value);
  }
}

const HOST_OF_ENTRY = /^(?:[a-z]+:\/\/)?[^/?#]*/i;
/** The wildcards stay, so that an entry covers no less than before. */
const BETWEEN_WILDCARDS = /(?:[^*$]|\$(?!$))+/g;
const ENTRIES_PER_SEARCH = 100;

/**
 * Scrubs a list of places. The defaults of redaction spare no address, and leave each entry one that can be read again.
 * The host is not scrubbed, since it could pass for part of an address.
 */
export function scrubEntries(entries: readonly string[], scrubber: Scrubber = new Scrubber({})): string[] {
  const scrubEntry = (entry: string): string => {
    const host = HOST_OF_ENTRY.exec(entry)?.[0] ?? '';
    return host + entry.slice(host.length).replace(BETWEEN_WILDCARDS, (text) => scrubber.text(text));
  };
  const clean: string[] = [];
  for (let at = 0; at < entries.length; at += ENTRIES_PER_SEARCH) {
    const some = entries.slice(at, at + ENTRIES_PER_SEARCH);
    // Few entries hold an address, and one search of many costs little more than a search of one.
    const paths = some.flatMap((entry) => entry.replace(HOST_OF_ENTRY, '').match(BETWEEN_WILDCARDS) ?? []).join(' ');
    clean.push(...(scrubber.text(paths) === paths ? some : some.map(scrubEntry)));
  }
  return clean;
}

/** What a run's redaction lets pass. A single address is noted as its pseudonym under the archive's salt. */
export function describeSpared(salt: string, { keep = [], placeholder, keepIdentifiers }: RedactOptions): Spared {
  const isAddress = (entry: string): boolean => entry.indexOf('@') > 0;
  const pseudonyms = [...keep, placeholder ?? ''].filter(isAddress).map((address) => {
    return /email-withheld-[0-9a-f]{16}/.exec(redactEmails(address, { pseudonymKey: salt }))?.[0] ?? [];
  });
  return {
    domains: keep.filter((entry) => !isAddress(entry)),
    addresses: [...new Set(pseudonyms.flat())],
    identifiers: keepIdentifiers ?? false,
  };
}

// A row notes where its URL was scrubbed, so that an audit knows which parts of it are true.

type Spans = ArchiveRow['scrubbed'];

/** The span in which two URLs differ. It is widened to separators, so that it gives away no letter of the original. */
function differingPart(original: string, shown: string): [number, number] {
  const [before, after] = [original, shown].map((text) => text.split(/(?<=[/?=;])|(?=[/?;])/)) as [string[], string[]];
  const most = Math.min(before.length, after.length);
  let [head, tail] = [0, 0];
  while (head < most && before[head] === after[head]) head++;
  while (head + tail < most && before.at(-1 - tail) === after.at(-1 - tail)) tail++;
  return [after.slice(0, head).join('').length, after.slice(0, after.length - tail).join('').length];
}

/** Where the URL that is shown differs from the true one. Outside these spans the two are the same text. */
export function scrubbedSpans(url: string, shown: string): Spans {
  const [originals, parts] = [url.split('&'), shown.split('&')];
  if (originals.length !== parts.length) return [differingPart(url, shown)];
  const spans: Spans = [];
  let offset = 0;
  for (const [index, part] of parts.entries()) {
    const original = originals[index] as string;
    if (part !== original) spans.push(differingPart(original, part).map((at) => offset + at) as [number, number]);
    offset += part.length + 1;
  }
  return spans;
}

/** Format 1 noted no spans. This takes each segment or value with a default stand-in, or else all after the origin. */
export function guessSpans(shown: string): Spans {
  const pathAt = shown.indexOf('/', 'https://'.length) + 1;
  const spans: Spans = [];
  for (const { 0: part, index } of shown.matchAll(/[^/?&=]+/g)) {
    if (index >= pathAt && part.includes(WITHHELD)) spans.push([index, index + part.length]);
  }
  return spans.length > 0 ? spans : [[pathAt, shown.length]];
}

export function formatSpans(spans: Spans): string {
  return spans.map((span) => span.join('..')).join(' ');
}

export function parseSpans(cell: string): Spans {
  return [...cell.matchAll(/(\d+)\.\.(\d+)/g)].map(([, start, end]) => [Number(start), Number(end)]);
}

// A key is a salted hash. It lets a row tell two URLs or two headers apart without showing either.

const KEY_LENGTH = 32;
/** Enough to tell a URL's few variants apart. */
const HEADER_KEY_LENGTH = 6;
/** Thousands of accounts may ask for one URL, and no two may pass for one. */
const CREDENTIALS_KEY_LENGTH = 16;
/** `fetch` sends these where other clients send nothing. */
const NO_PREFERENCE = /^\*(?:\/\*)?$/;

/** Each URL of a Link header. */
export const LINK_TARGET: RegExp = /(?<=<)[^<>]*(?=>)/g;

export function keyOf(salt: string, text: string): string {
  return createHmac('sha256', salt).update(text).digest('hex').slice(0, KEY_LENGTH);
}

/** The same for any two sets of options that redact alike. */
export function redactionKey(salt: string, options: RedactOptions): string {
  const { contentType, placeholder, pseudonymKey, keep = [], keepIdentifiers = false } = options;
  const secret = pseudonymKey && Buffer.from(pseudonymKey).toString('hex');
  const spared = keep.map((entry) => entry.toLowerCase()).sort();
  return keyOf(salt, JSON.stringify([contentType, placeholder, secret, spared, keepIdentifiers]));
}

/** In a variant, this name stands for all of a request's credentials. No header can have it. */
export const CREDENTIALS = '(credentials)';
/** These look like credentials, but do not tell the site whose page to send. */
const NO_CREDENTIAL = /^(?:proxy-.*|signature(?:-input|-agent)?|idempotency-key|sec-.*)$/;

function headerValue(request: HeaderMap, name: string): string {
  if (name !== CREDENTIALS) return [headerNamed(request, name) ?? []].flat().join(', ').trim();
  return Object.keys(request)
    .map((each) => each.toLowerCase())
    .filter((each) => isSecret(each, '') && !NO_CREDENTIAL.test(each) && headerValue(request, each))
    .sort()
    .map((each) => `${each}: ${headerValue(request, each)}`)
    .join('\n');
}

function headerKey(salt: string, request: HeaderMap, name: string): string {
  const value = headerValue(request, name).replace(NO_PREFERENCE, '');
  return value && keyOf(salt, value).slice(0, name === CREDENTIALS ? CREDENTIALS_KEY_LENGTH : HEADER_KEY_LENGTH);
}

/** The names in a response's Vary, in lower case. */
export function varyOf({ vary = '' }: HeaderMap): string[] {
  const names = String(vary).toLowerCase().split(',');
  return names.map((name) => name.trim()).filter((name) => /^[\w*-]+$/.test(name));
}

/**
 * A request's variant: the headers that chose its answer, as `name=key`. Many sites go by Accept and by credentials,
 * and do not say so in Vary.
 */
export function variantOf(salt: string, request: HeaderMap, response: HeaderMap): string {
  const names = new Set(['accept', ...varyOf(response), CREDENTIALS]);
  return [...names].map((name) => `${name}=${headerKey(salt, request, name)}`).join(' ');
}

export function headersOfVariant(variant: string): string[] {
  return variant.match(/[^ =]+(?==)/g) ?? [];
}

/** The key of these headers' credentials, or '' if they have none. */
export function accountOfRequest(salt: string, request: HeaderMap): string {
  return headerKey(salt, request, CREDENTIALS);
}

/** The same key, from a variant. Null if its release did not note credentials. */
export function accountOfVariant(variant: string): string | null {
  return variant.split(` ${CREDENTIALS}=`)[1] ?? null;
}

/** The headers of a variant for which this request has another value. */
export function differingHeaders(salt: string, variant: string, request: HeaderMap): string[] {
  const pairs = variant.split(' ').map((pair) => pair.split('=') as [string, string]);
  return pairs.filter(([name, key]) => name === '*' || key !== headerKey(salt, request, name)).map(([name]) => name);
}
