// Refreshes the page while the user is active, and reads the file that the user wants to try.

/** Refreshing stops after this long without input from the keyboard or a pointer. */
const IDLE_MILLIS = 5 * 60_000;
const BODY_BYTES = 4_500_000;

let lastActive = Date.now();
let lastFetched = Date.now();
let isFetching = false;

/** @param {string} message */
function showStatus(message) {
  const status = document.getElementById("status");
  if (status && status.textContent !== message) status.textContent = message;
}

/**
 * Updates `old` to match `fresh`. Nodes are reused where possible, so that the focus, the scroll
 * position and the selection are kept.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // A control that the user is choosing from or typing in is left alone.
  if (old.isEqualNode(fresh) || (old.matches("input, select, textarea") && isInUse(old))) return;
  for (const { name } of [...old.attributes]) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);

  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) if (child.id && !wanted.has(child.id)) child.remove();
  let next = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    if (next?.nodeName === child.nodeName && idOf(next) === idOf(child)) {
      morph(next, child);
      next = next.nextSibling;
    } else {
      old.insertBefore(child, next);
    }
  }
  while (next) {
    const leftover = next;
    next = next.nextSibling;
    leftover.remove();
  }
}

/** @param {Node} node */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}

/** @param {Element} control */
function isInUse(control) {
  const hasChoice = control instanceof HTMLSelectElement && control.value !== "";
  return control === document.activeElement || hasChoice;
}

async function refresh() {
  const main = document.getElementById("main");
  const seconds = Number(main?.dataset.refresh);
  if (!main || isFetching || document.hidden) return;
  if (!seconds) return refreshMistake();
  if (Date.now() - lastActive > IDLE_MILLIS) return showStatus("Not updating while you are away");
  if (Date.now() - lastFetched < seconds * 1000) return;
  isFetching = true;
  try {
    const reply = await fetch(location.href);
    const text = await reply.text();
    const page = new DOMParser().parseFromString(text, "text/html");
    const fresh = page.getElementById("main");
    if (reply.ok && fresh) morph(main, fresh);
    const reason = page.getElementById("failure")?.textContent ?? text;
    showStatus(reply.ok ? "" : `Not current: ${reason}`);
  } catch {
    showStatus("Not current: the console does not answer. Is it still running?");
  } finally {
    isFetching = false;
    lastFetched = Date.now();
  }
}

/** Updates the banner about a mistake in the settings, on a page that does not refresh as a whole. */
async function refreshMistake() {
  const banner = document.getElementById("mistake");
  if (!banner?.hasChildNodes() || Date.now() - lastFetched < 2000) return;
  lastFetched = Date.now();
  const text = await fetch(location.pathname).then((reply) => reply.text(), () => "");
  const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("mistake");
  if (fresh) morph(banner, fresh);
}

/** @param {HTMLFormElement} form */
function acceptFiles(form) {
  /** @type {(name: string) => HTMLInputElement} */
  const field = (name) => /** @type {HTMLInputElement} */ (form.querySelector(`[name="${name}"]`));
  const picker = /** @type {HTMLInputElement} */ (document.getElementById("picker"));
  // New input must be tried before it can be sent, and the last result says nothing about it.
  const forgetResult = () => ["send", "result"].forEach((id) => document.getElementById(id)?.remove());
  /** @type {(base64: string, name: string, message: string) => void} */
  const setFile = (base64, name, message) => {
    field("file").value = base64;
    field("name").value = name;
    document.getElementById("chosen")?.replaceChildren(message);
    // A file that was turned away keeps the form from being submitted with an empty body.
    picker.setCustomValidity(name ? "" : message);
    forgetResult();
  };
  /** @param {File | undefined} file */
  const read = (file) => {
    if (!file) return;
    if (file.size > BODY_BYTES) {
      return setFile("", "", "That file is over 4.5 MB. Try it with forebay send --dry-run.");
    }
    const reader = new FileReader();
    reader.onerror = () => setFile("", "", "That file cannot be read. Choose it again.");
    reader.onload = () => {
      field("text").value = "";
      setFile(String(reader.result).replace(/^.*,/, ""), file.name, `Using the file ${file.name}`);
    };
    reader.readAsDataURL(file);
  };
  form.addEventListener("input", ({ target }) => {
    if (target instanceof HTMLInputElement && target.files) read(target.files[0]);
    else if (target === field("text")) setFile("", "", "");
    else forgetResult();
  });
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    read(event.dataTransfer.files[0]);
  });
}

for (const name of ["pointermove", "pointerdown", "keydown", "wheel", "visibilitychange"]) {
  document.addEventListener(name, () => (lastActive = Date.now()), { passive: true });
}
setInterval(refresh, 250);

let isSubmitted = false;
document.addEventListener("submit", (event) => {
  // A second click would send the same records twice.
  if (isSubmitted && event.submitter?.id === "send") event.preventDefault();
  isSubmitted = true;
  showStatus("Working…");
});
addEventListener("pageshow", () => {
  isSubmitted = false;
  showStatus("");
});

const tryForm = document.getElementById("trial");
if (tryForm instanceof HTMLFormElement) acceptFiles(tryForm);
