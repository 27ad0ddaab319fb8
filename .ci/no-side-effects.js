/** An esbuild plugin that lets the unused files of the packages whose names start with `prefix` be left out. */
export const noSideEffects = (prefix) => ({
  name: 'no-side-effects',
  setup(build) {
    build.onResolve({ filter: /./ }, async ({ path, pluginData, importer, resolveDir, kind }) => {
      const isOurOwnCall = pluginData === prefix;
      if (isOurOwnCall || !(path.startsWith(prefix) || importer.includes(prefix))) return null;
      return { ...(await build.resolve(path, { importer, resolveDir, kind, pluginData: prefix })), sideEffects: false };
    });
  },
});
