import { promises as dns, type LookupAddress, type LookupOptions } from 'node:dns';
import { isIP, type LookupFunction } from 'node:net';
import ipaddr from 'ipaddr.js';
import type { Agent } from 'undici';
import type { AddressGuard } from '../gate/settings.js';
import { NoPermit } from '../pacing/limits.js';
import { unbracketed } from '../support/url.js';
import type { Dispatch } from './protocol.js';
import { asDispatcher, asNewer } from './protocol.js';

// `publicOnly`: a dispatcher that connects to public addresses alone.

type AddressKind = 'public' | 'loopback' | 'private' | 'link-local' | 'reserved';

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

export function createAddressGuard(kindOf: (address: string) => AddressKind = addressKind): AddressGuard {
  const resolve = async (host: string, options: LookupOptions = {}): Promise<LookupAddress[]> => {
    const found = isIP(host)
      ? [{ address: host, family: isIP(host) }]
      : await dns.lookup(host, { ...options, all: true });
    const kind = found.map(({ address }) => kindOf(address)).find((each) => each !== 'public');
    if (!kind) return found;
    // What a name resolves to is left out, as it would map the network for whoever asks.
    throw new NoPermit('private-address', `${host} ${isIP(host) ? 'is' : 'resolves to'} a ${kind} address`, null);
  };

  // The socket connects to the very addresses that were checked, so there is no second answer to differ.
  const lookup: LookupFunction = (hostname, options, done) => {
    resolve(hostname, options).then(
      (found) => (options.all ? done(null, found) : done(null, found[0]?.address ?? '', found[0]?.family)),
      (error) => done(error, ''),
    );
  };

  const openAgent = async (): Promise<Agent> => {
    const { createAgent, createConnector } = await import('./pools.js');
    const connect = createConnector({ lookup });
    return createAgent({
      connect: (target, done) => {
        // A socket looks up names only, so an address is checked here.
        const checking = isIP(target.hostname) ? resolve(target.hostname) : Promise.resolve();
        checking.then(() => connect(target, done)).catch((error) => done(error, null));
      },
    });
  };

  let opening: Promise<Agent> | undefined;
  const dispatch: Dispatch = (options, handler) => {
    opening ??= openAgent();
    opening
      .then((agent) => asDispatcher(agent).dispatch(options, handler))
      .catch((error) => asNewer(handler).onResponseError?.(undefined, error));
    return true;
  };
  return {
    dispatch,
    refusalOf: (origin) =>
      resolve(unbracketed(new URL(origin).hostname)).then(
        () => null,
        (error) => (error instanceof NoPermit ? error : null),
      ),
    close: async () => (await opening)?.destroy(),
  };
}
