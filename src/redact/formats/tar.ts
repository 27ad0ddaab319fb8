import { typeOfName } from '../media-type.js';
import { CannotRedact, type Work } from '../work.js';
import { type Body, type Context, Damaged, HeldBytes, inside, MOST_DOCUMENT_BYTES, RecordBody } from './body.js';
import { maskBinary, openMasked } from './flat.js';
import { Names } from './names.js';
import { FIELDS, isTarHeader, read, sealed, sizeOf, TAR_BLOCK, untilZero, write } from './tar-header.js';

// Tar files, in the ustar, GNU and pax formats, entry by entry as they stream. Headers that need no change keep
// their bytes, and so does a file with no address.

/** These entries describe the next: pax records, and GNU's long name and long link. */
const EXTENSIONS = /^[xgLK]$/;
/** Links, devices and folders have no content, whatever size they state. */
const HAS_NO_CONTENT = /^[2-6]$/;
const MOST_EXTENSION_BYTES = 1024 * 1024;
/** GNU's sparse files: where the header, and then each block of the map after it, says that another block follows. */
const [MAP_FOLLOWS_HEADER, MAP_GOES_ON] = [482, 504];
const WHAT = 'tar file';

const paddingAfter = (size: number): number => (TAR_BLOCK - (size % TAR_BLOCK)) % TAR_BLOCK;

function readRecords(content: Buffer): [key: string, value: string][] {
  const records: [string, string][] = [];
  for (let at = 0; at < content.length && content[at] !== 0; ) {
    const [start, length, key] = /^(\d+) ([^=]+)=/.exec(content.toString('latin1', at, at + 1024)) ?? [];
    if (!start || !key || Number(length) <= start.length) throw new Damaged(WHAT);
    records.push([key, content.toString('latin1', at + start.length, at + Number(length) - 1)]);
    at += Number(length);
  }
  return records;
}

/** A record's length counts its own digits. */
function paxRecord(key: string, value: string): string {
  const rest = ` ${key}=${value}\n`;
  return `${rest.length + String(rest.length + String(rest.length).length).length}${rest}`;
}

class TarBody extends RecordBody {
  private readonly names: Names;
  /** What the extensions so far say about the next entry, by pax's keys, and redacted. */
  private readonly extended = new Map<string, string>();

  constructor(context: Context) {
    super(WHAT, context);
    this.names = new Names(context);
  }

  override get withheld(): number {
    return super.withheld + this.names.withheld;
  }

  protected *read(): Work<void> {
    for (let hasEnded = false; yield* this.has(1); ) {
      yield* this.has(TAR_BLOCK);
      const block = yield* this.take(Math.min(TAR_BLOCK, this.input.length));
      const isEmpty = block.every((byte) => byte === 0);
      if (isEmpty) this.output.add(block);
      else if (!isTarHeader(block)) return yield* this.readLeftovers(block, hasEnded);
      else if (EXTENSIONS.test(read(block, 'type'))) yield* this.readExtension(block);
      else yield* this.readFile(block);
      hasEnded = isEmpty;
      yield;
    }
  }

  /** Some writers fill the last record with whatever was in their memory. No reader looks past the end, so it is masked. */
  private *readLeftovers(block: Buffer, hasEnded: boolean): Work<void> {
    if (!hasEnded) throw new Damaged(WHAT);
    for (const bytes of [block, ...this.input.take()]) this.input.add(bytes);
    yield* this.passThrough(openMasked(inside(this.context)), Infinity);
  }

  private *readExtension(original: Buffer): Work<void> {
    const [size, type, before] = [sizeOf(original), read(original, 'type'), this.withheld];
    if (size > MOST_EXTENSION_BYTES) throw new Damaged(WHAT);
    const content = yield* this.take(size);
    const padding = yield* this.takePadding(size);
    const isPax = type === 'x' || type === 'g';
    const longKey = type === 'L' ? 'path' : 'linkpath';
    let text = '';
    for (const [key, value] of isPax ? readRecords(content) : [[longKey, untilZero(content)] as const]) {
      const redacted = yield* this.names.redactPath(value);
      if (type !== 'g') this.extended.set(key, redacted);
      text += isPax ? paxRecord(key, redacted) : `${redacted}\0`;
    }
    for (const field of ['name', 'prefix', 'user', 'group'] as const)
      yield* this.names.redactPath(read(original, field));
    if (this.withheld > before) this.addExtension(type, text);
    else for (const bytes of [original, content, padding]) this.output.add(bytes);
  }

