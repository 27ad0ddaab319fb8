import { PassThrough, Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import pLimit from 'p-limit';
import { vi } from 'vitest';
import { runProgram } from '../../src/cli/program.js';
import { ROOT, type RunOptions } from './process.js';

async function call(args: string[], { input = '', env, cwd = ROOT }: RunOptions = {}) {
  const [stdin, stdout, stderr] = [Readable.from([Buffer.from(input)]), new PassThrough(), new PassThrough()];
  const output = Promise.all([buffer(stdout), text(stderr)]);
  const spies = Object.entries({ stdin, stdout, stderr }).map(([name, stream]) =>
    vi.spyOn(process, name, 'get').mockReturnValue(stream),
  );
  const printWarning = (warning) => stderr.write(`${warning}\n`);
  const outside = { env: process.env, cwd: process.cwd() };
  process.on('warning', printWarning).chdir(cwd);
  process.env = { ...outside.env, ...env };
  try {
    await runProgram(args);
    // Warnings come a tick late.
    await nextTurn();
  } finally {
    process.off('warning', printWarning).chdir(outside.cwd);
    process.env = outside.env;
    for (const spy of spies) spy.mockRestore();
  }
  const code = process.exitCode ?? 0;
  process.exitCode = 0;
  stdout.end();
  stderr.end();
  const [bytes, messages] = await output;
  return { code, stdout: bytes.toString(), bytes, stderr: messages };
}

const inTurn = pLimit(1);

/**
 * Runs the command in this process, which saves the loading of all its code. Calls take turns, since they borrow the
 * process's streams. For signals, child programs, the exit itself or commands that race, use `runCli`.
 */
export const callCli = (args: string[], options?: RunOptions) => inTurn(call, args, options);
