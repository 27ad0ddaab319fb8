// Where to look for addresses. A mark is a place where an at sign may stand, in any spelling, and finding the marks is
// all the work that most text needs. No address goes past the end of a line, so the line around a mark says how much
// text the rules may see, and how much a stream may let go.

import type { MediaType, Syntax } from '../media-type.js';
import { DATA_URL, HEX_PICTURE, JSON_KEY } from '../text/encoded.js';
import { OTHER_SIGNS } from './address.js';
import type { Wrapping } from './decode.js';
import { behind, END_OF_HOST, INLINE_MARKUP, INLINE_NAME, matchesAt } from './patterns.js';
import { createSieve, type SieveRow } from './sieve.js';

/** The marks at which the wrapping can change. */
const TRANSFER_ENCODING = /(?<=transfer-)encoding:/iy;
const CARD_EDGE = /(?<=[\n\r](?:BEGIN|END):|^(?:\xef\xbb\xbf|\ufeff)?BEGIN:)VCA(?=RD|LENDAR)/y;
const CARD_START = /(?<=BEGIN:)/y;

const SOFT_BREAK = /(?<==)[\n\r]|(?<==\r)\n/y;
/** A line break at the very end may yet turn out to be a fold. */
const FOLD = /\r?\n(?:[ \t]|$)|\r$/y;

const AFTER_ENCODED_WORD = /(?<=\?[BQ]\?[^\s?]{0,256}\?=\r?)/iy;

const AFTER_SECTION = /(?<=;\r?)(?<=\*\d{1,3}\*?=[^\n;]{0,200};\r?)/y;

export function initialWrapping({ syntax }: MediaType): Wrapping {
  if (syntax === 'card') return 'folded';
  return syntax === 'text' ? 'maybe-quoted' : 'none';
}

/** The wrapping from this mark on, or null if it is not one of the marks that tell. */
export function wrappingFrom(line: string, mark: number, current: Wrapping, initial: Wrapping): Wrapping | null {
  if (matchesAt(TRANSFER_ENCODING, line, mark)) {
    return /^encoding:\s*quoted-printable/i.test(line.slice(mark)) ? 'quoted-printable' : initial;
  }
  if (!matchesAt(CARD_EDGE, line, mark)) return null;
  if (current === 'quoted-printable' || current === 'none') return current;
  return matchesAt(CARD_START, line, mark) ? 'folded' : initial;
}

/** Whether the line goes on after the line break at this offset. */
function isWrapped(text: string, offset: number, wrapping: Wrapping): boolean {
  if (wrapping === 'none') return false;
  // After an encoded word, or a section of a parameter, the header's next line may go on with its text.
  const mayGoOn = matchesAt(AFTER_ENCODED_WORD, text, offset) || matchesAt(AFTER_SECTION, text, offset);
  if (mayGoOn) return matchesAt(FOLD, text, offset);
  return matchesAt(SOFT_BREAK, text, offset) || (wrapping === 'folded' && matchesAt(FOLD, text, offset));
}

