import { readFileSync } from 'node:fs';
import { isRecord } from '../support/expect.js';

/** Reads a small file of our own that holds a JSON object. Undefined if it is missing, and null if it is damaged. */
export function readJson<T>(path: string): Partial<T> | null | undefined {
  try {
    // `trim` drops the byte order mark that an editor may have added.
    const value: unknown = JSON.parse(readFileSync(path, 'utf8').trim());
    return isRecord(value) ? (value as Partial<T>) : null;
  } catch (error) {
    if (error instanceof SyntaxError) return null;
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw error;
  }
}
