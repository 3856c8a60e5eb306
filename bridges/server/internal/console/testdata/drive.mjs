// Uses the console in Chromium. console_test.go gives it the settings, and restarts the server when asked.
/* global document */

import assert from "node:assert/strict";
import { once } from "node:events";
import { createRequire } from "node:module";
import { join } from "node:path";

const settings = JSON.parse(process.argv[2]);
const { chromium } = createRequire(settings.modules)("playwright-core");
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
const page = await browser.newPage({ viewport: { width: 1200, height: 760 } });
page.setDefaultTimeout(120_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("request", (request) => request.url().startsWith(settings.url) || faults.push(request.url()));
page.on("dialog", (dialog) => (dialog.type() === "confirm" ? dialog.accept() : faults.push(dialog.message())));

const sees = (text) => page.getByText(text).first().waitFor();
const press = (name) => page.getByRole("button", { name, exact: true }).first().click();
const go = (name) => page.getByRole("link", { name, exact: true }).first().click();

async function logIn(key) {
  await page.getByLabel("Key").fill(key);
  await press("Log in");
}

async function photograph(name) {
  assert.equal(await page.locator("main img, main script, main b").count(), 0);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= document.documentElement.clientWidth));
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(settings.pictures, `${name}-${colorScheme}.png`), fullPage: name !== "list" });
  }
}

try {
  await page.goto(settings.url);
  await logIn("not-a-key");
  await sees("That key is wrong.");
  await photograph("login");

  // A key sees its own sandboxes, and cannot ask for another's.
  await logIn(settings.tenantKey);
  await sees("1 to 1 of 1");
  await sees(settings.markup);
  await page.goto(`${settings.url}#/sandboxes/${settings.othersID}`);
  await page.getByRole("status").getByText("there is no sandbox").waitFor();

  await go("Sandboxes");
  await go("shop");
  await sees("exit 3");
  await press("Output");
  await page.locator("pre").getByText(`${settings.markup}\\u001b[2J\\u202e`).waitFor();
  await press("Show changes");
  await page.locator("pre .good").getByText(`+${settings.markup}`).waitFor();
  await page.getByRole("row", { name: /refuse refused.example/ }).waitFor();
  await page.getByRole("row", { name: settings.checkpoint }).last().waitFor();
  await press("Show ports");
  await sees("Listening on 8123");
  await page.locator(".charts").getByText("%").waitFor();
  await photograph("sandbox");

  // Looking wakes nothing.
  await press("Stop");
  await sees("stopped: it was stopped in the console");
  await press("Show changes");
  await sees("Start it to look inside.");
  await press("Start");
  await page.locator("dd .running").waitFor();
  await press("Fork");
  await page.getByRole("heading", { name: /^s[a-z2-7]{11}$/ }).waitFor();
  await press("Kill");
  await sees("it was killed");

  await go("Disk");
  await page.getByRole("row", { name: /sandbox shop second/ }).waitFor();
  await photograph("disk");

  await go("Log out");
  await logIn(settings.operatorKey);
  await sees(`1 to 50 of ${settings.total}`);
  await sees("%");
  await photograph("list");
  await press("Older");
  await sees(`51 to ${Math.min(100, settings.total)} of ${settings.total}`);
  await page.getByLabel("Filter").fill("SECOND");
  await sees("1 to 1 of 1");

  console.log("stop");
  await sees("The server does not answer.");
  console.log("start");
  await once(process.stdin, "data");
  await page.getByText("The server does not answer.").waitFor({ state: "detached" });
  await go("shop");
  await press("Stop");
  await sees("stopped: it was stopped in the console");
  assert.deepEqual(faults, []);
} finally {
  await browser.close();
  process.stdin.destroy();
}
