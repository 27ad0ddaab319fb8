import { isIP } from 'node:net';
import type { Client } from '../gate/exchange.js';
import type { Gatekeeper } from '../gate/gatekeeper.js';
import type { GateRequest, GateResponse, Transport } from '../http/message.js';
import { invalid } from '../support/expect.js';
import { pathAndQuery, unbracketed } from '../support/url.js';

/** The URL that a server takes a request for `dialled` to mean, given its Host header. */
export function siteUrl(dialled: URL, host: unknown): URL {
  if (host === undefined || host === dialled.host) return dialled;
  const site = typeof host === 'string' ? URL.parse(`${dialled.protocol}//${host}`) : null;
  if (!site || site.href !== `${site.origin}/`) throw invalid('Host header', 'a name, with or without a port', host);
  // undici 6's dns interceptor leaves the port out.
  if (!/:\d+$/.test(host as string)) site.port = dialled.port;
  return new URL(site.origin + pathAndQuery(dialled));
}

/**
 * Sends a request that may carry its own Host header. That header names the site, so its robots.txt
 * decides, read from the server that is dialled. If that is dialled by a name, its own rules must allow the path too.
 */
export async function sendWithHost(
  keeper: Gatekeeper,
  request: GateRequest,
  client: Client,
  host: unknown,
): Promise<GateResponse> {
  const dialled = request.url;
  const { exempt, deny } = keeper.settings;
  const site = siteUrl(dialled, host);
  const url = exempt.has(dialled.origin) && deny.find(site) === null ? dialled : site;
  if (url.origin === dialled.origin) return keeper.send(request, client);

  const byName = isIP(unbracketed(dialled.hostname)) === 0;
  if (byName || deny.find(dialled) !== null) await keeper.requireAllowed(request, client);
  const toDialled = (side: GateRequest): GateRequest => ({
    ...side,
    url: new URL(dialled.origin + pathAndQuery(side.url)),
    headers: { ...side.headers, host: String(host) },
  });
  const sideTransport: Transport = (side, signal, onSent) =>
    client.sideTransport(side.url.origin === url.origin ? toDialled(side) : side, signal, onSent);
  return keeper.send({ ...request, url }, { ...client, sideTransport, server: client.server ?? dialled.origin });
}
