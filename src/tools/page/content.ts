import type { Pause } from '../../support/async.js';
import { BLOCKS, CELLS, Element, HEADINGS, outermost, type Tree, words } from './tree.js';

// Decides what of a page's tree a reader gets: what a click would reveal, the labels of icons, code without its line
// numbers, and the main content without what is around it.

function remove(element: Element): void {
  element.clear();
  element.name = '#removed';
  element.attributes = {};
}

const CONTROLS = words('a button summary tab');
const POP_UPS = words('dialog alertdialog menu listbox');

function isControl({ name, attributes }: Element): boolean {
  return CONTROLS.has(name) || CONTROLS.has(attributes.role ?? '') || attributes['aria-expanded'] !== undefined;
}

/** The ids that an element names as what it opens: by ARIA, in Bootstrap's way, by a link, or in a handler. */
function controlledIds({ attributes }: Element): string[] {
  const { 'aria-controls': ids, 'data-target': target, 'data-bs-target': bsTarget, href, onclick } = attributes;
  return [
    ...([ids, target, bsTarget].join(' ').match(/[^\s,#]+/g) ?? []),
    ...(href?.startsWith('#') ? [href.slice(1)] : []),
    ...(onclick?.match(/(?<=['"]#?)[\w-]+(?=['"])/g) ?? []),
  ];
}

/**
 * Keeps a `hidden` element if a visitor can open it, like an answer or a tab. The others go, since text that no
 * visitor can see is stale or meant to mislead a model.
 */
function settleHidden(elements: readonly Element[], byId: ReadonlyMap<string, Element>): void {
  const hidden = elements.filter(({ attributes: { hidden = 'until-found' } }) => hidden !== 'until-found');
  if (hidden.length === 0) return;
  const controlled = new Set(elements.flatMap(controlledIds));
  // Many accordions name no id: the panel just follows a closed button, or the heading that holds one.
  const closed = elements.filter(({ attributes }) => attributes['aria-expanded'] === 'false');
  const titles = closed.map(({ parent }) => parent).filter((it) => it && (HEADINGS.has(it.name) || it.name === 'dt'));
  const headers = new Set([...closed, ...titles]);

  for (const element of hidden) {
    const { id, role = '', 'aria-labelledby': labelId = '' } = element.attributes;
    const label = byId.get(labelId);
    const canOpen =
      role === 'tabpanel' ||
      (id && controlled.has(id)) ||
      (label && isControl(label)) ||
      (element.previous && headers.has(element.previous));
    if (!canOpen || POP_UPS.has(role)) remove(element);
    // As a block, it cannot run into the text of its button.
    else if (element.name === 'span') element.name = 'div';
  }
}

/** A page that was saved after MathJax 2 had run gives a formula three times: drawn, as MathML, and as its script. */
function removeTypesetFormulas(elements: readonly Element[]): void {
  for (const element of elements) {
    if (!/(?:^|\s)MathJax(?:_\w+)?(?:$|\s)/.test(element.attributes.class ?? '')) continue;
    const drawn = element.firstChild;
    if (element.next?.name === 'script') remove(element);
    else if (drawn?.next && drawn.attributes['aria-hidden'] === 'true') remove(drawn);
  }
}

const ICONS = words('svg i span td th');
const LONGEST_LABEL = 1000;

function mayBeIcon({ name, attributes, parent }: Element): boolean {
  return ICONS.has(name) || attributes.role === 'img' || (name === 'div' && CELLS.has(parent?.name ?? ''));
}

function childNamed(parent: Element | undefined, name: string): Element | undefined {
  return parent?.children.find((child): child is Element => child instanceof Element && child.name === name);
}

/** What a screen reader would say for an icon. https://www.w3.org/TR/accname-1.2/#computation-steps */
function labelOf(icon: Element, byId: ReadonlyMap<string, Element>): string | undefined {
  const { attributes } = icon;
  if (attributes['aria-hidden'] === 'true') return undefined;
  // Only the first id is read. A second is most often that of a long description.
  const labelledBy = byId.get(/\S+/.exec(attributes['aria-labelledby'] ?? '')?.[0] ?? '');
  let title: Element | undefined;
  if (icon.name === 'svg') {
    // A sprite sheet draws an icon once, with its title, and each `<use>` refers to that.
    const { href = '', 'xlink:href': reference = href } = childNamed(icon, 'use')?.attributes ?? {};
    const drawn = byId.get(reference.slice(1))?.firstChild;
    title = childNamed(icon, 'title') ?? (drawn?.name === 'title' ? drawn : undefined);
  }
  const candidates = [labelledBy?.leadingText, attributes['aria-label'], title?.leadingText, attributes.title];
  return candidates.find((label) => label?.trim())?.slice(0, LONGEST_LABEL);
}

async function labelIcons(
  elements: readonly Element[],
  byId: ReadonlyMap<string, Element>,
  pause: Pause,
): Promise<void> {
  for (const icon of elements.filter(mayBeIcon)) {
    icon.label = labelOf(icon, byId);
    await pause();
  }
  // The text in a drawing or an inline frame is no part of the page's.
  for (const element of elements) if (element.name === 'svg' || element.name === 'iframe') element.clear();
}

/** Adds what each element holds to its ancestors. */
function measure(elements: readonly Element[]): void {
  for (const element of elements.toReversed()) {
    const { parent, name, textLength } = element;
    if (name === 'a') element.linkLength = textLength;
    if (!parent) continue;
    parent.textLength += textLength;
    parent.linkLength += element.linkLength;
    parent.hasWords ||= element.hasWords;
    parent.hasCode ||= element.hasCode;
    parent.hasProse ||= element.hasProse;
    parent.hasAtSign ||= element.hasAtSign && !BLOCKS.has(name);
  }
}

/** The classes of line numbers in Pygments, Rouge, Chroma, Prism, highlight.js, CodeMirror, GitHub and others. */
const GUTTER_CLASS =
  /(?:gutters?|line[-_]?(?:nos?|nodiv|nums?|numbers?(?:-rows|-wrapper)?)|(?:^|\s)lnt?|hljs-ln-numbers|blob-num|crayon-nums|select-none)(?:$|\s)/i;
/** A highlighter that writes inline styles still keeps the numbers out of a selection. */
const GUTTER_STYLE = /user-select: *none/i;
/** Some highlighters put such a class on each line of code too, and a line may hold only a number. */
const LINE_CLASS = /(?:^|\s)(?:code-|token-)?line(?:$|\s)/;

function looksLikeGutter({ name, attributes, hasWords, hasCode, isInCode }: Element): boolean {
  const { class: classes = '', style = '' } = attributes;
  if (hasWords || name === 'pre' || name === 'code' || LINE_CLASS.test(classes)) return false;
  // Prism puts this class on what stands around the code.
  if (hasCode && !isInCode && !CELLS.has(name) && classes.includes('line-numbers')) return false;
  return GUTTER_CLASS.test(classes) || GUTTER_STYLE.test(style);
}

/** A class alone is not enough, since layouts have gutters and invoices have line numbers. Code must be next to it. */
function removeLineNumbers(elements: readonly Element[]): void {
  const isAllCode = (element: Element | null): boolean => Boolean(element?.hasCode && !element.hasProse);
  const gutters = elements.filter((element) => {
    const { name, isInCode, previous, next } = element;
    const isByCode = CELLS.has(name) ? !previous && isAllCode(next) && !next?.next : [previous, next].some(isAllCode);
    return (isInCode || isByCode) && looksLikeGutter(element);
  });
  for (const gutter of gutters) {
    const section = CELLS.has(gutter.name) ? gutter.parent?.parent : null;
    const table = section?.name === 'tbody' ? section.parent : section;
    // What is left of a table that held its code in no `<pre>` is a block of code.
    if (table?.name === 'table' && !table.isLayout) {
      table.name = 'pre';
      table.children = table.children.filter((child) => child instanceof Element);
    }
    remove(gutter);
  }
}

const AROUND_ROLES = words('contentinfo complementary dialog alertdialog');
const AROUND_CONTENT = /header|banner|sidebar|menu|nav|breadcrumb|footer|share|social|related/i;

/** To lose content is worse than to keep a menu, so a class alone is not enough: most of the text must be links. */
function isAroundContent({ name, attributes, parent, textLength, linkLength }: Element, page: Element): boolean {
  if (2 * textLength > page.textLength) return false;
  if (name === 'aside' || name === 'dialog' || AROUND_ROLES.has(attributes.role ?? '')) return true;
  if (name === 'footer') return parent?.name !== 'blockquote';
  return (
    2 * linkLength > textLength && AROUND_CONTENT.test([name, attributes.id, attributes.class, attributes.role].join())
  );
}

/** The page's one `<main>`, or else its one long article, or else all but its footers, sidebars, dialogs and menus. */
function mainContent(root: Element): Element {
  const mains = outermost(root, ({ name, attributes }) => name === 'main' || attributes.role === 'main');
  if (mains.length === 1 && mains[0]?.textLength) return mains[0];
  const articles = outermost(root, ({ name }) => name === 'article');
  if (articles.length === 1 && articles[0] && 2 * articles[0].textLength > root.textLength) return articles[0];
  for (const element of outermost(root, (each) => isAroundContent(each, root))) element.children = [];
  return root;
}

/** The element that holds what a reader should get. It changes the tree. */
export async function selectContent({ root, elements }: Tree, pause: Pause): Promise<Element> {
  const byId = new Map<string, Element>();
  for (const element of elements.toReversed()) if (element.attributes.id) byId.set(element.attributes.id, element);
  await labelIcons(elements, byId, pause);
  settleHidden(elements, byId);
  removeTypesetFormulas(elements);
  await pause();
  measure(elements);
  await pause();
  removeLineNumbers(elements);
  await pause();
  return mainContent(root);
}
