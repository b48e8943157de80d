// The job of a definition: four stages with their code, and then the details.

import { hasEnded, post, readFile, request, submitJob } from "../lib/api.js";
import { codeView, copyButton } from "../lib/code.js";
import { fill, h, kept, navigate, saveFile } from "../lib/dom.js";
import { draftOf, saveDraft } from "../lib/draft.js";
import { baseName } from "../lib/format.js";
import { actionButton, notice } from "../lib/widgets.js";
import { challengeView } from "./challenge.js";
import { detailsOf, searchCard, verdictOf } from "./kernel_details.js";
import { Progress } from "./stages.js";

/** @type {{key: keyof import("./stages.js").Standings, title: string, file: string, about: string}[]} */
const STAGES = [
  { key: "kernel", title: "Kernel", file: "kernel.py", about: "One file serves every scenario." },
  {
    key: "reference",
    title: "Reference implementation",
    file: "reference.py",
    about: "What the kernel must compute.",
  },
  {
    key: "correctness",
    title: "Correctness test",
    file: "test_kernel.py",
    about: "Runs on its own. The verdict here is from Fusewright's stricter judge.",
  },
  {
    key: "speed",
    title: "Speed-up test",
    file: "benchmark.py",
    about: "Runs on its own. The times here are from Fusewright's judge.",
  },
];

// What precedes it is imports and helpers.
const FIRST_KERNEL = /\w_k\d+\w*\(/;

/** @param {any[] | undefined} files @param {string} path */
const fileAt = (files, path) => files?.find((file) => baseName(file.path) === baseName(path));

/**
 * Null if the definition cannot be read here, as when it has comments.
 * @param {any} job @param {string} path
 */
async function readDefinition(job, path) {
  try {
    const definition = JSON.parse(await readFile(fileAt(job.spec.files, path)));
    if ((job.spec.options.backend ?? "auto") !== "auto") definition.backend = job.spec.options.backend;
    const { files, scenarios } = await post("definitions/check", definition);
    return files ? { definition, files, count: scenarios.length } : null;
  } catch {
    return null;
  }
}

/**
 * The faults that a job found in its definition, from lines of "FILE: FIELD: MESSAGE".
 * @param {any} job @param {string} path
 */
function fieldFaults(job, path) {
  const [, ...lines] = `\n${job.result?.error?.message ?? ""}`.split(`\n${path}: `);
  return lines.map((line) => ({
    field: line.slice(0, line.indexOf(": ")),
    message: line.slice(line.indexOf(": ") + 2),
  }));
}

/** @param {(at: number) => void} onSelect */
function stageTabs(onSelect) {
  const tabs = STAGES.map(({ key, title }, at) =>
    h(
      "button.stage",
      {
        type: "button",
        role: "tab",
        id: `stage-${key}`,
        "aria-controls": "stage-code",
        onclick: () => onSelect(at),
        onkeydown(/** @type {KeyboardEvent} */ event) {
          const step = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 }[event.key];
          if (!step) return;
          event.preventDefault();
          const next = tabs.at((at + step) % tabs.length);
          next.focus();
          next.click();
        },
      },
      h("span.mark", { "aria-hidden": "true" }),
      h("span", {}, h("strong", {}, title), h("span.muted.detail")),
    ),
  );
  return tabs;
}

/**
 * @param {any} job @param {string} path The definition's. @param {HTMLElement} faults
 * @param {import("../lib/api.js").Visit} visit
 * @returns {Promise<import("../pages/job.js").JobView | null>}
 */
