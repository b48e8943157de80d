import { get, upload } from "../lib/api.js";
import { h, kept, navigate } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { attempt, card, dropZone, pageHead, table } from "../lib/widgets.js";
import { profileReport } from "../views/profile.js";

/** @param {{hash: string, name: string}} profile */
const pageOf = ({ hash, name }) => `/profiles/${hash}?${new URLSearchParams({ name })}`;

/** @param {import("../lib/api.js").Visit} visit */
export default async function profiles({ id }) {
  if (id) {
    const report = await get(`files/${id}/profile`);
    return [pageHead(new URLSearchParams(location.search).get("name") ?? "Profile", "What a profiler saw, and what to change."), profileReport(report)];
  }
  /** @type {{hash: string, name: string, at: number}[]} */
  const recent = kept.get("profiles") ?? [];
  const faults = h("div");
  const zone = dropZone("Choose or drop a report", "Nsight Compute, an Nsight Systems export, a torch.profiler trace, or rocprof", ([file]) =>
    file && attempt(zone, faults, async () => {
      const profile = { hash: await upload(file), name: file.name, at: Date.now() };
      await get(`files/${profile.hash}/profile`);
      kept.set("profiles", [profile, ...recent.filter(({ hash }) => hash !== profile.hash)].slice(0, 20));
      navigate(pageOf(profile));
    }));
  return [
    pageHead("Profiles", "Read a profiler's report, and see what to change."), zone, faults,
    recent.length > 0 && card("Opened in this browser", null,
      table("Profiles", ["Report", "Uploaded"], recent.map((profile) => [h("a", { href: pageOf(profile) }, profile.name), moment(profile.at)]))),
  ];
}
