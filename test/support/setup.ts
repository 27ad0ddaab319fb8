import fc from 'fast-check';
import { afterAll, vi } from 'vitest';

fc.configureGlobal({ seed: 9309 });

// The identity comes from the environment, and the developer's own must not decide a test.
for (const name of Object.keys(process.env)) {
  if (name.startsWith('GATED_FETCH_') || name === 'LIGHTHOUSE_PROVIDER') delete process.env[name];
}

// Reading the machine's own CAs can triple the time that a child process takes to start. Only npm needs them.
if (import.meta.env.MODE !== 'package') delete process.env.NODE_EXTRA_CA_CERTS;

// Whichever copy of undici loads first sets the global dispatcher. This loads Node's own, whatever file runs first.
new Headers();

// Node only prints this one, and it would reach a user's terminal.
function failOnListenerLeak(warning) {
  if (warning.name === 'MaxListenersExceededWarning') throw warning;
}
process.on('warning', failOnListenerLeak);
afterAll(() => void process.off('warning', failOnListenerLeak));

// The next file shares this process.
afterAll(() => void vi.useRealTimers().restoreAllMocks().unstubAllEnvs().unstubAllGlobals());
