import { randomBytes } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import {
  DEFAULT_PLACEHOLDER,
  type Issuer,
  PSEUDONYM_DIGITS,
  pseudonym,
  type RedactOptions,
} from '../redact/stand-ins.js';
import { copyOf } from '../support/text.js';

/** The table of issued stand-ins holds this many characters, which is some 200,000 links. */
const MOST_ISSUED = 32_000_000;
/** The name of the parameter, or of the folder, that ends a part of a URL. */
const LAST_NAME = /[\w.-]{0,32}[=/]$/;

const placeAfter = (before: string): string => LAST_NAME.exec(before.slice(-33))?.[0] ?? '';
const escapeRegExp = (text: string): string => text.replace(/[^\w-]/g, '\\$&');

/** Remembers the stand-ins that a gate has put in links, so that it can request the URL that the site wrote. */
export class IssuedStandIns implements Issuer {
  private readonly placeholder: string;
  private readonly randomKey = randomBytes(32);
  private readonly pattern: RegExp;
  /** Each address as a URL spells it, by the end of its stand-in. A pseudonym also has an entry for each place. */
  private readonly spellings = new LRUCache<string, string>({
    maxSize: MOST_ISSUED,
    sizeCalculation: (spelling, key) => spelling.length + key.length + 32,
  });

  constructor({ placeholder = DEFAULT_PLACEHOLDER }: RedactOptions = {}) {
    this.placeholder = placeholder;
    const whole = copyOf(placeholder);
    const inUrls = [whole, encodeURI(whole), encodeURIComponent(whole), whole.replace(/[^!-~]+/g, encodeURI)];
    const ours = inUrls.map(escapeRegExp).join('|');
    this.pattern = new RegExp(`(?:${ours})(-[\\da-f]{${PSEUDONYM_DIGITS}})(-\\d+)?`, 'g');
  }

  /** For a gate with no `pseudonymKey`. Each spelling gets its own stand-in, since each makes another URL. */
  pseudonymFor(spelling: string): string {
    return pseudonym(this.placeholder, this.randomKey, spelling);
  }

  /** `before` is the part of the link before the address, or null for an address that is in no link. */
  remember(standIn: string, spelling: string, before: string | null): void {
    const key = copyOf(standIn.slice(this.placeholder.length));
    const inUrl = copyOf(spelling).replace(before === null ? /.+/s : /[^!-~]+/g, encodeURIComponent);
    if (before !== null) this.spellings.set(copyOf(placeAfter(before) + key), inUrl);
    if (before === null || !this.spellings.has(key)) this.spellings.set(key, inUrl);
  }

  /** Puts back each address that it knows. `unknown` is the first stand-in that is left, which must not be sent. */
  restore(url: string): { url: string; unknown: string | null } {
    if (this.placeholder === DEFAULT_PLACEHOLDER && !url.includes(DEFAULT_PLACEHOLDER)) return { url, unknown: null };
    const restored = url.replace(this.pattern, (standIn, digits: string, number = '', offset: number) => {
      const place = placeAfter(url.slice(0, offset));
      const find = (key: string): string | undefined => this.spellings.get(place + key) ?? this.spellings.get(key);
      // The number is a key's, or else the site's own.
      return find(digits + number) ?? find(digits)?.concat(number) ?? standIn;
    });
    return { url: restored, unknown: DEFAULT_FORMS.exec(restored)?.[0] ?? null };
  }
}

const DEFAULT_FORMS = new RegExp(`${DEFAULT_PLACEHOLDER}(?:-[\\da-f]{${PSEUDONYM_DIGITS}})?`);
