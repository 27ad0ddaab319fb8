import { IDENTITY_CHECKS } from '../identity/identity.js';
import type { Quota } from '../pacing/limits.js';
import type { RedactOptions } from '../redact/stand-ins.js';
import { aKey, anAddressOrDomain, aRedactOptions } from '../redact/stand-ins.js';
import { USES } from '../signals/types.js';
import type { Check } from '../support/expect.js';
import {
  aBoolean,
  aFunction,
  aNumber,
  anArrayOf,
  aString,
  aWholeNumber,
  checkFields,
  expecting,
  invalid,
  isRecord,
  MAX_TIMER_MS,
  oneOf,
  someText,
  withMethods,
} from '../support/expect.js';
import { isHttp, parseHttpUrl } from '../support/url.js';
import { anArchive } from './archive.js';
import type { Exemption, GateOptions } from './options.js';
import { anEntry } from './places.js';
import { isKeyPath, SIGNING_CHECKS } from './signing-key.js';

/** Reads an option from the text of a flag or a variable, and throws a `TypeError` that names it. */
type Parser = (text: string, name: string) => unknown;

function digits(expected: string): Parser {
  return (text, name) => {
    if (!/^\d+$/.test(text)) throw invalid(name, expected, text);
    return Number(text);
  };
}

const wholeNumber: Parser = digits('a whole number');
const milliseconds: Parser = digits('a whole number of milliseconds');

const onOrOff: Parser = (text, name) => {
  if (!/^(?:on|true|1|off|false|0)$/i.test(text)) throw invalid(name, 'on or off', text);
  return /^(?:on|true|1)$/i.test(text);
};

const words = (text: string): string[] => text.split(/[\s,]+/).filter(Boolean);

/** Reads `ORIGIN` or `ORIGIN=REASON`. Without a reason, it says where the origin was listed. */
export function exemptionIn(item: string, listedIn: string): Exemption {
  const [origin = '', ...rest] = item.split('=');
  return { origin: origin.trim(), reason: rest.join('=').trim() || `listed in ${listedIn}` };
}

/** Origins, apart by commas or spaces. One may be followed by `=` and a reason, up to the next origin. */
function exemptions(text: string, name: string): Exemption[] {
  return text.split(/[\s,](?=https?:\/\/)/i).flatMap((item) => {
    const { origin: origins, reason } = exemptionIn(item.replace(/[\s,]+$/, ''), name);
    return words(origins).map((origin) => ({ origin, reason }));
  });
}

/** URLs, apart by spaces or by a comma before the next. A URL may hold commas of its own. */
const spaced = (text: string): string[] => text.split(/,?\s+|,(?=https?:\/\/)/i).filter(Boolean);

/** Entries, apart by spaces or commas. A comma after a path's start is the path's own, unless a domain follows it. */
function places(text: string): string[] {
  const items = text.split(/\s+|,(?=https?:\/\/|[^\s/,.]+(?:\.[^\s/,.]+)+(?:[/,\s]|$)|\s|$)/i);
  return items.flatMap((item) => (item.includes('/') ? item : item.split(','))).filter(Boolean);
}

function quotas(text: string, name: string): Quota[] {
  return words(text).map((item) => {
    const [, origin, requests, perMs] = /^(.+)=(\d+)\/(\d+)$/.exec(item) ?? [];
    if (!origin) throw invalid(name, 'ORIGIN=N/MS, such as https://api.example.com=60/3600000', item);
    return { origin, requests: Number(requests), perMs: Number(perMs) };
  });
}

export interface OptionRow {
  check: Check;
  default?: unknown;
  /** As the command's help shows it. Its variable is `GATED_FETCH_` and the same name, less any `no-`. */
  flag?: string;
  /** Where the variable has another name. */
  variable?: string;
  help?: string;
  /** From the flag's or the variable's text. A flag that gives an array may be repeated. */
  parse?: Parser;
}

const DAY_MS = 24 * 60 * 60 * 1000;

/** A path is refused, because it would suggest a narrower effect than it has. */
const anOrigin: Check = expecting('an origin such as "https://example.com"', (value) => {
  const url = typeof value === 'string' ? URL.parse(value) : null;
  return url !== null && isHttp(url) && url.href === `${url.origin}/`;
});

const someOverrides: Check = (value, name) => {
  if (!isRecord(value)) throw invalid(name, 'an object with origins as its keys', value);
  for (const [origin, override] of Object.entries(value)) {
    anOrigin(origin, `key in ${name}`);
    if (typeof override === 'string' || override instanceof Uint8Array) continue;
    const field = `${name}[${JSON.stringify(origin)}]`;
    if (!isRecord(override)) throw invalid(field, "the file's text, or { status }", override);
    checkFields(override, field, { status: aNumber(200, 999) }, ['status']);
  }
};

export const aDispatcher: Check = withMethods('an undici dispatcher', 'dispatch');

