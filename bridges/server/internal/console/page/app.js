// Shows the page that the address names, and keeps it up to date.

import { Refusal, getKey, setKey } from "./api.js";
import { showDisk } from "./disk.js";
import { element, fill, messageOf } from "./dom.js";
import { showList } from "./list.js";
import { showSandbox } from "./sandbox.js";
import { forgetUsage } from "./usage.js";

const intervalMs = 2000;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const status = /** @type {HTMLElement} */ (document.querySelector("#status"));
/** Counts the pages that have been shown, so that an earlier one can tell that it is gone. */
let pageNumber = 0;

function showLogin() {
  forgetUsage();
  const key = Object.assign(document.createElement("input"), { type: "password", ariaLabel: "Key", required: true });
  key.placeholder = "An API key";
  const form = element("form.row", key, element("button", "Log in"));
  form.onsubmit = (event) => {
    event.preventDefault();
    setKey(key.value);
    showPage();
  };
  main.append(element("h1", "Log in"), form);
  key.focus();
}

/** @param {() => Promise<void>} update @param {number} number */
async function keepUpToDate(update, number) {
  while (number === pageNumber) {
    let problem = "";
    try {
      if (!document.hidden) await update();
    } catch (error) {
      problem = error instanceof Refusal ? messageOf(error) : "The server does not answer. Trying again.";
      if (error instanceof Refusal && error.status === 401) setKey("");
    }
    if (number !== pageNumber) return;
    if (getKey() === "") showPage();
    fill(status, problem);
    await new Promise((resolve) => setTimeout(resolve, intervalMs));
  }
}

function showPage() {
  const [, page, argument = ""] = location.hash.split("/");
  if (page === "login") {
    // A key in the address logs in, and none logs out. Either way, it must not stay in the history.
    setKey(argument);
    history.replaceState(null, "", "#/");
  }
  pageNumber++;
  fill(status);
  main.replaceChildren();
  if (getKey() === "") showLogin();
  else if (page === "sandboxes") keepUpToDate(showSandbox(main, argument), pageNumber);
  else if (page === "disk") keepUpToDate(showDisk(main), pageNumber);
  else keepUpToDate(showList(main), pageNumber);
}

addEventListener("hashchange", showPage);
showPage();
