import { createReadStream } from 'node:fs';
import type { Command } from 'commander';
import { isNoFile } from '../gate/download.js';
import { keeperOf } from '../gate/gatekeeper.js';
import { scrubText } from '../gate/scrub.js';
import type { Gate } from '../gate/types.js';
import { readBody } from '../http/body.js';
import { type GateResponse, isSuccess } from '../http/message.js';
import { MOST_ROBOTS_REDIRECTS } from '../http/redirects.js';
import { decodeRobots, MOST_BYTES_READ, splitLines } from '../robots/parse.js';
import { RobotsFile } from '../robots/robots-file.js';
import { ROBOTS_PATH } from '../robots/select.js';
import { readUpTo } from '../support/bytes.js';
import { describeError } from '../support/text.js';
import { parseHttpUrl, wireUrl } from '../support/url.js';
import { type LintResult, lintRobots, pruneRobots } from '../tools/lint/index.js';
import { fileError, isFolder, walk, writeAtomically } from './files.js';
import { type GateFlags, usingGate, wholeNumber, withGateFlags } from './gate-flags.js';
import { EXIT, exitWith, printJson, printLine, showProgress, sideBySide, warn } from './output.js';

// The `lint` command: it reads files, folders and sites' robots.txt, prints the findings, and can fix the files.

interface Source {
  /** A path, a URL, or `-` for standard input. */
  name: string;
  url?: URL;
  /** Whether it was found in a folder, and not named by the user. */
  inFolder?: boolean;
  /** Why a folder of this name could not be listed. */
  error?: unknown;
}

const HAS_SCHEME = /^[a-z][a-z\d+.-]+:\/\//i;
const SKIPPED = /^\.|^node_modules$/;

async function sourcesOf(arg: string): Promise<Source[]> {
  if (HAS_SCHEME.test(arg)) {
    // A URL stands for its site's robots.txt, unless it names a text file itself.
    const given = parseHttpUrl(arg);
    const url = new URL(given.pathname.endsWith('.txt') ? wireUrl(given) : given.origin + ROBOTS_PATH);
    return [{ name: url.href, url }];
  }
  if (!(await isFolder(arg))) return [{ name: arg }];
  const found: Source[] = [];
  for await (const { path: name, error } of walk(arg, { skip: SKIPPED, links: true })) {
    found.push(error ? { name, error } : { name, inFolder: true });
  }
  return found.length > 0 ? found : [{ name: arg, error: new Error(`No files to lint in ${arg}`) }];
}

async function readLocal({ name, error }: Source): Promise<Buffer> {
  if (error) throw error;
  return readUpTo(name === '-' ? process.stdin : createReadStream(name), MOST_BYTES_READ).catch((cause) => {
    throw fileError('read', name, cause);
  });
}

async function readRobotsBytes(response: GateResponse): Promise<Buffer> {
  if (!isSuccess(response.status)) throw new Error(`status ${response.status}`);
  const bytes = await readBody(response.body, MOST_BYTES_READ);
  if (response.truncated && bytes.length < MOST_BYTES_READ) throw new Error('unexpected end of file');
  return bytes;
}

/** The gate's own copy of a robots.txt is cut to the size limit, so the file is read as it is served. */
function readUrl(gate: Gate, url: URL, timeoutMs: number): Promise<Buffer> {
  // A site's robots.txt is whatever its redirects lead to, and no rule can forbid reading it, not even its own.
  const asRobots = url.pathname === ROBOTS_PATH && {
    named: () => ({ crawlDelayMs: 0 }),
    mostRedirects: MOST_ROBOTS_REDIRECTS,
  };
  return keeperOf(gate)
    .download(url, { timeoutMs, skipsBody: isNoFile, ...asRobots }, readRobotsBytes)
    .catch((cause) => {
      throw new Error(`Cannot read ${url.href}`, { cause });
    });
}

