/** @typedef {{name: string, role: string, version: string, language_model: string | null}} Session */
/** @typedef {{session: Session, id: string, signal: AbortSignal}} Visit What a page is given. */

const PATIENCE_SECONDS = 60;

export class Refusal extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1)));
    this.status = status;
  }
}

/** @param {boolean} online */
function showOnline(online) {
  document.getElementById("offline")?.toggleAttribute("hidden", online);
}

/**
 * Waits out a router's restart. Every request of the app is safe to send twice.
 * @param {string} method
 * @param {string} path
 * @param {any} [body]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<Response>}
 */
export async function request(method, path, body, headers = {}) {
  const sent = body === undefined || body instanceof Blob ? body : JSON.stringify(body);
  for (let waited = 0; ; ++waited) {
    const response = await fetch(`/api/v1/${path}`, { method, body: sent, headers }).catch(() => null);
    const isAway = !response || [502, 503].includes(response.status);
    showOnline(!isAway);
    if (response?.ok) return response;
    if (isAway && waited < PATIENCE_SECONDS) {
      await new Promise((wake) => setTimeout(wake, 1000));
      continue;
    }
    showOnline(true);
    if (!response) throw new Refusal(0, "The router did not answer for a minute. Is it running?");
    if (response.status === 401 && path !== "session") dispatchEvent(new Event("signed-out"));
    const answer = await response.json().catch(() => null);
    throw new Refusal(response.status, answer?.error?.message ?? `The router answered ${response.status}.`);
  }
}

/** @param {string} path @returns {Promise<any>} */
export const get = async (path) => (await request("GET", path)).json();

/** @param {string} path @param {any} [body] @returns {Promise<any>} */
export const post = async (path, body) => (await request("POST", path, body)).json();

/** @param {{sha256: string}} file @returns {Promise<string>} */
export const readFile = async (file) => (await request("GET", `files/${file.sha256}`)).text();

/** @param {Blob | string} contents @returns {Promise<string>} Its SHA-256. */
export const upload = async (contents) => (await post("files", new Blob([contents]))).sha256;

/**
 * @param {string} command
 * @param {object} options
 * @param {Record<string, Blob | string>} contents By path.
 * @param {object} [needs]
 * @returns {Promise<string>} The job's page.
 */
export async function submitJob(command, options, contents, needs = {}) {
  const files = [];
  for (const [path, file] of Object.entries(contents))
    files.push({ path, sha256: await upload(file), size: new Blob([file]).size });
  const id = Array.from(crypto.getRandomValues(new Uint8Array(8)), (byte) =>
    byte.toString(16).padStart(2, "0"),
  ).join("");
  await post("jobs", { id, command, options, files, needs });
  return `/jobs/${id}`;
}

/** @param {any} job @returns {boolean} */
export const hasEnded = (job) => !["queued", "running"].includes(job.state);

/**
 * Gives each of a job's events once, from the first, across restarts of the router.
 * @param {string} id @param {AbortSignal} signal
 * @param {{onEvent: (event: any) => void, onRecord: (job: any) => void}} listener
 */
export function followJob(id, signal, listener, after = "0") {
  const source = new EventSource(`/api/v1/jobs/${id}/events?after=${after}`);
  signal.addEventListener("abort", () => source.close());
  source.onmessage = (message) => {
    after = message.lastEventId;
    listener.onEvent(JSON.parse(message.data));
  };
  source.addEventListener("end", (message) => {
    source.close();
    listener.onRecord(JSON.parse(message.data));
  });
  source.onerror = async () => {
    source.close();
    await new Promise((wake) => setTimeout(wake, 1000));
    const refusal = signal.aborted ? null : await get(`jobs/${id}`).catch((error) => error);
    if (!signal.aborted && !(refusal instanceof Refusal && refusal.status >= 400 && refusal.status < 500))
      followJob(id, signal, listener, after);
  };
}
