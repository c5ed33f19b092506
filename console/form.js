// Labelled fields, and the service's complaints shown at the field that they are about.

/** @import { ControlMaker } from "./controls.js" */
/** @import { Child } from "./dom.js" */
import { Problem } from "./api.js";
import { fill, h } from "./dom.js";
import { messageOf } from "./feedback.js";
import { capitalised } from "./format.js";
import { same } from "./spec.js";
import { notice, whileBusy } from "./widgets.js";

/**
 * @typedef {object} FieldKind
 * @property {string} path The field's name in the API.
 * @property {string} label
 * @property {ControlMaker} control
 * @property {string} [hint]
 * @property {boolean} [wide]
 */

/** @typedef {ReturnType<typeof field>} Field */

/**
 * @param {FieldKind} kind
 * @param {unknown} value
 */
export function field({ path, label, control: makeControl, hint, wide }, value) {
  const control = makeControl(value);
  const id = `field-${path}`;
  const error = h("p", { class: "error", id: `${id}-error` });
  control.element.id = id;
  control.element.setAttribute("aria-labelledby", `${id}-label`);
  control.element.setAttribute("aria-describedby", `${id}-error ${id}-hint`);
  const element = h(
    "div",
    { class: wide ? "field wide" : "field", oninput: () => setError("") },
    h("label", { for: id, id: `${id}-label` }, label),
    control.element,
    error,
    h("p", { class: "muted small", id: `${id}-hint` }, hint),
  );

  /** @param {string} message */
  function setError(message) {
    fill(error, message);
    control.element.setAttribute("aria-invalid", String(message !== ""));
  }

  function focus() {
    element.closest("details")?.setAttribute("open", "");
    (control.element.querySelector("input") ?? control.element).focus();
  }

  // A control may not be able to show a value exactly (spaces around an id, milliseconds in a
  // date), so one that was left alone gives back the very value that it was made from.
  const untouched = control.read();
  const read = () => {
    const current = control.read();
    return same(current, untouched) ? value : current;
  };
  return { path, element, read, setError, focus };
}

/** @param {Field[]} fields */
export const fieldGrid = (fields) =>
  h("div", { class: "field-grid" }, ...fields.map(({ element }) => element));

/**
 * The field for a path such as `match.paths[1]`; for `match` as a whole, its first field.
 * @param {Field[]} fields
 * @param {string} path
 */
function fieldAt(fields, path) {
  const shown = fields.filter(({ element }) => !element.closest("[hidden]"));
  /** @type {(inner: string, outer: string) => boolean} */
  const within = (inner, outer) => `${inner.replace("[", ".")}.`.startsWith(`${outer}.`);
  return shown.find((at) => within(path, at.path)) ?? shown.find((at) => within(at.path, path));
}

/**
 * Beside its field, a message needs neither the field's name nor a place in JSON that nobody saw.
 * @param {Problem} problem
 */
function complaint({ message, field }) {
  return capitalised(message.replace(`${field}: `, "").replace(/ at line \d+ column \d+$/, ""));
}

/**
 * @param {Field[]} fields
 * @param {() => Promise<unknown>} submit
 * @param {...Child} content
 */
export function form(fields, submit, ...content) {
  const general = h("div");
  const element = h("form", { class: "stack" }, general, ...content);

  async function attempt() {
    fill(general);
    for (const each of fields) each.setError("");
    try {
      await submit();
    } catch (error) {
      const culprit = error instanceof Problem && error.field && fieldAt(fields, error.field);
      if (culprit) {
        culprit.setError(complaint(error));
        culprit.focus();
      } else {
        fill(general, notice("bad", messageOf(error)));
        general.scrollIntoView({ block: "center" });
      }
    }
  }

  element.addEventListener("submit", (event) => {
    event.preventDefault();
    whileBusy(element, attempt);
  });
  return element;
}
