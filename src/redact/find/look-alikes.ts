// Much that has the shape `name@host.tld` is no address: a login, a git remote, a handle, or a name in code.

import { type Candidate, hasKnownEnding, isGeneric, isMailDomain, SCALE_OR_DATE } from './address.js';
import { ahead, behind, LETTER_OR_DIGIT } from './patterns.js';

const afterMailto = behind('mailto:/{0,2}', 'i');

const afterAtSign = behind('@[_.]{0,2}');
const afterWord = behind(`${LETTER_OR_DIGIT}[._+\\-]{0,8}`, 'v');

const USER = `[^\\s/?#"'<>,;|:&=]{0,128}`;
const afterScheme = behind('[a-z\\d]://[-_.+%$~]{0,3}', 'i');
/** A port with a query after it is not the start of a password. */
const afterUser = behind(`(?:[a-z\\d]:|["'=(])//${USER}:(?!\\d+[&,;|])[^\\s/?#"'<>,|]{0,256}`, 'i');
const afterEscapedPassword = behind(`[a-z\\d]://${USER}:(?!\\d+[/?#&,;|])[^\\s"'<>]{0,128}`, 'i');
const afterBareUser = behind('(?<![\\w-])(?!e?-?mail|to:|from:|cc:|contact)[a-z][\\w-]{0,32}:');
const beforePort = ahead(':\\d{2,5}(?![\\w:.-])');
const beforePasswordOrHost = ahead('(?::[^\\s/@]{0,128})?@');

/** A cloud's grant is no path: `user:ann@example.org:roles/viewer`. */
const beforeRemotePath = ahead(':(?!roles/)(?:~|/(?!/)[\\w.]|[A-Za-z_.][\\w.-]{0,127}(?:/|\\.git\\b))');
const beforeAnyPath = ahead(':[^\\s"\']');
const afterLoginCommand = behind('\\b(?:ssh|sftp|mosh|ssh-copy-id)(?: -[A-Za-z]{1,4}| -[pio] \\S{1,64}){0,6} ');
const afterCopyCommand = behind('\\b(?:scp|rsync|sshfs) [^\\n]{0,128}');
const GIT_HOST = /^(?:[a-z]+\.)?(?:github\.com|gitlab\.com|bitbucket\.org|codeberg\.org|gitee\.com)$/;

const afterPackageUrl = behind('\\bpkg:[a-z]{2,16}/[\\w.@/+-]{0,128}');
const afterRepository = behind('(?:(?<![^\\s"\'/:>`])@[\\w-]{1,64}|uses: [\\w./-]{1,128}|/(?:npm|gh/[\\w.-]{1,64}))/');
const afterFolder = behind('(?:^|[\\s"\'(=`])(?:\\.{1,2}|[\\w-]{1,64})/(?:[\\w./-]{0,128}/)?');
const COUNTRY_OR_EXTENSION = /\.(?:md|py|sh|rs)$/;

/** Kotlin's label. */
const LABEL = /^(?:this|super)@[A-Z]/;

// In Python the sign multiplies matrices, as in `y = W@x.data`. Each of these is some evidence of such an expression.

const afterAssignment = behind('(?:[\\w\\])] ?[-+*/]?= ?|\\breturn )[-(]{0,3}');
const afterShortTarget = behind('(?<![\\w.-])(?!to|cc)[A-Za-z_]\\w? [-+*/]?= [-(]{0,3}');
const afterOperator = behind('[\\w)\\]] (?:[+*/]|(?<=\\w = [^\\n]{1,80})-) \\(?');
/** A variable, a call, an index, or a product that ends as no address does. */
const afterOperand = behind('(?:(?<![\\w.@-])[A-Za-z]|[)\\]]|@[\\w.]{1,64}\\.(?:[a-z]?[A-Z]|[a-z]{4,16})) [-+*/] \\(?');
const beforeOperator = ahead('\\)? [-+*/] [A-Za-z(]');
const beforeParenthesis = ahead('[([]');
/** Arguments that are no remark such as "(work)", and no telephone's area code. */
const beforeArguments = ahead('\\((?:\\)|-?\\d[,)]|[A-Za-z_]\\w?\\)|[\\w.]{1,32}[,=(@[])|_\\w{1,64}\\(');

