import { cpSync, mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { MOST_TEXT_BYTES } from '../../../src/gate/download.js';
import { PAGE_CHARACTERS } from '../../../src/tools/mcp/server.js';
import { CLI, makeFolder, ROOT, runCli, runNode } from '../../support/process.js';
import { startProxy } from '../../support/proxy.js';
import { redirect, reply, startSite } from '../../support/site.js';

const ROBOTS = 'User-agent: *\nDisallow: /closed';
const HTML = { 'content-type': 'text/html' };

async function connect(flags: string[] = [], nodeFlags: string[] = [], env = {}) {
  const client = new Client({ name: 'test', version: '1.0.0' });
  const args = [...nodeFlags, CLI, 'mcp', '--agent', 'Tide/2', '--min-delay', '0', ...flags];
  await client.connect(new StdioClientTransport({ command: process.execPath, args, env, cwd: ROOT }));
  return client;
}

describe('with --allow-private', () => {
  let client: Client;
  beforeAll(async () => {
    client = await connect(['--allow-private']);
  });
  afterAll(() => client.close());

  const call = (name: string, args: Record<string, unknown>) => client.callTool({ name, arguments: args });

  // The server keeps robots.txt by origin, and the system may hand out a port again.
  const origins = new Set<string>();
  async function startNewSite(pages: Parameters<typeof startSite>[0] = {}) {
    for (;;) {
      const site = await startSite({ '/robots.txt': ROBOTS, ...pages });
      if (origins.size < origins.add(site.origin).size) return site;
    }
  }

  test('lists two read-only tools', async () => {
    const tool = (name: string) => ({ name, inputSchema: { required: ['url'] }, annotations: { readOnlyHint: true } });
    expect((await client.listTools()).tools).toMatchObject([tool('may_i_crawl'), tool('fetch')]);
  });

  test('may_i_crawl gives the report as structured content, and the verdict as text', async () => {
    const site = await startNewSite();
    const first = await call('may_i_crawl', { url: site.url('/closed'), ua_hint: 'GPTBot', purpose: 'a survey' });
    expect(first.isError).toBeFalsy();
    expect(first.structuredContent).toMatchObject({
      recommendation: 'avoid',
      uaHint: 'GPTBot',
      purpose: 'a survey',
      cached: false,
      abridged: false,
    });
    expect(first.content[0].text).toBe('avoid: GPTBot is refused: "Disallow: /closed" (robots.txt line 2, group *).');
    expect(JSON.stringify(first.content).length).toBeLessThan(300);
    const second = await call('may_i_crawl', { url: site.url('/open'), ua_hint: '' });
    expect(second.structuredContent).toMatchObject({ recommendation: 'allow', uaHint: null, cached: true });
    expect(site.paths().filter((path) => path === '/open' || path === '/closed')).toEqual([]);
  });

  test("may_i_crawl's text is short, and has what a model needs to act", async () => {
    const site = await startNewSite({
      '/robots.txt': `${ROBOTS}\nCrawl-delay: 0.01\nContent-Signal: ai-train=no\nSitemap: https://example.org/map.xml`,
      '/llms.txt': '# Tides',
    });
    const { content, structuredContent } = await call('may_i_crawl', { url: site.url('/open') });
    expect(content.flatMap(({ text }) => text.split('\n'))).toEqual([
      expect.stringMatching(/^caution: Tide is allowed, but the site reserves ai-train/),
      'Crawl-delay: 0.01 s',
      'Signals: "Content-Signal: ai-train=no"',
      'Sitemaps: https://example.org/map.xml',
      `Guide for models: ${site.url('/llms.txt')}`,
    ]);
    expect(structuredContent.robots.pathChecks.length).toBeGreaterThan(20);
  });

  test('may_i_crawl abridges what a site makes huge', async () => {
    const site = await startNewSite({
      '/robots.txt': `User-agent: *\nDisallow: /page${'*'.repeat(100_000)}\n${'Sitemap: /map.xml\n'.repeat(5000)}`,
      '/llms.txt': `# Tides\n${`## Part\n${'- [Table](/table.md): notes\n'.repeat(100)}`.repeat(100)}`,
    });
    const { content, structuredContent } = await call('may_i_crawl', { url: site.url('/page') });
    expect(JSON.stringify(content).length).toBeLessThan(5000);
    expect(JSON.stringify(structuredContent).length).toBeLessThan(51_000);
    expect(structuredContent).toMatchObject({
      abridged: true,
      recommendation: 'avoid',
      llmsTxt: { parsed: { title: 'Tides' } },
    });
  });

  test('fetch gives redacted text, under its own name', async () => {
    const site = await startNewSite({ '/old': redirect('/new'), '/new': 'Ask wren@example.org' });
    const text = 'Ask email-withheld';
    expect(await call('fetch', { url: site.url('/old') })).toMatchObject({
      isError: false,
      content: [{ text }],
      structuredContent: { url: site.url('/new'), status: 200, page: 1, pages: 1, nextPage: null, text },
    });
    expect(site.received.at(-1)?.headers['user-agent']).toContain('Tide/2');
  });

  test('fetch converts to Markdown, and redacts what that joins', async () => {
    const html = '<nav>Menu</nav><main><span>wren</span><!-- -->@<span>example</span>.org <a href="b">B</a></main>';
    const site = await startNewSite({ '/a': reply(200, html, HTML), '/text': '*a* <b>' });
    const textOf = async (path) => (await call('fetch', { url: site.url(path) })).content[0].text;
    expect(await textOf('/a')).toBe(`email-withheld [B](${site.url('/b')})`);
    expect(await textOf('/text')).toBe('*a* <b>');
  });

  test('fetch reports the signals of robots.txt and of the page, and reads no side file for them', async () => {
    const site = await startNewSite({
      '/robots.txt': 'User-agent: *\nContent-Signal: search=yes',
      '/a': reply(200, '<meta name="robots" content="noai">', {
        ...HTML,
        'x-robots-tag': ['other: none', 'noarchive'],
      }),
    });
    const { content, structuredContent } = await call('fetch', { url: site.url('/a') });
    expect(structuredContent.signals.map(({ uses }) => uses)).toEqual([
      { noarchive: false },
      { noai: false },
      { search: true },
    ]);
    expect(content[1].text).toContain('"X-Robots-Tag: noarchive"');
    expect(site.paths()).toEqual(['/robots.txt', '/a']);
  });

  test.each([
    '<meta charset="windows-1251">',
    '<meta charset = "windows-1251">',
    '<!-- <meta charset="koi8-r"> --><meta charset="windows-1251">',
  ])('fetch reads the charset that a page declares: %s', async (html) => {
    const body = Buffer.concat([Buffer.from(html), Buffer.from([0xe4, 0xe0])]);
    const site = await startNewSite({ '/a': reply(200, body, { 'content-type': 'text/html' }) });
    expect((await call('fetch', { url: site.url('/a'), format: 'html' })).content[0].text).toBe(`${html}да`);
  });

  test('fetch names the rule that refuses a URL or a redirect', async () => {
    const site = await startNewSite({ '/hop': redirect('/closed') });
    for (const path of ['/closed', '/hop']) {
      expect(await call('fetch', { url: site.url(path) })).toMatchObject({
        isError: true,
        content: [{ text: expect.stringContaining('"Disallow: /closed" (robots.txt line 2, group *)') }],
        structuredContent: { refusal: { url: site.url('/closed'), reason: 'disallowed', rule: { line: 2 } } },
      });
    }
    expect(site.paths()).toEqual(['/robots.txt', '/hop']);
  });

  test('no result holds an address or a secret of a URL', async () => {
    const secret = '/u/wren@example.org?token=S3CRET';
    const license = `<${secret}>; rel=license; type="application/rsl+xml"`;
    const site = await startNewSite({
      '/robots.txt': `${ROBOTS}\nDisallow: /*?sid=*`,
      '/to-closed': redirect(`/closed${secret}`),
      '/to-gone': redirect(`/gone${secret}`),
      '/to-zip': redirect(`/zip${secret}`),
      '/zip/u/wren@example.org': Buffer.from('\0\0\0\0'),
      '*': reply(404, '<a href="#top">a</a> <a href="?page=2">b</a>', { ...HTML, link: license }),
    });
    const results = [await call('fetch', { url: site.url(secret), page: 9 })];
    for (const path of ['/to-closed', '/to-gone', '/to-zip', secret, `/closed${secret}`, '/a?sid=S3CRET']) {
      for (const name of ['fetch', 'may_i_crawl']) results.push(await call(name, { url: site.url(path) }));
    }
    expect(JSON.stringify(results)).not.toMatch(/wren|S3CRET/);
    expect(results.at(-1).structuredContent.decision.rule.text).toBe('Disallow: /*?sid=*');
  });

  test('a link with a stand-in can be followed, and asked about, by a later call', async () => {
    const list = '/list/dev@lists.example.org';
    const site = await startNewSite({
      '/robots.txt': `User-agent: *\nContent-Signal: ${list} search=yes\nDisallow: ${list}/closed`,
      '/start': redirect(`${list}/`),
      [`${list}/`]: reply(200, '<a href="A1">a</a> <a href="/u?id=a_b%40example.org">b</a> <a href=closed>c</a>', HTML),
      [`${list}/A1`]: 'the thread',
    });
    const first = await call('fetch', { url: site.url('/start') });
    const [thread, user, closed] = first.content[0].text.match(/http[^)]+/g);
    const results = [
      await call('fetch', { url: thread }),
      await call('fetch', { url: user }),
      await call('may_i_crawl', { url: closed, ua_hint: 'GPTBot' }),
    ];
    expect(results.map(({ structuredContent }) => structuredContent)).toMatchObject([
      { text: 'the thread', signals: [{ uses: { search: true } }] },
      { status: 200 },
      { recommendation: 'avoid' },
    ]);
    expect(site.paths()).toContain('/u?id=a_b%40example.org');
    expect(JSON.stringify([first, results])).not.toContain('example.org');
  });

  test('fetch pages a long text from one request, and splits no character', async () => {
    const body = `x${'🌊'.repeat(PAGE_CHARACTERS + 5)}`;
    const site = await startNewSite({ '/long': body });
    const results = [];
    for (const page of [1, 2, 3, 4]) results.push(await call('fetch', { url: site.url('/long'), page }));
    expect(results.pop()).toMatchObject({
      isError: true,
      content: [{ text: expect.stringContaining('the last is 3') }],
    });
    const texts = results.map(({ content }) => content[0].text);
    expect(texts.join('')).toBe(body);
    expect(texts.every((text) => text.isWellFormed() && text.length <= PAGE_CHARACTERS + 1)).toBe(true);
    expect(results[0].content[1].text).toBe('Page 1 of 3. Call fetch again with page: 2 for more.');
    expect(site.paths()).toEqual(['/robots.txt', '/long']);
  });

  test('fetch stops reading a body that has no end', async () => {
    const site = await startNewSite({
      '/endless': (_request, response) => response.write('x '.repeat(MOST_TEXT_BYTES)),
    });
    const { structuredContent } = await call('fetch', { url: site.url('/endless') });
    expect(structuredContent).toMatchObject({ truncated: true, pages: Math.ceil(MOST_TEXT_BYTES / PAGE_CHARACTERS) });
  });

  test('a failure or bad input is a result that says why', async () => {
    const site = await startNewSite({ '/gone': reply(410), '/zip': Buffer.alloc(100) });
    const cases = [
      ['fetch', { url: site.url('/gone') }, 'Status 410'],
      ['fetch', { url: site.url('/zip') }, 'is not text'],
      ['fetch', { url: 'data:text/plain,x' }, 'an absolute http or https URL'],
      ['fetch', { url: site.url('/a'), page: 0 }, 'page'],
      ['fetch', {}, 'url'],
      ['may_i_crawl', { url: site.url('/a'), ua_hint: '?' }, 'Invalid ua_hint'],
    ] as const;
    for (const [name, args, why] of cases) {
      const { isError, content } = await call(name, args);
      expect({ isError, text: content.at(-1).text }).toEqual({ isError: true, text: expect.stringContaining(why) });
    }
  });
});

