import { Command } from 'commander';
import { describeError } from '../support/text.js';
import { VERSION } from '../support/version.js';
import * as audit from './commands/audit.js';
import * as check from './commands/check.js';
import * as get from './commands/get.js';
import * as git from './commands/git.js';
import * as lint from './commands/lint.js';
import * as mcp from './commands/mcp.js';
import * as policy from './commands/policy.js';
import * as redact from './commands/redact.js';
import * as run from './commands/run.js';
import * as sitemap from './commands/sitemap.js';
import * as verify from './commands/verify.js';
import { warn } from './output.js';

const COMMANDS = Object.entries({ run, get, check, redact, git, verify, audit, policy, mcp, sitemap, lint });

/** Where the `first` argument names a command, the others' flags are not set up, which would slow every start. */
export function createProgram(first: string | undefined): Command {
  const program = new Command('gated-fetch')
    .description('Collect from the web without requesting what a site forbids or keeping email addresses.')
    .version(VERSION)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ outputError: (message) => warn(describeError(message.replace(/^error: /, ''))) });
  const named = COMMANDS.filter(([name]) => name === first);
  for (const [, command] of named.length > 0 ? named : COMMANDS) command.register(program);
  return program;
}
