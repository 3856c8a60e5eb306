import { randomUUID } from "node:crypto";
import {
  MastraSandbox,
  type MastraSandboxOptions,
  type ProviderStatus,
  type SandboxFileInput,
  type SandboxInfo,
  SandboxNotReadyError,
  type SandboxStartResult,
} from "@mastra/core/workspace";
import { Client } from "../client.js";
import { hasCode } from "../errors.js";
import { findOrCreate, keptForever } from "../find.js";
import type { Sandbox } from "../sandbox.js";
import type { Spec } from "../spec.js";
import { checkOptions } from "../values.js";
import { TiffinFilesystem } from "./filesystem.js";
import { TiffinProcessManager } from "./processes.js";

const idLabel = "mastra.id";

export interface TiffinSandboxOptions extends Omit<MastraSandboxOptions, "processes"> {
  /**
   * Becomes the label "mastra.id". A later TiffinSandbox with the same id connects to the same sandbox,
   * which is kept until it is destroyed.
   */
  id?: string;
  /** Connects to this sandbox, and never makes one. */
  sandboxId?: string;
  /** What to make. */
  spec?: Spec;
  /** The default is the server that the environment names. */
  client?: Client;
  /** Bounds a foreground command that has no timeout of its own. The default is two minutes, and 0 is none. */
  timeoutMs?: number;
}

/** A Mastra sandbox. It starts on first use. */
export class TiffinSandbox extends MastraSandbox implements AsyncDisposable {
  readonly id: string;
  override readonly name = "TiffinSandbox";
  readonly provider = "tiffin";
  status: ProviderStatus = "pending";
  declare readonly processes: TiffinProcessManager;
  /** The sandbox's files, to give to the same Workspace. */
  readonly filesystem: TiffinFilesystem;
  override readonly networking = {
    getPortUrl: async (port: number) => (await (await this.handle()).preview(port)).url,
  };

  readonly #client: Client;
  readonly #spec: Spec;
  readonly #givenId: string | undefined;
  #sandbox: Sandbox | undefined;
  /** Says why the sandbox is new, if an earlier one with its id ended unasked. */
  #loss: string | undefined;

  constructor(options: TiffinSandboxOptions = {}) {
    checkOptions(options, [
      ...(["id", "sandboxId", "spec", "client", "timeoutMs"] as const),
      ...(["env", "workingDirectory", "onStart", "onStop", "onDestroy"] as const),
    ]);
    super({ ...options, name: "TiffinSandbox", processes: new TiffinProcessManager() });
    const { spec = {}, workingDirectory = spec.workdir } = options;
    this.id = options.id ?? options.sandboxId ?? randomUUID();
    this.defaultCommandTimeout = options.timeoutMs ?? 120_000;
    this.#client = options.client ?? new Client();
    const labelled = { ...spec, workdir: workingDirectory, labels: { ...spec.labels, [idLabel]: this.id } };
    this.#spec = options.id === undefined ? labelled : keptForever(labelled);
    this.#givenId = options.sandboxId;
    this.filesystem = new TiffinFilesystem(this);
  }

  /** Tiffin's id of the sandbox, once it has started. */
  get sandboxId(): string | undefined {
    return this.#sandbox?.id;
  }

  /** Starts the sandbox if need be, and returns it, for all that Mastra has no word for. */
  async handle(): Promise<Sandbox> {
    await this.ensureRunning();
    if (!this.#sandbox) throw new SandboxNotReadyError(this.id);
    return this.#sandbox;
  }

  override async start(): Promise<SandboxStartResult> {
    const { sandbox, created, loss } = this.#givenId
      ? { sandbox: await this.#client.connect(this.#givenId), created: false, loss: undefined }
      : await findOrCreate(this.#client, { [idLabel]: this.id }, this.#spec);
    this.#sandbox = sandbox;
    this.#loss = loss;
    this.setWorkingDirectory(this.#spec.workdir ?? sandbox.workdir);
    if (!created) await sandbox.resume();
    return { outcome: created ? "created" : "connected" };
  }

  /** Stops the sandbox, which ends its processes and keeps its files for the next start. */
  override async stop(): Promise<void> {
    this.#sandbox?.close();
    try {
      await this.#sandbox?.stop();
    } catch (error) {
      if (!hasCode(error, "lost", "not_found")) throw error;
    }
  }

  /** Kills the sandbox. */
  override async destroy(): Promise<void> {
    await this.#sandbox?.kill();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this._destroy();
  }

  override async writeFiles(files: SandboxFileInput[]): Promise<void> {
    await (await this.handle()).files.writeAll(files.map(({ path, content, mode }) => ({ path, data: content, mode })));
  }

  override async getInfo(): Promise<SandboxInfo> {
    const { id, name, provider, status } = this;
    const info = status === "running" ? await this.#sandbox?.info() : undefined;
    if (!info) return { id, name, provider, status, createdAt: new Date() };
    const { memoryBytes, diskBytes, cpus } = info.enforced;
    return {
      ...{ id, name, provider, status },
      createdAt: info.createdAt,
      timeoutAt: info.expiresAt,
      resources: {
        memoryMB: memoryBytes / 2 ** 20 || undefined,
        diskMB: diskBytes / 2 ** 20 || undefined,
        cpuCores: cpus || undefined,
      },
      metadata: { sandboxId: info.id, backend: info.backend, image: info.image, isolation: info.isolation },
    };
  }

  override getInstructions(): string {
    const where = this.workingDirectory ?? "its working directory";
    let place = `Commands run in an isolated Linux sandbox, each in a new shell that starts in ${where}.`;
    if (this.#loss) place += ` ${this.#loss}`;
    const { network } = this.#spec;
    if (network?.public) return `${place} It can reach the internet.`;
    if (network?.allow?.length) return `${place} It can reach only ${network.allow.join(", ")}.`;
    return this.#givenId ? place : `${place} It has no network.`;
  }
}
