// Says what has become of an upload, in the words of someone who has sent a spreadsheet.

import { Refusal, WORKBOOK, call, json, pause } from "./api.js";
import { button, element, fill, isolated, note, number, paragraph, rows, save, table } from "./dom.js";

/** @import { BadRow, Dataset, Failure, Receipt } from "./api.js" */

export const ROWS_SHOWN = 20;

/** @type {Record<string, [tone: string, label: string]>} */
const STATUSES = {
  pending: ["busy", "Waiting"],
  unconfirmed: ["warn", "Needs your answer"],
  processing: ["busy", "Being applied"],
  retrying: ["busy", "Partly applied"],
  completed: ["good", "Done"],
  completed_with_errors: ["warn", "Done, with problems"],
  failed: ["bad", "Not applied"],
};

const COUNTS = [
  ["written", "added or updated"],
  ["unchanged", "unchanged"],
  ["deleted", "deleted"],
  ["skipped", "skipped"],
  ["superseded", "replaced by a newer row"],
  ["retrying", "to be tried again"],
  ["rejected", "to correct"],
];

/** @param {Receipt} receipt */
export function badge({ status }) {
  const [tone, label] = STATUSES[status] ?? ["plain", status];
  return element("span", { class: `badge ${tone}` }, label);
}

/** @param {string} message */
const sentence = (message) => isolated(message.replace(/^\p{Ll}/u, (first) => first.toUpperCase()));

/**
 * Advice about headers and commands is for programs and owners, so it is only shown on request.
 * @param {string} title
 * @param {unknown} problem
 */
