import { createGate } from './create-gate.js';
import type { Gate } from './gate/types.js';

export type { Archive } from './archive/types.js';
export { createGate } from './create-gate.js';
export { asNotFetched, BodyWithheld, NotFetched } from './gate/errors.js';
export type { RobotsCache } from './gate/files/shared-cache.js';
export type { Exemption, FetchLike, GateOptions, RobotsOverride } from './gate/options.js';
export type { SigningOptions } from './gate/signing-key.js';
export type { CheckOptions, Decision, FetchRecord, Gate, GateStats, RobotsSource } from './gate/types.js';
export type { BodyDigest } from './http/body.js';
export type { ProviderTable, ProviderToken } from './identity/identity.js';
export type { Quota } from './pacing/limits.js';
export type { Pacer, PacerAnswer, PacerClaim, PacerMemory } from './pacing/shared.js';
export { type RedactOptions, redactEmails } from './redact/index.js';
export type { Reason, Rule, Verdict } from './robots/types.js';
export type { Keep, UsageSignal, Use } from './signals/types.js';

let defaultGate: Gate | undefined;

/**
 * `fetch`, behind a gate that is made at the first call, with its options from the `GATED_FETCH_…` variables.
 * It rejects with `NotFetched` where robots.txt says no.
 *
 * @example
 * const page = await (await gatedFetch('https://example.com/')).text();
 */
export const gatedFetch: typeof fetch = async (input, init) => {
  defaultGate ??= createGate();
  return defaultGate.fetch(input, init);
};
