import { chmodSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ScrubbedBody } from '../../src/archive/tokens.js';
import { verifyArchive } from '../../src/archive/verify.js';
import { callCli } from '../support/cli.js';
import { makeFolder } from '../support/process.js';
import { redirect, reply, startSite } from '../support/site.js';
import { archivingGate, collect, contentsOf, pagesIn, replayingGate, sha256 } from './support.js';

test.each([
  ['{"access_token":"⟦S1⟧","refresh_token":"⟦S\\"2⟧","id_token": "⟦S3⟧","token_type":"Bearer"}'],
  ['{"token":"⟦S1⟧","expires_in":300}'],
  ['{"token":"⟦S1⟧"}'],
  ['{"data":{"accessToken":"⟦S1⟧","client_secret":"⟦S2⟧","name":"Zoë"}}'],
  ['access_token=⟦S1⟧&scope=repo&token_type=bearer'],
  [`)]}'\n{"access_token":"⟦S1⟧"}`],
  ['/**/ done({"access_token":"⟦S1⟧"});'],
  [String.raw`{"body":"{\"access_token\":\"⟦S1\\/2⟧\",\"id_token\":\"\"}"}`],
  ['[{"token":"tide","count":3}]'],
  ['{"next_page_token":"abc","items":[]}'],
])('the caller gets %s whole, and the kept copy lacks what is marked', async (marked) => {
  const whole = marked.replace(/[⟦⟧]/g, '');
  const site = await startSite({ '/': reply(200, whole, { 'content-type': 'application/json' }) });
  const { dir, get } = await archivingGate();
  expect(await get(site.url('/'))).toBe(whole);
  expect(await (await (await replayingGate(dir)).fetch(site.url('/'))).text()).toBe(
    marked.replace(/⟦.*?⟧/g, 'withheld'),
  );
  expect(await verifyArchive(dir)).toMatchObject({ problems: [], unlistedFiles: [] });
});

const PADDING = 'x'.repeat(300_000);

test.each([
  ['first', `{"access_token":"⟦S1⟧","rows":"${PADDING}"}`],
  ['last', `{"rows":"${PADDING}","next":"","id_token":"","refresh_token":"⟦S1⟧"}`],
  ['as long as the body', `{"access_token":"⟦${PADDING}${PADDING}⟧","scope":"all"}`],
  ['in a form', `rows=${PADDING}&access_token=⟦S1⟧&scope=all`],
])('a token is scrubbed from a large body where it is %s', async (_name, marked) => {
  const whole = marked.replace(/[⟦⟧]/g, '');
  const site = await startSite({ '/': whole });
  const { dir, get } = await archivingGate();
  for (const _time of ['new', 'kept already']) expect((await get(site.url('/'))) === whole).toBe(true);
  const { kept } = (await pagesIn(dir))[1];
  expect(readdirSync(join(dir, 'bodies'))).toEqual([sha256(marked.replace(/⟦.*?⟧/g, 'withheld'))]);
  expect(statSync(join(dir, 'bodies', kept.sha256)).size).toBe(kept.bytes);
  expect(await verifyArchive(dir)).toMatchObject({ problems: [], unlistedFiles: [] });
});

test('wherever the chunks of a large body are cut', () => {
  const [dir, field] = [makeFolder(), '","access_token" : "S\\"1\\\\","id_token":"","a":"b"}'];
  const clean = sha256(`{"rows":"${PADDING}","access_token" : "withheld","id_token":"","a":"b"}`);
  for (let cut = 0; cut <= field.length; cut++) {
    const body = new ScrubbedBody(dir);
    for (const chunk of [`{"rows":"${PADDING}${field.slice(0, cut)}`, field.slice(cut)]) body.write(Buffer.from(chunk));
    expect([cut, body.end().sha256]).toEqual([cut, clean]);
    body.discard();
  }
});

