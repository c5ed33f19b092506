// The four jobs that people open the console for, each done from the first page by its labels.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { follow, input, PER_USER, press, region, sees, signIn, startService } from "./harness.js";

test("add a limit in shadow, see whom it would hit, and enforce it", async (t) => {
  const service = await startService(t);
  const page = await signIn(t, service);
  await sees(page, "No rules yet");

  await follow(page, "New rule");
  await input(page, "Name").fill("per-user");
  await page.getByRole("textbox", { name: "Limit" }).fill("2");
  await input(page, "Window").fill("1h");
  await sees(page, "Each user may make 2 requests per hour.");
  await press(page, "Create in shadow");
  await sees(page, "Nobody so far");

  assert.equal(await service.allows({ user_id: "greedy" }, 7), true);
  await service.allows({ user_id: "modest" });
  const victims = region(page, "Whom it would deny");
  await sees(victims.getByRole("row", { name: "user=greedy" }), /^5$/);
  assert.doesNotMatch(await victims.innerText(), /modest/);

  await press(page, "Enforce");
  await sees(page, "per-user is now enforced.");
  assert.equal(await service.allows({ user_id: "greedy" }, 3), false);
});

test("find why a customer got a 429, knowing only their id, and reset them", async (t) => {
  const service = await startService(t);
  await service.addRule({ ...PER_USER, limit: 100 });
  const match = { methods: "POST", paths: "/orders/{id}/pay" };
  await service.addRule({ ...PER_USER, name: "payments", match });
  const payment = (user_id) => ({ user_id, method: "POST", url: "/orders/7/pay" });
  assert.equal(await service.allows(payment("carol"), 4), false);
  assert.equal(await service.allows(payment("dave"), 4), false);

  const page = await signIn(t, service);
  await follow(page, "Explain a 429");
  await input(page, "User").fill("carol");
  await press(page, "Look up");
  await sees(region(page, "Rules that apply"), "3 of 100 requests per hour");
  await press(page, "Try a matching request");
  await sees(page, "Denied by payments");
  const meter = page.getByRole("meter", { name: "Usage of payments" });
  assert.equal(await meter.getAttribute("aria-valuenow"), "3");

  await press(page, "Reset payments");
  await sees(page, "0 of 3 requests per hour");
  await sees(page, "3 of 100 requests per hour");
  await press(page, "Reset this caller");
  await sees(page, "0 of 100 requests per hour");
  assert.equal(await service.allows(payment("carol")), true);
  assert.equal(await service.allows(payment("dave")), false);
});

test("find who lowered a limit, and undo it", async (t) => {
  const service = await startService(t);
  const rule = await service.addRule({ ...PER_USER, limit: 500 });
  await service.edit(rule, { limit: 5 }, "bob");
  await service.addRule({ ...PER_USER, name: "unrelated" });

  const page = await signIn(t, service);
  await follow(page, "Changes");
  const change = page
    .getByRole("listitem")
    .filter({ hasText: "bob lowered the limit of per-user" });
  assert.equal(await change.getByRole("deletion").innerText(), "500");
  assert.equal(await change.getByRole("insertion").innerText(), "5");

  await press(change, "Undo");
  await press(page, "Undo change");
  await sees(page, "alice raised the limit of per-user");
  assert.equal((await service.rule(rule.id)).limit, 500);
});

test("move the rules into git, after which the console only shows them", async (t) => {
  const original = await startService(t);
  await original.addRule(PER_USER);
  const page = await signIn(t, original);
  await follow(page, "Export to git");
  await sees(page, "--rules-file rules.yaml");
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    follow(page, "Download rules.yaml"),
  ]);
  assert.equal(download.suggestedFilename(), "rules.yaml");

  const fromGit = await startService(t, { rulesFile: await readFile(await download.path()) });
  assert.equal(await fromGit.allows({ user_id: "u" }, 3), true);
  assert.equal(await fromGit.allows({ user_id: "u" }), false);
  const next = await signIn(t, fromGit, { at: "/rules" });
  await follow(next, "per-user");
  await sees(next, "This rule belongs to the rules file");
  await sees(next, "rules file created per-user");
  assert.equal(await next.getByRole("main").getByRole("button").count(), 0);
  assert.equal(await next.getByRole("link", { name: "Edit" }).count(), 0);
});
