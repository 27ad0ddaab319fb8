import { expect, test } from 'vitest';
import { scrubbedSpans } from '../../../src/archive/scrub.js';
import { answerFor } from '../../../src/gate/files/robots.js';
import { bind, objectionTo } from '../../../src/tools/audit/robots.js';

const ORIGIN = 'https://a.example';
const COLLECTOR = { identities: [{ userAgent: 'Bot', tokens: ['Bot'], forbidding: [] }] };

function judge(rules: string, truePath: string, shownPath: string) {
  const bindings = bind(ORIGIN, answerFor(200, Buffer.from(`User-agent: *\n${rules}`)), COLLECTOR);
  const [trueUrl, url] = [ORIGIN + truePath, ORIGIN + shownPath];
  const kind = objectionTo({ url, scrubbed: scrubbedSpans(trueUrl, url) }, new URL(url), bindings)?.kind ?? 'allowed';
  return { kind, truth: bindings[0].reading.decide(new URL(trueUrl)).allowed ? 'allowed' : 'forbidden' };
}

test.each([
  ['Disallow: /stats?key=FR', 'cannot-tell'],
  ['Disallow: /*.pdf', 'cannot-tell'],
  ['Disallow: /*.pdf$', 'allowed'],
  ['Disallow: /*page=2$', 'forbidden'],
  ['Disallow: /stats?key=FR$', 'allowed'],
  ['Disallow: /stats?key=FR&page=2$', 'cannot-tell'],
  ['Disallow: /stats?key=withheld', 'cannot-tell'],
  ['Disallow: /stats?key=', 'forbidden'],
  ['Disallow: /stats?other=', 'allowed'],
  ['Disallow: /stats\nAllow: /stats?key=w', 'cannot-tell'],
  ['Disallow: /stats\nDisallow: /stats?key=FR', 'forbidden'],
  ['Disallow: /*.pdf\nAllow: /stats?key=', 'allowed'],
])('%j for /stats?key=withheld&page=2 is %s', (rules, expected) => {
  expect(judge(rules, '/stats?key=x&page=2', '/stats?key=withheld&page=2').kind).toBe(expected);
});

test('a verdict on a scrubbed URL is that of the true one, or none', () => {
  let seed = 17;
  const below = (count: number) => {
    seed = (seed * 48271) % 2147483647;
    return seed % count;
  };
  const pick = (choices: string[]) => choices[below(choices.length)];
  const some = (most: number, choices: string[]) =>
    Array.from({ length: 1 + below(most) }, () => pick(choices)).join('');
  const seen = new Set();
  for (let round = 0; round < 5000; round++) {
    const rule = () =>
      `${pick(['Allow', 'Disallow', 'Disallow'])}: /${some(4, ['a', 'b', 'w', '/', '*', '*', '?k=', '%2F', '&'])}${pick(['', '', '$'])}`;
    const rules = Array.from({ length: 1 + below(4) }, rule).join('\n');
    const template = pick(['/a?k=#', '/a?k=#&b', '/a//b?k=#', '/a/#/b', '/#?k=#', '/?k=/a&k=#']);
    const truePath = template.replaceAll('#', () => some(3, ['a', 'b', '/', '%2F']));
    const { kind, truth } = judge(rules, truePath, template.replaceAll('#', 'withheld'));
    if (kind !== 'cannot-tell' && kind !== truth) expect.fail(`${truePath} is ${truth}, not ${kind}, under\n${rules}`);
    seen.add(kind);
  }
  expect(seen.size).toBe(3);
});
