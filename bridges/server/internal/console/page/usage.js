// What sandboxes use, over the time that this tab has been watching them.

import { call } from "./api.js";
import { element, formatSize } from "./dom.js";

/** @import { Sandbox } from "./api.js" */

/**
 * @typedef {object} History
 * @property {number[]} cpu In cores.
 * @property {number[]} memory
 * @property {number[]} disk
 * @property {{at: number, cpuTime: number}} [last] Both are in milliseconds.
 */

const maxSamples = 150;
/** Measuring the disk reads every sandbox's folders, so it is done less often. */
const diskIntervalMs = 20_000;

/** @type {Map<string, History>} */
const histories = new Map();
/** @type {Map<string, number>} */
let diskById = new Map();
let diskDueAt = 0;

/** Drops all that was measured, which the next login must not see. */
export function forgetUsage() {
  histories.clear();
  diskById = new Map();
  diskDueAt = 0;
}

/** @param {number[]} series @param {number | undefined} value */
function record(series, value) {
  if (value === undefined) return;
  series.push(value);
  series.splice(0, series.length - maxSamples);
}

async function measureDisk() {
  diskDueAt = Date.now() + diskIntervalMs;
  /** @type {{items: {kind: string, id: string, bytes: number}[]}} */
  const { items } = await call("disk");
  diskById = new Map(items.filter((item) => item.kind === "sandbox").map((item) => [item.id, item.bytes]));
}

/** Adds a sample to the history of each sandbox. @param {Sandbox[]} sandboxes */
export async function sample(sandboxes) {
  // Nothing waits for this, and the next measurement makes up for one that fails.
  if (Date.now() >= diskDueAt) measureDisk().catch(() => {});
  const awake = sandboxes.filter(({ state }) => state !== "stopped");
  /** @type {Record<string, {cpu_time_ns: number, memory: number}>} */
  const metrics = await call(`metrics?${new URLSearchParams(awake.map(({ id }) => ["id", id]))}`);
  for (const { id } of sandboxes) {
    const history = histories.get(id) ?? { cpu: [], memory: [], disk: [] };
    histories.set(id, history);
    const { last } = history;
    const now = metrics[id];
    history.last = now && { at: performance.now(), cpuTime: now.cpu_time_ns / 1e6 };
    if (last && history.last) {
      record(history.cpu, Math.max(0, history.last.cpuTime - last.cpuTime) / (history.last.at - last.at));
    }
    record(history.memory, now?.memory);
    record(history.disk, diskById.get(id));
  }
}

/** @param {number[]} series @param {number} leastTop @returns {SVGElement} */
function lineOf(series, leastTop) {
  const namespace = "http://www.w3.org/2000/svg";
  const top = Math.max(leastTop, ...series);
  const line = document.createElementNS(namespace, "polyline");
  line.setAttribute("points", series.map((value, i) => `${i},${1 - value / top}`).join(" "));
  const chart = document.createElementNS(namespace, "svg");
  chart.setAttribute("viewBox", `0 0 ${Math.max(1, series.length - 1)} 1`);
  chart.setAttribute("preserveAspectRatio", "none");
  chart.setAttribute("aria-hidden", "true");
  chart.append(line);
  return chart;
}

/** Returns the charts of a sandbox's CPU, memory and disk. @param {Sandbox} sandbox @returns {HTMLElement[]} */
export function chartsOf({ id, state }) {
  const { cpu = [], memory = [], disk = [] } = histories.get(id) ?? {};
  /** @type {(series: number[], leastTop: number, format: (value: number) => string) => HTMLElement} */
  const chart = (series, leastTop, format) => {
    const latest = series.at(-1);
    if (latest === undefined) return element("span.faint", "–");
    return element("span.short", lineOf(series, leastTop), format(latest));
  };
  const isAwake = state !== "stopped";
  return [
    chart(isAwake ? cpu : [], 1, (cores) => `${Math.round(cores * 100)}%`),
    chart(isAwake ? memory : [], 64 << 20, formatSize),
    chart(disk, 64 << 20, formatSize),
  ];
}
