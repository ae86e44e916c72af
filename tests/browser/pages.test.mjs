// Tests of the console's pages, in Chromium.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { SETTINGS, audit, inBrowser, scenario, sees } from "./harness.mjs";

inBrowser();

const rows = (count, cost) => "sku,Cost\n" + Array.from({ length: count }, (_, at) => `p${100 + at},${cost}\n`).join("");

scenario("the overview goes from empty to saying what is wrong", async ({ dev, page, open }) => {
  await page.goto(dev.url);
  await sees(page, "Nothing has been sent yet");
  await audit(page);
  await dev.load("sku,Cost\na,1\nb,cheap\n");
  await dev.post("[{", "", "application/json");
  await open("/console");
  for (const words of ["1 dataset needs a look", "Rejected rows wait", "1 written", "wrong_type", "invalid_json"]) await sees(page, words);
  assert.equal(await page.locator(".chart rect.rejected").count(), 1);
  await audit(page);
});

scenario("requests are filtered and paged, and found by their id", async ({ dev, page, open }) => {
  await open("");
  await sees(page, "No requests yet");
  const bad = await dev.post("sku,Cost\nb,cheap\n");
  for (let at = 0; at < 55; at++) await dev.post(rows(1, at));
  dev.forebay("process");
  await open("");
  const listed = page.locator("#requests tbody tr");
  assert.equal(await listed.count(), 50);
  await audit(page);
  await page.getByText("Next page").click();
  await page.waitForURL(/before=/);
  assert.equal(await listed.count(), 6);
  await page.getByLabel("Status").selectOption("completed_with_errors");
  await page.getByRole("button", { name: "Filter" }).click();
  await page.waitForURL(/status=/);
  assert.deepEqual(await listed.evaluateAll((all) => all.map((row) => row.id)), [`request-${bad}`]);
  await page.getByLabel("Request id").fill(bad);
  await page.keyboard.press("Enter");
  await page.waitForURL(`**/console/datasets/shop/requests/${bad}`);
});

