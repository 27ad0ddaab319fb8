import type { Redacted } from '../scanner.js';
import type { Work } from '../work.js';
import { type Body, type Context, HeldBody, redactWhole } from './body.js';
import { FlatBody, maskBinary } from './flat.js';

// TrueType and OpenType fonts, which name their designers. The offsets in this file are those of the OpenType
// specification's "table directory" and "naming table".

const WHOLE_FILE_CHECKSUM = 0xb1b0afba;

interface Table {
  tag: string;
  /** Where its checksum stands in the directory. */
  checksumAt: number;
  start: number;
  end: number;
}

/** Null for other data that merely starts as a font does. */
function tablesOf(font: Buffer): Table[] | null {
  const isCollection = font.toString('latin1', 0, 4) === 'ttcf';
  const tables: Table[] = [];
  try {
    for (let index = 0; index < (isCollection ? font.readUInt16BE(10) : 1); index++) {
      const directory = isCollection ? font.readUInt32BE(12 + 4 * index) : 0;
      for (let entry = 0; entry < Math.min(font.readUInt16BE(directory + 4), 256); entry++) {
        const at = directory + 12 + 16 * entry;
        const start = font.readUInt32BE(at + 8);
        const end = start + font.readUInt32BE(at + 12);
        tables.push({ tag: font.toString('latin1', at, at + 4), checksumAt: at + 4, start, end });
      }
    }
  } catch {
    return null;
  }
  return tables.some(({ tag }) => tag === 'maxp') && tables.every(({ end }) => end <= font.length) ? tables : null;
}

/** The table keeps its strings with nothing between them, so each must be masked alone. */
export function* namesIn(table: Buffer): Iterable<Buffer> {
  for (let at = 6; at + 12 <= table.length && at < 6 + 12 * table.readUInt16BE(2); at += 12) {
    const start = table.readUInt16BE(4) + table.readUInt16BE(at + 10);
    yield table.subarray(start, start + table.readUInt16BE(at + 8));
  }
}

export function checksumOf(bytes: Buffer): number {
  let sum = 0;
  for (let at = 0; at < bytes.length; at++) sum = (sum + ((bytes[at] as number) << (24 - 8 * (at % 4)))) | 0;
  return sum >>> 0;
}

export function* maskInPlace(parts: Buffer[], context: Context): Work<number> {
  let withheld = 0;
  for (const part of parts) {
    const masked = yield* maskBinary(part, context);
    if (masked.withheld > 0) masked.bytes.copy(part);
    withheld += masked.withheld;
  }
  return withheld;
}

function* redactFont(file: Buffer, context: Context): Work<Redacted> {
  const tables = tablesOf(file);
  if (!tables) return yield* redactWhole(file, context, new FlatBody('binary', context));
  const font = Buffer.from(file);
  const contentOf = ({ start, end }: Table, bytes: Buffer = font): Buffer => bytes.subarray(start, end);
  const names = tables.filter(({ tag }) => tag === 'name').flatMap((table) => [...namesIn(contentOf(table))]);
  const withheld = yield* maskInPlace([...names, font], context);
  if (withheld === 0) return { bytes: file, withheld };
  for (const table of tables) {
    const content = contentOf(table);
    if (!content.equals(contentOf(table, file))) font.writeUInt32BE(checksumOf(content), table.checksumAt);
    yield;
  }
  // Readers ignore this checksum in a collection, which has one such table for each of its fonts.
  const [head, ...others] = tables.filter(({ tag, start, end }) => tag === 'head' && end - start >= 12);
  if (head && others.length === 0) {
    font.writeUInt32BE(0, head.start + 8);
    font.writeUInt32BE((WHOLE_FILE_CHECKSUM - checksumOf(font)) >>> 0, head.start + 8);
  }
  return { bytes: font, withheld };
}

export function openFont(context: Context): Body {
  return new HeldBody('a font', redactFont, context, true);
}
