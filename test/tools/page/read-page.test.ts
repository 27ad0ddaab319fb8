import iconv from 'iconv-lite';
import { expect, test } from 'vitest';
import { MOST_TEXT_BYTES } from '../../../src/gate/download.js';
import { BodyWithheld } from '../../../src/index.js';
import { readPage } from '../../../src/tools/page/index.js';
import { openGate, refusalOf } from '../../support/gate.js';
import { redirect, reply, startSite } from '../../support/site.js';

const html = (body, headers = {}) => reply(200, body, { 'content-type': 'text/html', ...headers });

test('gives a page as Markdown, with its title and signals', async () => {
  const site = await startSite({
    '/robots.txt': 'User-agent: *\nContent-Signal: ai-train=no',
    '/old': redirect('/tides'),
    '/tides': html(
      '<title>Tides</title><p>Ask wren<span hidden>x</span>@example.org<meta name="robots" content="noindex">',
    ),
  });
  expect(await readPage(site.url('/old'), { gate: openGate() })).toMatchObject({
    url: site.url('/tides'),
    status: 200,
    contentType: 'text/html',
    title: 'Tides',
    text: '# Tides\n\nAsk email-withheld',
    signals: [{ kind: 'content-signal' }, { kind: 'robots-tag' }],
    truncated: false,
  });
  await expect(readPage(site.url('/tides'), { gate: openGate({ uses: ['search'] }) })).rejects.toThrow(BodyWithheld);
});

test("asks for the site's own Markdown first, unless HTML is wanted", async () => {
  const [markdown, markup] = ['---\ntitle: "Tides"\n---\n*Own* <b>', '<title>Tides</title><nav>a</nav>'];
  const site = await startSite({
    '/a': (request, response) =>
      request.headers.accept.startsWith('text/markdown')
        ? reply(200, markdown, { 'content-type': 'text/markdown' })(request, response)
        : html(markup)(request, response),
  });
  const gate = openGate();
  expect(await readPage(site.url('/a'), { gate })).toMatchObject({ title: 'Tides', text: markdown });
  expect(await readPage(site.url('/a'), { gate, format: 'html' })).toMatchObject({ title: 'Tides', text: markup });
});

const refresh = (content) => `<meta http-equiv="Refresh" content="${content}">`;
const ARTICLE = `<p>${'The tide rises twice a day. '.repeat(30)}`;

test.each([
  ['/next', html(`${refresh('0; url=/next')}Redirecting...`)],
  ['/next', html(`${refresh(" 0 ;URL = '/next#top'")}${ARTICLE}`)],
  ['/next', html(`${refresh('5,next')}This page has moved.`)],
  ['/next', html(`<noscript>${refresh('0;url=/next')}</noscript>`)],
  ['/next', html('Redirecting...', { refresh: '0;url=/next' })],
  ['/v2/next', html(`<base href="/v2/">${refresh('0;url=next')}`)],
  ['/a', html(`${refresh('5;url=/next')}${ARTICLE}`)],
  ['/a', html(`<noscript>${refresh('0;url=/next')}</noscript>${ARTICLE}`)],
  ['/a', html(refresh('900;url=/next'))],
  ['/a', html(refresh('0'))],
  ['/a', html(refresh('0;url=/a#top'))],
  ['/a', html(refresh('0;url=javascript:go()'))],
  ['/a', html(`<!-- ${refresh('0;url=/next')} -->`)],
  ['/a', reply(404, refresh('0;url=/next'), { 'content-type': 'text/html' })],
])('a refresh is followed only if it is meant as a redirect (%#)', async (path, page) => {
  const site = await startSite({ '/a': page });
  expect((await readPage(site.url('/a'), { gate: openGate() })).url).toBe(site.url(path));
  expect(site.paths()).toEqual([...new Set(['/robots.txt', '/a', path])]);
});

test('a refresh passes the gate, and counts among the redirects', async () => {
  const site = await startSite({
    '/robots.txt': 'User-agent: *\nDisallow: /closed',
    '/old': redirect('/a'),
    '/a': html(refresh('0; url=/closed')),
    '/ping': html(refresh('0; url=/pong')),
    '/pong': redirect('/ping'),
  });
  const gate = openGate();
  expect(await refusalOf(readPage(site.url('/old'), { gate, format: 'html' }))).toMatchObject({
    url: site.url('/closed'),
    redirects: [site.url('/old'), site.url('/a')],
  });
  expect(site.paths()).toEqual(['/robots.txt', '/old', '/a']);
  await expect(readPage(site.url('/ping'), { gate })).rejects.toThrow('more than 20 redirects');
  expect(site.paths()).toHaveLength(3 + 21);
});

test('a refresh to a URL with an address in it reaches that URL, and withholds the address', async () => {
  const site = await startSite({ '/a': html(refresh('0; url=/people/wren@example.org/')) });
  const page = await readPage(site.url('/a'), { gate: openGate() });
  expect([site.paths().at(-1), page.url.includes('wren')]).toEqual(['/people/wren@example.org/', false]);
});

const STYLES = `<style>${'body { margin: 0; color: red }\n'.repeat(45)}</style>`;
const RUSSIAN = 'Приливы бывают два раза в день, и таблицы говорят когда.';

