// Drives the inspector of a real gateway in headless Chromium.
// Usage: node tests/browser/inspector.mjs BINARY [--screenshots DIR]

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { delimiter, join, resolve } from "node:path";
import { parseArgs } from "node:util";

import { startGateway } from "./gateway.mjs";

const { chromium } = createRequire(new URL("../../.ci/js/", import.meta.url))("playwright-core");

const DESKTOP = { width: 1280, height: 800 };
const PHONE = { width: 360, height: 740 };
const HTML = `<img src=x onerror="window.ran=1"><script>window.ran=1</script><a href="javascript:window.ran=1">x</a>`;
const DIAGNOSIS = "The new checkout test needs a currency that the fixtures lack.";

const { values: options, positionals } = parseArgs({
  options: { screenshots: { type: "string" } },
  allowPositionals: true,
});
assert.equal(positionals.length, 1, "usage: inspector.mjs BINARY [--screenshots DIR]");
const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, "chromium"))
  .find(existsSync);
assert.ok(executablePath, "there is no `chromium` on PATH");

let gateway, browser, page;
/** Console errors, exceptions and CSP violations since the last step. */
const complaints = [];

const see = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const gone = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor({ state: "detached" });
const buttonIn = (scope, name) => scope.getByRole("button", { name, exact: true });
const visit = (name) => page.locator(".top nav a", { hasText: name }).click();
const field = (name) => page.getByLabel(name, { exact: true }).and(page.locator("input, select, textarea"));
const row = (...texts) => texts.reduce((rows, hasText) => rows.filter({ hasText }), page.locator(".master .event"));
const job = (rule) => page.locator(".job", { has: page.locator("strong", { hasText: rule }) }).first();

/** Then it takes the pointer away, as a list holds still under it. */
async function click(target) {
  await target.click();
  await page.mouse.move(0, 0);
}

const press = (name, scope = page) => click(buttonIn(scope, name));

async function pressAndConfirm(name) {
  page.once("dialog", (dialog) => dialog.accept());
  await press(name);
}

async function replay() {
  const original = page.url();
  await pressAndConfirm("Replay");
  await page.waitForURL((url) => url.href !== original);
  await see("h2", "Replay of");
}

/** Saves a rule file beside the others, and waits until the gateway has taken or refused it. */
async function saveRules(name, text) {
  const reloads = () => gateway.log.filter((line) => /reloaded|reload refused/.test(line)).length;
  const [before, file] = [reloads(), join(gateway.home, "rules", name)];
  await (text === null ? rm(file) : writeFile(file, text));
  while (reloads() === before) await page.waitForTimeout(50);
}

function sendRun(id, conclusion) {
  const workflow_run = { id, name: "Tests", conclusion, head_commit: { message: "Accept payments in francs" } };
  const payload = { action: "completed", workflow_run, repository: { full_name: "acme/shop" } };
  return gateway.send("github", payload, { "x-github-event": "workflow_run" });
}

/** Checks that the view fits a desktop and a phone, and saves it in each look if asked to. */
async function look(name) {
  for (const [variant, size, colorScheme] of [
    ["phone", PHONE, "light"],
    ["phone-dark", PHONE, "dark"],
    ["dark", DESKTOP, "dark"],
    ["light", DESKTOP, "light"],
  ]) {
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme });
    await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))));
    if (options.screenshots) await page.screenshot({ path: join(options.screenshots, `${name}-${variant}.png`) });
    const tooWide = await page
      .locator("html, main, .detail, .scroller")
      .evaluateAll((all) => all.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.tagName));
    assert.deepEqual(tooWide, [], `${name} scrolls sideways (${variant})`);
  }
}

async function assertInert() {
  assert.equal(await page.locator("main img, main script, main a[href^=javascript]").count(), 0);
  assert.equal(await page.evaluate(() => window.ran), undefined);
}

/** Types rules into the playground, and gives the gateway's answer as text. */
async function tryRules(rules) {
  const isOurs = (response) => response.request().postDataJSON()?.rules === rules;
  const [response] = await Promise.all([page.waitForResponse(isOurs), field("Rules").fill(rules)]);
  assert.equal(response.status(), 200);
  return response.text();
}

