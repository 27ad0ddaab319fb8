import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { auditArchive } from '../../../src/archive-entry.js';
import { PNG, SAMPLES } from '../../redact/support.js';
import { callCli } from '../../support/cli.js';
import { makeFolder } from '../../support/process.js';
import { reply, startSite } from '../../support/site.js';
import { auditOf, collect } from '../support.js';
import { linesAndKinds, scripted } from './support.js';

const step = (at, url, more?) => ({ at, url: `https://${url}`, ...more });
const robots = (host = 'a.example') => step(0, `${host}/robots.txt`, { text: '' });

describe('addresses', () => {
  test('one that was kept against a promise is a finding, until it is erased', async () => {
    const archive = await scripted([robots(), step(10, 'a.example/list', { text: 'by wren@example.org' })]);
    const { code, stdout } = await callCli(['audit', archive.dir]);
    expect([code, stdout]).toEqual([1, expect.stringContaining('address-kept line 3 https://a.example/list')]);
    expect(stdout).not.toContain('wren');
    await archive.erase({ match: 'a.example/list' });
    expect(await auditArchive(archive)).toMatchObject({ ok: true, findings: [] });
  });

  test.each([
    ['people.sqlite', 'address-kept'],
    ['compressed.arrow', 'address-kept'],
    ['html-in-front.pdf', 'address-kept'],
    ['inline-image.pdf', undefined],
  ])('%s, which an earlier release let pass, gives the finding %s', async (name, kind) => {
    const text = readFileSync(new URL(`../../../fixtures/files/${name}`, import.meta.url));
    const archive = await scripted([robots(), step(10, 'a.example/file', { text })]);
    expect((await auditArchive(archive)).findings[0]?.kind).toBe(kind);
  });

  test('a body that cannot be opened is an open question', async () => {
    const archive = await scripted([robots(), step(10, 'a.example/file', { text: '%PDF-1.4\ncut short' })]);
    const { ok, findings } = await auditArchive(archive);
    expect([ok, findings]).toMatchObject([
      true,
      [{ kind: 'cannot-tell', message: expect.stringMatching(/cut short\)$/) }],
    ]);
  });

  test('the audit counts them, names a run with redaction off, and passes what keep spared', async () => {
    const site = await startSite({ '/': 'wren@example.org, desk@example.org and ida@harbour.example.net' });
    const dir = makeFolder();
    await collect(dir, [site.url('/')], { redact: { keep: ['Desk@example.org', '*.example.net'] } });
    await collect(dir, [site.url('/')], { redact: false, label: 'raw' });
    const { findings, redaction, runs } = await auditOf(dir);
    expect(findings).toEqual([]);
    expect(redaction).toEqual({ withheld: 1, runsOff: [runs[1].id], scanned: 2, unredacted: 1, neverScanned: [] });
    expect((await callCli(['audit', dir])).stdout).toMatch(
      /run raw had redaction off.*Passed.*left addresses in 1 kept body/s,
    );
  });

  test.each([{}, { pseudonymKey: 'a key' }, { placeholder: 'nobody@example.org' }, { placeholder: '[email]' }])(
    'none is found in what the gate itself redacted, under %j',
    async (redact) => {
      // After an escape such as `-3D`, a placeholder that is an address reads as the end of a longer one.
      const joins = ({ kind }) => kind === 'rewritten-link' && redact.placeholder?.includes('@');
      const samples = [...SAMPLES.filter((sample) => !joins(sample)), { input: PNG, contentType: 'image/png' }];
      const pages = samples.map(({ input, contentType }) => reply(200, input, { 'content-type': contentType ?? '' }));
      const site = await startSite(Object.fromEntries(pages.map((page, index) => [`/${index}`, page])));
      const urls = Object.keys(site.pages).map(site.url);
      const report = await auditArchive(await collect(makeFolder(), urls, { redact }));
      expect(report.findings.map(({ line }) => samples[line - 3])).toEqual([]);
      expect(report.redaction.scanned).toBe(samples.length);
    },
  );
});

