import { generateKeyPairSync } from 'node:crypto';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createGate } from '../../src/index.js';
import { auditOf } from '../archive/support.js';
import { openGate, recordingGate, refusalOf } from '../support/gate.js';
import { makeFolder } from '../support/process.js';
import { startSite } from '../support/site.js';

// `createGate` takes the forms of the settings file too.

const directory = 'https://bot.example';

test('allowFile and denyFile add to the lists', async () => {
  const site = await startSite();
  const dir = makeFolder({ a: site.url('/a'), b: site.url('/b'), deny: `# asked\r\n${site.url('/a/1')}\r\n` });
  const allowFile = [join(dir, 'a'), join(dir, 'b')];
  const gate = openGate({ allow: [site.url('/c')], allowFile, deny: [site.url('/b/1')], denyFile: join(dir, 'deny') });
  const decisions = await Promise.all(
    ['/a', '/b', '/c', '/a/1', '/b/1', '/d'].map((path) => gate.check(site.url(path))),
  );
  expect(decisions.map(({ reason }) => reason)).toEqual([
    ...Array(3).fill('no-robots-txt'),
    'denied',
    'denied',
    'out-of-scope',
  ]);
});

test('an archive, a replay and a cache may be folders, and the gate closes what it opened', async () => {
  const [site, dir] = [await startSite({ '/': 'tides' }), makeFolder()];
  const [archive, cache] = [join(dir, 'evidence'), join(dir, 'cache')];
  const gate = openGate({ archive, cache });
  await (await gate.fetch(site.url('/'))).text();
  await gate.close();
  expect(await auditOf(archive)).toMatchObject({ ok: true, runs: [{ rows: 2, closedAt: expect.any(String) }] });
  expect(readdirSync(cache).sort()).toEqual(['hosts-v1', 'robots-v2']);

  const replay = openGate({ replay: archive });
  expect(await (await replay.fetch(site.url('/'))).text()).toBe('tides');
  await refusalOf(replay.fetch(site.url('/other')));
  await openGate({ cache }).check(site.url('/'));
  expect(site.paths()).toEqual(['/robots.txt', '/']);
});

test('a replay of a folder that is not there fails, and makes none', async () => {
  const [site, replay] = [await startSite(), join(makeFolder(), 'missing')];
  await expect(openGate({ replay }).fetch(site.url('/'))).rejects.toThrow('missing');
  expect([existsSync(replay), site.paths()]).toEqual([false, []]);
});

test.each([
  ['PEM', (key) => key.export({ format: 'pem', type: 'pkcs8' })],
  ['a JWK', (key) => JSON.stringify(key.export({ format: 'jwk' }))],
])('signing.key may be a file with %s', async (_form, textOf) => {
  const [site, dir] = [await startSite(), makeFolder({ key: textOf(generateKeyPairSync('ed25519').privateKey) })];
  await openGate({ signing: { key: join(dir, 'key'), directory } }).fetch(site.url('/'));
  expect(site.received.map(({ headers }) => headers['signature-agent'])).toEqual(Array(2).fill(`sig1="${directory}"`));
});

test.each([
  ['', 'listed in exempt'],
  ['=our API, where a=b', 'our API, where a=b'],
])('an exemption may be an origin followed by %j', async (rest, detail) => {
  const site = await startSite();
  const { gate, records } = recordingGate({ exempt: [site.origin + rest] });
  await gate.fetch(site.url('/'));
  expect([site.paths(), records[0].decision]).toMatchObject([['/'], { reason: 'exempt', detail }]);
});

test.each([
  [{ exempt: ['example.com=ours'] }, /options.exempt\[0\]: expected an origin/],
  [{ archive: '' }, /options.archive/],
  [{ denyFile: 'missing.txt' }, /Cannot read the list missing.txt: ENOENT/],
  [{ replay: 'a', archive: 'b' }, /options.archive: it cannot be used with options.replay/],
  [{ signing: { key: 'missing.pem', directory } }, /Cannot read the signing key missing.pem: ENOENT/],
  [
    { signing: { key: 'MC4CAQAwBQYDK2VwBCIEIA/abcdefghijklmnopqrstuvwxyz0123456789+ABC=', directory } },
    /key \(not the name of a file\)/,
  ],
])('%j is an error at once', (options, message) => {
  expect(() => createGate(options)).toThrow(message);
});

test.each([
  [{ provider: 'antropic' }, [expect.stringMatching(/^Unknown provider "antropic".*anthropic, openai, none$/)]],
  [{ provider: ' OpenAI' }, []],
  [{ provider: 'none' }, []],
  [{ provider: 'acme', providers: { Acme: ['AcmeBot'] } }, []],
])('the warnings for %j', (options, warnings) => {
  const spy = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => spy.mockRestore());
  openGate(options);
  expect(spy.mock.calls.map(([message]) => message)).toEqual(warnings);
});
