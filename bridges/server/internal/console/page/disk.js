// The page that shows what takes the disk.

import { call } from "./api.js";
import { element, fill, formatSize, linkTo, row, table } from "./dom.js";

/**
 * @typedef {object} Usage
 * @property {string} kind
 * @property {string} [id]
 * @property {string} [name]
 * @property {string} owner
 * @property {number} bytes
 * @property {boolean} [incomplete]
 * @property {boolean} [unused]
 */

const intervalMs = 20_000;

/** @param {Usage} usage @returns {HTMLElement} */
function rowOf({ kind, id = "", name, owner, bytes, incomplete, unused }) {
  const title = kind === "sandbox" || kind === "trail" ? linkTo(id, name ?? id) : (name ?? id);
  return row([kind, title, owner, formatSize(bytes) + (incomplete ? " or more" : ""), unused ? "yes" : ""]);
}

/** @param {HTMLElement} main @returns {() => Promise<void>} What brings the page up to date. */
export function showDisk(main) {
  const kinds = element("tbody");
  const things = element("tbody");
  main.append(element("h1", "Disk"), table(["Kind", "Size", "Share"], kinds));
  main.append(element("h2", "Largest"), table(["Kind", "Name", "Owner", "Size", "Prune frees it"], things));
  let dueAt = 0;

  return async () => {
    if (Date.now() < dueAt) return;
    /** @type {{totals: Record<string, number>, items: Usage[]}} */
    const { totals, items } = await call("disk");
    dueAt = Date.now() + intervalMs;
    const max = Object.values(totals).reduce((sum, bytes) => sum + bytes, 1);
    const largestFirst = Object.entries(totals).sort(([, a], [, b]) => b - a);
    /** @type {(value: number) => HTMLElement} */
    const shareOf = (value) => Object.assign(element("meter"), { max, value });
    fill(kinds, ...largestFirst.map(([kind, bytes]) => row([kind, formatSize(bytes), shareOf(bytes)])));
    fill(things, ...items.slice(0, 200).map(rowOf));
  };
}
