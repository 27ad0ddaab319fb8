import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { WARCParser } from 'warcio';
import { makeFolder, runCli } from '../support/process.js';

function hexOfDigest(field: string) {
  const letters = [...field.replace(/^sha256:|=+$/g, '')];
  const number = letters.reduce(
    (sum, each) => sum * 32n + BigInt('ABCDEFGHIJKLMNOPQRSTUVWXYZ234567'.indexOf(each)),
    0n,
  );
  // The last letter has four bits of padding.
  return (number >> 4n).toString(16).padStart(64, '0');
}

/** Exports an archive, and gives its records as Webrecorder's warcio reads them. Each payload must match its digest. */
export async function exported(dir: string, name: string, ...flags: string[]) {
  const file = join(makeFolder(), name);
  expect(await runCli(['export', dir, '--warc', file, ...flags])).toMatchObject({ code: 0 });
  const records = [];
  for await (const record of new WARCParser(createReadStream(file))) {
    const { warcType: type, warcTargetURI: url, httpHeaders, warcPayloadDigest: digest } = record;
    const payload = Buffer.from(await record.readFully());
    if (type === 'response') expect(hexOfDigest(digest)).toBe(createHash('sha256').update(payload).digest('hex'));
    records.push({
      version: record.warcHeaders.statusline,
      type,
      id: record.warcHeader('WARC-Record-ID'),
      concurrentTo: record.warcHeader('WARC-Concurrent-To'),
      firstLine: httpHeaders?.statusline,
      url,
      truncated: record.warcHeader('WARC-Truncated'),
      status: httpHeaders?.statusCode,
      headers: Object.fromEntries(httpHeaders?.headers ?? []),
      text: payload.toString(),
    });
  }
  return records;
}
