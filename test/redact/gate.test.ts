import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as delay } from 'node:timers/promises';
import { gunzipSync, gzipSync } from 'node:zlib';
import axios from 'axios';
import { request } from 'undici';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { openArchive } from '../../src/archive-entry.js';
import { gateAxios } from '../../src/clients/axios/index.js';
import { gateAgents } from '../../src/clients/http/index.js';
import { gateDispatcher } from '../../src/clients/undici/index.js';
import { pdfText } from '../../src/redact/formats/pdf/index.js';
import { StandIns } from '../../src/redact/stand-ins.js';
import { CLIENTS } from '../clients/support/clients.js';
import { openGate, recordingGate, refusalOf } from '../support/gate.js';
import { makeFolder } from '../support/process.js';
import { reply, startSite } from '../support/site.js';
import { pdfOf, tarOf, unzip, zipOf } from './files.js';
import { expected, latin1, PNG, seededBytes, unmarked, WITHHELD } from './support.js';

const MAIL = 'From ⟦ann at example.org⟧  Tue Mar  3 09:12:44 2026\nSigned-off-by: Bo <⟦bo@example.org⟧>\n@@ -1 +1 @@\n';

async function fetchOne(body: string | Uint8Array, headers: Record<string, string>, status = 200) {
  const length = String(Buffer.byteLength(body));
  const site = await startSite({ '/': reply(status, body, { 'content-length': length, ...headers }) });
  const { gate, records } = recordingGate();
  const response = await gate.fetch(site.url('/'));
  const bytes = Buffer.from(await response.arrayBuffer());
  await gate.close();
  return { bytes, headers: response.headers, record: records.find(({ kind }) => kind === 'page') };
}

test.each([200, 404, 500])('a patch served as octet-stream with status %i is redacted', async (status) => {
  const stale = { 'content-type': 'application/octet-stream', 'content-digest': 'sha-256=:x:' };
  const { bytes, headers, record } = await fetchOne(unmarked(MAIL), stale, status);
  expect(bytes.toString()).toBe(expected(MAIL));
  expect([headers.get('content-length'), headers.get('content-digest')]).toEqual([null, null]);
  expect(record).toMatchObject({ redaction: 'scanned', addressesWithheld: 2, kept: { bytes: bytes.length } });
});

test('an .mbox.gz is redacted, and stays a gzip file', async () => {
  const { bytes, headers, record } = await fetchOne(gzipSync(unmarked(MAIL)), { 'content-type': 'application/gzip' });
  expect(gunzipSync(bytes).toString()).toBe(expected(MAIL));
  expect(headers.get('content-length')).toBeNull();
  expect(record).toMatchObject({ redaction: 'scanned', addressesWithheld: 2, complete: true });
});

test('one that is served with a content encoding comes as redacted text', async () => {
  const headers = { 'content-type': 'application/x-gzip', 'content-encoding': 'gzip' };
  expect((await fetchOne(gzipSync(unmarked(MAIL)), headers)).bytes.toString()).toBe(expected(MAIL));
});

test('one that is cut short fails the body', async () => {
  await expect(fetchOne(gzipSync(unmarked(MAIL)).subarray(0, -12), {})).rejects.toThrow();
});

const IMAGE = Buffer.concat([latin1('\xff\xd8\xff\xe0\0\x10JFIF\0\0ann.lee@example.org\0'), seededBytes(900_000, 1)]);

test('a large image is masked, and keeps its length but not its digest', async () => {
  const { bytes, headers, record } = await fetchOne(IMAGE, { 'content-type': 'image/jpeg', 'content-md5': 'x' });
  expect([bytes.length, bytes.includes('ann.lee@example')]).toEqual([IMAGE.length, false]);
  expect([headers.get('content-length'), headers.get('content-md5')]).toEqual([String(IMAGE.length), null]);
  expect(record).toMatchObject({ redaction: 'scanned', addressesWithheld: 1 });
});

test.each([10, 900_000])('a zip file of %i bytes keeps its length unless it is rewritten', async (size) => {
  const [noise, type] = [seededBytes(size, 1), { 'content-type': 'application/zip' }];
  const clean = zipOf({ noise });
  const kept = await fetchOne(clean, type);
  expect([kept.bytes.equals(clean), kept.headers.get('content-length')]).toEqual([true, String(clean.length)]);
  const { bytes, headers, record } = await fetchOne(zipOf({ noise, a: 'ann@example.org' }), type);
  expect([unzip(bytes).a, headers.get('content-length')]).toEqual([WITHHELD, null]);
  expect(record).toMatchObject({ redaction: 'scanned', addressesWithheld: 1, kept: { bytes: bytes.length } });
});

