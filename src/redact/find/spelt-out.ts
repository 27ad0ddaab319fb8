// Tells "imoss at example.org" from "tickets at example.org", by the first word and by the place where it stands.

import {
  type AtSign,
  type Candidate,
  type Domain,
  FAMILIAR,
  hasKnownEnding,
  isGeneric,
  isMailDomain,
  MAILBOX_HOST,
  readLocalPart,
  type Surroundings,
  type Verdict,
} from './address.js';
import { ahead, behind, LETTER_OR_DIGIT, type Probe, setOf } from './patterns.js';

// The places in a text where an address is expected.

const HEADER =
  '(?:(?:resent-|x-original-|x-)?(?:from|to|b?cc|sender)|(?:in-)?reply-to|(?:delivered|errors|envelope)-to|return-path|message-id|references|author|maintainer|contact|e-?mail|[a-z-]{1,24}-by|e)';
const LINE_START = '(?:^|[\\n\\r>"*])[ \\t]{0,8}';
const afterHeader = behind(
  `${LINE_START}${HEADER}(?:</\\w{1,6}>)?:(?:</\\w{1,6}>|\\*{1,2})?(?:(?:[^\\n]|\\n[ \\t]){0,512}[,;])?\\s{0,16}['"[]?|mailto:`,
  'i',
);
const afterHeaderAndName = behind(`${LINE_START}${HEADER}:[^\\n<>]{0,64}`, 'i');
const beforeEndOfField = ahead('[ \\t]{0,8}(?:$|[\\n\\r(),;<"\'?\\]>#[|])');
const beforeEndOfClause = ahead('[.!|]?[ \\t]{0,8}(?:$|[\\n\\r(),;<"?\\]>|])|[.!]\\s');
const afterFrom = behind(`${LINE_START}From `);
const beforeWeekday = ahead(' {1,2}(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) ');
const beforeWrote = ahead('(?: \\([^()\\n]{1,64}\\))? (?:wrote|writes):');
const beforeOnBehalf = ahead(' on behalf of [\\w.+-]{1,64} at \\w');

/** The text is decoded, so a quoted value may hold angle brackets: Mailman's own links quote a Message-ID. */
const ATTRIBUTES = `(?:[^<>"]|"[^"]{0,900}"){0,256}|(?:[^<>']|'[^']{0,900}'){0,256}|[^<>]{0,768}`;
const afterLinkTag = behind(`<a\\s(?:${ATTRIBUTES})>\\s{0,16}(?:<\\w{1,6}>)?|<(?:a|i|email|author|address)>`, 'i');
const beforeEndOfLink = ahead('[ \\t]{0,16}(?:$|[\\n\\r]|</)');
const beforeMailLink = ahead('\\]\\((?:mailto:|\\S{0,128}/listinfo/)');

const NAME = '[A-Z\\xc0-\\xde\\u0100-\\u042f][^\\s,(<>:]{0,24}';
const FULL_NAME = `${NAME}(?: [A-Z]\\.| v[ao]n(?: de[nr]?)?| d[aeiu])? ${NAME}`;
const afterFullName = behind(`${FULL_NAME}(?:,\\s{1,16}|\\s{1,32}[(<[]?|: | [-–—] )`);
const afterNameAndParenthesis = behind(`(?<![^\\s>"])${NAME} \\(`);
const afterDisplayName = behind('(?:[A-Z][^\\s<>:]{0,32}|[^\\0-\\x7f][a-z]{0,32}|"|>)[ \\t]{1,8}');
/** As a ChangeLog's entries start. */
const afterDateAndName = behind('\\b\\d{4}(?:-\\d\\d-\\d\\d)?(?:[ \\t][^\\n<>]{1,64})?(?: {2}|\\t)');
/** A table's columns and a ChangeLog's fields are set apart by more than one space. After a full stop, prose is too. */
const afterColumn = behind(`(?:[^\\s.:!?*#/-]|\\b[A-Z][a-z]?\\.)(?:\\t| [ \\t])[ \\t]{0,40}[(<]?`);
const afterNameCell = behind(`${FULL_NAME}(?: {0,32}\\| {0,8}|</td>\\s{0,32}<td>)`);