export async function kernelView(job, path, faults, visit) {
  const { impl, output } = job.spec.options;
  const kernelFile = impl ? fileAt(job.spec.files, impl) : fileAt(job.result?.outputs, output);
  const [read, stored, challenge] = await Promise.all([
    readDefinition(job, path),
    kernelFile && readFile(kernelFile).catch(() => null),
    challengeView(job.id, visit),
  ]);
  if (!read) return null;
  const { definition, files, count } = read,
    progress = new Progress(
      count,
      impl && (/^round_\d+\.py$/.test(impl) ? "By the language model" : "Edited by hand"),
    );
  const editKey = `edit.${job.id}`,
    verdict = h("div"),
    details = h("div"),
    actions = h("div.actions");
  const panel = h("div.panel", { role: "tabpanel", id: "stage-code" });
  const kernel = () => stored ?? progress.seen.kernel;
  /** @type {string | null} */
  let edited = kept.get(editKey);
  let selected = 0,
    shownPanel = "",
    shownResults = "";

  /** @param {string | null} text */
  const edit = (text) => kept.set(editKey, (edited = text));

  async function judgeAgain() {
    const [file, edits] = [`${definition.name}.json`, `${definition.name}_edited.py`];
    const page = await submitJob(
      "evaluate definition",
      { definition: file, impl: edits, benchmark: true },
      { [file]: JSON.stringify(definition, null, 2), [edits]: edited ?? "" },
      job.spec.needs,
    );
    edit(null);
    navigate(page);
  }

  /** @param {string | null} text */
  function setEditing(text) {
    edit(text);
    drawPanel();
    requestAnimationFrame(() =>
      panel.querySelector(text === null ? "button" : "textarea")?.focus({ preventScroll: true }),
    );
  }

  function drawPanel() {
    const { key, title, file, about } = STAGES[selected],
      isEditing = key === "kernel" && edited !== null;
    const text = () => (key === "kernel" ? (edited ?? kernel()) : files[file]);
    const wanted = `${key} ${isEditing} ${text() === null} ${key === "kernel" && hasEnded(job)}`;
    if (wanted === shownPanel) return;
    shownPanel = wanted;
    tabs.forEach((tab, at) =>
      Object.assign(tab, { ariaSelected: String(at === selected), tabIndex: at === selected ? 0 : -1 }),
    );
    panel.setAttribute("aria-labelledby", `stage-${key}`);
    const editing = isEditing
      ? [
          h("button.small", { onclick: () => setEditing(null) }, "Discard"),
          actionButton("button.small.primary", "Judge again", faults, judgeAgain),
        ]
      : key === "kernel" &&
        hasEnded(job) &&
        h("button.small", { onclick: () => setEditing(kernel()) }, "Edit");
    fill(
      panel,
      h(
        "div.panel-head",
        {},
        h(
          "div",
          {},
          h("strong.mono", {}, file),
          h(
            "span.muted",
            {},
            isEditing ? "Your edits are kept in this browser until they are judged." : about,
          ),
        ),
        text() !== null && h("div.actions", {}, copyButton(text), editing),
      ),
      text() === null
        ? h(
            hasEnded(job) ? "div.empty.final" : "div.empty",
            {},
            hasEnded(job)
              ? "No kernel was generated."
              : "The kernel appears here once every scenario has been compiled.",
          )
        : codeView(text(), {
            label: title,
            startAt: key === "kernel" ? FIRST_KERNEL : undefined,
            onChange: isEditing ? edit : undefined,
          }),
    );
  }

  function editDefinition() {
    saveDraft({
      ...draftOf(definition),
      device: job.spec.needs.tags?.model,
      uses_model: Boolean(definition.examples),
      faults: fieldFaults(job, path),
    });
    kept.set("text", definition.reference);
    navigate("/new/definition");
  }

  function drawResults() {
    const { report, error } = job.result ?? {},
      scenarios = report?.scenarios ?? progress.seen.scenarios;
    const wanted = `${hasEnded(job)} ${scenarios.length} ${kernel() === null}`;
    if (wanted === shownResults) return;
    shownResults = wanted;
    fill(
      verdict,
      error && notice("bad", h("span.lines.mono", {}, error.message)),
      report && verdictOf(report),
    );
    fill(details, report?.evaluation && detailsOf(report), scenarios.length > 0 && searchCard(scenarios));
    fill(
      actions,
      hasEnded(job) && h("button", { onclick: editDefinition }, "Edit definition"),
      report?.passed &&
        kernel() !== null && [
          actionButton("button", "Download zip", faults, async () =>
            saveFile(
              `${definition.name}.zip`,
              await (await request("POST", "definitions/bundle", { definition, kernel: kernel() })).blob(),
            ),
          ),
          h("button.primary", { onclick: () => saveFile("kernel.py", kernel()) }, "Download kernel"),
        ],
    );
  }

  /** @param {any} now */
  function update(now) {
    job = now;
    const standings = progress.standings(job),
      written = !impl && fileAt(job.result?.outputs, output);
    STAGES.forEach(({ key }, at) => {
      tabs[at].dataset.state = standings[key].state;
      fill(tabs[at].querySelector(".detail"), standings[key].detail);
    });
    if (written && kernel() === null) readFile(written).then(showKernel, console.warn);
    drawPanel();
    drawResults();
    challenge.update(job, Number(definition.max_iterations ?? 5));
  }

  /** @param {string} text One that was too large for an event. */
  function showKernel(text) {
    progress.seen.kernel = text;
    update(job);
  }

  const tabs = stageTabs((at) => {
    selected = at;
    drawPanel();
  });
  return {
    title: definition.name,
    actions,
    element: h(
      "div",
      {},
      verdict,
      h(
        "section.card.workbench",
        {},
        h("div.stages", { role: "tablist", "aria-label": "Stages" }, tabs),
        panel,
      ),
      challenge.element,
      details,
    ),
    onEvent: (event) => progress.add(event),
    update,
  };
}
