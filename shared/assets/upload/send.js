// The form that checks a file and sends it.

import { WORKBOOK, json, upload } from "./api.js";
import { button, element, fill, note, number, paragraph, rows } from "./dom.js";
import { badRows, failureNote } from "./result.js";

/** @import { Dataset } from "./api.js" */

const CHECKED_BYTES = 4_500_000;
const UPLOAD_BYTES = 2 ** 30;

/** @type {Record<string, string>} */
const TYPES = { xlsx: WORKBOOK, csv: "text/csv", tsv: "text/csv", json: "application/json", jsonl: "application/x-ndjson" };

/** @param {File} file */
const extensionOf = (file) => file.name.toLowerCase().split(".").pop() ?? "";

/**
 * The browser's own type is not used, because Windows calls a CSV file an Excel workbook.
 * @param {File} file
 */
const typeOf = (file) => (Object.hasOwn(TYPES, extensionOf(file)) ? TYPES[extensionOf(file)] : "application/octet-stream");

/**
 * @param {Dataset} dataset
 * @param {(request: {requestId: string, source: string}) => void} onSent
 */
export function sendCard(dataset, onSent) {
  const picker = element("input", { type: "file", id: "file", required: "" });
  const drop = element("label", { class: "drop" }, element("span", {}, "Choose an Excel or CSV file, or drop it here"), picker);
  const verdict = element("div", { role: "status" });
  const details = element("div", { class: "stacked" });
  const form = element("form", { class: "pad stacked" }, drop, ...parameters(dataset), completeness(dataset), verdict, details);
  /** Each change to the form ends the check that is under way. */
  let turn = 0;

  /** @type {(summary: Element | null, ...more: import("./dom.js").Child[]) => void} */
  const show = (summary, ...more) => {
    fill(verdict, summary);
    fill(details, ...more);
  };

  /** @param {File} file */
  const queryFor = (file) => {
    const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value).map(([name, value]) => [name, String(value).trim()]));
    if (query.get("snapshot") === "true") query.set("preview", "true");
    query.set("filename", file.name);
    return query;
  };

  /** @param {File} file */
  const send = async (file) => {
    const route = `datasets/${dataset.name}/uploads?${queryFor(file)}`;
    const bar = element("progress", { "aria-label": "Sent so far", max: String(file.size) });
    const warn = (/** @type {Event} */ event) => event.preventDefault();
    show(note("busy", "Sending your file…", paragraph("Keep this page open.")), bar);
    addEventListener("beforeunload", warn);
    for (const input of form.querySelectorAll("input")) input.disabled = true;
    try {
      const requestId = await upload(route, file, typeOf(file), (sent) => (bar.value = sent));
      picker.value = "";
      show(null);
      onSent({ requestId, source: file.name });
    } catch (error) {
      show(failureNote("The file was not sent", error), sendButton("Try again", file));
    } finally {
      removeEventListener("beforeunload", warn);
      for (const input of form.querySelectorAll("input")) input.disabled = false;
    }
  };

  /** @type {(label: string, file: File) => Element} */
  const sendButton = (label, file) => paragraph(button(label, () => form.reportValidity() && send(file), { class: "primary", id: "send" }));

  const check = async () => {
    const own = ++turn;
    const file = picker.files?.[0];
    if (!file) return show(null);
    if (file.size > UPLOAD_BYTES) return show(note("bad", "The file is too large", paragraph("A file may have up to 1 GB.")));
    if (!form.checkValidity()) return show(note("busy", "Fill in the fields above, and the file is checked"));
    if (file.size > CHECKED_BYTES || ["zip", "parquet"].includes(extensionOf(file))) {
      const why = "It is checked once it has arrived, and you are shown any rows to correct.";
      return show(note("busy", "This file cannot be checked beforehand", paragraph(why)), sendButton("Send the file", file));
    }
    show(note("busy", "Checking your file…"));
    try {
      const { total, rejected, errors, error } = await validate(`datasets/${dataset.name}/validate?${queryFor(file)}`, file);
      if (own !== turn) return;
      if (error) return show(failureNote("This file cannot be used", error));
      if (total === 0) return show(note("bad", "The file has no rows", paragraph("Fill in a row for each entry, below the column names.")));
      if (!rejected) return show(note("good", `No problems in ${rows(total)}`), sendButton("Send the file", file));
      const advice = rejected < total ? "Correct the file and choose it again, or send it now and correct those rows afterwards." : "Correct the file, and choose it again.";
      const hasFields = rejected === total && Object.keys(dataset.parameters).length > 0;
      const summary = note("warn", `${rows(rejected)} of ${number(total)} must be corrected`, paragraph(advice), hasFields && paragraph("A wrong entry in a field above makes every row wrong."));
      show(summary, ...badRows(errors, rejected), rejected < total && sendButton("Send the file anyway", file));
    } catch (error) {
      if (own === turn) show(failureNote("This file cannot be used", error), paragraph(button("Check it again", check)));
    }
  };

  // Without this, choosing the same file again after correcting it would change nothing.
  picker.addEventListener("click", () => {
    picker.value = "";
    void check();
  });
  form.addEventListener("change", check);
  form.addEventListener("submit", (event) => event.preventDefault());
  drop.addEventListener("dragover", (event) => event.preventDefault());
  drop.addEventListener("drop", (event) => {
    event.preventDefault();
    if (picker.disabled || event.dataTransfer?.files.length !== 1) return;
    picker.files = event.dataTransfer.files;
    void check();
  });
  return element("section", { class: "card", id: "sending" }, element("h2", {}, "2. Send your file"), form);
}

/**
 * Text is compressed, because a gateway would damage any that is not UTF-8.
 * @param {string} route
 * @param {File} file
 */
async function validate(route, file) {
  const headers = { "content-type": typeOf(file) };
  if (["xlsx", "gz"].includes(extensionOf(file)) || file.size === 0) return json(route, { method: "POST", headers, body: file });
  const body = await new Response(file.stream().pipeThrough(new CompressionStream("gzip"))).blob();
  return json(route, { method: "POST", headers: { ...headers, "content-encoding": "gzip" }, body });
}

/** @param {Dataset} dataset */
function parameters(dataset) {
  return Object.entries(dataset.parameters).map(([name, required]) => {
    const input = Object.assign(element("input", { type: "text", name: `param.${name}` }), { required });
    return paragraph(element("label", {}, element("span", {}, required ? name : `${name} (optional)`), input));
  });
}

/** @param {Dataset} dataset */
function completeness({ snapshot, items }) {
  if (snapshot === "never") return null;
  /** @type {(isComplete: boolean, label: string, effect: string) => Element} */
  const option = (isComplete, label, effect) => {
    const radio = element("input", { type: "radio", name: "snapshot", value: String(isComplete) });
    radio.checked = isComplete === (snapshot === "by_default");
    return element("label", { class: "option" }, radio, element("div", {}, label, element("small", {}, effect)));
  };
  return element(
    "fieldset",
    {},
    element("legend", {}, "What is in the file?"),
    option(true, `All my ${items}`, "Those that are not in the file are removed. You are asked first."),
    option(false, `Only some of my ${items}`, "The others stay as they are."),
  );
}
