// Reads the three parts of an address from decoded text: the at sign, the domain after it, and the local part before it.

import tlds from 'tlds';
import { DEFAULT_PLACEHOLDER } from '../stand-ins.js';
import { ahead, behind, LETTER, LETTER_OR_DIGIT, setOf, UNSPACED } from './patterns.js';

const bracketed = (words: string): string => ` {0,2}(?:[\\[\\(\\{<]{1,2} ?(?:${words}) ?[\\]\\)\\}>]{1,2}) {0,2}`;

/** `[dot]` and its kin. */
const MARKED_DOT = `(?:${bracketed('[Dd]ot|DOT|d0t|punkt|punto|ponto|point|\\.')}| ?_(?:dot|DOT)_ ?| ?-(?:dot|DOT)- ?)`;
/** The word alone, which prose uses too. */
const BARE_DOT = ' (?:dot|DOT) ';

const SPELT_DOTS = new RegExp(`${MARKED_DOT}|${BARE_DOT}`, 'g');

function withPlainDots(text: string): string {
  return text.replace(SPELT_DOTS, '.');
}

/**
 * How the at sign is written, from the surest to the least sure:
 * `@`; `[at]` and its kin; ` () ` or `(a)`, as some list archives have;
 * `_at_` or `-at-`, as identifiers have; or with a space beside it, as prose has.
 */
type AtForm = 'sign' | 'bracketed' | 'archived' | 'joined' | 'bare';

export interface AtSign {
  form: AtForm;
  start: number;
  end: number;
}

const core = ahead('@|[aä]t', 'i');
/** These start at their bracket. The words are French, Spanish, Portuguese and Italian. */
export const OTHER_SIGNS = '[([](?:a|arr?oba(?:se?)?|chez|chiocciola)[)\\]] ?|(?<= )\\(\\) ';
const otherSign = ahead(OTHER_SIGNS);

/** Texinfo writes the sign twice. So do linkers and some languages, but not before a domain in lower case. */
const doubledSign = ahead('(?<=\\w)@@(?:[a-z\\d-]{1,63}\\.){1,4}(?:com|org|net|edu|gov|info|[a-z]{2})(?![\\w([])');
/** A spreadsheet's formula escapes the sign in a column's name, as in `Table1[ann'@example.org]`. */
const inColumnName = ahead("(?<=\\[[^\\][]{0,128}\\w')@(?=[^\\][']{1,128}\\])");

const SURROUNDINGS = [
  { form: 'bracketed', opening: behind(' {0,2}[[({<]{1,2} ?'), closing: ahead(' ?[\\])}>]{1,2} {0,2}') },
  { form: 'bracketed', opening: behind(' [-_*]'), closing: ahead('[-_*] ') },
  { form: 'joined', opening: behind('[-_]{1,2}'), closing: ahead('(?<!@)[-_]{1,2}') },
  { form: 'bare', opening: behind(' '), closing: ahead(' ') },
] as const;

/** Reads the at sign whose `@` or `at` is at this index. */
export function readAtSign({ text, spellingOf }: Surroundings, index: number): AtSign | null {
  const word = core(text, index);
  if (!word) {
    const sign = otherSign(text, index);
    if (!sign) return null;
    const form = /\w\w/.test(sign) ? 'bracketed' : 'archived';
    return { form, start: text[index - 1] === ' ' ? index - 1 : index, end: index + sign.length };
  }
  const end = index + word.length;
  for (const { form, opening, closing } of SURROUNDINGS) {
    const after = closing(text, end);
    const before = after && opening(text, index);
    // Prose has no pictures of at signs.
    const isPicture = before && word === '@' && spellingOf(index)[0] === '<';
    if (before) return { form: isPicture ? 'bracketed' : form, start: index - before.length, end: end + after.length };
  }
  if (word !== '@') return null;
  if (doubledSign(text, index)) return { form: 'sign', start: index, end: end + 1 };
  if (inColumnName(text, index)) return { form: 'sign', start: index - 1, end };
  if (text[index - 1] === ' ') return { form: 'bare', start: index - 1, end };
  return text[end] === ' ' ? { form: 'bare', start: index, end: end + 1 } : { form: 'sign', start: index, end };
}

