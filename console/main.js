import { statusOf } from "./api.js";
import { fill, h, liveRegion } from "./dom.js";
import { messageOf, toasts } from "./feedback.js";
import { startPulse } from "./pulse.js";
import { startRouter } from "./router.js";
import { applyTheme, sidebar } from "./shell.js";
import { signIn } from "./sign-in.js";
import { notice } from "./widgets.js";

/** @param {KeyboardEvent} event */
function focusSearchOnSlash(event) {
  const typing = document.activeElement?.matches("input, textarea, select");
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || typing || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
}

applyTheme();
const status = await signIn();

const main = h("main", { class: "stack", tabindex: -1 });
const navigation = sidebar(status);
const outage = liveRegion(
  (/** @type {string} */ cause) =>
    cause && notice("bad", `${cause} What you see may be out of date. Trying again…`),
);
outage.element.className = "outage";
fill(
  document.body,
  navigation.element,
  h("div", { class: "content" }, outage.element, main),
  toasts,
);
addEventListener("keydown", focusSearchOnSlash);

startPulse(status, (error) => {
  // The token was withdrawn: starting afresh leads to the sign-in form, which says so.
  if (statusOf(error) === 401) location.reload();
  else outage.show(error ? messageOf(error) : "");
});
startRouter(main, status.token.role === "admin", navigation.highlight);
