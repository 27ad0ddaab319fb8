import { oneSpelling } from '../robots/parse.js';
import { compilePattern, matches, type Pattern, Target } from '../robots/pattern.js';
import { decodeText } from '../support/bytes.js';
import type { Check } from '../support/expect.js';
import { expecting, invalid } from '../support/expect.js';
import { isHttp, mergeSlashes, pathAndQuery } from '../support/url.js';

// Lists of places, as `allow`, `deny`, `verbatim` and an archive's `match` and opt-outs take them.

const EXPECTED = 'a domain such as example.org, that with a path such as example.org/~ann/, or a whole URL';
const HAS_SCHEME = /^[a-z][a-z\d+.-]*:\/\//i;
const HOST_NAME = /^(?:[\w-]+(?:\.[\w-]+)*|\[[\da-f:]+\])$/;

interface Place {
  /** As it was written. */
  entry: string;
  host: string;
  /** False for a whole URL, which stands for its own host alone. */
  coversSubdomains: boolean;
  /** As `URL` gives it, so the default ports of both schemes are one. Null for any port. */
  port: string | null;
  /** With its query. `*` and a final `$` are as in robots.txt (https://www.rfc-editor.org/rfc/rfc9309#section-2.2.3). */
  path: string;
}

function hostNameOf(url: URL): string {
  return url.hostname.replace(/\.$/, '');
}

/** Servers merge doubled slashes, so those do not make another place. */
function pathOf(url: URL): string {
  return mergeSlashes(pathAndQuery(url));
}

/** The URL at which an entry's place begins. */
export function urlOfEntry(entry: string): URL | null {
  return URL.parse(HAS_SCHEME.test(entry) ? entry : `http://${entry}`);
}