/** The endings of most addresses. */
export const FAMILIAR =
  setOf(`com org net edu gov mil info biz io dev eu us uk de fr nl ch jp cn kr tw ru br au nz ca es
  it se no dk fi cz at be in ie il mx ar za pt gr hu ro ua tr hk sg example`);
/** They are in use, though they are not in the DNS's root. */
const PRIVATE = setOf('example test invalid local localdomain localhost internal intranet lan corp home uucp bitnet');
/** Countries' endings that are more often a file's. */
const ALSO_CODE = /\.(?:md|py|sh|rs|pm|so|mk|am|ac|ml|cc)$/;

let registered: ReadonlySet<string> | undefined;

/** An unknown ending is no reason to keep something, but it settles a case that its place puts in doubt. */
export function hasKnownEnding(domain: string): boolean {
  registered ??= new Set(tlds);
  const ending = domain.slice(domain.lastIndexOf('.') + 1).toLowerCase();
  return registered.has(ending) || PRIVATE.has(ending) || ending.startsWith('xn--');
}

export const MAILBOX_HOST =
  /^(?:gmail|googlemail|outlook|hotmail|yahoo|icloud|protonmail|gmx|yandex|qq|163|126|naver)\.[a-z.]{2,6}$/i;

export const isGeneric = (domain: string): boolean => /\.(?:com|org|net|edu|gov)$/i.test(domain);

/** Whether it ends as hosts do, and unlike the files and attributes in "error at main.py" or "look at self.data". */
export function isMailDomain({ name, familiar }: { name: string; familiar: boolean }): boolean {
  return familiar || (/\.[a-z]{2}$/i.test(name) && hasKnownEnding(name) && !ALSO_CODE.test(name));
}

export interface Domain {
  /** With plain dots. */
  name: string;
  end: number;
  /** Whether it ends as most addresses do. That settles doubtful cases, and is never required of the others. */
  familiar: boolean;
  /** The least plain way in which a dot is written, or `spaced` if the first has a space beside it. */
  dots: 'plain' | 'marked' | 'bare' | 'spaced';
}

interface Label {
  text: string;
  start: number;
  /** The dot before it, as written. */
  dot: string;
}

const MOST_LABELS = 16;

const SYSTEMD_UNITS = setOf('service socket timer target mount automount path slice scope swap device');
const FILE_EXTENSIONS = setOf(`
  png apng jpg jpeg jfif jxl gif svg svgz webp avif ico icns cur bmp tif tiff heic heif tga dds psd xcf eps imageset
  woff ttf otf eot mov avi mkv webm mpg mpeg ogv flv wmv wav ogg opus aac flac srt vtt glb gltf obj stl lottie
  css scss sass less styl js mjs cjs jsx ts mts cts tsx vue svelte wasm map html htm xhtml php jsp asp aspx cgi
  rb java kt go cs cpp hpp swift dart lua pyc ipynb proto sql sed bat exe dll dylib class bin
  json jsonc jsonl xml xsd xsl rss yaml yml toml ini cfg conf env plist properties gradle pom lock webmanifest
  po pot gmo header qm xlf xliff resx strings txt rst mdx markdown tex lst log patch diff pdf doc docx xls xlsx ppt pptx odt rtf epub eml mbox vcf ics
  csv tsv dat db sqlite parquet pkl onnx ckpt safetensors asc sig pem crt gpg bak tmp orig old
  zip gz tgz tar xz zst rar jar war aar whl gem deb rpm apk ipa msi pkg dmg iso img xpi nupkg`);
const RELEASE_NAMES = setOf('alpha beta rc pre final release snapshot latest canary nightly stable');

const VERSION = /^v?\d+\.(?:\d|x\b)/i;
const CHARSET = /^(?:utf|iso)-\d/i;
export const SCALE_OR_DATE = /^(?:\d+x\d*[._-]|\d{4}-\d\d-\d\d)/i;

