import { join, resolve } from 'node:path';

const NAMESPACE = 'with-core';

/**
 * An esbuild plugin that keeps `core`, and all that it imports, in one file. esbuild makes a chunk for each set
 * of lazy imports that share some code, and Node is slow to load dozens of them. So each is made to share it all.
 */
export const oneCoreChunk = (core) => ({
  name: 'one-core-chunk',
  setup(build) {
    build.onResolve({ filter: /^\./ }, ({ kind, path, resolveDir }) =>
      kind === 'dynamic-import' ? { path: join(resolveDir, path), namespace: NAMESPACE } : null,
    );
    build.onLoad({ filter: /./, namespace: NAMESPACE }, ({ path }) => ({
      contents: `import ${JSON.stringify(resolve(core))}; export * from ${JSON.stringify(path)};`,
      resolveDir: '.',
    }));
  },
});
