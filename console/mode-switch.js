/** @import { Mode, Rule, Versioned } from "./types.js" */
import { getRule, replaceRule } from "./api.js";
import { h } from "./dom.js";
import { toast } from "./feedback.js";
import { capitalised } from "./format.js";
import { differences } from "./spec.js";
import { button, modeBadge } from "./widgets.js";

/** @type {Record<Mode, string>} */
const OUTCOMES = { enforce: "is now enforced", shadow: "now runs in shadow", off: "is now off" };

/** @type {(rule: Rule, admin: boolean) => boolean} */
export const isEditable = (rule, admin) => admin && rule.source !== "file";

/**
 * @param {Rule} shown
 * @param {Mode} mode
 */
async function switchMode(shown, mode) {
  const latest = await getRule(shown.id);
  // Nobody should enforce a limit other than the one they were looking at.
  if (differences(shown, latest.rule).length > 0) {
    toast(`Someone has just changed ${shown.name}. Read it again, then switch.`, "bad");
    return latest;
  }
  const saved = await replaceRule(latest, { ...latest.rule, mode });
  toast(`${shown.name} ${OUTCOMES[mode]}.`);
  return saved;
}

/**
 * Enforce, shadow or off; a plain label for someone who may not change it.
 * @param {Rule} rule
 * @param {boolean} admin
 * @param {(latest: Versioned) => unknown} onSwitched
 */
export function modeSwitch(rule, admin, onSwitched) {
  if (!isEditable(rule, admin)) return modeBadge(rule.mode);
  // Buttons, since arrow keys would apply every radio button that they pass over.
  const options = /** @type {Mode[]} */ (Object.keys(OUTCOMES)).map((mode) =>
    button(
      capitalised(mode),
      async () => mode !== rule.mode && onSwitched(await switchMode(rule, mode)),
      { class: mode, "aria-pressed": String(mode === rule.mode), "data-key": `${mode} ${rule.id}` },
    ),
  );
  return h(
    "div",
    { class: "switch", role: "group", "aria-label": `Mode of ${rule.name}` },
    options,
  );
}
