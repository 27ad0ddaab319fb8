import { LRUCache } from 'lru-cache';
import { type Content, checkFile, filesOf, type KeptFile } from '../../archive/kept-files.js';
import type { ArchiveRow } from '../../archive/types.js';
import type { RowDetails } from '../../archive/verify.js';
import { ParsedRobots, type RobotsAnswer } from '../../gate/files/robots.js';
import type { Identity } from '../../identity/identity.js';
import { oneSpelling, type RobotsRecord } from '../../robots/parse.js';
import {
  type CompiledRule,
  compilePattern,
  compileRule,
  matches,
  outranks,
  type Pattern,
  Target,
} from '../../robots/pattern.js';
import { describeRule, ROBOTS_PATH, type Selection } from '../../robots/select.js';
import type { Rule } from '../../robots/types.js';
import { mergeSlashes } from '../../support/url.js';
import type { Objection } from './findings.js';
import type { Collector } from './visits.js';

// Judges a logged request by the robots.txt that was in force, even if part of its URL was scrubbed.

/** Stands for a scrubbed part. Only a `*` can match it, and a `*` would match whatever text stood there. */
const UNKNOWN = '\0';

/** Decodes `%2F` and `%3F` too. Some servers do, so the gate also judges a URL in this spelling. */
function looseSpelling(text: string): string {
  return oneSpelling(text).replace(/%[23]F/g, decodeURIComponent);
}

/** Whether some text in the unknown places would make the pattern match. */
function canMatch({ prefix, parts, anchored }: Pattern, path: string): boolean {
  const [head = '', ...rest] = path.split(UNKNOWN);
  if (anchored && parts.length === 0) {
    return matches({ prefix: head, parts: rest, anchored, length: 0 }, new Target(prefix));
  }
  // One unknown place can hold all that lies between the pattern's two ends.
  const [tail, ending] = [rest.at(-1) ?? '', (anchored && parts.at(-1)) || ''];
  return (head.startsWith(prefix) || prefix.startsWith(head)) && (tail.endsWith(ending) || ending.endsWith(tail));
}

type Fit = 'always' | 'maybe' | 'never';

/** The path and query of a URL that was scrubbed in one place or more. Any text may have stood there. */
export class PartialPath {
  readonly target: Target;
  private readonly loose: Target;

  constructor({ url, scrubbed }: Pick<ArchiveRow, 'url' | 'scrubbed'>) {
    const pathAt = url.indexOf('/', 'https://'.length);
    const ends = [pathAt, ...scrubbed.flat(), url.length].map((at) => Math.max(at, pathAt));
    const known = ends.flatMap((start, index) => (index % 2 === 0 ? url.slice(start, ends[index + 1]) : []));
    this.target = new Target(known.map(oneSpelling).join(UNKNOWN));
    this.loose = new Target(mergeSlashes(known.map(looseSpelling).join(UNKNOWN)));
  }

  /** How a rule's value fits the paths that this may have been. */
  fit(value: string): Fit {
    const [pattern, loose] = [compilePattern(value), compilePattern(value, looseSpelling)];
    if (!pattern || !loose) return 'never';
    if (matches(pattern, this.target) && matches(loose, this.loose)) return 'always';
    return canMatch(pattern, this.target.path) || canMatch(loose, this.loose.path) ? 'maybe' : 'never';
  }

  /** The Disallow line that forbids the path, or that may. Null if every path that it may have been is allowed. */
  refusalIn({ agents }: Selection): { record: RobotsRecord; certain: boolean } | null {
    let doubt: RobotsRecord | null = null;
    for (const { rules } of agents) {
      const records = rules.groups.flatMap((group) => group.rules);
      const fits = records.map(({ value }) => this.fit(value));
      const winner = (favoured: RobotsRecord['kind']): RobotsRecord | undefined =>
        strongest(
          records.filter(({ kind }, at) => fits[at] === 'always' || (fits[at] === 'maybe' && kind === favoured)),
        );
      const [atBest, atWorst] = [winner('allow'), winner('disallow')];
      if (atBest?.kind === 'disallow') return { record: atBest, certain: true };
      if (atWorst?.kind === 'disallow') doubt ??= atWorst;
    }
    return doubt && { record: doubt, certain: false };
  }
}