/** More of a name, a call with an argument, an index or a value. */
const beforeMoreCode = ahead('[_(\\[=]');
const beforeEndOfKey = ahead('"\\s{0,8}:');
const afterAttributeValue = behind('\\w=');
/** OData's and Redfish's annotations of a property, and a linker's names for its tables and relocations. */
const ANNOTATION = /^(?:odata|redfish)\.|^(?:got|plt|toc|gotpcrel|gottprel|tlsgd|tprel|dtprel)\.(?:plt|sec|ha|hi|lo)$/i;
/** A GraphQL cache's references to a part of a value, such as `$A:QQ==.items@filterEmpty.0.parts.0`. */
const afterReference = behind('["\']\\$\\w{1,16}:[^\\s"\']{0,256}');
const beforeIndex = ahead('\\.\\d{1,3}(?:\\.\\w|\\\\?["\'])');

/** SSH names its algorithms and extensions as `name@domain`. People have addresses at those domains too. */
const SSH_ALGORITHM =
  /^(?:(?:aes|twofish|serpent|camellia)\d{3}-|(?:hmac|umac|chacha20|rijndael|curve25519|curve448|ecdh|ecdsa|diffie-hellman|rsa-sha2|webauthn-sk)-|(?:sk-)?ssh-(?:rsa|dss|ed\d|xmss)|sk-ecdsa-|(?:sntrup|mlkem)\d)/;
const OPENSSH_EXTENSION =
  /^(?:zlib|none|f?statvfs|hardlink|fsync|lsetstat|limits|keepalive|eow|ping|tun|(?!openssh)[a-z\d]+(?:-[a-z\d]+)+)$/;

function isSshName({ local, domain }: Candidate): boolean {
  return SSH_ALGORITHM.test(local.name) || (domain.name === 'openssh.com' && OPENSSH_EXTENSION.test(local.name));
}

/** As in `class="a"@click.prevent="go()"`, where the value of one attribute passes for a quoted local part. */
function isAttribute({ around: { text }, local, domain }: Candidate): boolean {
  if (text[local.start] !== '"' || !afterAttributeValue(text, local.start)) return false;
  return !domain.familiar || text[domain.end] === '=';
}

/** A name whose ending is no domain's, in a place where code has names. */
function isQualifiedName({ around: { text }, local, domain }: Candidate): boolean {
  // The commonest annotation ends as Indonesia's domains do, so it must also be a key.
  if (domain.name === 'odata.id') return beforeEndOfKey(text, domain.end) !== undefined;
  // Compiled Python has `Class.test_name` after a length, which can be the byte of an at sign.
  if (hasKnownEnding(domain.name)) return text[domain.end] === '_' && /^[A-Z]\w*[a-z]\.\w+$/.test(domain.name);
  // A mistyped address can be a key too, but its ending is short.
  const isKey = /\.\w{5,}$/.test(domain.name) && beforeEndOfKey(text, domain.end);
  return Boolean(
    isKey || ANNOTATION.test(domain.name) || beforeMoreCode(text, domain.end) || afterFolder(text, local.start),
  );
}

/** A path through an object, whose names and indexes are parted by dots. Many plain words are top-level domains. */
function isPropertyPath({ around: { text }, local, domain }: Candidate): boolean {
  if (isGeneric(domain.name)) return false;
  const isReference = afterReference(text, local.start) !== undefined;
  const hasIndex = /\.\d{1,2}\./.test(domain.name) || beforeIndex(text, domain.end) !== undefined;
  const isCamelCase = /^[a-z]+[A-Z]/.test(domain.name);
  if (isReference) return hasIndex || isCamelCase || !isMailDomain(domain);
  return hasIndex && (isCamelCase || (!domain.familiar && !/^\d/.test(domain.name)));
}

function isHandle({ around: { text, spellingOf, isPassed }, local }: Candidate): boolean {
  const sign = afterAtSign(text, local.start);
  if (!sign) return false;
  const start = local.start - sign.length;
  // An address before the sign will be a word once it is withheld.
  if (afterWord(text, start) || isPassed(start > 0 ? start - 1 : local.start)) return false;
  // "=40" may be the start of a value, and not an at sign.
  return spellingOf(start) !== '=40';
}

