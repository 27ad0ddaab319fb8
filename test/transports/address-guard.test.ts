import { promises as dns } from 'node:dns';
import axios from 'axios';
import fc from 'fast-check';
import { Agent, request } from 'undici';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { gateAxios } from '../../src/clients/axios/index.js';
import { gateDispatcher, gateInterceptor } from '../../src/clients/undici/index.js';
import { createGate } from '../../src/index.js';
import { diskCache } from '../../src/stores/disk.js';
import { createAddressGuard } from '../../src/transports/address-guard.js';
import { addressKind } from '../../src/transports/public-addresses.js';
import { openGate, recordingGate, refusalOf } from '../support/gate.js';
import { makeFolder, runCli } from '../support/process.js';
import { redirect, reply, startSite } from '../support/site.js';

const LOOPBACK = { address: '127.0.0.1', family: 4 };
const byName = (site, path) => site.url(path).replace('127.0.0.1', 'site.test');

// Every name leads to the test's own servers.
beforeEach(() => {
  const lookup = vi.spyOn(dns, 'lookup').mockResolvedValue([LOOPBACK]);
  return () => lookup.mockRestore();
});

async function startWatchedSite() {
  const [site, connected] = [await startSite(), vi.fn()];
  site.server.on('connection', connected);
  return { site, connected };
}

/** Loopback passes for public until a page turns it private, so that one machine can play both parts. */
function lenientGate() {
  let isPublic = true;
  const dispatcher = createAddressGuard(() => (isPublic ? 'public' : 'private'));
  onTestFinished(() => dispatcher.close());
  const turningPrivate = (responder) => (request, response) => {
    isPublic = false;
    responder(request, response);
  };
  return { gate: openGate({ dispatcher }), turningPrivate };
}

test('a public address is reached, by number and by name', async () => {
  const [site, { gate }] = [await startSite(), lenientGate()];
  for (const url of [site.url('/a'), byName(site, '/a')]) expect(await (await gate.fetch(url)).text()).toBe('ok');
});

test('no connection is made to a private one, whatever says that its robots.txt allows it', async () => {
  const { site, connected } = await startWatchedSite();
  const cache = diskCache(makeFolder());
  await openGate({ cache }).check(site.url('/'));
  connected.mockClear();
  for (const options of [
    {},
    { cache },
    { robotsOverrides: { [site.origin]: '' } },
    { exempt: [{ origin: site.origin, reason: 'ours' }] },
  ]) {
    const { gate, records } = recordingGate({ publicOnly: true, ...options });
    for (const url of [site.url('/a'), byName(site, '/a'), byName(site, '/a').replace('http', 'https')]) {
      expect(await refusalOf(gate.fetch(url))).toMatchObject({ reason: 'private-address', retryAt: null });
    }
    await refusalOf(request(site.url('/a'), { dispatcher: gateDispatcher(gate) }));
    expect(records.map(({ kind }) => kind)).toEqual(Array(4).fill('refusal'));
  }
  expect((await openGate({ publicOnly: true, cache }).check(site.url('/'))).reason).toBe('private-address');
  expect(connected).not.toHaveBeenCalled();
});

test.each(['/robots.txt', '/page'])('a redirect from %s to a private address is not followed', async (path) => {
  const { site: inner, connected } = await startWatchedSite();
  const { gate, turningPrivate } = lenientGate();
  const outer = await startSite({ [path]: turningPrivate(redirect(byName(inner, '/robots.txt'))) });
  expect((await refusalOf(gate.fetch(outer.url('/page')))).message).toContain(
    'site.test resolves to a private address',
  );
  expect(connected).not.toHaveBeenCalled();
});

test('a name that turns private after robots.txt is refused', async () => {
  const { gate, turningPrivate } = lenientGate();
  const site = await startSite({ '/robots.txt': turningPrivate(reply(200, '', { connection: 'close' })) });
  expect((await refusalOf(gate.fetch(byName(site, '/page')))).reason).toBe('private-address');
  expect(site.paths()).toEqual(['/robots.txt']);
});

test('one private answer among several refuses the name', async () => {
  vi.mocked(dns.lookup).mockResolvedValue([LOOPBACK, { address: '::1', family: 6 }]);
  const guard = createAddressGuard((address) => (address === '::1' ? 'loopback' : 'public'));
  expect((await guard.refusalOf('http://site.test')).message).toContain('resolves to a loopback address');
});

test('whatever would hide the address is an error before anything is sent', async () => {
  const [{ site, connected }, gate, dispatcher] = [
    await startWatchedSite(),
    openGate({ publicOnly: true }),
    new Agent(),
  ];
  const client = axios.create({ proxy: false });
  gateAxios(client, gate);
  for (const use of [
    () => createGate({ publicOnly: true, dispatcher }),
    () => createGate({ publicOnly: true, fetch }),
    () => gate.fetch(site.url('/'), { dispatcher }),
    () => gateDispatcher(gate, dispatcher),
    () => gateInterceptor(gate),
    () => client.get(site.url('/')),
  ]) {
    await expect(Promise.resolve().then(use)).rejects.toThrow('hides the address');
  }
  const { code, stderr } = await runCli(['get', '--public-only', site.url('/')], { env: { http_proxy: site.origin } });
  expect([code, stderr]).toEqual([2, expect.stringContaining('a proxy')]);
  expect(connected).not.toHaveBeenCalled();
});

// These are only classified: nothing here opens a socket.
test.each([
  ['loopback', '127.0.0.1 127.255.255.255 0.0.0.0 ::1 0:0:0:0:0:0:0:1 :: ::ffff:7f00:1'],
  ['private', '10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.1 100.64.0.0 100.127.255.255'],
  ['private', 'fc00::1 FD00:EC2::254 fec0::1'],
  ['link-local', '169.254.0.0 169.254.169.254 fe80::1 fe80::1%eth0 febf::1'],
  ['reserved', '0.1.2.3 192.0.0.192 192.0.2.1 198.19.0.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255'],
  ['reserved', 'ff02::1 2001::1 2001:db8::1 100::1 64:ff9b:1::1 ::7f00:1 ::ffff:0:7f00:1'],
  ['reserved', 'localhost 127.1 2130706433 [::1] '],
  ['public', '1.1.1.1 9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 169.255.0.0'],
  ['public', '126.255.255.255 128.0.0.0 223.255.255.255 2606:4700::1111 2001:4860::1'],
])('%s: %s', (kind, list) => {
  for (const address of list.split(' ')) expect([address, addressKind(address)]).toEqual([address, kind]);
});

test('an IPv4 address keeps its kind when it is mapped, translated or tunnelled', () => {
  const byte = fc.nat(255);
  const first = fc.oneof(byte, fc.constantFrom(10, 100, 127, 169, 172, 192));
  fc.assert(
    fc.property(fc.tuple(first, byte, byte, byte), (bytes) => {
      const dotted = bytes.join('.');
      const hex = Buffer.from(bytes).toString('hex').replace(/^.{4}/, '$&:');
      const forms = [`::ffff:${dotted}`, `::ffff:${hex}`, `64:ff9b::${hex}`, `2002:${hex}::1`];
      expect(forms.map(addressKind)).toEqual(forms.map(() => addressKind(dotted)));
    }),
  );
});
