import { EMPTY, joined, retained } from '../../support/bytes.js';
import { isPlainText, type MediaType, parseMediaType } from '../media-type.js';
import { sniff } from '../text/charsets.js';
import { CannotRedact, mustWait, type Work, waitFor } from '../work.js';
import type { Body, Context } from './body.js';
import { FlatBody, Utf16Body } from './flat.js';
import { openFont } from './font.js';
import { openGrpcWebText } from './grpc-web.js';
import { openGzip } from './gzip.js';
import { MailBody } from './mail.js';
import { openMedia } from './media.js';
import { openOldOffice, openTnef } from './old-office.js';
import { openRtf } from './rtf.js';
import { isTarHeader, TAR_BLOCK } from './tar-header.js';
import { openWarc } from './warc.js';
import { openWebFont } from './web-font.js';

// The table of formats, which says what happens to any body. The rule is that an edit is proven, or the body is
// refused. A body that no row matches is text, in which stand-ins are spliced and no other byte changes, or else
// unknown binary data, which is refused if it holds an address.

type Open = (context: Context) => Body;

interface Format {
  /** As a refusal names it. */
  name: string;
  /** The first bytes of such a file, in which `?` is any byte. */
  signatures?: readonly string[];
  /** For what no signature can tell. Null means that more bytes must come first. */
  matches?(head: Buffer, type: MediaType): boolean | null;
  /** The Content-Types and file names by which a part from the middle of such a file is known. */
  labels?: RegExp;
  /** For a format that `redactEmails` opens too. A row with neither this nor `load` is always refused. */
  open?: Open;
  /** For a format that needs waiting for. Its code is loaded at the first such body. */
  load?(): Promise<Open>;
}

/** Readers look this far for a PDF's header, and servers do put stray output before it. */
const PDF_HEADER_REACH = 1024;
const LATE_PDF_HEADER = /^(?:\xef\xbb\xbf)?\s+%PDF-\d|^\xef\xbb\xbf%PDF-\d|%PDF-\d\.\d\s+%[\x80-\xff]{4}/;

function isLatePdf(head: Buffer, type: MediaType): boolean | null {
  const isDeclared = type.essence === 'application/pdf';
  const start = head.toString('latin1', 0, PDF_HEADER_REACH);
  if (start.includes('%PDF-') && (isDeclared || (start[0] !== '<' && LATE_PDF_HEADER.test(start)))) return true;
  return isDeclared && head.length < PDF_HEADER_REACH ? null : false;
}

const LONGEST_TAR_NAME = 100;
const PADDED_NAME = /^[ -~\x80-\xff]+\0+$/;

/** A tar file starts with a name that is padded with zeros, and only its whole first block can confirm it. */
function isTar(head: Buffer): boolean | null {
  if (head.length >= TAR_BLOCK) return isTarHeader(head);
  return PADDED_NAME.test(head.toString('latin1', 0, LONGEST_TAR_NAME)) ? null : false;
}

/** A stream starts with the flags of a message, a compressed one or the trailers, and the high bits of a length. */
function isGrpcWebText(head: Buffer, type: MediaType): boolean | null {
  if (!type.essence.startsWith('application/grpc-web-text')) return false;
  return head.length < 3 ? null : /^[Ag][AQ]A/.test(head.toString('latin1', 0, 3));
}

/** The type of an S/MIME signature (RFC 5652, section 5.1), whose certificates name the sender. */
const SIGNED_DATA = '\x06\t*\x86H\x86\xf7\r\x01\x07\x02';

/** Addresses are masked, so no offset moves. Each row has a test in which the format's own reader opens the result. */
const MASKED: readonly Format[] = [
  { name: 'a PNG image', signatures: ['\x89PNG\r\n\x1a\n'], open: openMedia },
  { name: 'a JPEG image', signatures: ['\xff\xd8\xff'], open: openMedia },
  { name: 'a GIF image', signatures: ['GIF87a', 'GIF89a'], open: openMedia },
  { name: 'a TIFF image', signatures: ['II*\0', 'MM\0*'], open: openMedia },
  { name: 'a DICOM image', matches: (head) => head.toString('latin1', 128, 132) === 'DICM', open: openMedia },
  { name: 'a WebP, WAV or AVI file', signatures: ['RIFF????WEBP', 'RIFF????WAVE', 'RIFF????AVI '], open: openMedia },
  { name: 'an MP4, QuickTime or HEIF file', signatures: ['\0???ftyp'], open: openMedia },
  { name: 'a Matroska or WebM file', signatures: ['\x1aE\xdf\xa3'], open: openMedia },
  { name: 'an MP3 file', signatures: ['ID3?\0', '\xff\xfb', '\xff\xfa', '\xff\xf3', '\xff\xe3'], open: openMedia },
  { name: 'a FLAC file', signatures: ['fLaC?\0'], open: openMedia },
  { name: 'an Ogg file', signatures: ['OggS\0'], open: openMedia },
  { name: 'an AIFF file', signatures: ['FORM????AIFF', 'FORM????AIFC'], open: openMedia },
  { name: 'a Windows Media file', signatures: ['0&\xb2u\x8ef\xcf\x11'], open: openMedia },
  { name: "a mail's signature", signatures: [`0\x80${SIGNED_DATA}`, `0\x82??${SIGNED_DATA}`], open: openMedia },
  { name: 'a font', signatures: ['\0\x01\0\0\0', 'OTTO\0', 'ttcf\0'], open: openFont },
  { name: 'a web font', signatures: ['wOFF????\0', 'wOF2????\0'], open: openWebFont },
  { name: 'an old Office file', signatures: ['\xd0\xcf\x11\xe0\xa1\xb1'], open: openOldOffice },
];

