import { extname } from 'node:path';
import { MIMEType } from 'node:util';
import { charsetOf, EMPTY } from '../support/bytes.js';
import { copyOf } from '../support/text.js';

// What a Content-Type says about a body. For the redactor it is a hint, and the bytes have the last word.

interface ContentType {
  /** Such as `text/html`, in lower case. It is empty if the header is missing or malformed. */
  essence: string;
  /** In lower case. */
  charset: string | undefined;
}

/** Never throws. Of a header that was sent twice, and so joined by a comma, it reads the first. */
export function readContentType(header: string | null | undefined): ContentType {
  if (!header) return { essence: '', charset: undefined };
  try {
    const { essence, params } = new MIMEType(header.replace(/,[^"]*$/, ''));
    return { essence, charset: params.get('charset')?.replaceAll("'", '').trim().toLowerCase() };
  } catch {
    return { essence: '', charset: undefined };
  }
}

/** `card` is iCalendar or vCard. `data` is any other format with no quoted-printable of its own, such as a script. */
export type Syntax = 'json' | 'yaml' | 'csv' | 'card' | 'data' | 'text';

export interface MediaType extends ContentType {
  kind: 'text' | 'binary' | 'unknown';
  syntax: Syntax;
}

const TEXT = /^(?:text|message)\/|(?:json|json-seq|jsonl|xml|yaml|javascript|mbox|urlencoded)$/;
const BINARY =
  /^(?:(?:image|audio|video|font)\/|application\/(?:x-)?(?:pdf|zip|gzip|tar|gtar|bzip2|xz|zstd|7z-|rar|wasm|protobuf|msgpack|cbor|java-archive|git-|vnd\.(?:rar|openxml|oasis)))/;

/** The first that matches counts. */
const SYNTAXES: readonly (readonly [Syntax, RegExp])[] = [
  ['json', /[/+]json$/],
  ['yaml', /ya?ml/],
  ['csv', /csv/],
  ['card', /^text\/(?:x-)?(?:v?calendar|vcard|directory)/],
  ['data', /json|xml|separated|script|css|event-stream|urlencoded/],
];

/** A crawl sees the same few Content-Types again and again, and to parse one costs a small page a tenth of its time. */
const parsed = new Map<string, MediaType>();
const MOST_PARSED = 64;

export function parseMediaType(header = ''): MediaType {
  const known = parsed.get(header);
  if (known) return known;
  const { essence, charset } = readContentType(header);
  const kind = TEXT.test(essence) ? 'text' : BINARY.test(essence) ? 'binary' : 'unknown';
  const syntax = SYNTAXES.find(([, pattern]) => pattern.test(essence))?.[0] ?? 'text';
  const type = { essence, charset, kind, syntax } as const;
  if (parsed.size === MOST_PARSED) parsed.clear();
  parsed.set(copyOf(header), type);
  return type;
}

/** Pages, scripts and an API's answers, which are text whatever bytes have strayed into them. */
export function isWebText({ essence }: MediaType): boolean {
  return /(?:html|json|xml|javascript|css|event-stream)$/.test(essence);
}

/** False for a table or a stream of events, in which no line is a mail's. */
export function isPlainText({ syntax, essence }: MediaType): boolean {
  return syntax !== 'csv' && essence !== 'text/event-stream';
}

/** The formats whose syntax changes how they are redacted. */
const TYPES_BY_EXTENSION: Readonly<Record<string, string>> = {
  '.json': 'application/json',
  '.jsonl': 'application/x-ndjson',
  '.ndjson': 'application/x-ndjson',
  '.yaml': 'application/yaml',
  '.yml': 'application/yaml',
  '.csv': 'text/csv',
  '.tsv': 'text/tab-separated-values',
  '.xml': 'application/xml',
  '.rels': 'application/xml',
  '.js': 'text/javascript',
  '.html': 'text/html',
  '.xhtml': 'application/xhtml+xml',
  '.ics': 'text/calendar',
  '.vcf': 'text/vcard',
  '.txt': 'text/plain',
  '.pdf': 'application/pdf',
};

export function typeOfName(path: string): string | undefined {
  return TYPES_BY_EXTENSION[extname(path.toLowerCase().replace(/\.(?:gz|zst)$/, ''))];
}

// The type also tells which usage signals a body can carry. In doubt, it can carry any.

/** A body whose Content-Type is absent or malformed may be HTML too. */
const HTML_TYPES: readonly string[] = ['text/html', 'application/xhtml+xml', ''];

const OTHER_MEDIA: readonly string[] = ['text/', 'audio/', 'video/', 'font/'];
const DOCUMENTS: readonly string[] = ['pdf', 'json', 'xml', 'javascript'];

export function mayBeHtml(contentType: string | undefined): boolean {
  return HTML_TYPES.includes(readContentType(contentType).essence);
}

/** File stores send images under any generic type, so only a type that names something else rules one out. */
export function mayBeImage(contentType: string | undefined): boolean {
  const { essence } = readContentType(contentType);
  if (essence.startsWith('image/')) return true;
  return !OTHER_MEDIA.some((type) => essence.startsWith(type)) && !DOCUMENTS.some((name) => essence.endsWith(name));
}

export function isRsl(contentType: string | undefined): boolean {
  return readContentType(contentType).essence === 'application/rsl+xml';
}

/** The label of a body's charset. Servers call plain ASCII UTF-16 too, but real UTF-16 has a NUL at its `start`. */
export function charsetLabelOf(contentType: string | undefined, start: Uint8Array): string | undefined {
  const { charset } = readContentType(contentType);
  return !start.includes(0) && charsetOf(EMPTY, charset).startsWith('UTF-16') ? undefined : charset;
}
