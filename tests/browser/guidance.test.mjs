// Tests that the console says what is so, and leads on from wherever a user gets stuck.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";

import { SETTINGS, audit, inBrowser, scenario, sees } from "./harness.mjs";

inBrowser();

const rows = (count) => "sku,Cost\n" + Array.from({ length: count }, (_, at) => `p${at},1\n`).join("");
const button = (page, name) => page.getByRole("button", { name, exact: true });
const attempt = (page) => button(page, "Try, storing nothing").click();

scenario("the first page has a line that works, and a link to Try", async ({ dev, page }) => {
  await dev.stopServers();
  rmSync(join(dev.folder, "config"), { recursive: true });
  await page.goto((await dev.serve("dev", "--interval", "1")).url);
  assert.match(await page.getByText("try some records").getAttribute("href"), /\/try$/);
  execFileSync("sh", ["-c", await page.locator(".command").textContent()], { env: { PATH: process.env.PATH }, stdio: "ignore" });
  await sees(page, "1 written");
  await sees(page, "All is well");
});

scenario("one sender's many errors hide no held snapshot, and a partial list says so", async ({ dev, page, open }) => {
  const sender = (name) => `[senders.${name}]\ndatasets = ["shop"]\ntoken_sha256 = ["${createHash("sha256").update(name).digest("hex")}"]\n`;
  dev.save(`${SETTINGS.replace('"default"', '"zeta"')}shared_keys = true\n${sender("acme")}${sender("zeta")}`);
  const postAs = (token, body, query) => dev.post(body, query, "text/csv", { authorization: `Bearer ${token}` });
  await postAs("zeta", rows(30), "snapshot=true");
  dev.forebay("process");
  // The console reads 300 set-aside objects in a row, in the order of their senders' names.
  for (let at = 0; at < 301; at++) await postAs("acme", `sku,Cost\nq${at},x\n`);
  const held = await postAs("zeta", rows(1), "snapshot=true");
  dev.forebay("process");
  await open("/console");
  await sees(page, "1 request unreadable or held");
  await sees(page, "too_many_deletes", ".ranking");
  await open("?code=too_many_deletes");
  await sees(page, "held", `#request-${held}`);
  await sees(page, "some are missing");
});

scenario("a cancelled request needs no repair, and a redrive warns of overriding it", async ({ dev, page, open }) => {
  const id = await dev.post(rows(1));
  dev.forebay("cancel", "--request", id, "--yes");
  await open("/console");
  await sees(page, "All is well");
  for (const name of ["Redrive…", "Replay…"]) {
    await open(`/requests/${id}`);
    await button(page, name).click();
    await sees(page, "This overrides the cancellation");
  }
});

scenario("what is discarded says so, and offers no repair that does nothing", async ({ dev, page, open }) => {
  await dev.load(rows(30), "snapshot=true");
  const ids = [await dev.load(rows(1), "snapshot=true"), await dev.load("sku,Cost\na,x\n")];
  await open("/repairs");
  assert.deepEqual(await page.locator("form:has([value=Discard]) [name=code] option").allTextContents(), ["any", "too_many_deletes", "wrong_type"]);
  dev.forebay("discard", "--yes");
  for (const id of ids) {
    await open(`/requests/${id}`);
    await sees(page, "discarded", "#state");
    assert.equal(await page.getByRole("button", { name: /Redrive|Discard|Let through/ }).count(), 0);
  }
  await open("/repairs");
  await button(page, "Redrive…").click();
  await sees(page, "nothing to do", "#stage");
  assert.equal(await page.locator("#confirm").count(), 0);
});

scenario("a record of one-line JSON has its position, and its vain redrive is not called done", async ({ dev, page, open }) => {
  const id = await dev.load('[{"sku":"a","Cost":1},{"sku":"b","Cost":"x"}]', "", "application/json");
  await open(`/requests/${id}`);
  await sees(page, "Record 2, line 1", "#row-1");
  await button(page, "Redrive…").click();
  await page.locator("#confirm").click();
  await sees(page, "It has touched 1 row", "#effect");
  await sees(page, /It took [\d.]+ s/, "#effect");
  await sees(page, "partly done", "#stage");
});

scenario("an Explain link and its Reset name the item whose key has a time zone", async ({ dev, page, open }) => {
  const field = 'type = "timestamp", format = "%Y-%m-%d %H:%M", format_timezone = "Asia/Seoul", timezone = "UTC"';
  dev.save(`[datasets.shop]\ntable = "own"\nwrite = "replace"\npartition_key = { name = "at", value = "{at}" }\nfields.at = { ${field} }\n`);
  // The first item's key, if it were read as a time in UTC, would give the second item's key.
  await dev.load("at,name\n2026-03-01T01:02:00Z,early\n2026-03-01T10:02:00Z,late\n");
  await open("/items");
  await page.getByRole("row", { name: "early" }).getByText("Explain").click();
  await sees(page, "early", "#item");
  await button(page, "Reset…").click();
  await page.locator("#confirm").click();
  await sees(page, /^done$/, "#stage");
  assert.equal(dev.forebay("explain", "at=2026-03-01T01:02:00Z").writtenBy.reset, true);
});

