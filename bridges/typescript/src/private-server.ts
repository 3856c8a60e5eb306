import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { TiffinError } from "./errors.js";

/** Where a server is, and how to get in. */
export interface Endpoint {
  url: string;
  apiKey: string;
  /** Says why a private server has ended, once it has. */
  ended?: string;
}

let current: Promise<Endpoint> | undefined;

/** Returns this process's own server, and starts one if none runs. */
export function privateServer(): Promise<Endpoint> {
  return (current ??= start(() => (current = undefined)));
}

// The server exits when its standard input closes, as it does however this process ends.
function start(onEnd: () => void): Promise<Endpoint> {
  const program = process.env.TIFFIN_BIN || "tiffin";
  const endpoint: Endpoint = { url: "", apiKey: randomUUID() };
  const log = openLog();
  const child = spawn(program, ["serve", "--private"], {
    env: { ...process.env, TIFFIN_API_KEY: endpoint.apiKey },
    stdio: ["pipe", "pipe", log],
    detached: true, // Ctrl-C is for the program, whose handler may still need its sandboxes
    windowsHide: true,
  });

  return new Promise((resolve, reject) => {
    const end = (why: string) => {
      if (endpoint.ended) return;
      endpoint.ended = `${why}${readLog(log)}`;
      closeSync(log);
      onEnd();
      reject(new TiffinError("unavailable", endpoint.ended));
    };
    child.on("error", (error) =>
      end(
        `cannot start ${program} (${error.message}): install it with \`go install ./cmd/tiffin\` in a clone of Tiffin, ` +
          "or set TIFFIN_BIN to its path, or TIFFIN_URL to a running server",
      ),
    );
    child.on("exit", (code, signal) => end(`\`${program} serve --private\` ended with ${signal ?? `code ${code}`}`));

    let printed = "";
    child.stdout?.on("data", (data) => {
      printed += data;
      if (!printed.includes("\n")) return;
      const url = /^export TIFFIN_URL=(\S+)/.exec(printed)?.[1];
      if (!url) {
        end(`${program} is not Tiffin: it printed ${JSON.stringify(printed.slice(0, 200))}`);
        child.kill();
      }
      child.stdout?.destroy();
      (child.stdin as Partial<Socket>).unref?.();
      child.unref();
      endpoint.url = url ?? "";
      resolve(endpoint);
    });
  });
}

// The log is a file with no name. A pipe would break when this process ends, and kill
// the server in the middle of its cleaning up.
function openLog(): number {
  const path = join(tmpdir(), `tiffin-${randomUUID()}.log`);
  const fd = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return fd;
}

function readLog(fd: number): string {
  const buffer = Buffer.alloc(8192);
  const text = buffer.toString("utf8", 0, readSync(fd, buffer, 0, buffer.length, 0)).trim();
  return text && `: ${text}`;
}
