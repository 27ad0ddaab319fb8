import type { BodyDraft } from '../gate/archive.js';
import { WITHHELD } from '../gate/scrub.js';
import { type BodyDigest, Digest } from '../http/body.js';
import { asBuffer, EMPTY } from '../support/bytes.js';
import { Draft } from './kept-files.js';

// Takes the tokens out of a JSON or form-encoded body on its way into the archive. All else keeps its bytes.

/**
 * The fields that carry a credential in the answers of OAuth, OpenID Connect and registries.
 * https://www.rfc-editor.org/rfc/rfc6749#section-5.1
 */
const TOKEN_NAME =
  '(?:(?:registration_?)?access|refresh|id|identity|oauth)_?token(?:_secret)?|client_?secret|device_?code';
/** What a JSON string holds, up to its closing quote or the end of the text. */
const CONTENT = String.raw`(?!"|$)[^"\\]*(?:\\.[^"\\]*)*`;
const JSON_TOKEN = new RegExp(String.raw`("(?:${TOKEN_NAME})"\s*:\s*")${CONTENT}`, 'gi');
/** The same in JSON that is itself inside a JSON string, where its quotes are escaped. */
const NESTED_TOKEN = new RegExp(String.raw`(\\"(?:${TOKEN_NAME})\\"\s*:\s*\\")[^"\\]+(?:\\+[^"\\]+)*`, 'gi');
const BARE_TOKEN = new RegExp(String.raw`("token"\s*:\s*")${CONTENT}`, 'g');
const FORM_TOKEN = new RegExp(String.raw`((?:^|&)(?:${TOKEN_NAME})=)[^&\s]+`, 'gi');
/** A field called `token` is often data or a cursor. It is a credential if it stands alone, or beside one of these. */
const GRANT =
  /^\W*\{\s*"token"\s*:\s*"[^"]*"\s*\}|"(?:access_token|token_type|expires_in|issued_at)"\s*:|"token"\s*:\s*"(?:eyJ|npm_|gh[a-z]_)/;

const SNIFFED_BYTES = 1024;
/** A long body is scrubbed in windows of at least this size. */
const WINDOW_BYTES = 256 * 1024;
/**
 * The end of a scrubbed window is scrubbed again with the next, which catches a field that lies across the cut. A token
 * of any length fits, since its start has by then become `withheld`.
 */
const OVERLAP_BYTES = 4096;

type Syntax = 'json' | 'form' | 'other';

/** Sites label these bodies with any type, so their start decides. JSON may follow `)]}'` or a JSONP callback. */
function syntaxOf(start: string): Syntax {
  if (/^(?:\xef\xbb\xbf)?\s*(?:\)\]\}',?\s*|(?:\/\*\*\/\s*)?[\w$.]+\(\s*)?(?:[{[]|$)/.test(start)) return 'json';
  return /^\w+=[^\s<>]*\s*$/.test(start) ? 'form' : 'other';
}

/** The draft of a response's body. No token reaches the disk, not even in an unfinished file. */
export class ScrubbedBody implements BodyDraft {
  readonly draft: Draft;
  lostTokens = false;
  private syntax: Syntax | null = null;
  /** What has not been passed on yet, with one character for each byte. */
  private held = '';
  private isGrant = false;
  private digest: Digest | null = null;

  constructor(dir: string) {
    this.draft = new Draft(dir, 'bodies');
  }

  write(bytes: Uint8Array): void {
    this.pass(asBuffer(bytes), false);
    this.draft.flushIfLarge();
  }

  prepare(sha256: string): Promise<void> | null {
    return this.draft.prepare(this.end()?.sha256 ?? sha256);
  }

  /** Ends the body, and may be called again. Gives the file's digest if it is not that of the bytes that were written. */
  end(): BodyDigest | null {
    if (this.held !== '') this.pass(EMPTY, true);
    return this.lostTokens ? (this.digest as Digest).value : null;
  }

  discard(): void {
    this.draft.discard();
  }

  private pass(bytes: Buffer, isLast: boolean): void {
    if (isLast || this.held.length + bytes.length >= SNIFFED_BYTES) {
      this.syntax ??= syntaxOf((this.held + bytes.toString('latin1', 0, SNIFFED_BYTES)).slice(0, SNIFFED_BYTES));
    }
    if (this.syntax === 'other') {
      // The caller gets the same bytes and may change them, so the draft takes a copy.
      this.draft.add(Buffer.concat([Buffer.from(this.held, 'latin1'), bytes]));
      this.held = '';
      return;
    }
    this.held += bytes.toString('latin1');
    if (!isLast && this.held.length < WINDOW_BYTES) return;
    const clean = this.withoutTokens(this.held);
    this.lostTokens ||= clean !== this.held;
    this.held = isLast ? '' : clean.slice(-OVERLAP_BYTES);
    const passed = Buffer.from(clean.slice(0, clean.length - this.held.length), 'latin1');
    // Most bodies end with their first window and have no token, and those need no second hash.
    if (this.lostTokens || !isLast) this.digest = (this.digest ?? new Digest()).update(passed);
    this.draft.add(passed);
  }

  private withoutTokens(text: string): string {
    const standIn = `$1${WITHHELD}`;
    if (this.syntax === 'form') return text.replace(FORM_TOKEN, standIn);
    this.isGrant ||= GRANT.test(text);
    const clean = text.replace(JSON_TOKEN, standIn).replace(NESTED_TOKEN, standIn);
    return this.isGrant ? clean.replace(BARE_TOKEN, standIn) : clean;
  }
}
