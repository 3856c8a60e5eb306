import type { Target } from "./connection.js";
import { hasCode } from "./errors.js";
import { milliseconds } from "./values.js";

const soonMs = 1000;
const callTimeoutMs = 30_000;
const longestTimerMs = 2 ** 31 - 1;

/**
 * Keeps a sandbox from stopping for want of use until the returned function is called, or
 * nothing refers to target any more: a server that forgets its handles must not hold sandboxes for ever.
 */
export function keepAlive(target: WeakRef<Target>): () => void {
  let timer: NodeJS.Timeout | undefined;
  let stopped = false;

  const schedule = (ms: number) => {
    if (ms > 0 && !stopped) timer = setTimeout(renew, Math.min(ms, longestTimerMs)).unref();
  };
  const renew = async () => {
    const held = target.deref();
    if (!held) return;
    const { connection, sandboxId } = held;
    try {
      const reply = await connection.call((c) => c.sandboxes.keepAlive({ sandboxId }, { timeoutMs: callTimeoutMs }));
      schedule(milliseconds(reply.next));
    } catch (error) {
      // The holder learns of an end from its next call.
      if (!hasCode(error, "lost", "not_found", "unauthenticated")) schedule(soonMs);
    }
  };

  schedule(soonMs); // the server says when from then on, so the two clocks need not agree
  return () => {
    stopped = true;
    clearTimeout(timer);
  };
}
