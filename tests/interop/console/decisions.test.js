// Finding a call, and reading why it was refused.

import assert from "node:assert/strict";
import { test } from "node:test";

import { open } from "./browser.js";

const ROWS = "#decision-rows tr";

test("decisions arrive live, are charted, and can be filtered and paused", async (t) => {
  const { gateway, page, shows, type } = await open(t);
  const allowed = await gateway.call("expenses", "invoices", { part: { text: "a\u202eb" } });
  await gateway.call("batch", "research");
  await gateway.call(null, "invoices");
  await shows("#traffic-total", "3 calls");
  await shows("#refusals-total", "2 denied");
  assert.equal(await page.locator("#traffic rect.allow").count(), 1);

  await page.selectOption("#filter-decision", "deny");
  await type("#filter-text", "batch");
  assert.match(await page.innerText(ROWS), /research.*forbidden/s);
  await page.selectOption("#filter-decision", "");
  await type("#filter-text", allowed);
  await shows(ROWS, /rule finance.*hidden characters removed: 1/);

  await type("#filter-text", "");
  await page.click("#pause");
  await gateway.call("batch", "invoices");
  await shows("#decisions-state", "paused, 1 newer");
  assert.equal(await page.getByText("batch-submits").count(), 0);
  await page.click("#pause");
  await shows(ROWS, "batch-submits");
});

test("a refusal outlasts thousands of allowed calls, and the search says how far it reached", async (t) => {
  const { gateway, page, shows, type } = await open(t);
  await shows("#reach", /every record since the start, at \d\d:\d\d:\d\d UTC/);
  const [early, refused] = [await gateway.call("portal", "research"), await gateway.call("batch", "research")];
  // A long name makes a long record, so that fewer calls fill the memory.
  const flood = async () => {
    for (let n = 0; n < 100; n++) await gateway.call("portal", "invoices", { user: "é".repeat(128) });
  };
  const isKept = async () => (await (await fetch(`${gateway.admin}/api/records?text=${early}`)).text()).includes(early);
  // Only so much is kept each second, so a faster machine needs more calls.
  let calls = 2;
  for (; calls < 2000 || (await isKept()); calls += 800) {
    assert.ok(calls < 50_000, "the first call is never forgotten");
    await Promise.all(Array.from({ length: 8 }, flood));
  }
  await shows("#traffic-total", `${calls.toLocaleString("en")} calls`);
  await page.reload();
  await shows("#decisions-count", "The latest 50. Older records match too.");
  await page.click("#more-decisions");
  await shows("#decisions-count", "The latest 200.");

  await type("#filter-text", refused);
  await shows(ROWS, /batch.*forbidden/);
  await type("#filter-text", early);
  await shows(ROWS, "None of the records that were searched matches");
  await shows("#reach", /all refusals since the start.*all allowed calls since \d\d:\d\d:\d\d UTC/);
  await shows("#reach code", new RegExp(`^a2a-gate audit show ${early} /.*/audit.jsonl$`));
});

test("an opened record closes when the search changes", async (t) => {
  const { gateway, page, shows, type } = await open(t);
  const id = await gateway.call("batch", "research");
  await gateway.call("expenses", "invoices");
  await page.locator(ROWS, { hasText: "forbidden" }).click();
  await shows("#record", id);
  await page.click("#explain-record");
  await shows("#explanation", "batch may not use send on research");
  await type("#filter-text", "expenses");
  assert.equal(await page.locator("#record").count(), 0);
});

test("a refusal by a limit or a contract names that, and not the rule that allowed the call", async (t) => {
  const { gateway, page, shows } = await open(t);
  for (let n = 0; n < 4; n++) await gateway.call("batch", "invoices");
  await gateway.call("expenses", "invoices", { part: { data: { amount: 1 } } });
  await shows(ROWS, "rate_limited by batch-is-slow");
  await shows(ROWS, "input_contract by input");
  const refusals = await page.locator(ROWS, { has: page.locator(".badge.deny") }).allInnerTexts();
  assert.doesNotMatch(refusals.join(), /batch-submits|finance/);
  await page.locator(ROWS, { hasText: "rate_limited" }).click();
  await shows("#record", "batch-submits allowed the call");
});

test("a selection and the focus survive while calls arrive", async (t) => {
  const { gateway, page, shows, refreshes } = await open(t);
  await gateway.call("batch", "research");
  await shows(ROWS, "forbidden");
  for (const selector of [`${ROWS} .why`, "#agent-rows tr", "#identity", "#figures dd", "#grid-rows tr", "#reach"]) {
    await page.locator(selector).first().selectText();
    const selected = () => page.evaluate(() => String(getSelection()));
    const before = await selected();
    await gateway.call("expenses", "invoices");
    await refreshes();
    assert.ok(before && before === (await selected()), selector);
  }
  for (const selector of [`${ROWS} button`, "#grid-rows button"]) {
    const button = await page.locator(selector).first().elementHandle();
    await button?.focus();
    await gateway.call("expenses", "invoices");
    await refreshes();
    assert.ok(await button?.evaluate((it) => it === document.activeElement), selector);
  }
});

test("a record can be found, opened and closed with the keyboard", async (t) => {
  const { gateway, page, shows } = await open(t);
  const older = await gateway.call("batch", "research");
  await shows(ROWS, "forbidden");
  await gateway.call("batch", "invoices");
  await gateway.call("expenses", "invoices");
  await shows(ROWS, "expenses");
  await page.keyboard.type("/batch");
  await page.locator(ROWS, { hasText: "expenses" }).waitFor({ state: "detached" });
  for (const key of ["Tab", "Tab", "Tab", "ArrowDown", "Enter"]) await page.keyboard.press(key);
  await shows("#record", older);
  await page.keyboard.press("Escape");
  assert.equal(await page.locator("#record").count(), 0);
});