function strongest(records: readonly RobotsRecord[]): RobotsRecord | undefined {
  const rules = records.flatMap((record) => compileRule(record) ?? []);
  return rules.reduce<CompiledRule | null>((best, rule) => (outranks(rule, best) ? rule : best), null)?.record;
}

export type Requested = Pick<ArchiveRow, 'url' | 'scrubbed'>;

/** One robots.txt, as it binds one identity. */
export interface Binding {
  reading: ParsedRobots;
  identity: Identity;
}

/** Reads the file as each identity that the collector may have had. */
export function bind(origin: string, answer: RobotsAnswer, { identities }: Collector): Binding[] {
  return identities.map((identity) => ({ identity, reading: new ParsedRobots(origin, answer, identity, Infinity) }));
}

function cite({ text, line }: Rule): string {
  return `"${text}" (robots.txt line ${line})`;
}

function objectAs({ reading, identity }: Binding, row: Requested, url: URL): Objection | null {
  const { allowed, rule, group, detail } = reading.decide(url);
  if (!allowed && !rule) return { kind: 'forbidden', message: `robots.txt could not be read (${detail})` };
  const refusal: Objection | null =
    !allowed && rule ? { kind: 'forbidden', message: `${cite(rule)} forbids it to ${group}` } : null;
  if (row.scrubbed.length === 0 || !reading.file) return refusal;

  const partial = new PartialPath(row).refusalIn(reading.file.select(identity.tokens, identity.forbidding));
  if (partial?.certain && refusal) return refusal;
  const doubtful = partial ? describeRule(partial.record) : refusal && rule;
  if (!doubtful) return null;
  return { kind: 'cannot-tell', message: `${cite(doubtful)} may forbid it, depending on a part that was scrubbed` };
}

/** Judges a row's URL anew, by the gate's own rules. Null means allowed, beyond doubt. */
export function objectionTo(row: Requested, url: URL, bindings: readonly Binding[]): Objection | null {
  const objections = bindings.map((binding) => objectAs(binding, row, url));
  const first = objections.find((objection) => objection !== null) ?? null;
  if (!first || objections.every((objection) => objection?.kind === first.kind)) return first;
  const message = `${first.message}, but the log does not say whose rules were obeyed: give --agent and --provider`;
  return { kind: 'cannot-tell', message };
}

/** A robots.txt may be cached for a day (https://www.rfc-editor.org/rfc/rfc9309#section-2.4). */
const LONGEST_TTL_MS = 24 * 60 * 60 * 1000;
/** A request is judged, and may then wait this long for its connection. */
export const CONNECT_MS = 60_000;
const MOST_CACHED_BYTES = 24 * 1024 * 1024;

/** One read of an origin's robots.txt. */
export interface RobotsCopy {
  collector: Collector;
  serverKey: string;
  fetchedAt: number;
  status: number | null;
  /** Of the file as the site sent it. */
  sha256: string | null;
  file: KeptFile | null;
  problem: string | null;
  isOverride: boolean;
}

function memoryOf(bindings: Binding[] | string): number {
  if (typeof bindings === 'string') return bindings.length;
  const size = bindings.reduce((sum, { reading }) => sum + reading.size, 0);
  // Even the largest file must fit, or it would be parsed again for each row.
  return Math.min(size, MOST_CACHED_BYTES / 2);
}

