/** @import { Difference } from "./spec.js" */
/** @import { Spec } from "./types.js" */
import { h } from "./dom.js";
import { listed } from "./format.js";
import { differences } from "./spec.js";

const MOST_ENTRIES = 12;

/**
 * A field's value as a list of texts; attributes become `name=value`.
 * @param {unknown} value
 * @returns {string[]}
 */
export function entriesOf(value) {
  if (value === undefined || value === null) return [];
  if (Array.isArray(value)) return value.map(String);
  if (typeof value !== "object") return [String(value)];
  return Object.entries(value).flatMap(([name, values]) =>
    entriesOf(values).map((entry) => `${name}=${entry}`),
  );
}

/** @param {string[]} entries */
export const entriesText = (entries) =>
  entries.length > MOST_ENTRIES ? listed(entries, "and", MOST_ENTRIES) : entries.join(", ");

/** @type {(entries: string[], others: string[]) => string[]} */
function without(entries, others) {
  const excluded = new Set(others);
  return entries.filter((entry) => !excluded.has(entry));
}

/** @param {Difference} difference */
function changedValue({ before, after }) {
  const [from, to] = [entriesOf(before), entriesOf(after)];
  const [removed, added] = [without(from, to), without(to, from)];
  if (removed.length + added.length === 0) return "reordered";
  return [
    removed.length > 0 && h("del", {}, entriesText(removed)),
    " ",
    added.length > 0 && h("ins", {}, entriesText(added)),
  ];
}

/**
 * The fields that differ. Of a list, only the entries that came or went are shown.
 * @param {Spec | null} before
 * @param {Spec | null} after
 */
export function diff(before, after) {
  const rows = differences(before, after).flatMap((difference) => [
    h("dt", {}, difference.path),
    h("dd", {}, changedValue(difference)),
  ]);
  return h("dl", { class: "fields diff" }, rows);
}
