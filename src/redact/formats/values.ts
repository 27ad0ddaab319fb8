import { asBuffer } from '../../support/bytes.js';
import { findMarks } from '../find/marks.js';
import { applyEdits, inBytes } from '../text/edits.js';
import type { Work } from '../work.js';
import { type Context, inside, redactWhole } from './body.js';
import { findIn } from './flat.js';
import { Names } from './names.js';

// The values of a dataset's column. They are millions, and few hold an address, so many are searched at once.

const BATCH_BYTES = 112 * 1024;

/** Each method puts the redacted values in the places of the others. */
export class ValueRedactor {
  withheld = 0;
  private readonly context: Context;
  private readonly keys: Names;

  constructor(context: Context) {
    this.context = inside(context);
    this.keys = new Names(this.context);
  }

  /** The keys of a map must stay distinct. */
  *redactTexts(values: Uint8Array[], areKeys = false): Work<void> {
    for (let start = 0; start < values.length; ) {
      const texts: string[] = [];
      for (let size = 0; size < BATCH_BYTES && start + texts.length < values.length; ) {
        texts.push(asBuffer(values[start + texts.length] as Uint8Array).toString('latin1'));
        size += (texts.at(-1) as string).length + 1;
      }
      const marks = findMarks(texts.join('\n'), 0);
      for (let index = 0, end = 0, next = 0; next < marks.length; index++) {
        const text = texts[index] as string;
        end += text.length + 1;
        if ((marks[next] as number) >= end) continue;
        while ((marks[next] ?? Infinity) < end) next++;
        const redacted = yield* this.redactText(text, areKeys);
        if (redacted !== text) values[start + index] = Buffer.from(redacted, 'latin1');
        if (next % 64 === 0) yield;
      }
      start += texts.length;
      yield;
    }
  }

  /** Datasets keep whole images, sounds and documents as values of bytes. */
  *redactFiles(values: Uint8Array[]): Work<void> {
    for (const [index, value] of values.entries()) {
      if (value.length < 'a@b.co'.length) continue;
      const { bytes, withheld } = yield* redactWhole(asBuffer(value), this.context);
      values[index] = bytes;
      this.withheld += withheld;
      yield;
    }
  }

  private *redactText(text: string, isKey: boolean): Work<string> {
    const { edits, withheld } = yield* findIn(text, this.context);
    this.withheld += withheld;
    return isKey ? yield* this.keys.redact(text) : applyEdits(text, edits.map(inBytes));
  }
}
