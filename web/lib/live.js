import { get } from "./api.js";
import { fill, h, poll } from "./dom.js";

/**
 * Shows what a route answers, and again whenever that changes. A link that has the focus keeps it.
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(answer: any) => import("./dom.js").Child} draw
 * @returns {Promise<HTMLElement>}
 */
export async function live(path, signal, draw) {
  const host = h("div");
  let shown = "";
  async function refresh() {
    const drawn = h("div", {}, draw(await get(path))),
      focused = document.activeElement;
    if (drawn.textContent === shown) return;
    shown = drawn.textContent;
    const href = host.contains(focused) && focused?.getAttribute("href"),
      scrolled = host.querySelector(".scroll")?.scrollLeft ?? 0;
    fill(host, drawn);
    host.querySelector(".scroll")?.scrollTo(scrolled, 0);
    if (href) host.querySelector(`a[href="${CSS.escape(href)}"]`)?.focus({ preventScroll: true });
  }
  await refresh();
  poll(2, signal, refresh);
  return host;
}
