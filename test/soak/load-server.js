// Sites as people meet them, which judge for themselves what they are sent.
import assert from 'node:assert';
import { createSecureServer } from 'node:http2';
import { createServer } from 'node:https';
import { gzipSync } from 'node:zlib';
import { serveParent } from '../support/child-server.js';
import { TLS } from '../support/tls.js';
import { gapJudge } from './arrival-clock.js';
import { FORMATS, textOf } from './load-documents.js';
import { holdsAddress, OPTED_OUT, SITES } from './load-plan.js';

const GAP_MS = 50;
const PAUSE_S = 3;
/** A request may have been written before its sender had read the answer that asks for a pause. */
const IN_FLIGHT_MS = 2000;

const GZIP = { 'content-type': 'text/html', 'content-encoding': 'gzip' };
const ROBOTS = gzipSync(`User-agent: *\n# Ask wren@example.org\nDisallow: /closed\nCrawl-delay: ${GAP_MS / 1000}`);
const PAGE = gzipSync(`<p>${'The tide turns. '.repeat(120)}Write to wren@example.org</p>`);

const SENTENCE = 'The tide turns. Write to wren@example.org';
/** How many different addresses the links hold. */
const LISTS = 5000;

const DOCUMENTS = Object.fromEntries(Object.entries(FORMATS).map(([kind, { write }]) => [kind, write(SENTENCE)]));
// This shows that the search for addresses would find one in each kind of file.
for (const [kind, file] of Object.entries(DOCUMENTS)) assert(holdsAddress(textOf(file)), kind);

/** The ways in which a site asks for a pause, each as a status and headers. */
const PAUSES = {
  busy: () => [429, { 'retry-after': PAUSE_S }],
  'spent-github': () => [
    200,
    { 'x-ratelimit-remaining': 0, 'x-ratelimit-reset': Math.ceil(Date.now() / 1000) + PAUSE_S },
  ],
};

/** Searches draw on a bucket of their own. Sites name it as GitHub does, or as the IETF's draft does. */
const BUCKET = { requests: 2, ms: 5000 };
const BUCKET_HEADERS = [
  (left, ms) => ({
    'x-ratelimit-resource': 'search',
    'x-ratelimit-remaining': left,
    'x-ratelimit-reset': Math.ceil((Date.now() + ms) / 1000),
  }),
  (left, ms) => ({ ratelimit: `"search";r=${left};t=${Math.ceil(ms / 1000)}` }),
];

const seen = {
  requests: 0,
  http2: 0,
  forbidden: 0,
  denied: 0,
  dishonest: 0,
  shortGaps: 0,
  readLate: 0,
  pauses: 0,
  duringPause: 0,
  bucketsSpent: 0,
  overLimit: 0,
  besideSpentBucket: 0,
  optedOut: 0,
  returnsToWall: 0,
  linksGiven: 0,
  linksFollowed: 0,
  standIns: 0,
};
/** The last site wants a longer gap than it publishes, which shows that short gaps would be found. */
const control = { shortGaps: 0, readLate: 0 };

function createSite(index) {
  const judgeGap = index === SITES - 1 ? gapJudge(GAP_MS * 20, control) : gapJudge(GAP_MS, seen);
  const challenged = new Set();
  let pausedAt = -Infinity;
  let bucket = { left: 0, endsAt: -Infinity };

  function search(response, now) {
    if (now >= bucket.endsAt) bucket = { left: BUCKET.requests, endsAt: now + BUCKET.ms };
    if (bucket.left === 0) seen.overLimit++;
    else if (--bucket.left === 0) seen.bucketsSpent++;
    response.writeHead(200, { ...GZIP, ...BUCKET_HEADERS[index % 2](bucket.left, bucket.endsAt - now) }).end(PAGE);
  }

  function respond({ url, headers, httpVersion }, response) {
    const [kind, number] = [url.split('/')[1], url.split('/').at(-1)];
    if (index === 0 || kind === 'denied') seen.denied++;
    if (url.includes('withheld')) seen.standIns++;
    if (!headers['user-agent']?.includes('SoakBot')) seen.dishonest++;
    if (kind === 'robots.txt' && index % 5 === 0) return response.writeHead(301, { location: '/rules.txt' }).end();
    if (kind.endsWith('.txt')) return response.writeHead(200, GZIP).end(ROBOTS);

    seen.requests++;
    if (httpVersion === '2.0') seen.http2++;
    if (kind === 'closed') seen.forbidden++;
    if (challenged.has(url)) seen.returnsToWall++;
    const { earliest, latest } = judgeGap();
    if (earliest > pausedAt + IN_FLIGHT_MS && latest < pausedAt + PAUSE_S * 1000) seen.duringPause++;

    if (kind === 'search') return search(response, latest);
    if (bucket.left === 0 && latest < bucket.endsAt) seen.besideSpentBucket++;
    if (kind === OPTED_OUT.kind) {
      seen.optedOut++;
      return response.end(`The tide turns. ${OPTED_OUT.text}`);
    }
    if (kind === 'moved') return response.writeHead(302, { location: url.slice('/moved'.length) }).end();
    if (kind === 'overloaded') return response.writeHead(429).end();
    if (kind in PAUSES) {
      const [status, limits] = PAUSES[kind]();
      seen.pauses++;
      pausedAt = performance.now();
      return response.writeHead(status, { ...GZIP, ...limits }).end(PAGE);
    }
    if (kind in DOCUMENTS)
      return response.writeHead(200, { 'content-type': 'application/octet-stream' }).end(DOCUMENTS[kind]);
    if (kind === 'index') {
      seen.linksGiven++;
      const link = `/list/dev${number % LISTS}@example.org/${number}`;
      return response.writeHead(200, GZIP).end(gzipSync(`<a href="${link}">The tide turns.</a>`));
    }
    if (kind === 'list' && url.includes(`/dev${number % LISTS}@example.org/`)) seen.linksFollowed++;
    if (kind !== 'wall') return response.writeHead(200, GZIP).end(PAGE);
    challenged.add(url);
    response.writeHead(403, { 'cf-mitigated': 'challenge' }).end();
  }

  const server = index % 2 ? createSecureServer({ ...TLS, allowHTTP1: true }, respond) : createServer(TLS, respond);
  return Object.assign(server, { keepAliveTimeout: 60_000 });
}

await serveParent(
  Array.from({ length: SITES }, (_, index) => createSite(index)),
  () => ({ ...seen, control }),
);
