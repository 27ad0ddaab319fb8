// Finds the places at which any of many patterns matches, in one pass over a text.
//
// It is the shift-and algorithm (Baeza-Yates and Gonnet, 1992), on two bytes at a time. A pattern comes with a window
// of five characters, which lies within three pairs of bytes whether it starts at an even or an odd offset. A table
// says of each pair which windows it can be the first, the second or the third pair of. One number has room for five
// lanes, so windows share lanes. Where three pairs in a row agree, each window is checked alone, and then its pattern.

import { matchesAt } from './patterns.js';

export interface SieveRow {
  /** From 0 to 4. */
  lane: number;
  /** Up to five characters or classes, in any case, of which the second stands where the pattern is tried. */
  window: RegExp;
  /** With the `y` flag. */
  pattern: RegExp;
}

/** Each lane has a bit for a window at an even offset, and one for an odd offset. */
const STAGE_BITS = 10;
const [AT_EVEN_OFFSET, AT_ODD_OFFSET] = [0b0101010101, 0b1010101010];
const WINDOW_BYTES = 5;

/** A word's number in its block must fit beside its lanes in one number. */
const BLOCK_BYTES = 15 * 1024;
/** A block has the character before its text, and enough after it to finish the last window's last word. */
const [BEFORE, AFTER] = [1, 11];
const LINE_FEED = 0x0a;

const ATOM = /\[(?:\\.|[^\]])+\]|\\x..|\\.|./g;
const NO_BYTE = /[^\0-\xff]/g;

interface Tables {
  stagesByPair: Int32Array;
  /** For each place in a window and each byte, a bit for each row that allows it. */
  rowsByByte: Int32Array;
}

function tablesOf(rows: readonly SieveRow[]): Tables {
  const [stagesByPair, rowsByByte] = [new Int32Array(0x10000), new Int32Array(WINDOW_BYTES * 0x100)];
  const allBytes = Buffer.from(Array.from({ length: 0x100 }, (_, byte) => byte)).toString('latin1');
  const bytesOf = (atom: string): Buffer | undefined =>
    atom === '.' ? undefined : Buffer.from(allBytes.match(new RegExp(atom, 'gi'))?.join('') ?? '', 'latin1');
  const add = (table: Int32Array, base: number, bytes: Buffer | undefined, bit: number): void => {
    for (let index = 0; index < (bytes?.length ?? 0x100); index++)
      (table[base + (bytes?.[index] ?? index)] as number) |= bit;
  };
  // A pair of which one byte may be any is noted by the other alone, and spread over the table at the end.
  const [byFirst, bySecond] = [new Int32Array(0x100), new Int32Array(0x100)];
  for (const [row, { lane, window }] of rows.entries()) {
    const places = (window.source.match(ATOM) ?? []).map(bytesOf);
    for (let place = 0; place < WINDOW_BYTES; place++) add(rowsByByte, place << 8, places[place], 1 << row);
    for (const odd of [0, 1]) {
      for (const stage of [0, 1, 2]) {
        const bit = 1 << (stage * STAGE_BITS + 2 * lane + odd);
        const [firsts, seconds] = [places[2 * stage - odd], places[2 * stage + 1 - odd]];
        if (firsts && seconds) for (const second of seconds) add(stagesByPair, second << 8, firsts, bit);
        else add(firsts ? byFirst : bySecond, 0, firsts ?? seconds, bit);
      }
    }
  }
  for (let pair = 0; pair < 0x10000; pair++) {
    (stagesByPair[pair] as number) |= (byFirst[pair & 0xff] as number) | (bySecond[pair >> 8] as number);
  }
  return { stagesByPair, rowsByByte };
}

/**
 * Takes up to 31 rows. The function gives the offsets, from `start` on and in order, at which a row matches.
 * It is a closure since V8 then compiles its arrays as constants, which makes the inner loop twice as fast.
 */
export function createSieve(rows: readonly SieveRow[]): (text: string, start: number) => number[] {
  const { stagesByPair, rowsByByte } = tablesOf(rows);
  const block = Buffer.alloc(BEFORE + BLOCK_BYTES + AFTER);
  const words = new DataView(block.buffer, block.byteOffset);
  /** For each word of four bytes in which a window ends: its number, and the lanes of its two pairs. */
  const hits = new Int32Array(block.length / 4);

  /** Fills `hits` from the block, and returns how far. It has no branch, since the processor would guess those wrong. */
  function sift(length: number): number {
    let state = 0;
    let count = 0;
    // The shifts are by one and two `STAGE_BITS`. A bundler would make that a variable, and the loop half as fast.
    for (let at = 0; at < length; at += 4) {
      const word = words.getInt32(at, true);
      const first = ((state << 10) | 0x3ff) & (stagesByPair[word & 0xffff] as number);
      state = ((first << 10) | 0x3ff) & (stagesByPair[word >>> 16] as number);
      const lanes = (first >> 20) | ((state >> 20) << 10);
      hits[count] = (at << 18) | lanes;
      count += -lanes >>> 31;
    }
    return count;
  }

  function rowsAt(start: number): number {
    let rows = -1;
    for (let place = 0; place < WINDOW_BYTES; place++)
      rows &= rowsByByte[(place << 8) | (block[start + place] ?? 0)] as number;
    return rows;
  }

  const matches = (text: string, offset: number, candidates: number): boolean => {
    for (let left = candidates; left !== 0; left &= left - 1) {
      if (matchesAt((rows[31 - Math.clz32(left & -left)] as SieveRow).pattern, text, offset)) return true;
    }
    return false;
  };
  return (text, start) => {
    const found: number[] = [];
    for (let from = start; from < text.length; from += BLOCK_BYTES) {
      const size = Math.min(text.length - from, BLOCK_BYTES);
      // Any character that is no byte is read as 0xff. Line feeds stand for what is outside the text.
      const piece = text.slice(Math.max(0, from - BEFORE), from + size + AFTER).replace(NO_BYTE, '\xff');
      const skipped = from === 0 ? BEFORE : 0;
      block[0] = LINE_FEED;
      for (let at = skipped + block.write(piece, skipped, 'latin1'); at < BEFORE + size + AFTER; at++)
        block[at] = LINE_FEED;
      for (let index = 0, count = sift(size + WINDOW_BYTES); index < count; index++) {
        const hit = hits[index] as number;
        // The windows that end in a word start at the four bytes before it.
        for (let step = 0, first = 4 * (hit >>> (2 * STAGE_BITS)) - 4; step < 4; step++) {
          const lanes = (step % 2 === 0 ? AT_EVEN_OFFSET : AT_ODD_OFFSET) << (step < 2 ? 0 : STAGE_BITS);
          const at = first + step;
          if ((hit & lanes) !== 0 && at < size && matches(text, from + at, rowsAt(at))) found.push(from + at);
        }
      }
    }
    return found;
  };
}
