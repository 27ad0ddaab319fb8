import { existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import manifest from '../package.json';
import { makeFolder, ROOT, runCli, runModule, runNode } from './support/process.js';
import { startSite } from './support/site.js';

const read = (path) => readFileSync(join(ROOT, path), 'utf8');
const captured = (text, pattern) => [...text.matchAll(pattern)].map(([, capture]) => capture);

const README = read('README.md');
const DOCS = readdirSync(join(ROOT, 'docs')).map((file) => `docs/${file}`);
const programsIn = (page) => captured(read(page), /^```js\n(.*?)^```/gms);
const PAGES_WITH_PROGRAMS = ['README.md', 'docs/exceptions.md', 'docs/testing.md', 'docs/troubleshooting.md'];
const COMMANDS = captured(README, /^npx gated-fetch ([^#\n]*\S) +#/gm);

/** What the README calls example.com. */
async function startExampleSite() {
  const site = await startSite({
    '/robots.txt': 'User-agent: *\nDisallow: /private/\n\nUser-agent: ClaudeBot\nDisallow: /people\n',
    '/tides': ({ headers }, response) =>
      response.writeHead(headers['if-none-match'] ? 304 : 200, { etag: '"1"' }).end('High water at 06:12'),
    '/contact': '<p>Write to harbour@example.org for the tide tables.</p>',
    '/contact-sales': '<p>Tide tables are 2 euros each.</p>',
    '/private/api': '{"owner":"harbour@example.org"}',
  });
  return { ...site, localise: (text) => text.replaceAll('https://example.com', site.origin) };
}

test.each(PAGES_WITH_PROGRAMS)('the programs in %s print what their comments say', async (page) => {
  const site = await startExampleSite();
  expect(programsIn(page)).not.toEqual([]);
  for (const program of programsIn(page).map(site.localise)) {
    const stdout = captured(program, /^ *\/\/ (.*\n)/gm).join('');
    expect(await runModule(program)).toMatchObject({ code: 0, stdout, stderr: '' });
  }
  expect(site.paths()).not.toContain('/private/notes');
});

test('the guide can be followed from its first request to an opt-out that lasts', async () => {
  const site = await startExampleSite();
  const cwd = makeFolder({
    'collect.mjs': site.localise(programsIn('docs/guide.md')[0]),
    'node_modules/.keep': '',
  });
  symlinkSync(ROOT, join(cwd, 'node_modules/gated-fetch'), 'junction');
  for (const step of captured(read('docs/guide.md'), /^```console\n\$ (.*?)\n```/gms).map(site.localise)) {
    const [command, ...shown] = step.split('\n');
    const words = command.replace(/^node /, '').replace(/^npx gated-fetch/, 'node_modules/gated-fetch/dist/esm/cli.js');
    const { code, stdout, stderr } = await runNode(words.split(' '), { cwd });
    expect(code, stdout + stderr).toBe(0);
    for (const line of shown) for (const part of line.split('…')) expect(stdout).toContain(part);
  }
  expect(site.pageRequests().map(({ path, headers }) => [path, headers['if-none-match']])).toEqual([
    ['/tides', undefined],
    ['/contact', undefined],
    ['/contact-sales', undefined],
    ['/tides', '"1"'],
    ['/contact', undefined],
    ['/contact-sales', undefined],
    ['/tides', '"1"'],
    ['/contact-sales', undefined],
  ]);
  expect(readFileSync(join(cwd, 'report.html'), 'utf8')).toContain('TideSurvey/1.0');
  expect(readFileSync(join(cwd, 'answer.html'), 'utf8')).not.toContain('contact-sales');
  const bodies = join(cwd, 'evidence/bodies');
  const kept = readdirSync(bodies).map((name) => readFileSync(join(bodies, name), 'utf8'));
  expect(kept.sort()).toEqual([site.pages['/contact-sales'], 'High water at 06:12']);
  expect((await runCli(['audit', 'evidence'], { cwd })).stdout).toMatch(/Passed: no breach found\n$/);
});

test("the README's commands run, one after another", async () => {
  const [site, cwd] = [await startExampleSite(), makeFolder({})];
  for (const command of COMMANDS) {
    const { code, stderr } = await runCli(site.localise(command).split(' '), { cwd });
    expect(code, stderr).toBe(0);
  }
  expect(site.paths()).toEqual(['/robots.txt', '/robots.txt', '/contact']);
  expect(readFileSync(join(cwd, 'report.html'), 'utf8')).toContain('Passed');
  expect(readFileSync(join(cwd, 'trial/opt-out.txt'), 'utf8')).toContain(site.url('/contact'));
});

test('the manual names every reason for a decision, and every error code', () => {
  const reasons = captured(read('src/robots/types.ts'), /^ {2}\| '(.*)'/gm);
  const sources = readdirSync(join(ROOT, 'src'), { recursive: true }).filter((path) => path.endsWith('.ts'));
  const codes = sources.flatMap((path) => captured(read(`src/${path}`), /code(?::| =) '(ERR_(?!INVALID|LOCAL)\w+)'/g));
  expect([...reasons, ...codes]).toEqual(expect.arrayContaining(['disallowed', 'ERR_CANNOT_REDACT']));
  const manual = read('docs/api.md') + read('docs/troubleshooting.md');
  expect([...reasons, ...codes].filter((name) => !manual.includes(`\`${name}\``))).toEqual([]);
});

test('the README names the tarball of this version, and every page of the docs', () => {
  expect(README).toContain(`${manifest.name}-${manifest.version}.tgz`);
  expect(DOCS.filter((page) => !README.includes(`](${page})`))).toEqual([]);
});

function anchorsOf(path) {
  const headings = captured(read(path), /^#+ (.*)/gm);
  return headings.map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

test.each(['README.md', 'CHANGELOG.md', ...DOCS])('every link in %s leads somewhere', (page) => {
  const broken = captured(read(page), /\]\((?!https?:)(.*?)\)/g).filter((link) => {
    const [file, anchor] = link.split('#');
    const path = file ? join(dirname(page), file) : page;
    return !existsSync(join(ROOT, path)) || (anchor !== undefined && !anchorsOf(path).includes(anchor));
  });
  expect(broken).toEqual([]);
});
