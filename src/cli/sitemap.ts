import { appendFile } from 'node:fs/promises';
import { relative, sep } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import { scrubPublicText, scrubText } from '../gate/scrub.js';
import type { Rule } from '../robots/types.js';
import { clipped, counted, printable } from '../support/text.js';
import { parseHttpUrl } from '../support/url.js';
import { listCrawlers } from '../tools/sitemap/crawlers.js';
import { checkSitemap } from '../tools/sitemap/index.js';
import {
  type BlockedPage,
  type ChosenCrawler,
  type CrawlerResult,
  type RobotsResult,
  type SitemapOptions,
  type SitemapReport,
  toPlace,
} from '../tools/sitemap/options.js';
import { fileError, writeAtomically } from './files.js';
import { type GateFlags, repeated, usingGateOptions, wholeNumber, withGateFlags } from './gate-flags.js';
import { clearProgress, EXIT, exitWith, printLine, showProgress, toJson, warn } from './output.js';

// The `sitemap` command, with its report as text, as JSON and for GitHub Actions.

const MOST_PAGES_SHOWN = 10;
const MOST_SITES_SHOWN = 20;
const INDENT = ' '.repeat('BLOCKED '.length);

/** A line for each of the first items, and one that counts the rest. */
function cut<T>(items: readonly T[], most: number, describe: (item: T) => string, count = items.length): string[] {
  const lines = items.slice(0, most).map(describe);
  return count > most ? [...lines, `... and ${count - most} more (see --json)`] : lines;
}

// The text is for people and for logs, so its URLs are scrubbed. The JSON is for programs, and has the true ones.

function describeRobots({ source: trueSource, state, status, problem, pages }: RobotsResult): string {
  const [source, governed] = [scrubText(trueSource), counted(pages, 'page')];
  if (state === 'read') return `Rules from ${source} govern ${governed}`;
  if (problem !== null) return `Unreachable: ${source} (${scrubText(problem)}), which blocks its site's ${governed}`;
  return `No rules for ${governed}: there is no ${source}${status === null ? '' : ` (status ${status})`}`;
}

function describeRule({ rule }: BlockedPage): string {
  return rule ? `${scrubPublicText(rule.text)} (line ${rule.line})` : 'robots.txt is unreachable';
}

function statusOf({ ok, blocked }: CrawlerResult): string {
  if (blocked.length > 0) return 'BLOCKED';
  return ok ? 'ok' : 'UNNAMED';
}

function groupNote({ named, usesStar, follows }: CrawlerResult): string {
  if (named) return '';
  const used = [follows && `${follows}'s`, usesStar && '*'].filter(Boolean).join(' or ');
  return `no group of its own${used && `, uses ${used}`}`;
}

function sameBlocks(a: CrawlerResult, b: CrawlerResult): boolean {
  const isSame = ({ url, rule }: BlockedPage, index: number): boolean =>
    url === b.blocked[index]?.url && rule === b.blocked[index].rule;
  return a.blockedCount === b.blockedCount && (a.blocked === b.blocked || a.blocked.every(isSame));
}

type Alike = [CrawlerResult, ...CrawlerResult[]];

/** Crawlers that the same rules block from the same pages go together, so that the pages are listed once. */
function groupAlike(crawlers: readonly CrawlerResult[]): Alike[] {
  const groups: Alike[] = [];
  for (const crawler of crawlers) {
    const group = crawler.blockedCount > 0 && groups.find(([first]) => sameBlocks(first, crawler));
    if (group) group.push(crawler);
    else groups.push([crawler]);
  }
  return groups;
}

function crawlerLines(crawlers: Alike, pages: number): string[] {
  const [crawler] = crawlers;
  const { blocked, blockedCount } = crawler;
  const names = crawlers.map(({ name }) => name).join(', ');
  const share = blockedCount > 0 ? `  ${blockedCount} of ${counted(pages, 'page')}` : '';
  // Where robots.txt could not be read, nothing is known of its groups.
  const hasNote = blocked[0]?.rule !== null && crawlers.every((other) => groupNote(other) === groupNote(crawler));
  const note = hasNote ? groupNote(crawler) : '';
  const describe = (page: BlockedPage): string => `${scrubText(page.url)}  ${describeRule(page)}`;
  const details = cut(blocked, MOST_PAGES_SHOWN, describe, blockedCount);
  return [
    statusOf(crawler).padEnd(INDENT.length) + names + share + (note && `  (${note})`),
    ...details.map((line) => `${INDENT}  ${line}`),
  ];
}

