// The pages that report on uploaded files. A report's address holds the files' hashes and names.

import { get } from "./api.js";
import { h, kept } from "./dom.js";
import { moment } from "./format.js";
import { card, table } from "./widgets.js";

/** @type {Map<string, any>} */
const lastReport = new Map();

/**
 * The router knows files by their hashes alone, so their names are put back into its refusals.
 * @param {string} path @param {Record<string, string>} names By hash.
 * @returns {Promise<any>}
 */
export async function reportOn(path, names) {
  if (lastReport.has(path)) return lastReport.get(path);
  const report = await get(path).catch((error) => {
    error.message = error.message.replace(
      /[0-9a-f]{64}/gi,
      (/** @type {string} */ hash) => names[hash.toLowerCase()] ?? hash,
    );
    throw error;
  });
  lastReport.clear();
  lastReport.set(path, report);
  return report;
}

/** @param {string} kind @param {string} name @param {string} href */
export function remember(kind, name, href) {
  const others = (kept.get(kind) ?? []).filter((/** @type {any} */ earlier) => earlier.href !== href);
  kept.set(kind, [{ name, href, at: Date.now() }, ...others].slice(0, 20));
}

/** @param {string} kind @returns {HTMLElement | null} */
export const remembered = (kind) =>
  kept.get(kind) &&
  card(
    "Opened in this browser",
    null,
    table(
      "Earlier reports",
      ["Report", ">Uploaded"],
      kept.get(kind).map((/** @type {any} */ { name, href, at }) => [h("a", { href }, name), moment(at)]),
    ),
  );
