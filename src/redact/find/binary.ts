// How addresses are found in binary data, and how much of one is masked. The rules see only the run of text around a
// mark, and what they find there must be too long and too regular to be chance.

import { FAMILIAR, type Found, type Span } from './address.js';
import { isAmidNoise, isBeyondChance } from './chance.js';
import { Finder } from './finder.js';
import { ahead, behind } from './patterns.js';

/** Printable ASCII, a character of UTF-8, or one letter of Latin-1 within a word. */
const CHARACTER =
  '[\\t\\n\\r -~]|[\\xc2-\\xdf][\\x80-\\xbf]|[\\xe0-\\xef][\\x80-\\xbf]{2}|(?<=[a-z])[\\xc0-\\xff](?=[a-z@.])';
const textBefore = behind(`(?:${CHARACTER}){0,256}`);
const textAfter = ahead(`(?:${CHARACTER}){0,256}`);

const SHORTEST = 8;
/** A run that is this long, and has words, keys or tags in it, is text like any other. */
const SHORTEST_WRITING = 32;
const WORDS = /[A-Za-z][a-z]{2}[:,]? [A-Za-z<]|"[a-z]{2,32}":|<\/[a-z]{1,8}>|mailto:/;

/** Databases store strings with nothing between them, so the next value can run on from an address's ending. */
const beforeNextValue = ahead(
  `@(?:[a-z][a-z\\d-]{1,62}\\.){1,4}(?:(?:com|org|net|edu|gov)(?=[\\w.-])|(?:${[...FAMILIAR].join('|')})(?=[a-z]*[\\dA-Z_]))`,
);

/** The address at a mark in binary data. Its arguments are those of `Finder.addressAt`. */
export function findInBinary(finder: Finder, mark: number, inSight: Span, passed: number): Found | null {
  const { text } = finder;
  const runStart = mark - (textBefore(text, mark)?.length ?? 0);
  const end = Math.min(inSight.end, mark + (textAfter(text, mark)?.length ?? 0));
  const isWholeLine = text.slice(runStart, mark).includes('\n') && /^[\n\r]?$/.test(text.charAt(end));
  if (end - runStart < SHORTEST && !isWholeLine) return null;
  const isWriting = end - runStart >= SHORTEST_WRITING && WORDS.test(text.slice(runStart, end));
  let start = Math.max(runStart, inSight.start);
  // The length of a string, in the byte before it, would make it a handle.
  if (start < mark && /[@!]/.test(text.charAt(start))) start++;
  const found = finder.addressAt(mark, { start, end }, passed);
  const shorter = !isWriting && beforeNextValue(text, mark);
  if (!found && !shorter) return null;
  const isNoisy = isAmidNoise(text, mark);
  if (found && (((isWriting || isWholeLine) && !isNoisy) || isBeyondChance(found.address, isNoisy))) return found;
  const glued = shorter && !isNoisy && finder.addressAt(mark, { start, end: mark + shorter.length }, passed);
  return glued && isBeyondChance(glued.address, false) ? glued : null;
}

/** UTF-16 and UTF-32 put one zero byte or three between the letters of ASCII, in either byte order. */
const WIDE = ['\0', '\0\0\0'].map((gap) => ({
  gap,
  before: behind(`(?:[ -~\\xc0-\\xff]${gap}){0,128}`),
  after: ahead(`@(?:${gap}[ -~\\xc0-\\xff]){1,128}`),
}));

/** The address at an at sign in a string of UTF-16 or UTF-32. The zero bytes within it are given as its markup. */
export function findWide(text: string, mark: number): Found | null {
  for (const { gap, before, after } of WIDE) {
    const [head = '', tail] = [before(text, mark), after(text, mark)];
    if (!tail) continue;
    const width = gap.length + 1;
    const narrow = (head + tail).replaceAll(gap, '');
    const found = findInBinary(new Finder(narrow, 'none'), head.length / width, { start: 0, end: narrow.length }, 0);
    // Quiet sound has samples like these, and too few kinds of byte to count as noise.
    if (
      !found ||
      found.address.length < 10 ||
      !/[a-z]{3}.*\.|\.(?:COM|ORG|NET|EDU|GOV)|^[A-Z._-]{3,}@[A-Z.-]{6,}$/.test(found.address)
    )
      continue;
    const start = mark - head.length + found.start * width;
    const letters = Array.from({ length: found.end - found.start - 1 }, (_, index) => start + index * width);
    const markup = letters.map((letter) => ({ start: letter + 1, end: letter + width }));
    return { ...found, start, end: start + letters.length * width + 1, markup };
  }
  return null;
}

/**
 * How many characters a mask leaves at the start and at the end of an address. In binary data, a length before a
 * string and a tag after it can pass for letters of the address, so the first letter and the last label stay.
 */
export function unmaskedEnds(written: string): [number, number] {
  return [/^[a-z\d]/i.test(written) ? 1 : 0, /\.[a-z\0\x80-\uffff]+$/i.exec(written)?.[0].length ?? 0];
}
