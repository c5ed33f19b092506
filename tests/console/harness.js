// Gives each test its own ratelimitd and its own browser tab.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { chromium } from "playwright-core";

const BINARY = resolve(process.env.RATELIMIT_BIN ?? "target/debug/ratelimitd");
const PATIENCE_MS = 20_000;

/** Roles by token name. */
const PEOPLE = { alice: "admin", bob: "admin", vera: "viewer", gateway: "check" };

export const tokenOf = (name) => `${name}-token-for-the-console-tests`;

export const PER_USER = { name: "per-user", limit: 3, window: "1h", subject: "user" };

let browser;
after(async () => (await browser)?.close());

function launchChromium() {
  const executablePath = process.env.PATH.split(delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)))
    .find(existsSync);
  assert.ok(executablePath, "chromium is not on PATH");
  return chromium.launch({ executablePath, args: ["--disable-gpu"] });
}

async function listeningAddress(child) {
  let log = "";
  child.stderr.on("data", (chunk) => {
    log += chunk;
  });
  await once(child, "spawn");
  for await (const line of createInterface({ input: child.stdout })) {
    const [, url] = /HTTP\s+(http:\S+)/.exec(line) ?? [];
    if (url) return url;
  }
  assert.fail(`ratelimitd did not start:\n${log}`);
}

/** Starts the real binary, and stops it when the test `t` ends. */
export async function startService(t, { rulesFile, settings = {} } = {}) {
  const folder = await mkdtemp(join(tmpdir(), "ratelimitd-console-"));
  const rulesPath = join(folder, "rules.yaml");
  const configPath = join(folder, "settings.yaml");
  const config = {
    listen: "127.0.0.1:0",
    data_dir: join(folder, "data"),
    tokens: Object.entries(PEOPLE).map(([name, role]) => ({ name, role, token: tokenOf(name) })),
    rules_file: rulesFile && rulesPath,
    ...settings,
  };
  await writeFile(configPath, JSON.stringify(config));
  if (rulesFile) await writeFile(rulesPath, rulesFile);

  const child = spawn(BINARY, ["--config", configPath], { env: {} });
  const closed = new Promise((done) => child.once("close", done));
  async function stop() {
    child.kill("SIGKILL");
    child.stdout.resume();
    await closed;
  }
  t.after(() => stop().then(() => rm(folder, { recursive: true })));
  const url = await listeningAddress(child);

  const send = (method, path, body, as) =>
    fetch(url + path, {
      method,
      headers: { authorization: `Bearer ${tokenOf(as)}` },
      body: JSON.stringify(body),
    });

  async function api(method, path, body, as = "alice") {
    const response = await send(method, path, body, as);
    const answer = await response.json();
    assert.ok(response.ok, `${method} ${path}: ${answer.detail}`);
    return answer;
  }

  /** Sends the same check several times, and tells whether the last one was allowed. */
  async function allows(check, times = 1) {
    const decisions = await api("POST", "/check/batch", Array(times).fill(check), "gateway");
    assert.ok(decisions.every((decision) => !decision.degraded));
    return decisions.at(-1).allowed;
  }

  return {
    url,
    rulesPath,
    stop,
    api,
    allows,
    addRule: (rule) => api("POST", "/rule", rule),
    rule: (id) => api("GET", `/rule/${id}`),
    edit: (rule, edits, as) => api("PUT", `/rule/${rule.id}`, { ...rule, ...edits }, as),
  };
}

/** Opens the console. A script error or a breach of the security policy fails the test. */
export async function openTab(t, url, options = {}) {
  browser ??= launchChromium();
  const context = await (await browser).newContext({ reducedMotion: "reduce", ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    if (/Content Security Policy|Trusted/i.test(message.text())) faults.push(message.text());
  });
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

export async function enterToken(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

export async function signIn(t, service, { as = "alice", at = "/", ...options } = {}) {
  const page = await openTab(t, `${service.url}/ui/#${at}`, options);
  await enterToken(page, tokenOf(as));
  await page.getByRole("navigation").waitFor();
  return page;
}

export const region = (scope, name) => scope.getByRole("region", { name, exact: true });
export const input = (scope, name) => scope.getByLabel(name, { exact: true });
export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();
export const follow = (scope, name) => scope.getByRole("link", { name, exact: true }).click();

/** Waits until the text is on the screen, and fails if it does not come. */
export const sees = (scope, text) =>
  scope.getByText(text).filter({ visible: true }).first().waitFor();
