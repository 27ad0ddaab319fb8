import { HOOKS } from '../support/shared-symbols.js';
import type { ArchiveHandle, ArchiveWriter, Replay, ReplayOrder, RunCommand } from './archive.js';
import type { ArchiveSteps, Stores } from './exchange.js';
import type { GateOptions } from './options.js';
import type { Places } from './places.js';
import type { Settings } from './settings.js';

// Connects a gate to its archive, cache and pacer.

/** What an archive notes of a gate, beside its settings. */
export interface RunFacts {
  /** Whether it shared its pacing with other gates. */
  sharedPacer: boolean;
  /** Null unless `gated-fetch run` wrote it. */
  command: RunCommand | null;
}

export interface ArchiveHooks {
  startRun(
    settings: Settings,
    facts: RunFacts,
  ): { writer: ArchiveWriter; steps: ArchiveSteps; optOuts: Pick<Places, 'find'> };
  createReplay(order: ReplayOrder): Replay;
}

/** Takes an archive that has passed `anArchive`. */
export function hooksOf(archive: ArchiveHandle): ArchiveHooks {
  return (archive as ArchiveHandle & { [HOOKS]: ArchiveHooks })[HOOKS];
}

/** A replay makes no request, so these would do nothing. */
const NOT_WITH_REPLAY = ['archive', 'cache', 'pacer'] as const;

export function resolveStores(options: GateOptions, settings: Settings, command: RunCommand | null = null): Stores {
  const { archive, replay, cache = null, pacer = null } = options;
  const clash = replay && NOT_WITH_REPLAY.find((name) => options[name]);
  if (clash) throw new TypeError(`Invalid options.${clash}: it cannot be used with options.replay`);
  const run = archive && hooksOf(archive).startRun(settings, { sharedPacer: pacer !== null, command });
  if (run) settings.deny.optOuts = run.optOuts;
  return {
    archive: run?.writer ?? null,
    archiveSteps: run?.steps ?? { outer: [], inner: [] },
    replay: replay ? hooksOf(replay).createReplay(settings.replayOrder) : null,
    cache,
    pacer,
  };
}