const DOT = `\\.|${MARKED_DOT}|${BARE_DOT}`;
const dotAt = ahead(DOT);
/** Only before an ending that is no English word, since a sentence ends in a dot and a space too. */
const ENDINGS = [...FAMILIAR].filter((ending) => !/^(?:it|in|at|be|no|us|ie|info|dev|example)$/.test(ending)).join('|');
const spacedDotAt = ahead(`(?: \\. ?|\\. )(?=(?:${ENDINGS}|(?:co|ac)\\.[a-z]{2})(?![\\w-]))`);
/** The archive that writes ` () ` for the at sign writes ` ! ` or a space for a dot. */
const archivedDotAt = ahead(` ! | (?=(?:${ENDINGS})(?![\\w-])|(?:co|ac) [a-z]{2}\\b)`);
const spacedLabelAt = ahead(`${LETTER_OR_DIGIT}(?:(?!${MARKED_DOT})[${LETTER_OR_DIGIT}_\\-]){0,127}`, 'v');
const mixedLabelAt = ahead(`[${LETTER_OR_DIGIT}${UNSPACED}][${LETTER_OR_DIGIT}${UNSPACED}\\-]{0,62}`, 'v');
const spacedTopLevelAt = ahead(`[Xx][Nn]--[A-Za-z\\d\\-]{0,58}[A-Za-z\\d]|${LETTER}{2,63}`, 'v');
const unspacedAt = ahead(`[${UNSPACED}]{2,63}`, 'u');
/** With no space after it, only a list can tell where one of these ends. */
const knownUnspacedAt = ahead(
  '中国|中國|香港|台湾|台灣|澳門|公司|网络|網絡|网址|广告|在线|商城|中文网|我爱你|测试|測試|みんな|コム|テスト|한국|닷컴|닷넷|테스트|ไทย',
);
const literalAt = ahead('\\[(?:\\d{1,3}(?:\\.\\d{1,3}){3}|IPv6:[\\da-f:.]{2,45})\\]', 'i');

function readLabels(text: string, from: number): Label[] {
  const labels: Label[] = [];
  const otherDotAt = text.endsWith('() ', from) ? archivedDotAt : spacedDotAt;
  for (let start = from, dot: string | undefined = ''; dot !== undefined && labels.length < MOST_LABELS; ) {
    const spaced = spacedLabelAt(text, start) ?? '';
    // A change of script ends an address, unless the address could not end there.
    const mayMix = spaced === '' || labels.length === 0;
    const label = mayMix && text.charCodeAt(start + spaced.length) > 0x7f ? mixedLabelAt(text, start) : spaced;
    // What an earlier pass left must not make a new address.
    if (!label || label.includes(DEFAULT_PLACEHOLDER)) break;
    // In "example.org dot points", the word is prose.
    if (dot === ' dot ' && labels.at(-1)?.dot === '.' && !FAMILIAR.has(label)) break;
    labels.push({ text: label, start, dot });
    const mayGoOn = labels.length === 1 || text[start + label.length] === ' ' || !FAMILIAR.has(label);
    dot = (mayGoOn ? otherDotAt(text, start + label.length) : undefined) ?? dotAt(text, start + label.length);
    start += label.length + (dot?.length ?? 0);
  }
  return labels;
}

/** The start of a label that can be a top-level domain, given the labels before it. */
function topLevelOf(label: Label, earlier: readonly Label[]): string | undefined {
  const previous = earlier.at(-1)?.text ?? '';
  const spaced = spacedTopLevelAt(label.text, 0);
  if (!spaced) return knownUnspacedAt(label.text, 0) ?? (unspacedAt(previous, 0) && unspacedAt(label.text, 0));
  // Prose goes on after a whole domain in "example.com.Then".
  const isWholeAlready = earlier.length > 1 && FAMILIAR.has(previous);
  if (FAMILIAR.has(spaced.toLowerCase()) && !(isWholeAlready && /^[A-Z][a-z]+$/.test(spaced))) return spaced;
  if (isWholeAlready && (label.dot === ' dot ' || /^[A-Z][a-z]/.test(spaced))) return undefined;
  // So it does in "example.comThen".
  const beforeCapital = /^[a-z]+(?=[A-Z])/.exec(spaced)?.[0] ?? '';
  if (FAMILIAR.has(beforeCapital)) return beforeCapital;
  // "rc1" and "mp4" are no domains, nor is "UTF-8", though "com1" may be one with a footnote.
  return /\d/.test(label.text.charAt(spaced.length)) || CHARSET.test(label.text) ? undefined : spaced;
}

