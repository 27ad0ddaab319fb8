import { DEFAULT_PLACEHOLDER } from '../stand-ins.js';
import {
  type AtSign,
  type Candidate,
  type Found,
  hasKnownEnding,
  isGeneric,
  readAtSign,
  readDomain,
  readLocalPart,
  type Span,
  type Surroundings,
  type Verdict,
} from './address.js';
import { isChanceInText } from './chance.js';
import { Excerpt, type Wrapping } from './decode.js';
import { isLookAlike, mayBeLookAlike } from './look-alikes.js';
import { ahead, behind, END_OF_HOST, INLINE_MARKUP } from './patterns.js';
import { type IdentifierKind, identifierAfter, mayLeadToIdentifier, separatesIdentifiers } from './roles.js';
import { judgeSpeltOut, readInBrackets, withAllNames } from './spelt-out.js';

// Start here. This is how the address in `<p>Ask ann&#64;example.org</p>` is found:
//
// 1. marks.ts finds `&#64;` at offset 10. That is a mark: a place where an at sign may stand.
// 2. marks.ts also says which text is in sight of the mark. Here it is the whole line.
// 3. decode.ts undoes the escapes in that text, which gives `<p>Ask ann@example.org</p>`.
// 4. address.ts reads the candidate there: the at sign, the domain `example.org`, and the local part `ann`.
// 5. look-alikes.ts would keep it after `ssh ` or `https://user:`. Had it been `ann at example.org`, spelt-out.ts
//    would have judged it instead, and had tags split it, `findThroughMarkup` would have joined it first.
// 6. The address runs from index 7 to 22 of the decoded text, which is offset 7 to 26 of the text as written.
//
// An *offset* is always a place in the text as written, and an *index* a place in decoded text. The rules of steps 4
// and 5 know only indexes, and the scanner, which puts the stand-in in place, knows only offsets.

/** What an earlier pass left, with its pseudonym or its numbers. */
const STAND_INS = new RegExp(`^(?:${DEFAULT_PLACEHOLDER}(?:-[\\da-f]+){0,2})+$`);

function asFound({ local, at, domain }: Candidate, isDoubtful: boolean): Found | null {
  if (STAND_INS.test(local.name)) return null;
  const isSpaced = at.form === 'bare' && at.end - at.start === ' at '.length;
  return { address: `${local.name}@${domain.name}`, start: local.start, end: domain.end, isDoubtful, isSpaced };
}

function judge(candidate: Candidate): Verdict {
  if (candidate.at.form !== 'sign') return judgeSpeltOut(candidate);
  return !isLookAlike(candidate) && (candidate.domain.dots !== 'spaced' || judgeSpeltOut(candidate));
}

function readWellFormed(around: Surroundings, at: AtSign): Candidate | null {
  const domain = readDomain(around.text, at.end);
  const local = domain && readLocalPart(around, at, domain);
  const candidate = domain && local && { around, local, at, domain };
  return candidate && (withAllNames(candidate) ?? candidate);
}

/** From the mark on, which is at the hyphen of `data-cfemail` or at the link's `#`. */
const cloudflareAttribute = ahead(`-cfemail"? ?[=:] ?["']?(?=[\\da-f]{6})|(?<=protection)#(?=[\\da-f]{8})`, 'i');
const hexBytes = ahead('(?:[\\da-f]{2})+', 'i');

/** Cloudflare writes a key byte, and then the address with each byte XORed with it. */
function readCloudflare(text: string, index: number): Found | null {
  const attribute = cloudflareAttribute(text, index);
  if (!attribute) return null;
  const start = index + attribute.length;
  const hex = hexBytes(text, start) ?? '';
  const [key = 0, ...bytes] = Buffer.from(hex, 'hex');
  const [address = '', query = ''] = Buffer.from(bytes.map((byte) => byte ^ key))
    .toString()
    .split('?');
  // A link to share a page has a subject and no address.
  if (attribute.endsWith('#') && !/@|%40/.test(address + query)) return null;
  return { address: address.replace('%40', '@'), start, end: start + hex.length };
}

function findInText(around: Surroundings, index: number): Found | null {
  const at = readAtSign(around, index);
  if (!at) return readCloudflare(around.text, index);
  const candidate = readWellFormed(around, at);
  const verdict = candidate !== null && judge(candidate);
  const bracketed = verdict === true ? null : readInBrackets(around, at);
  if (bracketed) return asFound(bracketed, false);
  return candidate && verdict ? asFound(candidate, verdict === 'doubtful') : null;
}

const ALL_MARKUP = new RegExp(INLINE_MARKUP, 'gi');

/** Markup that seldom ends a word: an element that starts with a dot, a chance to break the line, React's separator. */
const JOINT = '<\\w{1,6}>\\.(?:</\\w{1,6}>)?|\\.?(?:<wbr ?/?>|<!-- ?-->)\\.?';
const afterJoint = behind(`\\w(?:${JOINT})`);
const beforeJoint = ahead(`(?:${JOINT})\\w`);