test("a request is held to its run's own lists", async () => {
  const steps = [
    robots(),
    step(10, 'a.example/open/1'),
    step(20, 'a.example/open/~ann/1'),
    step(30, 'a.example/other'),
    step(40, 'a.example/open/~ann/2', { refused: 'denied' }),
    step(50, 'a.example/open/u/bob@example.org'),
    robots('b.example'),
  ];
  const lists = { allow: ['a.example/open/'], deny: ['a.example/open/~ann/', 'a.example/open/u/ann@example.org'] };
  const report = await auditArchive(await scripted(steps, { only: lists }));
  expect(linesAndKinds(report)).toEqual(['4 forbidden', '5 forbidden', '7 cannot-tell', '8 forbidden']);
});

test('a run of this release is held to the pauses, challenges and tags that it knows', async () => {
  const page = `<body>${'<p>A long page.</p>'.repeat(250_000)}<meta name="robots" content="noai">`;
  const answers = [
    { headers: { 'retry-after': '60' } },
    { headers: { 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '60' } },
    { status: 403, headers: { 'x-vercel-mitigated': 'challenge' } },
    { headers: { 'content-type': 'text/html' }, text: page },
  ];
  const steps = answers.flatMap((answer, n) => [
    robots(`${n}.example`),
    step(10, `${n}.example/`, answer),
    step(2000, `${n}.example/`),
  ]);
  const report = await auditArchive(await scripted(steps, { only: { uses: ['ai-train'] } }));
  expect(linesAndKinds(report)).toEqual([
    '4 too-soon',
    '7 too-soon',
    '10 returned-to-wall',
    '12 kept-against-reservation',
  ]);
});

test("match lists one owner's URLs, and says nothing of another's", async () => {
  const steps = [
    step(0, 'a.example/robots.txt', { text: 'User-agent: *\nDisallow: /~bob/' }),
    step(10, 'a.example/~ann/1', { text: 'one' }),
    step(20, 'a.example/~bob/1', { text: 'two' }),
    step(30, 'a.example/~ann/2', { refused: 'denied' }),
  ];
  const archive = await scripted(steps, { only: { deny: ['a.example/~ann/2', 'bob.example'] } });
  await archive.erase({ match: ['a.example/~ann/', 'a.example/~bob/'] });
  const report = await auditArchive(archive, { match: 'a.example/~ann/' });
  expect(report).toMatchObject({ ok: true, requests: 1, refusals: 1, erasures: [{ rows: 1 }] });
  expect(report.urls).toMatchObject([
    { url: 'https://a.example/~ann/1', time: '2026-03-02T09:00:00.010Z', status: 200, body: 'erased' },
    { url: 'https://a.example/~ann/2', outcome: 'not fetched', reason: 'denied' },
  ]);
  expect(JSON.stringify(report)).not.toContain('bob');
});

test('refusals are counted by their rule, and pages that a site asked us not to keep by its statement', async () => {
  const site = await startSite({
    '/robots.txt': 'User-agent: *\nDisallow: /private/',
    '/photo': reply(200, 'a photo', { 'x-robots-tag': 'noarchive' }),
  });
  const urls = ['/private/1', '/private/2', '/~ann/', '/photo'].map(site.url);
  const options = { deny: ['127.0.0.1/~ann/'], keepBodies: 'if-permitted' };
  expect(await auditArchive(await collect(makeFolder(), urls, options))).toMatchObject({
    findings: [],
    runs: [{ deny: options.deny }],
    refused: [
      { reason: 'disallowed', rule: 'Disallow: /private/ (for *)', count: 2 },
      { reason: 'denied', rule: expect.stringContaining('127.0.0.1/~ann/'), count: 1 },
    ],
    notKept: [{ statement: 'X-Robots-Tag: noarchive', count: 1 }],
  });
});
