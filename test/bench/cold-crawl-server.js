import { createServer } from 'node:https';
import { gzipSync } from 'node:zlib';
import { serveParent } from '../support/child-server.js';
import { TLS } from '../support/tls.js';
import { realPagesOf } from './real-pages.js';

const ORIGINS = 500;
const rules = Array.from({ length: 50 }, (_, index) => `Disallow: /section${index}/private`);
const ROBOTS = gzipSync(`User-agent: *\n${rules.join('\n')}`);
const PAGE = gzipSync(realPagesOf(20_000)[0]);

let connections = 0;

function respond({ url }, response) {
  const [type, body] = url === '/robots.txt' ? ['text/plain', ROBOTS] : ['text/html; charset=utf-8', PAGE];
  response
    .writeHead(200, { 'content-type': type, 'content-encoding': 'gzip', 'content-length': body.length })
    .end(body);
}

await serveParent(
  Array.from({ length: ORIGINS }, () =>
    createServer({ ...TLS, keepAliveTimeout: 60_000 }, respond).on('connection', () => connections++),
  ),
  () => ({ connections }),
);
