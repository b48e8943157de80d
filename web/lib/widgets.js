import { fill, h, uniqueId } from "./dom.js";
import { sentence } from "./format.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {"good" | "bad" | "warn" | "busy" | "plain"} Tone */

/** @param {Tone} tone @param {string} text @returns {HTMLElement} */
export const badge = (tone, text) => h(`span.badge.${tone}`, {}, text);

/** @type {Record<string, Tone>} */
const STATE_TONES = { running: "busy", succeeded: "good", failed: "bad" };

/** @param {string} state A job's. @returns {HTMLElement} */
export const stateBadge = (state) => badge(STATE_TONES[state] ?? "plain", sentence(state));

/** @param {Tone} tone @param {Child[]} children @returns {HTMLElement} */
export const notice = (tone, ...children) =>
  h(`div.notice.${tone}`, { role: tone === "bad" && "alert" }, children);

/** @param {string} title @param {Child} [about] @param {Child[]} actions @returns {HTMLElement} */
export function pageHead(title, about, ...actions) {
  document.title = `${title} · Fusewright`;
  return h(
    "div.page-head",
    {},
    h("div", {}, h("h1", {}, title), about && h("p.muted", {}, about)),
    h("div.actions", {}, actions),
  );
}

/** @param {string} title @param {Child} about @param {Child[]} children @returns {HTMLElement} */
export const card = (title, about, ...children) =>
  h("section.card", {}, h("h2", {}, title), about && h("p.muted.about", {}, about), children);

/**
 * @param {string} label
 * @param {Child} value
 * @param {Child} [detail]
 * @param {Tone} [tone]
 * @returns {HTMLElement}
 */
export const figure = (label, value, detail, tone = "plain") =>
  h(
    `div.figure.${tone}`,
    {},
    h("span.label", {}, label),
    h("strong", {}, value),
    h("span.muted", {}, detail),
  );

/** @param {number} share @param {Child} text @returns {HTMLElement} */
export function meter(share, text) {
  const bar = h("span");
  bar.style.width = `${100 * Math.min(1, Math.max(0, share))}%`;
  return h("span.meter", {}, h("span.track", { "aria-hidden": "true" }, bar), h("span", {}, text));
}

/**
 * @param {string} label @param {string[]} headings One that starts with ">" is a column of numbers.
 * @param {Child[][]} rows @param {Child[]} [footer]
 * @returns {HTMLElement}
 */
export function table(label, headings, rows, footer) {
  /** @param {string} tag @param {Child[]} cells */
  const row = (tag, cells) =>
    h(
      "tr",
      {},
      cells.map((cell, at) => h(headings[at][0] === ">" ? `${tag}.number` : tag, {}, cell)),
    );
  return h(
    "div.scroll",
    { tabindex: 0, role: "region", "aria-label": label },
    h(
      "table",
      {},
      h(
        "thead",
        {},
        row(
          "th",
          headings.map((heading) => heading.replace(/^>/, "")),
        ),
      ),
      h(
        "tbody",
        {},
        rows.map((cells) => row("td", cells)),
      ),
      footer && h("tfoot", {}, row("td", footer)),
    ),
  );
}

/**
 * Runs `work` with `control` marked busy, and shows its failure in `faults`.
 * @param {HTMLElement} control @param {HTMLElement} faults @param {() => unknown} work
 */
export async function attempt(control, faults, work) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  fill(faults);
  try {
    await work();
  } catch (error) {
    fill(faults, notice("bad", h("span.lines", {}, error instanceof Error ? error.message : String(error))));
    faults.scrollIntoView({ block: "nearest" });
  } finally {
    control.ariaBusy = "false";
  }
}

/**
 * @param {string} spec
 * @param {Child} label
 * @param {HTMLElement} faults
 * @param {() => unknown} work
 * @returns {HTMLButtonElement}
 */
export function actionButton(spec, label, faults, work) {
  const button = h(spec, { type: "button", onclick: () => attempt(button, faults, work) }, label);
  return button;
}

/** @param {string} label @param {HTMLElement} control @param {Child} [hint] @returns {HTMLElement} */
export function field(label, control, hint) {
  control.id ||= uniqueId();
  return h("div.field", {}, h("label", { for: control.id }, label), control, hint && h("p.hint", {}, hint));
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {string} yes
 * @param {string} [no]
 * @returns {Promise<boolean>}
 */
export function confirmation(title, body, yes, no = "Back") {
  const id = uniqueId();
  const dialog = h(
    "dialog",
    { "aria-labelledby": id },
    h("h2", { id }, title),
    body,
    h(
      "div.actions",
      {},
      h("button", { onclick: () => dialog.close() }, no),
      h("button.primary", { autofocus: true, onclick: () => dialog.close("yes") }, yes),
    ),
  );
  document.getElementById("page")?.append(dialog);
  dialog.showModal();
  return new Promise((answer) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      answer(dialog.returnValue === "yes");
    }),
  );
}

/** @param {[string, Child][]} pairs @returns {HTMLElement} */
export const facts = (pairs) =>
  h(
    "dl.facts",
    {},
    pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

/**
 * A place to choose or drop files.
 * @param {string} label
 * @param {string} hint
 * @param {(files: File[]) => void} onFiles
 * @param {object} [attributes]
 * @returns {HTMLElement}
 */
export function dropZone(label, hint, onFiles, attributes = {}) {
  const chosen = h("span.muted", {}, hint);
  const input = h("input", {
    type: "file",
    "aria-label": label,
    ...attributes,
    onchange() {
      const files = [...input.files];
      fill(chosen, files.map((file) => file.name).join(", ") || hint);
      onFiles(files);
    },
  });
  return h("div.drop", {}, input, h("strong", {}, label), chosen);
}

/** @param {number} current From 1. @returns {HTMLElement} */
export function steps(current) {
  const all = [
    ["Operator", "/"],
    ["References", "/new/references"],
    ["Definition", "/new/definition"],
    ["Generate"],
  ];
  return h(
    "ol.steps",
    { "aria-label": "Steps" },
    all.map(([name, href], at) =>
      h(
        "li",
        { "aria-current": at + 1 === current && "step" },
        at + 1 < current ? h("a", { href }, name) : h("span", {}, name),
      ),
    ),
  );
}
