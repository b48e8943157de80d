import { get, Refusal, request } from "./lib/api.js";
import { fill, h, kept, navigate } from "./lib/dom.js";
import { notice, pageHead } from "./lib/widgets.js";

/**
 * Each page is a module in pages/ whose default export takes a Visit.
 * @type {[RegExp, string, string][]}
 */
const PAGES = [
  [/^\/$/, "welcome", "/"],
  [/^\/new\/references$/, "references", "/"],
  [/^\/new\/definition$/, "definition", "/"],
  [/^\/jobs$/, "jobs", "/jobs"],
  [/^\/jobs\/(\w+)$/, "job", "/jobs"],
  [/^\/workers$/, "workers", "/workers"],
  [/^\/engines(?:\/(\w+))?$/, "engines", "/engines"],
  [/^\/profiles(?:\/(\w+))?$/, "profiles", "/profiles"],
];

const page = /** @type {HTMLElement} */ (document.getElementById("page"));
/** @type {import("./lib/api.js").Session | null} */
let session = null;
let leaving = new AbortController();

async function signOut() {
  await request("DELETE", "session").catch(console.warn);
  kept.clear();
  location.assign("/");
}

/** @param {string | undefined} section */
function showBar(section) {
  const nav = /** @type {HTMLElement} */ (document.querySelector("#bar nav"));
  nav.hidden = !session;
  for (const link of nav.querySelectorAll("a")) link.ariaCurrent = link.pathname === section ? "page" : null;
  fill(
    /** @type {HTMLElement} */ (document.getElementById("account")),
    session && [h("span.muted", {}, session.name), h("button.small.quiet", { onclick: signOut }, "Sign out")],
  );
}

/** @param {AbortSignal} signal @returns {Promise<import("./lib/dom.js").Child>} */
async function contents(signal) {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (ticket) {
    history.replaceState(null, "", location.pathname);
    session = null;
  }
  const [pattern, name, section] = PAGES.find(([pattern]) => pattern.test(location.pathname)) ?? [
    undefined,
    undefined,
    undefined,
  ];
  const loading = name && import(`./pages/${name}.js`);
  if (ticket)
    await request("POST", "session", undefined, {
      Authorization: `Bearer ${encodeURIComponent(ticket)}`,
    }).catch(console.warn);
  session ??= await get("session").catch((error) => (error.status === 401 ? null : Promise.reject(error)));
  showBar(section);
  if (!session) return (await import("./pages/sign_in.js")).default(Boolean(ticket), show);
  // A draft is its writer's, and a browser may be shared.
  if (kept.get("owner") !== session.name) kept.clear();
  kept.set("owner", session.name);
  if (!pattern) throw new Refusal(404, "There is no such page.");
  return (await loading).default({ session, signal, id: pattern.exec(location.pathname)?.[1] ?? "" });
}

async function show() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const shown = await contents(signal).catch((error) => [
    pageHead(error.status === 404 ? "Not found" : "This page could not be shown"),
    notice("bad", h("span.lines", {}, error.message)),
  ]);
  if (signal.aborted) return;
  fill(page, shown);
  scrollTo(0, 0);
  /** @type {HTMLElement} */ (page.querySelector("[autofocus]") ?? page).focus({ preventScroll: true });
  performance.mark("shown");
}

document.addEventListener("click", (event) => {
  const link = /** @type {Element} */ (event.target).closest("a");
  if (!link || link.origin !== location.origin || link.hash || link.hasAttribute("download")) return;
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  navigate(link.pathname + link.search);
});
addEventListener("popstate", () => location.hash !== "#page" && show());
addEventListener("signed-out", () => {
  session = null;
  show();
});
show();
