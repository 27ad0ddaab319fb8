import { once } from 'node:events';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { withDeadline } from '../../../support/async.js';
import { CannotRedact } from '../../work.js';
import { Damaged } from '../body.js';
import type { Calls } from './worker.js';

// Calls to PDFium, which runs in a thread that starts at the first PDF, takes one call at a time, and ends when it is
// idle or has failed.

/** For each call, from when its turn has come. */
const DEADLINE_MS = 60_000;
/** WebAssembly never gives memory back, so an idle thread is ended. */
const IDLE_MS = 5000;

/**
 * Finds the built script in the installed package. As a string, it is safe from bundlers, which would rewrite the
 * path. A bundle may not know its own place, so the working folder is tried too.
 */
const LOADER = `
  const { dirname, join } = require('node:path');
  const { createRequire } = require('node:module');
  let manifest;
  for (const place of require('node:worker_threads').workerData) {
    try { manifest ??= createRequire(place).resolve('gated-fetch/package.json'); } catch {}
  }
  if (!manifest) throw new Error('gated-fetch is not installed beside this program');
  require(join(dirname(manifest), 'dist/cjs/pdf-worker.cjs'));`;

let worker: Worker | null = null;
let idleTimer: NodeJS.Timeout | undefined;

function stopWorker(): void {
  void worker?.terminate();
  worker = null;
}

async function send(call: unknown, signal: AbortSignal): Promise<unknown> {
  const workerData = [import.meta.url, process.argv[1], join(process.cwd(), 'index.js')];
  let answer: { result?: unknown; failure?: string };
  try {
    worker ??= new Worker(LOADER, { eval: true, workerData, execArgv: [] }).on('error', () => {});
    worker.ref();
    worker.postMessage(call);
    [answer] = await once(worker, 'message', { signal });
  } catch (cause) {
    const advice = 'If this program is bundled, keep gated-fetch installed beside it';
    throw new CannotRedact(`the PDF library, @embedpdf/pdfium, could not be run. ${advice}`, { cause });
  }
  if (answer.failure === undefined) return answer.result;
  throw answer.failure === 'is damaged' ? new Damaged('PDF') : new CannotRedact(`the PDF ${answer.failure}`);
}

async function run(call: unknown, signal: AbortSignal | undefined): Promise<unknown> {
  signal?.throwIfAborted();
  clearTimeout(idleTimer);
  try {
    const result = await withDeadline(DEADLINE_MS, (either) => send(call, either), signal);
    worker?.unref();
    idleTimer = setTimeout(stopWorker, IDLE_MS).unref();
    return result;
  } catch (error) {
    stopWorker();
    if (signal?.aborted || error instanceof CannotRedact) throw error;
    throw new CannotRedact(`the PDF took more than ${DEADLINE_MS / 1000} s to read`, { isTemporary: true });
  }
}

/** The call that is running, and then those that wait. */
const line: { ticket: number; start(): Promise<void> }[] = [];
let lastTicket = 0;

async function serveLine(): Promise<void> {
  for (let next = line[0]; next; next = line[0]) {
    await next.start();
    line.shift();
    line.sort((one, other) => one.ticket - other.ticket);
  }
}

export type Pdfium = <Name extends keyof Calls>(
  name: Name,
  request: Parameters<Calls[Name]>[0],
  signal?: AbortSignal,
) => Promise<ReturnType<Calls[Name]>>;

/** The calls for one PDF. They go before those of every later PDF, so that each is finished in its turn. */
export function pdfiumFor(): Pdfium {
  const ticket = ++lastTicket;
  return (name, request, signal) =>
    new Promise((resolve, reject) => {
      const start = (): Promise<void> =>
        run({ name, request }, signal).then(resolve as (result: unknown) => void, reject);
      if (line.push({ ticket, start }) === 1) void serveLine();
    });
}

/** A view is sent to a thread with all the memory around it, so this gives bytes a memory of their own. */
export function sendable(bytes: Uint8Array): Uint8Array {
  return bytes.length === bytes.buffer.byteLength ? bytes : new Uint8Array(bytes);
}
