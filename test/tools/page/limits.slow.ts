import { expect, test } from 'vitest';
import { runNode } from '../../support/process.js';
import { reply, startSite } from '../../support/site.js';

const html = (body) => reply(200, body, { 'content-type': 'text/html' });

test('pages that are built to stall or to fill the memory give a result in a small heap', async () => {
  const pages = {
    '/deep': html(`${'<div>'.repeat(1000)}a`),
    '/bold': html(`<p>${'<b>a</b> '.repeat(5000)}`),
    '/many': html('<p>a'.repeat(5e5)),
    '/long': html('<p>The tide rises twice a day.</p>\n'.repeat(145_000)),
    '/labels': html(`<p id=a>${'x'.repeat(8000)}</p>${'<i aria-labelledby="a a a a"></i>'.repeat(20_000)}`),
  };
  const site = await startSite(pages);
  const program = `const gate = require('gated-fetch').createGate({ minDelayMs: 0 });
    (async () => {
      for (const url of process.argv.slice(1)) {
        const { text, truncated } = await require('gated-fetch/page').readPage(url, { gate });
        console.log(text.length, truncated);
      }
    })()`;
  const { stdout } = await runNode(['--max-old-space-size=256', '-e', program, ...Object.keys(pages).map(site.url)]);
  expect(stdout.split('\n')).toEqual([
    '1 false',
    '29999 false',
    '749998 true',
    '4204998 false',
    expect.stringMatching(/ true$/),
    '',
  ]);
});
