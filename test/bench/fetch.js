import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { BodyWithheld, createGate } from 'gated-fetch';
import { openArchive } from 'gated-fetch/archive';
import { startChildServer } from '../support/child-server.js';
import { batch } from './batch.js';
import { compare, rangeOf } from './compare.js';

const FIRST_REQUESTS = fileURLToPath(new URL('first-requests.js', import.meta.url));
const SIZES_KB = [60, 2];
const WAYS = [
  { way: 'one at a time', query: '', atOnce: 1 },
  { way: 'ten at a time', query: '', atOnce: 10 },
  { way: 'ten at a time, with late bodies', query: '?late', atOnce: 10 },
];
const ARCHIVE_WAYS = [
  ...WAYS.slice(0, 2),
  { way: 'one at a time, with no page seen before', query: '?new', atOnce: 1 },
  { way: 'ten at a time, with no page seen before', query: '?new', atOnce: 10 },
];

/** Compares each size in each way, and prints each size's worst ratio beside its best. */
async function inEachWay(title, origin, compareAt, ways = WAYS) {
  for (const kb of SIZES_KB) {
    console.log(`${title}, ${kb} KB`);
    const ratios = [];
    for (const { way, query, atOnce } of ways)
      ratios.push(await compareAt(`  ${way}`, `${origin}/${kb}${query}`, atOnce));
    console.log(`  From the worst to the best: ${rangeOf(ratios)}`);
  }
}

function inNewProcesses(title, url, atOnce) {
  const inChild = (side) => async () => {
    const { stdout } = await promisify(execFile)(process.execPath, [FIRST_REQUESTS, side, url, atOnce]);
    return { ms: Number(stdout) };
  };
  return compare({ title, rounds: 3, warmUps: 0, ours: inChild('ours'), theirs: inChild('theirs') });
}

/** Both sides take some thousand requests to reach their speed. */
const warm = (ours, theirs) => (title, url, atOnce) =>
  compare({ title, rounds: 21, warmUps: 5, ours: batch(ours, url, atOnce), theirs: batch(theirs, url, atOnce) });

export async function run() {
  const servers = await startChildServer(new URL('page-server.js', import.meta.url));
  const origin = servers.origins[0].replace('http:', 'https:');
  const dir = mkdtempSync(join(tmpdir(), 'gated-fetch-bench-'));
  const gates = [{}, { uses: ['ai-train', 'ai-input', 'search'] }, { archive: await openArchive(dir) }].map((options) =>
    createGate({ minDelayMs: 0, ...options }),
  );
  const [plain, declaring, archiving] = gates.map((gate) => gate.fetch);

  await inEachWay("gate.fetch beside fetch, in a process's first 3,000 requests", origin, inNewProcesses);
  await inEachWay('gate.fetch beside fetch, once warm', origin, warm(plain, fetch));
  for (const { way, atOnce } of WAYS.slice(0, 2)) {
    await warm(plain, fetch)(`The same of 1 KB with no TLS or gzip, ${way}`, `${servers.origins[1]}/plain`, atOnce);
  }
  await inEachWay('A gate with an archive beside one without', origin, warm(archiving, plain), ARCHIVE_WAYS);
  // Some real pages reserve a use.
  const unlessReserved = (url) =>
    declaring(url).catch((error) => (error instanceof BodyWithheld ? new Response() : Promise.reject(error)));
  await warm(unlessReserved, plain)('A gate with every use declared beside one with none, 60 KB', `${origin}/60`, 10);

  await Promise.all(gates.map((gate) => gate.close()));
  rmSync(dir, { recursive: true });
  servers.stop();
}
