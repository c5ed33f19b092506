// The subjects that one rule denied most.

/** @import { Denial, Rule } from "./types.js" */
import { h } from "./dom.js";
import { ago, number } from "./format.js";
import { lookupAddress } from "./lookup-page.js";
import { sampleRequest } from "./spec.js";
import * as ui from "./widgets.js";

/** @param {Rule} rule */
function nobodyDenied({ mode }) {
  const advice =
    mode === "off"
      ? "The rule is off. Run it in shadow to see whom it would deny."
      : "This list fills as checks come in.";
  return ui.emptyState("check", "Nobody so far", advice);
}

/**
 * @param {Rule} rule
 * @param {Denial} denial
 */
function subjectCell(rule, { subject, check }) {
  const text = h("code", {}, subject || "everyone");
  if (!check) return text;
  const sample = sampleRequest(rule);
  const attributes = { ...sample.attributes, ...check.attributes };
  const href = lookupAddress({ ...sample, ...check, attributes });
  return h("a", { href, title: "Look up this subject", "data-key": subject }, text);
}

/** @param {{rule: Rule, subjects: Denial[]}} data */
export function denialsCard({ rule, subjects }) {
  const shadow = rule.mode === "shadow";
  const most = subjects[0]?.count ?? 0;
  const rows = subjects.map((denial) => [
    subjectCell(rule, denial),
    ui.bar(denial.count, most, shadow ? "shadow" : "bad"),
    number(denial.count),
    h("span", { class: "muted" }, ago(denial.last_at)),
  ]);
  /** @type {Parameters<typeof ui.table>[0]} */
  const columns = [["Subject"], ["", "optional"], ["Checks", "numeric"], ["Last", "numeric"]];
  return ui.card(
    shadow ? "Whom it would deny" : "Whom it denied most",
    "This instance's view",
    rows.length > 0 ? ui.table(columns, rows) : nobodyDenied(rule),
  );
}