function conclusion({ ok, pages, truncated, errors, agents }: SitemapReport): string {
  const all = counted(pages, 'page');
  const checked = truncated ? `a sample, the first ${all} (--max-urls)` : all;
  if (ok) return `Passed: ${counted(agents.length, 'crawler')} may read ${checked}`;
  if (pages === 0) return 'Failed: there is no page to check';
  const failed = agents.filter((crawler) => !crawler.ok).length;
  const incomplete = errors.length > 0 ? `; the check is incomplete (${counted(errors.length, 'error')})` : '';
  return `Failed: ${failed} of ${counted(agents.length, 'crawler')} did not pass on ${checked}${incomplete}`;
}

/** The report for people. It leaves out errors and warnings, which are messages. */
function reportLines(report: SitemapReport): string[] {
  if (report.pages === 0) return [conclusion(report)];
  // The unreachable ones go first, so that the cut does not hide why pages are blocked.
  const robots = report.robots.toSorted((a, b) => Number(b.problem !== null) - Number(a.problem !== null));
  return [
    ...cut(robots, MOST_SITES_SHOWN, describeRobots),
    ...groupAlike(report.agents).flatMap((crawlers) => crawlerLines(crawlers, report.pages)),
    conclusion(report),
  ];
}

/** Bare names for a script, and for a person each one's operator and purpose too. */
function crawlerListLines(crawlers: readonly ChosenCrawler[], detailed: boolean): string[] {
  if (!detailed) return crawlers.map(({ name }) => name);
  const width = crawlers.reduce((widest, { name }) => Math.max(widest, name.length), 0);
  return crawlers.map(({ name, operator, purpose }) =>
    `${name.padEnd(width)}  ${[operator, purpose].filter(Boolean).join(': ')}`.trimEnd(),
  );
}

/** This cannot occur inside a JSON string, where its quotes would be escaped. */
const EMPTY_LIST = '"blocked": []';
const PAGES_A_PIECE = 100;

function* listPieces(blocked: readonly BlockedPage[]): Iterable<string> {
  yield '"blocked": [';
  for (let start = 0; start < blocked.length; start += PAGES_A_PIECE) {
    const lines = blocked.slice(start, start + PAGES_A_PIECE).map((page) => printable(JSON.stringify(page)));
    yield `${start === 0 ? '' : ','}\n        ${lines.join(',\n        ')}`;
  }
  yield blocked.length === 0 ? ']' : '\n      ]';
}

/** The report in pieces, since with every crawler blocked from every page it is too long for one string. */
function* jsonPieces(report: SitemapReport): Iterable<string> {
  const agents = report.agents.map((crawler) => ({ ...crawler, blocked: [] }));
  const outline = toJson({ ...report, agents });
  for (const [index, piece] of outline.split(EMPTY_LIST).entries()) {
    yield piece;
    const crawler = report.agents[index];
    if (crawler) yield* listPieces(crawler.blocked);
  }
}

/** GitHub shows no more than this for one step. */
const MOST_ANNOTATIONS = 10;
const MOST_NAMES_SHOWN = 12;
/** GitHub drops a summary of more than 1 MiB, and a character can take three bytes. */
const MOST_DETAIL_CHARACTERS = 250_000;

type Properties = Readonly<Record<string, string | number>>;

type Level = 'error' | 'warning';

interface Finding {
  level: Level;
  message: string;
  properties?: Properties;
}

/** A workflow command. Whatever could end a field is escaped. */
function annotation({ level, message, properties = {} }: Finding): string {
  const escaped = (text: string, special: RegExp): string => printable(text).replace(special, encodeURIComponent);
  const fields = Object.entries(properties).map(([key, value]) => `${key}=${escaped(String(value), /[%:,]/g)}`);
  return `::${level}${fields.length > 0 ? ' ' : ''}${fields.join()}::${escaped(message, /%/g)}`;
}

