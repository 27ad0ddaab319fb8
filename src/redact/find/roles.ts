import { createHash } from 'node:crypto';
import type { Syntax } from '../media-type.js';
import { PSEUDONYM_DIGITS } from '../stand-ins.js';
import { MAILBOX_HOST } from './address.js';
import { matchesAt } from './patterns.js';

// What an address does where it stands: it may be an identifier, a key or part of a link. Those must stay distinct.

const QUOTE = `["']?`;
const OPENING = `${QUOTE}(?:</\\w{1,6}>)?[:=](?:</\\w{1,6}>)?\\s{0,32}\\[?\\s{0,32}${QUOTE}`;
const LINK_TAG = '(?:<a\\s[^<>]{0,256}>)?';

/** Each is what stands before an identifier. */
const PLACES = [
  `(?:message|content|msg)[-_]?id${OPENING}<?${LINK_TAG}`,
  // A CV has references too, but only mail puts them straight into angle brackets.
  `(?:in[-_]?reply[-_]?to|references|supersedes)${OPENING}(?:<[^\\s<>]{1,128}>[\\s,]{0,16}){0,4}<${LINK_TAG}`,
  `(?:in[-_]?reply[-_]?to|ical_?uid)${OPENING}`,
  // Links to list archives.
  `//(?:(?:lore|lkml|patchwork)\\.kernel\\.org|(?:[\\w-]+\\.)?(?:msgid\\.link|public-inbox\\.org)|inbox\\.[\\w.-]+|mid\\.[\\w.-]+|postgr\\.es)(?:/[\\w.-]+){0,3}/[\\w=+.$~-]*`,
  '/(?:message-id(?:/flat|/raw)?|msgid-search|d/msgid/[\\w.-]+)/[\\w=+.$~-]*',
  'marc\\.info/\\?i=|\\b(?:mid|news):',
];
const BEFORE_IDENTIFIER = new RegExp(`$(?<=${PLACES.join('|')})`, 'iy');
/** In capitals, since LDAP's `uid` is a person's. */
const BEFORE_UID = /$(?<=(?:^|[\n\r])(?:UID|RELATED-TO)(?:;[^\n:]{1,64})?: ?)/y;
/** RSS has `guid`, and Atom and JSON Feed have `id`. The address may be only the end of one, as in a `tag:` URI. */
const BEFORE_FEED_ID =
  /$(?<=(?:<(?:\w{1,16}:)?(?:guid|id)(?:\s[^<>]{0,128})?>\s{0,32}(?:<!\[CDATA\[\s{0,32})?|"(?:guid|id)"\s{0,8}:\s{0,8}")[^\s"<>]{0,160})/y;
const BETWEEN_IDENTIFIERS = /^>(?:[\s,"']|<[^\s<>@]{1,128}>)*<$/;

/** Mere words and separators, or a header or a key whose name is no identifier's. */
const BEFORE_OTHER = /(?<=[\w,;] |\w,"?|\w\r?[\n\t]|mailto:|(?<![\w%&\\=-])(?:From|To|Cc|"e?mail"): ?"?|[a-z] <)/y;

/** A quick test of the text as written, which spares most addresses the full one. */
export const mayLeadToIdentifier = (text: string, start: number): boolean => !matchesAt(BEFORE_OTHER, text, start);

/** `mail` is a Message-ID or a calendar's UID. Any JSON can have an `id`, so a `feed` one is less sure. */
export type IdentifierKind = 'mail' | 'feed';

/** What kind of identifier an address after this text is, if any. */
export function identifierAfter(before: string): IdentifierKind | null {
  const isAfter = (pattern: RegExp): boolean => matchesAt(pattern, before, before.length);
  if (isAfter(BEFORE_IDENTIFIER) || isAfter(BEFORE_UID)) return 'mail';
  return isAfter(BEFORE_FEED_ID) ? 'feed' : null;
}

/** A name, with perhaps a year or a number in it. Programs put a hyphen before their numbers, as in `post-1001`. */
const PERSONAL = /^(?:\d{1,2}(?=\p{L}{3}))?\p{L}[\p{L}\p{M}'._+-]{0,39}(?:(?<!-)\d{1,8}[\p{L}._]{0,12})?@/u;
const UNIVERSITY = /\.(?:edu|(?:ac|edu)\.[a-z]{2})$/i;

/** Whether an identifier could be just a person's address. Mail services and universities give out mere numbers too. */
export function mayBePersonal(address: string): boolean {
  const at = address.lastIndexOf('@');
  const host = address.slice(at + 1);
  const isNumberedMailbox = UNIVERSITY.test(host) && /^\d{5,10}@/.test(address);
  return PERSONAL.test(address) || isNumberedMailbox || (at <= 30 && MAILBOX_HOST.test(host));
}

/** Whether this gap after an identifier leads to the next of a list, whose header may be far back. */
export const separatesIdentifiers = (gap: string): boolean => BETWEEN_IDENTIFIERS.test(gap);

const REST_OF_QUOTED_KEY = /^(?:(?:[^"\\\n]|\\.)*"|[^"\n]*\\"|[^'"\n]*')\s*:/;
const REST_OF_YAML_KEY = /^[^\n#]*?:(?:\s|$)/;
const COLON = /^:(?:\s|$)/;
const LINE_START = /(?:^|\n)[ -]{0,32}$/;

/** `likely` is a line of plain text that would be a key if the text were YAML. */
export function keyAround(before: string, after: string, syntax: Syntax): 'certain' | 'likely' | null {
  if (!after.includes(':')) return null;
  if (REST_OF_QUOTED_KEY.test(after) || (syntax === 'yaml' && REST_OF_YAML_KEY.test(after))) return 'certain';
  return syntax === 'text' && COLON.test(after) && LINE_START.test(before) ? 'likely' : null;
}

/** What stands before an address, back to the nearest character that no URL holds. */
const START_OF_TOKEN = /$(?<=((?:href|src|action) ?= ?["']?)?([^\s"'<>`]*))/iy;
/** The first of these tells. A comma, a bar or a last semicolon before any query parts the cells of a row. */
const KIND_OF_TOKEN = /(mailto:|\/cdn-cgi\/l\/email-protection#)|\/[^,|]*(?<!;)$|[?&][\w.%[\]-]*=|^\?|^(?:href|src)=/i;

/** Whether an address after this text is part of something that a client may request. */
export function leadsToLink(before: string): boolean {
  START_OF_TOKEN.lastIndex = before.length;
  const [, attribute, token = ''] = START_OF_TOKEN.exec(before) ?? [];
  const kind = KIND_OF_TOKEN.exec(token.replace(/^href=(?=mailto:)/i, ''));
  return kind ? !kind[1] : attribute !== undefined;
}

/** Keeps memory flat. An identifier that comes back after this many others may get a new number. */
const MOST_REMEMBERED = 100_000;

/** Of one size, and unlike a slice of the text, it keeps no more of the body in memory. */
const digestOf = (identifier: string): string =>
  createHash('sha256')
    .update(identifier)
    .digest()
    .toString('hex', 0, PSEUDONYM_DIGITS / 2);

/** Gives the suffixes that keep one body's keys and identifiers distinct, where one placeholder would merge them. */
export class Numbering {
  private keys = 0;
  private personal = 0;
  /** When the recent ones fill up, they become the older ones. */
  private recent = new Map<string, string>();
  private older = new Map<string, string>();

  /** Whether a suffix is the same in every body and run. */
  static isStable(suffix: string): boolean {
    return suffix.length > PSEUDONYM_DIGITS;
  }

  /** The first of those that are only likely to be keys needs no number. */
  forKey(key: 'certain' | 'likely'): string {
    this.keys++;
    return key === 'likely' && this.keys === 1 ? '' : `-${this.keys}`;
  }

  /** An identifier keeps its suffix wherever it is quoted later, in any place. */
  forAddress(address: string, isIdentifier: boolean): string {
    if (!isIdentifier && this.recent.size === 0) return '';
    const digest = digestOf(address);
    const known = this.recent.get(digest) ?? this.older.get(digest);
    if (known === undefined && !isIdentifier) return '';
    const suffix = known ?? this.forIdentifier(address, digest);
    if (this.recent.size >= MOST_REMEMBERED) [this.older, this.recent] = [this.recent, new Map()];
    this.recent.set(digest, suffix);
    return suffix;
  }

  /** A digest is the same in every body and run. But it would let a guess at a person's address be tested. */
  private forIdentifier(address: string, digest: string): string {
    if (!mayBePersonal(address)) return `-${digest}`;
    return ++this.personal === 1 ? '' : `-${this.personal}`;
  }
}
