import { type BuildContext, type BuildOptions, build } from "./build.js";
import { Connection, type Server, serverOf } from "./connection.js";
import { type ListOptions, type Sandbox, connectSandbox, createSandbox, listSandboxes } from "./sandbox.js";
import { type End, type Info, type Snapshot, type Spec, snapshotOf } from "./spec.js";
import { type Abortable, checkOptions, date, plain } from "./values.js";

export interface ClientOptions {
  /**
   * The server, as http(s)://HOST:PORT or unix:PATH. The default is TIFFIN_URL, or else a private
   * server that ends with this program.
   */
  url?: string;
  /** The default is TIFFIN_API_KEY. */
  apiKey?: string;
}

/** A folder that outlives sandboxes. */
export interface Volume {
  name: string;
  createdAt: Date;
}

/** The disk space that one thing takes. */
export interface Usage {
  /** "sandbox", "snapshot", "setup", "volume" or "trail". */
  kind: string;
  /** That of the snapshot, or of the sandbox that the files or the trail belong to. */
  id: string;
  name: string;
  sizeBytes: number;
  /** Says that the size leaves out what the backend cannot measure. */
  incomplete: boolean;
  /** Says that `prune` would delete it. */
  unused: boolean;
}

/** What an API key stores. */
export interface DiskUsage {
  /** Largest first. */
  items: Usage[];
  usedBytes: number;
  /** Zero is no quota. */
  quotaBytes: number;
}

/** A server, as one API key sees it. There is nothing to close. */
export class Client {
  readonly #server: Server;

  constructor(options: ClientOptions = {}) {
    checkOptions(options, ["url", "apiKey"]);
    this.#server = serverOf(options);
  }

  /** Makes a sandbox. At the end of an `await using`, it is killed. */
  create(spec?: Spec & Abortable): Promise<Sandbox> {
    return createSandbox(this.#server, spec);
  }

  /** Returns a handle on a sandbox, by its id or name, and wakes nothing. It outlives an `await using`. */
  connect(sandboxId: string): Promise<Sandbox> {
    return connectSandbox(this.#server, sandboxId);
  }

  /** Returns the running and paused sandboxes that have all the labels, oldest first. */
  list(labels?: Record<string, string>, options?: ListOptions): Promise<Info[]> {
    return listSandboxes(this.#server, labels, options);
  }

  /** Returns the sandboxes that had all the labels and have ended within about a week, in that order. */
  async listEnded(labels: Record<string, string> = {}): Promise<End[]> {
    const { ends } = await this.#call((c) => c.sandboxes.listEnded({ labels }));
    return ends.map((end) => ({ ...plain(end), at: date(end.at) }));
  }

  async diskUsage(): Promise<DiskUsage> {
    const { items, usedBytes, quotaBytes } = await this.#call((c) => c.sandboxes.getDiskUsage({}));
    return {
      items: items.map((item) => ({ ...plain(item), sizeBytes: Number(item.sizeBytes) })),
      usedBytes: Number(usedBytes),
      quotaBytes: Number(quotaBytes),
    };
  }

  /** Deletes the trails of sandboxes that have ended, and the set-up results that no sandbox uses. */
  async prune(): Promise<void> {
    await this.#call((c) => c.sandboxes.prune({}));
  }

  async kill(sandboxId: string): Promise<void> {
    await this.#call((c) => c.sandboxes.kill({ sandboxId }));
  }

  /** Builds a Dockerfile. The snapshot's id or its tag is an image for `create`. */
  build(context: BuildContext, options?: BuildOptions): Promise<Snapshot> {
    return build(this.#server, context, options);
  }

  async snapshots(): Promise<Snapshot[]> {
    return (await this.#call((c) => c.snapshots.listSnapshots({}))).snapshots.map(snapshotOf);
  }

  /** Removes a snapshot, by its id or name. */
  async removeSnapshot(snapshot: string): Promise<void> {
    await this.#call((c) => c.snapshots.removeSnapshot({ snapshot }));
  }

  async createVolume(name: string): Promise<void> {
    await this.#call((c) => c.volumes.createVolume({ name }));
  }

  async volumes(): Promise<Volume[]> {
    const { volumes } = await this.#call((c) => c.volumes.listVolumes({}));
    return volumes.map(({ name, createdAt }) => ({ name, createdAt: date(createdAt) }));
  }

  async removeVolume(name: string): Promise<void> {
    await this.#call((c) => c.volumes.removeVolume({ name }));
  }

  async #call<T>(send: (connection: Connection) => Promise<T>): Promise<T> {
    const connection = await Connection.open(this.#server);
    return connection.call(send);
  }
}
