import { expect, test } from 'vitest';
import { lintRobots } from '../../../src/tools/lint/index.js';

const lint = (...rules: string[]) => lintRobots(['User-agent: *', ...rules].join('\n'));
const numbered = (count: number, rule: (name: string) => string) =>
  Array.from({ length: count }, (_, index) => rule(index.toString(36).padStart(3, '0')));

test('ends on a full-size file of rules that all meet', () => {
  const rules = numbered(13_000, (name) => `Allow: /*${name}*a*b*\nDisallow: /*${name}*b*a`);
  const { ruleCount, undecided, warnings } = lint(...rules);
  expect({ ruleCount, warnings }).toEqual({ ruleCount: 26_000, warnings: [] });
  expect(undecided.length).toBeGreaterThan(0);
});

test('decides a full-size file of plain rules, shared by 2,000 agents', () => {
  const agents = numbered(2000, (name) => `User-agent: bot-${name}`);
  const rules = numbered(9000, (name) => `Disallow: /${name}\nAllow: /${name}/a\nAllow: /${name}/ab`);
  const { dead, undecided } = lint(...agents, ...rules);
  expect([dead.length, undecided.length]).toEqual([9000, 0]);
});
