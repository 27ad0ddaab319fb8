import { expect, test } from 'vitest';
import { CLI, run } from '../support/process.js';
import { needPrograms } from '../support/programs.js';
import { startSite } from '../support/site.js';

// The one of util-linux gives a command a terminal.
needPrograms('script');

test("on a terminal, get shows progress and obeys none of a site's control characters", async () => {
  const site = await startSite({ '/': 'a\u001b]0;title\u0007b' });
  const env = { NODE: process.execPath, CLI, PAGE: site.url('/') };
  const { stdout } = await run('script', ['-qec', '"$NODE" "$CLI" get "$PAGE"', '/dev/null'], { env });
  expect(stdout).toContain(`0/1 ${site.url('/')}`);
  expect(stdout).toContain('a\\u001b]0;title\\u0007b');
});

test('on a terminal, get names a host that keeps it waiting', async () => {
  const site = await startSite({ '/robots.txt': 'User-agent: *\nCrawl-delay: 5' });
  const command = `${process.execPath} ${CLI} get ${site.url('/1')} ${site.url('/2')}`;
  const { stdout } = await run('script', ['-qec', command, '/dev/null']);
  expect(stdout).toContain('1 fetched, 0 refused, 0 failed, 1 waiting');
  expect(stdout.match(/Waiting for .* go 5 s apart/g)).toHaveLength(1);
});