test('fetch obeys --use and --access', async () => {
  const site = await startSite({
    '/robots.txt': 'User-agent: ClaudeBot\nDisallow: /\nUser-agent: *\nContent-Usage: /a ai-use=n',
    '/b': reply(200, 'secret', { 'x-robots-tag': 'nosnippet' }),
  });
  const client = await connect([
    '--allow-private',
    '--provider',
    'anthropic',
    '--use',
    'ai-input',
    '--access',
    'one-off',
  ]);
  onTestFinished(() => client.close());
  const results = [];
  for (const path of ['/a', '/b', '/c'])
    results.push(await client.callTool({ name: 'fetch', arguments: { url: site.url(path) } }));
  expect(results).toMatchObject([
    { isError: true, structuredContent: { refusal: { reason: 'use-reserved', signal: { line: 4 } } } },
    { isError: true, structuredContent: { withheld: { status: 200, signal: { kind: 'robots-tag' } } } },
    { isError: false },
  ]);
  expect(JSON.stringify(results)).not.toContain('secret');
  expect(site.paths()).toEqual(['/robots.txt', '/.well-known/tdmrep.json', '/b', '/c']);
});

test('with --allow-private, the proxy in the environment is used', async () => {
  const site = await startSite();
  const proxy = await startProxy(site.origin);
  const client = await connect(['--allow-private'], [], { HTTP_PROXY: proxy.url });
  onTestFinished(() => client.close());
  await client.callTool({ name: 'fetch', arguments: { url: site.url('/a') } });
  expect(proxy.asked).not.toEqual([]);
});

