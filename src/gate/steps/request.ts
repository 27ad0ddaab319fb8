import { whenOver } from '../../http/body.js';
import { withoutHeaders } from '../../http/message.js';
import { hasContent, watchBody } from '../../http/request-body.js';
import { Deadline } from '../../support/async.js';
import { pathAndQuery } from '../../support/url.js';
import type { Step } from '../exchange.js';

// The steps that complete a request on its way out.

/** The client hints would still say that a browser is asking. */
const CLAIMS_IDENTITY = /^(?:user-agent|sec-ch-ua(?:-.*)?)$/i;

/** Says who we are, in place of whatever the request said. */
export const identify: Step = ({ request, gate }, next) => {
  const headers = withoutHeaders(request.headers, CLAIMS_IDENTITY);
  headers['user-agent'] = gate.settings.identity.userAgent;
  return next({ ...request, headers });
};

/** Hashes the request's body as it leaves, so that a replay can match it. */
export const hashRequest: Step = ({ request, gate, exempt, trace }, next) => {
  if (!gate.stores.archive || exempt || !hasContent(request)) return next();
  const onEnd = (sha256: string | null): void => {
    trace.requestSha256 = sha256;
  };
  return watchBody(request, onEnd).then((body) => next({ ...request, body }));
};

/** Runs the clock of `timeoutMs`, or of the client's own deadline, from the permit to the end of the body. */
export const limitTime: Step = ({ client, gate }, next) => {
  const { timeoutMs } = gate.settings;
  const deadline =
    client.deadline ?? (timeoutMs < Infinity && new Deadline(timeoutMs, (error) => client.controller.abort(error)));
  if (!deadline) return next();
  const stopClock = deadline.run();
  const response = next();
  response.then(({ body }) => {
    // While a body is being read, its socket keeps the process alive. One that nobody reads must not.
    deadline.unref();
    whenOver(body, stopClock);
  }, stopClock);
  return response;
};

/** It comes after the wait for a permit, so that no wait can expire the signature. */
export const sign: Step = ({ request, gate }, next) => {
  const { signer } = gate.settings;
  return signer ? next({ ...request, headers: signer.signRequest(request) }) : next();
};

/**
 * Puts back the addresses that this gate took out of a link, so that the true URL is judged and sent. An exempt origin
 * may be the collector's own store, so it gets the stand-ins.
 */
export const restoreAddresses: Step = ({ request, gate, exempt }, next) => {
  const asked = pathAndQuery(request.url);
  const path = exempt ? asked : gate.settings.issued.restore(asked).url;
  return path === asked ? next() : next({ ...request, url: new URL(request.url.origin + path), askedAs: request.url });
};
