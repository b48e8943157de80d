import { upload } from "../lib/api.js";
import { h, navigate } from "../lib/dom.js";
import { remember, remembered, reportOn } from "../lib/uploads.js";
import { attempt, card, dropZone, field, pageHead } from "../lib/widgets.js";
import { engineReport } from "../views/engine.js";

/**
 * @param {string} reference Its hash.
 * @param {URLSearchParams} query Has a "name" for it and then for each "engine".
 */
async function verification(reference, query) {
  const engines = query.getAll("engine"),
    given = query.getAll("name");
  const names = Object.fromEntries(
    [reference, ...engines].map((hash, at) => [hash, given[at] ?? hash.slice(0, 12)]),
  );
  const asked = new URLSearchParams({ engines: engines.join(","), max_mape: query.get("max_mape") ?? "" });
  return { names, report: await reportOn(`files/${reference}/verification?${asked}`, names) };
}

/** @param {import("../lib/api.js").Visit} visit */
export default async function enginesPage({ id }) {
  if (id) {
    const { names, report } = await verification(id, new URLSearchParams(location.search));
    return [
      pageHead(names[id], "Engines beside their reference, as each was measured when it was built."),
      engineReport(report, names),
    ];
  }
  /** @type {Record<string, File[]>} */
  const chosen = { reference: [], engines: [] };
  const faults = h("div"),
    gate = h("input", { inputmode: "decimal", placeholder: "No gate" }),
    button = h("button.primary", {}, "Verify");

  async function verify() {
    if (chosen.reference.length === 0 || chosen.engines.length === 0)
      throw new Error("Choose a reference and at least one engine.");
    const reference = await upload(chosen.reference[0]);
    const query = new URLSearchParams({ max_mape: gate.value.trim(), name: chosen.reference[0].name });
    for (const engine of chosen.engines) {
      query.append("engine", await upload(engine));
      query.append("name", engine.name);
    }
    await verification(reference, query);
    remember("engines", chosen.engines.map(({ name }) => name).join(", "), `/engines/${reference}?${query}`);
    navigate(`/engines/${reference}?${query}`);
  }

  return [
    pageHead("Engines", "See an engine's accuracy, latency and layer profile."),
    h(
      "form",
      {
        onsubmit(/** @type {Event} */ event) {
          event.preventDefault();
          attempt(button, faults, verify);
        },
      },
      card(
        "Verify engines",
        [
          "The reference is from ",
          h("code", {}, "fusewright prepare"),
          ", and each engine from ",
          h("code", {}, "fusewright compile --npz"),
          ".",
        ],
        h(
          "div.pair",
          {},
          dropZone("Reference", "One .npz file", (files) => (chosen.reference = files), { accept: ".npz" }),
          dropZone("Engines", "One or more .tgz files", (files) => (chosen.engines = files), {
            accept: ".tgz,.gz",
            multiple: true,
          }),
        ),
        h("div.last-row", {}, field("Largest mean error allowed, in percent", gate), button),
        faults,
      ),
    ),
    remembered("engines"),
  ];
}
