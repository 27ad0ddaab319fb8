import { createHash, generateKeyPairSync, type KeyObject, randomBytes, sign, X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { unbracketed } from '../support/url.js';

// The proxy's own certificate authority, whose key never leaves memory. Node can read and sign a certificate but not
// lay one out. We need two fixed layouts, and a general X.509 library would add twenty packages for them.

/** A certificate authority that lasts as long as one proxy. */
export interface Authority {
  /** In PEM. */
  certificate: string;
  /** Every host's certificate has the same key. This is its SHA-256, in base64, by which Chromium trusts them. */
  hostKeyHash: string;
  issue(hostname: string): { cert: string; key: string };
}

const DAY_MS = 86_400_000;
/** Apple's systems refuse a certificate that lasts longer than 825 days. */
const LIFETIME_MS = 800 * DAY_MS;

const TAG = {
  boolean: 0x01,
  integer: 0x02,
  bitString: 0x03,
  octetString: 0x04,
  oid: 0x06,
  utf8String: 0x0c,
  utcTime: 0x17,
  generalizedTime: 0x18,
  sequence: 0x30,
  set: 0x31,
  // These are numbered within the structure that holds them. https://www.rfc-editor.org/rfc/rfc5280#appendix-A
  keyIdentifier: 0x80,
  dnsName: 0x82,
  ipAddress: 0x87,
  version: 0xa0,
  extensions: 0xa3,
};

/** One value in DER (X.690, section 8.1): its tag, its length in the fewest bytes, and its content. */
function der(tag: number, ...parts: Uint8Array[]): Buffer {
  const content = Buffer.concat(parts);
  const { length } = content;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(tag, ...size), content]);
}

const sequence = (...parts: Uint8Array[]): Buffer => der(TAG.sequence, ...parts);
const oid = (encoded: string): Buffer => der(TAG.oid, Buffer.from(encoded, 'hex'));

const OID = {
  ecdsaWithSha256: oid('2a8648ce3d040302'), // 1.2.840.10045.4.3.2
  serverAuth: oid('2b06010505070301'), // 1.3.6.1.5.5.7.3.1
  commonName: oid('550403'), // 2.5.4.3
  subjectKeyIdentifier: oid('551d0e'), // 2.5.29.14
  keyUsage: oid('551d0f'), // 2.5.29.15
  subjectAltName: oid('551d11'), // 2.5.29.17
  basicConstraints: oid('551d13'), // 2.5.29.19
  authorityKeyIdentifier: oid('551d23'), // 2.5.29.35
  extendedKeyUsage: oid('551d25'), // 2.5.29.37
};

const TRUE = der(TAG.boolean, Buffer.of(0xff));
const VERSION_3 = der(TAG.version, der(TAG.integer, Buffer.of(2)));
/** A CA, with no other CA below it. */
const IS_CA = sequence(TRUE, der(TAG.integer, Buffer.of(0)));
// The first byte of a bit string counts the unused bits at its end.
const SIGNS_CERTIFICATES_AND_CRLS = der(TAG.bitString, Buffer.of(1, 0b0000_0110));
const SIGNS_HANDSHAKES = der(TAG.bitString, Buffer.of(7, 0b1000_0000));

const extension = (id: Buffer, value: Buffer): Buffer => sequence(id, der(TAG.octetString, value));
const criticalExtension = (id: Buffer, value: Buffer): Buffer => sequence(id, TRUE, der(TAG.octetString, value));

function distinguishedName(commonName: string): Buffer {
  return sequence(der(TAG.set, sequence(OID.commonName, der(TAG.utf8String, Buffer.from(commonName)))));
}

function alternativeName(host: string): Buffer {
  if (!isIP(host)) return der(TAG.dnsName, Buffer.from(host));
  return der(TAG.ipAddress, Buffer.from(ipaddr.parse(host).toByteArray()));
}

/** A year has two digits until 2050. https://www.rfc-editor.org/rfc/rfc5280#section-4.1.2.5 */
function time(ms: number): Buffer {
  const date = new Date(ms);
  const text = Buffer.from(date.toISOString().replace(/[-:T]|\.\d+/g, ''));
  return date.getUTCFullYear() < 2050 ? der(TAG.utcTime, text.subarray(2)) : der(TAG.generalizedTime, text);
}

interface Party {
  name: Buffer;
  publicKeyInfo: Buffer;
  privateKey: KeyObject;
}

/** In PEM. https://www.rfc-editor.org/rfc/rfc5280#section-4.1 */
function certify(issuer: Party, subject: Party, extensions: Buffer[]): string {
  const algorithm = sequence(OID.ecdsaWithSha256);
  // The first byte keeps the number positive, and free of the leading zeros that DER forbids.
  const serialNumber = der(TAG.integer, Buffer.of(1), randomBytes(15));
  const signed = sequence(
    VERSION_3,
    serialNumber,
    algorithm,
    issuer.name,
    sequence(time(Date.now() - DAY_MS), time(Date.now() + LIFETIME_MS)),
    subject.name,
    subject.publicKeyInfo,
    der(TAG.extensions, sequence(...extensions)),
  );
  const signature = der(TAG.bitString, Buffer.of(0), sign('sha256', signed, issuer.privateKey));
  return new X509Certificate(sequence(signed, algorithm, signature)).toString();
}

function createParty(commonName: string): Party {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const publicKeyInfo = publicKey.export({ type: 'spki', format: 'der' });
  return { name: distinguishedName(commonName), publicKeyInfo, privateKey };
}

export function createAuthority(): Authority {
  // The names of two proxies differ, since a client that trusts both looks a CA up by its name.
  const [own, hosts] = [createParty(`gated-fetch proxy ${randomBytes(4).toString('hex')}`), createParty('gated-fetch')];
  const keyId = createHash('sha256').update(own.publicKeyInfo).digest().subarray(0, 20);
  const key = String(hosts.privateKey.export({ type: 'pkcs8', format: 'pem' }));
  // Strict checks, which are the default from Python 3.13, insist on the key usage and on both key identifiers.
  return {
    certificate: certify(own, own, [
      criticalExtension(OID.basicConstraints, IS_CA),
      criticalExtension(OID.keyUsage, SIGNS_CERTIFICATES_AND_CRLS),
      extension(OID.subjectKeyIdentifier, der(TAG.octetString, keyId)),
    ]),
    hostKeyHash: createHash('sha256').update(hosts.publicKeyInfo).digest('base64'),
    issue: (hostname) => ({
      cert: certify(own, hosts, [
        criticalExtension(OID.keyUsage, SIGNS_HANDSHAKES),
        extension(OID.extendedKeyUsage, sequence(OID.serverAuth)),
        extension(OID.subjectAltName, sequence(alternativeName(unbracketed(hostname)))),
        extension(OID.authorityKeyIdentifier, sequence(der(TAG.keyIdentifier, keyId))),
      ]),
      key,
    }),
  };
}
