import { basename } from 'node:path';
import type { ArchiveRun } from '../../archive/types.js';
import { VERSION } from '../../identity/identity.js';
import { clipped, counted } from '../../support/text.js';
import type { Audit } from './audit.js';
import {
  type AuditReport,
  describeErasure,
  describeRedaction,
  describeUrl,
  duration,
  type Finding,
  type FindingKind,
  isBreach,
  type MatchedUrl,
  nameOf,
  notesOn,
  type Refused,
  runsWithoutRedaction,
  scopeOf,
  verdictOf,
} from './findings.js';
import { changesSection, hostSections } from './history.js';
import { type Content, firstOf, formatCount, formatTime, html, list, type Markup, STYLE, table } from './html.js';

// The audit as one page, for a reader who does not know this product: an ethics board, or the owner of a site.

const MOST = { identities: 10, runs: 100, findings: 200, notes: 100, rules: 200 };
const LONGEST_TEXT = 500;

const MEANINGS: Record<FindingKind, string> = {
  forbidden: "A request was made that the site, an opt-out or the collector's own lists had forbidden.",
  'too-soon': 'A request was made before the wait that was due had passed.',
  'returned-to-wall': 'A request was made after the site had turned the collector away with a bot challenge.',
  'kept-against-reservation': 'A copy was kept although the site, or the run itself, had ruled that out.',
  'address-kept': 'A kept copy holds an email address, although its run promised to withhold them.',
  'forbidden-today': 'The site would refuse this request today.',
  'log-changed': 'The archive was changed after it was written.',
  'kept-again': 'A page that had been erased was fetched and kept again. That does not fail the audit.',
  'cannot-tell': 'The archive does not hold enough to judge these. They do not fail the audit.',
  'run-not-closed': 'A run did not end in order. That does not fail the audit.',
};

/** Any other reason is shown by its name. */
const REASONS: Readonly<Record<string, string>> = {
  disallowed: "The site's robots.txt forbids it",
  'robots-unreachable': "The site's robots.txt could not be read",
  'use-reserved': 'The site reserves this use',
  denied: 'The collector had agreed to stay away',
  'out-of-scope': 'It lies outside the places that the collector set out to visit',
  'private-address': 'Its address is not a public one',
  'budget-spent': 'The run had made all the requests that it allowed itself',
  abandoned: 'The run ended before its turn came',
  'withheld-address': 'Its URL held a stand-in for an email address',
};

const code = (text: string): Markup => html`<code>${clipped(text, LONGEST_TEXT)}</code>`;

function definitions(entries: readonly [string, Content][]): Markup {
  return html`<dl>${entries.map(([term, content]) => content && html`<dt>${term}</dt><dd>${content}</dd>`)}</dl>`;
}

function identityOf(run: ArchiveRun): Markup {
  return definitions([
    ['User-Agent', html`<code>${run.userAgent}</code>`],
    ['Obeyed robots.txt as', run.tokens.join(', ')],
    ['Also bound by rules for', run.forbidding.join(', ')],
    ['Access', run.access],
    ['Declared uses', run.uses.join(', ') || 'none'],
    ['Accepted licences', run.acceptedLicenses.join(', ')],
    ['Bodies kept', run.keepBodies.replace('-', ' ')],
    ['Email addresses', run.redactionKey === null ? 'not withheld' : 'withheld'],
    ['Signed its requests as', run.signing?.directory ?? null],
  ]);
}

/** The collectors of rows that have no run. */
function identitiesWithoutRuns({ collectors }: Audit): Markup[] {
  return [...collectors].flatMap(({ run, userAgent, identities: [identity, other] }) => {
    if (run) return [];
    const tokens = identity && !other && [...identity.tokens, ...identity.forbidding].join(', ');
    return definitions([
      ['User-Agent', html`<code>${userAgent}</code>`],
      [
        'Obeyed robots.txt as',
        tokens ? `${tokens} (as the auditor gave it; the log does not say)` : 'the log does not say',
      ],
    ]);
  });
}

function collectorSection(audit: Audit): Markup {
  const { runs } = audit.report;
  const byIdentity = new Map<string, { identity: Markup; names: Set<string> }>();
  for (const run of runs) {
    const identity = identityOf(run);
    const names = byIdentity.get(identity.source)?.names ?? new Set();
    byIdentity.set(identity.source, { identity, names: names.add(nameOf(run)) });
  }
  const named = [...byIdentity.values()].map(({ identity, names }) => {
    const heading = names.size > 3 ? counted(names.size, 'run') : [...names].join(', ');
    return html`${byIdentity.size > 1 && html`<h3>In ${heading}</h3>`}${identity}`;
  });
  const rowOf = (run: ArchiveRun): Content[] => [
    nameOf(run),
    formatTime(run.startedAt),
    run.closedAt ? formatTime(run.closedAt) : html`<span class="doubt">not closed</span>`,
    run.rows === null ? '–' : formatCount(run.rows),
    duration(run.minDelayMs),
    run.version,
  ];
  const headings = ['Run', 'Started', 'Closed', 'Rows', 'Its own gap', 'gated-fetch'];
  return html`${firstOf([...named, ...identitiesWithoutRuns(audit)], MOST.identities, (shown) => shown)}
${runs.length > 0 && firstOf(runs, MOST.runs, (shown) => table('runs', headings, shown.map(rowOf)))}`;
}

