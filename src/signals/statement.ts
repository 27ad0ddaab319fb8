import { type Dictionary, parseDictionary, Token } from 'structured-headers';
import { CRAWLERS } from '../identity/crawlers.js';
import { clipped } from '../support/text.js';
import { isHttp } from '../support/url.js';
import { type Keep, type Purpose, type Statement, USES, type UsageSignal } from './types.js';

// What the words of each format reserve, and how statements are made, combined and described.

/** What each word of a format reserves. These are tables because the drafts still change their words. */
type Vocabulary = ReadonlyMap<string, readonly Purpose[]>;

/** The keys of robots.txt lines, in lower case. */
export const SIGNAL_FIELDS: ReadonlyMap<string, 'content-signal' | 'content-usage' | 'license'> = new Map([
  ['content-signal', 'content-signal'],
  ['content-signals', 'content-signal'],
  ['content-usage', 'content-usage'],
  ['license', 'license'],
]);

interface ContentSignalKey {
  purpose: Purpose;
  permitting: readonly string[];
  /** The strictest comes first. */
  reserving: readonly string[];
}

export const CONTENT_SIGNAL_KEYS: ReadonlyMap<string, ContentSignalKey> = new Map([
  ['search', { purpose: 'search', permitting: ['yes'], reserving: ['no'] }],
  ['ai-input', { purpose: 'ai-input', permitting: ['yes'], reserving: ['no'] }],
  ['ai-train', { purpose: 'ai-train', permitting: ['yes'], reserving: ['no'] }],
  ['use', { purpose: 'keep', permitting: ['full'], reserving: ['immediate', 'reference'] }],
]);

/** `use=immediate` allows a page to be read now, and a model that is trained on it would use it later. */
const RESERVED_BY_IMMEDIATE_USE: readonly Purpose[] = ['ai-train'];

/** Whether each value of a Content-Usage label permits. */
export const CONTENT_USAGE_VALUES: ReadonlyMap<string, boolean> = new Map([
  ['y', true],
  ['n', false],
]);

export const CONTENT_USAGE_LABELS: Vocabulary = new Map<string, readonly Purpose[]>([
  ['train-ai', ['ai-train']],
  ['ai-use', ['ai-input']],
  ['search', ['search']],
  // Sites wrote their files against earlier drafts too.
  ['tdm', USES],
  ['all', USES],
  ['bots', USES],
  ['ai', ['ai-train']],
  ['genai', ['ai-train']],
  ['train-genai', ['ai-train']],
  ['inference', ['ai-input']],
  ['ai-output', ['ai-input']],
]);

// The formats below name no use, so what they reserve is our own cautious reading.

export const ROBOTS_TAGS: Vocabulary = new Map([
  ['noai', ['ai-train', 'ai-input', 'keep']],
  ['noml', ['ai-train', 'ai-input']],
  ['noimageai', ['keep']],
  ['noarchive', ['ai-train', 'keep']],
  ['nosnippet', ['ai-input']],
  ['max-snippet:0', ['ai-input']],
  ['noindex', ['search']],
  ['none', ['search']],
]);

export const ROBOTS_TAGS_ON_IMAGES: Vocabulary = new Map([...ROBOTS_TAGS, ['noimageai', ['ai-train', 'keep']]]);

/** These directives take a value after a colon, so they must not be mistaken for a `botname:` prefix. */
export const ROBOTS_TAGS_WITH_VALUES: ReadonlySet<string> = new Set([
  'max-snippet',
  'max-image-preview',
  'max-video-preview',
  'unavailable_after',
]);

export const RESERVED_BY_TDMREP: readonly Purpose[] = ['ai-train', 'ai-input', 'keep'];
export const RESERVED_BY_AI_TXT: readonly Purpose[] = ['ai-train'];
export const RESERVED_BY_LICENSE: readonly Purpose[] = ['ai-train', 'ai-input'];

/**
 * Diffbot is often listed with these, but does not crawl for training.
 * https://docs.diffbot.com/docs/does-crawl-respect-robotstxt
 */
export const TRAINING_CRAWLERS: readonly string[] = [
  ...CRAWLERS.filter(({ purpose }) => purpose.startsWith('training')).map(({ token }) => token),
  'anthropic-ai',
  'FacebookBot',
  'cohere-training-data-crawler',
];

export const ARCHIVING_CRAWLERS: readonly string[] = ['ia_archiver', 'archive.org_bot'];

/** How a statement is written, and where. */
export type Source = Pick<UsageSignal, 'text'> & Partial<Pick<UsageSignal, 'line' | 'group' | 'path'>>;

export function statementOf(
  kind: UsageSignal['kind'],
  fields: Source & Partial<Pick<UsageSignal, 'uses' | 'terms'>>,
  reserved: readonly Purpose[],
): Statement {
  const { text, line = null, group = null, path = null, uses = {}, terms = null } = fields;
  const reserves = reserved.length > 0 || Object.values(uses).includes(false);
  return { signal: { kind, text, line, group, path, uses, terms, reserves }, reserved };
}

/** We do not fetch an RSL licence, so we assume that it restricts use. A link with no http(s) URL is ignored. */
export function licenseStatements(href: string, source: Source, base?: URL): Statement[] {
  const url = href.trim() === '' ? null : URL.parse(href, base?.href);
  if (!url || !isHttp(url)) return [];
  return [statementOf('license', { ...source, terms: base ? url.href : href }, RESERVED_BY_LICENSE)];
}

