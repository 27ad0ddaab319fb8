// Vitest's coverage sees only its own workers. This adds what child processes ran of the built package.
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import v8 from '@vitest/coverage-v8';

const isBuilt = (url) => url.startsWith(new URL('../../dist/', import.meta.url).href);
const readJson = (path) => JSON.parse(readFileSync(path));

async function getProvider() {
  const { V8CoverageProvider } = await import('@vitest/coverage-v8/dist/provider.js');

  class WithChildProcesses extends V8CoverageProvider {
    isIncluded(path, root) {
      return isBuilt(new URL(path, 'file:').href) || super.isIncluded(path, root);
    }

    /** A child runs a built file as it is, and not as Vite would transform it. */
    async getSources(url, ...rest) {
      if (!isBuilt(url)) return super.getSources(url, ...rest);
      const map = readJson(`${fileURLToPath(url)}.map`);
      map.sources = map.sources.map((source) => new URL(source, url).href);
      return { code: readFileSync(fileURLToPath(url), 'utf8'), map };
    }

    generateCoverage(context) {
      const folder = this.ctx.config.env.NODE_V8_COVERAGE;
      for (const file of readdirSync(folder)) {
        const result = readJson(join(folder, file)).result.filter(({ url }) => isBuilt(url));
        this.onAfterSuiteRun({ coverage: { result }, environment: 'ssr', testFiles: [file] });
      }
      rmSync(folder, { recursive: true });
      return super.generateCoverage(context);
    }
  }
  return new WithChildProcesses();
}

export default { ...v8, getProvider };
