import { hasControls, isFileHeader } from './binary.js';

/** Gives the offset of the first edge that it finds from `from` on, or -1. */
type FindEdge = (text: string, from: number) => number;

// biome-ignore-start lint/suspicious/noControlCharactersInRegex: control bytes are what tells text from other data
/** A tar or zip entry, a program, and a table of small 32-bit numbers, such as offsets. */
const KNOWN_STRUCTURE = /\0ustar[\0 ]|PK\x03\x04[\s\S]\0|\x7fELF[\x01\x02]|(?:(?!\0\0)[\s\S]{2}\0\0){16}/g;
// biome-ignore-end lint/suspicious/noControlCharactersInRegex: as above
/** Every start needs one of these. A native search for each is far quicker than a pattern, and text has none. */
const LOW_BYTES = ['\0', '\x01', '\x02'];

/** Samples can be as smooth as text, so these go by their header: Netpbm, PLY, and FITS, whose header is of fixed width. */
const RASTER_HEADER = /^(?:P[456](?:(?:\s|#[^\n]*\n)+\d+\b){2}|ply\r?\nformat binary[\s\S]*?end_header|SIMPLE {2}=)/;
const LONGEST_HEAD = 1024;
/** A part's header must follow, since YAML and a comment in SQL start with two hyphens too. */
const FIRST_BOUNDARY = /^\s*(--[ -~]{1,70})\r?\ncontent-/i;
const MARKUP = /^(?:\xef\xbb\xbf)?\s*</;
const CLOSING_TAG = /<\/[a-z][a-z\d]{0,15}>/gi;

const FILE_HEADER_LENGTH = 32;
/** A line with this much text before it does not start by chance in the midst of binary data. */
const TEXT_BEFORE_FILE = 64;

const hasLowByte = (text: string): boolean => LOW_BYTES.some((byte) => text.includes(byte));

const never: FindEdge = () => -1;

const after =
  (marker: string): FindEdge =>
  (text, from) => {
    const at = text.indexOf(marker, from);
    return at < 0 ? -1 : at + marker.length;
  };

const matchOf =
  (pattern: RegExp): FindEdge =>
  (text, from) => {
    pattern.lastIndex = from;
    return pattern.exec(text)?.index ?? -1;
  };

/** A file of any format that has been appended to a text, and so starts a line. */
const appendedFile: FindEdge = (text, from) => {
  const nextLine = after('\n');
  for (let line = from === 0 ? 0 : nextLine(text, from); line >= 0; line = nextLine(text, line)) {
    const header = text.slice(line, line + FILE_HEADER_LENGTH);
    if (header.length < FILE_HEADER_LENGTH) break;
    if (!hasLowByte(header) || hasControls(text.slice(Math.max(0, line - TEXT_BEFORE_FILE), line))) continue;
    if (isFileHeader(header)) return line + FILE_HEADER_LENGTH;
  }
  return -1;
};

/** Only a body that is made of records says where a payload ends. */
function recordEnd(head: string): FindEdge {
  if (head.startsWith('WARC/1.')) return after('\r\n\r\nWARC/1.');
  const boundary = FIRST_BOUNDARY.exec(head)?.[1];
  return boundary ? after(`\n${boundary}`) : never;
}

/** The stretches of a body from each start to the next end. */
class Stretches {
  private readonly findStart: FindEdge;
  private readonly findEnd: FindEdge;
  /** Starts and ends in turn, as offsets in the body. */
  private edges: number[] = [];

  constructor(findStart: FindEdge, findEnd: FindEdge) {
    this.findStart = findStart;
    this.findEnd = findEnd;
  }

  see(text: string, base: number, mayStart: boolean): void {
    const passed = this.edges.filter((edge) => edge < base).length;
    const edges = this.edges.slice(passed - (passed % 2));
    // The text overlaps the last one, in which its first bytes were seen with all that stands before them.
    const least = base === 0 ? 0 : TEXT_BEFORE_FILE;
    for (;;) {
      const find = edges.length % 2 === 1 ? this.findEnd : mayStart ? this.findStart : never;
      const edge = find(text, Math.max(least, (edges.at(-1) ?? 0) - base));
      if (edge < 0) break;
      edges.push(base + edge);
    }
    this.edges = edges;
  }

  has(offset: number): boolean {
    return this.edges.findLastIndex((edge) => edge <= offset) % 2 === 0;
  }
}

/** The binary files inside one body. They can hold long texts, whose lengths must not change. */
export class Payloads {
  private rasterStart = Infinity;
  private kinds: Stretches[] = [];

  /** Takes the part of the body from the offset `base` on. */
  see(text: string, base: number): void {
    if (base === 0) this.readHead(text.slice(0, LONGEST_HEAD));
    const mayStart = hasLowByte(text);
    for (const stretches of this.kinds) stretches.see(text, base, mayStart);
  }

  has(offset: number): boolean {
    return offset >= this.rasterStart || this.kinds.some((stretches) => stretches.has(offset));
  }

  private readHead(head: string): void {
    this.rasterStart = RASTER_HEADER.exec(head)?.[0].length ?? Infinity;
    const end = recordEnd(head);
    // A page into which a script has printed an image goes on as a page.
    const endOfFile = MARKUP.test(head) ? matchOf(CLOSING_TAG) : end;
    this.kinds = [new Stretches(matchOf(KNOWN_STRUCTURE), end), new Stretches(appendedFile, endOfFile)];
  }
}
