// What the sites of the load and their collector agree on.
import { isShort } from './report.js';

export const SITES = isShort ? 30 : 200;

/** Of 2,000 calls, how many ask for each kind of page. */
export const WEIGHTS = {
  page: 1633,
  index: 100,
  closed: 40,
  denied: 20,
  'moved/page': 46,
  'moved/closed': 20,
  'moved/denied': 10,
  docx: 30,
  gz: 10,
  pdf: 4,
  zst: 10,
  parquet: 10,
  busy: 1,
  'spent-github': 1,
  search: 40,
  diary: 20,
  overloaded: 1,
  wall: 4,
};

/** The first site has asked to be left alone, and the others have done so for one folder. */
export const denyList = ([first, ...others]) => [first, ...others.map((origin) => `${origin}/denied/`)];

/** Every site opts out for one more folder in mid-run. Only its pages have this text. */
export const OPTED_OUT = { kind: 'diary', text: 'Dear diary' };

export const holdsAddress = (text) => /(?:@|%40|%2540)example\.org/i.test(text);
