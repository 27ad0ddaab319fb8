import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Archive } from '../archive/types.js';
import { type Configuration, gateFrom, openStores } from '../create-gate.js';
import {
  layeredValues,
  type OptionValues,
  optionsOf,
  parseOption,
  TEXT_OPTIONS,
  type TextOption,
} from '../gate/environment.js';
import type { GateOptions } from '../gate/options.js';
import type { Gate } from '../gate/types.js';
import { MAX_TIMER_MS } from '../support/expect.js';
import { proxyFromEnvironment } from '../transports/environment-proxy.js';

/** A command's flags, by commander's names. Those of the gate come from the table of options. */
export interface GateFlags {
  archive?: string;
  cache?: string;
  replay?: string;
  asOf?: string;
}

/** A flag parser for a whole number. */
export function wholeNumber(least: number, most: number = MAX_TIMER_MS): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= least && Number(text) <= most) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from ${least} to ${most}.`);
  };
}

/** A flag parser for a flag that may be given many times. */
export function repeated(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

function flagFor(option: TextOption): Option {
  const { flag, variable, help, default: preset } = option;
  const shown = Number.isFinite(preset) || typeof preset === 'string' ? `default: ${preset}; ` : '';
  const made = new Option(flag, `${help} (${shown}${variable})`).helpGroup('Options of the gate:');
  if (!made.required) return made;
  return made.argParser((text, earlier: unknown) => {
    const value = parseOption(option, text, made.long as string);
    return Array.isArray(earlier) ? earlier.concat(value) : value;
  });
}

const isReplay = ({ name }: TextOption): boolean => name === 'replay';

/** Adds the flags that every command with a gate shares, or those of the options in `names`. */
export function withGateFlags(command: Command, names?: readonly string[]): Command {
  for (const option of TEXT_OPTIONS) {
    // A command may give a flag such as `--timeout` a meaning of its own.
    const isOwn = command.options.some(({ long }) => long === option.flag.split(' ')[0]);
    if (!isOwn && (names?.includes(option.name) ?? !isReplay(option))) command.addOption(flagFor(option));
  }
  return command;
}

/** For the commands that can answer from an archive. `conflicts` names the command's own flags that cannot. */
export function replayFlag(...conflicts: string[]): Option {
  return flagFor(TEXT_OPTIONS.find(isReplay) as TextOption).conflicts(['archive', 'cache', ...conflicts]);
}

export function asOfFlag(): Option {
  return new Option('--as-of <date|run>', 'with --replay: the archive as it stood at an ISO date, or after a run');
}

/** The flags that were given, over the variables and the settings file. */
export function valuesOf(flags: GateFlags): OptionValues {
  const given: OptionValues = {};
  for (const { name, flag } of TEXT_OPTIONS) {
    const option = new Option(flag);
    const value = (flags as OptionValues)[option.attributeName()];
    // commander gives true for a `--no-…` flag that is absent.
    if (!(option.negate && value)) given[name] = value;
  }
  return layeredValues(given, process.env);
}

/** Gives `use` the options that the flags and the variables stand for, and afterwards frees whatever they opened. */
export async function usingGateOptions<T>(flags: GateFlags, use: (options: GateOptions) => Promise<T>): Promise<T> {
  const given = optionsOf(valuesOf(flags));
  if (flags.asOf !== undefined && given.replay === undefined) throw new TypeError('--as-of needs --replay');
  const dispatcher = await proxyFromEnvironment(process.env);
  const { options, close } = await openStores(given);
  try {
    if (flags.asOf !== undefined) options.replay = (options.replay as Archive).asOf(flags.asOf);
    return await use({ ...options, dispatcher });
  } finally {
    await Promise.all([close(), dispatcher?.destroy()]);
  }
}

/** Gives `use` a gate made from the flags and `extra`, and closes it afterwards. */
export function usingGate<T>(
  flags: GateFlags,
  { command, ...extra }: GateOptions & Pick<Configuration, 'command'>,
  use: (gate: Gate) => Promise<T>,
): Promise<T> {
  return usingGateOptions(flags, async (options) => {
    const gate = gateFrom({ options: { ...options, ...extra }, command });
    try {
      return await use(gate);
    } finally {
      await gate.close();
    }
  });
}
