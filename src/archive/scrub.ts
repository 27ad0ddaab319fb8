import { LRUCache } from 'lru-cache';
import { isSecret, Scrubber, WITHHELD } from '../gate/scrub.js';
import type { HeaderMap } from '../http/message.js';
import { redactEmails } from '../redact/index.js';
import type { RedactOptions } from '../redact/stand-ins.js';
import type { ArchiveRow, Spared } from './types.js';

// What only an archive has to withhold: a response's headers, and the addresses in a run's own settings. URLs and
// robots.txt go through the gate's own scrubber.

/** Each URL of a Link header. */
export const LINK_TARGET: RegExp = /(?<=<)[^<>]*(?=>)/g;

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
