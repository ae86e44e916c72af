// A seller on the upload page, and an owner on the console's pages for senders.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";

import { FOREBAY, audit, inBrowser, scenario, sees } from "./harness.mjs";

inBrowser();

const CATALOGUE = readFileSync(join(import.meta.dirname, "../../docs/examples/catalogue.toml"), "utf8");
const MARKUP = "<img src=x onerror=alert(1)>";

/** Runs Python's openpyxl on a workbook's only sheet, saves the workbook, and returns what was printed. */
function edit(path, code) {
  const script = `import openpyxl, sys\nbook = openpyxl.load_workbook(sys.argv[1])\nsheet = book.active\n${code}\nbook.save(sys.argv[1])`;
  return execFileSync(process.env.PYTHON ?? "python3", ["-c", script, path], { encoding: "utf8" }).trim();
}

/** Returns a seller's prices by SKU, as the table has them. */
function prices(dev, seller) {
  const script = `. .forebay/env; curl -sf --aws-sigv4 "aws:amz:$AWS_REGION:dynamodb" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" \
    -H "x-amz-target: DynamoDB_20120810.Scan" -H "content-type: application/x-amz-json-1.0" -d "$0" "$AWS_ENDPOINT_URL_DYNAMODB"`;
  const found = {};
  for (let start; start !== null; ) {
    const scan = JSON.stringify({ TableName: "forebay", ProjectionExpression: "pk, sku, price", ExclusiveStartKey: start });
    const page = JSON.parse(execFileSync("sh", ["-c", script, scan], { cwd: dev.folder, env: { PATH: process.env.PATH } }));
    for (const item of page.Items) if (item.pk.S === `SELLER#${seller}`) found[item.sku.S] = Number(item.price.N);
    start = page.LastEvaluatedKey ?? null;
  }
  return found;
}

async function download(dev, page, label) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: label }).press("Enter")]);
  const path = join(dev.folder, file.suggestedFilename());
  await file.saveAs(path);
  return path;
}

/** Sends the chosen file, and lets a run take it. */
async function send(dev, page) {
  await page.locator("#send").press("Enter");
  await sees(page, "Your file has arrived", "#result");
  dev.forebay("process");
}

async function apply(dev, page) {
  await page.getByRole("button", { name: "Apply it" }).press("Enter");
  await sees(page, "Your file has arrived", "#result");
  dev.forebay("process");
}

function addSeller(dev, name) {
  dev.save(CATALOGUE);
  dev.forebay("sender", "add", name, "--dataset", "products");
  return dev.forebay("sender", "link", name);
}

scenario("a seller fills in the blank workbook, corrects three rows, and then sends 50 MB", async ({ dev, page }) => {
  const link = addSeller(dev, "north");
  const seen = [];
  page.on("request", (request) => seen.push(request.url().split("#")[0], request.headers().referer ?? ""));
  await page.goto(link.url);
  await sees(page, "Your catalogue");
  assert.equal(page.url(), `${dev.url}/upload`);
  await page.getByText("The columns").click();
  await sees(page, "A date such as 31.03.2026");
  await audit(page);

  const workbook = await download(dev, page, "Download the blank workbook");
  assert.equal(edit(workbook, "print([cell.value for cell in sheet[1]])"), "['sku', 'Product name', 'price', 'In stock', 'category', 'updated']");
  edit(workbook, `for n in range(20): sheet.append([f"{n:03}", None if n == 5 else f"Mug {n}", {2: "${MARKUP}", 9: "cheap"}.get(n, n + 0.5), True, "Kitchen"])`);
  await page.locator("#file").setInputFiles({ name: `${MARKUP}.xlsx`, mimeType: "text/plain", buffer: readFileSync(workbook) });
  await sees(page, "3 rows of 20 must be corrected", "#sending");
  assert.deepEqual(await page.locator("#sending td:nth-child(-n+2)").allTextContents(), ["4", "price", "7", "Product name", "11", "price"]);
  await audit(page);
  await send(dev, page);
  await sees(page, "This file would remove nothing", "#result");
  assert.deepEqual(prices(dev, "north"), {});
  await apply(dev, page);
  await sees(page, "17 added or updated", "#result");
  await sees(page, `${MARKUP}.xlsx`, "#uploads");
  assert.equal(await page.locator("img").count(), 0);
  await audit(page);
  assert.equal(Object.keys(prices(dev, "north")).length, 17);

  const errors = await download(dev, page, "Download the rows to correct");
  assert.equal(edit(errors, "print(sheet['C2'].value, sheet['C2'].data_type); sheet['C2'] = 2.5; sheet['B3'] = 'Mug 5'; sheet['C4'] = 9.5"), `${MARKUP} s`);
  await page.locator("#file").setInputFiles(errors);
  await sees(page, "No problems in 3 rows", "#sending");
  await send(dev, page);
  await sees(page, "3 added or updated", "#result");
  const sku = (n) => String(n).padStart(3, "0");
  const expected = (first, end, cents) => Object.fromEntries(Array.from({ length: end - first }, (_, n) => [sku(first + n), first + n + cents]));
  assert.deepEqual(prices(dev, "north"), expected(0, 20, 0.5));

  const large = join(dev.folder, "all.csv");
  const lines = Array.from({ length: 10_000 }, (_, n) => `${sku(n + 2)};${"Mug ".repeat(1250)}${n};${n + 2},25;true;Kitchen;\n`);
  writeFileSync(large, `sku;Product name;price;In stock;category;updated\n${lines.join("")}`);
  assert.ok(readFileSync(large).length > 50e6);
  await page.locator("#file").setInputFiles(large);
  await sees(page, "cannot be checked beforehand", "#sending");
  await send(dev, page);
  // The question must survive a reload, because the count can take minutes.
  await page.reload();
  await page.getByRole("button", { name: "Needs your answer" }).press("Enter");
  await sees(page, "This file would remove 2 of your 20 products", "#result");
  await audit(page);
  assert.deepEqual(prices(dev, "north"), expected(0, 20, 0.5));
  await apply(dev, page);
  await sees(page, "10,000 added or updated2 removed", "#result");
  assert.deepEqual(prices(dev, "north"), expected(2, 10_002, 0.25));
  assert.deepEqual(seen.filter((url) => url.includes(link.token.slice(3, 30))), []);
});

