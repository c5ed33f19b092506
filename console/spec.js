// A rule as a flat map from paths such as `match.paths` to values, for forms and diffs.

/** @import { Check, Spec } from "./types.js" */

/** @typedef {Map<string, unknown>} Fields */
/** @typedef {{path: string, before: unknown, after: unknown}} Difference */

const SET_BY_SERVICE = ["id", "source", "created_at", "updated_at"];

/** @type {(a: unknown, b: unknown) => boolean} */
export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** @param {Spec} rule */
export const subjectsOf = (rule) => [rule.subject ?? []].flat();

/**
 * @param {Spec | null} rule
 * @returns {Fields}
 */
export function flatten(rule) {
  const fields = new Map();
  for (const [name, value] of Object.entries(rule ?? {})) {
    if (name === "match" || name === "except") {
      for (const [list, entries] of Object.entries(value)) fields.set(`${name}.${list}`, entries);
    } else if (!SET_BY_SERVICE.includes(name)) {
      fields.set(name, value);
    }
  }
  return fields;
}

/**
 * @param {Fields} fields Those whose value is `undefined` are left out.
 * @returns {Spec}
 */
export function unflatten(fields) {
  /** @type {Record<string, any>} */
  const rule = {};
  for (const [path, value] of fields) {
    if (value === undefined) continue;
    const [name, list] = path.split(".");
    rule[name] = list ? { ...rule[name], [list]: value } : value;
  }
  return rule;
}

/**
 * @param {Spec | null} before
 * @param {Spec | null} after
 * @returns {Difference[]}
 */
export function differences(before, after) {
  const [from, to] = [flatten(before), flatten(after)];
  return [...new Set([...from.keys(), ...to.keys()])]
    .map((path) => ({ path, before: from.get(path), after: to.get(path) }))
    .filter((field) => !same(field.before, field.after));
}

/**
 * Carries the edits that turned `base` into `edited` over to a newer version of the rule.
 * @param {Spec} base
 * @param {Spec} edited
 * @param {Spec} latest
 */
export function rebase(base, edited, latest) {
  const fields = flatten(latest);
  for (const { path, after } of differences(base, edited)) fields.set(path, after);
  return unflatten(fields);
}

/**
 * A request that the rule's method, path and attributes would fit.
 * @param {Spec} rule
 * @returns {Check}
 */
export function sampleRequest({ match = {} }) {
  const attributes = Object.entries(match.attributes ?? {}).map(([name, [first]]) => [name, first]);
  return {
    method: match.methods?.[0],
    url: match.paths?.[0].replace(/\/\*$/, "/").replace(/\{[^}]*\}/g, "1"),
    attributes: attributes.length > 0 ? Object.fromEntries(attributes) : undefined,
  };
}
