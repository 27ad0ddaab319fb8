import { join } from 'node:path';
import { MOST_REDIRECTS } from '../http/redirects.js';
import { copyOf } from '../support/text.js';
import { wireUrl } from '../support/url.js';
import { namesOf, sizeOf } from './kept-files.js';
import { keyOf } from './keys.js';
import type { Archive, ArchiveRow } from './types.js';
import { viewOf } from './view.js';

// Tells which URLs an interrupted collection has already finished, for `get --resume`.

/** These errors are final. Any other may be temporary, so a resumed run tries again. */
const GONE = [404, 410];

function isWhole(dir: string, row: ArchiveRow): boolean {
  const { status, complete, error, revalidated, notKept, erased } = row;
  // What was erased or withheld must not come back by way of a resumed run.
  if (erased || notKept === 'withheld') return true;
  const isFinal = status !== null && (revalidated || GONE.includes(status) || (status < 300 && status !== 206));
  return isFinal && complete && error === null && namesOf(row).every((name) => sizeOf(join(dir, name)) !== null);
}

/** The result says whether a GET of a URL, through any redirects, has come to a whole answer under this label. */
export async function finishedUnder(archive: Archive, label: string): Promise<(url: URL) => boolean> {
  const runs = new Set<string>();
  for await (const run of archive.runs()) if (run.label === label) runs.add(run.id);
  const [whole, redirects] = [new Set<string>(), new Map<string, string>()];
  for await (const row of archive.rows()) {
    const { run, method, kind, urlKey, locationKey } = row;
    if (!runs.has(run ?? '') || method !== 'GET' || !urlKey) continue;
    if (locationKey) redirects.set(copyOf(urlKey), copyOf(locationKey));
    if (kind === 'page' && isWhole(archive.dir, row)) whole.add(copyOf(urlKey));
  }
  return (url) => {
    let key: string | undefined = keyOf(viewOf(archive).salt, wireUrl(url));
    for (let hops = 0; key && !whole.has(key) && hops < MOST_REDIRECTS; hops++) key = redirects.get(key);
    return Boolean(key && whole.has(key));
  };
}
