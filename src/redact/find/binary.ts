/** How far to each side of an address other bytes can show it to be part of binary data. */
export const BINARY_REACH = 512;
const NEAR = 32;

/** Without white space, and without the escape that colours a terminal's text. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: control bytes are what tells text from other data
const CONTROLS = /[\0-\x08\x0e-\x1a\x1c-\x1f\x7f]/g;
const NOT_ASCII = /[^\0-\x7f]/g;
const UTF8 = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}/g;
const PADDING_BEFORE = /\0{3}[^\n ]{0,8}$/;
const PADDING_AFTER = /^[^\n ]{0,8}\0{3}/;

/** Text uses a few control bytes at most. Of the 27, nearly all turn up in 512 bytes of compressed data. */
const MOST_KINDS_IN_TEXT = 7;
const MOST_ODD_BYTES_NEARBY = 9;
/** Control bytes stand close together in text where they part its fields. */
const MOST_KINDS_OF_SEPARATOR = 4;

export const hasControls = (text: string): boolean => text.search(CONTROLS) >= 0;

/** Whether what stands before and after an address is binary data, and not text with a stray byte. */
export function isAmidBinary(before: string, after: string): boolean {
  const kinds = new Set((before + after).match(CONTROLS));
  if (kinds.size === 0) return false;
  if (kinds.size > MOST_KINDS_IN_TEXT) return true;
  const [justBefore, justAfter] = [before.slice(-NEAR), after.slice(0, NEAR)];
  if (PADDING_BEFORE.test(justBefore) || PADDING_AFTER.test(justAfter)) return true;
  // A payload too short to show many kinds.
  const near = (justBefore + justAfter).replace(UTF8, '');
  const controls = near.match(CONTROLS) ?? [];
  const high = near.match(NOT_ASCII) ?? [];
  return new Set(controls).size > 1 && high.length > 0 && controls.length + high.length > MOST_ODD_BYTES_NEARBY;
}

/** Whether these are a binary file's first bytes, which hold small numbers: its version, sizes and counts. */
export function isFileHeader(bytes: string): boolean {
  const controls = bytes.match(CONTROLS) ?? [];
  const kinds = new Set(controls);
  if (controls.length > MOST_ODD_BYTES_NEARBY && kinds.size > MOST_KINDS_OF_SEPARATOR) return true;
  return bytes.includes('\0\0') && (kinds.size > 1 || bytes.replace(UTF8, '').search(NOT_ASCII) >= 0);
}
