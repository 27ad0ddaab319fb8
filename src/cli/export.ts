import { pipeline } from 'node:stream';
import { createGzip } from 'node:zlib';
import type { Command } from 'commander';
import { openArchive } from '../archive/index.js';
import { beginExport, type ExportDraft } from '../archive/leftovers.js';
import { viewOf } from '../archive/view.js';
import { warcRecords } from '../archive/warc.js';
import { counted } from '../support/text.js';
import { writeAtomically } from './files.js';
import { showProgress, warn } from './output.js';

async function exportArchive(dir: string, { warc, asOf }: { warc: string; asOf?: string }): Promise<void> {
  const archive = await openArchive(dir, { create: false });
  const view = viewOf(asOf === undefined ? archive : archive.asOf(asOf));
  let [records, leftOut] = [0, 0];
  async function* bytes(): AsyncIterable<Uint8Array> {
    for await (const record of warcRecords(view, () => leftOut++)) {
      showProgress(`${++records} records`);
      // Each record is compressed by itself, so that a reader can seek to it. An error comes out of the last stream.
      yield* /\.gz$/i.test(warc) ? pipeline(record, createGzip(), () => {}) : record;
    }
  }
  let draft: ExportDraft | undefined;
  const nameDraft = (folder: string): string => {
    draft = beginExport(view.dir, folder);
    return draft.name;
  };
  await writeAtomically(warc, bytes(), nameDraft).finally(() => draft?.forget());
  if (leftOut > 0)
    warn(`Left out ${counted(leftOut, 'request')} that only their bodies, which are not kept, tell apart`);
  // The file may be standard output.
  warn(`Wrote ${counted(records, 'record')} to ${warc}`);
}

export function register(program: Command): void {
  program
    .command('export')
    .description("write an archive's kept pages as WARC 1.1, without what was erased")
    .argument('<dir>')
    .requiredOption('--warc <file>', 'the file to write; a name that ends in .gz is gzipped by record')
    .option('--as-of <date|run>', 'export the archive as it stood at an ISO date, or after a run')
    .action(exportArchive);
}
