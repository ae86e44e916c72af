// Tests of the console's repairs, in Chromium.
import assert from "node:assert/strict";

import { SETTINGS, audit, inBrowser, scenario, sees } from "./harness.mjs";

inBrowser();

/**
 * Previews a repair, checks that `stored()` has not changed, confirms the repair, and returns
 * `stored()`.
 */
async function repair(page, name, preview, stored) {
  const before = stored();
  await page.getByRole("button", { name: `${name}…`, exact: true }).click();
  await sees(page, preview, "#effect");
  assert.deepEqual(stored(), before);
  await page.locator("#confirm").click();
  await sees(page, /^done$/, "#stage");
  return stored();
}

scenario("a dataset is paused and resumed, and a request is processed", async ({ dev, page, open }) => {
  const isPaused = () => dev.forebay("status").datasets[0].paused;
  await open("/repairs");
  await audit(page);
  assert.equal(await repair(page, "Pause", "would be paused", isPaused), true);
  const id = await dev.post("sku,Cost\na,1\n");
  await open("");
  assert.equal(await repair(page, "Resume", "would be resumed", isPaused), false);
  await open(`/requests/${id}`);
  assert.equal(await repair(page, "Process", "would touch 1 request", () => dev.price("a")), 1);
  await audit(page);
});

scenario("a retry writes the rows that failed", async ({ dev, page, open }) => {
  await dev.stopServers();
  await dev.start(SETTINGS, "--fail-writes", "60");
  const id = await dev.load("sku,Cost\n" + Array.from({ length: 40 }, (_, at) => `p${at},1\n`).join(""));
  await dev.stopServers();
  await dev.start(SETTINGS);
  const failed = dev.forebay("status", id).rows.retrying;
  await open(`/requests/${id}`);
  assert.equal(await repair(page, "Retry", `would touch ${failed} rows`, () => dev.forebay("status", id).status), "completed");
});

scenario("a long repair shows its progress", async ({ dev, page, open }) => {
  dev.save(`${SETTINGS}max_writes_per_second = 5\n`);
  await dev.post("sku,Cost\n" + Array.from({ length: 25 }, (_, at) => `p${at},1\n`).join(""));
  await open("/repairs");
  await page.getByRole("button", { name: "Process…" }).click();
  await page.locator("#confirm").click();
  await sees(page, "It goes on if you leave", "#effect");
  await sees(page, "touched 1 request and 25 rows", "#effect");
  await open("/repairs");
  await sees(page, "Started here");
});

scenario("rejected rows are redriven and discarded by their error code", async ({ dev, page, open }) => {
  await dev.load('[{"sku":"a","Cost":"1,5"},{"Cost":2}]', "", "application/json");
  dev.save(`${SETTINGS}decimal_separator = ","\n`);
  await open("/errors");
  await page.locator("#code-missing_field").getByText("Discard…").click();
  await sees(page, "would touch 1 row");
  await audit(page);
  await page.locator("#confirm").click();
  await sees(page, /^done$/, "#stage");
  assert.deepEqual(dev.forebay("status").datasets[0].codes, { ambiguous_value: 1 });
  await open("/errors");
  assert.equal(await repair(page, "Redrive", "would touch 1 row", () => dev.price("a")), 1.5);
});

scenario("cancel, reset and replay repair a frozen price", async ({ dev, page, open }) => {
  const wrong = await dev.load("sku,Cost\na,10\n", "param.rev=9000");
  await dev.load("sku,Cost\na,12\n", "param.rev=2");
  await open(`/requests/${wrong}`);
  assert.equal(await repair(page, "Cancel", "would be cancelled", () => dev.forebay("status", wrong).cancelled), true);
  await open("/key?f.sku=a");
  assert.equal(await repair(page, "Reset", "would touch 1 item", () => dev.forebay("explain", "sku=a").writtenBy.reset), true);
  await open("/repairs");
  assert.equal(await repair(page, "Replay", "Left out as cancelled", () => dev.forebay("status").datasets[0].backlog), 1);
  dev.forebay("process");
  assert.equal(dev.price("a"), 12);
});

scenario("a held snapshot is let through, and a scope is reset", async ({ dev, page, open }) => {
  await dev.load("sku,Cost\n" + Array.from({ length: 30 }, (_, at) => `p${at},1\n`).join(""), "snapshot=true");
  const held = await dev.load("sku,Cost\np0,1\n", "snapshot=true");
  await open(`/requests/${held}`);
  await sees(page, "held", "#state");
  await audit(page);
  assert.equal(await repair(page, "Let through", "would touch 1 request", () => dev.forebay("status").datasets[0].backlog), 1);
  dev.forebay("process");
  assert.equal(dev.price("p1"), undefined);
  await open("/repairs");
  assert.equal(await repair(page, "Reset scope", "and a snapshot's watermark", () => dev.forebay("explain", "sku=p0").snapshot), null);
});

scenario("a repair keeps to what its preview showed", async ({ dev, page, open }) => {
  const id = await dev.load("sku,Cost\na,x\n");
  await open("/repairs");
  await page.getByRole("button", { name: "Discard…" }).click();
  await sees(page, "would touch 1 row");
  await dev.load("sku,Cost\nb,x\nc,x\n");
  await page.locator("#confirm").click();
  await sees(page, "has touched 1 row");

  await open("/repairs");
  await page.getByRole("button", { name: "Discard…" }).click();
  await sees(page, "would touch 2 rows");
  dev.save(SETTINGS + SETTINGS.replace("shop", "other").replace('"all"', '"other"'));
  await page.locator("#confirm").click();
  await sees(page, "settings have changed");

  const ask = (dataset, form) => page.request.post(`${dev.url}/console/datasets/${dataset}/repairs`, { form, headers: { origin: dev.url } });
  assert.equal((await ask("other", { repair: "Cancel", request: id })).status(), 404);
  assert.equal((await ask("shop", { repair: "Let through", request: id })).status(), 400);
  assert.equal((await ask("shop", { repair: "Discard", since: "9999-12-31T23:59" })).status(), 400);
  assert.equal(dev.forebay("status").datasets[1].rejected, 2);
});

scenario("an undo shows old and new values, restores them, and is final", async ({ dev, page, open }) => {
  await dev.load("sku,Cost\na,10\n");
  const wrong = await dev.load("sku,Cost\na,99\nb,99\n", "param.rev=9000");
  await open(`/requests/${wrong}`);
  assert.deepEqual(await repair(page, "Undo", "price: 99 → 10", () => [dev.price("a"), dev.price("b")]), [10, undefined]);
  await audit(page);
  await open(`/requests/${wrong}`);
  await sees(page, "undone", "#state");
  assert.equal(await page.getByRole("button", { name: "Replay…" }).count(), 0);
});
