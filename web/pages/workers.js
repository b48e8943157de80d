import { h } from "../lib/dom.js";
import { deviceName } from "../lib/format.js";
import { live } from "../lib/live.js";
import { badge, figure, pageHead, table } from "../lib/widgets.js";

const SHOWN_ELSEWHERE = ["device", "model", "machine", "gpu-id"];

/** @param {any} worker */
const workerRow = (worker) => [
  h("strong", {}, worker.name),
  worker.job ? h("a", { href: `/jobs/${worker.job}` }, badge("busy", "Busy")) : badge("good", "Idle"),
  deviceName(worker),
  h("span.mono", {}, worker.arch_spec),
  h(
    "span.actions.start",
    {},
    Object.entries(worker.tags)
      .filter(([key]) => !SHOWN_ELSEWHERE.includes(key))
      .map(([key, value]) => badge("plain", `${key}=${value}`)),
  ),
];

/** @param {import("../lib/api.js").Visit} visit */
export default async function workersPage({ signal }) {
  const list = await live("workers", signal, (/** @type {{workers: any[]}} */ { workers }) => [
    h(
      "div.figures",
      {},
      figure("Workers", workers.length),
      figure("With a GPU", workers.filter(({ tags }) => tags.device === "gpu").length),
      figure("Busy", workers.filter(({ job }) => job).length),
    ),
    h(
      "section.card.flush",
      {},
      workers.length > 0
        ? table("Workers", ["Worker", "State", "Device", "Architecture", "Tags"], workers.map(workerRow))
        : h("div.empty", {}, h("strong", {}, "No worker is connected")),
    ),
  ]);
  return [
    pageHead(
      "Workers",
      "Each is one GPU, or the CPU of a machine that has none, and runs one job at a time.",
    ),
    list,
    h("p.hint", {}, "Add a machine with ", h("code", {}, "fusewright worker deploy HOST"), "."),
  ];
}
