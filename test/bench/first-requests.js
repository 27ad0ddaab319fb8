// node first-requests.js SIDE URL AT_ONCE prints how long a new process takes for its first 3,000 requests.
// Each side loads its HTTP client at its first request, so that counts too.
import { batch } from './batch.js';

const [side, url, atOnce] = process.argv.slice(2);
const get = side === 'ours' ? (await import('gated-fetch')).createGate({ minDelayMs: 0 }).fetch : fetch;
const start = performance.now();
await batch(get, url, Number(atOnce), 3000)();
console.log(performance.now() - start);
process.exit();
