import { Readable } from 'node:stream';
import type { FetchLike } from '../../gate/options.js';
import { streamOf, watchStream } from '../../http/body.js';
import { asDecoded } from '../../http/encoding.js';
import type { GateResponse, HeaderMap } from '../../http/message.js';
import { headerPairs } from '../../http/message.js';
import { ADMITTED } from '../../support/shared-symbols.js';
import { wireUrl } from '../../support/url.js';
import type { Dispatcher } from '../../transports/protocol.js';
import type { OutgoingOptions } from '../../transports/undici.js';
import { SIDE_FILE } from '../../transports/undici.js';
import { Responder } from '../undici/responder.js';

// The `fetch` option. The user's function is wrapped in a dispatcher, so that every client can send through it.

function headersOf({ headers }: Response): HeaderMap {
  const map: HeaderMap = Object.fromEntries(headers);
  if (headers.has('set-cookie')) map['set-cookie'] = headers.getSetCookie();
  // `Headers` joins repeated lines. They are split again, or "otherbot: none, noai" would be read as all for that bot.
  if (headers.has('x-robots-tag')) map['x-robots-tag'] = headers.get('x-robots-tag')?.split(/,\s*/);
  return asDecoded(map);
}

async function carry(send: FetchLike, options: OutgoingOptions, signal: AbortSignal): Promise<GateResponse> {
  const { origin, path, method, body = null } = options;
  const url = origin + path;
  // `fetch` accepts a gzip stream that is cut short, and half a robots.txt may allow what the whole forbids.
  const encoding = options[ADMITTED] === SIDE_FILE ? { 'accept-encoding': 'identity' } : {};
  const headers = headerPairs({ ...options.headers, ...encoding });
  signal.throwIfAborted();
  const response = await send(url, {
    method,
    headers,
    body: body as never,
    duplex: 'half',
    redirect: 'manual',
    signal,
  });
  const answered = URL.parse(response.url);
  // Some versions of `fetch` drop a bare question mark.
  const wentElsewhere = answered !== null && wireUrl(answered).replace(/\?$/, '') !== url.replace(/\?$/, '');
  if (response.redirected || wentElsewhere || response.type === 'opaqueredirect') {
    await response.body?.cancel();
    const message =
      "The gate's `fetch` followed a redirect, which the gate could not check. It must obey redirect: 'manual'";
    throw Object.assign(new TypeError(message), { code: 'ERR_CANNOT_GATE' });
  }
  const { status, statusText } = response;
  return { status, statusText, headers: headersOf(response), body: response.body && Readable.fromWeb(response.body) };
}

export function dispatcherOver(send: FetchLike): Dispatcher {
  return {
    dispatch(options, handler): boolean {
      const controller = new AbortController();
      const responder = new Responder(handler, controller);
      const hangUp = (response: GateResponse): GateResponse => {
        const stream = streamOf(response.body);
        // A mock may not obey its signal.
        if (stream) watchStream(stream, controller.signal, () => stream.destroy());
        return response;
      };
      responder.respond(carry(send, options, controller.signal).then(hangUp));
      return true;
    },
  };
}
