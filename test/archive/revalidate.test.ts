import { createHash } from 'node:crypto';
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import axios from 'axios';
import { request } from 'undici';
import { expect, test } from 'vitest';
import { openArchive } from '../../src/archive/index.js';
import { verifyArchive } from '../../src/archive/verify.js';
import { gateAxios } from '../../src/clients/axios/index.js';
import { gateDispatcher } from '../../src/clients/undici/index.js';
import { makeFolder } from '../support/process.js';
import { startSite } from '../support/site.js';
import { archivingGate, pagesIn, replayingGate } from './support.js';

const DATE = 'Tue, 01 Dec 2026 00:00:00 GMT';
const PAGE = 'by wren@example.org';

/** A site with validators, and the status of each page that it gave. */
async function validatingSite(headers: Record<string, string> = { etag: '"1"' }) {
  const state = { page: PAGE, headers, statuses: [] };
  const site = await startSite({
    '*': ({ headers: asked }, response) => {
      const holds = (condition, validator) => asked[condition] && asked[condition] === state.headers[validator];
      const status = holds('if-none-match', 'etag') || holds('if-modified-since', 'last-modified') ? 304 : 200;
      state.statuses.push(status);
      if (status === 304) return response.writeHead(304, { 'x-fresh': 'yes' }).end();
      const own = { 'content-type': 'text/plain', 'content-encoding': 'gzip', 'set-cookie': 'id=1', ...state.headers };
      response.writeHead(200, own).end(gzipSync(state.page));
    },
  });
  return Object.assign(state, { site, url: site.url('/'), dir: makeFolder() });
}

async function oneRun({ dir, url }, options = {}, init = {}) {
  const { gate } = await archivingGate({ revalidate: true, ...options }, dir);
  const response = await gate.fetch(url, init);
  const text = await response.text();
  await gate.close();
  return { status: response.status, headers: Object.fromEntries(response.headers), text };
}

test.each([{ etag: '"1"' }, { 'last-modified': DATE }])('later runs download no body, by %j', async (validator) => {
  const state = await validatingSite(validator);
  const records = [];
  await oneRun(state);
  await oneRun(state);
  const third = await oneRun(state, { onRecord: (record) => records.push(record) });
  expect(state.statuses).toEqual([200, 304, 304]);
  expect(third).toMatchObject({ status: 200, text: 'by email-withheld' });
  expect(third.headers).toMatchObject({ ...validator, 'content-type': 'text/plain', 'x-fresh': 'yes' });
  expect(third.headers).not.toHaveProperty('set-cookie');

  const [first, , last] = await pagesIn(state.dir);
  const same = { kept: first.kept, received: first.received, redaction: 'scanned', addressesWithheld: 1 };
  for (const note of [last, records.at(-1)]) expect(note).toMatchObject({ ...same, status: 304, revalidated: true });
  expect((await verifyArchive(state.dir)).problems).toEqual([]);
  const replayed = await (await replayingGate(state.dir)).fetch(state.url);
  expect([replayed.status, await replayed.text()]).toEqual([200, 'by email-withheld']);
});

test('a changed page is downloaded, and is the copy from then on, within one run too', async () => {
  const state = await validatingSite();
  const { get } = await archivingGate({ revalidate: true }, state.dir);
  await get(state.url);
  const page = 'new '.repeat(100_000);
  Object.assign(state, { page, headers: { etag: '"2"' } });
  expect([await get(state.url), await get(state.url)]).toEqual([page, page]);
  expect(state.statuses).toEqual([200, 200, 304]);
});

const bodyIn = (dir) => join(dir, 'bodies', readdirSync(join(dir, 'bodies'))[0]);
const integrity = `sha256-${createHash('sha256').update(PAGE).digest('base64')}`;

test.each([
  ['the copy is missing', { spoil: (dir) => rmSync(bodyIn(dir)) }],
  ['the copy is damaged', { spoil: (dir) => writeFileSync(bodyIn(dir), 'by someone else!!') }],
  ['its headers are missing', { spoil: (dir) => rmSync(join(dir, 'headers'), { recursive: true }) }],
  ['it was not kept', { first: { keepBodies: 'never' } }],
  [
    'it was erased',
    { spoil: async (dir) => (await openArchive(dir)).erase({ match: '127.0.0.1', keepFetching: true }) },
  ],
  ['it was not redacted', { first: { redact: false } }],
  ['it was redacted, and this run does not', { second: { redact: false } }],
  ['it has another placeholder', { first: { redact: { placeholder: 'gone' } } }],
  ['it has other pseudonyms', { first: { redact: { pseudonymKey: 'a' } }, second: { redact: { pseudonymKey: 'b' } } }],
  ['it is of another Vary', { headers: { vary: 'Accept-Language' }, init: { headers: { 'accept-language': 'fr' } } }],
  ['it varies by anything', { headers: { vary: '*' } }],
  ['it was for another agent', { headers: { vary: 'User-Agent' }, second: { agent: 'Other' } }],
  ['it was for another Accept', { init: { headers: { accept: 'application/json' } } }],
  ['its Link lost a token', { headers: { link: '</?token=abc>; rel=next' } }],
  ['the caller has its own validator', { init: { headers: { 'If-Modified-Since': DATE } } }],
  ['the caller asks for a range', { init: { headers: { range: 'bytes=0-' } } }],
  ['it is a POST', { init: { method: 'POST' } }],
  ['revalidate is off', { second: { revalidate: false } }],
])('no kept validator is sent if %s', async (_name, { headers, first, spoil, second, init }) => {
  const state = await validatingSite({ etag: '"1"', ...headers });
  await oneRun(state, first);
  await spoil?.(state.dir);
  await oneRun(state, second, init);
  expect(state.site.pageRequests().map(({ headers }) => headers['if-none-match'])).toEqual([undefined, undefined]);
});

