// node bounds-client.js JSON fetches some URLs at once, and prints how they ended and what that cost this process.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { createGate } from 'gated-fetch';

const { urls, options, closeAfterMs } = JSON.parse(process.argv[2]);
const gate = createGate({ minDelayMs: 0, ...options });

async function outcomeOf(url) {
  try {
    await (await gate.fetch(url)).body.pipeTo(new WritableStream());
    return 'delivered';
  } catch (error) {
    return `${error.message} ${error.cause?.message ?? ''}`.trim();
  }
}

// Loading the HTTP client stalls the loop once, whatever is fetched.
await gate.check(urls[0]);
const delays = monitorEventLoopDelay({ resolution: 1 });
delays.enable();
const start = performance.now();
if (closeAfterMs) setTimeout(gate.close, closeAfterMs);
const outcomes = [...new Set(await Promise.all(urls.map(outcomeOf)))];
const seconds = (performance.now() - start) / 1000;

const atEnd = process.cpuUsage();
await sleep(1000);
const cpuMsAfter = process.cpuUsage(atEnd).user / 1000;
const megabytes = (process.resourceUsage().maxRSS * 1024) / 1e6;
console.log(JSON.stringify({ outcomes, seconds, megabytes, stallMs: delays.max / 1e6, cpuMsAfter }));
await gate.close();
