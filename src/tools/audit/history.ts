import { checkFile } from '../../archive/kept-files.js';
import type { ArchiveRun } from '../../archive/types.js';
import { RobotsFile } from '../../robots/robots-file.js';
import { clipped, counted } from '../../support/text.js';
import type { Audit } from './audit.js';
import { duration, isBreach, nameOf, rowsAt } from './findings.js';
import { type Content, firstOf, formatCount, formatTime, html, list, type Markup, table } from './html.js';
import type { RobotsCopy } from './robots.js';
import type { Visit } from './visits.js';

// The parts of the audit's page that follow a collection over time. First come the table of hosts and their timelines.

const BOX = { width: 500, height: 150, left: 52, right: 492, top: 10, bottom: 104 };
/** The strip below the plot, for what has no gap. */
const STRIP_Y = 122;
/** A longer silence is cut out, or two runs a week apart would be two columns of dots. */
const LONGEST_SILENCE_MS = 10 * 60_000;
const SILENCE_SHARE = 0.06;
const GRID_MS = [1, 10, 100, 1000, 10_000, 60_000, 600_000, 3_600_000, 86_400_000];

/** A row, with the time since the host's last request for a page. That is null if it keeps no gap. */
interface Point {
  visit: Visit;
  gapMs: number | null;
}

function pointsOf(visits: readonly Visit[]): Point[] {
  let lastSentAt: number | null = null;
  return visits.map((visit) => {
    if (visit.kind !== 'page' || visit.status === null) return { visit, gapMs: null };
    const gapMs = lastSentAt === null ? null : visit.sentAt - lastSentAt;
    lastSentAt = visit.sentAt;
    return { visit, gapMs };
  });
}

/** The site's delay, or the run's own if that is longer. */
const gapDue = ({ crawlDelayMs, collector }: Visit): number => Math.max(crawlDelayMs, collector.minDelayMs);

/** The least and the greatest, of more values than `Math.min` takes. */
function rangeOf(values: readonly number[]): [number, number] {
  return [values.reduce((a, b) => Math.min(a, b), Infinity), values.reduce((a, b) => Math.max(a, b), -Infinity)];
}

/** Each point's place from left to right, and the places where a silence was cut out. */
function placeInTime(points: readonly Point[]): { xs: number[]; cuts: number[] } {
  const steps = points.map(({ visit }, index) => visit.sentAt - (points[index - 1]?.visit ?? visit).sentAt);
  const isCut = (step: number): boolean => step > LONGEST_SILENCE_MS;
  const cutMs = SILENCE_SHARE * (steps.reduce((sum, step) => (isCut(step) ? sum : sum + step), 0) || 1);
  let elapsed = 0;
  const offsets = steps.map((step) => (elapsed += isCut(step) ? cutMs : step));
  const xOf = (offset: number): number => Math.round(BOX.left + ((BOX.right - BOX.left) * offset) / (elapsed || 1));
  const cuts = offsets.filter((_, index) => isCut(steps[index] ?? 0)).map((offset) => xOf(offset - cutMs / 2));
  return { xs: offsets.map(xOf), cuts };
}

/** A logarithmic scale that holds every gap that was due, and those that were kept within one sitting. */
function scaleOfGaps(points: readonly Point[]): { yOf(ms: number): number; grid: number[] } {
  const kept = points.flatMap(({ gapMs }) => (gapMs === null || gapMs > LONGEST_SILENCE_MS ? [] : Math.max(1, gapMs)));
  const due = points.flatMap(({ visit }) => (visit.kind === 'page' && gapDue(visit)) || []);
  const [least, most] = kept.length + due.length > 0 ? rangeOf(kept.concat(due)) : [1000, 1000];
  const low = GRID_MS.findLast((ms) => ms < least) ?? 1;
  const high = GRID_MS.find((ms) => ms > most) ?? most;
  const share = (ms: number): number => Math.log(Math.min(Math.max(ms, low), high) / low) / Math.log(high / low);
  const yOf = (ms: number): number => Math.round(BOX.bottom - (BOX.bottom - BOX.top) * share(ms));
  return { yOf, grid: GRID_MS.filter((ms) => ms >= low && ms <= high) };
}

