import { parentPort } from 'node:worker_threads';
import type { Erasure } from './content.js';
import { type Box, Document, type Page, type PlacedGlyph, type Point, startPdfium, type Text } from './page.js';

// The thread that runs PDFium. It reads pages, finds the glyphs behind their text and compares them. It changes none.

export interface PageText {
  /** As a reader copies it, and so with what `/ActualText` tells in place of some glyphs. */
  told: string;
  /** As the glyphs spell it, with one code unit for each of PDFium's characters. */
  drawn: string;
}

/** Characters of one page, by their indexes in its `drawn` text, and what to write in their place. */
export interface Removal {
  page: number;
  start: number;
  end: number;
  standIn: string;
}

/** Where the characters of a removal stood, and how many letters have taken their place. */
export interface Erased {
  page: number;
  origins: Point[];
  boxes: Box[];
  letters: number;
}

// Reading. PDFium guesses spaces from gaps, and letters from a font's tables. So each at sign gets a second look.

/** How many characters to each side of an at sign show how its word is spaced. */
const SAMPLE = 6;
const LONGEST_WORD = 160;
/** A gap between words is wider than one between letters by this share of the at sign's width, or more. */
const LEAST_WORD_GAP = 0.12;
const INVISIBLE = '\u200b';
const ADDRESS_CHARACTER = /^[\w.@-]$/;
const NO_LETTER = /^[\p{Cc}\p{Co}\ufffd]$/u;

function gapBetween([left, bottom, right, top]: Box, other: Box): number {
  return Math.max(other[0] - right, left - other[2], other[1] - top, bottom - other[3]);
}

/** Makes one word of what looks like one around the at sign at this index. */
function joinWord(text: Text, units: string[], sign: number): void {
  const isBreak = (index: number): boolean => !units[index] || (/[\r\n]/.test(units[index]) && text.isGenerated(index));
  const [before = [], after = []] = [-1, 1].map((step) => {
    const steps: { from: number; to: number; gap: number }[] = [];
    for (let [from, to] = [sign, sign + step]; !isBreak(to) && steps.length < LONGEST_WORD; to += step) {
      if (units[to] === ' ' || units[to] === INVISIBLE) continue;
      steps.push({ from, to, gap: gapBetween(text.roomOf(from), text.roomOf(to)) });
      from = to;
    }
    return steps;
  });
  const gaps = [...before.slice(0, SAMPLE), ...after.slice(0, SAMPLE)].map(({ gap }) => gap).sort((a, b) => a - b);
  const [left, bottom, right, top] = text.roomOf(sign);
  const widest = Math.max(0, gaps[gaps.length >> 1] ?? 0) + LEAST_WORD_GAP * Math.min(right - left, top - bottom);
  for (const steps of [before, after]) {
    for (const [index, { from, to, gap }] of steps.entries()) {
      if (Math.abs(to - from) > 1 && gap > widest) break;
      units.fill(INVISIBLE, Math.min(from, to) + 1, Math.max(from, to));
      // A glyph with no letter is a ligature inside a word. At its edge, it is more often an icon.
      const next = steps[index + 1];
      const isInside = next !== undefined && next.gap <= widest && ADDRESS_CHARACTER.test(units[next.to] as string);
      if (isInside && NO_LETTER.test(units[to] as string)) units[to] = 'x';
    }
  }
}

function drawnText(text: Text): string {
  if (!text.characters.includes('@')) return text.characters;
  const units = text.characters.split('');
  for (const { index } of text.characters.matchAll(/@/g)) joinWord(text, units, index);
  return units.join('');
}

function readPage(page: Page): PageText {
  const asTold = page.withText((text) => ({ told: text.characters, drawn: drawnText(text) }));
  return page.ignoreActualText() ? { ...asTold, drawn: page.withText(drawnText) } : asTold;
}

function withDrawnText<T>(page: Page, use: (text: Text) => T): T {
  page.ignoreActualText();
  return page.withText(use);
}

// Finding glyphs.

/** Things by their places on a page. */
class Places<T> {
  private readonly cells = new Map<string, { place: Point; thing: T }[]>();

  constructor(private readonly tolerance: number) {}

  add(place: Point, thing: T): void {
    const key = place.map(Math.floor).join();
    if (!this.cells.get(key)?.push({ place, thing })) this.cells.set(key, [{ place, thing }]);
  }

  at([x, y]: Point): T[] {
    const { tolerance } = this;
    const cellsNear = (value: number): number[] => [...new Set([value - tolerance, value + tolerance].map(Math.floor))];
    return cellsNear(x)
      .flatMap((column) => cellsNear(y).flatMap((row) => this.cells.get(`${column},${row}`) ?? []))
      .flatMap(({ place, thing }) => (Math.hypot(place[0] - x, place[1] - y) <= tolerance ? [thing] : []));
  }
}

