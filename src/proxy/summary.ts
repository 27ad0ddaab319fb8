import type { Ending } from '../clients/http/forward.js';
import { isRefusal, NotFetched } from '../gate/errors.js';
import { scrubPublicText, scrubText } from '../gate/scrub.js';
import type { Rule } from '../robots/types.js';
import { counted, describeError } from '../support/text.js';
import { wireUrl } from '../support/url.js';

// What became of a run's requests, by host, for its last lines and for `--summary`. It holds no secret or address.

/** How one request or connection ended. */
export interface Outcome extends Ending {
  url: URL;
}

/** A long crawl must not fill the memory with its refusals. An archive has them all. */
const MOST_URLS = 100;
const MOST_FAILURE_KINDS = 10;

/** The requests to one host that one rule, or one other reason, has refused. */
interface Refusals {
  reason: string;
  group: string | null;
  rule: Rule | null;
  /** The first refusal's message. */
  message: string;
  count: number;
  urls: string[];
}

interface Counts {
  fetched: number;
  refused: number;
  failed: number;
  addressesWithheld: number;
  /** The bodies from which those were withheld. */
  bodiesRedacted: number;
}

interface HostSummary extends Counts {
  host: string;
  refusals: Refusals[];
  /** The first few different reasons. */
  failures: string[];
}

const NOTHING: Counts = { fetched: 0, refused: 0, failed: 0, addressesWithheld: 0, bodiesRedacted: 0 };

/** A rule's `?sid=*` is no secret, but it may name an address. */
function scrubRule(rule: Rule): Rule {
  return { ...rule, text: scrubPublicText(rule.text), pattern: scrubPublicText(rule.pattern) };
}

function addRefusal({ refusals }: HostSummary, url: URL, error: Error): void {
  const { reason, group, rule } =
    error instanceof NotFetched ? error : { reason: 'body-withheld', group: null, rule: null };
  const shown = rule && scrubRule(rule);
  let same = refusals.find(
    (known) => known.reason === reason && known.rule?.text === shown?.text && known.group === group,
  );
  if (!same) {
    same = { reason, group, rule: shown, message: scrubText(error.message), count: 0, urls: [] };
    refusals.push(same);
  }
  same.count++;
  if (same.urls.length < MOST_URLS) same.urls.push(scrubText(wireUrl(url)));
}

function describeHost(summary: HostSummary): string[] {
  const { host, fetched, refused, failed, addressesWithheld: addresses, bodiesRedacted: bodies } = summary;
  const withheld =
    `  ${counted(addresses, 'address', 'addresses')} withheld from ${counted(bodies, 'body', 'bodies')}. ` +
    'A download that has a checksum needs --verbatim';
  return [
    `${host}: ${fetched} fetched, ${refused} refused${failed > 0 ? `, ${failed} failed` : ''}`,
    ...summary.refusals.map(
      ({ message, count }) => `  ${message}${count > 1 ? `, and ${counted(count - 1, 'other')}` : ''}`,
    ),
    ...summary.failures.map((failure) => `  Failed: ${failure}`),
    ...(addresses > 0 ? [withheld] : []),
  ];
}

export class Summary {
  private readonly byHost = new Map<string, HostSummary>();

  add({ url, error, withheld = 0 }: Outcome): void {
    const summary = this.of(url);
    summary.addressesWithheld += withheld;
    if (withheld > 0) summary.bodiesRedacted++;
    if (!error) summary.fetched++;
    else if (isRefusal(error)) {
      summary.refused++;
      addRefusal(summary, url, error);
    } else {
      summary.failed++;
      const reasons = new Set([...summary.failures, scrubText(describeError(error))]);
      summary.failures = [...reasons].slice(0, MOST_FAILURE_KINDS);
    }
  }

  toJSON(): Counts & { hosts: HostSummary[] } {
    const totals = { ...NOTHING, hosts: [...this.byHost.values()] };
    for (const host of totals.hosts)
      for (const field of Object.keys(NOTHING) as (keyof Counts)[]) totals[field] += host[field];
    return totals;
  }

  lines(): string[] {
    return this.byHost.size === 0 ? ['no request came to the gate'] : [...this.byHost.values()].flatMap(describeHost);
  }

  private of({ host }: URL): HostSummary {
    const summary = this.byHost.get(host) ?? { host, ...NOTHING, refusals: [], failures: [] };
    this.byHost.set(host, summary);
    return summary;
  }
}
