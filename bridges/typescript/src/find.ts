import type { Client } from "./client.js";
import type { Sandbox } from "./sandbox.js";
import type { Spec } from "./spec.js";

/** A sandbox that was searched for. */
export interface Found {
  sandbox: Sandbox;
  created: boolean;
  /** Says that it takes the place of one that ended though nobody killed it, and why that did. */
  loss?: string;
}

/** The last search under way for each set of labels. */
const searches = new Map<string, Promise<unknown>>();

/**
 * Connects to the oldest sandbox with some labels, even a stopped one, after making one from the
 * spec if there is none. Calls in one program take turns, so that they make one between them.
 */
export async function findOrCreate(client: Client, labels: Record<string, string>, spec: Spec): Promise<Found> {
  const search = () => searchOnce(client, labels, spec);
  const key = JSON.stringify(Object.entries(labels).sort());
  const turn = (searches.get(key) ?? Promise.resolve()).then(search, search);
  searches.set(key, turn);
  try {
    return await turn;
  } finally {
    if (searches.get(key) === turn) searches.delete(key);
  }
}

async function searchOnce(client: Client, labels: Record<string, string>, spec: Spec): Promise<Found> {
  const [found] = await client.list(labels, { all: true });
  if (found) return { sandbox: await client.connect(found.id), created: false };

  const last = (await client.listEnded(labels)).at(-1);
  const made = await client.create(spec);
  made.close();
  const [oldest = made] = await client.list(labels, { all: true }); // Another program may have been quicker.
  if (oldest.id !== made.id) await made.kill();
  const result: Found = { sandbox: await client.connect(oldest.id), created: oldest.id === made.id };
  if (last && !last.killed) {
    result.loss = `This is a new, empty sandbox: the earlier one ended with its files (${last.reason}).`;
    process.emitWarning(`${result.loss} Its labels were ${JSON.stringify(labels)}.`, "TiffinWarning");
  }
  return result;
}

/** Returns a spec for a sandbox that its user means to come back to, however much later. */
export function keptForever(spec: Spec): Spec {
  return { ...spec, keepMs: spec.keepMs ?? Infinity };
}