const WORK =
  'patch(?:es)?|fix(?:es)?|reports?|diffs?|feedback|suggestions?|written|found|sent|(?:report|spott|notic|contribut|submitt|suggest|provid|suppli|maintain|fix|patch|prompt|request|test|review|translat|develop|creat|author|port|packag|discover)ed';
const afterCredit = behind(
  `\\b(?:(?:${WORK}) (?:from|by)|on behalf of|credits?(?: to)?|copyright(?: \\(c\\))?(?: [\\d-]{4,9})?):?\\s{1,16}\\(?`,
  'i',
);
const SEND_TO = '(?:write|mail|e-?mail|sen[dt]|mailed)(?: [\\w/]{1,32}){0,3} to(?: the)?';
const afterInvitation = behind(
  `\\b(?:thanks(?: to)?|on behalf of|contact|e-?mail|address(?: is|(?=:))|${SEND_TO}|(?:mail|contact|reach|write to) (?:me|us|him|her)(?: at| on)?)[:,]?\\s{1,16}\\(?`,
  'i',
);
const afterPreposition = behind('\\b(?:from|ask|cc)\\s{1,16}', 'i');
const afterSubject = behind('\\b(?:i|we|s?he|they|who|am|is|are|was|were|be|been|ha[sd]|have|[a-z]{2,16}ly) ', 'i');
/** What an earlier pass left is no talk of mail. */
const afterTalkOfMail = behind(
  '\\b(?:e-?mail|mail|write|contact|reach|send|address|[ei]nquiries|questions)(?![\\w-])(?:[^.\\n]|\\.\\w){0,80}',
  'i',
);
const afterPunctuation = behind('(?:^|[\\n\\r,:;(>"])[ \\t]{0,32}');

/** A tag, a bracket, a quotation mark or the edge of a line. A full stop is none, since a sentence ends in one. */
const afterBoundary = behind('(?:^|[\\n\\r[>"\'*|;]|\\w\\] )[ \\t]{0,32}');
const beforeBoundary = ahead('[ \\t]{0,8}(?:$|[\\n\\r\\]<"\'*|;]|:(?![\\d/])|\\[mailto:)');
const inTitle = behind('<title>[^<]{0,256}', 'i');
const beforeMailto = ahead('[\'"]? ?[<[(](?:<a [^<>]{0,256}>)?mailto:', 'i');
const afterDeterminer = behind('\\b(?:the|an?|this|that|these|those|my|y?our|his|her|its|their|some|any|no) ', 'i');

/** Whether it is the whole of a line, a link, a title, a cell or a quotation, or all of one before a colon. */
function isSetOff({ around: { text }, local, domain }: Candidate): boolean {
  return beforeBoundary(text, domain.end) !== undefined && afterBoundary(text, local.start) !== undefined;
}

