import { createHmac } from 'node:crypto';
import { isSecret } from '../gate/scrub.js';
import { type HeaderMap, headerNamed } from '../http/message.js';
import type { RedactOptions } from '../redact/stand-ins.js';

// A key is a salted hash. It lets a row tell two URLs or two headers apart without showing either.

const KEY_LENGTH = 32;
/** Enough to tell a URL's few variants apart. */
const HEADER_KEY_LENGTH = 6;
/** Thousands of accounts may ask for one URL, and no two may pass for one. */
const CREDENTIALS_KEY_LENGTH = 16;
/** `fetch` sends these where other clients send nothing. */
const NO_PREFERENCE = /^\*(?:\/\*)?$/;

export function keyOf(salt: string, text: string): string {
  return createHmac('sha256', salt).update(text).digest('hex').slice(0, KEY_LENGTH);
}

/** '' stands for the server that a request's URL names. */
export function keyOfServer(salt: string, server: string | undefined): string {
  return server ? keyOf(salt, server) : '';
}

/** The same for any two sets of options that redact alike. */
export function redactionKey(salt: string, options: RedactOptions): string {
  const { contentType, placeholder, pseudonymKey, keep = [], keepIdentifiers = false } = options;
  const secret = pseudonymKey && Buffer.from(pseudonymKey).toString('hex');
  const spared = keep.map((entry) => entry.toLowerCase()).sort();
  return keyOf(salt, JSON.stringify([contentType, placeholder, secret, spared, keepIdentifiers]));
}

/** In a variant, this name stands for all of a request's credentials. No header can have it. */
export const CREDENTIALS = '(credentials)';
/** These look like credentials, but do not tell the site whose page to send. */
const NO_CREDENTIAL = /^(?:proxy-.*|signature(?:-input|-agent)?|idempotency-key|sec-.*)$/;

function headerValue(request: HeaderMap, name: string): string {
  if (name !== CREDENTIALS) return [headerNamed(request, name) ?? []].flat().join(', ').trim();
  return Object.keys(request)
    .map((each) => each.toLowerCase())
    .filter((each) => isSecret(each, '') && !NO_CREDENTIAL.test(each) && headerValue(request, each))
    .sort()
    .map((each) => `${each}: ${headerValue(request, each)}`)
    .join('\n');
}

function headerKey(salt: string, request: HeaderMap, name: string): string {
  const value = headerValue(request, name).replace(NO_PREFERENCE, '');
  return value && keyOf(salt, value).slice(0, name === CREDENTIALS ? CREDENTIALS_KEY_LENGTH : HEADER_KEY_LENGTH);
}

/** The names in a response's Vary, in lower case. */
export function varyOf({ vary = '' }: HeaderMap): string[] {
  const names = String(vary).toLowerCase().split(',');
  return names.map((name) => name.trim()).filter((name) => /^[\w*-]+$/.test(name));
}

/**
 * A request's variant: the headers that chose its answer, as `name=key`. Many sites go by Accept and by credentials,
 * and do not say so in Vary.
 */
export function variantOf(salt: string, request: HeaderMap, response: HeaderMap): string {
  const names = new Set(['accept', ...varyOf(response), CREDENTIALS]);
  return [...names].map((name) => `${name}=${headerKey(salt, request, name)}`).join(' ');
}

export function headersOfVariant(variant: string): string[] {
  return variant.match(/[^ =]+(?==)/g) ?? [];
}

/** The key of these headers' credentials, or '' if they have none. */
export function accountOfRequest(salt: string, request: HeaderMap): string {
  return headerKey(salt, request, CREDENTIALS);
}

/** The same key, from a variant. Null if its release did not note credentials. */
export function accountOfVariant(variant: string): string | null {
  return variant.split(` ${CREDENTIALS}=`)[1] ?? null;
}

/** The headers of a variant for which this request has another value. */
export function differingHeaders(salt: string, variant: string, request: HeaderMap): string[] {
  const pairs = variant.split(' ').map((pair) => pair.split('=') as [string, string]);
  return pairs.filter(([name, key]) => name === '*' || key !== headerKey(salt, request, name)).map(([name]) => name);
}