scenario("a request shows its bad cells, warnings and error file, and errors are grouped", async ({ dev, page, open }) => {
  await dev.load("sku,Cost\nz,dear\n");
  const id = await dev.load(rows(60, "cheap") + "=1+1,x\nok,1\nok,2\n");
  await open(`/requests/${id}`);
  assert.deepEqual(await page.locator("#row-0 .value").allTextContents(), ["p100", "Wrong: cheap"]);
  await audit(page);
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Error file, CSV").click()]);
  assert.match(readFileSync(await download.path(), "utf8"), /\r\n'=1\+1,x,62,/);
  await page.getByText("Next page").click();
  await sees(page, "Line 62");
  await sees(page, "the row on line 64 has the same key");

  const changes = await dev.load('[{"sku": "ok", "Cost": 3}, {"sku": "ok", "Cost": 4}]', "", "application/json");
  await open(`/requests/${changes}`);
  await sees(page, "repeated_key");
  const stopped = await dev.load("sku,Cost (EUR)\nok,5\n");
  await open(`/requests/${stopped}`);
  await sees(page, "--allow missing_column");
  await audit(page);

  await open("/errors");
  assert.equal(await page.locator("#code-wrong_type .badge").textContent(), "62");
  assert.equal(await page.locator("#code-wrong_type tbody a").count(), 2);
  await audit(page);
});

scenario("items are browsed, and a key is explained", async ({ dev, page, open }) => {
  await dev.load(rows(60, 1));
  await dev.load("sku,Cost\np150,12345678901234567890.5\n", "param.rev=2");
  await open("/items");
  await audit(page);
  await page.getByText("Next page").click();
  await sees(page, "12345678901234567890.5");
  await page.getByText("Explain").first().click();
  await sees(page, "line 2, version 2");
  await page.getByLabel("With its history").check();
  await page.getByRole("button", { name: "Look up" }).click();
  await sees(page, "has a higher version", "#history");
  await audit(page);
  await open("/key?f.sk=a&f.typo=b");
  await sees(page, "is no part of the key");
});

scenario("pasted text and a dropped file are tried, and only then sent", async ({ dev, page, open }) => {
  const attempt = () => page.getByRole("button", { name: "Try, storing nothing" }).click();
  await open("/try");
  await page.getByLabel("Paste JSON").fill("[{");
  await attempt();
  await sees(page, "It would be refused");
  await page.getByLabel("Paste JSON").fill('[{"sku":"a","Cost":1},{"sku":"b","Cost":"x"}]');
  await attempt();
  await sees(page, "2 records, of which 1 would be rejected");
  await audit(page);
  await page.getByLabel("Paste JSON").press("x");
  assert.equal(await page.getByText("Send it").count(), 0);

  await page.evaluate(`{
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array([...new TextEncoder().encode("sku,Cost\\n"), 0xe9, 44, 55])], "a.csv"));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
  }`);
  await sees(page, "Using the file a.csv");
  await page.getByLabel("charset").fill("windows-1252");
  await attempt();
  await sees(page, "1 record, of which 0");
  assert.deepEqual(dev.forebay("requests").requests, []);
  await page.getByText("Send it").click();
  await sees(page, "pending", "#state");
  dev.forebay("process");
  await sees(page, "completed", "#state");
  assert.equal(dev.price("é"), 7);

  await open("/try");
  await page.getByLabel("Paste JSON").fill('{"sku":"a","Cost":1}');
  await page.getByLabel("As a snapshot").check();
  await attempt();
  await sees(page, "it would remove 1 item, add 1 and change 0");

  dev.save(SETTINGS.replace('"number", from', '"nmber", from'));
  await open("/try");
  await sees(page, "forebay.toml:8");
  await audit(page);
});

scenario("markup and control characters are shown as they are", async ({ dev, page, open }) => {
  const markup = `<img src=x onerror=alert(1)>"'&amp;</td><script>alert(2)</script>`;
  const [sent, shown] = [`${markup}\u001b[2J\u202e\n`, `${markup}\\u{1b}[2J\\u{202e}\\n`];
  const body = JSON.stringify([{ sku: `${sent}.`, Cost: 1, [sent]: `\0${sent}` }, { sku: "b", Cost: sent, [sent]: sent }]);
  const name = sent.replaceAll("/", "|");
  dev.drop(`shop/default/${name}.json`, body);
  dev.drop(`nowhere/${name}`, "x");
  await new Promise((done) => setTimeout(done, 1500));
  dev.forebay("process");
  const [{ requestId }] = dev.forebay("requests").requests;
  const check = async (words) => {
    assert.ok((await page.locator("main").textContent()).includes(words), page.url());
    assert.equal(await page.locator("main img, main script").count(), 0);
  };

  for (const route of ["/console", "", `/requests/${requestId}`]) {
    await open(route);
    await check(shown.replaceAll("/", "|"));
  }
  assert.deepEqual(await page.locator("#rows .own").allTextContents(), ["sku", "Cost", shown]);
  await audit(page);
  await open("/errors");
  await check("<img src=x onerror=alert(1)>");
  await open("/try");
  await page.getByLabel("Paste JSON").fill(body + "\n");
  await page.getByRole("button", { name: "Try, storing nothing" }).click();
  await sees(page, "2 records");
  await check(`\\u{0}${shown}`);
  assert.equal(await page.getByLabel("Paste JSON").inputValue(), body + "\n");
  await open("/items");
  await check(`\\u{0}${shown}`);
  await page.getByText("Explain").click();
  await sees(page, "Written by");
  await check(shown);
  await page.getByRole("button", { name: "Reset…" }).click();
  await sees(page, "It would touch 1 item");
  await check(shown);
});

scenario("a page keeps current and keeps the reader's place, but only while someone looks", async ({ dev, page, open }) => {
  for (let at = 0; at < 30; at++) await dev.post(rows(1, at));
  let fetches = 0;
  page.on("request", (request) => (fetches += request.resourceType() === "fetch"));
  await page.clock.install();
  await open("");
  await page.getByLabel("Request id").fill("half typed");
  const link = page.locator("#requests tbody a").last();
  await link.focus();
  const [focused, { y }] = [await link.getAttribute("title"), await link.boundingBox()];
  const id = await dev.post(rows(1, 99));
  await page.clock.fastForward(6000);
  await page.locator(`#request-${id}`).waitFor({ state: "attached" });
  assert.equal(await page.evaluate("document.activeElement.title"), focused);
  assert.ok(Math.abs((await link.boundingBox()).y - y) < 2);
  assert.equal(await page.getByLabel("Request id").inputValue(), "half typed");

  const setHidden = (value) => page.evaluate(`Object.defineProperty(document, "hidden", { value: ${value}, configurable: true })`);
  await setHidden(true);
  fetches = 0;
  await page.clock.runFor(60_000);
  await page.clock.fastForward(300_000);
  await setHidden(false);
  await page.clock.runFor(60_000);
  await sees(page, "while you are away", "#status");
  assert.equal(fetches, 0);

  await dev.stopServers();
  await page.mouse.move(5, 5);
  await sees(page, "does not answer", "#status");
});

scenario("a missing page says what to do, and the keyboard reaches the content", async ({ dev, page, open }) => {
  await dev.load(rows(1, 1));
  for (const route of ["/requests/019ca90e-2f01-7a3c-8d21-6f0b5c1e9a47", "/console/datasets/gone", "/console/nowhere"]) {
    assert.equal((await open(route)).status(), 404);
    await sees(page, "Go to the overview");
  }
  await audit(page);
  await open("/console");
  for (const key of ["Tab", "Enter", "Tab", "Tab", "Enter"]) await page.keyboard.press(key);
  await page.waitForURL("**/datasets/shop");
});

scenario("the command's console admits the browser, and read-only has no repair", async ({ dev, page }) => {
  const id = await dev.load("sku,Cost\nb,cheap\n");
  await page.goto((await dev.serve("console", "--read-only")).url);
  await page.getByRole("link", { name: "shop", exact: true }).click();
  await page.locator(`#request-${id} a`).click();
  await sees(page, "cheap");
  assert.equal(await page.locator("form[method=post], a[href$=repairs]").count(), 0);
});
