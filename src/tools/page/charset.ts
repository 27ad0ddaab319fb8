import { isUtf8 } from 'node:buffer';
import sniffEncoding from 'html-encoding-sniffer';
import iconv from 'iconv-lite';
import { decode, labelToName } from 'whatwg-encoding';
import { charsetLabelOf } from '../../redact/media-type.js';
import { type Attributes, tokenizeHtml } from '../../signals/tags.js';
import type { Pause } from '../../support/async.js';

// Turns a page's bytes into text, as a browser does: by what the page declares, or else by a detector's guess.
// https://html.spec.whatwg.org/multipage/parsing.html#determining-the-character-encoding

const SLICE_LENGTH = 8192;
const SAMPLE_LENGTH = 16 * 1024;
/** What a browser assumes when it has nothing to go by. */
const FALLBACK = 'windows-1252';
/** From fewer bytes beyond ASCII the detector guesses at random: it takes "10×3" for Russian. */
const FEWEST_TO_DETECT = 8;
/** The detector's score for a charset in which the bytes are valid, with no other sign of it. */
const MERELY_POSSIBLE = 10;
const XML_DECLARATION = /^<\?xml[^>]*\sencoding\s*=\s*["']([\w.:-]+)/;

function labelIn({ charset, content = '', 'http-equiv': pragma }: Attributes): string | undefined {
  if (charset !== undefined || pragma?.toLowerCase() !== 'content-type') return charset;
  return /charset\s*=\s*["']?([^\s"';]+)/i.exec(content)?.[1];
}

/** The sniffer reads only the first 1,024 bytes, but a browser starts again if it meets a declaration later. */
async function declaredLate(latin1: string, pause: Pause): Promise<string | null> {
  let name = labelToName(XML_DECLARATION.exec(latin1)?.[1] ?? '');
  const tokenize = tokenizeHtml({
    attributes: new Set(['charset', 'content', 'http-equiv']),
    open(tag, attributes) {
      if (tag === 'meta') name ??= labelToName(labelIn(attributes) ?? '');
    },
  });
  for (let at = 0; at < latin1.length && !name; at += SLICE_LENGTH) {
    tokenize(latin1.slice(at, at + SLICE_LENGTH));
    await pause();
  }
  // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
  return name?.startsWith('UTF-16') ? 'UTF-8' : name;
}

/** The detector gets only the text that is not ASCII, since it takes any page with much markup for English. */
async function detect(latin1: string, pause: Pause): Promise<string> {
  let sample = '';
  for (const [run] of latin1.matchAll(/[^<>\n]{1,1024}/g)) {
    if (/[\x80-\xff]/.test(run)) sample += ` ${run} `;
    if (sample.length > SAMPLE_LENGTH) break;
    await pause();
  }
  if (sample.replace(/[^\x80-\xff]/g, '').length < FEWEST_TO_DETECT) return FALLBACK;
  const { analyse } = await import('chardet');
  const guesses = analyse(Buffer.from(sample, 'latin1')).filter(({ confidence }) => confidence > MERELY_POSSIBLE);
  return guesses.map(({ name }) => labelToName(name)).find((name) => name && !name.startsWith('UTF-16')) ?? FALLBACK;
}

/** Bytes that were cut at a limit may end within a character. */
function withoutLastCharacter(bytes: Buffer): Buffer {
  const lastStart = bytes.findLastIndex((byte) => (byte & 0xc0) !== 0x80);
  return bytes.subarray(0, Math.max(0, lastStart));
}

interface Body {
  bytes: Buffer;
  contentType: string | undefined;
  truncated: boolean;
  /** What the redactor has put in the place of addresses, if it is the user's own. */
  placeholder: string | undefined;
}

export async function decodePage({ bytes, contentType, truncated, placeholder }: Body, pause: Pause): Promise<string> {
  const label = charsetLabelOf(contentType, bytes.subarray(0, SLICE_LENGTH));
  const declared = sniffEncoding(bytes, { transportLayerEncodingLabel: label, defaultEncoding: '' });
  if (declared.startsWith('UTF') || (declared && labelToName(label ?? ''))) return decode(bytes, declared);
  if (!declared && isUtf8(truncated ? withoutLastCharacter(bytes) : bytes)) return bytes.toString();

  // Unless the Content-Type names a charset, the redactor writes its placeholder in UTF-8. So that is kept apart.
  const whole = bytes.toString('latin1');
  const parts = placeholder ? whole.split(Buffer.from(placeholder).toString('latin1')) : [whole];
  const own = parts.join(' ');
  const charset = declared || (await declaredLate(own, pause)) || (await detect(own, pause));
  return parts.map((part) => iconv.decode(Buffer.from(part, 'latin1'), charset)).join(placeholder);
}
