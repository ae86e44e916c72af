// Gives each test its own `forebay dev`, and a page in Chromium that records every error.
import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, before, test } from "node:test";

import axe from "axe-core";
import { chromium } from "playwright-core";

export const FOREBAY = process.env.FOREBAY_BIN ?? join(import.meta.dirname, "../../target/debug/forebay");

export const SETTINGS = `[datasets.shop]
partition_key = { name = "pk", value = "all" }
sort_key = { name = "sk", value = "{sku}" }
version = "rev"
inbox = true
snapshot = { scope = "partition", senders = ["default"] }
fields.rev = { type = "number", param = "rev", default = 1, store = false }
fields.price = { type = "number", from = "/Cost" }
`;

export function launch() {
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  // Chromium has no sandbox for root.
  return chromium.launch({ executablePath, args, chromiumSandbox: process.getuid() !== 0 });
}

export class Dev {
  folder = mkdtempSync(join(tmpdir(), "forebay-"));
  options = { cwd: this.folder, encoding: "utf8", env: { HOME: this.folder, AWS_EC2_METADATA_DISABLED: "true" } };
  #programs = [];

  async start(settings, ...flags) {
    this.save(settings);
    this.url = (await this.serve("dev", "--no-schedule", ...flags)).url;
    return this;
  }

  /** Starts a server, and returns the JSON that it prints first. */
  async serve(...words) {
    const program = spawn(FOREBAY, [...words, "--port", "0", "--json"], { ...this.options, stdio: ["ignore", "pipe", "ignore"] });
    this.#programs.push(program);
    const [line] = await once(createInterface(program.stdout), "line");
    assert.ok(JSON.parse(line).url, line);
    return JSON.parse(line);
  }

  async stopServers() {
    for (const program of this.#programs.splice(0)) if (program.kill()) await once(program, "exit");
  }

  async end() {
    await this.stopServers();
    rmSync(this.folder, { recursive: true });
  }

  save(settings) {
    mkdirSync(join(this.folder, "config"), { recursive: true });
    writeFileSync(join(this.folder, "config/forebay.toml"), settings);
  }

  forebay(...words) {
    const ran = spawnSync(FOREBAY, [...words, "--json"], this.options);
    assert.ok([0, 3].includes(ran.status), ran.stderr);
    return JSON.parse(ran.stdout);
  }

  /** Posts CSV to the dataset `shop`, and returns the request's id. */
  async post(body, query = "", type = "text/csv", headers = {}) {
    const reply = await fetch(`${this.url}/v1/datasets/shop/requests?${query}`, { method: "POST", headers: { "content-type": type, ...headers }, body });
    return (await reply.json()).requestId;
  }

  async load(...request) {
    const id = await this.post(...request);
    this.forebay("process");
    return id;
  }

  /** Puts a file in the inbox, with a request that curl signs. */
  drop(path, body) {
    const script = `. .forebay/env; curl -sf -X PUT --data-binary @- --aws-sigv4 "aws:amz:$AWS_REGION:s3" \
      -H "x-amz-content-sha256: UNSIGNED-PAYLOAD" --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" "$AWS_ENDPOINT_URL_S3/$FOREBAY_BUCKET/inbox/$0"`;
    const encoded = encodeURIComponent(path).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);
    execFileSync("sh", ["-c", script, encoded.replaceAll("%2F", "/")], { cwd: this.folder, env: { PATH: process.env.PATH }, input: body });
  }

  price(sku) {
    return this.forebay("explain", `sku=${sku}`).item?.price;
  }
}

/**
 * Fails if axe-core finds a serious violation in either colour scheme, or if the page scrolls
 * sideways.
 */
export async function audit(page) {
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [["dark", 360], ["light", 1280]]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const { violations } = await page.evaluate("axe.run({ preload: false })");
    const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
    assert.deepEqual(serious.map(({ id, nodes }) => [id, nodes[0].html, nodes[0].failureSummary]), [], page.url());
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width, page.url());
  }
}

export function sees(page, words, within = "main") {
  return page.locator(within).filter({ hasText: words }).first().waitFor();
}

let browser;

export function inBrowser() {
  before(async () => (browser = await launch()));
  after(() => browser.close());
}

/** Defines a test. Its `open` takes a route of the dataset `shop`, or a whole path. */
export function scenario(name, steps) {
  test(name, async () => {
    const [dev, context, errors] = [await new Dev().start(SETTINGS), await browser.newContext(), []];
    try {
      const page = await context.newPage();
      page.setDefaultTimeout(20_000);
      page.on("pageerror", (error) => errors.push(error.message));
      page.on("dialog", (dialog) => errors.push(`a dialog: ${dialog.message()}`));
      // A test that asks for a missing page checks its status itself.
      page.on("console", (line) => line.type() === "error" && !line.text().startsWith("Failed to load") && errors.push(line.text()));
      page.on("request", (request) => /^http:\/\/(127\.0\.0\.1|\w+\.localhost):/.test(request.url()) || errors.push(request.url()));
      const open = (route) => page.goto(dev.url + (route.startsWith("/console") ? route : `/console/datasets/shop${route}`));
      await steps({ dev, page, open });
      assert.deepEqual(errors, []);
    } finally {
      await context.close();
      await dev.end();
    }
  });
}
