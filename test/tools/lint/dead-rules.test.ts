import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { lintRobots } from '../../../src/tools/lint/index.js';

const fixture = (name: string) => readFileSync(new URL(`../../../fixtures/lint/${name}`, import.meta.url), 'utf8');
const lint = (...rules: string[]) => lintRobots(['User-agent: *', ...rules].join('\n'));
const deadLines = (...rules: string[]) => lint(...rules).dead.map(({ line }) => line);

test('finds the planted rules exactly, by line, kind and cause', () => {
  const text = fixture('planted.txt');
  const planted = text.split('\n').flatMap((source, index) => {
    const [kind, ...because] = /\S +# (.*)/.exec(source)?.[1].split(' ') ?? [];
    return kind ? { line: index + 1, kind, because: because.map(Number) } : [];
  });
  expect(planted).toHaveLength(17);
  expect(lintRobots(text)).toMatchObject({ ruleCount: 26, dead: planted, undecided: [], warnings: [] });
});

test('finds nothing among live rules and near misses', () => {
  expect(lintRobots(fixture('live.txt'))).toMatchObject({ ruleCount: 30, dead: [], undecided: [], warnings: [] });
});

test('describes a dead rule in full', () => {
  expect(lint('Disallow: /cart', 'disallow : /cartoons # old').dead).toEqual([
    {
      line: 3,
      text: 'Disallow: /cartoons',
      kind: 'shadowed-disallow',
      because: [2],
      message: 'It forbids only what is forbidden anyway, given line 2 ("Disallow: /cart").',
      suggestion: null,
    },
  ]);
});

test('counts neither empty values nor lines above the first group as rules', () => {
  expect(lintRobots('Disallow: /a\nUser-agent: *\nDisallow:\nAllow:\nDisallow: /a')).toMatchObject({
    ruleCount: 1,
    dead: [],
  });
});

test('says that a group has to stay only where its last rule is dead', () => {
  const stays = (...rules: string[]) => lint(...rules).dead.map(({ message }) => message.includes('group has to stay'));
  expect(stays('Allow: /')).toEqual([true]);
  expect(stays('Allow: /a', 'Allow: /b')).toEqual([false, true]);
  expect(stays('Disallow: /a', 'Allow: /b')).toEqual([false]);
  expect(stays('Disallow:', 'Allow: /')).toEqual([false]);
});

test('keeps an Allow that only a dead rule makes necessary, so that each finding holds alone', () => {
  expect(deadLines('Disallow: /a', 'Allow: /a')).toEqual([2]);
  expect(deadLines('Allow: /a', 'Disallow: /a')).toEqual([3]);
});

test('reports the earlier of two copies where the later binds more crawlers', () => {
  const { dead } = lintRobots('User-agent: a\nDisallow: /x\nUser-agent: a\nUser-agent: b\nDisallow: /x');
  expect(dead).toMatchObject([{ line: 2, kind: 'losing-duplicate', because: [5] }]);
});

test('judges a group that names no crawler on its own rules', () => {
  expect(lintRobots('User-agent: 百度\nDisallow: /a\nDisallow: /ab').dead).toMatchObject([{ line: 3 }]);
});

test('knows that a path starts with a slash, and that robots.txt is always allowed', () => {
  expect(deadLines('Disallow: /', 'Disallow: *')).toEqual([3]);
  expect(deadLines('Disallow: */a', 'Disallow: /*/a')).toEqual([3]);
  expect(deadLines('Disallow: /', 'Allow: /robots.txt$')).toEqual([3]);
  expect(deadLines('Disallow: /', 'Allow: /robots.txt')).toEqual([]);
});

test('does not call a rule live where its rivals leave it no character to match', () => {
  const escapes = Array.from({ length: 94 }, (_, index) => `%${(0x21 + index).toString(16)}`);
  const rivals = ['$', '/', '?', '&', '=', ';', '+', '%', ...escapes].map((next) => `Allow: /a${next}`);
  const undecidedLines = (rest: string[]) =>
    lint('Disallow: /%61', 'Allow: /a*', ...rest).undecided.map(({ line }) => line);
  expect(undecidedLines(rivals)).toEqual([3]);
  expect(undecidedLines(rivals.filter((rule) => rule !== 'Allow: /a%6d'))).toEqual([]);
});

test('reads a stray byte as its escape', () => {
  const bytes = Buffer.from('User-agent: *\nDisallow: /caf%E9\nDisallow: /caf\xe9/menu', 'latin1');
  expect(lintRobots(bytes).dead).toMatchObject([{ line: 3, because: [2] }]);
});

test.each([
  ['admin/', '/admin/'],
  ['https://example.com/a?b', '/a?b'],
  ['http://example.com', '/'],
  ['www.example.com/a', '/a'],
  ['"/a"', '/a'],
  ['./a', '/a'],
  ['\u200b/a', '/a'],
  ['Disallow: /a', '/a'],
  ['\\a\\b', '/a/b'],
  ['?sort=', '/*?sort='],
  ['.pdf$', '/*.pdf$'],
  ['.*.pdf', '/*.pdf'],
  ['.well-known/', '/.well-known/'],
])('suggests for %j the pattern %j', (value, meant) => {
  const [dead] = lint(`Disallow: ${value}`).dead;
  expect(dead).toMatchObject({ kind: 'never-matches', suggestion: `Disallow: ${meant}` });
  expect(dead.message).toContain(`"Disallow: ${meant}"`);
});

test('rejects what is neither text nor bytes', () => {
  expect(() => lintRobots(undefined as never)).toThrow(/expected a string or bytes/);
});

test('the budget leaves undecided a rule with too many ways to meet another, and decides the rest', () => {
  const stars = (char: string) => `/${`*${char}`.repeat(20)}`;
  const rules = [`Disallow: ${stars('a')}`, `Allow: ${stars('a')}*`, `Allow: ${stars('b')}****`];
  const { dead, undecided } = lint(...rules, 'Allow: /x', 'Allow: /x');
  expect(undecided).toMatchObject([{ line: 4, text: rules[2] }]);
  expect(dead.map(({ line }) => line)).toEqual([2, 5, 6]);
});
