// Random bytes spell `x@y.zz` now and then, and so do their escapes and encodings in text. To withhold that would
// damage the data, or refuse a file that holds no address.

import { FAMILIAR, type Found, hasKnownEnding, type Surroundings } from './address.js';

/** How far to each side of a mark the bytes are judged. */
const SIDE = 128;
/** Of 128 bytes, compressed data has about 100 different ones, and text or a table of records about 35. */
const MOST_KINDS_IN_ORDER = 56;
/** Samples that spread round some value have fewer kinds. But unlike text and records, they hardly repeat themselves. */
const FEWEST_REPEATS_IN_ORDER = 3;

export function isNoise(side: string): boolean {
  if (new Set(side).size > MOST_KINDS_IN_ORDER) return true;
  const triples = new Set<string>();
  for (let index = 3; index <= side.length; index++) triples.add(side.slice(index - 3, index));
  return side.length >= SIDE && side.length - 2 - triples.size < FEWEST_REPEATS_IN_ORDER && !/ \S+ \S+ \S+ /.test(side);
}

/** Only a mark after noise is judged by the bytes past its line, so that lines of text need not wait. */
export const followsNoise = (text: string, mark: number): boolean =>
  isNoise(text.slice(Math.max(0, mark - SIDE), mark));

export function isAmidNoise(text: string, mark: number): boolean {
  const after = text.slice(mark, mark + SIDE);
  return followsNoise(text, mark) && (after.length < SIDE || isNoise(after));
}

const COMMON_ENDING = /^(?:com|org|net|edu|gov|COM|ORG|NET|EDU|GOV)/;
const IN_CAPITALS = /[A-Z]{3}[A-Z\d._-]*@[A-Z][A-Z\d-]{2,}(?:\.[A-Z\d-]+)*\.[A-Z]{2,}$/;
/** The end of an address, as far back as it is in lower case. */
const IN_LOWER_CASE = /[a-z\d._+-]*@[a-z\d.-]+(?=\.\w+$)/;

/** Whether it is too long and too regular for random bytes to spell. Amid noise, that takes more. */
export function isBeyondChance(address: string, isNoisy: boolean): boolean {
  const ascii = address.replace(/[^\w.@-]/g, '');
  const ending = address.slice(address.lastIndexOf('.') + 1);
  const length = ascii.length - ending.length;
  if (COMMON_ENDING.test(ending)) return length >= (isNoisy ? 8 : 4);
  // The samples of a dark picture are capitals and digits, so an address in capitals must stand clear of noise.
  if (IN_CAPITALS.test(address)) return !isNoisy && length >= 10 && hasKnownEnding(address) && !/(.)\1\1/.test(address);
  if (!/^[a-z]{2}/.test(ending) || !/[a-z]{3}.*\./.test(ascii)) return false;
  const isLong = (IN_LOWER_CASE.exec(address)?.[0].length ?? 0) >= (isNoisy ? 14 : 10) && length >= 12;
  // The bytes after an address can pass for more of its ending. But a tag and a length can pass for `z@`.
  if (!hasKnownEnding(address)) return isLong && address[1] !== '@' && FAMILIAR.has(ending.slice(0, 2));
  return isLong || (ascii.length >= 8 && !isNoisy);
}

/** How far to each side of an address a text is looked at for signs that it is data. */
const NEAR = 48;
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are the sign
const CONTROLS = /[\0-\x08\x0e-\x1a\x1c-\x1f\x7f-\x9f]/g;
const BYTE_ESCAPE = /^\\+(?:x[\da-f]{2}|[0-3][0-7]{2})/i;
const SEPARATOR = /^[\s"'<>()[\]{},;:=|]?$/;
const CHANGE_OF_KIND = /[a-z](?![a-z])|[A-Z](?![A-Z])|\d(?!\d)|[^a-z\d](?![^a-z\d])/g;

/** A long run with no space, and with capitals, small letters and signs in any order, as in Ascii85. */
function isGibberish(near: string): boolean {
  if (near.length < NEAR || /\s/.test(near) || !/[A-Z].*[A-Z].*[A-Z]/.test(near)) return false;
  return (near.match(CHANGE_OF_KIND)?.length ?? 0) > near.length * 0.4;
}

/** Whether what a text's rules have found is chance in data that is written as text, such as `"\x9f\x61\x40..."`. */
export function isChanceInText({ text, spellingOf }: Surroundings, { address, start, end }: Found): boolean {
  if (isBeyondChance(address, true)) return false;
  const near = text.slice(Math.max(0, start - NEAR), end + NEAR);
  // Where even the at sign is written as a byte, all bytes are, and so one that is no text shows that none is.
  const sign = text.indexOf('@', start);
  if (sign >= 0 && sign < end && BYTE_ESCAPE.test(spellingOf(sign)) && /[^\t\n\r -~]/.test(near)) return true;
  const controls = new Set(near.match(CONTROLS)).size;
  const edges = [start - 1, end].filter((index) => !SEPARATOR.test(text.charAt(index)));
  if (controls >= 3 || edges.some((index) => BYTE_ESCAPE.test(spellingOf(index)))) {
    return !isBeyondChance(address, controls >= 8);
  }
  const isSetOff = edges.length === 0 && /@[a-z\d.-]+$/.test(address) && hasKnownEnding(address);
  return !isSetOff && isGibberish(near);
}
