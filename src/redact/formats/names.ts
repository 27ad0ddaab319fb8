import { extname } from 'node:path';
import { copyOf } from '../../support/text.js';
import { hasKnownEnding, isMailDomain } from '../find/address.js';
import { findMarks } from '../find/marks.js';
import { applyEdits, type Edit, inBytes } from '../text/edits.js';
import { CannotRedact, type Work } from '../work.js';
import type { Context } from './body.js';
import { findIn } from './flat.js';

// The names in one archive or document: of its entries, sheets, columns or fields. With one placeholder for every
// address, a file would replace another, and a formula would add the wrong cells. So an address in a name gets a
// number where that is needed, and the same stand-in wherever else the file has it.

const EXTENSION = /\.\w{1,8}$/;
/** Endings of file names that are top-level domains too. */
const ALSO_A_DOMAIN = /^\.(?:zip|md|py|sh|rs|mov)$/i;

const MOST_EARLY_LINKS = 10_000;

/** All names are given as Latin-1, one character for each byte. */
export class Names {
  withheld = 0;
  /** The context of the file's content, in which whatever refers to a name follows it. */
  readonly context: Context;
  private readonly unnumbered: Context;
  private readonly standIns = new Map<string, string>();
  /** The highest number so far in each name that differs from another only in its addresses. */
  private readonly numbers = new Map<string, number>();
  /** The original of each name that has been changed. */
  private readonly originals = new Map<string, string>();
  /** The addresses in links that came before any name with them, as they can in a tar file. Null if there are too many. */
  private earlyLinks: Set<string> | null = new Set();

  constructor(context: Context) {
    this.unnumbered = { ...context, named: undefined, mask: undefined };
    this.context = { ...context, named: (address, mayBeLink) => this.standInOf(address, mayBeLink) };
  }

  private standInOf(address: string, mayBeLink: boolean): string | undefined {
    const standIn = this.standIns.get(address);
    const isEarly = standIn === undefined && (mayBeLink || ALSO_A_DOMAIN.test(extname(address)));
    if (isEarly && this.earlyLinks && this.earlyLinks.add(copyOf(address)).size > MOST_EARLY_LINKS)
      this.earlyLinks = null;
    return standIn;
  }

  /** Chooses the stand-ins of the addresses in these names. The more it sees at once, the fewer surprises later. */
  *reserve(names: Iterable<string>): Work<void> {
    const found = new Map<string, { standIn: string; forms: string[]; extensions: Set<string> }>();
    for (const name of names) {
      const edits = yield* this.find(name);
      for (const { address, standIn, end } of edits) {
        if (address === undefined || this.standIns.has(address)) continue;
        const entry = found.get(address) ?? { standIn, forms: [], extensions: new Set<string>() };
        found.set(address, entry);
        entry.forms.push(applyEdits(name, edits));
        if (EXTENSION.exec(name)?.index === end) entry.extensions.add(name.slice(end));
      }
      yield;
    }
    for (const [address, { standIn, forms, extensions }] of found) {
      const number = 1 + forms.reduce((most, form) => Math.max(most, this.numbers.get(form) ?? 0), 0);
      for (const form of forms) this.numbers.set(form, number);
      const numbered = number > 1 ? `${standIn}-${number}` : standIn;
      // In text, nothing tells that the `.md` of `ann@example.org.md` is an extension.
      for (const extension of ['', ...extensions]) {
        if (number > 1 && (this.earlyLinks?.has(address + extension) ?? true)) {
          throw new CannotRedact(
            'a link comes before the entry that is named after its address, and would lead to another',
          );
        }
        this.standIns.set(address + extension, numbered + extension);
      }
    }
  }

  *redactPath(path: string): Work<string> {
    if (findMarks(path, 0).length === 0) return path;
    const names: string[] = [];
    for (const name of path.split('/')) names.push(yield* this.redact(name));
    return names.join('/');
  }

  *redact(name: string): Work<string> {
    const edits = yield* this.find(name);
    if (edits.length === 0) return name;
    yield* this.reserve([name]);
    this.withheld += edits.length;
    const numbered = edits.map((edit) => ({ ...edit, standIn: this.standIns.get(edit.address ?? '') ?? edit.standIn }));
    const first = applyEdits(name, numbered.map(inBytes));
    // Two spellings of one address, or names that a tar file gives only later, can still meet.
    const extension = extname(first);
    let result = first;
    for (let number = 2; (this.originals.get(result) ?? name) !== name; number++) {
      result = `${first.slice(0, first.length - extension.length)}-${number}${extension}`;
    }
    this.originals.set(result, name);
    return result;
  }

  private *find(name: string): Work<Edit[]> {
    if (findMarks(name, 0).length === 0) return [];
    // The extension of `ann@example.org.pdf` stays. But `vue@next.global.js` has no address before its extension.
    const extension = EXTENSION.exec(name)?.[0] ?? '';
    const stem = name.slice(0, name.length - extension.length);
    const isExtension = !hasKnownEnding(extension) || ALSO_A_DOMAIN.test(extension);
    const followsDomain =
      isExtension && isMailDomain({ name: stem, familiar: /\.(?:com|org|net|edu|gov)$/i.test(stem) });
    const { edits } = yield* findIn(followsDomain ? stem : name, this.unnumbered);
    return edits.length > 0 || !followsDomain ? edits : (yield* findIn(name, this.unnumbered)).edits;
  }
}
