import { setTimeout as sleep } from "node:timers/promises";
import { type Client, createClient } from "@connectrpc/connect";
import { TiffinError, fromConnect, hasCode } from "./errors.js";
import { CodeService } from "./gen/tiffin/v1/code_pb.js";
import { CommandService } from "./gen/tiffin/v1/command_pb.js";
import { FileService } from "./gen/tiffin/v1/file_pb.js";
import { SandboxService } from "./gen/tiffin/v1/sandbox_pb.js";
import { SnapshotService, VolumeService } from "./gen/tiffin/v1/storage_pb.js";
import { type Endpoint, privateServer, startUploader } from "./private-server.js";
import { transportTo } from "./transport.js";

/** How long a call that is safe to repeat waits for the server to come back. */
const retryWindowMs = 30_000;

/** Names a server. An empty URL is this program's private server. */
export interface Server {
  readonly url: string;
  readonly apiKey: string;
}

/** Returns the server that the options name. The environment supplies what they leave out. */
export function serverOf(options: Partial<Server> = {}): Server {
  return {
    url: (options.url ?? process.env.TIFFIN_URL ?? "").trim(),
    apiKey: (options.apiKey ?? process.env.TIFFIN_API_KEY ?? "").trim(),
  };
}

/** A sandbox on a server. Its handle's parts share one, which keeps it from expiring. */
export interface Target {
  readonly connection: Connection;
  readonly sandboxId: string;
}

/** The generated clients of one server. */
export class Connection {
  readonly sandboxes: Client<typeof SandboxService>;
  readonly commands: Client<typeof CommandService>;
  readonly files: Client<typeof FileService>;
  readonly code: Client<typeof CodeService>;
  readonly snapshots: Client<typeof SnapshotService>;
  readonly volumes: Client<typeof VolumeService>;
  readonly #endpoint: Endpoint;

  /** Returns a connection to a server. It starts the private one if that is needed. */
  static async open({ url, apiKey }: Server): Promise<Connection> {
    return new Connection(url ? { url, apiKey } : await privateServer());
  }

  private constructor(endpoint: Endpoint) {
    const transport = transportTo(endpoint);
    this.#endpoint = endpoint;
    this.sandboxes = createClient(SandboxService, transport);
    this.commands = createClient(CommandService, transport);
    this.files = createClient(FileService, transport);
    this.code = createClient(CodeService, transport);
    this.snapshots = createClient(SnapshotService, transport);
    this.volumes = createClient(VolumeService, transport);
  }

  /**
   * Gives use the connection for one create, build or apply in which paths are this machine's. For a
   * shared server it is to an uploader, which reads and writes the files and calls that server.
   */
  async withLocalFiles<T>(use: (connection: Connection) => Promise<T>): Promise<T> {
    if (this.#endpoint.isPrivate) return use(this);
    const uploader = await startUploader(this.#endpoint);
    try {
      return await use(new Connection(uploader.endpoint));
    } finally {
      uploader.stop();
    }
  }

  /** Makes a call once. */
  async call<T>(send: (clients: this) => Promise<T>, signal?: AbortSignal): Promise<T> {
    try {
      return await send(this);
    } catch (error) {
      throw this.#convert(error, signal);
    }
  }

  /** Makes a streaming call once. Leaving the loop early ends the call. */
  async *stream<T>(
    send: (clients: this, options: { signal: AbortSignal }) => AsyncIterable<T>,
    signal?: AbortSignal,
  ): AsyncGenerator<T, void> {
    signal?.throwIfAborted();
    const call = new AbortController();
    const abort = () => call.abort();
    signal?.addEventListener("abort", abort);
    let finished = false;
    try {
      for await (const message of send(this, { signal: call.signal })) yield message;
      finished = true;
    } catch (error) {
      throw this.#convert(error, signal);
    } finally {
      signal?.removeEventListener("abort", abort);
      if (!finished) abort();
    }
  }

  #convert(error: unknown, signal: AbortSignal | undefined): unknown {
    if (signal?.aborted) return signal.reason;
    const { url, ended } = this.#endpoint;
    return ended ? new TiffinError("lost", ended, { cause: error }) : fromConnect(error, url);
  }
}

/** Paces the attempts of a call that is safe to repeat. */
export class Backoff {
  #waitedMs = 0;

  /** Waits for the next attempt, or throws error if there should be none. */
  async after(error: unknown, signal?: AbortSignal): Promise<void> {
    if (!hasCode(error, "unavailable") || this.#waitedMs > retryWindowMs) throw error;
    const pause = Math.min(10 + this.#waitedMs, 1000);
    this.#waitedMs += pause;
    await sleep(pause, undefined, { signal }).catch(() => signal?.throwIfAborted());
  }

  reset(): void {
    this.#waitedMs = 0;
  }
}
