import { once } from 'node:events';
import http2 from 'node:http2';
import { expect, onTestFinished, test } from 'vitest';
import { runNode } from '../support/process.js';
import { startSite } from '../support/site.js';
import { ROBOTS, TLS } from './proxy/support.js';

const PRELUDE = `
  import { once } from 'node:events';
  import { text } from 'node:stream/consumers';
  const ca = ${JSON.stringify(String(TLS.cert))};
  const show = async (work) => console.log(await work.catch((error) => error.code ?? error.cause.code));
  const bodyOf = async (request) => text((await once(request, 'response'))[0]);`;

const runGated = (source: string, preload = ['--import', 'gated-fetch/register/all']) =>
  runNode([...preload, '--input-type=module', '--eval', PRELUDE + source], { env: { GATED_FETCH_MIN_DELAY: '0' } });

test.each([
  [['--import', 'gated-fetch/register/all']],
  [
    [
      '--require',
      'gated-fetch/register',
      '--require',
      'gated-fetch/register/all',
      '--import',
      'gated-fetch/register/all',
    ],
  ],
])("with %j, the program's own agents and dispatchers are gated once, and kept", async (preload) => {
  const site = await startSite({ '/robots.txt': ROBOTS, '*': 'ada@example.org' }, TLS);
  const { stdout, stderr } = await runGated(
    `
    import { Agent, get } from 'node:https';
    import undici6 from 'undici6';
    import undici from 'undici';
    for (const path of ['/page', '/private']) {
      const url = '${site.origin}' + path;
      await show(bodyOf(get(url, { agent: new Agent({ ca }) })));
      await show(bodyOf(get({ host: '127.0.0.1', port: new URL(url).port, path, ca })));
      for (const { Agent, request } of [undici6, undici]) {
        await show(request(url, { dispatcher: new Agent({ connect: { ca } }) }).then(({ body }) => body.text()));
      }
      await show(fetch(url, { dispatcher: new undici.Agent({ connect: { ca } }) }).then((response) => response.text()));
    }`,
    preload,
  );
  expect([stdout, stderr]).toEqual([
    'email-withheld\n'.repeat(5) + 'ERR_NOT_FETCHED\n'.repeat(5),
    expect.stringMatching(/^(?:gated-fetch\/register: Not fetched .*\n)+$/),
  ]);
  expect(site.paths()).toEqual(['/robots.txt', ...Array(5).fill('/page')]);
});

test('node:http2 is gated, with its options and its request bodies', async () => {
  const received = [];
  const server = http2.createSecureServer(TLS, (request, response) => {
    received.push(request.url);
    if (request.url === '/robots.txt') response.end(ROBOTS);
    else if (request.url === '/half')
      response.write('half ', () => setTimeout(() => request.stream.destroy(new DOMException('', 'AbortError')), 50));
    else request.pipe(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const { stdout, code } = await runGated(`
    import { connect } from 'node:http2';
    const session = connect('https://127.0.0.1:${server.address().port}', { ca });
    for (const path of ['/private', '/echo']) {
      await show(text(session.request({ ':path': path, ':method': 'POST' }).end('to ada@example.org')));
    }
    console.log(await text(session.request({ ':path': '/half' })).then(() => 'whole', () => 'broken'));
    session.close();`);
  expect([code, stdout, received]).toEqual([
    0,
    'ERR_NOT_FETCHED\nto email-withheld\nbroken\n',
    ['/robots.txt', '/echo', '/half'],
  ]);
});

test('what cannot be gated fails, and is not sent', async () => {
  const site = await startSite();
  const { stdout } = await runGated(
    `
    import { ClientRequest } from 'node:http';
    const url = '${site.url('/page')}';
    await show(bodyOf(new ClientRequest(url).end()));
    await show(new Promise((onComplete, onError) => {
      const pass = () => true;
      const older = { onConnect: pass, onHeaders: pass, onData: pass, onComplete, onError };
      const newer = {
        onRequestStart: pass, onResponseStart: pass, onResponseData: pass,
        onResponseEnd: onComplete, onResponseError: (_, error) => onError(error),
      };
      new NodesOwnAgent().dispatch({ origin: '${site.origin}', path: '/page', method: 'GET' }, { ...older, ...newer });
    }));`,
    [
      '--import',
      'data:text/javascript,new Request("http://a.test"); globalThis.NodesOwnAgent = [2, 1].map((slot) => globalThis[Symbol.for("undici.globalDispatcher." + slot)]).find(Boolean).constructor',
      '--import',
      'gated-fetch/register/all',
    ],
  );
  expect([stdout, site.received]).toEqual(['ERR_CANNOT_GATE\n'.repeat(2), []]);
});
