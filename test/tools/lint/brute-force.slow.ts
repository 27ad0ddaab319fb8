import fc from 'fast-check';
import { expect, test } from 'vitest';
import { lintRobots, pruneRobots } from '../../../src/tools/lint/index.js';

const AGENTS = ['a', 'b'];
/** Two patterns of two letters each, with a filler before, between and after them. */
const LONGEST_TAIL = 7;

interface Rule {
  line: number;
  allows: boolean;
  pattern: string;
  agents: string[];
}

function allPaths(letters: string[]) {
  const levels = [['/']];
  while (levels.length <= LONGEST_TAIL) {
    levels.push(levels[levels.length - 1].flatMap((path) => [...letters, 'x'].map((letter) => path + letter)));
  }
  return levels.flat();
}

/** A matcher that shares nothing with ours. It gives every verdict, for each agent and spelling, as one string. */
function bruteForce(letters: string[]) {
  const paths = allPaths(letters);
  const spellings = [(text: string) => text];
  if (letters.includes('%3A')) spellings.push((text) => text.replaceAll('%3A', ':'));
  const readers = spellings.map((spell) => ({ spell, known: new Map<string, number[]>() }));

  const verdicts = (rules: Rule[], { spell, known }: (typeof readers)[0]) => {
    const strongest = new Uint8Array(paths.length).fill(1);
    for (const { pattern, allows } of rules) {
      if (!known.has(pattern)) {
        const regex = new RegExp(`^${spell(pattern).replaceAll('*', '.*')}`);
        known.set(
          pattern,
          paths.flatMap((path, index) => (regex.test(spell(path)) ? index : [])),
        );
      }
      const strength = spell(pattern).length * 2 + Number(allows);
      for (const index of known.get(pattern) ?? []) strongest[index] = Math.max(strongest[index], strength);
    }
    return Buffer.from(strongest.map((strength) => strength % 2)).toString('latin1');
  };
  const binding = (rules: Rule[], agent: string) => rules.filter(({ agents }) => agents.includes(agent));
  return (rules: Rule[]) =>
    AGENTS.flatMap((agent) => readers.map((reader) => verdicts(binding(rules, agent), reader))).join();
}

function files(letters: string[]) {
  const tail = (maxLength: number) =>
    fc.array(fc.constantFrom(...letters, '*'), { maxLength }).map((parts) => parts.join(''));
  const body = fc.oneof(
    { weight: 3, arbitrary: tail(3).map((text) => `/${text}`) },
    tail(2).map((text) => `*${text}`),
  );
  const rule = fc.record({ allows: fc.boolean(), body, end: fc.constantFrom('', '', '$') });
  const group = fc.record({
    agents: fc.subarray(AGENTS, { minLength: 1 }),
    rules: fc.array(rule, { minLength: 1, maxLength: 5 }),
  });
  return fc.array(group, { minLength: 1, maxLength: 3 }).map((groups) => {
    const lines: string[] = [];
    const rules = groups.flatMap(({ agents, rules }) => {
      lines.push(...agents.map((agent) => `User-agent: ${agent}`));
      return rules.map(({ allows, body, end }) => {
        const line = lines.push(`${allows ? 'Allow' : 'Disallow'}: ${body}${end}`);
        return { line, allows, pattern: body + end, agents };
      });
    });
    return { text: lines.join('\n'), rules };
  });
}

/** Reads a generated file back, so that a group which merged with the next would show. */
function rulesOf(text: string) {
  return text.split(/(?<=llow:.*\n)(?=User)/).flatMap((group) => {
    const agents = [...group.matchAll(/User-agent: (.*)/g)].map(([, agent]) => agent);
    const rules = [...group.matchAll(/(Allow|Disallow): (.+)/g)];
    return rules.map(([, key, pattern]) => ({ line: 0, allows: key === 'Allow', pattern, agents }));
  });
}

test.each([[['a', '/']], [[':', '%3A']]])('agrees with brute force in both directions over %j', (letters) => {
  const verdictsOf = bruteForce(letters);
  const seen = { dead: 0, live: 0 };
  fc.assert(
    fc.property(files(letters), ({ text, rules }) => {
      const { dead, undecided } = lintRobots(text);
      const kept = rules.filter((rule) => !dead.some(({ line }) => line === rule.line));
      const verdicts = verdictsOf(rules);
      const isDeadAmong = (set: Rule[], rule: Rule) => verdictsOf(set.filter((other) => other !== rule)) === verdicts;

      expect(undecided).toEqual([]);
      expect(verdictsOf(kept) === verdicts, 'removing them together').toBe(true);
      expect(verdictsOf(rulesOf(pruneRobots(text))) === verdicts, 'pruning').toBe(true);
      for (const rule of rules) {
        const isDead = isDeadAmong(rules, rule) && (!kept.includes(rule) || isDeadAmong(kept, rule));
        expect(!kept.includes(rule), `line ${rule.line}`).toBe(isDead);
        seen[isDead ? 'dead' : 'live']++;
      }
    }),
    { numRuns: 400 },
  );
  expect(Math.min(seen.dead, seen.live)).toBeGreaterThan(500);
});
