import type { Client } from "./client.js";
import type { Sandbox } from "./sandbox.js";
import type { Spec } from "./spec.js";

/** The last search under way for each set of labels. */
const searches = new Map<string, Promise<unknown>>();

/**
 * Connects to the oldest sandbox with the spec's labels, after making one if there is none.
 * Calls in one program take turns, so that they make one between them.
 */
export async function findOrCreate(client: Client, spec: Spec): Promise<{ sandbox: Sandbox; created: boolean }> {
  const search = async () => {
    const [found] = await client.list(spec.labels);
    if (found) return { sandbox: await client.connect(found.id), created: false };
    const made = await client.create(spec);
    made.close();
    const [oldest = made] = await client.list(spec.labels); // another program may have been quicker
    if (oldest.id !== made.id) await made.kill();
    return { sandbox: await client.connect(oldest.id), created: oldest.id === made.id };
  };

  const key = JSON.stringify(Object.entries(spec.labels ?? {}).sort());
  const turn = (searches.get(key) ?? Promise.resolve()).then(search, search);
  searches.set(key, turn);
  try {
    return await turn;
  } finally {
    if (searches.get(key) === turn) searches.delete(key);
  }
}
