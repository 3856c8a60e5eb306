/**
 * A backend for deepagents.
 *
 * ```ts
 * await using backend = await TiffinSandbox.create();
 * const agent = createDeepAgent({ model, backend });
 * ```
 *
 * @module
 */

import { posix } from "node:path";
import * as deepagents from "deepagents";
import { readBounded } from "../bounded.js";
import { Client } from "../client.js";
import { TiffinError, hasCode } from "../errors.js";
import type { FileInfo } from "../files.js";
import { findOrCreate, keptForever } from "../find.js";
import { remarks } from "../remarks.js";
import type { Sandbox } from "../sandbox.js";
import type { Spec } from "../spec.js";
import { checkOptions } from "../values.js";
import { HeadAndTail, page } from "./text.js";

export interface TiffinSandboxOptions {
  /** The default is the server that the environment names. */
  client?: Client;
  /** Bounds each command, as deepagents gives no bound of its own. The default is two minutes, and 0 is none. */
  timeoutMs?: number;
  /** How many characters of a command's output to keep, from its start and its end. The default is 1 Mi. */
  maxOutput?: number;
}

/** A deepagents backend whose file tools need nothing from the image. */
export class TiffinSandbox extends deepagents.BaseSandbox implements AsyncDisposable {
  readonly id: string;
  /** The sandbox itself, for all that deepagents has no word for. */
  readonly sandbox: Sandbox;
  readonly #timeoutMs: number;
  readonly #maxOutput: number;
  /** What the model has yet to be told, with the next command's output. */
  #notice = "";

  /** Makes a sandbox, which the end of an `await using` kills. */
  static async create(spec: Spec = {}, options: TiffinSandboxOptions = {}): Promise<TiffinSandbox> {
    return new TiffinSandbox(await clientOf(options).create(spec), options);
  }

  /** Connects to a sandbox by its id or name. It outlives an `await using`. */
  static async connect(id: string, options: TiffinSandboxOptions = {}): Promise<TiffinSandbox> {
    return new TiffinSandbox(await clientOf(options).connect(id), options);
  }

  /**
   * Connects to the oldest sandbox with the spec's labels, even a stopped one, or makes one that is kept
   * until it is killed. Either outlives an `await using`. If an earlier one has ended unasked, the
   * program gets a warning and the model is told.
   */
  static async findOrCreate(spec: Spec, options: TiffinSandboxOptions = {}): Promise<TiffinSandbox> {
    const { labels = {} } = spec;
    if (Object.keys(labels).length === 0) {
      throw new TiffinError("invalid", "findOrCreate needs labels, or it would find any sandbox");
    }
    const { sandbox, loss } = await findOrCreate(clientOf(options), labels, keptForever(spec));
    const backend = new TiffinSandbox(sandbox, options);
    backend.#notice = loss ? `\n[${loss}]` : "";
    return backend;
  }

  constructor(sandbox: Sandbox, options: Omit<TiffinSandboxOptions, "client"> = {}) {
    super();
    this.id = sandbox.id;
    this.sandbox = sandbox;
    this.#timeoutMs = options.timeoutMs ?? 120_000;
    this.#maxOutput = options.maxOutput ?? 1 << 20;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.sandbox[Symbol.asyncDispose]();
  }

  async execute(command: string): Promise<deepagents.ExecuteResponse> {
    const text = new HeadAndTail(this.#maxOutput);
    let response;
    try {
      response = await this.#execute(command, text);
    } catch (error) {
      if (!hasCode(error, "stopped")) throw error;
      const output = `${text.toString()}\n[${error.message}. The next command wakes it.]`;
      response = { output, exitCode: null, truncated: text.truncated };
    }
    response.output += this.#notice;
    this.#notice = "";
    return response;
  }

  async #execute(command: string, text: HeadAndTail): Promise<deepagents.ExecuteResponse> {
    const result = await this.sandbox.commands.run(command, {
      timeoutMs: this.#timeoutMs,
      combineOutput: true,
      maxOutput: 0,
      onStdout: (chunk) => text.add(chunk),
    });
    let output = text.toString();
    if (result.timedOut) output += `\n[Killed after ${this.#timeoutMs / 1000} s. Run long work in the background.]`;
    output += remarks(result);
    return { output, exitCode: result.exitCode, truncated: text.truncated || result.missed > 0 };
  }

  async uploadFiles(files: [string, Uint8Array][]): Promise<deepagents.FileUploadResponse[]> {
    const responses = [];
    for (const [path, data] of files) {
      responses.push({ path, error: await this.sandbox.files.write(path, data).then(() => null, transferError) });
    }
    return responses;
  }

