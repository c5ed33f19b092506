// Messages that pass, and questions that must be answered.

/** @import { Child } from "./dom.js" */
import { h } from "./dom.js";
import { icon } from "./icons.js";

const SHOWN_MS = { good: 4000, bad: 10_000 };

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * @param {string} message
 * @param {"good" | "bad"} [tone]
 */
export function toast(message, tone = "good") {
  const symbol = icon(tone === "good" ? "check" : "warning");
  const element = h("div", { class: `toast ${tone}` }, symbol, message);
  toasts.replaceChildren(element);
  setTimeout(() => element.remove(), SHOWN_MS[tone]);
}

/**
 * @param {string} question
 * @param {Child} consequences
 * @param {string} verb The label of the button that agrees.
 * @param {"primary" | "danger"} [style]
 * @returns {Promise<boolean>}
 */
export function confirmed(question, consequences, verb, style = "primary") {
  const cancel = h("button", { class: "button", onclick: () => dialog.close() }, "Cancel");
  const agree = h("button", { class: `button ${style}`, onclick: () => dialog.close(verb) }, verb);
  const dialog = h(
    "dialog",
    { "aria-label": question },
    h("h2", {}, question),
    consequences,
    h("div", { class: "actions" }, cancel, agree),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === verb);
    });
  });
}
