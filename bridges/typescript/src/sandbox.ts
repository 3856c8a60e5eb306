import { type Applied, type ApplyOptions, apply } from "./apply.js";
import { type AuditEvent, auditEvents } from "./audit.js";
import { Code } from "./code.js";
import { Commands } from "./commands.js";
import { Connection, type Server, type Target, serverOf } from "./connection.js";
import { hasCode, invalidOption } from "./errors.js";
import { Files } from "./files.js";
import { keepAlive } from "./keep-alive.js";
import {
  type Info,
  type Network,
  type Snapshot,
  type Spec,
  checkNetwork,
  infoOf,
  requestOf,
  snapshotOf,
} from "./spec.js";
import {
  type Abortable,
  checkOptions,
  concat,
  duration,
  lifetime,
  milliseconds,
  plain,
  required,
} from "./values.js";

export interface Metrics {
  cpuTimeMs: number;
  memoryBytes: number;
  processes: number;
}

export interface Change {
  path: string;
  /** "added", "modified" or "deleted". */
  kind: string;
  directory: boolean;
  /** As chmod takes it: as it is, or if deleted as it was. */
  mode: number;
}

/** Where the server offers a port's HTTP and WebSockets. */
export interface Preview {
  /** Holds the token, so that a browser can open it. */
  url: string;
  /** Opens every port of the sandbox. Programs send it in the header X-Tiffin-Token. */
  token: string;
}

export interface ListOptions {
  /** Lists the stopped sandboxes too. */
  all?: boolean;
}

/** A handle on a sandbox. While it is open, a sandbox that was given no TTL keeps running. */
export class Sandbox implements AsyncDisposable {
  readonly id: string;
  readonly workdir: string;
  readonly commands: Commands;
  readonly files: Files;
  readonly code: Code;
  readonly #target: Target;
  readonly #onDispose: "kill" | "close";
  readonly #release: (() => void) | undefined;

  /** Makes a sandbox on the default server. At the end of an `await using`, it is killed. */
  static create(spec?: Spec & Abortable): Promise<Sandbox> {
    return createSandbox(serverOf(), spec);
  }

  /** Returns a handle on a sandbox of the default server, by its id or name. It outlives an `await using`. */
  static connect(id: string): Promise<Sandbox> {
    return connectSandbox(serverOf(), id);
  }

  /** Returns the default server's running and paused sandboxes that have all the labels, oldest first. */
  static list(labels?: Record<string, string>, options?: ListOptions): Promise<Info[]> {
    return listSandboxes(serverOf(), labels, options);
  }

