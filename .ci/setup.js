// Lets `npm start` and `npm test` work on a fresh clone. It installs only if it must, and builds no declarations.
import { spawnSync } from 'node:child_process';

const env = { ...process.env, NO_DTS: '1' };
const succeeds = (command, stdio = 'inherit') => spawnSync(command, { shell: true, stdio, env }).status === 0;

const installed = succeeds('npm ls --include=dev', 'ignore') || succeeds('npm ci --include=dev --ignore-scripts');
if (!installed || !succeeds(['tsup', ...process.argv.slice(2)].join(' '))) process.exitCode = 1;
