import { createReadStream } from 'node:fs';
import { LRUCache } from 'lru-cache';
import type { Content } from '../../archive/kept-files.js';
import { redactionKey } from '../../archive/keys.js';
import type { ArchiveRow, ArchiveRun, Spared } from '../../archive/types.js';
import type { ParsedRobots } from '../../gate/files/robots.js';
import { AI_TXT, TDMREP } from '../../gate/files/side-file.js';
import { firstHeader, type HeaderMap } from '../../http/message.js';
import { type MediaType, mayBeHtml, parseMediaType } from '../../redact/media-type.js';
import { Redactor } from '../../redact/redactor.js';
import { StandIns } from '../../redact/stand-ins.js';
import { CannotRedact } from '../../redact/work.js';
import { targetOf } from '../../robots/pattern.js';
import { pageStatements } from '../../signals/page.js';
import { readAiTxt, readRefusedCrawlers, readRobotsSignals, readTdmRep } from '../../signals/site-files.js';
import { combine, describeReservation, findReservation } from '../../signals/statement.js';
import { readTags, type Tag, TagReader } from '../../signals/tags.js';
import type { Lookup, Purpose, Statement } from '../../signals/types.js';
import { decodeText } from '../../support/bytes.js';
import { counted, describeError } from '../../support/text.js';
import { type Objection, predates, type RedactionReport } from './findings.js';
import { PartialPath } from './robots.js';

// Holds each run to its promises about what it keeps. First, today's redactor searches the kept bodies for addresses.

const NOTHING_SPARED: Spared = { domains: [], addresses: [], identifiers: false };
const MOST_REMEMBERED = 10_000;

/** A run notes the addresses that it spares as their pseudonyms under the archive's salt. */
class SparingStandIns extends StandIns {
  private readonly spared: ReadonlySet<string | null>;

  constructor(spared: Spared, salt: string) {
    super({ pseudonymKey: salt, keep: spared.domains, keepIdentifiers: spared.identifiers });
    this.spared = new Set(spared.addresses);
  }

  override for(address: string, isIdentifier: boolean): string | null {
    const pseudonym = super.for(address, isIdentifier);
    return this.spared.has(pseudonym) ? null : pseudonym;
  }
}

/** The redactor's own words, when it refuses a body whose address it has found and cannot take out. */
const FOUND_ADDRESS = /\ban address\b/;

/** How many addresses a body holds at least, or else why that cannot be told. */
async function countAddresses(content: Content, type: MediaType, standIns: StandIns): Promise<number | string> {
  const redactor = new Redactor({ type, standIns });
  try {
    if (!content.bytes) for await (const chunk of createReadStream(content.path)) await redactor.write(chunk);
    await redactor.end(content.bytes ?? undefined);
    return redactor.withheld;
  } catch (error) {
    redactor.destroy();
    const why = error instanceof CannotRedact ? error.why : describeError(error);
    const found = redactor.withheld || Number(FOUND_ADDRESS.test(why));
    return found || `its kept body could not be searched for addresses (${why})`;
  }
}

export class AddressAudit {
  readonly report: Omit<RedactionReport, 'runsOff'> = { withheld: 0, scanned: 0, unredacted: 0, neverScanned: [] };
  private readonly salt: string;
  private readonly defaultKey: string;
  private readonly standIns = new Map<Spared, StandIns>();
  /** By run, body and type, since many rows can share a body. */
  private readonly scans = new LRUCache<string, number | string>({ max: MOST_REMEMBERED });

  constructor(salt: string) {
    this.salt = salt;
    this.defaultKey = redactionKey(salt, {});
  }

  /** `content` is null where the row has no body, or none any more. */
  async check(
    row: ArchiveRow,
    run: ArchiveRun | null,
    content: Content | null,
    headers: HeaderMap | null,
  ): Promise<Objection | null> {
    const { report } = this;
    if (row.kind === 'robots') return null;
    if (!row.revalidated) report.withheld += row.addressesWithheld;
    if (!content) return null;
    report.scanned++;
    if (row.redaction === 'not-scanned')
      report.neverScanned.push({ url: row.url, time: row.time, line: row.line, run: row.run });

    // A run of release 0.2.0 noted only a hash of its options, which tells whether they were the defaults.
    const spared = run?.spared ?? (run?.redactionKey === this.defaultKey ? NOTHING_SPARED : null);
    const type = firstHeader(headers ?? {}, 'content-type');
    const key = `${row.run} ${row.kept?.sha256} ${type}`;
    const found =
      this.scans.get(key) ?? (await countAddresses(content, parseMediaType(type), this.standInsFor(spared)));
    this.scans.set(key, found);
    if (found === 0) return null;
    if (row.redaction === 'off') {
      if (typeof found === 'number') report.unredacted++;
      return null;
    }
    if (typeof found === 'string') return { kind: 'cannot-tell', message: found };
    const holds = `its kept body holds ${counted(found, 'address', 'addresses')}`;
    return spared
      ? {
          kind: 'address-kept',
          message: `${holds}, and the run promised redaction. Erase it with --keep-fetching to clear this`,
        }
      : { kind: 'cannot-tell', message: `${holds}, and the archive does not say what the run chose to keep` };
  }

  private standInsFor(noted: Spared | null): StandIns {
    const spared = noted ?? NOTHING_SPARED;
    const standIns = this.standIns.get(spared) ?? new SparingStandIns(spared, this.salt);
    this.standIns.set(spared, standIns);
    return standIns;
  }
}

// What a run promised by `uses` and `keepBodies` is judged from the signals in the kept files and pages.

