import type { RobotsRecord } from '../../robots/parse.js';
import {
  type CompiledRule,
  compilePattern,
  matchesTail,
  outranks,
  type Pattern,
  Target,
} from '../../robots/pattern.js';
import { ROBOTS_PATH } from '../../robots/select.js';

// Decides whether one rule can change a verdict for one crawler, by looking for a path that shows it.
//
// Take `Allow: /a*c` beside `Disallow: /ab`. The Allow matters only on paths that match both. With `_` for any
// filler, the most general of those is `/ab_c_`. That path is forbidden without the Allow, so the Allow is live.

/** Each search may take this many steps, even after the steps that the whole file shares are used up. */
const OWN_STEPS = 1000;
/** What one search may draw from the file's reserve. */
const MOST_STEPS_A_SEARCH = 5_000_000;
const RESERVE_STEPS = 50_000_000;
/** A rule is indexed once for each set of groups that it is combined with, so this bounds the memory. */
const MOST_INDEXED_RULES = 500_000;

/** Made once, since a hostile file has it thrown for every rule. */
const OVER_BUDGET = new Error('Over budget');

/** Bounds the work on one file. It counts steps and not time, so that a file always gets the same report. */
export class Budget {
  private reserve = RESERVE_STEPS;
  private room = MOST_INDEXED_RULES;
  private left = 0;

  get isSpent(): boolean {
    return this.reserve <= 0;
  }

  /** Runs one search. Null if it went over the budget. */
  attempt<T>(search: () => T): T | null {
    const allowance = OWN_STEPS + Math.max(0, Math.min(this.reserve, MOST_STEPS_A_SEARCH));
    this.left = allowance;
    try {
      return search();
    } catch (error) {
      if (error === OVER_BUDGET) return null;
      throw error;
    } finally {
      this.reserve -= allowance - this.left;
    }
  }

  /** Call this before the work. It ends a search that cannot afford the steps. */
  spend(steps: number): void {
    if (steps > this.left) throw OVER_BUDGET;
    this.left -= steps;
  }

  /** Call this before indexing rules. It ends a search whose index would take too much memory. */
  makeRoom(rules: number): void {
    if (rules > this.room) throw OVER_BUDGET;
    this.room -= rules;
  }
}

/** How many comparisons of two characters count as one step. */
const COMPARISONS_A_STEP = 256;

/** At worst, matching a wildcard compares the whole pattern at each place in the path. */
function stepsToMatch({ parts, length }: Pattern, path: string): number {
  return parts.length === 0 ? 1 : parts.length + (length * path.length) / COMPARISONS_A_STEP;
}

/** The rules that share a literal prefix, strongest first. */
interface Branch {
  prefix: string;
  rules: CompiledRule[];
  /** The branch of the longest other prefix that this one starts with. */
  parent: Branch | null;
}

/** Says whether a rule is to be treated as if it were not in the file. */
export type Absent = (record: RobotsRecord) => boolean;

/**
 * Rules by literal prefix. Unlike the gate's `RuleIndex`, it can leave rules out without being built
 * again, lists the rules that a pattern could meet, and pays for its work in steps.
 */
class RuleTree {
  /** Sorted by prefix, so a branch's descendants follow it. */
  private readonly branches: Branch[] = [];
  private readonly budget: Budget;

  constructor(rules: readonly CompiledRule[], budget: Budget) {
    this.budget = budget;
    const byPrefix = new Map<string, CompiledRule[]>(rules.map(({ pattern }) => [pattern.prefix, []]));
    for (const rule of rules.toSorted((a, b) => b.strength - a.strength)) byPrefix.get(rule.pattern.prefix)?.push(rule);
    for (const prefix of [...byPrefix.keys()].sort()) {
      let parent = this.branches.at(-1) ?? null;
      while (parent && !prefix.startsWith(parent.prefix)) parent = parent.parent;
      this.branches.push({ prefix, rules: byPrefix.get(prefix) ?? [], parent });
    }
  }

