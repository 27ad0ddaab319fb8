import { once } from 'node:events';
import http from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { BodyWithheld, createGate } from '../../src/index.js';
import { startProxy } from '../../src/proxy/index.js';
import { MOST_HELD_HTML_BYTES } from '../../src/uses/obey-page.js';
import { expectRetryIn } from '../gate/pacing/support.js';
import { openGate, refusalOf } from '../support/gate.js';
import { runNode } from '../support/process.js';
import { hang, redirect, reply } from '../support/site.js';
import { archivingGate, CONTENT, html, NOAI, page, robots, startSignalSite, TDMREP, tdmrep } from './support.js';

const HTML = { 'content-type': 'text/html' };
const training = (options = {}) => openGate({ uses: ['ai-train'], ...options });

describe('before the request', () => {
  test('a refusal has the statement and its line, in a fetch and in a dry run', async () => {
    const site = await startSignalSite(robots('Content-Signal: ai-train=no'));
    const gate = training();
    const facts = { reason: 'use-reserved', signal: { text: 'Content-Signal: ai-train=no', line: 2 } };
    const refusal = await refusalOf(gate.fetch(site.url('/page')));
    expect(refusal).toMatchObject(facts);
    expect(refusal.message).toContain('"Content-Signal: ai-train=no" (robots.txt line 2, group *) reserves ai-train');
    expect(await gate.check(site.url('/page'))).toMatchObject({ allowed: false, ...facts });
    expect(site.paths()).toEqual(['/robots.txt']);
  });

  test("a provider's group does not hide what * reserves", async () => {
    const site = await startSignalSite(
      robots('Content-Signal: ai-train=no', 'Allow: /', 'User-agent: ClaudeBot', 'Allow: /'),
    );
    expect((await refusalOf(training({ provider: 'anthropic' }).fetch(site.url('/page')))).signal?.group).toBe('*');
  });

  test('an accepted licence reserves nothing, and another still does', async () => {
    const link = '</terms.xml>; rel=license; type="application/rsl+xml"';
    const site = await startSignalSite({ ...robots('License: https://EXAMPLE.org/l.xml'), '/own': page({ link }) });
    const gate = training({ acceptedLicenses: ['https://example.org/l.xml'] });
    expect((await gate.fetch(site.url('/page'))).status).toBe(200);
    await expect(gate.fetch(site.url('/own'))).rejects.toMatchObject({ signal: { terms: site.url('/terms.xml') } });
  });

  test('a robots.txt that changes during the wait is obeyed', async () => {
    const site = await startSignalSite(robots('Allow: /'));
    const gate = openGate({ uses: ['search'], minDelayMs: 400, robotsTtlMs: 200 });
    await gate.fetch(site.url('/first'));
    Object.assign(site.pages, robots('Content-Usage: search=n'));
    expect((await refusalOf(gate.fetch(site.url('/page')))).reason).toBe('use-reserved');
    expect(site.paths()).not.toContain('/page');
  });

  test('no signal binds an exempt origin', async () => {
    const site = await startSignalSite({ ...tdmrep(), '/page': page({}, NOAI) });
    await training({ exempt: [{ origin: site.origin, reason: 'ours' }] }).fetch(site.url('/page'));
    expect(site.paths()).toEqual(['/page']);
  });

  test.each([
    [{ uses: ['training'] }, /ai-train.*ai-input.*search/],
    [{ access: 'once' }, /recurring.*one-off/],
  ])('%j is a TypeError that lists the right values', (options, message) => {
    expect(() => createGate(options)).toThrow(
      expect.objectContaining({ name: 'TypeError', message: expect.stringMatching(message) }),
    );
  });
});

