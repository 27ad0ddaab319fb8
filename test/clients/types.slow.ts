import { expect, test } from 'vitest';
import { runNode } from '../support/process.js';

test('the types accept undici 6, 7 and 8, and axios', async () => {
  const flags = '--noEmit --strict --skipLibCheck --target es2023 --lib es2023 --module preserve --types node';
  const tsc = ['node_modules/typescript/bin/tsc', ...flags.split(' '), 'test/clients/support/types.ts'];
  expect(await runNode(tsc)).toMatchObject({ code: 0, stdout: '' });
});