/** In points. The first is for one glyph's place by two calculations, and the second for what the eye could tell. */
const [SAME_PLACE, NEARLY_SAME_PLACE] = [0.05, 0.25];
/** PDFium reports no character for some glyphs, such as a second space. So few in a row inside an address go with it. */
const MOST_UNREPORTED = 3;

/** How far `point` is along a glyph's line, and how far off it, in thousandths of the font's size. */
function offsetFrom({ origin, em }: PlacedGlyph, point: Point): Point {
  const [x, y] = [point[0] - origin[0], point[1] - origin[1]];
  const scale = 1000 / (em[0] ** 2 + em[1] ** 2 || 1);
  return [(x * em[0] + y * em[1]) * scale, Math.abs(y * em[0] - x * em[1]) * scale];
}

/** The stand-in goes on the line that has the most of its address. */
function longestLine(
  glyphs: readonly PlacedGlyph[],
): { first: PlacedGlyph; width: number; glyphs: number } | undefined {
  const lines: { first: PlacedGlyph; width: number; glyphs: number }[] = [];
  for (const glyph of glyphs) {
    const line = lines.at(-1);
    const [along = 0, off = Infinity] = line ? offsetFrom(line.first, glyph.end) : [];
    if (line && along > 0 && off <= line.width / line.glyphs)
      Object.assign(line, { width: along, glyphs: line.glyphs + 1 });
    else lines.push({ first: glyph, width: offsetFrom(glyph, glyph.end)[0], glyphs: 1 });
  }
  return lines.filter(({ width }) => width > 0).sort((one, other) => other.glyphs - one.glyphs)[0];
}

function locateOnPage(
  text: Text,
  glyphs: PlacedGlyph[],
  removals: Removal[],
  erasures: Map<number, Erasure>,
): Erased[] {
  const indexes = new Places<number>(SAME_PLACE);
  for (const [index, { origin }] of glyphs.entries()) indexes.add(origin, index);
  return removals.map(({ page, start, end, standIn }) => {
    const characters = Array.from({ length: end - start }, (_, index) => start + index).filter(
      (at) => !text.isGenerated(at),
    );
    const origins = characters.map((index) => text.originOf(index));
    const found = [...new Set(origins.flatMap((origin) => indexes.at(origin)))];
    const between = found.flatMap((index, place) => {
      const count = (found[place + 1] ?? index) - index - 1;
      return count > 0 && count <= MOST_UNREPORTED ? glyphs.slice(index + 1, index + 1 + count) : [];
    });
    const own = found.map((index) => glyphs[index] as PlacedGlyph);
    for (const glyph of [...own, ...between]) {
      if (!erasures.has(glyph.id)) erasures.set(glyph.id, { advance: offsetFrom(glyph, glyph.end)[0] });
    }
    const { first, ...line } = longestLine(own) ?? { width: 0, glyphs: 0 };
    if (first && standIn) (erasures.get(first.id) as Erasure).standIn = { text: standIn, ...line };
    const boxes = characters.flatMap((index) => [text.boxOf(index), text.roomOf(index)]);
    return { page, origins, boxes, letters: standIn.length };
  });
}

// Comparing. At this size, a sound edit changes no pixel outside its boxes, and a lost drawing changes thousands.

const LONG_SIDE_PIXELS = 800;
const MARGIN_PIXELS = 3;
const LEAST_VISIBLE_DIFFERENCE = 64;
const MOST_DIFFERENT_PIXELS = 8;

interface Character {
  letter: string;
  origin: Point;
  box: Box;
}

function charactersOf(page: Page): Character[] {
  return withDrawnText(page, (text) =>
    [...text.characters.matchAll(/\S/g)].map(({ 0: letter, index }) => ({
      letter,
      origin: text.originOf(index),
      box: text.boxOf(index),
    })),
  );
}

function lackedBy(others: readonly Character[], characters: readonly Character[]): Character[] {
  const letters = new Places<string>(NEARLY_SAME_PLACE);
  for (const { origin, letter } of others) letters.add(origin, letter);
  return characters.filter(({ origin, letter }) => !letters.at(origin).includes(letter));
}

