import { isRsl, mayBeImage } from '../redact/media-type.js';
import { nameOfToken, STAR } from '../robots/parse.js';
import { wireUrl } from '../support/url.js';
import { allTokens, type Tokens, tdmStatements } from './site-files.js';
import {
  contentSignalStatement,
  contentUsageStatement,
  licenseStatements,
  RESERVED_BY_LICENSE,
  ROBOTS_TAGS,
  ROBOTS_TAGS_ON_IMAGES,
  ROBOTS_TAGS_WITH_VALUES,
  readContentSignal,
  readContentUsage,
  statementOf,
  tooLargeStatement,
} from './statement.js';
import type { Attributes } from './tags.js';
import { MORE_TAGS, MOST_TAG_CHARACTERS, type Tag } from './tags.js';
import { type Statement, USES } from './types.js';

// What a response says about its own use, in its headers and its tags.

const EVERY_BOT: readonly string[] = ['robots', STAR];
/** A prefix such as `googlebot:`. A colon before a digit belongs to a date or a number, as in `max-snippet:0`. */
const PREFIX = /^([a-z][\w.-]*|\*):(?!\d)/;

interface TagContext {
  tokens: readonly string[];
  isImage: boolean;
}

/** Which of our tokens `name` means: `*` if it means every bot, and undefined if it means another bot. */
function addressee(name: string, tokens: readonly string[]): string | undefined {
  return EVERY_BOT.includes(name) ? STAR : tokens.find((token) => nameOfToken(token) === name);
}

/**
 * One `X-Robots-Tag` line, or the content of a meta tag called `name`. A prefix such as `otherbot:` covers
 * the rest of its line, so lines that have been joined cannot be read.
 */
function robotsTagStatements(text: string, name: string, content: string, context: TagContext): Statement[] {
  let bot = addressee(name, context.tokens);
  if (bot === undefined) return [];
  const vocabulary = context.isImage ? ROBOTS_TAGS_ON_IMAGES : ROBOTS_TAGS;
  const uses: Record<string, boolean> = {};
  let group: string | null = null;
  // Directives should be separated by commas, but sites use spaces and semicolons too.
  for (let value of content.toLowerCase().replace(/\s+/g, ' ').replace(/ ?: ?/g, ':').split(/[ ,;]/)) {
    const [prefix, named] = PREFIX.exec(value) ?? [];
    if (named && !ROBOTS_TAGS_WITH_VALUES.has(named)) {
      bot = addressee(named, context.tokens);
      value = value.slice(prefix?.length);
    }
    if (bot === undefined || !vocabulary.has(value)) continue;
    uses[value] = false;
    if (bot !== STAR) group = bot;
  }
  const reserved = Object.keys(uses).flatMap((value) => vocabulary.get(value) ?? []);
  return reserved.length > 0 ? [statementOf('robots-tag', { text, group, uses }, reserved)] : [];
}

