// Time series as SVG. The drawing stretches to its box, so labels are HTML laid around it.

/** @import { Counts } from "./types.js" */
/** @import { Sample } from "./pulse.js" */
import { h, svg } from "./dom.js";
import { compact } from "./format.js";
import { HISTORY_MS } from "./pulse.js";

/** @typedef {{name: keyof Counts, label: string, tone: string}} Series */

const SIZE = 1000;
const GRID_STEPS = 4;
/** The time axis starts short and grows, so the first seconds are not a sliver. */
const SHORTEST_SPAN_MS = 20_000;

/**
 * The top of an axis whose grid lines fall on round numbers.
 * @param {Sample[]} samples
 * @param {Series[]} series
 */
function axisTop(samples, series) {
  const values = samples.flatMap(({ rates }) => series.map(({ name }) => rates[name]));
  const step = Math.max(1, Math.max(0, ...values) / GRID_STEPS);
  const magnitude = 10 ** Math.floor(Math.log10(step));
  const factor = [1, 1.5, 2, 3, 5].find((round) => round * magnitude >= step) ?? 10;
  return factor * magnitude * GRID_STEPS;
}

/** @param {Sample[]} samples */
function timeSpan(samples) {
  const covered = (samples.at(-1)?.to ?? 0) - (samples[0]?.to ?? 0);
  return Math.min(HISTORY_MS, Math.max(SHORTEST_SPAN_MS, covered));
}

/**
 * Splits the samples where one is missing, so a restart shows as a gap.
 * @param {Sample[]} samples
 */
function unbrokenRuns(samples) {
  /** @type {Sample[][]} */
  const runs = [];
  for (const [index, sample] of samples.entries()) {
    if (sample.from !== samples[index - 1]?.to) runs.push([]);
    runs[runs.length - 1].push(sample);
  }
  return runs;
}

/**
 * The lines alone, without axes.
 * @param {Sample[]} samples
 * @param {Series[]} series
 */
export function plot(samples, series) {
  const top = axisTop(samples, series);
  const span = timeSpan(samples);
  const now = samples.at(-1)?.to ?? 0;
  const x = (/** @type {Sample} */ sample) => Math.round(SIZE * (1 - (now - sample.to) / span));
  // A line that never leaves zero would only cover the others.
  const active = series.filter(({ name }) => samples.some(({ rates }) => rates[name] > 0));
  const shapes = unbrokenRuns(samples).flatMap((run) =>
    active.map(({ name, tone }) => {
      const line = run.map((at) => `${x(at)},${Math.round(SIZE * (1 - at.rates[name] / top))}`);
      const area = [`${x(run[0])},${SIZE}`, ...line, `${x(run[run.length - 1])},${SIZE}`];
      return svg(
        "g",
        { class: tone },
        svg("polygon", { points: area.join(" ") }),
        svg("polyline", { points: line.join(" ") }),
      );
    }),
  );
  const box = { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" };
  return svg("svg", { class: "plot", "aria-hidden": "true", ...box }, shapes);
}

/**
 * @param {Sample[]} samples
 * @param {Series[]} series
 */
export function chart(samples, series) {
  const top = axisTop(samples, series);
  const seconds = timeSpan(samples) / 1000;
  const levels = Array.from({ length: GRID_STEPS + 1 }, (_, step) =>
    h("span", {}, compact(top * (1 - step / GRID_STEPS))),
  );
  const times = [`${Math.round(seconds)} s ago`, `${Math.round(seconds / 2)} s ago`, "now"];
  const names = series.map(({ label }) => label).join(", ");
  return h(
    "div",
    { class: "chart", role: "img", "aria-label": `Chart of checks per second: ${names}` },
    h("div", { class: "y-axis" }, levels),
    h("div", { class: "canvas" }, plot(samples, series)),
    h("div", { class: "x-axis" }, ...times.map((time) => h("span", {}, time))),
  );
}
