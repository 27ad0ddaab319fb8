import { join, normalize } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';
import manifest from '../package.json';
import { ROOT, runCli, runModule } from './support/process.js';

const entries = Object.entries(manifest.exports)
  .filter(([, target]) => target.import)
  .map(([path, target]) => ({
    name: path.replace('.', 'gated-fetch'),
    types: join(ROOT, target.import.replace(/js$/, 'd.ts')),
  }));

/** Each entry's names, and then every declaration of ours that they reach, without comments. */
function describeTypes() {
  const program = ts.createProgram(
    entries.map(({ types }) => types),
    { module: ts.ModuleKind.NodeNext, types: [] },
  );
  const checker = program.getTypeChecker();
  const printer = ts.createPrinter({ removeComments: true, newLine: ts.NewLineKind.LineFeed });
  const reached = new Set();

  function reach(symbol) {
    const target = symbol && symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
    for (const declaration of target?.declarations ?? []) {
      const statement = ts.findAncestor(declaration, ({ parent }) => parent && ts.isSourceFile(parent));
      if (!statement || reached.has(statement)) continue;
      if (!normalize(statement.parent.fileName).startsWith(join(ROOT, 'dist'))) continue;
      reached.add(statement);
      const visit = (node) =>
        ts.isIdentifier(node) ? reach(checker.getSymbolAtLocation(node)) : ts.forEachChild(node, visit);
      visit(statement);
    }
  }

  const names = entries.map(({ name, types }) => {
    const module = checker.getSymbolAtLocation(program.getSourceFile(types));
    const exported = module ? checker.getExportsOfModule(module) : [];
    exported.forEach(reach);
    return `${name}: ${exported
      .map((symbol) => symbol.name)
      .sort()
      .join(', ')}`.trim();
  });
  const declarations = [...reached].map((node) => printer.printNode(ts.EmitHint.Unspecified, node, node.parent));
  return [...names, '', ...declarations.sort()];
}

async function describeCommands() {
  const commands = (await runCli(['--help'])).stdout.split('Commands:')[1].match(/(?<=^ {2})(?!help)[a-z][a-z-]+/gm);
  const flagsOf = async (command) => (await runCli([command, '--help'])).stdout.match(/(?<=^ {2})-\S+(?: \S+)*/gm);
  return Promise.all(
    commands.map(async (command) => `gated-fetch ${command}: ${(await flagsOf(command)).join(' | ')}`),
  );
}

test('the exported names, their types and the flags are as released', async () => {
  const surface = [...(await describeCommands()), '', ...describeTypes(), ''].join('\n');
  await expect(surface).toMatchFileSnapshot('../fixtures/public-surface.txt');
});

test('a refusal is recognised across the ESM and CommonJS copies', async () => {
  const { stdout } = await runModule(`
    import { createRequire } from 'node:module';
    import * as esm from 'gated-fetch';
    const cjs = createRequire(process.cwd() + '/')('gated-fetch');
    const gate = cjs.createGate({ robotsOverrides: { 'http://127.0.0.1': { status: 500 } } });
    const error = await gate.fetch('http://127.0.0.1/').catch((caught) => caught);
    const wrapped = new Error('outer', { cause: new TypeError('inner', { cause: error }) });
    console.log(cjs.NotFetched === esm.NotFetched, error instanceof esm.NotFetched, esm.asNotFetched(wrapped) === error);`);
  expect(stdout).toBe('false true true\n');
});

test('the main entry loads only the small dependencies until its first request', async () => {
  const { stdout } = await runModule(`
    import { createRequire } from 'node:module';
    const require = createRequire(process.cwd() + '/');
    require('gated-fetch').createGate();
    console.log(...new Set(Object.keys(require.cache).flatMap((path) => /node_modules.([^/\\\\]+)/.exec(path)?.[1] ?? [])));`);
  expect(stdout.trim().split(' ').sort().join(' ')).toBe(
    'entities html-encoding-sniffer iconv-lite lru-cache safer-buffer tlds whatwg-encoding',
  );
});
