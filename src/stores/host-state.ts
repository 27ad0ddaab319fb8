import type { PacerAnswer, PacerClaim } from '../pacing/shared.js';
import { isRecord } from '../support/expect.js';

// The rules of a shared turn, for the pacer on disk. Redis runs the same rules as Lua, in redis-scripts.ts.

/** The claim that has waited longest keeps its place if it asks again no more than this late. */
export const GRACE_MS = 250;
export const SHORTEST_POLL_MS = 5;

/** A site can name any number, and a store holds only so large a one. */
const LONGEST_DELAY_MS = 10 * 365 * 24 * 60 * 60 * 1000;

export function wholeMs(ms: number): number {
  return Math.min(Math.ceil(ms), LONGEST_DELAY_MS);
}

/** Times are in milliseconds since 1970, and 0 is never. */
export interface HostState {
  /** When the state was written. */
  now: number;
  /** The last request. */
  sentAt: number;
  gap: number;
  /** Who has the turn and has not yet sent. */
  holder: string;
  heldUntil: number;
  /** The claim that has waited longest, and since when. It goes next if it asks again before `nextUntil`. */
  nextOwner: string;
  nextSince: number;
  nextUntil: number;
  /** A Retry-After or a back-off. */
  pausedUntil: number;
  pause: number;
}

const TIMES = ['sentAt', 'heldUntil', 'nextSince', 'nextUntil', 'pausedUntil'] as const;
const NO_TIMES = { sentAt: 0, heldUntil: 0, nextSince: 0, nextUntil: 0, pausedUntil: 0 };
const UNKNOWN_HOST: HostState = { ...NO_TIMES, now: 0, gap: 0, holder: '', nextOwner: '', pause: 0 };

/** Folders of the form `hosts-v1` have these names for the fields. */
const STORED_NAMES: Readonly<Record<string, string>> = {
  nextOwner: 'heir',
  nextSince: 'heirSince',
  nextUntil: 'heirUntil',
};

export function toStored(state: HostState): object {
  return Object.fromEntries(Object.entries(state).map(([name, value]) => [STORED_NAMES[name] ?? name, value]));
}

/** Null if it is damaged. */
function fromStored(stored: unknown): HostState | null {
  if (!isRecord(stored)) return null;
  const fields = Object.keys(UNKNOWN_HOST).map((name) => [name, stored[STORED_NAMES[name] ?? name]] as const);
  const isSound = fields.every(([name, value]) => typeof value === typeof UNKNOWN_HOST[name as keyof HostState]);
  return isSound ? (Object.fromEntries(fields) as unknown as HostState) : null;
}

/** A damaged file may have recorded a request a moment ago, so it counts as one that was sent now. */
export function stateAt(now: number, file: unknown): HostState {
  const stored = fromStored(file);
  if (!stored) return { ...UNKNOWN_HOST, now, sentAt: file === undefined ? 0 : now };
  const state = { ...stored, now };
  // If the clock has been set back, no time counts as having passed.
  const setBackMs = Math.max(0, stored.now - now);
  for (const name of TIMES) if (state[name] > 0) state[name] -= setBackMs;
  return state;
}

export function pauseOf({ now, pausedUntil, pause }: HostState): { waitMs: number; retryAfterMs: number } {
  return pausedUntil > now ? { waitMs: pausedUntil - now, retryAfterMs: pause } : { waitMs: 0, retryAfterMs: 0 };
}

export function take(state: HostState, { owner, gapMs, leaseMs, waitedMs }: PacerClaim): PacerAnswer {
  const { now } = state;
  const held = state.heldUntil > now;
  if (held && state.holder === owner) {
    state.heldUntil = now + leaseMs;
    return { waitMs: 0 };
  }

  // A lease that ran out counts as a request sent at its end, since its holder may have sent one.
  const last = Math.max(state.sentAt, held ? 0 : state.heldUntil);
  const owed = Math.max(gapMs, state.gap);
  const since = now - waitedMs;
  const outranked = state.nextOwner !== owner && state.nextUntil > now && state.nextSince <= since;
  let waitMs = Math.max(last > 0 ? last + owed : 0, state.pausedUntil) - now;
  if (held || outranked) waitMs = Math.max(waitMs, Math.min(owed, GRACE_MS), SHORTEST_POLL_MS);

  if (waitMs > 0) {
    if (!outranked) Object.assign(state, { nextOwner: owner, nextSince: since, nextUntil: now + waitMs + GRACE_MS });
    return { waitMs, gapMs: owed, retryAfterMs: pauseOf(state).retryAfterMs };
  }
  Object.assign(state, { holder: owner, heldUntil: now + leaseMs, sentAt: last, gap: gapMs, nextUntil: 0 });
  return { waitMs: 0 };
}

export function release(state: HostState, { owner, gapMs }: PacerClaim, sent: boolean): void {
  if (state.holder === owner) state.heldUntil = 0;
  if (state.nextOwner === owner) state.nextUntil = 0;
  // `now` is rounded down to a millisecond, so one is added to keep the whole gap.
  if (sent) Object.assign(state, { sentAt: state.now + 1, gap: Math.max(gapMs, state.gap) });
}

export function pause(state: HostState, ms: number): void {
  if (state.now + ms >= state.pausedUntil) Object.assign(state, { pausedUntil: state.now + ms + 1, pause: ms });
}
