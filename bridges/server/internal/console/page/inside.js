// The parts of a sandbox's page that look inside it. Each does so only when it is asked to.

import { call } from "./api.js";
import { button, element, fill, messageOf } from "./dom.js";

/** @import { Child } from "./dom.js" */

/**
 * Returns a button, and the place where it shows the answer to a call.
 * @param {string} text @param {string} path @param {(answer: any) => Child[]} render
 * @returns {[HTMLElement, HTMLElement]}
 */
function onRequest(text, path, render) {
  const place = element("div");
  const ask = button(text, async () => {
    try {
      fill(place, ...render(await call(path)));
    } catch (error) {
      fill(place, element("p.faint", messageOf(error)));
    }
  });
  return [ask, place];
}

/** @param {boolean} isCut @returns {Child} */
function noteCut(isCut) {
  return isCut ? element("p.faint", "There is more than is shown here.") : "";
}

/** @param {string} path @param {string} process @returns {[HTMLElement, HTMLElement]} */
export function outputOf(path, process) {
  /** @type {(answer: {stdout: string, stderr: string, cut: boolean}) => Child[]} */
  const render = ({ stdout, stderr, cut }) => {
    if (stdout + stderr === "") return [element("p.faint", "No output.")];
    return [element("pre", stdout, element("span.bad", stderr)), noteCut(cut)];
  };
  return onRequest("Output", `${path}/output/${encodeURIComponent(process)}`, render);
}

/** @param {string} patch @returns {HTMLElement} */
function colourPatch(patch) {
  /** @type {Record<string, string>} */
  const classes = { "+": ".good", "-": ".bad", "@": ".hunk" };
  const block = element("pre");
  let isInHunk = false;
  for (const line of patch.split(/(?<=\n)/)) {
    const isFileStart = line.startsWith("diff --git ");
    isInHunk = line.startsWith("@@") || (isInHunk && !isFileStart);
    const headerClass = isFileStart ? ".file" : ".faint";
    block.append(element(`span${isInHunk ? (classes[line.charAt(0)] ?? "") : headerClass}`, line));
  }
  return block;
}

/** @param {string} path @returns {HTMLElement[]} */
export function changesOf(path) {
  /** @type {(answer: {changes: {kind: string, path: string}[], patch: string, cut: boolean}) => Child[]} */
  const render = ({ changes, patch, cut }) => {
    if (changes.length === 0 && patch === "") return [element("p.faint", "Nothing has changed.")];
    const lines = changes.map((change) => `${change.kind.padEnd(9)}${change.path.replaceAll("\n", "\\n")}\n`);
    return [element("pre", ...lines), patch && colourPatch(patch), noteCut(cut)];
  };
  return onRequest("Show changes", `${path}/changes`, render);
}

/** @param {string} path @returns {HTMLElement[]} */
export function portsOf(path) {
  /** @type {(ports: number[]) => Child[]} */
  const render = (ports) => [element("p", ports.length > 0 ? `Listening on ${ports.join(", ")}` : "Nothing listens.")];
  return onRequest("Show ports", `${path}/ports`, render);
}
