import { editable, isPastLimit, LINE } from '../../robots/parse.js';
import { RobotsFile } from '../../robots/robots-file.js';
import { describeRule } from '../../robots/select.js';
import { type DeadRules, findDeadRules } from './dead-rules.js';
import { describeDead, intendedRule, type LintResult } from './findings.js';
import { findNotices, findWarnings } from './slips.js';

export type {
  DeadKind,
  DeadRule,
  LintNotice,
  LintResult,
  LintWarning,
  NoticeKind,
  UndecidedRule,
  WarningKind,
} from './findings.js';

const UNDECIDED = 'Within its limits, the search proved this rule neither dead nor live.';

const byLine = (a: { line: number }, b: { line: number }): number => a.line - b.line;

/**
 * Finds the rules of a robots.txt whose removal changes no URL's verdict for any crawler, wildcards
 * included, and warns of what its author may not expect. No content makes it throw.
 *
 * @example
 * const { dead } = lintRobots('User-agent: *\nDisallow: /cart\nDisallow: /cartoons');
 * dead[0]; // { line: 3, kind: 'shadowed-disallow', because: [2], … }
 */
export function lintRobots(input: string | Uint8Array | ArrayBuffer): LintResult {
  const file = new RobotsFile(input);
  const { dead, undecided, groupKeepers } = findDeadRules(file);
  return {
    ruleCount: file.groups.reduce((count, { rules }) => count + rules.length, 0),
    dead: [...dead].map(([record, deciders]) => describeDead(record, deciders, groupKeepers.has(record))).sort(byLine),
    undecided: [...undecided]
      .sort(byLine)
      .map(describeRule)
      .map(({ line, text }) => ({ line, text, message: UNDECIDED })),
    warnings: findWarnings(input, file).sort(byLine),
    notices: findNotices(file).sort(byLine),
  };
}

/** Where `text` has one character for each byte of a file, `toUnits` brings added text to the same form. */
function pruneText(text: string, { dead, groupKeepers }: DeadRules, toUnits: (text: string) => string): string {
  const deadByLine = new Map([...dead.keys()].map((record) => [record.line, record]));
  let line = 0;
  let newline = '\n';
  return text.replace(LINE, (whole, content: string, ending: string) => {
    const record = deadByLine.get(++line);
    newline = ending || newline;
    if (!record) return whole;
    // The line may be the only trace of what its author meant, so the likely rule and any comment are kept.
    const meant = intendedRule(record);
    const comment = content.includes('#') ? ` ${content.slice(content.indexOf('#'))}` : '';
    const lines = [meant && `# Probably meant: ${toUnits(meant)}${comment}`, groupKeepers.has(record) && 'Disallow:'];
    const replacement = lines.filter(Boolean).join(newline);
    return replacement && replacement + ending;
  });
}

function pruneBytes(input: Uint8Array, found: DeadRules): Buffer {
  const { text, bytesPerUnit, encode } = editable(input);
  const oddByte = input.subarray(text.length * bytesPerUnit);
  const toUnits = (added: string): string => (bytesPerUnit === 1 ? Buffer.from(added).toString('latin1') : added);
  return Buffer.concat([encode(pruneText(text, found, toUnits)), oddByte]);
}

/**
 * Removes the lines that `lintRobots` reports as dead, and keeps all other bytes. A group that would
 * have no rule left gets an empty `Disallow:`, and a rule's `suggestion` stays as a comment.
 * A file past 512 KiB throws a `RangeError`.
 *
 * @example
 * pruneRobots('User-agent: *\nDisallow: /cart\nDisallow: /cartoons\n'); // 'User-agent: *\nDisallow: /cart\n'
 */
export function pruneRobots(input: string): string;
export function pruneRobots<Input extends string | Uint8Array | ArrayBuffer>(input: Input): Input;
export function pruneRobots(input: string | Uint8Array | ArrayBuffer): string | Uint8Array | ArrayBuffer {
  const file = new RobotsFile(input);
  if (isPastLimit(input)) {
    throw new RangeError('Cannot prune a robots.txt past 512 KiB: that would bring ignored lines into force');
  }
  const found = findDeadRules(file);
  const pruned = typeof input === 'string' ? pruneText(input, found, String) : pruneBytes(new Uint8Array(input), found);
  // What takes a dead line's place can be longer than it.
  if (isPastLimit(pruned)) throw new RangeError('Cannot prune this robots.txt: it would grow past 512 KiB');
  if (typeof pruned === 'string' || Buffer.isBuffer(input)) return pruned;
  return input instanceof Uint8Array ? new Uint8Array(pruned) : new Uint8Array(pruned).buffer;
}
