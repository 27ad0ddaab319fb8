/** Controls, line separators, and the marks that reorder text on screen. */
const UNPRINTABLE = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;

export function escapeCharacter(char: string): string {
  return `\\u${char.codePointAt(0)?.toString(16).padStart(4, '0')}`;
}

/** Makes a site's or a user's text safe for one line of a terminal or a log. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, escapeCharacter);
}

/** V8 keeps the whole of a string in memory for as long as a slice of it lives. A copy does not. */
export function copyOf(text: string): string {
  return Buffer.from(text).toString();
}

export function clipped(text: string, longest: number): string {
  return text.length > longest ? `${text.slice(0, longest)}…` : text;
}

const DEEPEST_CAUSE = 5;

/** One line for an error and its causes, since "fetch failed" alone helps nobody. */
export function describeError(error: unknown): string {
  const messages: string[] = [];
  let link = error;
  for (let depth = 0; link !== undefined && depth < DEEPEST_CAUSE; depth++) {
    const message = link instanceof Error ? link.message : String(link);
    if (message && !messages.some((earlier) => earlier.includes(message))) messages.push(message);
    if (link instanceof AggregateError) link = link.errors[0];
    else link = link instanceof Error ? link.cause : undefined;
  }
  return messages.join(': ').replace(/\s+/g, ' ').trim() || 'unknown error';
}

/** Null for text that is not JSON, where a damaged value is to count as a missing one. */
export function jsonOrNull(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

export function counted(count: number, noun: string, plural = `${noun}s`): string {
  return `${count} ${count === 1 ? noun : plural}`;
}

/** `emitWarning` waits for the next tick, and a process that is exiting has none. */
export function warnNow(message: string): void {
  process.emit('warning', Object.assign(new Error(message), { name: 'GatedFetchWarning' }));
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      next.push(
        Math.min((row[j] as number) + Number(a[i] !== b[j]), (row[j + 1] as number) + 1, (next[j] as number) + 1),
      );
    }
    row = next;
  }
  return row[b.length] as number;
}

/** The known name that a misspelt one is most like. */
export function nearest(name: string, known: readonly string[]): string {
  return known.reduce((best, other) => (editDistance(name, other) < editDistance(name, best) ? other : best));
}
