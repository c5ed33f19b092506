// What surrounds every page: navigation, the theme, and who is signed in.

/** @import { IconName } from "./icons.js" */
/** @import { Status } from "./types.js" */
import { token } from "./api.js";
import { h } from "./dom.js";
import { icon } from "./icons.js";
import { button } from "./widgets.js";

const THEME_KEY = "ratelimitd theme";

/** @type {[path: string, label: string, icon: IconName][]} */
const NAVIGATION = [
  ["/", "Overview", "overview"],
  ["/rules", "Rules", "rules"],
  ["/lookup", "Look up", "search"],
  ["/changes", "Changes", "history"],
  ["/export", "Export to git", "download"],
];

export const brand = () =>
  h("div", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "ratelimitd");

/** Follows the system unless the person chose otherwise. */
export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME_KEY) ?? "";
}

function toggleTheme() {
  if (localStorage.getItem(THEME_KEY)) {
    localStorage.removeItem(THEME_KEY);
  } else {
    const systemIsDark = matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.setItem(THEME_KEY, systemIsDark ? "light" : "dark");
  }
  applyTheme();
}

function signOut() {
  token.forget();
  location.reload();
}

/** @type {(label: string, symbol: IconName, action: () => void) => HTMLElement} */
const iconButton = (label, symbol, action) =>
  button(icon(symbol), action, { class: "icon-button", "aria-label": label, title: label });

/** @param {Status} status */
export function sidebar({ token: { name, role }, version }) {
  const links = NAVIGATION.map(([path, label, symbol]) =>
    h("a", { href: `#${path}` }, icon(symbol), label),
  );
  const account = h(
    "div",
    { class: "account" },
    h(
      "div",
      {},
      h("strong", {}, name),
      h("p", { class: "muted small" }, `${role === "admin" ? "Admin" : "Read-only"} · v${version}`),
    ),
    iconButton("Switch between light and dark", "theme", toggleTheme),
    iconButton("Sign out", "leave", signOut),
  );
  const element = h("aside", { class: "sidebar" }, brand(), h("nav", {}, links), account);

  /** @param {string} path */
  function highlight(path) {
    const section = `#/${path.split("/")[1] ?? ""}`;
    for (const link of links)
      link.setAttribute("aria-current", link.hash === section ? "page" : "false");
  }
  return { element, highlight };
}
