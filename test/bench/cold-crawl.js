// One page from each of 500 TLS origins, with no connection, TLS session or robots.txt from an earlier round.
import { createGate } from 'gated-fetch';
import robotsParser from 'robots-parser';
import { Agent } from 'undici';
import { startChildServer } from '../support/child-server.js';
import { compare } from './compare.js';

async function crawl(origins, atOnce, getPage) {
  const waiting = origins.values();
  const worker = async () => {
    for (const origin of waiting) await (await getPage(origin)).text();
  };
  await Promise.all(Array.from({ length: atOnce }, worker));
}

async function gated(origins, atOnce) {
  const gate = createGate();
  await crawl(origins, atOnce, (origin) => gate.fetch(`${origin}/page`));
  await gate.close();
}

async function byHand(origins, atOnce) {
  const dispatcher = new Agent();
  await crawl(origins, atOnce, async (origin) => {
    const [robotsUrl, url] = [`${origin}/robots.txt`, `${origin}/page`];
    const robots = robotsParser(robotsUrl, await (await fetch(robotsUrl, { dispatcher })).text());
    return robots.isAllowed(url, 'Bot') && fetch(url, { dispatcher });
  });
  await dispatcher.destroy();
}

export async function run() {
  const servers = await startChildServer(new URL('cold-crawl-server.js', import.meta.url));
  const origins = servers.origins.map((origin) => origin.replace('http:', 'https:'));
  await gated(origins, origins.length);
  console.log(`Connections for ${origins.length} origins at once: ${(await servers.report()).connections}`);
  for (const atOnce of [16, origins.length]) {
    await compare({
      title: `A cold crawl, ${atOnce} origins at a time, beside fetch with robots-parser`,
      rounds: 21,
      ours: () => gated(origins, atOnce),
      theirs: () => byHand(origins, atOnce),
    });
  }
  servers.stop();
}
