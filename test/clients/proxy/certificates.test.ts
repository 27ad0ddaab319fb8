import { createHash, createPrivateKey, X509Certificate } from 'node:crypto';
import { expect, onTestFinished, test, vi } from 'vitest';
import { createAuthority } from '../../../src/proxy/certificates.js';

const authority = createAuthority();
const ca = new X509Certificate(authority.certificate);
const issue = (hostname) => new X509Certificate(authority.issue(hostname).cert);

test('the CA signs itself and its hosts, and a host is no CA', () => {
  const { cert, key } = authority.issue('site.test');
  const host = new X509Certificate(cert);
  expect([ca.ca, ca.verify(ca.publicKey), host.checkIssued(ca), host.verify(ca.publicKey)]).not.toContain(false);
  expect([host.ca, host.keyUsage, host.checkPrivateKey(createPrivateKey(key))]).toEqual([
    false,
    ['1.3.6.1.5.5.7.3.1'],
    true,
  ]);
  const publicKeyInfo = host.publicKey.export({ type: 'spki', format: 'der' });
  expect(authority.hostKeyHash).toBe(createHash('sha256').update(publicKeyInfo).digest('base64'));
  expect(issue('site.test').serialNumber).not.toBe(host.serialNumber);
});

test.each([
  ['127.0.0.1', 'IP Address:127.0.0.1'],
  ['[2001:db8::1]', 'IP Address:2001:DB8:0:0:0:0:0:1'],
  ['[::ffff:7f00:1]', 'IP Address:0:0:0:0:0:FFFF:7F00:1'],
])('%s is named as an address', (hostname, name) => {
  expect(issue(hostname).subjectAltName).toBe(name);
});

test('a name of any length fits, across each step in the size of a DER length', () => {
  for (let length = 1; length <= 255; length++) {
    const host = issue('a'.repeat(length));
    expect([host.subjectAltName, host.verify(ca.publicKey)]).toEqual([`DNS:${'a'.repeat(length)}`, true]);
  }
});

test.each(['2027-01-02', '2049-06-01', '2051-01-02'])('one made on %s lasts from a day before, for 801 days', (day) => {
  onTestFinished(() => void vi.useRealTimers());
  vi.useFakeTimers({ toFake: ['Date'], now: new Date(day) });
  const { validFrom, validTo } = issue('site.test');
  expect([validFrom, validTo].map((date) => (Date.parse(date) - Date.now()) / 86_400_000)).toEqual([-1, 800]);
});
