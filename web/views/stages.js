// Works out where a definition's job stands from its events and its record.

import { hasEnded } from "../lib/api.js";
import { counted, times } from "../lib/format.js";

/** @typedef {{state: "waiting" | "running" | "passed" | "failed" | "skipped", detail: string}} Standing */
/** @typedef {Record<"kernel" | "reference" | "correctness" | "speed", Standing>} Standings */

export class Progress {
  /** @param {number} scenarioCount @param {string} [author] Of a kernel that came with the job. */
  constructor(scenarioCount, author) {
    this.scenarioCount = scenarioCount;
    this.author = author;
    this.title = "";
    this.seen = Progress.nothingSeen();
  }

  static nothingSeen() {
    return {
      outputs: null,
      scenarios: /** @type {any[]} */ ([]),
      isJoined: false,
      kernel: /** @type {string | null} */ (null),
      checked: 0,
      timed: 0,
    };
  }

  /** @param {any} event */
  add(event) {
    const { seen } = this;
    if (event.type === "stage") {
      this.title = event.title;
      if (event.title === "Running the reference") this.seen = Progress.nothingSeen(); // Again, on another worker.
      if (seen.isJoined && event.title.startsWith("Checking ")) ++seen.checked;
      if (seen.isJoined && event.title.startsWith("Timing ")) ++seen.timed;
    }
    if (event.type !== "partial") return;
    if (event.name === "reference")
      Object.assign(seen, { outputs: event.value, isJoined: Boolean(this.author) });
    if (event.name === "scenario") seen.scenarios.push(event.value);
    if (event.name === "kernel") Object.assign(seen, { kernel: event.value, isJoined: true });
  }

  /** @param {any} job @returns {Standings} */
  standings(job) {
    const { seen, scenarioCount: count } = this,
      report = job.result?.report,
      evaluation = report?.evaluation;
    const hasReference = Boolean(seen.outputs ?? report),
      hasKernel = seen.isJoined || Boolean(evaluation);
    /** @param {boolean} hasBegun @param {string} detail @returns {Standing} */
    const unfinished = (hasBegun, detail) => {
      if (!hasEnded(job))
        return hasBegun && job.state === "running"
          ? { state: "running", detail }
          : { state: "waiting", detail: "Waiting" };
      if (job.state === "cancelled") return { state: "skipped", detail: "Cancelled" };
      return hasBegun ? { state: "failed", detail: "Failed" } : { state: "skipped", detail: "Not run" };
    };
    /** @param {string} detail @returns {Standing} */
    const passed = (detail) => ({ state: "passed", detail });
    const right = evaluation?.cases.filter((/** @type {any} */ one) => one.verdict === "passed").length;
    return {
      reference: hasReference
        ? passed(`Runs on ${counted(count, "scenario")}`)
        : unfinished(true, "Running it"),
      kernel: this.author
        ? passed(this.author)
        : hasKernel
          ? passed("Generated")
          : unfinished(
              hasReference,
              `${Math.min(count, seen.scenarios.length + 1)} of ${count}: ${this.title.split(" ")[0].toLowerCase()}`,
            ),
      correctness: evaluation
        ? { state: evaluation.passed ? "passed" : "failed", detail: `${right} of ${count} passed` }
        : unfinished(hasKernel, seen.checked ? `Checking ${seen.checked} of ${count}` : "Loading the kernel"),
      speed: report?.speedup
        ? passed(`${times(report.speedup.eager)} over eager`)
        : report?.passed
          ? { state: "skipped", detail: "Not measured" }
          : unfinished(seen.timed > 0 && !hasEnded(job), `Timing ${seen.timed} of ${count}`),
    };
  }
}