const LINE_BREAK = /[\n\r]/;
/** In JSON, a key's colon may be on a later line. */
const BREAK_AFTER_STRING = /(?<="\s{0,64})/y;

/**
 * Finds the line around each mark of a text, in order. No address goes past the end of a line.
 * It looks at each character once, however many marks a line has.
 */
export class Lines {
  private readonly text: string;
  private readonly syntax: Syntax;
  private start = 0;
  private lastMark = 0;
  /** No line ends between the last mark and this offset. */
  private searchedTo = 0;

  constructor(text: string, syntax: Syntax) {
    this.text = text;
    this.syntax = syntax;
  }

  /** Where the mark's line starts, or `least` if that is earlier or the line may continue another. */
  startBefore(mark: number, least: number, wrapping: Wrapping): number {
    const from = Math.max(least, this.lastMark);
    const length = this.text.slice(from, mark).lastIndexOf('\n');
    if (length >= 0) this.start = isWrapped(this.text, from + length, wrapping) ? 0 : from + length + 1;
    this.lastMark = mark;
    return Math.max(least, this.start);
  }

  /** Where the mark's line ends for good, or null if that is not before `most`. */
  endAfter(mark: number, most: number, wrapping: Wrapping): number | null {
    const { text } = this;
    for (this.searchedTo = Math.max(this.searchedTo, mark); this.searchedTo < most; this.searchedTo++) {
      const length = text.slice(this.searchedTo, most).search(LINE_BREAK);
      if (length < 0) break;
      const end = this.searchedTo + length;
      this.searchedTo = end;
      const continues = this.syntax === 'json' && matchesAt(BREAK_AFTER_STRING, text, end);
      if (!continues && !isWrapped(text, end, wrapping)) return end;
    }
    this.searchedTo = most;
    return null;
  }
}

/** The end of an object, or of a tag that no address runs through. Other brackets could be those of `<dot>` or `{at}`. */
const CLOSER = new RegExp(
  `(?<=["/])\\}|(?<=</(?!${INLINE_NAME}|a>)\\w{1,16}|<(?!${INLINE_NAME}|!|img|a )[^<>]{1,256}["/])>`,
  'iy',
);
const GAP_BETWEEN_WORDS = / (?<=[a-z]{4}[.,]? )(?=[a-z]{4})/iy;
const MAY_OPEN_A_LOCAL_PART = /["{<&%=\\\xef\uff02\uff5b]/;

/** The offset, from `least` to `end`, before which no address that is marked from `end` on can start. */
export function lastSafeCut(text: string, least: number, end: number, wrapping: Wrapping): number {
  let gap = -1;
  let cut = end;
  for (; cut > least; cut--) {
    const character = text[cut - 1];
    if ((character === '\n' || character === '\r') && !isWrapped(text, cut - 1, wrapping)) break;
    if ((character === '>' || character === '}') && matchesAt(CLOSER, text, cut - 1)) break;
    if (character === ' ' && gap < 0 && matchesAt(GAP_BETWEEN_WORDS, text, cut - 1)) gap = cut;
  }
  // A local part in quotes or braces can hold spaces.
  return gap > 0 && !MAY_OPEN_A_LOCAL_PART.test(text.slice(cut, gap)) ? gap : cut;
}

/** Whatever an address can be written with: its characters, escapes, soft line breaks, inline markup and "[at]". */
const WORD_PART = [
  // An unfinished tag, a string that may be a key, and a domain in Chinese, which has no spaces to end a word.
  '<[^<>\\0-\\x08\\x0e-\\x1f]{0,200}$|(?<=@[\\w.-]{1,128})"\\s{0,64}$|@[\\x80-\\uffff.]{1,96}$',
  ' ?[[({<]? ?(?:(?<![a-z])(?:at|dot)|@) ?[\\])}>]? ?|[[({]',
  `=\\r?\\n|=\\r|${INLINE_MARKUP}`,
  "[\\w.+%@&#;\\\\=?*$'/-]\\0{0,3}|[\\xc2-\\xdf][\\x80-\\xbf]?|[\\xc0-\\u052f](?![\\x80-\\xbf])|\\xef(?:\\xbc\\xa0?)?|＠",
].join('|');
const lastWord = behind(`(?:${WORD_PART}){0,320}`, 'i');

/** Where the text's last word starts, which more text may yet make an address. */
export function startOfLastWord(text: string, wrapping: Wrapping): number {
  // In a card, the next line may go on with the word.
  const end = wrapping === 'folded' ? text.trimEnd().length : text.length;
  return end - (lastWord(text, end)?.length ?? 0);
}

/** No mark, with what is looked at after it, is longer than this. */
export const LONGEST_MARK = 96;

/** The rules would keep a path through a list too, as in `items@byDate.0.title`, but some pages have thousands. */
const PATH_WITH_INDEX = '@[a-z]{1,32}[A-Z]\\w{0,32}\\.\\d{1,2}\\.[\\w.]{1,96}(?<!\\.(?:com|org|net|edu|gov))\\\\?"';

/** A host of one label, as in the rules of CSS. */
const ONE_LABEL = `(?:(?![-_](?:dot|DOT))[\\w-]){1,64}(?:${END_OF_HOST})`;

/** After `@`: a range, or a word or a version that ends with no dot in any spelling. */
const NO_DOMAIN = [
  ONE_LABEL,
  '[\\^~*$]|&lt;(?![!/]|span)|[\\w-]{0,64}&gt;/',
  ` ?[\\w-]{0,64}(?:["',/:;@\`]|\\n[^ \\t]|</(?:(?!${INLINE_NAME})\\w|\\w+>(?:[ ,)]|\\.\\s|\\.?</(?:p|li)>)))`,
  '[\\w-]{1,64} (?:[a-ce-z|]|--)',
  '\\d{1,16}\\.[\\d.x]{1,32}(?:[\\s"\',/:;@`]|</)',
].join('|');
/** Before `@`: anything but a space or a separator, or else a word and a space, a fold, or a word and inline markup. */
const MAY_END_LOCAL_PART = `[^\\t>,: ]|[\\w}\\x80-\\uffff] |\\n[ \\t]|[\\w;.\\x80-\\uffff]${INLINE_MARKUP}{1,6}`;

/** The rules would keep a git remote too, but it is the commonest thing that looks like an address in a manual. */
const GIT_REMOTE = '(?<=ssh://git)@[\\w.-]{1,64}[:/][\\w~][^\\s@]{0,32}/|(?<=[\\s">]git)@[\\w.-]{1,64}:\\w';
/** In angle brackets, the host can be anything. */
const IN_BRACKETS = '(?<=(?:<|&lt;|u003[cC])[\\w.+-]{1,64} ?)@';

const PICTURED = `(?<=(?:alt|ALT)=\\\\?["']? ?[[(]?)@`;

/** Texinfo doubles the at sign. */
const DOUBLED = '(?<=\\w)@@(?=[\\w-]{1,64}\\.\\w)';

/** After `&`: the at sign, the word "at", or the `%4` of `%40`. */
const AT_ENTITY = [
  'commat;|auml;t[)\\]}]|#0{0,6}(?:64|65312|65131)|#x(?:ff20|fe6b)',
  '#97;(?:t|&#116;)|#x61;(?:t|&#x74;)',
  '(?:#37|#x25|percnt);(?:40|&#52;|&#x34;)',
].join('|');

/** After `at`: the end of its brackets in some spelling, markup but for a manual's `<code>`, or a word with some spelling of a dot after it. */
const AFTER_AT = [
  ' ?[\\])}>&%=\\\\\\x80-\\uffff]|[-_*]',
  `(?! <code) ?</?${INLINE_NAME}|(?<=alt=["'] ?at)`,
  ' [\\w-]{1,64}(?:\\.[\\w=&%\\\\\\x80-\\uffff]|,[\\w.,]{2,24}[>&]|[>&%=\\\\\\x80-\\uffff]| ?[[({<_]| -?dot)',
].join('|');

/** The `40` of `%40`, `=40`, `\x40`, `\u0040`, `&#x40;` and their kin. */
const ESCAPED_SIGN = `(?<=[%=x]|(?:[%=x]|u00)25|%2525|[ux{]0{0,6})40(?!["'/?]|&amp;\\w+=|${ONE_LABEL})`;
/** A mail filter writes `-40` or `*40` in a link. A UUID has such digits too. */
const REWRITTEN_SIGN = '(?<=\\w[-*](?:25)?)40(?![\\da-f]{2}-[\\da-f]{4})(?=[a-z\\d][\\w*-]{0,64}(?:\\.|[-*]2E)[a-z])';
const AT_SIGN = `(?=@(?!${NO_DOMAIN}))(?!${GIT_REMOTE}|${PATH_WITH_INDEX})(?:(?<=^|${MAY_END_LOCAL_PART})|(?<= )(?=@[ \\])}>]))`;
const OTHER_SIGN = new RegExp(`(?<=\\w ?)(?<!\\b(?:if|while|function) ?)(?:${OTHER_SIGNS})\\w`, 'y');

/**
 * Every kind of mark. `window` is what the sieve looks for: the character before the mark, the mark's own, and up to
 * three more, in any case. `pattern` is then tried at the mark. A lane changes only the speed. It also lets mixtures
 * of its windows through, so they are grouped such that the mixtures spell nothing that is common.
 */
const MARKS: readonly SieveRow[] = [
  // The at sign, and the word.
  { lane: 0, window: /.@/, pattern: new RegExp(`${AT_SIGN}|${IN_BRACKETS}|${PICTURED}|${DOUBLED}`, 'y') },
  {
    lane: 1,
    window: /[^ad-z=/.]at[ \])}>&%=\\_*<"'\x80-\xff-]/,
    pattern: new RegExp(`(?<=[^a-z=/.]|%[57]b|%3c|u003c)at(?=${AFTER_AT})`, 'iy'),
  },
  // Its escapes.
  {
    lane: 2,
    window: /[%=xu{05*-]40/,
    pattern: new RegExp(`${ESCAPED_SIGN}|${REWRITTEN_SIGN}`, 'iy'),
  },
  { lane: 2, window: /.&[#acp][0369xmuoe][\dfpmr]/, pattern: new RegExp(`&(?:amp;|#38;){0,3}(?:${AT_ENTITY})`, 'iy') },
  { lane: 3, window: /.%[2b][56c][%2bc]/, pattern: /%(?:25){0,3}(?:bc%(?:25){0,3}a0|26(?:%23(?:64|x40)|commat))/iy },
  {
    lane: 2,
    window: /.\\[u1x][f02][fe06]/,
    pattern: new RegExp(`\\\\(?:uff20|ufe6b|100|u0025\\\\u0034|(?:u00|x)26(?:amp;){0,3}(?:${AT_ENTITY}))`, 'iy'),
  },
  { lane: 4, window: /=bc=a/, pattern: /BC=A0/y },
  { lane: 3, window: /<64>/, pattern: /(?<=E<)64>/iy },
  // Its full-width forms in UTF-8, and its names in other languages.
  { lane: 3, window: /.\xef[\xbc\xb9][\xa0\xab]/, pattern: /\xef(?:\xbc\xa0|\xb9\xab)/y },
  { lane: 1, window: /[\w ][([]a[)\]r]/, pattern: OTHER_SIGN },
  { lane: 3, window: /[\w ][([]ch[ei]/, pattern: OTHER_SIGN },
  { lane: 1, window: / \(\) /, pattern: OTHER_SIGN },
  { lane: 0, window: /[([{\xc3][\xe4\xa4]t[)\]}]/, pattern: /(?<=[([{]\xc3?)[\xe4\xa4]t[)\]}]/y },
  // Cloudflare's two ways to hide an address.
  { lane: 1, window: /a-cfe/, pattern: /(?<=data)-cfemail/iy },
  { lane: 0, window: /n#[\da-f][\da-f]/, pattern: /(?<=email-protection)#/y },
  // The starts of encoded text, and of a document.
  { lane: 3, window: /[\w.:*-]\?[bq]\?/, pattern: /(?<==\?[\w.:*-]{1,40})\?[BQ]\?/iy },
  { lane: 1, window: /\w\*0[*=]/, pattern: /(?<=[;\s][a-z-]{1,32})\*0\*?=/iy },
  { lane: 3, window: /e64,/, pattern: new RegExp(`64,(?<=${DATA_URL})`, 'iy') },
  {
    lane: 4,
    window: /"[ctdb][oea][nxtd][tay]/,
    pattern: new RegExp(`(?<=")${JSON_KEY}(?:[A-Za-z\\d+]|\\\\{0,3}/){8}`, 'y'),
  },
  { lane: 3, window: /[\srn][f8][f9][d5][80]/, pattern: new RegExp(HEX_PICTURE, 'iy') },
  { lane: 3, window: /.%pdf/, pattern: /%PDF-\d\.\d ?[\r\n]/y },
  // biome-ignore lint/suspicious/noControlCharactersInRegex: the header of a zip file's entry has them
  { lane: 3, window: /.pk\x03\x04/, pattern: /PK\x03\x04[\n\x14-]/y },
  // The lines that tell how other lines are wrapped.
  { lane: 3, window: /-enco/, pattern: TRANSFER_ENCODING },
  { lane: 2, window: /:vca/, pattern: CARD_EDGE },
];

let sieve: ReturnType<typeof createSieve> | undefined;

/** The few offsets, from `start` on and in order, at which an address can be. Most text is read by this alone. */
export function findMarks(text: string, start: number): number[] {
  sieve ??= createSieve(MARKS);
  const marks = sieve(text, start);
  // The sieve reads bytes. V8 knows at once that a string of bytes has neither of these.
  const { length } = marks;
  for (const sign of ['＠', '﹫']) {
    for (let at = text.indexOf(sign, start); at >= 0; at = text.indexOf(sign, at + 1)) marks.push(at);
  }
  return marks.length > length ? marks.sort((one, other) => one - other) : marks;
}