/** One path for each class of marks. Those that fall on one spot are drawn once, which bounds the page's size. */
function paths(marks: Record<string, readonly string[]>): Content {
  return Object.entries(marks).map(
    ([name, shapes]) => shapes.length > 0 && html`<path class="${name}" d="${[...new Set(shapes)].join('')}"/>`,
  );
}

/** A line that steps wherever the gap that was due changes. */
function dueLine(points: readonly Point[], xs: readonly number[], yOf: (ms: number) => number): string[] {
  const pages = points.flatMap(({ visit }, index) =>
    visit.kind === 'page' ? { ms: gapDue(visit), x: xs[index] } : [],
  );
  const steps = pages.filter(({ ms }, index) => ms !== pages[index - 1]?.ms);
  return steps.flatMap(({ ms, x }, index) =>
    ms > 0 ? `M${index === 0 ? BOX.left : x} ${yOf(ms)}H${steps[index + 1]?.x ?? BOX.right}` : [],
  );
}

/** Draws one host's points. `breaches` holds the lines that have a finding. */
function timeline(host: string, points: readonly Point[], breaches: ReadonlySet<number | null>): Markup {
  const { xs, cuts } = placeInTime(points);
  const { yOf, grid } = scaleOfGaps(points);
  const drawn = (wanted: (visit: Visit) => boolean, shape: string): string[] =>
    points.flatMap(({ visit, gapMs }, index) =>
      wanted(visit) ? `M${xs[index]} ${gapMs === null ? STRIP_Y : yOf(gapMs)}${shape}` : [],
    );
  const label = (y: number, text: string): Markup =>
    html`<text x="${BOX.left - 8}" y="${y + 3}" text-anchor="end">${text}</text>`;
  const [first, last] = [points[0], points.at(-1)].map((point) => formatTime(point?.visit.sentAt ?? 0));
  const layers = [
    paths({
      grid: [...grid.map(yOf), STRIP_Y].map((y) => `M${BOX.left} ${y}H${BOX.right}`),
      idle: cuts.map((x) => `M${x} ${BOX.top}V${STRIP_Y}`),
      asked: dueLine(points, xs, yOf),
      request: drawn(({ kind }) => kind !== 'refusal', 'h0'),
      refusal: drawn(({ kind }) => kind === 'refusal', 'm0-6v12'),
      breach: drawn(({ line }) => breaches.has(line), 'm-4-4l8 8m0-8l-8 8'),
    }),
    grid.map((ms) => label(yOf(ms), duration(ms))),
    label(STRIP_Y, 'no gap'),
    html`<text x="${BOX.left}" y="144">${first ?? ''}</text>`,
    html`<text x="${BOX.right}" y="144" text-anchor="end">${last ?? ''}</text>`,
  ];
  return html`<svg viewBox="0 0 ${BOX.width} ${BOX.height}" role="img" aria-label="Requests to ${host}">${layers}</svg>`;
}

const HEADINGS = [
  'Host',
  'Requests',
  'Refusals',
  'Gap it asked for',
  'Gap due',
  'Shortest gap kept',
  'Requests at fault',
];

const LEGEND = html`<p class="quiet">Time runs from left to right. A dot is a request, as high as the gap since the
last request for a page. The dashed line is the gap that was due: the site's, or the run's own if that is longer.
A <span class="bad">×</span> is a finding. The bottom strip has refusals, as upright bars, and requests with no gap
to keep, such as the first and those for robots.txt. A dotted line stands for over ten minutes of silence.</p>`;

/** Like `2 s`, or `2 s to 5 s` where it changed. */
function describeGaps(values: readonly number[]): string {
  const [least, most] = rangeOf(values);
  if (most <= 0) return 'none';
  return least === most ? duration(most) : `${duration(least)} to ${duration(most)}`;
}

interface ShownHost {
  row: Content[];
  figure: Markup;
  failed: number;
  requests: number;
}

