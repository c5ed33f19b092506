/** @import { Status } from "./types.js" */
import { getStatus, Problem, statusOf, token } from "./api.js";
import { fill, h } from "./dom.js";
import { messageOf } from "./feedback.js";
import { field, form } from "./form.js";
import { brand } from "./shell.js";

/** @type {Record<number, string>} */
const REFUSALS = {
  401: "The service does not accept this token.",
  403: "This token may only send checks. Use an admin or viewer token.",
};

/**
 * Returns the status, or forgets a token that the service refuses.
 * @returns {Promise<Status>}
 */
async function tryToken() {
  try {
    return await getStatus();
  } catch (error) {
    const refusal = REFUSALS[statusOf(error) ?? 0];
    if (!refusal) throw error;
    token.forget();
    throw new Problem(401, refusal, "token");
  }
}

function secret() {
  const element = h("input", {
    type: "password",
    autocomplete: "current-password",
    required: true,
  });
  return { element, read: () => element.value.trim() };
}

/**
 * @param {string} complaint Why the token from earlier no longer does, if there was one.
 * @returns {Promise<Status>}
 */
function askForToken(complaint) {
  return new Promise((resolve) => {
    const input = field({ path: "token", label: "Token", control: secret }, "");
    const submit = async () => {
      token.set(String(input.read()));
      resolve(await tryToken());
    };
    const help = h(
      "p",
      { class: "muted small" },
      "Unless you set your own, the admin token is in the service's data folder:",
    );
    const content = [
      brand(),
      h("h1", {}, "Sign in"),
      form([input], submit, input.element, h("button", { class: "button primary" }, "Sign in")),
      h("div", {}, help, h("pre", {}, "cat data/admin-token")),
    ];
    fill(document.body, h("main", { class: "sign-in card padded stack" }, content));
    input.setError(complaint);
    input.focus();
  });
}

/** Resolves once the tab holds an admin or viewer token. */
export function signIn() {
  return token.get() ? tryToken().catch((error) => askForToken(messageOf(error))) : askForToken("");
}