function dotsOf(labels: readonly Label[]): Domain['dots'] {
  if (labels.some(({ dot }) => /^ dot $/i.test(dot))) return 'bare';
  if (labels[1]?.dot !== '.' && labels[1]?.dot.trim() === '.') return 'spaced';
  return labels.some(({ dot }) => dot.trim().length > 1) ? 'marked' : 'plain';
}

/** Reads the longest domain that starts at this index. Versions, file names and units are none. */
export function readDomain(text: string, start: number): Domain | null {
  const literal = text[start] === '[' && literalAt(text, start);
  if (literal) return { name: literal, end: start + literal.length, familiar: true, dots: 'plain' };

  const labels = readLabels(text, start);
  let inFileName = false;
  for (let last = labels.pop(); last && labels.length > 0; last = labels.pop()) {
    const topLevel = topLevelOf(last, labels);
    // A last label of one letter makes a name of "layer.weight.T", as an extension would.
    inFileName ||= /^[a-z]$/i.test(last.text);
    if (!topLevel) continue;
    const ending = topLevel.toLowerCase();
    if (SYSTEMD_UNITS.has(ending)) return null;
    // A file may be named after an address: "ann@example.com.png".
    inFileName ||= FILE_EXTENSIONS.has(ending) || RELEASE_NAMES.has(ending);
    const familiar = FAMILIAR.has(ending);
    // A doubtful ending after the word "dot" must not hide the whole domain before it.
    const mayBeProse = last.dot === '.' && labels[1]?.dot === '.' && dotsOf(labels) === 'bare';
    const name = [...labels.map((label) => label.text), topLevel].join('.');
    if (inFileName ? !isMailDomain({ name, familiar }) : mayBeProse && !familiar) continue;
    if ((inFileName || !familiar) && VERSION.test(name)) return null;
    if ((inFileName || !hasKnownEnding(name)) && SCALE_OR_DATE.test(name)) return null;
    // "1.2.0.dev" is a version, and "10.0.0.1.example.dev" a host.
    if (VERSION.test(name) && /^\d/.test(labels.at(-1)?.text ?? '')) return null;
    return { name, end: last.start + topLevel.length, familiar, dots: dotsOf([...labels, last]) };
  }
  return null;
}

/** The text around a mark, with its escapes undone. */
export interface Surroundings {
  text: string;
  /** One character of `text` as it is written. */
  spellingOf(index: number): string;
  /** True for a character of an address that has been withheld, or before one. */
  isPassed(index: number): boolean;
  /** The addresses that this body has so far spelt as `name at host`, in lower case. */
  spaced: ReadonlySet<string>;
}

interface LocalPart {
  /** With plain dots, and without quotes. */
  name: string;
  start: number;
}

/** Far past the standard's 64, for Message-IDs and bounce addresses. Of a longer run, the end is taken. */
const LONGEST = 256;

const APOSTROPHE = `(?<=${LETTER_OR_DIGIT})(?:''|['’])(?=${LETTER_OR_DIGIT})`;
const PIECE = `[${LETTER_OR_DIGIT}_+%$\\-]|(?<!\\.\\.)\\.|${APOSTROPHE}|\\[bot\\]|${MARKED_DOT}`;

/** Most local parts are this simple, and the patterns for all scripts take milliseconds to compile. */
const simpleRun = behind(`(?<=^|[\\n\\t"<:,;=/]|[\\w:,] )[A-Za-z\\d](?:[\\w+-]|\\.(?!\\.)){0,63}`);
const run = behind(`(?:${PIECE}){1,${LONGEST}}`, 'v');
const runWithBareDots = behind(`(?:${PIECE}|${BARE_DOT}){1,${LONGEST}}`, 'v');
const leadingPunctuation = ahead(`(?:${MARKED_DOT}|${BARE_DOT}|[-_.+%$'’])*`);
/** Japanese particles are in hiragana, and so tell where a name in other characters begins. */
const unspacedRun = behind(`[\\u3041-\\u309f]{1,16}|[[${UNSPACED}]--[\\u3041-\\u309f]]{1,16}`, 'v');

/** Its first and last characters keep the gap between two strings, as in `"a","@b.com"`, from passing for one. */
const QUOTED_TEXT = '[\\p{L}\\p{N}](?:(?:[^"\\n\\r<>{}]|(?<=\\w )"\\w{1,16}"){0,62}[\\p{L}\\p{N}.!])?';
const quoted = behind(`(?<![\\p{L}\\p{N}])(?:""${QUOTED_TEXT}""|"${QUOTED_TEXT}")`, 'u');

