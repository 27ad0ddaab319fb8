import { access, constants, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { isatty } from 'node:tty';
import { type Command, InvalidArgumentError } from 'commander';
import type { Environment } from '../gate/environment.js';
import { keeperOf } from '../gate/gatekeeper.js';
import type { Gate } from '../gate/types.js';
import { findSandbox, type Sandbox } from '../proxy/bubblewrap.js';
import { wrapGit } from '../proxy/client-settings.js';
import { cleanUpIfKilled, inheritedDescriptors, PASSED_SIGNALS, type Running, start } from '../proxy/command.js';
import { parseDirectHost } from '../proxy/diversion.js';
import { planNetwork, startIsolated } from '../proxy/isolate.js';
import { openProxy } from '../proxy/open-proxy.js';
import { Summary } from '../proxy/summary.js';
import { fileError, writeAtomically } from './files.js';
import { asOfFlag, type GateFlags, replayFlag, usingGate, valuesOf, wholeNumber, withGateFlags } from './gate-flags.js';
import { EXIT, exitWith, showWaits, toJson, warn } from './output.js';

// `gated-fetch run`: starts a proxy, runs a command behind it, and says what became of its requests.

/** A terminal sends these to the command as well, and a second Ctrl-C makes many programs skip their clean-up. */
const FROM_KEYBOARD: readonly NodeJS.Signals[] = ['SIGINT', 'SIGQUIT'];

/** Waits for the command. Until it ends, signals are its to deal with, and the gate stays open. */
async function passingSignals({ kill, exited }: Running): Promise<number> {
  const pass = (signal: NodeJS.Signals): void => {
    if (!(isatty(0) && FROM_KEYBOARD.includes(signal))) kill(signal);
  };
  const usual = new Map(PASSED_SIGNALS.map((signal) => [signal, process.listeners(signal)]));
  // Each is added before the other is removed, so that no signal finds the process without a listener.
  for (const [signal, listeners] of usual) {
    process.on(signal, pass);
    for (const listener of listeners) process.off(signal, listener);
  }
  try {
    return await exited;
  } finally {
    for (const [signal, listeners] of usual) {
      for (const listener of listeners) process.on(signal, listener);
      process.off(signal, pass);
    }
  }
}

interface RunFlags extends GateFlags {
  direct?: string[];
  port?: number[];
  isolate: boolean;
  reportOnly?: boolean;
  summary?: string;
}

/**
 * Given these, a gate inside the command would write to the run's archive, take each shared turn twice, or refuse
 * the proxy for its private address. The keys are secrets that the command has no use for.
 */
const FOR_THE_OUTER_GATE =
  /^GATED_FETCH_(?:ARCHIVE|REPLAY(?:_ORDER)?|CACHE|LABEL|KEEP_BODIES|REVALIDATE|PSEUDONYM_KEY|CONFIG|SIGNING_.*|PUBLIC_ONLY)$/;

function inheritedVariables(): Environment {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !FOR_THE_OUTER_GATE.test(name)));
}

/** A wrong path must show before a night's work, not after it. */
async function requireWritable(path: string): Promise<void> {
  const existing = await stat(path).catch(() => null);
  if (existing?.isDirectory()) throw new Error(`Cannot write ${path}: it is a folder`);
  await access(existing ? path : `${dirname(path)}/.`, constants.W_OK).catch((error) => {
    throw fileError('write', path, error);
  });
}

/** What is settled before the gate opens. */
interface Launch {
  argv: string[];
  descriptors: number[];
  /** The files that the command must not read. */
  secrets: string[];
  sandbox: Sandbox | null;
}

async function runBehind(gate: Gate, launch: Launch, flags: RunFlags, summary: Summary): Promise<number> {
  const { argv, descriptors, secrets, sandbox } = launch;
  const keeper = keeperOf(gate);
  if (flags.direct && keeper.settings.addressGuard)
    throw new TypeError('--public-only cannot be used with --direct, whose hosts are reached whatever their address');
  const listed = (flags.direct ?? []).flatMap((entry) => parseDirectHost(entry) ?? []);
  const network = flags.isolate ? planNetwork(flags.port ?? [], listed) : null;
  const proxy = await openProxy(keeper, {
    isolated: flags.isolate,
    port: network?.proxyPort,
    direct: network?.direct ?? listed,
    onOutcome: (outcome) => summary.add(outcome),
  });
  const hideWaits = showWaits(gate);
  let dismiss: (() => void) | undefined;
  try {
    const env = { ...inheritedVariables(), ...proxy.env, ...wrapGit(proxy.url, proxy.folder) };
    const command = { argv, env, descriptors };
    const running = sandbox && network ? startIsolated(command, proxy, sandbox, network, secrets) : start(command);
    dismiss = cleanUpIfKilled(proxy.folder, running.pid);
    return await passingSignals(running);
  } finally {
    hideWaits();
    await proxy.close().finally(dismiss);
  }
}

/** The kernel refuses such a connection by itself, so the sandbox never learns of it. */
const UNCAUGHT_PORTS =
  'The command failed. If it could not connect to a service such as a local database, the sandbox can be why: ' +
  'name the service in --direct HOST:PORT, or an HTTP port in --port';

async function run(argv: string[], flags: RunFlags): Promise<void> {
  const secrets = [valuesOf(flags).signingKey].filter((path) => typeof path === 'string');
  const descriptors = inheritedDescriptors(secrets);
  if (flags.summary !== undefined) await requireWritable(flags.summary);
  const sandbox = flags.isolate ? await findSandbox() : null;
  const command = { program: argv[0] as string, isolated: flags.isolate, direct: flags.direct ?? [] };
  await usingGate(flags, { command }, async (gate) => {
    const summary = new Summary();
    const commandExitCode = await runBehind(gate, { argv, descriptors, secrets, sandbox }, flags, summary);
    const report = summary.toJSON();
    exitWith(commandExitCode || (report.refused > 0 && !flags.reportOnly ? EXIT.found : EXIT.ok));
    for (const line of summary.lines()) warn(line);
    if (sandbox && commandExitCode !== 0) warn(UNCAUGHT_PORTS);
    if (flags.summary !== undefined) await writeAtomically(flags.summary, [toJson({ commandExitCode, ...report })]);
  });
}

function hosts(text: string, earlier: readonly string[] = []): string[] {
  const listed = text.toLowerCase().match(/[^\s,]+/g);
  if (listed?.every(parseDirectHost)) return [...earlier, ...listed];
  throw new InvalidArgumentError(
    'Expected host names or addresses separated by commas, such as db.internal:5432,localhost.',
  );
}

function ports(text: string, earlier: readonly number[] = []): number[] {
  return [...earlier, wholeNumber(1, 65_535)(text)];
}

export function register(program: Command): void {
  const command = program
    .command('run')
    .description("run a program with its HTTP and HTTPS requests, and its children's, going through the gate")
    .usage('[options] -- <command...>')
    .argument('<command...>', 'the program and its arguments; no shell reads them')
    .option('--direct <host:port>', "one of the program's own services, which it reaches without the gate", hosts)
    .option('--port <n>', 'catch HTTP on this port too, beside 80 and 443', ports)
    .option('--no-isolate', 'run with no sandbox, so that a program that ignores proxies goes round the gate')
    .option('--report-only', 'exit 0 after a refusal; the request is refused all the same')
    .option('--summary <file>', 'write the summary there as JSON')
    .addOption(replayFlag())
    .addOption(asOfFlag())
    .passThroughOptions();
  withGateFlags(command).action(run);
}