/** Each entry is redacted as the body that it is, and the container's lengths and checksums are set again. */
const CONTAINERS: readonly Format[] = [
  {
    name: 'a gzip file',
    signatures: ['\x1f\x8b\x08'],
    labels: /gzip|\.t?gz$/,
    open: openGzip,
  },
  {
    name: 'a zstd file',
    signatures: ['(\xb5/\xfd', 'P*M\x18'],
    labels: /zstd|\.t?zst$/,
    load: async () => (await import('./compressed.js')).openZstd,
  },
  {
    name: 'a zip file',
    signatures: ['PK\x03\x04', 'PK\x05\x06', 'PK\x07\x08PK', 'PK00PK'],
    labels: /zip$|java-archive|openxml|oasis|\.(?:jar|whl|docx|xlsx|pptx|od[tsp]|epub)$/,
    load: async () => (await import('./zip.js')).openZip,
  },
  { name: 'a tar file', matches: isTar, labels: /[-/.]tar$/, load: async () => (await import('./tar.js')).openTar },
  { name: 'a WARC file', signatures: ['WARC/1.', 'WARC/0.'], open: openWarc },
  { name: 'a TNEF attachment', signatures: ['x\x9f>"'], open: openTnef },
  { name: 'an RTF file', signatures: ['{\\rtf'], open: openRtf },
];

/** The file is written anew, and is refused unless it reads back as the original without its addresses. */
const CHECKED: readonly Format[] = [
  {
    name: 'a PDF',
    signatures: ['%PDF-'],
    matches: isLatePdf,
    labels: /[/.]pdf$/,
    load: async () => (await import('./pdf/index.js')).openPdf,
  },
  {
    name: 'a Parquet file',
    signatures: ['PAR1\x15', 'PAR1\0'],
    labels: /parquet$/,
    load: async () => (await import('./parquet.js')).openParquet,
  },
];

/** All of the file is read. It keeps its bytes, or is refused if it holds an address. */
const SEARCHED: readonly Format[] = [
  {
    name: 'an xz file',
    signatures: ['\xfd7zXZ\0'],
    labels: /[-.]t?xz$/,
    load: async () => (await import('./compressed.js')).openXz,
  },
  {
    name: 'a bzip2 file',
    signatures: ['BZh?1AY&SY', 'BZh?\x17rE8P\x90'],
    labels: /bzip2$|\.t?bz2$/,
    load: async () => (await import('./compressed.js')).openBzip2,
  },
  {
    name: 'an Arrow file',
    signatures: ['ARROW1\0\0', '\xff\xff\xff\xff???\0?\0\0\0'],
    labels: /\.arrow|\.feather$/,
    load: async () => (await import('./arrow.js')).openArrow,
  },
  {
    name: 'an ORC file',
    // Text starts with these letters too, as in "ORCID", but has no zero byte so soon after them.
    matches: (head) => head.toString('latin1', 0, 3) === 'ORC' && head.subarray(3, 32).includes(0),
    labels: /[-.]orc$/,
    load: async () => (await import('./orc.js')).openOrc,
  },
  { name: 'a gRPC-web stream in base64', matches: isGrpcWebText, open: openGrpcWebText },
];

/** These may hold text that cannot be searched. */
const REFUSED: readonly Format[] = [
  { name: 'an LZMA file', signatures: [']\0\0??\xff\xff\xff\xff\xff\xff\xff\xff', 'LZIP\x01'] },
  { name: 'an LZ4 file', signatures: ['\x04"M\x18'] },
  { name: 'a Snappy file', signatures: ['\xff\x06\0\0sNaPpY'] },
  { name: 'a compress (.Z) file', signatures: ['\x1f\x9d\x90'] },
  { name: 'a 7z archive', signatures: ["7z\xbc\xaf'\x1c"] },
  { name: 'a rar archive', signatures: ['Rar!\x1a\x07'] },
  { name: 'a cabinet archive', signatures: ['MSCF\0\0\0\0'] },
  { name: 'a Debian or RPM package', signatures: ['!<arch>\ndebian-binary', '\xed\xab\xee\xdb'] },
  { name: 'a git pack or bundle', signatures: ['PACK\0\0\0\x02', '# v? git bundle\n'] },
  { name: 'an Avro file', signatures: ['Obj\x01'] },
  { name: 'an encrypted file', signatures: ['Salted__', 'age-encryption.org/v1\n', 'PARE???\0'] },
];

