import { createHash, createPublicKey, generateKeyPairSync } from 'node:crypto';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { createVerifier, httpbis } from 'http-message-signatures';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { verify as verifyAsCloudflare } from 'web-bot-auth';
import { verifierFromJWK } from 'web-bot-auth/crypto';
import { openArchive } from '../../src/archive/index.js';
import { createGate } from '../../src/index.js';
import { CLIENTS } from '../clients/support/clients.js';
import { callCli } from '../support/cli.js';
import { openGate, recordingGate } from '../support/gate.js';
import { makeFolder } from '../support/process.js';
import { redirect, startSite } from '../support/site.js';

const directory = 'https://bot.example';
const { privateKey, publicKey } = generateKeyPairSync('ed25519');
const jwk = privateKey.export({ format: 'jwk' });
const pem = privateKey.export({ format: 'pem', type: 'pkcs8' });

const verifying = (key) => ({
  keyLookup: async ({ tag, keyid }) => (tag === 'own' ? null : { id: keyid, verify: createVerifier(key, 'ed25519') }),
  requiredParams: ['created', 'expires', 'keyid', 'tag'],
});

const verify = ({ method, path, headers }, host = headers.host, key = publicKey) =>
  httpbis.verifyMessage(verifying(key), { method, url: `http://${host}${path}`, headers });

describe.each(['dictionary', 'string'])('the %s form', (form) => {
  test.each(CLIENTS.filter(({ name }) => name !== 'register'))(
    'is verified on every request of $name',
    async ({ open }) => {
      const other = await startSite();
      const site = await startSite({ '/a': redirect(other.url('/b')) });
      const { send } = await open({ signing: { key: jwk, directory, form }, uses: ['ai-train'] });
      await send(site.url('/a'));
      const received = [...site.received, ...other.received];
      expect(await Promise.all(received.map((request) => verify(request)))).toEqual(Array(8).fill(true));
      expect(await verify(received[0], 'elsewhere.test')).toBe(false);
      expect(received[0].headers['signature-agent']).toBe(`${form === 'string' ? '' : 'sig1='}"${directory}"`);
    },
  );

  test.each([0, 2, 25, -120])("is verified by Cloudflare's package when our clock is %i s fast", async (seconds) => {
    const [site, gate] = [await startSite(), openGate({ signing: { key: jwk, directory, form } })];
    onTestFinished(() => void vi.useRealTimers());
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + seconds * 1000, shouldAdvanceTime: true });
    await gate.fetch(site.url('/'));
    vi.useRealTimers();

    const [{ method, headers }] = site.pageRequests();
    const verifier = await verifierFromJWK(publicKey.export({ format: 'jwk' }));
    const check = (agent) =>
      verifyAsCloudflare({ method, url: site.url('/'), headers: { ...headers, 'signature-agent': agent } }, verifier);
    // Release 0.1.3 ignores the `key` parameter (RFC 9421, section 2.1.2), so it must be handed the member itself.
    if (form === 'dictionary') await expect(check(headers['signature-agent'])).rejects.toThrow('invalid signature');
    await check(headers['signature-agent'].replace(/^sig1=/, ''));
    await expect(check('"https://other.example"')).rejects.toThrow('invalid signature');
  });
});

test.each([
  ['text', pem],
  ['bytes', Buffer.from(pem)],
  ['indented text', `\n${pem.replace(/^/gm, '    ')}`],
])('a key in PEM signs, given as %s', async (_form, key) => {
  const site = await startSite();
  await openGate({ signing: { key, directory } }).fetch(site.url('/'));
  expect(await verify(site.pageRequests()[0])).toBe(true);
});

test.each([
  ['OpenSSL', pem],
  ['Notepad', `\ufeff${pem.replaceAll('\n', '\r\n')}`],
  ['PowerShell', Buffer.from(`\ufeff${pem.replaceAll('\n', '\r\n')}`, 'utf16le')],
])('--signing-key takes a PEM file as %s saves it', async (_program, content) => {
  const [site, file] = [await startSite(), join(makeFolder({ 'key.pem': content }), 'key.pem')];
  await callCli(['get', '--signing-key', file, '--signing-directory', directory, site.url('/')]);
  expect(await verify(site.pageRequests()[0])).toBe(true);
});

test('the directory verifies when it is saved as it is printed', async () => {
  const file = join(makeFolder(), 'key.pem');
  const { stdout } = await callCli(['signing-key', file, '--signing-directory', directory]);
  const [advice, head, body] = stdout.split('\n\n');
  const headers = Object.fromEntries(head.split('\n').map((line) => line.split(': ')));
  expect(headers['content-digest']).toBe(`sha-256=:${createHash('sha256').update(body).digest('base64')}:`);
  const request = { method: 'GET', url: advice.split(' ').at(-1), headers: {} };
  const key = createPublicKey(readFileSync(file, 'utf8'));
  expect(await httpbis.verifyMessage(verifying(key), { status: 200, headers }, request)).toBe(true);
});