/** Breaches first. */
function byKind(findings: readonly Finding[]): [Finding, ...Finding[]][] {
  const groups = new Map<string, [Finding, ...Finding[]]>();
  for (const finding of findings) {
    if (!groups.get(finding.kind)?.push(finding)) groups.set(finding.kind, [finding]);
  }
  return [...groups.values()].sort(([a], [b]) => Number(isBreach(b)) - Number(isBreach(a)));
}

function findingsSection(report: AuditReport): Markup {
  const names = new Map<string | null, string>(report.runs.map((run) => [run.id, nameOf(run)]));
  const rowOf = ({ line, time, run, url, message }: Finding): Content[] => [
    line,
    time && formatTime(time),
    clipped(names.get(run) ?? run ?? '', 24),
    html`${url && html`${code(url)}<br>`}${clipped(message, LONGEST_TEXT)}`,
  ];
  const headings = ['Line', 'Time', 'Run', 'What happened'];
  const groups = byKind(report.findings).map((group) => {
    const [first] = group;
    return html`<h3 class="${isBreach(first) ? 'bad' : 'doubt'}">${first.kind} (${formatCount(group.length)})</h3>
<p>${MEANINGS[first.kind]}</p>${firstOf(group, MOST.findings, (shown) => table('findings', headings, shown.map(rowOf)))}`;
  });
  return html`${groups.length > 0 ? groups : html`<p>None.</p>`}`;
}

const asSentence = (note: string): string => `${note.charAt(0).toUpperCase()}${note.slice(1)}.`;

function limitsSection(report: AuditReport): Markup {
  const always = [
    'Requests that did not pass through a gate that wrote to this archive, and copies kept outside it.',
    'Personal data other than email addresses, and addresses that are shown as pictures or put together by scripts.',
    "A site's terms of service, and the law.",
    'An archive that was rewritten whole. To rule that out, compare the hash at the end with one published earlier.',
  ];
  const notes = notesOn(report).map(asSentence);
  return html`${list(always)}${notes.length > 0 && html`<h3>In this archive</h3>${firstOf(notes, MOST.notes, list)}`}`;
}

function redactionSection(report: AuditReport): Markup {
  const { unredacted, neverScanned } = report.redaction;
  const kept = report.findings.filter(({ kind }) => kind === 'address-kept').length;
  const pages = (count: number, tone: string): Markup =>
    html`<span class="${count > 0 && tone}">${counted(count, 'page')} with addresses</span>`;
  const counts = definitions([
    ['Kept against a promise', pages(kept, 'bad')],
    ['Runs with redaction off', runsWithoutRedaction(report).join(', ') || 'none'],
    ['Kept with redaction off', unredacted > 0 && pages(unredacted, 'doubt')],
  ]);
  const urls = firstOf(neverScanned, MOST.notes, (shown) => list(shown.map(({ url }) => code(url))));
  return html`<p>${describeRedaction(report)}</p>${counts}
${neverScanned.length > 0 && html`<h3>Kept, and never scanned by the gate</h3>${urls}`}`;
}

function refusedSection({ refused }: AuditReport): Markup {
  if (refused.length === 0) return html`<p>Nothing was refused.</p>`;
  const rowOf = ({ host, reason, rule, count }: Refused): Content[] => [
    host,
    REASONS[reason] ?? reason,
    rule && code(rule),
    formatCount(count),
  ];
  return html`<p>The collector asked for these, and the gate did not send them.</p>
${firstOf(refused, MOST.rules, (shown) => table('refused', ['Host', 'Why', 'Rule', 'Requests'], shown.map(rowOf)))}`;
}

