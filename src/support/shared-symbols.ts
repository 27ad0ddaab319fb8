// Every `Symbol.for` key of the package. A program may load both the ESM and the CommonJS build, and each must know
// what the other has marked. docs/architecture.md lists the patches that the package makes to the process.

/** On a gate: its `Gatekeeper`, which the entries for axios, undici and the rest take from it. */
export const KEEPER: unique symbol = Symbol.for('gated-fetch.keeper');

/** On an archive: the methods by which a gate writes to it and replays it. */
export const HOOKS: unique symbol = Symbol.for('gated-fetch.archive');

/** On `NotFetched` and `BodyWithheld`, so that `instanceof` holds for those of either build. */
export const REFUSAL: unique symbol = Symbol.for('gated-fetch.refusal');

/** On `globalThis`: the latest refusals by an agent, for `asNotFetched`, since node-fetch keeps only their message. */
export const RECENT_REFUSALS: unique symbol = Symbol.for('gated-fetch.recent-refusals');

/** On a dispatcher or a `node:http` agent that has a gate in it, so that `register` adds no second one. */
export const GATED: unique symbol = Symbol.for('gated-fetch.gated');

/** On the options of a request that a gate has let pass, so that the same gate, or that of `register`, lets it by. */
export const ADMITTED: unique symbol = Symbol.for('gated-fetch.admitted');

/** On the `init` of `gate.fetch`: the `Deadline` of axios's `timeout`, which must not count the wait for a turn. */
export const DEADLINE: unique symbol = Symbol.for('gated-fetch.deadline');

/** On `globalThis`, once `register` or the preload of `run` has patched the process, so that it is patched once. */
export const REGISTERED: unique symbol = Symbol.for('gated-fetch.registered');
