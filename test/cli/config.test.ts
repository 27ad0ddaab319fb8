import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { withEnvironment } from '../../src/gate/environment.js';
import { callCli } from '../support/cli.js';
import { makeFolder } from '../support/process.js';
import { startSite } from '../support/site.js';

const configOf = (settings, files = {}) =>
  join(makeFolder({ 'study.json': `\ufeff${JSON.stringify(settings)}`, ...files }), 'study.json');

test('a flag overrides a variable, and a variable the file, whose paths count from its folder', async () => {
  const site = await startSite({ '*': 'by wren@example.org' });
  const settings = {
    agent: 'File',
    contact: 'https://example.org/file',
    archive: 'evidence',
    denyFile: 'deny.txt',
    redact: { placeholder: 'file' },
  };
  const config = configOf(settings, { 'deny.txt': site.url('/closed') });
  const env = { GATED_FETCH_AGENT: 'Variable', GATED_FETCH_PLACEHOLDER: 'variable' };
  const { code, stdout, stderr } = await callCli(
    ['get', '--config', config, '--agent', 'Flag', '--deny', 'example.org', site.url('/a'), site.url('/closed')],
    { env },
  );
  expect([code, stdout, site.paths()], stderr).toEqual([1, 'by variable', ['/robots.txt', '/a']]);
  expect(site.received[1].headers['user-agent']).toBe('Mozilla/5.0 (compatible; Flag; +https://example.org/file)');
  expect(existsSync(join(config, '../evidence/fetchlog.csv'))).toBe(true);
});

test.each([
  [{ minDelay: 1 }, /Unknown .*study.json.minDelay/],
  [{ minDelayMs: '1' }, /Invalid .*study.json.minDelayMs/],
  [{ denyFile: 'missing.txt' }, /Cannot read the list .*missing.txt: ENOENT/],
  [{ signing: { directory: 'https://bot.example' } }, /--signing-key/],
])('the settings %j are an error that names the cause', (settings, message) => {
  expect(() => withEnvironment({}, { GATED_FETCH_CONFIG: configOf(settings) })).toThrow(message);
});

test('a file that is not JSON is named by its line, and not quoted', () => {
  const config = configOf({}, { 'study.json': '{\n"redact": { "pseudonymKey": "hush" },\n}' });
  expect(() => withEnvironment({}, { GATED_FETCH_CONFIG: config })).toThrow(/study.json: it is not JSON, at line 3$/);
});

test('a list of allowed places replaces a lower one, and entries are apart by commas', () => {
  const env = {
    GATED_FETCH_CONFIG: configOf({ allowFile: 'a.txt' }, { 'a.txt': 'example.com' }),
    GATED_FETCH_DENY: 'a.example/x,1,b.example,localhost, https://c.example:81/',
  };
  expect(withEnvironment({ allow: ['example.org'] }, env)).toMatchObject({
    allow: ['example.org'],
    deny: ['a.example/x,1', 'b.example', 'localhost', 'https://c.example:81/'],
  });
});

test('an unknown variable draws a warning with the nearest name', async () => {
  const site = await startSite();
  const { stderr } = await callCli(['get', site.url('/')], { env: { GATED_FETCH_DENYFILE: 'x' } });
  expect(stderr).toContain('Unknown variable GATED_FETCH_DENYFILE. Did you mean GATED_FETCH_DENY_FILE?');
});