function differentPixels(original: Page, result: Page, ignored: readonly Box[]): number {
  const { pixels: before, width, toPixel } = original.draw(LONG_SIDE_PIXELS);
  const { pixels: after } = result.draw(LONG_SIDE_PIXELS);
  const height = before.length / 4 / width;
  for (const [left, bottom, right, top] of ignored) {
    const [[x1, y1], [x2, y2]] = [toPixel([left, bottom]), toPixel([right, top])];
    const [from, to] = [
      Math.max(0, Math.min(x1, x2) - MARGIN_PIXELS),
      Math.min(width, Math.max(x1, x2) + MARGIN_PIXELS + 1),
    ];
    const last = Math.min(height - 1, Math.max(y1, y2) + MARGIN_PIXELS);
    for (let row = Math.max(0, Math.min(y1, y2) - MARGIN_PIXELS); row <= last && from < to; row++) {
      for (const pixels of [before, after]) pixels.fill(0, 4 * (row * width + from), 4 * (row * width + to));
    }
  }
  const differs = (at: number): boolean =>
    Math.abs((before[at] as number) - (after[at] ?? -255)) > LEAST_VISIBLE_DIFFERENCE;
  let count = 0;
  for (let at = 0; at < before.length; at += 4) if (differs(at) || differs(at + 1) || differs(at + 2)) count++;
  return count;
}

function isSameBut(erased: readonly Erased[], original: Page, result: Page): boolean {
  const [before, after] = [charactersOf(original), charactersOf(result)];
  const gone = new Places<true>(SAME_PLACE);
  for (const origin of erased.flatMap(({ origins }) => origins)) gone.add(origin, true);
  if (lackedBy(after, before).some(({ origin }) => gone.at(origin).length === 0)) return false;
  const added = lackedBy(before, after);
  if (added.length > erased.reduce((sum, { letters }) => sum + letters, 0)) return false;
  const ignored = [...erased.flatMap(({ boxes }) => boxes), ...added.map(({ box }) => box)];
  return differentPixels(original, result, ignored) <= MOST_DIFFERENT_PIXELS;
}

function byPage<T extends { page: number }>(items: readonly T[]): Map<number, T[]> {
  const pages = new Map<number, T[]>();
  for (const item of items) if (!pages.get(item.page)?.push(item)) pages.set(item.page, [item]);
  return pages;
}

const CALLS = {
  /** Pages that are not among `only` are given as empty. */
  read: ({
    file,
    only,
  }: {
    file: Uint8Array;
    only?: ReadonlySet<number>;
  }): { pages: PageText[]; isRestricted: boolean } =>
    Document.with(file, (document) => ({
      isRestricted: document.isRestricted,
      pages: Array.from({ length: document.pageCount }, (_, index) =>
        only && !only.has(index) ? { told: '', drawn: '' } : document.withPage(index, readPage),
      ),
    })),

  /** The file written anew, with no encryption, no object streams and no earlier revisions. */
  copy: ({ file }: { file: Uint8Array }): Uint8Array => Document.with(file, (document) => document.save()),

  /** What must take the place of each glyph of the removals, by the glyph's number in the probe. */
  locate(request: { file: Uint8Array; probe: Uint8Array; removals: Removal[] }): {
    erasures: Map<number, Erasure>;
    erased: Erased[];
  } {
    const erasures = new Map<number, Erasure>();
    const locateAll = (document: Document, probe: Document): Erased[] =>
      [...byPage(request.removals)].flatMap(([index, removals]) => {
        const glyphs = probe.withPage(index, (page) => page.glyphs());
        return document.withPage(index, (page) =>
          withDrawnText(page, (text) => locateOnPage(text, glyphs, removals, erasures)),
        );
      });
    const erased = Document.with(request.file, (document) =>
      Document.with(request.probe, (probe) => locateAll(document, probe)),
    );
    return { erasures, erased };
  },

  /** The first edited page on which more has changed than what was erased, if there is one. */
  compare(request: { original: Uint8Array; result: Uint8Array; erased: Erased[] }): number | null {
    const firstChanged = (original: Document, result: Document): number | undefined =>
      [...byPage(request.erased)].find(
        ([index, erased]) =>
          !original.withPage(index, (before) => result.withPage(index, (after) => isSameBut(erased, before, after))),
      )?.[0];
    return (
      Document.with(request.original, (original) =>
        Document.with(request.result, (result) => firstChanged(original, result)),
      ) ?? null
    );
  },
};

export type Calls = typeof CALLS;

function answer({ name, request }: { name: keyof Calls; request: never }): void {
  try {
    parentPort?.postMessage({ result: CALLS[name](request) });
  } catch (error) {
    parentPort?.postMessage({ failure: (error as Error).name === 'Error' ? (error as Error).message : 'is damaged' });
  }
}

// A failure to start ends the thread with an error, which the other side reports.
startPdfium().then(
  () => parentPort?.on('message', answer),
  (error) =>
    setImmediate(() => {
      throw error;
    }),
);