  async downloadFiles(paths: string[]): Promise<deepagents.FileDownloadResponse[]> {
    const responses = [];
    for (const path of paths) {
      try {
        responses.push({ path, content: await readBounded(this.sandbox.files, path), error: null });
      } catch (error) {
        responses.push({ path, content: null, error: transferError(error) });
      }
    }
    return responses;
  }

  override ls(path: string): Promise<deepagents.LsResult> {
    return forModel(async () => {
      try {
        return { files: (await this.sandbox.files.list(path)).map(entryOf) };
      } catch (error) {
        // In deepagents, a folder that is missing is one with no files.
        if (hasCode(error, "not_found")) return { files: [] };
        throw error;
      }
    });
  }

  override read(path: string, offset = 0, limit = 500): Promise<deepagents.ReadResult> {
    return forModel(async () => {
      // Asked for no lines, the base class runs no command: it returns a binary file, or the type of a text.
      const base = await super.read(path, 0, 0);
      const window = deepagents.normalizeReadPagination(offset, limit);
      if (typeof base.content !== "string" || window.limit === 0) return base;
      return { ...(await page(this.sandbox.files.open(path), window.offset, window.limit)), mimeType: base.mimeType };
    });
  }

  override write(path: string, content: string): Promise<deepagents.WriteResult> {
    return forModel(() => super.write(path, content));
  }

  override edit(path: string, oldText: string, newText: string, replaceAll = false): Promise<deepagents.EditResult> {
    const { files } = this.sandbox;
    return forModel(async () => {
      if (oldText === "" && (await files.stat(path)).size === 0) return super.edit(path, oldText, newText);
      return { path, filesUpdate: null, occurrences: await files.edit(path, oldText, newText, { replaceAll }) };
    });
  }

  override delete(path: string): Promise<deepagents.DeleteResult> {
    return forModel(async () => {
      await this.sandbox.files.lstat(path);
      await this.sandbox.files.removeAll(path);
      return { path, filesUpdate: null };
    });
  }

  /** The grep tool says "/" when the model names no path, so that stands for the working directory. */
  override grep(
    pattern: string,
    path = "/",
    glob?: string | null,
    maxCount?: number | null,
  ): Promise<deepagents.GrepResult> {
    return forModel(() =>
      this.sandbox.files.search(pattern, {
        path: path === "/" ? "." : path,
        literal: true,
        include: glob ?? undefined,
        limit: Math.min(maxCount ?? Infinity, 100_000),
      }),
    );
  }

  /** As in deepagents' own sandboxes, the results are relative to a path that was given. */
  override glob(pattern: string, path?: string): Promise<deepagents.GlobResult> {
    return forModel(async () => {
      const { files, truncated } = await this.sandbox.files.glob(pattern, { dir: path ?? "." });
      const base = path !== undefined && posix.isAbsolute(path) ? posix.join(path, "/") : "";
      const shorten = (entry: deepagents.FileInfo): deepagents.FileInfo =>
        entry.path.startsWith(base) ? { ...entry, path: entry.path.slice(base.length) } : entry;
      return { files: files.map(entryOf).map(shorten), truncated };
    });
  }
}

function clientOf(options: TiffinSandboxOptions): Client {
  checkOptions(options, ["client", "timeoutMs", "maxOutput"]);
  return options.client ?? new Client();
}

function entryOf({ path, type, size, modifiedAt }: FileInfo): deepagents.FileInfo {
  const isDir = type === "directory";
  return { path: isDir ? posix.join(path, "/") : path, is_dir: isDir, size, modified_at: modifiedAt.toISOString() };
}

/** Returns a failure that the model can mend as a result, and throws any other. */
async function forModel<T>(operation: () => Promise<T>): Promise<T | { error: string }> {
  try {
    return await operation();
  } catch (error) {
    if (
      !(error instanceof TiffinError) ||
      ["lost", "unavailable", "unauthenticated", "protocol"].includes(error.code)
    ) {
      throw error;
    }
    return { error: error.code === "not_found" ? `Not found: ${error.message}` : error.message };
  }
}

function transferError(error: unknown): deepagents.FileOperationError {
  if (hasCode(error, "not_found")) return "file_not_found";
  if (hasCode(error, "permission")) return "permission_denied";
  if (hasCode(error, "is_dir")) return "is_directory";
  if (hasCode(error, "invalid", "not_dir")) return "invalid_path";
  throw error;
}
