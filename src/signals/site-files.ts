import type { Identity } from '../identity/identity.js';
import { nameOfToken, namesOfAgent, type RobotsRecord, STAR } from '../robots/parse.js';
import { compilePattern, matches, type Target } from '../robots/pattern.js';
import { RobotsFile } from '../robots/robots-file.js';
import { isRule, type Selection } from '../robots/select.js';
import { isRecord } from '../support/expect.js';
import { jsonOrNull } from '../support/text.js';
import {
  ARCHIVING_CRAWLERS,
  contentSignalStatement,
  contentUsageStatement,
  licenseStatements,
  type Preferences,
  RESERVED_BY_AI_TXT,
  RESERVED_BY_TDMREP,
  readContentSignal,
  readContentUsage,
  SIGNAL_FIELDS,
  type Source,
  statementOf,
  TRAINING_CRAWLERS,
  tooLargeStatement,
} from './statement.js';
import type { Lookup, Purpose, Statement, UsageSignal } from './types.js';

// What a site's files say about the use of a path: robots.txt, ai.txt and tdmrep.json.

export function signalKindOf({ kind, key }: RobotsRecord): UsageSignal['kind'] | undefined {
  return kind === 'other' ? SIGNAL_FIELDS.get(key.toLowerCase()) : undefined;
}

/**
 * Whether a User-agent line after this record starts a new group. Content-Usage counts as a rule, and we read
 * Content-Signal alike. https://datatracker.ietf.org/doc/draft-ietf-aipref-attach/
 */
function endsAgentList(record: RobotsRecord): boolean {
  const kind = signalKindOf(record);
  return isRule(record) || kind === 'content-usage' || kind === 'content-signal';
}

interface SignalGroups {
  /** The signals above the first group, and the licences after the last. */
  global: RobotsRecord[];
  /** The signals below each of the names asked for. A name that the file lacks has no entry. */
  byName: Map<string, RobotsRecord[]>;
}

/** Sorts a robots.txt's signals by agent. The matcher's groups cannot be used, since a signal ends none of them. */
function groupSignals(records: readonly RobotsRecord[], names: readonly string[]): SignalGroups {
  const groups: SignalGroups = { global: [], byName: new Map() };
  const lastGroupEnd = records.findLast((record) => record.kind === 'user-agent' || endsAgentList(record))?.line ?? 0;
  let current = new Set([groups.global]);
  let takesAgents = false;
  for (const record of records) {
    if (record.kind === 'user-agent') {
      if (!takesAgents) current = new Set();
      takesAgents = true;
      for (const name of namesOfAgent(record.value).filter((named) => names.includes(named))) {
        const signals = groups.byName.get(name) ?? [];
        groups.byName.set(name, signals);
        current.add(signals);
      }
    } else if (endsAgentList(record)) {
      takesAgents = false;
    }
    if (!signalKindOf(record)) continue;
    for (const signals of record.line > lastGroupEnd ? [groups.global] : current) signals.push(record);
  }
  return groups;
}

/** Reads one group's lines of one format, once for all paths. */
type Format = (records: readonly RobotsRecord[], group: string | null) => Lookup;

/** A line of the form `[path] preferences`. */
interface PreferenceLine {
  source: Source;
  /** The length of the path's pattern. As with Allow and Disallow, the longest match wins. */
  length: number;
  preferences: Preferences;
}

/** Gives the lines that match a path, longest first. */
function preferenceLines(
  records: readonly RobotsRecord[],
  group: string | null,
  field: string,
  read: (text: string) => Preferences,
): (target: Target) => PreferenceLine[] {
  const lines = records
    .filter((record) => signalKindOf(record) === field.toLowerCase())
    .map(({ value, line }) => {
      const path = /^\/\S*/.exec(value)?.[0] ?? null;
      const pattern = path === null ? null : compilePattern(path);
      const source = { text: `${field}: ${value}`, line, group, path };
      return { source, pattern, length: pattern?.length ?? 0, preferences: read(value.slice(path?.length)) };
    })
    .sort((a, b) => b.length - a.length);
  return (target) => lines.filter(({ pattern }) => !pattern || matches(pattern, target));
}

/** Each key is settled by the longest path that names it: a line that is silent on a use grants nothing. */
const contentSignals: Format = (records, group) => {
  const matching = preferenceLines(records, group, 'Content-Signal', readContentSignal);
  return (target) => {
    const settledAt = new Map<string, number>();
    return matching(target).flatMap(({ source, length, preferences }) => {
      const unsettled = new Map([...preferences].filter(([key]) => (settledAt.get(key) ?? length) === length));
      for (const key of unsettled.keys()) settledAt.set(key, length);
      return unsettled.size > 0 ? contentSignalStatement(unsettled, source) : [];
    });
  };
};

/** The longest path decides alone, and lines with equal paths all apply (draft-ietf-aipref-attach). */
const contentUsages: Format = (records, group) => {
  const matching = preferenceLines(records, group, 'Content-Usage', readContentUsage);
  return (target) =>
    matching(target)
      .filter(({ length }, _index, lines) => length === lines[0]?.length)
      .map(({ source, preferences }) => contentUsageStatement(preferences, source));
};

const licenses: Format = (records, group) => {
  const lines = records.filter((record) => signalKindOf(record) === 'license');
  return () => lines.flatMap(({ value, line }) => licenseStatements(value, { text: `License: ${value}`, line, group }));
};

const ROBOTS_FORMATS: readonly Format[] = [contentSignals, contentUsages, licenses];