test("another bot's signature is replaced, and an API's own is left", async () => {
  const [site, gate] = [await startSite(), openGate({ signing: { key: privateKey, directory } })];
  const own = 'sig1=("@method");tag="own"';
  const headers = {
    'Signature-Input': `${own}, bot=("@authority");tag="web-bot-auth"`,
    Signature: 'sig1=:AA==:, bot=:AQ==:',
    'Signature-Agent': 'bot="https://other.example"',
  };
  await gate.fetch(site.url('/'), { headers });
  const older = 'keyId="a",signature="AA=="';
  await gate.fetch(site.url('/'), { headers: { signature: older } });
  const [first, second] = site.pageRequests();
  expect(first.headers['signature-input'].startsWith(`${own}, sig2=("@authority" "signature-agent";key="sig2")`)).toBe(
    true,
  );
  expect(first.headers.signature).toMatch(/^sig1=:AA==:, sig2=:[^,]+:$/);
  expect([await verify(first), second.headers.signature]).toEqual([true, older]);
});

test('the signature is made after the wait', async () => {
  const site = await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 1.1' });
  const gate = openGate({ signing: { key: jwk, directory } });
  await Promise.all(['/1', '/2'].map((path) => gate.fetch(site.url(path))));
  const [first, second] = site
    .pageRequests()
    .map(({ headers }) => Number(/created=(\d+)/.exec(headers['signature-input'])[1]));
  expect(second).toBeGreaterThan(first);
});

test("a run notes the key's id and directory, and nothing holds the key", async () => {
  const [site, dir] = [await startSite(), makeFolder()];
  const archive = await openArchive(dir);
  const { gate, records } = recordingGate({ archive, signing: { key: jwk, directory } });
  await gate.fetch(site.url('/'));
  await gate.close();
  const keyId = createHash('sha256').update(`{"crv":"Ed25519","kty":"OKP","x":"${jwk.x}"}`).digest('base64url');
  for await (const { signing } of archive.runs()) expect(signing).toEqual({ keyId, directory });
  const files = readdirSync(dir, { recursive: true })
    .map((name) => join(dir, name))
    .filter((path) => statSync(path).isFile());
  const all = [
    inspect(gate, { showHidden: true, depth: 9 }),
    JSON.stringify(records),
    ...files.map((path) => readFileSync(path)),
  ].join();
  expect([all.includes(keyId), all.includes(jwk.d)]).toEqual([true, false]);
});

test.each([
  [undefined, 'got none'],
  [publicKey, 'a public key'],
  [publicKey.export({ format: 'jwk' }), 'a public key'],
  [generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey, 'of the kind ec'],
  [JSON.stringify(jwk), /key \(not the name of a file\): ENOENT$/],
  [{ ...jwk, d: 'x' }, 'no JWK'],
  [publicKey.export({ format: 'pem', type: 'spki' }), 'a public key'],
  [privateKey.export({ format: 'pem', type: 'pkcs8', cipher: 'aes-128-cbc', passphrase: 'tide' }), 'a passphrase'],
  ['-----BEGIN OPENSSH PRIVATE KEY-----\nAAAA\n-----END OPENSSH PRIVATE KEY-----', "OpenSSH's own format"],
  [pem.slice(0, 60), /got PEM that is damaged or cut short$/],
])('a wrong key is an error that does not quote it (%#)', (key, message) => {
  expect(() => createGate({ signing: { key, directory } })).toThrow(message);
});

test('signing-key makes a key for its owner alone, never overwrites it, and prints a directory that verifies', async () => {
  const [site, file] = [await startSite(), join(makeFolder(), 'key.json')];
  const make = () => callCli(['signing-key', file, '--signing-directory', directory, '--json']);
  const [first, written] = [await make(), readFileSync(file, 'utf8')];
  const { url, headers, body } = JSON.parse((await make()).stdout);
  expect([readFileSync(file, 'utf8'), statSync(file).mode & 0o777]).toEqual([written, 0o600]);
  expect([url, first.stderr]).toEqual([
    `${directory}/.well-known/http-message-signatures-directory`,
    expect.stringContaining('expire at'),
  ]);
  expect(first.stdout + first.stderr).not.toContain(JSON.parse(written).d);

  const key = createPublicKey({ key: JSON.parse(body).keys[0], format: 'jwk' });
  expect(headers['content-digest']).toBe(`sha-256=:${createHash('sha256').update(body).digest('base64')}:`);
  expect(
    await httpbis.verifyMessage(verifying(key), { status: 200, headers }, { method: 'GET', url, headers: {} }),
  ).toBe(true);
  await callCli(['get', '--signing-key', file, '--signing-directory', directory, site.url('/')]);
  expect(await Promise.all(site.received.map((request) => verify(request, undefined, key)))).toEqual([true, true]);
});
