import type { Digest } from '../http/body.js';
import type { BodyStream, GateRequest, GateResponse, HeaderMap, ResponseHead, Transport } from '../http/message.js';
import type { Delay } from '../pacing/limits.js';
import type { Pacing } from '../pacing/pacing.js';
import type { Permit, RequestKind } from '../pacing/request.js';
import type { Pacer } from '../pacing/shared.js';
import type { Redactor } from '../redact/redactor.js';
import type { Keep, Statement } from '../signals/types.js';
import type { Deadline } from '../support/async.js';
import type { ArchiveWriter, KeptCopy, NotKept, Replay } from './archive.js';
import type { FileAnswer } from './files/cache.js';
import type { ParsedRobots } from './files/robots.js';
import type { RobotsCache } from './files/shared-cache.js';
import type { ParsedSideFile, SideFileKind } from './files/side-file.js';
import type { Recorder } from './recorder.js';
import type { Settings } from './settings.js';
import type { Decision } from './types.js';

// The types of the pipeline: what a client hands in, what a step is given, and what the steps learn.

/** How one request is to be sent and read, as its client tells the gate. */
export interface Client {
  transport: Transport;
  /** The same way out, for robots.txt and the side files. It sends nothing that belongs to this request. */
  sideTransport: Transport;
  /**
   * The server that is dialled, where it is not the one that the URL names: another origin under a Host header, or a
   * socket's path. Its robots.txt and side files count only for requests to the same server.
   */
  server?: string | undefined;
  /** Stops the request at any stage. The gate aborts it too, when it closes. */
  controller: AbortController;
  /** Defaults to `page`. */
  kind?: RequestKind | undefined;
  /** Its clock runs from the request's permit to the end of its body. The hops of one call share it. It replaces `timeoutMs`. */
  deadline?: Deadline | undefined;
  /** The user of a tool named this URL, so robots.txt is not asked. The request keeps this Crawl-delay. */
  named?: { crawlDelayMs: number } | undefined;
  /** The transport leads to another gate, which knows the stand-ins that it issued. */
  underAnotherGate?: boolean | undefined;
  /** A 304 has just failed to confirm the archive's copy, so the page is downloaded in full. */
  unconditional?: boolean | undefined;
  /** The body must be decoded, even by a gate that would pass it as it came. */
  decodes?: boolean | undefined;
  /** True for a response whose body nobody will read, such as a redirect that is followed. */
  skipsBody?: ((head: ResponseHead) => boolean) | undefined;
  /** True for a body that redaction would break. It is not scanned, and a redacting archive keeps no copy. */
  verbatim?: ((head: ResponseHead) => boolean) | undefined;
}

/** How to get a site's files, if they are not at hand. */
export interface LookupOptions extends Pick<Client, 'server'> {
  /** Defaults to the gate's own. */
  transport?: Transport | undefined;
  /** Those of the request that needs the files. Its Authorization is used only while the anonymous limit is spent. */
  requestHeaders?: HeaderMap | undefined;
  /** Stops this caller's wait. A download that has begun goes on, for whoever asks next. */
  signal?: AbortSignal | undefined;
  /** The signal ends the download too, unless somebody else has asked for the file. */
  hangsUp?: boolean | undefined;
}

export interface AuthorizeOptions extends LookupOptions, Pick<Client, 'kind' | 'named' | 'underAnotherGate'> {
  /** The request's earlier authorization, whose robots.txt has expired. Its side files are not read again. */
  earlier?: Authorization | null | undefined;
  /** The gate has sent all that `maxRequests` allows. */
  spent?: boolean;
}

/** A decision, with what it rests on. */
export interface Authorization {
  decision: Decision;
  /** Null where the decision needed no robots.txt. */
  robots: ParsedRobots | null;
  /** What the site's files say about the use of the URL. Empty unless the gate obeys usage signals. */
  statements: readonly Statement[];
  /** The answer for a site's file that could not be read, where that is why the URL is refused. */
  unread?: FileAnswer | undefined;
}

/** What has become of one request. Each field has one writer, named beside it. */
export class Trace {
  /** `admit` */
  authorization: Authorization | null = null;
  /** `admit` */
  permit: Permit | null = null;
  /** `admit`: all its waits for a permit. */
  waited: Delay | null = null;
  /** `limitTime`: the clock of `timeoutMs`, which also runs while the redactor works. */
  deadline: Deadline | null = null;
  /** `transmit`: the request as it left, and when. */
  sent: { request: GateRequest; at: number } | null = null;
  /** `transmit`: the head as the site sent it, and the transport's own stream, if it gave one. */
  answer: { head: ResponseHead; at: number; source: BodyStream | null } | null = null;
  /** `hashRequest`: the digest of the request's body, once all of it has been sent. */
  requestSha256: string | null = null;
  /** `revalidate`: the archive's copy that a 304 confirmed, with its headers brought up to date. */
  copy: KeptCopy | null = null;
  /** `hashResponse`: the digest of the decoded, unredacted body. */
  received: Digest | null = null;
  /** `redact`: `verbatim` if the body had to pass as it came. */
  redactor: Redactor | 'verbatim' | null = null;
  /** `obeyPage`: what the page says about keeping it, and why no archive may. */
  page: { keep: Keep | null; notKept: NotKept | null } | null = null;
}

