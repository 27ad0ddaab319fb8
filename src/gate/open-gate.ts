import { streamOf, watchStream } from '../http/body.js';
import type { GateRequest, GateResponse, Transport } from '../http/message.js';
import { Pacing } from '../pacing/pacing.js';
import { withDeadline, yieldToLoop } from '../support/async.js';
import { LinkedList } from '../support/linked-list.js';
import { wireUrl } from '../support/url.js';
import { authorize } from './authorize.js';
import { type Downloaded, type DownloadOptions, download } from './download.js';
import { isRefusal } from './errors.js';
import type {
  Authorization,
  AuthorizeOptions,
  Client,
  Exchange,
  Features,
  GateContext,
  Signals,
  Stores,
} from './exchange.js';
import { createExchange } from './exchange.js';
import { SiteFiles } from './files/site-files.js';
import { composePipeline, type Pipeline, runSteps } from './pipeline.js';
import { Recorder } from './recorder.js';
import type { Settings } from './settings.js';

// The inside of a gate: its steps, and the state that they share. It is loaded at the gate's first use.

/** A request that is under way. */
interface InFlight {
  exchange: Exchange;
  response: Promise<GateResponse>;
}

/** How long `close` lets bodies that have wholly arrived be worked on. A large document can take minutes. */
const LONGEST_DRAIN_MS = 100;

/** Lets a body that has wholly arrived run to its end, unless its reader holds it up. */
async function drain({ exchange, response }: InFlight): Promise<void> {
  const { answer } = exchange.trace;
  if (!answer || (answer.source && !answer.source.complete)) return;
  const body = await response.then(
    ({ body }) => streamOf(body),
    () => null,
  );
  await yieldToLoop();
  if (!body?.readableFlowing || body.destroyed) return;
  await new Promise((resolve) => body.once('close', resolve).once('pause', resolve));
}

function outcomeOf(error: unknown, { trace }: Exchange): 'refused' | 'failed' {
  return isRefusal(error) || trace.authorization?.decision.allowed === false ? 'refused' : 'failed';
}

export class OpenGate implements GateContext {
  readonly settings: Settings;
  readonly stores: Stores;
  readonly signals: Signals | null;
  readonly transport: Transport;
  readonly closing: AbortSignal;
  readonly recorder: Recorder;
  readonly pacing: Pacing;
  readonly files: SiteFiles;
  readonly pipeline: Pipeline;
  readonly budget: { left: number };
  readonly counts = { fetched: 0, refused: 0, failed: 0 };
  private readonly inFlight = new LinkedList<InFlight>();

  constructor(
    { settings, transport, closing }: Pick<GateContext, 'settings' | 'transport' | 'closing'>,
    features: Features,
  ) {
    const { stores } = features;
    this.settings = settings;
    this.stores = stores;
    this.signals = features.signals;
    this.transport = transport;
    this.closing = closing;
    this.budget = { left: settings.maxRequests };
    this.recorder = new Recorder(settings, stores.archive);
    this.pacing = new Pacing(settings, stores.pacer);
    this.files = new SiteFiles(this);
    this.pipeline = composePipeline(settings, features, this.recorder.wanted);
  }

  get hasOneRequest(): boolean {
    return this.inFlight.size === 1;
  }

  send(request: GateRequest, client: Client): Promise<GateResponse> {
    const exchange = createExchange(request, client, this);
    const response = runSteps(client.kind === 'robots' ? this.pipeline.robots : this.pipeline.pages, exchange);
    const node = this.inFlight.push({ exchange, response });
    // `stats()` counts pages only, not robots.txt or side files.
    const count = (outcome: keyof OpenGate['counts'], change = 1): void => {
      if ((client.kind ?? 'page') === 'page') this.counts[outcome] += change;
    };
    const answered = ({ body }: GateResponse): void => {
      count('fetched');
      const stream = streamOf(body);
      const end = (): void => {
        this.inFlight.remove(node);
        if (!stream?.errored || stream.errored.name === 'AbortError') return;
        count('fetched', -1);
        count(outcomeOf(stream.errored, exchange));
      };
      if (!stream || stream.destroyed) end();
      else watchStream(stream, exchange.signal, () => stream.destroy(exchange.signal.reason), end);
    };
    response.then(answered, (error) => {
      this.inFlight.remove(node);
      count(outcomeOf(error, exchange));
    });
    return response;
  }

  async requireAllowed(request: GateRequest, client: Client): Promise<void> {
    if (!this.stores.replay) await runSteps(this.pipeline.admission, createExchange(request, client, this));
  }

  /** A URL with a stand-in is judged with its address put back, but the decision must not show that. */
  authorize(url: URL, options: AuthorizeOptions): Authorization | Promise<Authorization> {
    const { url: restored } = this.settings.issued.restore(url.href);
    if (restored === url.href) return authorize(url, this, options);
    return Promise.resolve(authorize(new URL(restored), this, options)).then((authorization) => ({
      ...authorization,
      decision: { ...authorization.decision, url: wireUrl(url) },
    }));
  }

  download<T>(url: URL, options: DownloadOptions, read: (response: Downloaded) => Promise<T>): Promise<T> {
    return download(this, url, options, read);
  }

  /** A gate whose archive has failed is stopped too, or it would make requests that leave no record. */
  throwIfStopped(signal?: AbortSignal): void {
    signal?.throwIfAborted();
    this.closing.throwIfAborted();
    if (this.recorder.failure) throw this.recorder.failure;
  }

  async close(): Promise<void> {
    const { reason } = this.closing;
    this.pacing.refuseAll(reason);
    await withDeadline(LONGEST_DRAIN_MS, () => Promise.all(this.inFlight.values.map(drain))).catch(() => {});
    this.recorder.stopAll();
    for (const { exchange } of this.inFlight.values) exchange.client.controller.abort(reason);
    await this.files.settled();
    await this.pacing.settled();
    await this.recorder.flush();
  }
}
