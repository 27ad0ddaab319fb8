import { appendFileSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import {
  DELIMITER,
  type ListedPlace,
  Places,
  parsePlaceLines,
  toDenyEntries,
  withOtherSpellings,
} from '../gate/places.js';
import { Scrubber, WITHHELD } from '../gate/scrub.js';
import { charsetOf, decodeText, EMPTY } from '../support/bytes.js';
import { pathAndQuery } from '../support/url.js';
import { withDescriptor } from './kept-files.js';
import { ArchiveError, fileMode, forceToDisk, OPT_OUTS, replaceFile } from './layout.js';
import { parseTime } from './match.js';
import { scrubEntries } from './scrub.js';

// The places that owners have asked to be left alone. `erase` adds to the list, people edit it, and every gate that
// writes to the archive denies what is on it.

const DATE = /\d{4}-\d\d-\d\d(?:T[\d:.]+(?:Z|[+-][\d:]+)?)?/;

/** The file as it was at one moment. */
interface List {
  /** Changes whenever the file does. */
  version: string;
  bytes: Buffer;
  lines: ListedPlace[];
  places: Places;
  /** Whether an entry has a stand-in for an address or a secret. */
  isScrubbed: boolean;
}

export interface OptOut {
  entry: string;
  /** From the date in its comment, where a day counts from its end. Infinity if it has none. */
  since: number;
}

export class OptOuts {
  private readonly dir: string;
  private readonly path: string;
  /** The list must not keep an address, so it has the address's pseudonym, and so do the URLs that it is asked about. */
  private readonly scrubber: Scrubber;
  private list: List | null = null;

  constructor(dir: string, salt: string) {
    this.dir = dir;
    this.path = join(dir, OPT_OUTS);
    this.scrubber = new Scrubber({ pseudonymKey: salt });
  }

  /** The entry that covers a URL now, as a refusal names it, or null. */
  find(url: URL): string | null {
    const { places, isScrubbed } = this.current();
    const scrubbed = isScrubbed && URL.parse(url.origin + this.scrubber.text(pathAndQuery(url)));
    const entry = places.find(url) ?? (scrubbed ? places.find(scrubbed) : null);
    return entry && `${entry} in the archive's ${OPT_OUTS}`;
  }

  read(): OptOut[] {
    return this.current().lines.map(({ entry, comment }) => ({
      entry,
      since: parseTime(DATE.exec(comment)?.[0], '23:59:59.999') || Infinity,
    }));
  }

  /** Appends the places of an erasure, if the list lacks them. They are on disk when this returns. */
  add(entries: readonly string[]): void {
    const { bytes, places } = this.current();
    const added = new Set(scrubEntries(entries, this.scrubber).flatMap(toDenyEntries));
    for (const entry of places.entries) added.delete(entry);
    if (added.size === 0) return;
    const text = decodeText(bytes);
    const time = new Date().toISOString();
    const lines = [...added].map((entry) => `${DELIMITER.test(entry) ? `"${entry}"` : entry}  # ${time}\n`);
    const lineBreak = text === '' || text.endsWith('\n') ? '' : '\n';
    // Lines of UTF-8 would be unreadable at the end of a file that an editor has saved as UTF-16.
    if (charsetOf(bytes) !== 'UTF-8') replaceFile(this.dir, OPT_OUTS, text);
    appendFileSync(this.path, lineBreak + lines.join(''), { mode: fileMode(this.dir), flush: true });
    forceToDisk(this.dir, '.');
  }

  /** A list that cannot be read throws, since a gate that passed over it would request what it should not. */
  private current(): List {
    try {
      const stats = statSync(this.path, { throwIfNoEntry: false });
      const version = stats ? `${stats.ino} ${stats.size} ${stats.ctimeMs} ${stats.mtimeMs}` : '';
      if (this.list?.version === version) return this.list;
      const bytes = stats ? withDescriptor(() => readFileSync(this.path)) : EMPTY;
      // The decoder opens a file too, at its first use.
      const lines = stats ? withDescriptor(() => parsePlaceLines(bytes, OPT_OUTS)) : [];
      const entries = lines.map(({ entry }) => entry);
      const isScrubbed = entries.some((entry) => entry.includes(WITHHELD));
      this.list = { version, bytes, lines, places: new Places(entries, withOtherSpellings), isScrubbed };
      return this.list;
    } catch (error) {
      throw new ArchiveError('read', this.dir, error);
    }
  }
}
