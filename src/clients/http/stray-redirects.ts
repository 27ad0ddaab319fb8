import { AsyncLocalStorage } from 'node:async_hooks';
import http, { type ClientRequest, type IncomingMessage } from 'node:http';
import { isRedirect, locationOf } from '../../http/redirects.js';
import { onAbort } from '../../support/async.js';
import { ADMITTED, GATED } from '../../support/shared-symbols.js';
import { authorityOf, isHttp, wireUrl } from '../../support/url.js';
import type { AddRequest } from './agent.js';

// A library that was given only one of our agents follows a redirect to the other protocol with Node's own, round the
// gate. No agent can tell that it is alone. So from such a redirect until it is followed, `addRequest` is patched to
// hand that one request to our agent. The request is known by its URL and by its asynchronous context, which is that of
// the redirect's listeners, so the program's other requests for the same URL are left alone.

/** The agents of one `gateAgents`. */
export interface AgentPair {
  byProtocol: Record<string, http.Agent>;
  /** Aborts when their gate closes. */
  closing: AbortSignal;
}

/** A redirect that has been delivered, and may yet be followed. */
interface Redirect {
  target: string;
  agents: AgentPair;
  forget(): void;
}

/** A library's hooks may run for a while before it follows. */
const LONGEST_WAIT_MS = 60_000;

const prototype = http.Agent.prototype as http.Agent & { addRequest: AddRequest };
const context = new AsyncLocalStorage<Redirect>();
const pending = new Set<Redirect>();
/** Requests that were taken from Node's agents, where their next hop would go too. */
const adopted = new WeakSet<ClientRequest>();
let unpatch: (() => void) | undefined;

function urlOf({ protocol, host, path }: ClientRequest, { port }: http.RequestOptions): URL | null {
  return URL.parse(path, `${protocol}//${authorityOf(host, port as number)}`);
}

function patch(): () => void {
  const original = prototype.addRequest;
  const patched: AddRequest = function (request, options) {
    const redirect = context.getStore();
    const url = redirect && pending.has(redirect) && !(ADMITTED in options) ? urlOf(request, options) : null;
    if (!url || wireUrl(url) !== redirect?.target) return original.call(this, request, options);
    redirect.forget();
    if (GATED in this) return original.call(this, request, options);
    const agent = redirect.agents.byProtocol[url.protocol] as typeof prototype;
    adopted.add(request);
    agent.addRequest(Object.assign(request, { agent }), options);
  };
  prototype.addRequest = patched;
  return () => {
    // Another patch on top of ours must stay. Under it, ours passes everything on.
    if (prototype.addRequest === patched) prototype.addRequest = original;
    context.disable();
  };
}

function expectRequest(target: URL, agents: AgentPair): Redirect {
  const forget = (): void => {
    clearTimeout(timer);
    stopListening();
    if (pending.delete(redirect) && pending.size === 0) unpatch?.();
  };
  const redirect = { target: wireUrl(target), agents, forget };
  const timer = setTimeout(forget, LONGEST_WAIT_MS).unref();
  const stopListening = onAbort(agents.closing, forget);
  if (pending.add(redirect).size === 1) unpatch = patch();
  return redirect;
}

type Emit = (name: string | symbol, ...values: unknown[]) => boolean;

/** Runs the emitter's listeners in the redirect's context, for as long as that is pending. */
function emitWithin(redirect: Redirect, emit: Emit): Emit {
  return (...event) => (pending.has(redirect) ? context.run(redirect, emit, ...event) : emit(...event));
}

/** Call it for each request that one of `agents` is given. */
export function gateStrayRedirect(request: ClientRequest, options: http.RequestOptions, agents: AgentPair): void {
  const emit: Emit = request.emit.bind(request);
  request.emit = (name: string | symbol, ...values: unknown[]) => {
    if (name !== 'response') return emit(name, ...values);
    const response = values[0] as IncomingMessage;
    const { statusCode: status = 0, headers } = response;
    const from = isRedirect({ status, headers }) ? urlOf(request, options) : null;
    const target = from && URL.parse(locationOf(headers) ?? '', from.href);
    if (!target || !isHttp(target) || (target.protocol === from.protocol && !adopted.has(request)))
      return emit(name, response);
    const redirect = expectRequest(target, agents);
    // Some libraries follow only once the redirect's body has ended.
    response.emit = emitWithin(redirect, response.emit.bind(response));
    return emitWithin(redirect, emit)(name, response);
  };
}
