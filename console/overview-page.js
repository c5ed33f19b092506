/** @import { Series } from "./chart.js" */
/** @import { Status, Visit } from "./types.js" */
import { serviceUrl } from "./api.js";
import { chart, plot } from "./chart.js";
import { fill, h, liveRegion } from "./dom.js";
import { compact, number, roughly } from "./format.js";
import { storeHealth } from "./health.js";
import { icon } from "./icons.js";
import { currentStatus, onStatus, samples } from "./pulse.js";
import * as ui from "./widgets.js";

/** @type {Series[]} */
const SERIES = [
  { name: "allowed", label: "Allowed", tone: "good" },
  { name: "denied", label: "Denied", tone: "bad" },
  { name: "shadow_denied", label: "Would be denied", tone: "shadow" },
  { name: "degraded", label: "Degraded", tone: "warn" },
];

/** @param {Series} series */
const legend = ({ label, tone }) => h("span", { class: `legend ${tone}` }, label);

/**
 * @param {Series} series
 * @param {Status} status
 */
function tile(series, status) {
  const rate = samples.at(-1)?.rates[series.name];
  const figure = h("strong", {}, rate === undefined ? "–" : compact(rate));
  return h(
    "section",
    { class: "card tile", "aria-label": series.label },
    legend(series),
    h("p", { class: "muted" }, figure, " /s"),
    h("p", { class: "muted small" }, `${number(status.checks[series.name])} since start`),
    plot(samples, [series]),
  );
}

/** @param {Status} status */
function traffic({ checks }) {
  if (checks.allowed + checks.denied > 0) return chart(samples, SERIES);
  const command = h("pre", {}, `curl ${serviceUrl("check")} -d '{"user_id": "alice"}'`);
  return ui.emptyState("overview", "No checks yet", "Send one and it shows up here.", command);
}

/** @param {{rules: Status["most_denied"], anyRules: boolean}} data */
function mostDenied({ rules, anyRules }) {
  if (!anyRules) {
    return ui.emptyState("rules", "No rules yet", "Every check is allowed until you add one.");
  }
  if (rules.length === 0) {
    return ui.emptyState("check", "Nothing denied", "Rules that deny checks are ranked here.");
  }
  const rows = rules.map(({ id, name, mode, allowed, denied }) => [
    [ui.ruleLink(id, name), " ", mode !== "enforce" && ui.modeBadge(mode)],
    h(
      "div",
      { class: "share" },
      ui.bar(denied, allowed + denied, mode === "shadow" ? "shadow" : "bad"),
      `${((100 * denied) / (allowed + denied)).toFixed(1)}%`,
    ),
    number(denied),
  ]);
  return ui.table([["Rule"], ["Share of its checks", "optional"], ["Denied", "numeric"]], rows);
}

/** @param {Visit} visit */
export function overviewPage({ admin, signal }) {
  const lead = h("span");
  const tiles = h("div", { class: "tiles" });
  const graph = h("div");
  const ranking = liveRegion(mostDenied);
  const stores = liveRegion(storeHealth);
  let wasIdle = false;

  /** @param {Status} status */
  function show(status) {
    const { checks, counters, rules } = status;
    const idle = checks.allowed + checks.denied === 0;
    fill(
      lead,
      `Live traffic on this instance, which has been up for ${roughly(status.uptime_ms)}.`,
    );
    fill(tiles, ...SERIES.map((series) => tile(series, status)));
    // Redrawing the empty state would clear a selection of its command.
    if (!(idle && wasIdle)) fill(graph, traffic(status));
    wasIdle = idle;
    ranking.show({ rules: status.most_denied, anyRules: rules.count > 0 });
    stores.show({ counters, rules: { ...rules, stale_ms: rules.healthy ? 0 : rules.stale_ms } });
  }
  show(currentStatus());
  onStatus(show, signal);

  const lookUp = h("a", { class: "button", href: "#/lookup" }, icon("search"), "Explain a 429");
  return [
    ui.pageHeader("Overview", lead, lookUp, admin && ui.newRuleLink()),
    tiles,
    ui.card("Checks per second", SERIES.map(legend), graph),
    h(
      "div",
      { class: "columns" },
      ui.card("Rules that deny most", "Since start", ranking.element),
      ui.card("Stores", null, stores.element),
    ),
  ];
}