function parsePlace(entry: unknown): Place | null {
  if (typeof entry !== 'string' || /^\/|[\s"]/.test(entry.trim())) return null;
  const text = entry.trim();
  const isUrl = HAS_SCHEME.test(text);
  const url = urlOfEntry(text);
  if (!url || !isHttp(url) || url.username || url.password || !HOST_NAME.test(hostNameOf(url))) return null;
  const namesPort = isUrl || /^[^/?#]*:\d+(?:[/?#]|$)/.test(text);
  const port = !isUrl && url.port === '443' ? '' : url.port;
  return {
    entry: text,
    host: hostNameOf(url),
    coversSubdomains: !isUrl,
    port: namesPort ? port : null,
    path: pathOf(url),
  };
}

export const anEntry: Check = expecting(EXPECTED, (value) => parsePlace(value) !== null);

/** Gives the places that an entry stands for. Each kind of list reads its entries so that it errs on its safe side. */
type Reading = (place: Place) => Place[];

const asWritten: Reading = (place) => [place];

/** For refusing. It adds the site's name with or without `www.`, and a folder's URL without its final slash. */
export const withOtherSpellings: Reading = (place) => {
  const { host, path } = place;
  const folder = /^([^?]+)\/\**$/.exec(path)?.[1];
  const places = folder ? [path, `${folder}$`, `${folder}?`].map((each) => ({ ...place, path: each })) : [place];
  const hasWww = host.startsWith('www.');
  if (place.coversSubdomains && !hasWww) return places;
  const otherName = hasWww ? host.slice('www.'.length) : `www.${host}`;
  return places.flatMap((each) => [each, { ...each, host: otherName, coversSubdomains: false }]);
};

const ENDS_A_SEGMENT = /[/?&*$]$/;

/** For erasing. The entry must end where a segment or a parameter does, so `/contact` leaves `/contact-sales` alone. */
export const inWholeSegments: Reading = (place) => {
  const { path } = place;
  if (ENDS_A_SEGMENT.test(path)) return [place];
  const endings = path.includes('?') ? ['$', '&'] : ['$', '/', '?'];
  return endings.map((ending) => ({ ...place, path: path + ending }));
};

/** The entries by which `deny` covers an entry's whole segments and no more: `/contact/` for `/contact`. */
export function toDenyEntries(entry: string): string[] {
  const [text = ''] = entry.split('#');
  const path = pathOf(urlOfEntry(text) as URL);
  if (ENDS_A_SEGMENT.test(path)) return [text];
  return path.includes('?') ? [`${text}$`, `${text}&`] : [`${text}/`];
}

interface Rule extends Pick<Place, 'entry' | 'coversSubdomains' | 'port'> {
  pattern: Pattern;
}

/** Long enough to tell a list's entries apart, and short enough that a path has few pieces to look up. */
const LONGEST_KEY = 16;

/**
 * One host's rules. Each is filed under a piece of its own text that few others are filed under. A path is compared
 * only with the rules whose piece it contains, so a look-up costs no more in a long list than in a short one.
 */
class HostRules {
  /** One rule for each port and reach that the entries have. */
  readonly sites: Rule[] = [];
  private readonly byKey = new Map<string, Rule[]>();
  private readonly keyLengths = new Set<number>();

  add(rule: Rule): void {
    const key = this.rarestKeyIn(rule.pattern);
    if (!this.byKey.get(key)?.push(rule)) this.byKey.set(key, [rule]);
    this.keyLengths.add(key.length);
    const isAlike = ({ port, coversSubdomains }: Rule): boolean =>
      port === rule.port && coversSubdomains === rule.coversSubdomains;
    if (!this.sites.some(isAlike)) this.sites.push(rule);
  }

  find(target: Target, applies: (rule: Rule) => boolean): Rule | undefined {
    const { path } = target;
    // A piece that the path repeats must not have its rules tried again.
    const tried = new Set<Rule[]>();
    for (const length of this.keyLengths) {
      for (let at = 0; at + length <= path.length; at++) {
        const rules = this.byKey.get(path.slice(at, at + length));
        if (!rules || tried.has(rules)) continue;
        const found = rules.find((rule) => applies(rule) && matches(rule.pattern, target));
        if (found) return found;
        tried.add(rules);
      }
    }
    return undefined;
  }

  private rarestKeyIn({ prefix, parts }: Pattern): string {
    let [rarest, fewest] = [prefix, Infinity];
    for (const text of [prefix, ...parts].filter(Boolean)) {
      // Entries tend to differ at their ends, so the search starts there.
      for (let at = Math.max(0, text.length - LONGEST_KEY); at >= 0 && fewest > 0; at--) {
        const key = text.slice(at, at + LONGEST_KEY);
        const count = this.byKey.get(key)?.length ?? 0;
        if (count < fewest) [rarest, fewest] = [key, count];
      }
    }
    return rarest;
  }
}

export class Places {
  readonly entries: readonly string[];
  private readonly byHost = new Map<string, HostRules>();

  /** A wrong entry throws a `TypeError`. */
  constructor(entries: readonly string[], read: Reading = asWritten) {
    this.entries = entries.map((entry) => entry.trim());
    for (const entry of new Set(entries)) {
      const place = parsePlace(entry);
      if (!place) throw invalid('entry', EXPECTED, entry);
      for (const { entry, host, coversSubdomains, port, path } of read(place)) {
        const rules = this.byHost.get(host) ?? new HostRules();
        this.byHost.set(host, rules);
        rules.add({ entry, coversSubdomains, port, pattern: compilePattern(path) as Pattern });
      }
    }
  }

  /** An entry that covers a URL, or null. With `counts`, only the entries that it accepts are looked for. */
  find(url: URL, counts: (entry: string) => boolean = () => true): string | null {
    const search = (rules: HostRules, applies: (rule: Rule) => boolean): Rule | undefined =>
      rules.find(new Target(oneSpelling(pathOf(url))), (rule) => applies(rule) && counts(rule.entry));
    return this.searchDomains(url, search)?.entry ?? null;
  }

  /** Whether any entry lies on the URL's site, whatever its path. */
  touchesSite(url: URL): boolean {
    return this.searchDomains(url, ({ sites }, applies) => sites.find(applies)) !== undefined;
  }

  /** Searches the rules of the URL's host, and then those of each domain above it. */
  private searchDomains(
    url: URL,
    search: (rules: HostRules, applies: (rule: Rule) => boolean) => Rule | undefined,
  ): Rule | undefined {
    if (this.byHost.size === 0) return undefined;
    const labels = hostNameOf(url).split('.');
    for (const depth of labels.keys()) {
      const rules = this.byHost.get(labels.slice(depth).join('.'));
      const applies = ({ coversSubdomains, port }: Rule): boolean =>
        (depth === 0 || coversSubdomains) && (port === null || port === url.port);
      const found = rules && search(rules, applies);
      if (found) return found;
    }
    return undefined;
  }
}

/** The places that a gate never requests: those of `deny`, and the opt-outs of the archive that it writes to. */
export class DenyList extends Places {
  /** Set when the archive opens. */
  optOuts: Pick<Places, 'find'> | null = null;

  constructor(entries: readonly string[]) {
    super(entries, withOtherSpellings);
  }

  override find(url: URL): string | null {
    return super.find(url) ?? this.optOuts?.find(url) ?? null;
  }
}

/** A spreadsheet quotes a cell that holds its delimiter, and pads a row with empty cells. */
function cellIn(line: string): string {
  const cell = line.replace(/(?:^|\s)#.*/, '').replace(/^[\s,;]+|(?<![\s,;])[\s,;]+$/g, '');
  return /^"([^"]*)"$/.exec(cell)?.[1]?.trim() ?? cell;
}

/** Unquoted, it may as well start a second column, and the entry would then match nothing. */
export const DELIMITER: RegExp = /[,;]/;

export interface ListedPlace {
  entry: string;
  /** What follows the `#` on its line. */
  comment: string;
}

/** Reads a list with one entry to a line, blank lines and `#` comments. An error names `file` and the line. */
export function parsePlaceLines(bytes: Buffer, file: string): ListedPlace[] {
  return decodeText(bytes)
    .split(/\r\n?|\n/)
    .flatMap((line, index) => {
      const entry = /^[\s,;]*"?#/.test(line) ? '' : cellIn(line);
      if (entry === '') return [];
      const name = `entry in ${file}, line ${index + 1}`;
      // A letter that could not be decoded would make the entry match nothing.
      if (entry.includes('\ufffd')) throw invalid(name, 'a file that is saved as UTF-8', entry);
      anEntry(entry, name);
      if (DELIMITER.test(entry) && !line.includes('"'))
        throw invalid(name, 'one column, or quotes round an entry with a comma or a semicolon', entry);
      return { entry, comment: /\s#(.*)/.exec(line)?.[1] ?? '' };
    });
}

export function parsePlaceList(bytes: Buffer, file: string): string[] {
  return parsePlaceLines(bytes, file).map(({ entry }) => entry);
}
