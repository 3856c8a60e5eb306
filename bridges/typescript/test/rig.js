// What the tests share. TIFFIN_BIN names the real server.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

export const root = fileURLToPath(new URL("..", import.meta.url));
export const apiKey = "the-key-of-the-tests";

/** Runs a program to its end, and fails if it does. */
export function run(program, args, { env, cwd = root } = {}) {
  return promisify(execFile)(program, args, { cwd, env: { ...process.env, ...env }, timeout: 240_000 });
}

/** Returns a new folder that goes at the end of a `try`. */
export async function inScratch(use) {
  const dir = mkdtempSync(join(tmpdir(), "tiffin-ts-"));
  try {
    return await use(dir);
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

export async function until(what, condition) {
  for (const deadline = Date.now() + 60_000; !(await condition()); await sleep(20)) {
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
  }
}

/** Starts a shared server. The caller stops it. */
export async function serve(listen, ...flags) {
  const child = spawn(process.env.TIFFIN_BIN, ["serve", "--listen", listen, ...flags], {
    env: { ...process.env, TIFFIN_API_KEY: apiKey },
    stdio: ["ignore", "pipe", "pipe"],
  });
  let log = "";
  child.stderr.on("data", (data) => (log += data));
  const exited = once(child, "exit");
  const [line] = await Promise.race([once(child.stdout, "data"), exited]);
  const url = /TIFFIN_URL=(\S+)/.exec(String(line))?.[1];
  if (!url) throw new Error(`tiffin serve failed: ${log}`);
  return { url, stop: (signal = "SIGTERM") => (child.kill(signal), exited) };
}
