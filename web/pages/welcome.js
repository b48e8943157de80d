import { get, post, submitJob } from "../lib/api.js";
import { fill, h, kept, navigate } from "../lib/dom.js";
import { draftFromCode, draftOf, formOf, loadDraft, saveDraft } from "../lib/draft.js";
import { attempt, confirmation, facts, notice } from "../lib/widgets.js";

const MOST_FILE_BYTES = 256 << 10;
const FILLER = new Set(
  "a an and as at by each for from in into is it its kernel of on one or over that the then to with".split(
    " ",
  ),
);
const HINTS = {
  model: "A model file.",
  function: "A function. Its parameters become the inputs.",
  expression: "An expression. Its free names become the inputs.",
};

/** @param {string} text */
const stems = (text) =>
  new Set(
    text
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.filter((word) => !FILLER.has(word))
      .map((word) => word.slice(0, 6).replace(/s$/, "")),
  );

/**
 * Words that few use cases have count the most.
 * @param {any[]} useCases @param {string} text
 */
function nearest(useCases, text) {
  const known = useCases.map(({ title, keywords, definition }) =>
    stems(`${title} ${keywords} ${definition.description}`),
  );
  /** @param {number} at */
  const score = (at) =>
    [...stems(text)]
      .filter((stem) => known[at].has(stem))
      .reduce(
        (sum, stem) =>
          sum +
          (stems(useCases[at].title).has(stem) ? 2 : 1) / known.filter((words) => words.has(stem)).length,
        0,
      );
  const scored = useCases
    .map((useCase, at) => ({ useCase, score: score(at) }))
    .sort((a, b) => b.score - a.score);
  return scored
    .filter(({ score }) => score > scored[0].score / 3)
    .slice(0, 4)
    .map(({ useCase }) => useCase);
}

/**
 * Windows saves text as UTF-16 at times.
 * @param {File} file
 */
async function textOf(file) {
  if (file.size > MOST_FILE_BYTES)
    throw new Error(
      `${file.name} is over 256 KiB. Export the model as a .pt2 file, or use the command line.`,
    );
  const bytes = new Uint8Array(await file.arrayBuffer());
  const text = new TextDecoder(
    bytes[0] === 0xff ? "utf-16le" : bytes[0] === 0xfe ? "utf-16be" : "utf-8",
  ).decode(bytes);
  return text.replace(/\r\n?/g, "\n");
}

