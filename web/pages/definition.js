import { get, post, submitJob } from "../lib/api.js";
import { codeView } from "../lib/code.js";
import { devicesOf } from "../lib/devices.js";
import { fill, h, kept, navigate, poll, saveFile, uniqueId } from "../lib/dom.js";
import { definitionOf, loadDraft, saveDraft, sizeNames, tensorFields } from "../lib/draft.js";
import { BACKENDS, counted, sentence } from "../lib/format.js";
import {
  actionButton,
  attempt,
  card,
  confirmation,
  facts,
  field,
  notice,
  pageHead,
  steps,
  table,
} from "../lib/widgets.js";

/** @typedef {import("../lib/draft.js").Draft} Draft */

const KINDS = [
  "elementwise",
  "reduction",
  "normalisation",
  "scan",
  "matmul",
  "attention",
  "loss",
  "model",
  "other",
];
const SCENARIO_DTYPES = ["float16", "bfloat16", "float32"];
const INPUT_DTYPES = [...SCENARIO_DTYPES, "float64", "int64", "int32", "int8", "uint8", "bool"];

/**
 * A control whose value lives at `object[key]`. `place` is its name in the router's faults.
 * @param {string} spec
 * @param {any} object
 * @param {string} key
 * @param {string} place
 * @param {any[]} [options]
 */
function bound(spec, object, key, place, attributes = {}, options) {
  const control = h(
    spec,
    {
      "data-field": place,
      value: Object.hasOwn(object, key) ? object[key] : "",
      autocomplete: "off",
      autocapitalize: "off",
      spellcheck: "false",
      ...attributes,
      oninput: () => (object[key] = control.value),
    },
    options,
  );
  return control;
}

/** @param {string[]} known @param {string} current Which is offered too, since a file may name any. */
const optionsOf = (known, current) =>
  [...new Set([...known, current])].filter(Boolean).map((value) => h("option", { value }, value));

/**
 * A table whose rows can be added and removed.
 * @template Row
 * @param {{noun: string, place: string, rows: Row[], blank: () => Row, headings: () => string[], cells: (row: Row, place: string, label: string) => any[]}} list
 * @param {() => void} onChange
 */
function rowEditor({ noun, place, rows, blank, headings, cells }, onChange) {
  const body = h("div");
  const add = h(
    "button.small",
    {
      type: "button",
      onclick() {
        rows.push(blank());
        draw();
        onChange();
        body.querySelector("tbody tr:last-child input")?.focus();
      },
    },
    `Add ${noun}`,
  );
  const remove = (/** @type {number} */ at) => {
    rows.splice(at, 1);
    draw();
    onChange();
    add.focus();
  };
  const draw = () =>
    fill(
      body,
      rows.length > 0 &&
        table(
          `Each ${noun}`,
          [...headings(), ""],
          rows.map((row, at) => [
            ...cells(row, `${place}[${at}]`, `of ${noun} ${at + 1}`),
            h(
              "button.small.quiet",
              {
                type: "button",
                "aria-label": `Remove ${noun} ${at + 1}`,
                "data-field": `${place}[${at}]`,
                onclick: () => remove(at),
              },
              "Remove",
            ),
          ]),
        ),
    );
  draw();
  return { draw, element: h("div.rows", {}, body, h("div", { "data-field": place }, add)) };
}

/** @param {"inputs" | "outputs"} place @param {Draft} draft @param {() => void} onChange */
function tensorEditor(place, draft, onChange) {
  const count = place === "inputs" ? 5 : 2;
  return rowEditor(
    {
      noun: place.slice(0, -1),
      place,
      rows: draft[place],
      blank: tensorFields,
      headings: () => ["Name", "Shape", "Dtype", "From", "Below"].slice(0, count),
      cells: (tensor, at, label) =>
        [
          bound("input.mono", tensor, "name", `${at}.name`, { "aria-label": `Name ${label}` }),
          bound("input.mono.wide", tensor, "shape", `${at}.shape`, { "aria-label": `Shape ${label}` }),
          bound("select", tensor, "dtype", `${at}.dtype`, { "aria-label": `Dtype ${label}` }, [
            h("option", { value: "" }, "Scenario's"),
            optionsOf(INPUT_DTYPES, tensor.dtype),
          ]),
          bound("input.mono.narrow", tensor, "low", `${at}.low`, {
            "aria-label": `Lowest value ${label}`,
            placeholder: "any",
          }),
          bound("input.mono.narrow", tensor, "high", `${at}.high`, {
            "aria-label": `Upper bound ${label}`,
            placeholder: "any",
          }),
        ].slice(0, count),
    },
    onChange,
  ).element;
}