test.each([
  ['windows-1251', `${STYLES}<meta charset="windows-1251">`, 'Да'],
  ['koi8-r', `${STYLES}<meta http-equiv="Content-Type" content="text/html; charset=koi8-r">`, 'Да'],
  ['windows-1251', `${STYLES}<!-- <meta charset="koi8-r"> --><meta charset="none"><meta charset=cp1251>`, 'Да'],
  ['windows-1251', '<meta charset="windows-1251">', 'Да'],
  ['iso-8859-2', '<?xml version="1.0" encoding="ISO-8859-2"?>', 'Příliv'],
  ['shift_jis', `${STYLES}<meta charset="shift_jis">`, '潮の表'],
  ['utf-8', `${STYLES}<meta charset="windows-1251">`, 'Да'],
  ['windows-1252', '', 'café'],
  ['windows-1252', '', 'naïve résumé'],
  ['windows-1252', '', '10×3'],
  ['windows-1252', STYLES, 'Un café, s’il vous plaît : 5 €'],
  ['windows-1251', STYLES, RUSSIAN],
  ['koi8-r', STYLES, RUSSIAN],
  ['shift_jis', STYLES, '潮は一日に二回満ちます。表を見てください。'],
  ['gbk', STYLES, '潮水每天涨两次，表格说明了时间。我们的网站'],
])('%s is read right, around any placeholder (%#)', async (charset, head, words) => {
  const site = await startSite({
    '/plain': html(iconv.encode(`${head}<p>${words}`, charset)),
    '/address': html(iconv.encode(`${head}<p>${words} wren@example.org ${words}`, charset)),
  });
  const textAt = async (path, redact) => (await readPage(site.url(path), { gate: openGate({ redact }) })).text;
  expect(await textAt('/plain', true)).toBe(words);
  expect(await textAt('/address', true)).toBe(`${words} email-withheld ${words}`);
  expect(await textAt('/address', { placeholder: '‹скрыто›' })).toBe(`${words} ‹скрыто› ${words}`);
});

test('an address that only a late declaration shows is withheld', async () => {
  const page = `${STYLES}<meta charset="windows-1251"><p>Пишите: иван@почта.рф`;
  const site = await startSite({ '/a': html(iconv.encode(page, 'windows-1251')) });
  expect((await readPage(site.url('/a'), { gate: openGate() })).text).toBe('Пишите: email-withheld');
});

test('UTF-8 that is cut within a character is still UTF-8', async () => {
  const site = await startSite({ '/a': reply(200, `é${' '.repeat(MOST_TEXT_BYTES - 3)}é`) });
  expect((await readPage(site.url('/a'), { gate: openGate() })).text[0]).toBe('é');
});

/** A page with one line of text, after `padding` bytes of comment. */
function pdfOf(line, padding = 0) {
  const content = `BT /F 12 Tf 20 50 Td (${line}) Tj ET`;
  const objects = [
    '<</Type/Catalog/Pages 2 0 R>>',
    '<</Type/Pages/Kids[3 0 R]/Count 1>>',
    '<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 100]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>',
    `<</Length ${content.length}>>stream\n${content}\nendstream`,
    '<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>',
  ].map((object, index) => `${index + 1} 0 obj${object}\nendobj\n`);
  return `%PDF-1.4\n%${' '.repeat(padding)}\n${objects.join('')}trailer<</Root 1 0 R>>\n%%EOF\n`;
}

test('a PDF comes as its redacted text, under any type', async () => {
  const site = await startSite({
    '/a': reply(200, pdfOf('Ask wren@example.org now'), { 'content-type': 'application/pdf' }),
    '/long': reply(200, pdfOf('Tides', MOST_TEXT_BYTES), { 'content-type': 'application/octet-stream' }),
    '/scan': reply(200, pdfOf('')),
    '/huge': reply(200, pdfOf('', 32 * 1024 * 1024)),
  });
  const textAt = async (path, gate) => (await readPage(site.url(path), { gate })).text;
  expect((await textAt('/a', openGate())).split(/\s+/).sort()).toEqual(['Ask', 'email-withheld', 'now']);
  const gate = openGate({ redact: false });
  expect([await textAt('/long', gate), await textAt('/scan', gate)]).toEqual([
    'Tides',
    expect.stringContaining('has no text'),
  ]);
  await expect(textAt('/huge', gate)).rejects.toThrow('is a PDF of more than');
});

test('the default gate refuses a private address', async () => {
  const site = await startSite();
  expect((await refusalOf(readPage(site.url('/a')))).reason).toBe('private-address');
  expect(site.received).toEqual([]);
});

test('a verbatim place keeps its addresses', async () => {
  const site = await startSite({ '/a': html('<p>wren@example.org') });
  const gate = openGate({ verbatim: [site.url('/')] });
  expect((await readPage(site.url('/a'), { gate })).text).toBe('wren@example.org');
});

test.each(['utf-16', 'csUnicode'])('an address that only the charset %s shows is withheld', async (label) => {
  const body = Buffer.concat([Buffer.from('<p>Hello, all</p> '), Buffer.from(' ann@example.org ', 'utf16le')]);
  const site = await startSite({ '/a': html(body, { 'content-type': `text/html; charset=${label}` }) });
  const outcome = await readPage(site.url('/a'), { gate: openGate(), format: 'html' }).catch((error) => error);
  expect(outcome.text ?? outcome.message).not.toContain('ann@');
});

test('stops reading a body that has no end', async () => {
  const site = await startSite({ '/a': (_request, response) => response.write('x '.repeat(MOST_TEXT_BYTES)) });
  const { text, truncated } = await readPage(site.url('/a'), { gate: openGate() });
  expect([text.length, truncated]).toEqual([MOST_TEXT_BYTES, true]);
});

test.each([
  ['ftp://example.org/', {}, 'an absolute http or https URL'],
  ['http://127.0.0.1/', { format: 'text' }, 'one of markdown, html'],
  ['http://127.0.0.1/', { agent: 'A' }, 'Unknown options.agent'],
])('%s with %j is a TypeError', async (url, options, message) => {
  await expect(readPage(url, options)).rejects.toMatchObject({
    name: 'TypeError',
    message: expect.stringContaining(message),
  });
});
