#!/usr/bin/env node
import { constants } from 'node:os';
import { CommanderError } from 'commander';
import { describeError } from '../support/text.js';
import { EXIT, exitWith } from './exit.js';
import { removeTemporaries } from './files.js';
import { clearProgress, warn } from './output.js';
import { createProgram } from './program.js';

process.on('exit', () => {
  clearProgress();
  removeTemporaries();
});
// Exiting, rather than dying of the signal, lets the exit listeners run.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const)
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
// Messages that nobody reads are no reason to lose the results.
process.stderr.on('error', () => {});
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // A reader such as `head` has seen enough.
  if (error.code === 'EPIPE') process.exit();
  warn(`Cannot write to standard output: ${describeError(error)}`);
  process.exit(EXIT.failed);
});

try {
  await createProgram(process.argv[2]).parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) warn(describeError(error));
  if (!(error instanceof CommanderError && error.exitCode === 0)) exitWith(EXIT.failed);
}
