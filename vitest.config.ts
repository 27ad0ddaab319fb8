import { mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { defineConfig } from 'vitest/config';

const SUITES = {
  // These rebuild the package and need the registry.
  package: 'test/package/*.check.ts',
  slow: 'test/**/*.slow.ts',
};

export default defineConfig(({ mode }) => ({
  test: {
    include: [SUITES[mode] ?? 'test/**/*.test.ts'],
    testTimeout: mode in SUITES ? 600_000 : 60_000,
    hookTimeout: 60_000,
    // Most tests wait on timers and sockets, so they need no core of their own.
    maxWorkers: mode === 'package' ? 1 : 4,
    // Loading the source anew for each file would take longer than most files' tests.
    isolate: false,
    // Tests provoke these on purpose, and listen for them.
    execArgv: ['--disable-warning=GatedFetchWarning'],
    setupFiles: ['test/support/setup.ts'],
    env: process.argv.includes('--coverage') ? { NODE_V8_COVERAGE: mkdtempSync(join(tmpdir(), 'coverage-')) } : {},
    coverage: {
      provider: 'custom',
      customProviderModule: 'test/support/coverage.js',
      include: ['src/**/*.ts'],
      excludeAfterRemap: true,
      reporter: ['text'],
    },
  },
}));