test('a PDF is redacted', async () => {
  const { bytes } = await fetchOne(pdfOf('ann@example.org'), {
    'content-type': 'application/pdf',
  });
  expect(await pdfText(bytes)).toBe(WITHHELD);
});

const XZ = latin1('\xfd7zXZ\0\0\x04');

test.each([
  ['a small xz file', XZ, {}],
  ['a large one', Buffer.concat([XZ, IMAGE]), {}],
  ['a PDF that says it is too large', latin1('%PDF-1.7\n'), { 'content-length': String(2 ** 28 + 1) }],
])('%s is refused', async (_name, body, headers) => {
  const site = await startSite({
    '/': (_request, response) => response.writeHead(200, { 'content-length': body.length, ...headers }).write(body),
  });
  await expect(openGate().fetch(site.url('/'))).rejects.toMatchObject({ code: 'ERR_CANNOT_REDACT' });
});

test('any body in an unknown Content-Encoding is refused', async () => {
  const headers = { 'content-type': 'image/jpeg', 'content-encoding': 'compress' };
  await expect(fetchOne(IMAGE, headers)).rejects.toMatchObject({ code: 'ERR_UNDECODABLE_BODY' });
});

test('an old Office file is masked, and keeps its length', async () => {
  const file = Buffer.concat([latin1('\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0\0'), IMAGE]);
  const { bytes, headers } = await fetchOne(file, { 'content-type': 'application/vnd.ms-excel' });
  expect([bytes.includes('ann.lee@example'), headers.get('content-length')]).toEqual([false, String(file.length)]);
});

describe('a verbatim .tar.gz that is sent with Content-Encoding: gzip', () => {
  const file = gzipSync(tarOf({ AUTHORS: 'ann@example.org' }));
  const headers = { 'content-type': 'application/x-tar', 'content-encoding': 'gzip', 'content-length': file.length };
  const clients = {
    undici: async (gate, url) => (await request(url, { dispatcher: gateDispatcher(gate) })).body.arrayBuffer(),
    axios: async (gate, url) => {
      const client = axios.create({ responseType: 'arraybuffer', decompress: false, proxy: false });
      gateAxios(client, gate);
      return (await client.get(url)).data;
    },
    'node:http': (gate, url) =>
      new Promise((resolve) => get(url, { agent: gateAgents(gate).http }, (response) => resolve(buffer(response)))),
  };

  test.each(Object.keys(clients))('reaches %s packed, whatever else the gate does', async (name) => {
    const site = await startSite({ '/a.tar.gz': reply(200, file, headers) });
    const archive = await openArchive(makeFolder());
    const options = { verbatim: [site.url('/')], archive, maxBodyBytes: 1_000_000, uses: ['search'] };
    const { gate, records } = recordingGate(options);
    expect(Buffer.from(await clients[name](gate, site.url('/a.tar.gz'))).equals(file)).toBe(true);
    await gate.close();
    const sha256 = createHash('sha256').update(file).digest('hex');
    expect(records.find(({ url }) => url.endsWith('.gz'))).toMatchObject({ received: { sha256 } });
  });

  test('is decoded by fetch, and a page there is still searched for its tags', async () => {
    const page = gzipSync('<meta name="robots" content="noindex">');
    const site = await startSite({
      '/a.tar.gz': reply(200, file, headers),
      '/page': reply(200, page, { 'content-type': 'text/html', 'content-encoding': 'gzip' }),
    });
    const gate = openGate({ verbatim: [site.url('/')], uses: ['search'] });
    expect(Buffer.from(await (await gate.fetch(site.url('/a.tar.gz'))).arrayBuffer())).toEqual(gunzipSync(file));
    await expect(clients.undici(gate, site.url('/page'))).rejects.toMatchObject({ code: 'ERR_BODY_WITHHELD' });
  });
});

test('a verbatim place comes as it was sent, is still checked, and leaves only its hash in the archive', async () => {
  const body = Buffer.concat([XZ, latin1('ann@example.org')]);
  const site = await startSite({
    '/robots.txt': 'User-agent: *\nDisallow: /releases/private',
    '*': reply(200, body, { 'content-length': body.length }),
  });
  const folder = makeFolder();
  const { gate, records } = recordingGate({ verbatim: [site.url('/releases/')], archive: await openArchive(folder) });
  const response = await gate.fetch(site.url('/releases/a.xz'), { headers: { range: 'bytes=1-' } });
  expect([Buffer.from(await response.arrayBuffer()), response.headers.get('content-length')]).toEqual([body, '23']);
  await refusalOf(gate.fetch(site.url('/releases/private')));
  await expect(gate.fetch(site.url('/a.xz'))).rejects.toMatchObject({ code: 'ERR_CANNOT_REDACT' });
  await gate.close();
  const sha256 = createHash('sha256').update(body).digest('hex');
  expect(records.find(({ kind }) => kind === 'page')).toMatchObject({ redaction: 'not-scanned', received: { sha256 } });
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const stored = files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'latin1')).join();
  expect([stored.includes(sha256), stored.includes('ann@')]).toEqual([true, false]);
});

