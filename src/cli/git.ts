import type { Command } from 'commander';
import { isRefusal } from '../gate/errors.js';
import { GitRefusal } from '../proxy/git/arguments.js';
import { type GitOutcome, runGit } from '../proxy/git/gated-git.js';
import { describeError } from '../support/text.js';
import { type GateFlags, usingGate, withGateFlags } from './gate-flags.js';
import { EXIT, exitWith, warn } from './output.js';

function exitCodeOf({ code, transferred, errors }: GitOutcome): number {
  if (code === 0) return EXIT.ok;
  // Exit code 1 is passed on from a local command, such as `diff --exit-code`. From a transfer it would look like
  // our own code for a refusal.
  return (transferred ? errors.some(isRefusal) : code === 1) ? EXIT.found : EXIT.failed;
}

async function git(argv: string[], flags: GateFlags): Promise<void> {
  try {
    const outcome = await usingGate(flags, {}, (gate) => runGit(gate, argv));
    // git shows the proxy's reason only for its first request.
    for (const message of new Set(outcome.errors.map((error) => describeError(error)))) warn(message);
    exitWith(exitCodeOf(outcome));
  } catch (error) {
    if (!(error instanceof GitRefusal)) throw error;
    warn(error.message);
    exitWith(EXIT.found);
  }
}

export function register(program: Command): void {
  const command = program
    .command('git')
    .description('run git, with every request that it makes taken through the gate')
    .argument('<git-arguments...>', "git's own command line; put the options below before it")
    .passThroughOptions()
    .allowUnknownOption();
  withGateFlags(command).action(git);
}
