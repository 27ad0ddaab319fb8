// One bounded run of the load: node load-run.js CLIENT CALLS
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import https from 'node:https';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { buffer, text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { asNotFetched, createGate } from 'gated-fetch';
import { auditArchive, openArchive } from 'gated-fetch/archive';
import { gateAgents } from 'gated-fetch/http';
import { Agent } from 'undici';
import { startChildServer } from '../support/child-server.js';
import { TLS } from '../support/tls.js';
import { createCollector } from './load-collector.js';
import { textOf } from './load-documents.js';
import { denyList, holdsAddress, OPTED_OUT } from './load-plan.js';
import { CLI, scratchFolder, startCommand } from './processes.js';
import { megabytesInUse, report, reportFlat } from './report.js';

const AGENT = 'SoakBot/1.0';
const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

const [name, calls] = [process.argv[2], Number(process.argv[3])];
const servers = await startChildServer(new URL('load-server.js', import.meta.url));
const origins = servers.origins.map((origin) => origin.replace('http:', 'https:'));
const dir = scratchFolder();
const faults = [];
process.on('unhandledRejection', (error) => faults.push(String(error)));
process.on('warning', (warning) => warning.name === 'GatedFetchWarning' || faults.push(String(warning)));

/** A gate in this process. `clientOf` gives the function that asks it for a URL. */
async function inProcess(clientOf) {
  // On a busy machine, connections that expired between two requests would leave time only for handshakes.
  const dispatcher = new Agent({ keepAliveTimeout: 60_000, allowH2: true, connect: { ca: TLS.cert } });
  const archive = await openArchive(dir);
  const gate = createGate({ agent: AGENT, minDelayMs: 0, deny: denyList(origins), dispatcher, archive });
  const send = clientOf(gate);
  const get = (url) => send(url).catch((error) => (asNotFetched(error) ? null : Promise.reject(error)));
  return {
    collectUntil: createCollector(get, origins),
    megabytesInUse,
    close: () => gate.close().then(() => dispatcher.destroy()),
  };
}

/** An isolated `run`, with these flags before its command and these words before the command's `node`. */
function underRun(flags, prefix) {
  const denied = denyList(origins).flatMap((entry) => ['--deny', entry]);
  const gateFlags = ['--agent', AGENT, '--min-delay', '0', '--archive', dir, '--report-only', ...denied];
  const command = [...prefix, process.execPath, pathOf('load-command.js'), ...origins];
  const run = fork(CLI, ['run', ...gateFlags, ...flags, '--', ...command], {
    execArgv: ['--expose-gc', '--import', pathOf('memory-probe.js')],
    env: {
      PATH: process.env.PATH,
      PYTHON: process.env.PYTHON,
      NODE_EXTRA_CA_CERTS: pathOf('../../fixtures/tls/cert.pem'),
    },
    silent: true,
  });
  const ended = Promise.all([text(run.stderr), once(run, 'close')]);
  const lines = createInterface(run.stdout)[Symbol.asyncIterator]();
  return {
    async collectUntil(count) {
      run.stdin.write(`${count}\n`);
      const { value, done } = await lines.next();
      if (done) throw new Error(`run ended early: ${await ended}`);
      return JSON.parse(value);
    },
    async megabytesInUse() {
      run.send('memory');
      return (await once(run, 'message'))[0];
    },
    async close() {
      run.stdin.end();
      const [stderr, [code]] = await ended;
      if (code !== 0) faults.push(`run exited ${code}`);
      const isFault = (line) => holdsAddress(line) || /^\(node:\d+\) (?!GatedFetch)| Failed: /.test(line);
      faults.push(...stderr.split('\n').filter(isFault));
    },
  };
}

const CLIENTS = {
  fetch: () =>
    inProcess((gate) => async (url) => {
      const response = await gate.fetch(url);
      return { status: response.status, body: Buffer.from(await response.arrayBuffer()) };
    }),
  agents: () =>
    inProcess((gate) => {
      const agent = gateAgents(gate).https;
      return async (url) => {
        const response = await new Promise((resolve, reject) => https.get(url, { agent }, resolve).on('error', reject));
        return { status: response.statusCode, location: response.headers.location, body: await buffer(response) };
      };
    }),
  run: () => underRun([], []),
  // Without its NODE_OPTIONS the command knows of no proxy, so the sandbox has to catch its connections.
  'run-caught': () =>
    underRun(
      origins.flatMap((origin) => ['--port', new URL(origin).port]),
      ['env', '-u', 'NODE_OPTIONS'],
    ),
};

const client = await CLIENTS[name]();
const start = performance.now();
await client.collectUntil(Math.floor(calls / 5));
const early = await client.megabytesInUse();
const places = origins.flatMap((origin) => ['--match', `${origin}/${OPTED_OUT.kind}/`]);
const erasing = startCommand(['erase', dir, ...places, '--reason', 'The owners asked']).result;
const [erased] = await Promise.all([erasing, client.collectUntil(Math.floor(calls / 2))]);
const optedOutByThen = (await servers.report()).optedOut;
const tally = await client.collectUntil(calls);
const late = await client.megabytesInUse();
const seconds = (performance.now() - start) / 1000;
await client.close();
const seen = await servers.report();
servers.stop();

const zero = (title, count) => report(title, count, count === 0);
const some = (title, count) => report(title, count, count > 0);
const { begun, read, refused, failed } = tally;
report(
  `calls settled in ${seconds.toFixed(0)} s, of ${begun}`,
  `${read} read, ${refused} refused, ${failed} failed ${tally.firstFailure}`,
  read + refused === begun,
);
report('requests that the servers received, and of them by HTTP/2', `${seen.requests}, ${seen.http2}`);
zero('forbidden by robots.txt', seen.forbidden);
zero('on the deny list', seen.denied);
zero('without the honest User-Agent', seen.dishonest);
zero(`short gaps (${seen.readLate} more looked short because the server read late)`, seen.shortGaps);
some('short gaps found at the site that wants more than it says', seen.control.shortGaps);
report(
  `requests during ${seen.pauses} pauses that sites asked for`,
  seen.duringPause,
  seen.pauses > 0 && !seen.duringPause,
);
zero(`requests over a limit, with ${seen.bucketsSpent} buckets spent`, seen.overLimit);
some('other requests while a bucket was spent', seen.besideSpentBucket);
report('erase in mid-run', `exit ${erased.code} ${erased.stderr}`, erased.code === 0);
some('requests to those places until then', optedOutByThen);
zero('requests to them later', seen.optedOut - optedOutByThen);
zero('returns to a challenge', seen.returnsToWall);
report(
  `links with an address that led to their page, of ${seen.linksGiven}`,
  seen.linksFollowed,
  seen.linksFollowed > 0 && seen.linksFollowed === seen.linksGiven,
);
zero('stand-ins sent to a site', seen.standIns);
some('documents delivered', tally.documents);
zero('bodies that lost their text', tally.damaged);
zero('bodies with an address', tally.leaked);
report(
  "unhandled rejections, warnings of Node's, and faults of run",
  faults.slice(0, 3).join() || 0,
  faults.length === 0,
);
reportFlat('memory after a fifth, and at the end', early, late);

const paths = readdirSync(dir, { recursive: true }).map((path) => join(dir, path));
const files = paths.filter((path) => statSync(path).isFile());
const filesWith = (holds) => files.filter((path) => holds(textOf(readFileSync(path)))).length;
zero(`files with an address, of the archive's ${files.length}`, filesWith(holdsAddress));
zero(
  'files with a page that was erased',
  filesWith((text) => text.includes(OPTED_OUT.text)),
);
const { requests, findings } = await auditArchive(await openArchive(dir));
// A request can leave between the opt-out's date and the writing of its line, and the audit cannot place that one.
const unplaced = findings.filter(({ kind, message }) => kind === 'cannot-tell' && message.includes('under way when'));
const others = findings.filter((finding) => !unplaced.includes(finding));
report('requests that were under way at the opt-out', unplaced.length, unplaced.length <= origins.length);
report(
  `other findings of the audit of ${requests} requests`,
  JSON.stringify(others.slice(0, 3)),
  others.length === 0 && requests >= seen.requests,
);
process.send?.(seen.requests, () => process.disconnect());
