import { LRUCache } from 'lru-cache';
import { prepareTextRedaction } from '../redact/redactor.js';
import type { RedactOptions } from '../redact/stand-ins.js';
import {
  decodeRobots,
  editable,
  LINE,
  MAX_ROBOTS_BYTES,
  namesOfAgent,
  type RobotsRecord,
  readRecords,
} from '../robots/parse.js';
import { copyOf } from '../support/text.js';
import { percentDecode } from '../support/url.js';

// Takes secrets and addresses out of what the gate itself prints or stores: URLs, messages and robots.txt.

/** Stands in for a credential or a cookie's value. */
export const WITHHELD = 'withheld';

/** These mark a secret only as whole words of a name, so that `keyword` and `author` stay. */
const SECRET_WORD = /(?:^| )(?:sig|pass|pw|pwd|auth|oauth|sid|jwt|otp|pin|hmac|bearer|ticket|cookie2?)(?: |$)/;
/** These mark a secret anywhere in a name, once its separators are taken out. */
const SECRET_PART = new RegExp(
  [
    'token|secret|credential|signature|assertion|csrf|xsrf|pass(?:w|phrase|code)',
    'authori[sz]ation|authenticationinfo|sess(?:ion)?(?:id|key|$)',
    '(?:api|app|access|auth|private|subscription|license|consumer)key',
    '^(?:codeverifier|authcode|appid|saml(?:request|response))$',
  ].join('|'),
);

/** Services put any word before `key` (`wskey`, `rlkey`, `userkey`), so any such name is a secret unless `PLAIN_KEY` has it. */
const KEY = /key(?: |$)/;
const PLAIN_KEY = /(?:^| )(?:mon|don|tur|hoc|joc|whis|lac|mic|hot|(?:sort|partition|row|foreign) ?)key(?= |$)/g;
/** A paging token only marks a place in a list, and grants no access. */
const PAGING_TOKEN =
  /(?:^| )(?:(?:next|prev|previous) ?)?(?:page|paging|pagination|continuation|resumption|cursor|next|skip) ?token(?= |$)/g;
/** A country, a language, a currency or a class of goods. An OAuth code is long, and a one-time code has digits. */
const PLAIN_CODE = /^(?:[a-z]{1,5}|[a-z]{2,3}[-_][a-z]{2,4}|[a-z]{0,2}\d{1,3})$/i;

/** Whether the value under this name is a secret. For `code`, that depends on the value. */
function kindOfName(name: string): 'secret' | 'code' | 'plain' {
  const words = percentDecode(name)
    .toString()
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .toLowerCase()
    .replace(/[^a-z]+/g, ' ')
    .replace(PLAIN_KEY, '')
    .replace(PAGING_TOKEN, '');
  if (words.trim() === 'code') return 'code';
  return KEY.test(words) || SECRET_WORD.test(words) || SECRET_PART.test(words.replaceAll(' ', '')) ? 'secret' : 'plain';
}

/** Nearly every request has the same few names. */
const kindsOfNames = new LRUCache<string, ReturnType<typeof kindOfName>>({
  max: 500,
  memoMethod: (name) => kindOfName(name),
});

/** For query parameters and headers alike. */
export function isSecret(name: string, value: string): boolean {
  const kind = kindsOfNames.get(name) ?? kindsOfNames.memo(copyOf(name));
  return kind === 'code' ? !PLAIN_CODE.test(value) : kind === 'secret';
}

