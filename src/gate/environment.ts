import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { decodeText } from '../support/bytes.js';
import { checkFields, isRecord } from '../support/expect.js';
import { nearest, printable } from '../support/text.js';
import type { OptionRow } from './option-table.js';
import { GATE_CHECKS, OPTIONS, REDACT_OPTIONS, SIGNING_FIELDS, TEXT_ONLY_OPTIONS } from './option-table.js';
import type { GateOptions } from './options.js';
import { parsePlaceList } from './places.js';
import { isKeyPath, isPem, SIGNING_CHECKS, type SigningOptions } from './signing-key.js';

// Options that come as text. A flag or an option overrides a variable, and a variable the settings file.

export type Environment = Readonly<Record<string, string | undefined>>;

/** Options as flags and variables give them, by their names in the table. */
export type OptionValues = Record<string, unknown>;

export interface TextOption extends OptionRow {
  name: string;
  flag: string;
  variable: string;
}

function variableFor(flag: string): string {
  return flag
    .replace(/^--(?:no-)?(\S+).*/, 'GATED_FETCH_$1')
    .replaceAll('-', '_')
    .toUpperCase();
}

/** The options that have a flag and a variable. */
export const TEXT_OPTIONS: readonly TextOption[] = Object.entries({
  ...OPTIONS,
  ...REDACT_OPTIONS,
  ...TEXT_ONLY_OPTIONS,
}).flatMap(([name, { flag, ...row }]) =>
  flag ? { ...row, name, flag, variable: row.variable ?? variableFor(flag) } : [],
);

/** A wrong value throws a `TypeError` that names its `source`: the flag or the variable. */
export function parseOption({ parse = String, check }: OptionRow, text: string, source: string): unknown {
  const value = parse(text, source);
  check(value, source);
  return value;
}

/** `run` and `git` speak to their own processes by these. */
const INTERNAL_VARIABLE = /^GATED_FETCH_(?:RUN|GIT)(?:_|$)/;
const VARIABLES = TEXT_OPTIONS.map(({ variable }) => variable);
const warnedOf = new Set<string>();

/** A misspelt variable would leave a study without its archive or its deny list. */
function warnOfUnknownVariables(env: Environment): void {
  for (const name of Object.keys(env)) {
    if (!name.startsWith('GATED_FETCH_') || VARIABLES.includes(name) || INTERNAL_VARIABLE.test(name)) continue;
    if (warnedOf.has(name)) continue;
    warnedOf.add(name);
    process.emitWarning(
      printable(`Unknown variable ${name}. Did you mean ${nearest(name, VARIABLES)}?`),
      'GatedFetchWarning',
    );
  }
}

/** An empty variable counts as unset. */
function readVariables(env: Environment): OptionValues {
  warnOfUnknownVariables(env);
  const values: OptionValues = {};
  for (const option of TEXT_OPTIONS) {
    const { name, variable } = option;
    const text = env[variable];
    // A secret is taken to the letter, or one key would give two sets of pseudonyms.
    if (text?.trim()) values[name] = parseOption(option, name === 'pseudonymKey' ? text : text.trim(), variable);
  }
  return values;
}

/** A JWK, a part of a PEM file, or 32 bytes and more in base64 or hexadecimal. */
const LOOKS_LIKE_KEY = /[{\n]|PRIVATE KEY|^[\w+/-]{43,}=*$|(?:^|\/)[\w+-]{43,}=*$/;

function readFile(path: string, what: string): Buffer {
  try {
    return readFileSync(path);
  } catch (error) {
    // A key may have been given in place of its file's name, and must not be quoted.
    const name = LOOKS_LIKE_KEY.test(path) ? '(not the name of a file)' : path;
    throw new TypeError(`Cannot read ${what} ${name}: ${(error as NodeJS.ErrnoException).code}`);
  }
}

/** `expected` says what the file should have held, if it is not JSON. */
function parseJson(text: string, path: string, what: string, expected = 'JSON'): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the text, which may hold a secret.
    const position = /position (\d+)/.exec(String(error))?.[1];
    const where = position ? `, at line ${text.slice(0, Number(position)).split('\n').length}` : '';
    throw new TypeError(`Cannot read ${what} ${path}: it is not ${expected}${where}`);
  }
}