const FORMATS: readonly Format[] = [...MASKED, ...CONTAINERS, ...CHECKED, ...SEARCHED, ...REFUSED];
const SIGNATURES = FORMATS.flatMap((format) => (format.signatures ?? []).map((signature) => ({ format, signature })));
const MATCHED = FORMATS.filter(({ matches }) => matches);

function hasSignature(head: Buffer, signature: string): boolean | null {
  for (let index = 0; index < signature.length; index++) {
    if (index === head.length) return null;
    if (head[index] !== signature.charCodeAt(index) && signature[index] !== '?') return false;
  }
  return true;
}

/** The row for a body that starts with `head`. It is null while more bytes could change the answer. */
function formatOf(head: Buffer, isLast: boolean, type: MediaType): Format | null | undefined {
  let isOpen = false;
  for (const { format, signature } of SIGNATURES) {
    const verdict = hasSignature(head, signature);
    if (verdict) return format;
    isOpen ||= verdict === null;
  }
  for (const format of MATCHED) {
    const verdict = format.matches?.(head, type);
    if (verdict) return format;
    isOpen ||= verdict === null;
  }
  return isOpen && !isLast ? null : undefined;
}

export function isPdf(head: Buffer, contentType?: string): boolean {
  return formatOf(head, true, parseMediaType(contentType))?.name === 'a PDF';
}

/** The middle of a packed file looks like noise, so only its Content-Type or its name can tell what it is. */
export function isLabelledDocument(essence: string, path: string): boolean {
  const name = path.slice(path.lastIndexOf('/') + 1).toLowerCase();
  const extension = name.includes('.') ? name.slice(name.lastIndexOf('.')) : '';
  return FORMATS.some(({ labels }) => labels?.test(essence) || labels?.test(extension));
}

const MARKUP_OR_JSON = /^\s*[<{]/;

/** Null while the first bytes do not yet tell text from binary data. */
function openFlat(head: Buffer, mustTell: boolean, context: Context): Body | null {
  const kind = sniff(head, mustTell, context.type);
  if (kind === null) return null;
  if (kind === 'utf-16le' || kind === 'utf-16be') return new Utf16Body(kind, context);
  const body = new FlatBody(kind, context);
  // Mail comes under any type, and after any preamble. Pages and JSON are spared the search, for speed.
  const mayBeMail =
    kind === 'text' && isPlainText(context.type) && !MARKUP_OR_JSON.test(head.toString('latin1', 0, 16));
  return mayBeMail ? new MailBody(body, context) : body;
}

function* openFormat({ name, open, load }: Format, context: Context): Work<Body> {
  if (open) return open(context);
  if (!load) throw new CannotRedact(`it is or holds ${name}, which cannot be opened`);
  if (!context.canWait) throw mustWait();
  return (yield* waitFor(load))(context);
}

/** Holds a body's first bytes until they tell its format. */
class AnyBody implements Body {
  private readonly context: Context;
  private readonly isFragment: boolean;
  private head = EMPTY;
  private body: Body | null = null;

  constructor(context: Context, isFragment: boolean) {
    this.context = context;
    this.isFragment = isFragment;
  }

  get withheld(): number {
    return this.body?.withheld ?? 0;
  }

  get keepsLength(): boolean {
    return this.body?.keepsLength ?? false;
  }

  get endsRecord(): boolean {
    return this.body?.endsRecord ?? false;
  }

  push(chunk: Buffer, isLast: boolean): Work<Buffer[]> {
    return this.body ? this.body.push(chunk, isLast) : this.open(joined([this.head, chunk]), isLast, isLast);
  }

  *flush(): Work<Buffer[]> {
    const first = this.body || this.head.length === 0 ? [] : yield* this.open(this.head, false, true);
    return this.body?.flush ? [...first, ...(yield* this.body.flush())] : first;
  }

  private *open(head: Buffer, isLast: boolean, mustTell: boolean): Work<Buffer[]> {
    const { context } = this;
    const format = this.isFragment ? undefined : formatOf(head, isLast, context.type);
    if (format !== null) this.body = format ? yield* openFormat(format, context) : openFlat(head, mustTell, context);
    this.head = this.body ? EMPTY : retained(head);
    return this.body ? yield* this.body.push(head, isLast) : [];
  }
}

export function openBody(context: Context): Body {
  return new AnyBody(context, false);
}

/** Opens a part from the middle of a file. Whatever it starts like, a signature or a line of text, is chance. */
export function openFragment(context: Context): Body {
  const { type } = context;
  return new AnyBody({ ...context, type: type.kind === 'unknown' ? { ...type, kind: 'binary' } : type }, true);
}
