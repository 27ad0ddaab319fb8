import { Command, CommanderError } from 'commander';
import { VERSION } from '../identity/identity.js';
import { describeError } from '../support/text.js';
import { EXIT, exitWith, warn } from './output.js';

const COMMANDS = {
  run: () => import('./run.js'),
  get: () => import('./get.js'),
  check: () => import('./check.js'),
  redact: () => import('./redact.js'),
  git: () => import('./git.js'),
  verify: () => import('./verify.js'),
  audit: () => import('./audit.js'),
  erase: () => import('./erase.js'),
  export: () => import('./export.js'),
  policy: () => import('./policy.js'),
  mcp: () => import('./mcp.js'),
  sitemap: () => import('./sitemap.js'),
  lint: () => import('./lint.js'),
  'signing-key': () => import('./signing-key.js'),
};

/** If the `first` argument names a command, only that command's code is loaded. */
async function createProgram(first: string | undefined): Promise<Command> {
  const program = new Command('gated-fetch')
    .description('Collect from the web without requesting what a site forbids or keeping email addresses.')
    .version(VERSION)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ outputError: (message) => warn(describeError(message.replace(/^error: /, ''))) });
  const all = Object.entries(COMMANDS);
  const named = all.filter(([name]) => name === first);
  for (const [, load] of named.length > 0 ? named : all) (await load()).register(program);
  return program;
}

/** Runs the command that the arguments name, and sets the exit code. */
export async function runProgram(args: string[]): Promise<void> {
  try {
    await (await createProgram(args[0])).parseAsync(args, { from: 'user' });
  } catch (error) {
    if (!(error instanceof CommanderError)) warn(describeError(error));
    if (!(error instanceof CommanderError && error.exitCode === 0)) exitWith(EXIT.failed);
  }
}
