import { barChart, searchChart } from "../lib/charts.js";
import { fill, h } from "../lib/dom.js";
import {
  BACKENDS,
  bytes,
  counted,
  flops,
  microseconds,
  percent,
  scientific,
  sentence,
  times,
} from "../lib/format.js";
import { badge, card, field, figure, meter, notice, table } from "../lib/widgets.js";

/** @typedef {import("../lib/dom.js").Child} Child */

/** @param {string} name */
const scenarioName = (name) => h("span.mono.scenario", {}, name);

/** @param {string} verdict */
const verdictWords = (verdict) => sentence(verdict.replaceAll("_", " "));

/** @param {any} report */
function libraryNotice(report) {
  const steps = (report.scenarios ?? []).flatMap((/** @type {any} */ { generated }) => generated.steps);
  const calls = steps.filter((/** @type {any} */ step) => step.kind === "pytorch_call");
  const names = [...new Set(calls.map((/** @type {any} */ step) => step.name))].join(", ");
  if (calls.length === 0)
    return (
      report.evaluation?.cases.some((/** @type {any} */ one) => one.repeats_reference) &&
      notice("warn", "The kernel runs all of the reference's own PyTorch operators.")
    );
  return notice(
    "warn",
    calls.length === steps.length
      ? "No kernel was generated. The file only calls PyTorch: "
      : "Part of this stays a PyTorch call, between the generated kernels: ",
    h("code", {}, names),
  );
}

/**
 * The figures at the top.
 * @param {any} report @returns {Child}
 */
export function verdictOf(report) {
  const { evaluation, speedup, passed } = report;
  const isInterpreted = evaluation?.cases.some((/** @type {any} */ one) => one.interpreted);
  const against = (/** @type {string} */ name, /** @type {string} */ key) =>
    figure(
      `Over ${name}`,
      times(speedup[key]),
      speedup[key] == null ? "Not timed" : "Geometric mean of the scenarios",
    );
  return [
    h(
      "div.figures",
      {},
      figure(
        "Correctness",
        passed ? "Passed" : evaluation ? verdictWords(evaluation.verdict) : "Wrong",
        isInterpreted ? "In Triton's interpreter" : passed && "Against float64",
        passed ? "good" : "bad",
      ),
      speedup
        ? [against("PyTorch eager", "eager"), against("torch.compile", "compile")]
        : figure(
            "Speed",
            "Not measured",
            !passed
              ? "Only a right kernel is timed"
              : isInterpreted
                ? "The device has no GPU"
                : "Timing was off",
          ),
      figure("Language", BACKENDS[report.backend], evaluation?.device_name),
    ),
    !passed &&
      notice(
        "bad",
        h(
          "span.lines",
          {},
          evaluation?.message ??
            "A scenario's module did not match the reference, so no kernel was kept. Please report this.",
        ),
      ),
    libraryNotice(report),
  ];
}

/** @param {any} speedup One baseline's. */
const ratio = (speedup) =>
  speedup
    ? h(
        "span",
        { title: `95% interval: ${times(speedup.low)} to ${times(speedup.high)}` },
        speedup.tie && h("span.muted", {}, "tie "),
        times(speedup.ratio),
      )
    : "–";

/** @param {any[]} timed @param {any} overall */
function speedCard(timed, overall) {
  const series = [
    ["eager", "Over eager"],
    ["compile", "Over torch.compile"],
  ].map(([key, name]) => ({
    name,
    values: timed.map(({ benchmark }) => benchmark.speedup[key]?.ratio ?? null),
  }));
  return card(
    "Speed-up",
    "Medians, taken in turns in one run. Past the dashed line the kernel is the faster.",
    barChart(
      "Speed-up in each scenario",
      timed.map(({ name }) => name),
      series,
      times,
      1,
    ),
    table(
      "Speed-up",
      ["Scenario", ">Kernel", ">Eager", ">torch.compile", ">Over eager", ">Over compile"],
      timed.map(({ name, benchmark }) => [
        scenarioName(name),
        ...["kernel", "eager", "compile"].map((key) => microseconds(benchmark[key]?.median_us)),
        ratio(benchmark.speedup.eager),
        ratio(benchmark.speedup.compile),
      ]),
      overall && ["Overall", "", "", "", times(overall.eager), times(overall.compile)],
    ),
  );
}

