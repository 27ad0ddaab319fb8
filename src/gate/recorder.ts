import { Digest } from '../http/body.js';
import { ROBOTS_PATH } from '../robots/select.js';
import { LinkedList } from '../support/linked-list.js';
import { describeError, warnNow } from '../support/text.js';
import { wireUrl } from '../support/url.js';
import type { ArchiveWriter, Attachments, BodyDraft, RobotsAttachment } from './archive.js';
import { scrubText } from './scrub.js';
import type { Settings } from './settings.js';
import type { FetchRecord } from './types.js';

/** A record's fields, less those that keep their default when there is no body. */
export type RecordFields = Pick<FetchRecord, 'kind' | 'url' | 'method'> &
  Partial<Omit<FetchRecord, 'requestedAt'>> & { requestedAt: number };

/** The record of a request that is under way. */
export interface UnwrittenRecord {
  /** Writes it now, as incomplete. */
  stop(): void;
}

/** One `exit` listener serves every gate, and keeps none alive that has nothing under way. */
const owingRecords = new Set<Recorder>();
let listening = false;

function stopAtExit(recorder: Recorder): void {
  owingRecords.add(recorder);
  if (listening) return;
  listening = true;
  process.on('exit', () => {
    for (const owing of owingRecords) owing.stopAll();
  });
}

/** A listener may well log its records, so it gets the stand-in that the caller asked for, and not the address. */
function asAsked(record: FetchRecord, askedAs: URL | undefined): FetchRecord {
  if (!askedAs) return record;
  const url = wireUrl(askedAs);
  return { ...record, url, decision: record.decision && { ...record.decision, url } };
}

/** Hands records to whoever takes them. */
export class Recorder {
  /** The first write to the archive that failed. */
  failure: Error | null = null;
  /** False if nobody takes records, and so nothing need be hashed. */
  readonly wanted: boolean;
  private readonly settings: Settings;
  private readonly archive: ArchiveWriter | null;
  private readonly unwritten = new LinkedList<UnwrittenRecord>();
  private readonly pending = new Set<Promise<void>>();

  constructor(settings: Settings, archive: ArchiveWriter | null) {
    this.settings = settings;
    this.archive = archive;
    this.wanted = settings.onRecord !== null || archive !== null;
  }

  /** Makes sure that a request gets its record, at `close` or at exit, until the returned function is called. */
  expect(record: UnwrittenRecord): () => void {
    const node = this.unwritten.push(record);
    stopAtExit(this);
    return () => {
      this.unwritten.remove(node);
      if (!this.unwritten.first) owingRecords.delete(this);
    };
  }

  /** Writes the records of all that is under way, as incomplete. */
  stopAll(): void {
    for (const record of this.unwritten.values) record.stop();
  }

  /** Throws if the archive cannot keep it. */
  record(fields: RecordFields, attachments: Attachments = {}): void {
    if (!this.wanted) return;
    const record = this.complete(fields);
    try {
      this.archiving(() => this.archive?.write(record, attachments));
    } finally {
      this.deliver(asAsked(record, attachments.request?.askedAs));
    }
  }

  /** A robots.txt from a cache or an override was not requested, but decisions rest on it, so the archive keeps it. */
  archiveRobots(robots: RobotsAttachment, server?: string): void {
    const { archive } = this;
    if (!archive) return;
    const { status, bytes, sha256, size } = robots.answer;
    const url = robots.origin + ROBOTS_PATH;
    const received = bytes && (sha256 ? { bytes: size ?? bytes.length, sha256 } : new Digest().update(bytes).value);
    const record = this.complete({ kind: 'robots', url, method: 'GET', requestedAt: Date.now(), status, received });
    this.archiving(() => archive.write(record, { robots, server }));
  }

  /** Undefined without an archive. */
  draftBody(): BodyDraft | undefined {
    return this.archive?.draftBody();
  }

  /** A failure stops the gate, as that of a record does. */
  append(draft: BodyDraft, bytes: Uint8Array): void {
    this.archiving(() => draft.write(bytes));
  }

  /** Waits for the listener and ends the run. It rejects if the archive lacks anything. */
  async flush(): Promise<void> {
    while (this.pending.size > 0) await Promise.all(this.pending);
    // A run that lost a row stays open, so that its log does not pass for whole.
    if (this.failure) throw this.failure;
    await this.archive?.prepareToClose();
    this.archiving(() => this.archive?.close());
  }

  private archiving(write: () => void): void {
    try {
      write();
    } catch (error) {
      // The caller may never read this body, nor call again.
      if (!this.failure) warnNow(describeError(error));
      this.failure ??= error as Error;
      throw error;
    }
  }

  private complete(fields: RecordFields): FetchRecord {
    return {
      kind: fields.kind,
      url: fields.url,
      method: fields.method,
      requestedAt: new Date(fields.requestedAt).toISOString(),
      status: fields.status ?? null,
      error: fields.error ?? null,
      decision: fields.decision ?? null,
      received: fields.received ?? null,
      kept: fields.kept ?? null,
      redaction: fields.redaction ?? (this.settings.createRedactor ? 'not-scanned' : 'off'),
      addressesWithheld: fields.addressesWithheld ?? 0,
      complete: fields.complete ?? true,
      waitedMs: fields.waitedMs ?? 0,
      waitedFor: fields.waitedFor ?? null,
      durationMs: fields.durationMs ?? null,
      ...(fields.keep && { keep: fields.keep }),
      ...(fields.revalidated && { revalidated: true }),
    };
  }

  private deliver(record: FetchRecord): void {
    const { onRecord } = this.settings;
    if (!onRecord) return;
    // A faulty listener must not fail a request that was made, nor go unnoticed.
    const delivery: Promise<void> = new Promise((resolve) => resolve(onRecord(record)))
      .catch((error) => process.emitWarning(scrubText(`onRecord failed: ${describeError(error)}`), 'GatedFetchWarning'))
      .then(() => void this.pending.delete(delivery));
    this.pending.add(delivery);
  }
}