describe('side files', () => {
  test.each([
    [{}, []],
    [{ keepBodies: 'never' }, []],
    [{ uses: ['search'] }, []],
    [{ uses: ['ai-input'] }, [TDMREP]],
    [{ keepBodies: 'if-permitted' }, [TDMREP]],
    [{ uses: ['ai-train'] }, [TDMREP, '/ai.txt']],
  ])('%j reads %j, once', async (options, files) => {
    const site = await startSignalSite({ '/ai.txt': reply(403) });
    const gate = openGate(options);
    await Promise.all([gate.check(site.url('/a')), gate.fetch(site.url('/page')), gate.fetch(site.url('/page'))]);
    await gate.fetch(site.url('/page'));
    expect(site.paths()).toEqual(['/robots.txt', ...files, '/page', '/page', '/page']);
  });

  test.each([
    ['broken', '[{"location":'],
    ['failing', reply(500)],
    ['a fallback page', page({}, NOAI)],
    ['reset', (request) => request.socket.resetAndDestroy()],
    ['forbidden', reply(403)],
  ])('one that is %s reserves nothing', async (_name, answer) => {
    const site = await startSignalSite({ [TDMREP]: answer, '/page': 'plain' });
    const { gate, holds } = await archivingGate({ uses: ['ai-input'], robotsTimeoutMs: 1000 });
    expect(await (await gate.fetch(site.url('/page'))).text()).toBe('plain');
    expect(holds(CONTENT)).toBe(false);
  });

  test.each([
    [TDMREP, 'timed out', hang, 60_000],
    [TDMREP, 'status 429', reply(429, '', { 'retry-after': '3600' }), 3_600_000],
    ['/ai.txt', 'status 503', reply(503), 60_000],
    ['/ai.txt', 'status 403', reply(403, '', { ratelimit: '"files";r=0;t=600' }), 600_000],
  ])('a %s that cannot be read just now refuses the page: %s', async (path, problem, answer, waitMs) => {
    const site = await startSignalSite({ [path]: answer });
    const gate = openGate({ uses: ['ai-train'], robotsTimeoutMs: 1000 });
    for (const _ of [1, 2]) {
      const refusal = await refusalOf(gate.fetch(site.url('/page')));
      expect(refusal.message).toContain(`/page: ${path} could not be read (${problem}`);
      expectRetryIn(refusal, waitMs);
    }
    expect(site.paths().filter((each) => each === path || each === '/page')).toEqual([path]);
  });

  test('one that is too large to read refuses the use, and says why', async () => {
    const site = await startSignalSite({ '/ai.txt': '# a comment\n'.repeat(50_000) });
    expect((await refusalOf(training().fetch(site.url('/page')))).message).toMatch(
      /: \/ai.txt is larger than 524288 bytes, too much to read, so it may reserve ai-train$/,
    );
  });

  test('one that robots.txt forbids is not requested', async () => {
    const site = await startSignalSite({ ...robots('Disallow: /.well-known/'), ...tdmrep() });
    await training().fetch(site.url('/page'));
    expect(site.paths()).toEqual(['/robots.txt', '/ai.txt', '/page']);
  });

  test('one is read though it is moved, or is itself reserved', async () => {
    const file = reply(200, tdmrep()[TDMREP], { 'tdm-reservation': '1' });
    const site = await startSignalSite({ [TDMREP]: redirect('/moved'), '/moved': file });
    expect((await refusalOf(training().fetch(site.url('/page')))).signal?.kind).toBe('tdmrep');
  });

  test('one that is slower than its callers is still read, once', async () => {
    const held = [];
    const site = await startSignalSite({ [TDMREP]: (_request, response) => held.push(response) });
    const [gate, stop] = [training(), new AbortController()];
    const first = gate.fetch(site.url('/page'), { signal: stop.signal }).catch((error) => error.name);
    await expect.poll(() => held.length).toBe(1);
    stop.abort();
    expect(await first).toBe('AbortError');
    held[0].end('[]');
    expect((await gate.fetch(site.url('/page'))).status).toBe(200);
    expect(site.paths()).toEqual(['/robots.txt', TDMREP, '/ai.txt', '/page']);
  });

  test("one caller's abort lets no other through", async () => {
    const stop = new AbortController();
    const answer = (_request, response) => {
      stop.abort();
      response.end(tdmrep()[TDMREP]);
    };
    const site = await startSignalSite({ [TDMREP]: answer });
    const gate = training();
    const requests = [gate.fetch(site.url('/page'), { signal: stop.signal }), gate.fetch(site.url('/page'))];
    expect(await Promise.allSettled(requests)).toMatchObject([
      { reason: { name: 'AbortError' } },
      { reason: { reason: 'use-reserved' } },
    ]);
  });
});

