import { Readable } from 'node:stream';
import axios from 'axios';
import { request } from 'undici';
import { describe, expect, test } from 'vitest';
import { gateAxios } from '../../src/clients/axios/index.js';
import { gateDispatcher } from '../../src/clients/undici/index.js';
import { refusalOf } from '../support/gate.js';
import { redirect, reply, startSite } from '../support/site.js';
import { archivingGate, contentsOf, replayingGate } from './support.js';

const textOf = async (gate, url, init?) => (await gate.fetch(url, init)).text();

test.each([
  ['a token', (page) => `/list?token=SECRET${page}`],
  ['an address', (page) => `/list?after=SECRET${page}@example.org`],
])('paging by a Link with %s goes as far as it went', async (_name, pathOf) => {
  const site = await startSite({
    '/list': ({ url }, response) => {
      const page = Number(/SECRET(\d)/.exec(url)?.[1] ?? 1);
      response.setHeader('link', ['</about>; rel="help"', `<${pathOf(page + 1)}>; rel="next"`]).end(`page ${page}`);
    },
  });
  async function* pages(gate) {
    for (let url = new URL(site.url('/list')); ; ) {
      const response = await gate.fetch(url);
      yield await response.text();
      url = new URL(/<([^>]*)>; rel="next"/.exec(response.headers.get('link'))[1], url);
    }
  }
  const { gate, dir } = await archivingGate();
  for await (const page of pages(gate)) if (page === 'page 4') break;
  expect(JSON.stringify(contentsOf(dir))).not.toContain('SECRET');

  const replayed = pages(await replayingGate(dir));
  for (const page of [1, 2, 3, 4]) expect((await replayed.next()).value).toBe(`page ${page}`);
  expect((await refusalOf(replayed.next())).reason).toBe('not-in-archive');
});

test('a client that follows redirects by itself comes to the right page', async () => {
  const site = await startSite({
    '/1': redirect('/file?sig=a'),
    '/2': redirect('/file?sig=b'),
    '/file': ({ url }, response) => response.end(url.at(-1)),
  });
  const { dir, get } = await archivingGate();
  for (const path of ['/1', '/2']) await get(site.url(path));
  const replay = await replayingGate(dir);
  const follow = async (path) =>
    textOf(replay, site.url((await replay.fetch(site.url(path), { redirect: 'manual' })).headers.get('location')));
  expect([await follow('/2'), await follow('/1')]).toEqual(['b', 'a']);
});

describe('variants', () => {
  const accepting = (accept) => ({ headers: { accept } });

  test.each([{}, { vary: 'Accept' }])('each Accept gets its own answer, with %j', async (vary) => {
    const site = await startSite({
      '/': (request, response) => {
        const type = request.headers.accept.includes('json') ? 'application/json' : 'text/html';
        reply(200, type, { 'content-type': type, ...vary })(request, response);
      },
    });
    const { dir, get } = await archivingGate();
    await get(site.url('/'), accepting('application/json'));
    await get(site.url('/'));
    const replay = await replayingGate(dir);
    const answerTo = (accept) => textOf(replay, site.url('/'), accepting(accept)).catch(({ reason }) => reason);
    const accepts = ['application/json', 'application/json, */*', '*/*', 'text/*', 'text/csv', 'text/html;q=0'];
    expect(await Promise.all(accepts.map(answerTo))).toEqual([
      ...['application/json', 'application/json', 'text/html', 'text/html', 'not-in-archive', 'not-in-archive'],
    ]);
  });

  test('so does each language, whatever the cookies and the agent', async () => {
    const vary = 'Accept-Language, Cookie, User-Agent';
    const site = await startSite({
      '/': ({ headers }, response) => response.setHeader('vary', vary).end(headers['accept-language']),
    });
    const { dir, get } = await archivingGate();
    for (const language of ['fr', 'de'])
      await get(site.url('/'), { headers: { 'accept-language': language, cookie: 'a' } });
    const replay = await replayingGate(dir, { agent: 'Other' });
    const answerTo = (language) =>
      textOf(replay, site.url('/'), { headers: { 'accept-language': language } }).catch(({ reason }) => reason);
    expect(await Promise.all(['fr', 'de', 'es'].map(answerTo))).toEqual(['fr', 'de', 'not-in-archive']);
  });
});

