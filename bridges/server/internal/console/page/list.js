// The page that lists sandboxes.

import { call } from "./api.js";
import { button, element, fill, formatLabels, linkTo, row, table } from "./dom.js";
import { chartsOf, sample } from "./usage.js";

/** @import { Sandbox } from "./api.js" */

/** Only the sandboxes that are shown are measured. */
const pageSize = 50;

/** @param {HTMLElement} main @returns {() => Promise<void>} What brings the page up to date. */
export function showList(main) {
  /** @type {Sandbox[]} */
  let all = [];
  /** @type {Sandbox[]} */
  let shown = [];
  let first = 0;

  const filter = Object.assign(document.createElement("input"), { type: "search", ariaLabel: "Filter" });
  filter.placeholder = "Name, phase, owner or label";
  filter.oninput = () => turnTo(0);
  const count = element("span.faint");
  const newer = button("Newer", () => turnTo(first - pageSize));
  const older = button("Older", () => turnTo(first + pageSize));
  const rows = element("tbody");
  const headings = ["Sandbox", "Phase", "Owner", "Labels", "Image", "CPU", "Memory", "Disk"];
  main.append(element("h1", "Sandboxes"), element("div.row", filter, newer, older, count), table(headings, rows));

  /** @param {Sandbox} sandbox @returns {boolean} */
  function matches({ id, name, state, owner, labels }) {
    return [id, name, state, owner, formatLabels(labels)].join(" ").toLowerCase().includes(filter.value.toLowerCase());
  }

  /** @param {Sandbox} sandbox @returns {HTMLElement} */
  function rowOf(sandbox) {
    const { id, name, state, owner, labels, image } = sandbox;
    const phase = element(`span.short.${state}`, state);
    return row([linkTo(id, name ?? id), phase, owner, formatLabels(labels), image, ...chartsOf(sandbox)]);
  }

  /** @param {number} index */
  function turnTo(index) {
    const found = all.filter(matches);
    first = index < found.length ? index : 0;
    shown = found.slice(first, first + pageSize);
    newer.disabled = first === 0;
    older.disabled = first + pageSize >= found.length;
    fill(count, found.length === 0 ? "No sandboxes" : `${first + 1} to ${first + shown.length} of ${found.length}`);
    fill(rows, ...shown.map(rowOf));
  }

  return async () => {
    all = (await call("sandboxes")).reverse();
    turnTo(first);
    await sample(shown);
    turnTo(first);
  };
}
