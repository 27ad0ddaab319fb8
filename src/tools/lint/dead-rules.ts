import { oneSpelling, type RobotsRecord } from '../../robots/parse.js';
import { type CompiledRule, compilePattern, compileRule } from '../../robots/pattern.js';
import type { RobotsFile } from '../../robots/robots-file.js';
import { type Group, isRule } from '../../robots/select.js';
import { type Absent, Budget, type Outcome, type Rivals, rivalsOf, tryRule } from './trial.js';

// Finds the rules of a file that can all be removed together. `trial.ts` judges one rule for one crawler. This file
// repeats that for every crawler that the rule binds, and for every way in which crawlers read a pattern.

/** One way in which crawlers turn a rule into patterns. */
type Reading = (record: RobotsRecord) => CompiledRule[];

const INDEX_PAGE = /\/index\.htm[^/]*$/;

/** Some crawlers leave each escape as it is, and escape only the characters that no URL can hold. */
const asWritten = (text: string): string => text.replace(/[^!-~]+/g, oneSpelling);

const allowsIndexPage = ({ kind, value }: RobotsRecord): boolean => kind === 'allow' && INDEX_PAGE.test(value);

/** Google's parser takes `Allow: /docs/index.html` for `Allow: /docs/$` as well. */
function withIndexPages(read: Reading): Reading {
  return (record) => {
    const folder = allowsIndexPage(record) ? read({ ...record, value: record.value.replace(INDEX_PAGE, '/$') }) : [];
    return [...read(record), ...folder.map((rule) => ({ ...rule, record }))];
  };
}

/** Crawlers differ on escapes and on index pages, so where there are any, a rule has to be dead in each reading. */
function readingsFor(rules: readonly RobotsRecord[]): Reading[] {
  const spellings = rules.some(({ value }) => value.includes('%')) ? [oneSpelling, asWritten] : [oneSpelling];
  const readings = spellings.map(
    (spell): Reading =>
      (record) => [compileRule(record, spell) as CompiledRule],
  );
  return rules.some(allowsIndexPage) ? [...readings, ...readings.map(withIndexPages)] : readings;
}

interface GroupedRule {
  record: RobotsRecord;
  group: Group;
}

/** The crawlers that the same groups bind, and that therefore get the same verdicts. */
interface Audience {
  groups: readonly Group[];
  /** How many groups and rules there are. */
  size: number;
  /** Their rules in each reading, indexed when first needed. */
  rivals: Map<Reading, Rivals>;
}

function audienceOf(groups: readonly Group[]): Audience {
  return { groups, size: groups.reduce((size, { rules }) => size + 1 + rules.length, 0), rivals: new Map() };
}

function audiencesByGroup(file: RobotsFile): Map<Group, Audience[]> {
  const byGroup = new Map<Group, Audience[]>(file.groups.map((group) => [group, []]));
  const seen = new Set<string>();
  for (const { groups, groupsKey } of file.agents.values()) {
    if (seen.has(groupsKey)) continue;
    seen.add(groupsKey);
    const audience = audienceOf(groups);
    for (const group of groups) byGroup.get(group)?.push(audience);
  }
  // A group with a User-agent name that our parser rejects may still bind some other crawler.
  for (const [group, audiences] of byGroup) if (audiences.length === 0) audiences.push(audienceOf([group]));
  return byGroup;
}

/** Tries the rules of one file for every crawler that they bind, in every reading, within one budget. */
class Judge {
  readonly budget: Budget = new Budget();
  private readonly audiences: Map<Group, Audience[]>;
  private readonly compiled: Map<Reading, Map<RobotsRecord, CompiledRule[]>>;

  /** `rules` are those that take part. Each starts with `/` or `*`. */
  constructor(file: RobotsFile, rules: readonly GroupedRule[]) {
    const records = rules.map(({ record }) => record);
    const compileAll = (read: Reading): Map<RobotsRecord, CompiledRule[]> =>
      new Map(records.map((record) => [record, read(record)]));
    this.audiences = audiencesByGroup(file);
    this.compiled = new Map(readingsFor(records).map((read) => [read, compileAll(read)]));
  }

  /** Judges a rule as if the rules for which `removed` is true were not in the file. */
  outcome(rule: GroupedRule, removed: Absent): Outcome {
    return this.budget.attempt(() => this.search(rule, removed)) ?? { status: 'undecided' };
  }

  private search({ record, group }: GroupedRule, removed: Absent): Outcome {
    const deciders = new Set<RobotsRecord>();
    let inDoubt = false;
    for (const [reading, compiled] of this.compiled) {
      for (const audience of this.audiences.get(group) ?? []) {
        for (const rule of compiled.get(record) ?? []) {
          const outcome = tryRule(rule, this.rivals(audience, reading), removed, this.budget);
          if (outcome.status === 'live') return outcome;
          if (outcome.status !== 'dead') inDoubt = true;
          else for (const decider of outcome.deciders) deciders.add(decider);
        }
      }
    }
    return inDoubt ? { status: 'undecided' } : { status: 'dead', deciders: [...deciders] };
  }

