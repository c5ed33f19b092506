import { svg } from "./dom.js";

/** Strokes on a 20 by 20 grid. */
const PATHS = {
  overview: "M2 11h3.5l2.5-7 4 12 2.5-5H18",
  rules: "M3 5h14M3 10h14M3 15h14M7 3v4M13 8v4M8 13v4",
  search: "M3 9a6 6 0 1 0 12 0A6 6 0 1 0 3 9M13.5 13.5l4 4",
  history: "M3 10a7 7 0 1 0 14 0a7 7 0 1 0-14 0M10 6v4l2.5 2",
  download: "M10 3v10M6 9l4 4 4-4M3 14v3h14v-3",
  plus: "M10 4v12M4 10h12",
  undo: "M7 4 3 8l4 4M3 8h9.5a4 4 0 0 1 0 8H9",
  check: "M4 10.5l4 4 8-9",
  warning: "M10 3 2 17h16zM10 8.5v3.5M10 14.5v.01",
  theme: "M17 11.5A7.2 7.2 0 1 1 8.5 3a6.2 6.2 0 0 0 8.5 8.5",
  leave: "M8 3H4v14h4M8 10h9M13.5 6.5 17 10l-3.5 3.5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const shape = svg("path", { d: PATHS[name] });
  return svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, shape);
}