function describeHost(
  host: string,
  visits: readonly Visit[],
  id: string,
  breaches: ReadonlySet<number | null>,
): ShownHost {
  const points = pointsOf(visits);
  const pages = visits.filter(({ kind }) => kind === 'page');
  const refusals = visits.filter(({ kind }) => kind === 'refusal').length;
  const requests = visits.length - refusals;
  const failed = visits.filter(({ line }) => breaches.has(line)).length;
  const [shortest] = rangeOf(points.flatMap(({ gapMs }) => gapMs ?? []));
  const isExempt = pages.length === 0 && visits.some(({ kind }) => kind === 'exempt');
  const row: Content[] = [
    html`<a href="#${id}">${host}</a>`,
    formatCount(requests),
    formatCount(refusals),
    isExempt ? 'exempt' : describeGaps(pages.map(({ crawlDelayMs }) => crawlDelayMs)),
    describeGaps(pages.map(gapDue)),
    shortest === Infinity ? '–' : duration(shortest),
    failed > 0 ? html`<strong class="bad">${formatCount(failed)}</strong>` : 0,
  ];
  const counts = `${counted(requests, 'request')}, ${counted(refusals, 'refusal')}`;
  const figure = html`<figure id="${id}"><figcaption><strong>${host}</strong> <span class="quiet">${counts}</span>
</figcaption>${timeline(host, points, breaches)}</figure>\n`;
  return { row, figure, failed, requests };
}

/** The table of hosts and their timelines. Hosts with findings come first, and then the busiest. */
export function hostSections(audit: Audit): { hosts: Markup; timelines: Markup } {
  const breaches = new Set(audit.report.findings.filter(isBreach).map(({ line }) => line));
  const hosts = Array.from(audit.hosts, ([host, visits], index) =>
    describeHost(host, visits, `host-${index}`, breaches),
  );
  hosts.sort((a, b) => b.failed - a.failed || b.requests - a.requests);
  const rows = hosts.map(({ row }) => row);
  return {
    hosts: table('hosts', HEADINGS, rows),
    timelines: html`${LEGEND}<div class="timelines">${hosts.map(({ figure }) => figure)}</div>`,
  };
}

// The rest of this file tells what changed from run to run: settings, robots.txt and pages.

const MOST = { runs: 100, origins: 50, lines: 10 };
const LONGEST_SETTING = 300;
/** These differ for any two runs. */
const NOT_SETTINGS: readonly string[] = ['id', 'label', 'startedAt', 'closedAt', 'rows'];
const NOT_MODIFIED = 304;
const LONGEST_AGENTS = 120;

interface RobotsChange {
  origin: string;
  before: RobotsCopy;
  after: RobotsCopy;
}

/** What a run found to differ from the rows before it. */
interface RunChanges {
  run: ArchiveRun;
  settings: { name: string; before: unknown; after: unknown }[];
  robots: RobotsChange[];
  /** By line. */
  pages: Record<'new' | 'same' | 'changed' | 'newlyRefused', number[]>;
}

function settingsChanged(earlier: ArchiveRun, run: ArchiveRun): RunChanges['settings'] {
  const settings = Object.entries(run).map(([name, after]) => ({
    name,
    before: earlier[name as keyof ArchiveRun],
    after,
  }));
  return settings.filter(
    ({ name, before, after }) => !NOT_SETTINGS.includes(name) && JSON.stringify(before) !== JSON.stringify(after),
  );
}

function comparePage(before: Visit | undefined, after: Visit): keyof RunChanges['pages'] | null {
  if (after.kind === 'refusal') return before?.kind === 'page' ? 'newlyRefused' : null;
  if (before?.kind !== 'page') return 'new';
  if (after.status === NOT_MODIFIED) return 'same';
  const sameStatus = before.status === after.status || before.status === NOT_MODIFIED;
  // A body that was not read to its end may or may not have changed.
  if (sameStatus && (before.bodyId === 0 || after.bodyId === 0)) return null;
  return sameStatus && before.bodyId === after.bodyId ? 'same' : 'changed';
}

/** One entry for each run but the first. A page or a robots.txt is set against its latest from another run. */
function changesBetweenRuns({ report: { runs }, hosts, robots }: Audit): RunChanges[] {
  const changes = runs.slice(1).map((run, index): RunChanges => {
    const pages = { new: [], same: [], changed: [], newlyRefused: [] };
    return { run, settings: settingsChanged(runs[index] as ArchiveRun, run), robots: [], pages };
  });
  const byRun = new Map<string | undefined, RunChanges>(changes.map((each) => [each.run.id, each]));
  for (const [origin, copies] of robots) {
    for (const [index, after] of copies.entries()) {
      const before = copies[index - 1];
      if (!before || (before.sha256 === after.sha256 && before.status === after.status)) continue;
      byRun.get(after.collector.run?.id)?.robots.push({ origin, before, after });
    }
  }
  for (const ofHost of hosts.values()) {
    const latest = new Map<number, Visit>();
    for (const visit of ofHost) {
      if (visit.kind !== 'refusal' && (visit.kind !== 'page' || visit.status === null)) continue;
      const before = latest.get(visit.urlId);
      const change = before?.collector === visit.collector ? null : comparePage(before, visit);
      if (change) byRun.get(visit.collector.run?.id)?.pages[change].push(visit.line);
      latest.set(visit.urlId, visit);
    }
  }
  return changes;
}

