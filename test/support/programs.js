// `npm test` needs only Node and npm. Whatever needs another program finds it here, so that a missing one is named.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const missing = (what) => new Error(`This needs ${what}, which is not installed. See .ci/run for its package.`);

const findOnPath = (name) =>
  (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, name))
    .filter(existsSync);

export function needPrograms(...names) {
  const absent = names.filter((name) => !existsSync(name) && findOnPath(name).length === 0);
  if (absent.length > 0) throw missing(absent.join(' and '));
}

/** Runs a program to its end, and returns its output as bytes. It throws if the program fails. */
export function runProgram(name, args = [], input = '') {
  needPrograms(name);
  return execFileSync(name, args, { input, maxBuffer: Infinity, stdio: 'pipe' });
}

const pythons = new Map();

/** The first Python that has these modules: the one that `PYTHON` names, or else one on the path. */
export function pythonWith(...modules) {
  const check = `import sys, importlib.util; sys.exit(not all(map(importlib.util.find_spec, ${JSON.stringify(modules)})))`;
  if (!pythons.has(check)) {
    const candidates = [process.env.PYTHON ?? [], findOnPath('python3')].flat();
    const found = candidates.find((python) => spawnSync(python, ['-c', check]).status === 0);
    if (!found) throw missing(['Python', ...modules].join(' with '));
    pythons.set(check, found);
  }
  return pythons.get(check);
}
