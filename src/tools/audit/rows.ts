import { headersIn } from '../../archive/kept-files.js';
import type { ArchiveRow, ArchiveRun } from '../../archive/types.js';
import type { RowDetails } from '../../archive/verify.js';
import { byLists } from '../../gate/authorize.js';
import { DenyList, Places } from '../../gate/places.js';
import type { Settings } from '../../gate/settings.js';
import { hostOf } from '../../pacing/host.js';
import { ROBOTS_PATH } from '../../robots/select.js';
import { type AddressAudit, Reservations } from './bodies.js';
import {
  type ExemptRequest,
  type Findings,
  type MatchedUrl,
  type NotKeptByRequest,
  type Objection,
  predates,
  type Refused,
} from './findings.js';
import { type Binding, KeptRobots, objectionTo } from './robots.js';
import { type Collector, exemptionOf, type Visit, visitOf } from './visits.js';

// Judges each row as the log is read, and notes what the checks across rows and the report need.

/** The files beside robots.txt, which a gate reads whatever its uses. */
const SIDE_FILE = /^\/(?:\.well-known\/(?:tdmrep\.json|ai\.txt|security\.txt)|ai\.txt|llms\.txt)$/;

/** False for a refusal, and for a robots.txt from a cache or an override. */
export function wasSent({ kind, outcome }: ArchiveRow): boolean {
  return kind === 'robots' ? !outcome.startsWith('from ') : kind !== 'refusal';
}

export function needsPermission({ kind, url }: ArchiveRow, origin: string): boolean {
  return kind !== 'robots' && url !== origin + ROBOTS_PATH;
}

interface Lists {
  allow: Places | null;
  deny: Places;
}

/** A run is held to its lists as its own release read them, and earlier ones took each entry for a plain prefix. */
function listsOf(run: ArchiveRun): Lists {
  const { allow, deny } = run;
  if (!predates(run, '0.4.0')) return { allow: allow && new Places(allow), deny: new DenyList(deny) };
  const plain = (entries: readonly string[]): Places =>
    new Places(entries.map((entry) => entry.replaceAll('*', '%2A').replace(/\$$/, '%24')));
  return { allow: allow && plain(allow), deny: plain(deny) };
}

/** Holds a request to its run's own `allow` and `deny`. Both they and the URL may have lost an address. */
function objectionByLists(row: ArchiveRow, url: URL, lists: Lists, isSideFile: boolean): Objection | null {
  const kind = row.kind === 'robots' ? 'robots' : isSideFile ? 'side-file' : 'page';
  const ruling = byLists(url, lists as Settings, { kind });
  if (!ruling) return null;
  const knownPart = row.scrubbed[0] && URL.parse(row.url.slice(0, row.scrubbed[0][0]));
  const isCertain =
    !knownPart || (ruling.reason === 'denied' ? lists.deny.find(knownPart) !== null : !lists.allow?.touchesSite(url));
  const message = `the run's own lists forbade it: ${ruling.detail}`;
  return isCertain
    ? { kind: 'forbidden', message }
    : { kind: 'cannot-tell', message: `${message}, unless a part that was scrubbed differs` };
}

/** Counts rows that are alike in some fields. */
class Counts<T extends { count: number }> {
  private readonly byFields = new Map<string, T>();

  add(fields: Omit<T, 'count'>): void {
    const key = JSON.stringify(fields);
    // Parsed anew, since a string that was cut from a line would keep the whole line in memory.
    const entry: T = this.byFields.get(key) ?? { ...JSON.parse(key), count: 0 };
    entry.count++;
    this.byFields.set(key, entry);
  }

  /** The most frequent first. */
  list(): T[] {
    return [...this.byFields.values()].sort((a, b) => b.count - a.count);
  }
}

function ruleOf({ reason, rule, group, signal, detail }: ArchiveRow): string | null {
  if (reason === 'denied') return detail;
  if (reason === 'use-reserved') return signal?.text ?? null;
  return rule && `${rule.text} (for ${group})`;
}

export function matchedUrlOf(row: ArchiveRow): MatchedUrl {
  const { url, method, time, line, run, status, reason, outcome, kept, erased } = row;
  return { url, method, time, line, run, status, reason, outcome, body: kept ? (erased ? 'erased' : 'kept') : 'none' };
}

