import { invalid } from '../support/expect.js';
import { decodeRobots, nameOfToken, namesOfAgent, oneSpelling, type RobotsRecord, readRecords, STAR } from './parse.js';
import { Target, targetOf } from './pattern.js';
import {
  AgentRules,
  describeRule,
  type Group,
  groupRecords,
  isRule,
  RuleIndex,
  type SelectedAgent,
  Selection,
} from './select.js';
import type { OtherRecord, Robots, SitemapRecord, Verdict } from './types.js';

const MOST_REMEMBERED_TOKENS = 256;

/** A parsed file. Users see it as `Robots`; the gate and the tools use the rest. */
export class RobotsFile implements Robots {
  readonly records: readonly RobotsRecord[];
  readonly groups: readonly Group[];
  /** By lower-case name, `*` included. */
  readonly agents: ReadonlyMap<string, AgentRules>;
  /** The records above the first group. */
  private readonly preamble: readonly RobotsRecord[];
  private readonly selectionByToken = new Map<string, Selection>();

  /** If `records` is given, the input is not parsed. */
  constructor(input: string | Uint8Array | ArrayBuffer, records?: readonly RobotsRecord[]) {
    this.records = records ?? readRecords(decodeRobots(input));
    this.groups = groupRecords(this.records);
    this.agents = indexAgents(this.groups);
    const firstAgent = this.records.findIndex(({ kind }) => kind === 'user-agent');
    this.preamble = firstAgent < 0 ? this.records : this.records.slice(0, firstAgent);
  }

  get sitemaps(): SitemapRecord[] {
    return this.records
      .filter(({ kind, value }) => kind === 'sitemap' && value !== '')
      .map(({ value, line }) => ({ url: value, line }));
  }

  get otherRecords(): OtherRecord[] {
    return this.records
      .filter(({ kind }) => kind === 'other')
      .map(({ key, value, line }) => ({ key: key.toLowerCase(), value, line }));
  }

  decide(url: string | URL, tokens: string | readonly string[]): Verdict {
    return this.selectionFor(tokens).judge(targetOf(url));
  }

  crawlDelay(tokens: string | readonly string[]): number | null {
    return this.selectionFor(tokens).crawlDelay;
  }

  /** A group that names one of `tokens` replaces `*`. One that names one of `forbidding` does not. */
  select(tokens: readonly string[], forbidding: readonly string[] = []): Selection {
    const replacing = this.named(tokens, false);
    const fallback = replacing.length === 0 ? this.named([STAR], false) : [];
    return new Selection([...replacing, ...this.named(forbidding, true), ...fallback], this.preamble);
  }

  private named(tokens: readonly string[], forbidsOnly: boolean): SelectedAgent[] {
    const selected: SelectedAgent[] = [];
    for (const token of tokens) {
      const name = typeof token === 'string' ? nameOfToken(token) : '';
      if (name === '') throw invalid('token', 'a crawler name such as "MyBot"', token);
      const rules = this.agents.get(name);
      if (rules) selected.push({ token, rules, forbidsOnly });
    }
    return selected;
  }

  private selectionFor(tokens: string | readonly string[]): Selection {
    if (typeof tokens !== 'string') return this.select(Array.isArray(tokens) ? tokens : [tokens]);
    let selection = this.selectionByToken.get(tokens);
    if (!selection) {
      selection = this.select([tokens]);
      if (this.selectionByToken.size < MOST_REMEMBERED_TOKENS) this.selectionByToken.set(tokens, selection);
    }
    return selection;
  }
}

function indexAgents(groups: readonly Group[]): Map<string, AgentRules> {
  const agents = new Map<string, AgentRules>();
  for (const group of groups) {
    const index = new RuleIndex(group);
    for (const { value, line } of group.agents) {
      for (const name of namesOfAgent(value)) {
        const agent = agents.get(name) ?? new AgentRules();
        agents.set(name, agent);
        agent.join(index, line);
      }
    }
  }
  return agents;
}

// Servers take some different URLs for the same one. Most merge doubled slashes in a path, and in a query `%2F` and
// `%3F` mean `/` and `?`. So that `//private` cannot pass `Disallow: /private`, a URL that is allowed as written is
// judged again as a server would read it. That second reading can only forbid.
// https://www.rfc-editor.org/rfc/rfc9309#section-2.2.2

const MAY_READ_OTHERWISE = /\/\/|\?.*(?:[/?]|%[23]F)/;

/** In a rule, a query starts after a `?`, or after a parameter's name that follows a wildcard. */
const QUERY_OF_RULE = /^([^?*]*(?:\?|\*[^?=]*[?=]))(.*)$/s;

function escapeQuery(query: string): string {
  return query.replaceAll('/', '%2F').replaceAll('?', '%3F');
}

function withEscapedQuery(record: RobotsRecord): string {
  const [, start, query] = (isRule(record) && QUERY_OF_RULE.exec(record.value)) || [];
  return query ? start + escapeQuery(oneSpelling(query)) : record.value;
}

/** A quick test of whether a path has a second reading at all. Most have none. */
export function mayReadOtherwise({ path }: Target): boolean {
  return MAY_READ_OTHERWISE.test(path);
}

/** The file with the queries in its rules escaped, line for line. It is the file itself if that changes nothing. */
function escapeRules(file: RobotsFile): RobotsFile {
  const { records } = file;
  if (records.every((record) => withEscapedQuery(record) === record.value)) return file;
  return new RobotsFile(
    '',
    records.map((record) => ({ ...record, value: withEscapedQuery(record) })),
  );
}

/** Judges a URL as a server would read it, by the groups that `select` chooses. */
export class SecondReading {
  private readonly file: RobotsFile;
  private readonly select: (file: RobotsFile) => Selection;
  private readonly asWritten: Selection;
  private escaped: Selection | null = null;

  constructor(file: RobotsFile, select: (file: RobotsFile) => Selection) {
    this.file = file;
    this.select = select;
    this.asWritten = select(file);
  }

  /** The refusal of any other reading of the target, or null. */
  refusalOf(target: Target): Verdict | null {
    const queryAt = target.path.indexOf('?') + 1 || target.path.length;
    const [path, query] = [target.path.slice(0, queryAt), target.path.slice(queryAt)];
    const merged = path.replace(/\/{2,}/g, '/');
    const verdicts = merged === path ? [] : [this.asWritten.judge(new Target(merged + query))];
    if (/[/?]|%[23]F/.test(query)) {
      this.escaped ??= this.select(escapeRules(this.file));
      for (const each of new Set([path, merged]))
        verdicts.push(this.escaped.judge(new Target(each + escapeQuery(query))));
    }
    const refusal = verdicts.find(({ allowed }) => !allowed);
    const written = refusal && this.file.records.find(({ line }) => line === refusal.rule?.line);
    return refusal && written ? { ...refusal, rule: describeRule(written) } : null;
  }
}
