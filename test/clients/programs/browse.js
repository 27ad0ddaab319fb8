// Prints each URL's text as Chromium shows it. Usage: gated-fetch run -- node browse.js URL...
import { findBrowser, NO_LOOKUPS, requireClient } from './chromium.js';

const browser = await requireClient('playwright-core').chromium.launch({
  executablePath: findBrowser(),
  // Only the page gets the proxy, so that the browser's own requests, such as for updates, lead nowhere.
  args: [NO_LOOKUPS, '--no-proxy-server'],
});
// Chromium reads no variable for its trust. The gate still verifies each site.
const page = await browser.newPage({ proxy: { server: process.env.https_proxy }, ignoreHTTPSErrors: true });
await page.route('**/favicon.ico', (route) => route.abort());
for (const url of process.argv.slice(2)) {
  await page.goto(url);
  console.log(await page.innerText('body'));
}
await browser.close();
