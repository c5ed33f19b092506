// The pieces that every page is made of.

/** @import { Attributes, Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
/** @import { Mode } from "./types.js" */
import { h } from "./dom.js";
import { messageOf, toast } from "./feedback.js";
import { ago, capitalised, dateTime } from "./format.js";
import { icon } from "./icons.js";

/** @typedef {"good" | "bad" | "warn" | "shadow" | "plain"} Tone */

/** @type {Record<Mode, Tone>} */
const MODE_TONES = { enforce: "good", shadow: "shadow", off: "plain" };

/**
 * @param {string} title
 * @param {Child} lead
 * @param {...Child} actions
 */
export function pageHeader(title, lead, ...actions) {
  return h(
    "header",
    { class: "page-header" },
    h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, lead)),
    h("div", { class: "actions" }, ...actions),
  );
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {...Child} content
 */
export function card(title, aside, ...content) {
  const header = h("header", {}, h("h2", {}, title), h("div", { class: "aside" }, aside));
  return h("section", { class: "card", "aria-label": title }, header, ...content);
}

/**
 * A button that ignores clicks while its action runs, and reports the action's failure.
 * @param {Child} label
 * @param {() => unknown} action
 * @param {Attributes} [attributes]
 */
export function button(label, action, attributes = {}) {
  const element = h("button", { type: "button", class: "button", ...attributes }, label);
  element.addEventListener("click", () => whileBusy(element, action));
  return element;
}

/**
 * @param {HTMLElement} control
 * @param {() => unknown} action
 */
export async function whileBusy(control, action) {
  // Not `disabled`, which would drop the keyboard focus.
  if (control.hasAttribute("aria-busy")) return;
  control.setAttribute("aria-busy", "true");
  try {
    await action();
  } catch (error) {
    toast(messageOf(error), "bad");
  } finally {
    control.removeAttribute("aria-busy");
  }
}

export const newRuleLink = () =>
  h("a", { class: "button primary", href: "#/rules/new" }, icon("plus"), "New rule");

/** @type {(id: number, name: string) => HTMLElement} */
export const ruleLink = (id, name) =>
  h("a", { class: "rule-name", href: `#/rules/${id}`, "data-key": `rule ${id}` }, name);

/** @type {(text: string, tone?: Tone) => HTMLElement} */
export const badge = (text, tone = "plain") => h("span", { class: `badge ${tone}` }, text);

/** @param {Mode} mode */
export const modeBadge = (mode) => badge(capitalised(mode), MODE_TONES[mode]);

/** @param {string} time RFC 3339. */
export const timeAgo = (time) => h("time", { datetime: time, title: dateTime(time) }, ago(time));

/**
 * @param {Tone} tone
 * @param {...Child} content
 */
export function notice(tone, ...content) {
  const urgent = tone === "bad" || tone === "warn";
  return h("div", { class: `notice ${tone}`, role: urgent && "alert" }, ...content);
}

/**
 * @param {IconName} symbol
 * @param {string} title
 * @param {Child} advice
 * @param {...Child} actions
 */
export function emptyState(symbol, title, advice, ...actions) {
  const text = [h("h3", {}, title), h("p", { class: "muted" }, advice)];
  return h("div", { class: "empty" }, icon(symbol), text, ...actions);
}

/**
 * @param {number} value
 * @param {number} max
 * @param {Tone} tone
 * @param {string} [label] Without one, the bar only illustrates a number beside it.
 */
export function bar(value, max, tone, label) {
  const filled = h("div");
  // The content security policy forbids style attributes, but not the CSS object model.
  filled.style.width = `${max > 0 ? Math.min(100, (100 * value) / max) : 0}%`;
  const meaning = label
    ? { role: "meter", "aria-label": label, "aria-valuenow": value, "aria-valuemax": max }
    : {};
  return h("div", { class: `bar ${tone}`, ...meaning }, filled);
}

/**
 * @param {[heading: string, style?: string][]} columns
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const headings = columns.map(([text, style]) => h("th", { scope: "col", class: style }, text));
  const body = rows.map((cells) =>
    h("tr", {}, ...cells.map((cell, index) => h("td", { class: columns[index][1] }, cell))),
  );
  return h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, body));
}

/**
 * @param {string} label
 * @param {string} placeholder
 * @param {() => void} onInput
 */
export function searchBox(label, placeholder, onInput) {
  const input = h("input", { type: "search", "aria-label": label, placeholder, oninput: onInput });
  const element = h("div", { class: "search" }, icon("search"), input, h("kbd", {}, "/"));
  /** A test for lower-case text: does it hold every word that was typed? */
  const matcher = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    return (/** @type {string} */ text) => words.every((word) => text.includes(word));
  };
  return { element, input, matcher };
}
