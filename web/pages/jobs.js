import { h } from "../lib/dom.js";
import { live } from "../lib/live.js";
import { pageHead } from "../lib/widgets.js";
import { jobTable } from "../views/job_table.js";

const PAGE_SIZE = 30;
const STATES = ["All", "Queued", "Running", "Succeeded", "Failed", "Cancelled"];

/** @param {Record<string, string>} values */
const queryOf = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString().replace(/^./, "?$&");

/** @param {import("../lib/api.js").Visit} visit */
export default async function jobsPage({ signal }) {
  const { state = "", before = "" } = Object.fromEntries(new URLSearchParams(location.search));
  const list = await live(`jobs${queryOf({ state, before, limit: String(PAGE_SIZE + 1) })}`, signal, ({ jobs }) => [
    h("section.card.flush", {}, jobs.length > 0 ? jobTable(jobs.slice(0, PAGE_SIZE))
      : h("div.empty", {}, h("strong", {}, `No ${state} jobs`), !state && h("p.muted", {}, "Those sent from the command line appear here too."))),
    h("div.actions", {},
      before && h("a.button", { href: `/jobs${queryOf({ state })}` }, "Newest"),
      jobs.length > PAGE_SIZE && h("a.button", { href: `/jobs${queryOf({ state, before: jobs[PAGE_SIZE - 1].id })}` }, "Older")),
  ]);
  return [
    pageHead("Jobs", "Open one for its log, report and downloads.", h("a.button.primary", { href: "/" }, "New kernel")),
    h("nav.filters", { "aria-label": "State" }, STATES.map((name, at) => {
      const value = at > 0 ? name.toLowerCase() : "";
      return h("a", { href: `/jobs${queryOf({ state: value })}`, "aria-current": value === state && "true" }, name);
    })),
    list,
  ];
}
