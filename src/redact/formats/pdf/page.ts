import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { init, type WrappedPdfiumModule } from '@embedpdf/pdfium';

// What PDFium can tell of a page: its text, where each character and glyph stands, and its pixels. This runs only in
// the thread of worker.ts. Nothing is freed after an error, since the thread then ends.

export type Point = [x: number, y: number];
export type Box = [left: number, bottom: number, right: number, top: number];
type Matrix = [a: number, b: number, c: number, d: number, e: number, f: number];

const PASSWORD_ERROR = 4;
const FLATTENED = 1;
const REMOVE_SECURITY = 3;
/** Printing, changing, copying, annotating, filling in, reading aloud, assembling, and printing in full quality. */
const ALL_PERMISSIONS = 0xf3c;
const [TEXT_OBJECT, FORM_OBJECT] = [1, 5];
const WHITE = 0xffffffff;

let pdfium: WrappedPdfiumModule;
/** Room for the numbers that a call writes. */
let scratch: number;

export async function startPdfium(): Promise<void> {
  const binary = readFileSync(createRequire(import.meta.url).resolve('@embedpdf/pdfium/pdfium.wasm'));
  pdfium = await init({ wasmBinary: binary, print: () => {}, printErr: () => {} });
  pdfium.PDFiumExt_Init();
  scratch = pdfium.pdfium.wasmExports.malloc(64);
}

const heap = (): Uint8Array => (pdfium.pdfium as unknown as { HEAPU8: Uint8Array }).HEAPU8;
const floats = (count: number): number[] => [...new Float32Array(heap().buffer, scratch, count)];
const doubles = (count: number): number[] => [...new Float64Array(heap().buffer, scratch, count)];
const integers = (count: number): number[] => [...new Int32Array(heap().buffer, scratch, count)];

function withBytes<T>(bytes: Uint8Array, use: (pointer: number) => T): T {
  const pointer = pdfium.pdfium.wasmExports.malloc(bytes.length + 1);
  if (!pointer) throw new Error('is too large to open');
  heap().set(bytes, pointer);
  const result = use(pointer);
  pdfium.pdfium.wasmExports.free(pointer);
  return result;
}

export class Document {
  private constructor(private readonly handle: number) {}

  static with<T>(bytes: Uint8Array, use: (document: Document) => T): T {
    return withBytes(bytes, (pointer) => {
      const handle = pdfium.FPDF_LoadMemDocument(pointer, bytes.length, '');
      if (!handle) throw new Error(pdfium.FPDF_GetLastError() === PASSWORD_ERROR ? 'is encrypted' : 'is damaged');
      const result = use(new Document(handle));
      pdfium.FPDF_CloseDocument(handle);
      return result;
    });
  }

  get pageCount(): number {
    return pdfium.FPDF_GetPageCount(this.handle);
  }

  get isRestricted(): boolean {
    return (pdfium.FPDF_GetDocUserPermissions(this.handle) & ALL_PERMISSIONS) !== ALL_PERMISSIONS;
  }

  /** Annotations are drawn into the page first, so that their text is read too. That spoils the document for `save`. */
  withPage<T>(index: number, use: (page: Page) => T): T {
    let handle = pdfium.FPDF_LoadPage(this.handle, index);
    if (handle && pdfium.FPDFPage_GetAnnotCount(handle) > 0 && pdfium.FPDFPage_Flatten(handle, 0) === FLATTENED) {
      pdfium.FPDF_ClosePage(handle);
      handle = pdfium.FPDF_LoadPage(this.handle, index);
    }
    if (!handle) throw new Error('is damaged');
    const result = use(new Page(handle));
    pdfium.FPDF_ClosePage(handle);
    return result;
  }

  save(): Uint8Array {
    const writer = pdfium.PDFiumExt_OpenFileWriter();
    if (!pdfium.FPDF_SaveAsCopy(this.handle, writer, REMOVE_SECURITY)) throw new Error('could not be written anew');
    const size = pdfium.PDFiumExt_GetFileWriterSize(writer);
    const copy = withBytes(new Uint8Array(size), (pointer) => {
      pdfium.PDFiumExt_GetFileWriterData(writer, pointer, size);
      return heap().slice(pointer, pointer + size);
    });
    pdfium.PDFiumExt_CloseFileWriter(writer);
    return copy;
  }
}

/** A glyph of a probe, in the page's coordinates. */
export interface PlacedGlyph {
  id: number;
  origin: Point;
  /** Where the next glyph would start. */
  end: Point;
  /** A step of the font's size along the line. */
  em: Point;
}

const transformed = ([a, b, c, d, e, f]: Matrix, [x, y]: Point): Point => [a * x + c * y + e, b * x + d * y + f];

function matrixOf(object: number, outer: Matrix): Matrix {
  pdfium.FPDFPageObj_GetMatrix(object, scratch);
  const [a, b, c, d, e, f] = floats(6) as Matrix;
  const linear = [...outer.slice(0, 4), 0, 0] as Matrix;
  return [...transformed(linear, [a, b]), ...transformed(linear, [c, d]), ...transformed(outer, [e, f])];
}

export class Page {
  constructor(private readonly handle: number) {}

  withText<T>(use: (text: Text) => T): T {
    const handle = pdfium.FPDFText_LoadPage(this.handle);
    const result = use(new Text(handle));
    pdfium.FPDFText_ClosePage(handle);
    return result;
  }

