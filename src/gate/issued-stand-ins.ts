import { randomBytes } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import {
  DEFAULT_PLACEHOLDER,
  type Issuer,
  PSEUDONYM_DIGITS,
  pseudonym,
  type RedactOptions,
} from '../redact/stand-ins.js';
import { joined } from '../support/bytes.js';
import { copyOf } from '../support/text.js';

// What a gate remembers of the addresses that it has withheld. A link with a stand-in can then still be followed, and
// a stand-in is kept from overwriting the address on the site that it came from.

/** The table of issued stand-ins holds this many characters, which is some 200,000 links. */
const MOST_ISSUED = 40_000_000;
const MOST_SOURCES = 200_000;
/** Shorter base64 would be found by chance in an image. */
const SHORTEST_BASE64 = 10;

const DEFAULT_FORMS = new RegExp(`${DEFAULT_PLACEHOLDER}(?:-[\\da-f]{${PSEUDONYM_DIGITS}})?`);

/** The name of the parameter, or of the folder, that ends a part of a URL. */
const LAST_NAME = /[\w.-]{0,32}[=/]$/;
/** The end of a text, back to the nearest character that no URL holds. */
const LAST_TOKEN = /$(?<=([^\s"'<>`]*))/y;
/** What a token may hold before a URL: the earlier cells of a row, or the label of a Markdown link. */
const BEFORE_URL = /^[^?]*[,;|(](?=https?:\/\/)/i;
/** A link names a host only if two slashes come before any other slash, and before any query. */
const SCHEME_AND_HOST = /^[^/?]*?((?:https?:)?\/\/[^/?#]+)[/?#]/i;

const lastNameIn = (before: string): string => LAST_NAME.exec(before.slice(-33))?.[0] ?? '';
/** It takes far less memory than the origin itself. Two origins that share one can only cause a refusal. */
const checksumOf = (origin: string): number => crc32(origin) | 0;
const escapeRegExp = (text: string): string => text.replace(/[^\w-]/g, '\\$&');

/** Matches comments too, so that a tag inside one is passed over. */
const COMMENT_OR_BASE = /<!--.*?(?:-->|$)|<base\s(?:[^<>]*?\s)?href\s*=\s*["']?\s*([^\s"'<>]+)/gis;

/** The origin of a page's relative links: https://html.spec.whatwg.org/multipage/urls-and-fetching.html#document-base-url */
function baseOriginOf(page: URL, html: readonly Uint8Array[]): string {
  for (const [, href] of joined(html).toString('latin1').matchAll(COMMENT_OR_BASE)) {
    if (href) return (URL.parse(href, page.href) ?? page).origin;
  }
  return page.origin;
}

/** The start of a link, up to its host, given the text up to some point in the link. Undefined for a relative link. */
function schemeAndHostIn(before: string): string | undefined {
  LAST_TOKEN.lastIndex = before.length;
  const link = (LAST_TOKEN.exec(before)?.[1] ?? '').replace(BEFORE_URL, '');
  return SCHEME_AND_HOST.exec(link)?.[1];
}

/** The text in base64, at each of the three offsets. A character that also holds bits of a neighbour is left out. */
function inBase64(text: string): string[] {
  return [0, 1, 2].map((offset) => {
    const bytes = Buffer.from(' '.repeat(offset) + text);
    return bytes.toString('base64').slice(Math.ceil((offset * 4) / 3), Math.floor((bytes.length * 4) / 3));
  });
}

export class IssuedStandIns {
  /** Each way in which a request's body may write the placeholder. */
  readonly writings: readonly string[];
  readonly placeholder: string;
  private readonly randomKey = randomBytes(32);
  private readonly pattern: RegExp;
  /**
   * Each address as a URL spells it, by the origin that it may go back to and the end of its stand-in. One pseudonym
   * can stand for several spellings, so it also has an entry for each parameter or folder that it has followed.
   */
  private readonly spellings = new LRUCache<string, string>({
    maxSize: MOST_ISSUED,
    sizeCalculation: (spelling, key) => spelling.length + key.length + 32,
  });
  /** The origins from which an address has been withheld. When the recent ones fill up, they become the older ones. */
  private sources = { recent: new Set<number>(), older: new Set<number>() };

  constructor({ placeholder = DEFAULT_PLACEHOLDER }: RedactOptions = {}) {
    this.placeholder = placeholder;
    const text = copyOf(placeholder);
    const inForm = String(new URLSearchParams({ '': text })).slice(1);
    const inUrls = [encodeURI(text), encodeURIComponent(text), text.replace(/[^!-~]+/g, encodeURI), inForm];
    const escaped = [...new Set([text, ...inUrls, JSON.stringify(text).slice(1, -1)])];
    this.writings = [...escaped, ...inBase64(text).filter(({ length }) => length >= SHORTEST_BASE64)];
    const ours = escaped.map(escapeRegExp).join('|');
    this.pattern = new RegExp(`(?:${ours})(-[\\da-f]{${PSEUDONYM_DIGITS}})(-\\d+)?`, 'g');
  }

  /**
   * Takes note of the stand-ins in the body of `page`. One that is in no link may go back to the page's own origin.
   * `html` has the start of the body by the time that a link is found, if it may hold a `<base>`.
   */
  issuerFor(page: URL, html: readonly Uint8Array[] = []): Issuer {
    let base: string | undefined;
    const originOfLink = (before: string): string => {
      base ??= baseOriginOf(page, html);
      return URL.parse(schemeAndHostIn(before) ?? '/', base)?.origin ?? '';
    };
    return {
      pseudonymFor: (spelling) => pseudonym(this.placeholder, this.randomKey, spelling),
      remember: (standIn, spelling, before) => {
        const end = standIn.slice(this.placeholder.length);
        const origin = before === null ? page.origin : originOfLink(before);
        const key = copyOf(`${origin} ${end}`);
        const inUrl = copyOf(spelling).replace(before === null ? /.+/s : /[^!-~]+/g, encodeURIComponent);
        if (before !== null) this.spellings.set(copyOf(`${origin} ${lastNameIn(before)}${end}`), inUrl);
        if (before === null || !this.spellings.has(key)) this.spellings.set(key, inUrl);
      },
    };
  }

  /** Puts back each address that may go to the URL's origin. `unknown` is the first stand-in that is left. */
  restore(url: string): { url: string; unknown: string | null } {
    if (this.placeholder === DEFAULT_PLACEHOLDER && !url.includes(DEFAULT_PLACEHOLDER)) return { url, unknown: null };
    const restored = url.replace(this.pattern, (standIn, digits: string, number = '', offset: number) => {
      const { origin } = new URL(url);
      const name = lastNameIn(url.slice(0, offset));
      const find = (end: string): string | undefined =>
        this.spellings.get(`${origin} ${name}${end}`) ?? this.spellings.get(`${origin} ${end}`);
      // A number after the digits is one that the redactor gave to a key, or else it is the site's own text.
      return find(digits + number) ?? find(digits)?.concat(number) ?? standIn;
    });
    return { url: restored, unknown: DEFAULT_FORMS.exec(restored)?.[0] ?? null };
  }

  noteWithheldFrom(origin: string): void {
    // An empty placeholder leaves nothing to look for.
    if (!this.placeholder) return;
    const { recent } = this.sources;
    recent.add(checksumOf(origin));
    if (recent.size >= MOST_SOURCES) this.sources = { recent: new Set(), older: recent };
  }

  hasWithheldFrom(origin: string): boolean {
    return Object.values(this.sources).some((origins) => origins.has(checksumOf(origin)));
  }
}
