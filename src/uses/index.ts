import type { Signals } from '../gate/exchange.js';
import { decideUse, refusalForUnread, robotsStatements, siteStatements } from './judge.js';
import { obeyPage } from './obey-page.js';

/** What a gate adds to itself when it declares a use, or keeps bodies only if permitted. */
export const SIGNALS: Signals = {
  steps: [obeyPage],

  async authorize(url, decision, robots, gate, options) {
    const { settings } = gate;
    const { statements, unread } = options.earlier
      ? { statements: [...robotsStatements(settings, url, robots), ...options.earlier.statements], unread: null }
      : await siteStatements(gate, url, robots, options);
    if (unread) return { decision: refusalForUnread(decision, unread), robots, statements, unread: unread.answer };
    return { decision: decideUse(decision, statements, settings), robots, statements };
  },
};
