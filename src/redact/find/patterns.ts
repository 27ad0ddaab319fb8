// The building blocks of the rules.

/**
 * Patterns that are tried at one place only, so that their cost does not grow with the text.
 * Each is compiled at its first use: those that name Unicode properties would slow every import.
 */
export type Probe = (text: string, index: number) => string | undefined;

function probe(source: string, flags: string): Probe {
  let pattern: RegExp | undefined;
  return (text, index) => {
    pattern ??= new RegExp(source, `${flags}y`);
    pattern.lastIndex = index;
    return pattern.exec(text)?.[1];
  };
}

/** Gives the match that starts at an index. */
export const ahead = (source: string, flags = ''): Probe => probe(`(${source})`, flags);

/** Gives the match that ends at an index. */
export const behind = (source: string, flags = ''): Probe => probe(`(?<=(${source}))`, flags);

/** For a pattern with the `y` flag. */
export function matchesAt(pattern: RegExp, text: string, offset: number): boolean {
  pattern.lastIndex = offset;
  return pattern.test(text);
}

export const setOf = (words: string): ReadonlySet<string> => new Set(words.trim().split(/\s+/));

/** Scripts that put no space between a word and an address: Thai, Lao, Myanmar, Khmer and CJK. */
export const UNSPACED =
  '\\u0e01-\\u0eff\\u1000-\\u109f\\u1100-\\u11ff\\u1780-\\u17d3\\u3005-\\u3007\\u3041-\\u30fa\\u30fc-\\u30ff\\u3131-\\u318e\\u3400-\\u9fff\\uac00-\\ud7af\\uf900-\\ufaff\\uff66-\\uffdc\\u{20000}-\\u{3ffff}';

/** A letter of any other script. Needs the `v` flag, as do the two below. */
export const LETTER = `[[\\p{L}\\p{M}]--[${UNSPACED}ªº]]`;
export const LETTER_OR_DIGIT = `[${LETTER}\\p{Nd}]`;

export const INLINE_NAME = '(?:span|b|i|u|em|strong|font|code|tt|mark|small|big|sup|sub|kbd|samp|abbr|bdi|wbr)\\b';
/** Google Groups cuts a local part short, and makes a link of the dots. */
const LINK_FOR_DOTS = '<a [^<>@\\n\\r]{0,200}>(?=\\.{3}</a>)';
/** A link that opens starts something new. An attribute that may hold an address of its own must stay in sight. */
const TAG = `<${INLINE_NAME}(?:(?!cfemail)[^<>{}@\\n\\r]){0,200}>|</(?:${INLINE_NAME}|a)>|${LINK_FOR_DOTS}`;
export const INLINE_MARKUP = `(?:${TAG}|<!--[^<>{}@\\n\\r]{0,64}-->)`;

/** What ends a host for good: it is no dot, starts no spelling of one, and is not within angle brackets. */
export const END_OF_HOST = [
  '["\'/?:#)]|\\\\"|&(?:amp;)?[\\w-]{1,32}=| ?[({](?! ?(?:[.({<&%\\\\]|d[o0]t|DOT|Dot|p[ou]))|\\(\\{',
  '(?:,| (?![.[({<&%=\\\\_\\-\\x80-\\uffff]|dot|DOT))(?![^<>\\n:/]{0,96}(?:>|&gt|3[eE]))',
].join('|');