/** Whether an address that was found may be only part of one that markup splits. */
function touchesJoint(text: string, { start, end }: Span): boolean {
  return Boolean(afterJoint(text, start) || beforeJoint(text, end));
}

/** A run of an address's characters from the mark, then markup, then more of them. */
const CHARACTER = '[^\\s<>"\':/]';
const beforeMarkup = ahead(`(?:@|at) ?[^\\s<>"':/]{0,80} ?${INLINE_MARKUP}{1,8} ?${CHARACTER}`, 'i');
const afterMarkup = behind(`${CHARACTER} ?${INLINE_MARKUP}{1,8}${CHARACTER}{0,64} ?[[({<]?`, 'i');

/** How far from the mark markup is looked for. Each mark of a crowded line costs this much. */
const MARKUP_REACH = 400;

/** Reads the text as a browser shows it, without its inline markup, and reports the markup within the address. */
function findThroughMarkup(around: Surroundings, index: number): Found | null {
  if (!around.text.includes('<')) return null;
  if (!beforeMarkup(around.text, index) && !afterMarkup(around.text, index)) return null;
  const from = Math.max(0, index - MARKUP_REACH);
  const markup: Span[] = [];
  const text = around.text.slice(from, index + MARKUP_REACH).replace(ALL_MARKUP, (tag, place: number) => {
    markup.push({ start: from + place, end: from + place + tag.length });
    return '';
  });
  if (markup.length === 0 || markup.some(({ start, end }) => start <= index && index < end)) return null;

  const withMarkup = (shown: number): number =>
    markup.reduce((place, { start, end }) => (start <= place ? place + end - start : place), from + shown);
  const hiddenBefore = markup.reduce((sum, { start, end }) => (end <= index ? sum + end - start : sum), 0);
  const shown: Surroundings = {
    text,
    spaced: around.spaced,
    spellingOf: (place) => around.spellingOf(withMarkup(place)),
    isPassed: (place) => around.isPassed(withMarkup(place)),
  };
  const found = findInText(shown, index - from - hiddenBefore);
  if (!found) return null;
  const [start, end] = [withMarkup(found.start), withMarkup(found.end - 1) + 1];
  return { ...found, start, end, markup: markup.filter((span) => span.start > start && span.end < end) };
}

/** Highlighted code has `a@b.weight` in pieces, and a profile has a name beside a handle such as `@ann.dev`. */
function isCredibleInPieces({ address }: Found): boolean {
  return /^[A-Z][a-z]+@/.test(address) ? isGeneric(address) : hasKnownEnding(address);
}

/** The address that the mark at this index belongs to, if it belongs to one. */
function findAddress(around: Surroundings, index: number): Found | null {
  const found = findInText(around, index);
  if (found && isChanceInText(around, found)) return null;
  if (found && !touchesJoint(around.text, found)) return found;
  const split = findThroughMarkup(around, index);
  return split?.markup?.length && isCredibleInPieces(split) ? split : found;
}

/** A simple address with a separator on each side, and so with no escape, markup or URL around it. */
const PLAIN = new RegExp(
  [
    `(?<=(?:(?<!=\\r?)\\n|[,"<]|">|[\\w:,;] |\\w\\t|"mailto:)([A-Za-z\\d](?:\\.?[\\w+-]){0,31}))`,
    '@((?:[a-z][a-z\\d-]{0,62}\\.){1,4}(?:com|org|net|edu|gov|[a-z]{2}))',
    `(?=[,">)\\t]|[;.]?\\r?\\n[^ \\t]|; |\\. [A-Z]|</(?:a|td|li|p)>(?!\\.)| (?!dot)[a-z\\d])`,
  ].join(''),
  'y',
);
const NOT_PLAIN = new RegExp(`[-_]dot[-_]|${DEFAULT_PLACEHOLDER}`, 'i');

/** A shortcut for text that is dense with addresses. It finds nothing that the rules would not, several times as fast. */
function findPlain(text: string, mark: number, inSight: Span): Found | null {
  PLAIN.lastIndex = mark;
  const match = PLAIN.exec(text);
  if (!match) return null;
  const [, name = '', host = ''] = match;
  const [start, end] = [mark - name.length, mark + 1 + host.length];
  const address = text.slice(start, end);
  if (start < inSight.start || NOT_PLAIN.test(address) || mayBeLookAlike(text, start, name, host)) return null;
  return { address, start, end };
}

const PLAIN_HOST = new RegExp(`(?:@|[aA][tT](?: |[-_]{1,2})|40)([A-Za-z\\d-][\\w.-]{0,128})(?=${END_OF_HOST})`, 'y');

/** A shortcut for most marks of a real page. A host with no escapes can be read before anything has been decoded. */
function lacksDomain(text: string, mark: number, inSight: Span): boolean {
  PLAIN_HOST.lastIndex = mark;
  const host = PLAIN_HOST.exec(text)?.[1];
  return (
    host !== undefined &&
    PLAIN_HOST.lastIndex <= inSight.end &&
    !/-2e|^-+$|\.$/i.test(host) &&
    readDomain(host, 0) === null
  );
}

