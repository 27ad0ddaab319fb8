import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { Readable } from 'node:stream';
import { toStream } from '../http/body.js';
import type { HeaderMap } from '../http/message.js';
import { aBoolean, checkFields, someText } from '../support/expect.js';
import { HOOKS } from '../support/shared-symbols.js';
import { erase } from './erase.js';
import { filesOf, openContent, readContent, readHeaders } from './kept-files.js';
import {
  ArchiveError,
  asJson,
  createOnce,
  FORMAT,
  findManifest,
  LOG,
  MANIFEST,
  nullIfAbsent,
  readManifest,
} from './layout.js';
import { formatOfHeader, formatOfLog, HEADER_LINE } from './log.js';
import { OptOuts } from './opt-outs.js';
import { ArchiveReplay } from './replay.js';
import { describeRun } from './runs.js';
import { stepsFor } from './steps.js';
import type { Archive, ArchiveRow } from './types.js';
import { type Hooks, View } from './view.js';
import { Writer } from './writer.js';

// Opens or creates an archive's folder, and gives the public `Archive` for it.

export type { Archive, ArchiveRow, ArchiveRun, EraseOptions, EraseResult, Erasure, NearMiss } from './types.js';

export interface OpenArchiveOptions {
  /**
   * False makes a folder that is no archive an error, which suits a replay. Defaults to true.
   * @example createGate({ replay: await openArchive('evidence', { create: false }) })
   */
  create?: boolean | undefined;
}

/** The row may have been read before its erasure, and its files may still be there for another row. */
function isErased({ erasures }: View, { check }: ArchiveRow): boolean {
  return erasures.refresh().of(check) !== undefined;
}

async function* contentOf(view: View, row: ArchiveRow): AsyncIterable<Uint8Array> {
  const content = await readContent(view.dir, row);
  if (content) yield* toStream(openContent(content));
}

async function headersOf(view: View, row: ArchiveRow): Promise<HeaderMap | null> {
  return isErased(view, row) ? null : readHeaders(view.dir, row);
}

async function* reading<T>(dir: string, values: AsyncIterable<T>): AsyncIterable<T> {
  try {
    yield* values;
  } catch (error) {
    throw new ArchiveError('read', dir, error);
  }
}

function archiveOf(view: View): Archive {
  const { dir } = view;
  const hooks: Hooks = {
    view,
    startRun: (settings, facts) => {
      if (!view.isWhole)
        throw new TypeError('Invalid options.archive: the result of asOf() can only be read and replayed');
      const writer = new Writer(view, { ...describeRun(settings, view.salt), ...facts }, settings.redact);
      const optOuts = new OptOuts(dir, view.salt);
      return { writer, optOuts, steps: stepsFor(view, settings, optOuts) };
    },
    createReplay: (order) => new ArchiveReplay(view, order),
  };
  const archive: Archive = {
    dir,
    runs: () => reading(dir, view.runs()),
    rows: () => reading(dir, view.rows()),
    body: (row) =>
      filesOf(row).content && !isErased(view, row)
        ? Readable.from(reading(dir, contentOf(view, row)), { objectMode: false })
        : null,
    headers: (row) => headersOf(view, row).catch((error) => Promise.reject(new ArchiveError('read', dir, error))),
    asOf: (dateOrRun) => archiveOf(view.asOf(dateOrRun)),
    erase: (options) => erase(view, options),
  };
  return Object.defineProperty(archive, HOOKS, { value: hooks });
}

/** Makes the folder an archive, unless it is one. The manifest comes last, so a half-made one is made again. */
async function createIfAbsent(dir: string): Promise<void> {
  // The log is looked at first. Otherwise another process could create the archive and add a row in between, and its
  // log would seem to lack a manifest.
  const log = await stat(join(dir, LOG)).catch(nullIfAbsent);
  if (findManifest(dir)) return;
  if (log && (log.size > HEADER_LINE.length || !formatOfHeader(readFileSync(join(dir, LOG), 'utf8').trimEnd()))) {
    throw new Error(`the folder has a ${LOG} but no ${MANIFEST}`);
  }
  createOnce(dir, LOG, HEADER_LINE);
  createOnce(dir, MANIFEST, asJson({ format: FORMAT, salt: randomBytes(16).toString('hex') }));
}

/**
 * Opens a folder of evidence, for a gate's `archive` or `replay` option. A later run appends to it, and
 * so can several processes at once. It rejects if the archive is in a newer format.
 *
 * @example
 * const gate = createGate({ archive: await openArchive('evidence') });
 */
export async function openArchive(dir: string, options: OpenArchiveOptions = {}): Promise<Archive> {
  someText(dir, 'dir');
  checkFields(options, 'options', { create: aBoolean });
  const root = resolve(dir);
  try {
    if (options.create ?? true) await createIfAbsent(root);
    const { salt } = await readManifest(root);
    formatOfLog(root);
    return archiveOf(new View(root, salt));
  } catch (error) {
    throw new ArchiveError('open', dir, error);
  }
}