test('a program that logs in and renews its token replays, and is never given a scrubbed token live', async () => {
  const grant = ({ headers }, response) =>
    response
      .writeHead(headers['if-none-match'] ? 304 : 200, { etag: '"1"' })
      .end('{"access_token":"SECRET","refresh_token":"SECRET-2"}');
  const site = await startSite({
    '/token': grant,
    '/data': ({ headers }, response) => response.end(headers.authorization === 'Bearer SECRET' ? 'rows' : 'denied'),
  });
  async function program(gate) {
    const { refresh_token } = await (await gate.fetch(site.url('/token'))).json();
    const body = new URLSearchParams({ refresh_token });
    const { access_token } = await (await gate.fetch(site.url('/token'), { method: 'POST', body })).json();
    return (await gate.fetch(site.url('/data'), { headers: { authorization: `Bearer ${access_token}` } })).text();
  }
  const { gate, dir } = await archivingGate({ revalidate: true });
  for (const each of [gate, gate, await replayingGate(dir)]) expect(await program(each)).toBe('rows');
  expect(Object.values(contentsOf(dir)).join()).not.toContain('SECRET');
});

test('nothing that was planted is in any file of an archive, its reports or its export', async () => {
  const site = await startSite({
    '/robots.txt': '# planted1@example.org\nUser-agent: *\nDisallow: /private/',
    '/': reply(200, '<a href="/u/planted2@example.org/">planted3@example.org</a>', {
      'content-type': 'text/html',
      'set-cookie': 'id=PLANTED',
      link: '</?token=PLANTED>; rel=next',
      from: 'planted4@example.org',
    }),
    '/moved': redirect('/private/planted5@example.org?token=PLANTED'),
  });
  const { gate, dir, get } = await archivingGate({
    deny: [site.url('/no/planted6@example.org')],
    allow: ['127.0.0.1', 'a.example/planted7%40example.org'],
    verbatim: [site.url('/release'), 'a.example/?key=PLANTED'],
    redact: { keep: ['planted8@example.org'] },
  });
  site.pages['/release'] = 'by planted9@example.org';
  await get(site.url(/href="(.*?)"/.exec(await get(site.url('/?api_key=PLANTED')))[1]));
  for (const path of ['/moved', '/no/planted6@example.org', '/release']) await get(site.url(path)).catch(() => {});
  await gate.close();
  expect((await pagesIn(dir)).at(-1)).toMatchObject({
    redaction: 'not-scanned',
    notKept: 'verbatim',
    received: { sha256: sha256(site.pages['/release']) },
    kept: null,
  });

  const match = ['--match', site.url('/u/planted2@example.org')];
  const results = await Promise.all([
    callCli(['audit', dir, '--json', '--html', join(dir, 'all.html')]),
    callCli(['audit', dir, ...match, '--html', join(dir, 'one.html')]),
    callCli(['export', dir, '--warc', join(dir, 'all.warc')]),
  ]);
  results.push(await callCli(['erase', dir, ...match, '--reason', 'planted2@example.org asked']));
  expect(results.map(({ code }) => code)).toEqual([0, 0, 0, 0]);
  const written = [...Object.values(contentsOf(dir)), ...results.flatMap(({ stdout, stderr }) => [stdout, stderr])];
  expect(written.join('\n').match(/.*planted.*/gi)).toBeNull();
  expect(readFileSync(join(dir, 'one.html'), 'utf8')).toContain('/u/email-withheld/');
});

test.skipIf(process.platform === 'win32')(
  "a new archive is its owner's alone, and a shared one stays shared",
  async () => {
    const [site, dir] = [await startSite({ '/large': 'a'.repeat(600_000) }), join(makeFolder(), 'new')];
    await (await collect(dir, ['/', '/large'].map(site.url))).erase({ match: site.url('/$') });
    const isOpen = (name) => (statSync(join(dir, name)).mode & 0o077) !== 0;
    expect(['.', ...readdirSync(dir, { recursive: true })].filter(isOpen)).toEqual([]);

    chmodSync(join(dir, 'fetchlog.csv'), 0o644);
    site.pages['/large'] += 'b';
    await collect(dir, [site.url('/large')]);
    expect(isOpen(`bodies/${sha256(site.pages['/large'])}`)).toBe(true);
  },
);
