// Builds elements. A string always becomes a text node, so nothing from a file can become markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  fill(made, ...children);
  return made;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * Isolates a sender's text, so that it cannot reorder the text around it.
 * @param {string} text
 */
export const isolated = (text) => element("bdi", {}, text);

/** @param {Child[]} children */
export const paragraph = (...children) => element("p", {}, ...children);

/**
 * @param {"good" | "warn" | "bad" | "busy"} tone
 * @param {string} title
 * @param {Child[]} details
 */
export function note(tone, title, ...details) {
  return element("div", { class: `note ${tone}` }, paragraph(element("strong", {}, title)), ...details);
}

/**
 * Returns a button that ignores further clicks until its action has ended.
 * @param {Child} label
 * @param {() => unknown} action
 * @param {Record<string, string>} attributes
 */
export function button(label, action, attributes = {}) {
  const made = element("button", { type: "button", ...attributes }, label);
  let isBusy = false;
  made.addEventListener("click", async () => {
    if (isBusy) return;
    isBusy = true;
    try {
      await action();
    } finally {
      isBusy = false;
    }
  });
  return made;
}

/**
 * @param {string} label
 * @param {string[]} head
 * @param {Child[][]} rows
 */
export function table(label, head, rows) {
  const row = (/** @type {Child[]} */ cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  const names = element("tr", {}, ...head.map((name) => element("th", { scope: "col" }, name)));
  const whole = element("table", {}, element("thead", {}, names), element("tbody", {}, ...rows.map(row)));
  return element("div", { class: "scroll", tabindex: "0", role: "group", "aria-label": label }, whole);
}

/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/** @param {number} count */
export const rows = (count) => `${number(count)} ${count === 1 ? "row" : "rows"}`;

/**
 * @param {Blob} content
 * @param {string} name
 */
export function save(content, name) {
  const href = URL.createObjectURL(content);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