function anObjectWith(fields: Record<string, Check>): Check {
  return (value, name) => checkFields(value, name, fields, Object.keys(fields));
}

const anExemption: Check = (value, name) =>
  typeof value === 'string'
    ? anOrigin(exemptionIn(value, name).origin, name)
    : anObjectWith({ origin: anOrigin, reason: someText })(value, name);

/** A store may be given by its folder or its URL, and the gate then opens it. */
function aPathOr(check: Check): Check {
  return (value, name) => (typeof value === 'string' ? someText : check)(value, name);
}

/** Text that is no PEM names the key's file, and the key is checked once that has been read. */
export const SIGNING_FIELDS: Record<string, Check> = {
  ...SIGNING_CHECKS,
  key: (value, name) => (isKeyPath(value) ? someText : SIGNING_CHECKS.key)(value, name),
};

const duration = { parse: milliseconds };
const aLimit: Check = (value, name) => value === Infinity || aWholeNumber(1)(value, name);
const limit = { check: aLimit, default: Infinity, parse: wholeNumber };
const entries = { check: anArrayOf(anEntry), parse: places };
const files = { check: aPathOr(anArrayOf(someText)), parse: (text: string) => [text] };
const toggle = { check: aBoolean, parse: onOrOff };

/** Every option of a gate: its check, its default, and how the command and the environment give it. */
export const OPTIONS: Readonly<Record<keyof GateOptions, OptionRow>> = {
  agent: { check: IDENTITY_CHECKS.agent, flag: '--agent <name>', help: 'who you are, as Name or Name/1.0' },
  contact: {
    check: IDENTITY_CHECKS.contact,
    flag: '--contact <url>',
    help: 'a URL or an address at which a site can reach you',
  },
  userAgent: {
    check: IDENTITY_CHECKS.userAgent,
    flag: '--user-agent <header>',
    help: 'the whole header, with your name in it',
  },
  provider: {
    check: IDENTITY_CHECKS.provider,
    flag: '--provider <name>',
    help: 'the AI provider that runs you: anthropic, openai or none',
  },
  providers: { check: IDENTITY_CHECKS.providers },
  providerGroupsReplaceStar: { check: IDENTITY_CHECKS.providerGroupsReplaceStar },
  tokens: {
    check: IDENTITY_CHECKS.tokens,
    flag: '--token <name>',
    variable: 'GATED_FETCH_TOKENS',
    help: 'a further crawler name to obey',
    parse: words,
  },
  access: {
    check: IDENTITY_CHECKS.access,
    default: 'recurring',
    flag: '--access <kind>',
    help: 'recurring, or one-off for a read that a person asked for',
  },
  uses: {
    check: anArrayOf(oneOf(USES)),
    default: [],
    flag: '--use <use>',
    help: `what the bodies are for: ${USES.join(', ')}`,
    parse: words,
  },
  acceptedLicenses: {
    check: anArrayOf((value, name) => [aString(value, name), parseHttpUrl(value, name)]),
    default: [],
    flag: '--accept-license <url>',
    help: 'an RSL licence whose terms you meet',
    parse: spaced,
  },
  allow: { ...entries, flag: '--allow <entry>', help: 'request only this domain, path or URL' },
  deny: { ...entries, flag: '--deny <entry>', help: 'never request this domain, path or URL' },
  allowFile: { ...files, flag: '--allow-file <file>', help: 'request only the places in this list' },
  denyFile: { ...files, flag: '--deny-file <file>', help: 'never request the places in this list' },
  verbatim: { ...entries, flag: '--verbatim <entry>', help: 'leave the bodies from this place as they were sent' },
  exempt: {
    check: anArrayOf(anExemption),
    flag: '--exempt <origin[=reason]>',
    help: 'a service that is not checked, paced or redacted',
    parse: exemptions,
  },

  minDelayMs: {
    ...duration,
    check: aNumber(0, MAX_TIMER_MS),
    default: 150,
    flag: '--min-delay <ms>',
    help: 'least gap between two requests to one host',
  },
  maxDelayMs: {
    ...duration,
    check: aNumber(0, Infinity),
    default: 60_000,
    flag: '--max-delay <ms>',
    help: 'longest wait for a site, past which a request is refused',
  },
  challengeTtlMs: {
    ...duration,
    check: aNumber(0, Infinity),
    default: DAY_MS,
    flag: '--challenge-ttl <ms>',
    help: 'how long a bot challenge closes a URL or a host',
  },
  maxPending: {
    ...limit,
    default: 6,
    flag: '--max-pending <n>',
    help: 'most requests to one host that await their answer',
  },
  maxRate: { ...limit, flag: '--max-rate <n>', help: 'most requests in any second, over all hosts' },
  maxRequests: { ...limit, flag: '--max-requests <n>', help: 'most requests in all' },
  maxBodyBytes: { ...limit, flag: '--max-size <bytes>', help: 'the largest body to accept' },
  timeoutMs: {
    ...limit,
    ...duration,
    check: aNumber(1, Infinity),
    flag: '--timeout <ms>',
    help: 'the deadline for a request and its body, from its turn',
  },
  paceBy: {
    check: oneOf(['host', 'domain']),
    default: 'host',
    flag: '--pace-by <unit>',
    help: 'what shares a queue: a host, or a whole domain',
  },
  quotas: {
    check: anArrayOf(anObjectWith({ origin: anOrigin, requests: aWholeNumber(1), perMs: aNumber(1, MAX_TIMER_MS) })),
    default: [],
    flag: '--quota <origin=n/ms>',
    help: 'at most n requests to an origin in so many ms',
    parse: quotas,
  },
  paceAfterRobots: {
    ...toggle,
    default: false,
    flag: '--pace-after-robots',
    help: 'count reading robots.txt for its own Crawl-delay',
  },

  robotsTimeoutMs: {
    ...duration,
    check: aNumber(1, MAX_TIMER_MS),
    default: 20_000,
    flag: '--robots-timeout <ms>',
    help: 'deadline for reading a robots.txt',
  },
  robotsTtlMs: { check: aNumber(0, DAY_MS), default: DAY_MS },
  robotsCacheBytes: { check: aWholeNumber(1), default: 128 * 1024 * 1024 },
  robotsOverrides: { check: someOverrides },
  dispatcher: { check: aDispatcher },
  fetch: { check: aFunction },
  publicOnly: { ...toggle, flag: '--public-only', help: 'connect to public addresses only' },
  signing: { check: (value, name) => checkFields(value, name, SIGNING_FIELDS, ['key', 'directory']) },
  cache: {
    check: aPathOr(withMethods('a folder, a redis:// URL, or a cache with get and set', 'get', 'set')),
    flag: '--cache <dir|url>',
    help: 'share robots.txt and the pacing, in a folder or at redis://…',
  },
  pacer: {
    check: withMethods(
      'a pacer with take, release, pause, remember and recall, such as redisPacer(client)',
      'take',
      'release',
      'pause',
      'remember',
      'recall',
    ),
  },

  onRecord: { check: aFunction },
  archive: {
    check: aPathOr(anArchive),
    flag: '--archive <dir>',
    help: 'keep a log, the bodies and each robots.txt in a folder',
  },
  label: { check: someText, flag: '--label <name>', help: "the run's name in the archive" },
  keepBodies: {
    check: oneOf(['always', 'if-permitted', 'never']),
    default: 'always',
    flag: '--keep-bodies <when>',
    help: 'which bodies the archive keeps: always, if-permitted or never',
  },
  revalidate: { ...toggle, default: false, flag: '--revalidate', help: "ask whether the archive's copy still holds" },
  replay: { check: aPathOr(anArchive), flag: '--replay <dir>', help: 'answer from an archive, with no network' },
  replayOrder: {
    check: oneOf(['latest', 'recorded']),
    default: 'latest',
    flag: '--replay-order <order>',
    help: 'which answers a replay gives to a repeated request: latest, or recorded for each in turn',
  },

  redact: {
    ...toggle,
    check: (value, name) => typeof value === 'boolean' || aRedactOptions(value, name),
    flag: '--no-redact',
    help: 'keep the addresses',
  },
};