/** Each record, with the agents of its group, since a line that moves to another group is a change too. */
async function recordsOf(dir: string, { file }: RobotsCopy): Promise<Set<string>> {
  const content = file && (await checkFile(dir, file));
  if (typeof content === 'string' || !content?.bytes) return new Set();
  const { groups } = new RobotsFile(content.bytes);
  const lines = groups.flatMap(({ agents, rules, others }) => {
    const names = clipped(agents.map(({ value }) => value).join(', '), LONGEST_AGENTS);
    return [...rules, ...others].map(({ key, value }) => `${key}: ${value} (for ${names})`);
  });
  return new Set(lines);
}

async function linesChanged(dir: string, change: RobotsChange): Promise<{ added: string[]; removed: string[] }> {
  const [before, after] = [await recordsOf(dir, change.before), await recordsOf(dir, change.after)];
  return {
    added: [...after].filter((line) => !before.has(line)),
    removed: [...before].filter((line) => !after.has(line)),
  };
}

function codeList(lines: readonly string[]): Markup {
  return firstOf(lines, MOST.lines, (shown) => list(shown.map((line) => html`<code>${line}</code>`)));
}

async function describeRobots(dir: string, change: RobotsChange): Promise<Markup> {
  const { origin, before, after } = change;
  const { added, removed } = await linesChanged(dir, change);
  const [from, to] = [before, after].map(({ status }) => status ?? 'no answer');
  const lines = [...added.map((line) => `+ ${line}`), ...removed.map((line) => `− ${line}`)];
  return html`The robots.txt of ${origin} changed${from !== to && ` from status ${from} to ${to}`}.${codeList(lines)}`;
}

async function describeChanges(dir: string, changes: RunChanges, urls: ReadonlyMap<number, string>): Promise<Markup> {
  const { run, settings, robots, pages } = changes;
  const items: Content[] = settings.map(({ name, before, after }) => {
    const [from, to] = [before, after].map(
      (value) => html`<code>${clipped(JSON.stringify(value ?? null), LONGEST_SETTING)}</code>`,
    );
    return html`<code>${name}</code> went from ${from ?? null} to ${to ?? null}.`;
  });
  for (const change of robots.slice(0, MOST.origins)) items.push(await describeRobots(dir, change));
  if (robots.length > MOST.origins)
    items.push(`The robots.txt of ${robots.length - MOST.origins} more origins changed.`);
  for (const [lines, what] of [
    [pages.changed, 'changed'],
    [pages.newlyRefused, 'fetched before and refused now'],
  ] as const) {
    const shown = codeList(lines.map((line) => urls.get(line) ?? ''));
    if (lines.length > 0) items.push(html`${counted(lines.length, 'page')} ${what}:${shown}`);
  }
  items.push(`${counted(pages.new.length, 'new page')}, and ${formatCount(pages.same.length)} unchanged.`);
  return html`<h3>${nameOf(run)} <span class="quiet">${formatTime(run.startedAt)}</span></h3>${list(items)}`;
}

export async function changesSection(audit: Audit): Promise<Markup> {
  const { view } = audit;
  const all = changesBetweenRuns(audit);
  if (all.length === 0) return html`<p>There is no second run to compare.</p>`;
  const shown = all.slice(0, MOST.runs);
  const lines = shown.flatMap(({ pages }) =>
    [pages.changed, pages.newlyRefused].flatMap((each) => each.slice(0, MOST.lines)),
  );
  const urls = new Map([...rowsAt(view, lines)].map(({ line, url }) => [line, url]));
  const described: Markup[] = [];
  for (const changes of shown) described.push(await describeChanges(view.dir, changes, urls));
  return firstOf(all, MOST.runs, () => described);
}
