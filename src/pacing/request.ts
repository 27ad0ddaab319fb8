import type { BodyStream, GateRequest, ResponseHead } from '../http/message.js';
import { accountOf, Route } from './buckets.js';
import type { Delay, QuotaWindow } from './limits.js';

// What the gate asks of the pacing, and what it gets.

/** What a request is for. The gate's own requests keep fewer limits than its caller's. */
export type RequestKind = 'page' | 'robots' | 'side-file';

export interface PermitRequest extends Pick<GateRequest, 'url' | 'method' | 'headers'> {
  kind: RequestKind;
  /** Null for a request that neither keeps a gap nor starts one. */
  gapMs: number | null;
  /** Its origin is exempt, so only quotas and `maxRate` bind it, and its answers hold nobody back. */
  exempt: boolean;
  redirected: boolean;
  /** It goes ahead of the requests that wait. */
  urgent: boolean;
  signal: AbortSignal;
}

/** Permission to send one request. */
export interface Permit {
  /** How long the request had to wait for it, and what chiefly for. Null if it did not wait. */
  waited: Delay | null;
  /** True if a pause, a challenge or a rate limit has come since it was given, and the request has not been sent. */
  readonly revoked: boolean;
  /** The request is going on the wire now. A further call moves that moment later. */
  sent(): void;
  answered(head: ResponseHead): void;
  /** The answer has begun, or none will come. Its socket counts for as long as `body` is arriving. */
  release(body?: BodyStream | null): void;
}

/** A request for a permit, with what the pacing has learned of it. */
export class PacedRequest {
  readonly request: PermitRequest;
  /** The user's quotas that it counts against. */
  readonly quotas: readonly QuotaWindow[];
  wasSent = false;
  answeredAt: number | null = null;
  // Most hosts publish no limits, so these are worked out only when they are needed.
  private knownAccount: string | undefined;
  private knownRoute: Route | undefined;

  constructor(request: PermitRequest, quotas: readonly QuotaWindow[]) {
    this.request = request;
    this.quotas = quotas;
  }

  get account(): string {
    this.knownAccount ??= accountOf(this.request);
    return this.knownAccount;
  }

  get route(): Route {
    this.knownRoute ??= new Route(this.request.method, this.request.url);
    return this.knownRoute;
  }
}
