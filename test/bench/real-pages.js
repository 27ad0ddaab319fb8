import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';

/** The pages in DIR/html, as their sites wrote them. A benchmark's servers find DIR in their environment too. */
export function realPages() {
  const folder = join(process.env.BENCH_DIR, 'html');
  return readdirSync(folder)
    .sort()
    .map((name) => [name, readFileSync(join(folder, name))])
    .map(([name, bytes]) => (name.endsWith('.gz') ? gunzipSync(bytes) : bytes));
}

/** Whole pages within a quarter of this size. No site writes very small pages, so those are the starts of larger ones. */
export function realPagesOf(size) {
  const pages = realPages();
  const whole = pages.filter(({ length }) => Math.abs(length - size) < size / 4);
  return whole.length >= 10 ? whole : pages.map((page) => page.subarray(0, size));
}
