// npm run bench -- DIR [NAME…]. Each part runs in a process of its own, so that none inherits another's heap.
import { spawnSync } from 'node:child_process';
import { cpus } from 'node:os';
import { fileURLToPath } from 'node:url';
import { casesFolder } from '../support/cases.js';

const PARTS = ['matcher', 'redaction', 'fetch', 'proxy', 'cold-crawl', 'sitemap', 'audit', 'archive', 'footprint'];

const folder = casesFolder('bench');
const chosen = process.argv.slice(3);
// A gate's own connections, like those of the bare fetch, trust only what their process does.
const NODE_EXTRA_CA_CERTS = fileURLToPath(new URL('../../fixtures/tls/cert.pem', import.meta.url));
const env = { ...process.env, NODE_EXTRA_CA_CERTS, BENCH_DIR: folder };

console.log(`Node ${process.version}, ${cpus().length} × ${cpus()[0].model}`);
for (const part of chosen.length > 0 ? chosen : PARTS) {
  const source = `await (await import(process.argv[1])).run(process.argv[2])`;
  const args = ['--input-type=module', '--eval', source, new URL(`${part}.js`, import.meta.url).href, folder];
  if (spawnSync(process.execPath, args, { stdio: 'inherit', env }).status !== 0) process.exitCode = 1;
}
