// The answer to a look-up: the decision, then each rule's part in it.

/** @import { Decision, ExplainedRule, Explanation } from "./types.js" */
/** @import { Tone } from "./widgets.js" */
import { h } from "./dom.js";
import { capitalised, number, per, plural, roughly } from "./format.js";
import * as ui from "./widgets.js";

/**
 * @typedef {object} Actions
 * @property {false | ((rule?: ExplainedRule) => Promise<void>)} reset False for a viewer.
 * @property {(ruleId: number) => Promise<void>} fitTo Looks up a request that fits the rule.
 */

/** @type {Record<string, [label: string, tone: Tone]>} */
const OUTCOMES = {
  allowed: ["Has room", "good"],
  exempt: ["Exempts", "good"],
  limit: ["Over the limit", "bad"],
  banned: ["Banned", "bad"],
  blocked: ["Blocked", "bad"],
  cost_exceeds_limit: ["Costs more than the limit", "bad"],
  unavailable: ["Counters unavailable", "warn"],
};

const NEARLY_FULL = 0.8;

/** @param {Decision} decision */
function grounds({ allowed, reason = "", rule, remaining, retry_after_ms }) {
  if (allowed) {
    return remaining === undefined
      ? "No limit holds this request back."
      : `The tightest limit is ${rule}, with ${number(remaining)} left.`;
  }
  const wait = retry_after_ms
    ? `It passes again in ${roughly(retry_after_ms)}.`
    : "Waiting will not help.";
  return `${OUTCOMES[reason]?.[0] ?? reason}. ${wait}`;
}

/** @param {ExplainedRule} rule */
const hasUsage = ({ used = 0, outcome }) => used > 0 || outcome === "banned";

/**
 * @param {Explanation} explanation
 * @param {Actions} actions
 */
function verdict({ decision, rules }, { reset }) {
  const { allowed, rule, degraded } = decision;
  const text = h(
    "div",
    {},
    h("h2", {}, allowed ? "Allowed" : `Denied${rule ? ` by ${rule}` : ""}`),
    h("p", {}, grounds(decision), degraded && " A store is failing, so this answer is degraded."),
  );
  const resetAll =
    reset &&
    decision.reason !== "blocked" &&
    rules.some(hasUsage) &&
    ui.button("Reset this caller", () => reset(), {
      title: "Clears this caller's counters and bans. Counters shared with others are kept.",
    });
  return h(
    "div",
    { class: `notice verdict split ${allowed ? "good" : "bad"}`, role: "status" },
    text,
    resetAll,
  );
}

/**
 * @param {ExplainedRule} rule
 * @param {Tone} tone
 */
function usage({ name, used, limit, capacity, unit = "requests", window, reset_ms }, tone) {
  if (used === undefined || !capacity) return null;
  const filling = tone === "good" && used >= NEARLY_FULL * capacity;
  const span = window && capacity === limit ? per(window) : "in a burst";
  const amount = `${number(used)} of ${number(capacity)} ${unit} ${span}`;
  return h(
    "div",
    { class: "usage" },
    ui.bar(used, capacity, filling ? "warn" : tone, `Usage of ${name}`),
    h("p", { class: "small" }, amount),
    h("p", { class: "small muted" }, !!reset_ms && `More room in ${roughly(reset_ms)}`),
  );
}

/**
 * @param {ExplainedRule} rule
 * @param {Actions} actions
 */
function applyingRow(rule, { reset }) {
  const { id, name, mode, subject, outcome = "" } = rule;
  const [label, enforcedTone] = OUTCOMES[outcome] ?? [outcome, "plain"];
  const tone = mode === "shadow" ? "shadow" : enforcedTone;
  const labels = [ui.badge(label, tone), mode === "shadow" && ui.badge("Shadow only")];
  const resetOne =
    reset &&
    hasUsage(rule) &&
    ui.button("Reset", () => reset(rule), {
      class: "button compact",
      "aria-label": `Reset ${name}`,
    });
  return h(
    "li",
    { class: "applying" },
    h(
      "div",
      {},
      h("p", { class: "labelled" }, ui.ruleLink(id, name), labels),
      h("code", { class: "muted" }, subject),
    ),
    usage(rule, tone) ?? h("div"),
    resetOne,
  );
}

/**
 * @param {ExplainedRule} rule
 * @param {Actions} actions
 */
function bystanderRow({ id, name, why_not = "" }, { fitTo }) {
  // Whoever asks about a customer seldom knows which path they were denied on.
  const fittable = /\b(path|method|attribute)/i.test(why_not);
  return h(
    "li",
    { class: "split" },
    h("div", {}, ui.ruleLink(id, name), h("p", { class: "muted" }, capitalised(why_not))),
    fittable && ui.button("Try a matching request", () => fitTo(id), { class: "button compact" }),
  );
}

/**
 * @param {Explanation} explanation
 * @param {Actions} actions
 */
export function explanationView(explanation, actions) {
  const { rules, omitted } = explanation;
  const applying = rules.filter((rule) => rule.applies).map((rule) => applyingRow(rule, actions));
  const others = rules.filter((rule) => !rule.applies).map((rule) => bystanderRow(rule, actions));
  /** @type {(title: string, rows: HTMLElement[], aside?: string | false) => HTMLElement | false} */
  const section = (title, rows, aside) =>
    rows.length > 0 && ui.card(title, aside, h("ul", { class: "rows" }, rows));
  return [
    verdict(explanation, actions),
    section("Rules that apply", applying),
    section(
      "Rules that do not apply",
      others,
      omitted > 0 && `${plural(omitted, "more rule")} not shown`,
    ),
  ];
}
