import { createServer } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { openShared } from '../../src/stores/open-shared.js';
import { redisCache, redisPacer } from '../../src/stores/redis.js';
import { TLS } from '../support/tls.js';

async function listening(server, host) {
  await new Promise((resolve) => server.listen(0, host, resolve));
  onTestFinished(() => void server.close());
  return server.address().port;
}

async function opened(url) {
  const shared = await openShared(url);
  onTestFinished(() => shared.close());
  return shared;
}

test("rediss:// sends the server's name", async () => {
  const names = [];
  const port = await listening(
    createServer({ ...TLS, SNICallback: (name, done) => done(null, void names.push(name)) }),
    'localhost',
  );
  await (await opened(`rediss://localhost:${port}`)).cache.get('key').catch(() => {});
  expect(names).toEqual(['localhost']);
});

test('something that is no client is named', () => {
  expect(() => redisPacer('redis://localhost' as never)).toThrow('expected a node-redis or ioredis client');
  expect(() => redisCache(Promise.resolve({}) as never)).toThrow('is an await missing?');
});
