import { createGate } from '../../create-gate.js';
import type { Downloaded } from '../../gate/download.js';
import { MOST_TEXT_BYTES, textOf } from '../../gate/download.js';
import { type Gatekeeper, keeperOf } from '../../gate/gatekeeper.js';
import { scrubText } from '../../gate/scrub.js';
import type { Gate } from '../../gate/types.js';
import { toStream } from '../../http/body.js';
import { firstHeader } from '../../http/message.js';
import { MOST_REDIRECTS, RedirectError } from '../../http/redirects.js';
import { isPdf } from '../../redact/formats/table.js';
import { mayBeHtml, readContentType } from '../../redact/media-type.js';
import { pageStatements } from '../../signals/page.js';
import { combine } from '../../signals/statement.js';
import { type Tag, TagReader } from '../../signals/tags.js';
import type { UsageSignal } from '../../signals/types.js';
import { createPause, type Pause } from '../../support/async.js';
import { EMPTY } from '../../support/bytes.js';
import { aSignal, type Check, checkFields, oneOf } from '../../support/expect.js';
import { printable } from '../../support/text.js';
import { parseHttpUrl, wireUrl } from '../../support/url.js';
import { siteStatements } from '../../uses/judge.js';
import { decodePage } from './charset.js';
import { type Converted, toMarkdown } from './markdown.js';
import { refreshTarget } from './refresh.js';
import { readTree } from './tree.js';

// The entry `gated-fetch/page`. It requests a page, turns the body into text, redacts that once more, and lists its
// signals.

export type { UsageSignal };

export type PageFormat = 'markdown' | 'html';

export interface Page {
  /** After any redirects. */
  url: string;
  status: number;
  contentType: string | null;
  title: string | null;
  text: string;
  /** What the site's files and the page itself say about its use. */
  signals: UsageSignal[];
  /** The page went on past a limit, so `text` is only its start. */
  truncated: boolean;
}

const ACCEPT: Record<PageFormat, string> = {
  markdown: 'text/markdown, text/html;q=0.9, */*;q=0.8',
  html: 'text/html, */*;q=0.8',
};

/** A part of a PDF cannot be read, so a larger one is an error. */
const MOST_PDF_BYTES = 32 * 1024 * 1024;
const NO_PDF_TEXT = 'This PDF has no text. Its pages may be scanned images.';

/** Its first heading, or the title in its front matter. */
const MARKDOWN_TITLE = /^(?:title:|#) +["']?(.{0,999}[^\s"'])/m;

const SLICE_BYTES = 32 * 1024;

async function* slicesOf(bytes: Buffer, pause: Pause): AsyncIterable<Buffer> {
  for (let at = 0; at < bytes.length; at += SLICE_BYTES) {
    await pause();
    yield bytes.subarray(at, at + SLICE_BYTES);
  }
}

/** One byte past the limit shows that the body went on. Many PDFs come under another type, so the bytes decide. */
async function bytesOf({ body }: Downloaded): Promise<Buffer> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  let limit = MOST_TEXT_BYTES;
  for await (const chunk of toStream(body ?? EMPTY)) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > limit && isPdf(Buffer.concat(chunks, SLICE_BYTES))) limit = MOST_PDF_BYTES;
    if (size > limit) break;
  }
  return Buffer.concat(chunks, Math.min(size, limit + 1));
}

interface Content extends Converted {
  /** The media type of `text`. */
  essence: string;
  tags: readonly Tag[];
  /** Where the page sends its visitor on to. */
  refresh?: URL | null;
}

function unreadable({ url }: Downloaded, why: string): Error {
  return new Error(printable(`${scrubText(wireUrl(url))} ${why}`));
}

async function pdfContent(response: Downloaded, bytes: Buffer, signal: AbortSignal | undefined): Promise<Content> {
  if (bytes.length > MOST_PDF_BYTES) throw unreadable(response, `is a PDF of more than ${MOST_PDF_BYTES} bytes`);
  const { pdfText } = await import('../../redact/formats/pdf/index.js');
  const whole = (await pdfText(bytes, signal)).trim() || NO_PDF_TEXT;
  const text = whole.slice(0, MOST_TEXT_BYTES);
  return { title: null, text, essence: 'text/plain', tags: [], truncated: text.length < whole.length };
}

/** A body that is not HTML is the same in both formats. */
async function textContent(
  response: Downloaded,
  read: Buffer,
  format: PageFormat,
  placeholder: string | undefined,
  pause: Pause,
): Promise<Content> {
  const contentType = firstHeader(response.headers, 'content-type');
  const { essence } = readContentType(contentType);
  const [bytes, truncated] = [read.subarray(0, MOST_TEXT_BYTES), read.length > MOST_TEXT_BYTES];
  if (textOf(bytes.subarray(0, SLICE_BYTES), contentType).text === null) {
    throw unreadable(response, `is not text (${essence || 'no Content-Type'})`);
  }
  const text = await decodePage({ bytes, contentType, truncated, placeholder }, pause);
  if (!(essence ? mayBeHtml(essence) : text.trimStart().startsWith('<'))) {
    const title = (essence.endsWith('markdown') && MARKDOWN_TITLE.exec(text.slice(0, SLICE_BYTES))?.[1]) || null;
    return { title, text, essence: essence || 'text/plain', tags: [], truncated };
  }

  const reader = new TagReader(contentType);
  for await (const slice of slicesOf(bytes, pause)) reader.write(slice);
  const { tags } = reader;
  const [tree, url] = [await readTree(text, pause), new URL(wireUrl(response.url))];
  const refresh = refreshTarget(response, tree);
  if (format === 'html') return { title: tree.title, text, essence: 'text/html', tags, truncated, refresh };
  const markdown = await toMarkdown(tree, url, pause);
  return { ...markdown, essence: 'text/markdown', tags, truncated: truncated || markdown.truncated, refresh };
}

