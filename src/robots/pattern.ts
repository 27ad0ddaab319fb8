import { invalid } from '../support/expect.js';
import { pathAndQuery } from '../support/url.js';
import { oneSpelling, type RobotsRecord } from './parse.js';

// Matches one rule's pattern against a URL's path, in time that stays small however many wildcards it has.

const WORD_BITS = 32;
const ASCII = 128;

/** An index of an ASCII text. It holds each character's positions as bits, so that a search tries 32 places at once. */
export class PositionSets {
  private readonly bits: Int32Array;
  private readonly wordsPerChar: number;
  private readonly length: number;

  constructor(text: string) {
    this.length = text.length;
    // One spare word, so that a window may hang over the end.
    this.wordsPerChar = Math.ceil(text.length / WORD_BITS) + 1;
    this.bits = new Int32Array(ASCII * this.wordsPerChar);
    for (let position = 0; position < text.length; position++) {
      const word = text.charCodeAt(position) * this.wordsPerChar + (position >>> 5);
      this.bits[word] = (this.bits[word] as number) | (1 << position);
    }
  }

  /** The first position of `part` at or after `from`, or -1. */
  find(part: string, from: number): number {
    if (part === '') return from;
    // The character of `part` that ruled out the last 32 places is likely to rule out the next, so it is tried first.
    let offset = 0;
    for (let start = from; start + part.length <= this.length; start += WORD_BITS) {
      let candidates = -1;
      for (let tried = 0; tried < part.length; tried++) {
        candidates &= this.window(part.charCodeAt(offset), start + offset);
        if (candidates === 0) break;
        offset = (offset === 0 ? part.length : offset) - 1;
      }
      if (candidates !== 0) return start + WORD_BITS - 1 - Math.clz32(candidates & -candidates);
    }
    return -1;
  }

  /** Bit `n` says whether `char` stands at `position + n`. */
  private window(char: number, position: number): number {
    const word = char * this.wordsPerChar + (position >>> 5);
    const shift = position & 31;
    return ((this.bits[word] as number) >>> shift) | (((this.bits[word + 1] as number) << 1) << (31 - shift));
  }
}

/** A decision can cost the URL's length times the file's, so a longer URL from outside is refused. */
export const LONGEST_URL: number = 32 * 1024;

/** How many characters `indexOf` may pass over in one decision before an index pays for itself. */
const PLAIN_SEARCH_BUDGET = 1_000_000;

/** A 32-bit summary of which characters a text has. If a pattern sets a bit that a path does not, it cannot match. */
export function characterBits(text: string): number {
  let bits = 0;
  for (let index = 0; index < text.length; index++) bits |= 1 << (text.charCodeAt(index) % 32);
  return bits;
}

/** The path and query that are being judged, as `oneSpelling` writes them. */
export class Target {
  readonly path: string;
  private bits = 0;
  private searched = 0;
  private positions: PositionSets | null = null;

  constructor(path: string) {
    this.path = path;
  }

  /** False if the path lacks one of these `characterBits`, which rules out most wildcards without a search. */
  mayHold(bits: number): boolean {
    if (bits === 0) return true;
    this.bits ||= characterBits(this.path);
    return (bits & ~this.bits) === 0;
  }

  /** Like `indexOf`, but still quick when tens of thousands of wildcard rules search a long URL. */
  find(part: string, from: number): number {
    if (from + part.length > this.path.length) return -1;
    if (this.positions) return this.positions.find(part, from);
    const found = this.path.indexOf(part, from);
    this.searched += (found < 0 ? this.path.length : found) - from;
    if (this.searched > PLAIN_SEARCH_BUDGET) this.positions = new PositionSets(this.path);
    return found;
  }
}

export function targetOf(url: string | URL): Target {
  if (typeof url === 'string') {
    const parsed = URL.parse(url.startsWith('/') ? `http://host${url}` : url);
    if (parsed) return targetOf(parsed);
  } else if (url instanceof URL && url.pathname.startsWith('/')) {
    return new Target(oneSpelling(pathAndQuery(url)));
  }
  throw invalid('URL', 'an absolute URL, or a path that starts with "/"', url instanceof URL ? url.href : url);
}

/** What a pattern asks of a path after its prefix. */
export interface Tail {
  /** What follows each star. */
  parts: readonly string[];
  /** Whether a final `$` ties it to the end. */
  anchored: boolean;
}

/** A rule's value, ready to match. Its prefix and parts are literal text, as `oneSpelling` writes it. */
export interface Pattern extends Tail {
  /** What comes before the first star. */
  prefix: string;
  /** Of the rules that match a path, the longest wins. */
  length: number;
}

const NO_PARTS: readonly string[] = [];
const NOT_PLAIN = /[^!-#&-)+-~]/;
const LITERAL_WILDCARDS = /[*$]/g;

/** A literal `*` or `$` counts as the three characters of the escape that a rule needs for it. */
function spelledLength(literal: string): number {
  return literal.length + 2 * (literal.match(LITERAL_WILDCARDS)?.length ?? 0);
}

/** Null for a value that starts with neither `/` nor `*`, which matches nothing. */
export function compilePattern(value: string, spell: (text: string) => string = oneSpelling): Pattern | null {
  if (value[0] !== '/' && value[0] !== '*') return null;
  if (!NOT_PLAIN.test(value)) return { prefix: value, parts: NO_PARTS, anchored: false, length: value.length };

  const anchored = value.endsWith('$');
  const literals = (anchored ? value.slice(0, -1) : value).split('*').map((literal) => spell(literal));
  let length = literals.length - 1 + Number(anchored);
  for (const literal of literals) length += spelledLength(literal);
  return { prefix: literals[0] as string, parts: literals.slice(1), anchored, length };
}

/** Each part takes its leftmost place, which leaves the most room for the rest, so there is no backtracking. */
export function matchesTail({ parts, anchored }: Tail, target: Target, prefixLength: number): boolean {
  const { path } = target;
  let position = prefixLength;
  if (parts.length === 0) return !anchored || position === path.length;

  const floating = anchored ? parts.length - 1 : parts.length;
  for (let index = 0; index < floating; index++) {
    const part = parts[index] as string;
    const found = target.find(part, position);
    if (found < 0) return false;
    position = found + part.length;
  }
  if (!anchored) return true;
  const ending = parts[floating] as string;
  return path.length - ending.length >= position && path.endsWith(ending);
}

export function matches(pattern: Pattern, target: Target): boolean {
  return target.path.startsWith(pattern.prefix) && matchesTail(pattern, target, pattern.prefix.length);
}

export interface RankedRule {
  record: RobotsRecord;
  /** The longer rule wins, and of two as long the Allow. https://www.rfc-editor.org/rfc/rfc9309#section-2.2.2 */
  strength: number;
}

export interface CompiledRule extends RankedRule {
  pattern: Pattern;
}

export function compileRule(record: RobotsRecord, spell?: (text: string) => string): CompiledRule | null {
  const pattern = compilePattern(record.value, spell);
  return pattern && { record, pattern, strength: pattern.length * 2 + Number(record.kind === 'allow') };
}

/** Of two equally strong rules the earlier is reported. */
export function outranks(rule: RankedRule, rival: RankedRule | null): boolean {
  if (rival === null || rule.strength > rival.strength) return true;
  return rule.strength === rival.strength && rule.record.line < rival.record.line;
}
