import http, { type IncomingMessage } from 'node:http';
import https, { type RequestOptions } from 'node:https';
import { checkServerIdentity } from 'node:tls';
import { cannotGate, requireNode } from '../../gate/errors.js';
import { keeperOf } from '../../gate/gatekeeper.js';
import type { Gate } from '../../gate/types.js';
import { onAbort } from '../../support/async.js';
import { installedDispatcher } from '../../transports/dispatcher.js';
import { asDispatcher } from '../../transports/protocol.js';
import { createGateAgent, routeByOptions } from './agent.js';
import { type Route, routeByDispatcher } from './forward.js';
import { gateStrayRedirect } from './stray-redirects.js';

export interface GateAgents {
  http: http.Agent;
  https: https.Agent;
  /** Fails each request. Without it, got's `http2: true` would go round the gate. */
  http2: object;
}

const CONNECTION_OPTIONS = [
  'ca',
  'cert',
  'key',
  'pfx',
  'crl',
  'secureContext',
  'ciphers',
  'minVersion',
  'maxVersion',
  'secureProtocol',
  'lookup',
  'localAddress',
  'socketPath',
];

/** True if the caller has said how to connect, which no dispatcher can be told for one request. */
function setsUpConnection(options: RequestOptions): boolean {
  if (options.rejectUnauthorized === false) return true;
  if ((options.checkServerIdentity ?? checkServerIdentity) !== checkServerIdentity) return true;
  return CONNECTION_OPTIONS.some((name) => Reflect.get(options, name));
}

const refuseHttp2 = (): Promise<never> =>
  Promise.reject(cannotGate('a request over HTTP/2', "Leave got's `http2` off"));

/** As much of http2-wrapper's agent as its requests call. */
const NO_HTTP2 = { protocol: 'https:', request: refuseHttp2, getSession: refuseHttp2 };

/**
 * The gate as two `node:http` agents, for got, node-fetch, superagent and the like. A refusal is the
 * request's error, and `asNotFetched` finds it in whatever the library makes of that.
 *
 * @example
 * const page = await got('https://example.com/', { agent: gateAgents(gate) }).text();
 */
export function gateAgents(gate: Gate): GateAgents {
  requireNode('an agent');
  const keeper = keeperOf(gate);
  const network = { 'http:': new http.Agent({ keepAlive: true }), 'https:': new https.Agent({ keepAlive: true }) };
  onAbort(keeper.closing, () => {
    for (const agent of Object.values(network))
      for (const idle of Object.values(agent.freeSockets).flat()) idle?.destroy();
  });

  const agentFor = (protocol: keyof typeof network): http.Agent => {
    const routeFor = (incoming: IncomingMessage, options: RequestOptions): Route => {
      const route = routeByOptions(incoming, { ...options, agent: network[protocol] });
      const dispatcher = keeper.settings.dispatcher ?? installedDispatcher();
      if (dispatcher && !setsUpConnection(options) && incoming.url?.startsWith('/')) {
        return { ...route, ...routeByDispatcher(keeper, () => asDispatcher(dispatcher), incoming, route.url) };
      }
      keeper.requireUnguarded('a proxy or connection options of your own');
      return route;
    };
    return createGateAgent(protocol, keeper, routeFor, (request, options) =>
      gateStrayRedirect(request, options, { byProtocol: agents, closing: keeper.closing }),
    );
  };
  const agents = { 'http:': agentFor('http:'), 'https:': agentFor('https:') };
  return { http: agents['http:'], https: agents['https:'] as https.Agent, http2: NO_HTTP2 };
}
