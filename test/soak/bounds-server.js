// Serves the folder in BOUNDS_FOLDER with the timeouts of a stock server, which hangs up on a slow reader.
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { serveParent } from '../support/child-server.js';

function* thenZeros(file) {
  yield file;
  while (true) yield Buffer.alloc(65_536);
}

const server = createServer(({ url }, response) => {
  if (url === '/robots.txt') return response.writeHead(404).end();
  const [name, way] = url.split('?');
  const file = readFileSync(join(process.env.BOUNDS_FOLDER, name));
  if (way === 'gzipped') response.setHeader('content-encoding', 'gzip').end(gzipSync(file));
  else if (way === 'zeros') pipeline(thenZeros(file), response, () => {});
  else response.end(file);
});

await serveParent([server]);
