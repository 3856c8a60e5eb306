import { Connection } from "./connection.js";
import { Sandbox } from "./sandbox.js";
import { type Info, type Snapshot, type Spec, infoOf, requestOf, snapshotOf } from "./spec.js";
import { type Abortable, checkOptions, date, required } from "./values.js";

export interface ClientOptions {
  /** http(s)://HOST:PORT or unix:PATH. The default is TIFFIN_URL, or else a private server that ends with this program. */
  url?: string;
  /** The default is TIFFIN_API_KEY. */
  apiKey?: string;
}

/** A folder that outlives sandboxes. */
export interface Volume {
  name: string;
  createdAt: Date;
}

/** A server, as one API key sees it. There is nothing to close. */
export class Client {
  readonly #url: string;
  readonly #apiKey: string;

  constructor(options: ClientOptions = {}) {
    checkOptions(options, ["url", "apiKey"]);
    this.#url = (options.url ?? process.env.TIFFIN_URL ?? "").trim();
    this.#apiKey = (options.apiKey ?? process.env.TIFFIN_API_KEY ?? "").trim();
  }

  /** Makes a sandbox. At the end of an `await using`, it is killed. */
  async create({ signal, ...spec }: Spec & Abortable = {}): Promise<Sandbox> {
    const request = requestOf(spec);
    const connection = await this.#open();
    const { sandbox } = await connection.call((c) => c.sandboxes.create(request, { signal }), signal);
    return new Sandbox(connection, infoOf(required(sandbox)), "kill");
  }

  /** Returns a handle on a live sandbox. At the end of an `await using`, the sandbox lives on. */
  async connect(sandboxId: string): Promise<Sandbox> {
    const connection = await this.#open();
    const { sandbox } = await connection.call((c) => c.sandboxes.get({ sandboxId }));
    return new Sandbox(connection, infoOf(required(sandbox)), "close");
  }

  /** Returns the live sandboxes that have all the labels, oldest first. */
  async list(labels: Record<string, string> = {}): Promise<Info[]> {
    return (await this.#call((c) => c.sandboxes.list({ labels }))).sandboxes.map(infoOf);
  }

  async kill(sandboxId: string): Promise<void> {
    await this.#call((c) => c.sandboxes.kill({ sandboxId }));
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

  #open(): Promise<Connection> {
    return Connection.open(this.#url, this.#apiKey);
  }

  async #call<T>(send: (connection: Connection) => Promise<T>): Promise<T> {
    return (await this.#open()).call(send);
  }
}
