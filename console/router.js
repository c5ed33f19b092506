// Shows the page that the address's fragment names.

/** @import { Child } from "./dom.js" */
/** @import { Visit } from "./types.js" */
import { Problem, statusOf } from "./api.js";
import { changesPage } from "./changes-page.js";
import { fill, h } from "./dom.js";
import { exportPage } from "./export-page.js";
import { messageOf } from "./feedback.js";
import { lookupPage } from "./lookup-page.js";
import { overviewPage } from "./overview-page.js";
import { ruleFormPage } from "./rule-form-page.js";
import { rulePage } from "./rule-page.js";
import { rulesPage } from "./rules-page.js";
import { button, emptyState } from "./widgets.js";

/** @type {[RegExp, (visit: Visit) => Child | Promise<Child>][]} */
const ROUTES = [
  [/^\/?$/, overviewPage],
  [/^\/rules$/, rulesPage],
  [/^\/rules\/(?:new|([1-9]\d*)\/edit)$/, ruleFormPage],
  [/^\/rules\/(\d+)$/, rulePage],
  [/^\/lookup$/, lookupPage],
  [/^\/changes$/, changesPage],
  [/^\/export$/, exportPage],
];

/**
 * @param {string} path
 * @param {Omit<Visit, "id">} visit
 */
async function render(path, visit) {
  for (const [pattern, page] of ROUTES) {
    const found = pattern.exec(path);
    if (found) return page({ ...visit, id: Number(found[1] ?? 0) });
  }
  throw new Problem(404, "There is no such page.");
}

/**
 * @param {unknown} error
 * @param {() => Promise<void>} retry
 */
function failure(error, retry) {
  const status = statusOf(error) ?? 0;
  const lasting = status >= 400 && status < 500;
  const way = lasting
    ? h("a", { class: "button", href: "#/rules" }, "Go to the rules")
    : button("Try again", retry);
  const title = lasting ? "This page is not available" : "This page could not be loaded";
  return h("div", { class: "card" }, emptyState("warning", title, messageOf(error), way));
}

/**
 * @param {HTMLElement} main
 * @param {boolean} admin
 * @param {(path: string) => void} onArrival
 */
export function startRouter(main, admin, onArrival) {
  let visit = new AbortController();

  async function navigate() {
    visit.abort();
    visit = new AbortController();
    const { signal } = visit;
    const [path, search] = location.hash.slice(1).split("?");
    main.setAttribute("aria-busy", "true");
    const page = await render(path, { query: new URLSearchParams(search), admin, signal }).catch(
      (error) => failure(error, navigate),
    );
    if (signal.aborted) return;
    main.removeAttribute("aria-busy");
    fill(main, page);
    document.title = `${main.querySelector("h1, h3")?.textContent} · ratelimitd`;
    onArrival(path);
    main.focus();
    scrollTo(0, 0);
  }

  addEventListener("hashchange", navigate);
  navigate();
}
