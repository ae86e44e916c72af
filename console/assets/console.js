// Keeps a page current while someone is looking, and reads the file that is to be tried.

/** After this long without a key or a pointer, nobody is looking. */
const IDLE_MILLIS = 5 * 60_000;
const BODY_BYTES = 4_500_000;

let lastSeen = Date.now();
let lastFetched = Date.now();
let isFetching = false;

/** @param {string} words */
function say(words) {
  const status = document.getElementById("status");
  if (status && status.textContent !== words) status.textContent = words;
}

/**
 * Makes a node like a fresh one, and keeps what it can, so that focus, scrolling and a selection last.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // What the reader is choosing or typing is theirs.
  if (old.isEqualNode(fresh) || (old.matches("input, select, textarea") && isInUse(old))) return;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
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
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

/** @param {Node} node */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}

/** @param {Element} control */
function isInUse(control) {
  return control === document.activeElement || (control instanceof HTMLSelectElement && control.value !== "");
}

async function refresh() {
  const main = document.getElementById("main");
  const seconds = Number(main?.dataset.refresh);
  if (!main || !seconds || isFetching || document.hidden) return;
  if (Date.now() - lastSeen > IDLE_MILLIS) return say("Not updating while you are away");
  if (Date.now() - lastFetched < seconds * 1000) return;
  isFetching = true;
  try {
    const reply = await fetch(location.href);
    const text = await reply.text();
    const page = new DOMParser().parseFromString(text, "text/html");
    const fresh = page.getElementById("main");
    if (reply.ok && fresh) morph(main, fresh);
    say(reply.ok ? "" : `Not current: ${page.getElementById("failure")?.textContent ?? text}`);
  } catch {
    say("Not current: the console does not answer. Is it still running?");
  } finally {
    isFetching = false;
    lastFetched = Date.now();
  }
}

/** @param {HTMLFormElement} form */
function takeFiles(form) {
  /** @type {(name: string) => HTMLInputElement} */
  const field = (name) => /** @type {HTMLInputElement} */ (form.querySelector(`[name="${name}"]`));
  /** @type {(base64: string, name: string, words: string) => void} */
  const use = (base64, name, words) => {
    field("file").value = base64;
    field("name").value = name;
    document.getElementById("chosen")?.replaceChildren(words);
    // Only what has been tried can be sent.
    document.getElementById("send")?.remove();
  };
  /** @param {File | undefined} file */
  const read = (file) => {
    if (!file) return;
    if (file.size > BODY_BYTES) return use("", "", "That file is over 4.5 MB. Try it with forebay send --dry-run.");
    const reader = new FileReader();
    reader.onerror = () => use("", "", "That file cannot be read. Choose it again.");
    reader.onload = () => {
      field("text").value = "";
      use(String(reader.result).replace(/^.*,/, ""), file.name, `Using the file ${file.name}`);
    };
    reader.readAsDataURL(file);
  };
  form.addEventListener("input", ({ target }) => {
    if (target instanceof HTMLInputElement && target.files) read(target.files[0]);
    else if (target === field("text")) use("", "", "");
    else document.getElementById("send")?.remove();
  });
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer?.files.length) return;
    event.preventDefault();
    read(event.dataTransfer.files[0]);
  });
}

for (const name of ["pointermove", "pointerdown", "keydown", "wheel", "visibilitychange"]) {
  document.addEventListener(name, () => (lastSeen = Date.now()), { passive: true });
}
setInterval(refresh, 250);

let isSubmitted = false;
document.addEventListener("submit", (event) => {
  // A second click would send the same records twice.
  if (isSubmitted && event.submitter?.id === "send") event.preventDefault();
  isSubmitted = true;
  say("Working…");
});
addEventListener("pageshow", () => {
  isSubmitted = false;
  say("");
});

const trial = document.getElementById("trial");
if (trial instanceof HTMLFormElement) takeFiles(trial);