/** @param {string} name @param {string} text */
function uploadedDefinition(name, text) {
  let definition;
  try {
    definition = JSON.parse(text.replace(/("(?:[^"\\]|\\.)*")|\/\/.*|\/\*[^]*?\*\//g, "$1"));
  } catch (error) {
    throw new Error(`${name} is not JSON: ${/** @type {Error} */ (error).message}`);
  }
  if (Number(definition?.definition_version) !== 1)
    throw new Error(`${name} is not a definition: it needs "definition_version": 1.`);
  return definition;
}

/**
 * @param {string} wish
 * @returns {Promise<import("../lib/draft.js").Draft | null>} Null unless it is approved.
 */
async function approvedDraft(wish) {
  const [{ definition }, { codeView }] = await Promise.all([
    post("definitions/draft", { text: wish }),
    import("../lib/code.js"),
  ]);
  const draft = draftOf(definition);
  const body = [
    h(
      "p.muted",
      {},
      "The language model wrote this reference. The kernel is checked against it and not against your words, so read it first.",
    ),
    codeView(draft.reference, { label: "The proposed reference" }),
    facts(draft.inputs.map(({ name, shape, dtype }) => [name, `[${shape}] ${dtype}`])),
  ];
  return (await confirmation("Is this what you meant?", body, "Approve", "Reword")) ? draft : null;
}

/** @param {import("../lib/api.js").Visit} visit */
export default async function welcome({ session }) {
  document.title = "Fusewright";
  const [{ use_cases: useCases }, { workers }] = await Promise.all([
    fetch("/app/use_cases.json").then((file) => file.json()),
    get("workers"),
  ]);
  const hasGpu = workers.some((/** @type {any} */ worker) => worker.tags.device === "gpu");
  const faults = h("div"),
    suggestions = h("div", { "aria-live": "polite" }),
    hint = h("span.hint", { id: "box-hint" });
  const next = h("button.primary", {}, "Continue");
  const box = h("textarea", {
    "aria-label": "The operator",
    "aria-describedby": "box-hint",
    rows: 4,
    spellcheck: "false",
    autocapitalize: "off",
    placeholder: "F.silu(gate) * up",
    value: kept.get("text") ?? "",
    oninput: () => describe(),
    onkeydown: (/** @type {KeyboardEvent} */ event) =>
      event.key === "Enter" && (event.ctrlKey || event.metaKey) && next.click(),
  });

  function describe() {
    const text = box.value.trim(),
      form = formOf(text),
      draft = loadDraft();
    kept.set("text", box.value);
    fill(
      hint,
      !text
        ? "A PyTorch expression, a function, a model file, or plain English."
        : draft?.reference.trim() === text
          ? `The definition of ${draft?.name} is filled in.`
          : form !== "english"
            ? HINTS[form]
            : session.language_model
              ? `Plain English. ${session.language_model} will write a reference for you to approve.`
              : "Plain English. No language model is configured, so this finds the nearest use cases.",
    );
    const filledIn = draft?.reference.trim() === text && draft?.name;
    for (const tile of gallery.children) tile.ariaPressed = String(tile.dataset.name === filledIn);
  }

  /** @param {import("../lib/draft.js").Draft} draft */
  function adopt(draft) {
    saveDraft(draft);
    box.value = draft.reference;
    fill(suggestions);
    fill(faults);
    describe();
    next.focus({ preventScroll: true });
    next.form.scrollIntoView({ block: "nearest", behavior: "smooth" });
  }

  /** @param {any} useCase */
  const tile = ({ title, definition, without_gpu: small }) =>
    h(
      "button.tile",
      {
        type: "button",
        "data-name": definition.name,
        onclick: () => adopt(draftOf(hasGpu ? definition : { ...definition, ...small })),
      },
      h("strong", {}, title),
      h("span.muted", {}, definition.description),
      h("span.kind", {}, definition.kind),
    );
  const gallery = h("div.tiles", {}, useCases.map(tile));

  async function proceed() {
    const text = box.value.trim();
    if (!text) throw new Error("Type an operator, or pick a use case below.");
    if (loadDraft()?.reference.trim() === text) return navigate("/new/references");
    if (formOf(text) === "english" && !session.language_model) {
      const found = nearest(useCases, text);
      return fill(
        suggestions,
        found.length > 0
          ? [h("h2", {}, "Nearest use cases"), h("div.tiles", {}, found.map(tile))]
          : notice(
              "warn",
              "No use case is near that. Write it in PyTorch, or configure a language model, which can turn English into PyTorch.",
            ),
      );
    }
    const draft = formOf(text) === "english" ? await approvedDraft(text) : draftFromCode(text, hasGpu);
    if (!draft) return;
    saveDraft(draft);
    kept.set("text", draft.reference);
    navigate("/new/references");
  }

  /** @param {File} file */
  async function open(file) {
    if (/\.pt2$/i.test(file.name)) {
      const about = h(
        "p",
        {},
        `${file.name} holds its own inputs and weights, so it needs no definition. A module will be generated on the best free device.`,
      );
      if (await confirmation("Generate from this archive?", about, "Confirm"))
        navigate(
          await submitJob("generate", { model: file.name, output: "module.py" }, { [file.name]: file }),
        );
      return;
    }
    const text = await textOf(file);
    if (/\.json$/i.test(file.name)) return adopt(draftOf(uploadedDefinition(file.name, text)));
    if (!["model", "function"].includes(formOf(text)))
      throw new Error(`${file.name} defines neither a class named Model nor a function.`);
    adopt(
      draftFromCode(
        text,
        hasGpu,
        file.name
          .replace(/\.\w+$/, "")
          .replace(/\W+/g, "_")
          .replace(/^(?![A-Za-z])/, "model_"),
      ),
    );
  }

  const picker = h("input", {
    type: "file",
    hidden: true,
    accept: ".py,.pt2,.json",
    async onchange() {
      await attempt(uploadButton, faults, () => open(picker.files[0]));
      picker.value = "";
    },
  });
  const uploadButton = h("button", { type: "button", onclick: () => picker.click() }, "Upload a file");
  describe();
  return [
    h(
      "div.hero",
      {},
      h("h1", {}, "From PyTorch to a tested kernel"),
      h(
        "p.muted",
        {},
        "Describe an operator. Fusewright compiles it, checks it against float64, and times it beside PyTorch.",
      ),
    ),
    h(
      "form.composer",
      {
        onsubmit(/** @type {Event} */ event) {
          event.preventDefault();
          attempt(next, faults, proceed);
        },
      },
      box,
      h("div.composer-foot", {}, hint, h("div.actions", {}, picker, uploadButton, next)),
    ),
    h("div.under-composer", {}, faults, suggestions),
    h("section", { "aria-label": "Use cases" }, h("h2", {}, "Or start from a use case"), gallery),
  ];
}