scenario("refused posts and a blocked dataset show their causes", async ({ dev, page, open }) => {
  await dev.post("[{", "", "application/json");
  await open("/console");
  await sees(page, "Its latest post was refused as invalid_json");
  const ownTable = `${SETTINGS}table = "own"\nwrite = "replace"\n`;
  dev.save(ownTable);
  const id = await dev.post(rows(1));
  dev.save(ownTable.replace('name = "sk"', 'name = "other"'));
  await open(`/requests/${id}`);
  await sees(page, "the dataset is blocked");
});

scenario("a superseded row leads to what beat it, and from there to Undo", async ({ dev, page, open }) => {
  await dev.load("sku,Cost\na,99\n", "param.rev=9000");
  const beaten = await dev.load("sku,Cost\na,12\n", "param.rev=2");
  await open(`/requests/${beaten}?state=superseded`);
  await page.getByText("See what beat it").click();
  await sees(page, "version 9000");
  await button(page, "Reset…").click();
  await sees(page, "use Undo");
  await page.goBack();
  await button(page, "Undo…").click();
  await page.locator("#confirm").click();
  await sees(page, /It took [\d.]+ s/);
  assert.equal(dev.price("a"), 12);
});

scenario("a list fits a phone, finds a short id, and says whose requests it lacks", async ({ dev, page, open }) => {
  const id = await dev.load("sku,Cost\na,1\nb,x\n");
  await page.setViewportSize({ width: 390, height: 800 });
  for (const route of ["/console", ""]) {
    await open(route);
    await sees(page, "left the settings");
    const edges = await page.locator(".wrapping tbody tr > *").evaluateAll((all) => all.map((cell) => cell.getBoundingClientRect().right));
    assert.ok(edges.length >= 5 && Math.max(...edges) <= 390, `${route} ${edges}`);
  }
  await page.getByLabel("Request id").fill(await page.locator(`#request-${id} a`).textContent());
  await page.keyboard.press("Enter");
  await page.waitForURL(`**/requests/${id}`);
});

scenario("Try names records by position, and keeps its form", async ({ dev, page, open }) => {
  const body = '[{"sku":"a","Cost":1},{"sku":"b","Cost":"x"}]';
  await open("/try");
  await page.getByLabel("Paste JSON").fill(body);
  await page.getByText("Parameters and headers").click();
  await page.getByLabel("One a line").fill("rev 2");
  await attempt(page);
  await sees(page, "Write each parameter as", "details");
  assert.equal(await page.getByLabel("Paste JSON").inputValue(), body);
  await audit(page);
  await page.getByLabel("One a line").fill("rev=2");
  await attempt(page);
  await sees(page, "Record 2, line 1", "#result");
  assert.equal(await page.locator("#result .wrong").textContent(), "Wrong: x");
  await page.getByText("Send it").click();
  await sees(page, "pending", "#state");
  await page.goBack();
  await sees(page, "2 records", "#result");

  await page.locator("#picker").setInputFiles({ name: "large.csv", mimeType: "text/csv", buffer: Buffer.alloc(4_500_001) });
  await sees(page, "over 4.5 MB", "#chosen");
  assert.equal(await page.locator("#result").count(), 0);
  assert.equal(await page.evaluate("document.getElementById('trial').checkValidity()"), false);

  dev.save(SETTINGS.replace('"number", from', '"nmber", from'));
  await open("/try");
  await sees(page, "have a mistake", "#mistake");
  await page.getByLabel("Paste JSON").fill(body);
  dev.save(SETTINGS);
  await page.getByText("have a mistake").waitFor({ state: "detached" });
  assert.equal(await page.getByLabel("Paste JSON").inputValue(), body);
});

scenario("Try shows a snapshot's old and new values, and drops them for a second file", async ({ dev, page, open }) => {
  const choose = (name, text) => page.locator("#picker").setInputFiles({ name, mimeType: "text/csv", buffer: Buffer.from(text) });
  await dev.load("sku,Cost\na,10\n");
  await open("/try");
  await choose("first.csv", "sku,Cost\na,12\n");
  await sees(page, "first.csv", "#chosen");
  await page.getByLabel("As a snapshot").check();
  await attempt(page);
  await sees(page, "price: 10 → 12", "#result");
  await choose("second.csv", rows(2));
  await sees(page, "second.csv", "#chosen");
  assert.equal(await page.locator("#result").count(), 0);
});

scenario("another server on loopback is not sent the console's cookie", async ({ dev, page }) => {
  const cookies = [];
  const other = createServer((request, reply) => reply.end(`${cookies.push(request.headers.cookie)}`));
  await once(other.listen(0, "127.0.0.1"), "listening");
  try {
    await page.goto((await dev.serve("console")).url);
    await sees(page, "Datasets");
    await page.goto(`http://127.0.0.1:${other.address().port}/console`);
    assert.deepEqual([...new Set(cookies)], [undefined]);
  } finally {
    other.closeAllConnections();
    other.close();
  }
});
