// Finds the places at which any of many patterns matches, in one pass over a text.
//
// It is the shift-and algorithm (Baeza-Yates and Gonnet, 1992), on two bytes at a time. A pattern comes with a window
// of five characters, which lies within three pairs of bytes whether it starts at an even or an odd offset. A table
// says of each pair which windows it can be the first, the second or the third pair of. Only where three pairs in a
// row agree is a pattern tried. One number has room for five lanes, so windows share lanes.

import { matchesAt } from './patterns.js';

export interface SieveRow {
  /** From 0 to 4. */
  lane: number;
  /** Up to five characters or classes, of which the second stands where the pattern is tried. */
  window: RegExp;
  /** With the `y` flag. */
  pattern: RegExp;
}

/** Each lane has a bit for a window at an even offset, and one for an odd offset. */
const STAGE_BITS = 10;
const FIRST_STAGE = (1 << STAGE_BITS) - 1;
const LAST_STAGE = FIRST_STAGE << (2 * STAGE_BITS);
const AT_EVEN_OFFSET = 0b0101010101 << (2 * STAGE_BITS);

const BLOCK_BYTES = 16 * 1024;
/** A window needs one character before its place, and up to four after it to fill the last pair. */
const [BEFORE, AFTER] = [1, 5];

const ATOM = /\[(?:\\.|[^\]])+\]|\\x..|\\.|./g;
const ALL_BYTES = Array.from({ length: 256 }, (_, byte) => byte);
const ALL_CHARACTERS = String.fromCharCode(...ALL_BYTES);
const NO_BYTE = /[^\0-\xff]/g;

function bytesOf(atom = '.'): number[] {
  if (atom === '.') return ALL_BYTES;
  return (ALL_CHARACTERS.match(new RegExp(atom, 'gi')) ?? []).map((character) => character.charCodeAt(0));
}

export class Sieve {
  private readonly table = new Int32Array(0x10000);
  /** The patterns to try at a character, by its code. */
  private readonly patterns = ALL_BYTES.map((): RegExp[] => []);
  private readonly block = Buffer.alloc(BEFORE + BLOCK_BYTES + AFTER);
  private readonly pairs = new DataView(this.block.buffer, this.block.byteOffset);
  private readonly candidates = new Int32Array(BLOCK_BYTES + AFTER);

  constructor(rows: readonly SieveRow[]) {
    const { table } = this;
    let forAnyPair = 0;
    for (const { lane, window, pattern } of rows) {
      const places = (window.source.match(ATOM) ?? []).map(bytesOf);
      for (const byte of places[BEFORE] ?? []) {
        if (!this.patterns[byte]?.includes(pattern)) this.patterns[byte]?.push(pattern);
      }
      for (const odd of [0, 1]) {
        for (const stage of [0, 1, 2]) {
          const bit = 1 << (stage * STAGE_BITS + 2 * lane + odd);
          const [firsts = ALL_BYTES, seconds = ALL_BYTES] = [places[2 * stage - odd], places[2 * stage + 1 - odd]];
          if (firsts === ALL_BYTES && seconds === ALL_BYTES) forAnyPair |= bit;
          else
            for (const second of seconds) for (const first of firsts) (table[(second << 8) | first] as number) |= bit;
        }
      }
    }
    for (let pair = 0; pair < table.length; pair++) (table[pair] as number) |= forAnyPair;
  }

  /** The offsets, from `start` on and in order, at which a pattern matches. */
  find(text: string, start: number): number[] {
    const { block, candidates } = this;
    const found: number[] = [];
    for (let from = start; from < text.length; from += BLOCK_BYTES) {
      const end = Math.min(text.length, from + BLOCK_BYTES);
      // Any character that is no byte is read as 0xff. A line break stands for what is outside the text.
      const piece = text.slice(Math.max(0, from - BEFORE), end + AFTER).replace(NO_BYTE, '\xff');
      block[0] = 0x0a;
      const skipped = from === 0 ? BEFORE : 0;
      const filled = skipped + block.write(piece, skipped, 'latin1');
      for (let at = filled; at < BEFORE + end - from + AFTER; at++) block[at] = 0x0a;
      const count = this.sift(BEFORE + end - from + AFTER);
      for (let index = 0; index < count; index++) {
        const place = candidates[index] as number;
        const offset = from + place - BEFORE;
        if (offset < end && this.matches(text, offset, block[place] as number)) found.push(offset);
      }
    }
    return found;
  }

  private matches(text: string, offset: number, byte: number): boolean {
    for (const pattern of this.patterns[byte] as RegExp[]) if (matchesAt(pattern, text, offset)) return true;
    return false;
  }

  /** Lists the places in the block at which a window agrees, and returns how many there are. */
  private sift(length: number): number {
    const { table, pairs, candidates } = this;
    let [state, count] = [0, 0];
    for (let at = 0; at < length - 1; at += 2) {
      state = ((state << STAGE_BITS) | FIRST_STAGE) & (table[pairs.getUint16(at, true)] as number);
      if ((state & LAST_STAGE) === 0) continue;
      if (state & AT_EVEN_OFFSET) candidates[count++] = at - 4 + BEFORE;
      if (state & (AT_EVEN_OFFSET << 1)) candidates[count++] = at - 3 + BEFORE;
    }
    return count;
  }
}
