import { HOOKS } from '../support/shared-symbols.js';
import type { ArchiveHandle, ArchiveWriter, Replay, ReplayOrder, RunCommand } from './archive.js';
import type { ArchiveSteps, Stores } from './exchange.js';
import type { RobotsCache } from './files/shared-cache.js';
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
  /** Null unless it signed its requests. */
  signing: { keyId: string; directory: string } | null;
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

/** A gate's options, once the stores that they name by a path are open. */
export interface OpenOptions extends GateOptions {
  archive?: ArchiveHandle | undefined;
  replay?: ArchiveHandle | undefined;
  cache?: RobotsCache | undefined;
}

export function resolveStores(options: OpenOptions, settings: Settings, facts: Omit<RunFacts, 'sharedPacer'>): Stores {
  const { archive, replay, cache = null, pacer = null } = options;
  const run = archive && hooksOf(archive).startRun(settings, { sharedPacer: pacer !== null, ...facts });
  if (run) settings.deny.optOuts = run.optOuts;
  return {
    archive: run?.writer ?? null,
    archiveSteps: run?.steps ?? { outer: [], inner: [] },
    replay: replay ? hooksOf(replay).createReplay(settings.replayOrder) : null,
    cache,
    pacer,
  };
}
