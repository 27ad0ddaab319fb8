import { execFileSync, execSync } from 'node:child_process';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { compare } from './compare.js';

function importing(name) {
  const source = `const start = performance.now(); await import('${name}'); console.log(performance.now() - start);`;
  return () => ({ ms: Number(execFileSync(process.execPath, ['--input-type=module', '--eval', source])) });
}

function megabytes(folders) {
  const files = folders.flatMap((folder) => readdirSync(folder, { recursive: true }).map((file) => join(folder, file)));
  const sizes = [...new Set(files)].map((file) => statSync(file)).filter((stats) => stats.isFile());
  return (sizes.reduce((sum, { size }) => sum + size, 0) / 1e6).toFixed(1);
}

export async function run() {
  for (const name of ['gated-fetch', 'gated-fetch/robots', 'gated-fetch/redact']) {
    await compare({ title: `Import of ${name}, beside undici`, ours: importing(name), theirs: importing('undici') });
  }
  const packages = JSON.parse(
    execSync('npm query ":root > .prod:not(.peer), :root > .prod:not(.peer) *"', { maxBuffer: 1e8 }),
  );
  const folders = packages.filter(({ dev, peer }) => !dev && !peer).map(({ path }) => path);
  console.log(
    `Installed: ${megabytes(['dist'])} MB of our own, and ${megabytes(folders)} MB in ${folders.length} dependencies`,
  );
}
