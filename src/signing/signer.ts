import { createHash, createPublicKey, type JsonWebKey, type KeyObject, randomBytes, sign } from 'node:crypto';
import {
  type Dictionary,
  type InnerList,
  type Item,
  parseDictionary,
  serializeDictionary,
  serializeInnerList,
  serializeItem,
} from 'structured-headers';
import type { Step } from '../gate/exchange.js';
import { privateKeyOf, type SigningOptions } from '../gate/signing-key.js';
import type { GateRequest, HeaderMap } from '../http/message.js';
import { headerNamed, withoutHeaders } from '../http/message.js';

// Web Bot Auth: a signature on each request, by which a site can check who sent it.
// https://datatracker.ietf.org/doc/draft-ietf-webbotauth-httpsig-protocol/, over https://www.rfc-editor.org/rfc/rfc9421

const TAG = 'web-bot-auth';
const DIRECTORY_PATH = '/.well-known/http-message-signatures-directory';
/** Long enough for a slow connection and a clock that is a little off, and short enough to be of little use to a thief. */
const REQUEST_SECONDS = 5 * 60;
const DIRECTORY_SECONDS = 365 * 24 * 60 * 60;
/** Signatures are dated this far back, since Cloudflare's verifier refuses one that is at all ahead of its clock. */
const CLOCK_SKEW_SECONDS = 30;

/** A part of a message that a signature covers, and its value. https://www.rfc-editor.org/rfc/rfc9421#section-2 */
type Component = [name: Item, value: string];

function component(name: string, value: string, parameters: Record<string, string | boolean> = {}): Component {
  return [[name, new Map(Object.entries(parameters))], value];
}

/** Null if the header is not a dictionary, as in the signature schemes that came before RFC 9421. */
function dictionaryIn(headers: HeaderMap, name: string): Dictionary | null {
  try {
    return parseDictionary(String(headerNamed(headers, name) ?? ''));
  } catch {
    return null;
  }
}

interface KeyDirectory {
  url: string;
  headers: Record<string, string>;
  body: string;
  expiresAt: Date;
}

export class Signer {
  /** The key's thumbprint. https://www.rfc-editor.org/rfc/rfc7638#section-3 */
  readonly keyId: string;
  readonly directory: string;
  private readonly form: NonNullable<SigningOptions['form']>;
  private readonly publicKey: JsonWebKey;
  /** A gate runs them after the wait for a permit, so that no wait can expire a signature. */
  readonly steps: readonly Step[] = [({ request }, next) => next({ ...request, headers: this.signRequest(request) })];
  /** A true private field, so that printing a gate or an error never shows it. */
  readonly #key: KeyObject;

  constructor({ key, directory, form = 'dictionary' }: SigningOptions) {
    this.#key = privateKeyOf(key, 'signing.key');
    const { x = '' } = createPublicKey(this.#key).export({ format: 'jwk' });
    // A thumbprint takes the members in this order.
    this.publicKey = { crv: 'Ed25519', kty: 'OKP', x };
    this.keyId = createHash('sha256').update(JSON.stringify(this.publicKey)).digest('base64url');
    this.directory = new URL(directory).origin;
    this.form = form;
  }

  /** The request's headers with our signature. It replaces another bot's, and leaves one that an API asks for. */
  signRequest({ url, headers }: GateRequest): HeaderMap {
    const [inputs, signatures] = [dictionaryIn(headers, 'signature-input'), dictionaryIn(headers, 'signature')];
    // A header of an older scheme cannot hold a second signature, and the API needs its own.
    if (!inputs || !signatures) return headers;
    for (const [label, [, parameters]] of inputs) {
      if (parameters.get('tag') !== TAG) continue;
      inputs.delete(label);
      signatures.delete(label);
    }
    let label = 'sig1';
    for (let count = 2; inputs.has(label) || signatures.has(label); count++) label = `sig${count}`;

    const agent = serializeItem(this.directory);
    const authority = String(headerNamed(headers, 'host') ?? url.host)
      .toLowerCase()
      .replace(url.protocol === 'https:' ? /:443$/ : /:80$/, '');
    const covered = [
      component('@authority', authority),
      component('signature-agent', agent, this.form === 'string' ? {} : { key: label }),
    ];
    const { input, signature } = this.sign(covered, TAG, REQUEST_SECONDS);
    return {
      ...withoutHeaders(headers, /^signature(?:-agent|-input)?$/i),
      'signature-agent': this.form === 'string' ? agent : `${label}=${agent}`,
      'signature-input': serializeDictionary(inputs.set(label, input)),
      signature: serializeDictionary(signatures.set(label, signature)),
    };
  }

  /** The response to publish, which is signed too, so that nobody can pass the key off as another origin's. */
  publish(): KeyDirectory {
    // The digest covers a last newline, since a file that is saved from a terminal or an editor has one.
    const body = `${JSON.stringify({ keys: [{ ...this.publicKey, kid: this.keyId, use: 'sig' }] })}\n`;
    const digest = `sha-256=:${createHash('sha256').update(body).digest('base64')}:`;
    const covered = [
      component('@authority', new URL(this.directory).host, { req: true }),
      component('content-digest', digest),
    ];
    const { input, signature } = this.sign(covered, 'http-message-signatures-directory', DIRECTORY_SECONDS);
    const headers = {
      'content-type': 'application/http-message-signatures-directory+json',
      'content-digest': digest,
      'signature-input': serializeDictionary(new Map([['sig1', input]])),
      signature: serializeDictionary(new Map([['sig1', signature]])),
    };
    return {
      url: this.directory + DIRECTORY_PATH,
      headers,
      body,
      expiresAt: new Date(Number(input[1].get('expires')) * 1000),
    };
  }

  private sign(covered: readonly Component[], tag: string, seconds: number): { input: InnerList; signature: Item } {
    const created = Math.floor(Date.now() / 1000) - CLOCK_SKEW_SECONDS;
    const nonce = randomBytes(64).toString('base64');
    const parameters = { created, keyid: this.keyId, alg: 'ed25519', expires: created + seconds, nonce, tag };
    const input: InnerList = [covered.map(([name]) => name), new Map(Object.entries(parameters))];
    // https://www.rfc-editor.org/rfc/rfc9421#section-2.5
    const lines = covered.map(([name, value]) => `${serializeItem(name)}: ${value}\n`);
    const base = `${lines.join('')}"@signature-params": ${serializeInnerList(input)}`;
    return { input, signature: [new Uint8Array(sign(null, Buffer.from(base), this.#key)).buffer, new Map()] };
  }
}
