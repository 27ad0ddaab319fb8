import type { Candidate } from './candidate.js';
import { ahead, behind, type Probe } from './patterns.js';

// The places in a text where an address is expected.

const HEADER =
  '(?:(?:resent-|x-original-|x-)?(?:from|to|b?cc|sender)|(?:in-)?reply-to|(?:delivered|errors|envelope)-to|return-path|message-id|references|author|maintainer|contact|e-?mail|[a-z-]{1,24}-by)';
const LINE_START = '(?:^|[\\n\\r>"*])[ \\t]{0,8}';
const afterHeader = behind(
  `${LINE_START}${HEADER}:(?:</\\w{1,6}>)?(?:(?:[^\\n]|\\n[ \\t]){0,512},)?\\s{0,16}|mailto:`,
  'i',
);
const afterHeaderAndName = behind(`${LINE_START}${HEADER}:[^\\n<>]{0,64}`, 'i');
const beforeEndOfField = ahead('[ \\t]{0,8}(?:$|[\\n\\r(),;<"?\\]>#])');
const beforeEndOfClause = ahead('[.!|]?[ \\t]{0,8}(?:$|[\\n\\r(),;<"?\\]>|])|[.!]\\s');
const afterFrom = behind(`${LINE_START}From `);
const beforeWeekday = ahead(' {1,2}(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) ');
const beforeWrote = ahead('(?: \\([^()\\n]{1,64}\\))? (?:wrote|writes):');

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
  `\\b(?:(?:${WORK}) (?:from|by)|credits?(?: to)?|copyright(?: \\(c\\))?(?: [\\d-]{4,9})?):?\\s{1,16}\\(?`,
  'i',
);
const SEND_TO = '(?:write|mail|e-?mail|sen[dt]|mailed)(?: [\\w/]{1,32}){0,3} to(?: the)?';
const afterInvitation = behind(
  `\\b(?:thanks(?: to)?|contact|e-?mail|address(?: is|(?=:))|${SEND_TO}|(?:mail|contact|reach|write to) (?:me|us|him|her)(?: at| on)?)[:,]?\\s{1,16}\\(?`,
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

export function inAngleBrackets({ around: { text }, local, domain }: Candidate): boolean {
  return text[local.start - 1] === '<' && text[domain.end] === '>';
}

export function inHeader({ around: { text }, local, domain }: Candidate): boolean {
  if (afterFrom(text, local.start)) return Boolean(beforeWeekday(text, domain.end));
  return beforeEndOfField(text, domain.end) !== undefined && Boolean(afterHeader(text, local.start));
}

/** What stands before the candidate's angle bracket. A `word` alone may be a name, or a command's. */
export function ownerBefore(candidate: Candidate): 'header' | 'name' | 'word' | null {
  const { text } = candidate.around;
  const bracket = candidate.local.start - 1;
  if (afterHeader(text, bracket) || afterHeaderAndName(text, bracket)) return 'header';
  if (nameBefore(candidate) || afterDateAndName(text, bracket)) return 'name';
  return afterDisplayName(text, bracket) ? 'word' : null;
}

export function isMarkdownMailLink({ around: { text }, local, domain }: Candidate): boolean {
  return text[local.start - 1] === '[' && Boolean(beforeMailLink(text, domain.end));
}

/** The opening tag of the link, or the like, of which the candidate is all the text. */
export function linkAround({ around: { text }, local, domain }: Candidate): string | undefined {
  return beforeEndOfLink(text, domain.end) === undefined ? undefined : afterLinkTag(text, local.start);
}

/** With the spaces and punctuation after it. */
const nameBefore = ({ around, local }: Candidate): string | undefined => afterFullName(around.text, local.start);

export function endsClause({ around, domain }: Candidate): boolean {
  return beforeEndOfClause(around.text, domain.end) !== undefined;
}

/** Whether no word of a sentence stands next to it. */
export function standsAlone(candidate: Candidate): boolean {
  return endsClause(candidate) && afterPunctuation(candidate.around.text, candidate.local.start) !== undefined;
}

export function inColumn(candidate: Candidate): boolean {
  const { around, local } = candidate;
  return (
    endsClause(candidate) && Boolean(afterColumn(around.text, local.start) || afterNameCell(around.text, local.start))
  );
}

/** As in "Ann Lee (alee at example.org)". */
export function echoesName(candidate: Candidate): boolean {
  const name = endsClause(candidate) && nameBefore(candidate);
  const words = name ? (name.toLowerCase().match(/[a-z]{3,}/g) ?? []) : [];
  return words.some((word) => candidate.local.name.toLowerCase().includes(word));
}

export const isBeforeWrote = ({ around, domain }: Candidate): boolean => Boolean(beforeWrote(around.text, domain.end));

/** As in "Ann Lee (…)" and "Ann Lee, …". With only a space between, the name may be the subject of a sentence. */
export function isBesideName(candidate: Candidate): boolean {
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
export const isCredited = follows(afterCredit);
/** As in "write to …". */
export const isInvited = follows(afterInvitation);
export const followsPreposition = follows(afterPreposition);
export const followsSubject = follows(afterSubject);
export const followsTalkOfMail = follows(afterTalkOfMail);