/** Requests a page and converts it. A page that only sends its visitor on counts as one more redirect. */
async function followRefreshes(
  keeper: Gatekeeper,
  first: URL,
  format: PageFormat,
  signal: AbortSignal | undefined,
): Promise<[Downloaded, Content]> {
  const headers = { accept: ACCEPT[format], 'accept-encoding': 'gzip, deflate, br' };
  const hops: string[] = [];
  const beforeHop = (hop: URL): void => {
    if (hops.length > MOST_REDIRECTS) throw new RedirectError(MOST_REDIRECTS);
    hops.push(wireUrl(hop));
  };
  for (let url = first; ; ) {
    // Not by `gate.fetch`, whose `Headers` joins the lines of `X-Robots-Tag`, and so loses whom each addresses.
    const [response, bytes] = await keeper.download(
      url,
      { signal, headers, redirects: [...hops], beforeHop },
      async (answer) => [answer, await bytesOf(answer)] as const,
    );
    const content = await (isPdf(bytes)
      ? pdfContent(response, bytes, signal)
      : textContent(response, bytes, format, keeper.settings.redact?.placeholder, createPause(signal)));
    if (!content.refresh) return [response, content];
    url = content.refresh;
  }
}

/** Converting joins text that tags kept apart, and resolves links against the URL, so it can make an address. */
async function redactAgain(
  { settings }: Gatekeeper,
  page: URL,
  text: string,
  essence: string,
  pause: Pause,
): Promise<string> {
  const redactor = settings.createRedactor?.(`${essence}; charset=utf-8`, { issued: settings.issued.issuerFor(page) });
  if (!redactor) return text;
  const parts: Uint8Array[] = [];
  for await (const slice of slicesOf(Buffer.from(text), pause)) parts.push(await redactor.write(slice));
  parts.push(await redactor.end());
  return Buffer.concat(parts).toString();
}

/** The side files count where the gate has had to read them. A refused crawler is for the crawl policy to list. */
async function signalsOf(
  keeper: Gatekeeper,
  response: Downloaded,
  tags: readonly Tag[],
  signal: AbortSignal | undefined,
): Promise<UsageSignal[]> {
  const { settings } = keeper;
  const { headers } = response;
  // A site's files name the true path, and not one with a stand-in.
  const url = new URL(settings.issued.restore(response.url.href).url);
  const files = await keeper.siteFiles();
  const robots = settings.exempt.has(url.origin) ? null : await files.readRobots(url.origin, { signal });
  const ofSite = robots ? (await siteStatements({ settings, files }, url, robots, { signal })).statements : [];
  return combine(ofSite, pageStatements({ url, headers, tags }, settings.identity))
    .map((statement) => statement.signal)
    .filter(({ kind }) => kind !== 'crawler-refused');
}

export interface ReadPageOptions {
  /**
   * A gate from `createGate`, which is left open. The default gate connects to public addresses only.
   * @example readPage(url, { gate: createGate({ agent: 'TideAgent/1.0', publicOnly: true }) })
   */
  gate?: Gate | undefined;
  /**
   * `markdown`, the default, gives the main content. `html` gives the whole markup.
   * @example readPage(url, { format: 'html' })
   */
  format?: PageFormat | undefined;
  /**
   * Stops the request or the conversion, and rejects with the signal's reason.
   * @example readPage(url, { signal: AbortSignal.timeout(30_000) })
   */
  signal?: AbortSignal | undefined;
}

const CHECKS: Record<keyof ReadPageOptions, Check> = {
  gate: keeperOf,
  format: oneOf(Object.keys(ACCEPT)),
  signal: aSignal,
};

let sharedGate: Gate | undefined;

/** A model often chooses the URL, and a page that it has read can steer it towards a private address. */
function defaultGate(): Gate {
  sharedGate ??= createGate({ publicOnly: true });
  return sharedGate;
}

/**
 * Reads a page through the gate, as Markdown with its usage signals. It rejects as `gate.fetch` does, and for a body
 * that is neither text nor a PDF.
 *
 * @example
 * const { title, text } = await readPage('https://example.com/tides');
 */
export async function readPage(url: string | URL, options: ReadPageOptions = {}): Promise<Page> {
  const first = parseHttpUrl(url);
  checkFields(options, 'options', CHECKS);
  const { gate = defaultGate(), format = 'markdown', signal } = options;
  const keeper = keeperOf(gate);
  const [response, { title, text, essence, tags, truncated }] = await followRefreshes(keeper, first, format, signal);
  const pause = createPause(signal);
  // An exempt or a verbatim place has had no redactor, and gets none here.
  const redact = (raw: string, as = 'text/plain'): Promise<string> | string =>
    response.redaction ? redactAgain(keeper, response.url, raw, as, pause) : raw;
  return {
    url: wireUrl(response.url),
    status: response.status,
    contentType: firstHeader(response.headers, 'content-type') ?? null,
    title: title && (await redact(title)),
    text: await redact(text, essence),
    signals: await signalsOf(keeper, response, tags, signal),
    truncated: truncated || response.truncated === true,
  };
}
