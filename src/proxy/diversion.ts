import { isIPv6 } from 'node:net';
import { unbracketed } from '../support/url.js';

// What `run` shares with the Node processes of its command: where the proxy is, and which hosts need no gate.

/** One of the program's own services, which it reaches without the gate. A name covers its subdomains. */
export interface DirectHost {
  host: string;
  /** Null for any. */
  port: number | null;
}

/** What a Node process must know to send its requests to a proxy of ours. */
export interface Diversion {
  /** On 127.0.0.1. */
  port: number;
  trustFile: string;
  direct: readonly DirectHost[];
}

/** A header of CONNECT that asks for no reply, so that all that comes back belongs to the tunnel. */
export const NO_REPLY = 'gated-fetch-no-reply';

/** Reads `HOST` or `HOST:PORT`. Null if it is neither. */
export function parseDirectHost(entry: string): DirectHost | null {
  if (isIPv6(entry)) return { host: entry, port: null };
  const [, host, digits] = /^\.?([\w-]+(?:\.[\w-]+)*|\[[\da-f:.]+\])(?::(\d+))?$/.exec(entry) ?? [];
  const port = digits === undefined ? null : Number(digits);
  return host && port !== 0 && Number(port) <= 65_535 ? { host: unbracketed(host), port } : null;
}

/** A connection does not show by which of these three it was asked for, so they count as one host. */
export function isLocalhost(host: string): boolean {
  return host === 'localhost' || host === '127.0.0.1' || host === '::1';
}

/** The entry that covers a host and a port. It compares whole labels, which clients' own `no_proxy` may not. */
export function findDirect(direct: readonly DirectHost[], host: string, port: number): DirectHost | undefined {
  const dotted = `.${host.toLowerCase().replace(/\.$/, '')}`;
  const covers = (listed: string): boolean =>
    dotted.endsWith(`.${listed}`) || (isLocalhost(listed) && isLocalhost(host));
  return direct.find((entry) => (entry.port === null || entry.port === port) && covers(entry.host));
}
