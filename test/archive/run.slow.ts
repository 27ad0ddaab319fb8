import { expect, test } from 'vitest';
import { makeFolder, runCli } from '../support/process.js';
import { needPrograms } from '../support/programs.js';
import { redirect, startSite } from '../support/site.js';
import { rowsIn } from './support.js';

needPrograms('curl');

test('curl revalidates through run, and replays a scrubbed redirect and a POST', async () => {
  const tagged = ({ headers }, response) =>
    headers['if-none-match'] ? response.writeHead(304).end() : response.setHeader('etag', '"1"').end('page');
  const [site, dir] = [await startSite({ '/moved': redirect('/page?token=SECRET'), '/page': tagged }), makeFolder()];
  const curl = ['curl', '-sL', site.url('/moved'), '--next', '-s', '-d', 'q=neap', site.url('/search')];
  for (const flags of [
    ['--archive', dir],
    ['--archive', dir, '--revalidate'],
    ['--replay', dir],
  ]) {
    expect(await runCli(['run', '--no-isolate', '--min-delay', '0', ...flags, '--', ...curl])).toMatchObject({
      code: 0,
      stdout: 'pageok',
    });
  }
  expect(rowsIn(dir).filter(({ revalidated }) => revalidated)).toHaveLength(1);
  expect(site.received).toHaveLength(8);
});
