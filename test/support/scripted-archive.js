// Writes runs that no gate would, through the archive's own writer, so that every hash and chain is sound.
import { createHash } from 'node:crypto';

export const START = Date.parse('2026-03-02T09:00:00Z');

const RUN = {
  label: null,
  userAgent: 'Mozilla/5.0 (compatible; TideSurvey/1.0; +https://example.org/survey)',
  tokens: ['TideSurvey'],
  forbidding: [],
  access: 'recurring',
  uses: [],
  acceptedLicenses: [],
  keepBodies: 'always',
  revalidate: false,
  minDelayMs: 0,
  maxDelayMs: 60_000,
  challengeTtlMs: 86_400_000,
  maxPending: null,
  quotas: [],
  paceAfterRobots: false,
  robotsTtlMs: 86_400_000,
  sharedPacer: false,
  exempt: [],
};
const RECORD = { method: 'GET', error: null, redaction: 'scanned', addressesWithheld: 0, complete: true };

const timeOf = (at) => new Date(START + at).toISOString();
const digestOf = (bytes) => ({ bytes: bytes.length, sha256: createHash('sha256').update(bytes).digest('hex') });

/** Times are milliseconds after `START`. Unless a step says otherwise, its logged verdict is "allowed". */
export function scriptRun(archive, { allow, deny = [], ...noted } = {}) {
  // These stand for a gate's settings. `RUN` and `noted` replace all that a run notes of them, but for the lists.
  const lists = { allow: allow ? { entries: allow } : null, deny: { entries: deny }, verbatim: { entries: [] } };
  const settings = { ...RUN, ...lists, identity: RUN, redact: {} };
  const { writer } = archive[Symbol.for('gated-fetch.archive')].startRun(settings, { ...RUN, ...noted });
  const sources = new Map();

  function robots({ at, url, status = 200, text, headers = {}, source = 'download' }) {
    const { origin } = new URL(url);
    const bytes = text === undefined ? null : Buffer.from(text);
    const received = bytes && digestOf(bytes);
    const problem = status === 429 || status >= 500 ? `status ${status}` : null;
    const answer = { status, bytes, problem, fetchedAt: START + at + 5 };
    sources.set(origin, { url, status, sha256: received?.sha256 ?? null, fetchedAt: timeOf(at + 5) });
    const record = { ...RECORD, kind: 'robots', url, requestedAt: timeOf(at), status, decision: null, received };
    writer.write({ ...record, kept: null }, { headers, robots: { origin, answer, source } });
  }

  function page({ at, url, status = 200, headers = {}, text, answerMs = 5, reason = 'no-matching-rule', refused }) {
    const robots = sources.get(new URL(url).origin) ?? null;
    const decision = { url, allowed: !refused, reason: refused ?? reason, group: '*', rule: null, robots };
    const record = { ...RECORD, url, requestedAt: timeOf(at), decision, status: null, received: null, kept: null };
    if (refused) return writer.write({ ...record, kind: 'refusal' }, {});
    if (status === null) return writer.write({ ...record, kind: 'page', error: 'connect ECONNREFUSED' }, {});
    const body = text === undefined ? undefined : writer.draftBody();
    body?.write(Buffer.from(text));
    const kept = body ? digestOf(Buffer.from(text)) : null;
    const attachments = { headers, body, answeredAt: START + at + answerMs };
    writer.write(
      { ...record, kind: headers.location ? 'redirect' : 'page', status, received: kept, kept },
      attachments,
    );
  }

  return {
    write: (step) => (step.url.endsWith('/robots.txt') ? robots(step) : page(step)),
    close: () => writer.close(),
  };
}

/** `steps` name their run by its key in `runs`, which is also its label. The first is line 2 of the log. */
export function writeScript(archive, { runs, steps }) {
  const entries = Object.entries(runs).map(([label, settings]) => {
    // Runs are ordered by the millisecond in which they start.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2);
    return [label, scriptRun(archive, { label, ...settings })];
  });
  const writers = Object.fromEntries(entries);
  for (const step of steps) writers[step.run ?? entries[0][0]].write(step);
  for (const [, writer] of entries) writer.close();
}
