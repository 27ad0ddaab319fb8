// Each part exports `suites`: by title, a function from the data folder to `{ name, holds }` cases.
import { casesFolder } from '../support/cases.js';

const PARTS = ['matcher', 'lint', 'redaction', 'files'];

const folder = casesFolder('conformance');
const named = process.argv.slice(3);

for (const part of named.length > 0 ? named : PARTS) {
  for (const [title, suite] of Object.entries((await import(`./${part}.js`)).suites)) {
    const cases = [...(await suite(folder))];
    const failed = cases.filter(({ holds }) => !holds);
    for (const { name } of failed.slice(0, 20)) console.log(`  FAILED ${name}`);
    console.log(`${title}: ${cases.length - failed.length} of ${cases.length} hold`);
    if (failed.length > 0 || cases.length === 0) process.exitCode = 1;
  }
}
