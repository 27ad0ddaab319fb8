#!/usr/bin/env node
import { constants } from 'node:os';
import { describeError } from '../support/text.js';
import { removeTemporaries } from './files.js';
import { clearProgress, EXIT, warn } from './output.js';
import { runProgram } from './program.js';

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

await runProgram(process.argv.slice(2));
