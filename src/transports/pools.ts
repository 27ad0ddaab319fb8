import type { Socket } from 'node:net';
import { createSecureContext, type SecureContext } from 'node:tls';
import { LRUCache } from 'lru-cache';
import type * as undici from 'undici';
import { MOST_HEADER_BYTES } from '../http/message.js';
import { Agent, buildConnector, Client, Pool } from './undici-parts.js';

// The connections of the gate's own agents. This file loads undici, so it is imported at the first request.

type Connector = undici.buildConnector.connector;
type ConnectorOptions = undici.buildConnector.BuildOptions;

/** How a server refuses a client whose protocols it does not speak: https://www.rfc-editor.org/rfc/rfc7301#section-3.2 */
const NO_COMMON_PROTOCOL = /ALERT_NO_APPLICATION_PROTOCOL/;

/** Offers HTTP/2 only to a server that refuses HTTP/1.1, since undici's support for it is still experimental. */
export function createConnector(options: ConnectorOptions): Connector {
  const overHttp1 = buildConnector(options);
  return (target, done) =>
    overHttp1(target, (...result) => {
      const { code = '' } = (result[0] ?? {}) as NodeJS.ErrnoException;
      if (NO_COMMON_PROTOCOL.test(code)) buildConnector({ ...options, allowH2: true })(target, done);
      else done(...result);
    });
}

const MOST_IDLE_CONNECTIONS = 256;

/**
 * A `factory` for an agent, whose pools close the connections that have been idle longest. undici keeps each one
 * for as long as its server allows, which on a wide crawl uses up the process's descriptors.
 */
export function boundedPools(): (origin: string | URL, options: object) => undici.Pool {
  const idle = new LRUCache<undici.Client, Socket>({
    max: MOST_IDLE_CONNECTIONS,
    dispose: (socket, client, reason) => {
      // The client may have been given a request since. It is listed again when that is done.
      if (reason === 'evict' && client.stats.size === 0) socket.destroy();
    },
  });

  const createClient = (origin: URL, options: object): undici.Client => {
    const { connect: open } = options as { connect: Connector };
    let socket: Socket | null = null;
    const connect: Connector = (target, done) =>
      open(target, (...result) => {
        socket = result[1];
        done(...result);
      });
    const client = new Client(origin, { ...options, connect });
    client.on('drain', () => socket && !socket.destroyed && idle.set(client, socket));
    client.on('disconnect', () => idle.delete(client));
    return client;
  };

  // Left to itself, Node sets TLS up anew for each connection, which shows in the speed of a cold crawl.
  let secureContext: SecureContext | undefined;
  return (origin, options) => {
    if (String(origin).startsWith('https:')) secureContext ??= createSecureContext();
    const { connect = createConnector({ secureContext }) } = options as undici.Pool.Options;
    return new Pool(origin, { ...options, connect, factory: createClient, maxHeaderSize: MOST_HEADER_BYTES });
  };
}

export function createAgent(options: undici.Agent.Options = {}): undici.Agent {
  return new Agent({ factory: boundedPools(), ...options });
}
