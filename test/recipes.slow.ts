import { existsSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { IF_POSSIBLE, RUN_ENV } from './clients/programs/sandbox.js';
import { startApi } from './support/api.js';
import { makeFolder, ROOT, runCli, runNode } from './support/process.js';
import { pythonWith } from './support/programs.js';
import { redirect, reply, startSite } from './support/site.js';

const PAGE = readFileSync(join(ROOT, 'docs/recipes.md'), 'utf8');
const PACKAGES = join(ROOT, 'test/clients/programs/node_modules');
/** A recipe that named any other host would be refused before its look-up. */
const ENV = { ...RUN_ENV, GATED_FETCH_ALLOW: '127.0.0.1', GATED_FETCH_MIN_DELAY: '0' };

/** The code blocks under a heading, with each origin replaced by its mock's. */
function blocksOf(heading, mocks = {}) {
  const section = PAGE.split(/^## /m).find((each) => each.startsWith(heading));
  const local = section.replace(/https:\/\/[\w.]+/g, (origin) => mocks[origin]?.origin ?? origin);
  return [...local.matchAll(/^```\w+\n(.*?)\n```/gms)].map(([, code]) => code);
}

/** A project that has this program, gated-fetch and the package that it `needs`. */
function projectWith(name, program, needs?) {
  const cwd = makeFolder({ [name]: program, 'node_modules/@octokit/.keep': '' });
  symlinkSync(ROOT, join(cwd, 'node_modules/gated-fetch'), 'junction');
  if (!needs) return cwd;
  expect(existsSync(join(PACKAGES, needs)), 'Run: npm ci --prefix test/clients/programs').toBe(true);
  symlinkSync(join(PACKAGES, needs), join(cwd, 'node_modules', needs), 'junction');
  return cwd;
}

const json = (value, headers = {}) =>
  reply(200, JSON.stringify(value), { 'content-type': 'application/json', ...headers });

test('Octokit pages with a token on an address whose own limit is spent, and stops at its limit', async () => {
  const commits = (request, response) => {
    const page = Number(new URL(request.url, api.origin).searchParams.get('page') ?? 1);
    const link = `<${api.url(`/repos/tides/tables/commits?page=${page + 1}`)}>; rel="next"`;
    json([{ sha: `c${page}`, commit: { author: { email: 'wren@example.org' } } }], { link })(request, response);
  };
  const api = await startApi({
    limitOf: (_bucket, token) => (token ? 3 : 0),
    pages: { '/repos/tides/tables/commits': commits },
  });
  const program = blocksOf('GitHub')[0].replace('new Octokit({', `$& baseUrl: '${api.origin}',`);
  const cwd = projectWith('main.mjs', program, '@octokit/rest');
  const { code, stdout, stderr } = await runNode(['main.mjs'], { cwd, env: { ...ENV, GITHUB_TOKEN: 'secret' } });
  expect([code, stdout], stderr).toEqual([
    0,
    expect.stringMatching(/^c1 email-withheld\nc2 email-withheld\nGo on after 2/),
  ]);
  expect(api.turnedAway).toEqual(['/robots.txt']);
  expect(api.received.at(-1).headers).toMatchObject({
    authorization: 'token secret',
    'user-agent': expect.stringContaining('TideSurvey'),
  });
});

test("a feed reader can tell a feed's posts apart, from one run to the next", async () => {
  const feedOf = (numbers) => {
    const item = (n) => `<item><guid>${n}@blog.example.org</guid><title>${n} by wren@example.org</title></item>`;
    const xml = `<rss version="2.0"><channel><title>Tides</title>${numbers.map(item).join('')}</channel></rss>`;
    return reply(200, xml, { 'content-type': 'application/rss+xml' });
  };
  const site = await startSite();
  const cwd = projectWith('main.mjs', blocksOf('A feed', { 'https://example.com': site })[0], 'rss-parser');
  const lines = [];
  for (const numbers of [
    [1003, 1002, 1001],
    [1004, 1003, 1002],
  ]) {
    site.pages['/feed.xml'] = feedOf(numbers);
    lines.push(...(await runNode(['main.mjs'], { cwd, env: ENV })).stdout.trim().split('\n'));
  }
  const posts = new Map(lines.map((line) => line.split(' ')));
  expect([...posts.values()].sort()).toEqual(['1001', '1002', '1003', '1004']);
  expect(lines.join()).not.toContain('@');
});

test("a hub's file comes whole from its CDN, which gets no token", async () => {
  const file = 'port,contact\nLeith,wren@example.org\n';
  const cdn = await startSite({ '/blob': reply(200, file, { 'content-type': 'text/csv' }) });
  const pages = { '/datasets/tides/tables/resolve/main/2026.csv': redirect(cdn.url('/blob?signature=1')) };
  const hub = await startApi({ style: 'ietf', bucketOf: () => 'resolvers', limitOf: () => 5, pages });
  const cwd = projectWith('main.mjs', blocksOf('A file', { 'https://huggingface.co': hub })[0]);
  expect(await runNode(['main.mjs'], { cwd, env: { ...ENV, HF_TOKEN: 'secret' } })).toMatchObject({
    code: 0,
    stderr: '',
  });
  expect(readFileSync(join(cwd, '2026.csv'), 'utf8')).toBe(file);
  expect(cdn.received.map(({ headers }) => headers.authorization)).toEqual([undefined, undefined]);
});

test("a model's SDK reaches its exempt API under register, with a page that has no address", async () => {
  const site = await startSite({ '/contact': 'Write to wren@example.org' });
  const api = await startSite({
    '/robots.txt': 'User-agent: *\nDisallow: /',
    '/v1/chat/completions': json({ choices: [{ message: { content: 'A contact page.' } }] }),
  });
  const [program, command] = blocksOf('A language', { 'https://example.com': site, 'https://api.openai.com': api });
  const [variable, , ...args] = command.split(' ');
  const env = { ...ENV, OPENAI_BASE_URL: api.url('/v1'), OPENAI_API_KEY: 'secret', MODEL: 'mock' };
  const cwd = projectWith('summarise.mjs', program, 'openai');
  const result = await runNode(args, { cwd, env: { ...env, ...Object.fromEntries([variable.split('=')]) } });
  expect(result).toMatchObject({ code: 0, stdout: 'A contact page.\n' });
  expect(api.received.map(({ body }) => String(body))).toEqual([expect.stringContaining('Write to email-withheld')]);
});

test('Scrapy crawls under run, and skips what is forbidden', async () => {
  const html = (body) => reply(200, body, { 'content-type': 'text/html' });
  const site = await startSite({
    '/robots.txt': 'User-agent: *\nDisallow: /private',
    '/': html('<p>Tides</p><a href="/private">a</a><a href="/contact">b</a>'),
    '/contact': html('<p>Write to wren@example.org</p>'),
  });
  const [spider, command] = blocksOf('Scrapy', { 'https://example.com': site });
  const [, run, ...args] = command.replace('python3', pythonWith('scrapy')).split(' ');
  const cwd = makeFolder({ 'tides.py': spider });
  const { stderr } = await runCli([run, ...IF_POSSIBLE, ...args], { cwd, env: ENV });
  expect(stderr).toContain('2 fetched, 1 refused');
  expect(JSON.parse(readFileSync(join(cwd, 'pages.json'), 'utf8')).map(({ text }) => text)).toEqual([
    'Tides',
    'Write to email-withheld',
  ]);
  expect(site.paths()).toEqual(['/robots.txt', '/', '/contact']);
});