/** As `<li>recipes at example.org</li>` and `"recipes at example.org"` are, which may be a site's own words. */
function isLabel({ around: { text }, local, domain }: Candidate): boolean {
  return /[>"']/.test(text.charAt(local.start - 1)) && /[<"']/.test(text.charAt(domain.end));
}

function inAngleBrackets({ around: { text }, local, domain }: Candidate): boolean {
  return text[local.start - 1] === '<' && text[domain.end] === '>';
}

function inHeader({ around: { text }, local, domain }: Candidate): boolean {
  if (afterFrom(text, local.start)) return Boolean(beforeWeekday(text, domain.end));
  return beforeEndOfField(text, domain.end) !== undefined && Boolean(afterHeader(text, local.start));
}

/** What stands before the candidate's angle bracket. A `word` alone may be a name, or a command's. */
function ownerBefore(candidate: Candidate): 'header' | 'name' | 'word' | null {
  const { text } = candidate.around;
  const bracket = candidate.local.start - 1;
  if (afterHeader(text, bracket) || afterHeaderAndName(text, bracket)) return 'header';
  if (nameBefore(candidate) || afterDateAndName(text, bracket)) return 'name';
  return afterDisplayName(text, bracket) ? 'word' : null;
}

function isMarkdownMailLink({ around: { text }, local, domain }: Candidate): boolean {
  return text[local.start - 1] === '[' && Boolean(beforeMailLink(text, domain.end));
}

/** The opening tag of the link, or the like, of which the candidate is all the text. */
function linkAround({ around: { text }, local, domain }: Candidate): string | undefined {
  return beforeEndOfLink(text, domain.end) === undefined ? undefined : afterLinkTag(text, local.start);
}

/** With the spaces and punctuation after it. */
const nameBefore = ({ around, local }: Candidate): string | undefined => afterFullName(around.text, local.start);

function endsClause({ around, domain }: Candidate): boolean {
  return beforeEndOfClause(around.text, domain.end) !== undefined;
}

/** Whether no word of a sentence stands next to it. */
function standsAlone(candidate: Candidate): boolean {
  return endsClause(candidate) && afterPunctuation(candidate.around.text, candidate.local.start) !== undefined;
}

function inColumn(candidate: Candidate): boolean {
  const { around, local } = candidate;
  return (
    endsClause(candidate) && Boolean(afterColumn(around.text, local.start) || afterNameCell(around.text, local.start))
  );
}

/** As in "Ann Lee (alee at example.org)". */
function echoesName(candidate: Candidate): boolean {
  const name = endsClause(candidate) && nameBefore(candidate);
  const words = name ? (name.toLowerCase().match(/[a-z]{3,}/g) ?? []) : [];
  return words.some((word) => candidate.local.name.toLowerCase().includes(word));
}

const isAttribution = ({ around, domain }: Candidate): boolean =>
  Boolean(beforeWrote(around.text, domain.end) || beforeOnBehalf(around.text, domain.end));

/** As in "Ann Lee (…)" and "Ann Lee, …". With only a space between, the name may be the subject of a sentence. */
function isBesideName(candidate: Candidate): boolean {
  const { around, local, domain } = candidate;
  if (around.text[domain.end] === ')' && afterNameAndParenthesis(around.text, local.start)) return true;
  // The dashes are escaped: one character past Latin-1 would make V8 hold the whole bundle at two bytes each.
  return endsClause(candidate) && /[,:(<[\u2013\u2014-]\s*$/.test(nameBefore(candidate) ?? '');
}

const follows =
  (probe: Probe) =>
  ({ around, local }: Candidate): boolean =>
    Boolean(probe(around.text, local.start));

/** As in "patch from …". */
const isCredited = follows(afterCredit);
/** As in "write to …". */
const isInvited = follows(afterInvitation);
const followsPreposition = follows(afterPreposition);
const followsSubject = follows(afterSubject);
const followsTalkOfMail = follows(afterTalkOfMail);

/** Words that prose puts before "at" and a site's name: small words, verbs, what sites hold, and who works there. */
const PROSE =
  setOf(`me us him her them it you one this that all is are was were be and or but not my our your the an to at dot
  more here there now today out up in on off back over online available free live also only again still from by of for
  found sold held met kept seen built made run runs lives look looks see read shop buy order visit work works start
  register subscribe download apply go get stay try point points died error
  hosted located based reported published posted listed archived mirrored maintained released stored filed tested used
  worked working looking starting running hosting
  docs source site website page store details information tickets account job mirror archive home homepage blog demo
  repo repository project code documentation manual wiki forum list tracker bug bugs issue issues ticket thread
  discussion article post profile server service form link copy version release releases package packages file files
  data mail email address mailbox support help
  team staff people folks guys everyone someone friends colleagues users researchers developers engineers maintainers
  engineer developer designer manager director founder cofounder ceo cto intern editor writer researcher scientist
  professor student lead analyst consultant assistant president formerly previously currently`);

const DOT_OR_DIGIT = /[a-z]{2}\d|[a-z][._+][a-z]{2}/i;
const FILE_NAME = /\.(?:html?|php|js|json|txt|md|pdf|xml|gz|zip)$/i;
/** How English words can start. An initial and a surname, as in `kjones`, seldom do. */
const ONSET = /^(?:[b-z]|[bcfgps]l|[bcdfgptw]r|[cpstw]h|s[ckmnptw]|s[cpt]r|sch|thr|[dt]w|kn)?[aeiouy]/i;
const PARTICIPLE = /^[a-z]{4,}(?:ed|ing)$/i;
const PLURAL_OR_TRADE = /^[a-z]{2,}(?:[^siu]s|ist|ician|grapher|[aci]tor|[sz]er|tion)$/;

/**
 * What a local part would be in a sentence. Only `prose` is certain: `Ann` is `capitalised`, `fleming` ends as a
 * `verb` does, and `james` as a `noun`. No word has a dot or a digit inside.
 */
type WordKind = 'prose' | 'capitalised' | 'verb' | 'noun' | 'unknown' | 'no-word';

function wordKindOf(name: string): WordKind {
  if (PROSE.has(name.toLowerCase()) || FILE_NAME.test(name) || !/[^\d.,+-]/.test(name)) return 'prose';
  if (DOT_OR_DIGIT.test(name)) return 'no-word';
  if (/^[A-Z][A-Za-z]*$/.test(name)) return 'capitalised';
  if (!ONSET.test(name)) return 'unknown';
  if (PARTICIPLE.test(name)) return 'verb';
  return PLURAL_OR_TRADE.test(name) ? 'noun' : 'unknown';
}

// Between angle brackets after a name, an address is expected, and so it need not be well formed.

const LABEL = `[${LETTER_OR_DIGIT}_\\-]{1,128}`;
const looseHost = ahead(`@?${LABEL}(?:(?: ?[.,;] ?|\\.\\.| )${LABEL}){0,8}(?:\\.\\(none\\)|\\.)?(?=>)`, 'v');
const mayBeHost = ahead('[^<>\\n:/]{1,96}>');
const PACKAGE_SPEC = /^(?:v?\d+(?:\.|x|$)|version|tag|range|ref|latest|next|spec|sha|commit|branch)/i;
const IP_ADDRESS = /^\d+(?:\.\d+){3}$/;

/** Nothing but plain dots between labels. */
const WELL_FORMED = /^[^\s,;(@.]+(?:\.[^\s,;(._][^\s,;(.]*)+$/;

function isExpected(candidate: Candidate, host: string): boolean {
  const { around, at, domain } = candidate;
  const owner = ownerBefore(candidate);
  // Words in angle brackets are often a description of what to put there.
  if (owner === null || (host.includes(' ') && !isMailDomain(domain))) return false;
  if (owner === 'header' || IP_ADDRESS.test(host)) return true;
  // "See <look-at-me>" is no address.
  if (!around.text.slice(at.start, at.end).includes('@')) return isMailDomain(domain) || echoesName(candidate);
  // A well-formed host after a sign has been refused already, as a file's name or a unit's.
  return !PACKAGE_SPEC.test(host) && !WELL_FORMED.test(host);
}

/** As in `Ann Lee <ann@laptop>`, `<ann@attic.(none)>`, `<ann@example,org>` and `<ann-at-example.org>`. */
export function readInBrackets(around: Surroundings, at: AtSign): Candidate | null {
  const written = mayBeHost(around.text, at.end) && looseHost(around.text, at.end);
  if (!written) return null;
  const name = written.replace(/^@/, '').replace(/ ?[.,;]+ ?| /g, '.');
  const familiar = name.includes('.') && FAMILIAR.has(name.slice(name.lastIndexOf('.') + 1).toLowerCase());
  const domain: Domain = { name, end: at.end + written.length, familiar, dots: 'plain' };
  const local = readLocalPart(around, at, domain);
  const candidate = local && { around, local, at, domain };
  return candidate && inAngleBrackets(candidate) && isExpected(candidate, written) ? candidate : null;
}

const beforeEndTag = ahead('[^<\\n]{0,128}</at>', 'i');
const KEYWORD = /^(?:if|while|for|with|until|unless|function|sizeof|return)$/;
const beforeCode = ahead('[_([=]|\\.\\w');
const MAIL_LINK = /mailto:|listinfo|mailman/i;
const PROSE_AFTER = /^(?:and|or|the|an?|is|are|to|of|for|with|vs)\./i;

function isLinkText(candidate: Candidate, kind: WordKind): boolean {
  const { domain } = candidate;
  if (isMarkdownMailLink(candidate)) return true;
  const tag = linkAround(candidate);
  if (!tag) return false;
  // "Tickets at example.com" is a link to that site.
  const isAboutSite = tag.includes(`${domain.name}"`) || tag.includes(`${domain.name}/"`);
  return MAIL_LINK.test(tag) || !(isAboutSite || ['prose', 'capitalised', 'verb'].includes(kind));
}

const signOf = ({ around, at }: Candidate): string => around.text.slice(at.start, at.end);

const afterNames = behind('(?<![\\w.@-])(?:[a-z][\\w.-]{1,31}, ?){2,16}');

/** A paper's authors share a domain, as in "ann, bo, cyd @cs.example.edu". Gives the candidate with all their names. */
export function withAllNames(candidate: Candidate): Candidate | null {
  const { around, local, at, domain } = candidate;
  const names = at.form === 'bare' && signOf(candidate).includes('@') && afterNames(around.text, local.start);
  if (!names || !isMailDomain(domain) || !hasKnownEnding(domain.name)) return null;
  if ((names + local.name).split(/, ?/).some((name) => PROSE.has(name))) return null;
  return { ...candidate, local: { name: `{${names}${local.name}}`, start: local.start - names.length } };
}

/** Whether it is written as no sentence would be. */
function isSpeltAsAddress(candidate: Candidate, kind: WordKind): boolean {
  const { local, at, domain } = candidate;
  const sign = signOf(candidate).trim();
  if (kind === 'no-word' && (MAILBOX_HOST.test(domain.name) || (sign === '@' && domain.familiar))) return true;
  if (sign === 'AT' && /[a-z]/.test(local.name) && (isMailDomain(domain) || domain.dots === 'bare')) return true;
  // Only the dot has a space beside it, and no sentence starts with these.
  if (at.form === 'sign') return /\.(?:com|org|edu|gov)$/.test(domain.name);
  // "She interned at pets dot com."
  return domain.dots === 'bare' && domain.familiar && !(kind === 'verb' && followsSubject(candidate));
}

/** The more the local part looks like a word, the more clearly its place must call for an address. */
function standsAsAddress(candidate: Candidate, kind: WordKind): boolean {
  const { local, domain } = candidate;
  const sign = signOf(candidate);
  // "thanks @ann.dev" is a mention, and "Engineer @ example.com" is a job wherever it stands.
  if ((sign === ' @' && !isGeneric(domain.name)) || (sign === ' @ ' && kind === 'capitalised')) return false;
  if (inColumn(candidate)) return true;
  if (sign === ' at ' && kind !== 'capitalised') {
    const isTitle = Boolean(inTitle(candidate.around.text, local.start));
    const mayBeWord = kind === 'noun' || kind === 'verb';
    if (isSetOff(candidate) && (isTitle || !mayBeWord || !isLabel(candidate))) return true;
    if (isTitle && (!mayBeWord || followsPreposition(candidate))) return true;
  }
  if (kind === 'capitalised' || (kind === 'noun' && !sign.includes('@')))
    return isCredited(candidate) && endsClause(candidate);
  if (isCredited(candidate) || isBesideName(candidate)) return true;
  if (kind === 'verb') return isInvited(candidate) && endsClause(candidate);
  if (isInvited(candidate)) return true;
  // "Get it from npm at npmjs.com."
  const isSender = followsPreposition(candidate) && !domain.name.startsWith(local.name);
  if (isSender && (kind === 'no-word' || endsClause(candidate))) return true;
  if (kind === 'no-word' && standsAlone(candidate)) return true;
  return (sign.includes('@') || local.name.includes('.')) && followsTalkOfMail(candidate);
}

/** A page that spells one address as `name at host` spells them all so. Only a sentence's own words stay there. */
function followsHabit(candidate: Candidate, kind: WordKind): boolean {
  const { around, local, domain } = candidate;
  if (around.spaced.size === 0 || signOf(candidate) !== ' at ' || domain.name.startsWith('www.')) return false;
  if (around.spaced.has(`${local.name}@${domain.name}`.toLowerCase())) return true;
  if (kind === 'no-word') return hasKnownEnding(domain.name);
  if (kind === 'prose' || !isMailDomain(domain)) return false;
  if (MAILBOX_HOST.test(domain.name) || isSetOff(candidate) || standsAlone(candidate)) return true;
  return kind === 'unknown' && !afterDeterminer(around.text, local.start);
}

/** Mailman writes `name at host`, and so does prose: mostly the place tells them apart. */
function judgeSpaced(candidate: Candidate, kind: WordKind): Verdict {
  const { domain } = candidate;
  if (domain.dots === 'marked' || (candidate.local.name[0] === '{' && isMailDomain(domain))) return true;
  if (inAngleBrackets(candidate) || isLinkText(candidate, kind) || inHeader(candidate)) return true;
  if (beforeMailto(candidate.around.text, domain.end) || followsHabit(candidate, kind)) return true;
  if (kind === 'prose') return false;
  if (echoesName(candidate) || isSpeltAsAddress(candidate, kind) || isAttribution(candidate)) return true;
  // A longer ending is often an attribute's name, as in "look at self.data", so the first word must be none.
  const isRareEnding = kind === 'no-word' && /\.\w{3,}$/.test(domain.name) && hasKnownEnding(domain.name);
  if (!isMailDomain(domain)) return isRareEnding && isSetOff(candidate);
  return standsAsAddress(candidate, kind) || (kind !== 'capitalised' && 'doubtful');
}

/** Minified code has `if(a)b.id=1`, and a list in prose has "from (a) example.org". */
function judgeArchived(candidate: Candidate, kind: WordKind): boolean {
  const { around, local, domain } = candidate;
  if (inAngleBrackets(candidate) || inHeader(candidate)) return true;
  if (/a. $/.test(signOf(candidate)) && kind !== 'no-word' && !isSetOff(candidate)) return false;
  const isHost = isMailDomain(domain) || (kind === 'no-word' && hasKnownEnding(domain.name));
  return isHost && !KEYWORD.test(local.name) && !beforeCode(around.text, domain.end);
}

/** Whether something with spaces or words in it, which could be prose or code, is an address. */
export function judgeSpeltOut(candidate: Candidate): Verdict {
  const { around, at, domain } = candidate;
  const { text } = around;
  if (domain.dots !== 'plain' && text[at.end - 1] === ' ' && PROSE_AFTER.test(domain.name)) return false;
  // Some chat services mark up a mention as <at>ann.lee</at>.
  if (at.form === 'bracketed') return !beforeEndTag(text, domain.end);
  const kind = wordKindOf(candidate.local.name);
  if (at.form === 'archived') return judgeArchived(candidate, kind);
  if (at.form !== 'joined') return judgeSpaced(candidate, kind);
  if (domain.dots === 'marked' || domain.dots === 'bare') return true;
  // "created_at_index.sql" and "work-at-home.com" are names.
  if (text[at.start] === '_' && isGeneric(domain.name)) return true;
  if (!domain.familiar || kind === 'prose') return false;
  return inHeader(candidate) || echoesName(candidate) || 'doubtful';
}
