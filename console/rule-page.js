// One rule: what it does, whom it denies, and how it came to be so.

/** @import { Denial, Rule, Versioned, Visit } from "./types.js" */
import { deleteRule, findRule, getDenials } from "./api.js";
import { changeList } from "./change-list.js";
import { denialsCard } from "./denials.js";
import { entriesOf, entriesText } from "./diff.js";
import { fill, h, liveRegion } from "./dom.js";
import { confirmed, toast } from "./feedback.js";
import { isEditable, modeSwitch } from "./mode-switch.js";
import { onRulesChanged, onStatus } from "./pulse.js";
import { provisos, summary } from "./sentence.js";
import { flatten } from "./spec.js";
import * as ui from "./widgets.js";

const IN_HEADER = ["name", "description", "mode"];

/** @param {Versioned} current */
async function remove(current) {
  const { name } = current.rule;
  const consequences = h("p", {}, "It stops applying at once. You can restore it from Changes.");
  if (!(await confirmed(`Delete ${name}?`, consequences, "Delete rule", "danger"))) return;
  await deleteRule(current);
  toast(`${name} is deleted.`);
  location.hash = "#/rules";
}

/** @param {Rule} rule */
function definition(rule) {
  const rows = [...flatten(rule)]
    .filter(([path]) => !IN_HEADER.includes(path))
    .flatMap(([path, value]) => [h("dt", {}, path), h("dd", {}, entriesText(entriesOf(value)))]);
  return ui.card("Definition", `Rule ${rule.id}`, h("dl", { class: "fields padded" }, rows));
}

/**
 * @param {Versioned} current
 * @param {boolean} admin
 * @param {() => Promise<void>} reload
 */
function introduction(current, admin, reload) {
  const { rule } = current;
  const controls = isEditable(rule, admin) && [
    h("a", { class: "button", href: `#/rules/${rule.id}/edit`, "data-key": "edit" }, "Edit"),
    ui.button("Delete", () => remove(current), { "data-key": "delete" }),
  ];
  return [
    ui.pageHeader(rule.name, rule.description, modeSwitch(rule, admin, reload), controls),
    rule.source === "file" &&
      ui.notice("plain", "This rule belongs to the rules file. To change it, edit that file."),
    h(
      "div",
      { class: "card sentence" },
      h("p", {}, summary(rule)),
      h("p", { class: "muted" }, provisos(rule)),
    ),
  ];
}

/** @param {Visit} visit */
export async function rulePage({ id, admin, signal }) {
  /** @type {Versioned | null} */
  let current = null;
  /** @type {Denial[]} */
  let subjects = [];
  const top = h("div", { class: "stack" });
  const fields = h("div");
  const denials = liveRegion(denialsCard);
  const columns = h("div", { class: "columns" }, denials.element, fields);
  const changes = changeList({
    ruleId: id,
    canUndo: () => (current ? isEditable(current.rule, admin) : admin),
    onUndone: reload,
  });

  async function refreshDenials() {
    if (!current) return;
    // The console's banner reports an outage; the last list stays up meanwhile.
    ({ subjects } = await getDenials(id).catch(() => ({ subjects })));
    if (current) denials.show({ rule: current.rule, subjects });
  }

  async function reload() {
    current = await findRule(id);
    await Promise.all([changes.refresh(), refreshDenials()]);
    columns.hidden = !current;
    if (current) {
      fill(top, introduction(current, admin, reload));
      fill(fields, definition(current.rule));
    } else {
      fill(top, ui.pageHeader(`Rule ${id}`, "This rule has been deleted. Its history is kept."));
    }
  }

  await reload();
  onRulesChanged(reload, signal);
  onStatus(refreshDenials, signal);
  return [top, columns, ui.card("History", null, changes.element)];
}