  private addExtension(type: string, text: string): void {
    const header = Buffer.alloc(TAR_BLOCK);
    write(header, 'name', 'extension');
    write(header, 'type', type);
    header.write(/[xg]/.test(type) ? 'ustar\x0000' : 'ustar  ', FIELDS.magic[0]);
    this.output.add(sealed(header, text.length));
    this.output.add(Buffer.concat([Buffer.from(text, 'latin1')], text.length + paddingAfter(text.length)));
  }

  /** Returns the entry's path. */
  private *redactHeader(header: Buffer): Work<string> {
    const prefix = read(header, 'magic') === 'ustar' ? read(header, 'prefix') : '';
    const path = (prefix && `${prefix}/`) + read(header, 'name');
    const fields = [
      ['name', 'path', path],
      ['link', 'linkpath', read(header, 'link')],
      ['user', 'uname', read(header, 'user')],
      ['group', 'gname', read(header, 'group')],
    ] as const;
    for (const [field, key, value] of fields) {
      const own = yield* this.names.redactPath(value);
      const long = this.extended.get(key);
      // A long name is here too, cut short, perhaps in the middle of an address.
      if (own === value && (long === undefined || this.withheld === 0 || long.startsWith(value))) continue;
      write(header, field, long ?? own);
      if (field === 'name' && prefix) write(header, 'prefix', '');
      if (long === undefined && read(header, field) !== own) this.addExtension('x', paxRecord(key, own));
    }
    return this.extended.get('path') ?? path;
  }

  private *readFile(original: Buffer): Work<void> {
    const header = Buffer.from(original);
    const path = yield* this.redactHeader(header);
    const type = read(header, 'type');
    const size = HAS_NO_CONTENT.test(type) ? 0 : Number(this.extended.get('size') ?? sizeOf(header));
    if (!Number.isSafeInteger(size) || size < 0) throw new Damaged(WHAT);
    const isSparse = type === 'S' || [...this.extended.keys()].some((key) => key.startsWith('GNU.sparse'));
    const isFixed = isSparse || this.extended.has('size') || size > MOST_DOCUMENT_BYTES;
    this.extended.clear();
    const map = type === 'S' ? yield* this.takeSparseMap(header) : [];

    const entry = this.context.open({ ...inside(this.names.context, typeOfName(path)), length: size });
    const length = yield* this.passContent(entry, size, isFixed, (growth) => {
      const isUnchanged = growth === 0 && header.equals(original);
      for (const block of [isUnchanged ? original : sealed(header, sizeOf(header) + growth), ...map]) {
        this.output.add(block);
      }
    });
    const padding = yield* this.takePadding(size);
    this.output.add(length === size ? padding : Buffer.alloc(paddingAfter(length)));
  }

  /**
   * Returns the content's new length. The header states that, so the content is held back, unless its length will not
   * change or is not allowed to.
   */
  private *passContent(
    entry: Body,
    size: number,
    isFixed: boolean,
    sendHeader: (growth: number) => void,
  ): Work<number> {
    const held = new HeldBytes("a tar file's entry", this.context);
    let [length, isHeaderSent] = [0, false];
    const send = (growth: number): void => {
      if (!isHeaderSent) sendHeader(growth);
      isHeaderSent = true;
      length += held.length;
      for (const bytes of held.take()) this.output.add(bytes);
    };
    yield* this.passThrough(entry, size, function* (bytes) {
      yield* held.add(bytes);
      if (isFixed || entry.keepsLength) send(0);
    });
    send(isFixed ? 0 : held.length - size);
    if (isFixed && length !== size) {
      throw new CannotRedact('a tar entry with an address is sparse or larger than 256 MiB, so its size cannot change');
    }
    return length;
  }

  private *takeSparseMap(header: Buffer): Work<Buffer[]> {
    const blocks: Buffer[] = [];
    for (let goesOn = header[MAP_FOLLOWS_HEADER] ?? 0; goesOn; goesOn = blocks.at(-1)?.[MAP_GOES_ON] ?? 0) {
      blocks.push(yield* this.take(TAR_BLOCK));
      if (blocks.length * TAR_BLOCK > MOST_EXTENSION_BYTES) throw new Damaged(WHAT);
    }
    return blocks;
  }

  /** Some writers pad with whatever was in their memory. */
  private *takePadding(size: number): Work<Buffer> {
    const padding = yield* this.take(paddingAfter(size));
    if (padding.every((byte) => byte === 0)) return padding;
    const { withheld } = yield* maskBinary(padding, this.context);
    this.withheldBefore += withheld;
    return withheld > 0 ? Buffer.alloc(padding.length) : padding;
  }
}

export function openTar(context: Context): Body {
  return new TarBody(context);
}
