// Calls to the server, with the key that this tab was given.

/** @typedef {{public?: boolean, allow?: string[], deny?: string[]}} Network */

/**
 * @typedef {object} Sandbox
 * @property {string} id
 * @property {string} [name]
 * @property {string} owner
 * @property {"running" | "paused" | "stopped"} state
 * @property {string} backend
 * @property {string} image
 * @property {string} created_at
 * @property {Record<string, string>} [labels]
 * @property {Network} [network]
 * @property {{reason: string}} [last_stop]
 */

/** A call that the server has refused. */
export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} key */
export function setKey(key) {
  sessionStorage.setItem("key", key.trim());
}

/** @returns {string} */
export function getKey() {
  return sessionStorage.getItem("key") ?? "";
}

/** @param {string} path @param {string} [method] @returns {Promise<any>} */
export async function call(path, method = "GET") {
  const response = await fetch(`api/${path}`, { method, headers: { Authorization: `Bearer ${getKey()}` } });
  const body = await response.json();
  if (!response.ok) throw new Refusal(response.status, body.error);
  return body;
}
