// Bodies that are small to send and costly to open. Each case has a process of its own, with a cap on memory and time.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { startChildServer } from '../support/child-server.js';
import { needPrograms, pythonWith, runProgram } from '../support/programs.js';
import { scratchFolder } from './processes.js';
import { report } from './report.js';

const CAP = { bytes: 4e9, ms: 240_000 };
const DELIVERED = /^delivered$/;
const REFUSED = /^Cannot redact/;
/** A refusal for time must not advise an option that turns redaction off. */
const STOPPED = /^(?!delivered|.*verbatim)/;

const times = (count, path) => Array(count).fill(path);

/** Every call must end as `ends` says, and no figure may pass its value in `most`. */
const CASES = {
  'a gzip name of 20 MiB': { paths: ['long-name.gz?gzipped'], ends: REFUSED, most: { seconds: 2, megabytes: 200 } },
  'a gzip comment of 20 MiB': {
    paths: ['long-comment.gz?gzipped'],
    ends: REFUSED,
    most: { seconds: 2, megabytes: 200 },
  },
  'endless zeros after a gzip file': { paths: ['short.gz?zeros'], ends: REFUSED, most: { seconds: 2, megabytes: 200 } },
  'a zip entry of 100 MiB': { paths: ['100.zip'], most: { megabytes: 400 } },
  'a zip entry of 1,000 MiB': { paths: ['1000.zip'], most: { megabytes: 400 } },
  'the same, stating 100 bytes': { paths: ['understated.zip'], ends: REFUSED, most: { seconds: 2, megabytes: 200 } },
  'ten zip files of 100 MiB': { paths: times(10, '100.zip'), options: { maxBodyBytes: 1e6 }, most: { megabytes: 600 } },
  'a CSV file of 10 MB in zstd': { paths: ['10.csv.zst'], most: { megabytes: 400 } },
  'a CSV file of 100 MB in zstd': { paths: ['100.csv.zst'], most: { megabytes: 400 } },
  'a Parquet file of 10 MB': { paths: ['10.parquet'], most: { megabytes: 400 } },
  'a Parquet file of 100 MB': { paths: ['100.parquet'], most: { megabytes: 1000 } },
  'a PDF that inflates to 1.2 GB': { paths: ['inflating.pdf'], ends: /too large|larger/, most: { megabytes: 1000 } },
  '100 PDFs': { paths: times(100, 'short.pdf'), most: { megabytes: 600 } },
  '40 tar.gz files behind a slow PDF': { paths: ['slow.pdf', ...times(40, 'paper.tar.gz')], most: { megabytes: 600 } },
  '50 CSV files of 2 MB': { paths: times(50, 'people.csv'), most: { stallMs: 100 } },
};
for (const path of ['slow.pdf', '1000.zip']) {
  const stops = { paths: [path], ends: STOPPED, most: { seconds: 1, cpuMsAfter: 200 } };
  CASES[`close() during ${path}`] = { ...stops, closeAfterMs: 500 };
  CASES[`timeoutMs during ${path}`] = { ...stops, options: { timeoutMs: 500 } };
}

const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

needPrograms('prlimit', 'zstd');
process.env.BOUNDS_FOLDER = scratchFolder();
runProgram(pythonWith('pyarrow'), [pathOf('bounds-inputs.py'), process.env.BOUNDS_FOLDER]);
const servers = await startChildServer(new URL('bounds-server.js', import.meta.url));

for (const [title, { paths, ends = DELIVERED, most, ...plan }] of Object.entries(CASES)) {
  const urls = paths.map((path) => `${servers.origins[0]}/${path}`);
  const client = [process.execPath, pathOf('bounds-client.js'), JSON.stringify({ urls, ...plan })];
  const { stdout, status, signal } = spawnSync('prlimit', [`--data=${CAP.bytes}`, ...client], { timeout: CAP.ms });
  if (status !== 0) {
    report(title, `the process ended with ${signal ?? status}`, false);
    continue;
  }
  const { outcomes, ...cost } = JSON.parse(stdout);
  const passed = Object.keys(most).filter((figure) => cost[figure] > most[figure]);
  const figures = `${cost.seconds.toFixed(1)} s, ${cost.megabytes.toFixed(0)} MB, stalls of ${cost.stallMs.toFixed(0)} ms`;
  const notes = [...outcomes, ...passed.map((figure) => `${figure} is over ${most[figure]}`)];
  report(title, [figures, ...notes].join('; '), passed.length === 0 && outcomes.every((outcome) => ends.test(outcome)));
}
servers.stop();