  /** @internal */
  constructor(connection: Connection, info: Info, onDispose: "kill" | "close") {
    this.#target = { connection, sandboxId: info.id };
    this.#onDispose = onDispose;
    this.#release = info.autoRenew ? keepAlive(new WeakRef(this.#target)) : undefined;
    this.id = info.id;
    this.workdir = info.workdir;
    this.commands = new Commands(this.#target);
    this.files = new Files(this.#target);
    this.code = new Code(this.#target);
  }

  async info(): Promise<Info> {
    return infoOf(required((await this.#call((c, ref) => c.sandboxes.get(ref))).sandbox));
  }

  async metrics(): Promise<Metrics> {
    const { cpuTime, memoryBytes, processes } = await this.#call((c, ref) => c.sandboxes.getMetrics(ref));
    return { cpuTimeMs: milliseconds(cpuTime), memoryBytes: Number(memoryBytes), processes };
  }

  /** Returns the audit trail, oldest event first. */
  async audit(): Promise<AuditEvent[]> {
    const events = [];
    for await (const event of this.auditEvents()) events.push(event);
    return events;
  }

  /** Is `audit` one event at a time, and holds only a page of them in memory. */
  auditEvents(): AsyncGenerator<AuditEvent, void> {
    return auditEvents(this.#target);
  }

  /** Sets the deadline, which use then no longer puts off, and returns it. The default is the last TTL. */
  async renew(ttlMs?: number): Promise<Date | undefined> {
    const { sandbox } = await this.#call((c, ref) => c.sandboxes.renew({ ...ref, ...lifetime(ttlMs) }));
    return infoOf(required(sandbox)).expiresAt;
  }

  /** Replaces the labels. */
  async setLabels(labels: Record<string, string>): Promise<void> {
    await this.#call((c, ref) => c.sandboxes.setLabels({ ...ref, labels }));
  }

  /** Freezes the workload and its commands' timeouts, but not the TTL. */
  async pause(): Promise<void> {
    await this.#call((c, ref) => c.sandboxes.pause(ref));
  }

  async resume(): Promise<void> {
    await this.#call((c, ref) => c.sandboxes.resume(ref));
  }

  /** Ends the sandbox's processes, and keeps its files and settings. The next call that needs it wakes it. */
  async stop(): Promise<void> {
    await this.#call((c, ref) => c.sandboxes.stop(ref));
  }

  /** Wakes a stopped sandbox, and runs its entrypoint again. One that runs is no error. */
  async start(): Promise<void> {
    await this.#call((c, ref) => c.sandboxes.wake(ref));
  }

  /** Ends the sandbox, with its files and processes. One that has ended is no error. */
  async kill(): Promise<void> {
    this.close();
    try {
      await this.#call((c, ref) => c.sandboxes.kill(ref));
    } catch (error) {
      if (!hasCode(error, "not_found", "lost")) throw error;
    }
  }

  /** Lets go of the sandbox. One with no TTL then stops once it is idle. */
  close(): void {
    this.#release?.();
  }

  /** Kills a sandbox that this handle made, and closes one that it connected to. */
  async [Symbol.asyncDispose](): Promise<void> {
    await this[this.#onDispose]();
  }

  /** Replaces the network policy. */
  async setNetwork(network: Network): Promise<void> {
    await this.#call((c, ref) => c.sandboxes.setNetwork({ ...ref, network: checkNetwork(network) }));
  }

  /** Returns once a TCP port in the sandbox accepts a connection. It waits a minute by default. */
  async waitForPort(port: number, options: { timeoutMs?: number } & Abortable = {}): Promise<void> {
    checkOptions(options, ["timeoutMs", "signal"]);
    const { signal } = options;
    const timeout = duration("timeoutMs", options.timeoutMs);
    await this.#call((c, ref) => c.sandboxes.waitForPort({ ...ref, port, timeout }, { signal }), signal);
  }

  async preview(port: number): Promise<Preview> {
    return plain(await this.#call((c, ref) => c.sandboxes.getPreview({ ...ref, port })));
  }

  /** Makes a sandbox with a copy of this one's files and settings. */
  async fork(options: Pick<Spec, "name" | "labels" | "ttlMs"> = {}): Promise<Sandbox> {
    checkOptions(options, ["name", "labels", "ttlMs"]);
    const request = { name: options.name, labels: options.labels, ttl: duration("ttlMs", options.ttlMs) };
    const { sandbox } = await this.#call((c, ref) => c.sandboxes.fork({ ...ref, ...request }));
    return new Sandbox(this.#target.connection, infoOf(required(sandbox)), "kill");
  }

  /** Makes copies of the same moment, which share what they have in common: all of them, or none. */
  async forkMany(count: number, options: Pick<Spec, "labels" | "ttlMs"> = {}): Promise<Sandbox[]> {
    checkOptions(options, ["labels", "ttlMs"]);
    if (!Number.isInteger(count) || count < 1) throw invalidOption("count", "it is not a whole number above zero");
    const request = { count, labels: options.labels, ttl: duration("ttlMs", options.ttlMs) };
    const { sandboxes } = await this.#call((c, ref) => c.sandboxes.fork({ ...ref, ...request }));
    return sandboxes.map((sandbox) => new Sandbox(this.#target.connection, infoOf(sandbox), "kill"));
  }

  /** Saves the sandbox's files as an image. */
  async snapshot(options: { name?: string } = {}): Promise<Snapshot> {
    checkOptions(options, ["name"]);
    const { snapshot } = await this.#call((c, ref) => c.snapshots.createSnapshot({ ...ref, ...options }));
    return snapshotOf(required(snapshot));
  }

  /** Takes a snapshot that serves only for rollback, and ends with the sandbox. */
  async checkpoint(): Promise<Snapshot> {
    return snapshotOf(required((await this.#call((c, ref) => c.snapshots.checkpoint(ref))).snapshot));
  }

  /** Returns the checkpoints, oldest first. The last 16 are kept. */
  async checkpoints(): Promise<Snapshot[]> {
    return (await this.#call((c, ref) => c.snapshots.listCheckpoints(ref))).checkpoints.map(snapshotOf);
  }

  /** Ends the sandbox's processes, and puts its files back to a checkpoint or a snapshot, by id or name. */
  async rollback(snapshot: string): Promise<void> {
    await this.#call((c, ref) => c.snapshots.rollback({ ...ref, snapshot }));
  }

  /** Lists what has changed since the sandbox was created. */
  async diff(): Promise<Change[]> {
    return (await this.#call((c, ref) => c.snapshots.diff(ref))).changes.map(plain);
  }

  /** Returns the changes to the spec's repo, for `git apply`. With noBinary, binary files are only named. */
  async patch(options: { noBinary?: boolean } = {}): Promise<Uint8Array> {
    checkOptions(options, ["noBinary"]);
    const { connection, sandboxId } = this.#target;
    const request = { sandboxId, ...options };
    async function* chunks() {
      for await (const { data } of connection.stream((c, call) => c.snapshots.getPatch(request, call))) yield data;
    }
    return concat(chunks());
  }

  /** Brings those changes and the sandbox's commits home to the repo, and replaces none of its own changes. */
  apply(options: ApplyOptions = {}): Promise<Applied> {
    return apply(this.#target, options);
  }

  #call<T>(send: (c: Connection, ref: { sandboxId: string }) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.#target.connection.call((c) => send(c, { sandboxId: this.id }), signal);
  }
}

/** Makes a sandbox on a server. */
export async function createSandbox(server: Server, { signal, ...spec }: Spec & Abortable = {}): Promise<Sandbox> {
  const request = requestOf(spec);
  const connection = await Connection.open(server);
  const create = (through: Connection) => through.call((c) => c.sandboxes.create(request, { signal }), signal);
  const namesFiles = Boolean(spec.repo || spec.setupFiles?.length);
  const { sandbox } = await (namesFiles ? connection.withLocalFiles(create) : create(connection));
  return new Sandbox(connection, infoOf(required(sandbox)), "kill");
}

/** Returns a handle on a sandbox of a server. */
export async function connectSandbox(server: Server, sandboxId: string): Promise<Sandbox> {
  const connection = await Connection.open(server);
  const { sandbox } = await connection.call((c) => c.sandboxes.get({ sandboxId }));
  return new Sandbox(connection, infoOf(required(sandbox)), "close");
}

/** Returns a server's sandboxes that have all the labels, oldest first. */
export async function listSandboxes(
  server: Server,
  labels: Record<string, string> = {},
  options: ListOptions = {},
): Promise<Info[]> {
  checkOptions(options, ["all"]);
  const connection = await Connection.open(server);
  const { sandboxes } = await connection.call((c) => c.sandboxes.list({ labels, ...options }));
  return sandboxes.map(infoOf);
}
