import { expect, test } from 'vitest';
import { OutageWait } from '../../src/cli/get.js';
import { createGate } from '../../src/index.js';
import { listeningPacer } from '../gate/pacing/support.js';
import { startSite } from '../support/site.js';

test('an outage that lasts is a failure, and the other URLs do not wait it out again', async () => {
  const site = await startSite();
  let asked = 0;
  const down = async () => Promise.reject(new Error(`down ${asked++}`));
  const gate = createGate({ pacer: { ...listeningPacer(), take: down } });
  const outage = new OutageWait(100);
  const get = () => outage.retry(() => gate.fetch(site.url('/')));
  await expect(get()).rejects.toThrow('has been for 0.1 s');
  const before = asked;
  await expect(get()).rejects.toThrow('has been for 0.1 s');
  expect([before > 1, asked, site.pageRequests()]).toEqual([true, before, []]);
  await gate.close();
});