export class RowAuditor {
  /** By host, in the order of the log. */
  readonly visits = new Map<string, Visit[]>();
  readonly robots: KeptRobots;
  /** These three are of the chosen rows only. */
  readonly exempt: ExemptRequest[] = [];
  readonly refused: Counts<Refused> = new Counts();
  readonly notKept: Counts<NotKeptByRequest> = new Counts();
  private readonly findings: Findings;
  private readonly addresses: AddressAudit;
  private readonly reservations = new Reservations();
  private readonly lists = new Map<ArchiveRun, Lists>();
  /** The side file that a redirect stands for, by run and target. */
  private readonly redirected = new Map<string, URL>();

  constructor(dir: string, findings: Findings, addresses: AddressAudit) {
    this.findings = findings;
    this.addresses = addresses;
    this.robots = new KeptRobots(dir);
  }

  /** A row that is not chosen still counts for the gaps of those that are. */
  async add(row: ArchiveRow, details: RowDetails, collector: Collector, chosen: boolean): Promise<void> {
    const { findings } = this;
    const { run } = collector;
    const { content, credentialsKey, serverKey } = details;
    if (row.kind === 'robots') this.robots.add(row, collector, details);
    if (row.kind === 'robots' && !wasSent(row)) return;
    const url = URL.parse(row.url);
    if (!url) return findings.addAt(row, { kind: 'cannot-tell', message: 'its URL cannot be read' });
    const headers = headersIn(details.headers);
    const sideFile = this.sideFileOf(row, url);
    const exemption = exemptionOf(row, url.origin, collector);
    let [kind, crawlDelayMs]: [Visit['kind'], number] = ['robots', 0];
    if (row.kind === 'refusal') {
      kind = 'refusal';
    } else if (exemption !== null) {
      kind = 'exempt';
      if (chosen) this.exempt.push({ url: row.url, time: row.time, line: row.line, run: row.run, reason: exemption });
    } else if (needsPermission(row, url.origin)) {
      kind = 'page';
      const bindings = await this.judge(row, url, serverKey, collector);
      const context = run && { row, url, headers, content, serverKey, sideFile, run };
      if (context) findings.addAt(row, await this.reservations.check(context, bindings[0]?.reading ?? null));
      if (bindings.length > 0) crawlDelayMs = Math.min(...bindings.map(({ reading }) => reading.crawlDelayMs));
    }
    if (run && kind !== 'refusal')
      findings.addAt(row, objectionByLists(row, url, this.listsOf(run), sideFile !== null));
    const visit = visitOf(row, url, { collector, kind, crawlDelayMs, chosen }, headers, credentialsKey);
    if (!this.visits.get(hostOf(url))?.push(visit)) this.visits.set(hostOf(url), [visit]);
    if (!chosen) return;
    this.count(row, url);
    findings.addAt(row, await this.addresses.check(row, run, content, headers));
  }

  /** Returns robots.txt as it bound the row, or nothing if that cannot be told. */
  private async judge(row: ArchiveRow, url: URL, serverKey: string, collector: Collector): Promise<Binding[]> {
    const copy = this.robots.inForce(row, url.origin, serverKey, collector);
    const read = typeof copy === 'string' ? copy : await this.robots.read(url.origin, copy, collector);
    const isUnknown = typeof read === 'string';
    this.findings.addAt(row, isUnknown ? { kind: 'cannot-tell', message: read } : objectionTo(row, url, read));
    return isUnknown ? [] : read;
  }

  private count(row: ArchiveRow, { host }: URL): void {
    const { kind, reason, notKept, signal } = row;
    if (kind === 'refusal' && reason) this.refused.add({ host, reason, rule: ruleOf(row) });
    if (signal && (notKept === 'reserved' || notKept === 'withheld'))
      this.notKept.add({ host, statement: signal.text });
  }

  private listsOf(run: ArchiveRun): Lists {
    const lists = this.lists.get(run) ?? listsOf(run);
    this.lists.set(run, lists);
    return lists;
  }

  /** Null if the row is a page's. */
  private sideFileOf(row: ArchiveRow, url: URL): URL | null {
    const here = `${row.run} ${row.urlKey}`;
    const first =
      (this.redirected.size > 0 && this.redirected.get(here)) || (SIDE_FILE.test(url.pathname) ? url : null);
    if (!first) return null;
    this.redirected.delete(here);
    if (row.locationKey) this.redirected.set(`${row.run} ${row.locationKey}`, first);
    return first;
  }
}
