import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { type Command, Option } from 'commander';
import { REDACT_OPTIONS } from '../gate/option-table.js';
import { typeOfName } from '../redact/media-type.js';
import { prepareRedaction, type Redactor } from '../redact/redactor.js';
import type { Job } from '../redact/scanner.js';
import { aKey, anAddressOrDomain, type RedactOptions } from '../redact/stand-ins.js';
import { describeError } from '../support/text.js';
import { fileError, isFolder, printBody, walk, writeAtomically } from './files.js';
import { repeated } from './gate-flags.js';
import { EXIT, exitWith, printJson, printLine, warn } from './output.js';

// The `redact` command: a filter, a rewrite in place, or a check that changes nothing.

const STANDARD_INPUT = '-';

function redactorFor(path: string, options: RedactOptions, onLine?: Job['onLine']): Redactor {
  return prepareRedaction(options, onLine)(options.contentType ?? typeOfName(path));
}

async function* redacted(path: string, redactor: Redactor): AsyncIterable<Uint8Array> {
  try {
    for await (const chunk of path === STANDARD_INPUT ? process.stdin : createReadStream(path)) {
      yield await redactor.write(chunk);
    }
    yield await redactor.end();
  } catch (error) {
    const named = fileError('read', path, error);
    throw named === error ? new Error(path, { cause: error }) : named;
  } finally {
    redactor.destroy();
  }
}

async function countAddresses(path: string, redactor: Redactor): Promise<number> {
  for await (const _ of redacted(path, redactor));
  return redactor.withheld;
}

/** Reports a failure, so that the other files carry on. */
async function attempt(work: () => Promise<unknown>): Promise<boolean> {
  try {
    await work();
    return true;
  } catch (error) {
    warn(describeError(error));
    exitWith(EXIT.failed);
    return false;
  }
}

interface Finding {
  path: string;
  addresses: number;
  /** Empty for a document, which has no lines. */
  lines: number[];
}

interface Report {
  found: Finding[];
  /** What may be an address, and would be left as it is. Absent if there is none. */
  doubtful?: Finding[];
  scanned: number;
  /** The files that could not be read or opened. */
  notScanned: string[];
}

const MOST_LINES_LISTED = 1000;

/** Within a folder, links are not followed and git's own files are left out. */
async function* filesAt(path: string): AsyncIterable<{ path: string; error?: unknown }> {
  if (await isFolder(path)) yield* walk(path, { skip: /^\.git$/, links: false });
  else yield { path };
}

function note(finding: Finding, line: number): void {
  finding.addresses++;
  if (finding.lines.length < MOST_LINES_LISTED && finding.lines.at(-1) !== line) finding.lines.push(line);
}

function printLines({ path, lines }: Finding, label: string, print: (text: string) => void): void {
  if (lines.length === 0) print(`${path}: ${label}`);
  for (const line of lines) print(`${path}:${line}: ${label}`);
}

/** Says where the addresses are and never what they are, since its output ends up in logs. */
async function check(paths: readonly string[], options: RedactOptions, json: boolean): Promise<void> {
  const report: Report = { found: [], scanned: 0, notScanned: [] };
  const checkFile = async (path: string): Promise<void> => {
    const found: Finding = { path, addresses: 0, lines: [] };
    const doubtful: Finding = { path, addresses: 0, lines: [] };
    const redactor = redactorFor(path, options, (line, outcome) =>
      note(outcome === 'doubtful' ? doubtful : found, line),
    );
    found.addresses = await countAddresses(path, redactor);
    report.scanned++;
    if (doubtful.addresses > 0) {
      report.doubtful ??= [];
      report.doubtful.push(doubtful);
    }
    if (found.addresses === 0) return;
    exitWith(EXIT.found);
    if (json) report.found.push(found);
    else printLines(found, 'email address', printLine);
  };
  for (const given of paths) {
    for await (const { path, error } of filesAt(given)) {
      if (!(await attempt(() => (error ? Promise.reject(error) : checkFile(path))))) report.notScanned.push(path);
    }
  }
  if (json) return printJson(report);
  // On standard error, so that standard output still lists only what fails the check.
  for (const finding of report.doubtful ?? [])
    printLines(finding, 'doubtful: may be an address, and would be kept', warn);
}

interface RedactFlags extends RedactOptions {
  inPlace?: boolean;
  check?: boolean;
  json?: boolean;
}

function filter(path: string, options: RedactOptions): Promise<unknown> {
  return printBody(redacted(path, redactorFor(path, options)));
}

/** A file with no address is not written at all, and so keeps its time and its links. */
async function rewrite(path: string, options: RedactOptions): Promise<void> {
  const found = await stat(path).catch(() => null);
  if (found && !found.isFile() && !found.isDirectory()) throw new Error(`Cannot rewrite ${path}: it is not a file`);
  if ((await countAddresses(path, redactorFor(path, options))) === 0) return;
  await writeAtomically(path, redacted(path, redactorFor(path, options)));
}

async function redact(files: string[], flags: RedactFlags): Promise<void> {
  const { inPlace, check: checks, json = false, ...options } = flags;
  const paths = files.length > 0 ? files : [STANDARD_INPUT];
  for (const entry of options.keep ?? []) anAddressOrDomain(entry, '--keep');
  if (options.pseudonymKey !== undefined) aKey(options.pseudonymKey, '--pseudonym-key');
  if (json && !checks) throw new TypeError('--json needs --check');
  if (inPlace && paths.includes(STANDARD_INPUT)) throw new TypeError('--in-place needs files, not standard input');
  if (checks) await check(paths, options, json);
  else for (const path of paths) await attempt(() => (inPlace ? rewrite : filter)(path, options));
}

/** The gate's flag, without its variable: one that is set for a crawl must not make a check pass. */
function sharedFlag(name: keyof typeof REDACT_OPTIONS): Option {
  return new Option(REDACT_OPTIONS[name].flag as string, REDACT_OPTIONS[name].help);
}

export function register(program: Command): void {
  program
    .command('redact')
    .description('withhold the email addresses in files or in standard input')
    .argument('[file...]', '- or none is standard input')
    .addOption(new Option('--in-place', 'replace each file that holds an address, atomically').conflicts('check'))
    .option('--check', 'change nothing; list the lines with an address, and exit 1 if there is one; takes folders')
    .option('--json', 'with --check, print the result as JSON')
    .addOption(sharedFlag('placeholder'))
    .addOption(sharedFlag('pseudonymKey').env('GATED_FETCH_PSEUDONYM_KEY'))
    .addOption(sharedFlag('keep').argParser(repeated))
    .addOption(sharedFlag('keepIdentifiers'))
    .option('--content-type <type>', "the input's type and charset (default: by its name and its bytes)")
    .action(redact);
}