/** Every robots.txt of the rows so far. A gate logs a file before any request that rests on it. */
export class KeptRobots {
  /** By origin, in the order of the log. */
  readonly copies = new Map<string, RobotsCopy[]>();
  private readonly dir: string;
  private readonly parsed = new LRUCache<string, Binding[] | string>({
    maxSize: MOST_CACHED_BYTES,
    sizeCalculation: memoryOf,
  });
  /** The files as they were read for their check, by their hashes. */
  private readonly contents = new LRUCache<string, Content>({
    maxSize: MOST_CACHED_BYTES,
    sizeCalculation: ({ size }) => size + 1024,
  });

  constructor(dir: string) {
    this.dir = dir;
  }

  add(row: ArchiveRow, collector: Collector, { content, serverKey }: RowDetails): void {
    if (!row.robots) return;
    if (content && row.kept) this.contents.set(row.kept.sha256, content);
    const { url, status, sha256, fetchedAt } = row.robots;
    const origin = url.slice(0, -ROBOTS_PATH.length);
    const copies = this.copies.get(origin) ?? [];
    this.copies.set(origin, copies);
    copies.push({
      collector,
      serverKey,
      fetchedAt: Date.parse(fetchedAt),
      status,
      sha256,
      file: filesOf(row).content,
      problem: row.detail,
      isOverride: row.outcome === 'from override',
    });
  }

  /** The file that bound the row, or else why that cannot be told. */
  inForce(row: ArchiveRow, origin: string, serverKey: string, collector: Collector): RobotsCopy | string {
    const sentAt = Date.parse(row.time);
    const citedAt = Date.parse(row.robots?.fetchedAt ?? '');
    const copies = this.copies.get(origin) ?? [];
    // The file that the row cites counts, unless its gate had read a newer one well before it sent the request.
    const copy = copies.findLast(({ collector: reader, serverKey: sender, fetchedAt, sha256 }) => {
      if (reader !== collector || sender !== serverKey) return false;
      if (fetchedAt === citedAt) return sha256 === row.robots?.sha256;
      if (!row.robots) return fetchedAt <= sentAt;
      // For a row with no run, a newer file may have been another gate's.
      return row.run !== null && fetchedAt > citedAt && fetchedAt < sentAt - CONNECT_MS;
    });
    if (!copy) return 'the archive lacks the robots.txt that was in force';
    const isFresh = ({ fetchedAt }: RobotsCopy): boolean => sentAt - fetchedAt < LONGEST_TTL_MS + CONNECT_MS;
    if (!copy.isOverride) return isFresh(copy) ? copy : 'the robots.txt that it rests on was more than a day old';
    const isSitesOwn = (other: RobotsCopy): boolean =>
      other.serverKey === serverKey && !other.isOverride && !other.problem && other.fetchedAt <= sentAt;
    return copies.findLast((other) => isSitesOwn(other) && isFresh(other)) ?? copy;
  }

  /** The copy as it binds a collector, or else why it cannot be read. Equal files and identities share one parse. */
  async read(origin: string, copy: RobotsCopy, collector: Collector): Promise<Binding[] | string> {
    const names = collector.identities.map(({ tokens, forbidding }) => `${tokens}/${forbidding}`).join(';');
    const key = `${names} ${copy.sha256} ${copy.file?.sha256} ${copy.problem}`;
    let bindings = this.parsed.get(key);
    if (!bindings) {
      bindings = await this.parse(origin, copy, collector);
      this.parsed.set(key, bindings);
    }
    return bindings;
  }

  private async parse(origin: string, copy: RobotsCopy, collector: Collector): Promise<Binding[] | string> {
    const { file, sha256, status, problem, fetchedAt } = copy;
    const content = file ? (this.contents.get(file.sha256) ?? (await checkFile(this.dir, file))) : null;
    if (typeof content === 'string' || (sha256 && !content)) return `the kept robots.txt is ${content ?? 'missing'}`;
    const bytes = content?.bytes ?? null;
    return bind(origin, { status, bytes, problem, fetchedAt }, collector);
  }
}
