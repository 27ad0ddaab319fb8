import { CRAWLERS } from '../../identity/crawlers.js';
import {
  crawlDelayOf,
  decodeRobots,
  isPastLimit,
  nameOfToken,
  namesOfAgent,
  type RecordKind,
  type RobotsRecord,
  STAR,
  splitLines,
} from '../../robots/parse.js';
import { compilePattern, Target } from '../../robots/pattern.js';
import type { RobotsFile } from '../../robots/robots-file.js';
import { describeRule, type Group, isRule, type Selection } from '../../robots/select.js';
import type { Verdict } from '../../robots/types.js';
import { signalKindOf } from '../../signals/site-files.js';
import {
  CONTENT_SIGNAL_KEYS,
  CONTENT_USAGE_LABELS,
  CONTENT_USAGE_VALUES,
  readContentUsage,
} from '../../signals/statement.js';
import { type LintNotice, type LintWarning, quote } from './findings.js';
import { Budget } from './trial.js';

// Finds the slips of a file's author. A line that crawlers misread or lose gets a warning. One that they read as
// written, but that probably does not do what was meant, gets a notice.

/** Whether at most `slips` letters added, dropped, changed or swapped turn `a` into `b`. */
function isNear(a: string, b: string, slips: number): boolean {
  if (a === b) return true;
  if (slips === 0 || Math.abs(a.length - b.length) > slips) return false;
  if (a[0] === b[0]) return isNear(a.slice(1), b.slice(1), slips);
  const mended = [a.slice(1), b.charAt(0) + a, b.charAt(0) + a.slice(1), a.charAt(1) + a.charAt(0) + a.slice(2)];
  return mended.some((attempt) => isNear(attempt, b, slips - 1));
}

const KEYS: Readonly<Record<Exclude<RecordKind, 'other'>, string>> = {
  'user-agent': 'User-agent',
  disallow: 'Disallow',
  allow: 'Allow',
  'crawl-delay': 'Crawl-delay',
  sitemap: 'Sitemap',
};

