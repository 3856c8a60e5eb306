// The page of one sandbox.

import { Refusal, call } from "./api.js";
import { button, element, fill, formatLabels, formatNetwork, formatSize, messageOf, row, table } from "./dom.js";
import { changesOf, portsOf } from "./inside.js";
import { Timeline } from "./timeline.js";
import { chartsOf, sample } from "./usage.js";

/** @import { Sandbox } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** @typedef {{id: string, created_at: string, size: number}} Checkpoint */

/** @param {Sandbox} sandbox @returns {HTMLElement[]} */
function factsOf(sandbox) {
  const { state, last_stop: lastStop } = sandbox;
  /** @type {Record<string, Child>} */
  const facts = {
    Phase: element(`span.${state}`, state === "stopped" && lastStop ? `stopped: ${lastStop.reason}` : state),
    Id: sandbox.id,
    Owner: sandbox.owner,
    Labels: formatLabels(sandbox.labels),
    Image: `${sandbox.image}, on ${sandbox.backend}`,
    Network: formatNetwork(sandbox.network),
    Created: new Date(sandbox.created_at).toLocaleString(),
  };
  return Object.entries(facts).flatMap(([name, fact]) => (fact ? [element("dt", name), element("dd", fact)] : []));
}

/** @param {Checkpoint} checkpoint @returns {HTMLElement} */
function rowOf({ id, created_at: createdAt, size }) {
  return row([id, new Date(createdAt).toLocaleString(), formatSize(size)]);
}

/** @param {HTMLElement} main @param {string} id @returns {() => Promise<void>} What brings the page up to date. */
export function showSandbox(main, id) {
  const path = `sandboxes/${encodeURIComponent(id)}`;
  const title = element("h1", id);
  const problem = element("span.bad");
  const facts = element("dl");
  const charts = element("div.row.charts");
  const checkpoints = element("tbody");
  const timeline = new Timeline(path);

  /** @param {string} action */
  async function act(action) {
    if (action === "kill" && !confirm("Kill this sandbox, and delete its files?")) return;
    fill(problem);
    try {
      location.hash = `#/sandboxes/${await call(`${path}/${action}`, "POST")}`;
      await describe();
    } catch (error) {
      fill(problem, messageOf(error));
    }
  }
  const start = button("Start", () => act("start"));
  const stop = button("Stop", () => act("stop"));
  const buttons = [start, stop, button("Fork", () => act("fork")), button("Kill", () => act("kill"))];

  main.append(title, element("div.row", ...buttons, problem), facts, charts);
  main.append(element("h2", "Timeline"), table(["Time", "Event", "What", "Outcome", ""], timeline.work));
  main.append(element("h2", "Changed files"), ...changesOf(path));
  main.append(element("h2", "Network decisions"), table(["Time", "Decision", "Host", "Detail"], timeline.network));
  main.append(element("h2", "Ports"), ...portsOf(path));
  main.append(element("h2", "Checkpoints"), table(["Id", "Taken", "Size"], checkpoints));

  /** @returns {Promise<Sandbox | undefined>} Nothing for one that has ended, whose trail is still shown. */
  async function describe() {
    try {
      /** @type {{sandbox: Sandbox, checkpoints: Checkpoint[] | null}} */
      const { sandbox, checkpoints: taken } = await call(path);
      fill(title, sandbox.name ?? sandbox.id);
      fill(facts, ...factsOf(sandbox));
      fill(checkpoints, ...(taken ?? []).map(rowOf));
      start.disabled = sandbox.state === "running";
      stop.disabled = sandbox.state === "stopped";
      return sandbox;
    } catch (error) {
      if (!(error instanceof Refusal && error.status === 404)) throw error;
      fill(facts, element("dt", "Phase"), element("dd", error.message));
      fill(charts);
      for (const each of buttons) each.disabled = true;
      return undefined;
    }
  }

  return async () => {
    const sandbox = await describe();
    await timeline.update();
    if (!sandbox) return;
    await sample([sandbox]);
    const names = ["CPU", "Memory", "Disk"];
    fill(charts, ...chartsOf(sandbox).map((chart, i) => element("div", element("div.faint", names[i] ?? ""), chart)));
  };
}