describe('after the request', () => {
  test('a tag is found in a compressed page, though nothing else reads the body', async () => {
    const site = await startSignalSite({
      '/page': reply(410, gzipSync(html(NOAI)), { ...HTML, 'content-encoding': 'gzip' }),
    });
    const error = await training({ redact: false })
      .fetch(site.url('/page'))
      .catch((thrown) => thrown);
    expect(error).toBeInstanceOf(BodyWithheld);
    expect(error).toMatchObject({
      code: 'ERR_BODY_WITHHELD',
      url: site.url('/page'),
      status: 410,
      signal: { text: NOAI },
    });
  });

  /** Sends each part a while after the one before, and leaves the response open. */
  const inParts =
    (responses, parts, headers = {}) =>
    async (_request, response) => {
      responses.push(response.writeHead(200, { ...HTML, ...headers }));
      for (const part of parts) {
        response.write(part);
        await delay(150);
      }
    };

  test('a slow page is held to its end, and refused as soon as it has a tag', async () => {
    const responses = [];
    const site = await startSignalSite({
      '/open': inParts(responses, [html(), '<p>more</p>']),
      '/tag': inParts(responses, [html(), `${NOAI}\n${' '.repeat(5000)}`]),
      '/header': inParts(responses, [html()], { 'x-robots-tag': 'noai' }),
    });
    const { gate, holds } = await archivingGate({ uses: ['ai-train'] });
    for (const path of ['/tag', '/header'])
      await expect(gate.fetch(site.url(path))).rejects.toBeInstanceOf(BodyWithheld);
    await expect.poll(() => responses.map(({ closed }) => closed)).toEqual([true, true]);
    expect(holds(CONTENT)).toBe(false);

    const opening = gate.fetch(site.url('/open'));
    expect(await Promise.race([opening, delay(500, 'held')])).toBe('held');
    responses[2].end();
    expect(await (await opening).text()).toBe(`${html()}<p>more</p>`);
  });

  test("a late tag still overrides a slow page's tdm-reservation header", async () => {
    const slow = (tag) => (_request, response) => {
      response.writeHead(200, { ...HTML, 'tdm-reservation': '1' }).write(html('<meta name=robots content=noindex>'));
      setTimeout(() => response.end(tag), 200);
    };
    const site = await startSignalSite({ '/a': slow('<meta name=tdm-reservation content=0>'), '/b': slow('') });
    expect((await training().fetch(site.url('/a'))).status).toBe(200);
    await expect(training().fetch(site.url('/b'))).rejects.toBeInstanceOf(BodyWithheld);
  });

  test('past the most that is held, a tag fails the stream, and no archive keeps the page', async () => {
    const long = html() + '<p>some text</p>'.repeat(MOST_HELD_HTML_BYTES / 15);
    const site = await startSignalSite({ '/page': reply(200, `${long}${NOAI}after`, HTML) });
    const { gate, holds, records } = await archivingGate({ uses: ['ai-train'] });
    await expect((await gate.fetch(site.url('/page'))).text()).rejects.toBeInstanceOf(BodyWithheld);
    await gate.close();
    expect([holds(CONTENT), records.at(-1).complete]).toEqual([false, false]);

    const keeping = await archivingGate({ keepBodies: 'if-permitted' });
    expect((await (await keeping.gate.fetch(site.url('/page'))).text()).endsWith('after')).toBe(true);
    await keeping.gate.close();
    expect([keeping.holds(CONTENT), keeping.records.at(-1).keep.allowed]).toEqual([false, false]);
  });

  test('a tag is found after many that are never closed', async () => {
    const soup = `<head>${'<b>'.repeat(80_000)}${'</i>'.repeat(65_000)}${NOAI}`;
    const site = await startSignalSite({ '/page': reply(200, soup, HTML) });
    await expect(training().fetch(site.url('/page'))).rejects.toBeInstanceOf(BodyWithheld);
  });

  test('a page that breaks off within its head gives nothing', async () => {
    const broken = (request, response) =>
      response.writeHead(200, HTML).write('<head>', () => setTimeout(() => request.socket.destroy(), 20));
    const site = await startSignalSite({ '/page': broken });
    await expect(training().fetch(site.url('/page'))).rejects.toThrow('fetch failed');
  });

  test("a redirect's own tag withholds its own body, and not its target", async () => {
    const site = await startSignalSite({ '/old': reply(301, CONTENT, { location: '/page', 'x-robots-tag': 'noai' }) });
    expect(await (await training().fetch(site.url('/old'))).text()).toContain(CONTENT);
    expect(await (await training().fetch(site.url('/old'), { redirect: 'manual' })).text()).toBe('');
  });

  test('a replay obeys the uses that it declares', async () => {
    const site = await startSignalSite({ ...robots('Content-Usage: /page search=n'), '/art': page({}, NOAI) });
    const { gate, archive } = await archivingGate({});
    for (const path of ['/page', '/art']) await (await gate.fetch(site.url(path))).text();
    await gate.close();
    expect((await refusalOf(openGate({ replay: archive, uses: ['search'] }).fetch(site.url('/page')))).reason).toBe(
      'use-reserved',
    );
    await expect(training({ replay: archive }).fetch(site.url('/art'))).rejects.toBeInstanceOf(BodyWithheld);
    expect(await (await training({ replay: archive }).fetch(site.url('/page'))).text()).toContain(CONTENT);
  });

  test('through the proxy, both kinds of refusal are a 403', async () => {
    const site = await startSignalSite({ ...tdmrep('/file'), '/page': page({}, NOAI) });
    const proxy = await startProxy(training());
    onTestFinished(() => proxy.close());
    for (const path of ['/file', '/page']) {
      const [response] = await once(
        http.get(proxy.url, { path: site.url(path), headers: { host: new URL(site.origin).host } }),
        'response',
      );
      expect([response.statusCode, await text(response)]).toEqual([
        403,
        expect.stringMatching(/reserves ai-train\n?$/),
      ]);
    }
    expect(site.paths()).toEqual(['/robots.txt', TDMREP, '/ai.txt', '/page']);
  });

  test('instanceof holds across ESM and CommonJS', async () => {
    const site = await startSignalSite({ '/page': page({}, NOAI) });
    const program = `require('gated-fetch').createGate({ uses: ['ai-train'], minDelayMs: 0 }).fetch('${site.url('/page')}')
      .catch(async (error) => console.log(error instanceof (await import('gated-fetch')).BodyWithheld))`;
    expect((await runNode(['-e', program])).stdout).toBe('true\n');
  });
});

