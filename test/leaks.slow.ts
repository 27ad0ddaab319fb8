import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { expect, test } from 'vitest';
import { CLI, makeFolder, runCli, runModule } from './support/process.js';
import { needPrograms } from './support/programs.js';
import { redirect, reply, startSite } from './support/site.js';

needPrograms('curl');

// Every address here starts with this word, and so does every secret.
const PLANTED = 'planted';
const address = (where) => `${PLANTED}.${where}@example.org`;
const HTML = { 'content-type': 'text/html' };

const PAGES = {
  '/robots.txt': `# Ask ${address('robots')}\nUser-agent: * # or ${address('agent')}\nDisallow: /private # ${address('rule')}\n`,
  '/page': reply(
    200,
    gzipSync(
      `<title>${address('title')}</title><p>Write to <a href="mailto:${address('mailto')}">${address('text')}</a>.
       <a href="/list/${address('path')}/1">List</a> <a href="/list?after=${encodeURIComponent(address('query'))}">Next</a>`,
    ),
    {
      ...HTML,
      'content-encoding': 'gzip',
      'set-cookie': `sid=${PLANTED}-cookie`,
      'x-api-key': `${PLANTED}-header`,
      'x-owner': address('header'),
      link: `</next?token=${PLANTED}-link>; rel=next`,
    },
  ),
  '/refused': redirect(`/private/u/${address('refused')}?token=${PLANTED}-refused`),
  '/moved': redirect(`/u/${address('moved')}?token=${PLANTED}-moved`),
  '/failing': redirect(`/reset?owner=${address('failing')}&token=${PLANTED}-failing`),
  '/reset': ({ socket }) => socket.destroy(),
  '/missing': reply(404, `Tell ${address('error')}`),
  '/reserved': redirect(`/noai?owner=${address('reserved')}&token=${PLANTED}-reserved`),
  '/noai': reply(200, address('noai'), { ...HTML, 'x-robots-tag': 'noai' }),
  '/token': reply(200, `{"access_token":"${PLANTED}-access","refresh_token":"${PLANTED}-refresh"}`, {
    'content-type': 'application/json',
  }),
};

const OWN_SECRETS = [`/private?api_key=${PLANTED}-own`, `/open?api_key=${PLANTED}-own`];
const PATHS = ['/page', '/refused', '/moved', '/failing', '/missing', '/reserved', ...OWN_SECRETS];

function filesIn(folder) {
  const paths = readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
  return paths.filter((path) => statSync(path).isFile()).map((path) => [path, path + readFileSync(path, 'latin1')]);
}

/** The text, and whatever in it could be base64 or hex, decoded. Percent escapes leave the word readable. */
function readingsOf(text) {
  const decoded = (pattern, encoding) =>
    (text.match(pattern) ?? []).map((run) => Buffer.from(run, encoding).toString());
  return [text, ...decoded(/[\w+/-]{16,}/g, 'base64'), ...decoded(/[\da-f]{16,}/g, 'hex')];
}

async function byMcp(flags, urls) {
  const transport = new StdioClientTransport({
    command: process.execPath,
    args: [CLI, 'mcp', '--allow-private', ...flags],
    stderr: 'pipe',
  });
  let stderr = '';
  transport.stderr.on('data', (chunk) => {
    stderr += chunk;
  });
  const client = new Client({ name: 'test', version: '1.0.0' });
  await client.connect(transport);
  const results = [];
  for (const name of ['fetch', 'may_i_crawl']) {
    for (const url of urls) results.push(await client.callTool({ name, arguments: { url } }));
  }
  await client.close();
  return { stdout: JSON.stringify(results), stderr };
}

test('nothing that the gate prints or stores holds a planted address or secret', async () => {
  const [site, folder] = [await startSite(PAGES), makeFolder()];
  const [archive, cache, urls] = [join(folder, 'archive'), join(folder, 'cache'), PATHS.map(site.url)];
  const flags = ['--archive', archive, '--cache', cache, '--min-delay', '0', '--use', 'ai-train'];

  const program = `
    import { createGate } from 'gated-fetch';
    const gate = createGate({ minDelayMs: 0, uses: ['ai-train'] });
    const headers = { authorization: 'Bearer ${PLANTED}-bearer', cookie: 'sid=${PLANTED}-sent' };
    const print = (url) => gate.fetch(url, { headers }).then((response) => response.text(), String).then(console.log);
    for (const url of ${JSON.stringify(urls)}) await print(url);
    const page = await (await gate.fetch('${site.url('/page')}')).text();
    for (const [, link] of page.matchAll(/href="(\\/[^"]+)/g)) await print('${site.origin}' + link);
    console.log((await (await gate.fetch('${site.url('/token')}')).json()).access_token.length);
    await gate.close();`;
  // curl prints the bodies of all answers, and the gate's own header of each refusal.
  const curl = ['curl', '-sL', '-w', '%header{proxy-status}\n', ...urls];
  const printed = {
    fetch: await runModule(program, { env: { GATED_FETCH_ARCHIVE: archive, GATED_FETCH_CACHE: cache } }),
    get: await runCli(['get', ...flags, ...urls]),
    check: await runCli(['check', ...flags, ...urls]),
    run: await runCli(['run', '--no-isolate', ...flags, '--summary', join(folder, 'summary.json'), '--', ...curl]),
    mcp: await byMcp(flags, urls),
    audit: await runCli(['audit', archive, '--match', site.origin, '--html', join(folder, 'report.html')]),
    export: await runCli(['export', archive, '--warc', join(folder, 'pages.warc')]),
  };

  const texts = [
    ...Object.entries(printed).map(([name, { stdout, stderr }]) => [name, stdout + stderr]),
    ...filesIn(folder),
  ];
  const leaks = texts.flatMap(([where, text]) =>
    readingsOf(text).flatMap((reading) =>
      (reading.match(/.{0,60}planted.{0,30}/g) ?? []).map((it) => `${where}: ${it}`),
    ),
  );
  expect(leaks).toEqual([]);

  // The search had something to find: each client reached the site, and the caller got its token whole.
  expect(site.paths().filter((path) => path.startsWith(`/u/${PLANTED}`))).toHaveLength(4);
  expect(site.paths()).toContain(`/list/${address('path')}/1`);
  expect(printed.fetch.stdout).toMatch(new RegExp(`\\n${`${PLANTED}-access`.length}\\n$`));
  for (const name of ['fetch', 'get', 'run', 'mcp']) {
    expect(printed[name].stdout + printed[name].stderr).toContain('/private/u/email-withheld?token=withheld');
  }
  expect(readdirSync(folder).sort()).toEqual(['archive', 'cache', 'pages.warc', 'report.html', 'summary.json']);
}, 60_000);
