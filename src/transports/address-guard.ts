import type { LookupAddress, LookupOptions } from 'node:dns';
import type { LookupFunction } from 'node:net';
import type { Agent } from 'undici';
import type { AddressGuard } from '../gate/settings.js';
import { unbracketed } from '../support/url.js';
import type { Dispatch } from './protocol.js';
import { asDispatcher, asNewer } from './protocol.js';
import type { AddressKind } from './public-addresses.js';

// `publicOnly`: a dispatcher that connects to public addresses alone.

export function createAddressGuard(kindOf?: (address: string) => AddressKind): AddressGuard {
  const resolve = async (host: string, options: LookupOptions = {}): Promise<LookupAddress[]> =>
    (await import('./public-addresses.js')).resolvePublic(host, options, kindOf);

  // The socket connects to the very addresses that were checked, so there is no second answer to differ.
  const lookup: LookupFunction = (hostname, options, done) => {
    resolve(hostname, options).then(
      (found) => (options.all ? done(null, found) : done(null, found[0]?.address ?? '', found[0]?.family)),
      (error) => done(error, ''),
    );
  };

  const openAgent = async (): Promise<Agent> => {
    const [{ createAgent, createConnector }, { isIP }] = await Promise.all([import('./pools.js'), import('node:net')]);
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
        (error) => (error.reason === 'private-address' ? error : null),
      ),
    close: async () => (await opening)?.destroy(),
  };
}
