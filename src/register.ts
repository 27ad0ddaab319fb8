import { syncBuiltinESMExports } from 'node:module';
import { gateNodeHttp, gateNodeHttp2 } from './clients/register/node.js';
import {
  failBundledUndici,
  gateGlobalDispatcher,
  gateGlobalFetch,
  gateUndiciCopies,
} from './clients/register/undici.js';
import { createGate } from './create-gate.js';
import { isRefusal, requireNode } from './gate/errors.js';
import { keeperOf } from './gate/gatekeeper.js';
import { scrubText } from './gate/scrub.js';
import { REGISTERED } from './support/shared-symbols.js';
import { describeError, printable } from './support/text.js';

// `gated-fetch/register`, for `node --import`: it puts every HTTP client of the process behind one gate.

/** The program must not run without the gate that its owner asked for. */
function giveUp(error: unknown): never {
  console.error(`gated-fetch/register: ${printable(scrubText(describeError(error)))}`);
  process.exit(2);
}

/** SDKs report a refusal as a mere "Connection error", so each host's first one is printed. */
function refusalPrinter(): (error: unknown) => void {
  const hosts = new Set<string>();
  return (error) => {
    if (!isRefusal(error)) return;
    const { host } = new URL(error.url);
    if (!hosts.has(host)) console.error(`gated-fetch/register: ${error.message}`);
    hosts.add(host);
  };
}

function register(): void {
  requireNode('register');
  const gate = createGate();
  const keeper = keeperOf(gate);
  keeper.requireUnguarded("the program's own agents");
  // CommonJS has no top-level await, so the program starts at once, and its first requests wait for the stores.
  keeper.open().catch(giveUp);
  keeper.onFailure = refusalPrinter();
  gateGlobalFetch(gate);
  gateGlobalDispatcher(keeper);
  gateUndiciCopies(keeper);
  failBundledUndici(keeper);
  gateNodeHttp(keeper);
  gateNodeHttp2(keeper);
  syncBuiltinESMExports();
}

if (!(REGISTERED in globalThis)) {
  Object.defineProperty(globalThis, REGISTERED, { value: true });
  try {
    register();
  } catch (error) {
    giveUp(error);
  }
}
