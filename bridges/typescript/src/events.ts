// A command's stream of events, which outlasts the connections that carry it.

import { Backoff } from "./connection.js";
import { TiffinError } from "./errors.js";
import type * as pb from "./gen/tiffin/v1/command_pb.js";
import type { Captured, Collector } from "./output.js";
import { milliseconds, plain } from "./values.js";

/** A lookup or a connection that the network policy stopped. */
export interface Refusal {
  /** A name or an address, with the port unless only a lookup was tried. */
  host: string;
  reason: string;
  /** Added to the policy's allow, it would let this through. Empty if none would. */
  rule: string;
}

/** How a command ended. */
export interface Exit {
  /** As in a shell: 128+n for a signal, 124 for a timeout, 126 and 127 for a program that cannot run or is missing. */
  exitCode: number;
  /** Such as "SIGTERM". */
  signal?: string;
  timedOut: boolean;
  outOfMemory: boolean;
  /** The lasting shell ended with this command. */
  sessionEnded: boolean;
  durationMs: number;
  /** What the network policy has refused since the sandbox's last result. Empty in `commands.list` and `audit`. */
  refusals: Refusal[];
}

/** How a command ended, and what it wrote. */
export interface Result extends Exit, Captured {
  /** The bytes of output that the sandbox no longer had when they were asked for. */
  missed: number;
}

/** A piece of a command's output. */
export interface Chunk {
  /** Counts the bytes before this chunk, of both streams. A jump is output that the sandbox no longer had. */
  offset: number;
  stderr: boolean;
  data: Uint8Array;
}

export type Events = AsyncGenerator<pb.ProcessEvent["event"], void>;

export function exitOf(exit: pb.Exit): Exit {
  const { exitCode, timedOut, outOfMemory, sessionEnded } = exit;
  const durationMs = milliseconds(exit.duration);
  const refusals = exit.refusals.map(plain);
  return { exitCode, signal: exit.signal || undefined, timedOut, outOfMemory, sessionEnded, durationMs, refusals };
}

/**
 * Yields a command's events up to its exit. After a break it calls open again, with the offset
 * reached and with whether the command has been seen to start.
 */
export async function* follow(
  open: (offset: bigint, started: boolean) => AsyncIterable<{ event?: pb.ProcessEvent }>,
  offset: bigint,
  signal?: AbortSignal,
): Events {
  const backoff = new Backoff();
  let started = false;
  for (let exited = false; !exited;) {
    try {
      // Reading on past the exit, to the stream's end, frees the socket for the next call.
      const messages: AsyncIterable<{ event?: pb.ProcessEvent }> = open(offset, started);
      for await (const message of messages) {
        const event = message.event?.event;
        if (event?.case !== "started") backoff.reset(); // a stream that only ever starts is no progress
        if (event?.case === "output") offset = event.value.offset + BigInt(event.value.data.length);
        started ||= event?.case === "started";
        exited ||= event?.case === "exit";
        if (event?.case) yield event;
      }
      if (!exited) throw new TiffinError("unavailable", "the command's output ended before its exit");
    } catch (error) {
      if (!exited) await backoff.after(error, signal);
    }
  }
}

/** Gives onChunk the output among events, and returns the exit. */
export async function deliver(events: Events, onChunk: (chunk: Chunk) => unknown): Promise<Exit> {
  let exit: Exit | undefined;
  for await (const event of events) {
    if (event.case === "exit") exit = exitOf(event.value);
    if (event.case !== "output") continue;
    const { offset, stderr, data } = event.value;
    await onChunk({ offset: Number(offset), stderr, data });
  }
  if (!exit) throw new TiffinError("protocol", "the command has no exit");
  return exit;
}

/** Gathers events that begin at offset 0 into a result. */
export async function collect(events: Events, output: Collector): Promise<Result> {
  let next = 0;
  let missed = 0;
  const exit = await deliver(events, ({ offset, stderr, data }) => {
    missed += offset - next;
    next = offset + data.length;
    return (stderr ? output.stderr : output.stdout).add(data);
  });
  return { ...exit, ...(await output.end()), missed };
}
