// Builds the page. Every string becomes a text node, so nothing from a sandbox is ever markup.

/** @typedef {Node | string} Child */

/** Matches the control characters but tab and newline, and those that reorder text. */
const invisible = /(?![\t\n])[\p{Cc}\p{Bidi_Control}]/gu;

/** @param {Child} child @returns {Child} */
function visible(child) {
  if (typeof child !== "string") return child;
  return child.replace(invisible, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * Returns an element. Its name may end in a class, as in "span.faint".
 * @param {string} name @param {...Child} children @returns {HTMLElement}
 */
export function element(name, ...children) {
  const [tag = "", ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.map(visible));
  return made;
}

/**
 * Gives an element new children, unless they are the same. That keeps a selection or the focus.
 * @param {HTMLElement} parent @param {...Child} children
 */
export function fill(parent, ...children) {
  const draft = /** @type {HTMLElement} */ (parent.cloneNode());
  draft.append(...children.map(visible));
  if (!draft.isEqualNode(parent)) parent.replaceChildren(...draft.childNodes);
}

/** @param {string} id @param {string} text @returns {HTMLElement} */
export function linkTo(id, text) {
  return Object.assign(element("a.short", text), { href: `#/sandboxes/${encodeURIComponent(id)}` });
}

/** @param {string} text @param {() => unknown} onclick @returns {HTMLButtonElement} */
export function button(text, onclick) {
  return Object.assign(/** @type {HTMLButtonElement} */ (element("button.short", text)), { onclick });
}

/** @param {Child[]} cells @returns {HTMLElement} */
export function row(cells) {
  return element("tr", ...cells.map((cell) => element("td", cell)));
}

/** @param {string[]} headings @param {HTMLElement} body @returns {HTMLElement} */
export function table(headings, body) {
  return element("table", element("thead", element("tr", ...headings.map((text) => element("th", text)))), body);
}

/** @param {number} bytes @returns {string} */
export function formatSize(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${units[power]}`;
}

/** @param {Record<string, string>} [labels] @returns {string} */
export function formatLabels(labels = {}) {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(", ");
}

/** @param {import("./api.js").Network} [network] @returns {string} */
export function formatNetwork(network = {}) {
  const { allow = [], deny = [] } = network;
  const allowed = [...(network.public ? ["the public internet"] : []), ...allow].join(", ") || "none";
  return deny.length > 0 ? `${allowed}; not ${deny.join(", ")}` : allowed;
}

/** @param {unknown} error @returns {string} */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
