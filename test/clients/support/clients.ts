import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import axios from 'axios';
import { onTestFinished } from 'vitest';
import { gateAxios } from '../../../src/clients/axios/index.js';
import { gateDispatcher, gateInterceptor } from '../../../src/clients/undici/index.js';
import { findCause, isGateError } from '../../../src/gate/errors.js';
import { recordingGate } from '../../support/gate.js';
import { makeFolder, ROOT } from '../../support/process.js';
import { readText } from './read-text.js';
import { owned, UNDICIS } from './undici.js';

const withQuery = (url, query) => (query ? `${url}?${new URLSearchParams(query)}` : url);

const byFetch =
  (fetch, extra = {}) =>
  async (url, { query, bytes, ...init } = {}) => {
    const response = await fetch(withQuery(url, query), { ...init, ...extra });
    return { status: response.status, text: await readText(response.body, bytes) };
  };

const byRequest =
  (undici, dispatcher, extra) =>
  async (url, { bytes, ...options } = {}) => {
    const { statusCode, body } = await undici.request(url, { ...options, ...extra, dispatcher });
    return { status: statusCode, text: await readText(body, bytes) };
  };

function byAxios(gate, adapter) {
  const client = axios.create({ adapter, responseType: 'text', validateStatus: null, proxy: false });
  gateAxios(client, gate);
  return async (url, { query, body, bytes, ...config } = {}) => {
    const streaming = bytes ? { responseType: 'stream' } : {};
    const { status, data } = await client.request({ url, params: query, data: body, ...streaming, ...config });
    return { status, text: bytes ? await readText(data, bytes) : data };
  };
}

const IN_PROCESS = {
  'gate.fetch': (gate) => byFetch(gate.fetch),
  'fetch over gateDispatcher': (gate) => {
    const send = byFetch(fetch, { dispatcher: owned(gateDispatcher(gate)) });
    return (...request) => send(...request).catch((error) => Promise.reject(findCause(error, isGateError) ?? error));
  },
  "axios's http adapter": (gate) => byAxios(gate, 'http'),
  "axios's fetch adapter": (gate) => byAxios(gate, 'fetch'),
  'axios with an adapter around its http one': (gate) => byAxios(gate, (config) => axios.getAdapter('http')(config)),
  'axios with an adapter around its fetch one': (gate) => byAxios(gate, (config) => axios.getAdapter('fetch')(config)),
};

for (const { version, undici } of UNDICIS) {
  const redirect = undici.interceptors.redirect({ maxRedirections: 5 });
  IN_PROCESS[`undici ${version} with gateInterceptor`] = (gate) =>
    byRequest(undici, owned(new undici.Agent()).compose(gateInterceptor(gate), redirect), {});
  IN_PROCESS[`undici ${version} with gateDispatcher`] = (gate) =>
    byRequest(undici, owned(gateDispatcher(gate, new undici.Agent())), { maxRedirections: 5 });
}

async function openRegistered(options) {
  const settings = JSON.stringify({ agent: 'TestBot/1.0', minDelayMs: 0, ...options });
  const child = fork(new URL('collector.js', import.meta.url), {
    cwd: ROOT,
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    execArgv: ['--import', 'gated-fetch/register'],
    env: { ...process.env, GATED_FETCH_CONFIG: join(makeFolder({ 'study.json': settings }), 'study.json') },
  });
  onTestFinished(() => void child.kill());
  await once(child, 'message');
  let lastId = 0;
  const send = (url, { query, signal, ...init } = {}) =>
    new Promise((resolve, reject) => {
      const id = ++lastId;
      child.on('message', (reply) => reply.id === id && (reply.error ? reject(reply.error) : resolve(reply.answer)));
      child.send({ id, url: withQuery(url, query), init });
      signal?.addEventListener('abort', () => child.send({ id, abort: true }));
    });
  return { send, records: null };
}

/**
 * Each opens a client that follows redirects, and gives its records where they can be had.
 * `send(url, { method, headers, body, query, signal })` resolves to `{ status, text }`. With `bytes`, it hangs up once
 * so many have come.
 */
export const CLIENTS = [
  ...Object.entries(IN_PROCESS).map(([name, connect]) => ({
    name,
    open: async (options = {}) => {
      const { gate, records } = recordingGate(options);
      return { send: connect(gate), records };
    },
  })),
  { name: 'register', open: (options = {}) => openRegistered(options) },
];
