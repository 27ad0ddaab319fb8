import type { GateRequest, HeaderMap } from '../http/message.js';
import { CannotRedact } from '../redact/work.js';
import { printable } from '../support/text.js';
import { wireUrl } from '../support/url.js';
import { shownUrl } from './errors.js';

// The errors of a body that the gate cannot hand over. Each has the `url` of the hop that sent the body.

type Hop = Pick<GateRequest, 'url' | 'askedAs' | 'redirects'>;

/** The URL of a request as its caller may see it: a stand-in is not undone. */
export function askedUrl({ url, askedAs = url }: Hop): string {
  return wireUrl(askedAs);
}

/** The entry for `verbatim` that covers a download. A redirect's target is often signed, so it names the first hop. */
function placeOf(request: Hop): string {
  const { origin, pathname } = new URL(request.redirects?.[0] ?? askedUrl(request));
  // An entry is a prefix, so it can end before a part that has an address or a stand-in.
  return shownUrl(origin + pathname.replace(/(?<=\/)[^/]*(?:@|%40|email-withheld).*/, ''));
}

const adviseVerbatim = (request: Hop): string =>
  `To get it as the site sent it, add ${placeOf(request)} to \`verbatim\``;

/** Gives an error of the redactor the hop that sent the body, and the way on. Any other error is left as it is. */
export function withPlace(error: unknown, request: Hop): unknown {
  if (!(error instanceof CannotRedact) || 'url' in error) return error;
  const url = askedUrl(request);
  if (error.isTemporary) return Object.assign(error, { url });
  const message = printable(`Cannot redact the body of ${shownUrl(url)}: ${error.why}. ${adviseVerbatim(request)}`);
  // Node prints the stack of an uncaught error, and that begins with a copy of the message.
  return Object.assign(error, { url, message, stack: error.stack?.replace(error.message, () => message) });
}

export function cannotResume(request: Hop): Error {
  const message = `This download cannot be resumed, since redaction moves its bytes, so start it again. ${adviseVerbatim(request)}`;
  return Object.assign(new Error(message), { code: 'ERR_CANNOT_RESUME', url: askedUrl(request) });
}

export function undecodableBody(request: Hop, { 'content-encoding': coding }: HeaderMap): Error {
  const url = askedUrl(request);
  const message = printable(
    `Cannot decode the body of ${shownUrl(url)}, which has Content-Encoding "${coding}". ${adviseVerbatim(request)}`,
  );
  return Object.assign(new TypeError(message), { code: 'ERR_UNDECODABLE_BODY', url });
}

export function bodyTooLarge(request: Hop, limit: number): Error {
  const message = `the body is larger than ${limit} bytes (maxBodyBytes, --max-size)`;
  return Object.assign(new Error(message), { code: 'ERR_BODY_TOO_LARGE', url: askedUrl(request) });
}
