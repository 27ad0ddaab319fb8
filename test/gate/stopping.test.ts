import { describe, expect, test, vi } from 'vitest';
import { keeperOf } from '../../src/gate/gatekeeper.js';
import { openGate } from '../support/gate.js';
import { reply, startSite } from '../support/site.js';

/** Gives the gate a redactor that, as on a large document, reads the whole body and then works until it is stopped. */
function withEndlessWork(gate) {
  const redactor = {
    write: () => Buffer.alloc(0),
    flush: () => Buffer.alloc(0),
    end: vi.fn(() => new Promise(() => {})),
    destroy: vi.fn(),
  };
  keeperOf(gate).settings.createRedactor = () => redactor;
  return redactor;
}

const LARGE = Buffer.alloc(600_000);

describe.each([
  ['a small body', reply(200, 'small')],
  ['a download', reply(200, LARGE, { 'content-type': 'application/zip', 'content-length': LARGE.length })],
  ['a stream', reply(200, LARGE)],
])('work on %s', (_name, page) => {
  test.each([
    ['timeoutMs', { timeoutMs: 600 }, () => {}, { name: 'TimeoutError' }],
    ['close()', {}, (gate) => gate.close(), { code: 'ERR_GATE_CLOSED' }],
    ['an abort', {}, (_gate, controller) => controller.abort(), { name: 'AbortError' }],
  ])('is stopped by %s', async (_way, options, stop, reason) => {
    const [site, gate, controller] = [await startSite({ '/': page }), openGate(options), new AbortController()];
    const redactor = withEndlessWork(gate);
    const outcome = gate
      .fetch(site.origin, { signal: controller.signal })
      .then((response) => response.text())
      .catch((error) => error);
    await vi.waitUntil(() => redactor.end.mock.calls.length > 0, 10_000);
    await stop(gate, controller);
    expect([await outcome, redactor.destroy.mock.calls[0][0]]).toMatchObject([reason, reason]);
  });
});
