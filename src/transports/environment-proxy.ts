import { BlockList, isIP } from 'node:net';
import type { Dispatcher } from 'undici';
import type { Environment } from '../gate/environment.js';
import { percentDecode, unbracketed } from '../support/url.js';

// The proxy variables, read as curl reads them.

function inRange(address: string, range: string): boolean {
  const [network = '', bits] = range.split('/');
  const version = isIP(address);
  const width = version === 4 ? 32 : 128;
  const prefix = Number(bits ?? width);
  if (isIP(network) !== version || !Number.isInteger(prefix) || prefix < 0 || prefix > width) return false;
  const family = version === 4 ? 'ipv4' : 'ipv6';
  const list = new BlockList();
  list.addSubnet(network, prefix, family);
  return list.check(address, family);
}

/** Whether `no_proxy` names a host: a name covers its subdomains, ranges count, and ports do not. */
export function isListed(hostname: string, noProxy: string): boolean {
  if (noProxy === '*') return true;
  const host = unbracketed(hostname);
  const entries = noProxy.toLowerCase().match(/[^\s,]+/g) ?? [];
  if (isIP(host)) return entries.some((entry) => inRange(host, entry));
  const dotted = (name: string): string => `.${name.replace(/^\*?\.|\.$/g, '')}`;
  return entries.some((entry) => dotted(host).endsWith(dotted(entry)));
}

/** undici sends credentials only if both are there, and many services give a key with an empty password. */
export function proxyOptions(uri: string): { uri: string; token?: string; proxyTunnel: false } {
  const { username, password } = new URL(uri);
  const credentials = percentDecode(`${username}:${password}`).toString('base64');
  // Many proxies refuse a tunnel to port 80, so plain HTTP is sent to them as it is.
  return { uri, proxyTunnel: false, ...((username || password) && { token: `Basic ${credentials}` }) };
}

/** The first of these variables that is set, in lower case or upper, as a URL. It may lack its scheme. */
function proxyIn(env: Environment, ...names: string[]): string | undefined {
  const name = names.flatMap((lower) => [lower, lower.toUpperCase()]).find((candidate) => env[candidate]?.trim());
  const text = name && env[name]?.trim();
  if (!text) return undefined;
  const url = URL.parse(text.includes('://') ? text : `http://${text}`);
  // The text is not quoted, since it may hold a password.
  if (!url?.hostname || !/^(?:https?|socks(?:5h?)?):$/.test(url.protocol)) {
    throw new TypeError(`Invalid ${name}: expected the URL of an http, https or socks5 proxy`);
  }
  return url.href.replace(/^socks5h:/, 'socks5:');
}

/** A dispatcher that obeys `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy`, if any names a proxy. */
export async function proxyFromEnvironment(env: Environment): Promise<Dispatcher | undefined> {
  const httpProxy = proxyIn(env, 'http_proxy', 'all_proxy');
  // Unlike curl, HTTPS falls back on the proxy for HTTP, rather than show the user's own address.
  const httpsProxy = proxyIn(env, 'https_proxy', 'all_proxy') ?? httpProxy;
  if (!httpsProxy) return undefined;
  const noProxy = env.no_proxy || env.NO_PROXY || '';
  const [{ Agent, ProxyAgent }, { boundedPools }] = await Promise.all([
    import('./undici-parts.js'),
    import('./pools.js'),
  ]);
  const factory = boundedPools();
  return new Agent({
    factory: (origin, options) => {
      const { protocol, hostname } = new URL(origin);
      const uri = protocol === 'https:' ? httpsProxy : httpProxy;
      return uri && !isListed(hostname, noProxy)
        ? new ProxyAgent({ ...proxyOptions(uri), factory })
        : factory(origin, options);
    },
  });
}
