import { crawlDelayOf, largest, type RobotsRecord, requestRateOf } from './parse.js';
import {
  characterBits,
  compileRule,
  matchesTail,
  outranks,
  type RankedRule,
  type Tail,
  type Target,
} from './pattern.js';
import type { Rule, Verdict } from './types.js';

// Sorts records into groups, indexes each group's rules, and judges a path by the groups that bind one collector.

/** One or more `User-agent` lines and the records below them. https://www.rfc-editor.org/rfc/rfc9309#section-2.1 */
export interface Group {
  agents: RobotsRecord[];
  /** `Allow` and `Disallow` records that have a value. */
  rules: RobotsRecord[];
  /** Everything else, in order: empty rules, delays, sitemaps and unknown records. */
  others: RobotsRecord[];
}

export function isRule(record: RobotsRecord): boolean {
  return record.kind === 'allow' || record.kind === 'disallow';
}

/** Only a rule, even an empty one, ends a list of agents. Records above the first agent are left out. */
export function groupRecords(records: readonly RobotsRecord[]): Group[] {
  const groups: Group[] = [];
  let group: Group | undefined;
  let takesAgents = false;
  for (const record of records) {
    if (record.kind === 'user-agent') {
      if (!group || !takesAgents) {
        group = { agents: [], rules: [], others: [] };
        groups.push(group);
        takesAgents = true;
      }
      group.agents.push(record);
    } else if (isRule(record)) {
      takesAgents = false;
      (record.value ? group?.rules : group?.others)?.push(record);
    } else {
      group?.others.push(record);
    }
  }
  return groups;
}

export function describeRule({ kind, value, line }: RobotsRecord): Rule {
  return kind === 'allow'
    ? { type: 'allow', pattern: value, line, text: `Allow: ${value}` }
    : { type: 'disallow', pattern: value, line, text: `Disallow: ${value}` };
}

// A crawl moves from site to site, so a site's index is seldom in the processor's cache. Nodes and rules therefore
// point straight at one another, since an array or a map between them would cost further reads from memory.

interface ListedRule extends RankedRule, Tail {
  /** The `characterBits` of its parts. */
  bits: number;
  next: ListedRule | null;
}

/** A node of a radix tree. */
interface Node {
  /** The character by which its parent leads here. */
  char: number;
  /** Siblings form a binary tree, in which each step goes by the next bit of their `char`. */
  even: Node | null;
  odd: Node | null;
  /** The first `depth` characters of `text` lead here from the root. */
  depth: number;
  text: string;
  child: Node | null;
  /** The rules whose literal prefix ends here. */
  rules: ListedRule | null;
}

function createNode(text: string, from: number, depth: number): Node {
  return {
    char: from < depth ? text.charCodeAt(from) : 0,
    even: null,
    odd: null,
    depth,
    text,
    child: null,
    rules: null,
  };
}

function childOf(parent: Node, text: string): Node | null {
  if (parent.depth === text.length) return null;
  const char = text.charCodeAt(parent.depth);
  let node = parent.child;
  for (let bits = char; node !== null && node.char !== char; bits >>= 1) node = bits & 1 ? node.odd : node.even;
  return node;
}

/** How many characters `text` has in common with the path from the root to `child`. */
function sharedDepth(parent: Node, child: Node, text: string): number {
  const limit = Math.min(child.depth, text.length);
  let depth = parent.depth + 1;
  while (depth < limit && child.text.charCodeAt(depth) === text.charCodeAt(depth)) depth++;
  return depth;
}

function addLeaf(parent: Node, text: string): Node {
  const leaf = createNode(text, parent.depth, text.length);
  parent.child ??= leaf;
  for (let node = parent.child, bits = leaf.char; node !== leaf; bits >>= 1) {
    const side = bits & 1 ? 'odd' : 'even';
    node[side] ??= leaf;
    node = node[side];
  }
  return leaf;
}

/** Ends `node` at `depth`, and moves what it held to a child. */
function split(node: Node, depth: number): void {
  const lower = createNode(node.text, depth, node.depth);
  lower.child = node.child;
  lower.rules = node.rules;
  node.child = lower;
  node.rules = null;
  node.depth = depth;
}

function nodeFor(root: Node, prefix: string): Node {
  let node = root;
  while (node.depth < prefix.length) {
    const child = childOf(node, prefix);
    if (child === null) return addLeaf(node, prefix);
    const depth = sharedDepth(node, child, prefix);
    if (depth < child.depth) split(child, depth);
    node = child;
  }
  return node;
}

function buildTree({ rules }: Group): Node {
  const root = createNode('', 0, 0);
  for (const record of rules) {
    const rule = compileRule(record);
    if (rule === null) continue;
    const { prefix, parts, anchored } = rule.pattern;
    const node = nodeFor(root, prefix);
    const bits = parts.length === 0 ? 0 : characterBits(parts.join(''));
    node.rules = { strength: rule.strength, bits, parts, anchored, record, next: node.rules };
  }
  return root;
}

/** The child that `path` leads through, if any. */
function nextAlong(node: Node, path: string): Node | null {
  const child = childOf(node, path);
  return child !== null && sharedDepth(node, child, path) === child.depth ? child : null;
}

