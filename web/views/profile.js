import { h } from "../lib/dom.js";
import { bytes, counted, microseconds, percent, sentence } from "../lib/format.js";
import { badge, card, facts, figure, meter, notice, table } from "../lib/widgets.js";

const MOST_KERNELS = 50;

/** @param {any} finding @param {string} [kernel] */
const findingItem = ({ id, estimated_gain: gain, evidence, fix }, kernel) =>
  h(
    "li",
    {},
    h(
      "div.finding-head",
      {},
      h("strong", {}, sentence(id.replace(/[_-]/g, " "))),
      kernel && h("span.mono.muted", {}, kernel),
      gain > 0 && badge("warn", `Up to ${percent(gain)} of its time`),
    ),
    h("p", {}, sentence(evidence)),
    h("p.muted", {}, fix),
  );

/** @param {any} kernel */
function kernelFacts(kernel) {
  const { throughput, occupancy, stalls } = kernel;
  const share = (/** @type {number | null} */ value) => value != null && meter(value, percent(value));
  /** @type {[string, any][]} */
  const pairs = [
    ["Device", kernel.device],
    [
      "Launch",
      kernel.grid && kernel.block && `${kernel.grid.join(" × ")} blocks of ${kernel.block.join(" × ")}`,
    ],
    [
      "Resources",
      kernel.registers && `${kernel.registers} registers, ${bytes(kernel.shared_bytes)} of shared memory`,
    ],
    ["Compute", share(throughput.compute)],
    ["Memory", share(throughput.memory)],
    ["Occupancy", occupancy && share(occupancy.achieved ?? occupancy.theoretical)],
    [
      "Stalls",
      stalls
        .slice(0, 3)
        .map((/** @type {any} */ stall) => `${stall.reason} ${percent(stall.share)}`)
        .join(", "),
    ],
    ["Advice", kernel.advice],
  ];
  return h("details", {}, h("summary.mono", {}, kernel.name), facts(pairs.filter(([, value]) => value)));
}

/**
 * The report of `profile analyze` or `profile run`.
 * @param {any} report @returns {import("../lib/dom.js").Child}
 */
export function profileReport({ format, warnings, timeline, findings, kernels: all, command }) {
  /** @type {any[]} */
  const kernels = [...all].sort((a, b) => (b.total_us ?? 0) - (a.total_us ?? 0));
  const total = kernels.reduce((sum, kernel) => sum + (kernel.total_us ?? 0), 0),
    shown = kernels.slice(0, MOST_KERNELS);
  const found = shown.flatMap((kernel) =>
    kernel.findings.map((/** @type {any} */ finding) => ({ finding, kernel })),
  );
  const saving = (/** @type {any} */ { finding, kernel }) => finding.estimated_gain * (kernel.total_us ?? 1);
  const items = [
    ...findings.map((/** @type {any} */ finding) => findingItem(finding)),
    ...found
      .sort((a, b) => saving(b) - saving(a))
      .map(({ finding, kernel }) => findingItem(finding, kernel.name)),
  ];
  return [
    h(
      "div.figures",
      {},
      figure("Findings", items.length, format),
      figure(
        "Kernels",
        kernels.length,
        `${kernels.reduce((sum, kernel) => sum + kernel.launches, 0)} launched`,
      ),
      figure("Time in kernels", microseconds(total || null), kernels[0]?.device),
      timeline &&
        figure(
          "GPU busy",
          percent(timeline.busy_us / (timeline.span_us || 1)),
          `of ${microseconds(timeline.span_us)}`,
        ),
    ),
    command?.succeeded === false &&
      notice("bad", `The command ${command.status}.`, h("pre", {}, command.output)),
    warnings.map((/** @type {string} */ warning) => notice("warn", h("span.lines", {}, warning))),
    card(
      "Findings",
      items.length > 0 ? "The largest saving comes first." : "Nothing stands out.",
      h("ul.findings", {}, items),
    ),
    shown.length > 0 &&
      card(
        "Kernels",
        kernels.length > shown.length &&
          `The longest ${shown.length} of ${counted(kernels.length, "kernel")}.`,
        table(
          "Kernels",
          ["Kernel", "Bound by", ">Launches", ">Each", "Share of the time"],
          shown.map((kernel) => [
            kernelFacts(kernel),
            kernel.bound ?? "–",
            kernel.launches,
            microseconds(kernel.time_us),
            total > 0 ? meter(kernel.total_us / total, percent(kernel.total_us / total)) : "–",
          ]),
        ),
      ),
  ];
}
