import { MAX_ROBOTS_BYTES } from '../../robots/parse.js';
import { asBuffer } from '../../support/bytes.js';
import { pathAndQuery } from '../../support/url.js';
import type { FileAnswer } from './cache.js';
import { ParsedFile } from './cache.js';

// The files that a site publishes beside robots.txt, such as /ai.txt, as the gate holds them.

/** What came of asking for a side file. The set is open: a later release may add to it. */
export type SideFileOutcome =
  | 'read'
  | 'absent'
  | 'not-fetched'
  | 'deadline'
  | 'html-page'
  | 'too-large'
  | 'too-many-redirects'
  | 'invalid'
  | 'failed';

/** A file that a site publishes beside robots.txt. */
export interface SideFile {
  url: string;
  /** True only for a file that was there and was read whole. */
  ok: boolean;
  /** Of the last answer. Null if none came. */
  status: number | null;
  outcome: SideFileOutcome;
  /** Why it is not `ok`, in words. */
  detail: string | null;
  /** Its size, with addresses withheld. Null unless `ok`. */
  bytes: number | null;
  /** Null if no answer came. */
  fetchedAt: string | null;
}

export interface SideFileKind {
  path: string;
  /** How a real one starts. It tells a file that is only mislabelled as HTML from a fallback page. */
  opening: RegExp;
  /** For a format whose parser reads less than the limit of all side files. */
  mostBytes?: number;
}

export const FIELD_OR_COMMENT: RegExp = /^\s*(?:#|[\w-]+:|-----BEGIN PGP)/;

export const TDMREP: SideFileKind = { path: '/.well-known/tdmrep.json', opening: /^\s*\[/ };
/** Spawning's. `/.well-known/ai.txt` is another format, which we do not interpret. */
export const AI_TXT: SideFileKind = { path: '/ai.txt', opening: FIELD_OR_COMMENT, mostBytes: MAX_ROBOTS_BYTES };

/** Whether a URL is that of a side file which holds signals. An archive keeps these, as it keeps robots.txt. */
export function holdsSignals({ pathname }: URL): boolean {
  return pathname === TDMREP.path || pathname === AI_TXT.path;
}

export interface SideFileAnswer extends FileAnswer {
  outcome: SideFileOutcome;
  /** Its size as it came. `bytes` holds its text as UTF-8. */
  size: number | null;
  /** The file is, or redirects to, this page, which was not yet allowed and so not requested. It is a `pageKey`. */
  stoppedAt?: string;
}

/** The scheme is left out, since a redirect to https leads to the same page. */
export function pageKey(url: URL): string {
  return url.host + pathAndQuery(url);
}

export function withoutFile(outcome: SideFileOutcome, problem: string, status: number | null): SideFileAnswer {
  return { status, bytes: null, problem, fetchedAt: Date.now(), outcome, size: null };
}

export class ParsedSideFile extends ParsedFile<SideFileAnswer> {
  readonly size: number;
  readonly file: SideFile;
  /** Null unless the file is `ok`. */
  readonly text: string | null;

  constructor(url: string, answer: SideFileAnswer, expiresAt: number) {
    super(answer, expiresAt);
    const { status, bytes, problem: detail, outcome, size, stoppedAt = '' } = answer;
    const fetchedAt = status === null ? null : new Date(answer.fetchedAt).toISOString();
    this.file = { url, ok: outcome === 'read', status, outcome, detail, bytes: size, fetchedAt };
    this.text = bytes && asBuffer(bytes).toString();
    // The bytes, and any text at two bytes a character.
    this.size = 1024 + 3 * (bytes?.length ?? 0) + 2 * ((detail?.length ?? 0) + stoppedAt.length);
  }

  /** False if the download stopped short of a redirect to another page. For this page it can go on, so it is made again. */
  holdsFor(page: URL): boolean {
    const { stoppedAt } = this.answer;
    return stoppedAt === undefined || stoppedAt === pageKey(page);
  }
}
