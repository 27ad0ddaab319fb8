import { chmodSync, cpSync, existsSync, readFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { makeFolder, ROOT, run } from '../../support/process.js';
import { needPrograms } from '../../support/programs.js';
import { startSite } from '../../support/site.js';
import { largeSite, OFFLINE, runSitemap, SHUT, SITE, urlset } from './support.js';

needPrograms('bash', 'actionlint');

const ACTION = readFileSync(join(ROOT, 'action.yml'), 'utf8');
const { inputs, runs } = parse(ACTION);

/** Runs steps as a runner does, but with an `npm` that only notes its arguments. */
async function runAction(given: Record<string, string>, workspace: string, { action = ROOT, steps = runs.steps } = {}) {
  const runner = makeFolder({ npm: '#!/bin/sh\necho "$*" >> "$0.log"\n', 'npm.log': '', summary: '' });
  chmodSync(join(runner, 'npm'), 0o755);
  const context = { 'github.action_path': action };
  for (const name of Object.keys(inputs)) context[`inputs.${name}`] = given[name] ?? inputs[name].default;
  const jobEnv = {
    ...OFFLINE,
    PATH: [runner, dirname(process.execPath), process.env.PATH].join(delimiter),
    GITHUB_WORKSPACE: workspace,
    GITHUB_STEP_SUMMARY: join(runner, 'summary'),
  };
  let result: Awaited<ReturnType<typeof run>> | undefined;
  for (const step of steps) {
    const env = { ...jobEnv };
    for (const [name, value] of Object.entries<string>(step.env)) {
      env[name] = value.replace(/\$\{\{ (\S+) \}\}/g, (_, key) => context[key]);
    }
    result = await run(step.shell, ['--noprofile', '--norc', '-eo', 'pipefail', '-c', step.run], {
      cwd: workspace,
      env,
    });
    expect(result.stderr).not.toContain('OUTSIDE REQUEST');
    if (result.code !== 0) break;
  }
  const [summary, npm] = ['summary', 'npm.log'].map((name) => readFileSync(join(runner, name), 'utf8'));
  return { ...result, summary, npm };
}

function workspaceWith(siteDir: string) {
  const workspace = makeFolder();
  cpSync(SITE, join(workspace, siteDir), { recursive: true });
  return workspace;
}

const BUILT = { sitemap: 'dist/sitemap-index.xml', 'site-dir': 'dist' };

test('a blocked page fails the job, annotates its line and fills the summary', async () => {
  const { code, stdout, summary, npm } = await runAction(BUILT, workspaceWith('dist'));
  expect([code, npm]).toEqual([1, '']);
  expect(stdout?.match(/^::.*/gm)).toEqual([
    expect.stringMatching(
      /^::error file=dist\/robots.txt,line=9,title=.*::Disallow: \/docs\/ .* blocks Claude-SearchBot/,
    ),
  ]);
  expect(summary).toContain('| Claude-SearchBot | BLOCKED | 1 |');
  expect(summary).toContain('https://harbour.example/docs/moorings  Disallow: /docs/ (line 9)');
});

test('a blocked page fails the job, however many allowed pages come before it', async () => {
  const { code, summary } = await runAction({ 'site-dir': '.' }, largeSite());
  expect(code).toBe(1);
  expect(summary).toContain('Failed: 11 of 11 crawlers did not pass on 50002 pages');
});

test('agents and require-named reach the command, and sitemaps come one a line', async () => {
  const workspace = workspaceWith('dist');
  const given = { ...BUILT, sitemap: 'dist/sitemap-pages.xml\r\n\n dist/sitemap-docs.txt\n', agents: 'Bingbot' };
  const passed = await runAction(given, workspace);
  expect(passed).toMatchObject({ code: 0, summary: expect.stringContaining('1 crawler may read 4 pages') });
  const strict = await runAction({ ...given, 'require-named': 'true' }, workspace);
  expect(strict).toMatchObject({
    code: 1,
    stdout: expect.stringContaining('::error::robots.txt has no group for Bingbot'),
  });
  expect(await runAction({ ...given, 'require-named': 'yes' }, workspace)).toMatchObject({ code: 2, summary: '' });
});

test('a live site needs only the sitemap, and its annotation names the URL', async () => {
  const site = await startSite({ '/robots.txt': SHUT });
  site.pages['/s.xml'] = urlset(site.url('/100%25'));
  const { code, stdout } = await runAction({ sitemap: site.url('/s.xml') }, makeFolder());
  expect(code).toBe(1);
  expect(stdout).toMatch(/^::error title=.*\(line 2\) in http:\S+\/robots.txt blocks OAI-SearchBot, .*\/100%2525$/m);
});

test('the tenth annotation counts the rest, which the summary has, and site-dir alone is enough', async () => {
  const paths = Array.from({ length: 14 }, (_, n) => `/${n}/`);
  const workspace = makeFolder({
    'robots.txt': `User-agent: *\n${paths.map((path) => `Disallow: ${path}`).join('\n')}`,
    'sitemap.xml': urlset(...paths.map((path) => `https://a.example${path}`)),
  });
  const { stdout, summary } = await runAction({ 'site-dir': '.' }, workspace);
  expect(stdout?.match(/^::.*/gm)?.slice(9)).toEqual(['::error::5 more findings are in the job summary']);
  for (const path of paths) expect(summary).toContain(`Disallow: ${path} (line`);
});

test('an input stays text: it is neither run nor taken for a flag', async () => {
  for (const step of runs.steps) expect(step.run).not.toContain('${{');
  const odd = '-my site, "$(touch ran)" `touch ran`; *';
  const workspace = workspaceWith(odd);
  const given = { sitemap: `${odd}/sitemap-index.xml`, 'site-dir': odd, agents: 'GPTBot,A|<b>$(touch ran)' };
  const { code, stdout, summary } = await runAction(given, workspace);
  expect([code, existsSync(join(workspace, 'ran'))]).toEqual([1, false]);
  expect(stdout).toContain(`::error file=${odd.replace(',', '%2C')}/robots.txt,line=6,`);
  expect(summary).toContain('| A\\|\\<b\\>\\$(touch ran) | ok |');
});

test('a checkout that has not been built is installed and built', async () => {
  const { npm } = await runAction({}, makeFolder(), { action: makeFolder(), steps: runs.steps.slice(0, 1) });
  expect(npm).toMatch(/^ci .*\nrun build .*\n$/);
});

test('with --report-only a block is a warning, and a broken sitemap still an error', async () => {
  const args = ['sitemap-docs.txt', 'missing\n::notice::x', '--site-dir', '.', '--github', '--report-only'];
  const { stdout } = await runSitemap(args, { cwd: SITE, env: { GITHUB_STEP_SUMMARY: '', GITHUB_WORKSPACE: SITE } });
  expect(stdout.match(/^::[^,:]*/gm)).toEqual(['::error', '::warning file=robots.txt']);
});

test('actionlint accepts the action, its steps and the workflow in the manual', async () => {
  // actionlint reads an action's metadata but not its steps, so they are given to it as a workflow too.
  const declared = Object.keys(inputs).map((name) => [name, { type: 'string' }]);
  const steps = {
    on: { workflow_call: { inputs: Object.fromEntries(declared) } },
    jobs: { check: { 'runs-on': 'ubuntu-latest', steps: runs.steps } },
  };
  const manual = /```yaml\n([^`]*)```/.exec(readFileSync(join(ROOT, 'docs/sitemap.md'), 'utf8'))?.[1] as string;
  const lint = (workflow: string) => {
    const files = { '.github/workflows/steps.yml': stringify(steps), '.github/workflows/manual.yml': workflow };
    return run('actionlint', [], { cwd: makeFolder({ ...files, '.git/HEAD': '', 'action.yml': ACTION }) });
  };
  const local = manual.replace('OWNER/gated-fetch@REF', './');
  expect(await lint(local)).toMatchObject({ code: 0, stdout: '' });
  expect((await lint(local.replace('site-dir:', 'sight-dir:'))).stdout).toContain('"sight-dir" is not defined');
});