test('by default, both tools refuse loopback however it is spelt', async () => {
  const site = await startSite();
  const client = await connect();
  onTestFinished(() => client.close());
  for (const host of ['127.0.0.1', 'localhost', '2130706433', '0x7f.1', '[::ffff:127.0.0.1]']) {
    for (const name of ['fetch', 'may_i_crawl']) {
      expect(await client.callTool({ name, arguments: { url: site.origin.replace('127.0.0.1', host) } })).toMatchObject(
        {
          isError: true,
          content: [{ text: expect.stringMatching(/a loopback address.*--allow-private/) }],
        },
      );
    }
  }
  expect(site.received).toEqual([]);
});

test('a name of a private address is refused, whatever proxy is set', async () => {
  const site = await startSite();
  const proxy = await startProxy(site.origin);
  const preload = `
    const { ProxyAgent, setGlobalDispatcher } = require('node:module').createRequire(process.argv[1])('undici');
    setGlobalDispatcher(new ProxyAgent('${proxy.url}'));`;
  const client = await connect([], ['--require', join(makeFolder({ 'preload.cjs': preload }), 'preload.cjs')], {
    HTTP_PROXY: proxy.url,
    HTTPS_PROXY: proxy.url,
  });
  onTestFinished(() => client.close());
  const url = site.url('/a').replace('127.0.0.1', 'localhost');
  expect(await client.callTool({ name: 'fetch', arguments: { url } })).toMatchObject({
    content: [{ text: expect.stringContaining('localhost resolves to a loopback address') }],
  });
  expect([site.received, proxy.asked]).toEqual([[], []]);
});

test('the server exits when its input ends', async () => {
  expect(await runCli(['mcp'])).toMatchObject({ code: 0, stdout: '', stderr: '' });
});

test('without the SDK, the command says what to install', async () => {
  const folder = makeFolder({ 'package.json': '{"type":"module"}', 'node_modules/.keep': '' });
  cpSync(join(ROOT, 'dist/esm'), join(folder, 'dist'), { recursive: true });
  for (const name of Object.keys(JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8')).dependencies)) {
    mkdirSync(dirname(join(folder, 'node_modules', name)), { recursive: true });
    symlinkSync(join(ROOT, 'node_modules', name), join(folder, 'node_modules', name), 'junction');
  }
  expect(await runNode([join(folder, 'dist/cli.js'), 'mcp'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('npm install @modelcontextprotocol/server'),
  });
});
