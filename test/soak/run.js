// npm run soak [-- [--short] NAME…]. Each part has a process of its own, and a time limit.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

const PARTS = [
  'load',
  'storm',
  'memory',
  'bounds',
  'queue',
  'worst-robots',
  'wide',
  'wide-redis',
  'one-folder',
  'many-files',
];
const PART_LIMIT_MS = 10 * 60_000;
const LONG_LIMIT_MS = 60 * 60_000;

const { values, positionals } = parseArgs({ options: { short: { type: 'boolean' } }, allowPositionals: true });
for (const part of positionals.length > 0 ? positionals : PARTS) {
  console.log(part);
  const script = fileURLToPath(new URL(`${part}.js`, import.meta.url));
  const start = performance.now();
  const { status, signal } = spawnSync(process.execPath, ['--expose-gc', script], {
    stdio: 'inherit',
    env: { ...process.env, SOAK_SHORT: values.short ? '1' : '' },
    timeout: ['load', 'bounds'].includes(part) ? LONG_LIMIT_MS : PART_LIMIT_MS,
  });
  if (signal) console.log(`  FAIL it did not end by itself (${signal})`);
  else console.log(`       it took ${((performance.now() - start) / 1000).toFixed(0)} s`);
  if (status !== 0) process.exitCode = 1;
}
