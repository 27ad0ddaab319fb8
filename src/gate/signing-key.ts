import { createPrivateKey, createPublicKey, type JsonWebKey, KeyObject } from 'node:crypto';
import type { Check } from '../support/expect.js';
import { expecting, isRecord, oneOf } from '../support/expect.js';

// The `signing` option, which is checked as the gate is made. The code that signs is in `src/signing`.

export interface SigningOptions {
  /** A private Ed25519 key: PEM as text or bytes, a JWK, a `KeyObject`, or the path of a file with PEM or a JWK. */
  key: string | Uint8Array | JsonWebKey | KeyObject;
  /** The https origin that publishes the public key. */
  directory: string;
  /** How Signature-Agent is written. Defaults to `dictionary`, and `string` is the earlier form. */
  form?: 'dictionary' | 'string' | undefined;
}

export function isPem(text: string): boolean {
  return text.includes('-----BEGIN ');
}

export function isKeyPath(key: unknown): key is string {
  return typeof key === 'string' && !isPem(key);
}

/** The key, or else what was given in its place, in words that quote none of it. */
function parseKey(value: unknown): KeyObject | string {
  if (value instanceof KeyObject) return value;
  if (value instanceof Uint8Array) return parseKey(new TextDecoder().decode(value));
  if (isRecord(value)) {
    try {
      return ('d' in value ? createPrivateKey : createPublicKey)({ key: value, format: 'jwk' });
    } catch {
      return 'an object that is no JWK';
    }
  }
  if (typeof value !== 'string' || !isPem(value)) return value === undefined ? 'none' : `a ${typeof value}`;
  if (value.includes('BEGIN ENCRYPTED')) return 'a key with a passphrase, which `openssl pkey` can remove';
  if (value.includes('BEGIN OPENSSH')) return "a key in OpenSSH's own format";
  try {
    // OpenSSL refuses the indent that a key gets when it is pasted into code or YAML.
    return (value.includes('PRIVATE KEY') ? createPrivateKey : createPublicKey)(value.replace(/^[^\S\r\n]+/gm, ''));
  } catch {
    return 'PEM that is damaged or cut short';
  }
}

export function privateKeyOf(value: unknown, name: string): KeyObject {
  const wrong = (what: string): TypeError =>
    new TypeError(`Invalid ${name}: expected a private Ed25519 key, as PEM, a JWK or a KeyObject, got ${what}`);
  const key = parseKey(value);
  if (typeof key === 'string') throw wrong(key);
  if (key.type === 'public') throw wrong('a public key');
  if (key.asymmetricKeyType !== 'ed25519') throw wrong(`a key of the kind ${key.asymmetricKeyType ?? key.type}`);
  return key;
}

export const SIGNING_CHECKS: Record<keyof SigningOptions, Check> = {
  key: (value, name) => void privateKeyOf(value, name),
  directory: expecting('an https origin such as "https://bot.example"', (value) => {
    const url = typeof value === 'string' ? URL.parse(value) : null;
    return url?.protocol === 'https:' && url.href === `${url.origin}/`;
  }),
  form: oneOf(['dictionary', 'string']),
};
