// The `tiffin` program as a child of this one: a private server, or an uploader.

import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { closeSync, existsSync, openSync, readSync, unlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { TiffinError } from "./errors.js";

/** Where a server is, and how to get in. */
export interface Endpoint {
  url: string;
  apiKey: string;
  /** Says that the server is a child of this process, and so has this machine's files. */
  isPrivate?: boolean;
  /** Says why a private server has ended, once it has. */
  ended?: string;
}

/** A `tiffin` that serves this process alone. */
export interface Child {
  readonly endpoint: Endpoint;
  /** Tells it to end, and does not wait. */
  stop(): void;
}

interface ChildOptions {
  args: string[];
  env: Record<string, string>;
  /** The variable in which it takes the key that lets this process in. */
  keyVariable: string;
  /** Ends the error that says that there is no such program. */
  ifMissing: string;
  onEnd?: () => void;
}

let current: Promise<Child> | undefined;

/** Returns this process's own server, and starts one if none runs. */
export async function privateServer(): Promise<Endpoint> {
  current ??= start({
    args: ["serve", "--private"],
    env: {},
    keyVariable: "TIFFIN_API_KEY",
    ifMissing: "or TIFFIN_URL to a running server",
    onEnd: () => (current = undefined),
  });
  return (await current).endpoint;
}

/** Starts the child that passes a call which names this machine's files on to a shared server. */
export function startUploader({ url, apiKey }: Endpoint): Promise<Child> {
  // It connects as this process does: with no proxy, and trusting the certificates that Node was given.
  const caFile = process.env.NODE_EXTRA_CA_CERTS;
  const trust = caFile && url.startsWith("https:") && existsSync(caFile) ? ["--system-ca", "--ca-file", caFile] : [];
  return start({
    args: ["uploader", ...trust],
    env: { TIFFIN_URL: url, TIFFIN_API_KEY: apiKey, NO_PROXY: "*" },
    keyVariable: "TIFFIN_UPLOADER_KEY",
    ifMissing: "since it is what sends this machine's files to a server",
  });
}

// The child exits when its standard input closes, as it does however this process ends.
function start({ args, env, keyVariable, ifMissing, onEnd }: ChildOptions): Promise<Child> {
  const program = process.env.TIFFIN_BIN || "tiffin";
  const endpoint: Endpoint = { url: "", apiKey: randomUUID(), isPrivate: true };
  const log = openLog();
  const child = spawn(program, args, {
    env: { ...process.env, ...env, [keyVariable]: endpoint.apiKey },
    stdio: ["pipe", "pipe", log],
    detached: true, // Ctrl-C is for the program, whose handler may still need its sandboxes
    windowsHide: true,
  });

  return new Promise((resolve, reject) => {
    const end = (why: string) => {
      if (endpoint.ended) return;
      endpoint.ended = `${why}${readLog(log)}`;
      closeSync(log);
      onEnd?.();
      reject(new TiffinError("unavailable", endpoint.ended));
    };
    child.on("error", (error) =>
      end(
        `cannot start ${program} (${error.message}): install it with \`go install ./cmd/tiffin\` in a clone of Tiffin, ` +
          `or set TIFFIN_BIN to its path, ${ifMissing}`,
      ),
    );
    const command = [program, ...args].join(" ");
    child.on("exit", (code, signal) => end(`\`${command}\` ended with ${signal ?? `code ${code}`}`));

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
      resolve({ endpoint, stop: () => void child.stdin?.destroy() });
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