/** What stands where a key should: one or two words before a colon, a lookalike of one, or a pattern. */
const ATTEMPTED_KEY = /^[^a-z#<]{0,8}([a-z]{1,12}(?:[^a-z\d#:/*]{1,3}[a-z]{1,8})?)\s{0,8}(?:[:;=：/*]|$)/i;
/** A key may have one typo for every four letters, so that `Follow` is not taken for `Allow`. */
const LETTERS_A_SLIP = 4;

function intendedKey(source: string): string | undefined {
  const attempt = ATTEMPTED_KEY.exec(source)?.[1]?.toLowerCase();
  if (!attempt) return undefined;
  return Object.values(KEYS).find((key) => isNear(attempt, key.toLowerCase(), Math.floor(key.length / LETTERS_A_SLIP)));
}

function slipIn(source: string, record: RobotsRecord | undefined): string | null {
  if (record && record.kind !== 'other') {
    if (record.hasColon && record.key.toLowerCase() === record.kind) return null;
    const written = record.hasColon ? quote(`${record.key}:`) : `${quote(record.key)} without a colon`;
    return `${written} is read as "${KEYS[record.kind]}:" here, but a stricter crawler ignores the line.`;
  }
  const key = intendedKey(source.trimStart());
  return key ? `${quote(source)} is ignored. Did you mean to start it with "${key}:"?` : null;
}

/** Finds misspelt keys: those that the parser forgives, and those that lose their line. */
function keySlips(lines: readonly string[], records: readonly RobotsRecord[]): LintWarning[] {
  const recordByLine = new Map(records.map((record) => [record.line, record]));
  return lines.flatMap((source, index) => {
    const message = slipIn(source, recordByLine.get(index + 1));
    return message ? { line: index + 1, kind: 'misspelt-key', message } : [];
  });
}

/** A tag of a web page at the start of a line, or after other tags there. */
const HTML_LINE = /^\s*(?:<.*?)??<(?:!doctype html|html|head|body|title|meta|script|div|h1|pre|p)(?:[\s>/]|$)/i;

function notRobots(lines: readonly string[]): LintWarning | null {
  const binary = lines.findIndex((source) => source.includes('\0'));
  if (binary >= 0) {
    const message = 'This is not plain text. It may be compressed, or UTF-16 without a byte order mark.';
    return { line: binary + 1, kind: 'not-text', message };
  }
  const html = lines.findIndex((source) => HTML_LINE.test(source));
  if (html < 0) return null;
  const message = 'This is HTML, not a robots.txt. Crawlers obey only those of its lines that happen to be records.';
  return { line: html + 1, kind: 'html', message };
}

function rulesOutsideGroups({ records, groups }: RobotsFile): LintWarning[] {
  const firstAgentLine = groups[0]?.agents[0]?.line ?? Infinity;
  return records
    .filter((record) => record.line < firstAgentLine && isRule(record) && record.value !== '')
    .map((record) => ({
      line: record.line,
      kind: 'rule-outside-group',
      message: `${quote(describeRule(record).text)} has no "User-agent" line above it, so crawlers ignore it.`,
    }));
}

function cutAgentNames({ agents }: Group): LintWarning[] {
  return agents.flatMap(({ value, line }) => {
    const name = value.slice(0, nameOfToken(value).length);
    if (name !== '' && name === value) return [];
    const reading = name === '' ? 'names no crawler' : `is read as ${quote(name)}`;
    const message = `${quote(value)} ${reading}: a name is "*", or a run of letters, digits, "_", "-" and ".".`;
    return { line, kind: 'agent-name-cut', message };
  });
}

/** Finds agents that seem to be in separate groups, but share one because no rule stands between them. */
function joinedAgents({ agents, others }: Group, lines: readonly string[]): LintWarning[] {
  const keyByLine = new Map(others.map(({ line, key }) => [line, key]));
  return agents.flatMap(({ value, line }, index) => {
    const above = agents[index - 1];
    if (!above) return [];
    const between = lines.slice(above.line, line - 1);
    const key = between.map((_, offset) => keyByLine.get(above.line + 1 + offset)).find(Boolean);
    if (!key && between.every((source) => source.trim() !== '')) return [];
    const message =
      `${key ? quote(key) : 'A blank line'} does not end a group, so ${quote(above.value)} (line ${above.line}) ` +
      `shares the rules of ${quote(value)}. An empty "Disallow:" between them would part the two.`;
    return { line, kind: 'agents-share-group', message };
  });
}

function pastLimit(text: string, lines: readonly string[]): LintWarning {
  // The text stops at the end of a line, which may be between its CR and its LF.
  const line = text === '' || text.endsWith('\r') ? lines.length : lines.length + 1;
  const message = 'The file runs past 512 KiB. Crawlers may ignore it from this line on, as this check does.';
  return { line, kind: 'past-size-limit', message };
}

export function findWarnings(input: string | Uint8Array | ArrayBuffer, file: RobotsFile): LintWarning[] {
  const text = decodeRobots(input);
  const lines = splitLines(text);
  const foreign = notRobots(lines);
  return [
    // Whatever looks like a misspelt key in a web page is not one.
    ...(foreign && file.groups.length === 0 ? [] : keySlips(lines, file.records)),
    ...(foreign ? [foreign] : []),
    ...rulesOutsideGroups(file),
    ...file.groups.flatMap((group) => [...cutAgentNames(group), ...joinedAgents(group, lines)]),
    ...(isPastLimit(input) ? [pastLimit(text, lines)] : []),
  ];
}

/** In a shorter name only swapped letters count as a typo. `GetBot` is another crawler than `GPTBot`. */
const SHORTEST_WITH_ANY_SLIP = 8;

/** A name without its version, case and punctuation. */
function lettersOf(name: string): string {
  return name.replace(/\/.*|[^a-z\d]/gis, '').toLowerCase();
}

const KNOWN = CRAWLERS.map(({ token }) => ({ token, name: nameOfToken(token), letters: lettersOf(token) }));

const sorted = (letters: string): string => [...letters].sort().join('');

function isSlipFor(written: string, known: string): boolean {
  if (written[0] !== known[0] || !isNear(written, known, 1)) return false;
  return known.length >= SHORTEST_WITH_ANY_SLIP || sorted(written) === sorted(known);
}

function intendedCrawler(value: string): string | undefined {
  const [written, names] = [lettersOf(value), namesOfAgent(value)];
  // This comes first, since `ChatGPT User` is read as the known `ChatGPT`, and still misses `ChatGPT-User`.
  const same = KNOWN.find(({ letters }) => letters === written);
  if (same || KNOWN.some(({ name }) => names.includes(name))) return same?.token;
  return KNOWN.find(({ letters }) => isSlipFor(written, letters))?.token;
}

/** Names that are nearly a known crawler's, in a file that does not also name it correctly. */
function nearMisses({ groups, agents }: RobotsFile): LintNotice[] {
  return groups
    .flatMap((group) => group.agents)
    .flatMap(({ value, line }) => {
      const token = intendedCrawler(value);
      if (!token || agents.has(nameOfToken(token))) return [];
      const message = `${quote(value)} does not address ${token}, which ignores this group. Did you mean "${token}"?`;
      return { line, kind: 'misspelt-agent', message };
    });
}

const EVERY_PATH = /^(?:\/?\*+|\/)$/;
/** Replaces each `*` when a rule's pattern is turned into a path that it matches. */
const FILLER = '~';
/** How many characters of a path a rule searches in one step. */
const CHARACTERS_A_STEP = 256;
const STEPS_A_GROUP = 16;

/** A path that a rule under `*` forbids. */
interface Sample {
  rule: RobotsRecord;
  target: Target;
  /** False if an Allow under `*` outranks the rule there. Unset until it matters. */
  holds?: boolean;
}

/**
 * A sample path for each Disallow under `*`. There are none if `*` forbids the whole site, since each named group is
 * then meant as an exception.
 */
function samplesUnderStar(file: RobotsFile): Sample[] {
  const rules = file.agents.get(STAR)?.groups.flatMap((group) => group.rules) ?? [];
  const disallows = rules.filter(({ kind }) => kind === 'disallow');
  if (disallows.some(({ value }) => EVERY_PATH.test(value))) return [];
  return disallows.flatMap((rule) => {
    const pattern = compilePattern(rule.value);
    if (!pattern) return [];
    const path = [pattern.prefix, ...pattern.parts].join(FILLER) + (pattern.anchored ? '' : FILLER);
    return { rule, target: new Target(path.startsWith('/') ? path : `/${path}`) };
  });
}

type Judge = (target: Target) => Verdict;

/** Charges each verdict to the budget, since a file can hold thousands of both groups and rules. */
function judgeWithin(budget: Budget, selection: Selection): Judge {
  const groups = selection.agents.flatMap(({ rules }) => rules.groups);
  const steps = groups.reduce((sum, { rules }) => sum + STEPS_A_GROUP + rules.length, 0);
  return (target) => {
    budget.spend(steps * Math.ceil(target.path.length / CHARACTERS_A_STEP));
    return selection.judge(target);
  };
}

/** The first rule under `*` whose path a crawler may read, though none of its own rules names that path. */
function escapedRule(samples: readonly Sample[], own: Judge, star: Judge): RobotsRecord | undefined {
  return samples.find((sample) => {
    const { allowed, rule } = own(sample.target);
    if (!allowed || (rule && !EVERY_PATH.test(rule.pattern))) return false;
    sample.holds ??= !star(sample.target).allowed;
    return sample.holds;
  })?.rule;
}

/** A crawler with a group of its own ignores the one for `*`, which owners often expect to hold as well. */
function escapingGroups(file: RobotsFile): LintNotice[] {
  const samples = samplesUnderStar(file);
  const budget = new Budget();
  const star = judgeWithin(budget, file.select([STAR]));
  const notices = new Map<RobotsRecord, LintNotice>();
  const seen = new Set([file.agents.get(STAR)?.groupsKey]);
  for (const [name, { groups, groupsKey }] of file.agents) {
    if (samples.length === 0 || budget.isSpent) break;
    // An empty "Disallow:" and no other rule is the usual way to exempt a crawler on purpose.
    const isExempt = groups.every(
      ({ rules, others }) => rules.length === 0 && others.some(({ kind }) => kind === 'disallow'),
    );
    if (isExempt || seen.has(groupsKey)) continue;
    seen.add(groupsKey);
    const rule = budget.attempt(() => escapedRule(samples, judgeWithin(budget, file.select([name])), star));
    const agent = rule && groups[0]?.agents.find(({ value }) => value.toLowerCase().startsWith(name));
    if (!rule || !agent) continue;
    const message =
      `${quote(agent.value)} has a group of its own, so the rules under "*" do not bind it, such as ` +
      `${quote(describeRule(rule).text)} (line ${rule.line}). Repeat here those that should.`;
    notices.set(agent, { line: agent.line, kind: 'escapes-star', message });
  }
  return [...notices.values()];
}

/** The values that each key takes. */
type Keys = ReadonlyMap<string, readonly string[]>;

const SIGNAL_KEYS: Keys = new Map(
  [...CONTENT_SIGNAL_KEYS].map(([key, { permitting, reserving }]) => [key, [...permitting, ...reserving]]),
);
const USAGE_KEYS: Keys = new Map(
  [...CONTENT_USAGE_LABELS.keys()].map((key) => [key, [...CONTENT_USAGE_VALUES.keys()]]),
);

/** What is wrong with the first `key=value` that the format does not know. */
function unknownIn(pairs: readonly string[], keys: Keys): string | undefined {
  for (const pair of pairs.filter(Boolean)) {
    const [key = '', value = ''] = pair.split('=');
    const values = keys.get(key);
    if (!values) return `The key ${quote(key)} is unknown, so it says nothing. Known: ${[...keys.keys()].join(', ')}.`;
    if (!values.includes(value)) return `${quote(pair)} says nothing: ${key} takes ${values.join(' or ')}.`;
  }
  return undefined;
}

/** Describes the part of a Content-Signal or Content-Usage line that crawlers ignore, if there is one. */
function signalFault(record: RobotsRecord): string | undefined {
  const kind = signalKindOf(record);
  if (kind !== 'content-signal' && kind !== 'content-usage') return undefined;
  const text = record.value.replace(/^\/\S*/, '');
  const tight = text
    .split('=')
    .map((part) => part.trim())
    .join('=');
  if (kind === 'content-signal') return unknownIn(tight.toLowerCase().split(/[\s,;]+/), SIGNAL_KEYS);
  const unknown = unknownIn(tight.replace(/;[^,]*/g, '').split(/[\s,]+/), USAGE_KEYS);
  if (unknown || readContentUsage(text).size > 0) return unknown;
  return `${quote(text)} says nothing: write "key=value", with commas between and no spaces around "=".`;
}

/** A space or a list's separator, and then what starts a pattern or another rule. */
const SECOND_PATH = /\s[/*]|[,;|]\/|\s(?:dis)?allow\s*:/i;

/** Finds a line that parses, but does not do what it seems to. */
function valueSlip(record: RobotsRecord): LintNotice | [] {
  const { kind, key, value, line } = record;
  if (kind === 'crawl-delay' && crawlDelayOf(record) === null) {
    const message = `${quote(value)} is not a number of seconds, so crawlers keep no delay.`;
    return { line, kind: 'invalid-crawl-delay', message };
  }
  if (kind === 'sitemap' && !/^https?:$/.test(URL.parse(value)?.protocol ?? '')) {
    const message = `${quote(value)} is not an absolute http or https URL, so crawlers may not find the sitemap.`;
    return { line, kind: 'relative-sitemap', message };
  }
  if (kind === 'other' && /^no-?index$/i.test(key)) {
    const message =
      '"Noindex:" is no rule of robots.txt, so the page can still be indexed. ' +
      'Use a robots meta tag or an X-Robots-Tag header, or "Disallow:" to stop the crawling.';
    return { line, kind: 'noindex', message };
  }
  if (isRule(record) && SECOND_PATH.test(value)) {
    const message = `${quote(value)} is read as one path. Give each path a line of its own.`;
    return { line, kind: 'several-paths', message };
  }
  const message = signalFault(record);
  return message ? { line, kind: 'unknown-signal', message } : [];
}

export function findNotices(file: RobotsFile): LintNotice[] {
  return [...nearMisses(file), ...file.records.flatMap(valueSlip), ...escapingGroups(file)];
}
