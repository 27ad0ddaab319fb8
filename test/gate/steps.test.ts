import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { revalidate } from '../../src/archive/revalidate.js';
import { hashRequest } from '../../src/archive/steps.js';
import { createExchange } from '../../src/gate/exchange.js';
import { keeperOf } from '../../src/gate/gatekeeper.js';
import { resolveSettings } from '../../src/gate/settings.js';
import { admit, PermitRevoked } from '../../src/gate/steps/admit.js';
import { collect, decode, hashResponse } from '../../src/gate/steps/body.js';
import { record } from '../../src/gate/steps/record.js';
import { redact } from '../../src/gate/steps/redact.js';
import { identify, limitTime } from '../../src/gate/steps/request.js';
import { Deadline, yieldToLoop } from '../../src/support/async.js';
import { obeyPage } from '../../src/uses/obey-page.js';
import { openGate } from '../support/gate.js';

// Each step alone, with only the parts of a gate that it uses.

function exchangeWith({ options = {}, request = {}, client = {}, gate = {} } = {}) {
  return createExchange(
    { url: new URL('https://tides.test/a'), method: 'GET', headers: {}, ...request },
    { controller: new AbortController(), ...client },
    { settings: resolveSettings({ agent: 'TestBot', ...options }), recorder: {}, throwIfStopped() {}, ...gate },
  );
}

const answer =
  (body, headers = {}, status = 200) =>
  async () => ({ status, headers, body: typeof body === 'string' ? Buffer.from(body) : body });
const echo = async (request) => ({ status: 200, headers: request.headers, body: request.body });

test.each([
  [{}, 'restoreAddresses redact decode collect refuseStandInUploads admit limitTime identify'],
  [{ redact: false }, 'decode collect admit limitTime identify'],
  [
    { redact: false, uses: ['search'], maxBodyBytes: 9, onRecord() {} },
    'record obeyPage hashResponse limitSize decode collect admit limitTime identify',
  ],
])('a gate holds only the steps that it uses: %j', async (options, names) => {
  const keeper = keeperOf(openGate(options));
  await keeper.open();
  expect(keeper.gate.pipeline.pages.map(({ name }) => name).join(' ')).toBe(names);
});

test('identify replaces every claim of identity', async () => {
  const exchange = exchangeWith({ request: { headers: { 'User-Agent': 'Chrome', 'sec-ch-ua': 'x', accept: 'a' } } });
  expect((await identify(exchange, echo)).headers).toEqual({
    accept: 'a',
    'user-agent': 'Mozilla/5.0 (compatible; TestBot)',
  });
});

test('hashRequest and hashResponse give equal bodies one digest', async () => {
  const gate = { recorder: { wanted: true } };
  const exchange = exchangeWith({ request: { method: 'POST', body: Buffer.from('x=1') }, gate });
  await hashResponse(exchange, () => hashRequest(exchange, echo));
  expect(exchange.trace.received.value).toEqual({ bytes: 3, sha256: exchange.trace.requestSha256 });
});

test('limitTime runs the clock while the body is arriving', async () => {
  const expired = new Promise((resolve) => {
    void limitTime(exchangeWith({ client: { deadline: new Deadline(8, resolve) } }), answer(new PassThrough()));
  });
  expect((await expired).name).toBe('TimeoutError');
});

test('collect makes bytes of a body that comes soon, and leaves a long one whole', async () => {
  const [soon, long] = [new PassThrough(), new PassThrough()];
  setImmediate(() => soon.end('soon'));
  expect((await collect(exchangeWith(), answer(soon))).body).toEqual(Buffer.from('soon'));
  long.write('first ');
  const { body } = await collect(exchangeWith(), answer(long));
  long.end('second');
  expect(await text(body)).toBe('first second');
});

test('collect never holds an event stream', async () => {
  const response = collect(exchangeWith(), answer(new PassThrough(), { 'content-type': 'text/event-stream' }));
  expect(await Promise.race([response, yieldToLoop('held')])).toMatchObject({ status: 200 });
});

test('decode undoes the coding, and drops the headers that described it', async () => {
  const response = await decode(
    exchangeWith(),
    answer(gzipSync('tides'), { 'content-encoding': 'gzip', 'content-length': '25' }),
  );
  expect([String(response.body), response.headers]).toEqual(['tides', {}]);
});

test('redact withholds addresses, and counts them', async () => {
  const { body, redaction } = await redact(exchangeWith(), answer('by wren@example.org'));
  expect([String(body), redaction.withheld]).toEqual(['by email-withheld', 1]);
});

test('obeyPage withholds a page that reserves a declared use', async () => {
  const exchange = exchangeWith({ options: { uses: ['ai-train'] } });
  exchange.trace.authorization = { robots: {}, statements: [] };
  await expect(obeyPage(exchange, answer('x', { 'x-robots-tag': 'noai' }))).rejects.toThrow('Body withheld');
});

test('revalidate answers a 304 with the copy', async () => {
  const copy = { headers: { etag: '"1"' }, record: {}, open: () => Buffer.from('kept') };
  const response = await revalidate({ find: async () => copy })(exchangeWith(), ({ headers }) =>
    answer(null, {}, headers['if-none-match'] === '"1"' ? 304 : 500)(),
  );
  expect([response.status, String(response.body)]).toEqual([200, 'kept']);
});

test('admit asks for a new permit if the first is revoked, and releases both', async () => {
  const events = [];
  const acquire = ({ urgent, gapMs }) =>
    events.push(`acquire ${gapMs} ${urgent}`) && { waited: null, release: () => events.push('release') };
  const files = { cachedRobots: () => ({ answer: {}, crawlDelayMs: 2000, decide: () => ({ allowed: true }) }) };
  const next = () => (events.length === 1 ? Promise.reject(new PermitRevoked()) : answer('')());
  await admit(exchangeWith({ gate: { files, budget: { left: Infinity }, pacing: { acquire } } }), next);
  expect(events).toEqual(['acquire 2000 false', 'release', 'acquire 2000 true', 'release']);
});

test('record writes one record of a request that fails', async () => {
  const records = [];
  const recorder = { wanted: true, expect: () => () => {}, record: (fields) => records.push(fields) };
  const exchange = exchangeWith({ gate: { recorder } });
  Object.assign(exchange.trace, { authorization: { decision: {} }, sent: { request: exchange.request, at: 1 } });
  await expect(record(exchange, () => Promise.reject(new Error('reset')))).rejects.toThrow('reset');
  expect(records).toMatchObject([{ kind: 'page', error: 'reset', complete: false }]);
});
