import { promises as dns, type LookupAddress, type LookupOptions } from 'node:dns';
import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { NoPermit } from '../pacing/limits.js';

// Tells public addresses from those of this machine and its networks.

export type AddressKind = 'public' | 'loopback' | 'private' | 'link-local' | 'reserved';

/** By the names that ipaddr.js gives IANA's special ranges. */
const KINDS: Readonly<Record<string, AddressKind>> = {
  unicast: 'public',
  loopback: 'loopback',
  private: 'private',
  carrierGradeNat: 'private',
  uniqueLocal: 'private',
  deprecatedSiteLocal: 'private',
  linkLocal: 'link-local',
};

/** Prefixes that are followed by an IPv4 address, which is the one that is reached: mapped, NAT64 and 6to4. */
const CARRYING_IPV4 = ['::ffff:0:0/96', '64:ff9b::/96', '2002::/16'].map((range) => ipaddr.parseCIDR(range));
const GLOBAL_IPV6 = ipaddr.parseCIDR('2000::/3');

/** Whatever is not known to be public, text that is no address included, counts as reserved. */
export function addressKind(text: string): AddressKind {
  // ipaddr.js would read the obsolete form `::1.2.3.4` as a mapped address.
  if (isIP(text) === 0 || /^::[\d.]+\./.test(text)) return 'reserved';
  const address = ipaddr.parse(text);
  const bytes = address.toByteArray();
  // Connecting to the unspecified address reaches this machine.
  if (bytes.every((byte) => byte === 0)) return 'loopback';
  const kind = KINDS[address.range()] ?? 'reserved';
  if (address.kind() === 'ipv4') return kind;
  const [, bits] = CARRYING_IPV4.find((range) => address.match(range)) ?? [];
  if (bits) return addressKind(bytes.slice(bits / 8, bits / 8 + 4).join('.'));
  return kind === 'public' && !address.match(GLOBAL_IPV6) ? 'reserved' : kind;
}

/** The host's addresses. It throws if any of them is not public. */
export async function resolvePublic(
  host: string,
  options: LookupOptions,
  kindOf: typeof addressKind = addressKind,
): Promise<LookupAddress[]> {
  const found = isIP(host)
    ? [{ address: host, family: isIP(host) }]
    : await dns.lookup(host, { ...options, all: true });
  const kind = found.map(({ address }) => kindOf(address)).find((each) => each !== 'public');
  if (!kind) return found;
  // What a name resolves to is left out, as it would map the network for whoever asks.
  throw new NoPermit('private-address', `${host} ${isIP(host) ? 'is' : 'resolves to'} a ${kind} address`, null);
}