describe('ranges', () => {
  async function rangeOf(range: string, type: string, whole: Buffer) {
    const [start, end = whole.length - 1] = (range.match(/\d+/g) as string[]).map(Number);
    const headers = { 'content-type': type, 'content-range': `bytes ${start}-${end}/${whole.length}` };
    const site = await startSite({ '/': reply(206, whole.subarray(start, end + 1), headers) });
    const response = await openGate().fetch(site.url('/'), { headers: { Range: range } });
    return Buffer.from(await response.arrayBuffer());
  }
  const rows = Buffer.from('1,ann@example.org\n2,bo@example.org\n3,none\n');

  test.each([
    ['text/csv', rows],
    ['application/octet-stream', rows],
    ['application/pdf', IMAGE],
  ])('the rest of %s is refused', async (type, whole) => {
    await expect(rangeOf('bytes=17-', type, whole)).rejects.toMatchObject({ code: 'ERR_CANNOT_RESUME' });
  });

  test('the rest of binary data, all of a text, and a closed range of it, work', async () => {
    expect((await rangeOf('bytes=99-', 'application/octet-stream', IMAGE)).equals(IMAGE.subarray(99))).toBe(true);
    expect(String(await rangeOf('bytes=0-', 'text/csv', rows))).toBe(`1,${WITHHELD}\n2,${WITHHELD}\n3,none\n`);
    expect(String(await rangeOf('bytes=18-34', 'text/csv', rows))).toBe('2,b*********.org\n');
  });

  test.each(CLIENTS)('$name cannot resume text, and gets a closed range of it', async ({ open }) => {
    const site = await startSite({
      '/': ({ headers: { range } }, response) => {
        const [start, end] = range === 'bytes=17-' ? [17, rows.length - 1] : [18, 34];
        const headers = { 'content-type': 'text/csv', 'content-range': `bytes ${start}-${end}/${rows.length}` };
        response.writeHead(206, headers).end(rows.subarray(start, end + 1));
      },
    });
    const { send } = await open();
    const get = (range: string) => send(site.url('/'), { headers: { Range: range } });
    await expect(get('bytes=17-')).rejects.toMatchObject({ code: 'ERR_CANNOT_RESUME' });
    expect(await get('bytes=18-34')).toEqual({ status: 206, text: '2,b*********.org\n' });
  });

  test('the parts of a text still fit, and wherever they are cut, no address joins up again', async () => {
    const whole = Buffer.from('id,mail\n1,ann.lee@example.org,x\n2,bo%40example.de\n3,100% of cats\n');
    const site = await startSite({
      '/': ({ headers: { range } }, response) => {
        const [start, end] = range.match(/\d+/g).map(Number);
        const headers = { 'content-type': 'text/csv', 'content-range': `bytes ${start}-${end}/${whole.length}` };
        response.writeHead(206, { ...headers, 'content-length': end - start + 1 }).end(whole.subarray(start, end + 1));
      },
    });
    const gate = openGate();
    const part = async (start: number, end: number) => {
      const response = await gate.fetch(site.url('/'), { headers: { range: `bytes=${start}-${end}` } });
      expect(response.headers.get('content-length')).toBe(String(end - start + 1));
      return response.text();
    };
    for (let cut = 1; cut < whole.length; cut++) {
      const joined = (await part(0, cut - 1)) + (await part(cut, whole.length - 1));
      expect(joined).toHaveLength(whole.length);
      expect(joined).toMatch(/^id,mail\n1,[^@,]+,x\n2,(?!.*%40).+\n3,100% of cats\n$/);
    }
  });

  test('a part of unknown binary data with an address is refused, and one of a video is masked', async () => {
    const refused = rangeOf('bytes=2-999', 'application/octet-stream', IMAGE);
    await expect(refused).rejects.toMatchObject({ code: 'ERR_CANNOT_REDACT' });
    expect(String(await rangeOf('bytes=2-999', 'video/mp4', IMAGE))).toContain('a**************.org');
  });

  test('the middle of a document is refused', async () => {
    await expect(rangeOf('bytes=99-999', 'application/zip', IMAGE)).rejects.toMatchObject({
      code: 'ERR_CANNOT_REDACT',
    });
  });
});

