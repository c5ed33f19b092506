// Asks what would happen to a request, without spending anything.

/** @import { FieldKind } from "./form.js" */
/** @import { Check, ExplainedRule, Visit } from "./types.js" */
import { explain, getRule, Problem, reset } from "./api.js";
import { lines, pair, text } from "./controls.js";
import { entriesOf } from "./diff.js";
import { fill, h } from "./dom.js";
import { explanationView } from "./explanation.js";
import { confirmed, toast } from "./feedback.js";
import { field, fieldGrid, form } from "./form.js";
import { listed } from "./format.js";
import { sampleRequest, subjectsOf } from "./spec.js";
import { emptyState, pageHeader } from "./widgets.js";

/** @type {FieldKind[]} */
const KINDS = [
  { path: "user_id", label: "User", control: text("e.g. alice") },
  { path: "ip", label: "IP address", control: text("e.g. 203.0.113.7") },
  { path: "api_key", label: "API key", control: text() },
  { path: "method", label: "Method", control: text("e.g. GET") },
  { path: "url", label: "Path", control: text("e.g. /orders/7") },
  {
    path: "attributes",
    label: "Attributes",
    control: lines("e.g. plan=free", (entries) => Object.fromEntries(entries.map(pair))),
  },
  { path: "cost", label: "Cost", control: text('1 or {"tokens": 500}') },
  { path: "body", label: "Body", control: text('{"email": "a@example.com"}') },
];

/** API keys and bodies stay out of the address, and so out of the browser's history. */
const IN_ADDRESS = /** @type {const} */ (["user_id", "ip", "method", "url", "attributes"]);

/** @param {Check} check */
export function lookupAddress(check) {
  const pairs = IN_ADDRESS.flatMap((name) => entriesOf(check[name]).map((value) => [name, value]));
  return `#/lookup?${new URLSearchParams(pairs)}`;
}

/**
 * @param {URLSearchParams} query
 * @returns {Check}
 */
function checkInAddress(query) {
  const attributes = Object.fromEntries(query.getAll("attributes").map(pair));
  const given = IN_ADDRESS.filter((name) => query.has(name));
  return Object.fromEntries(
    given.map((name) => [name, name === "attributes" ? attributes : query.get(name)]),
  );
}

/**
 * @param {Check} typed Its `cost` and `body` are still text.
 * @returns {Check}
 */
function withParsedJson(typed) {
  const check = { ...typed };
  for (const name of /** @type {const} */ (["cost", "body"])) {
    try {
      if (typed[name]) check[name] = JSON.parse(String(typed[name]));
    } catch {
      throw new Problem(400, "This must be JSON.", name);
    }
  }
  return check;
}

/**
 * Asks first if the rule's counter is not this caller's alone.
 * @param {ExplainedRule} rule
 */
async function mayReset({ id, name }) {
  const subjects = subjectsOf((await getRule(id)).rule);
  if (!subjects.every((subject) => subject === "global" || subject === "endpoint")) return true;
  const consequences = h("p", {}, "All callers share this counter, so it is cleared for everyone.");
  return confirmed(`Reset ${name}?`, consequences, "Reset for everyone", "danger");
}

/** @param {Visit} visit */
export function lookupPage({ admin, query, signal }) {
  const host = h("div", { class: "card padded lookup" });
  const advice = "Enter what you know. A user or an address is often enough.";
  const prompt = emptyState("search", "Who was denied?", advice);
  const result = h("div", { class: "stack", tabindex: -1 }, h("div", { class: "card" }, prompt));

  /** @param {Check} typed */
  async function lookUp(typed) {
    const check = withParsedJson(typed);
    const explanation = await explain(check);
    if (signal.aborted) return;
    history.replaceState(null, "", lookupAddress(check));

    /** @param {ExplainedRule} [rule] */
    async function resetCounters(rule) {
      if (rule && !(await mayReset(rule))) return;
      const { reset: names } = await reset(check, rule?.name);
      toast(names.length > 0 ? `Reset ${listed(names, "and")}.` : "There was nothing to reset.");
      await lookUp(typed);
    }

    /** @param {number} ruleId */
    async function fitTo(ruleId) {
      const sample = sampleRequest((await getRule(ruleId)).rule);
      const attributes = sample.attributes && { ...typed.attributes, ...sample.attributes };
      const { method = typed.method, url = typed.url } = sample;
      showForm({
        ...typed,
        method,
        url,
        attributes: attributes ?? typed.attributes,
      }).requestSubmit();
    }

    fill(result, explanationView(explanation, { reset: admin && resetCounters, fitTo }));
    // The button that asked for this may be gone with the previous answer.
    if (document.activeElement === document.body) result.focus({ preventScroll: true });
    result.firstElementChild?.scrollIntoView({ block: "nearest" });
  }

  /** @param {Check} start */
  function showForm(start) {
    const values = new Map(Object.entries(start));
    const fields = KINDS.map((kind) => field(kind, values.get(kind.path)));
    const submit = () => lookUp(Object.fromEntries(fields.map(({ path, read }) => [path, read()])));
    const go = h("div", { class: "actions" }, h("button", { class: "button primary" }, "Look up"));
    const element = form(fields, submit, fieldGrid(fields), go);
    fill(host, element);
    return element;
  }

  const first = showForm(checkInAddress(query));
  // A form can be submitted only once the router has put it on the page.
  if (query.size > 0) setTimeout(() => first.requestSubmit());
  const lead = "Why a request gets a 429, and how much of each limit is used. Nothing is spent.";
  return [pageHeader("Look up a request", lead), host, result];
}
