import http from 'node:http';
import { createServer } from 'node:https';
import { gzipSync } from 'node:zlib';
import { serveParent } from '../support/child-server.js';
import { TLS } from '../support/tls.js';
import { realPagesOf } from './real-pages.js';

const ROBOTS = `User-agent: *\n${Array.from({ length: 30 }, (_, index) => `Disallow: /closed${index}/`).join('\n')}`;
const ADDRESS = Buffer.from('<p>Write to wren@example.org</p>');
const HEADERS = { 'content-type': 'text/html; charset=utf-8', 'content-encoding': 'gzip' };

/** Most real pages hold no address. Each of ours gets one, since a page that must change costs more. */
const pagesOf = (kb) => realPagesOf(kb * 1000).map((page) => Buffer.concat([page, ADDRESS]));
const PAGES = new Map([
  ['/robots.txt', [gzipSync(ROBOTS)]],
  ...[2, 20, 60].map((kb) => [`/${kb}`, pagesOf(kb).map((page) => gzipSync(page))]),
]);
const PLAIN = pagesOf(1);

let served = 0;
const nextOf = (pages) => pages[served++ % pages.length];

/**
 * With `?late`, the head goes ahead of the body, as from a server that renders its pages as it sends them.
 * With `?new`, the body and the headers have never been sent before, so an archive has to write them.
 */
function respond({ url }, response) {
  const [path, way] = url.split('?');
  if (!PAGES.has(path)) return response.writeHead(404).end();
  const page = nextOf(PAGES.get(path));
  if (way === 'new') {
    const unique = Buffer.concat([page, gzipSync(`<!-- ${served} -->`)]);
    return response.writeHead(200, { ...HEADERS, etag: `"${served}"`, 'content-length': unique.length }).end(unique);
  }
  if (!way) return response.writeHead(200, { ...HEADERS, 'content-length': page.length }).end(page);
  response.writeHead(200, HEADERS).flushHeaders();
  setTimeout(() => response.end(page), 1);
}

function respondPlainly({ url }, response) {
  if (url === '/plain') response.setHeader('content-type', HEADERS['content-type']).end(nextOf(PLAIN));
  else response.writeHead(404).end();
}

await serveParent([createServer(TLS, respond), http.createServer(respondPlainly)]);
