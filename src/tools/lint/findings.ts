import type { RobotsRecord } from '../../robots/parse.js';
import { compilePattern } from '../../robots/pattern.js';
import { describeRule } from '../../robots/select.js';
import { clipped, escapeCharacter, printable } from '../../support/text.js';
import { ruleKey } from './dead-rules.js';

// The form of the linter's result, and the words in which it explains a dead rule.

export type DeadKind = 'redundant-allow' | 'shadowed-disallow' | 'losing-duplicate' | 'never-matches';

/** A rule whose removal changes no URL's verdict for any crawler. */
export interface DeadRule {
  /** Counted from 1. */
  line: number;
  /** Like `Disallow: /x`, without any comment. */
  text: string;
  kind: DeadKind;
  /** The lines that make it dead, in order. Empty if it needs none, as when nothing forbids what it allows. */
  because: number[];
  message: string;
  /** For a rule that lacks its leading `/` or `*`, what was probably meant. */
  suggestion: string | null;
}

/** A rule that could be proved neither dead nor live. Pruning keeps it. */
export interface UndecidedRule {
  line: number;
  text: string;
  message: string;
}

/** The set is open: a later release may add to it. */
export type WarningKind =
  | 'misspelt-key'
  | 'rule-outside-group'
  | 'agent-name-cut'
  | 'agents-share-group'
  | 'html'
  | 'not-text'
  | 'past-size-limit';

/** Something that crawlers read otherwise than its author is likely to expect. */
export interface LintWarning {
  line: number;
  kind: WarningKind;
  message: string;
}

/** The set is open: a later release may add to it. */
export type NoticeKind =
  | 'misspelt-agent'
  | 'invalid-crawl-delay'
  | 'unknown-signal'
  | 'noindex'
  | 'relative-sitemap'
  | 'several-paths'
  | 'escapes-star';

/** Something that its author probably meant and did not get. It fails the command only under `--strict`. */
export interface LintNotice extends Omit<LintWarning, 'kind'> {
  kind: NoticeKind;
}

/** Each array is in the order of the file. */
export interface LintResult {
  /** The `Allow` and `Disallow` lines that have a value and stand in a group. */
  ruleCount: number;
  /** They can all be removed together. */
  dead: DeadRule[];
  undecided: UndecidedRule[];
  warnings: LintWarning[];
  notices: LintNotice[];
}

const LONGEST_QUOTE = 100;
/** Marks that take no room on screen, and so hide why a line is misread. */
const INVISIBLE = /\p{Cf}/gu;

/** Quotes a piece of the file for a message. It is clipped, since thousands of messages may quote one long line. */
export function quote(text: string): string {
  return `"${printable(clipped(text, LONGEST_QUOTE)).replace(INVISIBLE, escapeCharacter)}"`;
}

/** The usual ways to miss the leading slash. The first that fits is applied. */
const REPAIRS: readonly (readonly [RegExp, string])[] = [
  // A whole URL.
  [/^(?:https?:\/\/|www\.(?=[^/]*\/))[^/?]*\/?/i, '/'],
  // Quotes around the path, or its key written twice.
  [/^["'“‘<]\/?(.*)["'”’>]$/s, '/$1'],
  [/^(?:dis)?allow\s*:\s*\/?/i, '/'],
  // A stray mark before it, as in `./x`, `^/x` or `: /x`.
  [/^[^\p{L}\p{N}/*]+(?=\/)/u, ''],
  // A parameter or a file extension, wherever it stands.
  [/^(?=[?&]|\.[a-z\d]{1,5}\$?$)/i, '/*'],
  [/^\.\*/, '/*'],
];

function intendedPattern(value: string): string {
  if (value.startsWith('\\')) return value.replaceAll('\\', '/');
  const repair = REPAIRS.find(([slip]) => slip.test(value));
  return repair ? value.replace(...repair) : `/${value}`;
}

/** What a rule that starts with neither `/` nor `*` was probably meant to be. Null for any other. */
export function intendedRule(record: RobotsRecord): string | null {
  return compilePattern(record.value) ? null : describeRule({ ...record, value: intendedPattern(record.value) }).text;
}

const MOST_LINES_NAMED = 5;

const GROUP_MUST_STAY =
  'The group has to stay, with an empty "Disallow:" in place of this line: otherwise its crawlers fall under the next group or "*".';

type Explanation = Pick<DeadRule, 'kind' | 'message'>;

function nameLines(records: readonly RobotsRecord[]): string {
  const [first] = records;
  if (first && records.length === 1) return `line ${first.line} (${quote(describeRule(first).text)})`;
  const lines = linesOf(records);
  const named = lines.slice(0, MOST_LINES_NAMED);
  const last = lines.length > named.length ? `${lines.length - named.length} more` : named.pop();
  return `lines ${named.join(', ')} and ${last}`;
}

function linesOf(records: readonly RobotsRecord[]): number[] {
  return records.map(({ line }) => line).sort((a, b) => a - b);
}

function explainAllow(deciders: readonly RobotsRecord[]): string {
  if (deciders.length === 0) return 'It permits only what is permitted anyway.';
  return deciders.every(({ kind }) => kind === 'disallow')
    ? `Wherever it could permit something, it is outranked by ${nameLines(deciders)}.`
    : `It permits only what is permitted anyway, given ${nameLines(deciders)}.`;
}

function explainDisallow(length: number, deciders: readonly RobotsRecord[]): Explanation {
  const [main] = deciders;
  if (!main) return { kind: 'never-matches', message: 'It matches only /robots.txt, which is always allowed.' };
  const lines = nameLines(deciders);
  if (main.kind === 'disallow') {
    return { kind: 'shadowed-disallow', message: `It forbids only what is forbidden anyway, given ${lines}.` };
  }
  return compilePattern(main.value)?.length === length
    ? { kind: 'losing-duplicate', message: `It ties with ${lines}, and Allow wins a tie.` }
    : { kind: 'shadowed-disallow', message: `It forbids nothing, as it is outranked by ${lines}.` };
}

function explain(record: RobotsRecord, deciders: readonly RobotsRecord[]): Explanation {
  const pattern = compilePattern(record.value);
  if (!pattern) {
    const meant = quote(intendedRule(record) as string);
    const message = `It starts with neither "/" nor "*", so it matches nothing. Did you mean ${meant}?`;
    return { kind: 'never-matches', message };
  }
  const [main] = deciders;
  if (main && ruleKey(main) === ruleKey(record)) {
    return { kind: 'losing-duplicate', message: `It repeats line ${main.line}.` };
  }
  if (record.kind === 'allow') return { kind: 'redundant-allow', message: explainAllow(deciders) };
  return explainDisallow(pattern.length, deciders);
}

/** `deciders` are the rules that decide in its place. `keepsGroup` marks the last rule of a wholly dead group. */
export function describeDead(record: RobotsRecord, deciders: readonly RobotsRecord[], keepsGroup: boolean): DeadRule {
  const { line, text } = describeRule(record);
  const { kind, message } = explain(record, deciders);
  const [because, suggestion] = [linesOf(deciders), intendedRule(record)];
  return { line, text, kind, because, message: keepsGroup ? `${message} ${GROUP_MUST_STAY}` : message, suggestion };
}