function someNames(names: readonly string[]): string {
  const rest = names.length - MOST_NAMES_SHOWN;
  return names.slice(0, MOST_NAMES_SHOWN).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}

/** Points at a robots.txt on disk, by its path from the repository's root. A URL cannot be pointed at. */
function position(source: string, line: number): Properties {
  if (toPlace(source, 'robots') instanceof URL) return {};
  const file = relative(process.env.GITHUB_WORKSPACE ?? '', source);
  return { file: file.replaceAll(sep, '/'), line };
}

interface RuleEffect {
  example: BlockedPage;
  names: Set<string>;
}

function effectsOfRules(crawlers: readonly CrawlerResult[]): Map<Rule, RuleEffect> {
  const effects = new Map<Rule, RuleEffect>();
  for (const { name, blocked } of crawlers) {
    for (const page of blocked) {
      if (!page.rule) continue;
      const effect = effects.get(page.rule) ?? { example: page, names: new Set() };
      effect.names.add(name);
      effects.set(page.rule, effect);
    }
  }
  return effects;
}

/** Lists the worst findings first. Each rule that blocks a page gets one, at `level`. */
function findingsIn(report: SitemapReport, level: Level): Finding[] {
  const sources = new Map(report.robots.map(({ origin, source }) => [origin, source]));
  const ofRules = [...effectsOfRules(report.agents)].map(([rule, { example, names }]) => {
    const source = sources.get(null) ?? (sources.get(new URL(example.url).origin) as string);
    const effect = `blocks ${someNames([...names])}, first from ${scrubText(example.url)}`;
    const message = `${describeRule(example)} in ${scrubText(source)} ${effect}`;
    return { level, message, properties: { ...position(source, rule.line), title: 'robots.txt blocks a listed page' } };
  });
  const unreachable = report.robots.filter(({ state }) => state === 'unreachable').map(describeRobots);
  const unnamed = report.agents.filter((crawler) => statusOf(crawler) === 'UNNAMED').map(({ name }) => name);
  const ofUnnamed = unnamed.length > 0 && report.pages > 0 ? [`robots.txt has no group for ${someNames(unnamed)}`] : [];
  return [
    ...report.errors.map((message): Finding => ({ level: 'error', message })),
    ...[...unreachable, ...ofUnnamed].map((message) => ({ level, message })),
    ...ofRules,
    ...report.warnings.map((message): Finding => ({ level: 'warning', message })),
  ];
}

/** There is one annotation for each finding. If there are too many, the last one counts the rest. */
function annotations(report: SitemapReport, level: Level): string[] {
  const findings = findingsIn(report, level);
  if (findings.length <= MOST_ANNOTATIONS) return findings.map(annotation);
  const rest = findings.splice(MOST_ANNOTATIONS - 1);
  const message = `${rest.length} more findings are in the job summary`;
  return [...findings, { level: (rest[0] as Finding).level, message }].map(annotation);
}

