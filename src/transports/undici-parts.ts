import type * as undici from 'undici';
import api from 'undici/lib/api/index.js';
import connector from 'undici/lib/core/connect.js';
import AgentClass from 'undici/lib/dispatcher/agent.js';
import ClientClass from 'undici/lib/dispatcher/client.js';
import Dispatcher from 'undici/lib/dispatcher/dispatcher.js';
import PoolClass from 'undici/lib/dispatcher/pool.js';
import ProxyAgentClass from 'undici/lib/dispatcher/proxy-agent.js';
import redirect from 'undici/lib/interceptor/redirect.js';

// The parts of undici that we use, from their own files. Its main entry installs a global dispatcher, under which
// the `fetch` of Node 20 and 22 fails any request with a Content-Length. It also takes much longer to load, and Bun
// replaces it with a stand-in.

// The main entry does the same, to give every dispatcher `request`, `connect` and the like.
Object.assign(Dispatcher.prototype, api);

export const Agent: typeof undici.Agent = AgentClass;
export const Client: typeof undici.Client = ClientClass;
export const Pool: typeof undici.Pool = PoolClass;
export const ProxyAgent: typeof undici.ProxyAgent = ProxyAgentClass;
export const buildConnector: typeof undici.buildConnector = connector;
export const redirectInterceptor: typeof undici.interceptors.redirect = redirect;