const steps = {
  async "a stranger is told how to sign in"() {
    const response = await fetch(`${gateway.url}/inspector/`);
    assert.equal(response.status, 401);
    assert.match(await response.text(), /openclaw dashboard/);
  },

  async "the dashboard's link signs in"() {
    const response = await page.goto(await gateway.signInLink());
    assert.match(response.headers()["content-security-policy"], /default-src 'none'; script-src 'self';/);
    await see("#health", "Ready");
    assert.equal(page.url(), `${gateway.url}/inspector/#/events`);
  },

  async "events appear as they arrive"() {
    gateway.crm.status = 422;
    await gateway.send("uptime", { up: true });
    await row("/uptime").waitFor();
    await gateway.send("signup", { email: "ana@example.com" });
    await gateway.send("billing", '{"invoice": 9007199254740993}');
    await gateway.send("github", { release: { tag_name: "v2.4.0" } }, { "x-github-event": "release" });
    assert.equal(await gateway.send("support", { text: "unseen" }, { authorization: "Bearer wrong" }), 401);
    await gateway.send("reviews", { product: "teapot", stars: 5 });
    await sendRun(41, "failure");
    await sendRun(41, "failure");
    await sendRun(42, "cancelled");
    for (const outcome of ["fired", "held", "duplicate", "unmatched", "refused"]) await row(outcome).first().waitFor();
  },

  async "a story says why no rule fired"() {
    await row("/github", "unmatched").press("Enter");
    await see(".answer", "ci-failed missed on payload.workflow_run.conclusion");
    await see(".verdict .wanted", '["failure","timed_out"]');
    await see(".verdict .found", '"cancelled"');
    await see(".json", "acme/shop");
    await look("unmatched");
    await press("As test");
    await see("pre.code", "cancelled");
  },

  async "a story shows the model's reply and its cost"() {
    await click(row("fired", "ci-failed"));
    await see(".output", DIAGNOSIS);
    await see(".job", "412 tokens in, 38 out");
    await look("fired");
  },

  async "a row shows that its job is dead"() {
    await click(row("/signup", "failed"));
    await see(".answer.bad", "422");
    await look("failed");
  },

  async "a refused request has a reason and no body"() {
    await click(row("refused"));
    await see(".answer", "It was refused with 401");
    assert.doesNotMatch(await page.locator("main").textContent(), /unseen|Bearer wrong/);
    await look("refused");
  },

  async "a held event says until when"() {
    await click(row("/reviews", "held"));
    await see(".verdict", "due");
    await see(".verdict .badge", "matched");
    await look("held");
  },

  async "a held event's row follows its batch"() {
    await click(row("/uptime"));
    await gateway.send("reviews", { product: "kettle", stars: 2 });
    await row("/reviews", "held").nth(1).waitFor();
    await gateway.send("reviews", { product: "kettle", stars: 4 });
    await row("/reviews", "fired in a batch of 2").nth(1).waitFor();
  },

  async "a request that a rule could not use keeps its body"() {
    assert.equal(await gateway.send("support", { priority: "urgent", txet: "Misspelt" }), 400);
    await click(row("refused", "400"));
    await see(".answer", "It was refused with 400");
    await see(".json", "Misspelt");
    await see("button", "Replay");
  },

  async "the list holds still under a pointer that rests on it"() {
    const before = await row().count();
    await row().first().hover();
    await gateway.send("uptime", { title: "While it rests" });
    await page.waitForTimeout(3200);
    assert.equal(await row().count(), before);
    await page.mouse.move(0, 0);
    await row("While it rests").waitFor();
  },

  async "a 64-bit id keeps its digits"() {
    await click(row("/billing"));
    await see(".json", "9007199254740993");
  },

  async "HTML shows as text"() {
    await gateway.send(`support?q=${encodeURIComponent(HTML)}`, { priority: HTML, [HTML]: 1 }, { "x-note": HTML });
    await click(row("/support", "unmatched"));
    await see(".verdict .found", "<img src=x");
    await see(".json-key", HTML);
    await page.getByText(/^\d+ headers$/).click();
    await see(".facts dd", HTML);
    await assertInert();

    await gateway.send("support", { priority: "urgent", text: HTML });
    await click(row("fired", "ticket"));
    await see(".gist", HTML);
    await see(".output", HTML);
    await assertInert();
    await look("html");
  },

  async "filters narrow the list, and outlast a reload"() {
    await visit("Events");
    await look("events");
    await field("Outcome").selectOption("unmatched");
    await field("Path").fill("github");
    await page.waitForURL(/outcome=unmatched&path=github/);
    await page.reload();
    await row("/github").first().waitFor();
    assert.equal(await row().count(), 1);
  },

  async "a replay makes a new event"() {
    await click(row("/github"));
    await see(".answer");
    await replay();
    await see(".answer", "ci-failed missed on payload.workflow_run.conclusion");
  },

  async "a dead job can be retried, and a pending one cancelled"() {
    await visit("Queue");
    await job("signup").locator(".badge", { hasText: "failed" }).waitFor();
    await job("invoice").locator(".badge", { hasText: "paused" }).waitFor();
    await see("tr", "teapot");
    await look("queue");
    gateway.crm.status = 200;
    await press("Retry", job("signup"));
    await press("Cancel", job("invoice"));
    await gone(".job", "invoice");
    await page.getByRole("link", { name: /^Cancelled/ }).click();
    await job("invoice").locator(".badge", { hasText: "cancelled" }).waitFor();
    await page.getByRole("link", { name: /^Done/ }).click();
    await job("signup").locator(".badge", { hasText: "done" }).waitFor();
    assert.doesNotMatch(await page.getByRole("link", { name: /^Done/ }).innerText(), /\b0\b/);
    assert.equal(gateway.crm.calls, 2);
    await assertInert();
  },

  async "the audit says who gets in and what they reach"() {
    await visit("Audit");
    await see(".section", "anyone who has hooks.token");
    await see("tr", "ci-failed");
    await look("audit");
  },

  async "rules and hooks are listed with their counts"() {
    await visit("Rules");
    await see("tr", "command-logger");
    const cell = (label) => page.locator("tr", { hasText: "ci-failed" }).locator(`[data-label="${label}"]`).innerText();
    assert.deepEqual([await cell("Fired"), await cell("Tokens")], ["1", "450"]);
    await look("rules");
    await page.locator("tr", { hasText: "Sums up" }).getByRole("link", { name: "events" }).click();
    await row("refused", "400").waitFor();
    assert.equal(await row().count(), 1);
  },

  async "the charts add up, over each period"() {
    await visit("Traffic");
    for (const period of ["14 days", "7 days", "24 hours"]) {
      await page.getByRole("link", { name: period }).click();
      await see(".tabs [aria-current]", period);
      await see(".figure.tokens", "900 tokens");
      for (const measure of ["events", "runs", "saved", "tokens"]) await see(`.plot rect.${measure}`);
    }
    await look("traffic");
    await page.locator(".plot").first().press("ArrowLeft");
    await see(".plot .chosen");
  },

  async "a flow shows its steps, and can be answered and cancelled"() {
    await gateway.send("drafts", { title: HTML });
    await gateway.send("drafts", { title: "Winter sale" });
    await visit("Flows");
    const flow = (title) => page.locator("[data-flow]", { hasText: title });
    await flow("Winter sale").getByRole("button", { name: "post" }).waitFor();
    await look("flows");
    await assertInert();
    await press("Cancel", flow("onerror"));
    await press("post", flow("Winter sale"));
    await see(".empty", "No flows");
    await page.getByRole("link", { name: "Done" }).click();
    await see(".step .output", "post");
    await flow("Winter sale").getByRole("link", { name: "its event" }).click();
    await see(".story .step", "Posted Winter sale");
  },

  async "under a preset, a silence names its option, and a replay shows the mend"() {
    const preset = (bots) => `use: [{ preset: github, with: { path: repo, secret: s3cret-0123456789abcdef, agent: false,
      batch: false, channel: console, bots: ${bots} } }]`;
    await saveRules("preset.yaml", preset(false));
    const body = JSON.stringify({
      action: "created",
      repository: { full_name: "acme/shop" },
      sender: { login: "dependabot[bot]", type: "Bot" },
      issue: { number: 7, title: "Bump the cart" },
      comment: { body: "Rebased.", html_url: "https://example.com/7" },
    });
    const signature = `sha256=${createHmac("sha256", "s3cret-0123456789abcdef").update(body).digest("hex")}`;
    const headers = { "x-github-event": "issue_comment", "x-hub-signature-256": signature };
    assert.equal(await gateway.send("repo", body, headers), 200);
    await visit("Events");
    await click(row("Bump the cart"));
    await see(".answer code", "bots");
    assert.equal(await row("/repo").count(), 1);
    await look("preset-silent");
    await saveRules("preset.yaml", preset(true));
    await replay();
    await see(".answer.good", "to console was sent");
    await see(".gist", "Rebased.");
    await look("preset-replayed");
    await page.locator(".facts dd a").click();
    await see(".answer code", "bots");
    await see(".story .event", "replay");
    assert.equal(await page.locator(".story .job").count(), 0);
  },

  async "under a batch, each event tells how the batch ended, and can mend it"() {
    gateway.crm.status = 422;
    await visit("Events");
    await field("Outcome").selectOption("fired");
    await gateway.send("stock", { item: "cup", title: "First of two" });
    await gateway.send("uptime", { up: true });
    await gateway.send("support", { priority: "urgent", text: "A later event" });
    await row("A later event").waitFor();
    await gateway.send("stock", { item: "jug", title: "Second of two" });
    await click(row("First of two", "failed"));
    await see(".answer.bad", "422");
    await look("batch-failed");
    gateway.crm.status = 200;
    await press("Retry", page.locator(".story .job"));
    await see(".answer.good", "in a batch of 2");
    await replay();
    await see(".answer", "holds it for later");
    await look("batch-replayed");
  },

  async "in a flow, the story names the step that failed, and the flow goes on from there"() {
    gateway.crm.status = 422;
    await gateway.send("refunds", { order: 17, title: "Order 17" });
    await visit("Events");
    await click(row("Order 17", "failed"));
    await see(".answer.bad", "The flow of refund is dead");
    await see(".step .notice", "422");
    await look("flow-dead");
    gateway.crm.status = 200;
    await press("Retry", page.locator(".story [data-flow]"));
    await see(".story .step", "Refunded 17");
    await see(".answer.good");
    await replay();
    await see(".story .step", "Refunded 17");
    assert.equal(await page.locator(".story [data-flow]").count(), 1);
    await look("flow-replayed");
  },

  async "dead jobs come in pages, hold still under the pointer, and are retried in their order"() {
    const rows = Array.from({ length: 110 }, (_, at) => at);
    gateway.crm.status = 422;
    await gateway.send("import", { rows });
    await page.goto(`${gateway.url}/inspector/#/queue?state=dead`);
    await see(".tabs [aria-current] .tally", "110");
    await see("a", "Older");
    await page.getByRole("link", { name: "Older" }).click();
    await see("a", "Newest");
    const jobs = page.locator("[data-job]");
    assert.equal(await jobs.count(), 10);
    await look("queue-older");

    const dismiss = await buttonIn(jobs.first(), "Dismiss").boundingBox();
    await page.mouse.click(dismiss.x + 5, dismiss.y + 5);
    await see(".job.changed");
    await see("#dead", "109");
    await page.mouse.click(dismiss.x + 5, dismiss.y + 5);
    assert.equal(await jobs.count(), 10);
    await page.mouse.move(0, 0);
    await gone(".job.changed");
    assert.equal(await jobs.count(), 9);

    Object.assign(gateway.crm, { status: 200, bodies: [] });
    await pressAndConfirm("Retry all dead jobs");
    await see("#toast", "109 jobs retried.");
    while (gateway.crm.bodies.length < 109) await page.waitForTimeout(50);
    assert.deepEqual(gateway.crm.bodies.map(Number), rows.toSpliced(9, 1));
  },

  async "the banner has warnings, and a refused save's problems before them"() {
    await saveRules("warned.yaml", "rules: [{ match: { event: 'custom:never' }, actions: [] }]");
    await page.locator("#banner summary", { hasText: "1 warning" }).click();
    await see("#banner pre", "no rule emits");
    await saveRules("typo.yaml", "rules: [{ macth: {} }, { mtach: {} }]");
    await see("#banner", "The last reload was refused");
    assert.match(
      await page.locator("#banner pre").innerText(),
      /^error: .*macth.*\nerror: .*mtach.*\nwarning: .*emits/,
    );
    await look("banner");
    await saveRules("typo.yaml", null);
    await saveRules("warned.yaml", null);
    await gone("#banner .notice");
  },

  async "the playground takes the results of steps"() {
    await visit("Playground");
    const steps = [
      { id: "page", http: { method: "GET", url: "https://example.com/" } },
      { send: { channel: "console", text: "Got {{@steps.page.title}}" } },
    ];
    await tryRules(JSON.stringify({ rules: [{ id: "fetch", steps }] }));
    await see(".answer", "Give the step's result");
    await page.getByLabel("Step results").fill('{"page": {"title": "a title"}}');
    await see(".facts dd", "Got a title");
    await page.getByLabel("Step results").fill("");
  },

  async "the playground starts from an event, and judges as you type"() {
    await visit("Events");
    await click(row("/github", "unmatched").first());
    await page.getByRole("link", { name: "Open in playground" }).click();
    await see("button", "Start a rule from this event");
    assert.match(await field("Rules").inputValue(), /"id":"fetch"/, "the draft is lost");
    await press("Start a rule from this event");
    await see(".answer", "Would fire my-rule");
    assert.match(await field("Payload").inputValue(), /acme\/shop/);
    assert.match(await page.getByLabel("Headers").inputValue(), /^x-github-event: workflow_run$/m);
    assert.match(await page.getByLabel("Headers").inputValue(), /^content-type: application\/json$/m);
    await page.getByText("As test").click();
    await see("pre.code", 'payload: {"action":"completed"}');
    await look("playground");
    const starter = await field("Rules").inputValue();
    await tryRules(starter.replace('action: "completed"', "workflow_run.conclusoin: cancelled"));
    await see(".verdict .found", "Did you mean payload.workflow_run.conclusion?");
    await look("playground-miss");
    await tryRules(starter.replace("match:", "macth:"));
    await see(".problem", "macth");
    await see(".gutter mark", "3");
    await look("playground-problem");
  },

  async "the playground runs no script, expands no variable and reads no file"() {
    const [script, marker, secret] = ["transform.mjs", "ran", "secret"].map((name) => join(gateway.home, name));
    const source = `import fs from "node:fs";
      fs.writeFileSync(${JSON.stringify(marker)}, "");
      export default () => ({ text: "from the " + "script" });`;
    await writeFile(script, source);
    const rule = (extra, text = "hello") =>
      JSON.stringify({ id: "probe", ...extra, actions: [{ send: { channel: "console", text } }] });

    assert.doesNotMatch(await tryRules(`rules: [${rule({ transform: { module: script } })}]`), /from the script/);
    assert.ok(!existsSync(marker));

    // A condition is expanded at load, and a miss would print what it wanted.
    for (const extra of [{}, { match: { payload: { action: "${HOME}" } } }]) {
      assert.ok(!(await tryRules(`rules: [${rule(extra, "${HOME}")}]`)).includes(gateway.home));
    }

    const verify = JSON.stringify({ scheme: "github", secret: { file: secret } });
    const signed = `endpoints: { github: { verify: ${verify} } }\nrules: [${rule({})}]`;
    const verdict = async (rules) => ({ ...JSON.parse(await tryRules(rules)), test: null });
    const withoutFile = await verdict(signed);
    await writeFile(secret, "the-secret-in-the-file");
    assert.deepEqual(await verdict(`${signed}\n`), withoutFile, "the answer depends on the file");
  },

  async "a session that has ended says how to sign in again"() {
    await page.context().clearCookies();
    await see("main", "openclaw dashboard");
    await look("signed-out");
    const unexpected = complaints.splice(0).filter((complaint) => !complaint.includes("401"));
    assert.deepEqual(unexpected, []);
  },
};

try {
  gateway = await startGateway(resolve(positionals[0]), (prompt) =>
    prompt.includes("onerror") ? `Said: ${HTML}` : DIAGNOSIS,
  );
  browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
  page = await browser.newPage({ viewport: DESKTOP, locale: "en-GB", reducedMotion: "reduce" });
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(error.stack));
  await page.addInitScript(() =>
    addEventListener("securitypolicyviolation", (event) => console.error(`CSP: ${event.violatedDirective}`)),
  );
  for (const [name, step] of Object.entries(steps)) {
    console.log(`inspector: ${name}`);
    await step();
    assert.deepEqual(complaints, []);
  }
  console.log("inspector: ok");
} catch (error) {
  process.exitCode = 1;
  const shown = await page?.innerText("body").catch(() => "");
  console.error([error.stack, ...complaints, "The page:", shown, "The log:", ...(gateway?.log ?? [])].join("\n"));
} finally {
  await browser?.close();
  await gateway?.stop();
}