/** The tokens by which a site can address one collector. */
export type Tokens = Pick<Identity, 'tokens' | 'forbidding'>;

export function allTokens({ tokens, forbidding }: Tokens): string[] {
  return [...tokens, ...forbidding];
}

/** Each token obeys its own group, or else `*`. So `*` still applies while any one of our tokens has no group. */
function groupsOf(tokens: readonly string[], { byName }: SignalGroups): Set<string> {
  return new Set(tokens.map((token) => (byName.has(nameOfToken(token)) ? token : STAR)));
}

/** Sorts by line, and drops the repeats that come from tokens that share a group. */
function inOrder(statements: Statement[]): Statement[] {
  return statements
    .sort((a, b) => Number(a.signal.line) - Number(b.signal.line))
    .filter(({ signal }, index, sorted) => signal.line !== sorted[index - 1]?.signal.line);
}

/** Reads the Content-Signal, Content-Usage and License lines that bind any of a collector's tokens. */
export function readRobotsSignals(file: RobotsFile, identity: Tokens): Lookup {
  const tokens = allTokens(identity);
  const groups = groupSignals(file.records, [STAR, ...tokens.map(nameOfToken)]);
  const permitting = groupsOf(identity.tokens, groups);

  const lookups = ROBOTS_FORMATS.flatMap((format) => {
    const global = format(groups.global, null);
    return [...groupsOf(tokens, groups)].map((group): Lookup => {
      const own = format(groups.byName.get(nameOfToken(group)) ?? [], group);
      return (target) => {
        const found = own(target);
        const binding = found.length > 0 ? found : global(target);
        // The groups of the provider's crawlers can restrict us, but a permission there was not given to us.
        return permitting.has(group) ? binding : binding.filter(({ signal }) => signal.reserves);
      };
    });
  });
  return (target) => inOrder(lookups.flatMap((lookup) => lookup(target)));
}

/** The Disallow line that decides a path, if one does. */
function refusalIn(selection: Selection, target: Target): Source | null {
  const { allowed, rule, group } = selection.judge(target);
  return allowed || !rule ? null : { text: rule.text, line: rule.line, group, path: rule.pattern };
}

/** A Disallow for a training crawler reserves training. One for it, for a web archive or for `*` reserves keeping. */
export function readRefusedCrawlers(file: RobotsFile): Lookup {
  // The first that is refused is reported, and `*` comes last.
  const selection = file.select([], [...TRAINING_CRAWLERS, ...ARCHIVING_CRAWLERS]);
  return (target) => {
    const refusal = refusalIn(selection, target);
    if (!refusal) return [];
    const reserved: Purpose[] = TRAINING_CRAWLERS.includes(refusal.group ?? '') ? ['ai-train', 'keep'] : ['keep'];
    return [statementOf('crawler-refused', refusal, reserved)];
  };
}

/** Spawning's `/ai.txt`, which has robots.txt's syntax. Each token is judged by its own group, else by `*`. */
export function readAiTxt(text: string, identity: Tokens): Lookup {
  const file = new RobotsFile(text);
  const selections = allTokens(identity).map((token) => file.select([token]));
  const distinct = [...new Map(selections.map((selection) => [selection.agents[0]?.token, selection])).values()];
  return (target) => {
    const refusal = distinct.map((selection) => refusalIn(selection, target)).find((found) => found !== null);
    return refusal ? [statementOf('ai-txt', { ...refusal, uses: { 'ai-train': false } }, RESERVED_BY_AI_TXT)] : [];
  };
}

/** Any value but 0 or 1 states nothing. The file should have a number, but one in quotes leaves no doubt. */
export function tdmStatements(value: unknown, policy: unknown, path: string | null = null): Statement[] {
  const reserves = value === 1 || value === '1';
  if (!reserves && value !== 0 && value !== '0') return [];
  const terms = reserves && typeof policy === 'string' ? policy : null;
  const fields = { text: `tdm-reservation: ${value}`, path, uses: { tdm: !reserves }, terms };
  return [statementOf('tdmrep', fields, reserves ? RESERVED_BY_TDMREP : [])];
}

/** More entries than this would hold up the event loop while they are parsed. */
const MOST_TDMREP_ENTRIES = 30_000;

/** Counts opening brackets without parsing. `split` gives one part more than there are, and one is the outer array's. */
function hasTooManyEntries(json: string): boolean {
  const mostParts = MOST_TDMREP_ENTRIES + 2;
  return json.split(/[[{]/, mostParts + 1).length > mostParts;
}

/** A tdmrep.json, or null if it is not a JSON array. Patterns are robots.txt's, but the first match decides. */
export function readTdmRep(text: string): Lookup | null {
  if (hasTooManyEntries(text)) {
    return () => [tooLargeStatement(`tdmrep.json has more than ${MOST_TDMREP_ENTRIES} entries`, RESERVED_BY_TDMREP)];
  }
  const entries = jsonOrNull(text);
  if (!Array.isArray(entries)) return null;
  const rules = entries.filter(isRecord).flatMap(({ location, 'tdm-reservation': value, 'tdm-policy': policy }) => {
    const pattern = typeof location === 'string' && compilePattern(location);
    return pattern ? { location, pattern, value, policy } : [];
  });
  return (target) => {
    const rule = rules.find(({ pattern }) => matches(pattern, target));
    return rule ? tdmStatements(rule.value, rule.policy, rule.location) : [];
  };
}
