/** @import { Visit } from "./types.js" */
import { changeList } from "./change-list.js";
import { h } from "./dom.js";
import { onRulesChanged } from "./pulse.js";
import { pageHeader, searchBox } from "./widgets.js";

/** @param {Visit} visit */
export async function changesPage({ admin, signal }) {
  const search = searchBox("Filter changes", "Filter by rule or by who changed it…", () =>
    list.draw(),
  );
  /** @type {ReturnType<typeof changeList>} */
  const list = changeList({
    canUndo: () => admin,
    onUndone: () => list.refresh(),
    matcher: search.matcher,
  });
  await list.refresh();
  onRulesChanged(list.refresh, signal);
  const toolbar = h("header", {}, search.element);
  return [
    pageHeader("Changes", "Who changed which rule and how, newest first."),
    h("section", { class: "card", "aria-label": "Changes" }, toolbar, list.element),
  ];
}
