import { expect, test } from 'vitest';
import { toMarkdown as convert, NO_TEXT } from '../../../src/tools/page/markdown.js';
import { DEEPEST_NESTING, MOST_ELEMENTS, readTree } from '../../../src/tools/page/tree.js';
import { LONGEST_MARKDOWN } from '../../../src/tools/page/writer.js';

const PAGE = 'https://example.org/docs/tides.html';
const noPause = () => undefined;
const converted = async (html, url = PAGE) => convert(await readTree(html, noPause), new URL(url), noPause);
const toMarkdown = async (html, url = PAGE) => (await converted(html, url)).text;
const PROSE = `<p>${'The tide rises twice a day, and the tables say when. '.repeat(12)}</p>`;

test.each([
  ['a marked main', `<main>${PROSE}</main>`],
  ['an article', `<p>Teaser</p><article>${PROSE}</article>`],
  ['an unmarked one', `<div class="content">${PROSE}</div>`],
])('gives the title and %s, without what is around it', async (_name, content) => {
  const around =
    '<nav><a href="/">Home</a></nav><div class="sidebar"><a href="/ads">Adverts</a></div><script>track()</script>' +
    '<aside>Also of interest</aside><div role="dialog">We use cookies</div>';
  const markdown = await toMarkdown(`<title>Tides</title>${around}${content}<footer>Imprint</footer>`, PAGE);
  expect(markdown).toMatch(/^# Tides\n\nThe tide rises.*when\.$/);
});

test.each([
  ['<a href="moon.html#phases">Moon</a>', '[Moon](https://example.org/docs/moon.html#phases)'],
  ['<base href="/v2/"><img src="a.png" alt="A">', '![A](https://example.org/v2/a.png)'],
  ['<a href="javascript:go()">Go</a><img src="data:image/png;base64,AAAA">', 'Go'],
  ['<pre><span>a</span> = *b\n```</pre>', '````\na = *b\n```\n````'],
  [
    '<table><thead><tr><th>Port<th><tbody><tr><td>a | b<td><p>1<p>2</table>',
    '| Port |  |\n| --- | --- |\n| a \\| b | 1 2 |',
  ],
  ['<p><b>wren</b>_lee<span>@</span>example.org</p>', 'wren_lee@example.org'],
  ['10<sup>3</sup> H<sub>2</sub>O <s>12</s> 9', '10<sup>3</sup> H<sub>2</sub>O ~~12~~ 9'],
  ['<math alttext="x^2"><mi>x</mi><mn>2</mn></math>', '$x^2$'],
  ['<img alt="Bay" src="data:image/gif;base64,AAAA" data-src="/bay.png">', '![Bay](https://example.org/bay.png)'],
  ['<img alt="A" src="data:,"><noscript><img alt="A" src="/a.png"></noscript>', '![A](https://example.org/a.png)'],
  ['<picture> <source srcset="/a.webp 2x"><img alt="A" src="data:,"></picture>', '![A](https://example.org/a.webp)'],
  [
    '<span style="text-decoration:line-through">12</span> 9 m<span style="vertical-align: super">2</span>',
    '~~12~~ 9 m<sup>2</sup>',
  ],
  [
    '<math><semantics><mi>x</mi><annotation>\\frac{x}{2}</annotation></semantics></math><span class="katex-html">2x</span>',
    '$\\frac{x}{2}$',
  ],
  ['<pre><code>2<sup>8</sup></code> <button>copy</button></pre>', '```\n2^8\n```'],
  ['<ul><li>a</li><ul><li>b</ul><li>c</ul>', '- a\n  - b\n- c'],
  ['<tide-card><template shadowrootmode="open">a</template></tide-card>', 'a'],
  ['<img alt="[A]" src="data:," srcset="/a.png 1x, /b.png 2x">', '![\\[A\\]](https://example.org/a.png)'],
  [
    '<a href="/big"><div><img alt="Bay" src="/bay.png"></div></a>',
    '[![Bay](https://example.org/bay.png)](https://example.org/big)',
  ],
  ['<a href="/a_(b)"><h2>Card</h2><p>[text]</p></a>', '[Card \\[text\\]](<https://example.org/a_(b)>)'],
  ['<b> a <i></i><b>b</b> </b>c<br>d', '**a b** c\nd'],
  [`<p>${'<b>a'.repeat(5000)}`, `**${'a'.repeat(5000)}**`],
  ['<s><p>a</p><p>b</p></s>c', '~~a~~\n\n~~b~~\n\nc'],
  ['<ol reversed><li>a<li>b<li>c</ol>', '3. a\n2. b\n1. c'],
  ['<ol><li>a<li value=7>b<li>c</ol>', '1. a\n7. b\n8. c'],
  ['<ol start=9><li>a<ul><li>b<li>c</ul><li><p>d<p>e</ol>', '9. a\n   - b\n   - c\n\n10. d\n\n    e'],
  ['<blockquote><p>a<pre class="language-js">b\n  c</pre></blockquote>d', '> a\n>\n> ```js\n> b\n>   c\n> ```\n\nd'],
  ['Call <code>a_*b</code> or<code> `c` </code>.', 'Call `a_*b` or `` `c` `` .'],
  ['<p># a *b* _c_ d_e &lt;i> [f](g)<p>1. h', '\\# a \\*b\\* \\_c_ d_e \\<i> [f\\](g)\n\n1\\. h'],
  ['<p hidden>a<p hidden="until-found">b<template>c</template><svg><text>d</text></svg>', 'b'],
  [
    '<table><caption>C</caption><tr><td>a<tr><td rowspan=2>b<td colspan=2>c<td>d<tr><td>e</table>',
    'C\n\n| a |  |  |  |\n| --- | --- | --- | --- |\n| b | c |  | d |\n|  | e |',
  ],
  ['<table><td><h2>a</h2><td><table><td>b</div><td>c</table></table>', '## a\n\n| b | c |\n| --- | --- |'],
])('converts case %#', async (html, markdown) =>
  expect(await toMarkdown(`<main><h1>T</h1>${html}</main>`)).toBe(`# T\n\n${markdown}`),
);

const fraction = '<mfrac><mn>3</mn><mn>4</mn></mfrac>';
const typeset = `<span class="MathJax"><nobr aria-hidden="true">34</nobr><math>${fraction}</math></span>`;

test.each([
  [`<math>${fraction}</math>`, '$\\frac{3}{4}$'],
  ['<math>\n <mn>3</mn> <mo>&times;</mo> <msup><mn>10</mn><mn>8</mn></msup></math> m/s', '$3 \\times 10^{8}$ m/s'],
  ['<mml:math><mml:msqrt><mml:mn>2</mml:mn></mml:msqrt></mml:math>', '$\\sqrt{2}$'],
  ['<math><mfenced open="[" close="]"><mi>a</mi></mfenced></math>', '$\\left[a\\right]$'],
  ['<math><mn>2</mn><math><mi>x</mi></math></math>', '$2 x$'],
  ['<math><mn>2</mn><!--$--><mi>x</mi><!--/$--></math>', '$2 x$'],
  ['<math><mrow>3<mo>&lt;</mo>4</mrow></math>', '$3 < 4$'],
  [`a<math display="block">${fraction}</math>b`, 'a\n\n$\\frac{3}{4}$\n\nb'],
  [`<math alttext="No alternative text available">${fraction}</math>`, '$\\frac{3}{4}$'],
  [
    `<math><semantics>${fraction}<annotation encoding="MathType-MTEF">MathType@MTEF@5</annotation></semantics></math>`,
    '$\\frac{3}{4}$',
  ],
  [
    '<math> <semantics><mi>x</mi> <annotation encoding="application/x-tex">x&lt;b</annotation> </semantics></math>',
    '$x< b$',
  ],
  ['<math alttext="x^2"></math><img class="mwe-math-fallback-image-inline" alt="x^2" src="/x.svg">', '$x^2$'],
  ['<span class="MathJax_Preview">a_1</span><script type="math/tex">a_1 \\% b</script>', '$a_1 \\% b$'],
  ['<script type="math/tex; mode=display">% <![CDATA[\na % note\n+ b %]]></script>', '$a + b$'],
  ['<script type="math/asciimath">3/4</script>', '`3/4`'],
  [
    `<pre>v = <math>${fraction}</math></pre><code>2<math>${fraction}</math></code>`,
    '```\nv = $\\frac{3}{4}$\n```\n\n`2$\\frac{3}{4}$`',
  ],
  [`${typeset}<script type="math/tex">\\frac34</script>`, '$\\frac34$'],
  [`<p>${typeset}`, '$\\frac{3}{4}$'],
  [`<math><mtext>${'a-'.repeat(300)}</mtext></math>`, `\`<math><mtext>${'a-'.repeat(300)}</mtext></math>\``],
  // What the converter would drop or refuse is given as it is.
  [
    '<math><apply><divide/><cn>3</cn><cn>4</cn></apply></math>',
    '`<math><apply><divide></divide><cn>3</cn><cn>4</cn></apply></math>`',
  ],
  ['<math><mfrac><mn>3</mn></mfrac></math>', '`<math><mfrac><mn>3</mn></mfrac></math>`'],
  ['<math><mi>wren</mi><mo>@</mo><mi>example.org</mi></math>', 'wren@example.org'],
])('a formula keeps its meaning: %s', async (html, markdown) => expect(await toMarkdown(html)).toBe(markdown));

test.each([
  ['<button aria-controls="x a1">Q</button><p>-</p><div id="a1" hidden>A</div>', 'Q\n\n\\-\n\nA'],
  ['<div id="a1" hidden>A</div><button aria-controls="a1">Q</button>', 'A\n\nQ'],
  ['<button data-bs-target="#a1">1</button><span id="a1" hidden>2</span>', '1\n\n2'],
  [`<button onclick="toggle('a1')">Q</button><p id="a1" hidden>A`, 'Q\n\nA'],
  ['<h3><button aria-expanded="false">Q</button></h3> <div hidden>A</div><div hidden>B</div>', '### Q\n\nA'],
  ['<button id="q">Q</button><hr><div aria-labelledby="q" hidden>A</div>', 'Q\n\n* * *\n\nA'],
  ['<div role="tabpanel">A</div><div role="tabpanel" hidden>B<p hidden>C</div>', 'A\n\nB'],
  ['<button aria-controls="m">Q</button><ul id="m" role="menu" hidden><li>A</ul>', 'Q'],
  ['<p>Q<div id="a1" hidden>A<img src="/a.png"></div><img src="/b.png" hidden>', 'Q'],
  ['<table><tr><th>a<th>b<tr hidden><td>1<td>2<tr><td>3<td>4</table>', '| a | b |\n| --- | --- |\n| 3 | 4 |'],
])('what is hidden is kept if a visitor can open it: %s', async (html, markdown) => {
  expect(await toMarkdown(html)).toBe(markdown);
});

test.each([
  ['<svg role="img" aria-label="Not included"><path d="M0 0"/></svg>', 'Not included'],
  ['<svg> <title>Not included</title><text>x</text></svg>', 'Not included'],
  ['<svg aria-labelledby="t"><g><title id="t">No</title></g></svg>', 'No'],
  ['<svg><use xlink:href="#no"/></svg>', 'Missing'],
  ['<i class="icon-check" title="Yes"></i>5', 'Yes 5'],
  ['<span role="img" aria-label="No"><svg><title>No</title></svg></span>', 'No'],
  ['<svg aria-hidden="true"><title>Cross</title></svg><span class="sr-only">No</span>', 'No'],
  ['<span title="Five">5</span>', '5'],
  ['<div aria-label="Yes"><svg></svg></div>', 'Yes'],
])('an icon gives its label: %s', async (html, label) => {
  const sprites = '<svg hidden><symbol id="no"> <title>Missing</title></symbol></svg>';
  const markdown = await toMarkdown(`${sprites}<table><tr><td>Backups<td>${html}</table>`);
  expect(markdown).toBe(`| Backups | ${label} |\n| --- | --- |`);
});

const numbered = (write) => ['depth = 4', '  42'].map((line, index) => write(index + 1, line)).join('');

test.each([
  ['Pygments', `<pre>${numbered((n, line) => `<span class="linenos">${n}</span>${line}\n`)}</pre>`],
  [
    'Chroma',
    `<pre><code>${numbered((n, line) => `<span class="line"><span class="ln">${n}</span>${line}\n</span>`)}</pre>`,
  ],
  ['inline styles', `<pre>${numbered((n, line) => `<span style="user-select:none"> ${n}</span>${line}\n`)}</pre>`],
  [
    'Prism',
    `<pre class="line-numbers">${numbered((_n, line) => `<span class="code-line line-number">${line}\n</span>`)}</pre>`,
  ],
  [
    "Pygments' table",
    '<table><tr><td class="linenos"><div><pre>1\n2</pre></div><td class="code"><pre>depth = 4\n  42</pre></table>',
  ],
  [
    'Rouge',
    '<pre><code><table><tbody><tr><td class="rouge-gutter gl"><pre class="lineno">1\n2\n</pre><td><pre>depth = 4\n  42</pre></table></code></pre>',
  ],
  [
    'a gist',
    `<table>\n<tbody>${numbered((n, line) => `\n <tr>\n <td class="blob-num">${n}</td>\n <td class="blob-code">${line}</td>\n </tr>`)}</table>`,
  ],
  [
    'a gutter beside the code',
    '<div><div class="gutter"><div>1</div><div>2</div></div><pre>depth = 4\n  42</pre></div>',
  ],
  [
    'one after the code',
    '<pre>depth = 4\n  42</pre><div class="line-numbers-wrapper"><span>1</span><br><span>2</span></div>',
  ],
])('code comes without its line numbers: %s', async (_highlighter, html) => {
  expect(await toMarkdown(html)).toBe('```\ndepth = 4\n  42\n```');
});

test.each(['<pre>x = 1<div>y = 2</div></pre>', '<pre><table>x = 1<tr> <td>y = 2</td> </tr></table></pre>'])(
  'a block within code starts a line: %s',
  async (html) => expect(await toMarkdown(html)).toBe('```\nx = 1\ny = 2\n```'),
);

test.each([
  '<pre class="line-numbers"><code>42</code></pre>',
  '<pre>a</pre><div class="line-numbers"><pre>42</pre></div>',
  '<pre>a = <span class="hl num">42</span></pre>',
  '<div class="gutter">42</div><p>votes for <code>a</code></p>',
  '<table><tr><td class="line-number">42<td><code>A1</code><td>Rope</table>',
])('a number that is content stays: %s', async (html) => expect(await toMarkdown(html)).toContain('42'));

test.each([
  ['a<iframe src="/map" title="The [bay]">No frames</iframe>b', 'a [The \\[bay\\]](https://example.org/map) b'],
  ['a<iframe src="about:blank" data-src="/map"></iframe>', 'a [Embedded page](https://example.org/map)'],
  ['a<iframe src="/map" data-src="about:blank"></iframe>', 'a [Embedded page](https://example.org/map)'],
  [
    '<frameset><frame src="/menu"><frame src="/body"></frameset>',
    '[Embedded page](https://example.org/menu) [Embedded page](https://example.org/body)',
  ],
  ['<object data="/a.pdf">a</object>', '[Embedded page](https://example.org/a.pdf) a'],
  ['a<iframe src="/track" width="0"></iframe><iframe src=""></iframe><iframe src="javascript:a()"></iframe>', 'a'],
])('a frame is a link: %s', async (html, markdown) => expect(await toMarkdown(html)).toBe(markdown));

test('a stray end tag does not end the main content', async () => {
  expect(await toMarkdown('<div role="main"><span><div>a</span></div>b</div>c')).toBe('a\n\nb');
});

const pending = (id, fallback = 'Loading') => `<!--$?--><template id="B:${id}"></template>${fallback}<!--/$-->`;

test.each([
  [`<main>${pending(0)}</main><div hidden id="S:0"><p>High tide at noon.</p></div>`, 'High tide at noon.'],
  [
    `<main>${pending(0, `<p>${pending(9)}</p>`)}z</main><div hidden id="S:0"><p>a ${pending('a')} <template id="P:2"></template></p></div><div hidden id="S:2">c</div><div hidden id="S:a">b</div>`,
    'a b c\n\nz',
  ],
  [`<p>Menu</p>${pending(0, '<main>Wait</main>')}<div hidden id="S:0"><main>a</main></div>`, 'a'],
  [
    `<table><tbody>${pending(1, '<tr><td>Wait</td></tr>')}</tbody></table><table hidden><tbody id="S:1"><tr><td>a<td>b</tbody></table>`,
    '| a | b |\n| --- | --- |',
  ],
  [`<main>${pending(0)}</main><div hidden id="S:1">other</div>`, 'Loading'],
])('what React streams is put in its place (%#)', async (html, markdown) => {
  expect(await toMarkdown(html)).toBe(markdown);
});

test("a link within the page does not repeat the page's query", async () => {
  expect(await toMarkdown('<a href="#b">a</a>', `${PAGE}?api_key=S3`)).toBe('[a](#b)');
});

test.each(['', '<frameset></frameset>', '<div id="root"></div><noscript>Enable it</noscript><script>a()</script>'])(
  '%j has no text, and says that it may need scripts',
  async (html) => expect(await toMarkdown(`<title>App</title>${html}`)).toBe(`# App\n\n${NO_TEXT}`),
);

test.each([
  ['nesting', `a${'<div>'.repeat(DEEPEST_NESTING + 1)}b`, 2],
  ['elements', '<p>a'.repeat(2 * MOST_ELEMENTS), 3 * MOST_ELEMENTS],
  ['Markdown', `<base href="/${'a'.repeat(4000)}/">${'<a href=b>c</a>'.repeat(5000)}`, LONGEST_MARKDOWN + 5000],
])('past the limit on %s, the start of a page is given and marked', async (_name, html, longest) => {
  const { text, truncated } = await converted(html);
  expect([truncated, text.length > 0, text.length < longest]).toEqual([true, true, true]);
});