function optOutsSection({ runs, optOuts, notKept }: AuditReport): Markup {
  const firstRuns = new Map(runs.toReversed().flatMap((run) => run.deny.map((entry) => [entry, run] as const)));
  const latest = new Set(runs.at(-1)?.deny);
  const denied = [...firstRuns].map(([entry, run]) => {
    const dropped = !latest.has(entry) && html` <span class="doubt">The latest run did not have this entry.</span>`;
    return html`${code(entry)}, since run ${nameOf(run)} (${formatTime(run.startedAt)}).${dropped}`;
  });
  for (const { entry, since } of optOuts) denied.push(html`${code(entry)}${since && `, since ${formatTime(since)}`}.`);
  const rows = notKept.map(({ host, statement, count }) => [host, code(statement), formatCount(count)]);
  if (denied.length + rows.length === 0)
    return html`<p>No place was on an opt-out or a deny list, and no page was dropped at a site's request.</p>`;
  return html`${denied.length > 0 && html`<h3>Places that the collector agreed not to request</h3>${firstOf(denied, MOST.rules, list)}`}
${rows.length > 0 && html`<h3>Pages not kept, at the site's request</h3>${firstOf(rows, MOST.rules, (shown) => table('refused', ['Host', 'Its statement', 'Pages'], shown))}`}`;
}

function erasuresSection({ erasures }: AuditReport): Markup {
  if (erasures.length === 0) return html`<p>Nothing was erased.</p>`;
  const rows = erasures.map((erasure) => [
    formatTime(erasure.time),
    clipped(describeErasure(erasure), 4 * LONGEST_TEXT),
  ]);
  return html`<p>The copies and headers of these pages were deleted. Their URLs, times and hashes remain in the log.
A file stays only where a page outside the erasure has the very same content.</p>${table('erasures', ['When', 'What, and why'], rows)}`;
}

/** It is never cut short, since an owner is owed all of it. */
function urlsSection(urls: readonly MatchedUrl[]): Markup {
  if (urls.length === 0) return html`<p>The archive has no request for these places.</p>`;
  const rowOf = (each: MatchedUrl): Content[] => [
    formatTime(each.time),
    html`<code>${each.method !== 'GET' && `${each.method} `}${each.url}</code>`,
    describeUrl(each),
  ];
  return table('urls', ['Time', 'URL', 'Result'], urls.map(rowOf));
}

function header({ report, settings, hosts }: Audit): Markup {
  const places = report.match && html`<p>This report is about <strong>${report.match.join(', ')}</strong> only.</p>`;
  const only = settings.run !== undefined && ` Only the run "${settings.run}" is reported on.`;
  const today = settings.readToday !== null && " Each was also set against its site's robots.txt of today.";
  const notes = notesOn(report).length;
  const doubtful = report.findings.length > 0 || report.requests === 0 || report.redaction.runsOff.length > 0;
  return html`<header class="${report.ok ? (doubtful ? 'doubt' : 'good') : 'bad'}"><h1>${verdictOf(report)}</h1>${places}
<p>${scopeOf(report)}, on ${counted(hosts.size, 'host')}.${only} Each request was judged again by the site's rules of
that time (its robots.txt), by the waits that the site asked for, and by the collector's own promises.${today}
Each kept copy was searched for email addresses.</p>
${notes > 0 && html`<p><a href="#limits">The verdict comes with ${counted(notes, 'caveat')}.</a></p>`}</header>`;
}

/** One page with no script and no reference to any other file. */
export async function renderPage(audit: Audit): Promise<string> {
  const { report } = audit;
  const { dir } = audit.view;
  const { hosts, timelines } = hostSections(audit);
  const all: [id: string, title: string, content: Markup | null][] = [
    ['limits', 'What the verdict does not cover', limitsSection(report)],
    ['urls', 'What was requested', report.urls && urlsSection(report.urls)],
    ['collector', 'Who the collector said it was', collectorSection(audit)],
    ['findings', 'Findings', findingsSection(report)],
    ['redaction', 'Email addresses', redactionSection(report)],
    ['refused', 'What was refused', refusedSection(report)],
    ['opt-outs', 'Opt-outs', optOutsSection(report)],
    ['erasures', 'Erasures', erasuresSection(report)],
    ['hosts', 'Hosts', hosts],
    ['timelines', 'Timelines', timelines],
    ['changes', 'What changed between runs', await changesSection(audit)],
  ];
  const sections = all.filter(([, , content]) => content !== null);
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Audit of ${basename(dir)}</title><style>${STYLE}</style></head><body>
${header(audit)}
<nav>${sections.slice(1).map(([id, title]) => html`<a href="#${id}">${title}</a>`)}</nav>
<main>${sections.map(([id, title, content]) => html`<section id="${id}"><h2>${title}</h2>\n${content}</section>\n`)}</main>
<footer class="quiet"><h2>About this page</h2>
<p>gated-fetch ${VERSION} made it from the archive "${basename(dir)}" at ${formatTime(Date.now())}. All times are UTC.
Lines are those of fetchlog.csv.
<code>gated-fetch audit --json</code> lists every finding.</p>
${report.sha256 && html`<p>Hash of the archive, as <code>gated-fetch verify</code> prints it: <code>${report.sha256}</code></p>`}
</footer></body></html>\n`.source;
}