export interface SiteFileSource {
  /** Undefined unless it is in memory and has not expired. */
  cachedRobots(origin: string, server?: string): ParsedRobots | undefined;
  readRobots(origin: string, lookup?: LookupOptions): Promise<ParsedRobots>;
  cachedSideFile(kind: SideFileKind, page: URL): ParsedSideFile | undefined;
  /** The file holds for as long as `robots` does. `page` itself is never requested on the way. */
  readSideFile(kind: SideFileKind, page: URL, robots: ParsedRobots, lookup?: LookupOptions): Promise<ParsedSideFile>;
}

/** The steps that an archive adds to a gate's own. */
export interface ArchiveSteps {
  /** They come before `record`. */
  outer: readonly Step[];
  /** They come after `identify`, when the request has its permit. */
  inner: readonly Step[];
}

/** Where a gate keeps things, and what it shares with other gates. */
export interface Stores {
  archive: ArchiveWriter | null;
  archiveSteps: ArchiveSteps;
  replay: Replay | null;
  cache: RobotsCache | null;
  pacer: Pacer | null;
}

/** How a gate obeys usage signals. The code is in `src/uses`. */
export interface Signals {
  /** They come between `record` and `redact`. */
  steps: readonly Step[];
  /** Judges a URL that robots.txt's rules allow by the signals in its site's files. */
  authorize(
    url: URL,
    allowed: Decision,
    robots: ParsedRobots,
    gate: GateContext,
    options: AuthorizeOptions,
  ): Promise<Authorization>;
}

/** What a gate's options add to it. Each is loaded or opened only for a gate that uses it. */
export interface Features {
  stores: Stores;
  signals: Signals | null;
  /** They come last, when the request is as it will be sent. */
  signingSteps: readonly Step[];
}

/** The parts of a gate that its steps use. */
export interface GateContext {
  readonly settings: Settings;
  readonly stores: Stores;
  readonly signals: Signals | null;
  readonly recorder: Recorder;
  readonly pacing: Pacing;
  readonly files: SiteFileSource;
  /** How many more of its caller's requests the gate may send. Only `admit` changes it. */
  readonly budget: { left: number };
  /** The gate's own way out. */
  readonly transport: Transport;
  /** Aborts when the gate closes. */
  readonly closing: AbortSignal;
  /** True while only one request is under way. */
  readonly hasOneRequest: boolean;
  /** Takes a request through the whole pipeline. */
  send(request: GateRequest, client: Client): Promise<GateResponse>;
  throwIfStopped(signal?: AbortSignal): void;
}

/** One request on its way through the steps. */
export interface Exchange {
  readonly request: GateRequest;
  readonly client: Client;
  readonly gate: GateContext;
  readonly signal: AbortSignal;
  readonly trace: Trace;
  /** The origin is not checked, paced or redacted. */
  readonly exempt: boolean;
  readonly redacts: boolean;
  /** The gate redacts, but the user wants this place's bodies as they were sent. */
  readonly verbatim: boolean;
  /** False if the body can pass as it came, still compressed. */
  readonly readsBody: boolean;
}

/** Runs the steps below, and then the transport. A step that changes the request passes a new one. */
export type Next = (request?: GateRequest) => Promise<GateResponse>;

/** Does one job, before `next` or after it. */
export type Step = (exchange: Exchange, next: Next) => Promise<GateResponse>;

/** A download that the user has named is verbatim to its last hop. */
function isVerbatim({ url, redirects = [] }: GateRequest, { verbatim }: Settings): boolean {
  return verbatim.find(url) !== null || redirects.some((hop) => verbatim.find(new URL(hop)) !== null);
}

export function createExchange(request: GateRequest, client: Client, gate: GateContext): Exchange {
  const { settings, recorder } = gate;
  const exempt = client.kind !== 'robots' && settings.exempt.size > 0 && settings.exempt.has(request.url.origin);
  const redacts = settings.createRedactor !== null && !exempt;
  const verbatim = redacts && (client.kind ?? 'page') === 'page' && isVerbatim(request, settings);
  const readsBody =
    (!verbatim && (redacts || recorder.wanted)) ||
    settings.obeysSignals ||
    client.decodes === true ||
    settings.maxBodyBytes < Infinity;
  return {
    request,
    client,
    gate,
    signal: client.controller.signal,
    trace: new Trace(),
    exempt,
    redacts,
    verbatim,
    readsBody,
  };
}