/** A relative path counts from `folder`, and a URL stays as it is. */
function withPathsFrom(folder: string, values: OptionValues): OptionValues {
  const locate = (path: unknown): unknown =>
    typeof path === 'string' && !/^\s*rediss?:|:\/\//i.test(path) ? resolve(folder, path) : path;
  const located = { ...values };
  for (const name of ['archive', 'replay', 'cache']) located[name] &&= locate(located[name]);
  return located;
}

/** The file's settings, by the names that flags have. Its paths count from its own folder. */
function readConfig(path: string): OptionValues {
  const config = parseJson(decodeText(readFile(path, 'the settings file')), path, 'the settings file');
  // The key may come from a variable or a flag, so the file need not give every part of `signing`.
  checkFields(config, path, { ...GATE_CHECKS, signing: (value, name) => checkFields(value, name, SIGNING_FIELDS) });
  const { signing, redact, ...values } = config as OptionValues;
  const { key, directory, form } = (signing ?? {}) as OptionValues;
  Object.assign(values, isRecord(redact) ? redact : { redact }, {
    signingKey: key,
    signingDirectory: directory,
    signingForm: form,
  });
  const locate = (file: unknown): string => resolve(dirname(path), String(file));
  for (const name of ['allowFile', 'denyFile']) values[name] &&= [values[name]].flat().map(locate);
  if (isKeyPath(key)) values.signingKey = locate(key);
  return withPathsFrom(dirname(path), values);
}

/** Lays values over others. A list of allowed places replaces the lower one in both its forms, so that it never widens. */
function overlay(lower: OptionValues, higher: OptionValues): OptionValues {
  const given = Object.fromEntries(Object.entries(higher).filter(([, value]) => value !== undefined));
  const allows = 'allow' in given || 'allowFile' in given;
  return { ...lower, ...(allows && { allow: undefined, allowFile: undefined }), ...given };
}

/** The values that were given, and those of the variables and the settings file for the rest. */
export function layeredValues(given: OptionValues, env: Environment): OptionValues {
  const variables = readVariables(env);
  const config = (given.config ?? variables.config) as string | undefined;
  const inherited = overlay(config === undefined ? {} : readConfig(config), variables);
  // A replay that is asked for outright writes and shares nothing, whatever the variables say.
  if (given.replay) Object.assign(inherited, { archive: undefined, cache: undefined });
  return overlay(inherited, given);
}

function listOf(entries: unknown, files: unknown): unknown {
  if (files === undefined) return entries;
  const listed = ([files].flat() as string[]).flatMap((file) => parsePlaceList(readFile(file, 'the list'), file));
  return [...((entries ?? []) as string[]), ...listed];
}

export function readSigningKey(path: string): SigningOptions['key'] {
  const text = decodeText(readFile(path, 'the signing key'));
  const key = isPem(text) ? text : parseJson(text, path, 'the signing key', 'PEM or JSON');
  SIGNING_CHECKS.key(key, `signing key in ${path}`);
  return key as SigningOptions['key'];
}

function signingOf({ signing, signingKey, signingDirectory, signingForm }: OptionValues): unknown {
  const parts = signing ?? { key: signingKey, directory: signingDirectory, form: signingForm };
  const { key, directory, form } = parts as OptionValues;
  if ((key ?? directory ?? form) === undefined) return undefined;
  if (!key || !directory) throw new TypeError('Signing needs both --signing-key and --signing-directory');
  return { key: isKeyPath(key) ? readSigningKey(key) : key, directory, form };
}

/** Puts the values together as a gate's options, and reads the lists and the key that they name. */
export function optionsOf(values: OptionValues): GateOptions {
  const entries = Object.entries(values).filter(([, value]) => value !== undefined);
  const options: OptionValues = Object.fromEntries(
    entries.filter(([name]) => name in OPTIONS && !name.endsWith('File')),
  );
  const redact = entries.filter(([name]) => name in REDACT_OPTIONS);
  if (redact.length > 0 && options.redact !== false) options.redact = Object.fromEntries(redact);
  return overlay(options, {
    allow: listOf(values.allow, values.allowFile),
    deny: listOf(values.deny, values.denyFile),
    signing: signingOf(values),
  });
}

/** The options that were given, and the variables and the settings file for all the others. */
export function withEnvironment(given: GateOptions, env: Environment): GateOptions {
  checkFields(given, 'options', GATE_CHECKS);
  // A store is opened at the gate's first use, by when the program may have changed its folder.
  const options = optionsOf(withPathsFrom('.', layeredValues({ ...given }, env)));
  // `redact` is one option, though its fields have a variable each.
  return given.redact === undefined ? options : { ...options, redact: given.redact };
}
