import { barChart } from "../lib/charts.js";
import { h } from "../lib/dom.js";
import { counted, microseconds, percent, scientific, times } from "../lib/format.js";
import { badge, card, figure, meter, notice, table } from "../lib/widgets.js";

const MOST_LAYERS = 40;
const SCORE_HEADINGS = [">MAPE", ">MSE", ">Largest difference", ">Cosine"];

/** @param {number | undefined} value */
const milliseconds = (value) => microseconds(value === undefined ? value : 1000 * value);

/** @param {any} scores */
const scoreCells = ({ fault, mape, mse, max_diff: largest, cosine }) =>
  fault
    ? [h("span.prose", {}, fault), "", "", ""]
    : [`${mape.toFixed(4)}%`, scientific(mse), scientific(largest), cosine.toFixed(6)];

/** @param {any} build @param {string} name */
function layersCard(build, name) {
  const layers = [...(build.layers ?? [])].sort((a, b) => b.share - a.share);
  return (
    layers.length > 0 &&
    card(
      `Layers of ${name}`,
      layers.length > MOST_LAYERS && `The longest ${MOST_LAYERS} of ${layers.length}.`,
      table(
        `Layers of ${name}`,
        ["Layer", ">Mean", "Share of the time"],
        layers
          .slice(0, MOST_LAYERS)
          .map(({ layer, mean_ms: mean, share }) => [
            h("span.mono.prose", {}, layer),
            milliseconds(mean),
            meter(share, percent(share)),
          ]),
      ),
    )
  );
}

/** @param {any} build @param {string} name */
const tapsCard = ({ taps, first_divergence: first }, name) =>
  taps.length > 0 &&
  card(
    `Taps of ${name}`,
    first ? `The first to diverge is ${first}.` : "None diverges.",
    table(
      `Taps of ${name}`,
      ["Tap", ...SCORE_HEADINGS],
      taps.map((/** @type {any} */ scores) => [
        [h("span.mono", {}, scores.name), " ", scores.name === first && badge("bad", "Diverges")],
        ...scoreCells(scores),
      ]),
    ),
  );

/**
 * @param {any} report That of `verify`. @param {Record<string, string>} names Of its files.
 * @returns {import("../lib/dom.js").Child}
 */
export function engineReport(report, names) {
  /** @type {any[]} */
  const builds = report.builds.map((/** @type {any} */ build) => ({
    ...build,
    name: names[build.path] ?? build.path,
  }));
  const host = report.host && {
    name: "PyTorch",
    hardware: report.host.name,
    benchmark: report.host.benchmark,
  };
  const timed = [host, ...builds].filter((each) => each?.benchmark);
  const fastest = builds
    .filter((build) => build.passed && build.benchmark)
    .sort((a, b) => a.benchmark.p50_ms - b.benchmark.p50_ms)[0];
  const hasGate = report.max_mape !== null || !report.passed;
  return [
    h(
      "div.figures",
      {},
      figure(
        "Accuracy",
        !hasGate ? "No gate" : report.passed ? "Passed" : "Failed",
        `${report.max_mape === null ? "Over" : `A gate of ${report.max_mape}%, over`} ${counted(report.frames, "frame")}`,
        !hasGate ? "plain" : report.passed ? "good" : "bad",
      ),
      fastest && figure("Best median", milliseconds(fastest.benchmark.p50_ms), fastest.name),
      fastest &&
        host?.benchmark &&
        figure(
          "Over PyTorch",
          times(host.benchmark.p50_ms / fastest.benchmark.p50_ms),
          `Timed apart, on ${host.hardware}`,
        ),
    ),
    !report.origin_checked &&
      notice("warn", "The reference is not from prepare, so its model and inputs were not checked."),
    card(
      "Accuracy",
      null,
      table(
        "Accuracy",
        ["Engine", "Output", ...SCORE_HEADINGS, ">Top-1", ""],
        builds.flatMap((build) =>
          build.outputs.map((/** @type {any} */ scores) => [
            [build.name, " ", badge("plain", build.precision)],
            h("span.mono", {}, scores.name),
            ...scoreCells(scores),
            percent(scores.top1),
            hasGate && badge(scores.passed ? "good" : "bad", scores.passed ? "Passed" : "Failed"),
          ]),
        ),
      ),
    ),
    timed.length > 0 &&
      card(
        "Latency",
        null,
        barChart(
          "Median latency",
          timed.map(({ name }) => name),
          [{ name: "Median", values: timed.map(({ benchmark }) => benchmark.p50_ms) }],
          milliseconds,
        ),
        table(
          "Latency",
          ["", "On", ">Least", ">Mean", ">Median", ">95%", ">99%", ">Most"],
          timed.map(({ name, hardware, benchmark }) => [
            name,
            hardware,
            ...["min", "mean", "p50", "p95", "p99", "max"].map((key) => milliseconds(benchmark[`${key}_ms`])),
          ]),
        ),
      ),
    builds.map((build) => [layersCard(build, build.name), tapsCard(build, build.name)]),
  ];
}
