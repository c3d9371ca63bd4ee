import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { Gate, finish, inspect, sees } from "./stage.mjs";

const gate = await Gate.with({});
const page = await gate.visit(gate.admin);
finish();

const headers = { authorization: `Bearer ${await gate.token("reader", "agent")}` };
async function search(args, run) {
  const body = JSON.stringify({ tool: "search_docs", args, run });
  assert.ok((await (await fetch(`${gate.url}/v1/authorize`, { method: "POST", headers, body })).json()).proceed);
}
await search({ query: "needle", topic: "hay" });
// More than one request for an argument reads. They all have the value, so the index cannot narrow them.
await Promise.all(Array.from({ length: 32 }, async (_, lane) => {
  for (let call = 0; call < 320; call++) await search({ query: "hay" }, lane < 20 && call < 250 ? "long" : undefined);
}));

test("a search by argument shows its progress, and goes on until it has a match", async () => {
  let release;
  const held = new Promise((resolve) => (release = resolve));
  await page.route(/before=/, (route) => held.then(() => route.continue()));
  await page.goto(`${gate.url}/incidents?arg=topic=hay`);
  await sees(page, "No match so far");
  assert.ok((await page.getByRole("progressbar").evaluate((bar) => bar.position)) > 0.9);
  await inspect(page, "searching");
  release();
  await page.locator("tbody tr").waitFor();
  assert.equal(await page.locator("tbody tr").count(), 1);
  await page.unrouteAll();
});

test("or until it has read everything", async () => {
  await page.goto(`${gate.url}/incidents?arg=nowhere=hay`);
  await sees(page, "No entry matches");
});

test("a value that one call has is soon found on the first page", { timeout: 90_000 }, async () => {
  while ((await gate.ask(gate.admin, "entries?arg==needle&newest_first=true")).entries.length === 0) await setTimeout(100);
  await page.goto(`${gate.url}/incidents?arg=needle`);
  assert.equal(await page.locator("tbody tr").count(), 1);
});

test("a replay shows how far it has come", async () => {
  await page.goto(`${gate.url}/replay`);
  await page.locator("progress").evaluate((bar) => {
    window.shown = [];
    new MutationObserver(() => bar.hidden || shown.push(bar.position)).observe(bar, { attributeFilter: ["value"] });
  });
  await page.getByRole("button", { name: "Replay" }).click();
  await sees(page, "Judged 10,241 calls");
  assert.ok(await page.evaluate(() => shown.some((position) => position > 0 && position < 1)));
});

test("a run of 5,000 calls is drawn in pages, to its end", async () => {
  await page.goto(`${gate.url}/incidents/run?run=long`);
  assert.equal(await page.locator("tbody tr").count(), 200);
  await page.goto(`${gate.url}/incidents/run?run=long&page=25`);
  assert.equal(await page.locator("tbody tr").count(), 200);
  await page.locator("tbody tr a").last().click();
  await sees(page, "What each layer found");
});