/** Between angle brackets, all that RFC 5322 allows can be taken without harm to the text around. */
const inAngleBrackets = behind(`(?<=<)(?![/@])[\\w@.!#$%&'*+/=?^\`{|}~-]{1,${LONGEST}}`);
/** So it can at the start of a `mailto:` link, but for what starts the link's query. */
const inMailLink = behind('(?<=mailto:)[A-Za-z\\d][\\w.+-]{0,63}(?:[!#*/=~][\\w.+-]{1,63}){1,4}');
/** Gmail's Message-IDs hold equals signs, and are often the last segment of an archive's URL. */
const gmailMessageId = behind('(?<![\\w+-])(?:CA|AANLk)[\\w+=-]{16,128}');

/** Papers list their authors as `{ann, bo}@example.edu`, and sometimes in other brackets. LaTeX escapes the braces. */
const NAME = '[A-Za-z][\\w.+-]{0,63}(?: [A-Za-z][\\w.+-]{0,63})?';
const MORE_NAMES = `(?: ?[,;|/] ?${NAME})`;
const namesInBraces = behind(`(?<![$#%\\\\])\\\\{0,4}\\{ {0,2}${NAME}${MORE_NAMES}{0,31},? {0,2}\\\\{0,4}\\}`);
const namesInBrackets = behind(`(?<![\\w$)\\]])(?:\\(${NAME}${MORE_NAMES}{1,31}\\)|\\[${NAME}${MORE_NAMES}{1,31}\\])`);
/** In a template, the braces hold a variable that says what is to be put there. */
const VARIABLE =
  /^(?:[\W_]*(?:user|name|first|last|sur|given|family|full|nick|login|local|part|account|alias|handle|id|uid|uuid|e?mail|address|prefix|suffix|your|author|initials?|recipient|sender|random|index|number|slug|self|this))+[\W_]*$|^\W*\w\W*$/i;

function readNames(text: string, at: AtSign, domain: Domain): string | undefined {
  const names = namesInBraces(text, at.start) ?? (isMailDomain(domain) ? namesInBrackets(text, at.start) : undefined);
  if (!names || /[,;|]/.test(names)) return names;
  // One name in braces is also how LaTeX, BibTeX and many templates write other things.
  return isMailDomain(domain) && !VARIABLE.test(names) ? names : undefined;
}

/** `r&d`, where it stands alone. After `=` or `?`, an ampersand separates a query's fields. */
const withAmpersand = behind(`(?<=^|[\\s"'(>]|mailto:)[A-Za-z]{1,32}&[A-Za-z][\\w.+-]{0,63}`);
/** A list's bounce address holds a subscriber's, with `=` for its at sign. */
const withSubscriber = behind(
  '(?<![\\w.+-])(?:\\w[\\w.]{0,63}[-+]\\w[\\w.+-]{0,127}=[a-z\\d.-]{1,64}\\.(?:com|org|net|edu|gov)|SRS0=[\\w.+/=-]{8,192})',
);

/** List archives cut a local part short, as in `ida.mo...@example.org`. Its start still names a person. */
const cutShort = behind(
  `${LETTER_OR_DIGIT}(?:[${LETTER_OR_DIGIT}_+\\-]|\\.(?!\\.)){0,63}(?:\\.{3,4}|\\.?\\u2026|\\*{3,32})`,
  'v',
);
/** The part of a query's value before a local part. */
const afterParameter = behind('(?<![\\w.-])[\\w.-]{1,32}=[^\\s&="<>]{0,256}');
const SEARCH = /^(?:q|s|kw|query|search|text|terms?|keywords?|subject|body)=/i;

const NAME_PREFIX = /(?:^|[._-])[odl]$/i;
const BEFORE_A_STRING = /^(?:[burfne]{1,2}|return|case|else|in|of|echo|typeof)$/i;

/** In `b'ann@example.com'` the apostrophe opens a string, and is no part of the address. */
function afterOpeningQuote({ text, spellingOf }: Surroundings, start: number, at: AtSign, domain: Domain): number {
  const length = text.slice(start, at.start).indexOf("'");
  if (length < 0) return start;
  const prefix = text.slice(start, start + length);
  if (text[start - 1] === "'" || NAME_PREFIX.test(prefix)) return start;
  const closes = text[domain.end] === "'" && spellingOf(domain.end) === spellingOf(start + length);
  return closes || BEFORE_A_STRING.test(prefix) ? start + length + 1 : start;
}

