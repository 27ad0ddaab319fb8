import { nameOfToken } from '../robots/parse.js';
import type { RobotsFile } from '../robots/robots-file.js';
import type { Selection } from '../robots/select.js';
import others from './crawlers.json';
import { PROVIDERS } from './identity.js';

// The well-known crawlers, which the tools ask about. A gate's own identity is in `identity.ts`.

export interface Crawler {
  /** The name by which robots.txt addresses it. */
  token: string;
  operator: string;
  /** In the words of the provider table, such as `search crawler` or `fetches for a user`. */
  purpose: string;
  /** False for a plain search engine. */
  ai: boolean;
  /** Where the entry was checked. Null if it rests on lists that others keep. */
  source: string | null;
  /** The crawler whose group it obeys where it has none of its own. */
  follows?: string;
}

const PROVIDER_NAMES: Readonly<Record<string, string>> = { anthropic: 'Anthropic', openai: 'OpenAI' };

const ofProviders: Crawler[] = Object.entries(PROVIDERS).flatMap(([provider, entries]) =>
  entries.map(({ token, kind = 'unknown', source = null }) => ({
    token,
    operator: PROVIDER_NAMES[provider] ?? provider,
    purpose: kind,
    ai: true,
    source,
  })),
);

/** The providers' crawlers come first. */
export const CRAWLERS: readonly Crawler[] = [...ofProviders, ...others];

/**
 * The groups that a crawler obeys: its own, else those of the crawler that it follows, else `*`.
 * https://www.rfc-editor.org/rfc/rfc9309#section-2.2.1
 */
export function groupsFor(token: string, file: RobotsFile): Selection {
  const name = nameOfToken(token);
  const follows = CRAWLERS.find((crawler) => nameOfToken(crawler.token) === name)?.follows;
  return file.select([follows && !file.agents.has(name) ? follows : token]);
}
