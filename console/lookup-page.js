// Asks what would happen to a request, without spending anything.

/** @import { FieldKind } from "./form.js" */
/** @import { Check, Visit } from "./types.js" */
import { explain, getRule, Problem, reset } from "./api.js";
import { lines, pair, text } from "./controls.js";
import { entriesOf } from "./diff.js";
import { fill, h } from "./dom.js";
import { explanationView } from "./explanation.js";
import { toast } from "./feedback.js";
import { field, fieldGrid, form } from "./form.js";
import { listed } from "./format.js";
import { sampleRequest } from "./spec.js";
import { emptyState, pageHeader } from "./widgets.js";

/** @type {FieldKind[]} */
const KINDS = [
  { path: "user_id", label: "User", control: text("alice") },
  { path: "ip", label: "IP address", control: text("203.0.113.7") },
  { path: "api_key", label: "API key", control: text() },
  { path: "method", label: "Method", control: text("GET") },
  { path: "url", label: "Path", control: text("/orders/7") },
  {
    path: "attributes",
    label: "Attributes",
    control: lines("plan=free", (entries) => Object.fromEntries(entries.map(pair))),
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

/** @param {Visit} visit */
export function lookupPage({ admin, query, signal }) {
  const host = h("div", { class: "card padded lookup" });
  const advice = "Enter what you know. A user or an address is often enough.";
  const prompt = emptyState("search", "Who was denied?", advice);
  const result = h("div", { class: "stack" }, h("div", { class: "card" }, prompt));

  /** @param {Check} typed */
  async function lookUp(typed) {
    const check = withParsedJson(typed);
    const explanation = await explain(check);
    if (signal.aborted) return;
    history.replaceState(null, "", lookupAddress(check));

    /** @param {string} [rule] */
    async function resetCounters(rule) {
      const { reset: names } = await reset(check, rule);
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
