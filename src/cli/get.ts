import { setTimeout as sleep } from 'node:timers/promises';
import type { Command } from 'commander';
import { openArchive } from '../archive/index.js';
import { finishedUnder } from '../archive/resume.js';
import { asRefusal, NotFetched } from '../gate/errors.js';
import type { GateOptions } from '../gate/options.js';
import type { Gate } from '../gate/types.js';
import type { Chunks } from '../support/bytes.js';
import { counted, describeError } from '../support/text.js';
import { wireUrl } from '../support/url.js';
import { printBody, spool, writeAtomically } from './files.js';
import { asOfFlag, type GateFlags, replayFlag, usingGate, valuesOf, withGateFlags } from './gate-flags.js';
import { EXIT, exitWith, showWaits, sideBySide, warn } from './output.js';
import { gatherUrls, type UrlFlags, withUrls } from './url-list.js';

const PATIENCE_MS = 15_000;
const RETRY_MS = 500;

/** Waits for a shared pacer that is briefly away, as while Redis restarts. */
export class OutageWait {
  private readonly patienceMs: number;
  private failure: Error | null = null;

  constructor(patienceMs: number = PATIENCE_MS) {
    this.patienceMs = patienceMs;
  }

  /** Tries again while the pacer is unavailable. Once one request has waited in vain, the rest fail at once. */
  async retry<T>(request: () => Promise<T>): Promise<T> {
    let giveUpAt: number | undefined;
    while (!this.failure) {
      try {
        return await request();
      } catch (error) {
        if (!(error instanceof NotFetched && error.reason === 'pacer-unavailable')) throw error;
        giveUpAt ??= performance.now() + this.patienceMs;
        if (performance.now() < giveUpAt) await sleep(RETRY_MS);
        else this.failure ??= this.outage(error);
      }
    }
    throw this.failure;
  }

  /** The refusal's message ends with the cause, such as a wrong password. */
  private outage({ message }: NotFetched): Error {
    const cause = /unavailable( \(.*\))/.exec(message)?.[1] ?? '';
    return new Error(`the shared pacer is unavailable${cause}, and has been for ${this.patienceMs / 1000} s`);
  }
}

type Take<T> = (body: Chunks) => Promise<T>;

/** Deals with one URL's body. Resolves to undefined if the URL was refused or failed. */
export type Download = <T>(url: URL, take: Take<T>) => Promise<T | undefined>;

async function fetchBody<T>(gate: Gate, url: URL, take: Take<T>): Promise<T> {
  const response = await gate.fetch(url);
  if (response.status >= 400) {
    warn(`Status ${response.status} from ${response.url}`);
    exitWith(EXIT.found);
  }
  return take(response.body ?? []);
}

/** The result reports whatever goes wrong, so that the other URLs carry on. */
function downloadsBy(gate: Gate): Download {
  const outage = new OutageWait();
  showWaits(gate);
  return (url, take) =>
    outage
      .retry(() => fetchBody(gate, url, take))
      .catch((error) => {
        const refusal = asRefusal(error);
        warn(refusal?.message ?? `Failed ${wireUrl(url)}: ${describeError(error)}`);
        exitWith(refusal ? EXIT.found : EXIT.failed);
        return undefined;
      });
}

interface GetFlags extends GateFlags, UrlFlags {
  output?: string;
  resume?: boolean;
}

async function unfinished(urls: readonly string[], flags: GetFlags): Promise<string[]> {
  const { archive, label } = valuesOf(flags);
  if (typeof archive !== 'string' || typeof label !== 'string')
    throw new TypeError('--resume needs --archive and --label');
  const isFinished = await finishedUnder(await openArchive(archive), label);
  const rest = urls.filter((url) => !isFinished(new URL(url)));
  warn(`Resuming ${label}: skipping ${urls.length - rest.length} of ${urls.length} URLs`);
  return rest;
}

/** Bodies come out whole and in the order asked for. One whose turn has come is printed as it arrives. */
async function printAll(download: Download, urls: readonly string[]): Promise<void> {
  let printing = 0;
  const bodies = sideBySide(urls, (url, index) =>
    download(url, async (body) => (index === printing ? void (await printBody(body)) : spool(body, String(index)))),
  );
  for (const spooled of bodies) {
    await printBody((await spooled) ?? []);
    printing++;
  }
}

/** Says so if the file differs from what the site sent, since a checksum or a signature would no longer hold. */
async function save(url: URL, path: string, flags: GetFlags): Promise<void> {
  let withheld = 0;
  const onRecord: GateOptions['onRecord'] = (record) => {
    if (record.kind === 'page') withheld = record.addressesWithheld;
  };
  const saved = await usingGate(flags, { onRecord }, (gate) =>
    downloadsBy(gate)(url, (body) => writeAtomically(path, body).then(() => true)),
  );
  if (!saved || withheld === 0) return;
  const count = counted(withheld, 'address was', 'addresses were');
  warn(`${count} withheld from ${path}. Name its place with --verbatim for the file as the site sent it.`);
}

async function get(args: string[], flags: GetFlags): Promise<void> {
  const all = await gatherUrls(args, flags);
  const { output = '-' } = flags;
  if (output !== '-' && all.length > 1) throw new TypeError(`-o takes one URL, got ${all.length}`);
  const urls = flags.resume ? await unfinished(all, flags) : all;
  if (output === '-') await usingGate(flags, {}, (gate) => printAll(downloadsBy(gate), urls));
  else for (const url of urls) await save(new URL(url), output, flags);
}

export function register(program: Command): void {
  const command = program.command('get').description('print the pages that robots.txt allows, with addresses withheld');
  withUrls(command)
    .option('-o, --output <file>', 'write the body of one URL to a file')
    .option('--resume', 'skip the URLs that the archive already has whole under this label');
  withGateFlags(command).addOption(replayFlag()).addOption(asOfFlag()).action(get);
}
