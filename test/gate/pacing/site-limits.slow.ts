import { describe } from 'vitest';
import { redisPacer } from '../../../src/stores/redis.js';
import { connect, startRedis } from '../../stores/redis-server.js';
import { keepsLimits, workers } from './keeps-limits.js';

describe('in gates that share Redis', () =>
  keepsLimits(async () => workers(redisPacer(await connect('redis', (await startRedis()).url)))));
