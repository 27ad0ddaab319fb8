import { gunzipSync, gzipSync } from 'node:zlib';
import { redactEmails } from 'gated-fetch/redact';
import { compare, rangeOf } from './compare.js';
import { realPages } from './real-pages.js';

const ONE_LINE = /[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}/g;

const overAll = (bodies, work) => () => {
  for (const body of bodies) work(body);
};
const redacting = (bodies, contentType) => overAll(bodies, (body) => redactEmails(body, { contentType }));

const besideRegex = (title, bodies, contentType) =>
  compare({
    title: `Redaction of ${title}, beside the one-line regex`,
    ours: redacting(bodies, contentType),
    theirs: overAll(bodies, (body) => Buffer.from(body.toString().replace(ONE_LINE, 'email-withheld'))),
  });

function besideGunzip(pages, title) {
  const packed = pages.map((page) => gzipSync(page));
  return compare({ title, ours: redacting(pages, 'text/html'), theirs: overAll(packed, gunzipSync) });
}

export async function run() {
  const pages = realPages();
  await besideGunzip(pages, `Redaction of ${pages.length} real pages, beside gunzipSync`);
  const ratios = [];
  for (const page of pages) ratios.push(await besideGunzip([page]));
  console.log(`  Page by page, from the worst to the best: ${rangeOf(ratios)}`);

  await besideRegex('the same pages', pages, 'text/html');
  const rows = Array.from({ length: 50_000 }, (_, row) => `${row},Ann Lee,ann.lee${row}@example.org,2026\n`);
  await besideRegex('a CSV file with an address in each row', [Buffer.from(rows.join(''))], 'text/csv');
  await besideRegex('2 MB of nothing but addresses', [Buffer.from('a@b.co '.repeat(300_000))], 'text/plain');
  await besideRegex('1 MB of "a@a."', [Buffer.from('a@a.'.repeat(250_000))], 'text/plain');
}