/** @param {Draft} draft */
function dtypeChoices(draft) {
  const all = [...new Set([...SCENARIO_DTYPES, ...draft.dtypes])];
  const toggle = (/** @type {string} */ changed) =>
    (draft.dtypes = all.filter((dtype) => draft.dtypes.includes(dtype) !== (dtype === changed)));
  return h(
    "fieldset",
    {},
    h("legend", {}, "Dtypes"),
    h(
      "div.chips",
      { "data-field": "scenarios.dtypes" },
      all.map((dtype) =>
        h(
          "label",
          {},
          h("input", {
            type: "checkbox",
            checked: draft.dtypes.includes(dtype),
            oninput: () => toggle(dtype),
          }),
          dtype,
        ),
      ),
    ),
  );
}

/**
 * @param {HTMLElement} form
 * @param {HTMLElement} summary
 * @param {{field: string, message: string}[]} faults
 */
function markFaults(form, summary, faults) {
  for (const mark of form.querySelectorAll(".fault")) mark.remove();
  for (const control of form.querySelectorAll("[aria-invalid]"))
    for (const name of ["aria-invalid", "aria-describedby"]) control.removeAttribute(name);
  const controls = /** @type {HTMLElement[]} */ ([...form.querySelectorAll("[data-field]")]);
  const unplaced = faults.filter(({ field: place, message }) => {
    const control = controls.find((each) => each.dataset.field === place);
    const id = uniqueId();
    control?.setAttribute("aria-invalid", "true");
    control?.setAttribute("aria-describedby", id);
    control?.after(h("p.fault.lines", { id }, sentence(message)));
    return !control;
  });
  fill(
    summary,
    faults.length > 0 &&
      notice(
        "bad",
        `${counted(faults.length, "field")} to mend.`,
        unplaced.map(({ field: place, message }) => h("p.lines", {}, `${place}: ${message}`)),
      ),
  );
  const first = form.querySelector("[aria-invalid]");
  /** @type {HTMLElement | null | undefined} */ (
    first?.querySelector("input, textarea, button") ?? first
  )?.focus({ preventScroll: true });
  first?.scrollIntoView({ block: "center" });
}