/** @param {any[]} timed */
const rooflineCard = (timed) =>
  card(
    "Roofline",
    "The floor is the time to move the data once, or to do the matrix arithmetic, at the device's peak.",
    table(
      "Roofline",
      ["Scenario", "Bound by", ">Data", ">Matrix work", ">Floor", "Share of the roofline"],
      timed.map(({ name, benchmark: { roofline } }) => [
        scenarioName(name),
        roofline.bound,
        bytes(roofline.bytes),
        flops(roofline.flops),
        microseconds(roofline.floor_us),
        roofline.under_floor
          ? badge("warn", "Under the floor")
          : meter(roofline.share, percent(roofline.share)),
      ]),
    ),
  );

/** @param {any} report */
function correctnessCard({ evaluation, scenarios }) {
  const rows = evaluation.cases.map((/** @type {any} */ one, /** @type {number} */ at) => {
    const given = scenarios?.[at]?.generated.accuracy.find(
      (/** @type {any} */ check) => check.inputs === "given",
    );
    const families = [...new Set(one.trials?.map((/** @type {any} */ trial) => trial.inputs))].join(", ");
    return [
      scenarioName(one.name),
      badge(
        one.verdict === "passed" ? "good" : one.verdict === "not_judged" ? "plain" : "bad",
        verdictWords(one.verdict),
      ),
      ...(scenarios ? [scientific(given?.error), scientific(given?.eager_error)] : []),
      h("span.lines.prose", {}, [one.message ?? families, ...one.notes].join("\n")),
    ];
  });
  return (
    rows.length > 0 &&
    card(
      "Correctness",
      "On each family of inputs, the kernel may be at most about twice as far from float64 as PyTorch is.",
      table(
        "Correctness",
        ["Scenario", "Verdict", ...(scenarios ? [">Error", ">PyTorch's"] : []), "Inputs tried"],
        rows,
      ),
    )
  );
}

/** @param {any} report @returns {Child} */
export function detailsOf(report) {
  const timed = report.evaluation.cases.filter((/** @type {any} */ one) => one.benchmark);
  return [
    timed.length > 0 && [speedCard(timed, report.speedup), rooflineCard(timed)],
    correctnessCard(report),
  ];
}

/** @param {any} step */
function stepRow(step) {
  const fused = [...new Set(step.fuses.map((/** @type {any} */ origin) => origin.op))].join(", ");
  if (step.kind !== "kernel") return [h("span.mono", {}, step.name), badge("warn", "PyTorch call"), "", ""];
  const tuning =
    step.tuning === "estimated"
      ? "Not measured"
      : `Best of ${step.candidates.length}${step.tuning === "reused" ? ", reused" : ""}`;
  return [
    h("span.mono", {}, step.name),
    h("span.prose", {}, step.schedule),
    tuning,
    h("span.muted.prose", {}, fused),
  ];
}

/** @param {any[]} scenarios Those that have been generated so far. @returns {HTMLElement} */
export function searchCard(scenarios) {
  const body = h("div");
  const show = (/** @type {number} */ at) => {
    const { steps } = scenarios[at].generated;
    const searched = steps.filter((/** @type {any} */ step) =>
      step.candidates?.some((/** @type {any} */ trial) => trial.time_us != null),
    );
    fill(
      body,
      table("Steps", ["Step", "Schedule", "Tuning", "Fuses"], steps.map(stepRow)),
      searched.length === 0 && h("p.hint", {}, "No candidates were timed, so there is no search to show."),
      searched
        .slice(0, 6)
        .map((/** @type {any} */ { name, candidates }) => [
          h("h3", {}, `${name}: ${counted(candidates.length, "candidate")}`),
          searchChart(candidates, microseconds),
        ]),
    );
  };
  const list = h(
    "select",
    { onchange: () => show(list.selectedIndex) },
    scenarios.map(({ name }) => h("option", {}, name)),
  );
  show(0);
  return card(
    "Search",
    "The compiler checks each candidate schedule, times it, and keeps the fastest.",
    field("Scenario", list),
    body,
  );
}
