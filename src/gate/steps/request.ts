import { whenOver } from '../../http/body.js';
import { withoutHeaders } from '../../http/message.js';
import { Deadline } from '../../support/async.js';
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

/** Runs the clock of `timeoutMs`, or of the client's own deadline, from the permit to the end of the body. */
export const limitTime: Step = ({ client, gate, trace }, next) => {
  const { timeoutMs } = gate.settings;
  const deadline =
    client.deadline ?? (timeoutMs < Infinity && new Deadline(timeoutMs, (error) => client.controller.abort(error)));
  if (!deadline) return next();
  trace.deadline = deadline;
  const stopClock = deadline.run();
  const response = next();
  response.then(({ body }) => {
    // While a body is being read, its socket keeps the process alive. One that nobody reads must not.
    deadline.unref();
    whenOver(body, stopClock);
  }, stopClock);
  return response;
};