/** In `?q=mail+from+ida%40example.org` each plus sign is a space. In `?to=ida+news%40example.org` it starts a tag. */
function afterLastSpace({ text, spellingOf }: Surroundings, start: number, at: AtSign): number {
  const spaces: number[] = [];
  for (let index = start; index < at.start; index++)
    if (text[index] === '+' && spellingOf(index) === '+') spaces.push(index);
  const last = spaces.at(-1);
  if (last === undefined || last + 1 === at.start) return start;
  const isSearch = SEARCH.test(afterParameter(text, start) ?? '');
  return isSearch || (spaces.length > 1 && spellingOf(at.start)[0] === '%') ? last + 1 : start;
}

function readQuoted({ text, spellingOf }: Surroundings, end: number): LocalPart | null {
  const written = quoted(text, end);
  if (!written || spellingOf(end - written.length) !== spellingOf(end - 1)) return null;
  return { name: written.replace(/^"+|"+$/g, ''), start: end - written.length };
}

function readWhole(text: string, at: AtSign, domain: Domain): string | undefined {
  const shortened = /[.*\u2026]/.test(text.charAt(at.start - 1)) && cutShort(text, at.start);
  // "Wait... at example.org" is prose.
  if (shortened && hasKnownEnding(domain.name) && (at.form !== 'bare' || /\w[._]\w/.test(shortened))) return shortened;
  const mayBeList = /[})\]]/.test(text.charAt(at.start - 1)) && text.slice(at.start, at.end).includes('@');
  const list = mayBeList && readNames(text, at, domain);
  if (list) return list;
  if (at.form !== 'sign') return undefined;
  const bracketed = text[domain.end] === '>' ? inAngleBrackets(text, at.start) : undefined;
  if (bracketed && /\w/.test(bracketed)) return bracketed;
  if (domain.name === 'mail.gmail.com') return gmailMessageId(text, at.start);
  return inMailLink(text, at.start) ?? withAmpersand(text, at.start) ?? withSubscriber(text, at.start);
}

function readRun(text: string, at: AtSign, domain: Domain): string | undefined {
  if (domain.dots === 'bare' && at.form !== 'sign') return runWithBareDots(text, at.start);
  return (at.form === 'sign' && simpleRun(text, at.start)) || run(text, at.start);
}

/** Reads what stands before the at sign. */
export function readLocalPart(around: Surroundings, at: AtSign, domain: Domain): LocalPart | null {
  const { text } = around;
  if (text[at.start - 1] === '"') return at.form === 'sign' ? readQuoted(around, at.start) : null;
  const whole = readWhole(text, at, domain);
  if (whole) return { name: whole, start: at.start - whole.length };

  const written = readRun(text, at, domain);
  if (!written) {
    // Chinese and Japanese put no space before a mention either, so the domain must be beyond doubt.
    const name = (domain.familiar || /[^ -~]|\.[a-z]{2}$/.test(domain.name)) && unspacedRun(text, at.start);
    return name ? { name, start: at.start - name.length } : null;
  }
  const first = at.start - written.length + (leadingPunctuation(written, 0)?.length ?? 0);
  if (first === at.start || (written.endsWith('.') && !domain.familiar)) return null;
  const start = afterLastSpace(around, afterOpeningQuote(around, first, at, domain), at);
  return { name: withPlainDots(text.slice(start, at.start)).replace("''", "'"), start };
}

/** Something that has the shape of an address. */
export interface Candidate {
  around: Surroundings;
  local: LocalPart;
  at: AtSign;
  domain: Domain;
}

/** Whether a candidate is an address. */
export type Verdict = boolean | 'doubtful';

export interface Span {
  start: number;
  end: number;
}

export interface Found extends Span {
  /** As `name@host`, however it was written. */
  address: string;
  /** It could as well be prose, and so is reported and not withheld. */
  isDoubtful?: boolean;
  /** It is spelt as `name at host`. */
  isSpaced?: boolean;
  /** The tags and comments within it, which must stay. */
  markup?: Span[];
}
