// A sandbox's audit trail, which the server sends a page at a time.

import type { Command } from "./commands.js";
import type { Target } from "./connection.js";
import { type Exit, type Refusal, exitOf } from "./events.js";
import type * as pb from "./gen/tiffin/v1/sandbox_pb.js";
import type { Network } from "./spec.js";
import { date, plain } from "./values.js";

export interface AuditEvent {
  time: Date;
  /** Such as "create", "command", "exit" or "write". */
  kind: string;
  processId: string;
  command: Command;
  exit?: Exit;
  path: string;
  user: string;
  detail: string;
  error: string;
  /** Where the sandbox wanted to go: a name or an address, and any port. */
  host: string;
  refusal?: Refusal;
  /** The policy that was set. */
  network?: Required<Network>;
}

/** Yields a sandbox's events, oldest first. */
export async function* auditEvents({ connection, sandboxId }: Target): AsyncGenerator<AuditEvent, void> {
  let cursor = 0n;
  do {
    const page = await connection.call((c) => c.sandboxes.getAudit({ sandboxId, cursor }));
    yield* page.events.map(eventOf);
    cursor = page.nextCursor;
  } while (cursor !== 0n);
}

function eventOf(event: pb.AuditEvent): AuditEvent {
  const { time, exit, args, script, refusal, network, ...rest } = plain(event);
  return {
    ...rest,
    time: date(time),
    command: script || args,
    exit: exit && exitOf(exit),
    refusal: refusal && plain(refusal),
    network: network && plain(network),
  };
}
