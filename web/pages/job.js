import { followJob, get, hasEnded, post } from "../lib/api.js";
import { fill, h, poll } from "../lib/dom.js";
import { baseName, bytes, deviceName, jobDuration, moment } from "../lib/format.js";
import { actionButton, card, confirmation, notice, pageHead, stateBadge, table } from "../lib/widgets.js";
import { kernelView } from "../views/kernel.js";

/**
 * What a command shows above the log. `update` is called again whenever the job has more to show.
 * @typedef {{title?: string, actions?: HTMLElement, element: HTMLElement, onEvent?: (event: any) => void, update: (job: any) => void}} JobView
 */

const MOST_LOG_CHARACTERS = 500_000;

/** @param {any} job */
const downloads = (job) =>
  job.result?.outputs?.length > 0 &&
  card(
    "Downloads",
    null,
    table(
      "Downloads",
      ["File", ">Size"],
      job.result.outputs.map((/** @type {any} */ file) => [
        h("a", { href: `/api/v1/files/${file.sha256}`, download: baseName(file.path) }, baseName(file.path)),
        bytes(file.size),
      ]),
    ),
  );

/** @param {(report: any) => import("../lib/dom.js").Child} [showReport] @returns {JobView} */
function plainView(showReport) {
  const element = h("div");
  return {
    element,
    update(job) {
      const { error, report, text } = job.result ?? {};
      fill(
        element,
        error && notice("bad", h("span.lines.mono", {}, error.message)),
        report && showReport
          ? showReport(report)
          : text && card("Report", null, h("pre", { tabindex: 0 }, text)),
        downloads(job),
      );
    },
  };
}

/**
 * @param {any} job
 * @param {HTMLElement} faults
 * @param {import("../lib/api.js").Visit} visit
 * @returns {Promise<JobView>}
 */
async function viewOf(job, faults, visit) {
  const { model, definition } = job.spec.options;
  if (job.command === "evaluate definition" || (job.command === "generate" && /\.json$/i.test(model))) {
    const view = await kernelView(job, definition ?? model, faults, visit);
    if (view) return view;
  }
  if (job.command === "profile run") return plainView((await import("../views/profile.js")).profileReport);
  return plainView();
}

/** @param {any} event @returns {string} */
const logText = (event) =>
  event.type === "stage"
    ? `${event.title}\n`
    : event.type === "note"
      ? `${event.message}\n`
      : event.type === "output"
        ? event.text
        : "";

/** @param {import("../lib/api.js").Visit} visit */
export default async function jobPage(visit) {
  const { id, signal } = visit;
  let job = await get(`jobs/${id}`);
  const faults = h("div"),
    about = h("span.job-facts"),
    clock = h("span"),
    logView = h("pre.log", { tabindex: 0, "aria-label": "Log" });
  const view = await viewOf(job, faults, visit);
  const cancel = actionButton("button", "Cancel job", faults, async () => {
    if (
      await confirmation(
        "Cancel this job?",
        h("p", {}, "It stops at once, and writes no outputs."),
        "Cancel the job",
        "Keep it",
      )
    )
      onRecord(await post(`jobs/${id}/cancel`));
  });
  let log = "",
    isDue = false;

  function draw() {
    isDue = false;
    cancel.hidden = hasEnded(job);
    fill(clock, job.started_at ? jobDuration(job) : !hasEnded(job) && "Waiting for a worker");
    fill(
      about,
      h("span", { role: "status" }, stateBadge(job.state)),
      h("span.mono", {}, job.command),
      job.worker && h("span", {}, deviceName(job.worker)),
      h("span", {}, moment(job.submitted_at)),
      clock,
    );
    const isAtEnd = logView.scrollTop + logView.clientHeight >= logView.scrollHeight - 20;
    fill(logView, log || (hasEnded(job) ? "It said nothing." : "Nothing yet."));
    if (isAtEnd) logView.scrollTop = logView.scrollHeight;
    view.update(job);
  }

  /** @param {any} record */
  function onRecord(record) {
    if (!hasEnded(job)) job = record;
    draw();
  }

  followJob(id, signal, {
    onRecord,
    onEvent(event) {
      log = (log + logText(event)).slice(-MOST_LOG_CHARACTERS);
      view.onEvent?.(event);
      if (!isDue) setTimeout(draw, 30);
      isDue = true;
    },
  });
  // Taking a job, or losing its worker, is no event of the job's own.
  poll(1, signal, async () => {
    if (hasEnded(job)) return;
    const now = await get(`jobs/${id}`);
    if (now.state !== job.state) onRecord(now);
    else if (job.started_at) fill(clock, jobDuration(job));
  });
  draw();
  return [
    pageHead(view.title ?? (job.subject || job.command), about, cancel, view.actions),
    faults,
    view.element,
    h("details.card", { open: !view.title }, h("summary", {}, "Log"), logView),
  ];
}
