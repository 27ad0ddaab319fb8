import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defineConfig, type Options } from 'tsup';
import { copyLicences } from './.ci/copy-licences.js';
import { noSideEffects } from './.ci/no-side-effects.js';
import { oneCoreChunk } from './.ci/one-core-chunk.js';

const entry = {
  index: 'src/index.ts',
  robots: 'src/robots/index.ts',
  redact: 'src/redact/index.ts',
  undici: 'src/clients/undici/index.ts',
  axios: 'src/clients/axios/index.ts',
  register: 'src/register.ts',
  proxy: 'src/clients/proxy/index.ts',
  http: 'src/clients/http/index.ts',
  'register-all': 'src/register/all.ts',
  archive: 'src/archive-entry.ts',
  disk: 'src/stores/disk.ts',
  redis: 'src/stores/redis.ts',
  policy: 'src/tools/policy/index.ts',
  sitemap: 'src/tools/sitemap/index.ts',
  lint: 'src/tools/lint/index.ts',
};

// `run` has other Node processes load these.
const scripts = { preload: 'src/clients/run/preload.ts', isolated: 'src/clients/run/isolated.ts' };

/**
 * Writes a declaration for each source file, and gives the entries'. Left to find them itself, tsup would run the
 * compiler anew for each entry's folder in each format. `npm run typecheck` does the checking.
 */
function declarations(): Record<string, string> {
  const outDir = mkdtempSync(join(tmpdir(), 'gated-fetch-types-'));
  process.on('exit', () => rmSync(outDir, { recursive: true, force: true }));
  const flags = ['--noEmit', 'false', '--declaration', '--emitDeclarationOnly', '--noCheck', '--rootDir', '.'];
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...flags, '--outDir', outDir], {
    stdio: 'inherit',
  });
  return Object.fromEntries(
    Object.entries(entry).map(([name, path]) => [name, join(outDir, path.replace(/ts$/, 'd.ts'))]),
  );
}

// `NO_DTS=1 npm run build` is for a quick rebuild.
const dts = !process.env.NO_DTS && { entry: declarations() };

const plugins = [copyLicences('dist/licences'), noSideEffects('@peculiar/asn1-')];

// What the source imports from devDependencies is bundled. Loading the hundreds of files of @peculiar/x509
// would nearly double the time that `run` takes to start, and only a small part of pako is needed.
const shared: Options = {
  target: 'node20',
  // Without splitting, each CommonJS entry would get its own copy of every class.
  splitting: true,
  silent: true,
  removeNodeProtocol: false,
  esbuildPlugins: plugins,
  esbuildOptions: (options) => void Object.assign(options, { mainFields: ['module', 'main'] }),
};

const esm: Options = { ...shared, format: 'esm', outDir: 'dist/esm' };
const { index, ...others } = entry;

// `run` is put before other commands, so its start must be quick. That is mostly finding files and parsing them.
const cli: Options = {
  ...esm,
  entry: { cli: 'src/cli/main.ts' },
  minify: true,
  noExternal: ['lru-cache', 'p-throttle'],
  esbuildPlugins: [...plugins, oneCoreChunk('src/cli/program.ts')],
  // commander is CommonJS.
  banner: {
    js: "import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);",
  },
};

// tsup's own `clean` would let one build remove what another has just written.
rmSync('dist', { recursive: true, force: true });

export default defineConfig([
  // Sharing code with the other entries would cut these two into dozens of files, which takes half as long
  // again to import. Copies of the gate work together, as the ESM and the CommonJS one must anyway.
  { ...esm, entry: { index } },
  cli,
  { ...esm, entry: others, dts },
  // p-throttle is published as ESM only.
  {
    ...shared,
    format: 'cjs',
    outDir: 'dist/cjs',
    entry: { ...entry, ...scripts },
    dts,
    shims: true,
    noExternal: ['p-throttle'],
  },
]);
