import { randomUUID } from "node:crypto";
import { Backoff, type Target } from "./connection.js";
import { TiffinError, hasCode, invalidOption } from "./errors.js";
import { type Exit, type Result, collect, exitOf, follow } from "./events.js";
import { Collector, type OutputOptions, outputOptions } from "./output.js";
import { Process, type TerminalSize } from "./process.js";
import { type Abortable, bytes, checkOptions, date, duration } from "./values.js";

/** A script for a shell, or a program and its arguments, which no shell sees. */
export type Command = string | readonly string[];

export interface CommandOptions extends OutputOptions {
  /** The default is the sandbox's working directory. */
  dir?: string;
  env?: Record<string, string>;
  user?: string;
  /** Kills the command and all that it started. The default is no limit. */
  timeoutMs?: number;
  /** The whole input. The default is none. */
  stdin?: string | Uint8Array;
  /** Leaves the input open for `Process.write`. */
  openStdin?: boolean;
  /** Sends standard error to standard output, in its true order. */
  combineOutput?: boolean;
  /** Names a lasting shell to run a script in. */
  session?: string;
  /** Runs the command on a terminal. */
  terminal?: TerminalSize;
}

export interface ProcessInfo {
  id: string;
  pid: number;
  command: Command;
  terminal: boolean;
  startedAt: Date;
  /** Undefined while it runs. */
  exit?: Exit;
}

/** Runs programs in a sandbox. However often a connection breaks, a command runs once. */
export class Commands {
  readonly #target: Target;

  /** @internal */
  constructor(target: Target) {
    this.#target = target;
  }

  /** Runs a command to its end. If the signal comes first, or a callback throws, the command is killed. */
  async run(command: Command, { signal, ...options }: CommandOptions & Abortable = {}): Promise<Result> {
    signal?.throwIfAborted();
    const process = await this.#exec(command, options, signal);
    try {
      return await process.wait({ signal });
    } catch (error) {
      // A kill would wake a sandbox that has stopped.
      if (!hasCode(error, "lost", "stopped")) await process.kill().catch(() => {}); // the first error is the one to report
      throw error;
    }
  }

  /** Starts a command in the background. With callbacks, this program runs on until it ends. */
  async start(command: Command, options: CommandOptions = {}): Promise<Process> {
    if (outputOptions.some((name) => options[name] !== undefined)) return this.#exec(command, options);
    const { connection, sandboxId } = this.#target;
    const request = { sandboxId, command: messageOf(command, options) };
    for (const backoff = new Backoff(); ;) {
      try {
        const { processId, pid } = await connection.call((c) => c.commands.start(request));
        return new Process(this.#target, processId, pid);
      } catch (error) {
        await backoff.after(error);
      }
    }
  }

  /** Returns the commands that run, and the last 256 that ended. */
  async list(): Promise<ProcessInfo[]> {
    const { connection, sandboxId } = this.#target;
    const { processes } = await connection.call((c) => c.commands.listProcesses({ sandboxId }));
    return processes.map(({ id, pid, args, script, terminal, startedAt, exit }) => ({
      id,
      pid,
      command: script || args,
      terminal,
      startedAt: date(startedAt),
      exit: exit && exitOf(exit),
    }));
  }

  /** Returns a command that any client started. */
  async get(id: string): Promise<Process> {
    const { connection, sandboxId } = this.#target;
    const { pid } = await connection.call((c) => c.commands.getProcess({ sandboxId, processId: id }));
    return new Process(this.#target, id, pid);
  }

  /** Kills a lasting shell. */
  async endSession(session: string): Promise<void> {
    const { connection, sandboxId } = this.#target;
    await connection.call((c) => c.commands.endSession({ sandboxId, session }));
  }

  // The signal ends only the waits between attempts. Cutting a request short could leave
  // a command that starts after the attempt to kill it.
  async #exec(command: Command, options: CommandOptions, signal?: AbortSignal): Promise<Process> {
    const { connection, sandboxId } = this.#target;
    const request = { sandboxId, command: messageOf(command, options) };
    const output = new Collector(options);
    const open = (offset: bigint, resume: boolean) =>
      connection.stream((c, call) => c.commands.exec({ ...request, offset, resume }, call));
    const events = follow(open, 0n, signal);
    const { value: first } = await events.next();
    if (first?.case !== "started") {
      await events.return();
      throw new TiffinError("protocol", "the command's events do not begin with its start");
    }
    return new Process(this.#target, first.value.id, first.value.pid, collect(events, output));
  }
}

/** @internal */
export const commandOptions = [
  ...(["dir", "env", "user", "timeoutMs", "stdin", "openStdin", "combineOutput", "session", "terminal"] as const),
  ...outputOptions,
];

// The id is what makes the request safe to repeat.
function messageOf(command: Command, options: CommandOptions) {
  checkOptions(options, commandOptions);
  if (typeof command !== "string" && !Array.isArray(command)) {
    throw invalidOption("command", "it is neither a script nor an array of a program and its arguments");
  }
  const { dir, env, user, openStdin, combineOutput, session, terminal } = options;
  return {
    id: randomUUID(),
    ...(typeof command === "string" ? { script: command } : { args: [...command] }),
    ...{ dir, env, user, openStdin, combineOutput, session, terminal },
    stdin: bytes(options.stdin ?? ""),
    timeout: duration("timeoutMs", options.timeoutMs),
  };
}
