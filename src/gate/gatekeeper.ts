import type { GateRequest, GateResponse, Transport } from '../http/message.js';
import { invalid } from '../support/expect.js';
import { KEEPER } from '../support/shared-symbols.js';
import type { Downloaded, DownloadOptions } from './download.js';
import { cannotGate } from './errors.js';
import type { Authorization, AuthorizeOptions, Client, Features, SiteFileSource } from './exchange.js';
import type { OpenGate } from './open-gate.js';
import type { Settings } from './settings.js';
import type { GateStats } from './types.js';

/** All that clients and tools may ask of a gate. Every client hands its requests to `send`. */
export class Gatekeeper {
  readonly settings: Settings;
  /** The gate's own way out, for requests that no client carries. */
  readonly transport: Transport;
  /** Hears why a client's request got no response. */
  onFailure: ((error: unknown) => void) | null = null;
  private readonly closer = new AbortController();
  /** Aborts when the gate closes. */
  readonly closing: AbortSignal = this.closer.signal;
  private readonly loadFeatures: () => Promise<Features>;
  private gate: OpenGate | null = null;
  private opening: Promise<OpenGate> | null = null;

  constructor(settings: Settings, transport: Transport, loadFeatures: () => Promise<Features>) {
    this.settings = settings;
    this.transport = transport;
    this.loadFeatures = loadFeatures;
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
    return this.use((gate) => gate.requireAllowed(request, client));
  }

  /** The dry run, which takes no permit and records no refusal. */
  authorize(url: URL, options: AuthorizeOptions): Authorization | Promise<Authorization> {
    return this.use((gate) => gate.authorize(url, options));
  }

  /** A tool's own request. */
  download<T>(url: URL, options: DownloadOptions, read: (response: Downloaded) => Promise<T>): Promise<T> {
    return this.use((gate) => gate.download(url, options, read));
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
    const [{ OpenGate }, features] = await Promise.all([import('./open-gate.js'), this.loadFeatures()]);
    this.gate = new OpenGate(this, features);
    return this.gate;
  }
}

export function keeperOf(gate: unknown): Gatekeeper {
  const keeper = (gate as { [KEEPER]?: Gatekeeper } | null | undefined)?.[KEEPER];
  if (!keeper) throw invalid('gate', 'the result of createGate()', gate);
  return keeper;
}
