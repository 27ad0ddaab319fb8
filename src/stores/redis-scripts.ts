import type { RobotsCache } from '../gate/files/shared-cache.js';
import type { Pacer } from '../pacing/shared.js';
import { invalid } from '../support/expect.js';
import { GRACE_MS, SHORTEST_POLL_MS, wholeMs } from './host-state.js';

/** A client of node-redis or ioredis, version 5 or 6. Their own types would make both a dependency. */
export interface RedisClientLike {
  eval(...args: never[]): unknown;
}

/** Runs a Lua script. All that we ask of Redis goes this way, since a script is atomic. */
export type RunScript = (script: string, keys: string[], args: (string | number)[]) => Promise<unknown>;

export function scriptRunner(client: RedisClientLike): RunScript {
  if (typeof client?.eval !== 'function') throw invalid('client', 'a node-redis or ioredis client', client);
  const loose = client as { eval(...args: unknown[]): Promise<unknown> };
  const isIoredis = 'defineCommand' in client;
  return async (script, keys, args) =>
    isIoredis
      ? loose.eval(script, keys.length, ...keys, ...args)
      : loose.eval(script, { keys, arguments: args.map(String) });
}

/** A key of another type is a damaged entry, and so a miss. */
const GET = `
local value = redis.pcall('GET', KEYS[1])
return type(value) == 'string' and value or ''`;

const SET = `redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])`;

const LOCK = `
local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then return 0 end
if ARGV[2] == '0' then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2]) end
return 1`;

export function cacheOver(run: RunScript): RobotsCache {
  return {
    get: async (key) => String(await run(GET, [key], [])) || null,
    set: (key, value, ttlMs) => run(SET, [key], [value, Math.ceil(ttlMs)]),
    lock: async (key, owner, leaseMs) => Number(await run(LOCK, [key], [owner, Math.ceil(leaseMs)])) === 1,
  };
}

/** The number goes up when the state's form changes. */
const KEY_PREFIX = 'gated-fetch:pacer:1';
const EPOCH_KEY = `${KEY_PREFIX}:epoch`;

/**
 * A host's state is one hash, with the fields and the rules of `HostState`. Times are on the server's clock,
 * which all workers share.
 */
const PRELUDE = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local state = {}
local fields = redis.call('HGETALL', KEYS[1])
for i = 1, #fields, 2 do state[fields[i]] = fields[i + 1] end
local function get(name) return tonumber(state[name]) or 0 end
local function set(changes)
  for name, value in pairs(changes) do
    state[name] = value
    redis.call('HSET', KEYS[1], name, value)
  end
  -- A minute longer than it is needed, for a worker that comes with a longer gap.
  local needed = math.max(math.max(get('sentAt'), get('heldUntil')) + get('gap'), get('pausedUntil'), now)
  redis.call('PEXPIRE', KEYS[1], needed - now + 60000)
end
`;

const TAKE = `${PRELUDE}
local owner, gap, lease, since = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), now - ARGV[4]
local GRACE, SHORTEST_POLL, DAY = ${GRACE_MS}, ${SHORTEST_POLL_MS}, 86400000

-- A worker that knew another epoch shows that Redis lost its data. Any host may have been asked just before.
redis.call('HSETNX', KEYS[2], 'start', now)
redis.call('PEXPIRE', KEYS[2], DAY)
local epoch = tonumber(redis.call('HGET', KEYS[2], 'start'))
if ARGV[5] ~= '0' and tonumber(ARGV[5]) ~= epoch then redis.call('HSET', KEYS[2], 'lostAt', epoch) end
local lostAt = tonumber(redis.call('HGET', KEYS[2], 'lostAt')) or 0

local held = get('heldUntil') > now
if held and state.holder == owner then
  set({ heldUntil = now + lease })
  return { 0, 0, 0, epoch }
end

-- A lease that ran out counts as a request sent at its end, since its holder may have sent one.
local last = math.max(get('sentAt'), held and 0 or get('heldUntil'), lostAt)
local owed = math.max(gap, get('gap'))
local wait = math.max(last > 0 and last + owed or 0, get('pausedUntil')) - now
local outranked = state.nextOwner ~= owner and get('nextUntil') > now and get('nextSince') <= since
if held or outranked then wait = math.max(wait, math.min(owed, GRACE), SHORTEST_POLL) end

if wait > 0 then
  if not outranked then set({ nextOwner = owner, nextSince = since, nextUntil = now + wait + GRACE }) end
  return { wait, owed, get('pausedUntil') > now and get('pause') or 0, epoch }
end
set({ holder = owner, heldUntil = now + lease, sentAt = last, gap = gap, nextUntil = 0 })
return { 0, 0, 0, epoch }`;

const RELEASE = `${PRELUDE}
local owner, gap, sent = ARGV[1], tonumber(ARGV[2]), ARGV[3] == 'sent'
if state.holder == owner then set({ heldUntil = 0 }) end
if state.nextOwner == owner then set({ nextUntil = 0 }) end
-- The time is rounded down to a millisecond, so one is added to keep the whole gap.
if sent then set({ sentAt = now + 1, gap = math.max(gap, get('gap')) }) end`;

const PAUSE = `${PRELUDE}
local pause = tonumber(ARGV[1])
if now + pause >= get('pausedUntil') then set({ pausedUntil = now + pause + 1, pause = pause }) end`;

const RECALL = `${PRELUDE}
local left = math.max(0, get('pausedUntil') - now)
local reply = { left, left > 0 and get('pause') or 0 }
for i = 2, #KEYS do reply[i + 1] = redis.call('MGET', KEYS[i])[1] or '' end
return reply`;

function keyOf(host: string): string {
  return `${KEY_PREFIX}:host:${host}`;
}

function noteKeyOf(host: string, name: string): string {
  return `${keyOf(host)}/${name}`;
}

export function pacerOver(run: RunScript): Pacer {
  let knownEpoch = 0;
  return {
    async take({ host, owner, gapMs: ownGapMs, leaseMs, waitedMs }) {
      const args = [owner, wholeMs(ownGapMs), wholeMs(leaseMs), wholeMs(waitedMs), knownEpoch];
      const reply = (await run(TAKE, [keyOf(host), EPOCH_KEY], args)) as unknown[];
      const [waitMs, gapMs, retryAfterMs, epoch] = reply.map(Number) as [number, number, number, number];
      knownEpoch = epoch;
      // Our own gap comes back rounded up, and must not pass for a longer one.
      return { waitMs, gapMs: gapMs > wholeMs(ownGapMs) ? gapMs : undefined, retryAfterMs };
    },
    release: ({ host, owner, gapMs }, sent) =>
      run(RELEASE, [keyOf(host)], [owner, wholeMs(gapMs), sent ? 'sent' : 'withdrawn']),
    pause: (host, ms) => run(PAUSE, [keyOf(host)], [wholeMs(ms)]),
    remember: (host, name, text, ttlMs) => run(SET, [noteKeyOf(host, name)], [text, wholeMs(ttlMs)]),
    async recall(host, names) {
      const keys = [keyOf(host), ...names.map((name) => noteKeyOf(host, name))];
      const [waitMs, retryAfterMs, ...notes] = (await run(RECALL, keys, [])) as unknown[];
      const texts = notes.map((note) => String(note) || null);
      return { waitMs: Number(waitMs), retryAfterMs: Number(retryAfterMs), notes: texts };
    },
  };
}
