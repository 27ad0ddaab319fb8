import type { Span } from '../find/address.js';

// Edits to a text, and the way back from a text that was gathered from pieces to the places of those pieces.

export interface Edit extends Span {
  standIn: string;
  /** The address that it withholds, on the edit that carries that address's stand-in. */
  address?: string;
}

export function applyEdits(text: string, edits: readonly Edit[]): string {
  let [output, copied] = ['', 0];
  for (const { start, end, standIn } of edits) {
    output += text.slice(copied, start) + standIn;
    copied = end;
  }
  return output + text.slice(copied);
}

/** Bytes are read as Latin-1, one character each, so a stand-in is spliced in as the bytes of its UTF-8. */
export function inBytes(edit: Edit): Edit {
  return { ...edit, standIn: Buffer.from(edit.standIn).toString('latin1') };
}

export function masking({ start, end }: Span): Edit {
  return { start, end, standIn: '*'.repeat(Math.max(0, end - start)) };
}

/** A piece of the joined text, and where it is written. */
interface Run extends Span {
  source: Span;
}

/** Text as a reader sees it, joined from runs between which its file has formatting or other syntax. */
export class JoinedText {
  text = '';
  private readonly runs: Run[] = [];

  /** A run that is written at another length than its text's, as an escape is, must be one character. */
  add(text: string, start: number, end = start + text.length): void {
    this.runs.push({ start: this.text.length, end: this.text.length + text.length, source: { start, end } });
    this.text += text;
  }

  endLine(): void {
    if (this.runs.at(-1)?.end === this.text.length) this.text += '\n';
  }

  /** Moves edits to the file. A stand-in goes into its address's first run, and the other runs lose their share. */
  inSource(edits: readonly Edit[]): (Edit & { runStart: number })[] {
    const { runs } = this;
    const placed: (Edit & { runStart: number })[] = [];
    let first = 0;
    for (const { start, end, standIn } of edits) {
      while ((runs[first]?.end ?? Infinity) <= start) first++;
      for (let index = first, run = runs[index]; run && run.start < end; run = runs[++index]) {
        placed.push({
          start: run.source.start + Math.max(0, start - run.start),
          end: run.source.end - Math.max(0, run.end - end),
          standIn: index === first ? standIn : '',
          runStart: run.source.start,
        });
      }
    }
    return placed;
  }
}
