import { execSync } from 'node:child_process';
import { copyFile } from 'node:fs/promises';
import { defineConfig, type Options } from 'tsup';

const entry = {
  index: 'src/index.ts',
  robots: 'src/robots/index.ts',
  redact: 'src/redact/index.ts',
  undici: 'src/clients/undici/index.ts',
  axios: 'src/clients/axios/index.ts',
  http: 'src/clients/http/index.ts',
  register: 'src/register.ts',
  proxy: 'src/proxy/index.ts',
  archive: 'src/archive-entry.ts',
  disk: 'src/stores/disk.ts',
  redis: 'src/stores/redis.ts',
  page: 'src/tools/page/index.ts',
  policy: 'src/tools/policy/index.ts',
  sitemap: 'src/tools/sitemap/index.ts',
  lint: 'src/tools/lint/index.ts',
};

// Other Node processes and threads load these.
const scripts = {
  preload: 'src/proxy/preload.ts',
  isolated: 'src/proxy/isolated.ts',
  'pdf-worker': 'src/redact/formats/pdf/worker.ts',
};

/** Left to find the declarations itself, tsup would run the compiler anew for each folder, which takes a minute. */
function declarations(): Record<string, string> {
  execSync('npx tsc --noEmit false --declaration --emitDeclarationOnly --noCheck --rootDir . --outDir .types');
  return Object.fromEntries(Object.entries(entry).map(([name, path]) => [name, `.types/${path.slice(0, -2)}d.ts`]));
}

const shared: Options = {
  target: 'node20',
  // Without splitting, each CommonJS entry would get its own copy of every class.
  splitting: true,
  clean: true,
  silent: true,
  removeNodeProtocol: false,
  // We use a small part of these, so they are bundled as devDependencies, and their licences must go along.
  onSuccess: async () => {
    for (const name of ['tldts', 'pako']) await copyFile(`node_modules/${name}/LICENSE`, `dist/${name}.LICENSE`);
  },
  // `NO_DTS=1 npm run build` is for a quick rebuild.
  dts: !process.env.NO_DTS && { entry: declarations() },
};

const ESM_ONLY = ['p-throttle', 'p-limit', /^hyparquet/, /^@hpcc-js\//, /^@uwdata\//];

// Node 20.18.1 warns when it imports JSON, such as tlds, and cannot require a package that is ESM only.
export default defineConfig([
  { ...shared, format: 'esm', outDir: 'dist/esm', entry: { ...entry, cli: 'src/cli/main.ts' }, noExternal: ['tlds'] },
  {
    ...shared,
    format: 'cjs',
    outDir: 'dist/cjs',
    entry: { ...entry, ...scripts },
    shims: true,
    // xz-decompress claims to be an ES module but has no default export, so a plain `require` would lose it.
    noExternal: [...ESM_ONLY, 'xz-decompress'],
  },
]);