/**
 * One group's rules in a tree of their literal prefixes, so that one walk along a path meets all that could
 * match. It is built when first asked, and once however many agents share the group.
 */
export class RuleIndex {
  readonly group: Group;
  private root: Node | null = null;

  constructor(group: Group) {
    this.group = group;
  }

  strongestMatch(target: Target): RankedRule | null {
    this.root ??= buildTree(this.group);
    let best: RankedRule | null = null;
    for (let node: Node | null = this.root; node !== null; node = nextAlong(node, target.path)) {
      for (let rule = node.rules; rule !== null; rule = rule.next) {
        if (target.mayHold(rule.bits) && outranks(rule, best) && matchesTail(rule, target, node.depth)) best = rule;
      }
    }
    return best;
  }
}

/** All the groups that name one agent, combined. https://www.rfc-editor.org/rfc/rfc9309#section-2.2.1 */
export class AgentRules {
  private readonly memberships: { index: RuleIndex; agentLine: number }[] = [];

  join(index: RuleIndex, agentLine: number): void {
    if (this.memberships.at(-1)?.index !== index) this.memberships.push({ index, agentLine });
  }

  get indexes(): RuleIndex[] {
    return this.memberships.map(({ index }) => index);
  }

  get groups(): Group[] {
    return this.memberships.map(({ index }) => index.group);
  }

  /** Two agents of one file have the same key if the same groups bind them. */
  get groupsKey(): string {
    return this.groups.map(({ agents }) => agents[0]?.line).join();
  }

  /** The agent's records other than Allow and Disallow, such as Crawl-delay. Only those below its own line count. */
  get others(): RobotsRecord[] {
    return this.memberships.flatMap(({ index, agentLine }) =>
      index.group.others.filter(({ line }) => line > agentLine),
    );
  }
}

export const ROBOTS_PATH = '/robots.txt';

export interface SelectedAgent {
  /** As the caller spells it, or `*`. */
  token: string;
  rules: AgentRules;
  /** Its group may refuse a URL, but is never the reason for allowing one. */
  forbidsOnly: boolean;
}

function verdictOf(match: RankedRule | null, group: string | null): Verdict {
  if (match === null) return { allowed: true, reason: 'no-matching-rule', group, rule: null };
  const rule = describeRule(match.record);
  const allowed = rule.type === 'allow';
  return { allowed, reason: allowed ? 'allowed-by-rule' : 'disallowed', group, rule };
}

interface SoleGroup {
  token: string;
  index: RuleIndex;
}

function soleGroupOf(agents: readonly SelectedAgent[]): SoleGroup | null {
  const agent = agents[0];
  if (agent === undefined || agents.length > 1 || agent.forbidsOnly) return null;
  const { indexes } = agent.rules;
  return indexes.length === 1 ? { token: agent.token, index: indexes[0] as RuleIndex } : null;
}

/** The groups of one file that bind one collector. */
export class Selection {
  readonly agents: readonly SelectedAgent[];
  /** It is set if only one group applies, which is the usual case and is quicker to judge. */
  private readonly sole: SoleGroup | null;
  private readonly preamble: readonly RobotsRecord[];

  /** `preamble` is the records above the first group. A delay there applies to every agent. */
  constructor(agents: readonly SelectedAgent[], preamble: readonly RobotsRecord[]) {
    this.preamble = preamble;
    this.agents = agents;
    this.sole = soleGroupOf(agents);
  }

  /** In seconds. */
  get crawlDelay(): number | null {
    return this.largestDelay(crawlDelayOf);
  }

  /** The seconds to leave between requests, by `Crawl-delay` and `Request-rate`. */
  get gap(): number | null {
    return this.largestDelay((record) => crawlDelayOf(record) ?? requestRateOf(record));
  }

  judge(target: Target): Verdict {
    if (target.path === ROBOTS_PATH) return { allowed: true, reason: 'robots-txt-itself', group: null, rule: null };
    const { sole } = this;
    return sole ? verdictOf(sole.index.strongestMatch(target), sole.token) : this.judgeByAll(target);
  }

  private largestDelay(read: (record: RobotsRecord) => number | null): number | null {
    return largest([...this.preamble, ...this.agents.flatMap(({ rules }) => rules.others)].map(read));
  }

  /** The strictest agent wins, and of several that refuse, the first. */
  private judgeByAll(target: Target): Verdict {
    // A dozen tokens may share one group, which is searched once.
    const matches = new Map<RuleIndex, RankedRule | null>();
    let permission: Verdict | null = null;
    for (const { token, rules, forbidsOnly } of this.agents) {
      let best: RankedRule | null = null;
      for (const index of rules.indexes) {
        if (!matches.has(index)) matches.set(index, index.strongestMatch(target));
        const match = matches.get(index);
        if (match && outranks(match, best)) best = match;
      }
      const verdict = verdictOf(best, token);
      if (!verdict.allowed) return verdict;
      if (!forbidsOnly) permission ??= verdict;
    }
    return permission ?? verdictOf(null, null);
  }
}
