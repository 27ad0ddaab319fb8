import type { Agent } from 'undici';
import { requireNode } from '../../gate/errors.js';
import { keeperOf } from '../../gate/gatekeeper.js';
import { aDispatcher } from '../../gate/option-table.js';
import type { DispatcherLike } from '../../gate/options.js';
import type { Gate } from '../../gate/types.js';
import { checkFields } from '../../support/expect.js';
import { parseHttpUrl } from '../../support/url.js';
import { installedDispatcher } from '../../transports/dispatcher.js';
import { createAgent } from '../../transports/pools.js';
import { asDispatcher, type Dispatch } from '../../transports/protocol.js';
import { intercept, withGate } from './intercept.js';

export interface GateInterceptorOptions {
  /**
   * The origin of the `Client` or `Pool` under the gate, which undici 6 and 7 do not tell an interceptor.
   * @example new Pool(origin).compose(gateInterceptor(gate, { origin }))
   */
  origin?: string | URL | undefined;
}

/** An interceptor for the `compose` of undici 6, 7 or 8. Their own types do not accept one another. */
export type GateInterceptor = <Next extends DispatcherLike['dispatch']>(dispatch: Next) => Next;

type Uncallable = (...parameters: never[]) => never;

/** An `Agent`. Each method has one more overload, which nobody can call, so that every version's types accept it. */
export type GateDispatcher = Agent & {
  [Name in keyof Agent as Agent[Name] extends (...parameters: never[]) => unknown ? Name : never]: Uncallable;
};

/**
 * The gate as an undici interceptor. Compose it before `retry`, `redirect` and `cache`, so that it sees
 * every request that they make.
 *
 * @example
 * const dispatcher = new Agent().compose(gateInterceptor(gate), interceptors.redirect({ maxRedirections: 5 }));
 */
export function gateInterceptor(gate: Gate, options: GateInterceptorOptions = {}): GateInterceptor {
  requireNode('a dispatcher');
  const keeper = keeperOf(gate);
  keeper.requireUnguarded('an interceptor');
  checkFields(options, 'options', { origin: (value, name) => void parseHttpUrl(value, name) });
  const given = options.origin && parseHttpUrl(options.origin).origin;
  // undici 8 passes the origin of a Client or Pool.
  const interceptor = (dispatch: Dispatch, known?: string | null): Dispatch =>
    intercept(dispatch, { keeper, owner: 'program', onlyOrigin: known ?? given });
  return interceptor as GateInterceptor;
}

/**
 * `dispatcher` with the gate in front, for `fetch`, `request`, `stream` and `setGlobalDispatcher`.
 * Without one, requests leave as those of `gate.fetch` do.
 *
 * @example
 * const { body } = await request('https://example.com/', { dispatcher: gateDispatcher(gate) });
 */
export function gateDispatcher(gate: Gate, dispatcher?: undefined): GateDispatcher;
export function gateDispatcher<D extends DispatcherLike>(gate: Gate, dispatcher: D): D;
export function gateDispatcher<D extends DispatcherLike>(gate: Gate, dispatcher: D | undefined): D | GateDispatcher;
export function gateDispatcher(gate: Gate, dispatcher?: DispatcherLike): DispatcherLike {
  requireNode('a dispatcher');
  const keeper = keeperOf(gate);
  if (dispatcher !== undefined) {
    aDispatcher(dispatcher, 'dispatcher');
    keeper.requireUnguarded('a dispatcher of your own');
  }
  // An agent of our own is wrapped even where it carries nothing, so that `close` closes nobody else's.
  const wrapped = asDispatcher(dispatcher ?? createAgent());
  const network = dispatcher ?? keeper.settings.dispatcher ?? installedDispatcher() ?? wrapped;
  return withGate(wrapped, { keeper, owner: 'program' }, asDispatcher(network));
}
