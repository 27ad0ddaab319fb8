import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Parser } from 'htmlparser2';
import { expect, test } from 'vitest';
import { callCli } from '../../support/cli.js';
import { makeFolder } from '../../support/process.js';
import { planted, scripted } from './support.js';

async function pageOf({ dir }, ...flags) {
  const file = join(makeFolder(), 'audit.html');
  const { code, stdout } = await callCli(['audit', dir, '--html', file, ...flags]);
  const elements = [];
  let text = '';
  new Parser({
    onopentag: (name, attributes) => elements.push({ name, attributes }),
    ontext: (part) => {
      if (elements.at(-1)?.name !== 'style') text += part;
    },
    onclosetag: (name) => {
      if (name === 'td' || name === 'li') text += '|';
    },
  }).end(readFileSync(file, 'utf8'));
  return { code, stdout, text, elements };
}

test('it starts with the verdict and the collector, and draws each host', async () => {
  const { code, text, elements } = await pageOf(await planted());
  expect(code).toBe(1);
  expect(text).toMatch(/Failed: 19 findings.*TideSurvey\/1\.0.*forbidden \(7\).*Shortest gap.*Time runs from/s);
  expect(text).toContain('tides.example|15|1|2 s|2 s|500 ms|7|');
  expect(elements.filter(({ name }) => name === 'svg')).toHaveLength(7);
  const [breaches] = elements.filter(({ attributes }) => attributes.class === 'breach');
  expect(breaches.attributes.d.match(/M/g)).toHaveLength(7);
});

test("it says what changed between runs, and a site's text stays text", async () => {
  const markup = '</code><script>alert(1)</script><img src=//a.example/x>';
  const at = (run, time, path, more) => ({ run, at: time, url: `https://a.example/${path}`, ...more });
  const steps = [
    at('one', 0, 'robots.txt', { text: 'User-agent: *\nDisallow: /old' }),
    ...['same', 'edited', 'closed'].map((path) => at('one', 10, path, { text: path })),
    at(markup, 20, 'robots.txt', { text: `User-agent: *\nDisallow: /closed\nDisallow: /${markup}` }),
    ...['same', 'edited', 'new'].map((path) => at(markup, 30, path, { text: 'same' })),
    at(markup, 40, 'closed', { refused: 'disallowed' }),
  ];
  const { code, text, elements } = await pageOf(await scripted(steps, { one: {}, [markup]: { userAgent: markup } }));
  expect(code).toBe(0);
  expect(text).toContain(`+ Disallow: /closed (for *)|+ Disallow: /${markup} (for *)|− Disallow: /old (for *)|`);
  expect(text).toContain('1 page changed:https://a.example/edited|');
  expect(text).toContain('1 page fetched before and refused now:https://a.example/closed|');
  expect(text).toContain('1 new page, and 1 unchanged.');
  const reachesOut = ({ name, attributes: { src, href = '#' } }) => name === 'script' || src || !href.startsWith('#');
  expect(elements.filter(reachesOut)).toEqual([]);
});

const twoSteps = [
  { at: 0, url: 'https://a.example/robots.txt', text: '' },
  { at: 10, url: 'https://a.example/~ann/', text: 'hers' },
];

test.each([
  [{ isolated: false, direct: [] }, 'python3 was not isolated'],
  [{ isolated: true, direct: ['db.example:5432'] }, 'python3 could reach db.example:5432 without the gate'],
  [{ isolated: true, direct: [] }, null],
])('the audit and its page say what they do not cover of a command held as %j', async (held, caveat) => {
  const { stdout, text } = await pageOf(
    await scripted(twoSteps, { only: { command: { program: 'python3', ...held } } }),
  );
  for (const output of [stdout, text]) {
    expect(/(python3 .*?), so the audit covers only what came to the gate/.exec(output)?.[1] ?? null).toBe(caveat);
  }
});

test("an owner's page has their URLs, their opt-out and their erasure, and nobody else's", async () => {
  const later = [
    { run: 'two', at: 20, url: 'https://a.example/robots.txt', text: 'User-agent: *\nDisallow: /new/' },
    { run: 'two', at: 30, url: 'https://a.example/~ann/', refused: 'denied' },
  ];
  const archive = await scripted([...twoSteps, ...later], {
    one: {},
    two: { deny: ['a.example/~ann/', 'bob.example'] },
  });
  await archive.erase({ match: 'a.example/~ann/', reason: 'she asked' });
  const { text } = await pageOf(archive, '--match', 'a.example/~ann/');
  expect(text).toContain('2026-03-02 09:00:00|https://a.example/~ann/|status 200, copy erased|');
  expect(text).toMatch(
    /agreed to stay away.*a.example\/~ann\/, since run two.*1 page of a.example\/~ann\/: she asked/s,
  );
  expect(text).not.toContain('bob');
});