  /** From here on its text is that of its glyphs, and not what `/ActualText` tells readers. False if that is the same. */
  ignoreActualText(): boolean {
    let hadAny = false;
    this.visitText((object) => {
      for (let index = pdfium.FPDFPageObj_CountMarks(object) - 1; index >= 0; index--) {
        const mark = pdfium.FPDFPageObj_GetMark(object, index);
        if (pdfium.FPDFPageObjMark_GetParamValueType(mark, 'ActualText') === 0) continue;
        hadAny = pdfium.FPDFPageObj_RemoveMark(object, mark) || hadAny;
      }
    });
    return hadAny;
  }

  /** The glyphs of a page of a probe, which draws each of them twice. */
  glyphs(): PlacedGlyph[] {
    const glyphs: PlacedGlyph[] = [];
    let open: PlacedGlyph | undefined;
    this.visitText((object, forms) => {
      const mark = pdfium.FPDFPageObj_GetMark(object, pdfium.FPDFPageObj_CountMarks(object) - 1);
      if (!mark || !pdfium.FPDFPageObjMark_GetParamIntValue(mark, 'Glyph', scratch)) return;
      const [id = 0] = integers(1);
      const [a, b, , , x, y] = matrixOf(object, forms);
      pdfium.FPDFTextObj_GetFontSize(object, scratch);
      const [size = 1] = floats(1);
      if (open?.id === id) glyphs.push({ ...open, end: [x, y] });
      open = open?.id === id ? undefined : { id, origin: [x, y], end: [x, y], em: [a * size, b * size] };
    });
    return glyphs;
  }

  /** Draws the page, at four bytes to a pixel. `toPixel` gives the pixel at a point of the page. */
  draw(longSide: number): { pixels: Uint8Array; width: number; toPixel(point: Point): Point } {
    const { handle } = this;
    const sides = [pdfium.FPDF_GetPageWidthF(handle), pdfium.FPDF_GetPageHeightF(handle)];
    const [width = 1, height = 1] = sides.map((side) => Math.ceil((side * longSide) / Math.max(...sides)) || 1);
    const bitmap = pdfium.FPDFBitmap_Create(width, height, 0);
    pdfium.FPDFBitmap_FillRect(bitmap, 0, 0, width, height, WHITE);
    pdfium.FPDF_RenderPageBitmap(bitmap, handle, 0, 0, width, height, 0, 0);
    const start = pdfium.FPDFBitmap_GetBuffer(bitmap);
    const pixels = heap().slice(start, start + 4 * width * height);
    pdfium.FPDFBitmap_Destroy(bitmap);
    const toPixel = ([x, y]: Point): Point => {
      pdfium.FPDF_PageToDevice(handle, 0, 0, width, height, 0, x, y, scratch, scratch + 4);
      return integers(2) as Point;
    };
    return { pixels, width, toPixel };
  }

  /** Visits each text object, with the matrix of the forms around it. */
  private visitText(visit: (object: number, forms: Matrix) => void): void {
    const visitObject = (object: number, forms: Matrix): void => {
      const type = pdfium.FPDFPageObj_GetType(object);
      if (type === TEXT_OBJECT) visit(object, forms);
      if (type !== FORM_OBJECT) return;
      const inner = matrixOf(object, forms);
      const count = pdfium.FPDFFormObj_CountObjects(object);
      for (let index = 0; index < count; index++) visitObject(pdfium.FPDFFormObj_GetObject(object, index), inner);
    };
    const count = pdfium.FPDFPage_CountObjects(this.handle);
    for (let index = 0; index < count; index++)
      visitObject(pdfium.FPDFPage_GetObject(this.handle, index), [1, 0, 0, 1, 0, 0]);
  }
}

/** PDFium reports a hyphen at a line's end as this, and leaves out the line break. */
const LINE_END_HYPHEN = 2;

export class Text {
  /** One code unit for each of PDFium's characters, so that an index names one. */
  readonly characters: string;

  constructor(private readonly handle: number) {
    const units = Uint16Array.from({ length: pdfium.FPDFText_CountChars(handle) }, (_, index) => {
      const code = pdfium.FPDFText_GetUnicode(handle, index);
      if (code === LINE_END_HYPHEN && pdfium.FPDFText_IsHyphen(handle, index) === 1) return 0x2d;
      return code > 0xffff || code === 0 ? 0xfffd : code;
    });
    this.characters = Buffer.from(units.buffer).toString('utf16le');
  }

  /** True for a space or a line break that PDFium has put in a gap, and that no glyph draws. */
  isGenerated(index: number): boolean {
    return pdfium.FPDFText_IsGenerated(this.handle, index) === 1;
  }

  originOf(index: number): Point {
    pdfium.FPDFText_GetCharOrigin(this.handle, index, scratch, scratch + 8);
    return doubles(2) as Point;
  }

  /** The box of its ink. */
  boxOf(index: number): Box {
    pdfium.FPDFText_GetCharBox(this.handle, index, scratch, scratch + 16, scratch + 8, scratch + 24);
    return doubles(4) as Box;
  }

  /** The box of the room that it takes in its line. */
  roomOf(index: number): Box {
    pdfium.FPDFText_GetLooseCharBox(this.handle, index, scratch);
    const [left = 0, top = 0, right = 0, bottom = 0] = floats(4);
    return [left, bottom, right, top];
  }
}
