import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import axios from 'axios';
import { Agent, interceptors, request } from 'undici';
import { describe, expect, test } from 'vitest';
import { verifyArchive } from '../../src/archive/verify.js';
import { gateAxios } from '../../src/clients/axios/index.js';
import { gateInterceptor } from '../../src/clients/undici/index.js';
import { asNotFetched } from '../../src/index.js';
import { describeError } from '../../src/support/text.js';
import { redirect, reply, startSite } from '../support/site.js';
import { archivingGate, contentsOf, replayingGate, rowsIn } from './support.js';

const throughAxios = (adapter) => async (gate, url) => {
  const instance = axios.create({ adapter, proxy: false });
  gateAxios(instance, gate);
  return (await instance.get(url)).data;
};

async function throughUndici(gate, url) {
  const dispatcher = new Agent().compose(gateInterceptor(gate), interceptors.redirect({ maxRedirections: 5 }));
  return (await request(url, { dispatcher })).body.text();
}

const PAGES = {
  '/robots.txt': 'User-agent: *\nDisallow: /closed',
  '/moved': redirect('/page?token=SECRET'),
  '/page': reply(200, gzipSync('by wren@example.org'), {
    'content-encoding': 'gzip',
    'set-cookie': ['a=SECRET', 'b=SECRET'],
  }),
  '/none': reply(204),
};

describe.each([
  ['undici', throughUndici],
  ["axios's http adapter", throughAxios('http')],
  ["axios's fetch adapter", throughAxios('fetch')],
])('through %s', (_name, get) => {
  test('all is archived, and a replaying gate sends nothing', async () => {
    const site = await startSite(PAGES);
    const { gate, dir } = await archivingGate();
    const text = await get(gate, site.url('/moved'));
    await expect(get(gate, site.url('/closed'))).rejects.toThrow('Not fetched');
    await gate.close();
    expect(rowsIn(dir).map(({ kind }) => kind)).toEqual(['robots', 'redirect', 'page', 'refusal']);
    expect(JSON.stringify(contentsOf(dir))).not.toMatch(/SECRET|wren/);
    expect((await verifyArchive(dir)).problems).toEqual([]);

    const replay = await replayingGate(dir);
    expect(await (await replay.fetch(site.url('/moved'))).text()).toBe(text);
    expect(await get(replay, site.url('/moved'))).toBe(text);
    expect(await get(replay, site.url('/never')).catch(asNotFetched)).toMatchObject({ reason: 'not-in-archive' });
    expect(site.received).toHaveLength(3);
  });

  test.each(['/page', '/moved', '/none', '/closed'])('a failed write for %s reaches the caller', async (path) => {
    const site = await startSite(PAGES);
    const { gate, dir } = await archivingGate();
    await gate.check(site.url('/'));
    rmSync(join(dir, 'fetchlog.csv'));
    expect(await get(gate, site.url(path)).catch(describeError)).toContain('Cannot write to the archive');
  });
});
