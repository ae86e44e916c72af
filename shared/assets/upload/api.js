// Calls the API with the link's token.

/**
 * @typedef {{name: string, required: boolean, description: string}} Column
 * @typedef {{name: string, title: string, items: string, snapshot: "never" | "on_request" | "by_default",
 *   columns: Column[], parameters: Record<string, boolean>}} Dataset
 * @typedef {{code: string, message: string, remedy?: {kind: string}}} Failure
 * @typedef {{row: number, line: number | null, part?: string,
 *   errors: {field: string | null, column?: string, message: string}[]}} BadRow
 * @typedef {{requestId: string, source?: string, status: string, receivedAt: string, paused?: boolean,
 *   rows?: Record<string, number>, snapshot?: {removed: number}, preview?: {removed: number, items: number},
 *   error?: Failure, warnings?: Failure[]}} Receipt
 */

export const WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
const TRIES = 4;

export class Refusal extends Error {
  /**
   * @param {number} status This is 0 if there was no answer.
   * @param {{code?: string, detail?: string, remedy?: {kind: string}}} problem
   */
  constructor(status, { code = "unavailable", detail = "", remedy }) {
    super(detail);
    this.status = status;
    this.code = code;
    this.remedy = remedy;
  }
}

/** Moves the token out of the address bar, from which it could be copied or shown by accident. */
function takeToken() {
  const inLink = location.hash.slice(1);
  try {
    if (inLink) sessionStorage.setItem(location.pathname, inLink);
    history.replaceState(null, "", location.pathname);
    return sessionStorage.getItem(location.pathname);
  } catch {
    // The browser forbids storage, so the token has to stay where it is.
    return inLink;
  }
}

export const token = takeToken();

/** @param {number} millis */
export const pause = (millis) => new Promise((resolve) => setTimeout(resolve, millis));

/**
 * Every call that the page makes is safe to repeat.
 * @param {string} path
 * @param {{method?: string, headers?: Record<string, string>, body?: BodyInit}} options
 */
export async function call(path, { headers = {}, ...options } = {}) {
  /** @type {Record<string, string>} */
  const proof = token ? { authorization: `Bearer ${encodeURIComponent(token)}` } : {};
  for (let tries = 1; ; tries++) {
    // With credentials, a 401 would make the browser ask for a password.
    const reply = await fetch(`v1/${path}`, {
      ...options,
      headers: { ...headers, ...proof },
      credentials: "omit",
      cache: "no-store",
    }).catch(() => null);
    if (reply?.ok) return reply;
    const status = reply?.status ?? 0;
    if (status === 401) dispatchEvent(new Event("link-refused"));
    const mayPass = status === 0 || status === 429 || status >= 500;
    if (!mayPass || tries === TRIES) throw new Refusal(status, (await reply?.json().catch(() => null)) ?? {});
    await pause(250 * 2 ** tries);
  }
}

/** @type {(...args: Parameters<typeof call>) => Promise<any>} */
export const json = async (...args) => (await call(...args)).json();

/**
 * Puts a file straight into the bucket, and returns its request's id.
 * @param {string} route The dataset's /uploads, with its query.
 * @param {File} file
 * @param {string} contentType
 * @param {(sent: number) => void} onProgress
 * @returns {Promise<string>}
 */
export async function upload(route, file, contentType, onProgress) {
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", await file.arrayBuffer()));
  const sha256 = Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
  const body = JSON.stringify({ sha256, bytes: file.size, contentType });
  const offer = await json(route, { method: "POST", headers: { "content-type": "application/json" }, body });

  // `fetch` cannot tell how much of a body it has sent.
  const put = new XMLHttpRequest();
  put.open("PUT", offer.url);
  for (const [name, value] of Object.entries(offer.headers)) {
    if (!["content-length", "host"].includes(name)) put.setRequestHeader(name, value);
  }
  put.upload.addEventListener("progress", ({ loaded }) => onProgress(loaded));
  await new Promise((resolve) => {
    put.addEventListener("loadend", resolve);
    put.send(file);
  });
  if (put.status !== 200) throw new Refusal(0, {});
  return offer.requestId;
}