/** @param {import("../lib/api.js").Visit} visit */
export default async function definitionPage({ session, signal }) {
  const draft = loadDraft();
  if (!draft) return location.replace("/");
  draft.uses_model &&= Boolean(session.language_model);
  let devices = devicesOf((await get("workers")).workers);
  const faults = h("div"),
    total = h("p.hint"),
    advice = h("div"),
    scenarios = h("div");
  const deviceList = bound("select", draft, "device", "device");
  const chosenDevice = () => devices.find(({ name }) => name === draft.device) ?? devices[0];
  const listDevices = () => {
    fill(
      deviceList,
      devices.length > 0
        ? devices.map(({ name, label }) => h("option", { value: name }, label))
        : h("option", { value: "" }, "No worker is connected"),
    );
    deviceList.value = chosenDevice()?.name ?? "";
  };

  const sizes = rowEditor(
    {
      noun: "shape",
      place: "scenarios.sizes",
      rows: draft.sizes,
      blank: () => ({ ...draft.sizes.at(-1) }),
      headings: () => sizeNames(draft),
      cells: (row, at, label) =>
        sizeNames(draft).map((name) =>
          bound("input.mono", row, name, `${at}.${name}`, {
            "aria-label": `${name} ${label}`,
            inputmode: "numeric",
          }),
        ),
    },
    () => changed(),
  );
  const dtypes = dtypeChoices(draft);
  let layout = "";

  const changed = () => {
    const names = sizeNames(draft),
      hasInputs = draft.inputs.length > 0;
    const lacksShape = names.length > 0 && draft.sizes.length === 0;
    if (lacksShape) draft.sizes.push({});
    if (lacksShape || layout !== `${hasInputs} ${names}`) {
      layout = `${hasInputs} ${names}`;
      sizes.draw();
      fill(scenarios, hasInputs && [names.length > 0 && sizes.element, dtypes]);
    }
    fill(
      total,
      hasInputs
        ? `${counted((names.length > 0 ? draft.sizes.length : 1) * draft.dtypes.length, "scenario")}, all served by one kernel file.`
        : "With no inputs listed, the model file's own get_inputs() is the one scenario.",
    );
    fill(
      advice,
      draft.backend === "triton" &&
        chosenDevice()?.isGpu === false &&
        notice(
          "warn",
          "This device has no GPU. Triton's interpreter will check the kernel, which suits small shapes, and speed will not be measured.",
          draft.uses_model && " So the language model will have nothing to beat.",
        ),
    );
    saveDraft(draft);
  };

  async function checked() {
    const definition = definitionOf(/** @type {Draft} */ (draft));
    const answer = await post("definitions/check", definition);
    return { definition, text: JSON.stringify(definition, null, 2) + "\n", ...answer };
  }

  const submit = async () => {
    const { definition, text, faults: found, scenarios: names } = await checked(),
      device = chosenDevice();
    if (!device)
      found.push({ field: "device", message: "No worker is connected. Start one with `fusewright worker`." });
    else if (draft.backend === "cuda" && !device.isGpu)
      found.push({ field: "backend", message: "CUDA needs a GPU as the testing device." });
    markFaults(form, faults, found);
    if (found.length > 0) return;
    const summary = facts([
      ["Language", BACKENDS[draft.backend]],
      ["Device", device.name],
      [
        "Written by",
        draft.uses_model
          ? `The compiler, then ${session.language_model} with ${counted(draft.examples.length, "reference")}`
          : "The compiler",
      ],
      [counted(names.length, "scenario"), names.map((/** @type {string} */ name) => h("div.mono", {}, name))],
    ]);
    if (!(await confirmation(`Generate ${definition.name}?`, summary, "Confirm"))) return;
    const file = `${definition.name}.json`;
    const job = await submitJob(
      "generate",
      { model: file, output: "kernel.py", backend: draft.backend },
      { [file]: text },
      device.needs,
    );
    // If this is refused, the job's page offers it again.
    if (draft.uses_model) await post(`${job.slice(1)}/challenge`).catch(console.warn);
    navigate(job);
  };

  const reference = codeView(draft.reference, {
    label: "PyTorch reference",
    onChange(text) {
      kept.set("text", (draft.reference = text));
      changed();
    },
  });
  reference.dataset.field = "reference";
  const next = h("button.primary", {}, "Next");
  const form = h(
    "form.definition",
    {
      novalidate: true,
      oninput: changed,
      onsubmit(/** @type {Event} */ event) {
        event.preventDefault();
        attempt(next, faults, submit);
      },
    },
    h(
      "div",
      {},
      card(
        "Operator",
        null,
        h(
          "div.pair",
          {},
          field("Name", bound("input.mono", draft, "name", "name")),
          field("Kind", bound("select", draft, "kind", "kind", {}, optionsOf(KINDS, draft.kind))),
        ),
        field(
          "Description",
          bound("textarea", draft, "description", "description", { rows: 2, spellcheck: "true" }),
        ),
        h("div.field", {}, h("span.label", {}, "PyTorch reference"), reference),
      ),
      card(
        "Inputs",
        "A shape lists numbers and named sizes: rows, hidden/2. Values are normal unless you give a range.",
        tensorEditor("inputs", draft, changed),
      ),
      card(
        "Outputs",
        "Optional. Those that you list are checked against what the reference returns.",
        tensorEditor("outputs", draft, changed),
      ),
      card("Scenarios", "Each shape is generated, tested and timed in each dtype.", scenarios, total),
    ),
    h(
      "aside",
      {},
      card(
        "Configuration",
        null,
        field("Testing device", deviceList),
        h(
          "fieldset",
          {},
          h("legend", {}, "Language"),
          h(
            "div.chips.even",
            { "data-field": "backend" },
            Object.entries(BACKENDS).map(([backend, label]) =>
              h(
                "label",
                {},
                h("input", {
                  type: "radio",
                  name: "backend",
                  checked: draft.backend === backend,
                  oninput: () => (draft.backend = backend),
                }),
                label,
              ),
            ),
          ),
        ),
        advice,
        field(
          "Most iterations",
          bound("input", draft, "max_iterations", "max_iterations", { inputmode: "numeric" }),
          !session.language_model
            ? "A language model's attempts. None is configured, and the compiler needs just one."
            : draft.uses_model
              ? "How many kernels the language model may propose."
              : "A language model's attempts. You chose to generate directly.",
        ),
        faults,
        h(
          "div.actions",
          {},
          actionButton("button", "Save as a file", faults, async () => {
            const { definition, text, faults: found } = await checked();
            markFaults(form, faults, found);
            if (found.length === 0) saveFile(`${definition.name}.json`, text);
          }),
          next,
        ),
      ),
    ),
  );

  const fromJob = draft.faults;
  delete draft.faults;
  if (fromJob) requestAnimationFrame(() => requestAnimationFrame(() => markFaults(form, faults, fromJob)));
  listDevices();
  changed();
  poll(5, signal, async () => {
    const now = devicesOf((await get("workers")).workers);
    if (signal.aborted || JSON.stringify(now) === JSON.stringify(devices)) return;
    devices = now;
    listDevices();
    changed();
  });
  return [steps(3), pageHead("Definition", "What the kernel must compute, and where it is tested."), form];
}