describe('keepBodies', () => {
  test('check tells from the files, and the record from the page too', async () => {
    const site = await startSignalSite({
      ...tdmrep('/free'),
      '/free': page({ 'tdm-reservation': '0' }),
      '/page': page({}, NOAI),
    });
    const { gate, records } = await archivingGate({ keepBodies: 'if-permitted' });
    const keeps = async (path) => {
      await (await gate.fetch(site.url(path))).text();
      return [(await gate.check(site.url(path))).keep, records.at(-1).keep];
    };
    const allowed = { allowed: true, signal: null };
    expect(await keeps('/free')).toMatchObject([{ allowed: false, signal: { kind: 'tdmrep' } }, allowed]);
    expect(await keeps('/page')).toMatchObject([allowed, { allowed: false, signal: { text: NOAI } }]);
  });

  test('a page that is not kept leaves a row with its hashes and the signal, and cannot be replayed', async () => {
    const site = await startSignalSite({ '/page': page({}, NOAI) });
    const { gate, records, archive } = await archivingGate({ keepBodies: 'if-permitted' });
    await (await gate.fetch(site.url('/page'))).text();
    await gate.close();
    const rows = [];
    for await (const row of archive.rows()) if (row.url === site.url('/page')) rows.push(row);
    expect(rows).toMatchObject([{ status: 200, signal: { text: NOAI } }]);
    expect(JSON.stringify(rows)).toContain(records.at(-1).received.sha256);
    expect((await refusalOf(openGate({ replay: archive }).fetch(site.url('/page')))).reason).toBe('not-in-archive');
  });

  test('never keeps the hashes and no body', async () => {
    const site = await startSignalSite();
    const { gate, records, holds } = await archivingGate({ keepBodies: 'never' });
    expect(await (await gate.fetch(site.url('/page'))).text()).toBe(html());
    await gate.close();
    expect([holds(CONTENT), holds(records.at(-1).received.sha256)]).toEqual([false, true]);
  });
});

describe('one-off access', () => {
  const CLOSED_TO_CRAWLERS = robots('Disallow: /star', 'User-agent: ClaudeBot', 'User-agent: GPTBot', 'Disallow: /');

  test.each(['anthropic', 'openai', undefined])(
    "passes over the crawlers' groups of %s, and falls back to *",
    async (provider) => {
      const site = await startSignalSite(CLOSED_TO_CRAWLERS);
      await refusalOf(openGate({ provider }).fetch(site.url('/page')));
      const gate = openGate({ provider, access: 'one-off' });
      await gate.fetch(site.url('/page'));
      expect((await refusalOf(gate.fetch(site.url('/star')))).group).toBe('*');
      expect(site.pageRequests()).toHaveLength(1);
    },
  );

  test.each(['Claude-User', 'Claude-Code', 'ChatGPT-User', 'TestBot'])('obeys %s', async (token) => {
    const site = await startSignalSite({ '/robots.txt': `User-agent: ${token}\nDisallow: /` });
    expect((await openGate({ access: 'one-off' }).check(site.url('/page'))).group).toBe(token);
  });

  test("chooses from a caller's table by kind, and keeps a token of no kind", async () => {
    const acme = [{ token: 'A', kind: 'training crawler' }, { token: 'B', kind: 'harness' }, 'C'];
    const site = await startSignalSite({
      '/robots.txt': ['A', 'B', 'C'].map((bot) => `User-agent: ${bot}\nDisallow: /${bot}`).join('\n'),
    });
    const gate = openGate({ provider: 'acme', providers: { acme }, access: 'one-off' });
    const decisions = await Promise.all(['/A', '/B', '/C'].map((path) => gate.check(site.url(path))));
    expect(decisions.map(({ allowed }) => allowed)).toEqual([true, false, false]);
  });
});

test('the example gives each purpose its answer', async () => {
  expect((await runNode(['examples/uses.js'])).stdout.split('\n')).toEqual([
    'For a training set: "Disallow: /people" (robots.txt line 6, group ClaudeBot) reserves ai-train',
    "For a user's question: read it",
    'For a research archive: read it, but keep no copy',
    '',
  ]);
});