describe('POST queries are told apart, and their bodies are not kept', () => {
  const form = (query) => {
    const data = new FormData();
    data.set('file', new Blob([query]), 'query.txt');
    return data;
  };
  const byFetch = (gate, url, body) => textOf(gate, url, { method: 'POST', body, duplex: 'half' });
  const byUndici = async (gate, url, body) =>
    (await request(url, { method: 'POST', body, dispatcher: gateDispatcher(gate) })).body.text();
  const byAxios = async (gate, url, body) => {
    const instance = axios.create({ proxy: false });
    gateAxios(instance, gate);
    return (await instance.post(url, body)).data;
  };
  const stream = (query) => Readable.from([...query].map((letter) => Buffer.from(letter)));

  test.each([
    ['fetch', 'text', byFetch, String],
    ['fetch', 'a form', byFetch, form],
    ['fetch', 'a stream', byFetch, stream],
    ['undici', 'bytes', byUndici, Buffer.from],
    ['undici', 'a stream', byUndici, stream],
    ['axios', 'JSON', byAxios, (query) => ({ query })],
    ['axios', 'a form', byAxios, form],
    ['axios', 'a form of the form-data package', byAxios, (query) => axios.toFormData({ query })],
    ['axios', 'a stream', byAxios, stream],
  ])('by %s, with %s', async (_client, _kind, post, bodyOf) => {
    const site = await startSite({
      '/search': (_request, response) => response.end(`hit ${/SECRET(\d)/.exec(site.received.at(-1).body)[1]}`),
    });
    const { gate, dir } = await archivingGate();
    const ask = (asked, number) => post(asked, site.url('/search'), bodyOf(`SECRET${number}`));
    expect([await ask(gate, 1), await ask(gate, 2)]).toEqual(['hit 1', 'hit 2']);
    expect(JSON.stringify(contentsOf(dir))).not.toContain('SECRET');
    const replay = await replayingGate(dir);
    expect([await ask(replay, 2), await ask(replay, 1)]).toEqual(['hit 2', 'hit 1']);
    await expect(ask(replay, 3)).rejects.toThrow('no POST of this URL with this body');
  });

  test('behind a redirect too', async () => {
    const site = await startSite({ '/see': redirect('/result', 303), '/again': redirect('/result', 307) });
    const { gate, dir } = await archivingGate();
    const askBoth = (asked) => Promise.all(['/see', '/again'].map((path) => byFetch(asked, site.url(path), 'q')));
    await askBoth(gate);
    expect(await askBoth(await replayingGate(dir))).toEqual(['ok', 'ok']);
  });
});

test('a redacting gate redacts an unredacted archive, and never redacts twice', async () => {
  const site = await startSite({ '/': 'by wren@example.org' });
  const raw = await archivingGate({ redact: false });
  const redacted = await archivingGate({ redact: { placeholder: 'nobody@example.net' } });
  for (const { get } of [raw, redacted]) await get(site.url('/'));
  const replayed = async ({ dir }, options?) => textOf(await replayingGate(dir, options), site.url('/'));
  expect(await Promise.all([replayed(raw), replayed(raw, { redact: false }), replayed(redacted)])).toEqual([
    'by email-withheld',
    'by wren@example.org',
    'by nobody@example.net',
  ]);
});

describe('accounts', () => {
  const as = (name) => ({ headers: name ? { authorization: `Bearer ${name}` } : {} });

  /** `asked` has the paths that each account fetched. */
  async function replayOf(asked) {
    const site = await startSite({
      '/me': ({ headers: { authorization } }, response) =>
        response.writeHead(/ann|bo/.test(authorization) ? 200 : 401).end(authorization?.slice(7) ?? 'nobody'),
    });
    const { dir, get } = await archivingGate();
    for (const [name, paths] of Object.entries(asked)) for (const path of paths) await get(site.url(path), as(name));
    const replay = await replayingGate(dir);
    return (path, names) =>
      Promise.all(names.map((name) => textOf(replay, site.url(path), as(name)).catch(({ reason }) => reason)));
  }

  test("an account that the archive knows never gets another's page, and a new token or none does", async () => {
    const ask = await replayOf({ ann: ['/me'], bo: ['/other'] });
    expect(await ask('/me', ['ann', 'bo', 'new', ''])).toEqual(['ann', 'not-in-archive', 'ann', 'ann']);
  });

  test('a new token gets an answer only if all accounts got the same', async () => {
    const ask = await replayOf({ ann: ['/me', '/news'], bo: ['/me', '/news'] });
    expect(await ask('/me', ['ann', 'bo', 'new', ''])).toEqual(['ann', 'bo', 'not-in-archive', 'not-in-archive']);
    expect(await ask('/news', ['new', ''])).toEqual(['ok', 'ok']);
  });

  test('a 401 is no account, and a page that needed no credentials is for all', async () => {
    const ask = await replayOf({ ann: ['/me'], expired: ['/me'], '': ['/me', '/news'] });
    expect(await ask('/me', ['new', ''])).toEqual(['ann', 'nobody']);
    expect(await ask('/news', ['ann', 'new'])).toEqual(['ok', 'ok']);
  });
});