export function failureNote(title, problem) {
  const { code, message, remedy } = /** @type {Failure} */ (problem);
  const advice =
    {
      charset: "Some characters cannot be read. Save the file as an Excel workbook, or as “CSV UTF-8”.",
      row_count: "The file looks cut off. Check its last row, and send it again.",
      csv: "Save the file as an Excel workbook, or with a name that ends in .csv.",
    }[remedy?.kind ?? ""] ??
    {
      unavailable: "The connection failed, or the service is busy. Try again in a moment.",
      too_many_deletes: "If this is not your complete list, send the complete one. If it is, ask whoever gave you this link to release it.",
      not_confirmed: "It was not confirmed within a day. Send it again.",
    }[code];
  const [forSender] = message.split(/(?<=\.) (?=[^.]*`forebay )/);
  const hasMore = advice ? message !== "" : forSender !== message;
  const details = hasMore && element("details", {}, element("summary", {}, "Details"), paragraph(sentence(message)));
  return note("bad", title, paragraph(advice ?? sentence(forSender)), details);
}

/**
 * @param {BadRow[]} bad
 * @param {number} count The number of bad rows, of which `bad` may be only the first.
 */
export function badRows(bad, count) {
  const shown = bad.slice(0, ROWS_SHOWN);
  const lines = shown.flatMap(({ row, line, part, errors }) =>
    errors.map(({ column, field, message }) => [
      isolated(`${line ?? row + 1}${part ? ` of ${part}` : ""}`),
      isolated(column ?? field ?? ""),
      sentence(message),
    ]),
  );
  return [
    shown.length > 0 && table("Rows to correct", ["Row", "Column", "Problem"], lines),
    count > shown.length && element("p", { class: "quiet" }, `${rows(count - shown.length)} more are not shown.`),
  ];
}

/** Shows one request at a time, and follows it until it is finished or needs an answer. */
export class Result {
  #heading = element("h2", { tabindex: "-1" });
  #summary = element("div", { role: "status" });
  #details = element("div", { class: "stacked" });
  /** Each call of `follow` ends the one before it. */
  #turn = 0;

  /**
   * @param {Dataset} dataset
   * @param {() => void} onChange
   */
  constructor(dataset, onChange) {
    this.dataset = dataset;
    this.onChange = onChange;
    const content = element("div", { class: "pad stacked" }, this.#summary, this.#details);
    this.card = element("section", { class: "card", id: "result", hidden: "" }, this.#heading, content);
  }

  /** @param {{requestId: string, source?: string}} request */
  async follow(request) {
    const turn = ++this.#turn;
    const route = `datasets/${this.dataset.name}/requests/${request.requestId}`;
    fill(this.#heading, "Result: ", isolated(request.source ?? "your upload"));
    this.#show(note("busy", "Looking it up…"));
    this.card.hidden = false;
    this.#heading.focus();
    let status = "";
    for (let wait = 500; turn === this.#turn && this.card.isConnected; wait = Math.min(wait * 1.3, 5000)) {
      try {
        /** @type {Receipt} */
        const receipt = await json(`${route}?include=paused`);
        const isFinished = !["pending", "processing"].includes(receipt.status);
        const bad = isFinished && receipt.rows?.rejected ? await json(`${route}/rows?state=rejected&limit=${ROWS_SHOWN}`) : null;
        if (turn !== this.#turn) return;
        this.#describe(receipt, route, bad?.rows ?? []);
        if (receipt.status !== status) this.onChange();
        status = receipt.status;
        if (isFinished) return;
      } catch (error) {
        if (turn !== this.#turn) return;
        this.#show(failureNote("The result cannot be shown just now", error));
        if (!(error instanceof Refusal) || error.code !== "unavailable") return;
      }
      await pause(wait);
    }
  }

  /**
   * A screen reader announces the summary, so that is replaced only if its words have changed.
   * @param {Element} summary
   * @param {import("./dom.js").Child[]} details
   */
  #show(summary, ...details) {
    if (summary.textContent !== this.#summary.textContent) fill(this.#summary, summary);
    fill(this.#details, ...details);
  }

  /**
   * @param {Receipt} receipt
   * @param {string} route
   * @param {BadRow[]} bad
   */
  #describe(receipt, route, bad) {
    const { status, rows: counts, preview, error } = receipt;
    if (status === "unconfirmed" && preview) return this.#ask(receipt, route, preview);
    if (error) {
      const isHeld = preview && error.code === "too_many_deletes";
      const title = isHeld ? `Nothing was changed, because ${this.#removals(preview)}` : "Nothing was changed";
      return this.#show(failureNote(title, error));
    }
    if (status === "pending" || status === "processing" || !counts) {
      const title = status === "pending" ? "Your file has arrived" : "Your file is being applied";
      const wait = receipt.paused ? "Uploads are paused at the moment, and yours is kept." : "This can take a few minutes.";
      const bar = element("progress", { "aria-label": "Rows applied" });
      if (counts) Object.assign(bar, { max: counts.total, value: counts.total - counts.waiting });
      const done = counts && element("p", { class: "quiet" }, `${number(counts.total - counts.waiting)} of ${rows(counts.total)}`);
      return this.#show(note("busy", title, paragraph(wait)), bar, done);
    }

    const present = COUNTS.filter(([state]) => counts[state]);
    const legend = present.map(([state, words]) => element("li", { class: state }, `${number(counts[state])} ${words}`));
    if (receipt.snapshot?.removed) legend.push(element("li", { class: "deleted" }, `${number(receipt.snapshot.removed)} removed`));
    const list = element("ul", { class: "legend" }, ...legend);
    const title = counts.rejected ? `${rows(counts.rejected)} of ${number(counts.total)} must be corrected` : STATUSES[status]?.[1];
    this.#show(
      note(status === "completed" ? "good" : "warn", title ?? status, list),
      ...(receipt.warnings ?? []).map(({ message }) => note("warn", "Please note", paragraph(sentence(message)))),
      ...badRows(bad, counts.rejected),
      bad.length > 0 && paragraph("Correct the marked cells in this workbook, and send it here. It changes only those rows."),
      bad.length > 0 && this.#action("Download the rows to correct", () => this.#download(route)),
    );
  }

  /** @param {{removed: number, items: number}} preview */
  #removals({ removed, items }) {
    return `this file would remove ${removed ? number(removed) : "none"} of your ${number(items)} ${this.dataset.items}`;
  }

  /**
   * @param {Receipt} receipt
   * @param {string} route
   * @param {{removed: number, items: number}} preview
   */
  #ask(receipt, route, preview) {
    const { removed, items } = preview;
    const title = items ? sentence(this.#removals(preview)).textContent : "This file would remove nothing";
    const confirm = async () => {
      await call(`${route}/confirm?removed=${removed}`, { method: "POST" });
      void this.follow(receipt);
    };
    const decline = () => {
      this.#show(note("busy", "Nothing was changed", paragraph("You can still apply the file today, under Earlier uploads.")));
      this.#heading.focus();
    };
    const label = removed ? `Apply it, and remove ${number(removed)}` : "Apply it";
    const buttons = this.#action(label, confirm, removed ? "primary danger" : "primary");
    buttons.append(button("Leave things as they are", decline));
    const why = removed ? "They are not in the file. Nothing has been changed yet." : "Nothing has been changed yet.";
    this.#show(note(removed ? "warn" : "busy", title ?? "", paragraph(why)), buttons);
  }

  /**
   * @param {string} label
   * @param {() => Promise<void>} action
   */
  #action(label, action, kind = "primary") {
    const onError = (/** @type {unknown} */ error) => fill(this.#summary, failureNote("That did not work", error));
    return element("div", { class: "buttons" }, button(label, () => action().catch(onError), { class: kind }));
  }

  /**
   * Rows that do not fit one reply come as several workbooks, each of which can be sent by itself.
   * @param {string} route
   */
  async #download(route) {
    /** @type {string | null} */
    let cursor = "0";
    for (let part = 1; cursor !== null; part++) {
      const reply = await call(`${route}/rows?state=rejected&cursor=${cursor}`, { headers: { accept: WORKBOOK } });
      cursor = reply.headers.get("forebay-next");
      save(await reply.blob(), `${this.dataset.name}-to-correct${part > 1 || cursor ? `-${part}` : ""}.xlsx`);
    }
  }
}