function tableRow(cells: readonly (string | number)[]): string {
  return `| ${cells.map((cell) => printable(String(cell)).replace(/[\\`*_[\]<>&|~$]/g, '\\$&')).join(' | ')} |`;
}

function summary(report: SitemapReport): string {
  const rows = report.agents.map((crawler) =>
    tableRow([crawler.name, statusOf(crawler), crawler.blockedCount, groupNote(crawler) || 'its own']),
  );
  const table = ['| Crawler | Result | Blocked pages | Group |', '| --- | --- | --: | --- |', ...rows, ''];
  // Every line starts with words of ours or a URL, so nothing that a site wrote can close the fence.
  const findings = findingsIn(report, 'error').map(({ level, message }) =>
    level === 'warning' ? `Warning: ${message}` : message,
  );
  const details = [...findings, ...reportLines(report)].map(printable);
  const shown = clipped(details.join('\n'), MOST_DETAIL_CHARACTERS);
  const heading = ['## Sitemap check', '', conclusion(report), ''];
  return [...heading, ...(report.pages > 0 ? table : []), '```text', shown, '```', ''].join('\n');
}

/** Adds to the job's summary. Outside a job there is none. */
async function writeSummary(report: SitemapReport): Promise<void> {
  const path = process.env.GITHUB_STEP_SUMMARY;
  if (!path) return;
  await appendFile(path, summary(report)).catch((error: unknown) => {
    throw fileError('write', path, error);
  });
}

interface SitemapFlags extends GateFlags {
  agents?: string;
  listAgents?: boolean;
  list?: string;
  robots?: string;
  siteDir?: string;
  url?: string[];
  requireNamed?: boolean;
  maxUrls?: number;
  maxSitemaps?: number;
  timeout?: number;
  json?: string;
  reportOnly?: boolean;
  github?: boolean;
}

/** When JSON has standard output, the text goes to standard error. */
function printText(lines: readonly string[], { json }: SitemapFlags): void {
  clearProgress();
  for (const line of lines) {
    if (json === '-') process.stderr.write(`${printable(line)}\n`);
    else printLine(line);
  }
}

async function writeJson(pieces: Iterable<string>, { json }: SitemapFlags): Promise<void> {
  if (json === '-') await pipeline(pieces, process.stdout, { end: false });
  else if (json !== undefined) await writeAtomically(json, pieces);
}

async function listAgents(options: SitemapOptions, flags: SitemapFlags): Promise<void> {
  const { agents, warnings } = await listCrawlers(options);
  for (const warning of warnings) warn(warning);
  printText(crawlerListLines(agents, process.stdout.isTTY), flags);
  await writeJson([toJson({ agents })], flags);
}

async function check(sources: string[], options: SitemapOptions, flags: SitemapFlags): Promise<void> {
  const report = await checkSitemap(sources, options);
  if (report.errors.length > 0) exitWith(EXIT.failed);
  else if (!report.ok && !flags.reportOnly) exitWith(EXIT.found);

  if (flags.github) printText(annotations(report, flags.reportOnly ? 'warning' : 'error'), flags);
  else for (const message of [...report.warnings, ...report.errors]) warn(message);
  printText(reportLines(report), flags);
  await writeJson(jsonPieces(report), flags);
  if (flags.github) await writeSummary(report);
}

function sitemap(sources: string[], flags: SitemapFlags): Promise<void> {
  const { agents, list, robots, siteDir, requireNamed, maxUrls, maxSitemaps, timeout: timeoutMs } = flags;
  const urls = flags.url?.map((url) => parseHttpUrl(url, '--url'));
  // `timeoutMs` replaces the gate's even when it is unset, since here it has a meaning and a default of its own.
  const own = { agents, list, robots, siteDir, urls, requireNamed, maxUrls, maxSitemaps, timeoutMs };
  return usingGateOptions(flags, (gateOptions) => {
    const options: SitemapOptions = { ...gateOptions, ...own };
    if (process.stderr.isTTY) options.onRecord = ({ url }) => showProgress(`Read ${url}`);
    return flags.listAgents ? listAgents(options, flags) : check(sources, options, flags);
  });
}

export function register(program: Command): void {
  const command = program
    .command('sitemap')
    .description('fail if robots.txt shuts an answer crawler out of a page that a sitemap lists')
    .argument('[sitemap...]', "a sitemap's path or URL, or a site's URL or robots.txt")
    .option('--agents <spec>', 'crawler names and the sets answer (the default), answer-extended and all, with commas')
    .option('--list-agents', 'show the chosen crawlers and exit')
    .option('--list <file|url|latest>', "a crawler list in ai.robots.txt's robots.json format")
    .option('--robots <file|url>', "one robots.txt that stands in for all sites' own")
    .option('--site-dir <dir>', 'a built site, from which sitemaps and robots.txt are read')
    .option('--url <url>', 'an extra page; may be given many times', repeated)
    .option('--require-named', 'fail a crawler that has no group of its own')
    .option('--max-urls <n>', 'check only a sample, the first n pages (default: all)', wholeNumber(1))
    .option('--max-sitemaps <n>', 'the most sitemaps to read, indexes included (default: 50001)', wholeNumber(1))
    .option('--timeout <ms>', 'the deadline for downloading one sitemap (default: 60000)', wholeNumber(1))
    .option('--json <file>', 'write the full report; - is standard output')
    .option('--report-only', 'exit 0 whatever is blocked')
    .option('--github', 'write annotations and a job summary for GitHub Actions');
  withGateFlags(command).action(sitemap);
}
