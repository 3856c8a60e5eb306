// Orders lunch in a browser that runs elsewhere: node drive.js DEBUGGING_URL PAGE_URL SCREENSHOT

import { chromium } from "playwright-core";

const [endpoint, url, path] = process.argv.slice(2);
const browser = await chromium.connectOverCDP(endpoint, { timeout: 120_000 });
try {
  const page = await browser.newPage({ viewport: { width: 640, height: 360 } });
  page.setDefaultTimeout(120_000);
  await page.goto(url);
  await page.getByLabel("Boxes").fill("3");
  await page.getByRole("button", { name: "Order" }).click();
  console.log(await page.getByRole("status").textContent());
  await page.screenshot({ path });
} finally {
  await browser.close();
}
