import { streamOf, watchStream } from '../http/body.js';
import type { GateRequest, GateResponse, Transport } from '../http/message.js';
import { Pacing } from '../pacing/pacing.js';
import { withDeadline, yieldToLoop } from '../support/async.js';
import { invalid } from '../support/expect.js';
import { LinkedList } from '../support/linked-list.js';
import { KEEPER } from '../support/shared-symbols.js';
import { wireUrl } from '../support/url.js';
import { authorize } from './authorize.js';
import type { Downloaded, DownloadOptions } from './download.js';
import { download } from './download.js';
import { cannotGate, isRefusal } from './errors.js';
import type {
  Authorization,
  AuthorizeOptions,
  Client,
  Exchange,
  Features,
  GateContext,
  Signals,
  SiteFileSource,
  Stores,
} from './exchange.js';
import { createExchange } from './exchange.js';
import { SiteFiles } from './files/site-files.js';
import { composePipeline, type Pipeline, runSteps } from './pipeline.js';
import { Recorder } from './recorder.js';
import type { Settings } from './settings.js';
import type { GateStats } from './types.js';

// The inside of a gate. Every client hands its requests to `Gatekeeper.send`.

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

/** A gate whose features are loaded, as its steps see it. */
class OpenGate implements GateContext {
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

  constructor({ settings, transport, closing }: Gatekeeper, features: Features) {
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

/** All that clients and tools may ask of a gate. */
export class Gatekeeper {
  readonly settings: Settings;
  /** The gate's own way out, for requests that no client carries. */
  readonly transport: Transport;
  /** Hears why a client's request got no response. */
  onFailure: ((error: unknown) => void) | null = null;
  private readonly closer = new AbortController();
  /** Aborts when the gate closes. */
  readonly closing: AbortSignal = this.closer.signal;
  private readonly features: Features | (() => Promise<Features>);
  private gate: OpenGate | null = null;
  private opening: Promise<OpenGate> | null = null;

  /** Features that a function gives are loaded when the gate is first used. */
  constructor(settings: Settings, transport: Transport, features: Gatekeeper['features']) {
    this.settings = settings;
    this.transport = transport;
    this.features = features;
    if (typeof features !== 'function') this.gate = new OpenGate(this, features);
  }

  /** Rejects if the stores cannot be opened. Every other method opens them too. */
  async open(): Promise<void> {
    if (!this.gate) await this.use(() => {});
  }

  /** Takes one request through the pipeline. A refusal rejects with `NotFetched`. */
  send(request: GateRequest, client: Client): Promise<GateResponse> {
    const response = this.use((gate) => gate.send(request, client));
    if (this.onFailure) response.catch(this.onFailure);
    return response;
  }

  /** Sends nothing, but a refusal is recorded and thrown as by `send`. */
  requireAllowed(request: GateRequest, client: Client): Promise<void> {
    return this.use(async (gate) => {
      if (!gate.stores.replay) await runSteps(gate.pipeline.admission, createExchange(request, client, gate));
    });
  }

  /** The dry run, which takes no permit and records no refusal. */
  authorize(url: URL, options: AuthorizeOptions): Authorization | Promise<Authorization> {
    const { url: restored } = this.settings.issued.restore(url.href);
    if (restored === url.href) return this.use((gate) => authorize(url, gate, options));
    return this.use(async (gate) => {
      const authorization = await authorize(new URL(restored), gate, options);
      // The true URL is judged, but the decision must not show its address.
      return { ...authorization, decision: { ...authorization.decision, url: wireUrl(url) } };
    });
  }

  /** A tool's own request. */
  download<T>(url: URL, options: DownloadOptions, read: (response: Downloaded) => Promise<T>): Promise<T> {
    return this.use((gate) => download(gate, url, options, read));
  }

  /** The sites' robots.txt and side files. */
  async siteFiles(): Promise<SiteFileSource> {
    return this.use((gate) => gate.files);
  }

  /** Whether a request to this origin would have to wait for its robots.txt. */
  lacksRobots(origin: string): boolean {
    return !this.gate?.files.cachedRobots(origin);
  }

  stats(): GateStats {
    const { gate } = this;
    return gate
      ? { ...gate.counts, ...gate.pacing.stats }
      : { fetched: 0, refused: 0, failed: 0, waiting: 0, hosts: [] };
  }

  /** Throws under `publicOnly`. A client calls it before it sends by a dispatcher or an agent whose addresses we cannot check. */
  requireUnguarded(way: string): void {
    if (!this.settings.addressGuard) return;
    throw cannotGate(
      `a request by ${way} under publicOnly, since that hides the address`,
      "Use the gate's own way out",
    );
  }

  /** Refuses what waits, stops what is under way, and waits for the records. It rejects if one was lost. */
  async close(): Promise<void> {
    this.closer.abort(Object.assign(new Error('The gate is closed'), { code: 'ERR_GATE_CLOSED' }));
    await (this.gate ?? (await this.opening?.catch(() => null)))?.close();
  }

  private use<T>(action: (gate: OpenGate) => T): T | Promise<Awaited<T>> {
    if (this.gate) return action(this.gate);
    this.opening ??= this.load().finally(() => {
      // After a failure, the next call tries again.
      this.opening = null;
    });
    return this.opening.then(action) as Promise<Awaited<T>>;
  }

  private async load(): Promise<OpenGate> {
    this.closing.throwIfAborted();
    this.gate = new OpenGate(this, typeof this.features === 'function' ? await this.features() : this.features);
    return this.gate;
  }
}

export function keeperOf(gate: unknown): Gatekeeper {
  const keeper = (gate as { [KEEPER]?: Gatekeeper } | null | undefined)?.[KEEPER];
  if (!keeper) throw invalid('gate', 'the result of createGate()', gate);
  return keeper;
}
