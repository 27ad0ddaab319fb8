import { createHash, randomUUID } from 'node:crypto';
import { STATUS_CODES } from 'node:http';
import { type HeaderMap, hasBody, headerPairs, withoutHeaders, withoutStale } from '../http/message.js';
import { VERSION } from '../identity/identity.js';
import { EMPTY } from '../support/bytes.js';
import { copyOf } from '../support/text.js';
import { type Content, openContent, readContent, readHeaders } from './kept-files.js';
import { ArchiveError } from './layout.js';
import type { ArchiveRow } from './types.js';
import type { View } from './view.js';

// An archive as WARC 1.1 (ISO 28500:2017), the format that web archives exchange.

const CRLF = '\r\n';
const OF_THE_CONNECTION = /^(?:transfer-encoding|content-length|trailer)$/;
const BASE32 = 'ABCDEFGHIJKLMNOPQRSTUVWXYZ234567';

/** One record's bytes. It can be read once. */
type WarcRecord = AsyncIterable<Uint8Array>;

type Fields = [name: string, value: string | number | false][];

/** A site's text must not begin a line of its own. */
function formatFields(fields: Fields): string {
  return fields
    .map(([name, value]) => (value === false ? '' : `${name}: ${value}`.replace(/[\r\n]/g, ' ') + CRLF))
    .join('');
}

/** In base 32, which the standard recommends and every reader knows. */
function labelledDigest(hex: string): string {
  const bits = [...hex].map((digit) => Number.parseInt(digit, 16).toString(2).padStart(4, '0')).join('');
  return `sha256:${bits.replace(/.{1,5}/g, (group) => BASE32.charAt(Number.parseInt(group.padEnd(5, '0'), 2)))}====`;
}

async function* blockOf(head: Buffer, content: Content | null): AsyncIterable<Uint8Array> {
  yield head;
  const body = content ? openContent(content) : EMPTY;
  yield* body instanceof Uint8Array ? [body] : body;
}

const newId = (): string => `<urn:uuid:${randomUUID()}>`;

async function* record(fields: Fields, head: Buffer, content: Content | null, id = newId()): WarcRecord {
  const hash = createHash('sha256');
  for await (const chunk of blockOf(head, content)) hash.update(chunk);
  const own: Fields = [
    ['WARC-Record-ID', id],
    ['WARC-Block-Digest', labelledDigest(hash.digest('hex'))],
    ['Content-Length', head.length + (content?.size ?? 0)],
  ];
  yield Buffer.from(`WARC/1.1${CRLF}${formatFields([...fields, ...own])}${CRLF}`);
  yield* blockOf(head, content);
  yield Buffer.from(CRLF + CRLF);
}

function warcinfo(): WarcRecord {
  const info = formatFields([
    ['software', `gated-fetch/${VERSION}`],
    ['format', 'WARC File Format 1.1'],
    ['description', 'Bodies are decoded, and redacted unless their run had that off. URLs and headers are scrubbed.'],
  ]);
  const fields: Fields = [
    ['WARC-Type', 'warcinfo'],
    ['WARC-Date', new Date().toISOString()],
    ['Content-Type', 'application/warc-fields'],
  ];
  return record(fields, Buffer.from(info), null);
}

/** The kept body is decoded and redacted, so the headers that described the site's bytes give way to its length. */
function response(row: ArchiveRow, id: string, headers: HeaderMap, content: Content | null): WarcRecord {
  const status = row.revalidated ? 200 : (row.status ?? 0);
  const pairs = headerPairs(withoutHeaders(withoutStale(headers), OF_THE_CONNECTION));
  const length: Fields = hasBody(row.method, status) ? [['content-length', content?.size ?? 0]] : [];
  const head = `HTTP/1.1 ${status} ${STATUS_CODES[status] ?? ''}${CRLF}${formatFields([...pairs, ...length])}${CRLF}`;
  const fields: Fields = [
    ['WARC-Type', 'response'],
    ['WARC-Date', row.time],
    ['WARC-Target-URI', row.url],
    ['WARC-Payload-Digest', labelledDigest(row.kept?.sha256 ?? createHash('sha256').digest('hex'))],
    ['WARC-Truncated', !row.complete && (row.error ? 'disconnect' : 'unspecified')],
    ['Content-Type', 'application/http; msgtype=response'],
  ];
  return record(fields, Buffer.from(head, 'latin1'), content, id);
}

/** An archive keeps no request's body, and of its headers only the User-Agent. */
function request({ method, url, time, userAgent }: ArchiveRow, responseId: string): WarcRecord {
  const [, host = '', target = '/'] = /^\w+:\/\/([^/]*)(.*)/.exec(url) ?? [];
  const headers = formatFields([
    ['host', host],
    ['user-agent', userAgent],
  ]);
  const fields: Fields = [
    ['WARC-Type', 'request'],
    ['WARC-Date', time],
    ['WARC-Target-URI', url],
    ['WARC-Concurrent-To', responseId],
    ['Content-Type', 'application/http; msgtype=request'],
  ];
  return record(fields, Buffer.from(`${method} ${target} HTTP/1.1${CRLF}${headers}${CRLF}`, 'latin1'), null);
}

/** An answer with no body would pass for an empty page, unless it is a redirect or an error of robots.txt. */
function isExported({ kind, outcome, method, status, kept, notKept, erased, revalidated }: ArchiveRow): boolean {
  if (erased || status === null || method === 'HEAD' || outcome.startsWith('from ')) return false;
  if (kept || kind === 'redirect') return true;
  return !notKept && !revalidated && (kind === 'robots' || !hasBody(method, status));
}

const requestLineOf = ({ method, url }: ArchiveRow): string => `${method} ${url}`;

/** The methods and URLs that were sent with different bodies. Their request records would be the same. */
async function ambiguousRequests(view: View): Promise<Set<string>> {
  const [bodies, ambiguous] = [new Map<string, string>(), new Set<string>()];
  view.erasures.current();
  for await (const { cells, line } of view.entries()) {
    const row = (cells.method !== 'GET' || cells.request_body_key) && view.rowOf(cells, line);
    if (!row || !isExported(row)) continue;
    // Where the log has no key of the body, as in format 1, any two may have differed.
    const [name, body] = [copyOf(requestLineOf(row)), copyOf(cells.request_body_key || row.check)];
    if ((bodies.get(name) ?? body) !== body) ambiguous.add(name);
    bodies.set(name, body);
  }
  return ambiguous;
}

/**
 * A response record and a request record for each answer that is kept. A revalidated page comes whole, as the 200 that
 * its caller got. `onLeftOut` hears of each answer that a replay tool would give for the wrong request.
 */
export async function* warcRecords(view: View, onLeftOut: () => void): AsyncIterable<WarcRecord> {
  yield warcinfo();
  try {
    const ambiguous = await ambiguousRequests(view);
    for await (const row of view.rows()) {
      const headers = isExported(row) && (await readHeaders(view.dir, row));
      if (!headers) continue;
      if (ambiguous.has(requestLineOf(row))) {
        onLeftOut();
        continue;
      }
      const id = newId();
      yield response(row, id, headers, await readContent(view.dir, row));
      yield request(row, id);
    }
  } catch (error) {
    throw new ArchiveError('read', view.dir, error);
  }
}
