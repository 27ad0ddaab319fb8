import { createHmac } from 'node:crypto';
import { domainToASCII } from 'node:url';
import { aBoolean, anArrayOf, aString, type Check, checkFields, expecting } from '../support/expect.js';

// What takes the place of an address, and the options that choose it. A gate can undo the stand-ins in links.

export const DEFAULT_PLACEHOLDER = 'email-withheld';

export interface RedactOptions {
  /**
   * The body's Content-Type, which tells its charset and its syntax. A gate uses each response's own.
   * @example redactEmails(bytes, { contentType: 'text/html; charset=Shift_JIS' })
   */
  contentType?: string | undefined;
  /**
   * What stands in for an address, inserted as it is. The default, `email-withheld`, needs no escaping
   * in HTML, XML, JSON, YAML, CSV or a URL.
   * @example redactEmails(text, { placeholder: 'hidden' })
   */
  placeholder?: string | undefined;
  /**
   * A secret that gives each address a stable pseudonym, the same in all its spellings, such as
   * `email-withheld-3f9a1c0b7d2e4a68`. Whoever has the key can test a guessed address.
   * @example redactEmails(text, { pseudonymKey: process.env.PSEUDONYM_KEY })
   */
  pseudonymKey?: string | Uint8Array | undefined;
  /**
   * Addresses and domains to spare, in any case. `*.example.org` spares the domains under that one.
   * @example redactEmails(text, { keep: ['security@example.org', 'lists.example.org'] })
   */
  keep?: readonly string[] | undefined;
  /**
   * Spares Message-IDs and calendar UIDs, which have the form of an address.
   * @example redactEmails(mbox, { keepIdentifiers: true })
   */
  keepIdentifiers?: boolean | undefined;
}

export const aKey: Check = (value, name) => {
  if ((typeof value === 'string' || value instanceof Uint8Array) && value.length > 0) return;
  // Unlike other options, a wrong secret is not quoted back.
  throw new TypeError(`Invalid ${name}: expected a string or bytes, not empty`);
};

export const anAddressOrDomain: Check = expecting(
  'an address, a domain or *.domain',
  (value) => typeof value === 'string' && /^(?:[^\s@*,]*@|\*\.)?[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]*$/u.test(value),
);

export const aRedactOptions: Check = (value, name) =>
  checkFields(value, name, {
    contentType: aString,
    placeholder: aString,
    pseudonymKey: aKey,
    keep: anArrayOf(anAddressOrDomain),
    keepIdentifiers: aBoolean,
  });

/** 64 bits: two of a hundred million addresses are unlikely to share one. */
export const PSEUDONYM_DIGITS = 16;

/** The one spelling of an address or a domain: lower case, with the domain as it goes on the wire. */
function canonical(address: string): string {
  const lower = address.normalize('NFC').toLowerCase().replaceAll('’', "'");
  const domainStart = lower.lastIndexOf('@') + 1;
  const domain = lower.slice(domainStart);
  return lower.slice(0, domainStart) + ((/[^ -~]/.test(domain) && domainToASCII(domain)) || domain);
}

export function pseudonym(placeholder: string, key: Buffer, text: string): string {
  return `${placeholder}-${createHmac('sha256', key).update(text).digest('hex').slice(0, PSEUDONYM_DIGITS)}`;
}

/** Whoever issues the stand-ins of a body's links, and remembers them so that the links can be followed. */
export interface Issuer {
  /** The stand-in for an address in a link, where there is no `pseudonymKey`. */
  pseudonymFor(spelling: string): string;
  /** `before` is the text on the address's line before it, or null for an address that is in no link. */
  remember(standIn: string, spelling: string, before: string | null): void;
}

/** Decides what stands in for each address. */
export class StandIns {
  private readonly placeholder: string;
  private readonly key: Buffer | null;
  private readonly kept: ReadonlySet<string>;
  private readonly keptSuffixes: readonly string[];
  private readonly keepsIdentifiers: boolean;

  constructor(options: RedactOptions) {
    const { placeholder = DEFAULT_PLACEHOLDER, pseudonymKey, keep = [], keepIdentifiers = false } = options;
    this.keepsIdentifiers = keepIdentifiers;
    this.placeholder = placeholder;
    this.key = pseudonymKey === undefined ? null : Buffer.from(pseudonymKey);
    // A placeholder that looks like an address must survive a second pass.
    const spared = placeholder.includes('@') ? [...keep, placeholder] : keep;
    this.kept = new Set(spared.map((entry) => canonical(entry.replace(/^@/, ''))));
    this.keptSuffixes = keep.filter((entry) => entry.startsWith('*.')).map((entry) => `.${canonical(entry.slice(2))}`);
  }

  get arePseudonyms(): boolean {
    return this.key !== null;
  }

  /** Null for an address that is spared. */
  for(address: string, isIdentifier: boolean): string | null {
    if (isIdentifier && this.keepsIdentifiers) return null;
    if (this.kept.size > 0 && this.spares(canonical(address))) return null;
    return this.key ? pseudonym(this.placeholder, this.key, canonical(address)) : this.placeholder;
  }

  /** True if no other text gets this one's stand-in, so that as a key it needs no number. */
  isDistinct(written: string, address: string): boolean {
    return this.arePseudonyms && written === canonical(address);
  }

  private spares(address: string): boolean {
    const domain = address.slice(address.lastIndexOf('@') + 1);
    return this.kept.has(address) || this.kept.has(domain) || this.keptSuffixes.some((end) => domain.endsWith(end));
  }
}
