import { get, post } from "../lib/api.js";
import { fill, h, navigate } from "../lib/dom.js";
import { loadDraft, saveDraft } from "../lib/draft.js";
import { actionButton, badge, card, notice, pageHead, steps } from "../lib/widgets.js";

const FIRST_DOWNLOAD = "triton";

/** @param {any} hit */
const sourceOf = (hit) => `${hit.corpus}: ${hit.source}:${hit.line}`;

/** @param {import("../lib/api.js").Visit} visit */
export default async function references({ session }) {
  const draft = loadDraft();
  if (!draft) return location.replace("/");
  const faults = h("div"),
    found = h("div");
  const hasModel = Boolean(session.language_model);
  draft.uses_model &&= hasModel;

  /** @param {boolean} usesModel */
  const choose = (usesModel) => {
    draft.uses_model = usesModel;
    (usesModel ? withModel : direct).checked = true;
    saveDraft(draft);
  };
  const direct = h("input", {
    type: "radio",
    name: "way",
    checked: !draft.uses_model,
    onchange: () => choose(false),
  });
  const withModel = h("input", {
    type: "radio",
    name: "way",
    checked: draft.uses_model,
    disabled: !hasModel,
    onchange: () => choose(true),
  });

  /** @param {any} hit */
  const result = (hit) => {
    const source = sourceOf(hit);
    const tick = h("input", {
      type: "checkbox",
      disabled: !hasModel,
      checked: draft.examples.some((example) => example.source === source),
      onchange() {
        draft.examples = draft.examples.filter((example) => example.source !== source);
        if (tick.checked) draft.examples.push({ source, licence: hit.licence, text: hit.excerpt });
        choose(draft.uses_model || tick.checked);
      },
    });
    const code = h(
      "details",
      {
        async ontoggle() {
          const { codeView } = await import("../lib/code.js");
          if (code.children.length === 1)
            code.append(codeView(hit.excerpt, { label: source, file: hit.source, firstLine: hit.line }));
        },
      },
      h("summary", {}, "Show the code"),
    );
    return h(
      "li.hit",
      {},
      h(
        "label",
        {},
        tick,
        h(
          "span",
          {},
          h("strong", {}, hit.title || hit.source),
          h("span.muted", {}, `${source} · ${hit.origin}`),
        ),
        badge("plain", hit.licence),
      ),
      code,
    );
  };

  /** @param {any} source @param {string} spec */
  const downloadButton = (source, spec) =>
    actionButton(spec, `Download ${source.name}`, faults, async () => {
      await post(`corpora/${encodeURIComponent(source.name)}/download`);
      await search();
    });

  const search = async () => {
    const { corpora, downloadable } = await get("corpora");
    const names = corpora
      .map((/** @type {any} */ corpus) => corpus.name)
      .filter((/** @type {string} */ name) => name !== "guide");
    const others =
      session.role === "admin"
        ? downloadable.filter((/** @type {any} */ source) => !names.includes(source.name))
        : [];
    if (names.length === 0) {
      const first = others.find((/** @type {any} */ source) => source.name === FIRST_DOWNLOAD);
      return fill(
        found,
        h(
          "div.empty",
          {},
          h("strong", {}, "No repository has been downloaded yet"),
          first
            ? [
                h("p.muted", {}, `The router will fetch ${first.origin} and index it.`),
                downloadButton(first, "button"),
              ]
            : h("p.muted", {}, "An admin can download one from this page."),
        ),
      );
    }
    // A description's many words would outvote the name, so they are tried only if the name finds nothing.
    let results = [];
    for (const query of [
      draft.name.replaceAll("_", " "),
      `${draft.kind} ${draft.description} ${draft.reference.slice(0, 400)}`,
    ])
      if (results.length === 0)
        results = (await post("corpora/search", { query, corpora: names, limit: 8 })).results;
    fill(
      found,
      results.length > 0
        ? h("ul.hits", {}, results.map(result))
        : h("div.empty", {}, `Nothing like ${draft.name} is in ${names.join(", ")}.`),
      others.length > 0 &&
        h(
          "details",
          {},
          h("summary", {}, "More to download"),
          h(
            "div.actions.start",
            {},
            others.map((/** @type {any} */ source) => downloadButton(source, "button.small")),
          ),
        ),
    );
  };
  await search().catch((error) => fill(faults, notice("bad", error.message)));

  return [
    steps(2),
    pageHead(
      "References",
      `Choose how ${draft.name} is to be written.`,
      h("a.button", { href: "/" }, "Back"),
      h("button.primary", { onclick: () => navigate("/new/definition") }, "Next"),
    ),
    h(
      "div.choices",
      { role: "radiogroup", "aria-label": "How to generate" },
      h(
        "label.choice",
        {},
        direct,
        h(
          "span",
          {},
          h("strong", {}, "Generate directly"),
          h("span.muted", {}, "The compiler fuses and tunes the kernel. It needs no references."),
        ),
      ),
      h(
        "label.choice",
        {},
        withModel,
        h(
          "span",
          {},
          h("strong", {}, "Let a language model try too"),
          h(
            "span.muted",
            {},
            hasModel
              ? `${session.language_model} reads the code that you tick. Its kernel is kept only if it is right and faster.`
              : "This needs a language model, and none is configured.",
          ),
        ),
      ),
    ),
    card(
      "Similar code",
      hasModel
        ? "Tick what the language model should read. Mind each licence."
        : "Ticking needs a language model, and none is configured. You can still read it.",
      found,
      faults,
    ),
  ];
}