const READERS = new Map<string, (text: string, run: ArchiveRun) => Lookup | null>([
  [TDMREP.path, readTdmRep],
  [AI_TXT.path, readAiTxt],
]);
/** Whatever could be a path pattern in robots.txt, ai.txt or tdmrep.json. */
const PATTERN = /(?<=[:"]\s*)[/*][^\s"]*/g;
const MOST_SIDE_FILES = 10_000;

/** A site's file, read for its signals. */
interface SignalFile {
  lookups: readonly (Lookup | null)[];
  patterns: readonly string[];
  /** It binds the requests that were sent after this. */
  readAt: number;
}

interface RowInContext {
  row: ArchiveRow;
  url: URL;
  headers: HeaderMap | null;
  content: Content | null;
  serverKey: string;
  /** If the request was for a side file: that file's URL, from which a redirect may have led here. */
  sideFile: URL | null;
  run: ArchiveRun;
}

function reservationIn(statements: Statement[], purposes: readonly Purpose[], run: ArchiveRun): string | null {
  for (const purpose of purposes) {
    const signal = findReservation(statements, [purpose], run.acceptedLicenses);
    if (signal) return describeReservation(signal, purpose === 'keep' ? 'keeping a copy' : purpose);
  }
  return null;
}

/** An earlier release knew fewer signals, so its runs get an open question in place of a failure. */
function breach(kind: Objection['kind'], message: string, run: ArchiveRun): Objection {
  if (!predates(run, '0.3.0')) return { kind, message };
  return { kind: 'cannot-tell', message: `${message}, which release ${run.version} may not have known how to read` };
}

async function tagsOf(content: Content | null, headers: HeaderMap): Promise<Tag[]> {
  const contentType = firstHeader(headers, 'content-type');
  if (!content || !mayBeHtml(contentType)) return [];
  if (content.bytes) return readTags(content.bytes, contentType);
  const reader = new TagReader(contentType);
  for await (const chunk of createReadStream(content.path)) reader.write(chunk);
  return reader.tags;
}

export class Reservations {
  private readonly ofRobots = new WeakMap<ParsedRobots, SignalFile>();
  /** By run, server and URL. */
  private readonly sideFiles = new LRUCache<string, SignalFile>({ max: MOST_SIDE_FILES });

  /** `reading` is null where no robots.txt bound the row, or none is known. */
  async check(context: RowInContext, reading: ParsedRobots | null): Promise<Objection | null> {
    const { row, url, headers, content, sideFile, run } = context;
    const isKept = row.kept !== null && !row.erased;
    if (isKept && run.keepBodies === 'never') {
      return { kind: 'kept-against-reservation', message: 'its body was kept, and the run promised to keep none' };
    }
    const purposes: readonly Purpose[] = run.keepBodies === 'if-permitted' ? [...run.uses, 'keep'] : run.uses;
    if (purposes.length > 0 && sideFile) this.noteSideFile(context, sideFile);
    if (purposes.length === 0 || sideFile || !reading) return null;

    const files = this.filesFor(context, reading);
    const partial = row.scrubbed.length > 0 ? new PartialPath(row) : null;
    const target = partial?.target ?? targetOf(url);
    const doubtful = partial && files.flatMap(({ patterns }) => patterns).find((each) => partial.fit(each) === 'maybe');
    if (doubtful && (isKept || run.uses.length > 0)) {
      const message = `a reservation for "${doubtful}" may cover it, depending on a part that was scrubbed`;
      return { kind: 'cannot-tell', message };
    }
    const ofSite = files.flatMap(({ lookups }) => lookups.flatMap((lookup) => lookup?.(target) ?? []));
    const beforeRequest = reservationIn(ofSite, run.uses, run);
    if (!isKept) return beforeRequest ? breach('forbidden', `${beforeRequest}, a declared use`, run) : null;

    const tags = await tagsOf(content, headers ?? {});
    const ofPage = pageStatements({ url, headers: headers ?? {}, tags }, run);
    const reservation = beforeRequest ?? reservationIn(combine(ofSite, ofPage), purposes, run);
    return reservation ? breach('kept-against-reservation', `its body was kept, and ${reservation}`, run) : null;
  }

  private filesFor({ row, url, serverKey, run }: RowInContext, reading: ParsedRobots): SignalFile[] {
    const { file } = reading;
    if (file && !this.ofRobots.has(reading)) {
      const records = file.records.filter(({ kind }) => kind !== 'user-agent');
      const patterns = records.flatMap(({ value }) => /^[/*]\S*/.exec(value) ?? []);
      const lookups = [readRobotsSignals(file, run), readRefusedCrawlers(file)];
      this.ofRobots.set(reading, { lookups, patterns, readAt: -Infinity });
    }
    const sideFiles = [...READERS.keys()].map((path) =>
      this.sideFiles.get(`${run.id} ${serverKey} ${url.origin}${path}`),
    );
    const all = [this.ofRobots.get(reading), ...sideFiles];
    return all.flatMap((each) => (each && each.readAt <= Date.parse(row.time) ? each : []));
  }

  private noteSideFile({ row, content, serverKey, run }: RowInContext, { origin, pathname }: URL): void {
    const key = `${run.id} ${serverKey} ${origin}${pathname}`;
    const read = READERS.get(pathname);
    this.sideFiles.delete(key);
    if (!read || row.status !== 200 || !row.complete || !content?.bytes) return;
    const text = decodeText(content.bytes);
    const readAt = Date.parse(row.answeredAt ?? row.time);
    this.sideFiles.set(key, { lookups: [read(text, run)], patterns: text.match(PATTERN) ?? [], readAt });
  }
}
