import type { Command } from 'commander';
import { type EraseResult, openArchive } from '../archive/index.js';
import { OPT_OUTS } from '../archive/layout.js';
import { describeNearMiss } from '../archive/match.js';
import { parsePlaceList } from '../gate/places.js';
import { counted } from '../support/text.js';
import { readInput } from './files.js';
import { repeated } from './gate-flags.js';
import { printJson, printLine } from './output.js';

interface EraseFlags {
  match?: string[];
  matchFile?: string[];
  before?: string;
  reason?: string;
  keepFetching?: boolean;
  dryRun?: boolean;
  json?: boolean;
}

/** Undefined if no place was named. An empty file is an error, or `--before` would then apply to every place. */
async function entriesOf({ match = [], matchFile = [] }: EraseFlags): Promise<string[] | undefined> {
  let entries = match;
  for (const file of matchFile) {
    const listed = parsePlaceList(await readInput(file), file);
    if (listed.length === 0) throw new TypeError(`${file} has no entry`);
    entries = entries.concat(listed);
  }
  return entries.length > 0 ? entries : undefined;
}

function printResult({ dryRun, rows, files, sharedFiles, optedOut, nearMisses }: EraseResult): void {
  for (const { time, url } of rows) printLine(`${time} ${url}`);
  if (sharedFiles > 0) printLine(`note: other pages have the same body, so ${counted(sharedFiles, 'file')} must stay`);
  for (const nearMiss of nearMisses) printLine(`note: ${describeNearMiss(nearMiss)}`);
  if (optedOut.length > 0) {
    const places = optedOut.length === 1 ? optedOut[0] : counted(optedOut.length, 'place');
    printLine(`${dryRun ? 'Would put' : 'Put'} ${places} in ${OPT_OUTS}: gates that write to this archive deny it.`);
  }
  if (rows.length + files === 0) {
    printLine('Nothing to erase: no kept page matches.');
    return;
  }
  const done = `${dryRun ? 'Would erase' : 'Erased'} ${counted(rows.length, 'page')}, in ${counted(files, 'file')}`;
  printLine(`${done}. URLs, times and hashes remain in the log.`);
}

async function erase(dir: string, flags: EraseFlags): Promise<void> {
  const { before, reason, keepFetching, dryRun } = flags;
  const match = await entriesOf(flags);
  if (!match && before === undefined) throw new TypeError('Say what to erase, with --match, --match-file or --before');
  const archive = await openArchive(dir, { create: false });
  const result = await archive.erase({ match, before, reason, keepFetching, dryRun });
  if (flags.json) printJson(result);
  else printResult(result);
}

export function register(program: Command): void {
  program
    .command('erase')
    .description(
      'remove kept bodies and headers from an archive, and stop requesting those places; the log stays whole',
    )
    .argument('<dir>')
    .option('--match <entry>', 'a domain, a domain with a path, or a URL; repeatable', repeated)
    .option('--match-file <file>', 'a file of such entries, one to a line', repeated)
    .option('--before <date>', 'only what was requested before this ISO date or time')
    .option('--reason <text>', 'why, for the record')
    .option('--keep-fetching', "do not add the places to the archive's opt-out.txt")
    .option('--dry-run', 'list what would go, and change nothing')
    .option('--json', 'print the result as JSON')
    .action(erase);
}