/** A folder may also hold a manual or a program that only quotes a robots.txt. */
function isSurelyRobots({ name, inFolder }: Source, bytes: Buffer): boolean {
  if (!inFolder || name.endsWith('.txt')) return true;
  const lines = splitLines(decodeRobots(bytes)).filter((line) => /^\s*[^\s#]/.test(line));
  return lines.length === new RobotsFile(bytes).records.length;
}

/** Removes a file's dead lines, and says whether it did. */
async function fix(source: Source, bytes: Buffer): Promise<boolean> {
  const pruned = pruneRobots(bytes);
  if (pruned.equals(bytes)) return false;
  if (!isSurelyRobots(source, bytes)) {
    warn(`Left ${source.name} as it is, since it may not be a robots.txt. Name it to fix it.`);
    return false;
  }
  await writeAtomically(source.name, [pruned]);
  if (lintRobots(pruned).dead.length > 0) {
    warn(`${source.name} has rules that only served to outrank the removed ones, and are dead now. Lint it again.`);
    exitWith(EXIT.found);
  }
  return true;
}

/** One source's result. If it was `fixed`, the line numbers are those from before the fix. */
interface FileReport extends LintResult {
  source: string;
  fixed: boolean;
}

function printFindings({ source, fixed, dead, undecided, warnings, notices }: FileReport): void {
  const findings = [
    ...dead.map(({ line, kind, text, message }) => ({
      line,
      said: `${fixed ? 'removed ' : ''}${kind}: "${text}": ${message}`,
    })),
    ...undecided.map(({ line, text, message }) => ({ line, said: `undecided: "${text}": ${message}` })),
    ...warnings.map(({ line, kind, message }) => ({ line, said: `warning ${kind}: ${message}` })),
    ...notices.map(({ line, kind, message }) => ({ line, said: `notice ${kind}: ${message}` })),
  ];
  const shown = HAS_SCHEME.test(source) ? scrubText(source) : source;
  for (const { line, said } of findings.sort((a, b) => a.line - b.line)) printLine(`${shown}:${line}: ${said}`);
}

/** Counts over all the sources. `--json` prints its fields. */
class Summary {
  files = 0;
  /** The files with at least one group. */
  usableFiles = 0;
  filesWithDeadRules = 0;
  rules = 0;
  /** The rules whose group has one with `*` or `$`. */
  rulesInWildcardGroups = 0;
  dead = 0;
  deadByKind = { 'redundant-allow': 0, 'shadowed-disallow': 0, 'losing-duplicate': 0, 'never-matches': 0 };
  undecided = 0;
  warnings = 0;
  notices = 0;

  add({ groups }: RobotsFile, result: LintResult): void {
    this.files++;
    if (groups.length > 0) this.usableFiles++;
    if (result.dead.length > 0) this.filesWithDeadRules++;
    this.rules += result.ruleCount;
    for (const { rules } of groups) {
      if (rules.some(({ value }) => /[*$]/.test(value))) this.rulesInWildcardGroups += rules.length;
    }
    for (const { kind } of result.dead) this.deadByKind[kind]++;
    for (const field of ['dead', 'undecided', 'warnings', 'notices'] as const) this[field] += result[field].length;
  }

  print(): void {
    const row = (label: string, count: number, whole = 0, unit = 'rules'): void => {
      const share = whole === 0 ? '' : `${((100 * count) / whole).toFixed(1).padStart(7)}% of ${unit}`;
      printLine(label.padEnd(24) + String(count).padStart(9) + share);
    };
    if (this.dead + this.undecided + this.warnings + this.notices > 0) printLine();
    row('files', this.files);
    row('usable files', this.usableFiles);
    row('sites with a dead rule', this.filesWithDeadRules, this.usableFiles, 'usable files');
    row('rules', this.rules);
    row('in groups with wildcards', this.rulesInWildcardGroups, this.rules);
    row('dead', this.dead, this.rules);
    for (const [kind, count] of Object.entries(this.deadByKind)) row(`  ${kind}`, count, this.rules);
    row('undecided', this.undecided);
    row('warnings', this.warnings);
    if (this.notices > 0) row('notices', this.notices);
  }
}

interface LintFlags extends GateFlags {
  fix?: boolean;
  json?: boolean;
  strict?: boolean;
  warnings: boolean;
  timeout: number;
}

interface Report {
  files: FileReport[];
  errors: { source: string; message: string }[];
  summary: Summary;
}

/** One source's failure does not stop the others. */
function noteFailure(report: Report, source: Source, message: string): void {
  report.errors.push({ source: source.name, message: scrubText(message) });
  warn(message);
  exitWith(EXIT.failed);
}

async function lintOne(source: Source, bytes: Buffer, flags: LintFlags, report: Report): Promise<void> {
  const result = lintRobots(bytes);
  if (!flags.warnings) result.warnings = [];
  if (!flags.warnings && !flags.strict) result.notices = [];
  report.summary.add(new RobotsFile(bytes), result);

  let fixed = false;
  try {
    if (flags.fix) fixed = await fix(source, bytes);
  } catch (error) {
    noteFailure(report, source, `Left ${source.name} as it is. ${describeError(error)}`);
  }
  if ((fixed ? 0 : result.dead.length) + result.undecided.length + result.warnings.length > 0) exitWith(EXIT.found);
  if (flags.strict && result.notices.length > 0) exitWith(EXIT.found);
  const fileReport = { source: source.name, fixed, ...result };
  if (flags.json) report.files.push(fileReport);
  else printFindings(fileReport);
}

async function lintAll(sources: readonly Source[], gate: Gate, flags: LintFlags): Promise<Report> {
  const report: Report = { files: [], errors: [], summary: new Summary() };
  const urls = sources.flatMap(({ url }) => url?.href ?? []);
  const downloads = sideBySide(urls, (url) => readUrl(gate, url, flags.timeout));
  for (const [index, source] of sources.entries()) {
    showProgress(`${index}/${sources.length} ${source.name}`);
    const reading = source.url ? downloads.next().value : readLocal(source);
    const bytes = await reading?.catch((error) => noteFailure(report, source, describeError(error)));
    if (bytes) await lintOne(source, bytes, flags, report);
  }
  return report;
}

async function lint(args: readonly string[], flags: LintFlags): Promise<void> {
  const all = (await Promise.all(args.map(sourcesOf))).flat();
  const sources = [...new Map(all.map((source) => [source.name, source])).values()];
  const unwritable = flags.fix && sources.find(({ name, url }) => url || name === '-');
  if (unwritable) throw new TypeError(`--fix takes files and folders, got ${unwritable.name}`);

  const report = await usingGate(flags, { redact: false, timeoutMs: undefined }, (gate) =>
    lintAll(sources, gate, flags),
  );
  if (flags.json) printJson(report);
  else if (sources.length > 1 || sources[0]?.inFolder) report.summary.print();
}

const DEFAULT_TIMEOUT_MS = 20_000;

export function register(program: Command): void {
  const command = program
    .command('lint')
    .description('find the robots.txt rules that can never decide anything')
    .argument('<source...>', "a file, a folder of files, or a site's URL; - is standard input")
    .option('--fix', 'remove the dead lines from the files')
    .option('--json', 'print the findings and the summary as JSON')
    .option('--strict', 'fail on notices too')
    .option('--no-warnings', 'report dead and undecided rules only')
    .option('--timeout <ms>', 'the deadline for reading one URL', wholeNumber(1), DEFAULT_TIMEOUT_MS);
  withGateFlags(command).action(lint);
}