  /** The strongest rule that matches, or `rival` if none outranks it. */
  strongestMatch(target: Target, absent: Absent, rival: CompiledRule | null): CompiledRule | null {
    const { path } = target;
    let best = rival;
    for (const { prefix, rules } of this.above(path)) {
      for (const rule of rules) {
        if (!outranks(rule, best)) break;
        const { pattern, record } = rule;
        this.budget.spend(stepsToMatch(pattern, path));
        if (!absent(record) && matchesTail(pattern, target, prefix.length)) best = rule;
      }
    }
    return best;
  }

  /** The weaker rules that, going by their prefixes, could match a path that this rule matches. */
  *weakerThan({ pattern, strength }: CompiledRule): Generator<CompiledRule> {
    // A rule with no star is shorter, and so weaker, than every rule that has a longer prefix.
    const below = pattern.parts.length > 0 ? this.below(pattern.prefix) : [];
    for (const { rules } of [...this.above(pattern.prefix), ...below]) {
      this.budget.spend(rules.length);
      for (const rule of rules) if (rule.strength < strength) yield rule;
    }
  }

  /** The branches whose prefix is the start of `text`. */
  private above(text: string): Branch[] {
    const found: Branch[] = [];
    this.budget.spend(text.length);
    for (let branch = this.branches[this.firstAfter(text) - 1] ?? null; branch; branch = branch.parent) {
      this.budget.spend(1 + branch.prefix.length / COMPARISONS_A_STEP);
      if (text.startsWith(branch.prefix)) found.push(branch);
    }
    return found;
  }

  /** The branches whose prefix starts with `prefix`, and is longer. */
  private below(prefix: string): Branch[] {
    const [start, end] = [this.firstAfter(prefix), this.firstAfter(`${prefix}\uffff`)];
    this.budget.spend(end - start);
    return this.branches.slice(start, end);
  }

  private firstAfter(text: string): number {
    let [start, end] = [0, this.branches.length];
    while (start < end) {
      const middle = (start + end) >>> 1;
      if ((this.branches[middle] as Branch).prefix > text) end = middle;
      else start = middle + 1;
    }
    return start;
  }
}

/** Stands for any run of characters. Every spelling escapes a space, so only a star can match it. */
const FILLER = ' ';

/** A pattern's literal characters, and the places among them where it takes any others. */
interface Outline {
  chars: string;
  gaps: Set<number>;
}

function outlineOf({ prefix, parts, anchored }: Pattern): Outline {
  const gaps = new Set<number>();
  let chars = prefix;
  for (const part of parts) {
    gaps.add(chars.length);
    chars += part;
  }
  if (!anchored) gaps.add(chars.length);
  return { chars, gaps };
}

/** A path so far, and how many literal characters of each pattern it has placed. */
type Draft = [path: string, placedOfFirst: number, placedOfSecond: number];

/**
 * The most general paths that match both patterns: every way to interleave and overlap their literal
 * parts, with a filler wherever both have a star. Any path that matches both is one of these with its
 * fillers replaced, and so matches at least the rules that this one matches.
 */
function* generalPaths(first: Pattern, second: Pattern, budget: Budget): Generator<string> {
  budget.spend(first.length + second.length);
  const [a, b] = [outlineOf(first), outlineOf(second)];
  const drafts: Draft[] = [['', 0, 0]];
  if (a.gaps.has(0) && b.gaps.has(0)) drafts.push(['/', 0, 0]);

  for (let draft = drafts.pop(); draft; draft = drafts.pop()) {
    budget.spend(1);
    const [start, i, j] = draft;
    const [gapInA, gapInB] = [a.gaps.has(i), b.gaps.has(j)];
    const path = gapInA && gapInB && start !== '' ? start + FILLER : start;
    // A path starts with a slash, whatever the patterns start with.
    const fits = (char: string | undefined): char is string => (path === '' ? char === '/' : char !== undefined);
    const [nextOfA, nextOfB] = [a.chars[i], b.chars[j]];
    if (fits(nextOfA) && nextOfA === nextOfB) drafts.push([path + nextOfA, i + 1, j + 1]);
    if (fits(nextOfB) && gapInA) drafts.push([path + nextOfB, i, j + 1]);
    if (fits(nextOfA) && gapInB) drafts.push([path + nextOfA, i + 1, j]);
    if (nextOfA === undefined && nextOfB === undefined && path !== '') yield path;
  }
}

