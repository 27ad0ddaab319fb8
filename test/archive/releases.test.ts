import { connect } from 'node:net';
import { Agent } from 'undici';
import { describe, expect, onTestFinished, test } from 'vitest';
import { openArchive } from '../../src/archive/index.js';
import { verifyArchive } from '../../src/archive/verify.js';
import { refusalOf } from '../support/gate.js';
import { reply, startSite } from '../support/site.js';
import { archivingGate, auditOf, copyOfFixture, replayingGate } from './support.js';
import { exported } from './warc.js';

// Commits 10b04f9 and 5d07f5a wrote these archives, and every later release must open them. Never write them anew.
// Each went on past a Retry-After on a 200, a spent rate limit and Vercel's challenge, and kept an address in a zip
// file. The second also kept pages with usage signals that it did not know.
const RELEASES = [
  {
    version: '0.1.0',
    rows: 11,
    // It had users publish the sha256 of the log. The other hash is the one that release 0.2.0 printed.
    hashes: [
      '7282442e41b17417fa005391d0f1795d4ef36d5af42d3233585f34f182d01adb',
      '5a90de5921bedb0d37830be25acb2b7836b2c5fd1ef4a914f7d3197da6af0bf7',
    ],
    zipFile: 'cannot-tell',
    reserved: [],
  },
  {
    version: '0.2.0',
    rows: 19,
    hashes: ['bb0d056155975d57826bd8c8b78b7ac0809ea8b24f27d626c9ba3403ddd7b97e'],
    zipFile: 'address-kept',
    reserved: ['/late-tag', '/noml', '/immediate'],
  },
];

const at = (path) => `http://tides.example${path}`;

/** Takes every request to the test's own site, with no look-up. */
function dispatcherFor({ server }) {
  const agent = new Agent({
    connect: (_options, done) => {
      const socket = connect(server.address().port, '127.0.0.1', () => done(null, socket));
    },
  });
  onTestFinished(() => agent.destroy());
  return agent;
}

describe.each(RELEASES)('an archive of release $version', ({ version, rows, hashes, zipFile, reserved }) => {
  const copy = () => copyOfFixture(`archive-${version}`);
  const missed = reserved.map((path) => ({ kind: 'cannot-tell', url: at(path) }));

  test('verifies and replays', async () => {
    const dir = copy();
    expect(await verifyArchive(dir)).toMatchObject({ rows, problems: [], sha256: hashes.at(-1) });
    const gate = await replayingGate(dir);
    expect(await (await gate.fetch(at('/latest'))).text()).toBe('<p>High water at 06:12</p>');
    expect((await refusalOf(gate.fetch(at('/private/notes')))).reason).toBe('disallowed');
  });

  test('is not held to later rules, but its address and its reserved pages are found', async () => {
    const { findings, redaction } = await auditOf(copy());
    expect(findings).toMatchObject([{ kind: zipFile, url: at('/~ann/members.zip') }, ...missed]);
    expect(redaction).toMatchObject({ withheld: 1, neverScanned: [{ url: at('/~ann/members.zip') }] });
  });

  test.each(['before', 'after'])('can be erased from %s it takes new rows, and exported', async (when) => {
    const [dir, site] = [copy(), await startSite({ '/account': reply(200, 'The account of Bob', { etag: '"1"' }) })];
    const erase = async () => (await openArchive(dir)).erase({ match: 'tides.example/~ann/' });
    if (when === 'before') await erase();
    const { gate, get } = await archivingGate({ revalidate: true, dispatcher: dispatcherFor(site) }, dir);
    // The old row of this URL does not show whose credentials it was for.
    expect(await get(at('/account'))).toBe('The account of Bob');
    expect(site.received.at(-1).headers).not.toHaveProperty('if-none-match');
    await gate.close();
    if (when === 'after') await erase();

    for (const hash of hashes) {
      expect(await verifyArchive(dir, { hash })).toMatchObject({ rows: rows + 2, problems: [], rowsAtHash: rows });
    }
    expect(await auditOf(dir)).toMatchObject({ ok: true, findings: missed });
    const records = await exported(dir, 'study.warc.gz');
    expect(records).toContainEqual(expect.objectContaining({ url: at('/tides'), text: '<p>High water at 06:12</p>' }));
    expect(records.filter(({ url }) => url?.includes('~ann'))).toEqual([]);
  });
});

// Commit 3acf8a3 wrote this one. It has an erasure, two accounts, and deny entries that it read as plain prefixes.
describe('an archive of release 0.3.0', () => {
  const hash = 'e3d94db8adc22d4f8ec6001dab1102afb5a9f94615684349b911db782c5b1013';
  const as = (name) => ({ headers: { authorization: `Bearer ${name}` } });

  test('verifies, replays, and is held to its lists as it read them', async () => {
    const dir = copyOfFixture('archive-0.3.0');
    expect(await verifyArchive(dir)).toMatchObject({ format: 3, rows: 13, problems: [], sha256: hash });
    expect(await auditOf(dir)).toMatchObject({ ok: true, findings: [], erasures: [{ rows: 1 }] });
    const gate = await replayingGate(dir);
    expect(await (await gate.fetch(at('/latest'))).text()).toBe('<p>High water at 06:12</p>');
    expect(await (await gate.fetch(at('/account'), as('Ann'))).text()).toBe('The account of Ann');
    expect((await refusalOf(gate.fetch(at('/notes')))).message).toContain('erased');
  });

  test('takes new rows and erasures, revalidates its copies, and is exported', async () => {
    const [dir, site] = [copyOfFixture('archive-0.3.0'), await startSite({ '/account': reply(304) })];
    const { gate, get } = await archivingGate({ revalidate: true, dispatcher: dispatcherFor(site) }, dir);
    expect(await get(at('/account'), as('Ann'))).toBe('The account of Ann');
    await gate.close();
    await (await openArchive(dir)).erase({ match: 'tides.example/~ann/' });
    expect(await verifyArchive(dir, { hash })).toMatchObject({ rows: 15, problems: [], rowsAtHash: 13 });
    const urls = (await exported(dir, 'study.warc')).map(({ url }) => url);
    expect([at('/tides'), at('/~ann/'), at('/notes')].filter((url) => urls.includes(url))).toEqual([at('/tides')]);
  });
});
