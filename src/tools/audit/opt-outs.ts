import type { ErasureFile, Erasures } from '../../archive/erasures.js';
import { OPT_OUTS } from '../../archive/layout.js';
import { OptOuts } from '../../archive/opt-outs.js';
import { scrubEntries } from '../../archive/scrub.js';
import type { ArchiveRow, ArchiveRun } from '../../archive/types.js';
import type { View } from '../../archive/view.js';
import { Places, withOtherSpellings } from '../../gate/places.js';
import { copyOf } from '../../support/text.js';
import type { AuditReport, Objection } from './findings.js';
import { CONNECT_MS } from './robots.js';

// What came after an owner's request: a request for a place on the opt-out list, or a new copy of an erased page.

export class OptOutAudit {
  /** When each entry came on the list. Infinity if its line has no date. */
  private readonly since = new Map<string, number>();
  private readonly places: Places;
  private readonly erasures: Erasures;
  /** The latest erasure of each URL, by its key. */
  private readonly erased = new Map<string, ErasureFile>();
  private rows = 0;

  constructor({ dir, salt, erasures }: View) {
    for (const { entry, since } of new OptOuts(dir, salt).read()) {
      this.since.set(entry, Math.min(since, this.since.get(entry) ?? Infinity));
    }
    this.places = new Places([...this.since.keys()], withOtherSpellings);
    this.erasures = erasures;
  }

  list(): AuditReport['optOuts'] {
    const shown = scrubEntries(this.places.entries);
    return [...this.since.values()].map((ms, index) => ({
      entry: shown[index] as string,
      since: new Date(ms).toJSON(),
    }));
  }

  /** Takes a request that was sent. */
  checkRequest(row: ArchiveRow, run: ArchiveRun | null): Objection | null {
    const url = this.since.size > 0 && URL.parse(row.url);
    if (!url) return null;
    const sentAt = Date.parse(row.time);
    const entryWhose = (accepts: (since: number) => boolean): string | undefined => {
      const entry = this.places.find(url, (each) => accepts(this.since.get(each) as number));
      return entry === null ? undefined : scrubEntries([entry])[0];
    };
    // A gate that was at work when the opt-out came may have been waiting for its connection.
    const knownBy = Math.max(Math.min(Date.parse(run?.startedAt ?? row.time), sentAt), sentAt - CONNECT_MS);
    const broken = entryWhose((since) => since <= knownBy);
    if (broken) return { kind: 'forbidden', message: `it was requested after ${broken} was put in ${OPT_OUTS}` };
    const fresh = entryWhose((since) => since < sentAt);
    if (fresh)
      return { kind: 'cannot-tell', message: `it may have been under way when ${fresh} was put in ${OPT_OUTS}` };
    const undated = entryWhose((since) => since === Infinity);
    return undated ? { kind: 'cannot-tell', message: `${OPT_OUTS} has ${undated}, with no date in its comment` } : null;
  }

  /** Takes every row, in the order of the log. */
  checkCopy({ urlKey, check, kept, kind }: ArchiveRow): Objection | null {
    this.rows++;
    if (!urlKey || kind === 'robots') return null;
    const [own, earlier] = [this.erasures.of(check), this.erased.get(urlKey)];
    if (own) this.erased.set(copyOf(urlKey), own);
    if (own || !kept || !earlier || this.rows <= earlier.logRows) return null;
    return { kind: 'kept-again', message: `it was kept again after its erasure of ${earlier.time}` };
  }
}
