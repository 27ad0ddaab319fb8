import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { undiciTransport } from '../../src/transports/undici.js';
import { owned, UNDICIS } from '../clients/support/undici.js';
import { startSite } from '../support/site.js';

/** Its last byte fills the buffer of a body's stream. */
const BODY = Buffer.alloc(256 * 1024, 'tide');

describe.each(UNDICIS)('undici $version', ({ undici }) => {
  test.each([
    ['a length', { 'content-length': BODY.length }],
    ['chunks', {}],
    ['a length and no keep-alive', { 'content-length': BODY.length, connection: 'close' }],
  ])('a body with %s arrives whole, though the server hangs up before it is read', async (_name, headers) => {
    const site = await startSite({
      '/': ({ socket }, response) => response.writeHead(200, headers).end(BODY, () => socket.end()),
    });
    const agent = owned(new undici.Agent());
    const send = undiciTransport((options, handler) => agent.dispatch(options, handler), 'side file');
    const request = { url: new URL(site.origin), method: 'GET', headers: {} };
    const { body } = await send(request, new AbortController().signal, () => {});
    await expect.poll(() => body.readableLength).toBe(BODY.length);
    await Promise.race([once(agent, 'disconnect'), sleep(100)]);
    expect((await buffer(body)).equals(BODY)).toBe(true);
  });
});