/** The fields of `redact`, each of which has a flag and a variable of its own. */
export const REDACT_OPTIONS: Readonly<Record<Exclude<keyof RedactOptions, 'contentType'>, OptionRow>> = {
  placeholder: {
    check: aString,
    flag: '--placeholder <text>',
    help: 'what stands in for an address (default: email-withheld)',
  },
  pseudonymKey: { check: aKey, flag: '--pseudonym-key <secret>', help: 'give each address a stable pseudonym' },
  keep: { check: anArrayOf(anAddressOrDomain), flag: '--keep <address-or-domain>', help: 'spare it', parse: words },
  keepIdentifiers: { ...toggle, flag: '--keep-identifiers', help: 'spare Message-IDs and calendar UIDs' },
};

/** Settings that only flags and variables give: the parts of `signing`, and the settings file. */
export const TEXT_ONLY_OPTIONS: Readonly<Record<string, OptionRow>> = {
  signingKey: { check: someText, flag: '--signing-key <file>', help: 'sign each request with this key' },
  signingDirectory: {
    check: SIGNING_CHECKS.directory,
    flag: '--signing-directory <url>',
    help: 'the https origin that publishes the key',
  },
  signingForm: { check: SIGNING_CHECKS.form, flag: '--signing-form <form>', help: 'dictionary, or the earlier string' },
  config: { check: someText, flag: '--config <file>', help: 'a JSON file of these settings' },
};

export const GATE_CHECKS = Object.fromEntries(
  Object.entries(OPTIONS).map(([name, { check }]) => [name, check]),
) as Record<keyof GateOptions, Check>;