test.each([
  ['all at hand', { 'content-encoding': 'gzip' }, 280_000],
  ['a gzip file', { 'content-type': 'application/gzip' }, 9_000_000],
])('an abort stops the work on dense text that is %s', async (_name, headers, count) => {
  const body = gzipSync('a@b.co '.repeat(count));
  const site = await startSite({ '/': reply(200, body, headers) });
  const controller = new AbortController();
  let seen = 0;
  // Only a pause in the work lets this abort happen before the last address.
  const spy = vi.spyOn(StandIns.prototype, 'for').mockImplementation(() => {
    if (seen++ === 0) setImmediate(() => controller.abort(new Error('enough')));
    return WITHHELD;
  });
  onTestFinished(() => spy.mockRestore());
  await expect(openGate().fetch(site.url('/'), { signal: controller.signal })).rejects.toThrow('enough');
  const atAbort = seen;
  await delay(50);
  expect([seen, seen < count]).toEqual([atAbort, true]);
});

test('a redacted response offers no ranges, to GET or to HEAD, and an image still does', async () => {
  const ranged = (type: string, body: string | Buffer) =>
    reply(200, body, { 'content-type': type, 'accept-ranges': 'bytes', 'content-length': String(body.length) });
  const site = await startSite({ '/rows': ranged('text/csv', 'ann@example.org\n'), '/logo': ranged('image/png', PNG) });
  const gate = openGate();
  for (const method of ['GET', 'HEAD']) {
    const ranges = async (path: string) => (await gate.fetch(site.url(path), { method })).headers.get('accept-ranges');
    expect([await ranges('/rows'), await ranges('/logo')]).toEqual([null, 'bytes']);
  }
});

test('keepIdentifiers reaches the redactor', async () => {
  const site = await startSite({ '/': 'Message-ID: <1@example.org>\nFrom: ann@example.org' });
  const response = await openGate({ redact: { keepIdentifiers: true } }).fetch(site.url('/'));
  expect(await response.text()).toBe(`Message-ID: <1@example.org>\nFrom: ${WITHHELD}`);
});

test('each server-sent event arrives before the next is sent', async () => {
  let send = (_text: string): unknown => undefined;
  const site = await startSite({
    '/': (_request, response) => {
      response.writeHead(200, { 'content-type': 'text/event-stream' }).flushHeaders();
      send = (text) => response.write(text);
    },
  });
  const reader = ((await openGate().fetch(site.url('/'))).body as ReadableStream).getReader();
  for (const event of ['data: ⟦ann@example.org⟧\n\n', 'id: 2\r\ndata: YQ==\r\n\r\n']) {
    send(unmarked(event));
    expect(Buffer.from((await reader.read()).value).toString()).toBe(expected(event));
  }
  await reader.cancel();
});

test.each([
  ['application/grpc-web', ['\0\0\0\0\x05\x08\x96\x01\x10\x01', '\0\0\0\0\x04\x08<\x10\x01', '\0\0\0\0\x02\x08\x07']],
  ['application/grpc-web-text', [btoa('\0\0\0\0\x05\x08\x96\x01\x10\x01'), btoa('\0\0\0\0\x04\x08\x07\x10\x02')]],
  ['audio/ogg', ['one', 'two'].map((samples) => `OggS${'\0'.repeat(22)}\x01\x06\x9f\x01\x02${samples}`)],
  ['audio/mpeg', ['\xff\xfb\x90\x00\x01\x02\x9c\x00', '\x81\x9f\x03\x04\x05\x06\x07\x80']],
  ['application/octet-stream', ['tick ', 'tock ']],
  ['text/plain; charset=utf-8', ['你好，', '世界。'].map((text) => Buffer.from(text).toString('latin1'))],
  ['text/event-stream', ['data: {"text":"Tomorrow "}\n\n', 'data: {"text":"afternoon"}\n\n']],
  ['text/plain', ['Write to ⟦ann@example.org⟧ or ', 'call ']],
])('each small chunk of a slow stream of %s arrives before the next is sent', async (type, chunks) => {
  let send = (_bytes: Buffer): unknown => undefined;
  const site = await startSite({
    '/': (_request, response) => {
      response.writeHead(200, { 'content-type': type }).flushHeaders();
      send = (bytes) => response.write(bytes);
    },
  });
  const reader = (await openGate().fetch(site.url('/'))).body.getReader();
  for (const chunk of chunks) {
    send(latin1(unmarked(chunk)));
    let received = '';
    while (received.length < expected(chunk).length)
      received += Buffer.from((await reader.read()).value).toString('latin1');
    expect(received).toBe(expected(chunk));
  }
  await reader.cancel();
});

test("the gate's options reach the redactor, and numbering starts afresh with each body", async () => {
  const site = await startSite({ '/': '{"ann@example.org":"bo@example.net"}' });
  const gate = openGate({ redact: { keep: ['example.net'] } });
  for (let count = 0; count < 2; count++) {
    expect(await (await gate.fetch(site.url('/'))).json()).toEqual({ [`${WITHHELD}-1`]: 'bo@example.net' });
  }
});
