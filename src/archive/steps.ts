import type { ArchiveSteps, Step } from '../gate/exchange.js';
import type { Settings } from '../gate/settings.js';
import { NoPermit } from '../pacing/limits.js';
import type { OptOuts } from './opt-outs.js';
import { hasContent, watchBody } from './request-hash.js';
import { Copies, downloadAgain, revalidate } from './revalidate.js';
import type { View } from './view.js';

// The steps that an archive adds to a gate.

/** Hashes the request's body as it leaves, so that a replay can match it. */
export const hashRequest: Step = ({ request, exempt, trace }, next) => {
  if (exempt || !hasContent(request)) return next();
  const onEnd = (sha256: string | null): void => {
    trace.requestSha256 = sha256;
  };
  return watchBody(request, onEnd).then((body) => next({ ...request, body }));
};

/** `admit` has asked already, but an owner may have opted out while the request waited for its turn. */
function obeyLateOptOut(optOuts: OptOuts): Step {
  return ({ request }, next) => {
    const entry = optOuts.find(request.url);
    return entry === null
      ? next()
      : Promise.reject(new NoPermit('denied', `it is on the deny list, as ${entry}`, null));
  };
}

export function stepsFor(view: View, settings: Settings, optOuts: OptOuts): ArchiveSteps {
  if (!settings.revalidate) return { outer: [hashRequest], inner: [obeyLateOptOut(optOuts)] };
  return {
    outer: [downloadAgain, hashRequest],
    inner: [revalidate(new Copies(view, settings.redact)), obeyLateOptOut(optOuts)],
  };
}
