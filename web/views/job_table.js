import { h } from "../lib/dom.js";
import { deviceName, jobDuration, moment } from "../lib/format.js";
import { stateBadge, table } from "../lib/widgets.js";

/** @param {any[]} jobs @returns {HTMLElement} */
export const jobTable = (jobs) =>
  table("Jobs", ["Job", "State", "Device", "Owner", "Submitted", ">Took"], jobs.map((job) => [
    [h("a", { href: `/jobs/${job.id}` }, job.subject || job.id), h("div.muted.mono", {}, job.command)],
    stateBadge(job.state), job.worker ? deviceName(job.worker) : "–", job.owner, moment(job.submitted_at), jobDuration(job),
  ]));
