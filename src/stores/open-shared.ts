import { isIP } from 'node:net';
import type { RobotsCache } from '../gate/files/shared-cache.js';
import type { Pacer } from '../pacing/shared.js';
import { someText } from '../support/expect.js';
import { describeError } from '../support/text.js';
import { unbracketed } from '../support/url.js';
import { requireWritable } from './atomic-file.js';
import { diskCache, diskPacer } from './disk.js';
import { cacheOver, pacerOver, type RunScript, scriptRunner } from './redis-scripts.js';

// Opens what `--cache` names: a folder, or a connection to Redis.

/** A connection that is silent for this long may be dead without our being told. */
const SILENCE_MS = 5000;

interface Connection {
  /** Resolves once it is connected. */
  runner: Promise<RunScript>;
  isOpen(): boolean;
  destroy(): void;
}

type Connect = (url: string) => Connection;

/** The name is a variable, so that a bundler leaves a peer alone that may not be installed. */
function importPeer<Module>(name: string): Promise<Module> {
  return import(/* webpackIgnore: true */ /* @vite-ignore */ name);
}

/** Neither client sends the server's name by itself, and a hosted Redis may need it to find the database. */
function tlsFor(url: string): { servername: string } | null {
  const { protocol, hostname } = new URL(url);
  return protocol === 'rediss:' && isIP(unbracketed(hostname)) === 0 ? { servername: hostname } : null;
}

async function throughNodeRedis(): Promise<Connect> {
  const { createClient } = await importPeer<typeof import('redis')>('redis');
  return (url) => {
    const client = createClient({
      url,
      socket: {
        reconnectStrategy: false,
        connectTimeout: SILENCE_MS,
        ...(tlsFor(url) && { tls: true, ...tlsFor(url) }),
      },
    });
    // Each failure reaches us through the command that it spoils.
    client.on('error', () => {}).unref();
    return {
      runner: client.connect().then(() => scriptRunner(client)),
      isOpen: () => client.isOpen,
      destroy: () => client.isOpen && client.destroy(),
    };
  };
}

async function throughIoredis(): Promise<Connect> {
  const { Redis } = (await importPeer<{ default: typeof import('ioredis') }>('ioredis')).default;
  return (url) => {
    const options = { lazyConnect: true, retryStrategy: () => null, connectTimeout: SILENCE_MS, disconnectTimeout: 0 };
    const client = new Redis(url, { ...options, ...(tlsFor(url) && { tls: { ...tlsFor(url) } }) });
    const runner = new Promise<RunScript>((resolve, reject) => {
      // `connect` rejects with "Connection is closed", and only the event says why.
      client.on('error', reject).on('connect', () => client.stream.unref());
      client.connect().then(() => resolve(scriptRunner(client)), reject);
    });
    return { runner, isOpen: () => client.status !== 'end', destroy: () => client.disconnect() };
  };
}

async function loadClient(): Promise<Connect> {
  for (const load of [throughNodeRedis, throughIoredis]) {
    try {
      return await load();
    } catch (error) {
      if (!(error as NodeJS.ErrnoException).code?.endsWith('MODULE_NOT_FOUND')) throw error;
    }
  }
  throw new Error('A redis:// cache needs a Redis client beside gated-fetch: run "npm install redis" (or ioredis)');
}

/** After a failover the connection leads to a replica, and a new one finds the new primary. */
function isDemoted(error: unknown): boolean {
  return /\bREADONLY\b/.test(describeError(error));
}

interface RedisLink {
  run: RunScript;
  close(): void;
}

/**
 * Connects when a command needs it, and again after a failure. The clients' own reconnecting runs on
 * timers, which would keep an idle program alive for as long as Redis is down.
 */
async function linkToRedis(url: string): Promise<RedisLink> {
  const connect = await loadClient();
  let current: Connection | null = null;
  const drop = (connection: Connection | null): void => {
    if (current === connection) current = null;
    connection?.destroy();
  };
  const attempt: RunScript = async (...command) => {
    if (!current?.isOpen()) current = connect(url);
    const connection = current;
    const watchdog = setTimeout(drop, SILENCE_MS, connection).unref();
    try {
      const runner = await connection.runner.catch((error) => {
        drop(connection);
        throw error;
      });
      return await runner(...command);
    } catch (error) {
      if (isDemoted(error)) drop(connection);
      throw error;
    } finally {
      clearTimeout(watchdog);
    }
  };
  const run: RunScript = (...command) =>
    attempt(...command).catch((error) => (isDemoted(error) ? attempt(...command) : Promise.reject(error)));
  return { run, close: () => drop(current) };
}

export interface Shared {
  cache: RobotsCache;
  pacer?: Pacer;
  /** Call it after the gate's own `close`. A program that never calls it still exits. */
  close(): Promise<void>;
}

/** Two letters or more, since `C:/cache` is a folder. */
const LOOKS_LIKE_URL = /^(?:rediss?:|[a-z][a-z\d+.-]+:\/\/)/i;

async function openRedis(spec: string): Promise<Shared> {
  const url = URL.parse(spec);
  if (!url?.hostname || !/^rediss?:$/.test(url.protocol) || !/^\/?\d*$/.test(url.pathname)) {
    // The text is not quoted, since it may hold a password.
    throw new TypeError('Invalid cache: expected a folder, or a URL such as redis://host:6379/0 or rediss://host');
  }
  const { run, close } = await linkToRedis(url.href);
  return { cache: cacheOver(run), pacer: pacerOver(run), close: async () => close() };
}

/** A folder that cannot be written, such as a read-only one, still serves as a cache. */
function openFolder(dir: string): Shared {
  const shared = { cache: diskCache(dir), close: async () => {} };
  try {
    requireWritable(dir);
    return { ...shared, pacer: diskPacer(dir) };
  } catch (error) {
    const message = `The cache's folder cannot hold the pacing, so the gate paces on its own: ${describeError(error)}`;
    process.emitWarning(message, 'GatedFetchWarning');
    return shared;
  }
}

/** The cache and the pacer that `--cache` names: a folder, or a redis:// or rediss:// URL. */
export async function openShared(spec: string): Promise<Shared> {
  someText(spec, 'cache');
  return LOOKS_LIKE_URL.test(spec.trim()) ? openRedis(spec) : openFolder(spec);
}
