// The program that the load gates. It follows links and redirects, and checks all that it is given.
import { FORMATS, textOf } from './load-documents.js';
import { holdsAddress, WEIGHTS } from './load-plan.js';

const CALLERS_PER_SITE = 2;
const KINDS = Object.entries(WEIGHTS).flatMap(([kind, weight]) => Array(weight).fill(kind));

/**
 * `get` gives a URL's `{ status, location, body }`, or null if the gate refused it. The function that is returned
 * collects until so many calls have been made in all, and gives the tally.
 */
export function createCollector(get, origins) {
  const tally = { begun: 0, read: 0, refused: 0, failed: 0, leaked: 0, damaged: 0, documents: 0, firstFailure: '' };

  /** Gives the link that the page holds, if any. */
  async function call(url) {
    tally.begun++;
    try {
      let answer = await get(url);
      if (answer?.location) answer = await get(new URL(answer.location, url).href);
      const text = answer ? textOf(answer.body) : '';
      if (holdsAddress(text)) tally.leaked++;
      if (answer?.status === 200 && !text.includes('The tide turns.')) tally.damaged++;
      if (answer?.status === 200 && url.split('/').at(-2) in FORMATS) tally.documents++;
      tally[answer ? 'read' : 'refused']++;
      return /href="([^"]+)"/.exec(text)?.[1];
    } catch (error) {
      tally.failed++;
      tally.firstFailure ||= `${url}: ${error.message} ${error.cause?.message ?? ''}`;
    }
  }

  let seed = 9309;
  async function collect(origin, calls) {
    while (tally.begun < calls) {
      seed = (seed * 48_271) % 2_147_483_647;
      const kind = KINDS[seed % KINDS.length];
      const url = `${origin}/${kind}/${tally.begun}`;
      const link = await call(url);
      if (link) await call(origin + link);
      // A careless collector asks again.
      if (kind === 'wall') await call(url);
    }
  }

  return async (calls) => {
    // The first site is denied whole. A caller of its own would never wait, and so make most of the calls.
    const [denied, ...open] = origins;
    await call(`${denied}/page/0`);
    await Promise.all(open.flatMap((origin) => Array.from({ length: CALLERS_PER_SITE }, () => collect(origin, calls))));
    return tally;
  };
}
