import type { Filtered } from '../../http/body.js';
import { Digest, filterBody, watchStream } from '../../http/body.js';
import type { Body, GateResponse } from '../../http/message.js';
import { isRedirect } from '../../http/redirects.js';
import type { Redactor } from '../../redact/redactor.js';
import type { Keep, UsageSignal } from '../../signals/types.js';
import { yieldToLoop } from '../../support/async.js';
import { describeError } from '../../support/text.js';
import type { BodyDraft, NotKept } from '../archive.js';
import { BodyWithheld, NotFetched } from '../errors.js';
import type { Exchange, Step, Trace } from '../exchange.js';
import type { RecordFields, UnwrittenRecord } from '../recorder.js';
import type { FetchRecord } from '../types.js';

/** A fast socket gives megabytes at once, and to hash and write so much without a pause would stall the event loop. */
const BYTES_PER_PAUSE = 256 * 1024;

function redactorOf({ redactor }: Trace): Redactor | null {
  return redactor === 'verbatim' ? null : redactor;
}

function redactionOf({ redacts, trace }: Exchange): FetchRecord['redaction'] {
  if (!redacts) return 'off';
  return redactorOf(trace) ? 'scanned' : 'not-scanned';
}

/** Whether a copy may be kept. If no page came to say so, the site's files decide alone. */
function keepOf({ gate, trace }: Exchange): Keep | undefined {
  return gate.settings.keepBodies === 'never'
    ? { allowed: false, signal: null }
    : (trace.page?.keep ?? trace.authorization?.decision.keep);
}

function waitOf({ waited }: Trace): Pick<FetchRecord, 'waitedMs' | 'waitedFor'> {
  const waitedMs = Math.round(waited?.ms ?? 0);
  return { waitedMs, waitedFor: waited && waitedMs > 0 ? waited.cause : null };
}

function whyNotKept({ gate, trace }: Exchange): NotKept | null {
  if (gate.settings.keepBodies === 'never') return 'never';
  return trace.page?.notKept ?? (trace.redactor === 'verbatim' ? 'verbatim' : null);
}

/** The record of a request that was made. It is written once, however the request ends. */
class PendingRecord implements UnwrittenRecord {
  private readonly exchange: Exchange;
  /** Tells the recorder that it need not write this record at exit. */
  readonly forget: () => void;
  private kept: Digest | null = null;
  private draft: BodyDraft | undefined;
  private withheldBy: UsageSignal | null = null;
  private bytesSincePause = 0;
  private written = false;

  constructor(exchange: Exchange) {
    this.exchange = exchange;
    this.forget = exchange.gate.recorder.expect(this);
  }

  /** Hashes and archives the body as it passes. The record is written before the caller sees the end. */
  async watch(response: GateResponse): Promise<Body | null> {
    const { exchange } = this;
    const finish = (): void => this.write(!response.truncated, null);
    if (response.body === null) {
      finish();
      return null;
    }
    // An unredacted body that is all at hand has been hashed by `hashResponse`. A stream is hashed again, since it
    // may be cancelled with some of its bytes between the two steps.
    const isAsReceived = response.body instanceof Uint8Array && !redactorOf(exchange.trace);
    const digest = isAsReceived ? null : new Digest();
    this.kept = digest ?? exchange.trace.received;
    if (!whyNotKept(exchange) && !exchange.exempt && !this.written) this.draft = exchange.gate.recorder.draftBody();
    const copy = (chunk: Uint8Array): void => {
      if (this.written) return;
      if (this.draft) exchange.gate.recorder.append(this.draft, chunk);
      digest?.update(chunk);
    };
    const write = (chunk: Uint8Array): Filtered => {
      copy(chunk);
      return this.pauseAfter(chunk)?.then(() => chunk) ?? chunk;
    };
    const end = (chunk: Uint8Array): Filtered => {
      copy(chunk);
      const done = (): Uint8Array => {
        finish();
        return chunk;
      };
      return this.prepareDraft()?.then(done) ?? done();
    };
    const body = await filterBody(response.body, { write, end });
    if (body instanceof Uint8Array) return body;
    const stop = (error?: unknown): void => this.stop(error);
    watchStream(body, exchange.signal, () => stop(exchange.signal.reason), stop);
    return body.on('error', stop);
  }

  /** Writes the record as incomplete. It notes no error if the caller only cancelled the body. */
  stop(error?: unknown): void {
    const cancelled =
      error === undefined || (this.exchange.trace.answer && (error as Error | null)?.name === 'AbortError');
    if (error instanceof BodyWithheld) this.withheldBy = error.signal;
    try {
      this.write(false, cancelled ? null : describeError(error));
    } catch {
      // The recorder remembers a failed write, and the next request or `close` rejects with it.
    }
  }

  private pauseAfter(chunk: Uint8Array): Promise<void> | null {
    this.bytesSincePause += chunk.length;
    if (!this.draft || this.bytesSincePause < BYTES_PER_PAUSE) return null;
    this.bytesSincePause = 0;
    return yieldToLoop();
  }

  private prepareDraft(): Promise<void> | null {
    const { draft, kept } = this;
    return draft && kept && !this.written && !whyNotKept(this.exchange) ? draft.prepare(kept.value.sha256) : null;
  }

  private write(complete: boolean, error: string | null): void {
    const { gate, client, trace } = this.exchange;
    const { authorization, sent, answer, received, copy } = trace;
    this.forget();
    if (this.written || !sent || !authorization) return;
    this.written = true;
    const [{ decision }, head, keep] = [authorization, answer?.head, keepOf(this.exchange)];
    const fields: RecordFields = {
      kind: head && isRedirect(head) ? 'redirect' : 'page',
      url: decision.url,
      method: sent.request.method,
      requestedAt: sent.at,
      status: head?.status ?? null,
      error,
      decision,
      received: received?.value ?? null,
      kept: this.kept?.value ?? null,
      redaction: redactionOf(this.exchange),
      addressesWithheld: redactorOf(trace)?.withheld ?? 0,
      complete,
      ...waitOf(trace),
      durationMs: Date.now() - sent.at,
      ...(keep && { keep }),
      ...(copy && { ...copy.record, revalidated: true }),
    };
    const notKept = this.withheldBy ? 'withheld' : head && whyNotKept(this.exchange);
    if (notKept) this.draft?.discard();
    gate.recorder.record(fields, {
      headers: (copy ?? head)?.headers,
      body: this.draft,
      answeredAt: answer?.at,
      request: sent.request,
      server: client.server,
      requestSha256: trace.requestSha256,
      notKept,
      signal: this.withheldBy ?? keep?.signal,
    });
  }
}

/** Makes one record of each request and each refusal. A record that cannot be kept fails the request. */
export const record: Step = async (exchange, next) => {
  const { recorder } = exchange.gate;
  const pending = new PendingRecord(exchange);
  let response: GateResponse | undefined;
  try {
    response = await next();
    response.body = await pending.watch(response);
    return response;
  } catch (error) {
    const { trace, request, client } = exchange;
    const decision = trace.authorization?.decision;
    response?.socket?.destroy();
    if (decision?.allowed === false) {
      pending.forget();
      const fields = { url: decision.url, method: request.method, requestedAt: Date.now(), decision, ...waitOf(trace) };
      const retryAt = error instanceof NotFetched ? error.retryAt : null;
      recorder.record(
        { kind: 'refusal', ...fields },
        { retryAt, signal: decision.signal, request, server: client.server },
      );
    } else {
      pending.stop(error);
    }
    throw error;
  }
};
