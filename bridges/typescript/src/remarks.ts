import type { Exit } from "./events.js";

/** Returns the lines that tell a model why a command may have failed, to follow its output. */
export function remarks({ outOfMemory, refusals }: Exit): string {
  let text = outOfMemory ? "\n[The sandbox ran out of memory.]" : "";
  for (const { host, reason } of refusals.slice(0, 5)) {
    text += `\n[The network policy refused ${host}: ${reason}. Only the user can change it.]`;
  }
  return text;
}