/** Statements that were not read could say anything, so they reserve all that their format can. */
export function tooLargeStatement(why: string, reserved: readonly Purpose[]): Statement {
  return statementOf('too-large', { text: why }, reserved);
}

function isAccepted({ kind, terms }: UsageSignal, licenses: readonly string[]): boolean {
  const href = kind === 'license' && terms !== null && new URL(terms).href;
  return href !== false && licenses.some((license) => new URL(license).href === href);
}

/** The first signal that reserves one of `purposes`. A reservation in any format wins. */
export function findReservation(
  statements: readonly Statement[],
  purposes: readonly Purpose[],
  acceptedLicenses: readonly string[] = [],
): UsageSignal | null {
  const found = statements.find(
    ({ signal, reserved }) =>
      reserved.some((purpose) => purposes.includes(purpose)) && !isAccepted(signal, acceptedLicenses),
  );
  return found?.signal ?? null;
}

export function decideKeep(statements: readonly Statement[]): Keep {
  const signal = findReservation(statements, ['keep']);
  return { allowed: signal === null, signal };
}

/** The statements of a site's files and of one page together. The page's TDMRep overrides the file's. */
export function combine(ofSite: readonly Statement[], ofPage: readonly Statement[]): Statement[] {
  const isTdm = ({ signal }: Statement): boolean => signal.kind === 'tdmrep';
  return [...(ofPage.some(isTdm) ? ofSite.filter((statement) => !isTdm(statement)) : ofSite), ...ofPage];
}

const LONGEST_TEXT_SHOWN = 500;

/** Where a signal stands, like `robots.txt line 2`. Null for a page's own header or tag. */
export function placeOf({ kind, line, path }: UsageSignal): string | null {
  if (line !== null) return `${kind === 'ai-txt' ? 'ai.txt' : 'robots.txt'} line ${line}`;
  return path === null ? null : 'tdmrep.json';
}

/** Like `"Content-Signal: ai-train=no" (robots.txt line 2, group *) reserves ai-train`. */
export function describeReservation(signal: UsageSignal, use: string): string {
  if (signal.kind === 'too-large') return `${signal.text}, too much to read, so it may reserve ${use}`;
  const place = placeOf(signal);
  const group = signal.group === null ? '' : `, group ${signal.group}`;
  return `"${clipped(signal.text, LONGEST_TEXT_SHOWN)}"${place ? ` (${place}${group})` : ''} reserves ${use}`;
}

// Content-Signal and Content-Usage, two lists of preferences that stand in robots.txt or in a header.

/** The value of each known key that a line names. */
export type Preferences = ReadonlyMap<string, string>;

const PAIR = /(?<![\w-])([\w-]+)\s*=\s*([\w-]+)/g;

/** `search=yes, ai-train=no`. The policy gives no grammar, so case and separators are free, and the strictest wins. */
export function readContentSignal(text: string): Preferences {
  const pairs = new Set([...text.toLowerCase().matchAll(PAIR)].map(([, key, value]) => `${key}=${value}`));
  const preferences = new Map<string, string>();
  for (const [key, { reserving, permitting }] of CONTENT_SIGNAL_KEYS) {
    const strictest = [...reserving, ...permitting].find((value) => pairs.has(`${key}=${value}`));
    if (strictest) preferences.set(key, strictest);
  }
  return preferences;
}

export function contentSignalStatement(preferences: Preferences, source: Source): Statement {
  const reserved = preferences.get('use') === 'immediate' ? [...RESERVED_BY_IMMEDIATE_USE] : [];
  const uses: Record<string, boolean> = {};
  for (const [key, { purpose, permitting }] of CONTENT_SIGNAL_KEYS) {
    const value = preferences.get(key);
    if (value === undefined) continue;
    if (!permitting.includes(value)) reserved.push(purpose);
    // `use=` names no use: it says how long a body may be held.
    if (purpose !== 'keep') uses[key] = permitting.includes(value);
  }
  return statementOf('content-signal', { ...source, uses }, reserved);
}

function dictionaryOf(text: string): Dictionary {
  try {
    return parseDictionary(text.trim());
  } catch {
    // A syntax error voids the statement.
    return new Map();
  }
}

/**
 * `train-ai=n, search=y`, a structured dictionary: https://www.rfc-editor.org/rfc/rfc9651#section-3.2
 * Unknown labels, other values and parameters are skipped.
 */
export function readContentUsage(text: string): Preferences {
  const preferences = new Map<string, string>();
  for (const [label, [value]] of dictionaryOf(text)) {
    const isKnown =
      value instanceof Token && CONTENT_USAGE_VALUES.has(String(value)) && CONTENT_USAGE_LABELS.has(label);
    if (isKnown) preferences.set(label, String(value));
  }
  return preferences;
}

/** As the drafts have it, a label for one use overrides a label for all: `bots=n, search=y` permits search. */
function isReserved(use: Purpose, permits: Readonly<Record<string, boolean>>): boolean {
  const covering = Object.keys(permits).filter((label) => CONTENT_USAGE_LABELS.get(label)?.includes(use));
  const specific = covering.filter((label) => CONTENT_USAGE_LABELS.get(label)?.length === 1);
  return (specific.length > 0 ? specific : covering).some((label) => !permits[label]);
}

export function contentUsageStatement(preferences: Preferences, source: Source): Statement {
  const uses = Object.fromEntries(
    [...preferences].map(([label, value]) => [label, CONTENT_USAGE_VALUES.get(value) === true]),
  );
  const reserved = USES.filter((use) => isReserved(use, uses));
  return statementOf('content-usage', { ...source, uses }, reserved);
}
