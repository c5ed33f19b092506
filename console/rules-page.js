// Every rule is fetched and searched in the browser, but only one screenful is ever drawn.

/** @import { Rule, Visit } from "./types.js" */
import { listRules } from "./api.js";
import { fill, h } from "./dom.js";
import { messageOf } from "./feedback.js";
import { number, plural } from "./format.js";
import { modeSwitch } from "./mode-switch.js";
import { onRulesChanged } from "./pulse.js";
import { hasExpired, summary } from "./sentence.js";
import { flatten } from "./spec.js";
import * as ui from "./widgets.js";

const PAGE_SIZE = 50;
const MODE_FILTERS = { "": "All modes", enforce: "Enforced", shadow: "In shadow", off: "Off" };

/** @typedef {{rule: Rule, text: string}} Entry A rule and the text that a search looks in. */

/** @type {(rule: Rule) => Entry} */
function entryOf(rule) {
  const values = JSON.stringify([...flatten(rule).values()]);
  return { rule, text: `${rule.name} ${summary(rule)} ${values}`.toLowerCase() };
}

/**
 * @param {AbortSignal} signal
 * @param {(soFar: Entry[]) => void} [onProgress]
 */
async function fetchEntries(signal, onProgress) {
  /** @type {Entry[]} */
  const entries = [];
  /** @type {number | null} */
  let after = 0;
  while (after !== null && !signal.aborted) {
    const page = await listRules(after);
    entries.push(...page.rules.map(entryOf));
    after = page.next;
    if (after !== null) onProgress?.(entries);
  }
  return entries;
}

/**
 * @param {Entry} entry
 * @param {boolean} admin
 * @param {() => void} redraw
 */
function ruleRow(entry, admin, redraw) {
  const { rule } = entry;
  const labels = [
    rule.source === "file" && ui.badge("Rules file"),
    hasExpired(rule) && ui.badge("Expired", "warn"),
  ];
  return h(
    "li",
    { class: "split" },
    h(
      "div",
      {},
      h("p", { class: "labelled" }, ui.ruleLink(rule.id, rule.name), labels),
      h("p", { class: "muted" }, summary(rule)),
    ),
    modeSwitch(rule, admin, (latest) => {
      Object.assign(entry, entryOf(latest.rule));
      redraw();
    }),
  );
}

/**
 * @param {number} first The index of the first rule shown.
 * @param {number} total
 * @param {(first: number) => void} turnTo
 */
function pager(first, total, turnTo) {
  /** @type {(label: string, target: number) => HTMLElement} */
  const turn = (label, target) =>
    ui.button(label, () => turnTo(target), {
      disabled: target < 0 || target >= total,
      "data-key": label,
    });
  const range = `${number(first + 1)}–${number(Math.min(first + PAGE_SIZE, total))}`;
  return h(
    "footer",
    { class: "split" },
    h("span", { class: "muted" }, `${range} of ${number(total)}`),
    h(
      "div",
      { class: "actions" },
      turn("Previous", first - PAGE_SIZE),
      turn("Next", first + PAGE_SIZE),
    ),
  );
}

/** @param {boolean} admin */
function noRules(admin) {
  const advice = admin
    ? "Start one in shadow to see whom it would deny before it denies anyone."
    : "Every check is allowed until an admin adds one.";
  return ui.emptyState("rules", "No rules yet", advice);
}

/** @param {Visit} visit */
export function rulesPage({ admin, query, signal }) {
  /** @type {Entry[]} */
  let entries = [];
  let loading = true;
  let first = 0;
  const count = h("span", { role: "status" }, "Loading…");
  const list = h("div");
  const search = ui.searchBox("Search rules", "Search by name, path, user, address…", refilter);
  const options = Object.entries(MODE_FILTERS).map(([value, text]) => h("option", { value }, text));
  const mode = h("select", { "aria-label": "Filter by mode", onchange: refilter }, options);
  search.input.value = query.get("q") ?? "";
  mode.value = query.get("mode") ?? "";

  function refilter() {
    // In the address, so the filter survives a visit to a rule.
    const filter = new URLSearchParams({ q: search.input.value, mode: mode.value });
    history.replaceState(null, "", `#/rules?${filter}`);
    turnTo(0);
  }

  /** @param {number} index */
  function turnTo(index) {
    first = index;
    draw();
    scrollTo(0, 0);
  }

  function draw() {
    const matches = search.matcher();
    const wanted = mode.value;
    const found = entries.filter(
      ({ rule, text }) => (!wanted || rule.mode === wanted) && matches(text),
    );
    if (first >= found.length) first = 0;
    const share = found.length < entries.length ? `${number(found.length)} of ` : "";
    fill(count, share, plural(entries.length, "rule"), loading && ", loading more…");
    const rows = found.slice(first, first + PAGE_SIZE).map((entry) => ruleRow(entry, admin, draw));
    if (rows.length > 0 || loading) {
      const paged = found.length > PAGE_SIZE;
      fill(list, h("ul", { class: "rows" }, rows), paged && pager(first, found.length, turnTo));
    } else if (entries.length > 0) {
      fill(list, ui.emptyState("search", "No rule matches", "Try fewer words, or another mode."));
    } else {
      fill(list, noRules(admin));
    }
  }

  async function load() {
    // Only the first load shows partial lists: a reload would make rows vanish and return.
    entries = await fetchEntries(signal, (soFar) => {
      if (!loading) return;
      entries = soFar;
      draw();
    });
    loading = false;
    draw();
  }

  /** @param {unknown} error */
  function showFailure(error) {
    fill(count, "Not loaded");
    const retry = ui.button("Try again", load);
    fill(list, ui.emptyState("warning", "The rules could not be loaded", messageOf(error), retry));
  }

  load().catch(showFailure);
  onRulesChanged(load, signal);
  const toolbar = h("header", {}, search.element, mode);
  return [
    ui.pageHeader("Rules", count, admin && ui.newRuleLink()),
    h("section", { class: "card", "aria-label": "Rules" }, toolbar, list),
  ];
}