/** Decoding starts this much earlier, to be in step with the escapes by the time that it counts. */
export const RUN_UP = 160;
const MOST_DECODED_AHEAD = 16_384;
/** How far before an identifier its header or its link may start, and how far before its line. */
const HEADER_REACH = 64;
const IDENTIFIER_REACH = 320;

const REWRITTEN = { '-': /-(?=[\dA-F]{2})/g, '*': /\*(?=[\da-f]{2})/gi };
const signOfRewriting = behind('[-*](?:25)?');
/** A hyphen is common, so another escape must show what it is. For an asterisk, a URL is enough. */
const AFTER_REWRITTEN = {
  '-': behind('-(?:25)?(?:3[ADF]|7C|26)[^\\s"<>]{1,256}?'),
  '*': behind('(?:\\w=|:/|\\*(?:25)?(?:3[ADF]|7C))[^\\s"<>]{1,768}?', 'i'),
};

/** Applies the rules, which read decoded text, to one text as it is written. All places here are offsets in that. */
export class Finder {
  readonly wrapping: Wrapping;
  readonly text: string;
  private readonly spaced: ReadonlySet<string>;
  private excerpt: Excerpt | null = null;
  private readonly restored: { '-'?: Finder; '*'?: Finder } = {};

  constructor(text: string, wrapping: Wrapping, spaced: ReadonlySet<string> = new Set()) {
    this.spaced = spaced;
    this.text = text;
    this.wrapping = wrapping;
  }

  /** The address at a mark. The rules see the text `inSight`, and know that it has been dealt with up to `passed`. */
  addressAt(mark: number, inSight: Span, passed: number): Found | null {
    const plain = findPlain(this.text, mark, inSight);
    if (plain || lacksDomain(this.text, mark, inSight)) return plain;
    const sign = this.text[mark] === '4' && signOfRewriting(this.text, mark)?.[0];
    if (sign === '-' || sign === '*') return this.inRewrittenLink(mark, sign, inSight);
    const excerpt = this.decode(inSight);
    const first = excerpt.indexAt(inSight.start);
    const around = {
      text: excerpt.plain.slice(first, excerpt.indexAt(inSight.end)),
      spellingOf: (index: number): string => excerpt.spellingOf(first + index),
      isPassed: (index: number): boolean => excerpt.startOf(first + index) < passed,
      spaced: this.spaced,
    };
    const found = findAddress(around, excerpt.indexAt(mark) - first);
    const asWritten = ({ start, end }: Span): Span => ({
      start: excerpt.startOf(first + start),
      end: excerpt.endBefore(first + end),
    });
    if (!found) return null;
    if (found.markup) found.markup = found.markup.map(asWritten);
    return Object.assign(found, asWritten(found));
  }

  /** What kind of identifier the address at `start` is, if any, given where the last one ended. */
  identifierAt(start: number, inSight: Span, lastEnd: number): IdentifierKind | null {
    const from = Math.max(0, start - IDENTIFIER_REACH, inSight.start - HEADER_REACH);
    if (lastEnd < from && !mayLeadToIdentifier(this.text, start)) return null;
    const excerpt = this.decode(inSight);
    const decoded = (offset: number): string => excerpt.plain.slice(excerpt.indexAt(offset), excerpt.indexAt(start));
    return lastEnd >= from && separatesIdentifiers(decoded(lastEnd)) ? 'mail' : identifierAfter(decoded(from));
  }

  /** Mail filters rewrite a link with `-` or `*` in place of each `%`, as in `?u=a-3Fto-3Dida-40example.org`. */
  private inRewrittenLink(mark: number, sign: '-' | '*', inSight: Span): Found | null {
    if (!AFTER_REWRITTEN[sign](this.text, mark)) return null;
    this.restored[sign] ??= new Finder(this.text.replace(REWRITTEN[sign], '%'), this.wrapping);
    const found = this.restored[sign].addressAt(mark, inSight, 0);
    return found && hasKnownEnding(found.address) ? found : null;
  }

  private decode(inSight: Span): Excerpt {
    const { excerpt, text } = this;
    const start = Math.max(0, inSight.start - RUN_UP);
    // No escape runs past the end of a line.
    const end = text[inSight.end] === '\n' ? inSight.end : Math.min(text.length, inSight.end + RUN_UP);
    if (excerpt && excerpt.start <= start && excerpt.end >= end) return excerpt;
    // Where marks keep coming, each excerpt reaches further than the last, so that little is decoded twice.
    const extra =
      excerpt && excerpt.end > inSight.start ? Math.min(excerpt.end - excerpt.start, MOST_DECODED_AHEAD) : 0;
    this.excerpt = new Excerpt(text, start, end + extra, this.wrapping);
    return this.excerpt;
  }
}
