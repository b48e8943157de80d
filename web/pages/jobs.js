import { h } from "../lib/dom.js";
import { deviceName, jobDuration, moment } from "../lib/format.js";
import { live } from "../lib/live.js";
import { pageHead, stateBadge, table } from "../lib/widgets.js";

const PAGE_SIZE = 30;
const STATES = ["All", "Queued", "Running", "Succeeded", "Failed", "Cancelled"];

/** @param {any[]} jobs */
const jobTable = (jobs) =>
  table(
    "Jobs",
    ["Job", "State", "Device", "Owner", "Submitted", ">Took"],
    jobs.map((job) => [
      [h("a", { href: `/jobs/${job.id}` }, job.subject || job.id), h("div.muted.mono", {}, job.command)],
      stateBadge(job.state),
      job.worker ? deviceName(job.worker) : "–",
      job.owner,
      moment(job.submitted_at),
      jobDuration(job),
    ]),
  );

/** @param {Record<string, string>} values */
const queryOf = (values) =>
  new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString().replace(/^./, "?$&");

/** @param {import("../lib/api.js").Visit} visit */
export default async function jobsPage({ signal }) {
  const { state = "", before = "" } = Object.fromEntries(new URLSearchParams(location.search));
  const list = await live(
    `jobs${queryOf({ state, before, limit: String(PAGE_SIZE + 1) })}`,
    signal,
    ({ jobs }) => [
      h(
        "section.card.flush",
        {},
        jobs.length > 0
          ? jobTable(jobs.slice(0, PAGE_SIZE))
          : h(
              "div.empty",
              {},
              h("strong", {}, `No ${state} jobs`),
              !state && h("p.muted", {}, "Those sent from the command line appear here too."),
            ),
      ),
      h(
        "div.actions",
        {},
        before && h("a.button", { href: `/jobs${queryOf({ state })}` }, "Newest"),
        jobs.length > PAGE_SIZE &&
          h("a.button", { href: `/jobs${queryOf({ state, before: jobs[PAGE_SIZE - 1].id })}` }, "Older"),
      ),
    ],
  );
  return [
    pageHead(
      "Jobs",
      "Open one for its log, report and downloads.",
      h("a.button.primary", { href: "/" }, "New kernel"),
    ),
    h(
      "nav.filters",
      { "aria-label": "State" },
      STATES.map((name, at) => {
        const value = at > 0 ? name.toLowerCase() : "";
        return h(
          "a",
          { href: `/jobs${queryOf({ state: value })}`, "aria-current": value === state && "true" },
          name,
        );
      }),
    ),
    list,
  ];
}