const USER_INFO = /(?<=(?:^|[\s:<"'=(])\/\/)[^\s/?#"<>]*@/g;
/** An error's text may quote a header of the request. */
const QUOTED_HEADER = /\b((?:authorization|cookie)["']?: |bearer (?!\w+=[^=\s]))\S.*/i;
const PARAMETER_NAME = /(?<=^|[?&;#\s,/])([\w.%[\]$-]{1,200})=/g;
const SECRET_VALUE = /"[^"]*"|[^&#\s"<>]*/y;
/** A value that may hold an escaped URL, with parameters or user info of its own. */
const ESCAPED_VALUE = /(?<==)[^=&#\s"<>]+/g;
const ESCAPED_SIGN = /%(?:25)*(?:3d|40)/i;
const DEEPEST_ESCAPE = 3;

function withoutSecretValues(text: string): string {
  let kept = '';
  let from = 0;
  for (const { 0: found, 1: name = '', index } of text.matchAll(PARAMETER_NAME)) {
    // With an empty value, every name that may hold a secret counts as one.
    if (index < from || !isSecret(name, '')) continue;
    const valueAt = index + found.length;
    SECRET_VALUE.lastIndex = valueAt;
    const value = SECRET_VALUE.exec(text)?.[0] ?? '';
    if (!isSecret(name, value)) continue;
    kept += text.slice(from, valueAt) + (value && WITHHELD);
    from = valueAt + value.length;
  }
  return kept + text.slice(from);
}

function withinEscapes(value: string, depth: number): string {
  if (!ESCAPED_SIGN.test(value)) return value;
  const plain = value.replace(/%[2-7][0-9a-f]/gi, decodeURIComponent);
  const clean = withoutCredentials(plain, depth + 1);
  return clean === plain ? value : encodeURIComponent(clean);
}

/** Takes user info and the values of key and token parameters out of a URL, or any text that may hold some. */
export function withoutCredentials(text: string, depth = 0): string {
  const clean = withoutSecretValues(text.replace(USER_INFO, '').replace(QUOTED_HEADER, `$1${WITHHELD}`));
  return depth < DEEPEST_ESCAPE ? clean.replace(ESCAPED_VALUE, (value) => withinEscapes(value, depth)) : clean;
}

/** Control characters would make the redactor take text for a binary file, so it sees the runs between them. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are the point
const TEXT_RUN = /[^\x00-\x08\x0a-\x1f\x7f]{5,}/g;

/** How a string stands for bytes. Node gives a header's value as `latin1`, with one character for each byte. */
type TextForm = 'utf8' | 'latin1';

/** Scrubs any text that is not a body. It works even where the caller has turned redaction off. */
export class Scrubber {
  /** How many addresses it has withheld so far. */
  withheld = 0;
  private readonly redact: ReturnType<typeof prepareTextRedaction>;

  constructor(options: RedactOptions) {
    this.redact = prepareTextRedaction(options);
  }

  /** Credentials go first, since a password before a host can look like an address. */
  text(text: string, form: TextForm = 'utf8'): string {
    return this.publicText(withoutCredentials(text), form);
  }

  /** For what a site publishes, where `?sid=*` is a pattern and no secret. */
  publicText(text: string, form: TextForm = 'utf8'): string {
    return text.replace(TEXT_RUN, (run) => this.withoutAddresses(run, form));
  }

  private withoutAddresses(run: string, form: TextForm): string {
    try {
      const { bytes, withheld } = this.redact(Buffer.from(run, form));
      this.withheld += withheld;
      return withheld === 0 ? run : bytes.toString(form);
    } catch {
      // It holds a document in a `data:` URL, which cannot be searched here.
      return WITHHELD;
    }
  }
}

/**
 * The parts of a message that are not searched for secrets: a quoted rule of robots.txt, where `?sid=*` is a pattern,
 * and the punctuation after a URL, which would else be withheld with the URL's last value.
 */
const NOT_SECRET = /("(?:dis)?allow: [^"]*"|(?=[:;,]\s)(?<==\S{0,2000})[:;,])/i;

let forMessages: Scrubber | undefined;

/** What a site publishes, with no address. In a rule, `?sid=*` is a pattern and no secret. */
export function scrubPublicText(text: string): string {
  forMessages ??= new Scrubber({});
  return forMessages.publicText(text);
}

/** A message with no secret of a URL in it, and no address. */
export function scrubText(message: string): string {
  const parts = message.split(NOT_SECRET).map((part, index) => (index % 2 === 0 ? withoutCredentials(part) : part));
  return scrubPublicText(parts.join(''));
}

/** The records on which a verdict or a delay can rest. */
function bindingRecords(bytes: Uint8Array): RobotsRecord[] {
  return readRecords(decodeRobots(bytes)).filter(({ kind, key }) =>
    kind === 'other' ? /^request.?rate$/i.test(key) : kind !== 'sitemap',
  );
}

function meaningOf(records: readonly RobotsRecord[]): string {
  return JSON.stringify(
    records.map(({ kind, value, line }) => [line, kind, kind === 'user-agent' ? namesOfAgent(value) : value]),
  );
}

/**
 * A robots.txt with the addresses outside its rules withheld. Each rule keeps its bytes and its line, so the copy
 * decides every URL as the original did.
 */
export function scrubRobots(bytes: Uint8Array, scrubber: Scrubber): Uint8Array {
  const { text, bytesPerUnit, encode } = editable(bytes);
  const form = bytesPerUnit === 1 ? 'latin1' : 'utf8';
  const records = bindingRecords(bytes);
  const recordByLine = new Map(records.map((record) => [record.line, record]));

  const rewrite = (scrub: (prose: string) => string): Buffer => {
    let line = 0;
    const rewriteLine = (_: string, content: string, ending: string): string => {
      const record = recordByLine.get(++line);
      const mark = line === 1 && content.startsWith('\ufeff') ? 1 : 0;
      const proseAt = record ? bindingLength(record, content) : mark;
      return content.slice(0, proseAt) + scrub(content.slice(proseAt)) + ending;
    };
    return encode(text.replace(LINE, rewriteLine));
  };

  const copy = rewrite((prose) => scrubber.publicText(prose, form));
  if (copy.equals(bytes)) return bytes;
  const sameRules = copy.length <= MAX_ROBOTS_BYTES && meaningOf(bindingRecords(copy)) === meaningOf(records);
  // Placeholders can push rules past the size limit. A `#` keeps an emptied line's CR from joining an LF.
  return sameRules ? copy : rewrite((prose) => prose && '#');
}

/** How much of a line must stay: up to its comment, or to the space after an agent's name. */
function bindingLength({ kind, value }: RobotsRecord, content: string): number {
  const comment = content.includes('#') ? content.indexOf('#') : content.length;
  const name = kind === 'user-agent' ? /^[!-~]+?(?=[ \t(<])/.exec(value)?.[0] : undefined;
  const nameAt = name ? content.indexOf(name, content.search(/agent/i) + 'agent'.length) : -1;
  return name && nameAt >= 0 ? Math.min(comment, nameAt + name.length + 1) : comment;
}
