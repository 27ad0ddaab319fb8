import { escapeUTF8 } from 'entities';
import { LONGEST_VALUE } from '../../signals/tags.js';
import type { Pause } from '../../support/async.js';
import { type Element, outermost, textWithin, words } from './tree.js';

// Gives a formula as TeX. Its text alone would be another number: ¾ would read 34, and 10⁸ would read 108.

export interface Formula {
  /** `markup` is for a formula that cannot be converted without loss. */
  form: 'tex' | 'markup' | 'text';
  source: string;
}

/** The converter cannot pause, and this much MathML takes it some tens of milliseconds. */
const LONGEST_CONVERTED = 20_000;
/** Its time grows with the square of one token's length. */
const LONGEST_TOKEN = 500;

const TOKENS = words('mi mn mo mtext');
/** The converter drops any other element in silence. https://www.w3.org/TR/MathML3/chapter3.html#presm.summary */
const CONVERTIBLE = words(
  `${[...TOKENS].join(' ')} math semantics mrow mfrac msqrt mroot mstyle merror mpadded mphantom mspace mfenced menclose msub msup msubsup munder mover munderover mmultiscripts mprescripts none mtable mtr mlabeledtr mtd`,
);

const isAnnotation = ({ name }: Element): boolean => name.startsWith('annotation');
/** These only group their content. A name with `#` is the tree's own, and the converter repeats a nested `math`. */
const isGroup = ({ name }: Element): boolean => name === 'math' || name.startsWith('#');

function isUnconvertible(element: Element): boolean {
  if (TOKENS.has(element.name)) return element.textLength > LONGEST_TOKEN;
  return (
    !CONVERTIBLE.has(element.name) &&
    !isAnnotation(element) &&
    !isGroup(element) &&
    !TOKENS.has(element.parent?.name ?? '')
  );
}

/** On one line. A comment runs to the end of its line, so it would otherwise swallow the rest. */
function oneLineTex(source: string): string {
  return source
    .replace(/(?:% *)?(?:<!\[CDATA\[|\]\]>)/g, '')
    .replace(/\\.|%.*(?:\n|$)/g, (found) => (found.startsWith('%') && found.endsWith('\n') ? '' : found))
    .replace(/\s+/g, ' ')
    .trim();
}

/** The TeX that the author wrote, which KaTeX gives in an annotation and LaTeXML in an attribute. */
function givenTex(math: Element): string | undefined {
  const [semantics, ...siblings] = outermost(math, () => true);
  const annotations = semantics?.name === 'semantics' && siblings.length === 0 ? outermost(semantics, () => true) : [];
  const annotation = annotations.find(
    ({ name, attributes: { encoding = 'TeX' } }) => name === 'annotation' && /tex$/i.test(encoding),
  );
  if (annotation) return textWithin(annotation);
  // Other tools put words there, such as "No alternative text available".
  const { alttext = '' } = math.attributes;
  return /[\\^_]/.test(alttext) && alttext.length < LONGEST_VALUE ? alttext : undefined;
}

/** The parts are collected in a list, so that a deep formula is not copied at each level. */
async function writeXml(element: Element, parts: string[], pause: Pause): Promise<string[]> {
  const { attributes, children } = element;
  const name = parts.length > 0 && isGroup(element) ? 'mrow' : element.name;
  await pause();
  if (isAnnotation(element)) return parts;
  const pairs = Object.entries(attributes).map(([key, value = '']) => ` ${key}="${escapeUTF8(value)}"`);
  parts.push(`<${name}${pairs.join('')}>`);
  for (const child of TOKENS.has(name) ? [textWithin(element)] : children) {
    if (typeof child !== 'string') await writeXml(child, parts, pause);
    else if (TOKENS.has(name) || !CONVERTIBLE.has(name)) parts.push(escapeUTF8(child));
    // Browsers show text that stands outside any token, and the converter would drop it.
    else if (child.trim() !== '') parts.push(`<mi>${escapeUTF8(child.trim())}</mi>`);
  }
  parts.push(`</${name}>`);
  return parts;
}

async function formulaOfMathMl(math: Element, pause: Pause): Promise<Formula> {
  const given = givenTex(math);
  if (given?.trim()) return { form: 'tex', source: oneLineTex(given) };
  for (const annotation of outermost(math, isAnnotation)) annotation.clear();
  // TeX would put spaces into an address, and so hide it from the redactor.
  const text = textWithin(math);
  if (text.includes('@')) return { form: 'text', source: text };

  const xml = (await writeXml(math, [], pause)).join('');
  const isConvertible = xml.length <= LONGEST_CONVERTED && outermost(math, isUnconvertible).length === 0;
  if (!isConvertible) return { form: 'markup', source: xml };
  const { MathMLToLaTeX } = await import('mathml-to-latex');
  try {
    return { form: 'tex', source: MathMLToLaTeX.convert(xml.replace(/\p{Cc}/gu, ' ')) };
  } catch {
    // It throws for a malformed formula, such as a fraction with one part.
    return { form: 'markup', source: xml };
  }
}

/** A formula is MathML, or a script for MathJax of the type `math/tex`, `math/mml` or `math/asciimath`. */
export const isFormula = ({ name }: Element): boolean => name === 'math' || name === 'script';

export async function formulaOf(element: Element, pause: Pause): Promise<Formula> {
  if (element.name === 'math') return formulaOfMathMl(element, pause);
  const source = textWithin(element);
  const isTex = /^math\/tex/i.test(element.attributes.type ?? '');
  return isTex ? { form: 'tex', source: oneLineTex(source) } : { form: 'markup', source };
}
