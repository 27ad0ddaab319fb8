import { Damaged } from './body.js';

// The header of a tar file's entry (POSIX, "ustar Interchange Format"). Its checksum is also how a tar file is known.

export const TAR_BLOCK = 512;

/** Where a header's fields start and end. */
export const FIELDS = {
  name: [0, 100],
  size: [124, 136],
  checksum: [148, 156],
  type: [156, 157],
  link: [157, 257],
  magic: [257, 263],
  user: [265, 297],
  group: [297, 329],
  prefix: [345, 500],
} as const;
type Field = keyof typeof FIELDS;

export const untilZero = (bytes: Buffer): string => bytes.toString('latin1').split('\0', 1)[0] as string;
export const read = (header: Buffer, field: Field): string => untilZero(header.subarray(...FIELDS[field]));

export function write(header: Buffer, field: Field, value: string): void {
  const [start, end] = FIELDS[field];
  header.fill(0, start, end).write(value, start, end - start, 'latin1');
}

function checksumOf(header: Uint8Array | Int8Array): number {
  let sum = 0;
  for (let at = 0; at < TAR_BLOCK; at++) sum += at >= 148 && at < 156 ? 0x20 : (header[at] as number);
  return sum;
}

export function isTarHeader(head: Buffer): boolean {
  if (head.length < TAR_BLOCK || !head.subarray(0, TAR_BLOCK).includes(0)) return false;
  const stated = Number.parseInt(read(head, 'checksum'), 8);
  // Some old writers add the bytes up as signed numbers.
  return stated === checksumOf(head) || stated === checksumOf(new Int8Array(head.buffer, head.byteOffset, TAR_BLOCK));
}

export function sizeOf(header: Buffer): number {
  // GNU writes a size past 8 GiB as a binary number.
  const size =
    header[124] === 0x80 ? header.readUIntBE(130, 6) : Number.parseInt(read(header, 'size').trim() || '0', 8);
  if (!(size >= 0)) throw new Damaged('tar file');
  return size;
}

/** Sets the size and the checksum. */
export function sealed(header: Buffer, size: number): Buffer {
  if (size !== sizeOf(header)) write(header, 'size', size.toString(8).padStart(11, '0'));
  write(header, 'checksum', `${checksumOf(header).toString(8).padStart(6, '0')}\0 `);
  return header;
}