function isUserinfo({ around, local, domain }: Candidate): boolean {
  const { text, spellingOf } = around;
  // An address can be the user's name, as in "smtp://ann%40example.com:secret@host".
  if (afterScheme(text, local.start)) return !beforePasswordOrHost(text, domain.end);
  if (afterUser(text, local.start) || (beforePort(text, domain.end) && afterBareUser(text, local.start))) return true;
  const context = afterEscapedPassword(text, local.start);
  if (!context) return false;
  // A password may hold any character, so long as those that would end it are escaped.
  const start = local.start - context.length;
  const [, slash, ...enders] = [...context.matchAll(/[/?#,|]/g)].map(({ index }) => spellingOf(start + index)[0]);
  return slash !== '%' && enders.every((spelling) => spelling === '%');
}

function isRemote({ around: { text }, local, domain }: Candidate): boolean {
  if (local.name === 'git' && (beforeAnyPath(text, domain.end) || GIT_HOST.test(domain.name))) return true;
  if (text[domain.end] === ':' && afterCopyCommand(text, local.start)) return true;
  return Boolean(beforeRemotePath(text, domain.end) || afterLoginCommand(text, local.start));
}

/** A package's branch, or a file in a folder. */
function isPath({ around: { text }, local, domain }: Candidate): boolean {
  if (afterPackageUrl(text, local.start) || afterRepository(text, local.start)) return true;
  const mayBeFile = COUNTRY_OR_EXTENSION.test(domain.name) || SCALE_OR_DATE.test(domain.name);
  return mayBeFile && Boolean(afterFolder(text, local.start));
}

/** The place must show an expression, and the more surely the more the ending is like an address's. */
function isExpression({ around: { text }, local, domain }: Candidate): boolean {
  const { start, name } = local;
  if (/\.(?:com|org|edu|gov)$/i.test(domain.name) || !/^[A-Za-z_][\w.]*$/.test(name)) return false;
  const isKnown = hasKnownEnding(domain.name);
  const evidence = [
    // Settings assign addresses too, so this alone is never enough.
    (isKnown || name.length <= 2) && afterAssignment(text, start),
    afterShortTarget(text, start),
    afterOperator(text, start),
    afterOperand(text, start),
    beforeOperator(text, domain.end),
    beforeParenthesis(text, domain.end),
    beforeArguments(text, domain.end),
    // Matrices have names of a capital letter.
    /^[A-Z]@[A-Za-z]\.|^\w@[A-Z]\w?\./.test(`${name}@${domain.name}`),
  ].filter(Boolean).length;
  const isShort = name.length <= 2;
  if (!isKnown) return evidence > 0 || (name.length === 1 && /\.[a-z]{5,}$/.test(domain.name));
  const needed = isMailDomain(domain) && !/\.[a-z]+[A-Z]\w*$/.test(domain.name) ? 3 : 2;
  return evidence + Number(isShort) >= needed;
}

/** True where what stands around `name@host.tld` shows it to be something other than an address. */
export function isLookAlike(candidate: Candidate): boolean {
  const { around, local, domain } = candidate;
  if (afterMailto(around.text, local.start)) return false;
  if (!domain.familiar && (domain.dots === 'bare' || isPath(candidate) || isQualifiedName(candidate))) return true;
  if (isExpression(candidate) || (!domain.familiar && LABEL.test(`${local.name}@${domain.name}`))) return true;
  if (isAttribute(candidate) || isSshName(candidate) || isPropertyPath(candidate)) return true;
  return isHandle(candidate) || isUserinfo(candidate) || isRemote(candidate);
}

const TELLING_HOST = /^(?:openssh\.com$|odata\.id$|v\d)/;

/** False only if a simple address, with a separator on each side, is sure to be no look-alike. */
export function mayBeLookAlike(text: string, start: number, name: string, host: string): boolean {
  if (name === 'git' || SSH_ALGORITHM.test(name) || TELLING_HOST.test(host) || !hasKnownEnding(host)) return true;
  return text[start - 1] === ' ' && (afterLoginCommand(text, start) !== undefined || text.endsWith('return ', start));
}

// The quality of each base in a DNA sequence is one printable character, so addresses turn up there by chance.

const BASES = '[ACGTUNacgtun.]';
const FASTQ_START = new RegExp(`^@\\S[^\\n]{0,512}\\n${BASES}{32}`);
/** In FASTQ, and in SAM. */
const afterBases = behind(`(?:${BASES}{4}\\r?\\n\\+[^\\n]{0,256}\\n|[ACGTN]{12}\\t)[!-~]{0,512}`);
const afterUnbrokenRun = behind('[!-~]{256}');

export const startsAsFastq = (text: string): boolean => FASTQ_START.test(text);

/** A long read's bases are out of sight, and then only the start of the file tells. */
export function isInQualityScores(text: string, mark: number, isFastq: boolean): boolean {
  return Boolean(afterBases(text, mark) || (isFastq && afterUnbrokenRun(text, mark)));
}
