import { crc32 } from 'node:zlib';
import type { Redacted } from '../scanner.js';
import { applyEdits, type Edit, JoinedText, masking } from '../text/edits.js';
import type { Work } from '../work.js';
import { type Body, type Context, cannotEdit, checkHeld, Damaged, HeldBody, inside, redactWhole } from './body.js';
import { findIn, maskBinary } from './flat.js';
import { maskHex } from './hex.js';
import { openMedia } from './media.js';

// RTF, in which formatting, line breaks and escapes can stand anywhere inside an address. It is read as the text that
// it shows, and only that text is edited, so every group stays balanced.

const TOKEN = /\\([a-z]{1,32})(-?\d{1,10})? ?|\\'([\da-f]{2})|\\([^a-z])|([{}])|([^\\{}\r\n]+)/gi;
const BREAK = /^(?:par|line|tab|cell|nestcell|row|sect|page|column|bullet|e[mn](?:dash|space)|[lr](?:dbl)?quote)$/;
/** A group that starts with one of these, or with `\*`, is no part of the text around it. */
const DESTINATION =
  /^(?:fonttbl|colortbl|stylesheet|title|subject|author|operator|keywords|comment|doccomm|pict|fldinst|footnote|(?:head|foot)er[lrf]?)$/;
const SYMBOLS: Readonly<Record<string, string>> = { '~': ' ', _: '-', '\\': '\\', '{': '{', '}': '}' };
const FALLBACK_CHARACTER = /[\r\n]*(?:\\'[\da-f]{2}|[^\\{}\r\n])/iy;
const HEX = /^[\da-f\s]{32,}$/i;

/** The text of the document, or of one field, picture or the like. */
interface Destination {
  name: string;
  joined: JoinedText;
}

function* readDestinations(rtf: string): Work<Destination[]> {
  const destinations: Destination[] = [];
  const start = (name: string): Destination => {
    destinations.push({ name, joined: new JoinedText() });
    return destinations.at(-1) as Destination;
  };
  // A character of Unicode is followed by some others, for readers that do not know it.
  let group = { destination: start('rtf'), fallbackLength: 1 };
  const outer: (typeof group)[] = [];
  const tokens = new RegExp(TOKEN);
  for (let token = tokens.exec(rtf), count = 0; token; token = tokens.exec(rtf)) {
    const { 1: word = '', 2: number, 3: byte, 4: symbol = '', 5: brace, 6: text, index } = token;
    const { destination } = group;
    const { joined } = destination;
    if (text) joined.add(text, index);
    else if (byte) joined.add(String.fromCharCode(Number.parseInt(byte, 16)), index, tokens.lastIndex);
    else if (brace === '{') outer.push({ ...group });
    else if (brace === '}') group = outer.pop() ?? group;
    else if (symbol === '*' || DESTINATION.test(word)) group.destination = start(word);
    else if (SYMBOLS[symbol]) joined.add(SYMBOLS[symbol], index, tokens.lastIndex);
    else if (BREAK.test(word) || symbol === '\n' || symbol === '\r') joined.endLine();
    else if (word === 'uc') group.fallbackLength = Number(number ?? 1);
    else if (word === 'u' && number) {
      for (let left = group.fallbackLength; left > 0; left--) {
        FALLBACK_CHARACTER.lastIndex = tokens.lastIndex;
        if (!FALLBACK_CHARACTER.test(rtf)) break;
        tokens.lastIndex = FALLBACK_CHARACTER.lastIndex;
      }
      joined.add(String.fromCharCode(Number(number)), index, tokens.lastIndex);
    } else if (word === 'bin') {
      const end = tokens.lastIndex + Math.max(0, Number(number ?? 0));
      start('bin').joined.add(rtf.slice(tokens.lastIndex, end), tokens.lastIndex);
      tokens.lastIndex = end;
    } else destination.name ||= word;
    if (++count % 4096 === 0) yield;
  }
  return destinations;
}

/** Pictures and embedded objects are data, and so is the copy of a link's target that Word keeps. */
function* findInDestination(
  { name, joined }: Destination,
  context: Context,
): Work<{ edits: Edit[]; withheld: number }> {
  const isFile = name === 'pict' || name === 'objdata' || name === 'bin';
  const mask = (bytes: Buffer): Work<Redacted> =>
    isFile ? redactWhole(bytes, context, openMedia(inside(context))) : maskBinary(bytes, context);
  if (name === 'bin') {
    if ((yield* mask(Buffer.from(joined.text, 'latin1'))).withheld > 0) throw cannotEdit("an RTF file's binary data");
    return { edits: [], withheld: 0 };
  }
  if (HEX.test(joined.text)) {
    const { edits, withheld } = yield* maskHex(joined.text, mask);
    return { edits: joined.inSource(edits), withheld };
  }
  const { edits, withheld } = yield* findIn(joined.text, context);
  return { edits: joined.inSource(edits).map(context.mask ? masking : inRtf), withheld };
}

function inRtf(edit: Edit): Edit {
  const escaped = edit.standIn.replace(/[^ -~]|[\\{}]/g, (unit) => `{\\uc0\\u${(unit.charCodeAt(0) << 16) >> 16} }`);
  return { ...edit, standIn: escaped };
}

function* redactRtf(file: Buffer, context: Context): Work<Redacted> {
  const rtf = file.toString('latin1');
  let [edits, withheld] = [[] as Edit[], 0];
  for (const destination of yield* readDestinations(rtf)) {
    const found = yield* findInDestination(destination, context);
    if (found.withheld > 0) edits = edits.concat(found.edits);
    withheld += found.withheld;
    yield;
  }
  if (withheld === 0) return { bytes: file, withheld };
  for (const edit of context.mask ? [] : edits) {
    // Only the address's first character ended this control word, which would now run on into what follows.
    const endsWord = /(?<!\\)\\[a-z]+-?\d*$/i.test(rtf.slice(Math.max(0, edit.start - 48), edit.start));
    if (endsWord && /[^\w]/.test(rtf.charAt(edit.start))) edit.standIn = ` ${edit.standIn}`;
  }
  edits.sort((one, other) => one.start - other.start);
  return { bytes: Buffer.from(applyEdits(rtf, edits), 'latin1'), withheld };
}

export function openRtf(context: Context): Body {
  return new HeldBody('an RTF file', redactRtf, context, context.mask !== undefined);
}

// Outlook keeps a message's body as compressed RTF (MS-OXRTFCP): after a header, each byte of flags tells of the next
// eight items whether they are a byte, or a reference to the last 4096 bytes. The text starts from a fixed preamble.

const PREAMBLE =
  '{\\rtf1\\ansi\\mac\\deff0\\deftab720{\\fonttbl;}{\\f0\\fnil \\froman \\fswiss \\fmodern \\fscript \\fdecor MS Sans SerifSymbolArialTimes New RomanCourier{\\colortbl\\red0\\green0\\blue0\r\n\\par \\pard\\plain\\f0\\fs20\\b\\i\\u\\tab\\tx';
const HEADER_BYTES = 16;
const WINDOW_BYTES = 4096;
const [SHORTEST_MATCH, LONGEST_MATCH] = [2, 17];

/** The first compressed RTF in these bytes, with its header. */
export function compressedRtfIn(bytes: Buffer): { start: number; end: number } | null {
  for (let type = bytes.indexOf('LZFu', 8); type >= 0; type = bytes.indexOf('LZFu', type + 1)) {
    const end = type - 4 + bytes.readUInt32LE(type - 8);
    if (end >= type + 8 && end <= bytes.length) return { start: type - 8, end };
  }
  return null;
}

function* decompress(file: Buffer): Work<Buffer> {
  checkHeld(file.readUInt32LE(4), "a message's RTF body");
  const text = Buffer.alloc(PREAMBLE.length + Math.min(file.readUInt32LE(4), 9 * file.length) + LONGEST_MATCH);
  let length = text.write(PREAMBLE, 'latin1');
  for (let at = HEADER_BYTES, flags = 1; at < file.length; flags >>= 1) {
    if (flags === 1) flags = (file[at++] as number) | 0x100;
    if (flags & 1) {
      const reference = ((file[at++] ?? 0) << 8) | (file[at++] ?? 0);
      const distance = (length - (reference >> 4)) & (WINDOW_BYTES - 1);
      if (distance === 0) break;
      for (let left = (reference & 0xf) + SHORTEST_MATCH; left > 0; left--)
        text[length] = text[length++ - distance] ?? 0;
    } else text[length++] = file[at++] ?? 0;
    if (length > text.length) throw new Damaged("message's RTF body");
    if (at % WINDOW_BYTES === 0) yield;
  }
  return text.subarray(PREAMBLE.length, length);
}

function* compress(rtf: Buffer): Work<number[]> {
  const text = PREAMBLE + rtf.toString('latin1');
  const output: number[] = [];
  for (let at = PREAMBLE.length, item = 0, flagsAt = 0; at <= text.length; item++) {
    if (item % 8 === 0) flagsAt = output.push(0) - 1;
    if (item % 256 === 0) yield;
    const first = Math.max(0, at - WINDOW_BYTES + LONGEST_MATCH);
    const window = text.slice(first, at + LONGEST_MATCH);
    // A reference to the place that is being written ends the text.
    let [from, length] = [at, at === text.length ? SHORTEST_MATCH : 1];
    for (let found = 0; length < LONGEST_MATCH && at + length < text.length; length++) {
      found = window.indexOf(text.slice(at, at + length + 1), found);
      if (first + found >= at) break;
      from = first + found;
    }
    if (length < SHORTEST_MATCH) output.push(text.charCodeAt(at));
    else {
      (output[flagsAt] as number) |= 1 << (item % 8);
      output.push((from % WINDOW_BYTES) >> 4, ((from & 0xf) << 4) | (length - SHORTEST_MATCH));
    }
    at += length;
  }
  return output;
}

/** The result has the same length, since the format allows padding after the end of the text. */
export function* redactCompressedRtf(file: Buffer, context: Context): Work<Redacted> {
  const { bytes: rtf, withheld } = yield* redactRtf(yield* decompress(file), { ...context, mask: undefined });
  if (withheld === 0) return { bytes: file, withheld };
  const packed = yield* compress(rtf);
  if (HEADER_BYTES + packed.length > file.length) throw cannotEdit("a message's tightly compressed RTF body");
  const bytes = Buffer.from(file).fill(0, HEADER_BYTES);
  bytes.set(packed, HEADER_BYTES);
  bytes.writeUInt32LE(rtf.length, 4);
  // It is zlib's checksum, without the inversions at the start and at the end.
  bytes.writeUInt32LE(~crc32(bytes.subarray(HEADER_BYTES), 0xffffffff) >>> 0, 12);
  return { bytes, withheld };
}
