import { readText } from './read-text.js';

// A program that knows nothing of the gate. It fetches what its parent asks for.
const underWay = new Map();

process.on('message', async ({ id, url, init, abort }) => {
  if (abort) return underWay.get(id).abort();
  underWay.set(id, new AbortController());
  try {
    const response = await fetch(url, { ...init, signal: underWay.get(id).signal });
    process.send({ id, answer: { status: response.status, text: await readText(response.body, init.bytes) } });
  } catch (error) {
    process.send({ id, error: { ...error, name: error.name, message: error.message, cause: error.cause } });
  }
});
process.send('ready');
