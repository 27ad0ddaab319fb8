import { constants, deflateRawSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { redactDocument } from '../../src/redact/index.js';
import { runNode } from '../support/process.js';
import { expectRefusal, pdfWith, unzip, zipOf } from './files.js';
import { latin1, WITHHELD } from './support.js';

const ADDRESS = 'ann.lee@example.org';
const MIB = 1024 * 1024;

test('a zip file of more than 65,534 entries is redacted', async () => {
  const files = Object.fromEntries(Array.from({ length: 65_540 }, (_, index) => [`f${index}`, '']));
  const output = await redactDocument(zipOf({ ...files, last: ADDRESS }));
  expect(output.readBigUInt64LE(output.lastIndexOf('PK\x06\x06') + 32)).toBe(65_541n);
  expect(unzip(output.subarray(output.lastIndexOf('PK\x03\x04')))).toEqual({ last: WITHHELD });
});

test('a file that inflates a thousandfold is never all in memory', async () => {
  const source = `
    import { gzipSync } from 'node:zlib';
    import { redactEmails } from 'gated-fetch/redact';
    const file = Buffer.concat(Array(300).fill(gzipSync('word\\n'.repeat(200_000))));
    console.log(redactEmails(file) === file, process.resourceUsage().maxRSS < 200_000);`;
  expect((await runNode(['--input-type=module', '--eval', source])).stdout).toBe('true true\n');
}, 60_000);

test("a PDF's stream that inflates past the limit is refused as too large", () => {
  const block = deflateRawSync(Buffer.alloc(MIB), { finishFlush: constants.Z_FULL_FLUSH });
  const stream = Buffer.concat([latin1('x\x9c'), ...Array(1200).fill(block)]);
  return expectRefusal(pdfWith(stream, '/Filter/FlateDecode'), 'larger than 256 MiB');
});
