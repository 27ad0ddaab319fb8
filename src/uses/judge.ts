import type { GateContext, LookupOptions } from '../gate/exchange.js';
import type { ParsedFile } from '../gate/files/cache.js';
import type { ParsedRobots } from '../gate/files/robots.js';
import type { ParsedSideFile, SideFileKind } from '../gate/files/side-file.js';
import { AI_TXT, TDMREP } from '../gate/files/side-file.js';
import type { Settings } from '../gate/settings.js';
import type { Decision } from '../gate/types.js';
import { targetOf } from '../robots/pattern.js';
import { type Page, pageStatements } from '../signals/page.js';
import type { Tokens } from '../signals/site-files.js';
import { readAiTxt, readRefusedCrawlers, readRobotsSignals, readTdmRep } from '../signals/site-files.js';
import {
  combine,
  decideKeep,
  describeReservation,
  findReservation,
  RESERVED_BY_AI_TXT,
  RESERVED_BY_TDMREP,
  tooLargeStatement,
} from '../signals/statement.js';
import type { Keep, Lookup, Purpose, Statement, UsageSignal, Use } from '../signals/types.js';

// What usage signals mean for a gate that declares a use, or keeps bodies only if permitted.

interface SignalFile {
  kind: SideFileKind;
  canReserve: readonly Purpose[];
  read(text: string, identity: Tokens): Lookup | null;
}

export const TDMREP_FORMAT: SignalFile = { kind: TDMREP, canReserve: RESERVED_BY_TDMREP, read: readTdmRep };
export const AI_TXT_FORMAT: SignalFile = { kind: AI_TXT, canReserve: RESERVED_BY_AI_TXT, read: readAiTxt };

/** Null for a file that could not be had, which reserves nothing. One that is there, but too large, is in doubt. */
export function readSignalFile(format: SignalFile, { file, text }: ParsedSideFile, identity: Tokens): Lookup | null {
  if (file.outcome !== 'too-large') return text === null ? null : format.read(text, identity);
  return () => [tooLargeStatement(`${format.kind.path} is ${file.detail}`, format.canReserve)];
}

/** A file's signals are read once, for as long as its gate's cache holds it. */
const lookupsByFile = new WeakMap<ParsedFile, readonly (Lookup | null)[]>();

function lookUp(file: ParsedFile, url: URL, parse: () => (Lookup | null)[]): Statement[] {
  const lookups = lookupsByFile.get(file) ?? parse();
  lookupsByFile.set(file, lookups);
  const target = targetOf(url);
  return lookups.flatMap((lookup) => lookup?.(target) ?? []);
}

/** What robots.txt says about the use of a URL, the crawlers that it refuses included. */
export function robotsStatements({ identity }: Settings, url: URL, robots: ParsedRobots): Statement[] {
  const { file } = robots;
  return file ? lookUp(robots, url, () => [readRobotsSignals(file, identity), readRefusedCrawlers(file)]) : [];
}

/**
 * What a site's files say about the use of a URL. A side file is read only if it can reserve something that the
 * gate cares about, and no file before it has reserved a declared use.
 */
export async function siteStatements(
  { settings, files }: Pick<GateContext, 'settings' | 'files'>,
  page: URL,
  robots: ParsedRobots,
  lookup: LookupOptions,
): Promise<{ statements: Statement[]; unread: ParsedSideFile | null }> {
  const { uses, acceptedLicenses, keepBodies, identity } = settings;
  const purposes: readonly Purpose[] = keepBodies === 'if-permitted' ? [...uses, 'keep'] : uses;
  const statements = robotsStatements(settings, page, robots);
  for (const format of [TDMREP_FORMAT, AI_TXT_FORMAT]) {
    const { kind, canReserve } = format;
    if (findReservation(statements, uses, acceptedLicenses)) break;
    if (!canReserve.some((purpose) => purposes.includes(purpose))) continue;
    const file = await files.readSideFile(kind, page, robots, lookup);
    if (file.answer.refusalReason && canReserve.some((purpose) => uses.includes(purpose as Use)))
      return { statements, unread: file };
    statements.push(...lookUp(file, page, () => [readSignalFile(format, file, identity)]));
  }
  return { statements, unread: null };
}

/** A file that the site could not give just now may well reserve the use. */
export function refusalForUnread(decision: Decision, { file, answer }: ParsedSideFile): Decision {
  const detail = `${new URL(file.url).pathname} could not be read (${file.detail}), and may reserve a declared use`;
  return { ...decision, allowed: false, reason: answer.refusalReason ?? 'robots-unreachable', rule: null, detail };
}

interface Reservation {
  signal: UsageSignal;
  /** The same in words, with the use. */
  detail: string;
}

/** The first statement that reserves one of the gate's declared uses. */
function reservationIn(statements: readonly Statement[], settings: Settings): Reservation | null {
  for (const use of settings.uses) {
    const signal = findReservation(statements, [use], settings.acceptedLicenses);
    if (signal) return { signal, detail: describeReservation(signal, use) };
  }
  return null;
}

/** The decision of robots.txt's rules, with what the site's files say about use and about keeping a copy. */
export function decideUse(decision: Decision, statements: readonly Statement[], settings: Settings): Decision {
  if (!decision.allowed) return decision;
  const reservation = reservationIn(statements, settings);
  if (reservation) {
    const { group } = reservation.signal;
    return { ...decision, allowed: false, reason: 'use-reserved', group, rule: null, ...reservation };
  }
  return settings.keepBodies === 'if-permitted' ? { ...decision, keep: decideKeep(statements) } : decision;
}

interface PageJudgement {
  /** Null unless bodies are kept only if permitted. */
  keep: Keep | null;
  reservation: Reservation | null;
}

/** What a page's own headers and markup come to, together with its site's files. */
export function judgePage(page: Page, ofSite: readonly Statement[], settings: Settings): PageJudgement {
  const statements = combine(ofSite, pageStatements(page, settings.identity));
  const keep = settings.keepBodies === 'if-permitted' ? decideKeep(statements) : null;
  return { keep, reservation: reservationIn(statements, settings) };
}
