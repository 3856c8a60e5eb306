// A sandbox's audit trail, as a timeline and a table of network decisions.

import { call } from "./api.js";
import { element, fill, formatNetwork, row } from "./dom.js";
import { outputOf } from "./inside.js";

/**
 * @typedef {object} TrailEvent
 * @property {string} time
 * @property {string} kind
 * @property {string} [process]
 * @property {string[]} [args]
 * @property {string} [script]
 * @property {{exit_code: number, timed_out?: boolean, out_of_memory?: boolean, duration_ns: number}} [exit]
 * @property {string} [host]
 * @property {{reason: string}} [refusal]
 * @property {import("./api.js").Network} [network]
 * @property {string} [path]
 * @property {string} [detail]
 * @property {string} [error]
 */

const maxRows = 500;
const maxCommand = 2000;
const networkKinds = ["lookup", "connect", "refuse", "secret"];

/** @param {TrailEvent} event @returns {HTMLElement} */
function outcomeOf({ exit, error = "" }) {
  if (!exit) return element("span.bad", error);
  const cause = (exit.timed_out && "timed out") || (exit.out_of_memory && "out of memory") || `exit ${exit.exit_code}`;
  const text = `${cause} after ${(exit.duration_ns / 1e9).toFixed(2)} s`;
  return element(exit.exit_code === 0 ? "span.short.good" : "span.short.bad", text);
}

/** Follows a trail. Rows are only added, so output that has been opened stays open. */
export class Timeline {
  /** These are the bodies of two tables, each with its newest row first. */
  work = element("tbody");
  network = element("tbody");
  #path;
  #cursor = "0";
  /** The cell for the outcome of each command that has none yet. @type {Map<string, HTMLElement>} */
  #pending = new Map();

  /** @param {string} path */
  constructor(path) {
    this.#path = path;
  }

  async update() {
    /** @type {{events: TrailEvent[], cursor: string}} */
    const { events, cursor } = await call(`${this.#path}/events?cursor=${this.#cursor}`);
    this.#cursor = cursor;
    for (const event of events) this.#add(event);
    for (const body of [this.work, this.network]) {
      while (body.children.length > maxRows) body.lastChild?.remove();
    }
  }

  /** @param {TrailEvent} event */
  #add(event) {
    const { kind, process = "", host = "", path = "", detail = "", error = "" } = event;
    const time = element("span.short.faint", new Date(event.time).toLocaleTimeString());
    if (networkKinds.includes(kind)) {
      const decision = element(kind === "refuse" ? "span.short.bad" : "span.short", kind);
      this.network.prepend(row([time, decision, host, event.refusal?.reason ?? detail]));
    } else if (kind === "command" || kind === "cell") {
      const command = element("code", (event.args?.join(" ") ?? event.script ?? "").slice(0, maxCommand));
      const [ask, output] = kind === "command" ? outputOf(this.#path, process) : ["", ""];
      const outcome = element("span");
      this.#pending.set(process, outcome);
      this.work.prepend(row([time, element("span.short", kind), element("div", command, output), outcome, ask]));
    } else if (kind === "exit") {
      const outcome = this.#pending.get(process);
      if (outcome) fill(outcome, outcomeOf(event));
      this.#pending.delete(process);
    } else {
      const what = kind === "network" ? formatNetwork(event.network) : `${path} ${detail}`;
      this.work.prepend(row([time, element("span.short", kind), what, element("span.bad", error), ""]));
    }
  }
}
