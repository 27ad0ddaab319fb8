import type { Command } from 'commander';
import { openArchive } from '../archive/index.js';
import { describeNearMiss } from '../archive/match.js';
import { runAudit } from '../tools/audit/audit.js';
import {
  type AuditReport,
  describeErasure,
  describeRedaction,
  describeUrl,
  type Finding,
  notesOn,
  scopeOf,
  verdictOf,
} from '../tools/audit/findings.js';
import { renderPage } from '../tools/audit/page.js';
import { proxyFromEnvironment } from '../transports/environment-proxy.js';
import { writeAtomically } from './files.js';
import { type GateFlags, repeated, valuesOf, withGateFlags } from './gate-flags.js';
import { EXIT, exitWith, printJson, printLine, showProgress } from './output.js';

interface AuditFlags extends GateFlags {
  today?: boolean;
  run?: string;
  match?: string[];
  json?: boolean;
  html?: string;
}

function describe({ kind, line, url, message }: Finding): string {
  return `${[kind, line !== null && `line ${line}`, url].filter(Boolean).join(' ')}: ${message}`;
}

function printReport(report: AuditReport): void {
  for (const each of report.urls ?? []) printLine(`${each.time} ${each.method} ${each.url}: ${describeUrl(each)}`);
  for (const finding of report.findings) printLine(describe(finding));
  for (const erasure of report.erasures) printLine(`erased ${erasure.time}: ${describeErasure(erasure)}`);
  for (const { line, url } of report.redaction.neverScanned)
    printLine(`never scanned by the gate: line ${line} ${url}`);
  for (const note of notesOn(report)) printLine(`note: ${note}`);
  for (const nearMiss of report.nearMisses) printLine(`note: ${describeNearMiss(nearMiss)}`);
  printLine(describeRedaction(report));
  printLine(`Audited ${scopeOf(report)}. ${verdictOf(report)}`);
}

/** The gate's options that say who wrote the rows of format 1, and how today's robots.txt is asked for. */
const GATE_OPTIONS = ['agent', 'contact', 'userAgent', 'provider', 'tokens', 'access', 'minDelayMs', 'robotsTimeoutMs'];

async function auditCommand(dir: string, flags: AuditFlags): Promise<void> {
  const { run, match, today, asOf } = flags;
  const values = valuesOf(flags);
  const given = Object.fromEntries(GATE_OPTIONS.map((name) => [name, values[name]]));
  const archive = await openArchive(dir, { create: false });
  const dispatcher = today ? await proxyFromEnvironment(process.env) : undefined;
  const options = { ...given, run, match, today, dispatcher };
  const auditing = runAudit(asOf === undefined ? archive : archive.asOf(asOf), options, (rows) =>
    showProgress(`${rows} rows`),
  );
  const audit = await auditing.finally(() => dispatcher?.destroy());
  const { report } = audit;
  if (!report.ok) exitWith(EXIT.found);
  if (flags.json) printJson(report);
  else printReport(report);
  if (flags.html !== undefined) await writeAtomically(flags.html, [await renderPage(audit)]);
}

export function register(program: Command): void {
  const command = program
    .command('audit')
    .description('judge every request in an archive again: robots.txt, lists, gaps, walls, kept bodies and addresses')
    .argument('<dir>')
    .option('--today', "also list the requests that each site's robots.txt would refuse now")
    .option('--run <label>', 'report only on the runs with this label or id')
    .option('--match <entry>', 'report only on this place, and list its URLs; repeatable', repeated)
    .option('--as-of <date|run>', 'audit the archive as it stood at an ISO date, or after a run')
    .option('--json', 'print the result as JSON')
    .option('--html <file>', 'also write the result as one self-contained page')
    .addHelpText('after', '\nThe options of the gate say who wrote the rows of format 1, and who asks under --today.');
  withGateFlags(command, GATE_OPTIONS).action(auditCommand);
}