  private rivals(audience: Audience, reading: Reading): Rivals {
    let rivals = audience.rivals.get(reading);
    if (!rivals) {
      this.budget.makeRoom(audience.size);
      const compiled = this.compiled.get(reading);
      const rules = audience.groups.flatMap((group) => group.rules.flatMap((record) => compiled?.get(record) ?? []));
      rivals = rivalsOf(rules, this.budget);
      audience.rivals.set(reading, rivals);
    }
    return rivals;
  }
}

export interface DeadRules {
  /** Each dead rule, with the rules that decide in its place. */
  dead: Map<RobotsRecord, RobotsRecord[]>;
  undecided: Set<RobotsRecord>;
  /** The last rule of each group whose rules are all dead. With no rule left, the group would merge with the next. */
  groupKeepers: Set<RobotsRecord>;
}

type Findings = Pick<DeadRules, 'dead' | 'undecided'>;

/** Two rules have the same key if every crawler reads them alike. */
export function ruleKey({ kind, value }: RobotsRecord): string {
  return `${kind} ${asWritten(value)}`;
}

/** Marks as dead the rules that cannot match, and the repeats within a group. It returns the rest. */
function dropRepeatsAndInvalid(file: RobotsFile, { dead }: Findings): GroupedRule[] {
  const rest: GroupedRule[] = [];
  for (const group of file.groups) {
    const firsts = new Map<string, RobotsRecord>();
    for (const record of group.rules) {
      const key = ruleKey(record);
      const first = firsts.get(key);
      if (first || !compilePattern(record.value)) {
        dead.set(record, first ? [first] : []);
      } else {
        firsts.set(key, record);
        rest.push({ record, group });
      }
    }
  }
  return rest;
}

/** The rules that are dead in the file as it stands, each taken alone. */
function findDeadIndividually(
  rules: readonly GroupedRule[],
  judge: Judge,
  { dead, undecided }: Findings,
): GroupedRule[] {
  // Repeats were dropped before the judge was made. A rule that has one is dead by itself, as the repeat does its work.
  const repeated = new Set([...dead.values()].flat());
  return rules.filter((rule) => {
    if (repeated.has(rule.record)) return true;
    const { status } = judge.outcome(rule, () => false);
    if (status === 'undecided') undecided.add(rule.record);
    return status === 'dead';
  });
}

/** Two rules can each make the other dead. So each is judged again without those already removed, the last first. */
function removeInTurn(candidates: readonly GroupedRule[], judge: Judge, { dead, undecided }: Findings): void {
  let waiting = candidates.toReversed();
  let before: number;
  // One removal can make a rule live, and a later one can make it dead again.
  do {
    before = dead.size;
    waiting = waiting.filter((rule) => {
      const outcome = judge.outcome(rule, (record) => dead.has(record));
      if (outcome.status === 'dead') dead.set(rule.record, outcome.deciders);
      else if (outcome.status === 'undecided') undecided.add(rule.record);
      return outcome.status === 'live';
    });
  } while (dead.size > before && !judge.budget.isSpent);
}

/** A dead rule should cite rules that stay: of `/a`, `/ab` and `/abc`, the last should cite `/a`. */
function citeRemainingRules(candidates: readonly GroupedRule[], judge: Judge, { dead }: Findings): void {
  const isDead = (record: RobotsRecord): boolean => dead.has(record);
  for (const rule of candidates) {
    const deciders = dead.get(rule.record);
    if (!deciders?.some(isDead) || ruleKey(deciders[0] as RobotsRecord) === ruleKey(rule.record)) continue;
    const outcome = judge.outcome(rule, isDead);
    if (outcome.status === 'dead') dead.set(rule.record, outcome.deciders);
  }
}

/** Each rule found is dead in the file as it stands, and all of them can be removed together. */
export function findDeadRules(file: RobotsFile): DeadRules {
  const findings: Findings = { dead: new Map(), undecided: new Set() };
  const rules = dropRepeatsAndInvalid(file, findings);
  const judge = new Judge(file, rules);
  const candidates = findDeadIndividually(rules, judge, findings);
  removeInTurn(candidates, judge, findings);
  citeRemainingRules(candidates, judge, findings);
  const emptied = file.groups.filter(
    ({ rules, others }) => !others.some(isRule) && rules.every((record) => findings.dead.has(record)),
  );
  return { ...findings, groupKeepers: new Set(emptied.flatMap(({ rules }) => rules.slice(-1))) };
}
