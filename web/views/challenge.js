// A language model's attempts to beat the kernel of a job.

import { get, hasEnded, post, request } from "../lib/api.js";
import { fill, h, poll } from "../lib/dom.js";
import { sentence, times } from "../lib/format.js";
import { actionButton, badge, card, notice, table } from "../lib/widgets.js";

/** @param {any} round */
const roundRow = ({ round, outcome, message, standing, job }) => [
  job ? h("a", { href: `/jobs/${job}` }, `Round ${round}`) : `Round ${round}`,
  badge(
    outcome === "kept" ? "good" : outcome === "not_faster" ? "plain" : "bad",
    sentence(outcome.replaceAll("_", " ")),
  ),
  times(standing?.ratio),
  h("span.prose.muted", {}, sentence(message.slice(0, 300))),
];

/** @param {any} record @param {boolean} isWaiting @param {number} rounds */
function standing(record, isWaiting, rounds) {
  const best = record.rounds.find((/** @type {any} */ { round }) => round === record.kept_round);
  return [
    record.state === "running" &&
      notice(
        "busy",
        isWaiting
          ? "It starts once the compiler's kernel has been timed."
          : `Round ${Math.min(rounds, record.rounds.length + 1)} of ${rounds} is under way. You can leave this page.`,
      ),
    record.state === "interrupted" &&
      notice("warn", "The router stopped before the last round. The rounds so far are kept."),
    record.stopped && notice("warn", h("span.lines", {}, sentence(record.stopped))),
    best
      ? notice(
          "good",
          `Round ${best.round} is right, and the fastest so far. `,
          h("a", { href: `/jobs/${best.job}` }, "Open its kernel"),
        )
      : record.state === "ended" &&
        notice("plain", "No proposal won, so the kernel on this page is the best."),
  ];
}

/**
 * @param {string} id The job's. @param {import("../lib/api.js").Visit} visit
 * @returns {Promise<{element: HTMLElement, update: (job: any, rounds: number) => void}>}
 */
export async function challengeView(id, { session, signal }) {
  const path = `jobs/${id}/challenge`,
    element = h("div"),
    faults = h("div");
  let record = await get(path),
    shown = "",
    isWaiting = true,
    canBeBeaten = false,
    rounds = 0;

  /** @param {any} now */
  function draw(now) {
    record = now;
    const wanted = JSON.stringify([record, isWaiting, canBeBeaten]);
    if (wanted === shown) return;
    shown = wanted;
    const canAsk = canBeBeaten && Boolean(session.language_model),
      hasRecord = record.state !== "none";
    const control =
      record.state === "running"
        ? actionButton("button.small", "Stop", faults, async () =>
            draw(await (await request("DELETE", path)).json()),
          )
        : canAsk &&
          actionButton("button.small", hasRecord ? "Start again" : "Ask it to try", faults, async () =>
            draw(await post(path)),
          );
    fill(
      element,
      (hasRecord || canAsk) &&
        card(
          "Language model",
          `${record.model ?? session.language_model} proposes kernels, and each faces the same judge.`,
          hasRecord && standing(record, isWaiting, rounds),
          record.rounds?.length > 0 &&
            table("Rounds", ["Round", "Outcome", ">Over the best", "Why"], record.rounds.map(roundRow)),
          faults,
          h("div.actions.start", {}, control),
        ),
    );
  }

  poll(1, signal, async () => record.state === "running" && draw(await get(path)));
  return {
    element,
    update(job, most) {
      [isWaiting, canBeBeaten, rounds] = [
        !hasEnded(job),
        Boolean(job.result?.passed && job.result.report.speedup),
        most,
      ];
      draw(record);
    },
  };
}