test.each(['authorization', 'cookie', 'x-api-key'])(
  'a copy serves only the %s that it was fetched with',
  async (name) => {
    const statuses = [];
    const site = await startSite({
      '/': ({ headers }, response) => {
        statuses.push(headers['if-modified-since'] ? 304 : 200);
        response.writeHead(statuses.at(-1), { 'last-modified': DATE }).end(headers[name] ?? 'nobody');
      },
    });
    const people = ['alice', 'bob', 'nobody', 'alice', 'bob', 'nobody'];
    const { gate, dir } = await archivingGate({ revalidate: true });
    for (const each of [gate, await replayingGate(dir)]) {
      for (const person of people) {
        const response = await each.fetch(site.url('/'), { headers: person === 'nobody' ? {} : { [name]: person } });
        expect(await response.text()).toBe(person);
      }
    }
    expect(statuses).toEqual([200, 200, 200, 304, 304, 304]);
  },
);

test.each(['http', 'fetch'])("so does one that was fetched with axios's auth, by its %s adapter", async (adapter) => {
  const state = await validatingSite();
  const instance = axios.create({ adapter, proxy: false });
  gateAxios(instance, (await archivingGate({ revalidate: true }, state.dir)).gate);
  for (const username of ['alice', 'bob', 'bob']) await instance.get(state.url, { auth: { username, password: 'a' } });
  expect(state.statuses).toEqual([200, 200, 304]);
});

test.each([
  ['adds to Vary', { etag: '"1"', vary: 'Accept-Language' }],
  ['has another ETag', { etag: '"2"' }],
])('a 304 that %s is followed by a full download, which is the copy from then on', async (_name, later) => {
  const statuses = [];
  const site = await startSite({
    '/': ({ headers }, response) => {
      const own = statuses.length === 0 ? { etag: '"1"' } : later;
      statuses.push(headers['if-none-match'] ? 304 : 200);
      response.writeHead(statuses.at(-1), own).end(headers['accept-language']);
    },
  });
  const { dir, get } = await archivingGate({ revalidate: true });
  const inLanguage = (language) => ({ headers: { 'accept-language': language } });
  for (const language of ['en', 'fr', 'fr']) expect(await get(site.url('/'), inLanguage(language))).toBe(language);
  expect(statuses).toEqual([200, 304, 200, 304]);
  const replay = await replayingGate(dir);
  expect(await (await replay.fetch(site.url('/'), inLanguage('fr'))).text()).toBe('fr');
});

test("next week's gate downloads a page whose links hold stand-ins, and revalidates where they lead", async () => {
  const versioned = (body) => (request, response) =>
    response.writeHead(request.headers['if-none-match'] ? 304 : 200, { etag: '"1"' }).end(body);
  const site = await startSite({
    '/': versioned('{"next":"/users?after=ann%40example.org"}'),
    '/users': versioned('page two'),
  });
  const follow = async (gate) => {
    const { next } = await (await gate.fetch(site.url('/'))).json();
    expect(await (await gate.fetch(site.url(next))).text()).toBe('page two');
    await gate.close();
  };
  const dir = makeFolder();
  for (const label of ['week-1', 'week-2']) await follow((await archivingGate({ label, revalidate: true }, dir)).gate);
  await follow(await replayingGate(dir));
  expect((await pagesIn(dir)).map(({ status }) => status)).toEqual([200, 200, 200, 304]);
  expect(site.paths().at(-1)).toBe('/users?after=ann%40example.org');
});

test('a redacted copy never passes for the bytes that `integrity` names', async () => {
  const state = await validatingSite({ etag: '"1"' });
  await oneRun(state);
  await expect(oneRun(state, {}, { integrity })).rejects.toMatchObject({ code: 'ERR_CANNOT_REDACT' });
});

test('no kept validator is sent for a copy that broke off', async () => {
  const cut = (request, response) => response.setHeader('etag', '"1"').write('half\n', () => request.socket.destroy());
  const site = await startSite({ '/': cut });
  const { get } = await archivingGate({ revalidate: true });
  for (const _attempt of [1, 2]) await expect(get(site.url('/'))).rejects.toThrow();
  expect(site.received.at(-1).headers).not.toHaveProperty('if-none-match');
});

test("the caller's own 304 stays one", async () => {
  const state = await validatingSite();
  await oneRun(state);
  expect(await oneRun(state, {}, { headers: { 'if-none-match': '"1"' } })).toMatchObject({ status: 304, text: '' });
});

const throughAxios = (adapter) => async (gate, url) => {
  const instance = axios.create({ adapter, proxy: false });
  gateAxios(instance, gate);
  const { status, data } = await instance.get(url);
  return [status, data];
};

async function throughUndici(gate, url) {
  const { statusCode, body } = await request(url, { dispatcher: gateDispatcher(gate) });
  return [statusCode, await body.text()];
}

test.each([
  ['undici', throughUndici],
  ["axios's http adapter", throughAxios('http')],
  ["axios's fetch adapter", throughAxios('fetch')],
])('%s gets the kept page as a 200', async (_name, get) => {
  const state = await validatingSite();
  const { gate } = await archivingGate({ revalidate: true }, state.dir);
  await get(gate, state.url);
  expect(await get(gate, state.url)).toEqual([200, 'by email-withheld']);
  expect(state.statuses).toEqual([200, 304]);
});
