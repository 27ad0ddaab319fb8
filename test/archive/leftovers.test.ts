import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { verifyArchive } from '../../src/archive/verify.js';
import { CLI, makeFolder, ROOT, run, runCli } from '../support/process.js';
import { startSite } from '../support/site.js';
import { archivingGate, collect, contentsOf, sha256 } from './support.js';

const LONG = 'DIARY of the day\n'.repeat(40_000);
const endless = (_request, response) => response.write(LONG);
const draftsIn = (dir) => readdirSync(join(dir, 'drafts'));

/** Is killed where it would give its first file a name. */
const KILL_AT_RENAME = `data:text/javascript,import fs from 'node:fs/promises'; import module from 'node:module';
  fs.rename = () => process.kill(process.pid, 'SIGKILL'); module.syncBuiltinESMExports();`;

test.each(['erase', 'export'])('%s removes what a killed export left', async (next) => {
  const [site, dir, out] = [await startSite({ '/': 'DIARY' }), makeFolder(), makeFolder()];
  await collect(dir, [site.url('/')]);
  await once(
    spawn(process.execPath, ['--import', KILL_AT_RENAME, CLI, 'export', dir, '--warc', join(out, 'a')]),
    'close',
  );
  expect(Object.values(contentsOf(out)).join()).toContain('DIARY');
  const flags = next === 'erase' ? ['--match', 'other.example'] : ['--warc', join(makeFolder(), 'b')];
  expect((await runCli([next, dir, ...flags])).code).toBe(0);
  expect([readdirSync(out), draftsIn(dir)]).toEqual([[], []]);
});

test("an erasure removes a killed writer's draft and the page that it never logged", async () => {
  const [site, dir] = [await startSite({ '/': endless }), makeFolder()];
  const archive = await collect(dir, [site.url('/other')]);
  const writer = spawn(process.execPath, [CLI, 'get', '--archive', dir, site.url('/')], { cwd: ROOT, stdio: 'ignore' });
  onTestFinished(() => void writer.kill());
  await vi.waitUntil(
    () =>
      Object.values(contentsOf(join(dir, 'drafts')))
        .join()
        .includes('DIARY'),
    30_000,
  );
  writer.kill('SIGKILL');
  await once(writer, 'close');
  writeFileSync(join(dir, 'bodies', sha256('DIARY')), 'DIARY');
  await archive.erase({ match: 'other.example' });
  expect(Object.values(contentsOf(dir)).join()).not.toContain('DIARY');
  expect(await verifyArchive(dir)).toMatchObject({ problems: [], unlistedFiles: [] });
});

test('it leaves the draft of a writer that is at work', async () => {
  let finish: () => void;
  const site = await startSite({
    '/': (request, response) => {
      endless(request, response);
      finish = () => response.end('the end');
    },
  });
  const { dir, get } = await archivingGate();
  const text = get(site.url('/'));
  await vi.waitUntil(() => draftsIn(dir).length > 0, 30_000);
  await (await collect(dir, [])).erase({ match: 'other.example' });
  finish();
  expect([sha256(await text)]).toEqual(readdirSync(join(dir, 'bodies')));
  expect((await verifyArchive(dir)).problems).toEqual([]);
});

test.skipIf(process.platform === 'win32')('a full disk leaves no draft', async () => {
  const [site, dir] = [await startSite({ '/': LONG.slice(0, 100_000) }), makeFolder()];
  // To the writer, a limit on the size of files is a disk that fills up.
  const limited = ['-c', 'ulimit -f 50; exec "$@"', 'sh', process.execPath, CLI];
  const { stderr } = await run('sh', [...limited, 'get', '--archive', dir, site.url('/')]);
  expect(stderr).toContain('Cannot write to the archive');
  expect(Object.values(contentsOf(dir)).join()).not.toContain('DIARY');
});
