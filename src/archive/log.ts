import { hash } from 'node:crypto';
import { closeSync, constants, fstatSync, openSync, readSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import type { NotKept } from '../gate/archive.js';
import type { RobotsSource } from '../gate/types.js';
import type { BodyDigest } from '../http/body.js';
import type { Reason, Rule } from '../robots/types.js';
import { jsonOrNull, printable } from '../support/text.js';
import { codeOf, LOG } from './layout.js';
import { parseSpans } from './scrub.js';
import type { ArchiveRow } from './types.js';

// The log. A row has three forms: a line of CSV, its cells by name, and the typed `ArchiveRow`.

/** Any change to these lists is a new format. */
const FORMAT_1_COLUMNS = [
  'time',
  'kind',
  'outcome',
  'method',
  'url',
  'status',
  'error',
  'reason',
  'group',
  'rule',
  'rule_line',
  'detail',
  'retry_at',
  'robots_url',
  'robots_status',
  'robots_sha256',
  'robots_fetched_at',
  'received_bytes',
  'received_sha256',
  'kept_bytes',
  'kept_sha256',
  'redaction',
  'addresses_withheld',
  'complete',
  'headers_sha256',
  'user_agent',
  'url_key',
  'location_key',
  'row_check',
] as const;

const COLUMNS = [
  ...FORMAT_1_COLUMNS,
  'run',
  'answered_at',
  'url_scrubbed',
  'revalidated',
  'not_kept',
  'signal',
  'request_header_keys',
  'request_body_key',
  'link_keys',
  'previous_check',
] as const;

/** `row_check` tells a whole row from one that was cut off or changed. */
const CHECK_INDEX = COLUMNS.indexOf('row_check');
const CHECK_LENGTH = 16;
/** Marks a row that a killed writer left unfinished: in `row_check`, or in the last column if it got further. */
const CUT_OFF = 'cut off';

type Column = (typeof COLUMNS)[number];
/** A row as text. An empty cell is ''. */
export type Cells = Record<Column, string>;
export type RowFields = Partial<Record<Column, string | number | boolean | null | undefined>>;

export const HEADER_LINE: string = `${COLUMNS.join(',')}\n`;
export const FORMAT_1_HEADER_LINE: string = `${FORMAT_1_COLUMNS.join(',')}\n`;
/** Makes a row of format 1 as wide as the others. */
export const PADDING: string = ','.repeat(COLUMNS.length - FORMAT_1_COLUMNS.length);

/**
 * Where a spreadsheet could see a formula begin: at the start of a cell, or after a semicolon, at which
 * it splits in many countries. An apostrophe goes there, and before any apostrophe, so that it can be undone.
 */
const FORMULA_START = /(?<=^|;)(?=[\s"]*[=+\-@'\uff1d\uff0b\uff0d\uff20])/g;
const ADDED_APOSTROPHE = /(?<=^|;)'/g;

export function shortHash(text: string): string {
  return hash('sha256', text).slice(0, CHECK_LENGTH);
}

/** A row of format 1 has nothing after its check, and keeps that check when it is padded. */
function checkOf(cells: readonly string[]): string {
  const added = cells.slice(CHECK_INDEX + 1);
  return shortHash([...cells.slice(0, CHECK_INDEX), ...(added.some(Boolean) ? added : [])].join('\n'));
}

/** Most cells are of these characters alone, and need neither an escape nor quotes. */
const PLAIN_CELL = /^(?:\w[\w:./ -]*)?$/;

/** Quotes by https://www.rfc-editor.org/rfc/rfc4180#section-2, and also for a semicolon, where spreadsheets may split. */
function quoted(cell: string): string {
  return /[",;]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}

/** Always one line, so that damage to a row cannot spread to the next. */
export function formatRow(fields: RowFields): { line: string; check: string } {
  const cells = COLUMNS.map((column) => {
    const text = String(fields[column] ?? '');
    return PLAIN_CELL.test(text) ? text : printable(text).replace(FORMULA_START, "'");
  });
  const check = checkOf(cells);
  cells[CHECK_INDEX] = check;
  return { line: `${cells.map(quoted).join(',')}\n`, check };
}

const QUOTED_CELL = /"([^"]*(?:""[^"]*)*)"(?=,|$)/y;

/** Null if a quote is out of place. A CSV library, set up anew for each line, would take a third of an audit's time. */
function cellsOf(line: string): string[] | null {
  const cells: string[] = [];
  for (let from = 0; from <= line.length; from = QUOTED_CELL.lastIndex + 1) {
    const quoteAt = line.indexOf('"', from);
    if (quoteAt < 0) return cells.concat(line.slice(from).split(','));
    const plain = line.slice(from, quoteAt).split(',');
    QUOTED_CELL.lastIndex = quoteAt;
    const inQuotes = QUOTED_CELL.exec(line)?.[1];
    if (plain.pop() !== '' || inQuotes === undefined || cells.length + plain.length > COLUMNS.length) return null;
    cells.push(...plain, inQuotes.replaceAll('""', '"'));
  }
  return cells;
}

/** The format that brought in this header row, or null. Format 3 has the columns of format 2. */
export function formatOfHeader(line: string): 1 | 2 | null {
  const header = `${cellsOf(line)?.join(',')}\n`;
  if (header === FORMAT_1_HEADER_LINE) return 1;
  return header === HEADER_LINE ? 2 : null;
}

const NO_CELLS = Object.fromEntries(COLUMNS.map((column) => [column, ''])) as Cells;

/** Null for a line that is not a row as it was written. */
export function parseRow(line: string): Cells | null {
  const cells = cellsOf(line);
  if (cells?.length !== COLUMNS.length && cells?.length !== FORMAT_1_COLUMNS.length) return null;
  if (cells[CHECK_INDEX] !== checkOf(cells)) return null;
  const named = { ...NO_CELLS };
  cells.forEach((cell, index) => {
    if (cell !== '') named[COLUMNS[index] as Column] = cell.includes("'") ? cell.replace(ADDED_APOSTROPHE, '') : cell;
  });
  return named.signal === '' || jsonOrNull(named.signal) !== null ? named : null;
}

/** What to append to a last line that lacks its ending, so that any CSV reader can go on past it. */
export function endingFor(line: string): string {
  if (formatOfHeader(line) || parseRow(line)) return '\n';
  const quote = cellsOf(line) ? '' : '"';
  const written = cellsOf(line + quote)?.length ?? 1;
  const [width, rest] = written > FORMAT_1_COLUMNS.length ? [COLUMNS.length, ''] : [FORMAT_1_COLUMNS.length, PADDING];
  return `${quote}${width > written ? ','.repeat(width - written) : ' '}${CUT_OFF}${rest}\n`;
}

/** Matches a line that begins with a row's time, or is only the first part of one. */
const START_OF_ROW = /^(?:\d{4}-\d\d-\d\dT[\d:.]{12}Z(?:,|$)|\d[-\dT:.]{0,22}$)/;
const LONGEST_ENDING = COLUMNS.length + CUT_OFF.length + 2;

/**
 * Undoes `endingFor`: gives what a killed writer may have written of this line before the next writer completed it.
 * The added commas look like empty cells, so there can be several answers. There is none for any other line.
 */
export function partsBeforeEnding(line: string): string[] {
  if (!line.slice(-LONGEST_ENDING).includes(CUT_OFF)) return [];
  const parts = Array.from({ length: LONGEST_ENDING }, (_, index) => line.slice(0, -1 - index));
  // A writer of format 1 added no padding.
  const endings = [`${line}\n`, `${line}${PADDING}\n`];
  return parts.filter((part) => START_OF_ROW.test(part) && endings.includes(part + endingFor(part)));
}

/** Whether a crash could leave this line. `isLast` says that it lacks its line ending. */
export function isCutOff(line: string, isLast: boolean): boolean {
  return (isLast && START_OF_ROW.test(line)) || partsBeforeEnding(line).length > 0;
}

/** As much of its run's id as a row that was cut off still shows. */
export function runOfCutOff(line: string): string {
  return /^[0-9a-f]*/.exec(cellsOf(line)?.[COLUMNS.indexOf('run')]?.replace(CUT_OFF, '') ?? '')?.[0] ?? '';
}

// These notes may follow the spans in `url_scrubbed`.

/** The caller asked for the URL by its stand-ins. The key of that URL follows. */
export const ASKED_AS = 'asked=';
/** The request went to another server than its URL names. That server's key follows. */
export const SERVER = 'server=';
/** The kept body lost its tokens. */
export const TOKENS_SCRUBBED = 'tokens';

/** The key that follows a note, or '' if the row lacks that note. */
export function keyAfter(note: string, { url_scrubbed }: Cells): string {
  return url_scrubbed.split(note)[1]?.split(' ')[0] ?? '';
}

function numberIn(cell: string): number | null {
  return cell === '' ? null : Number(cell);
}

function digestIn(bytes: string, sha256: string): BodyDigest | null {
  return sha256 ? { bytes: Number(bytes), sha256 } : null;
}

function ruleIn({ rule: text, rule_line }: Cells): Rule | null {
  if (!text) return null;
  const type = text.startsWith('Allow') ? 'allow' : 'disallow';
  return { type, pattern: text.slice(text.indexOf(' ') + 1), line: Number(rule_line), text };
}

function robotsIn({ robots_url: url, robots_status, robots_sha256, robots_fetched_at }: Cells): RobotsSource | null {
  if (!url) return null;
  return { url, status: numberIn(robots_status), sha256: robots_sha256 || null, fetchedAt: robots_fetched_at };
}

export function rowOf(cells: Cells, line: number, erased: boolean): ArchiveRow {
  return {
    line,
    run: cells.run || null,
    time: cells.time,
    answeredAt: cells.answered_at || null,
    kind: cells.kind as ArchiveRow['kind'],
    outcome: cells.outcome as ArchiveRow['outcome'],
    method: cells.method,
    url: cells.url,
    scrubbed: cells.url_scrubbed ? parseSpans(cells.url_scrubbed) : [],
    status: numberIn(cells.status),
    error: cells.error || null,
    reason: (cells.reason as Reason) || null,
    group: cells.group || null,
    rule: ruleIn(cells),
    detail: cells.detail || null,
    retryAt: cells.retry_at || null,
    robots: robotsIn(cells),
    received: digestIn(cells.received_bytes, cells.received_sha256),
    kept: digestIn(cells.kept_bytes, cells.kept_sha256),
    notKept: (cells.not_kept as NotKept) || null,
    signal: cells.signal ? JSON.parse(cells.signal) : null,
    redaction: (cells.redaction as ArchiveRow['redaction']) || null,
    addressesWithheld: Number(cells.addresses_withheld),
    complete: cells.complete === 'true',
    revalidated: cells.revalidated === 'true',
    headersSha256: cells.headers_sha256 || null,
    userAgent: cells.user_agent,
    urlKey: cells.url_key || null,
    locationKey: cells.location_key || null,
    check: cells.row_check,
    erased,
  };
}

// The rest of this file appends and reads lines. Several processes may do both at once.

const LINE_FEED = 0x0a;
/** More than any row takes. A longer line is an error, so that a log from elsewhere cannot fill the memory. */
const LONGEST_LINE_MB = 16;
const LONGEST_LINE = LONGEST_LINE_MB * 1024 * 1024;
/** A row that another process is writing can be seen in part, for an instant. */
const SETTLE_MS = 50;
const CHUNK_BYTES = 16 * 1024;
const CARRIAGE_RETURN = 0x0d;

/** Without the byte order mark and the carriage return that git and editors add. */
function textOf(bytes: Buffer, end: number): string {
  return bytes.toString('utf8', 0, bytes[end - 1] === CARRIAGE_RETURN ? end - 1 : end).replace(/^\ufeff/, '');
}

function readBack(fd: number, size: number, most: number): Buffer {
  const bytes = Buffer.alloc(Math.min(size, most));
  return bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, size - bytes.length));
}

/** The last line, if a writer was killed or ran out of space in the middle of it. */
function unfinishedLine(fd: number): string | null {
  for (let earlierSize = -1; ; ) {
    const { size } = fstatSync(fd);
    if (size === 0 || readBack(fd, size, 1)[0] === LINE_FEED) return null;
    if (size === earlierSize) {
      const tail = readBack(fd, size, LONGEST_LINE);
      const line = tail.subarray(tail.lastIndexOf(LINE_FEED) + 1);
      return textOf(line, line.length);
    }
    earlierSize = size;
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, SETTLE_MS);
  }
}

/**
 * One write in append mode, which the system does not mix with another process's. The file is opened
 * each time, so that nothing needs closing and a log that was removed is an error.
 */
export function appendLine(dir: string, line: string): void {
  const fd = openSync(join(dir, LOG), constants.O_RDWR | constants.O_APPEND);
  try {
    const unfinished = unfinishedLine(fd);
    const bytes = Buffer.from(unfinished === null ? line : endingFor(unfinished) + line);
    if (writeSync(fd, bytes) < bytes.length) throw new Error(`no space left for a whole row in ${LOG}`);
  } finally {
    closeSync(fd);
  }
}

/** The log cannot be read at all. */
export class UnusableLog extends Error {
  readonly problem: 'missing' | 'changed';

  constructor(problem: 'missing' | 'changed') {
    super(
      problem === 'missing'
        ? `${LOG} is missing`
        : `${LOG} does not begin with its header row (was it saved by a spreadsheet or an editor?)`,
    );
    this.problem = problem;
  }
}

/** Where a line begins. */
export interface Position {
  line: number;
  offset: number;
}

export const START: Position = { line: 1, offset: 0 };

export interface Line extends Position {
  text: string;
  /** The offset of the next line. Null if this one lacks its ending. */
  next: number | null;
}

function openLog(dir: string): number {
  try {
    return openSync(join(dir, LOG), 'r');
  } catch (error) {
    throw codeOf(error) === 'ENOENT' ? new UnusableLog('missing') : error;
  }
}

/** Gives each line with its offset, by which a replay finds it again. The last has no ending, and may be empty. */
export function* linesOf(dir: string, { line, offset }: Position = START): Generator<Line, void> {
  const fd = openLog(dir);
  try {
    for (let rest = Buffer.alloc(0); ; ) {
      const end = rest.indexOf(LINE_FEED);
      if ((end < 0 ? rest.length : end) > LONGEST_LINE) {
        throw new Error(`line ${line} of ${LOG} is longer than the limit of ${LONGEST_LINE_MB} MB`);
      }
      if (end >= 0) {
        yield { line: line++, offset, text: textOf(rest, end), next: offset + end + 1 };
        offset += end + 1;
        rest = rest.subarray(end + 1);
        continue;
      }
      const chunk = Buffer.allocUnsafe(Math.max(CHUNK_BYTES, rest.length));
      const size = readSync(fd, chunk, 0, chunk.length, offset + rest.length);
      if (size === 0) return yield { line, offset, text: textOf(rest, rest.length), next: null };
      rest = Buffer.concat([rest, chunk.subarray(0, size)]);
    }
  } finally {
    closeSync(fd);
  }
}

export function lineAt(dir: string, position: Position): string {
  const [first] = linesOf(dir, position);
  return (first as Line).text;
}

/** Throws `UnusableLog`, since rows must not be added to something that can no longer be read back. */
export function formatOfLog(dir: string): 1 | 2 {
  const format = formatOfHeader(lineAt(dir, START));
  if (format === null) throw new UnusableLog('changed');
  return format;
}