scenario("a wrong file, a held file and a dead link each get a clear page", async ({ dev, page }) => {
  const link = addSeller(dev, "north");
  const choose = (text) => page.locator("#file").setInputFiles({ name: "list.csv", mimeType: "text/csv", buffer: Buffer.from(`sku;Product name;price;category\n${text}`, "latin1") });
  await page.goto(link.url);
  await choose("");
  await sees(page, "The file has no rows", "#sending");
  await choose("A;Café;1;x\n");
  await sees(page, "Save the file as an Excel workbook", "#sending");
  assert.equal(await page.locator("#send").count(), 0);

  await choose("A;a;1;x\nB;b;2;x\nC;c;3;x\n");
  await page.getByLabel("Only some of my products").check();
  await sees(page, "No problems in 3 rows", "#sending");
  await send(dev, page);
  await sees(page, "3 added or updated", "#result");
  await page.getByLabel("All my products").check();
  await choose("A;a;1;x\n");
  await send(dev, page);
  await sees(page, "Nothing was changed, because this file would remove 2 of your 3 products", "#result");
  await audit(page);
  assert.deepEqual(prices(dev, "north"), { A: 1, B: 2, C: 3 });

  const diff = (...words) => spawnSync(FOREBAY, ["diff", "list.csv", ...words], dev.options);
  writeFileSync(join(dev.folder, "list.csv"), "sku;Product name;price;category\nA;a;1;x\n");
  assert.match(diff("--sender", "north").stdout, /2 removed/);
  assert.match(diff("--sender", "North").stderr, /there is no sender `North`/);
  assert.match(diff().stderr, /name the sender with --sender; /);

  await page.goto(dev.forebay("sender", "link", "acme").url);
  await sees(page, "You have sent nothing yet", "#uploads");
  await page.goto(dev.forebay("sender", "link", "north", "--expires", "0s").url);
  await sees(page, "This link no longer works");
  await audit(page);
});

scenario("dev prints a link that works, and only an allowed page can call the API", async ({ dev, page }) => {
  const site = createServer((_, reply) => reply.end("<title>A shop</title>")).listen(0, "127.0.0.1");
  await once(site, "listening");
  try {
    await dev.stopServers();
    dev.save(CATALOGUE.replace("https://sellers.example.com", `http://shop.localhost:${site.address().port}`));
    const { url, upload } = await dev.serve("dev", "--no-schedule");
    await page.goto(upload);
    await sees(page, "acme", "header");

    const other = await page.context().newPage();
    for (const [host, expected] of [["shop", "acme"], ["other", "blocked"]]) {
      await other.goto(`http://${host}.localhost:${site.address().port}`);
      const ask = ([url, token]) => fetch(`${url}/v1/sender`, { headers: { authorization: `Bearer ${token}` } }).then(async (reply) => (await reply.json()).sender, () => "blocked");
      assert.equal(await other.evaluate(ask, [url, upload.split("#")[1]]), expected);
    }
  } finally {
    site.close();
  }
});

scenario("an owner adds, changes and revokes a sender in the console", async ({ dev, page, open }) => {
  dev.save(CATALOGUE);
  const click = (name) => page.getByRole("button", { name, exact: true }).click();
  const state = () => dev.forebay("sender", "list", "north").senders[0];
  await open("/console");
  await page.getByRole("link", { name: "Senders" }).click();
  await page.getByLabel("Name", { exact: true }).fill("ACME");
  await page.getByLabel("products").check();
  await page.getByLabel("Settings, one a line").fill("expect_every=26h");
  await click("Add");
  await sees(page, "choose another name", "#add");
  await audit(page);
  await page.getByLabel("Name", { exact: true }).fill("north");
  await click("Add");
  const token = await page.locator("#secret").textContent();
  await audit(page);
  assert.equal((await fetch(`${dev.url}/v1/sender`, { headers: { "x-api-key": token } })).status, 200);

  await page.getByRole("link", { name: "Try" }).click();
  await page.locator("[name=text]").fill("sku;Product name;price;category\nA;a;1;x\n");
  await click("Try, storing nothing");
  await sees(page, "SELLER#north", "#result");
  await open("/console/senders/north");

  dev.forebay("sender", "update", "north", "--set", "charset=cp949");
  await page.getByLabel("Settings, one a line").fill("max_writes_per_second=50");
  await click("Save");
  await sees(page, "Done");
  assert.deepEqual(state().settings, { datasets: ["products"], charset: "cp949", max_writes_per_second: 50 });
  for (const [button, shown] of [["Make a link", "/upload#fb_"], ["Rotate", "Copy this token"], ["Pause", "paused"], ["Resume", "active"], ["Revoke", "tick the box"]]) {
    await click(button);
    await sees(page, shown);
  }
  assert.deepEqual([state().tokens.length, state().links.length], [2, 1]);
  await page.getByLabel("I mean it").check();
  await click("Revoke");
  await sees(page, "revoked");
  assert.equal((await fetch(`${dev.url}/v1/sender`, { headers: { "x-api-key": token } })).status, 401);
});
