import type { Redacted } from '../scanner.js';
import type { Edit } from '../text/edits.js';
import type { Work } from '../work.js';

// RTF files and PNG comments carry binary data as lines of hex digits.

/** The edits that mask the addresses in such data, digit by digit. `mask` must keep the data's length. */
export function* maskHex(
  text: string,
  mask: (bytes: Buffer) => Work<Redacted>,
): Work<{ edits: Edit[]; withheld: number }> {
  const original = Buffer.from(text.replace(/\s+/g, ''), 'hex');
  const { bytes, withheld } = yield* mask(original);
  const edits: Edit[] = [];
  for (let start = 0, digit = 0; withheld > 0 && start < text.length; start++) {
    if (text.charCodeAt(start) <= 0x20) continue;
    const at = digit >> 1;
    if (bytes[at] !== original[at]) {
      edits.push({ start, end: start + 1, standIn: bytes.toString('hex', at, at + 1).charAt(digit % 2) });
    }
    digit++;
  }
  return { edits, withheld };
}