/** One link of a `Link` header, such as `</a.xml>; rel=license`. https://www.rfc-editor.org/rfc/rfc8288#section-3 */
const LINK = /<([^<>]*)>((?:"(?:[^"\\]|\\.)*"?|[^",<])*)/g;
const PARAMETER = /;\s*([\w*-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"?|([^\s;]*))/g;

function isRslLink({ rel = '', type }: Attributes): boolean {
  return /(?:^|\s)license(?:\s|$)/i.test(rel) && isRsl(type);
}

function licensesInHeader(header: string, page: URL): Statement[] {
  return [...header.matchAll(LINK)].flatMap(([link, href = '', rest = '']) => {
    const parameters = [...rest.matchAll(PARAMETER)].map(([, key = '', quoted, bare]) => [
      key.toLowerCase(),
      quoted ?? bare,
    ]);
    return isRslLink(Object.fromEntries(parameters))
      ? licenseStatements(href, { text: `Link: ${link.trim()}` }, page)
      : [];
  });
}

/** The terms of an inline licence are published at the page's own URL. */
function licensesInTags(tags: readonly Tag[], page: URL): Statement[] {
  const baseHref = tags.find(({ name }) => name === 'base')?.attributes.href;
  const base = (baseHref && URL.parse(baseHref, page.href)) || page;
  return tags.flatMap(({ name, attributes }) => {
    if (name === 'script') {
      const fields = { text: '<script type="application/rsl+xml">', terms: wireUrl(page) };
      return statementOf('license', fields, RESERVED_BY_LICENSE);
    }
    if (name !== 'link' || !isRslLink(attributes)) return [];
    const { href = '' } = attributes;
    return licenseStatements(href, { text: `<link rel="license" type="application/rsl+xml" href="${href}">` }, base);
  });
}

/** A response, as far as it can carry signals. */
export interface Page {
  url: URL;
  /** By lower-case name. A repeated header is an array. */
  headers: Readonly<Record<string, string | readonly string[] | undefined>>;
  /** From `TagReader` or `readTags`. */
  tags: readonly Tag[];
}

interface Meta {
  /** In lower case. */
  name: string;
  content: string;
}

const PREFERENCE_HEADERS = [
  { field: 'Content-Signal', read: readContentSignal, state: contentSignalStatement },
  { field: 'Content-Usage', read: readContentUsage, state: contentUsageStatement },
];

function headerLines({ headers }: Page, name: string): readonly string[] {
  const value = headers[name] ?? [];
  return typeof value === 'string' ? [value] : value;
}

function metasOf({ tags }: Page): Meta[] {
  return tags.flatMap(({ name: element, attributes: { name, content } }) =>
    element === 'meta' && name && content ? { name: name.trim().toLowerCase(), content } : [],
  );
}

function preferences(page: Page): Statement[] {
  return PREFERENCE_HEADERS.flatMap(({ field, read, state }) => {
    const value = headerLines(page, field.toLowerCase()).join(', ');
    const found = value === '' ? null : read(value);
    return found?.size ? state(found, { text: `${field}: ${value}` }) : [];
  });
}

/** A meta tag overrides the header. Where either is repeated, 1 beats 0. */
function tdmRep(page: Page, metas: readonly Meta[]): Statement[] {
  const inTags = (wanted: string): string[] =>
    metas.filter(({ name }) => name === wanted).map(({ content }) => content.trim());
  const strictest = (values: readonly string[]): string | undefined =>
    ['1', '0'].find((wanted) => values.some((value) => value.trim() === wanted));
  const value =
    strictest(inTags('tdm-reservation')) ?? strictest(headerLines(page, 'tdm-reservation').join().split(','));
  return tdmStatements(value, inTags('tdm-policy')[0] ?? headerLines(page, 'tdm-policy')[0]);
}

function robotsTags(page: Page, metas: readonly Meta[], identity: Tokens): Statement[] {
  const tokens = allTokens(identity);
  const contentType = headerLines(page, 'content-type')[0];
  return [
    ...headerLines(page, 'x-robots-tag').flatMap((line) =>
      robotsTagStatements(`X-Robots-Tag: ${line}`, 'robots', line, { tokens, isImage: mayBeImage(contentType) }),
    ),
    ...metas.flatMap(({ name, content }) =>
      robotsTagStatements(`<meta name="${name}" content="${content}">`, name, content, { tokens, isImage: false }),
    ),
  ];
}

const TOO_MANY_TAGS = tooLargeStatement(
  `the page has more than ${MOST_TAG_CHARACTERS} characters of tags with signals`,
  [...USES, 'keep'],
);

/** What a page's own headers and tags say to a collector. */
export function pageStatements(page: Page, identity: Tokens): Statement[] {
  const metas = metasOf(page);
  return [
    ...preferences(page),
    ...tdmRep(page, metas),
    ...robotsTags(page, metas, identity),
    ...headerLines(page, 'link').flatMap((line) => licensesInHeader(line, page.url)),
    ...licensesInTags(page.tags, page.url),
    ...(page.tags.at(-1) === MORE_TAGS ? [TOO_MANY_TAGS] : []),
  ];
}
