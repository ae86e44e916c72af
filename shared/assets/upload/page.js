// Puts the upload page together, for the sender whose link has opened it.

import { Refusal, call, json, token } from "./api.js";
import { button, element, fill, isolated, paragraph, save, table } from "./dom.js";
import { Result, badge, failureNote } from "./result.js";
import { sendCard } from "./send.js";

/** @import { Dataset, Receipt } from "./api.js" */

const UPLOADS_PER_PAGE = 10;
const main = /** @type {HTMLElement} */ (document.getElementById("main"));

/**
 * @param {string} title
 * @param {string} advice
 */
function showNotice(title, advice) {
  fill(main, element("section", { class: "card empty", role: "alert" }, element("h1", {}, title), paragraph(advice)));
}

/** @param {Dataset} dataset */
function workbookCard({ name, columns }) {
  const problem = element("div", { role: "status" });
  const download = () =>
    call(`datasets/${name}/workbook`)
      .then(async (reply) => save(await reply.blob(), `${name}.xlsx`))
      .then(() => fill(problem), (error) => fill(problem, failureNote("The workbook cannot be downloaded", error)));
  const described = columns.map((column) => [isolated(column.name), column.required ? "Required" : "Optional", column.description]);
  return element(
    "section",
    { class: "card" },
    element("h2", {}, "1. Fill in the workbook"),
    element(
      "div",
      { class: "pad stacked" },
      paragraph("Start from the blank workbook, or use a file of your own that has the same columns."),
      paragraph(button("Download the blank workbook", download)),
      problem,
      element("details", { class: "stacked" }, element("summary", {}, "The columns"), table("Columns", ["Column", "Needed", "Content"], described)),
    ),
  );
}

/**
 * @param {Dataset} dataset
 * @param {(receipt: Receipt) => void} onChosen
 */
function uploadsCard(dataset, onChosen) {
  const list = element("ul", { class: "uploads" });
  const footer = element("div", { class: "pad" });
  let turn = 0;

  /** @param {Receipt} receipt */
  const entry = (receipt) => {
    const time = new Date(receipt.receivedAt).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const opener = button(isolated(receipt.source ?? "Sent by a program"), () => onChosen(receipt));
    opener.append(element("span", { class: "quiet" }, time), badge(receipt));
    return element("li", {}, opener);
  };

  /** @param {string} [cursor] */
  const load = async (cursor) => {
    const own = ++turn;
    try {
      const page = await json(`datasets/${dataset.name}/requests?limit=${UPLOADS_PER_PAGE}${cursor ? `&cursor=${cursor}` : ""}`);
      if (own !== turn) return;
      const entries = page.requests.map(entry);
      fill(list, ...(cursor ? list.children : []), ...entries);
      if (cursor) entries[0]?.firstChild.focus();
      const none = !list.hasChildNodes() && element("p", { class: "quiet" }, "You have sent nothing yet.");
      fill(footer, page.next ? button("Show older uploads", () => load(page.next)) : none);
    } catch (error) {
      fill(footer, failureNote("Your uploads cannot be listed", error));
    }
    footer.hidden = !footer.hasChildNodes();
  };
  return { card: element("section", { class: "card", id: "uploads" }, element("h2", {}, "Earlier uploads"), list, footer), load };
}

/**
 * @param {Dataset} dataset
 * @param {Dataset[]} all
 */
function showDataset(dataset, all) {
  const tab = (/** @type {Dataset} */ other) => {
    const choose = () => {
      showDataset(other, all);
      /** @type {HTMLElement | null} */ (main.querySelector("[aria-current]"))?.focus();
    };
    return button(other.title, choose, other === dataset ? { "aria-current": "page" } : {});
  };
  const result = new Result(dataset, () => uploads.load());
  const uploads = uploadsCard(dataset, (receipt) => void result.follow(receipt));
  document.title = `${dataset.title} · Upload`;
  fill(
    main,
    element("h1", {}, dataset.title),
    all.length > 1 && element("nav", { class: "tabs", "aria-label": "What to upload" }, ...all.map(tab)),
    workbookCard(dataset),
    sendCard(dataset, (request) => void result.follow(request)),
    result.card,
    uploads.card,
  );
  void uploads.load();
}

addEventListener("link-refused", () =>
  token
    ? showNotice("This link no longer works", "It has expired, or has been withdrawn. Ask whoever gave it to you for a new one. What you have sent is kept.")
    : showNotice("This page needs your link", "Open the whole link that you were given, with all that follows the # sign."),
);
// A browser does not load the page again for a link that differs only in its token.
addEventListener("hashchange", () => location.reload());

try {
  const { sender, datasets } = await json("sender");
  Object.assign(/** @type {HTMLElement} */ (document.getElementById("sender")), { textContent: sender, hidden: false });
  if (datasets.length > 0) showDataset(datasets[0], datasets);
  else showNotice("There is nothing to upload to", "Tell whoever gave you this link.");
} catch (error) {
  if (!(error instanceof Refusal && error.status === 401)) showNotice("The service does not answer", "Reload this page in a moment.");
}