const ANY_PATH = compilePattern('*') as Pattern;

/** What a URL can hold in a filler's place: printable ASCII but `#`, from `~` down. */
const URL_CHARS = Array.from({ length: 94 }, (_, index) => String.fromCharCode(0x7e - index)).filter(
  (char) => char !== '#',
);

export type Outcome =
  | { status: 'live' | 'undecided' }
  /** The `deciders` are the rules that decide its paths without it. One that matches all those paths comes first. */
  | { status: 'dead'; deciders: RobotsRecord[] };

/** The rules that bind one crawler, in one reading. */
export interface Rivals {
  allows: RuleTree;
  disallows: RuleTree;
}

const isAllow = ({ record }: CompiledRule): boolean => record.kind === 'allow';
const isDisallow = (rule: CompiledRule): boolean => !isAllow(rule);

export function rivalsOf(rules: readonly CompiledRule[], budget: Budget): Rivals {
  return {
    allows: new RuleTree(rules.filter(isAllow), budget),
    disallows: new RuleTree(rules.filter(isDisallow), budget),
  };
}

/** Whether `rule` changes the verdict on a path that it matches, and that `decider` settles without it. */
function overturns(rule: CompiledRule, decider: CompiledRule | null): boolean {
  return decider === null ? isDisallow(rule) : isAllow(decider) !== isAllow(rule) && decider.strength < rule.strength;
}

/**
 * A rule is live only if it overturns the default or a weaker opposite rule on some path. Further
 * matches can only get in its way, so if any path shows that, one of the most general ones does.
 */
export function tryRule(rule: CompiledRule, { allows, disallows }: Rivals, removed: Absent, budget: Budget): Outcome {
  const absent: Absent = (record) => record === rule.record || removed(record);
  const deciders = new Set<RobotsRecord>();
  let inDoubt = false;

  const deciderOf = (path: string): CompiledRule | null => {
    const target = new Target(path);
    return disallows.strongestMatch(target, absent, allows.strongestMatch(target, absent, null));
  };
  const isWitness = (path: string): boolean => path !== ROBOTS_PATH && overturns(rule, deciderOf(path));

  /** Tries the paths that also match `pattern`, and returns `live` or else the weakest decider's strength. */
  const meet = (pattern: Pattern): 'live' | number => {
    let weakest = Infinity;
    for (const path of generalPaths(rule.pattern, pattern, budget)) {
      if (path === ROBOTS_PATH) continue;
      const decider = deciderOf(path);
      if (overturns(rule, decider)) {
        if (URL_CHARS.some((char) => isWitness(path.replaceAll(FILLER, char)))) return 'live';
        // Other rules catch every real character in the filler's place, so a real URL like this path may not exist.
        inDoubt = true;
      } else if (decider) {
        deciders.add(decider.record);
      }
      weakest = Math.min(weakest, decider?.strength ?? 0);
    }
    return weakest;
  };

  // Each of the rule's paths matches another rule at least this strong, so no weaker one decides any.
  const cover = meet(ANY_PATH);
  if (cover === 'live') return { status: 'live' };
  const opponents = cover < rule.strength ? (isAllow(rule) ? disallows : allows).weakerThan(rule) : [];
  for (const { strength, record, pattern } of opponents) {
    if (strength >= cover && !absent(record) && meet(pattern) === 'live') return { status: 'live' };
  }
  return inDoubt ? { status: 'undecided' } : { status: 'dead', deciders: [...deciders] };
}
