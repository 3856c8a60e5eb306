import type { Connection, Target } from "./connection.js";
import { type Chunk, type Events, type Exit, type Result, collect, deliver, exitOf, follow } from "./events.js";
import { Collector } from "./output.js";
import { type Abortable, bytes, pieces, whole } from "./values.js";

export interface TerminalSize {
  cols?: number;
  rows?: number;
}

/** What a command wrote from some offset on. */
export interface Output {
  stdout: string;
  stderr: string;
  /** The offset at which to go on. */
  next: number;
  /** The bytes from the offset that the sandbox no longer had. */
  missed: number;
  /** Undefined while the command runs. */
  exit?: Exit;
}

/** A command in the background. There is nothing to close. */
export class Process {
  /** What `commands.get` takes. */
  readonly id: string;
  /** The process's number inside the sandbox. */
  readonly pid: number;
  readonly #target: Target;
  readonly #streamed: Promise<Result> | undefined;
  #input: Promise<unknown> = Promise.resolve();

  /** @internal */
  constructor(target: Target, id: string, pid: number, streamed?: Promise<Result>) {
    this.#target = target;
    this.id = id;
    this.pid = pid;
    this.#streamed = streamed;
    streamed?.catch(() => {}); // wait reports it, and nobody need wait
  }

  /** Waits for the command to end. If the signal comes first, the command runs on. */
  async wait({ signal }: Abortable = {}): Promise<Result> {
    const streamed = this.#streamed;
    if (!streamed) return collect(this.#follow(0, signal), new Collector({}));
    if (!signal) return streamed;
    signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const abort = () => reject(signal.reason);
      signal.addEventListener("abort", abort);
      streamed.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
    });
  }

  /** Gives onChunk the output as bytes, until the command ends. A slow onChunk slows the command. */
  async attach(onChunk: (chunk: Chunk) => unknown, options: { offset?: number } & Abortable = {}): Promise<Exit> {
    return deliver(this.#follow(whole("offset", options.offset), options.signal), onChunk);
  }

  /** Returns what the command has written from offset on, without waiting. */
  async output(offset = 0): Promise<Output> {
    const request = { ...this.#ref, offset: BigInt(whole("offset", offset)) };
    const reply = await this.#call((c) => c.getOutput(request));
    return {
      stdout: Buffer.from(reply.stdout).toString(),
      stderr: Buffer.from(reply.stderr).toString(),
      next: Number(reply.nextOffset),
      missed: Number(reply.missed),
      exit: reply.exit && exitOf(reply.exit),
    };
  }

  /** Writes to a command that has openStdin or a terminal. Writes arrive in the order of the calls. */
  write(input: string | Uint8Array): Promise<void> {
    return this.#inTurn(async () => {
      for (const data of pieces(bytes(input))) await this.#call((c) => c.writeInput({ ...this.#ref, data }));
    });
  }

  /** Ends the command's input. On a terminal it types Ctrl-D. */
  closeStdin(): Promise<void> {
    return this.#inTurn(() => this.#call((c) => c.writeInput({ ...this.#ref, close: true })));
  }

  async resize(size: TerminalSize): Promise<void> {
    await this.#call((c) => c.resize({ ...this.#ref, size }));
  }

  /** Signals the command's process group, as with "SIGTERM". A command that has ended is no error. */
  async signal(signal: string | number): Promise<void> {
    await this.#call((c) => c.signal({ ...this.#ref, signal: String(signal) }));
  }

  /** Ends the command and all that it started, and returns once they are gone. */
  kill(): Promise<void> {
    return this.signal("SIGKILL");
  }

  get #ref() {
    return { sandboxId: this.#target.sandboxId, processId: this.id };
  }

  #call<T>(send: (client: Connection["commands"]) => Promise<T>): Promise<T> {
    return this.#target.connection.call((c) => send(c.commands));
  }

  async #inTurn(send: () => Promise<unknown>): Promise<void> {
    const turn = this.#input.then(send);
    this.#input = turn.catch(() => {});
    await turn;
  }

  #follow(from: number, signal: AbortSignal | undefined): Events {
    const open = (offset: bigint) =>
      this.#target.connection.stream((c, call) => c.commands.attach({ ...this.#ref, offset }, call), signal);
    return follow(open, BigInt(from), signal);
  }
}
