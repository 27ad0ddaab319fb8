import { describe, expect } from 'vitest';
import { runNode } from '../support/process.js';
import { ENV, NODE_CLIENTS, TAKE_AGENTS, testScenario } from './programs/scenario.js';

describe('under register/all', () => {
  testScenario(NODE_CLIENTS, async ([, ...args]) => {
    const result = await runNode(['--import', 'gated-fetch/register/all', ...args], { env: ENV });
    expect([result.code, result.stderr.replace(/^gated-fetch\/register: Not fetched .*\n/gm, '')]).toEqual([0, '']);
    expect(result.stdout.match(/Not fetched \S+private/g), result.stdout).toHaveLength(2);
    return result;
  });
});

describe('with gateAgents', () => {
  testScenario(TAKE_AGENTS, async ([, ...args]) => {
    const result = await runNode(args, { env: { ...ENV, WITH_AGENTS: '1' } });
    expect(result.stdout.match(/^disallowed: Not fetched/gm)).toHaveLength(2);
    return result;
  });
});
